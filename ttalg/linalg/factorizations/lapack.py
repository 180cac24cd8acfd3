"""The QR factorization and the SVD of a NumPy matrix, by direct calls to LAPACK.

There are two routes to the QR factorization. Householder QR is stable for any matrix. Cholesky QR::

    R^H R = A^H A,    Q = A inv(R)

is several times as fast on a tall matrix, but the loss of orthogonality of Q grows with the square of the
condition number. Its functions estimate that loss, and return None if it is too large.

Source for the error of Cholesky QR: Yamamoto, Nakatsukasa, Yanagisawa and Fukaya, "Roundoff error analysis of
the CholeskyQR2 algorithm", Electron. Trans. Numer. Anal. 44, 2015.
"""

from contextlib import AbstractContextManager, nullcontext
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from ttalg._util.threads import serial_blas
from ttalg._util.types import Array

_MAX_UNTHREADED_ENTRIES = 2**11
"""On a matrix with up to this many entries, BLAS uses one thread without being limited."""

_MIN_PARALLEL_SIZE = 2**9
"""A factorization gains from threads once the matrix has this many rows and columns."""

_MAX_UNBLOCKED_ENTRIES = 2**15
"""A narrow matrix with up to this many entries stays in the cache, where blocking only adds overhead."""

# The block sizes of Householder QR, in columns. Narrow panels are faster on a narrow matrix.
_NARROW_PANEL = 8
_WIDE_PANEL = 32
_MIN_SIZE_FOR_WIDE_PANEL = 48


class SVDResult(NamedTuple):
    """The factors of ``(u * s) @ vh``, with the singular values `s` in descending order."""

    u: Array
    s: Array
    vh: Array


@cache
def routine(name: str, dtype: np.dtype[Any]) -> Any:
    """SciPy's wrapper of a LAPACK routine for `dtype`. An uncached lookup takes as long as a small call.

    The last value that a wrapper returns is LAPACK's ``info``, which is zero on success.
    """
    return scipy.linalg.get_lapack_funcs(name, dtype=dtype)


def pivot_order(pivots: Array, n_rows: int) -> Array:
    """The order of the rows of ``P A``, from the successive row swaps that LAPACK's LU (getrf) returns."""
    order = np.arange(n_rows)
    for row, other in enumerate(pivots.tolist()):
        order[row], order[other] = order[other], order[row]
    return order


def svd(matrix: Array) -> SVDResult:
    """The thin SVD by divide and conquer (gesdd), or by QR iteration (gesvd) if that does not converge."""
    if 0 < matrix.size <= _MAX_UNTHREADED_ENTRIES and matrix.dtype == float:
        # On a small matrix, the overhead of `numpy.linalg.svd` is worth avoiding.
        u, values, vh, failed = routine("gesdd", matrix.dtype)(matrix, full_matrices=False)
        if not failed:
            return SVDResult(u, values, vh)
    with _thread_limit(matrix):
        try:
            u, values, vh = np.linalg.svd(matrix, full_matrices=False)
        except np.linalg.LinAlgError:
            u, values, vh = scipy.linalg.svd(matrix, full_matrices=False, lapack_driver="gesvd")
    return SVDResult(u, values, vh)


def qr(matrix: Array) -> tuple[Array, Array]:
    """The thin QR factorization, by Householder reflections."""
    size = min(matrix.shape)
    with _thread_limit(matrix):
        packed, factors = _householder(matrix)
        if factors.ndim == 1:
            q, _, _ = routine("orgqr", matrix.dtype)(packed[:, :size], factors)
        else:
            identity = np.eye(len(matrix), size, dtype=packed.dtype, order="F")
            q, _ = routine("gemqrt", matrix.dtype)(packed[:, :size], factors, identity, overwrite_c=True)
    return q, _upper_triangle(packed[:size])


def triangular_factor(matrix: Array) -> Array:
    """The factor R of the thin QR factorization. Q is never formed."""
    with _thread_limit(matrix):
        packed, _ = _householder(matrix)
    return _upper_triangle(packed[: min(matrix.shape)])


def cholesky_qr(matrix: Array, digits: float) -> tuple[Array, Array] | None:
    """The Cholesky QR of a tall matrix, or None if Q would not be orthonormal to about ``eps**digits``."""
    # The loss of orthogonality is about eps times the growth factor that `_cholesky_of_gram` defines.
    max_growth = np.finfo(matrix.dtype).eps ** (digits - 1)
    # Even orthogonal columns have a growth of 1 each, so twice that amount is always accepted.
    harmless_growth = 2 * matrix.shape[1]
    factors = _cholesky_of_gram(matrix, max(max_growth, harmless_growth))
    if factors is None:
        return None
    r, r_inverse = factors
    return matrix @ r_inverse, r


def cholesky_factor(matrix: Array) -> Array | None:
    """The factor R of the Cholesky QR of a tall matrix A, or None if A is too ill-conditioned.

    For every x, the norms of R x and A x agree to half the digits, however small they are. That accuracy is
    enough to choose singular vectors, but not to compute a norm.
    """
    factors = _cholesky_of_gram(matrix, max_growth=np.finfo(matrix.dtype).eps ** -0.5)
    if factors is None:
        return None
    r, _ = factors
    return r


def _cholesky_of_gram(matrix: Array, max_growth: float) -> tuple[Array, Array] | None:
    """R and its inverse from ``R^H R = A^H A``, or None if rounding errors grow by `max_growth` or more.

    The growth factor is the squared Frobenius norm of ``inv(R)``, with the columns of A scaled to norm 1.
    """
    with np.errstate(all="ignore"):
        gram = matrix.conj().T @ matrix
        column_norms = np.sqrt(gram.diagonal().real)
        with _thread_limit(gram):
            r, failed = routine("potrf", matrix.dtype)(gram)
            if failed:
                return None
            scaled_inverse, _ = routine("trtri", matrix.dtype)(r / column_norms)
        growth = np.sum(abs(scaled_inverse) ** 2)
    if not growth < max_growth:  # This form of the test also rejects NaN.
        return None
    return np.ascontiguousarray(r), scaled_inverse / column_norms[:, None]


def _householder(matrix: Array) -> tuple[Array, Array]:
    """Householder QR: R with the reflectors packed below it, and their scalar factors or block factors."""
    size = min(matrix.shape)
    if 0 < size < _MIN_SIZE_FOR_WIDE_PANEL and matrix.size <= _MAX_UNBLOCKED_ENTRIES:
        packed, scalar_factors, _, _ = routine("geqrf", matrix.dtype)(matrix)
        return packed, scalar_factors
    panel = _NARROW_PANEL if size < _MIN_SIZE_FOR_WIDE_PANEL else _WIDE_PANEL
    # On a large, tall matrix, geqrt is much faster than the usual geqrf.
    packed, block_factors, _ = routine("geqrt", matrix.dtype)(min(panel, size), matrix)
    return packed, block_factors


def _upper_triangle(matrix: Array) -> Array:
    """A faster `numpy.triu`, with a cached mask and a result in C order."""
    upper = matrix.copy()
    upper[_below_diagonal(*matrix.shape)] = 0
    return upper


@lru_cache(maxsize=32)
def _below_diagonal(n_rows: int, n_columns: int) -> Array:
    """A boolean matrix that is true below the diagonal."""
    return np.tri(n_rows, n_columns, -1, dtype=bool)


def _thread_limit(matrix: Array) -> AbstractContextManager[object]:
    """A context that limits BLAS to one thread if `matrix` is of medium size.

    SciPy's BLAS has its own thread pool. After a threaded call, those threads busy-wait, and compete with
    the threads of NumPy's BLAS in the products that follow.
    """
    is_medium = matrix.size > _MAX_UNTHREADED_ENTRIES and min(matrix.shape) < _MIN_PARALLEL_SIZE
    return serial_blas() if is_medium else nullcontext()
