"""Tables on which a flexible fit goes wild: rows that belong together, heavy tails, and rare things."""

import numpy as np
import pandas as pd
import pytest

import ttalg
from ttalg import TTRegressor
from ttalg.auto.rows.groups import find_groups
from ttalg.features import Legendre
from ttalg.gp.domains import is_constant


def curve(X):
    return np.sin(3 * X[:, 0]) + X[:, 1] * X[:, 2]


@pytest.mark.parametrize("features", ["auto", Legendre(5)])
@pytest.mark.parametrize(("visits", "own_noise"), [(2, 0), (5, 0.1)])
def test_the_noise_of_a_subject_is_not_taken_for_detail(rng, features, visits, own_noise):
    subjects, new = rng.uniform(-1, 1, (100, 3)), rng.uniform(-1, 1, (500, 3))
    y = curve(subjects) + 0.5 * rng.normal(size=100)
    X = np.c_[np.repeat(subjects, visits, 0), np.tile(np.arange(visits), 100)]
    listed = TTRegressor(features).fit(X, np.repeat(y, visits) + own_noise * rng.normal(size=len(X)))
    once = TTRegressor(features).fit(subjects, y)
    assert listed.score(np.c_[new, np.ones(500)], curve(new)) > once.score(new, curve(new)) - 0.15


def test_groups_are_found_where_chance_would_not_make_them(rng):
    subjects = rng.normal(size=(60, 3))
    which = rng.permutation(np.repeat(np.arange(60), 3))
    X = np.c_[subjects[which], rng.normal(size=180)]
    X[::2] = X[::2].astype(np.float32)
    groups = find_groups(X)
    np.testing.assert_array_equal(groups[:, None] == groups, which[:, None] == which)
    design = np.array(np.meshgrid(range(5), range(6), range(4), [0, 0])).reshape(4, -1).T
    counts = rng.integers(1, 80, 300)
    for table in design, np.c_[counts, np.log(counts), rng.random(300)]:
        assert len(set(find_groups(table * 1.0))) == len(table)


@pytest.mark.parametrize("rows", [200, 1000])
def test_a_line_holds_far_out_in_a_heavy_tail(rng, rows):
    X = np.c_[rng.standard_cauchy(rows), rng.normal(size=(rows, 2))]
    reg = TTRegressor().fit(X, X @ [2, 1, 1] + rng.normal(size=rows))
    far = 5 * np.abs(X[:, 0]).max()
    assert reg.predict([[-far, 0, 0], [far, 0, 0]]) == pytest.approx([-2 * far, 2 * far], rel=0.05)


def test_detail_that_only_many_rows_show_outweighs_a_line(rng):
    X = rng.random((3000, 2))
    clean = X[:, 0] + 0.5 * np.sin(22 * X[:, 0]) * np.sin(18 * X[:, 1])
    assert TTRegressor().fit(X, clean + 0.5 * rng.normal(size=3000)).score(X, clean) > 0.75


def test_rounding_errors_are_no_column(rng):
    assert is_constant(rng.dirichlet(np.ones(7), 100).sum(axis=1))
    assert is_constant(0.1 * (x := rng.normal(size=100)) * 10 - x)
    assert not is_constant(1e-30 * rng.normal(size=100))
    assert not is_constant(1e9 + rng.integers(2, size=100))


def test_rare_categories_keep_their_effects(rng):
    X = pd.DataFrame({"x": rng.random(6000), "kind": rng.choice(["a", "b"], 6000).astype(object)})
    X.loc[:11, "kind"] = [f"rare {n % 3}" for n in range(12)]
    clean = X.x + 5 * (X.index < 12)
    reg = TTRegressor().fit(X, clean + 0.05 * rng.normal(size=6000))
    assert np.abs(reg.predict(X) - clean).max() < 0.3


def test_a_target_that_is_mostly_constant(rng):
    X = rng.random((2000, 2))
    y = np.maximum(X.sum(axis=1) - 1.5, 0)
    assert TTRegressor().fit(X, y).score(X, y) > 0.99
    one_row = TTRegressor().fit(X, np.arange(2000) == 1234)
    assert np.median(np.abs(one_row.predict(X))) < 0.01


@pytest.mark.parametrize("kind", [int, "category"])
def test_a_subject_with_a_number_is_known_again(rng, kind):
    subjects, own = rng.uniform(-1, 1, (80, 3)), rng.normal(size=80)
    X = pd.DataFrame(np.repeat(subjects, 6, 0)).add_prefix("x").assign(time=rng.random(480))
    X["id"] = pd.Series(np.repeat(rng.permutation(80), 6)).astype(kind)
    clean, later = np.repeat(curve(subjects) + own, 6) + X.time, np.arange(480) % 6 == 5
    reg = TTRegressor().fit(X[~later], (clean + 0.1 * rng.normal(size=480))[~later])
    assert reg.score(X[later], clean[later]) > 0.99


def numbered_days(rng, n_days):
    """Six rows for each day, which has its own weather and its own effect, on top of a trend."""
    day = np.repeat(np.arange(n_days), 6)
    weather, own = rng.uniform(-1, 1, n_days)[day], 0.5 * rng.normal(size=n_days)[day]
    X = np.c_[day, weather, rng.random(len(day))]
    return X, 10 * day / n_days + weather + X[:, 2], own


@pytest.mark.parametrize("n_days", [40, 120])
def test_numbered_groups_keep_both_their_trend_and_their_own_effects(rng, n_days, tmp_path):
    X, expected, own = numbered_days(rng, n_days)
    is_new, is_later = X[:, 0] % 10 == 5, np.arange(len(X)) % 6 == 5
    seen, again = ~is_new & ~is_later, ~is_new & is_later
    reg = TTRegressor().fit(X[seen], (expected + own + 0.05 * rng.normal(size=len(X)))[seen])
    errors = reg.predict(X) - expected
    assert np.sqrt(np.mean((errors - own)[again] ** 2)) < 0.1
    assert np.sqrt(np.mean(errors[is_new] ** 2)) < 0.5
    ttalg.save(tmp_path / "model.npz", reg.model_)
    np.testing.assert_array_equal(ttalg.load(tmp_path / "model.npz").predict(X), reg.predict(X))


def test_a_tight_budget_gives_up_the_groups_before_their_trend(rng):
    X, expected, own = numbered_days(rng, 300)
    reg = TTRegressor(max_parameters=200).fit(X, expected + own + 0.05 * rng.normal(size=len(X)))
    assert reg.model_.n_parameters <= 200
    assert reg.score(X, expected) > 0.99


def test_a_warm_start_learns_the_groups_that_are_new(rng):
    X, expected, own = numbered_days(rng, 100)
    y, early = expected + own + 0.05 * rng.normal(size=len(X)), X[:, 0] < 70
    reg = TTRegressor(init=TTRegressor().fit(X[early], y[early]).model_).fit(X, y)
    assert np.sqrt(np.mean((reg.predict(X) - expected - own)[~early] ** 2)) < 0.1


def test_many_categories_of_a_few_rows_each_without_noise(rng):
    X = pd.DataFrame({"kind": pd.Categorical(rng.integers(60, size=120)), "x": rng.random(120)})
    y = X.kind.cat.codes % 2 * X.x
    errors = TTRegressor(loss=ttalg.losses.Quantile(0.05)).fit(X, y).predict(X) - y
    assert np.median(np.abs(errors)) < 0.01


def test_a_column_that_is_filled_in_only_where_a_subject_is_listed_again(rng):
    subjects = rng.uniform(-1, 1, (60, 3))
    X = np.c_[np.tile(subjects, (2, 1)), np.r_[np.full(60, np.nan), rng.random(60)]]
    assert TTRegressor().fit(X, curve(X)).score(X, curve(X)) > 0.99


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_amounts_that_differ_only_in_their_last_digit(loss):
    y = np.array([1 / 3, np.nextafter(1 / 3, 1)] * 5)
    assert TTRegressor(loss=loss).fit(np.arange(10.0)[:, None], y).predict([[4.5]]) == pytest.approx(1 / 3)
