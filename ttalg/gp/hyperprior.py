"""The hierarchical prior on the hyperparameters of all columns.

Hyperparameter h of column n is::

    centre[h] + shared[h] + own[n, h] + (shared relevance + own relevance[n], if h is a weight)

Each term after the centre is a multiple of one *coordinate*, and the coordinates are independent draws from
Student's t distribution. So columns borrow strength from each other, while the heavy tails let one differ as
far as the data demand. The weights are lower for many columns or few rows, so that such a table starts with
a nearly additive kernel.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ttalg._util.types import Array
from ttalg.gp.kernels.hyperparameters import MISSING_NOISE, Hyperparameter, Values

ROUNDING_LEVEL = 1e-13
"""The relative rounding error of a sum over many rows."""

MIN_NOISE = ROUNDING_LEVEL
"""Below this ratio of noise to signal, rounding can make the covariance of a batch indefinite."""

DEGREES_OF_FREEDOM = 2
"""Of Student's t distribution."""

_SHARED_SPREAD = 4.0  # Wide, since tables differ from each other more than the columns of one table do.
_NOISE = Hyperparameter("noise", centre=-2.0, spread=5.0)  # Vague: it ranges over many orders of magnitude.
_GROUP_NOISE = _NOISE._replace(name="group noise")
_RELEVANCE = Hyperparameter("relevance", centre=0.0)

_INTERACTING_COLUMNS = 3  # Up to this many columns, all are expected to interact.
_FEW_ROWS = 40  # With this many rows, the weights are half of what they are on a large table.
_ROWS_PER_COLUMN = 15  # With fewer, the columns' hyperparameters are tied more closely.
# Bounds on all hyperparameters. Within them, nothing overflows or becomes subnormal.
_LOWEST = -30.0
_HIGHEST = 12.0


class Hyperparameters(NamedTuple):
    """The hyperparameters of a table.

    Attributes
    ----------
    noise, group_noise : float
        The variance of a row's own noise and of the noise that its group shares, over that of the signal.
    kernels : list of dict
        The values for each column's kernel.
    missing_noise : array
        The relative noise of a missing value, in each column that has some.
    """

    noise: float
    group_noise: float
    kernels: list[Values]
    missing_noise: Array


class Hyperprior:
    """The prior, and the linear map from its coordinates to the hyperparameters in the order of `Evidence`.

    Parameters
    ----------
    kernels : sequence of sequences of Hyperparameter
        Those of each column.
    has_missing : (N,) boolean array
    n_groups : int
        The number of independent rows.
    has_groups : bool
        Whether any rows share a group.

    Attributes
    ----------
    scales : array
        The change of a hyperparameter for a unit change of each coordinate.
    """

    def __init__(
        self, kernels: Sequence[Sequence[Hyperparameter]], has_missing: Array, n_groups: int, has_groups: bool
    ) -> None:
        self._kernels = kernels
        self._has_groups = has_groups
        n_columns = len(kernels)
        dilution = max(n_columns / _INTERACTING_COLUMNS, 1) * (1 + _FEW_ROWS / n_groups)
        independence = min(1.0, math.sqrt(n_groups / (_ROWS_PER_COLUMN * n_columns)))

        entries = [(column, each) for column, kernel in enumerate(kernels) for each in kernel]
        entries += [(int(column), MISSING_NOISE) for column in np.flatnonzero(has_missing)]
        # Each hyperparameter is a sum of terms. A term has a scale, and a key that starts with its column,
        # or with None if all columns share it.
        sums: list[dict[tuple[int | None, Hyperparameter], float]] = [
            {(None, _NOISE): _NOISE.spread},
            {(None, _GROUP_NOISE): _GROUP_NOISE.spread},
        ]
        centres = [_NOISE.centre, _GROUP_NOISE.centre]
        for column, each in entries:
            terms = {(None, each): _SHARED_SPREAD, (column, each): independence * each.spread}
            centre = each.centre
            if each.is_weight:
                terms |= {(None, _RELEVANCE): _SHARED_SPREAD, (column, _RELEVANCE): _RELEVANCE.spread}
                centre -= math.log(dilution)
            sums.append(terms)
            centres.append(centre)

        scales = {key: scale for terms in sums for key, scale in terms.items()}
        self._positions = {key: position for position, key in enumerate(scales)}
        self.scales = np.array(list(scales.values()))
        self._centres = np.array(centres)
        positions = [self._positions[key] for terms in sums for key in terms]
        row_starts = np.cumsum([0, *map(len, sums)])
        self._jacobian = sparse.csr_array((self.scales[positions], positions, row_starts))
        self._transposed_jacobian = self._jacobian.T.tocsr()

    def coordinates(self, log_noise: float, log_group_noise: float, relevance: Array) -> Array:
        """The coordinates with these noises and each column's own `relevance`, and with zeros elsewhere."""
        shifts = np.zeros(len(self.scales))
        shifts[self._positions[None, _NOISE]] = log_noise - _NOISE.centre
        if self._has_groups:
            shifts[self._positions[None, _GROUP_NOISE]] = log_group_noise - _GROUP_NOISE.centre
        shifts[[self._positions[column, _RELEVANCE] for column in range(len(relevance))]] = relevance
        return np.asarray(shifts / self.scales)

    def shifted(self, coordinates: Array, shifts: Values) -> Array:
        """The coordinates with some hyperparameters shifted in all columns that have them."""
        coordinates = coordinates.copy()
        for each, shift in shifts.items():
            if (None, each) in self._positions:
                coordinates[self._positions[None, each]] += shift / _SHARED_SPREAD
        return coordinates

    def hyperparameters(self, coordinates: Array) -> Hyperparameters:
        """The hyperparameters at these coordinates."""
        values = iter((self._centres + self._jacobian @ coordinates).clip(_LOWEST, _HIGHEST).tolist())
        noise = MIN_NOISE + math.exp(next(values))
        log_group_noise = next(values)
        group_noise = math.exp(log_group_noise) if self._has_groups else 0.0
        kernels: list[Values] = [{each: next(values) for each in kernel} for kernel in self._kernels]
        return Hyperparameters(noise, group_noise, kernels, missing_noise=np.exp(list(values)))

    def largest_change(self, step: Array) -> float:
        """The largest change of any hyperparameter under a step of the coordinates."""
        return float(np.abs(self._jacobian @ step).max())

    def pull_back(self, derivatives: Array, noise: float) -> Array:
        """Rows of derivatives by the coordinates, from rows of derivatives in the order of `Evidence`."""
        result: Array = (self._transposed_jacobian @ derivatives.T).T
        result[:, self._positions[None, _NOISE]] *= 1 - MIN_NOISE / noise  # The floor does not move.
        return result

    @staticmethod
    def cost(coordinates: Array) -> tuple[float, Array]:
        """The negative log density, and the precisions of the normal density that has the same gradient."""
        value = (DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(coordinates**2 / DEGREES_OF_FREEDOM).sum()
        return float(value), (DEGREES_OF_FREEDOM + 1) / (DEGREES_OF_FREEDOM + coordinates**2)
