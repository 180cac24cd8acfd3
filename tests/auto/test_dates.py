"""The calendar cycles of a date column, and its extrapolation."""

import numpy as np
import pandas as pd
import pytest

import ttalg
from regression_cases import rmse
from ttalg import TTRegressor
from ttalg.features import LearnedDate


def test_the_hour_and_the_weekday_continue_beyond_the_training_dates(rng, tmp_path):
    time = pd.Timestamp("2021-03-01") + pd.to_timedelta(np.sort(rng.integers(24 * 90, size=1200)), "h")
    X = pd.DataFrame({"time": time, "price": rng.lognormal(0, 0.3, 1200)})
    clean = np.sin(2 * np.pi * time.hour / 24) * X.price + (time.day_of_week >= 5)
    reg = TTRegressor().fit(X[:900], clean[:900] + 0.1 * rng.normal(size=900))
    assert rmse(reg.predict(X[900:]), clean[900:]) < 0.15
    ttalg.save(tmp_path / "model.npz", reg.model_)
    np.testing.assert_array_equal(ttalg.load(tmp_path / "model.npz").predict(X), reg.predict(X))
    np.testing.assert_allclose(reg.predict(X[-1:]), reg.predict(X)[-1:])


def test_the_season_of_daily_rows_with_missing_dates_repeats(rng):
    time = pd.Series(pd.date_range("2018", "2021-12-31", freq="3D"))
    clean = np.cos(2 * np.pi * time.dt.day_of_year / 365) + time.index / 400
    X = pd.DataFrame({"day": time.where((time.index % 40 > 0) | (time.index > 360))})
    reg = TTRegressor().fit(X[:360], clean[:360] + 0.1 * rng.normal(size=360))
    assert rmse(reg.predict(X[361:]), clean[361:]) < 0.1


def test_dates_without_cycles_get_none(rng):
    X = pd.DataFrame({"time": pd.date_range("2020", periods=400, freq="7h")})
    clean = np.arange(400) / 100
    reg = TTRegressor().fit(X[:300], clean[:300] + 0.1 * rng.normal(size=300))
    assert np.std(reg.predict(X[300:]) - clean[300:]) < 0.02


def test_beyond_the_range_a_date_curve_is_its_recent_mean_moved_along_its_trend():
    knots = np.array([0, 0, 8, 9, 10, 10.0])
    spike_at_end = np.array([[0.0], [0], [0], [4]])
    curve = LearnedDate(
        knots, spike_at_end, np.array([1.0]), 50, frequencies=np.zeros(0), amplitudes=np.zeros((0, 1))
    )
    at_end, near, far, before = curve([10 + 1e-9, 11, 15, -2]).ravel()
    assert at_end == pytest.approx(4, abs=1e-5)
    assert near == pytest.approx(2 + 1.5 / 10)
    assert far == pytest.approx(2 / 5 + 7.5 / 10)
    assert before == pytest.approx(-3 / 10)


def test_the_main_effect_of_a_date_shows_every_cycle(rng):
    X = pd.DataFrame({"day": pd.date_range("2020", periods=350), "price": rng.normal(size=350)})
    weekly = np.sin(2 * np.pi * np.arange(350) / 7)
    reg = TTRegressor().fit(X, weekly + X.price + 0.1 * rng.normal(size=350))
    assert rmse(ttalg.explain.main_effect(reg, X, "day").effect, weekly) < 0.05

    pyplot = pytest.importorskip("matplotlib.pyplot")
    figure = ttalg.plot.main_effects(reg, X, ["day"])
    drawn = figure.axes[0].lines[0].get_ydata()
    pyplot.close(figure)
    assert rmse(drawn, weekly[1:-1]) < 0.05  # The plot omits the extremes.
