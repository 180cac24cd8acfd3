"""What the pulses and steps of a robust fit mean for a forecast.

An outlier counts as missing, and a level shift carries on. Near the end of a series, no data can tell yet
which of the two a jump is. Such a jump is *pending*, and a prediction interval must cover both outcomes.
"""

from typing import NamedTuple

import numpy as np

from ttalg._util.types import Array
from ttalg.forecast.decomposition.components import Covariates, Decomposition
from ttalg.forecast.decomposition.design import Design
from ttalg.forecast.decomposition.robust import MIN_ROWS, RobustFit, Target
from ttalg.linalg import lstsq

_MAX_ROWS = 40_000  # The regression reads only the latest rows, which bounds its cost.
_MIN_DISTANCE = 2  # Of an outlier from its neighbours, in typical changes.

# The t value of a pending jump in the last value. It is one test, and a false alarm only widens an interval.
_SUSPECT_T_VALUE = 3.5

# As fractions of the record: the longest excursion, and the length of a holiday season if dates have effects.
_MAX_EXCURSION = 0.1
_HOLIDAY_EXCURSION = 0.01


class Breaks(NamedTuple):
    """The breaks of a series of T rows, in the units of `Decomposition.effects`.

    Attributes
    ----------
    outliers : integer array
        The rows whose values are treated as missing.
    shifts : (T,) array
        The sum of the level shifts up to each row, plus a constant.
    pending : (T,) array
        The sum of the latest shifts, if no data can tell yet whether they will last, and otherwise 0.
    """

    outliers: Array
    shifts: Array
    pending: Array

    @classmethod
    def none(cls, n_rows: int) -> "Breaks":
        return cls(np.zeros(0, int), np.zeros(n_rows), np.zeros(n_rows))

    def placed(self, window: slice, n_rows: int) -> "Breaks":
        """The breaks of a `window` of rows, as those of the whole series."""
        rows = np.clip(np.arange(n_rows) - window.start, 0, len(self.shifts) - 1)
        return Breaks(self.outliers + window.start, self.shifts[rows], self.pending[rows])

    def alternatives(self) -> list["Breaks"]:
        """These breaks, and those in which the pending shifts pass as outliers or last as shifts."""
        rows = np.flatnonzero(self.pending)
        if len(rows) == 0:
            return [self]
        passing = self._replace(outliers=np.union1d(self.outliers, np.arange(rows[0], len(self.pending))))
        lasting = self._replace(
            outliers=self.outliers[self.outliers != rows[0]], shifts=self.shifts + self.pending
        )
        return [self, passing, lasting]


def breaks_of(fit: RobustFit) -> Breaks:
    """The breaks of a fit. Their shifts end at 0."""
    remainder = fit.remainder()
    outliers = _isolated_outliers(fit, remainder)
    shifts = -_lasting_sizes(fit, remainder) @ (np.arange(len(remainder)) < fit.shifts[:, None])
    pending = np.zeros(len(remainder))

    last = np.flatnonzero(~np.isnan(remainder))[-1]
    start = _first_pending_shift(shifts, fit.shifts, _HOLIDAY_EXCURSION * len(shifts) if fit.has_dates else 0)
    if start is not None:
        shifts -= shifts[start - 1]
        pending[start:] = shifts[start:]
        shifts[start:] = 0
    elif last in outliers or (last not in fit.outliers and fit.last_t_value > _SUSPECT_T_VALUE):
        detrended = remainder - fit.trend()
        is_earlier = fit.rows < last
        earlier = detrended[fit.rows[is_earlier]]
        pending[last:] = detrended[last] - (earlier[-1] - fit.smoothed_noise(is_earlier)[-1])
        has_moved_so_far = abs(pending[last]) < _wandering_range(fit.rows[is_earlier], earlier)
        if has_moved_so_far and not _has_collapsed(fit, last):
            outliers = outliers[outliers != last]
    return Breaks(outliers, fit.target.unit * shifts, fit.target.unit * pending)


def mean_level(fit: RobustFit, breaks: Breaks) -> float:
    """The mean of y or of log y, without its effects and its breaks."""
    level = fit.target.unit * fit.remainder() - breaks.shifts - breaks.pending
    return float(fit.target.centre + level[fit.rows].mean())


def fit_remainder(y: Array, decomposition: Decomposition, covariates: Covariates) -> RobustFit:
    """The robust fit of the level alone, to a history `y` whose effects are known."""
    remainder = decomposition.apply(y, -decomposition.effects(covariates))
    target = Target.of(remainder, decomposition.is_multiplicative)
    return RobustFit(target, Design(covariates), decomposition.step_scale, decomposition)


def find_breaks(y: Array, decomposition: Decomposition, covariates: Covariates) -> Breaks:
    """The breaks of a history. Without its shifts, it has the mean level of the training series.

    A value other than zero during a closure is an outlier.
    """
    is_nonzero = np.abs(y) > 0
    y = decomposition.while_open(y, decomposition.effects(covariates))
    window = latest_rows(y)
    if np.isinf(decomposition.step_scale) or np.sum(~np.isnan(y[window])) < MIN_ROWS:
        return Breaks.none(len(y))
    fit = fit_remainder(y[window], decomposition, covariates.select(window))
    breaks = breaks_of(fit)
    if breaks.shifts.any():
        breaks = breaks._replace(shifts=breaks.shifts + mean_level(fit, breaks) - decomposition.mean_level)
    breaks = breaks.placed(window, len(y))
    return breaks._replace(outliers=np.union1d(breaks.outliers, np.flatnonzero(is_nonzero & np.isnan(y))))


def latest_rows(y: Array) -> slice:
    """The rows that a regression reads. They end with the last known value."""
    stop = int(np.flatnonzero(~np.isnan(y))[-1]) + 1
    return slice(max(stop - _MAX_ROWS, 0), stop)


def _has_collapsed(fit: RobustFit, last: int) -> bool:
    """Whether a positive series ends far below its minimum, as it does if its last period is incomplete."""
    if fit.target.is_log:
        return False  # In logarithms, a collapse already exceeds the `_wandering_range`.
    y = fit.target.centre + fit.target.unit * fit.target.z
    lowest = y[fit.rows[fit.rows < last]].min()
    return bool(lowest > 0 and y[last] < lowest / 2)


def _wandering_range(rows: Array, values: Array) -> float:
    """The range of `values` around a line whose slope is the median of those over half the record."""
    half = len(rows) // 2
    slope = np.median((values[half:] - values[:-half]) / (rows[half:] - rows[:-half]))
    return float(np.ptp(values - slope * rows))


def _isolated_outliers(fit: RobustFit, remainder: Array) -> Array:
    """The outliers that stand out from the values on both sides. A value on a steep slope is no outlier."""
    following = np.searchsorted(fit.rows, fit.outliers)
    neighbours = remainder[fit.rows.take([following - 1, following], mode="clip")]
    values = remainder[fit.outliers]
    distances = np.abs(values - values.clip(neighbours.min(axis=0), neighbours.max(axis=0)))
    return np.asarray(fit.outliers[fit.target.unit * distances > _MIN_DISTANCE * fit.step_scale])


def _lasting_sizes(fit: RobustFit, remainder: Array) -> Array:
    """The part of each shift that lasts. A jump from which the level slowly returns is no new level.

    That part is at most the step that ordinary least squares finds, for which the level cannot move.
    """
    sizes = fit.shift_sizes
    if len(sizes) == 0:
        return sizes
    rows = fit.rows
    regressors = np.column_stack([rows[:, None] >= fit.shifts, rows / rows[-1], np.ones(len(rows))])
    steps = lstsq(regressors, remainder[rows])[: len(sizes)]
    return np.asarray(steps.clip(np.minimum(sizes, 0), np.maximum(sizes, 0)))


def _first_pending_shift(path: Array, starts: Array, longest: float) -> int | None:
    """The row of the first shift that has not reverted, and is no older than an earlier excursion became.

    An *excursion* is a brief run of shifts that returns to where it started, such as a holiday in hourly
    data. `path` is the sum of the shifts, which take place at the rows `starts`. Excursions of the length
    `longest` are expected even if there was none.
    """
    end = 0
    for start in starts.tolist():
        if start <= end:
            continue
        distances = np.abs(path[start:] - path[start - 1])
        has_returned = distances < np.maximum.accumulate(distances) / 2
        duration = int(has_returned.argmax())
        if has_returned.any() and duration <= _MAX_EXCURSION * len(path):
            longest = max(longest, duration)
            end = start + duration
        elif len(path) - start <= longest:
            return int(start)
    return None
