"""The automatic features, rank and alpha."""

import itertools

import numpy as np
import pytest
from sklearn.datasets import load_diabetes
from sklearn.linear_model import RidgeCV

import ttalg
from ttalg import TensorTrain, TTModel, TTRegressor
from ttalg.features import Legendre


def rmse(reg, X, y):
    return np.sqrt(np.mean((reg.predict(X) - y) ** 2))


def simple(rng, rows, columns=3):
    X = rng.uniform(-1, 1, (rows, columns))
    return X, X[:, 0] + X[:, 1] * X[:, 2]


@pytest.mark.parametrize(("rows", "columns"), [(400, 20), (300, 100), (250, 300)])
def test_an_interaction_is_found_among_many_columns(rng, rows, columns):
    order = rng.permutation(columns)
    (X, y), (X_test, y_test) = simple(rng, rows, columns), simple(rng, 300, columns)
    assert TTRegressor(max_sweeps=5).fit(X[:, order], y).score(X_test[:, order], y_test) > 0.95


def test_idle_columns_do_not_pass_noise_off_as_signal(rng):
    X = np.c_[rng.integers(0, 5, 1000), rng.integers(0, 4, (1000, 12)), rng.random((1000, 12))]
    y = X[:, 0] ** 2 + rng.uniform(-2, 2, 1000)
    reg = TTRegressor().fit(X[:450], y[:450])
    noise = 4 / np.sqrt(12)
    assert reg.history_[-1].train_error > 0.7 * noise
    assert rmse(reg, X[450:], y[450:]) < 1.1 * noise


def test_many_rows_reveal_detail_that_a_sample_would_miss(rng):
    X = np.c_[rng.integers(0, 150, 3000), rng.random(3000)]
    y = rng.normal(size=150)[X[:, 0].astype(int)] + X[:, 1]
    assert rmse(TTRegressor().fit(X[:2500], y[:2500] + 0.2 * rng.normal(size=2500)), X[2500:], y[2500:]) < 0.2


@pytest.mark.parametrize(
    ("shift", "scale", "unit"), [(1e9, 1, 1), (0, 1e-6, 1), (0, 1e200, 1), (0, 1, [1e-200, 1e3, 1e200])]
)
def test_units_do_not_matter(rng, shift, scale, unit):
    X, y = simple(rng, 120)
    y += 0.1 * rng.normal(size=120)
    reg = TTRegressor().fit((X + 5) * unit, shift + scale * y)
    predictions = (reg.predict((X + 5) * unit) - shift) / scale
    np.testing.assert_allclose(predictions, TTRegressor().fit(X, y).predict(X), atol=1e-4)


def test_degenerate_tables_fit_well(rng):
    X, y = simple(rng, 100)
    flag = np.where(rng.random(100) < 0.5, 1.0, np.nan)
    wider = np.c_[X, X[:, 0], np.ones(100), np.full(100, np.nan), flag]
    for table, target in (wider, y + np.isnan(flag)), (X[:, :1], np.sin(3 * X[:, 0])):
        assert TTRegressor().fit(table[:80], target[:80]).score(table[80:], target[80:]) > 0.99
    np.testing.assert_allclose(TTRegressor().fit(X, np.full(100, 3.5)).predict(2 * X), 3.5)
    np.testing.assert_allclose(TTRegressor().fit(0 * X, y).predict(X), y.mean())


def test_twenty_rows_do_about_as_well_as_ridge(rng):
    ratios = []
    for _ in range(10):
        X = rng.normal(size=(220, 4))
        y = X @ rng.normal(size=4) + rng.normal(size=220)
        ours, ridge = (rmse(reg.fit(X[:20], y[:20]), X[20:], y[20:]) for reg in (TTRegressor(), RidgeCV()))
        ratios.append(ours / ridge)
    assert np.mean(ratios) < 1.15
    assert np.max(ratios) < 1.5


def test_diabetes_is_within_two_percent_of_ridge():
    X, y = load_diabetes(return_X_y=True)
    ours, ridge = (rmse(reg.fit(X[:300], y[:300]), X[300:], y[300:]) for reg in (TTRegressor(), RidgeCV()))
    assert ours < 1.02 * ridge


def test_a_trend_continues_and_then_levels_off(rng):
    X = rng.random((200, 2))
    reg = TTRegressor().fit(X, 2 * X[:, 0] + np.sin(3 * X[:, 1]) + 0.05 * rng.normal(size=200))
    end = X[:, 0].max()
    inside, outside, left, right, far, farther = reg.predict(
        [[x, 0] for x in (end - 1e-9, end + 1e-9, -1, 3, 5, 1e300)]
    )
    assert outside == pytest.approx(inside, abs=1e-7)
    assert (left, right) == pytest.approx((-2, 6), rel=0.1)
    assert far == farther == pytest.approx(2 * (1 + 4 * 0.9), rel=0.1)


@pytest.mark.parametrize("features", ["auto", Legendre(4)])
def test_copies_of_the_rows_change_nothing(rng, features):
    X, y = simple(rng, 40)
    y += 0.3 * rng.normal(size=40)
    once, thrice = (
        TTRegressor(features, random_state=0).fit(np.tile(X, (c, 1)), np.tile(y, c)) for c in (1, 3)
    )
    np.testing.assert_allclose(thrice.predict(X / 2), once.predict(X / 2), atol=0.01)


def test_equal_rows_that_meet_by_chance_all_count(rng):
    codes, effects = rng.integers(20, size=300), rng.normal(size=20)
    assert (
        rmse(TTRegressor().fit(codes.astype(str)[:, None], effects[codes]), codes[:, None], effects[codes])
        < 1e-3
    )


@pytest.mark.parametrize("mean", [0, 5, 1e4])
def test_learned_features_fit_without_an_intercept(rng, mean):
    X, y = simple(rng, 150)
    reg = TTRegressor(fit_intercept=False).fit(X[:100], y[:100] + mean)
    assert reg.model_.intercept == 0
    assert rmse(reg, X[100:], y[100:] + mean) < 0.05


def test_the_history_has_the_true_error_when_rows_have_gaps(rng):
    X, y = simple(rng, 150)
    X[::3, 0] = np.nan
    reg = TTRegressor().fit(X, y)
    assert reg.history_[-1].train_error == pytest.approx(rmse(reg, X, y))


@pytest.mark.parametrize("cell", [-9999, 1e150, np.finfo(float).min])
def test_one_huge_cell_leaves_the_other_rows_alone(rng, cell):
    X = rng.random((120, 2))
    y, X[0, 0] = X.sum(axis=1), cell
    assert TTRegressor().fit(X, y).score(X[1:], y[1:]) > 0.99


def test_a_target_in_the_difference_of_nearly_equal_columns_is_found(rng):
    X = rng.normal(size=(300, 4))
    y, X[:, 1] = X[:, 1] + 0.05 * rng.normal(size=300), X[:, 0] + 0.01 * X[:, 1]
    assert TTRegressor().fit(X[:120], y[:120]).score(X[120:], y[120:]) > 0.95


def test_rows_without_weight_have_no_influence(rng):
    X, y = simple(rng, 100)
    weights = np.r_[np.full(80, 1e3), np.zeros(20)]
    reg = TTRegressor().fit(X * np.where(weights, 1, 50)[:, None], np.where(weights, y, 1e3), weights)
    np.testing.assert_allclose(reg.predict(X), TTRegressor().fit(X[:80], y[:80]).predict(X), atol=1e-3)


@pytest.mark.parametrize("solver", ["als", "dmrg2", "gsvd"])
def test_any_settings_can_be_left_open(rng, solver):
    X, y = simple(rng, 400)
    noisy = y[:150] + 0.05 * rng.normal(size=150)
    for features, rank, alpha in itertools.product(("auto", Legendre(3)), ("auto", 3), ("auto", 0.01)):
        reg = TTRegressor(features, rank, alpha, solver=solver, random_state=0).fit(X[:150], noisy)
        assert rmse(reg, X[150:], y[150:]) < 0.05, (features, rank, alpha)
        assert rank == "auto" or max(reg.model_.weights.ranks) <= rank
        assert alpha in ("auto", reg.history_[-1].alpha)


def test_learned_features_take_a_roughness_penalty(rng):
    X, y = simple(rng, 300)
    reg = TTRegressor(penalty=ttalg.Roughness(2)).fit(X[:200], y[:200] + 0.05 * rng.normal(size=200))
    assert rmse(reg, X[200:], y[200:]) < 0.05


@pytest.mark.parametrize(
    ("solver", "rank", "error"), [("als", 3, 1e-10), ("als", "auto", 1e-10), ("dmrg2", 6, 1e-8)]
)
def test_alpha_falls_away_without_noise(rng, solver, rank, error):
    basis, X = Legendre(3, domain=(-1, 1)), rng.uniform(-1, 1, (1200, 4))
    y = TTModel(TensorTrain.random((3,) * 4, 3, rng=rng), [basis] * 4, [np.zeros(3)] * 4)(X)
    reg = TTRegressor(basis, rank, solver=solver, fit_intercept=False).fit(X[:1000], y[:1000])
    assert rmse(reg, X[1000:], y[1000:]) < error * y.std()


@pytest.mark.parametrize("features", ["auto", Legendre(5)])
def test_pure_noise_is_not_fitted(rng, features):
    X = rng.random((600, 4))
    assert rmse(TTRegressor(features).fit(X[:300], rng.normal(size=300)), X[300:], 0) < 0.2


def test_without_shuffling_the_last_rows_choose_alpha(rng):
    x = rng.uniform(-1, 1, (200, 1))
    y = np.where(np.arange(200) < 160, x[:, 0], -x[:, 0])
    spread, last = (TTRegressor(Legendre(2), 1, shuffle=flag).fit(x, y) for flag in (True, False))
    assert last.history_[-1].alpha > 1000 * spread.history_[-1].alpha


@pytest.mark.parametrize("seed", range(3))
def test_alpha_falls_until_a_weak_feature_shows(seed):
    X = np.random.default_rng(seed).uniform(-1, 1, (800, 1))
    y = np.polynomial.legendre.legval(X[:, 0], [0] * 9 + [1])
    reg = TTRegressor(ttalg.features.Polynomial(10, domain=(-1, 1))).fit(X[:300], y[:300])
    assert reg.score(X[300:], y[300:]) > 0.99


@pytest.mark.parametrize("seed", [1, 6])
def test_a_pure_product_needs_no_constant(seed):
    X = np.random.default_rng(seed).uniform(-1, 1, (800, 3))
    y = np.sin(3 * X[:, 0]) * X[:, 1]
    assert TTRegressor().fit(X[:300], y[:300]).score(X[300:], y[300:]) > 1 - 1e-5


@pytest.mark.parametrize("other", [np.ones(80), np.arange(80) % 2], ids=["constant", "flag"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_column_of_few_functions_does_not_starve_the_other(rng, other, order):
    x = rng.uniform(-1, 1, 80)
    X, y = np.c_[x, other][:, ::order], np.where(other, x, np.sin(3 * x))
    assert TTRegressor().fit(X, y).score(X, y) > 1 - 1e-6


@pytest.mark.parametrize("n_rows", [200, 1600], ids=["leave-one-out", "held out"])
def test_a_warm_start_is_dropped_if_it_lacks_what_the_rows_need(rng, n_rows):
    X = rng.uniform(-1, 1, (n_rows, 3))
    earlier = TTRegressor().fit(X, X[:, 0])
    clean = X[:, 0] + X[:, 1] * X[:, 2]
    y = clean + 0.1 * rng.normal(size=n_rows)
    reg = TTRegressor(init=earlier.model_).fit(X, y)
    assert rmse(reg, X, clean) < 0.05
    assert reg.report_[3].choices["warm start"] == "dropped"
    assert "warm start" not in TTRegressor(init=reg.model_).fit(X, y).report_[3].choices


def test_a_noisy_output_gets_its_own_alpha_beside_a_clean_one(rng):
    errors = []
    for X in rng.uniform(-1, 1, (3, 120, 3)):
        clean = np.sin(3 * X[:, 0]) + X[:, 0] * X[:, 2]
        noisy = clean + 0.5 * rng.normal(size=120)
        shared = TTRegressor().fit(X, np.column_stack([noisy, clean])).model_[0]
        errors.append([rmse(shared, X, clean), rmse(TTRegressor().fit(X, noisy), X, clean)])
    shared_error, separate_error = np.mean(errors, axis=0)
    assert shared_error < 1.2 * separate_error


def test_the_unit_of_the_weights_does_not_matter_even_near_overflow(rng):
    X = rng.random((200, 2))
    y = X[:, 0] ** 2 + 0.1 * rng.normal(size=200)
    weights = rng.uniform(1, 3, 200)
    plain, huge = (TTRegressor().fit(X, y, unit * weights).predict(X) for unit in (1, 1e200))
    np.testing.assert_allclose(huge, plain, atol=1e-3)
