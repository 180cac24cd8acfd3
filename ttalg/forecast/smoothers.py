"""Exponential smoothers of the adjusted series. They need almost no data, and store no value of it.

Each is a linear filter, so one pass gives its state at every origin. Missing values are skipped.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from ttalg._util.types import Array
from ttalg.forecast.record import History

_GAINS = (1, 0.7, 0.45, 0.2, 0.1, 0.03, 0.01)
_HOLT_PARAMETERS = tuple(product(_GAINS[:-1], (0, 0.05, 0.2), (0.98, 0.9)))  # alpha, beta and phi.
_DRIFT_SHRINKAGE = 3  # A drift is halved if its square is only so many times its sampling variance.

_DEVIATION_PARAMETERS = ((0, 0), *product((1, 0.5, 0.2), (0.5, 0.8, 0.92, 0.97, 1)))  # Gain and persistence.
_MIN_DISCOUNT = 1e-6  # With 0, a missing value could not fall back on an earlier cycle.


class Smoother(NamedTuple):
    """A drift, plus the mean of simple exponential smoothing and Holt's damped trend of what it leaves.

    Attributes
    ----------
    drift : float
        The change in each step.
    gain : float
        That of the simple smoother.
    damped : (alpha, beta, phi) or None
        The parameters of Holt's method. With None, as in some saved files, the simple smoother acts alone.
    """

    drift: float = 0.0
    gain: float = 1.0
    damped: tuple[float, float, float] | None = _HOLT_PARAMETERS[0]

    @property
    def adjusted(self) -> bool:
        return True

    @classmethod
    def tuned(cls, y: Array) -> "Smoother":
        """The smoother whose parameters have the least squared error one step ahead."""
        times, x, unit = _normalized(y)
        detrended = x - _slope(times, x) * times
        gain = min(_GAINS, key=lambda gain: _sum_of_squares(detrended[1:] - _level(detrended, gain)[:-1]))
        drift = _drift(times, x, gain)
        changes = _changes(x - drift * times)
        damped = min(_HOLT_PARAMETERS, key=lambda triple: _sum_of_squares(_holt_errors(changes, *triple)))
        return cls(drift * unit, gain, damped)

    def fit(self, history: History, stop: int | None = None) -> "Smoother":
        if self.damped is None:
            return self
        times, x, unit = _normalized(history.y[:stop])
        return self._replace(drift=_drift(times, x, self.gain) * unit)

    def run(self, history: History, origins: Array, steps: int, bounds: Array) -> Array:
        return self._forecast(history.y, origins[:, None], np.arange(1, steps + 1))

    def predict(self, history: History, origins: Array, horizon: int, bounds: Array) -> Array:
        return self._forecast(history.y, origins, horizon)

    def _forecast(self, y: Array, origins: Array, horizons: Array | int) -> Array:
        times = np.flatnonzero(~np.isnan(y))
        latest = np.maximum(np.searchsorted(times, origins) - 1, 0)
        targets = origins + horizons - 1
        detrended = y[times] - self.drift * times
        simple = _level(detrended, self.gain)[latest]
        if self.damped is None:
            return np.asarray(simple + self.drift * targets)

        alpha, beta, phi = self.damped
        errors = _holt_errors(_changes(detrended), alpha, beta, phi)
        level = detrended - (1 - alpha) * errors
        slope = lfilter([alpha * beta], [1, -phi], errors)
        damped_steps = phi * (1 - phi ** np.abs(targets - times[latest])) / (1 - phi)
        holt = level[latest] + slope[latest] * damped_steps
        return np.asarray(self.drift * targets + (simple + holt) / 2)


class SeasonalSmoother(NamedTuple):
    """A season that changes from cycle to cycle: a seasonal ARIMA(1, 0, 1)(0, 1, 1) model with a drift.

    Each position in the cycle has its own exponentially weighted mean, with the `seasonal_gain`. The latest
    deviations from those means are smoothed with the `gain`, and decay by the `persistence` in each step.
    With only a `period`, it repeats the last cycle.

    `trend` is the smoother whose drift is used, if any.
    """

    period: int
    seasonal_gain: float = 1.0
    gain: float = 0.0
    persistence: float = 0.0
    trend: Smoother | None = None

    @property
    def adjusted(self) -> bool:
        return True

    def tuned(self, y: Array) -> "SeasonalSmoother":
        """With the gain and the persistence that have the least squared error one step ahead."""
        detrended = y - self._drift * np.arange(len(y))
        _, deviations, _ = _normalized(detrended - self._seasonal_means(detrended)[: len(y)])

        def error(pair: tuple[float, float]) -> float:
            gain, persistence = pair
            return _sum_of_squares(lfilter([1, -persistence], [1, -persistence * (1 - gain)], deviations))

        gain, persistence = min(_DEVIATION_PARAMETERS, key=error)
        return self._replace(gain=gain, persistence=persistence)

    def fit(self, history: History, stop: int | None = None) -> "SeasonalSmoother":
        return self if self.trend is None else self._replace(trend=self.trend.fit(history, stop))

    def run(self, history: History, origins: Array, steps: int, bounds: Array) -> Array:
        return self._forecast(history.y, origins[:, None], np.arange(1, steps + 1))

    def predict(self, history: History, origins: Array, horizon: int, bounds: Array) -> Array:
        return self._forecast(history.y, origins, horizon)

    @property
    def _drift(self) -> float:
        return 0.0 if self.trend is None else self.trend.drift

    def _forecast(self, y: Array, origins: Array, horizons: Array | int) -> Array:
        times = np.flatnonzero(~np.isnan(y))
        latest = np.maximum(np.searchsorted(times, origins) - 1, 0)
        targets = origins + horizons - 1
        detrended = y - self._drift * np.arange(len(y))
        means = self._seasonal_means(detrended)

        feedback = [1, -self.persistence * (1 - self.gain)]
        deviations = lfilter([self.gain], feedback, detrended[times] - means[times])
        n_missing = np.abs(origins - 1 - times[latest])  # Between the latest value and the origin.
        decay = self.persistence**n_missing * self.persistence**horizons
        seasonal = means[origins + (horizons - 1) % self.period] + decay * deviations[latest]
        # The means start from that of the first cycle. Until it is complete, the latest value stands in.
        has_cycle = origins >= times[0] + self.period
        return np.asarray(self._drift * targets + np.where(has_cycle, seasonal, detrended[times[latest]]))

    def _seasonal_means(self, x: Array) -> Array:
        """For each row, up to a cycle beyond the end, the weighted mean of its position in earlier cycles."""
        cycles = np.full((len(x) // self.period + 2, self.period), np.nan)
        cycles.flat[: len(x)] = x
        is_known = ~np.isnan(cycles)
        first = is_known.argmax()
        initial = np.nanmean(x[first : first + self.period])

        discount = max(1 - self.seasonal_gain, _MIN_DISCOUNT)
        terms = [np.where(is_known, cycles - initial, 0), is_known]
        sums, weights = lfilter([0, self.seasonal_gain], [1, -discount], terms, axis=1)
        initial_weights = discount ** np.arange(len(cycles))[:, None] + np.finfo(float).tiny
        return np.asarray(initial + sums / (weights + initial_weights)).ravel()


def _normalized(y: Array) -> tuple[Array, Array, float]:
    """The times of the known values, those values divided by a unit that prevents overflow, and the unit."""
    times = np.flatnonzero(~np.isnan(y))
    unit = float(np.abs(y[times]).max()) or 1.0
    return times, y[times] / unit, unit


def _sum_of_squares(x: Array) -> float:
    return float(x @ x)


def _changes(x: Array) -> Array:
    return np.append(0, x[1:] - x[:-1])


def _slope(times: Array, x: Array) -> float:
    """The least-squares slope."""
    centred = times - times.sum() / len(times)
    return float(centred @ (x - x[0]) / (centred @ centred or 1))


def _drift(times: Array, x: Array, gain: float) -> float:
    """The slope, shrunk by the sampling variance of the smoothed level's mean step."""
    slope = _slope(times, x)
    variance = _sum_of_squares(_changes(_level(x - slope * times, gain))) / len(x) ** 2
    return slope * slope**2 / (slope**2 + _DRIFT_SHRINKAGE * variance or 1)


def _level(x: Array, gain: float) -> Array:
    """The mean of the values so far, with weights that fall by the fraction `gain` for each step back."""
    sums, counts = lfilter([1], [1, gain - 1], [x, np.ones(len(x))])
    return np.asarray(sums / counts)


def _holt_errors(changes: Array, alpha: float, beta: float, phi: float) -> Array:
    """The one-step errors of Holt's damped trend, by the equivalent ARIMA(1, 1, 2) filter."""
    feedback = [1, alpha + phi * alpha * beta - 1 - phi, phi * (1 - alpha)]
    return np.asarray(lfilter([1, -phi], feedback, changes))
