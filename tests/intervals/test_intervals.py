import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import ttalg
from ttalg import TTRegressor
from ttalg.auto.interactions.kernel import learn_hyperparameters
from ttalg.features import Legendre
from ttalg.intervals.calibration import _quantiles
from ttalg.model.intervals import LOG_ODDS


def regressor(**settings):
    return TTRegressor(Legendre(3), 2, 1e-3, **{"intervals": True, "random_state": 0} | settings)


def noisy_table(n, seed):
    """The noise grows with a column that has no effect on the mean, is tripled in Bath, and leans upwards."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.random(n), "b": rng.random(n), "town": rng.choice(["Ayr", "Bath"], n)})
    size = 0.05 * np.exp(1.5 * X.b) * np.where(X.town == "Bath", 3, 1)
    return X, 4 * X.a**2 + size * (rng.exponential(size=n) - 1), size


@pytest.fixture(scope="module")
def fitted():
    return regressor().fit(*noisy_table(3000, 0)[:2])


@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.99])
def test_intervals_cover_the_quiet_rows_and_the_noisy(fitted, coverage):
    X, y, size = noisy_table(8000, 1)
    low, high = fitted.predict_interval(X, coverage)
    inside = (low <= y) & (y <= high)
    for rows in size < size.median(), size > size.median():
        assert inside[rows].mean() == pytest.approx(coverage, abs=0.1 * (1 - coverage) + 0.01)


def test_they_follow_the_size_and_the_lean_of_the_noise(fitted):
    X, _, size = noisy_table(500, 1)
    (predictions, deviations), (low, high) = fitted.predict(X, return_std=True), fitted.predict_interval(X)
    np.testing.assert_array_equal(predictions, fitted.predict(X))
    assert np.abs(np.log(deviations / size)).mean() < 0.1
    ends = stats.expon.ppf([0.05, 0.95]) - 1
    np.testing.assert_allclose(np.median((np.c_[low, high].T - predictions) / size.values, 1), ends, rtol=0.1)


def test_they_widen_away_from_the_data_and_in_a_hole(rng):
    x = np.r_[rng.uniform(0, 1, 150), rng.uniform(2, 3, 150)]
    reg = regressor().fit(x[:, None], x + 0.05 * rng.normal(size=300))
    inside, hole, near, far = reg.predict([[0.5], [1.5], [4], [9]], return_std=True)[1]
    assert inside == pytest.approx(0.05, rel=0.2)
    assert 2 * inside < hole < near < far


def test_a_few_outliers_do_not_hide_the_space_around_the_data(rng):
    X = np.vstack([rng.random((40, 2)), [[30, 0.2], [31, 0.7], [35, 0.4]]])
    reg = regressor().fit(X, X.sum(axis=1) + 0.05 * rng.normal(size=43))
    inside, between = reg.predict([[0.5, 0.5], [10, 0.5]], return_std=True)[1]
    assert between > 10 * inside


@pytest.mark.parametrize("kind", ["long tail", "recurring value"])
def test_they_stay_narrow_where_rows_are_sparse_or_far_but_usual(kind, rng):
    x = rng.lognormal(size=1000) if kind == "long tail" else rng.choice([0, 1, 2, 3, 4, 5, 100.0], 1000)
    reg = regressor().fit(x[:, None], x + 0.05 * rng.normal(size=1000))
    assert reg.predict(np.sort(x)[-20:-1, None], return_std=True)[1].max() < 0.1


def test_a_fit_that_follows_its_rows_too_closely_is_not_trusted(rng):
    X = rng.uniform(-1, 1, (2200, 3))
    y = X[:, 0] + rng.normal(size=2200)
    reg = TTRegressor(Legendre(5), 4, 1e-2, intervals=True, random_state=0).fit(X[:200], y[:200])
    low, high = reg.predict_interval(X[200:])
    assert np.mean((low <= y[200:]) & (y[200:] <= high)) > 0.85


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_they_stay_inside_the_domain_of_the_loss(loss, rng):
    X = rng.random((6000, 1))
    mean = np.exp(5 * X[:, 0] - 2)
    y = rng.poisson(mean) if loss == "poisson" else rng.gamma(2, mean / 2)
    reg = regressor(loss=loss).fit(X[:3000], y[:3000])
    low, high = reg.predict_interval(X[3000:])
    assert 0.87 < np.mean((low <= y[3000:]) & (y[3000:] <= high)) < 0.93
    assert reg.predict_interval(X, 0.9999)[0].min() == reg.model_.domain[0]


def test_a_constant_target_has_no_width():
    X = np.c_[np.arange(12.0), np.full(12, np.nan)]
    np.testing.assert_allclose(regressor().fit(X, np.full(12, 3.0)).predict_interval(X), 3)


def test_quantiles_of_few_values_are_right_on_average(rng):
    below = [stats.norm.cdf(_quantiles(rng.normal(size=20), np.ones(20))) for _ in range(400)]
    np.testing.assert_allclose(np.mean(below, axis=0), special.expit(LOG_ODDS), atol=0.015)


def test_intervals_are_saved_and_counted_and_change_no_prediction(fitted, tmp_path):
    X, y, _ = noisy_table(3000, 0)
    ttalg.save(tmp_path / "model.npz", fitted.model_)
    loaded, plain = ttalg.load(tmp_path / "model.npz"), regressor(intervals=False).fit(X, y)
    np.testing.assert_array_equal(loaded.predict_interval(X), fitted.predict_interval(X))
    np.testing.assert_array_equal(plain.predict(X), fitted.predict(X))
    assert 0 < loaded.n_parameters - plain.model_.n_parameters < 300
    with pytest.raises(ValueError, match="intervals=True"):
        plain.predict(X, return_std=True)
    with pytest.raises(ValueError, match="coverage must be a share"):
        fitted.predict_interval(X, 90)


def test_rows_that_belong_together_are_held_out_together(rng):
    X = rng.uniform(-1, 1, (2300, 3))
    y = X[:, 0] + rng.normal(size=2300)
    copies = rng.permutation(np.tile(np.arange(300), 4))
    reg = TTRegressor(Legendre(5), 4, 1e-2, intervals=True, random_state=0).fit(X[copies], y[copies])
    low, high = reg.predict_interval(X[300:])
    assert np.mean((low <= y[300:]) & (y[300:] <= high)) > 0.85


@pytest.mark.parametrize("budget", [130, 200, 400])
def test_intervals_share_the_budget(budget):
    X, y, _ = noisy_table(300, 0)
    reg = TTRegressor(intervals=True, max_parameters=budget).fit(X, np.c_[y, -y])
    assert reg.model_.n_parameters <= budget
    X, y, _ = noisy_table(2000, 1)
    low, high = reg.predict_interval(X)
    assert np.mean((low[:, 0] <= y) & (y <= high[:, 0])) == pytest.approx(0.9, abs=0.05)


def test_a_budget_too_low_for_intervals_is_refused_with_one_that_is_enough():
    X, y, _ = noisy_table(50, 0)
    with pytest.raises(ValueError, match="max_parameters=40 is too low") as refusal:
        TTRegressor(intervals=True, max_parameters=40).fit(X, y)
    enough = int(str(refusal.value).split()[-2])
    assert TTRegressor(intervals=True, max_parameters=enough).fit(X, y).model_.n_parameters == enough


def test_several_targets_on_dask(rng):
    X = rng.random((200, 2))
    y = X + [0.01, 1] * rng.normal(size=(200, 2))
    lazy = da.from_array(X, (120, 2))
    reg = regressor(max_sweeps=1).fit(lazy, y)
    low, high = da.compute(*reg.predict_interval(lazy))
    np.testing.assert_allclose([low, high], reg.predict_interval(X))
    np.testing.assert_allclose(np.median(high - low, axis=0), [0.033, 3.3], rtol=0.3)


@pytest.mark.parametrize("kind", ["flag", "code", "category"])
def test_they_widen_for_a_rare_noisy_group(kind, rng):
    is_noisy = np.arange(3000) % 70 == 0
    labels = np.where(is_noisy, 99, rng.integers(40, size=3000))
    columns = {"flag": is_noisy, "code": labels, "category": pd.Categorical(labels)}
    X = pd.DataFrame({"x": rng.random(3000), "group": columns[kind]})
    reg = regressor().fit(X, X.x + np.where(is_noisy, 2, 0.2) * rng.normal(size=3000))
    _, deviations = reg.predict(X, return_std=True)
    assert deviations[is_noisy].mean() > 1.3
    assert deviations[~is_noisy].mean() == pytest.approx(0.2, rel=0.15)


@pytest.mark.parametrize("loss", ["squared_error", ttalg.losses.Tweedie(1.5)], ids=str)
def test_they_hold_zero_where_zeros_are_likely_and_only_there(loss, rng):
    X = rng.random((3000, 1))
    probability = np.clip(0.8 - 1.6 * X[:, 0], 0, 1)
    y = (rng.random(3000) > probability) * rng.gamma(30, 1 + X[:, 0])
    low, _ = regressor(loss=loss).fit(X, y).predict_interval(X)
    assert (low[probability > 0.15] == 0).all()
    assert (low[X[:, 0] > 0.8] > 0).all()


def test_the_calibration_rows_choose_nothing(rng, monkeypatch):
    seen = []

    def spy(table, *arguments):
        seen.append(len(table.X))
        return learn_hyperparameters(table, *arguments)

    monkeypatch.setattr("ttalg.auto.interactions.kernel.learn_hyperparameters", spy)
    X = rng.random((1200, 1))
    reg = TTRegressor(intervals=True).fit(X, X[:, 0] + rng.normal(size=1200))
    n_calibration_rows = reg.report_[-2].choices["rows"]
    assert seen == [1200, 1200 - n_calibration_rows]
