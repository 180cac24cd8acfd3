"""Where a history stands in the seasons. It need not start where the training series did.

Dates settle the question. Without them, a fingerprint recognizes the start of the training series. For any
other history, the seasons are shifted until they fit its values best.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from ttalg._util.types import Array
from ttalg.forecast.decomposition.components import Covariates, Decomposition
from ttalg.forecast.fingerprint import Fingerprint

_MAX_MATCHED_VALUES = 1000
_MAX_OFFSETS = 5000


class Calendar(NamedTuple):
    """The `Clock.ticks` and the date of each row, as far as an index gives them."""

    ticks: Array | None = None
    days: Array | None = None


class Anchor(NamedTuple):
    """The start of the training series.

    Attributes
    ----------
    tick : float or None
        Its first tick, if it had dates.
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
        effects = seasonal[np.arange(n_offsets)[:, None] + rows] + decomposition.events(covariates)[rows]

        remainders = decomposition.apply(y[rows], -effects) - drift * rows
        changes = np.diff(remainders, prepend=remainders[:, :1])
        errors = lfilter([1], [1, self.gain - 1], changes)
        best = np.hypot.accumulate(errors, axis=1).argmin(axis=0)
        return np.asarray(best[np.maximum(np.searchsorted(rows, np.arange(len(y) + 1)) - 1, 0)])
