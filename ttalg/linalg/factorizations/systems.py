"""Eigenproblems and linear systems for dense NumPy matrices.

These functions serve inner loops, and do not validate their input.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import scipy.linalg

from ttalg._util.types import Array
from ttalg.linalg.factorizations.lapack import routine

_MAX_SIZE_FOR_QR_ALGORITHM = 16
"""Up to this size, the QR algorithm (syev) finds eigenvectors faster than divide and conquer."""

_RCOND_IN_EPSILONS = 16
"""The default `rcond` of `lstsq`, in machine epsilons: just above the rounding error of the factorization."""


def eigh(matrix: Array, lowest: int | None = None) -> tuple[Array, Array]:
    """Compute the eigenvalues and eigenvectors of a Hermitian matrix.

    Parameters
    ----------
    matrix : ndarray of shape (n, n)
        The matrix. Only its lower triangle is read.
    lowest : int, optional
        The number k of eigenpairs to compute, from the smallest eigenvalue up. By default all are computed.

    Returns
    -------
    values : ndarray of shape (k,)
        The eigenvalues, in ascending order.
    vectors : ndarray of shape (n, k)
        The orthonormal eigenvectors, as columns.

    Examples
    --------
    >>> ttalg.linalg.eigh(np.array([[2.0, 1.0], [1.0, 2.0]]))[0]
    array([1., 3.])
    """
    if lowest is not None and lowest < len(matrix):
        return partial_eigh(lambda: np.array(matrix, order="F"), 0, lowest)
    if 0 < len(matrix) <= _MAX_SIZE_FOR_QR_ALGORITHM and matrix.dtype == float:
        values, vectors, failed = routine("syev", matrix.dtype)(matrix, lower=True)
        if not failed:
            return values, vectors
    values, vectors = np.linalg.eigh(matrix)
    return values, vectors


def partial_eigh(build: Callable[[], Array], start: int, stop: int) -> tuple[Array, Array]:
    """The eigenpairs ``start:stop``, by ascending eigenvalue, of the Hermitian matrix that `build` returns.

    LAPACK finds a subset by bisection and inverse iteration. Within a cluster of eigenvalues, bisection can
    silently return too few of them, and inverse iteration can fail to converge. In both cases all pairs are
    computed instead. The first attempt overwrites the matrix to save memory, so the second rebuilds it.
    """
    with suppress(np.linalg.LinAlgError):
        values, vectors = scipy.linalg.eigh(
            build(), subset_by_index=(start, stop - 1), overwrite_a=True, check_finite=False
        )
        if len(values) == stop - start:
            return values, vectors
    values, vectors = scipy.linalg.eigh(build(), driver="evd", overwrite_a=True, check_finite=False)
    return values[start:stop], vectors[:, start:stop]


def approximate_eig(matrix: Array) -> tuple[Array, Array, Array]:
    """The values, V and ``inv(V)`` of a decomposition ``V diag(values) inv(V)`` with half the digits right.

    The exact eigenvectors of a non-normal matrix can be linearly dependent, or nearly so. A random
    perturbation of relative size ``sqrt(eps)`` limits their condition number to about its reciprocal.
    """
    noise = np.random.default_rng(0).standard_normal(matrix.shape)
    noise *= np.finfo(matrix.dtype).eps ** 0.5 * np.linalg.norm(matrix) / np.linalg.norm(noise)
    values, vectors = np.linalg.eig(matrix + noise)
    return values, vectors, np.linalg.inv(vectors)


def lstsq(matrix: Array, rhs: Array, rcond: float | None = None) -> Array:
    """Solve a least-squares problem by QR with column pivoting.

    Parameters
    ----------
    matrix : ndarray of shape (m, n)
        The coefficient matrix, of any rank.
    rhs : ndarray of shape (m,) or (m, k)
        One or several right-hand sides.
    rcond : float, optional
        Directions with a singular value below `rcond` times the largest are ignored. The default ignores
        those at the level of rounding error.

    Returns
    -------
    ndarray of shape (n,) or (n, k)
        The x of minimum norm that minimizes ``|matrix @ x - rhs|``.

    Examples
    --------
    >>> ttalg.linalg.lstsq(np.array([[1.0, 1.0]]), np.array([2.0]))
    array([1., 1.])
    """
    if rcond is None:
        dtype = np.result_type(matrix, rhs, np.float32)
        rcond = _RCOND_IN_EPSILONS * float(np.finfo(dtype).eps)
    solution, *_ = scipy.linalg.lstsq(matrix, rhs, cond=rcond, lapack_driver="gelsy")
    return np.asarray(solution)


def solve(matrix: Array, rhs: Array) -> Array:
    """Solve a square linear system by LU factorization, or by `lstsq` if it is numerically singular.

    Parameters
    ----------
    matrix : ndarray of shape (n, n)
        The coefficient matrix.
    rhs : ndarray of shape (n,) or (n, k)
        One or several right-hand sides.

    Returns
    -------
    ndarray of shape (n,) or (n, k)
        The x with ``matrix @ x == rhs``, or the least-squares solution of minimum norm.

    Examples
    --------
    >>> ttalg.linalg.solve(np.diag([2.0, 0.0]), np.array([1.0, 0.0]))
    array([0.5, 0. ])
    """
    dtype = np.result_type(matrix, rhs, np.float32)
    lu, _, solution, is_singular = routine("gesv", dtype)(matrix, rhs)
    if not is_singular:
        # The 1-norm is the infinity norm of the transpose, which LAPACK reads without a copy.
        norm = routine("lange", dtype)("I", np.transpose(matrix))
        rcond, _ = routine("gecon", dtype)(lu, norm)
        if rcond > np.finfo(dtype).eps:
            return np.asarray(solution)
    return lstsq(matrix, rhs)


def solve_each(matrices: Array, vectors: Array) -> Array:
    """The (K, n) solutions of K small nonsingular systems, with (K, n, n) matrices and (K, n) vectors."""
    solutions = np.linalg.solve(matrices, vectors[..., None])
    return np.asarray(solutions[..., 0])


class Cholesky:
    """The Cholesky factorization ``L @ L.T`` of a real symmetric positive definite matrix.

    Parameters
    ----------
    matrix : ndarray of shape (n, n)
        The matrix. Only its lower triangle is read.
    overwrite : bool, default False
        Whether the factor may reuse the memory of `matrix`.

    Raises
    ------
    numpy.linalg.LinAlgError
        If the matrix is not positive definite.

    Examples
    --------
    >>> ttalg.linalg.Cholesky(np.diag([4.0, 1.0])).solve(np.ones(2))
    array([0.25, 1.  ])
    """

    def __init__(self, matrix: Array, overwrite: bool = False) -> None:
        # The transpose of a matrix in C order is in Fortran order, so LAPACK factorizes it without a copy.
        # The result is the upper triangular factor L^T.
        self._upper, failed = routine("potrf", matrix.dtype)(matrix.T, overwrite_a=overwrite)
        if failed:
            raise np.linalg.LinAlgError("The matrix is not positive definite.")

    @property
    def lower(self) -> Array:
        """The lower triangular factor L, of shape (n, n)."""
        return np.asarray(self._upper.T)

    def solve(self, rhs: Array) -> Array:
        """Solve ``matrix @ x == rhs``.

        Parameters
        ----------
        rhs : ndarray of shape (n,) or (n, k)
            One or several right-hand sides.

        Returns
        -------
        ndarray
            The solution x, in the shape of `rhs`.
        """
        return np.asarray(self._call_lapack("potrs", rhs))

    def solve_lower(self, rhs: Array) -> Array:
        """Solve the triangular system ``L @ x == rhs``.

        Parameters
        ----------
        rhs : ndarray of shape (n,) or (n, k)
            One or several right-hand sides.

        Returns
        -------
        ndarray
            The solution x, in the shape of `rhs`.
        """
        return np.asarray(
            self._call_lapack("trtrs", rhs, trans=1)
        )  # L is the transpose of the stored factor.

    def rcond(self, norm: float) -> float:
        """Estimate the reciprocal of the condition number in the 1-norm.

        Parameters
        ----------
        norm : float
            The 1-norm of the matrix.

        Returns
        -------
        float
            The estimate, which is near 0 for a nearly singular matrix.
        """
        return float(self._call_lapack("pocon", norm))

    def inverse(self) -> Array:
        """Compute the inverse of the matrix.

        Returns
        -------
        ndarray of shape (n, n)
            The symmetric inverse.
        """
        upper_triangle = self._call_lapack("potri")
        inverse = upper_triangle + upper_triangle.T
        inverse.flat[:: len(inverse) + 1] /= 2  # The sum counted the diagonal twice.
        return np.asarray(inverse)

    def _call_lapack(self, name: str, *arguments: Any, **options: Any) -> Any:
        """The result of a LAPACK routine whose first argument is the upper triangular factor."""
        result, _ = routine(name, self._upper.dtype)(self._upper, *arguments, **options)
        return result
