"""The choice of the rank and alpha by held-out error alone, for the user's own feature maps or penalty."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ttalg.auto.interactions.alpha import ALPHA_STEP
from ttalg.auto.rows.validation import MIN_GAIN
from ttalg.auto.trials import Runner, Trial, is_exact, with_ranks
from ttalg.regression.objective import Objective
from ttalg.regression.rank_search import search_rank
from ttalg.regression.scaling.features import typical_magnitude
from ttalg.regression.solver import Solver
from ttalg.train.tensor_train import TensorTrain

_ALPHA_GAIN = 0.005  # The fraction that counts as progress along the path of alphas.
_PATIENCE = 3  # Alphas in a row without progress, after which the path ends.
_SWEEPS = 20  # For a trial from a cold start.
_PATH_SWEEPS = 6  # For a trial that starts from the one at the last alpha.

_FIRST_SHRINKAGE = 0.03  # The first alpha shrinks a constant by this fraction, and all else by more.
_NEARLY_EXACT = 1e-3  # Below this relative error alpha has far to fall, so the path takes double steps.
_ALPHA_RANGE = 1e8  # The path rises by at most this factor, and a flat start may last as long.
_LOWEST_ALPHA = 1e-20  # Relative to the first. A lower alpha is lost in rounding.
# Of the zero train's error. Above it, the penalty hides whether lower alphas would help.
_FLAT_FRACTION = 0.9


def search_on_validation_rows(
    objective: Objective, solver: Solver, ranks: Sequence[int], start: TensorTrain | None, runner: Runner
) -> Trial:
    """The trial at the rank, and at the alpha if that is free, that the objective's validation rows choose.

    Each rank starts afresh, since the alpha that suited a lower rank says little about its own.
    """

    def fit_at(rank: int, _: Trial | None) -> Trial:
        at_rank = with_ranks(objective, rank) if len(ranks) > 1 else objective
        fixed = replace(at_rank, alpha_is_free=False)
        if not objective.alpha_is_free:
            return runner.run(fixed, start, _SWEEPS, solver)
        return min(_alpha_path(fixed, solver, start, runner), key=_error)

    def improves(higher: Trial, lower: Trial) -> bool:
        return _error(higher) ** 2 < (1 - MIN_GAIN) * _error(lower) ** 2

    return search_rank(fit_at(ranks[0], None), ranks[1:], fit_at, improves=improves, is_final=is_exact)


def unit_alpha(objective: Objective) -> float:
    """The alpha at which the ridge penalty of a constant weighs as much as one row."""
    log_magnitude = np.log([typical_magnitude(column) for column in objective.columns]).sum()
    return objective.total_weight / objective.n_rows * math.exp(2 * log_magnitude)


def _alpha_path(
    objective: Objective, solver: Solver, start: TensorTrain | None, runner: Runner
) -> Iterator[Trial]:
    """Trials at falling alphas, each from the last, until the validation error stops falling.

    If the first is the best, as on pure noise, the path then rises from it.
    """

    def fit_at(alpha: float, start: TensorTrain | None) -> Trial:
        return runner.run(objective.with_alpha(alpha), start, _PATH_SWEEPS, solver)

    first_alpha = _FIRST_SHRINKAGE * objective.n_rows * unit_alpha(objective)
    highest = lowest = fit_at(first_alpha, start)
    yield highest
    least_error = _error(highest)
    error_without_fit = _error(Trial.of(objective, 0 * highest.train))

    n_stalled = 0
    while n_stalled < _PATIENCE and lowest.objective.alpha > _LOWEST_ALPHA * first_alpha:
        step = ALPHA_STEP if _error(lowest) > _NEARLY_EXACT else ALPHA_STEP**2
        alpha = lowest.objective.alpha / step
        lowest = fit_at(alpha, lowest.train)
        yield lowest
        is_flat_start = (
            least_error > _FLAT_FRACTION * error_without_fit and alpha > first_alpha / _ALPHA_RANGE
        )
        has_progressed = _error(lowest) < (1 - _ALPHA_GAIN) * least_error
        n_stalled = 0 if has_progressed or is_flat_start else n_stalled + 1
        least_error = min(least_error, _error(lowest))

    while _error(highest) <= least_error and highest.objective.alpha < _ALPHA_RANGE * first_alpha:
        least_error = (1 - _ALPHA_GAIN / ALPHA_STEP) * _error(highest)
        highest = fit_at(ALPHA_STEP * highest.objective.alpha, highest.train)
        yield highest


def _error(trial: Trial) -> float:
    assert trial.error is not None
    return trial.error
