"""The subsample that the automatic choices read, so that their cost stops growing with the table."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from ttalg._util.types import Array
from ttalg.auto.rows.groups import find_groups
from ttalg.data.groups import renumbered
from ttalg.data.rows.base import Rows
from ttalg.data.rows.chunk import Chunk, quasi_random, sample
from ttalg.data.schema import Schema
from ttalg.gp.domains import is_constant
from ttalg.intervals.calibration_split import MIN_SAMPLE_ROWS
from ttalg.regression.dataset import Dataset

# The limits of the subsample. They keep its features within a few hundred megabytes.
_MAX_ROWS = 50_000
_MAX_CELLS = 4_000_000
_ROWS_PER_CATEGORY = 5  # Every category gets about this many rows, however rare it is.


class Subsample:
    """Evenly spread rows with positive weight. All targets of a table share them.

    Attributes
    ----------
    size : int
        About the most rows that a subsample of these columns has.
    is_whole : bool
        Whether the subsample has all rows of the table.
    has_given_groups : bool
        Whether the `groups` are the user's, and not detected.
    """

    def __init__(self, dataset: Dataset, schema: Schema) -> None:
        self._dataset = dataset
        self._n_levels = {
            n: len(each.levels) for n, each in enumerate(schema.fields) if each.kind == "category"
        }
        self.size = min(_MAX_ROWS, max(_MAX_CELLS // len(schema.fields), MIN_SAMPLE_ROWS))
        self.is_whole = dataset.n_rows <= self.size
        self.has_given_groups = dataset.groups is not None

    @cached_property
    def category_counts(self) -> dict[int, Array]:
        """For each categorical column, the rows of each code in the whole table."""
        return dict(zip(self._n_levels, self._dataset.rows.sum(_count_categories, self._n_levels)))

    @cached_property
    def row_numbers(self) -> Array:
        """The numbers of the rows within the table."""
        by_code = {
            n: _ROWS_PER_CATEGORY / np.maximum(counts, 1) for n, counts in self.category_counts.items()
        }
        fraction = self.size / self._dataset.n_rows
        return np.concatenate(self._dataset.rows.sum(_drawn_row_numbers, fraction, by_code))

    @cached_property
    def weighted_row_numbers(self) -> Array:
        """The numbers of all rows of the table that have a positive weight."""
        return np.concatenate(self._dataset.rows.sum(_drawn_row_numbers, 1.0, {}))

    @cached_property
    def rows(self) -> Chunk:
        """The rows in memory, with the first target."""
        return self.draw(self._dataset.rows)

    @cached_property
    def groups(self) -> Array:
        """The group number of each of the `rows`."""
        if self._dataset.groups is not None:
            return renumbered(self._dataset.groups[self.row_numbers])
        varying = [column for column in self.rows.X.T if not is_constant(column)]
        return find_groups(np.column_stack(varying)) if varying else np.arange(len(self.rows))

    @cached_property
    def table_groups(self) -> Array | None:
        """The groups of the whole table as in `Dataset`: the user's, or those detected in all its rows."""
        if self.has_given_groups or not self.is_whole or self.groups.max() + 1 == len(self.groups):
            return self._dataset.groups
        return self.by_row_number(self.groups)

    def draw(self, rows: Rows[Chunk]) -> Chunk:
        """The subsample of the table's `rows`, which may have another target or other weights."""
        return Chunk.concatenate(rows.sum(_take_rows, self.row_numbers))

    def by_row_number(self, values: Array) -> Array:
        """One value for each row of a whole subsample, indexed by row number. Rows without weight get 0."""
        result = np.zeros(self._dataset.rows.sum(_end, add=max), values.dtype)
        result[self.row_numbers] = values
        return result

    def of_dataset(self, dataset: Dataset) -> Dataset:
        """Subsamples of the training and the validation rows in memory, with the groups of the former."""
        validation = None if dataset.validation is None else sample(dataset.validation, self.size).as_rows()
        return Dataset(self.draw(dataset.rows).as_rows(), validation, self.groups)


def _count_categories(chunk: Chunk, n_levels: Mapping[int, int]) -> tuple[Array, ...]:
    has_weight = chunk.sqrt_weights() > 0
    counts = []
    for column, size in n_levels.items():
        codes = chunk.column(column)[has_weight]
        counts.append(np.bincount(codes[~np.isnan(codes)].astype(int), minlength=size))
    return tuple(counts)


def _drawn_row_numbers(chunk: Chunk, fraction: float, by_code: Mapping[int, Array]) -> list[Array]:
    probabilities = np.full(len(chunk), fraction)
    for column, code_probabilities in by_code.items():
        codes = np.nan_to_num(chunk.column(column), nan=-1).astype(int)
        probabilities = np.maximum(probabilities, np.append(code_probabilities, 0)[codes])
    is_drawn = quasi_random(chunk.start, len(chunk)) < probabilities
    return [chunk.start + np.flatnonzero(is_drawn & (chunk.sqrt_weights() > 0))]


def _take_rows(chunk: Chunk, row_numbers: Array) -> list[Chunk]:
    first, stop = np.searchsorted(row_numbers, [chunk.start, _end(chunk)])
    return [chunk.take(row_numbers[first:stop] - chunk.start)]


def _end(chunk: Chunk) -> int:
    return chunk.start + len(chunk)
