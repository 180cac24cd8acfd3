"""The value of a train on the rows of a matrix, by the fastest method for their number.

Each method advances the interfaces of `ttalg.model.interfaces` by one core at a time.

- A few rows are scored one by one, since their cost is the number of NumPy calls.
- A block of rows takes one matrix product for each core, with R·S·R' multiplications for each row.
- A learned feature map is a polynomial with D ≤ 4 coefficients on each of its pieces. The core absorbs them::

      Σ over s of  φ(x)[s] G[a, s, b]  =  Σ over d of  tᵈ Hₚ[a, d, b]      for x in piece p, at coordinate t

  So rows that are sorted by piece take one product for each piece, with R·D·R' multiplications for each row,
  and their features are never formed.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ttalg._util.threads import map_each
from ttalg._util.types import Array
from ttalg.features import FeatureMap
from ttalg.linalg.blocked.scratch import scratch
from ttalg.model.interfaces import advance, encode

# Up to this many rows take fewer NumPy calls one by one than as a block.
_MAX_SINGLE_ROWS = 12
# A thread scores at most this many rows at a time, so that their interfaces stay in the CPU's cache.
_BLOCK_ROWS = 8000
# The time of other work, in units of one multiplication within a matrix product.
_CALL_COST = 40_000  # One NumPy call with its slicing.
_SETUP_COST = 20 * _CALL_COST  # The calls that prepare the pieces of a column, and sort its rows.
_ENTRY_COST = 10  # One entry of an elementwise operation or of a gather.
_SORT_COST = 100  # One row of a radix sort.

_ONE = np.ones(1)


class _Step(NamedTuple):
    """One column of a model. `piece_cores` holds the (R', D·R) matrices Hₚ if rows are sorted by piece."""

    feature: FeatureMap
    mean: Array
    core: Array
    piece_cores: Array | None


def score_rows(
    matrix: Array, features: Sequence[FeatureMap], means: Sequence[Array], cores: Sequence[Array]
) -> Array:
    """The (M,) values of the train on the features of an (M, N) matrix. An unknown value gets the mean."""
    if len(matrix) <= _MAX_SINGLE_ROWS:
        rows = matrix.astype(float, copy=False).tolist()
        return np.array([_score_one_row(row, features, means, cores) for row in rows])

    blocks = np.array_split(matrix, math.ceil(len(matrix) / _BLOCK_ROWS))
    steps = [_plan_step(*column, len(blocks[0])) for column in zip(features, means, cores)]
    if len(blocks) == 1:
        return _score_block(steps, matrix)
    return np.concatenate(map_each(partial(_score_block, steps), blocks))


def _score_one_row(
    row: list[float], features: Sequence[FeatureMap], means: Sequence[Array], cores: Sequence[Array]
) -> float:
    interface = _ONE
    for value, feature, mean, core in zip(row, features, means, cores):
        phi = feature._at(value)
        if phi is None:
            phi = np.asarray(mean)
        left_rank, size, _ = core.shape
        interface = phi.dot(interface.dot(core.reshape(left_rank, -1)).reshape(size, -1))
    return float(interface[0])


def _plan_step(feature: FeatureMap, mean: Array, core: Array, n_rows: int) -> _Step:
    """Prepare one column for blocks of `n_rows` rows."""
    polynomials = feature._polynomials()
    if polynomials is None or not _is_sorting_faster(polynomials, core, n_rows):
        return _Step(feature, mean, core, None)

    _, n_powers, size = polynomials.shape
    left_rank, _, right_rank = core.shape
    missing_piece = np.zeros((1, n_powers, size))
    missing_piece[0, 0] = encode(feature, np.array([np.nan]), fill=mean)[:, 0]
    absorbed = np.tensordot(np.concatenate([polynomials, missing_piece]), core, axes=(2, 1))
    piece_cores = absorbed.reshape(-1, n_powers * left_rank, right_rank).transpose(0, 2, 1)
    return _Step(feature, mean, core, piece_cores)


def _is_sorting_faster(polynomials: Array, core: Array, n_rows: int) -> bool:
    """Compare the estimated times of `_advance_by_piece` and of `advance` with its features."""
    n_pieces, n_powers, size = polynomials.shape
    left_rank, _, right_rank = core.shape

    feature_entries = (3 * n_powers - 2) * size  # Horner's rule gathers, multiplies and adds.
    temporary_entries = left_rank * min(size, right_rank)
    direct_cost = n_rows * (core.size + _ENTRY_COST * (feature_entries + temporary_entries))

    row_cost = n_powers * left_rank * right_rank + _ENTRY_COST * (n_powers + 1) * left_rank + _SORT_COST
    piece_cost = _CALL_COST + n_powers * core.size
    return bool(_SETUP_COST + n_pieces * piece_cost + n_rows * row_cost < direct_cost)


def _score_block(steps: Sequence[_Step], block: Array) -> Array:
    columns = np.ascontiguousarray(block.T, dtype=float)
    interface = np.ones((1, len(block)))
    order = np.arange(len(block))  # The row of the block that each column of `interface` belongs to.
    for column, step in zip(columns, steps):
        values = column.take(order)
        if step.piece_cores is None:
            interface = advance(interface, encode(step.feature, values, fill=step.mean), step.core)
        else:
            pieces, coordinates = step.feature._locate(values)
            interface, permutation = _advance_by_piece(interface, pieces, coordinates, step.piece_cores)
            order = order.take(permutation)
    scores = np.empty(len(block))
    scores[order] = interface[0]
    return scores


def _advance_by_piece(
    interface: Array, pieces: Array, coordinates: Array, piece_cores: Array
) -> tuple[Array, Array]:
    """The (R', M) interfaces after one more core, sorted by piece, and the permutation that sorts them."""
    n_pieces, right_rank, n_terms = piece_cores.shape
    left_rank, n_rows = interface.shape
    # NumPy's stable sort of integers of one or two bytes is a radix sort.
    permutation = pieces.astype(np.min_scalar_type(n_pieces)).argsort(kind="stable")
    coordinates = coordinates.take(permutation)

    # The terms tᵈ v[a]. In the default mode, `take` would write to a buffer first.
    terms = scratch("wide", n_terms, n_rows, interface.dtype)
    by_power = terms.reshape(-1, left_rank, n_rows)
    interface.take(permutation, axis=1, out=by_power[0], mode="clip")
    for power in range(1, len(by_power)):
        np.multiply(by_power[power - 1], coordinates, out=by_power[power])

    advanced = np.empty((right_rank, n_rows))
    start = 0
    for piece_core, stop in zip(piece_cores, np.bincount(pieces).cumsum().tolist()):
        if stop > start:
            np.matmul(piece_core, terms[:, start:stop], out=advanced[:, start:stop])
        start = stop
    return advanced, permutation
