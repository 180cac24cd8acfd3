from itertools import pairwise

import matplotlib.figure
import numpy as np
import pandas as pd
import polars as pl
import pytest

import ttalg


@pytest.mark.parametrize(
    "index",
    [
        None,
        pd.period_range("2020", periods=30, freq="Q"),
        pd.date_range("2020", periods=30).astype(str),
        pd.timedelta_range(0, periods=30, freq="h"),
    ],
)
def test_the_plot_shows_history_forecast_and_interval(index, rng):
    y = rng.normal(size=30)
    if index is not None:
        y = pd.Series(y, index, name="in $ or $^")
    forecaster = ttalg.TTForecaster().fit(y)
    figure = matplotlib.figure.Figure()
    ax = ttalg.plot.forecast(forecaster, y, 5, coverage=0.8, ax=figure.subplots())
    figure.draw_without_rendering()
    history_line, forecast_line = ax.lines
    history = history_line.get_xydata()
    predicted = forecast_line.get_xydata()
    np.testing.assert_array_equal(history[:, 1], y)
    np.testing.assert_array_equal(predicted[:, 1], forecaster.forecast(y, 5))
    assert history[-1, 0] < predicted[0, 0]
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert set(band) == set(np.ravel(forecaster.forecast_interval(y, 5, coverage=0.8)))


def test_components_get_a_panel_each_with_their_names_as_text(rng):
    days = pd.date_range("2024-01-01", periods=70)
    exog = pl.DataFrame({"in $ or $^": rng.random(70)})
    values = 20 + 5 * (days.day_of_week > 4) + 8 * exog[:, 0].to_numpy() + 0.1 * rng.normal(size=70)
    y = pl.DataFrame({"day": days.to_numpy(), "sales": values})[:60]
    forecaster = ttalg.TTForecaster().fit(y, exog[:60])
    figure = matplotlib.figure.Figure()
    ax = ttalg.plot.forecast(forecaster, y, 10, exog, ax=figure.subplots(), components=True)
    figure.draw_without_rendering()

    main, *panels = figure.axes
    assert main is ax
    assert ax.get_ylabel() == "sales"
    assert [panel.get_title("left") for panel in panels] == ["level", "season 7", r"input in \$ or \$^"]
    assert all(panel.get_position().y1 < ax.get_position().y0 for panel in panels)
    np.testing.assert_allclose(sum(panel.lines[1].get_ydata() for panel in panels), ax.lines[1].get_ydata())
    np.testing.assert_allclose(sum(panel.lines[0].get_ydata() for panel in panels), values[:60], atol=0.4)


def test_date_labels_do_not_overlap_and_show_the_local_time(rng):
    def labels(index):
        y = pd.Series(rng.normal(size=len(index)), index)
        figure = matplotlib.figure.Figure(figsize=(7, 3))
        ax = ttalg.plot.forecast(ttalg.TTForecaster().fit(y), y, 10, ax=figure.subplots())
        figure.draw_without_rendering()
        return ax.get_xticklabels()

    boxes = [label.get_window_extent() for label in labels(pd.date_range("2024-01-01", periods=100))]
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))
    hours = pd.date_range("2024-01-01 09:00", periods=20, freq="10min", tz="Asia/Tokyo")
    assert "10:00" in [label.get_text() for label in labels(hours)]
