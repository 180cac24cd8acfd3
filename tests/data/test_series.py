"""A table with a time column is a series with an index."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from ttalg import TTForecaster


def sales(rng, zone=None):
    days = pd.date_range("2022-10-01", periods=50, tz=zone, unit="us")
    promotion = rng.random(50) < 0.3
    values = 10 + 3 * (days.day_of_week > 4) + 5 * promotion + 0.1 * rng.normal(size=50)
    return pd.DataFrame({"sales": values, "day": days, "promotion": promotion})


@pytest.mark.parametrize("zone", [None, "Europe/Rome"])
@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas], ids=["polars", "arrow"])
def test_a_table_gives_the_forecast_of_its_series_as_such_a_table(convert, zone, rng):
    frame = sales(rng, zone)
    indexed = frame.set_index("day")
    history = indexed["sales"].iloc[:40]
    inputs = indexed[["promotion"]]
    expected = TTForecaster().fit(history, inputs).forecast(history, 5, inputs)

    y = convert(frame[["sales", "day"]].iloc[:40])
    exog = convert(frame[["day", "promotion"]])
    result = TTForecaster().fit(y, exog).forecast(y, 5, exog)
    assert type(result) is type(y)
    assert result.schema.types == y.schema.types if isinstance(y, pa.Table) else result.schema == y.schema
    assert result.to_pandas()["day"].tolist() == list(expected.index)
    np.testing.assert_array_equal(result["sales"], expected)


@pytest.mark.parametrize("dtype", [pl.Date, pl.String])
def test_days_as_dates_or_text_give_the_week_and_are_continued(dtype, rng):
    frame = sales(rng)
    y = pl.from_pandas(frame[["day", "sales"]]).with_columns(pl.col("day").cast(pl.Date).cast(dtype))
    forecaster = TTForecaster().fit(y)
    assert forecaster.periods_ == (7,)
    assert pd.Timestamp(forecaster.forecast(y, 1)["day"][0]) == pd.Timestamp("2022-11-20")
    assert len(forecaster.predict(y)) == 50


def test_columns_of_one_pandas_frame_go_together(rng):
    frame = sales(rng)
    y = frame[["day", "sales"]].iloc[:40]
    forecaster = TTForecaster().fit(y, frame[["promotion"]].iloc[:40])
    forecast = forecaster.forecast(y, 10, frame[["promotion"]])
    assert list(forecast.index) == frame["day"].iloc[40:].tolist()
    np.testing.assert_allclose(forecast, frame["sales"].iloc[40:], atol=0.5)


def test_a_time_column_is_validated_as_an_index_is(rng):
    table = pl.from_pandas(sales(rng))
    with pytest.raises(ValueError, match="not sorted"):
        TTForecaster().fit(table.select("day", "sales").reverse())
    with pytest.raises(ValueError, match="one series"):
        TTForecaster().fit(table)
