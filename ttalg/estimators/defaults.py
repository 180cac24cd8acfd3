"""What "auto" means for the features, the rank and alpha. docs/guide/defaults.rst gives the reasons.

Every choice reads one bounded sample of the rows, and every trial is a short run of the one fit loop.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ttalg._types import Array, Seed
from ttalg.features import FeatureMap, Schema
from ttalg.features.learning import C, learn_features
from ttalg.regression.chunk import Chunk, local_rows, sample
from ttalg.regression.loop import fit
from ttalg.regression.penalties import Penalty, Ridge
from ttalg.regression.problem import Problem
from ttalg.regression.registry import get_solver
from ttalg.regression.rows import Rows
from ttalg.regression.solver import Solver
from ttalg.regression.start import widened
from ttalg.train.ranks import feasible_ranks
from ttalg.train.tensor_train import TensorTrain

_SAMPLE_ROWS = 50_000
_SAMPLE_ENTRIES = 4_000_000
_MAX_RANK = 32
_MAX_SWEEPS = 50
_WORTHWHILE = 0.02  # The share of the error that a doubled rank must remove.
_HELD_OUT = 0.2


class Plan(NamedTuple):
    """A problem with every choice made, a start for it in the units of y, and how many sweeps it needs."""

    problem: Problem
    init: TensorTrain | None
    sweeps: int


class _Trial(NamedTuple):
    """A short fit. `train` is in the units of y, and `score` is what its search minimises."""

    score: float
    rank: int
    alpha: float
    train: TensorTrain


def is_auto(setting: object) -> bool:
    """Whether a setting is left to be chosen."""
    return isinstance(setting, str) and setting == "auto"


def make_plan(
    data: Rows[Chunk],
    validation: Rows[Chunk] | None,
    schema: Schema,
    features: Sequence[FeatureMap] | None,
    rank: Any,
    alpha: Any,
    solver: Solver,
    *,
    penalty: Penalty | None,
    fit_intercept: bool,
    init: TensorTrain | None,
    shuffle: bool,
    rng: Seed,
) -> Plan:
    """Choose what the user left open. The parameters are `TTRegressor`'s, with None for features to learn."""
    generator = np.random.default_rng(0 if rng is None else rng)
    size = min(_SAMPLE_ROWS, max(_SAMPLE_ENTRIES // len(schema.fields), 2000))
    learned = None
    if features is None:
        rows = _weighted_sample(data, size)
        categorical = [field.kind == "category" for field in schema.fields]
        learned = learn_features(rows.X, rows.y, rows.weights, categorical, generator)
        features = learned.features
    if is_auto(rank) and isinstance(init, TensorTrain) and not solver.adapts_rank:
        rank = max(init.ranks, default=1)
    problem = Problem.build(
        data,
        features,
        1 if is_auto(rank) else rank,
        1.0 if is_auto(alpha) else alpha,
        penalty=penalty,
        fit_intercept=fit_intercept,
        validation=validation,
    )
    problem.alpha_is_free = is_auto(alpha)
    natural = _unit_alpha(problem) if learned is None else max(learned.alpha, 1e-10 * problem.total_weight)
    if is_auto(alpha):
        problem.alpha = natural
        if learned is not None and learned.gap_noise.any():
            problem = replace(problem, data=problem.data.map(_discount_gaps, learned.gap_noise))
    # Learned features come with the alpha for a ridge penalty. Any other is the solver's or needs a search.
    is_known = learned is not None and type(problem.penalty) is Ridge
    seek_alpha = is_auto(alpha) and not is_known and not solver.chooses_alpha
    if learned is None and not is_auto(rank) and not seek_alpha:
        return Plan(problem, init, _MAX_SWEEPS)

    small = problem
    if data.remote or data.sum(len) > size:
        rows = _weighted_sample(problem.data, size)
        held = None if problem.validation_data is None else _weighted_sample(problem.validation_data, size)
        small = replace(problem, data=_local(rows), validation_data=None if held is None else _local(held))
    ranks = _ladder(small, 2 if learned is None else 4) if is_auto(rank) else [rank]
    start, sweeps = init, _MAX_SWEEPS
    if learned is not None:
        ridge = replace(small, penalty=Ridge(), alpha=natural, validation_data=None)
        chosen, start = _grow_to_optimum(ridge, ranks, generator)
        ranks, sweeps = [chosen], _sweeps(replace(problem, rank=chosen), 3, 20)
    elif solver.adapts_rank:
        ranks = ranks[-1:]
    chosen, alpha = ranks[0], problem.alpha
    if seek_alpha or len(ranks) > 1:
        seed = generator.random() if shuffle else None
        trial = small if small.validation_data is not None else small.hold_out(_HELD_OUT, seed)
        if trial is not None:
            searcher = solver if solver.adapts_rank else get_solver("als")
            sweep_alpha = is_auto(alpha) or problem.alpha_is_free
            _, chosen, alpha, start = _validate(trial, searcher, ranks, sweep_alpha, start, generator)
    return Plan(replace(problem, rank=chosen, alpha=alpha), start if init is None else init, sweeps)


def _weighted_sample(data: Rows[Chunk], size: int) -> Chunk:
    """About `size` of the rows that have weight."""
    total, counted = data.sum(_counts)
    rows = sample(data, size) if counted == total else sample(data.map(_with_weight), size)
    return rows


def _counts(chunk: Chunk) -> tuple[int, int]:
    return len(chunk), int(np.count_nonzero(chunk.root_weights()))


def _with_weight(chunk: Chunk) -> Chunk:
    return chunk.take(chunk.root_weights() > 0)


def _discount_gaps(chunk: Chunk, gap_noise: Array) -> Chunk:
    """These rows weighted by the inverse of their noise, which is greater where values are missing."""
    return replace(chunk, weights=chunk.root_weights() ** 2 / (1 + np.isnan(chunk.X) @ gap_noise))


def _local(rows: Chunk) -> Rows[Chunk]:
    return local_rows(rows.X, rows.y, rows.weights)


def _unit_alpha(problem: Problem) -> float:
    """The alpha at which the penalty of the cheapest function weighs as much as one row."""
    log_size = sum(math.log(column.spectrum[0][-1] or 1.0) for column in problem.columns)
    return problem.total_weight / problem.n_rows * math.exp(min(max(log_size, -500), 500))


def _n_parameters(shape: Sequence[int], rank: int) -> int:
    bonds = (1, *feasible_ranks(shape, rank), 1)
    return sum(left * size * right for (left, right), size in zip(pairwise(bonds), shape))


def _ladder(problem: Problem, first: int) -> list[int]:
    """Doubling ranks, up to the highest that the shape allows and that keeps a sweep affordable."""
    budget = C["P"] * (10_000 / max(problem.n_rows, 2000)) ** C["pw"]
    highest = max(feasible_ranks(problem.shape, _MAX_RANK), default=1)
    while highest > first and _n_parameters(problem.shape, highest) > budget:
        highest -= 1
    return [rank for rank in (2, 4, 8, 16) if first <= rank < highest / 1.2] + [highest]


def _sweeps(problem: Problem, least: int, most: int) -> int:
    """As many sweeps as are cheap, within bounds."""
    return min(max(int(C["W"] / (problem.n_rows * _n_parameters(problem.shape, problem.rank))), least), most)


def _grow_to_optimum(problem: Problem, ranks: list[int], rng: np.random.Generator) -> tuple[int, TensorTrain]:
    """The rank past which the objective hardly falls, and a start at that rank.

    With learned features and their alpha, the optimum at unlimited rank is the Gaussian process's mean. So a
    high rank does not overfit, the objective tells what a low one costs, and no rows need be held out.
    """
    best, gain = None, math.inf
    for rank in sorted({*(step for step in (4, 8) if step < ranks[0]), *ranks}):
        trial = replace(problem, rank=rank)
        start = _prior_draw(trial, rng) * problem.unit
        if best is not None:
            start = widened(best.train, start)
        if rank == ranks[-1] and (len(ranks) == 1 or gain > 5 * _WORTHWHILE):
            return rank, start
        train, history = fit(
            trial, get_solver("als"), init=start, max_sweeps=_sweeps(trial, 2, 6), tol=0.01, rng=rng
        )
        score = trial.objective(train)
        if best is not None and len(ranks) > 1:
            gain = 1 - score / best.score if best.score > 1e-9 * problem.energy else 0
            if gain < _WORTHWHILE:
                break
        best = _Trial(score, rank, trial.alpha, train * problem.unit)
    assert best is not None
    return best.rank, best.train


def _prior_draw(problem: Problem, rng: np.random.Generator) -> TensorTrain:
    """A train near the identity on each map's first function, with the others in proportion to their size."""
    spreads = [np.sqrt(column.gram.diagonal()) for column in problem.columns]
    total = math.hypot(*(size for spread in spreads for size in spread[1:])) or 1.0
    cores = []
    for spread, (left, right) in zip(spreads, pairwise((1, *problem.ranks, 1))):
        core = rng.standard_normal((left, len(spread), right)) * spread[:, None]
        core /= 2 * total * math.sqrt(max(left, right))
        core[:, 0] = np.eye(left, right)
        cores.append(core)
    return TensorTrain(cores)


def _validate(
    problem: Problem,
    solver: Solver,
    ranks: list[int],
    seek_alpha: bool,
    start: TensorTrain | None,
    rng: np.random.Generator,
) -> _Trial:
    """The rank and alpha with the least validation error. Ranks rise until that stops paying."""
    best = None
    for rank in ranks:
        trial = replace(problem, rank=rank, alpha_is_free=False)
        if seek_alpha:
            found = min(_alpha_path(trial, solver, start, rng), key=lambda step: step.score)
        else:
            found = _try(trial, solver, start, rng, 20)
        if best is not None and found.score > (1 - _WORTHWHILE) * best.score:
            break
        best = found
        if best.score < 1e-9:
            break
    assert best is not None
    return best


def _alpha_path(
    problem: Problem, solver: Solver, start: TensorTrain | None, rng: np.random.Generator
) -> Iterator[_Trial]:
    """Fits at falling alpha, each from the last, until the validation error has stopped falling.

    If the first is the best, as on pure noise, the path goes up from it instead.
    """
    top = 0.03 * problem.n_rows * _unit_alpha(problem)
    problem.alpha = top
    first = best = last = _try(problem, solver, start, rng, 6)
    yield first
    stalled = 0
    while stalled < 3 and problem.alpha > 1e-20 * top:
        # Where the error falls as fast as alpha does, there is no noise in sight yet.
        problem.alpha /= 5 if last.score > 1e-3 else 25
        last = _try(problem, solver, last.train, rng, 6)
        yield last
        shrunk_away = (
            problem.loss(last.train / problem.unit) > 0.9 * problem.energy and problem.alpha > 1e-8 * top
        )
        stalled = 0 if last.score < 0.995 * best.score or shrunk_away else stalled + 1
        best = min(best, last, key=lambda step: step.score)
    while best is first and first.alpha < 1e8 * top:
        problem.alpha = 5 * first.alpha
        first = _try(problem, solver, first.train, rng, 6)
        yield first
        best = first if first.score < 0.999 * best.score else best


def _try(
    problem: Problem, solver: Solver, start: TensorTrain | None, rng: np.random.Generator, sweeps: int
) -> _Trial:
    train, _ = fit(problem, solver, init=start, max_sweeps=sweeps, tol=0.01, rng=rng)
    return _Trial(problem.validation_error(train) or 0.0, problem.rank, problem.alpha, train * problem.unit)
