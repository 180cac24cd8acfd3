"""Rank continuation: a cold start rises through the ranks 2, 3, 4, 6, 9, ... to the requested one.

From a cold start at a high rank, the spare directions fit the large residual of the first sweeps. Their
contributions then nearly cancel on the training rows, and later sweeps remove them only slowly. At a low
rank there are no spare directions, and a sweep is cheaper. Each stage therefore starts from the train of the
last, padded with new directions whose weights are zero.

The stages also show whether the requested rank is needed. With n rows, a fit of d parameters lowers the
objective even on pure noise. Generalized cross-validation (GCV) corrects for that::

    GCV = objective / (1 - d / n)²

Once higher ranks bring no better score, the remaining stages are left out. Sweeps at the requested rank then
only fit noise, which they do slowly, so their tolerance is raised in proportion to the spare parameters.

A short fit has no sweeps to spare for stages. If it has many rows, it starts from a *pilot fit* at one low
rank on a subsample, which costs a fraction of one sweep and saves about one.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ttalg.data.rows.base import LocalRows
from ttalg.data.rows.chunk import sample
from ttalg.regression.dataset import Dataset
from ttalg.regression.objective import Objective
from ttalg.train.tensor_train import TensorTrain

FIRST_RANK = 2
"""The lowest rank that holds an additive model. From rank 1, a fit settles on a product."""

STAGE_TOL = 1.0
"""The `tol` of a stage below the requested rank: it ends once a sweep no longer halves the objective."""

PILOT_SWEEPS = 2

MAX_PILOT_LOSS = 0.1
"""The largest mean loss of a useful pilot fit. A target that leaves more does better from a cold start."""

# With fewer sweeps, those at low ranks would be missed by a target that needs the requested rank.
_MIN_SWEEPS = 16
_MIN_RANK = 4  # Below this, a cold start has too few spare directions to be slowed by them.
_RANK_GROWTH = 1.5
# A rank must lower the best GCV score by this factor to count as needed.
_GCV_GAIN = 0.95
# One added direction may miss what the target still needs. If this many gain nothing, there is nothing left.
_MIN_SPARE_RANKS = 2
# With more parameters for each row, the penalty determines many of them, and GCV overstates the error.
_MAX_PARAMETERS_PER_ROW = 0.5
# In standard units, a constant has an objective of about 1. A fit that stays above this is on a plateau.
_PLATEAU_OBJECTIVE = 0.5
# Spare parameters lower the objective by about their number over that of the rows. With this factor, a fit
# at the default `tol` ends when a sweep gains less than a third of that.
_TOL_FACTOR_PER_SPARE_FRACTION = 300.0
_MAX_TOL_FACTOR = 100.0

_PILOT_RANK = 4  # It holds an additive model and two interactions. Ranks 2 and 3 save no sweep.
_PILOT_ROWS_PER_PARAMETER = 16  # With fewer, the pilot fits the sampling noise of its own residual.
_MAX_PILOT_FRACTION = 0.25  # Of the rows.


class RankStage(NamedTuple):
    """The outcome of the sweeps at one rank."""

    rank: int
    dimension: int
    mean_objective: float

    @classmethod
    def of(cls, train: TensorTrain, mean_objective: float) -> "RankStage":
        gauge_freedom = sum(rank**2 for rank in train.ranks)
        return cls(max(train.ranks, default=1), train.n_parameters - gauge_freedom, mean_objective)


def sweep_budget(max_sweeps: int) -> int:
    """How many of a fit's sweeps may run below the requested rank."""
    return max_sweeps // 2 if max_sweeps >= _MIN_SWEEPS else 0


def lower_ranks(objective: Objective) -> list[int]:
    """The ascending ranks of the stages before the objective's own."""
    highest = max(objective.ranks, default=1)
    if highest < _MIN_RANK:
        return []
    ranks = []
    rank = FIRST_RANK
    while rank < highest:
        ranks.append(rank)
        rank = int(_RANK_GROWTH * rank)
    return ranks


def at_rank(objective: Objective, rank: int) -> Objective:
    """The objective with all of its ranks limited to `rank`."""
    return replace(objective, rank=rank, bond_ranks=tuple(min(rank, bound) for bound in objective.ranks))


def pilot_objective(objective: Objective) -> Objective | None:
    """The objective of the pilot fit, or None if that would not be far cheaper than one sweep."""
    if max(objective.ranks, default=1) < 2 * _PILOT_RANK:
        return None
    lower = at_rank(objective, _PILOT_RANK)
    n_rows = _PILOT_ROWS_PER_PARAMETER * lower.least_squares().dimension
    if n_rows > _MAX_PILOT_FRACTION * objective.n_rows:
        return None
    dataset = Dataset(LocalRows([sample(objective.dataset.rows, n_rows)]))
    alpha = objective.alpha * dataset.total_weight / objective.total_weight
    return replace(lower, dataset=dataset, alpha=alpha, alpha_is_free=False)


def sufficient_stage(stages: Sequence[RankStage], n_rows: int) -> RankStage | None:
    """The stage beyond which higher ranks have only fitted noise, or None if there is no evidence of one."""
    scored = [stage for stage in stages if stage.dimension <= _MAX_PARAMETERS_PER_ROW * n_rows]
    if not scored:
        return None
    best = scored[0]
    for stage in scored[1:]:
        if _gcv(stage, n_rows) < _GCV_GAIN * _gcv(best, n_rows):
            best = stage
    is_confirmed = scored[-1].rank >= best.rank + _MIN_SPARE_RANKS
    return best if is_confirmed and best.mean_objective < _PLATEAU_OBJECTIVE else None


def tolerance_factor(stages: Sequence[RankStage], n_rows: int) -> float:
    """The factor on `tol` for the last of the `stages`. It is 1 unless a lower rank is sufficient."""
    sufficient = sufficient_stage(stages, n_rows)
    if sufficient is None:
        return 1.0
    spare_fraction = (stages[-1].dimension - sufficient.dimension) / n_rows
    return min(max(_TOL_FACTOR_PER_SPARE_FRACTION * spare_fraction, 1.0), _MAX_TOL_FACTOR)


def _gcv(stage: RankStage, n_rows: int) -> float:
    return stage.mean_objective / (1 - stage.dimension / n_rows) ** 2
