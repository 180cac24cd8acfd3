"""The Gram matrix P'P and the triangular factor of ``[P, y]``, summed over blocks without storing P.

P is the design matrix of one core (see `Design`), and its rows are Kronecker products left ⊗ φ ⊗ right. So
P'P has more symmetry than a general Gram matrix::

    (P'P)[a s b, a' s' b'] = Σ over rows of (left[a] left[a']) (φ[s] φ[s']) (right[b] right[b'])

Swapping the two indices of any one pair changes nothing, so only about an eighth of the entries are distinct.
The *packed* form stores just those, with one axis for the unordered index pairs of each factor. Blocks
compute and add the packed form, and only the total is unpacked.
"""

import math
from functools import cache

import numpy as np

from ttalg._util.types import Array
from ttalg.linalg.factorizations import triangular_factor
from ttalg.regression.sweep.design import Design
from ttalg.regression.sweep.grouping import product_width

# Packing saves multiplications, but writes the products of pairs. It is faster as long as those take at most
# this many times the memory of P.
_MAX_PACKING_TRAFFIC = 4


def packed_gram(design: Design) -> Array:
    """One block's P'P, packed if that is faster. `unpack_gram` accepts both forms."""
    return design.pair_sums() if _is_packed(design.shape) else design.gram()


def unpack_gram(packed: Array, shape: tuple[int, ...]) -> Array:
    """The matrix P'P from a sum of `packed_gram` results, for a core of this shape."""
    if not _is_packed(shape):
        return packed
    gram = packed
    # Each packed axis expands into two. Going backwards keeps the numbers of the remaining axes valid.
    for axis in reversed(range(len(shape))):
        gram = gram.take(_pair_positions(shape[axis]), axis=axis)
    # The axes are now (a, a', s, s', b, b').
    row_axes = range(0, gram.ndim, 2)
    column_axes = range(1, gram.ndim, 2)
    return gram.transpose(*row_axes, *column_axes).reshape(math.prod(shape), -1)


def unpack_slice_grams(packed: Array, left_rank: int, right_rank: int) -> Array:
    """The (S, R·R', R·R') Gram matrices of a core's slices, from their sums over the pairs of each rank."""
    left_pairs = _pair_positions(left_rank)[:, None, :, None]
    right_pairs = _pair_positions(right_rank)[None, :, None, :]
    positions = (left_pairs * packed.shape[2] + right_pairs).reshape(left_rank * right_rank, -1)
    return np.asarray(packed.reshape(len(packed), -1).take(positions, axis=1))


def merge_triangular_factors(first: Array, second: Array) -> Array:
    """The triangular factor of two stacked matrices, from the factor of each, as in a tall-skinny QR."""
    if len(second) == 0:
        return first
    return triangular_factor(np.vstack([first, second]))


def _is_packed(shape: tuple[int, ...]) -> bool:
    """Whether P'P is computed in packed form, for a core of this shape."""
    packed_shape = tuple(size * (size + 1) // 2 for size in shape)
    return product_width(packed_shape) <= _MAX_PACKING_TRAFFIC * math.prod(shape)


@cache
def _pair_positions(size: int) -> Array:
    """A symmetric matrix whose entry (i, j) is the position of that index pair on a packed axis."""
    rows, columns = np.triu_indices(size)
    positions = np.empty((size, size), dtype=np.intp)
    positions[rows, columns] = np.arange(len(rows))
    positions[columns, rows] = np.arange(len(rows))
    return positions
