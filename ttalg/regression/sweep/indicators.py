"""The features of a one-hot column, stored as one integer code for each row.

Row m of such a column selects one slice of its core::

    Σ over s of  φ[s, m] G[:, s, :]  =  height * G[:, code[m], :]

So a product with the design gathers slices, and a product with its transpose adds up the rows of each slice.
Neither costs more for each row as the levels grow in number. No row couples two slices, so the normal
equations are block diagonal, with one block of R·R' unknowns for each level.

The exception is a row with an unknown value, whose features are the column's mean. It gets the code S, which
selects one more slice: the mean of the others.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csc_array

from ttalg._util.types import Array
from ttalg.linalg.blocked.scratch import scratch
from ttalg.regression.sweep.design import Design


class _Tiles(NamedTuple):
    """The rows in groups of equal length and of one level each, for batched matrix products."""

    length: int
    codes: Array  # Of each tile.
    rows: Array  # The row numbers of all tiles in turn. The last tile of a level is padded.
    heights: Array  # The value of the indicator for each of `rows`, which is 0 for the padding.


class Indicators:
    """The (S, M) features of a one-hot column. Indexing or `numpy.asarray` forms them.

    Parameters
    ----------
    codes : (M,) integer array
        The level of each row, or S for an unknown value.
    height : float
        The nonzero value of an indicator.
    mean : (S,) array
        The features of an unknown value.
    """

    def __init__(self, codes: Array, height: float, mean: Array) -> None:
        self.codes = codes
        self.height = height
        self.mean = mean

    def __len__(self) -> int:
        return len(self.mean)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.asarray(self[:, :], dtype)

    def __getitem__(self, index: tuple[slice, slice]) -> Array:
        levels, rows = index
        codes = self.codes[rows]
        features = self.height * np.equal.outer(np.arange(len(self)), codes)
        features[:, codes == len(self)] = self.mean[:, None]
        return np.asarray(features[levels])

    def advance(self, interface: Array, core: Array) -> Array:
        """`ttalg.model.interfaces.advance` for these features."""
        left_rank, size, right_rank = core.shape
        slices = core.transpose(0, 2, 1).reshape(-1, size)
        slices = np.column_stack([self.height * slices, slices @ self.mean])
        gathered = scratch("half", len(slices), len(self.codes), slices.dtype)
        slices.take(self.codes, axis=1, out=gathered, mode="clip")  # The default mode buffers its output.
        matrices = gathered.reshape(left_rank, right_rank, -1)
        return np.asarray(np.einsum("am,abm->bm", interface, matrices))

    def correlate(self, values: Array) -> Array:
        """``features @ values.T``, of shape (S, K), for `values` of shape (K, M)."""
        sums = _sum_by_code(self.codes, values.T, len(self) + 1)
        return np.asarray(self.height * sums[:-1] + np.outer(self.mean, sums[-1]))

    @cached_property
    def tiles(self) -> _Tiles:
        counts = np.bincount(self.codes)
        # Most levels of an even column fit in one tile. Padding at most triples the rows of any column.
        mean_count = len(self.codes) / max(int(np.count_nonzero(counts)), 1)
        length = max(int(mean_count + math.sqrt(mean_count)), 1)
        n_tiles = -(-counts // length)
        tile_codes = np.repeat(np.arange(len(counts)), n_tiles)

        # In the order of their codes, the rows move on by the padding of all earlier levels.
        padding = n_tiles * length - counts
        positions = np.arange(len(self.codes)) + np.repeat(padding.cumsum() - padding, counts)
        rows = np.full(len(tile_codes) * length, -1)
        short_codes = self.codes.astype(np.min_scalar_type(len(self)))
        rows[positions] = np.argsort(short_codes, kind="stable")  # A radix sort, for up to 16 bits.
        return _Tiles(length, tile_codes, rows, self.height * (rows >= 0))


class IndicatorDesign(Design):
    """The design of one core whose middle factor is `Indicators`, in NumPy."""

    @cached_property
    def single(self) -> Design:
        return self  # Gathering takes as long in single precision.

    def slice_equations(self, core: Array) -> tuple[Array, Array]:
        """One block's terms of `Site.slice_equations`, with the slices on the first axis.

        Each Gram matrix is packed (see `ttalg.regression.sweep.gram`), for a core of shape (R, R').
        """
        left, indicators, right = self._factors
        tiles = indicators.tiles
        left = left.take(tiles.rows, axis=1, mode="clip")
        left *= tiles.heights  # The padding becomes zero.
        right = right.take(tiles.rows, axis=1, mode="clip")
        y = self._y.take(tiles.rows, mode="clip")

        def by_tile(array: Array) -> Array:
            return array.reshape(len(array), len(tiles.codes), tiles.length).transpose(1, 0, 2)

        def correlate_by_level(first: Array, second: Array) -> Array:
            products = by_tile(first) @ by_tile(second).transpose(0, 2, 1)
            return _sum_by_code(tiles.codes, products, len(indicators) + 1)[:-1]

        slices = core.transpose(1, 2, 0).take(tiles.codes, axis=0, mode="clip")
        predictions = np.einsum("tbm,tbm->tm", slices @ by_tile(left), by_tile(right))
        residual = y - predictions.ravel()
        left_pairs = self._device.pair_products(left, "wide")
        right_pairs = self._device.pair_products(right, "narrow")
        return correlate_by_level(left_pairs, right_pairs), correlate_by_level(left * residual, right)

    def _grouped_factors(self) -> tuple[Any, Any]:
        """The two interfaces, which `_dot` and `_tdot` take in place of the groups."""
        left, _, right = self._factors
        return left, right

    def _dot(self, core: Array, wide: Any, narrow: Any) -> Any:
        advanced = self._factors[1].advance(wide, core.reshape(self.shape))
        return self._device.sum_products(narrow, advanced)

    def _tdot(self, values: Any, wide: Any, narrow: Any) -> Array:
        sums = self._factors[1].correlate(self._device.kron([wide * values, narrow], "wide"))
        return np.asarray(sums.reshape(-1, len(wide), len(narrow)).transpose(1, 0, 2))


def _sum_by_code(codes: Array, values: Array, n_codes: int) -> Array:
    """For each code, the sum of `values` over those positions of its first axis that have that code."""
    n_rows = len(codes)
    selection = csc_array((np.ones(n_rows), codes, np.arange(n_rows + 1)), shape=(n_codes, n_rows))
    shape = values.shape[1:]
    return np.asarray(selection @ values.reshape(n_rows, math.prod(shape))).reshape(n_codes, *shape)
