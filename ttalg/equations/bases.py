"""Orthonormal bases for the core that a sweep splits off, and their enrichment by new directions."""

import math

import numpy as np

from ttalg._util.types import Array
from ttalg.equations.operands import EPS
from ttalg.linalg import eigh, qr, svd

_MIN_ENTRIES_FOR_GRAM = 2**10
"""The SVD of a matrix with fewer entries is as fast as the eigendecomposition of its Gram matrix."""

_GRAM_RESOLUTION = 2 * math.sqrt(EPS)
"""A Gram matrix resolves the singular values down to this fraction of the norm."""


def side_by_side(matrices: Array) -> Array:
    """A stack of shape (count, rows, columns) as one matrix of shape (rows, count * columns)."""
    return matrices.swapaxes(0, 1).reshape(matrices.shape[1], -1)


def left_singular_pairs(matrix: Array, negligible: float = 0.0) -> tuple[Array, Array]:
    """The left singular vectors and the singular values. Those below `negligible` may be inexact."""
    rows, columns = matrix.shape
    if rows <= columns and _is_gram_enough(matrix, negligible):
        return _gram_eigenpairs(matrix)
    u, singular_values, _ = svd(matrix)
    return u, singular_values


def new_directions(basis: Array, vectors: Array, negligible: float = 0.0) -> tuple[Array, Array]:
    """`left_singular_pairs` of ``(I - basis basis^H) vectors``, but the vectors need not be normalized.

    `vectors` is first unfolded to as many rows as `basis` has.
    """
    unfolding = vectors.reshape(len(basis), -1)
    orthogonal_part = unfolding - basis @ (basis.conj().T @ unfolding)
    rows, columns = unfolding.shape
    if rows > columns and _is_gram_enough(orthogonal_part, negligible):
        right_vectors, singular_values = _gram_eigenpairs(orthogonal_part.conj().T)
        return orthogonal_part @ right_vectors, singular_values
    return left_singular_pairs(orthogonal_part, negligible)


def _is_gram_enough(matrix: Array, negligible: float) -> bool:
    """Whether the Gram matrix saves time, and resolves all singular values that are not `negligible`."""
    if matrix.size < _MIN_ENTRIES_FOR_GRAM:
        return False
    return bool(0 < _GRAM_RESOLUTION * np.linalg.norm(matrix) < negligible)


def _gram_eigenpairs(matrix: Array) -> tuple[Array, Array]:
    """The left singular vectors and the singular values, from ``matrix @ matrix^H``."""
    squares, vectors = eigh(matrix @ matrix.conj().T)
    return np.ascontiguousarray(vectors[:, ::-1]), np.sqrt(np.maximum(squares[::-1], 0))


def enlarged(basis: Array, directions: Array) -> Array:
    """Orthonormal columns that span `basis` and then `directions`."""
    if directions.size == 0:
        return basis
    orthonormal, _ = qr(np.hstack([basis, directions]))
    return orthonormal
