"""Truncation by the Gram matrix: a fast path of TT-SVD, of rounding and of gates.

The eigenvalues of ``A A^H`` are the squared singular values of A, and its eigenvectors are the left singular
vectors. For a wide A this is several times faster than an SVD, but it resolves singular values only down to
about ``sqrt(eps)`` times the largest. So each result is checked against `gram_resolution`, and the caller
falls back on the SVD if the check fails.
"""

import math

import numpy as np

from ttalg._util.types import Array
from ttalg.linalg import Scaled, eigh
from ttalg.linalg.backend import adjoint
from ttalg.linalg.factorizations import fast_qr
from ttalg.train.compress.truncation import ErrorBudget

_SAFETY_FACTOR = 1e3
"""An eigenvalue must exceed its rounding error by this factor, so that it has three correct digits."""

_MIN_ENTRIES = 2**12
"""On a matrix with fewer entries, the extra calls cost more than the Gram matrix saves."""


def gram_resolution(n_rows: int) -> float:
    """The smallest relative singular value, or error, that a Gram matrix in double precision resolves.

    The eigenvalues have an error of about ``n_rows * eps``, relative to the largest.
    """
    return math.sqrt(_SAFETY_FACTOR * n_rows * np.finfo(float).eps)


def may_use_gram(budget: ErrorBudget, bond: int, n_rows: int) -> bool:
    """Whether the tolerance or the cap at `bond` can make the truncation coarse enough for a Gram matrix."""
    return budget.tolerance > gram_resolution(n_rows) or budget.caps[bond] < n_rows


def rank_by_gram(budget: ErrorBudget, bond: int, singular_values: Array, n_rows: int) -> int | None:
    """`ErrorBudget.choose_rank` for singular values from a Gram matrix of order `n_rows`.

    Returns None, and leaves `budget` unchanged, unless both the smallest value kept and the error so far are
    resolved.
    """
    trial = budget.trial()
    rank = trial.choose_rank(bond, singular_values)
    resolution = gram_resolution(n_rows)
    is_resolved = singular_values[rank - 1] > resolution * singular_values[0] and trial.error > resolution
    # A spectrum from `gram_spectrum` ends in the norm of the omitted values, which has no vector and cannot
    # be kept. The cap excludes that entry, unless the cap is above `n_rows`.
    if not is_resolved or rank > n_rows:
        return None
    budget.commit(trial)
    return rank


def column_basis_by_gram(matrix: Array, budget: ErrorBudget, bond: int) -> Array | None:
    """Orthonormal columns that span the truncated NumPy `matrix`, or None if that needs an SVD."""
    n_rows, n_columns = matrix.shape
    is_wide = n_rows <= n_columns
    matrix = Scaled.of(matrix).mantissa
    double = matrix.astype(np.promote_types(matrix.dtype, float), copy=False)
    gram = double @ adjoint(double) if is_wide else adjoint(double) @ double
    eigenvalues, eigenvectors = eigh(gram)
    singular_values = np.sqrt(eigenvalues[::-1].clip(0))
    rank = rank_by_gram(budget, bond, singular_values, len(gram))
    if rank is None:
        return None
    leading_vectors = eigenvectors[:, ::-1][:, :rank]
    if is_wide:
        return leading_vectors.astype(matrix.dtype, order="C")
    columns = (double @ np.ascontiguousarray(leading_vectors)).astype(matrix.dtype, copy=False)
    basis, _ = fast_qr(columns, digits=1)  # Orthonormal to full precision.
    return basis


def is_worth_gram(matrix: Array, budget: ErrorBudget, bond: int) -> bool:
    """Whether `column_basis_by_gram` applies to `matrix`, may succeed, and would then save time."""
    is_large = isinstance(matrix, np.ndarray) and matrix.size >= _MIN_ENTRIES
    return is_large and may_use_gram(budget, bond, min(matrix.shape))


class GramShortcut:
    """The fast path of one rounding sweep.

    The first failure disables it, since one bond that needs more accuracy suggests that others do too.
    """

    def __init__(self, budget: ErrorBudget) -> None:
        self._budget = budget
        self._enabled = True

    def column_basis(self, matrix: Array, bond: int) -> Array | None:
        """Orthonormal columns that span the truncated `matrix`, or None if that needs an SVD."""
        if not (self._enabled and is_worth_gram(matrix, self._budget, bond)):
            return None
        basis = column_basis_by_gram(matrix, self._budget, bond)
        self._enabled = basis is not None
        return basis
