"""`Problem`: the regularized least-squares problem that a solver is given."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

from ttalg._util.checks import check_integer, check_non_negative
from ttalg._util.memory import BYTES_PER_FLOAT, require_memory
from ttalg._util.types import Array
from ttalg.data.rows.base import Rows
from ttalg.data.rows.chunk import Chunk
from ttalg.features.onehot import is_coded
from ttalg.regression.columns import Column
from ttalg.regression.dataset import Dataset
from ttalg.regression.penalties import LocalPenalty, Penalty, Ridge
from ttalg.regression.scaling.features import unscaled_feature
from ttalg.regression.sweep.block import Block, Reweighting
from ttalg.regression.sweep.cache import Caching
from ttalg.regression.sweep.device import HOST, Host
from ttalg.regression.sweep.side import Side, sides
from ttalg.train.ranks import feasible_ranks
from ttalg.train.tensor_train import TensorTrain

INNER_TOL = 1e-5
"""The default of `Problem.inner_tol`: a hundredth of the default `tol` of a whole sweep."""

_COPIES_OF_TRAIN = 6  # The most that the fit loop holds at once.
_COPIES_OF_CORE = 12  # The most that an iterative local solve holds at once.
_FLOATS_PER_CODE = 4  # A row of `Indicators` has its code, and two entries in a padded tile.


@dataclass(eq=False)
class Problem:
    """Minimize ``loss(W) + alpha * penalty(W)`` over trains W whose ranks are at most `rank`.

    The loss is always a weighted sum of squared errors: under any other loss, a solver gets a sequence of
    problems with changing targets and weights. The intercept is already subtracted from the target, and the
    remainder is scaled to about 1.

    Attributes
    ----------
    rows : Rows of Block
        The training rows.
    validation : Rows of Block, or None
        Rows that may guide choices, and are not fitted.
    columns : sequence of Column
        Each column's feature map, with its moments.
    total_weight : float
        The sum of the weights of the training rows.
    n_rows : int
        The number of training rows with a positive weight.
    shape : tuple of int
        The shape of W: the number of features of each column.
    rank : int
        The upper bound on the ranks.
    ranks : tuple of int
        The largest ranks that the bound and the shape allow.
    dimension : int
        The number of independent parameters of a train with those ranks.
    penalty : Penalty
        The quadratic form that alpha multiplies.
    alpha : float
        The penalty's weight. Each run of a solver has its own copy of the problem, and so its own alpha.
    alpha_is_free : bool
        Whether the user gave no number for alpha. A solver that then chooses one assigns it to `alpha`.
    inner_tol : float
        An iterative solve for one core may stop when a step lowers the objective by less than this fraction.
    """

    dataset: Dataset  # `rows` and `validation` are made from it on first use.
    columns: Sequence[Column]
    rank: int
    penalty: Penalty
    alpha: float
    alpha_is_free: bool = False
    bond_ranks: tuple[int, ...] | None = None  # A bound for each bond, in place of `rank`.
    device: Host = HOST
    inner_tol: float = INNER_TOL

    def __post_init__(self) -> None:
        check_integer("rank", self.rank)
        check_non_negative("alpha", self.alpha)
        self.n_rows = self.dataset.n_rows
        self.total_weight = self.dataset.total_weight
        self.shape = tuple(len(column.mean) for column in self.columns)
        self.ranks = feasible_ranks(self.shape, self.bond_ranks or self.rank)

        bonds = (1, *self.ranks, 1)
        core_sizes = [left * size * right for left, size, right in zip(bonds, self.shape, bonds[1:])]
        n_parameters = sum(core_sizes)
        # An invertible matrix and its inverse can be inserted at each bond without changing W.
        gauge_freedom = sum(rank**2 for rank in self.ranks)
        self.dimension = n_parameters - gauge_freedom
        require_memory(
            BYTES_PER_FLOAT * (_COPIES_OF_TRAIN * n_parameters + _COPIES_OF_CORE * max(core_sizes)),
            f"A fit at rank {self.rank}, with {n_parameters:,} parameters,",
            "Lower `rank`, or use fewer features for each column.",
        )

    @cached_property
    def rows(self) -> Rows[Block]:
        return self._blocks(self.dataset.rows)

    @cached_property
    def validation(self) -> Rows[Block] | None:
        return None if self.dataset.validation is None else self._blocks(self.dataset.validation)

    @cached_property
    def caching(self) -> Caching:
        """What the blocks have the memory to keep between passes."""
        n_rows = self.dataset.rows.sum(len)
        if self.dataset.validation is not None:
            n_rows += self.dataset.validation.sum(len)
        sizes = [
            _FLOATS_PER_CODE if has_codes else size for size, has_codes in zip(self.shape, self.has_codes)
        ]
        return Caching.within(self.device.cache_budget(self.dataset.rows), n_rows, sizes, self.ranks)

    @cached_property
    def has_codes(self) -> list[bool]:
        """For each column, whether the blocks store its features as `Indicators`."""
        return [self.device.keeps_codes and is_coded(column.feature) for column in self.columns]

    @property
    def passes_are_cheap(self) -> bool:
        """Whether a pass over the rows costs only its arithmetic, with no round trip and no recomputation."""
        caches_interfaces = self.caching.stride is not None
        return not self.dataset.rows.remote and caches_interfaces

    @property
    def has_groups(self) -> bool:
        """Whether the rows are known to come in groups, which may share their noise."""
        return self.dataset.groups is not None

    @property
    def independence(self) -> float:
        """1 for uncorrelated columns, down to 0 for linearly dependent ones. Estimated from a sample."""
        return self.dataset.independence

    @cached_property
    def operator(self) -> list[Array]:
        """The cores of the TT-matrix A for which the penalty is ``<W, A W>``."""
        return self.penalty.operator([unscaled_feature(column) for column in self.columns], self.shape)

    def loss(self, train: TensorTrain) -> float:
        """The weighted sum of squared errors on the training rows.

        Parameters
        ----------
        train : TensorTrain
            Of the problem's `shape`.

        Returns
        -------
        float
        """
        return _sum_of_squared_errors(self.rows, train)

    def objective(self, train: TensorTrain) -> float:
        """The loss plus alpha times the penalty.

        Parameters
        ----------
        train : TensorTrain
            Of the problem's `shape`.

        Returns
        -------
        float
        """
        if self.alpha == 0:  # The penalty may overflow, and 0 times infinity is NaN.
            return self.loss(train)
        return self.loss(train) + self.alpha * self.penalty_of(train)

    def penalty_of(self, train: TensorTrain) -> float:
        """The penalty, without the factor alpha.

        Parameters
        ----------
        train : TensorTrain
            Of the problem's `shape`.

        Returns
        -------
        float
        """
        if type(self.penalty) is Ridge:
            norm = float(train.norm())
            return norm * norm
        # As a quadratic form in any one core, here the first, the penalty is that of the whole train.
        left, right = sides(train.cores, start=0, stop=1)
        return LocalPenalty.between(left, right, self.operator)(train.cores[0])

    def validation_error(self, train: TensorTrain) -> float | None:
        """The weighted root mean squared error on the validation rows.

        Parameters
        ----------
        train : TensorTrain
            Of the problem's `shape`.

        Returns
        -------
        float or None
            None if there are no validation rows.
        """
        if self.validation is None:
            return None
        return math.sqrt(_sum_of_squared_errors(self.validation, train) / self._validation_weight)

    def with_alpha(self, alpha: float) -> Self:
        """A copy with this alpha, which shares the blocks and their caches."""
        # Reading these cached properties builds the blocks once, before any copy could build its own.
        rows = self.rows
        validation = self.validation
        other = copy.copy(self)
        other.rows = rows
        other.validation = validation
        other.alpha = alpha
        return other

    def reweighted(self, function: Reweighting, train: TensorTrain) -> Self:
        """A copy whose rows have the targets and the weights that `Block.reweighted` gives them.

        Reweight the original problem each time, and not the last copy, or a Dask graph would keep growing.
        """
        other = self.with_alpha(self.alpha)
        other.rows = self.rows.map(Block.reweighted, function, train)
        other.total_weight = other.rows.sum(Block.total_weight)
        if self.validation is not None:
            other.validation = self.validation.map(Block.reweighted, function, train)
            other._validation_weight = other.validation.sum(Block.total_weight)
        return other

    @cached_property
    def _validation_weight(self) -> float:
        return self.dataset.validation_weight

    def _blocks(self, rows: Rows[Chunk]) -> Rows[Block]:
        """The rows in blocks of the size that suits the device."""
        features = tuple(column.feature for column in self.columns)
        means = tuple(column.mean for column in self.columns)
        entries_per_row = []  # Of each core, that a product reads.
        n_levels = 0
        for size, has_codes, (left, right) in zip(self.shape, self.has_codes, pairwise((1, *self.ranks, 1))):
            if has_codes:
                entries_per_row.append(left * right)
                n_levels = max(n_levels, size)
            else:
                entries_per_row.append(left * size * right)
        chunks = self.device.arrange(rows, self.n_rows, max(entries_per_row), n_levels)
        return chunks.map(Block, features, means, self.caching, self.device)


def _sum_of_squared_errors(rows: Rows[Block], train: TensorTrain) -> float:
    """The loss of the whole train, which is the loss of its first core with all others fixed."""
    left, right = sides(train.cores, start=0, stop=1)
    return rows.sum(_block_squared_errors, left, right, train.cores[0])


def _block_squared_errors(block: Block, left: Side, right: Side, core: Array) -> float:
    return block.design_between(left, right).loss(core)
