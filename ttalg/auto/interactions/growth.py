"""The rank of the train, found by raising it until the fit stops improving.

With the Gaussian process's own alpha, the optimum at unlimited rank is the posterior mean. So a high rank
does no harm, and the objective itself tells what a low rank costs.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ttalg.auto.interactions.levels import TYPICAL_SIZE, Levels, refit_levels
from ttalg.auto.maps import is_learned, mixed
from ttalg.auto.pruning.spectra import Spectra
from ttalg.auto.rows.validation import Validation
from ttalg.auto.trials import (
    Runner,
    Trial,
    affordable_size,
    features_of,
    highest_rank,
    ladder,
    with_features,
    with_ranks,
)
from ttalg.regression.objective import Objective
from ttalg.regression.rank_search import search_rank
from ttalg.regression.start import pad_ranks, prior_draw
from ttalg.train.ranks import feasible_ranks
from ttalg.train.tensor_train import TensorTrain

MAX_SETTLING_SWEEPS = 10
"""The limit on the sweeps from a good start."""

_QUICK_DECREASE = 0.15  # A sweep that lowers the objective by this fraction is far from the optimum.
_RESERVE = 0.1  # The fraction of the objective that a higher rank may yet explain.
# The fraction of a trial's tolerance that dropping unused directions may spend: at the optimum, and before
# it.
_UNUSED_AT_OPTIMUM = 0.05
_UNUSED = 0.2


class Grower(NamedTuple):
    """Runs trials on learned features. `high_cardinality` has the columns whose directions must be fitted."""

    runner: Runner
    high_cardinality: Mapping[int, Levels]

    def sweep(self, objective: Objective, train: TensorTrain) -> Trial:
        """One sweep from `train`, padded to the objective's ranks. It also refits the `Levels`."""
        trial = self.runner.run(objective, pad_ranks(train, prior_draw(objective, self.runner.rng)), 1)
        if not self.high_cardinality:
            return trial
        objective = trial.objective
        train = trial.train
        for column, levels in self.high_cardinality.items():
            objective, train = refit_levels(objective, train, column, levels)
        return Trial.of(objective, train)

    def settle(self, trial: Trial) -> tuple[Trial, Trial]:
        """One more `sweep`, and more while they lower the objective quickly. Return the last two trials."""
        for _ in range(MAX_SETTLING_SWEEPS):
            previous = trial
            trial = self.sweep(previous.objective, previous.train)
            if not is_far_above(previous, trial):
                break
        return previous, trial

    def improve(self, objective: Objective, train: TensorTrain) -> Trial:
        """A first `sweep`, and those that `settle` it."""
        _, trial = self.settle(self.sweep(objective, train))
        return trial

    def grow(self, first: Trial, validation: Validation | None) -> Trial:
        """The trial at the rank past which the fit hardly improves, from the `first` one upwards.

        The objective proposes a higher rank. Held-out rows, if there are any, reject one that is clearly
        worse, and end the search at one that is no better.
        """
        has_stalled = False

        def fit_at(rank: int, lower: Trial) -> Trial:
            objective, train = self.narrowed(with_ranks(lower.objective, rank), lower.train, is_optimum=False)
            return self.improve(objective, train)

        def improves(higher: Trial, lower: Trial) -> bool:
            nonlocal has_stalled
            if higher.value + higher.tolerance >= lower.value:
                return False
            if validation is None:
                return True
            lower_values = validation.values_of(lower.model())
            higher_values = validation.values_of(higher.model())
            has_stalled = (
                validation.relative_gain(higher_values, lower_values) <= higher.tolerance / lower.value
            )
            return not validation.is_clearly_better(lower_values, higher_values)

        ranks = ladder(first.objective.rank, rank_limit(first.objective))
        higher_ranks = [rank for rank in ranks if rank > first.objective.rank]
        return search_rank(first, higher_ranks, fit_at, improves=improves, is_final=lambda _: has_stalled)

    def narrowed(
        self, objective: Objective, train: TensorTrain, is_optimum: bool
    ) -> tuple[Objective, TensorTrain]:
        """The train without the functions that add nothing, or that the objective's ranks cannot afford.

        Functions go in the order of their contribution for each number that they take up in a core.
        """
        trial = Trial.of(objective, train)
        spectra = Spectra(trial, reserve=0 if is_optimum else _RESERVE * trial.value)
        features = features_of(objective)
        shape = list(objective.shape)
        free = [
            n for n, feature in enumerate(features) if is_learned(feature) and n not in self.high_cardinality
        ]
        for n in free:
            shape[n] = len(spectra.modes[n].values)

        bonds = np.array([1, *objective.ranks, 1])
        slice_sizes = bonds[:-1] * bonds[1:]
        excess_size = slice_sizes @ shape - affordable_size(objective.n_rows)
        allowed_loss = (_UNUSED_AT_OPTIMUM if is_optimum else _UNUSED) * trial.tolerance
        candidates = [(value**2 / slice_sizes[n], n) for n in free for value in spectra.modes[n].values[1:]]
        for loss_per_number, n in sorted(candidates):
            allowed_loss -= loss_per_number * slice_sizes[n]
            if excess_size <= 0 and allowed_loss <= 0:
                break
            shape[n] -= 1
            excess_size -= slice_sizes[n]

        bases, coordinates = zip(*(mode.cut(size) for mode, size in zip(spectra.modes, shape)))
        for n in free:
            features[n] = mixed(features[n], bases[n])
        narrow = with_features(objective, features)
        train = spectra.cut(train.ranks, coordinates)
        if feasible_ranks(shape, train.ranks) != train.ranks:
            train = train.round(max_rank=narrow.ranks)
        return narrow, train


def is_far_above(trial: Trial, other: Trial) -> bool:
    """Whether the objective exceeds the other's by so much that more sweeps are likely to pay."""
    return (1 - _QUICK_DECREASE) * trial.value > other.value


def rank_limit(objective: Objective) -> int:
    """The highest rank that is tried for learned features, which can be narrowed to make room for it."""
    shape = [min(size, TYPICAL_SIZE) for size in objective.shape]
    return highest_rank(shape, affordable_size(objective.n_rows))


def truncated(trial: Trial, max_rank: int) -> TensorTrain:
    """The train within `max_rank`, and without the directions of its bonds that do little on the rows."""
    spectra = Spectra(trial)
    allowed_loss = _UNUSED_AT_OPTIMUM * trial.tolerance / trial.train.ndim
    ranks = [min(1 + int(np.count_nonzero(bond.losses() > allowed_loss)), max_rank) for bond in spectra.bonds]
    result = spectra.cut(ranks, [np.eye(size) for size in trial.train.shape])
    return result.round(max_rank=feasible_ranks(result.shape, result.ranks))
