import pickle

import numpy as np
import pytest
from scipy.signal import lfilter
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

from ttalg import TTForecaster, TTRegressor
from ttalg.datasets import mackey_glass
from ttalg.features import Legendre


def rms(values):
    return np.sqrt(np.mean(values**2))


def quadratic():
    """A regressor that fits in milliseconds."""
    return TTRegressor(Legendre(3), 3, 1e-9, max_sweeps=50, random_state=0)


@pytest.fixture
def driven(rng):
    """y[t] = 0.5 y[t-1] + u[t-1] v[t-2], with the two inputs."""
    inputs = rng.uniform(-1, 1, (300, 2))
    return lfilter([1], [1, -0.5], np.roll(inputs[:, 0], 1) * np.roll(inputs[:, 1], 2)), inputs


def test_lags_are_counted_from_the_latest_known_value(rng):
    y, u = rng.standard_normal((2, 200))
    t = np.arange(6, 200)
    table = np.column_stack([y[t - 6], y[t - 3], u[t], u[t - 4]])
    forecaster = TTForecaster([4, 1], [-2, 2], horizon=3, regressor=LinearRegression()).fit(y, u)
    predicted, by_hand = forecaster.predict(y, u), LinearRegression().fit(table, y[t])
    assert np.isnan(predicted[:6]).all()
    np.testing.assert_allclose(predicted[6:], by_hand.predict(table))
    np.testing.assert_allclose(forecaster.regressor_.coef_, by_hand.coef_)


@pytest.mark.parametrize("exog_lags", [2, {0: [1], 1: [2]}])
def test_a_free_run_follows_a_system_with_two_inputs(driven, exog_lags):
    y, inputs = driven
    maps = TTRegressor(Legendre(2, domain=(-3, 3)), 4, 1e-12, random_state=0)
    forecaster = TTForecaster(1, exog_lags, regressor=maps).fit(y[:200], inputs[:200])
    np.testing.assert_allclose(forecaster.forecast(y[:200], 100, inputs), y[200:], atol=1e-5)


def test_inputs_alone_can_make_the_model(rng):
    u = rng.uniform(-1, 1, 100)
    y = np.roll(u, 2) ** 2
    forecaster = TTForecaster((), 2, regressor=quadratic()).fit(y, u)
    np.testing.assert_allclose(forecaster.forecast(y[:50], 50, u), y[50:], atol=1e-5)


@pytest.mark.parametrize(("horizon", "lags"), [(1, [1, 2]), (4, [1, 3]), (2, [3, 5])])
@pytest.mark.parametrize("changes", [False, True])
def test_a_free_run_is_predict_on_its_own_output(horizon, lags, changes):
    y = lfilter([1], [1, -0.8], np.random.default_rng(0).standard_normal(300))
    forecaster = TTForecaster(lags, horizon=horizon, regressor=LinearRegression(), changes=changes).fit(y)
    run = forecaster.forecast(y, 11)
    np.testing.assert_allclose(forecaster.predict(np.append(y, run))[300:], run)


@pytest.mark.parametrize("changes", [False, True])
def test_changing_the_future_changes_no_earlier_prediction(driven, changes):
    y, inputs = driven
    forecaster = TTForecaster(2, 2, 3, quadratic(), changes=changes, linear=True).fit(y[:200], inputs[:200])
    other_y, other_inputs = y.copy(), inputs.copy()
    other_y[250:], other_inputs[250:] = 1e3, -1e3
    before, after = forecaster.predict(y, inputs), forecaster.predict(other_y, other_inputs)
    np.testing.assert_array_equal(before[:253], after[:253])
    assert before[253] != after[253]
    runs = [forecaster.forecast(y[:200], 100, u) for u in (inputs, other_inputs)]
    np.testing.assert_array_equal(runs[0][:53], runs[1][:53])


def test_the_backtest_scores_only_rows_after_those_that_it_fitted(rng):
    scored = []

    class Witness(RegressorMixin, BaseEstimator):
        def fit(self, X, y):
            self.latest_ = X[:, -1].max()
            return self

        def predict(self, X):
            if self.latest_ < 294:  # Otherwise this is the final fit, which is run but not scored.
                scored.append(X[:, -1].min() - self.latest_)
            return np.zeros(len(X))

    TTForecaster(2, 1, 5, Witness()).fit(rng.standard_normal(300).cumsum(), exog=np.arange(300))
    assert min(scored) == 1


def test_the_regressor_is_cloned_and_holds_out_its_last_rows(driven):
    pipeline = make_pipeline(quadratic())
    assert TTForecaster(2, regressor=pipeline).fit(driven[0]).regressor_[0].shuffle is False
    assert pipeline[0].shuffle
    assert not hasattr(pipeline[0], "model_")


def test_the_defaults_predict_mackey_glass():
    y = mackey_glass(600, discard=100)
    forecaster = TTForecaster([1, 7, 13, 19], horizon=6).fit(y[:300])
    assert not forecaster.changes_
    assert rms((forecaster.predict(y) - y)[300:]) < 0.005


@pytest.mark.parametrize("changes", ["auto", False])
@pytest.mark.parametrize("lags", [4, 7])
def test_exactly_dependent_lags_of_a_clean_series_are_continued_exactly(lags, changes):
    y = 0.1 * np.arange(130) + np.sin(np.arange(130) / 2)
    forecaster = TTForecaster(lags, regressor=quadratic(), changes=changes, linear=True).fit(y[:100])
    np.testing.assert_allclose(forecaster.forecast(y[:100], 30), y[100:], atol=1e-6)


def test_a_regressor_that_cannot_extrapolate_gets_the_changes_of_a_random_walk(rng):
    forecaster = TTForecaster(2, regressor=KNeighborsRegressor(20))
    assert sum(forecaster.fit(walk).changes_ for walk in rng.normal(size=(10, 200)).cumsum(axis=1)) >= 9


def test_a_slow_response_that_no_line_explains_is_modelled_by_levels(rng):
    u = np.repeat(rng.uniform(-1, 1, 40), 15)
    y = lfilter([0, 1], [1, -0.97], u**2) + 0.02 * rng.standard_normal(600)
    regressor = TTRegressor([Legendre(2, domain=(0, 30)), Legendre(3)], 2, 1e-9, random_state=0)
    forecaster = TTForecaster(1, 1, regressor=regressor).fit(y[:500], u[:500])
    assert rms(forecaster.forecast(y[:500], 100, u) - y[500:]) < 0.1


@pytest.mark.parametrize(("scale", "shift"), [(1e-150, 0), (1e150, 0), (1, 1e7)])
@pytest.mark.parametrize("trend", [0, 0.1])
def test_units_do_not_matter(scale, shift, trend):
    y = mackey_glass(200, step=3, discard=30, noise=0.01, rng=0) + trend * np.arange(200)
    forecaster = TTForecaster(3, regressor=TTRegressor(Legendre(3), 3, 0.1, random_state=0), linear=True)
    expected = forecaster.fit(y).forecast(y, 5)
    moved = y * scale + shift
    np.testing.assert_allclose(
        (forecaster.fit(moved).forecast(moved, 5) - shift) / scale, expected, rtol=1e-4
    )


@pytest.mark.parametrize(("y", "following"), [([7] * 30, [7, 7]), (range(14), [14, 15])])
def test_the_plainest_series(y, following):
    np.testing.assert_allclose(TTForecaster(2).fit(list(y)).forecast(list(y), 2), following)


def test_the_fewest_rows_at_a_long_horizon(rng):
    y = rng.standard_normal(51).cumsum()
    run = TTForecaster(2, horizon=40).fit(y).forecast(y, 40)
    assert np.abs(run - y.mean()).max() < 2 * np.ptp(y)


@pytest.mark.parametrize("changes", [False, True])
def test_an_unstable_direct_model_gives_way_to_single_steps_in_a_free_run(changes):
    y = 100 + np.arange(144) + 20 * np.sin(np.arange(144) * np.pi / 6)
    noisy = y + 1e-3 * np.random.default_rng(0).standard_normal(144)
    forecaster = TTForecaster(3, horizon=2, regressor=LinearRegression(), changes=changes).fit(noisy[:120])
    assert rms(forecaster.predict(noisy)[120:] - y[120:]) < 0.1
    run = forecaster.forecast(noisy[:120], 24)
    assert rms(run - y[120:]) < 0.1
    np.testing.assert_allclose(run[:2], forecaster.predict(noisy)[120:122], rtol=1e-12)


@pytest.mark.parametrize(("final_slope", "used"), [(0.6, 0.6), (3, 0.5)])
def test_a_final_fit_that_runs_away_gives_way_to_the_tested_one(rng, final_slope, used):
    class Slope(RegressorMixin, BaseEstimator):
        def fit(self, X, y):
            self.slope_ = final_slope if len(X) == 199 else 0.5
            return self

        def predict(self, X):
            return self.slope_ * X[:, 0]

    y = lfilter([1], [1, -0.5], rng.standard_normal(200))
    run = TTForecaster(1, regressor=Slope(), changes=False).fit(y).forecast(y, 3)
    np.testing.assert_allclose(run, y[-1] * used ** np.arange(1, 4))


def test_a_free_run_follows_an_input_past_its_training_range(rng):
    u = np.append(rng.uniform(-1, 1, 100), [10, -10, 0])
    forecaster = TTForecaster(1, [0], regressor=LinearRegression()).fit(50 + 3 * u[:100], u[:100])
    np.testing.assert_allclose(forecaster.forecast(50 + 3 * u[:100], 3, u), [80, 20, 50])


def test_a_lag_model_bridges_gaps_with_its_own_predictions(rng):
    u = rng.standard_normal(120)
    y = lfilter([0, 1], [1, -0.5], u)
    holed_y, holed_u = y.copy(), u.copy()
    holed_y[[30, 31, 32, 90]] = holed_u[60] = np.nan
    forecaster = TTForecaster([1, 5], 1, regressor=LinearRegression()).fit(holed_y, holed_u)
    expected = np.append([np.nan] * 5, y[5:])
    expected[61] += u[59] - u[60]  # The input holds its last value.
    for series in (holed_y, np.ma.array(y + np.isnan(holed_y), mask=np.isnan(holed_y))):
        np.testing.assert_allclose(forecaster.predict(series, holed_u), expected, atol=1e-9)
    np.testing.assert_allclose(forecaster.forecast(holed_y[:33], 5, u[:38]), y[33:38], atol=1e-9)
    with pytest.raises(ValueError, match="Column 0 of exog has only missing values"):
        forecaster.forecast(y[:50], 5, np.append(u[:50], [np.nan] * 5))


WAVE = np.sin(np.arange(50.0))


@pytest.mark.parametrize(
    ("settings", "data", "cause"),
    [
        ({"lags": 45}, [WAVE], "too short: it has 50 values.*at least 55"),
        ({"lags": 10**12}, [WAVE], "too short: it has 50 values, and lags reach 1,000,000,000,000"),
        ({"lags": range(10**30, 0, -1)}, [WAVE], "too short"),
        ({"exog_lags": 10**12}, [WAVE, WAVE], "too short.*exog_lags reach"),
        ({"horizon": 10**30}, [WAVE], "too short"),
        ({}, [np.where(np.arange(50) % 6, np.nan, WAVE)], "missing values"),
        ({"lags": "auto"}, [WAVE[:4]], "a forecast needs 5"),
        ({"period": 0}, [WAVE], "period must be"),
        ({"period": (7, 1.5)}, [WAVE], "period must be"),
        ({"period": "weekly"}, [WAVE], "period must be"),
        ({"bounds": (1, 0)}, [WAVE], "bounds must be"),
        ({"bounds": "positive"}, [WAVE], "bounds must be"),
        ({"exog_lags": 1}, [WAVE, WAVE * np.nan], "Column 0 of exog has no values"),
        ({}, [np.append(WAVE, np.inf)], "infinity, in row 50"),
        ({}, [np.ones((50, 2))], "one series"),
        ({}, [3.0], "must have shape"),
        ({}, [["a"] * 50], "must hold a number"),
        ({}, [WAVE + 1j], "Complex"),
        ({"lags": [0, 1]}, [WAVE], "lags must be an integer of at least 1, not 0"),
        ({"lags": [1, 1]}, [WAVE], "twice"),
        ({"lags": 1.5}, [WAVE], "lags must be an integer"),
        ({"lags": ()}, [WAVE], "nothing to predict from"),
        ({"horizon": 0}, [WAVE], "horizon"),
        ({"changes": "yes"}, [WAVE], "changes must be"),
        ({"lags": (), "exog_lags": 1, "changes": True}, [WAVE, WAVE], "at least one lag"),
        ({"exog_lags": 1}, [WAVE], "give both"),
        ({"exog_lags": ()}, [WAVE, WAVE], "give both"),
        ({"exog_lags": [-1]}, [WAVE, WAVE], "at least 0"),
        ({"exog_lags": {"rain": 1}}, [WAVE, WAVE], "keys"),
        ({"exog_lags": 1}, [WAVE, WAVE[1:]], "50 rows that go with y, and has 49"),
    ],
)
def test_fit_names_the_cause_of_a_refusal(settings, data, cause):
    with pytest.raises(ValueError, match=cause):
        TTForecaster(**{"lags": 2, **settings}).fit(*data)


def test_a_fitted_forecaster_names_the_cause_of_a_refusal(driven):
    y, inputs = driven
    forecaster = TTForecaster(3, 1, regressor=LinearRegression())
    with pytest.raises(NotFittedError):
        forecaster.predict(y, inputs)
    with pytest.raises(NotFittedError):
        _ = forecaster.periods_
    forecaster.fit(y, inputs)
    assert np.isnan(forecaster.predict(y[:2], inputs[:2])).all()
    for arguments, cause in [
        ((y[:2], 5, inputs[:7]), "too short"),
        ((y, 5, inputs), "5 for the steps ahead"),
        ((y[:10], 5, inputs), "5 for the steps ahead"),
        ((y, 5), "2 columns of exog"),
        ((y, 0, inputs), "steps"),
    ]:
        with pytest.raises(ValueError, match=cause):
            forecaster.forecast(*arguments)


def test_a_forecaster_survives_pickling_cloning_and_a_failed_fit(driven):
    y = driven[0]
    y.flags.writeable = False
    forecaster = TTForecaster(2, regressor=quadratic()).fit(y)
    expected = forecaster.forecast(y, 5)
    with pytest.raises(ValueError, match="too short"):
        forecaster.fit(y[:3])
    for twin in (forecaster, pickle.loads(pickle.dumps(forecaster)), clone(forecaster).fit(y)):
        np.testing.assert_array_equal(twin.forecast(y, 5), expected)


def test_the_defaults_continue_a_trend_with_seasons(rng):
    t = np.arange(400)
    y = 0.05 * t + np.sin(t * np.pi / 6) + 0.1 * rng.standard_normal(400)
    forecaster = TTForecaster(12).fit(y[:240])
    assert rms((forecaster.predict(y) - y)[240:]) < 0.14
    assert rms(forecaster.forecast(y[:240], 160) - y[240:]) < 0.5


def test_one_lag_is_enough_for_a_drift(rng):
    y = (1 + rng.standard_normal(400)).cumsum()
    assert TTForecaster(1).fit(y).forecast(y, 100)[-1] - y[-1] == pytest.approx(100, rel=0.15)


def test_a_fit_that_would_run_away_is_steadied(rng):
    # Only faint noise tells the lag of y from the lags of u, and least squares finds a pole at -1.7 in it.
    y = np.sin(np.arange(1000) / 3) + 1e-3 * rng.standard_normal(1000)
    y, u = y[1:], y[1:] + 2 * y[:-1] + 6e-4 * rng.standard_normal(999)
    assert LinearRegression().fit(np.column_stack([y[:-1], u[1:], u[:-1]]), y[1:]).coef_[0] < -1.5
    forecaster = TTForecaster(1, [0, 1], regressor=LinearRegression()).fit(y, u)
    assert rms(forecaster.forecast(y[:10], 989, u) - y[10:]) < 0.01
