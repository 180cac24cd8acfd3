"""The search for a rank and for alpha, where the entries may be exact and barely enough for recovery.

Each fit minimizes ``sum((model - entry)**2) + alpha * mean(model**2)`` at a fixed rank. The search differs
from that of `ttalg.auto`, which suits noisy tables, in two ways:

- The rank rises in small steps, and continues past a few that bring no improvement. With few entries the
  validation error drops only at the true rank, and a doubled rank has too many parameters to be determined.
- Alpha is proportional to the squared residual of the last sweep. A poor fit then has a penalty that bounds
  the unobserved entries, and an exact fit ends with no penalty, and so with no bias.

All trains here are in standard units: they model the entries divided by their root mean square. An error is
relative to the root mean square of the entries that it is measured on.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ttalg.regression import loop
from ttalg.regression.loop import Sweep
from ttalg.regression.objective import Objective
from ttalg.regression.problem import Problem
from ttalg.regression.rank_search import search_rank
from ttalg.regression.solver import Solver
from ttalg.regression.start import make_start
from ttalg.train.ranks import feasible_ranks
from ttalg.train.tensor_train import TensorTrain

EXACT_ERROR = 1e-10
"""An error below this is rounding error."""
NEGLIGIBLE_ERROR = 0.01
"""An error below this causes no warning."""
LARGE_ERROR = 0.25
"""An error above this causes a warning, even though it may be noise in the values."""

# Ratios of the validation error to the training error.
_OVERFIT_RATIO = 2.0  # Noise alone gives this ratio only with fewer than two entries for each parameter.
_MEMORIZATION_RATIO = 20.0  # Beyond this ratio, more sweeps or a higher rank would only overfit further.

_PATIENCE = 3  # Ranks without a lower validation error, after which the search stops.
_RANK_GROWTH_DIVISOR = 6  # A rank r is followed by r + 1 + r // 6, so that high ranks rise geometrically.
_RESTART_RANKS = (3, 5, 8)  # Cold starts at these ranks may escape the local minimum that rank 1 led to.
_STALL_SWEEPS = 5  # A fit has stalled if this many sweeps have not halved its error.


class StoppingRule(NamedTuple):
    """When a fit at one rank ends.

    Attributes
    ----------
    max_sweeps : int
    tol : float
        The relative change of the objective over a sweep, at which the fit has converged.
    target_error : float
        The training error at which the fit ends at once.
    """

    max_sweeps: int = 30
    tol: float = 1e-2
    target_error: float = EXACT_ERROR / 100


_SHORT_FIT = StoppingRule()
_RESTART_FIT = StoppingRule(max_sweeps=80, tol=1e-4)  # A cold start has to cross a plateau first.


class RankFit(NamedTuple):
    """A fit at one rank.

    Attributes
    ----------
    train : TensorTrain
    rank : int
        The bound on the train's ranks.
    train_error, validation_error : float
        Without validation entries, the second equals the first.
    has_converged : bool
        False if the fit ran out of sweeps.
    """

    train: TensorTrain
    rank: int
    train_error: float = 0.0
    validation_error: float = 0.0
    has_converged: bool = True

    @property
    def has_failed(self) -> bool:
        """Whether the validation error is large, or clearly above the training error."""
        expected = max(_OVERFIT_RATIO * self.train_error, NEGLIGIBLE_ERROR)
        return self.validation_error > min(LARGE_ERROR, expected)


@dataclass
class RankSearch:
    """Fits at increasing ranks by one solver. An error up to `exact_error` counts as none."""

    solver: Solver
    exact_error: float
    rng: np.random.Generator

    def run(self, objective: Objective, rank: int | None, guess: TensorTrain) -> RankFit:
        """The best fit from rank 1 up to `rank`, or else up to the rank that predicts best.

        Rank 1 is fitted both from a cold start and from `guess`. If the search fails from there, it is
        repeated from cold starts: at `rank` if that is given, and otherwise at a few higher ranks.
        """
        cold = self._short_fit(objective, rank=1, start=None)
        # The guess has not been measured, so it is given the errors of the zero train.
        guessed_start = RankFit(guess, rank=1, train_error=1.0, validation_error=1.0)
        guessed = self._short_fit(objective, rank=1, start=guessed_start)
        best = self._increase_rank(objective, min(cold, guessed, key=attrgetter("train_error")), rank)
        for restart_rank in _RESTART_RANKS:
            if not best.has_failed:
                break
            cold_rank = restart_rank if rank is None else rank
            restart = self.fit(objective, cold_rank, start=None, stopping=_RESTART_FIT)
            if not restart.has_failed:
                restart = self._increase_rank(objective, restart, rank)
            best = min(best, restart, key=attrgetter("validation_error"))
        return best

    def fit(
        self,
        objective: Objective,
        rank: int,
        start: RankFit | None,
        stopping: StoppingRule,
        alpha_factor: float = 1.0,
    ) -> RankFit:
        """Run the solver at `rank`, with an alpha of `alpha_factor` times the loss after the last sweep.

        With no `start`, the fit has a cold start. The errors of a `start` set the first alpha.
        """
        scale = objective.scaling.scale
        train_errors = [1.0 if start is None else start.train_error]  # The zero train has the error 1.
        # Where no entries are held out, the validation error of the start stands in for the fit's own.
        # Without a successful start it is 0, so that the fit is never stopped for memorizing.
        prior_validation_error = 0.0 if start is None or start.has_failed else start.validation_error
        # The error of the zero train is the root mean square of the validation entries.
        validation_size = objective.validation_error(TensorTrain.zeros(objective.shape))

        def relative_validation_error(record: Sweep, default: float) -> float:
            if record.validation_error is None or not validation_size:
                return default
            return record.validation_error / scale / validation_size

        def next_alpha() -> float:
            return alpha_factor * objective.total_weight * train_errors[-1] ** 2

        def should_stop(train: TensorTrain, record: Sweep) -> bool:
            error = record.train_error / scale
            train_errors.append(error)
            validation_error = relative_validation_error(record, default=prior_validation_error)
            has_stalled = record.sweep > _STALL_SWEEPS and error > train_errors[-1 - _STALL_SWEEPS] / 2
            is_memorizing = validation_error > _MEMORIZATION_RATIO * error
            return error < stopping.target_error or (has_stalled and is_memorizing)

        objective = replace(objective, rank=rank, alpha=next_alpha())
        # An explicit cold start keeps the fit loop from rising through the lower ranks, which have failed.
        init = (
            make_start(objective, self.solver.adapts_rank, None, self.rng) if start is None else start.train
        )
        train, history = loop.fit(
            objective,
            _ScheduledSolver(self.solver, next_alpha),
            init=init,
            max_sweeps=stopping.max_sweeps,
            tol=stopping.tol,
            rng=self.rng,
            callback=should_stop,
        )
        train_error = train_errors[-1]
        validation_error = relative_validation_error(history[-1], default=train_error)
        has_converged = len(history) < stopping.max_sweeps or train_error <= self.exact_error
        return RankFit(train, rank, train_error, validation_error, has_converged)

    def _increase_rank(self, objective: Objective, start: RankFit, rank: int | None) -> RankFit:
        """Fit increasing ranks, each from the last, up to `rank` or for as long as they predict better."""

        def improves(fit: RankFit, best: RankFit) -> bool:
            return rank is not None or fit.validation_error < (1 - _SHORT_FIT.tol) * best.validation_error

        def is_final(fit: RankFit) -> bool:
            is_memorizing = fit.validation_error > _MEMORIZATION_RATIO * fit.train_error
            return fit.train_error <= self.exact_error or (rank is None and is_memorizing)

        max_rank = max(feasible_ranks(objective.shape, rank), default=1)
        return search_rank(
            start,
            _ranks_above(start.rank, max_rank),
            partial(self._short_fit, objective),
            improves=improves,
            is_final=is_final,
            patience=_PATIENCE,
        )

    def _short_fit(self, objective: Objective, rank: int, start: RankFit | None) -> RankFit:
        """A short fit, which is repeated while each repetition lowers a small validation error tenfold.

        Such a fit is converging to an exact one. If it were stopped, the next rank would seem to be needed.
        """
        result = self.fit(objective, rank, start, _SHORT_FIT)
        required_error = NEGLIGIBLE_ERROR
        while not result.has_converged and result.validation_error < required_error:
            required_error = result.validation_error / 10
            result = self.fit(objective, rank, result, _SHORT_FIT)
        return result


def _ranks_above(rank: int, max_rank: int) -> Iterator[int]:
    """The ranks that a search tries after `rank`."""
    while rank < max_rank:
        rank = min(rank + 1 + rank // _RANK_GROWTH_DIVISOR, max_rank)
        yield rank


class _ScheduledSolver(Solver):
    """Another solver, whose alpha is set by `schedule` after each sweep."""

    solver: Solver
    schedule: Callable[[], float]

    @property
    def adapts_rank(self) -> bool:  # type: ignore[override]
        return self.solver.adapts_rank

    def iterate(self, problem: Problem, start: TensorTrain) -> Iterator[TensorTrain]:
        for train in self.solver.iterate(problem, start):
            yield train
            problem.alpha = self.schedule()
