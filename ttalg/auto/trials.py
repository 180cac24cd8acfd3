"""Short fits, with the tolerance within which a smaller one counts as being as good as a larger one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ttalg.features import FeatureMap
from ttalg.model.summary import count_numbers
from ttalg.model.tt_model import TTModel
from ttalg.regression.columns import measure_columns
from ttalg.regression.loop import fit
from ttalg.regression.objective import Objective
from ttalg.regression.problem import INNER_TOL
from ttalg.regression.registry import get_solver
from ttalg.regression.solver import Solver
from ttalg.train.ranks import Ranks, feasible_ranks
from ttalg.train.tensor_train import TensorTrain

_TRIAL_TOLERANCE = 0.01  # The relative change of the objective in a sweep, at which a trial can be judged.
_TOLERATED_FRACTION = 0.12  # Of the estimation error, which a smaller model may add to the error on new rows.

_INNER_FRACTION = 0.03  # Of that tolerance, for one core: a sweep updates a few dozen.
_EXACT_ERROR = 1e-9  # In units of the target's deviation.
MAX_RANK = 32  # A sweep costs the square of the rank, and higher ranks gained nothing on the benchmarks.
LOW_RANK = 4  # Even the widest table may have this rank: an additive model and two interactions.
# The largest train that is tried has this many numbers on a table of up to this many rows. More rows can
# determine more numbers, but make a sweep dearer, so the size grows as this power of the rows.
_BASE_SIZE = 25_000
_BASE_ROWS = 1000
_SIZE_EXPONENT = 0.4


@dataclass(frozen=True)
class Trial:
    """A train with its objective.

    Attributes
    ----------
    objective : Objective
    train : TensorTrain
        In standard units.
    value : float
        The objective's value, divided by the total weight of the rows.
    penalty : float
        The penalty term's part of that value.
    error : float or None
        The error on the objective's validation rows, if it has any.
    """

    objective: Objective
    train: TensorTrain
    value: float
    penalty: float
    error: float | None

    @classmethod
    def of(cls, objective: Objective, train: TensorTrain) -> "Trial":
        """Measure a train. The trial keeps a copy of the objective, without the caches of its rows."""
        penalty = objective.penalty_term(train) / objective.total_weight
        value = objective.loss(train) / objective.total_weight + penalty
        trial = cls(objective, train, value, penalty, objective.validation_error(train))
        # Later sweeps need not solve for a core much more accurately than trials are compared.
        inner_tol = max(_INNER_FRACTION * trial.tolerance / value, INNER_TOL) if value > 0 else INNER_TOL
        return replace(trial, objective=replace(objective, inner_tol=inner_tol))

    @property
    def tolerance(self) -> float:
        """The rise of the objective that new rows would hardly notice.

        Where alpha is the ratio of noise to signal, the penalty term is the noise times the fit's degrees of
        freedom (MacKay, Bayesian Interpolation, 1992). Estimating them adds as much to the squared error on
        new rows. A model with a slightly higher objective adds at most the difference.
        """
        return _TOLERATED_FRACTION * min(self.penalty, self.value - self.penalty)

    def model(self) -> TTModel:
        """The train as a model of encoded rows, in the user's units."""
        return self.objective.model(self.train)


class Runner(NamedTuple):
    """Runs trials with one random generator, and calls `on_sweep` after each of their sweeps."""

    rng: np.random.Generator
    on_sweep: Callable[[], None]

    def run(
        self, objective: Objective, start: TensorTrain | None, max_sweeps: int, solver: Solver | None = None
    ) -> Trial:
        """A run of the fit loop, by default with ALS."""
        train, _ = fit(
            objective,
            get_solver("als") if solver is None else solver,
            init=start,
            max_sweeps=max_sweeps,
            tol=_TRIAL_TOLERANCE,
            rng=self.rng,
            callback=lambda *_: self.on_sweep(),
        )
        return Trial.of(objective, train)


def with_ranks(objective: Objective, ranks: Ranks) -> Objective:
    """The objective with one rank for all bonds, or one for each."""
    if isinstance(ranks, int):
        return replace(objective, rank=ranks, bond_ranks=None)
    bond_ranks = feasible_ranks(objective.shape, ranks)
    return replace(objective, rank=max(bond_ranks, default=1), bond_ranks=bond_ranks)


def with_features(objective: Objective, features: Sequence[FeatureMap]) -> Objective:
    """The objective with other fitted feature maps."""
    return replace(objective, columns=measure_columns(objective.dataset.rows, features))


def features_of(objective: Objective) -> list[FeatureMap]:
    """The objective's feature maps."""
    return [column.feature for column in objective.columns]


def core_sizes(shape: Sequence[int], ranks: Ranks) -> int:
    """The numbers in a train of this shape, at ranks as near to these as it allows."""
    bonds = (1, *feasible_ranks(shape, ranks), 1)
    return sum(left * size * right for (left, right), size in zip(pairwise(bonds), shape))


def n_parameters(objective: Objective, ranks: Ranks | None = None) -> int:
    """`TTModel.n_parameters` of the objective's models, at its own ranks or at others."""
    in_cores = core_sizes(objective.shape, objective.ranks if ranks is None else ranks)
    in_means_and_intercept = sum(objective.shape) + 1
    return in_cores + count_numbers(features_of(objective)) + in_means_and_intercept


def affordable_size(n_rows: int) -> int:
    """The numbers in the largest train that is tried on a subsample of this many rows."""
    return int(_BASE_SIZE * max(n_rows / _BASE_ROWS, 1) ** _SIZE_EXPONENT)


def highest_rank(shape: Sequence[int], size: int) -> int:
    """The highest rank that is tried for this shape, in a train of about `size` numbers."""
    rank = max(feasible_ranks(shape, MAX_RANK), default=1)
    while rank > LOW_RANK and core_sizes(shape, rank) > size:
        rank -= 1
    return rank


def ladder(first: int, last: int) -> list[int]:
    """Doubling ranks that end on `last`. One within half a doubling of it is left out."""
    return [first, *ladder(2 * first, last)] if math.sqrt(2) * first < last else [last]


def is_exact(trial: Trial) -> bool:
    """Whether the validation error is so low that no higher rank can improve on it."""
    return trial.error is not None and trial.error < _EXACT_ERROR
