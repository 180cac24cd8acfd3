"""What the defaults make of series whose continuation is known."""

import warnings

import numpy as np
import pytest
from scipy.signal import lfilter

from ttalg import DataWarning, TTForecaster, TTRegressor
from ttalg.forecast.lag_model import LagModel


def season(n):
    return 20 + 3 * np.sin(np.arange(n) * np.pi / 6)


def forecast(y, steps, **settings):
    return TTForecaster(**settings).fit(y).forecast(y, steps)


def test_five_values_are_enough():
    np.testing.assert_allclose(forecast([1, 3, 5, 7, 9], 2), [11, 13])
    assert np.all(abs(forecast([50, 52, 49, 51, 50], 3) - 50) < 2)


def test_a_short_record_rests_on_the_baseline_and_fits_no_train(rng, monkeypatch):
    monkeypatch.delattr(TTRegressor, "fit")
    truth = (100 + 2 * np.arange(48)) * np.resize([1, 1, 0.9, 1, 1.1, 1.3, 1.3, 1, 0.8, 0.8, 0.9, 1.6], 48)
    y = truth[:36] * (1 + 0.01 * rng.normal(size=36))
    forecaster = TTForecaster().fit(y)
    assert (forecaster.period_, forecaster.regressor_) == (12, None)
    assert forecaster.backtest_.weights[0].min() > 0.9
    np.testing.assert_allclose(forecaster.forecast(y, 12), truth[36:], rtol=0.04)


def test_the_backtest_shows_that_only_a_train_follows_a_chaotic_map():
    y = np.full(124, 0.3)
    for t in range(1, 124):
        y[t] = 3.9 * y[t - 1] * (1 - y[t - 1])
    forecaster = TTForecaster(1).fit(y[:120])
    names, errors, weights = forecaster.backtest_
    assert names[weights[:, 0].argmax()] == "train on levels"
    assert errors[names.index("train on levels"), 0] < 0.01 * errors[0, 0]
    np.testing.assert_allclose(weights.sum(axis=0), 1)
    assert all(name in repr(forecaster.backtest_) for name in names)
    np.testing.assert_allclose(forecaster.forecast(y[:120], 4), y[120:], atol=0.01)


@pytest.mark.parametrize("period", [7, 12, 24])
def test_the_period_of_a_noisy_wave_is_exact(rng, period):
    wave = 3 * np.sin(np.arange(4 * period) * 2 * np.pi / period)
    for _ in range(5):
        assert TTForecaster().fit(wave + 0.6 * rng.normal(size=len(wave))).period_ == period


def test_leading_gaps_do_not_count_towards_two_cycles(rng):
    assert TTForecaster(period=12).fit(np.append([np.nan] * 50, rng.normal(size=14))).period_ == 1


def test_a_late_shock_does_not_become_a_season():
    for seed in range(10):
        steps = np.random.default_rng(seed).normal(size=200)
        steps[-10:] *= 4
        y = steps.cumsum()
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # A shock may be an outlier.
            assert np.ptp(TTForecaster(period=5).fit(y).components(y, 1)["season 5"]) < 1.2


def test_three_cycles_give_intervals_as_narrow_as_the_noise(rng):
    y = np.tile([1] * 11 + [9], 3) + 0.1 * rng.normal(size=36)
    low, high = TTForecaster().fit(y).forecast_interval(y, 12)
    assert np.all(high - low < 1.5)


@pytest.mark.filterwarnings("ignore::ttalg.DataWarning")  # Heavy tails give a few outliers.
def test_a_random_walk_is_predicted_to_change_little():
    one_step = []
    far_ahead = []
    for seed in range(12):
        y = 100 + np.random.default_rng(seed).standard_t(4, 260).cumsum()
        step = np.std(np.diff(y))
        forecaster = TTForecaster(4).fit(y[:200])
        one_step.append((forecaster.predict(y)[4:] - y[3:-1]) / step)
        far_ahead.append((forecaster.forecast(y, 25)[-1] - y[-1]) / (step * np.sqrt(25)))
    assert np.sqrt(np.mean(np.square(one_step))) < 0.15
    assert abs(np.mean(one_step)) < 0.03
    assert np.sqrt(np.mean(np.square(far_ahead))) < 0.4


def test_a_lucky_backtest_does_not_pull_a_random_walk_back_to_its_mean(rng):
    walks = 100 + rng.standard_t(4, (12, 600)).cumsum(axis=1)
    errors = [TTForecaster(4, horizon=20).fit(y[:200]).predict(y)[200:] - y[200:] for y in walks]
    no_change = walks[:, 180:-20] - walks[:, 200:]
    assert np.mean(np.linalg.norm(errors, axis=1) / np.linalg.norm(no_change, axis=1)) < 1.1


def test_a_drift_goes_on_far_ahead(rng):
    y = (1 + 0.3 * rng.normal(size=40)).cumsum()
    assert forecast(y, 200)[-1] - y[-1] == pytest.approx(200, rel=0.15)


def test_a_clear_input_overcomes_the_baseline_on_a_short_record(rng):
    u = rng.normal(size=70)
    y = 50 + lfilter([2], [1, -0.5], u) + 0.2 * rng.normal(size=70)
    run = TTForecaster(exog_lags=[0]).fit(y[:40], u[:40]).forecast(y[:40], 30, u)
    np.testing.assert_allclose(run, y[40:], atol=0.8)


def test_a_candidate_that_runs_away_does_not_take_the_blend_with_it(rng):
    y = rng.normal(size=40)
    forecaster = TTForecaster(1, changes=False).fit(y)
    blend = forecaster._blend
    explosive = LagModel(blend.layout, changes=False, slopes=np.array([2.0]), intercept=5)
    backtest = blend.backtest._replace(weights=np.c_[[0.7, 0.3]])
    forecaster._blend = blend._replace(models=(blend.models[0], explosive), backtest=backtest)
    run = forecaster.forecast(y, 30)
    assert abs(run).max() < 3


@pytest.mark.parametrize("start", [0, 1, 7, 30, 47])
def test_a_history_may_start_at_any_season(rng, start):
    y = season(60) + 0.1 * rng.normal(size=60)
    forecaster = TTForecaster(1, linear=False).fit(y[:48])
    np.testing.assert_allclose(forecaster.forecast(y[start:], 12), season(72)[60:], atol=0.4)


@pytest.mark.parametrize(("start", "horizon"), [(0, 1), (5, 1), (5, 3)])
def test_predict_never_looks_ahead(rng, start, horizon):
    y = season(70) + rng.normal(size=70)
    y[[20, 38, 39]] = np.nan
    forecaster = TTForecaster(horizon=horizon).fit(y[:55])
    before = forecaster.predict(y[start:])
    for cut in (15, 30, 40, 60):
        after = forecaster.predict(np.append(y[start:cut], -50 * np.roll(y, 6)[cut:]))
        np.testing.assert_array_equal(after[: cut - start + horizon], before[: cut - start + horizon])
        assert not np.allclose(after[20:], before[20:])


@pytest.mark.parametrize("gaps", [slice(9), slice(-7, None), slice(20, 35), slice(None, None, 5)])
def test_gaps_anywhere_are_bridged(rng, gaps):
    truth = season(72) + 0.2 * np.arange(72)
    y = truth[:60] + 0.1 * rng.normal(size=60)
    y[gaps] = np.nan
    np.testing.assert_allclose(forecast(y, 12), truth[60:], rtol=0.04)


@pytest.mark.parametrize("time", [0, 25, -2, -1])
@pytest.mark.parametrize("reading", [-5, 0, 30, 1e6])
def test_one_wild_reading_does_not_derail_a_steady_series(rng, time, reading):
    y = season(48) + 0.2 * rng.normal(size=48)
    y[time] = reading
    with pytest.warns(DataWarning, match=f"outliers at {time % 48},"):
        forecaster = TTForecaster().fit(y)
    assert forecaster.outliers_.tolist() == [time % 48]
    np.testing.assert_allclose(forecaster.forecast(y, 12), season(60)[48:], atol=0.6)


def test_a_wild_last_reading_stands_out_whatever_the_noise(rng):
    for _ in range(10):
        y = season(48) + 0.3 * rng.normal(size=48)
        y[-1] += 8
        with pytest.warns(DataWarning, match="outliers at 47"):
            np.testing.assert_allclose(forecast(y, 12), season(60)[48:], atol=1)


def test_a_wandering_series_keeps_its_latest_jump(rng):
    y = 100 + lfilter([1], [1, -1.6, 0.6], rng.normal(size=48))
    y[-1] += 15
    assert abs(forecast(y, 1)[0] - y[-1]) < abs(forecast(y, 1)[0] - y[-2])


def test_an_input_is_followed_past_its_range_only_if_its_effect_is_clear(rng):
    idle, drive = np.append(2 + 1e-4 * rng.normal(size=40), [3] * 4), np.append(rng.random(40), [9] * 4)
    inputs, y = np.column_stack([idle, drive]), 5 + 3 * drive[:40] + 0.02 * rng.normal(size=40)
    forecaster = TTForecaster(1, [0]).fit(y, inputs[:40])
    np.testing.assert_allclose(forecaster.forecast(y, 4, inputs), 32, atol=0.5)


def test_bounds():
    falling, growing = np.arange(20.0)[::-1] + 2, 1.1 ** np.arange(130)
    np.testing.assert_allclose(forecast(falling, 4), [1, 0, 0, 0], atol=1e-6)
    np.testing.assert_allclose(forecast(falling, 4, bounds=(-1, None)), [1, 0, -1, -1], atol=1e-6)
    np.testing.assert_allclose(TTForecaster().fit(falling).forecast(falling - 5, 1), -4, atol=1e-6)
    np.testing.assert_allclose(forecast(growing[:30], 100), growing[30:], rtol=1e-6)
    assert forecast(growing[:30], 100, bounds=(0, 50)).max() == 50


@pytest.mark.parametrize("memory", [0, 1])
def test_intervals_cover_and_widen_also_beyond_the_tested_distances(rng, memory):
    inside = []
    for _ in range(30):
        y = lfilter([1], [1, -memory], rng.normal(size=80))
        forecaster = TTForecaster().fit(y[:40])
        low, high = forecaster.forecast_interval(y[:40], 40)
        assert np.all(np.diff(high - low) > 0)
        assert np.all(forecaster.forecast_interval(y[:40], 40, coverage=0.5)[1] < high)
        inside.append((low < y[40:]) & (y[40:] < high))
    assert 0.82 < np.mean(np.array(inside)[:, :5]) < 0.98
    assert np.mean(np.array(inside)[:, 20:]) > 0.8
    with pytest.raises(ValueError, match="coverage"):
        forecaster.forecast_interval(y, 5, coverage=90)


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_the_unit_changes_neither_forecast_nor_interval(rng, scale):
    y = season(48) + rng.normal(size=48)
    plain, scaled = (TTForecaster().fit(y * unit).forecast_interval(y * unit, 30) for unit in (1, scale))
    np.testing.assert_allclose(np.divide(scaled, scale), plain, rtol=1e-6)
