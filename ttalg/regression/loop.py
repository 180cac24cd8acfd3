"""The one fit loop: it starts a solver, records its sweeps, shows progress and decides when to stop.

A fit is a sequence of runs of the solver, each from the train of the last::

    1. Short runs at ascending ranks below the requested one (`ttalg.regression.continuation`). They are left
       out for a warm start, for a short fit, and for a solver that adapts ranks itself.
    2. A run at the requested rank, until it converges.
    3. If rows were held out from those runs, because the solver needs validation rows and has none, a few
       sweeps on all rows.

*Standard units* are those of `ttalg.regression.scaling`, in which the target's magnitude is about 1. Alpha is
*free* if the user gave no number for it.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from ttalg._util.callers import warn_at_caller
from ttalg._util.checks import check_integer, check_non_negative
from ttalg._util.progress import progress
from ttalg._util.seeds import as_generator
from ttalg._util.threads import serial_blas, with_serial_blas
from ttalg._util.types import Seed
from ttalg.equations.convergence import ConvergenceWarning
from ttalg.regression import continuation
from ttalg.regression.continuation import RankStage
from ttalg.regression.objective import Objective
from ttalg.regression.problem import Problem
from ttalg.regression.reweighting import reweighted_sweeps
from ttalg.regression.solver import Solver
from ttalg.regression.start import make_start
from ttalg.train.tensor_train import TensorTrain

_FINAL_SWEEPS = 2  # On all rows, after a hold-out. Two are enough, since they start close to the optimum.
_PATIENCE = 3  # Sweeps without a lower validation error, after which a solver's search for alpha ends.
_EXACT_FIT = 1e-29  # The mean square of relative errors of about ten times the machine epsilon.

_TREND_SWEEPS = 5  # The last sweeps, whose mean progress tells whether a fit is still improving.
_NOTABLE_DECREASE = 0.01  # Of the objective in one sweep. A slower fit would gain little from more sweeps.
_NEGLIGIBLE_OBJECTIVE = 1e-16  # Relative to that of the first sweep: the errors have lost eight digits.


class Sweep(NamedTuple):
    """The record of one sweep, in the units of y.

    Attributes
    ----------
    sweep : int
        The number of the sweep, counted from 1.
    loss : float
        The objective, penalty included, divided by the total weight of the rows.
    train_error : float
        The root mean squared error under a quadratic loss, and the mean of any other loss. Both are weighted
        by the sample weights.
    validation_error : float or None
        The same measure on the validation rows, if there are any.
    ranks : tuple of int
        The ranks of the train after the sweep. In the first sweeps, they may be below the requested ones.
    alpha : float
        The penalty's weight at the end of the sweep.
    seconds : float
        The time since the first sweep began.
    """

    sweep: int
    loss: float
    train_error: float
    validation_error: float | None
    ranks: tuple[int, ...]
    alpha: float
    seconds: float


class _MeasuredTrain(NamedTuple):
    """The train after a sweep, with its measurements in standard units."""

    train: TensorTrain
    alpha: float
    mean_objective: float
    train_error: float
    validation_error: float | None


def fit(
    objective: Objective,
    solver: Solver,
    *,
    init: TensorTrain | None = None,
    max_sweeps: int = 50,
    tol: float = 1e-3,
    shuffle: bool = True,
    rng: Seed = None,
    callback: Callable[[TensorTrain, Sweep], object] | None = None,
    verbose: bool | None = False,
) -> tuple[TensorTrain, list[Sweep]]:
    """Minimize `objective` with `solver`.

    Parameters
    ----------
    objective : Objective
    solver : Solver
    init : TensorTrain, optional
        A warm start, in standard units. Every sweep then has the objective's ranks.
    callback : callable, optional
        Called as ``callback(train, record)`` after each sweep. A true result ends the fit.
    max_sweeps, tol, shuffle, rng, verbose
        As for `TTRegressor`, where `rng` is `random_state`.

    Returns
    -------
    train : TensorTrain
        The last train, in standard units. It has the objective's ranks, unless the solver adapts them.
    history : list of Sweep
        A record of each sweep, in the user's units.

    Raises
    ------
    TypeError
        If the solver yields anything but a train of the objective's shape.
    RuntimeError
        If the solver yields nothing.
    """
    check_integer("max_sweeps", max_sweeps)
    check_non_negative("tol", tol)
    generator = as_generator(rng)
    start_time = time.perf_counter()
    is_cold = init is None and not solver.adapts_rank
    is_short = continuation.sweep_budget(max_sweeps) == 0
    lower_ranks = continuation.lower_ranks(objective) if is_cold and not is_short else []
    with serial_blas():
        if is_cold and is_short:
            init = _pilot_fit(objective, solver, generator)
        first_objective = continuation.at_rank(objective, lower_ranks[0]) if lower_ranks else objective
        start = make_start(first_objective, solver.adapts_rank, init, generator)
    split_seed = generator.random() if shuffle else None

    history: list[Sweep] = []
    iterates = _Runs(solver, tol, lower_ranks, generator).all(objective, start, max_sweeps, split_seed)
    with progress(max_sweeps, verbose) as advance:
        for iterate in with_serial_blas(iterates):
            record = _record(objective, iterate, len(history) + 1, time.perf_counter() - start_time)
            history.append(record)
            advance(f"train error {record.train_error:.4g}")
            if callback is not None and callback(iterate.train, record):
                break
    if not history:
        raise RuntimeError(f"{type(solver).__name__}.iterate yielded no train.")
    if lower_ranks:  # The callback may have ended the fit below the requested rank.
        return make_start(objective, solver.adapts_rank, iterate.train, generator), history
    return iterate.train, history


def warn_if_cut_short(history: Sequence[Sweep], max_sweeps: int, tol: float) -> None:
    """Issue a `ConvergenceWarning` if an automatic `max_sweeps` ended a fit that was still improving.

    A fit of only a few sweeps polishes a good start, and shows no trend. It gets no warning.
    """
    if len(history) < max(max_sweeps, 2 * _TREND_SWEEPS):
        return
    losses = [record.loss for record in history[-1 - _TREND_SWEEPS :]]
    is_falling = all(after < before for before, after in pairwise(losses))  # Rounding errors fluctuate.
    if not is_falling or losses[-1] <= _NEGLIGIBLE_OBJECTIVE * history[0].loss:
        return
    decrease = 1 - (losses[-1] / losses[0]) ** (1 / _TREND_SWEEPS)
    if decrease > max(tol, _NOTABLE_DECREASE):
        warning = ConvergenceWarning(
            f"The fit stopped at its automatic limit of {max_sweeps} sweeps, while each sweep still lowered "
            f"the objective by {decrease:.1%}. Raise max_sweeps, or raise alpha if the rows are noisy or few."
        )
        warning.reached = decrease
        warn_at_caller(warning)


def solver_chooses_alpha(objective: Objective, solver: Solver) -> bool:
    """Whether a free alpha is left to the solver. Solvers can judge alpha only by squared errors."""
    return solver.chooses_alpha and objective.loss_function.is_quadratic


def hold_out_fraction(objective: Objective, solver: Solver) -> float:
    """The fraction of the training rows that the solver asks to have held out."""
    if objective.dataset.validation is not None:
        return 0.0
    return solver.validation_share(objective.least_squares())


def _pilot_fit(objective: Objective, solver: Solver, rng: np.random.Generator) -> TensorTrain | None:
    """A start for a short fit from a subsample, or None if that would be costly or poor."""
    pilot = continuation.pilot_objective(objective)
    if pilot is None:
        return None
    train, _ = fit(pilot, solver, max_sweeps=continuation.PILOT_SWEEPS, tol=0, rng=rng)
    mean_loss = pilot.loss(train) / pilot.total_weight
    return train if mean_loss <= continuation.MAX_PILOT_LOSS else None


@dataclass(frozen=True)
class _Runs:
    """The runs of the module's docstring. Each method yields the measured train after every sweep."""

    solver: Solver
    tol: float
    lower_ranks: Sequence[int]
    rng: np.random.Generator

    def all(
        self, objective: Objective, start: TensorTrain, max_sweeps: int, split_seed: float | None
    ) -> Iterator[_MeasuredTrain]:
        """Runs 1 to 3."""
        fraction = hold_out_fraction(objective, self.solver) if max_sweeps > 1 else 0.0
        split = objective.dataset.split(fraction, split_seed) if fraction > 0 else None
        if split is None:
            yield from self._up_to_rank(objective, start, max_sweeps)
            return
        final_sweeps = min(_FINAL_SWEEPS, max_sweeps - 1)
        alpha = objective.alpha
        for iterate in self._up_to_rank(replace(objective, dataset=split), start, max_sweeps - final_sweeps):
            yield iterate
            start = iterate.train  # The final sweeps continue from the last train and its alpha.
            alpha = iterate.alpha
        del split  # Free the copy of the rows before the caches of the next run are filled.
        objective = objective.with_alpha(alpha)
        objective.alpha_is_free = False
        yield from islice(self._until_converged(objective, start, self.tol), final_sweeps)

    def _up_to_rank(
        self, objective: Objective, start: TensorTrain, max_sweeps: int
    ) -> Iterator[_MeasuredTrain]:
        """Runs 1 and 2."""
        budget = continuation.sweep_budget(max_sweeps)
        n_sweeps = 0
        stages: list[RankStage] = []
        for rank in self.lower_ranks:
            if n_sweeps == budget or continuation.sufficient_stage(stages, objective.n_rows) is not None:
                break
            last = None
            for last in self._stage(objective, rank, start, budget - n_sweeps):
                yield last
                n_sweeps += 1
            if last is not None:  # A solver may yield nothing.
                stages.append(RankStage.of(last.train, last.mean_objective))
                start = last.train
                objective = objective.with_alpha(last.alpha)
        if self.lower_ranks:
            start = make_start(objective, self.solver.adapts_rank, start, self.rng)
        yield from islice(self._until_converged(objective, start, self.tol, stages), max_sweeps - n_sweeps)

    def _stage(
        self, objective: Objective, rank: int, start: TensorTrain, max_sweeps: int
    ) -> Iterator[_MeasuredTrain]:
        """One of the runs below the objective's rank."""
        lower = continuation.at_rank(objective, rank)
        start = make_start(lower, self.solver.adapts_rank, start, self.rng)
        return islice(self._until_converged(lower, start, continuation.STAGE_TOL), max_sweeps)

    def _until_converged(
        self, objective: Objective, start: TensorTrain, tol: float, lower_stages: Sequence[RankStage] = ()
    ) -> Iterator[_MeasuredTrain]:
        """One run. With a `tol` of 0, it ends only if the solver does."""
        is_searching_alpha = objective.alpha_is_free and solver_chooses_alpha(objective, self.solver)
        objective_values: list[float] = []
        validation_errors: list[float] = []
        for train, alpha in _trains_and_alphas(objective, self.solver, start):
            iterate = _measure(objective.with_alpha(alpha), train)
            yield iterate
            if tol == 0:
                continue
            objective_values.append(iterate.mean_objective)
            if is_searching_alpha and iterate.validation_error is not None:
                validation_errors.append(iterate.validation_error)
            stages = [*lower_stages, RankStage.of(train, iterate.mean_objective)]
            factor = continuation.tolerance_factor(stages, objective.n_rows)
            if _has_converged(objective_values, factor * tol) or _has_stalled(validation_errors, tol):
                return


def _trains_and_alphas(
    objective: Objective, solver: Solver, start: TensorTrain
) -> Iterator[tuple[TensorTrain, float]]:
    """The train and alpha after each sweep: directly for a quadratic loss, and otherwise by reweighting."""
    if objective.loss_function.is_quadratic:
        problem = objective.least_squares()
        for train in _checked_sweeps(solver, problem, start):
            yield train, problem.alpha  # The solver may have assigned it.
    else:
        for train in reweighted_sweeps(objective, partial(_checked_sweeps, solver), start):
            yield train, objective.alpha


def _checked_sweeps(solver: Solver, problem: Problem, start: TensorTrain) -> Iterator[TensorTrain]:
    for train in solver.iterate(problem, start):
        if not isinstance(train, TensorTrain) or train.shape != problem.shape:
            raise TypeError(
                f"{type(solver).__name__} must yield trains of shape {problem.shape}, not {train!r}."
            )
        yield train


def _measure(objective: Objective, train: TensorTrain) -> _MeasuredTrain:
    loss = objective.loss(train)
    return _MeasuredTrain(
        train,
        objective.alpha,
        mean_objective=(loss + objective.penalty_term(train)) / objective.total_weight,
        train_error=math.sqrt(loss / objective.total_weight),
        validation_error=objective.validation_error(train),
    )


def _has_converged(objective_values: list[float], tol: float) -> bool:
    """Whether the last sweep changed the objective by at most the fraction `tol`, or began at an exact fit.

    An exact fit gets that one more sweep so that a solver that adapts ranks can drop redundant terms.
    """
    if len(objective_values) < 2:
        return False
    previous, last = objective_values[-2:]
    return previous <= _EXACT_FIT or abs(previous - last) <= tol * last


def _has_stalled(validation_errors: list[float], tol: float) -> bool:
    """Whether the last few sweeps found no lower validation error.

    This criterion ends a search for alpha, in which the objective keeps changing because alpha does.
    """
    if len(validation_errors) <= _PATIENCE:
        return False
    earlier = validation_errors[:-_PATIENCE]
    recent = validation_errors[-_PATIENCE:]
    return min(recent) > (1 - tol) * min(earlier)


def _record(objective: Objective, iterate: _MeasuredTrain, number: int, seconds: float) -> Sweep:
    """The iterate's measurements in the user's units."""
    validation_error = iterate.validation_error
    return Sweep(
        sweep=number,
        loss=objective.scaling.user_loss(iterate.mean_objective),
        train_error=objective.user_error(iterate.train_error),
        validation_error=None if validation_error is None else objective.user_error(validation_error),
        ranks=iterate.train.ranks,
        alpha=objective.scaling.user_alpha(iterate.alpha),
        seconds=seconds,
    )
