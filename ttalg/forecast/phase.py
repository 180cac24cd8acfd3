"""Where a history stands in the seasons. It need not start where the training series did.

Dates settle the question. Without them, a fingerprint recognizes the start of the training series. For any
other history, the seasons are shifted until they fit its values best.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter

from ttalg._util.types import Array
from ttalg.forecast.decomposition.components import Covariates, Decomposition
from ttalg.forecast.fingerprint import Fingerprint

_MAX_MATCHED_VALUES = 1000
_MAX_OFFSETS = 5000
_BATCH_SIZE = 32  # The arrays of so many offsets fit into the CPU cache.


class Calendar(NamedTuple):
    """The `Clock.ticks` and the date of each row, as far as an index gives them."""

    ticks: Array | None = None
    days: Array | None = None


class Anchor(NamedTuple):
    """The start of the training series.

    Attributes
    ----------
    tick : float or None
        Its first tick. It is None if the series had no dates, or if its seasons follow the count of rows.
    start : Fingerprint
        That of its first cycle.
    gain : float
        Offsets are compared by the one-step errors of exponential smoothing with this gain.
    """

    tick: float | None = None
    start: Fingerprint = Fingerprint()
    gain: float = 1.0

    def times(self, y: Array, calendar: Calendar) -> Array | None:
        """The steps from the start of the training series to each row, or None if that must be estimated."""
        if self.tick is not None and calendar.ticks is not None:
            return np.asarray(np.round(calendar.ticks - self.tick).astype(int))
        return np.arange(len(y)) if self.start.matches(y) else None

    def offsets(self, y: Array, covariates: Covariates, decomposition: Decomposition, drift: float) -> Array:
        """For each origin from 0 to ``len(y)``, the time of row 0 that best fits the values before it."""
        rows = np.flatnonzero(~np.isnan(y))[:_MAX_MATCHED_VALUES]
        periods = [round(season.period) for season in decomposition.seasons]
        n_offsets = min(math.lcm(*periods), max([_MAX_OFFSETS, *periods]))
        seasonal = decomposition.seasonal(np.arange(n_offsets + rows[-1]))
        seasonal_by_offset = sliding_window_view(seasonal, rows[-1] + 1)
        events = decomposition.events(covariates)[rows]
        # In this unit, no square overflows, even if y is tiny beside an additive season.
        unit = max(np.abs(y[rows]).max(), np.abs(decomposition.apply(y[rows[:1]], seasonal)).max()) or 1

        best = np.zeros(len(rows), int)
        least_costs = np.full(len(rows), np.inf)
        for first in range(0, n_offsets, _BATCH_SIZE):
            effects = seasonal_by_offset[first : first + _BATCH_SIZE].take(rows, axis=1) + events
            remainders = (decomposition.apply(y[rows], -effects) - drift * rows) / unit
            errors = lfilter([1, -1], [1, self.gain - 1], remainders - remainders[:, :1])
            costs = np.cumsum(errors**2, axis=1)
            is_better = costs.min(axis=0) < least_costs
            best[is_better] = first + costs[:, is_better].argmin(axis=0)
            least_costs[is_better] = costs[:, is_better].min(axis=0)
        return np.asarray(best[np.maximum(np.searchsorted(rows, np.arange(len(y) + 1)) - 1, 0)])
