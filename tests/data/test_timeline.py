"""The index of a series is validated, and a forecast continues it."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from ttalg import TTForecaster

WAVE = np.sin(np.arange(60.0))
DAYS = pd.date_range("2021-03-01", periods=60, name="day")


def linear_forecaster(lags, *exog_lags):
    """A linear autoregression. With two lags, it continues WAVE exactly."""
    return TTForecaster(lags, *exog_lags, regressor=LinearRegression(), changes=False)


def dates(freq, start="2021-03-01", **options):
    """Dates that do not carry their frequency, as when they are read from a file."""
    return pd.DatetimeIndex(pd.date_range(start, periods=60, freq=freq, **options), freq=None)


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(60),
        pd.Index(np.arange(1900, 2200, 5)),
        pd.Index(np.arange(60) / 4),
        DAYS,
        *map(dates, ["B", "W", "MS", "ME", "QS", "YE", "15min"]),
        dates("D", tz="Europe/Paris"),
        dates("h", "2021-03-27", tz="Europe/Paris"),
        dates(pd.DateOffset(months=1), "2021-03-15"),
        pd.DatetimeIndex([pd.Timestamp("2021-01-30") + pd.DateOffset(months=n) for n in range(60)]),
        pd.DatetimeIndex([pd.Timestamp(2021 + n // 24, n // 2 % 12 + 1, 5 + n % 2 * 15) for n in range(60)]),
        *map(dates, ["SMS", "SME", "BME", "bh"]),
        pd.period_range("2020-01", periods=60, freq="M"),
        pd.timedelta_range(0, periods=60, freq="4s"),
    ],
    ids=lambda index: str(index[1]),
)
def test_the_index_is_kept_and_continued(index):
    y = pd.Series(WAVE, index, name="level")
    forecaster = linear_forecaster(2).fit(y.iloc[:50])
    pd.testing.assert_series_equal(forecaster.predict(y).iloc[2:], y.iloc[2:], atol=1e-9)
    for history in (y.iloc[:50], y.iloc[48:50], y.iloc[:50].to_frame()):
        forecast = forecaster.forecast(history, 10)
        pd.testing.assert_series_equal(forecast, y.iloc[50:], atol=1e-9, check_freq=False)


@pytest.mark.parametrize("index", [DAYS.strftime("%Y-%m-%d"), pd.Index(DAYS.date)])
def test_dates_as_text_or_objects_are_dates(index):
    y = pd.Series(WAVE, index)
    assert list(linear_forecaster(2).fit(y).forecast(y.iloc[:50], 10).index) == list(DAYS[50:])


def test_quarters_as_text_are_continued():
    y = pd.Series(WAVE, pd.period_range("2000", periods=60, freq="Q").astype(str))
    assert linear_forecaster(2).fit(y).forecast(y, 1).index[0] == pd.Timestamp("2015-01-01")


@pytest.mark.parametrize("freq", ["h", "D"])
@pytest.mark.parametrize("dtype", [str, "timestamp[us, tz=Europe/Rome][pyarrow]"])
def test_text_and_arrow_times_are_continued_across_daylight_saving(freq, dtype):
    index = pd.date_range("2022-10-29", periods=60, freq=freq, tz="Europe/Rome")
    y = pd.Series(WAVE, index.astype(dtype)).iloc[:50]
    assert list(linear_forecaster(2).fit(y).forecast(y, 10).index) == list(index[50:])


@pytest.mark.parametrize(
    ("freq", "period"), [("h", 24), ("D", 7), ("B", 5), ("SMS", 24), ("MS", 12), ("QS", 4)]
)
def test_the_index_gives_the_period_if_the_values_have_no_season(freq, period):
    y = pd.Series(np.random.default_rng(0).normal(size=60), dates(freq))
    assert linear_forecaster(2).fit(y).period_ == period


def test_trading_days_count_as_steps():
    days = pd.bdate_range("2021-03-01", periods=62).delete([24, 55])
    y = pd.Series(WAVE, days)
    for length in (20, 50):  # Without a holiday, and with one.
        forecast = linear_forecaster(2).fit(y.iloc[:length]).forecast(y, 3)
        np.testing.assert_allclose(forecast, np.sin([60, 61, 62]))
        assert list(forecast.index) == list(pd.bdate_range(days[-1], periods=4)[1:])


@pytest.mark.parametrize(
    ("index", "cause"),
    [
        (DAYS[::-1], "not sorted"),
        (DAYS.insert(5, DAYS[5])[:60], "repeats a time: 2021-03-06"),
        (DAYS.insert(5, pd.NaT)[:60], "missing time, in row 5"),
        (
            pd.date_range("2021-03-01", periods=61).delete(9),
            "uneven: it goes from 2021-03-09.* to 2021-03-11",
        ),
        (pd.bdate_range("2021-03-01", periods=80).delete(range(20, 40)), "uneven"),
        (
            pd.period_range("2020-01", periods=61, freq="M").delete(3),
            "uneven: it goes from 2020-03 to 2020-05",
        ),
        (pd.RangeIndex(61).delete(1), "uneven: it goes from 0 to 2"),
        (pd.Index(np.arange(60) ** 1.1), "uneven"),
        (pd.Index([f"row {n}" for n in range(60)]), "neither times nor numbers"),
        (pd.MultiIndex.from_product([range(6), range(10)]), "neither times nor numbers"),
    ],
)
def test_a_bad_index_is_refused_with_the_cause(index, cause):
    with pytest.raises(ValueError, match=cause):
        linear_forecaster(2).fit(pd.Series(WAVE, index))


def test_a_different_step_at_prediction_is_refused():
    y = pd.Series(WAVE, DAYS)
    with pytest.raises(ValueError, match="as it did in fit"):
        linear_forecaster(2).fit(y).predict(y.iloc[::2])


def test_inputs_are_matched_by_time_and_by_name(rng):
    inputs = pd.DataFrame({"rain": rng.uniform(size=60), "open": rng.uniform(size=60) > 0.5}, DAYS)
    y = (inputs["rain"].shift(2) - 3 * inputs["open"]).astype("Float64")
    forecaster = linear_forecaster(1, {"open": [0], "rain": [2]}).fit(y, inputs)
    forecast = forecaster.forecast(y.iloc[:40], 10, inputs[["open", "rain"]])
    pd.testing.assert_series_equal(forecast, y.iloc[40:50].astype(float))
    pd.testing.assert_series_equal(forecaster.forecast(y.iloc[25:40], 10, inputs), forecast)
    with pytest.raises(ValueError, match=r"not aligned with y: row 0 is .*03-02"):
        forecaster.predict(y, inputs.shift(freq="D"))
    unknown_ahead = inputs.assign(rain=inputs["rain"].iloc[:40])[["open", "rain"]]
    with pytest.raises(ValueError, match="Column 'rain' of exog has only missing values"):
        forecaster.forecast(y.iloc[:40], 10, unknown_ahead)
    with pytest.raises(ValueError, match="must have the columns"):
        forecaster.predict(y, inputs.rename(columns={"rain": "snow"}))
    with pytest.raises(ValueError, match="index of exog is uneven"):
        forecaster.forecast(y.iloc[:40], 10, inputs.drop(DAYS[45]))


def test_arrays_need_no_pandas():
    script = """
import sys

class NoPandas:
    def find_spec(self, name, *_):
        if name == "pandas":
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, NoPandas())
import ttalg
print(ttalg.TTForecaster(1).fit(range(20)).forecast(range(20), 1))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[20.]"
