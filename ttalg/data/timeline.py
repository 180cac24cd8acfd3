"""The index of a time series: its validation, its continuation, and its place in the calendar.

A forecaster counts time in rows, so a pandas index must advance by one step in each row. A `Clock` records
that step, checks later input against it, and generates the index of a forecast. pandas is optional, and is
imported only for input that has an index.
"""

import re
from typing import Any, NamedTuple

import numpy as np

from ttalg._util.types import Array
from ttalg.data.field import read_dates
from ttalg.data.parsing.dates import time_zone
from ttalg.data.parsing.times import SECONDS_PER_DAY

_SECONDS_PER_MONTH = 2_629_746  # The mean month of the Gregorian calendar.
_SECONDS_PER_YEAR = 365.25 * SECONDS_PER_DAY
_SECONDS_PER_HOUR = 3600
_TRADING_DAYS_PER_WEEK = 5

_STEP_TOLERANCE = 0.2  # Relative to the usual step. Half months last from 13 to 17 days.
_HALF_MONTH_TOLERANCE = 0.1  # How far, in half months, a mean step may be from a whole number of them.
_MAX_HOLIDAY_FRACTION = 0.08  # The fraction of weekdays on which a market may be closed.
_MAX_CLOSURE = 7  # The number of consecutive weekdays on which a market may be closed.
_MIN_PERIOD = 2  # A shorter period is no season.

_OPT_OUT = "To count each row as one step, pass .to_numpy()."


class Clock(NamedTuple):
    """How an index advances from one row to the next.

    Attributes
    ----------
    step : float
        The usual step: in seconds, or in the index's own unit if the index holds numbers.
    rule : str
        One of the following. These strings are stored in saved files.

        - "numbers": a numeric index with a constant step.
        - "even": dates or durations with a constant step.
        - "months": dates that are a whole number of half months apart.
        - "trading days": weekdays, with a few holidays left out.
        - The name of a pandas frequency, such as "MS".
    """

    step: float
    rule: str

    @classmethod
    def of(cls, data: Any, what: str, expected: "Clock | None" = None) -> "Clock | None":
        """Infer the clock of an index.

        Parameters
        ----------
        data : series or table
            Only a pandas object has an index.
        what : str
            The name of the argument, for error messages.
        expected : Clock, optional
            The clock that the index must follow, unless one of the two counts numbers and the other times.

        Returns
        -------
        Clock or None
            The clock, or `expected` if `data` has no index or fewer than two rows.

        Raises
        ------
        ValueError
            If the index is invalid or uneven, or does not follow the `expected` clock.
        """
        if not has_index(data):
            return expected
        times = read_time_index(data, what)
        if len(times) < 2:
            return expected

        if expected is not None and _holds_numbers(times) != (expected.rule == "numbers"):
            expected = None  # A step between numbers cannot be compared with a step between times.
        if expected is not None and expected._matches(times):
            return expected

        clock = cls._infer(times)
        if clock is None:
            steps = _steps(times)
            row = int(np.abs(steps - np.median(steps)).argmax())
            raise ValueError(
                f"The index of {what} is uneven: it goes from {data.index[row]} to {data.index[row + 1]}. "
                f"Mark missing times as NaN, with .asfreq() or .reindex(). {_OPT_OUT}"
            )
        if expected is not None:
            raise ValueError(f"The index of {what} must advance as it did in fit. {_OPT_OUT}")
        return clock

    @property
    def periods(self) -> list[float]:
        """Candidate seasonal periods: the steps in a day and a week, if they are whole, and in a year."""
        if self.rule == "numbers":
            return []
        if self.rule == "trading days":
            return [_TRADING_DAYS_PER_WEEK, _SECONDS_PER_YEAR / SECONDS_PER_DAY * _TRADING_DAYS_PER_WEEK / 7]
        day_and_week = (SECONDS_PER_DAY, 7 * SECONDS_PER_DAY)
        periods = [seconds / self.step for seconds in day_and_week if seconds % self.step == 0]
        periods.append(24 / self._half_months if self._half_months else _SECONDS_PER_YEAR / self.step)
        return [period for period in periods if period >= _MIN_PERIOD]

    @property
    def resolves_days(self) -> bool:
        """Whether each row belongs to a single day."""
        return self.step <= SECONDS_PER_DAY

    @property
    def _half_months(self) -> int:
        """The half months in a step that follows the calendar's months, or 0 for any other step."""
        is_constant = self.rule in ("numbers", "even") or re.fullmatch(r"\d*(D|W-\w+|h|min|s)", self.rule)
        return 0 if is_constant else round(2 * self.step / _SECONDS_PER_MONTH)

    def ticks(self, dates: Array) -> Array | None:
        """The steps from 1970 to each of the local `dates`, or None if steps do not measure calendar time.

        Differences of ticks, once rounded, count the steps between dates. They include the holidays among
        trading days, and follow the wall clock through daylight saving, so that seasons stay in phase.
        Business hours, which skip the nights, have no ticks.
        """
        if self.rule == "trading days":
            return np.asarray(np.busday_count("1970-01-01", dates.astype("datetime64[D]")), float)
        mean_step = self._half_months * _SECONDS_PER_MONTH / 2 or self.step
        ticks = (dates - np.datetime64("1970")) / np.timedelta64(1, "s") / mean_step
        excess = np.abs(np.diff(np.round(ticks - ticks[0])) - 1)
        return ticks if np.all(excess <= _SECONDS_PER_HOUR / mean_step) else None

    def after(self, y: Any, steps: int) -> Any:
        """The pandas index of the `steps` times that follow `y`. Trading days continue as weekdays."""
        import pandas as pd

        times = read_time_index(y, "y")
        offsets = self.step * np.arange(1, steps + 1)
        if self.rule == "numbers":
            future = times[-1] + pd.Index(offsets).astype(times.dtype)
        elif _holds_durations(times) or (self.rule == "even" and times.freq is None):
            future = (times[-1] + pd.to_timedelta(offsets, "s")).as_unit(times.unit)
        elif self.rule == "months" and times.freq is None:
            future = self._following_months(times, steps)
        else:
            freq = times.freq
            if freq is None:
                freq = "B" if self.rule == "trading days" else self.rule
            future = pd.date_range(times[-1], periods=steps + 1, freq=freq, unit=times.unit)[1:]

        if isinstance(y.index, pd.PeriodIndex):
            future = future.to_period(y.index.freq)
        return future.rename(y.index.name)

    @classmethod
    def _infer(cls, times: Any) -> "Clock | None":
        """The first candidate clock that the `times` follow, or None if they are uneven."""
        steps = _steps(times)
        for rule in _candidate_rules(times, steps):
            step = np.mean(steps) if rule in ("numbers", "months") else np.median(steps)
            clock = cls(float(step), rule)
            if clock._matches(times):
                return clock
        return None

    def _matches(self, times: Any) -> bool:
        """Whether the `times` follow this clock."""
        import pandas as pd

        if _holds_dates(times):
            if times.freqstr == self.rule:
                return True
            if self.rule == "trading days":
                return _are_trading_days(times)
            if self.rule not in ("numbers", "even", "months"):
                return bool(np.all(times == pd.date_range(times[0], periods=len(times), freq=self.rule)))
        steps = _steps(times)
        # An index with a frequency is regular by construction, so only its median step is checked.
        if getattr(times, "freq", None):
            steps = np.median(steps)
        return bool(np.all(np.abs(steps - self.step) <= _STEP_TOLERANCE * self.step))

    def _following_months(self, times: Any, steps: int) -> Any:
        """Continue dates by calendar months. Two dates a month are two interleaved monthly series."""
        import pandas as pd

        is_twice_a_month = self.step < 0.75 * _SECONDS_PER_MONTH  # Halfway from half a month to a month.
        n_series = 2 if is_twice_a_month else 1
        months_per_step = max(round(self.step / _SECONDS_PER_MONTH), 1)

        anchors = []
        for position in range(-n_series, 0):
            latest_first = times[position::-n_series]
            last_date = latest_first[0]
            # A short month clips the day, so 28 February may belong to a series on the 30th or the 31st.
            day = max(latest_first.day) if last_date.is_month_end else last_date.day
            anchors.append((last_date, day))
        dates = [
            last_date + pd.DateOffset(months=months_per_step * k, day=day)
            for k in np.arange(1, steps + 1)
            for last_date, day in anchors
        ]
        return pd.DatetimeIndex(dates[:steps])


def read_time_index(data: Any, what: str) -> Any:
    """The index of a pandas object as numbers, durations or dates.

    A ValueError names the argument `what` unless the index can be read as such and is strictly ascending.
    """
    times = _parse_index(data.index, what)
    if times.hasnans:
        raise ValueError(f"The index of {what} has a missing time, in row {times.isna().argmax()}.")
    if not (times.is_monotonic_increasing and times.is_unique):
        row = np.argmin(times[1:] > times[:-1])
        before, after = times[row : row + 2]
        fault = "repeats a time" if before == after else "is not sorted (use .sort_index())"
        raise ValueError(f"The index of {what} {fault}: {after} follows {before}.")
    return times


def _parse_index(index: Any, what: str) -> Any:
    """Convert any pandas index to a numeric index, a TimedeltaIndex or a DatetimeIndex."""
    import pandas as pd

    if isinstance(index, pd.PeriodIndex):
        return index.to_timestamp()
    times = index.to_flat_index().infer_objects()
    if times.inferred_type == "string" and times.str.fullmatch(r"\d{1,4}").all():  # Years, or a counter.
        return times.astype(int)
    if _holds_durations(times):
        return pd.TimedeltaIndex(times)
    if _holds_numbers(times) or isinstance(times, pd.DatetimeIndex):
        return times

    try:
        dates = pd.DatetimeIndex(read_dates(times.to_series(), "It"))
    except (TypeError, ValueError) as error:
        raise ValueError(f"The index of {what} holds neither times nor numbers. {error} {_OPT_OUT}") from None
    # `read_dates` returns UTC, but a forecast should continue in the zone of the last date.
    zone = time_zone(index[-1]) if len(index) > 0 else None
    if zone is None:
        return dates
    return dates.tz_localize("UTC").tz_convert(zone)


def local_dates(index: Any) -> Array | None:
    """The wall-clock times of a valid pandas index as datetime64, or None if it holds no dates."""
    times = _parse_index(index, "y")
    return np.asarray(times.tz_localize(None)) if _holds_dates(times) else None


def _candidate_rules(times: Any, steps: Array) -> list[str]:
    """The values of `Clock.rule` that may describe the `times`, in order of preference."""
    import pandas as pd

    if _holds_numbers(times):
        return ["numbers"]
    if not _holds_dates(times):
        return ["even"]
    frequency = pd.DatetimeIndex(times, freq="infer").freqstr
    if frequency == "B":  # Weekdays without a holiday may later be followed by weekdays with one.
        return ["trading days"]
    rules = ["months" if _are_calendar_months(steps) else "even", "trading days"]
    return [frequency, *rules] if frequency else rules


def _are_calendar_months(steps: Array) -> bool:
    """Whether steps in seconds vary by a day or more, and average a whole number of half months."""
    half_months = 2 * steps.mean() / _SECONDS_PER_MONTH
    nearest = round(half_months)
    is_whole = nearest >= 1 and abs(half_months - nearest) < _HALF_MONTH_TOLERANCE
    return bool(is_whole and np.ptp(steps) >= SECONDS_PER_DAY)


def _are_trading_days(dates: Any) -> bool:
    """Whether the dates are distinct weekdays, with only a few short runs of weekdays left out."""
    days = dates.tz_localize(None).to_numpy().astype("datetime64[D]")
    n_skipped = np.busday_count(days[:-1], days[1:]) - 1
    has_few_holidays = n_skipped.sum() <= _MAX_HOLIDAY_FRACTION * len(days) + _MAX_CLOSURE
    has_short_closures = np.all((n_skipped >= 0) & (n_skipped <= _MAX_CLOSURE))
    return bool(np.is_busday(days).all() and has_few_holidays and has_short_closures)


def _steps(times: Any) -> Any:
    """The differences of consecutive times, as an array of floats. Durations are in seconds."""
    steps = (times[1:] - times[:-1]).to_numpy()
    if _holds_durations(steps):
        return steps / np.timedelta64(1, "s")
    return steps.astype(float)


def has_index(data: Any) -> bool:
    """Whether `data` is a pandas Series or DataFrame."""
    return hasattr(data, "iloc")


def _holds_numbers(times: Any) -> bool:
    return times.dtype.kind in "iuf"


def _holds_dates(times: Any) -> bool:
    return bool(times.dtype.kind == "M")


def _holds_durations(times: Any) -> bool:
    return bool(times.dtype.kind == "m")
