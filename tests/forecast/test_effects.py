"""Several seasons, dates, inputs, level shifts and intermittent demand, with default settings."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.linear_model import LinearRegression

import ttalg
from ttalg import DataWarning, TTForecaster, TTRegressor

SEEDS = range(3)


@pytest.fixture(autouse=True)
def no_trains(monkeypatch):
    """These series are linear, so the screen must spare every fit of a train."""
    monkeypatch.delattr(TTRegressor, "fit")


def rmse(a, b):
    return np.sqrt(np.mean((np.asarray(a) - np.asarray(b)) ** 2))


def monthly_wave(n):
    return 100 + 10 * np.sin(np.arange(n) * np.pi / 6)


def office_hours(hour_of_week):
    daytime = np.maximum(np.sin((hour_of_week % 24 - 6) * np.pi / 14), 0)
    return 20 + 50 * daytime * np.where(hour_of_week // 24 % 7 < 5, 1, 0.2)


def test_a_week_a_year_and_holidays_from_any_start_and_after_saving(rng, tmp_path):
    days = pd.date_range("2020-03-01", "2024-12-31")
    is_thanksgiving = (days.month == 11) & (days.day_of_week == 3) & (days.day > 21) & (days.day < 29)
    truth = 100 + 10 * (days.day_of_week > 4) + 25 * np.cos(days.day_of_year.to_numpy() / 365.25 * 2 * np.pi)
    truth += 60 * (days.strftime("%m-%d") == "12-24") - 40 * is_thanksgiving
    y = pd.Series(truth + 2 * rng.normal(size=len(days)), days).iloc[:-100]
    ttalg.save(tmp_path / "file", TTForecaster().fit(y))
    forecaster = ttalg.load(tmp_path / "file")
    assert (forecaster.periods_, forecaster.period_) == ((7, 365.25), 365)
    for history in (y, y.iloc[-45:]):
        np.testing.assert_allclose(forecaster.forecast(history, 100), truth[-100:], atol=4)
    with pytest.warns(DataWarning, match="no dates|outliers") as caught:
        forecaster.forecast(y.to_numpy(), 3)
    assert "no dates" in str(caught[0].message)


@pytest.mark.parametrize("source", ["index", "setting", "values"])
def test_a_day_and_a_week(source, rng):
    truth = office_hours(np.arange(700))
    y = truth[:532] + 2 * rng.normal(size=532)
    if source == "index":
        y = pd.Series(y, pd.date_range("2024-04-01", periods=532, freq="h"))
    forecaster = TTForecaster(period=(168, 24) if source == "setting" else "auto").fit(y)
    assert forecaster.periods_ == (24, 168)
    assert rmse(forecaster.forecast(y, 168), truth[532:]) < 1.5
    assert rmse(forecaster.forecast(y[61:], 168), truth[532:]) < 1.5


@pytest.mark.parametrize("follows", ["wall clock", "elapsed time"])
def test_a_season_keeps_its_phase_through_daylight_saving(follows, rng):
    hours = pd.date_range("2022-10-24", periods=260, freq="h", tz="Europe/Rome")
    phases = hours.hour.to_numpy() if follows == "wall clock" else np.arange(260) % 24
    truth = office_hours(phases)
    y = pd.Series(truth + rng.normal(size=260), hours).iloc[:236]
    assert rmse(TTForecaster().fit(y).forecast(y, 24), truth[236:]) < 1


def test_a_weekday_keeps_its_effect_after_holidays(rng):
    days = pd.bdate_range("2023-01-02", periods=130).delete([17, 55, 88, 110])
    truth = 50 + 10.0 * (days.day_of_week == 4)
    y = pd.Series(truth + 0.5 * rng.normal(size=126), days).iloc[:116]
    np.testing.assert_allclose(TTForecaster().fit(y).forecast(y, 10), truth[116:], atol=1)


def test_a_sharp_peak_in_each_cycle_is_a_season_and_no_outlier(rng):
    truth = 10 + 8.0 * (np.arange(96) % 24 == 3)
    y = truth[:72] + 0.3 * rng.normal(size=72)
    np.testing.assert_allclose(TTForecaster().fit(y).forecast(y, 24), truth[72:], atol=1)


@pytest.mark.parametrize("memory", [[1], [1, -1], [1, -1.6, 0.9]], ids=["noise", "walk", "resonance"])
def test_noise_has_no_period(memory, rng):
    assert TTForecaster(2).fit(lfilter([1], memory, rng.normal(size=300))).periods_ == ()


@pytest.mark.parametrize("seed", SEEDS)
def test_rare_events_of_varying_size_are_kept_and_forecast_far_ahead(seed):
    rng = np.random.default_rng(seed)
    event = np.isin(np.arange(160), [22, 87, 155])
    y = (monthly_wave(160) + 2 * rng.normal(size=160))[:100]
    y[[22, 87]] += [100, 140]
    forecaster = TTForecaster().fit(y, event[:100])
    assert len(forecaster.outliers_) == 0
    np.testing.assert_allclose(
        forecaster.forecast(y, 60, event), (monthly_wave(160) + 120 * event)[100:], atol=12
    )


@pytest.mark.parametrize("horizon", [1, 3])
def test_inputs_act_at_the_target_and_at_the_delays_that_help(horizon, rng):
    inputs = rng.normal(size=(90, 2))
    truth = 50 + 2 * inputs[:, 1] - 3 * np.roll(inputs[:, 1], 4)
    y = truth[:80] + 0.3 * rng.normal(size=80)
    forecaster = TTForecaster(horizon=horizon).fit(y, inputs[:80])
    np.testing.assert_allclose(forecaster.forecast(y, 10, inputs), truth[80:], atol=0.6)
    components = forecaster.components(y, 10, inputs)
    assert np.ptp(components["input 0"]) < 0.5
    assert np.std((components["input 1"] - truth)[4:]) < 0.15


def test_explicit_lags_of_an_input_are_the_only_ones_read(rng):
    u = rng.normal(size=81)
    y = 50 + 3 * u[:80] + np.roll(u, 1)[:80] + 0.1 * rng.normal(size=80)
    forecaster = TTForecaster(exog_lags=[1]).fit(y, u[:80])
    assert forecaster.forecast(y, 1, u) == forecaster.forecast(y, 1, np.append(u[:80], 5))


@pytest.mark.parametrize("age", [2, 11, 50])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_level_shift_is_neither_a_season_nor_a_trend(age, seed):
    truth = monthly_wave(120) + 40 * (np.arange(120) >= 96 - age)
    y = truth[:96] + 2 * np.random.default_rng(seed).normal(size=96)
    assert rmse(TTForecaster().fit(y).forecast(y, 24), truth[96:]) < 3.5


def test_a_shift_after_the_fit_is_followed_and_predict_follows_one_within_it(rng):
    truth = monthly_wave(130) + 30 * (np.arange(130) >= 40) - 50 * (np.arange(130) >= 115)
    y = truth + rng.normal(size=130)
    forecaster = TTForecaster().fit(y[:100])
    assert rmse(forecaster.forecast(y[:120], 10), truth[120:]) < 2
    assert rmse(forecaster.predict(y)[45:115], truth[45:115]) < 2


def test_a_brief_dip_at_the_end_may_pass_as_an_earlier_one_did(rng):
    y = 100 + rng.normal(size=150)
    y[50:56] -= 15
    y[-3:] -= 15
    low, high = TTForecaster().fit(y).forecast_interval(y, 10)
    assert np.all((low < 85) & (high > 100))


@pytest.mark.parametrize("reading", [-9999, 0, 1e30])
def test_a_stuck_sensor_is_reported_and_leaves_the_interval_narrow(reading, rng):
    y = monthly_wave(100) + 0.5 * rng.normal(size=100)
    y[80:84] = reading
    with pytest.warns(DataWarning, match="outliers at 80, 81, 82, 83,"):
        forecaster = TTForecaster().fit(y)
    for limit in forecaster.forecast_interval(y, 12):
        np.testing.assert_allclose(limit, monthly_wave(112)[100:], atol=2.5)


@pytest.mark.parametrize("last", [70, 130, 1000])
def test_a_new_jump_in_the_last_value_is_reported_and_covered_until_the_next_value(last, rng):
    y = pd.Series(100 + rng.normal(size=62), pd.period_range("2020-01", periods=62, freq="M"))
    forecaster = TTForecaster().fit(y.iloc[:60])
    y.iloc[60] = last
    with pytest.warns(DataWarning, match="outliers at '2025-01'"):
        low, high = forecaster.forecast_interval(y.iloc[:61], 3)
    assert np.all((low < min(last, 100)) & (high > max(last, 100)))

    with pytest.warns(DataWarning, match="outliers at '2025-01'"):
        np.testing.assert_allclose(forecaster.forecast_interval(y, 1), 100, rtol=0.03)
    y.iloc[61] = last
    np.testing.assert_allclose(forecaster.forecast_interval(y, 1), last, rtol=0.05)


def test_a_regressor_set_by_hand_gets_outliers_and_seasons_as_they_are(rng):
    y = monthly_wave(80) + rng.normal(size=80)
    y[30] = 500
    forecaster = TTForecaster(2, regressor=LinearRegression(), changes=False).fit(y)
    by_hand = LinearRegression().fit(np.column_stack([y[:-2], y[1:-1]]), y[2:])
    np.testing.assert_allclose(forecaster.forecast(y, 1), by_hand.predict([y[-2:]]))


@pytest.mark.parametrize("noise", ["proportional", "counts"])
def test_intervals_follow_the_level_of_the_season(noise, rng):
    level = np.where(np.arange(252) % 7 == 6, 45, 3)
    y = rng.poisson(level) if noise == "counts" else level * np.exp(0.1 * rng.normal(size=252))
    low, high = TTForecaster(period=7).fit(y).forecast_interval(y, 7)
    assert (high - low)[6] > 2.5 * (high - low)[:6].max()


@pytest.mark.filterwarnings("ignore::ttalg.DataWarning")
def test_skewed_errors_give_an_asymmetric_interval(rng):
    y = rng.exponential(size=1500) - 5
    forecaster = TTForecaster().fit(y)
    mean = forecaster.forecast(y, 1)
    low, high = forecaster.forecast_interval(y, 1)
    assert high - mean > 1.5 * (mean - low)


@pytest.mark.parametrize("probability", [0.04, 0.3])
def test_intermittent_demand_gets_its_mean_rate_and_an_interval_from_zero(probability, rng, tmp_path):
    ratios = []
    for _ in range(8):
        y = (rng.random(120) < probability) * (1.0 + rng.poisson(4, 120))
        ttalg.save(tmp_path / "file", TTForecaster().fit(y))
        forecaster = ttalg.load(tmp_path / "file")
        ratios.append(forecaster.forecast(y, 12) / y.mean())
        low, high = forecaster.forecast_interval(y, 12, coverage=0.99)
        assert np.all((low == 0) & (high > 2))
    assert rmse(ratios, 1) < 0.25


def test_demand_that_ends_or_keeps_to_one_weekday_is_followed(rng):
    ended = np.append(rng.random(100) < 0.4, np.zeros(60))
    assert TTForecaster().fit(ended).forecast(ended, 1) < 0.05
    saturdays = (np.arange(210) % 7 == 5) * rng.poisson(1.5, 210)
    forecast = TTForecaster().fit(saturdays).forecast(saturdays, 7)
    np.testing.assert_allclose(forecast, [0, 0, 0, 0, 0, 1.5, 0], atol=0.5)


@pytest.mark.parametrize("last_factor", [0, 3])
def test_the_season_of_intermittent_demand_scales_with_its_rate(last_factor, rng):
    t = np.arange(707)
    rate = np.where(t % 7 == 5, 1.5, 0.1) * np.where(t < 500, 1, last_factor)
    y = rng.poisson(rate[:700])
    forecaster = TTForecaster(period=7).fit(y)
    forecast = forecaster.forecast(y, 7)
    np.testing.assert_allclose(forecast, rate[700:], rtol=0.3, atol=0.1)
    components = forecaster.components(y, 7)
    np.testing.assert_allclose(sum(components.values())[700:], forecast)
    np.testing.assert_allclose(components["level"][700:], forecast.mean())


def test_multiplicative_components_add_up_to_the_forecast(rng):
    y = 1.02 ** np.arange(96) * monthly_wave(96) * np.exp(0.01 * rng.normal(size=96))
    forecaster = TTForecaster().fit(y)
    components = forecaster.components(y, 12)
    np.testing.assert_allclose(sum(components.values()), np.append(y, forecaster.forecast(y, 12)), rtol=0.04)
    np.testing.assert_allclose(components["level"][:96], 100 * 1.02 ** np.arange(96), rtol=0.03)


@pytest.mark.parametrize("marked", [slice(150, None), slice(198, 200)])
def test_an_input_that_first_moves_late_does_not_widen_the_interval(marked, rng):
    event = np.zeros(224)
    event[marked] = 1
    y = (monthly_wave(224) + 60 * event + rng.normal(size=224))[:200]
    low, high = TTForecaster().fit(y, event[:200]).forecast_interval(y, 24, event)
    noise_width = 2 * 1.645
    assert np.all((high - low > 0.7 * noise_width) & (high - low < 1.5 * noise_width))


@pytest.mark.parametrize("closure", ["sundays", "dates", "input"])
def test_effects_grow_with_a_series_that_is_zero_while_closed(closure, rng, tmp_path):
    days = pd.date_range("2021-01-01", "2024-01-09")
    is_closed = {
        "sundays": days.day_of_week == 6,
        "dates": days.strftime("%m-%d").isin(["12-25", "01-01"]),
        "input": rng.random(len(days)) < 0.05,
    }[closure]
    exog = pd.Series(is_closed, days) if closure == "input" else None
    truth = np.exp(np.arange(len(days)) / 500) * (100 + 40 * (days.day_of_week == 5)) * ~is_closed
    y = pd.Series(truth * (1 + 0.02 * rng.normal(size=len(days))), days).iloc[:-30]
    ttalg.save(tmp_path / "file", TTForecaster().fit(y, exog))
    forecaster = ttalg.load(tmp_path / "file")
    forecast = forecaster.forecast(y, 30, exog)
    np.testing.assert_allclose(forecast, truth[-30:], rtol=0.03, atol=1e-9)
    np.testing.assert_allclose(forecaster.predict(y, exog)[-400:], truth[-430:-30], rtol=0.05, atol=1e-9)
    total = sum(forecaster.components(y, 30, exog).values())
    np.testing.assert_allclose(total, truth, rtol=0.05, atol=1e-9)

    y.iloc[np.flatnonzero(is_closed[:-30])[-1]] = 500
    with pytest.warns(DataWarning, match="outliers"):
        np.testing.assert_allclose(forecaster.forecast(y, 30, exog), truth[-30:], rtol=0.03, atol=1e-9)
