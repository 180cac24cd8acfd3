"""A multistart search for initial vectors that lead to the lowest eigenpairs.

DMRG is a descent method, so it can end in a local minimum. It therefore starts from the best of several cheap
trials: sweeps of low rank from random trains. Trials are added until enough of them agree with the best.

A trial also carries guard vectors, which follow the next few eigenpairs above the wanted ones. A state that
converges slowly, but to a lower value, then stays in the basis until it overtakes.

If the matrix may couple distant modes, one more trial starts from its own cores (see `operator_start`).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ttalg._util.types import Array
from ttalg.equations.bases import side_by_side
from ttalg.equations.eigen.dmrg import (
    NEARBY_LEVELS,
    NOISE_MARGIN,
    DmrgSweeps,
    Eigenpair,
    agree_within_residuals,
    sorted_by_value,
    sum_of_values,
)
from ttalg.equations.eigen.locality import may_couple_distant_modes
from ttalg.equations.eigen.operator_start import operator_start
from ttalg.linalg import svd
from ttalg.train.matrix import TTMatrix
from ttalg.train.matrix_cores import mirror_matrix
from ttalg.train.ops.products import inner
from ttalg.train.ranks import feasible_ranks
from ttalg.train.tensor_train import TensorTrain

_TRIAL_RANKS = [4] * 6 + [6] * 2 + [8] * 4 + [12] * 4 + [16] * 4
"""The rank of each trial, for one eigenpair. Only a problem with many local minima reaches the later ones."""

_TRIAL_SWEEPS = 2
"""A trial sweeps once in each direction."""

_MIN_TOTAL_MODE_SIZE = 360
"""Trials on a short train are cheap, so the search goes on until all their mode sizes add up to this."""

_MAX_REQUIRED_TRIALS = 10
"""`_MIN_TOTAL_MODE_SIZE` never requires more trials than this."""

_AGREEING_IF_UNANIMOUS = 3
_AGREEING_IF_DISPUTED = 4
"""The number of trials that must find the best values. If a second minimum is known, there may be a third."""

_JOINT_REFINEMENT_RANKS = (10, 16, 32)
"""The ranks at which the best pairs are refined together with their competitors."""

_GUARD_WEIGHT = 0.3
"""In the choice of a basis, each guard vector has this fraction of the weight of the vector below it."""

_MAX_SQUARED_OVERLAP = 0.5
"""A unit vector is distinct from others if its squared overlaps with them add up to less than this."""


class SearchResult(NamedTuple):
    """The outcome of the search.

    Attributes
    ----------
    pairs : list of Eigenpair
        The lowest pairs found, ascending.
    nearby_level : float
        As in `DmrgSweeps`.
    is_confirmed : bool
        Whether a second trial found the same values, or the search was exhaustive.
    runner_up : list of Eigenpair
        The pairs of the second best trial, or of the only one.
    """

    pairs: list[Eigenpair]
    nearby_level: float
    is_confirmed: bool
    runner_up: list[Eigenpair]


def multistart(
    A: TTMatrix, n_wanted: int, rng: np.random.Generator, is_long_range: bool = False
) -> SearchResult:
    """Rough approximations to the `n_wanted` lowest eigenpairs.

    `is_long_range` says that A couples distant modes. If trials then disagree, all of them are run.
    """
    mirrored = TTMatrix(mirror_matrix(A.cores))
    full_rank = max(feasible_ranks(A.row_shape), default=1)
    min_trials = min(math.ceil(_MIN_TOTAL_MODE_SIZE / sum(A.row_shape)), _MAX_REQUIRED_TRIALS)
    ranks = [base_rank + n_wanted - 1 for base_rank in _TRIAL_RANKS]
    highest_required_rank = max(ranks[:min_trials])
    if highest_required_rank >= full_rank:  # That trial is exhaustive, so the others would add nothing.
        ranks = [highest_required_rank]
    trials: list[list[Eigenpair]] = []  # The pairs of each trial, with the best trial first.
    nearby_level = math.inf
    for number, rank in enumerate(ranks):
        # The end at which a trial begins biases its result, so the ends alternate.
        if number % 2 == 0:
            start = TensorTrain.random(A.row_shape, rank, rng=rng, dtype=A.dtype)
            pairs, level = _run_trial(A, start, rank, n_wanted, rng)
        else:
            start = TensorTrain.random(mirrored.row_shape, rank, rng=rng, dtype=A.dtype)
            pairs, level = _run_trial(mirrored, start, rank, n_wanted, rng)
            pairs = [pair._replace(vector=pair.vector.T) for pair in pairs]
        nearby_level = min(nearby_level, level)
        trials.append(pairs)
        trials.sort(key=lambda trial: sum_of_values(trial[:n_wanted]))

        leaders = trials[0][:n_wanted]
        n_agreeing = len([trial for trial in trials if agree_within_residuals(leaders, trial)])
        has_consensus = n_agreeing >= _required_agreement(n_agreeing == len(trials), is_long_range)
        is_exhaustive = rank >= full_rank  # One local problem was then the whole problem.
        if is_exhaustive or (has_consensus and len(trials) >= min_trials):
            break

    candidates = [pair for trial in trials for pair in trial]
    if not is_exhaustive and (is_long_range or may_couple_distant_modes(A)):
        # Random starts may all miss a term that acts on few states, so this trial needs no confirmation.
        pairs, _ = _run_trial(A, operator_start(A), _TRIAL_RANKS[0] + n_wanted - 1, n_wanted, rng)
        candidates += pairs
        if sum_of_values(pairs[:n_wanted]) < sum_of_values(leaders):
            leaders = pairs[:n_wanted]

    competitors = _competitors(leaders, candidates)
    if competitors:
        # The competitors take up rank, so the refined pairs can be worse than the leaders were.
        leaders = min(_refine_jointly(A, leaders, competitors, rng), leaders, key=sum_of_values)
    runner_up = trials[1] if len(trials) > 1 else trials[0]
    return SearchResult(leaders, nearby_level, is_exhaustive or n_agreeing > 1, runner_up[:n_wanted])


class _FixedRankSweeps(DmrgSweeps):
    """Single-site DMRG with guard vectors, at a given rank."""

    width = 1

    def sweep_at(self, rank: int, n_guards: int) -> None:
        """One sweep with this rank at every bond, and with this many guard vectors."""
        self.caps = [rank] * (len(self.cores) - 1)
        guard_weights = _GUARD_WEIGHT ** np.arange(1, n_guards + 1)
        self.weights = np.append(np.ones(self.n_wanted), guard_weights)
        self.sweep()

    def split(self, k: int, local: Array) -> Array:
        weighted = self.weights[: len(local), None] * local
        unfoldings = weighted.reshape(len(local), -1, self._step_operator.shape[-1])
        u, _, _ = svd(side_by_side(unfoldings))
        return u[:, : self.caps[k]]


def _run_trial(
    A: TTMatrix, start: TensorTrain, rank: int, n_wanted: int, rng: np.random.Generator
) -> tuple[list[Eigenpair], float]:
    """The pairs, guard vectors included, and the `nearby_level` that one start leads to."""
    sweeps = _FixedRankSweeps(A, [start], (), n_wanted, rng)
    for _ in range(_TRIAL_SWEEPS):
        sweeps.sweep_at(rank, n_guards=NEARBY_LEVELS)
    return sweeps.eigenpairs(), sweeps.nearby_level


def _required_agreement(is_unanimous: bool, is_long_range: bool) -> int:
    """The number of trials that must agree with the best one before the search may end."""
    if is_unanimous:
        return _AGREEING_IF_UNANIMOUS
    if is_long_range:  # Couplings between distant modes need rank, so the later trials may do better.
        return len(_TRIAL_RANKS)
    return _AGREEING_IF_DISPUTED


def _competitors(leaders: Sequence[Eigenpair], candidates: Sequence[Eigenpair]) -> list[Eigenpair]:
    """The lowest few candidates that are distinct from the leaders, and might converge to a lower value."""
    leader_lower_bound = leaders[-1].value - leaders[-1].residual
    competitors: list[Eigenpair] = []
    for candidate in sorted_by_value(candidates):
        if len(competitors) == NEARBY_LEVELS:
            break
        if candidate.value - candidate.residual < leader_lower_bound:
            overlaps = [inner(pair.vector, candidate.vector) for pair in (*leaders, *competitors)]
            if sum(abs(overlap) ** 2 for overlap in overlaps) < _MAX_SQUARED_OVERLAP:
                competitors.append(candidate)
    return competitors


def _refine_jointly(
    A: TTMatrix, leaders: list[Eigenpair], competitors: list[Eigenpair], rng: np.random.Generator
) -> list[Eigenpair]:
    """The lowest pairs after sweeps of all vectors together: a low rank may have held a competitor back.

    The rank increases as long as each sweep halves the gap between the leaders and the competitors.
    """
    n_wanted = len(leaders)
    sweeps = _FixedRankSweeps(A, [pair.vector for pair in leaders + competitors], (), n_wanted, rng)
    previous_gap = competitors[0].value - leaders[-1].value
    for base_rank in _JOINT_REFINEMENT_RANKS:
        rank = base_rank + 2 * (n_wanted - 1)  # The vectors share their cores, so each further one adds rank.
        sweeps.sweep_at(rank, n_guards=len(competitors))
        gap = np.ptp(sweeps.values[n_wanted - 1 : n_wanted + 1])
        is_degenerate = gap <= NOISE_MARGIN * sweeps.rounding_error
        if is_degenerate or gap >= previous_gap / 2:
            break
        previous_gap = gap
    return sweeps.eigenpairs()[:n_wanted]
