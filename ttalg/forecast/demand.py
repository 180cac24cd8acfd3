"""The rate of intermittent demand.

The regression gives each row an *expected* rate e: the mean level, plus the effects of seasons and inputs.
The forecast from an origin scales it by the recent ratio of actual to expected demand::

    forecast[t] = e[t] * sum(w[s] * y[s]) / sum(w[s] * e[s]),    w[s] = (1 - gain) ** (origin - s)

This is the discounted Poisson estimate with the exposures e. So the effects fade with a demand that dies out,
and a zero in a quiet season says little about the rate.
"""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter
from scipy.special import softmax

from ttalg._util.types import Array
from ttalg.forecast.record import History

# The gains, and their prior. A gain of 0 gives the overall mean.
_GAINS = np.array([0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.4])
_PRIOR = np.array([0.6, 0.1, 0.14, 0.11, 0.04, 0.008, 0.002])

_MIN_RATE_FRACTION = 0.02  # Of the mean demand. Additive effects may leave a row no expected rate, or less.


class RateSmoother(NamedTuple):
    """Exponential smoothing of the ratio of actual to expected demand. Missing values are skipped.

    Attributes
    ----------
    gain : float
    mean_level : float
        The expected rate of a row without effects.
    min_rate : float
        The positive lower limit of the expected rate.
    """

    gain: float
    mean_level: float
    min_rate: float

    @property
    def adjusted(self) -> bool:
        return False

    @classmethod
    def tuned(cls, history: History, mean_level: float) -> "RateSmoother":
        """The smoother whose gain is the posterior median under a Poisson model."""
        is_known = ~np.isnan(history.y)
        y = history.y[is_known]
        if not y.any():
            return cls(gain=0.0, mean_level=0.0, min_rate=1.0)
        smoother = cls(0.0, mean_level, _MIN_RATE_FRACTION * float(y.mean()))

        counts = y / y.max()
        # In these units, the variance of a compound Poisson process is its mean.
        counts /= counts @ counts / counts.sum()
        exposures = smoother.expected(history.effects[is_known])
        exposures = exposures / exposures.sum() * counts.sum()

        def log_likelihood(gain: float) -> float:
            # The prior is half a demand at the expected rate, which keeps every rate positive.
            actual, expected = lfilter([0, 1], [1, gain - 1], [counts, exposures]) + 0.5
            rates = exposures * actual / expected
            return float(np.sum(counts * np.log(rates) - rates))

        posterior = softmax(np.log(_PRIOR) + [log_likelihood(gain) for gain in _GAINS])
        return smoother._replace(gain=float(_GAINS[np.argmax(posterior.cumsum() >= 0.5)]))

    def expected(self, effects: Array) -> Array:
        """The expected rate of rows with these `effects`."""
        return np.asarray(np.maximum(self.mean_level + effects, self.min_rate))

    def fit(self, history: History, stop: int | None = None) -> "RateSmoother":
        return self

    def run(self, history: History, origins: Array, steps: int, bounds: Array) -> Array:
        return self._forecast(history, origins[:, None], np.arange(1, steps + 1))

    def predict(self, history: History, origins: Array, horizon: int, bounds: Array) -> Array:
        return self._forecast(history, origins, horizon)

    def _forecast(self, history: History, origins: Array, horizons: Array | int) -> Array:
        times = np.flatnonzero(~np.isnan(history.y))
        latest = np.maximum(np.searchsorted(times, origins) - 1, 0)
        rates = self.expected(history.effects)
        actual, expected = lfilter([1], [1, self.gain - 1], [history.y[times], rates[times]])
        targets = np.minimum(origins + horizons - 1, len(rates) - 1)
        return np.asarray((actual / expected)[latest] * rates[targets])
