"""Proposals of periods, from the periodogram of what the regression leaves.

In whitened residuals, K harmonics of a period explain about the fraction R2 of the sum of squares that the
periodogram has at their frequencies. The score of the period is the best, over K, of::

    -n / 2 * log(1 - R2) - cost of 2 K parameters - cost of the search

A proposal only names a period. The regression then decides, by its marginal likelihood.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import irfft, next_fast_len, rfft

from ttalg._util.types import Array
from ttalg.forecast.decomposition.noise import whiten
from ttalg.linalg import lstsq

_MAX_PERIOD = 1000
_HARMONIC_COUNTS = np.array([1, 2, 3, 6, 12, 24, 48])
_OVERSAMPLING = 16  # Of the periodogram. A peak between two samples then loses 0.3% at most.
_PARAMETER_COST = 1.25  # In log-likelihood: between AIC and BIC.
_MAX_EXPLAINED = 0.97  # The periodogram is exact only for whole cycles, so R2 is not trusted beyond this.
_DIVISOR_FRACTION = 0.85  # A divisor with this fraction of a period's R2 may be the true period.
_MIN_NESTING = 5  # A period and so many times it are two seasons, as a day and a working week are.
_CLIPPED_FRACTION = 0.005  # Of the whitened residuals, so that outliers do not hide a season.
_STRONG_FRACTION = 0.35  # The R2 beyond chance of a strong period.

# Among many long periods, one may repeat once by chance. Up to a year of weeks, two cycles are enough.
_MIN_CYCLES = 3
_MAX_SHORT_PERIOD = 53

# The autoregression that a season must improve.
_MAX_ORDER = 6
_VALUES_PER_SQUARED_ORDER = 12
_ROUNDING = 1e-20

_MIN_SPARE_VALUES = 6  # Beyond one period.


def search_cost(period: Array | int) -> Array:
    """The log prior odds against a period that no index suggests."""
    return np.asarray(2 + 1.5 * np.log(period))


def propose_periods(residuals: Array, known: Sequence[float], suggested: bool) -> list[int]:
    """Up to two likely periods of `residuals`, which are NaN where missing. They are alternatives.

    A season that varies from cycle to cycle leaves weak peaks at other frequencies. So beside `known`
    periods, a new one must be strong. A multiple is exempt, unless an index has `suggested` the known ones.
    """
    rows = np.flatnonzero(~np.isnan(residuals))
    span = np.arange(rows[0], rows[-1] + 1)
    n = len(rows)
    periods = np.arange(2, min(len(span) // 2, n - _MIN_SPARE_VALUES, _MAX_PERIOD) + 1)
    if len(periods) == 0:
        return []
    white = whiten(np.interp(span, rows, residuals[rows]))
    limit = np.sort(np.abs(white))[-2 - int(_CLIPPED_FRACTION * n)]
    white = white.clip(-limit, limit)
    white -= white.mean()
    if not white.any():
        return []
    fits = _HarmonicFits.of(white, periods, n)

    is_repeated = _MIN_CYCLES * periods <= len(span)
    if known:
        is_multiple = (periods % known[0] == 0) & (periods >= _MIN_NESTING * known[0]) & (not suggested)
        is_strong = is_repeated & (fits.explained >= _STRONG_FRACTION)
        is_allowed = (is_multiple | is_strong) & ~np.isin(periods, known)
    else:
        is_allowed = is_repeated | (periods <= _MAX_SHORT_PERIOD)
    scores = np.where(is_allowed, fits.gains - search_cost(periods), 0)
    best = scores.argmax()
    if scores[best] <= 0:
        return []

    # A multiple of a period has all its harmonics, so a divisor that explains nearly as much is also tried.
    is_nearly_as_good = (scores > 0) & (fits.explained >= _DIVISOR_FRACTION * abs(fits.explained[best]))
    divisor = min(np.flatnonzero(is_nearly_as_good & (periods[best] % periods == 0)), default=best)
    is_nested = periods[best] >= _MIN_NESTING * periods[divisor]  # The next search can then add the multiple.

    white[np.isnan(residuals[span])] = np.nan
    proposals = []
    for row in {divisor} if is_nested else {divisor, best}:
        cost = _PARAMETER_COST * fits.n_parameters[row]
        if not is_repeated[row]:
            cost += search_cost(periods[row])
        if _gain_over_autoregression(white, periods[row], fits.n_harmonics[row]) > cost:
            proposals.append(int(periods[row]))
    return proposals


class _HarmonicFits(NamedTuple):
    """For each period, its best number of harmonics, with their R2 beyond chance and their penalized gain."""

    n_harmonics: Array
    n_parameters: Array
    explained: Array
    gains: Array

    @classmethod
    def of(cls, white: Array, periods: Array, n_known: int) -> "_HarmonicFits":
        size = next_fast_len(_OVERSAMPLING * len(white), real=True)
        fractions = 2 * np.abs(rfft(white, size)) ** 2 / (len(white) * (white @ white))
        frequencies = np.arange(1, _HARMONIC_COUNTS[-1] + 1) / periods[:, None]
        n_terms = np.select([frequencies < 0.5, frequencies == 0.5], [2, 1], 0)
        by_harmonic = n_terms / 2 * fractions.take(np.round(frequencies * size).astype(int), mode="clip")
        explained = by_harmonic.cumsum(axis=1)[:, _HARMONIC_COUNTS - 1]
        n_parameters = n_terms.cumsum(axis=1)[:, _HARMONIC_COUNTS - 1]

        gains = -(n_known - n_parameters / 2) / 2 * np.log1p(-_MAX_EXPLAINED * np.minimum(explained, 1))
        gains -= _PARAMETER_COST * n_parameters
        counts = gains.argmax(axis=1)
        best = np.arange(len(periods)), counts
        beyond_chance = explained - n_parameters / n_known
        return cls(_HARMONIC_COUNTS[counts], n_parameters[best], beyond_chance[best], gains[best])


def _gain_over_autoregression(x: Array, period: int, n_harmonics: int) -> float:
    """The log-likelihood that a season adds to an autoregression of `x`.

    A resonance or a chaotic oscillation also has a peak in its periodogram. But its phase wanders, so its
    recent values predict it better than a season does.
    """
    is_known = ~np.isnan(x)
    phases = np.arange(len(x)) % period
    means = np.bincount(phases, np.nan_to_num(x)) / np.maximum(np.bincount(phases, is_known), 1)
    season = irfft(rfft(means)[: n_harmonics + 1], period)
    order = min(int(np.sqrt(is_known.sum() / _VALUES_PER_SQUARED_ORDER)), _MAX_ORDER)
    log_errors = []
    for series in (x, x - season[phases]):
        windows = sliding_window_view(series[is_known], order + 1)
        errors = windows[:, -1]
        if order > 0:
            errors = errors - windows[:, :-1] @ lstsq(windows[:, :-1], errors)
        log_errors.append(np.log(errors @ errors + _ROUNDING * np.nansum(x**2)))
    return float(is_known.sum() / 2 * (log_errors[0] - log_errors[1]))
