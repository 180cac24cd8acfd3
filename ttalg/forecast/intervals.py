"""The distribution of the actual value around a forecast.

`ErrorModel` serves a series of any size. Its error at horizon h is::

    spread[h] * peak ** level_power * seasonal_level ** season_power * shape(t)

where `peak` is the largest value so far, `seasonal_level` is the level of the target's season relative to
the mean, and t follows Student's distribution. `DemandModel` serves intermittent demand.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv, ndtr, stdtrit

from ttalg._util.types import Array
from ttalg.forecast.backtest import RollingTest, rmse
from ttalg.forecast.record import Record

_LEVEL_POWER = 0.5  # Where effects multiply, errors grow with the series, but more slowly than it.
_SEASON_POWERS = (0, 0.5, 1)  # Constant noise, counts, and proportional noise.
_POWER_EVIDENCE = 3  # The log-likelihood by which another power must beat that of the decomposition.
_MIN_SEASONAL_LEVEL = 0.02  # Even a season that is usually zero has some error.

_MAX_GROWTH_POWER = 0.7  # Of the horizon. A random walk's is 0.5, and that of a wrong drift is 1.
_NORMAL_SCORES = np.linspace(-2.5, 2.5, 11)  # Where the shape is stored.
_SHAPE_PRIOR = 300  # With a test of so many values, the empirical and the normal shape weigh the same.

_PRIOR_SIZE_VARIATION = 0.5  # The squared coefficient of variation of demand sizes, worth one observation.


class Outlook(NamedTuple):
    """What the size of an error depends on, for each forecast."""

    horizons: Array
    peaks: Array
    seasonal_levels: Array

    @classmethod
    def of(cls, record: Record, origins: Array, horizons: Array) -> "Outlook":
        """For `origins` and `horizons` that broadcast against each other."""
        peaks = np.maximum.accumulate(np.abs(record.raw.values[:, 0]))[origins - 1]
        decomposition = record.decomposition
        effects = record.effects.take(origins + horizons - 1, mode="clip")
        if decomposition.is_multiplicative:
            levels = decomposition.apply(np.ones(1), effects)
        elif decomposition.mean_level > 0:
            levels = 1 + effects / decomposition.mean_level
        else:
            levels = np.ones(effects.shape)
        return cls(horizons, peaks, np.maximum(levels, _MIN_SEASONAL_LEVEL))


class ErrorModel(NamedTuple):
    """The errors of the blend, from its backtest.

    Attributes
    ----------
    spread : array
        The RMSE of the scaled errors at each tested horizon. It never falls.
    n_tested : int
        The number of values in the test.
    level_power, season_power : float
    shape : array
        The quantiles of the standardized errors, at evenly spaced normal scores.
    """

    spread: Array
    n_tested: int
    level_power: float = 0.0
    season_power: float = 0.0
    shape: Array = _NORMAL_SCORES

    @classmethod
    def fit(cls, errors: Array, test: RollingTest) -> "ErrorModel":
        """From the blend's errors by origin and horizon, as a `Candidate` has them."""
        is_multiplicative = test.record.decomposition.is_multiplicative
        outlook = Outlook.of(test.record, test.origins[:, None], test.horizons)
        level_power = _LEVEL_POWER if is_multiplicative else 0.0
        scaled = -errors / outlook.peaks**level_power
        season_power = _season_power(scaled, outlook.seasonal_levels, usual=1 if is_multiplicative else 0)
        scaled /= outlook.seasonal_levels**season_power

        spread = np.fmax.accumulate(rmse(scaled))
        shape = _NORMAL_SCORES
        if spread[0] > 0:
            standardized = (scaled / spread)[~np.isnan(scaled)]
            empirical = np.quantile(standardized, ndtr(_NORMAL_SCORES))
            weight = test.span / (test.span + _SHAPE_PRIOR)
            # A bias of the test's forecasts need not persist, so it only widens the interval.
            centred = (empirical - empirical[len(empirical) // 2]) / (standardized.std() or 1)
            shape = weight * centred + (1 - weight) * _NORMAL_SCORES
        return cls(test.unit * spread, test.span, level_power, season_power, shape)

    def std(self, outlook: Outlook) -> Array:
        """The standard deviation of each forecast's error."""
        scale = outlook.peaks**self.level_power * outlook.seasonal_levels**self.season_power
        return np.asarray(self._spread_at(outlook.horizons) * scale)

    def quantiles(self, mean: Array, outlook: Outlook, levels: Array) -> Array:
        """A row for each of the probability `levels`."""
        # The tails are heavier where fewer runs were tested.
        scores = stdtrit(1 + self.n_tested / np.sqrt(outlook.horizons), levels[:, None])
        scores += np.interp(scores, _NORMAL_SCORES, self.shape - _NORMAL_SCORES)
        return np.asarray(mean + scores * self.std(outlook))

    def _spread_at(self, horizons: Array) -> Array:
        """Beyond the test, `spread` continues by the power law of its last three quarters."""
        n_horizons = len(self.spread)
        power = _MAX_GROWTH_POWER
        if n_horizons >= 4 and self.spread[n_horizons // 4 - 1] > 0:
            power = min(np.log(self.spread[-1] / self.spread[n_horizons // 4 - 1]) / np.log(4), power)
        # With the error of its drift, a random walk's variance is horizon * (1 + horizon / record length).
        beyond = np.maximum(horizons - n_horizons, 0)
        growth = (1 + beyond / n_horizons) * (1 + beyond / (2 * self.n_tested))
        return np.asarray(self.spread.take(horizons - 1, mode="clip") * growth**power)


class DemandModel(NamedTuple):
    """A demand that occurs with the probability ``forecast / mean_size``, and has a gamma-distributed size.

    `variation` is the squared coefficient of variation of the sizes.
    """

    mean_size: float
    variation: float

    @classmethod
    def fit(cls, y: Array) -> "DemandModel":
        sizes = y[y > 0]
        if len(sizes) == 0:
            return cls(1.0, _PRIOR_SIZE_VARIATION)
        squared_deviations = np.sum((sizes / sizes.mean() - 1) ** 2)
        return cls(float(sizes.mean()), float((squared_deviations + _PRIOR_SIZE_VARIATION) / len(sizes)))

    def quantiles(self, mean: Array, outlook: Outlook, levels: Array) -> Array:
        """A row for each of the probability `levels`. The interval between two always holds the mean."""
        sizes = np.maximum(mean, self.mean_size)
        probabilities = np.maximum(mean / sizes, np.finfo(float).tiny)
        size_levels = np.maximum(1 - (1 - levels[:, None]) / probabilities, 0)
        quantiles = sizes * self.variation * gammaincinv(1 / self.variation, size_levels)
        is_upper = levels[:, None] > 0.5
        return np.asarray(np.where(is_upper, np.maximum(quantiles, mean), np.minimum(quantiles, mean)))


def _season_power(errors: Array, seasonal_levels: Array, usual: float) -> float:
    """The power of the seasonal level under which the `errors` are most likely, by origin and horizon."""
    is_known = ~np.isnan(errors)
    rms = rmse(errors)
    if np.ptp(seasonal_levels) == 0 or not np.all(rms > 0):
        return usual
    squares = (errors / rms)[is_known] ** 2
    log_levels = np.log(seasonal_levels[is_known])

    def cost(power: float) -> float:
        per_value = np.log(np.mean(squares * np.exp(-2 * power * log_levels))) / 2 + power * log_levels.mean()
        return float(len(errors) * per_value + (0 if power == usual else _POWER_EVIDENCE))

    return min(_SEASON_POWERS, key=cost)
