"""The default fit under other losses than the squared error."""

import dask.array as da
import numpy as np
import pytest
from scipy import special
from sklearn.metrics import mean_pinball_loss

import ttalg
from regression_cases import rmse
from ttalg import TTRegressor
from ttalg.losses import LINKS, Quantile, Tweedie

X, NEW = np.split(np.random.default_rng(0).uniform(-1, 1, (2300, 3)), [300])


def truth(X):
    return np.sin(3 * X[:, 0]) + X[:, 1] ** 2


@pytest.mark.parametrize("size", [0, 3, 1e3, 1e30], ids=["within the range", "near", "far", "absurd"])
def test_outliers_hardly_move_a_huber_fit_or_its_features(size, rng):
    y = truth(X) + 0.01 * rng.normal(size=len(X))
    y[::20] = size + rng.uniform(-1, 2, len(X) // 20)
    errors = TTRegressor(loss="huber").fit(X, y).predict(NEW) - truth(NEW)
    assert np.median(abs(errors)) < 0.005  # Half of the noise, where a clean fit has a quarter.


@pytest.mark.parametrize(
    "target", [np.round, lambda y: np.maximum(y - 1.1, 0)], ids=["few values", "mostly 0"]
)
def test_huber_tells_outliers_from_a_target_that_repeats_its_values(target, rng):
    y = target(truth(X))
    y[::30] = rng.normal(0, 1e4, len(X) // 30)
    assert TTRegressor(loss="huber").fit(X, y).score(NEW, target(truth(NEW))) > 0.8


def test_a_quantile_is_close_to_the_true_one(rng):
    y, new = (truth(each) + 0.1 * rng.normal(size=len(each)) for each in (X, NEW))
    found, best = (
        TTRegressor(loss=Quantile(0.9)).fit(X, y).predict(NEW),
        truth(NEW) + 0.1 * special.ndtri(0.9),
    )
    assert mean_pinball_loss(new, found, alpha=0.9) < 1.2 * mean_pinball_loss(new, best, alpha=0.9)


@pytest.mark.parametrize("level", [0.1, 0.9])
def test_a_quantile_holds_its_level_on_new_rows_where_the_fit_follows_its_own_closely(level, rng):
    table = rng.uniform(-1, 1, (2300, 3))
    y = np.abs(table[:, 0] + table[:, 1] * table[:, 2]) + 0.001 * rng.normal(size=len(table))
    reg = TTRegressor(loss=Quantile(level)).fit(table[:300], y[:300], X_val=table[-100:], y_val=y[-100:])
    own, new = np.split(reg.predict(table), [300])
    assert np.mean(y[300:] < new) == pytest.approx(level, abs=0.06)
    assert reg.history_[-1].train_error == pytest.approx(mean_pinball_loss(y[:300], own, alpha=level))
    held_out = mean_pinball_loss(y[-100:], new[-100:], alpha=level)
    assert reg.history_[-1].validation_error == pytest.approx(held_out)


def test_a_quantile_of_two_values_may_be_the_rarer_one():
    y = (np.arange(30) % 3 == 0) * 5.0
    reg = TTRegressor(loss=Quantile(0.8)).fit(np.zeros((30, 1)), y)
    assert reg.predict([[0]]) == pytest.approx(5, abs=0.01)


@pytest.mark.parametrize("loss", ["huber", Quantile(0.9)], ids=str)
def test_a_target_without_noise_is_fitted_closely(loss):
    assert TTRegressor(loss=loss).fit(X, X[:, 0] * X[:, 1]).score(NEW, NEW[:, 0] * NEW[:, 1]) > 0.9999
    assert TTRegressor(loss=loss).fit(X, np.full(len(X), 1e-3)).predict(NEW) == pytest.approx(1e-3)


@pytest.mark.parametrize(
    ("loss", "draw"),
    [
        ("poisson", lambda rng, mean: rng.poisson(mean / 10) * 10.0),
        ("poisson", lambda rng, mean: rng.poisson(mean * rng.gamma(0.7, 1 / 0.7, len(mean)))),
        ("gamma", lambda rng, mean: 1.0 * rng.exponential(mean)),
        (Tweedie(1.5), lambda rng, mean: rng.gamma(rng.poisson(mean**0.5), mean**0.5)),
    ],
    ids=["mostly 0", "overdispersed", "gamma", "claims"],
)
def test_noisy_counts_and_amounts_give_most_of_their_mean(loss, draw, rng):
    y, mean = draw(rng, np.exp(1.5 * truth(X))), np.exp(1.5 * truth(NEW))
    found = TTRegressor(loss=loss).fit(X, y).predict(NEW)
    assert special.kl_div(mean, found).mean() < special.kl_div(mean, y.mean()).mean() / 3


def test_a_single_event_leaves_a_low_rate_everywhere():
    rates = TTRegressor(loss="poisson").fit(X, np.arange(len(X)) == 7).predict(NEW) * len(X)
    assert np.quantile(rates, 0.1) > 0.1
    assert rates.mean() < 2


def test_a_pure_product_gets_its_own_intercept(rng):
    counts = rng.poisson(np.exp(3 + 3 * X[:, 0] * X[:, 1]))
    scores = np.log(TTRegressor(loss="poisson").fit(X, counts).predict(NEW))
    assert rmse(scores, 3 + 3 * NEW[:, 0] * NEW[:, 1]) < 0.06


def test_a_mean_without_noise_is_found_over_many_decades():
    found = TTRegressor(loss="gamma").fit(X, np.exp(5 * truth(X))).predict(NEW)
    assert np.median(np.abs(np.log(found) - 5 * truth(NEW))) < 0.005


def test_the_units_of_counts_and_of_their_weights_do_not_matter(rng):
    y, weights = rng.poisson(np.exp(truth(X))), rng.uniform(0.5, 2, len(X))
    first, second = (
        TTRegressor(loss="poisson").fit(X, y * k, weights / k**2).predict(NEW) / k for k in (1, 1e6)
    )
    np.testing.assert_allclose(first, second, rtol=1e-3)


@pytest.mark.parametrize("loss", ["poisson", "gamma", "huber", Tweedie(1.5), Quantile(0.7)], ids=str)
def test_every_solver_and_dask_give_the_same_default_fit(loss, rng):
    table = X[:150, :2]
    y = np.exp(truth(table)) * rng.gamma(30, 1 / 30, len(table))
    reg = TTRegressor(loss=loss).fit(table, y)
    expected, forward = reg.predict(table), LINKS[reg.model_.link].forward
    fits = [TTRegressor(loss=loss, solver=name).fit(table, y) for name in ttalg.available_solvers()]
    for fit in *fits, TTRegressor(loss=loss).fit(da.from_array(table, (80, 2)), y):
        assert rmse(forward(fit.predict(table)), forward(expected)) < 0.05 * forward(expected).std()


def test_a_target_outside_the_domain_is_refused_before_features_are_learned():
    with pytest.raises(ValueError, match='"poisson" needs every target'):
        TTRegressor(loss="poisson").fit(X, truth(X))


def test_a_quantile_follows_a_spread_that_only_an_interaction_sets(rng):
    table = rng.choice([-1.0, 1.0], (700, 2))
    spread = np.where(table[:, 0] == table[:, 1], 1, 6)
    found = TTRegressor(loss=Quantile(0.85)).fit(table, spread * rng.normal(size=700)).predict(table)
    assert np.abs(found / spread - special.ndtri(0.85)).max() < 0.5
