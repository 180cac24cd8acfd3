"""The cuts of a train that lose least for their size.

A cut chooses a rank for each bond and a version of each feature map. Its loss is the estimated mean squared
change of the predictions. The cuts on the Pareto front minimize ``loss + price * size`` for some price, which
is found by bisection.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ttalg._util.types import Array
from ttalg.auto.maps import CONSTANT, is_learned, mixed
from ttalg.auto.pruning.knots import coarsenings
from ttalg.auto.pruning.spectra import Directions, Spectra
from ttalg.auto.trials import Trial, core_sizes, with_features, with_ranks
from ttalg.data.rows.chunk import sample
from ttalg.features import FeatureMap
from ttalg.model.summary import count_numbers
from ttalg.regression.columns import Column
from ttalg.regression.objective import Objective
from ttalg.train.tensor_train import TensorTrain

_SAMPLE_ROWS = 5000  # Enough to tell where a column's values lie.
# The range of the price's binary logarithm, from keeping everything to keeping nothing.
_LOWEST_PRICE = -100.0
_HIGHEST_PRICE = 33.0
_BISECTIONS = 12  # They find the price to within 2%.


class Cut(NamedTuple):
    """A rank for each bond and an option for each feature map, with the model's size and the loss."""

    ranks: tuple[int, ...]
    options: list[int]
    size: int
    loss: float


class _MapOptions:
    """The ways to store a column's feature map.

    Option 0 is the constant, which leaves the column out. The others pair a coarsening with a number of
    functions. A map that is not learned has only the option of staying as it is.

    Attributes
    ----------
    sizes, numbers, losses : arrays
        For each option: its functions, the numbers in the map and in its mean, and its loss.
    """

    def __init__(self, column: Column, mode: Directions, values: Array) -> None:
        self._column = column
        self._mode = mode
        self._maps: list[FeatureMap] = []
        if not is_learned(column.feature):
            self.sizes = np.array([len(column.mean)])
            self.numbers = self.sizes + count_numbers(column.feature)
            self.losses = np.zeros(1)
            return

        versions = list(coarsenings(column.feature, values, mode.vectors))
        self._maps = [version.feature for version in versions]
        sizes = 1 + np.arange(len(mode.values))
        fixed_numbers = np.array([count_numbers(mixed(each, mode.vectors[:, :0])) for each in self._maps])
        all_numbers = np.array([count_numbers(each) for each in self._maps])
        numbers_per_function = (all_numbers - fixed_numbers) // len(column.mean)
        map_numbers = fixed_numbers[:, None] + np.outer(numbers_per_function, sizes)
        map_losses = np.add.outer([version.loss for version in versions], mode.losses())
        covariance = column.gram - np.outer(column.mean, column.mean)
        variance = np.vdot(mode.vectors, covariance @ mode.vectors)

        self.sizes = np.append(1, np.tile(sizes, len(versions)))
        self.numbers = np.append(count_numbers(CONSTANT), map_numbers) + self.sizes
        self.losses = np.append(max(variance, 0), map_losses)

    def cheapest(self, price: float, slice_size: int) -> int:
        """The option with the least ``loss + price * size``, if each function has a slice of this size."""
        return int((self.losses + price * (self.numbers + slice_size * self.sizes)).argmin())

    def apply(self, option: int) -> tuple[FeatureMap, Array]:
        """The option's feature map, and the matrix that takes the core's mode to its functions."""
        if not self._maps:
            return self._column.feature, np.eye(self.sizes[0])
        if option == 0:
            return CONSTANT, self._column.mean[None]
        basis, coordinates = self._mode.cut(self.sizes[option])
        version = (option - 1) // len(self._mode.values)
        return mixed(self._maps[version], basis), coordinates


class Cuts:
    """The Pareto front of the cuts of one trial."""

    def __init__(self, trial: Trial) -> None:
        self._objective = trial.objective
        self._spectra = Spectra(trial)
        X = sample(trial.objective.dataset.rows, _SAMPLE_ROWS).X
        self._maps = list(map(_MapOptions, trial.objective.columns, self._spectra.modes, X.T))
        self._bond_losses = [bond.losses() for bond in self._spectra.bonds]

    def smallest_within(self, max_loss: float) -> Cut:
        """The smallest cut with at most this loss."""
        below, _ = self._bisect(lambda cut: cut.loss > max_loss)
        return self._at_price(below)

    def best_within(self, max_size: float) -> Cut:
        """The cut with the least loss among those of at most this size, or else the smallest."""
        _, above = self._bisect(lambda cut: cut.size <= max_size)
        return self._at_price(above)

    def apply(self, cut: Cut) -> tuple[Objective, TensorTrain]:
        """The smaller objective, and the train cut to it."""
        features, coordinates = zip(*map(_MapOptions.apply, self._maps, cut.options))
        objective = with_ranks(with_features(self._objective, features), cut.ranks)
        return objective, self._spectra.cut(cut.ranks, coordinates)

    def _bisect(self, is_past: Callable[[Cut], bool]) -> tuple[float, float]:
        """The logarithms of two close prices, between which `is_past` turns true."""
        below = _LOWEST_PRICE
        above = _HIGHEST_PRICE
        for _ in range(_BISECTIONS):
            middle = (below + above) / 2
            if is_past(self._at_price(middle)):
                above = middle
            else:
                below = middle
        return below, above

    def _at_price(self, log_price: float) -> Cut:
        """Minimize ``loss + price * size`` over one feature map or one bond at a time."""
        price = 2**log_price
        bonds = [1, *map(len, self._bond_losses), 1]
        previous_bonds: list[int] = []
        while bonds != previous_bonds:  # No step raises the sum, so this ends.
            previous_bonds = bonds.copy()
            options = [
                each.cheapest(price, left * right) for each, left, right in zip(self._maps, bonds, bonds[1:])
            ]
            shape = [int(each.sizes[option]) for each, option in zip(self._maps, options)]
            for n, losses in enumerate(self._bond_losses):
                numbers_per_rank = bonds[n] * shape[n] + shape[n + 1] * bonds[n + 2]
                bonds[n + 1] = 1 + int((losses + price * numbers_per_rank * np.arange(len(losses))).argmin())

        ranks = tuple(bonds[1:-1])
        map_numbers = sum(each.numbers[option] for each, option in zip(self._maps, options))
        map_loss = sum(each.losses[option] for each, option in zip(self._maps, options))
        bond_loss = sum(losses[rank - 1] for losses, rank in zip(self._bond_losses, ranks))
        return Cut(ranks, options, int(core_sizes(shape, ranks) + map_numbers + 1), map_loss + bond_loss)
