"""The rows that the Gaussian process reads, and the batches in which it can afford to read them.

A batch costs the cube of its rows. The first stage reads one batch of scattered rows, on coarse grids. If
that is not the whole table, a second stage reads disjoint *neighbourhoods*, on finer grids. A neighbourhood
is a set of rows that the kernel finds similar, and shows detail that scattered rows miss.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from ttalg._util.types import Array
from ttalg.gp.domains import WIDE_COLUMNS, Domain, Numbers
from ttalg.gp.hyperprior import Hyperparameters
from ttalg.gp.kernels import CategoricalKernel, Kernel, NumericKernel
from ttalg.gp.likelihoods.batch import Batch

NARROW_COLUMNS = 12
"""Up to this many columns, each gets a fine grid and many basis functions. More columns share as much."""

# The intervals of a column's grid in the first stage, and at most and at least in the second.
_COARSE_INTERVALS = 24
_FINE_INTERVALS = 96
_MIN_INTERVALS = 16

_SCATTERED_ROWS = 300  # The first stage of a long table: enough to tell which columns matter.
_NEIGHBOURHOOD_ROWS = 250  # About where a factorization starts to cost more than the columns' kernels.
_SINGLE_BATCH_ROWS = 2 * _NEIGHBOURHOOD_ROWS  # A table of up to this many rows is read as one batch.
_MAX_BATCH_ROWS = 750  # Each of those three grows to this in a short table with little noise.
# The unexplained fractions of the variance between which the effort goes from the most to the least.
_CLEAN = 0.07
_NOISY = 0.3
_MAX_ROWS = 2500  # Of all neighbourhoods together.
_MIN_EFFORT = 0.6  # The fraction of those rows, and of the fine intervals, for a noisy target.
_LONG_ROWS = 15_000  # From here on the sweeps dominate the time, so the effort is full at any noise.

_STEPS = 6  # Of the optimizer in a stage.
_ROW_STEPS = 10_000  # The steps times the rows of a table that has only one stage.
_MAX_STEPS = 60

_VISITS = 4  # This many rows of a group, or with one value, show how much they share.


class Stage(NamedTuple):
    """What one optimization reads: a kernel for each column, and the row numbers of each batch."""

    kernels: list[Kernel]
    batches: list[Array]
    max_steps: int


@dataclass(frozen=True, eq=False)
class Observations:
    """A table without constant columns and without constant targets.

    Attributes
    ----------
    X : (M, N) array
    targets : (M, K) array
    precisions : (M,) array
        The inverse of each row's relative noise variance, with a mean of 1.
    groups : (M,) integer array
    domains : sequence
        The domain of each column.
    has_intercept : bool
    """

    X: Array
    targets: Array
    precisions: Array
    groups: Array
    domains: Sequence[Domain]
    has_intercept: bool

    @cached_property
    def has_missing(self) -> Array:
        """Which columns have missing values."""
        return np.asarray(np.isnan(self.X).any(axis=0))

    @cached_property
    def coarse_kernels(self) -> list[Kernel]:
        return [_kernel(domain, _COARSE_INTERVALS) for domain in self.domains]

    def batch(self, kernels: Sequence[Kernel], rows: Array, targets: Array) -> Batch:
        """The batch of these `rows`, with their part of `targets`, which has a value for every row."""
        X = self.X[rows]
        columns = [kernel.encode(column) for kernel, column in zip(kernels, X.T)]
        is_missing = np.isnan(X[:, self.has_missing])
        return Batch(
            columns, targets[rows], self.precisions[rows], self.groups[rows], is_missing, self.has_intercept
        )

    def random_order(self, rng: np.random.Generator) -> Array:
        """The row numbers with the groups in random order, and a few rows of each group at a time."""
        by_group = np.argsort(self.groups, kind="stable")
        groups = self.groups[by_group]
        visits = np.arange(len(groups)) - np.searchsorted(groups, groups)
        turns = visits // _VISITS + rng.random(groups[-1] + 1)[groups]
        order = by_group[np.argsort(turns, kind="stable")]
        # Every batch of scattered rows must see the first target vary, however rarely it does.
        first_different = int(np.argmax(self.targets[order, 0] != self.targets[order[0], 0]))
        order[[1, first_different]] = order[[first_different, 1]]
        return np.asarray(order)

    def first_stage(self, order: Array, unexplained: float) -> Stage:
        """One batch of the first rows in `order`, given the unexplained fraction of the variance."""
        n_rows, n_columns = self.X.shape
        if n_rows > _interpolated(_SINGLE_BATCH_ROWS, _MAX_BATCH_ROWS, unexplained):
            return Stage(
                self.coarse_kernels, [order[: self._batch_size(unexplained, _SCATTERED_ROWS)]], _STEPS
            )
        # A step on few rows costs mostly the overhead of its columns.
        steps = _ROW_STEPS // max(n_rows, 2 * n_columns)
        return Stage(self.coarse_kernels, [order], int(np.clip(steps, _STEPS, _MAX_STEPS)))

    def second_stage(self, order: Array, first: Hyperparameters, unexplained: float) -> Stage:
        """Neighbourhoods under the `first` stage's kernel."""
        n_rows, n_columns = self.X.shape
        length = min(n_rows / _LONG_ROWS, 1)
        effort = max(_interpolated(_MIN_EFFORT, 1, unexplained), length)
        size = self._batch_size(unexplained, _NEIGHBOURHOOD_ROWS)
        affordable_rows = min(_MAX_ROWS * min(effort, WIDE_COLUMNS / n_columns), n_rows)
        count = math.ceil(affordable_rows / size)
        batches = self._neighbourhoods(order, first, count, min(size, n_rows // count))
        if count * size < n_rows:  # Scattered rows keep the large scales in view.
            batches.append(order[:_SCATTERED_ROWS])
        return Stage(self._fine_kernels(effort), batches, int((_STEPS + 1) * (1 + length)))

    def _batch_size(self, unexplained: float, usual_size: int) -> int:
        """A short table with little noise repays larger batches."""
        if len(self.X) > 2 * _MAX_BATCH_ROWS:
            return usual_size
        return int(_interpolated(usual_size, _MAX_BATCH_ROWS, unexplained))

    def _fine_kernels(self, effort: float) -> list[Kernel]:
        finest = _FINE_INTERVALS * min(NARROW_COLUMNS / len(self.domains), 1)
        kernels = []
        for domain in self.domains:
            # A value that recurs may have an effect of its own, however noisy the target is.
            recurs = isinstance(domain, Numbers) and domain.distribution.rows_per_value > _VISITS
            n_intervals = finest if recurs else effort * finest
            kernels.append(_kernel(domain, max(int(n_intervals), _MIN_INTERVALS)))
        return kernels

    def _neighbourhoods(self, order: Array, values: Hyperparameters, count: int, size: int) -> list[Array]:
        columns = [
            kernel.correlations(own, column)
            for kernel, own, column in zip(self.coarse_kernels, values.kernels, self.X.T)
        ]
        free_rows = order
        neighbourhoods = []
        for _ in range(count):
            centre = free_rows[0]
            correlations = reduce(np.multiply, (with_row(centre) for with_row in columns))
            # In single precision, rounding errors do not break ties.
            nearest = np.argsort(-correlations[free_rows].astype(np.float32), kind="stable")[:size]
            neighbourhoods.append(free_rows[nearest])
            free_rows = np.delete(free_rows, nearest)
        return neighbourhoods


def _interpolated(if_noisy: float, if_clean: float, unexplained: float) -> float:
    """One value for a noisy target, another for a clean one, and a blend between them."""
    return float(
        np.interp(math.log(max(unexplained, _CLEAN)), np.log([_CLEAN, _NOISY]), [if_clean, if_noisy])
    )


def _kernel(domain: Domain, n_intervals: int) -> Kernel:
    if isinstance(domain, Numbers):
        return NumericKernel(domain, domain.distribution.grid(n_intervals))
    return CategoricalKernel()
