"""Dates that have an effect of their own each year, such as holidays.

A *rule* picks one date in each year, and is stored as the integer ``10_000 * family + key``:

====== ================================================== ===============================================
Family Dates                                              Key
====== ================================================== ===============================================
0      A day of a month, such as 25 December              100 * month + day
1      The same, if it falls from Monday to Friday        The same
2      The nth weekday of a month, such as Thanksgiving   100 * month + 10 * n + weekday, with Monday 0
3      The day after such a day                           That of the day before
4      The last weekday of a month                        100 * month + weekday
5      From three days before Easter to the day after     1 to 5
====== ================================================== ===============================================
"""

import numpy as np
from dateutil.easter import easter
from scipy.ndimage import median_filter

from ttalg._util.types import Array

_KEYS_PER_FAMILY = 10_000
_NO_KEY = 0
_WEEKDAY_OF_EPOCH = 3  # 1 January 1970 was a Thursday.
_DAYS_AROUND_EASTER = range(-3, 2)

_LEVEL_WINDOW = 29  # In days. The median over four weeks ignores a week of holidays, and follows a shift.
_MIN_GAIN = 9  # In log-likelihood. The best of about 2,000 rules without any effect gains about 8.
_MAX_RULES = 60
_DEGREES_OF_FREEDOM = 3  # Of the Student's t likelihood, under which one outlier does not make a rule.
_SIGMA_PER_MAD = 1.4826


def indicators(rules: Array, days: Array) -> Array:
    """A boolean (R, T) array of whether each rule picks each of the `days`."""
    return np.asarray(_matching_rules(days)[rules // _KEYS_PER_FAMILY] == rules[:, None])


def select_rules(residuals: Array, days: Array, min_scale: float) -> Array:
    """The rules whose dates deviate alike in at least two years, by matching pursuit.

    `residuals` may still contain the level, and is NaN where a value is missing. Deviations of less than
    `min_scale` count as rounding errors.
    """
    is_known = ~np.isnan(residuals)
    dates, date_of_row = np.unique(days[is_known], return_inverse=True)
    daily = np.bincount(date_of_row, residuals[is_known]) / np.bincount(date_of_row)
    deviations = daily - median_filter(daily, _LEVEL_WINDOW, mode="reflect")
    deviations /= max(_SIGMA_PER_MAD * np.median(np.abs(deviations)), min_scale)

    rules, rule_of_match = np.unique(_matching_rules(dates), return_inverse=True)
    rule_of_match = rule_of_match.ravel()
    counts = np.bincount(rule_of_match)
    date_of_match = np.resize(np.arange(len(dates)), len(rule_of_match))
    is_candidate = (counts > 1) & (rules % _KEYS_PER_FAMILY != _NO_KEY)

    selected = []
    for _ in range(_MAX_RULES):
        matched = deviations[date_of_match]
        effects = np.bincount(rule_of_match, matched) / counts
        gains = np.bincount(rule_of_match, _loss(matched) - _loss(matched - effects[rule_of_match]))
        best = np.argmax(gains * is_candidate)
        if not is_candidate[best] or gains[best] < _MIN_GAIN:
            break
        selected.append(rules[best])
        is_candidate[best] = False
        deviations[date_of_match[rule_of_match == best]] -= effects[best]
    return np.array(selected, int)


def _loss(deviations: Array) -> Array:
    """The negative log density of Student's t, up to a constant."""
    return np.asarray((_DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(deviations**2 / _DEGREES_OF_FREEDOM))


def _matching_rules(days: Array) -> Array:
    """For each family and each of the `days`, the rule that picks the day. Its key is 0 if none does."""
    month, day, weekday = _parts(days)
    fixed_date = 100 * month + day
    is_in_last_week = _parts(days + 7)[0] != month
    keys = np.array(
        [
            fixed_date,
            np.where(weekday < 5, fixed_date, _NO_KEY),
            _nth_weekday(days),
            _nth_weekday(days - 1),
            np.where(is_in_last_week, 100 * month + weekday, _NO_KEY),
            _easter_key(days),
        ]
    )
    return np.asarray(keys + _KEYS_PER_FAMILY * np.arange(len(keys))[:, None])


def _parts(days: Array) -> tuple[Array, Array, Array]:
    """The month from 1, the day of the month from 1, and the weekday from 0."""
    months = days.astype("datetime64[M]")
    weekday = (days.astype(int) + _WEEKDAY_OF_EPOCH) % 7
    return months.astype(int) % 12 + 1, (days - months).astype(int) + 1, weekday


def _nth_weekday(days: Array) -> Array:
    month, day, weekday = _parts(days)
    return np.asarray(100 * month + 10 * ((day + 6) // 7) + weekday)


def _easter_key(days: Array) -> Array:
    years, year_of_day = np.unique(days.astype("datetime64[Y]").astype(int) + 1970, return_inverse=True)
    sundays = np.array([easter(year) for year in years.tolist()], "datetime64[D]")
    offsets = (days - sundays[year_of_day]).astype(int)
    return np.where(np.isin(offsets, _DAYS_AROUND_EASTER), offsets - _DAYS_AROUND_EASTER[0] + 1, _NO_KEY)
