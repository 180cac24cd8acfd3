"""The thin QR factorization ``A = Q R`` of a matrix of any library, with its derivative.

Differentiating ``A = Q R`` gives::

    dA inv(R) = dQ + Q dR inv(R)

Here ``S = Q^H dQ`` is skew-Hermitian and ``dR inv(R)`` is upper triangular. So S is determined by the lower
triangle of ``W = Q^H dA inv(R)``, and::

    dQ = dA inv(R) - Q (W - S)
    dR = Q^H dA - S R

A pseudoinverse replaces ``inv(R)``, so that a rank-deficient matrix has a finite derivative.
"""

import numpy as np

from ttalg._util.types import Array
from ttalg.linalg.backend import adjoint, dtype_of, matmul, namespace
from ttalg.linalg.backend.precision import full_precision
from ttalg.linalg.backend.tracing import detached, first_differential, is_traced
from ttalg.linalg.factorizations import array_api, lapack

_MIN_ENTRIES_FOR_CHOLESKY_QR = 2**12
"""On a matrix with fewer entries, the extra calls of Cholesky QR cost more than it saves."""


def qr(matrix: Array) -> tuple[Array, Array]:
    """Compute the thin QR factorization.

    Parameters
    ----------
    matrix : array of shape (m, n)
        A real or complex floating-point matrix of any supported library.

    Returns
    -------
    q : array of shape (m, k)
        Orthonormal columns, where ``k = min(m, n)``.
    r : array of shape (k, n)
        The upper triangular factor, with ``q @ r == matrix``.

    Notes
    -----
    The first derivative is correct for every perturbation that does not raise the rank of the matrix.
    """
    if isinstance(matrix, np.ndarray):
        return lapack.qr(matrix)
    q, r = array_api.qr(detached(matrix))
    if not is_traced(matrix):
        return q, r
    # A gradient is being recorded. The terms dq and dr have the value zero, and carry the derivative.
    with full_precision(matrix):
        dq, dr = _qr_derivative(q, r, first_differential(matrix))
    return q + dq, r + dr


def triangular_factor(matrix: Array) -> Array:
    """Compute only the factor R of the thin QR factorization.

    Parameters
    ----------
    matrix : array of shape (m, n)
        A real or complex floating-point matrix A of any supported library.

    Returns
    -------
    array of shape (min(m, n), n)
        The upper triangular factor.

    Notes
    -----
    The first derivative is correct for any function that depends on R only through ``R^H R = A^H A``.
    """
    if isinstance(matrix, np.ndarray):
        return lapack.triangular_factor(matrix)
    if not is_traced(matrix):
        return array_api.triangular_factor(matrix)
    q, r = array_api.qr(detached(matrix))
    dr: Array = matmul(adjoint(q), first_differential(matrix))
    return r + dr


def fast_qr(matrix: Array, digits: float) -> tuple[Array, Array]:
    """`qr` of a tall matrix, by the faster Cholesky QR if the matrix is well enough conditioned.

    Q is orthonormal to the fraction `digits` of the dtype's digits: 0.5 allows an error of ``sqrt(eps)``.
    """
    if isinstance(matrix, np.ndarray) and matrix.size >= _MIN_ENTRIES_FOR_CHOLESKY_QR:
        factors = lapack.cholesky_qr(matrix, digits)
        if factors is not None:
            return factors
    return qr(matrix)


def _qr_derivative(q: Array, r: Array, da: Array) -> tuple[Array, Array]:
    """The differentials dQ and dR for the differential `da` of ``A = Q R``, by the module's formulas."""
    xp = namespace(q)
    size = q.shape[1]
    square_r = r[:, :size]

    # Equilibrate the columns, so that the pseudoinverse does not treat a small column as a dependent one.
    column_scales = xp.max(xp.abs(square_r), axis=0)
    column_scales = xp.where(column_scales > 0, column_scales, 1)
    eps = float(np.finfo(dtype_of(r)).eps)
    scaled_inverse = array_api.pinv(square_r / column_scales, rtol=size * eps)
    da_over_r = (da[:, :size] / column_scales) @ scaled_inverse

    w = adjoint(q) @ da_over_r
    lower = (xp.tril(w) + xp.tril(w, k=-1)) / 2  # The lower triangle of W, with its diagonal halved.
    skew = lower - adjoint(lower)
    dq = da_over_r - q @ (w - skew)
    dr = adjoint(q) @ da - skew @ r
    return dq, dr
