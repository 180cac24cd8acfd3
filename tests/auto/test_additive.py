"""The additive model, its blend with the train, and the checks that keep a default fit from losing to it."""

import numpy as np
import pandas as pd
import pytest

import ttalg
from regression_cases import rmse
from ttalg import TTClassifier, TTRegressor
from ttalg.auto.additive.blend import Blend, additive_model, without_additive_part
from ttalg.auto.additive.estimation import AdditiveProblem, refit
from ttalg.auto.additive.terms import Terms
from ttalg.data.rows.base import LocalRows
from ttalg.data.rows.chunk import Chunk
from ttalg.gp.domains import Categories, numeric_domain
from ttalg.losses import SquaredError
from ttalg.regression.scaling import Scaling
from ttalg.regression.scaling.loss import StandardizedLoss

LOSS = StandardizedLoss(SquaredError(), Scaling(0.0, 1.0, 2.0))


def choice(reg, stage, name):
    return next(each for each in reg.report_ if each.name == stage).choices[name]


def mixed_table(rng, n_rows, n_levels):
    skewed = np.where(rng.random(n_rows) < 0.1, np.nan, rng.lognormal(size=n_rows))
    X = np.column_stack([skewed, rng.random(n_rows), rng.integers(n_levels, size=n_rows)])
    y = (
        np.nan_to_num(np.log(skewed))
        + np.sin(6 * X[:, 1])
        + np.cos(X[:, 2] ** 2)
        + 0.3 * rng.normal(size=n_rows)
    )
    domains = [
        numeric_domain(X[:, 0], X.shape),
        numeric_domain(X[:, 1], X.shape),
        Categories(np.unique(X[:, 2])),
    ]
    return Chunk(X, y, rng.uniform(0.5, 4, n_rows)), Terms(domains, {})


def dense_ridge(design, rows, ridge, kept=slice(None)):
    weighted = design[kept].T * rows.weights[kept]
    return np.linalg.solve(weighted @ design[kept] + np.diag(ridge), weighted @ rows.y[kept])


@pytest.mark.parametrize("n_levels", [5, 700], ids=["dense", "sparse"])
def test_the_coefficients_are_those_of_ridge_regression_also_from_chunks(rng, n_levels):
    rows, terms = mixed_table(rng, 1500, n_levels)
    problem = AdditiveProblem(terms, rows, np.arange(len(rows)))
    fit = problem.fit(rows.y, LOSS, lambda: None)
    assert (problem.design.sparse.shape[1] > 0) == (n_levels > 5)
    design = np.hstack([problem.design.dense, problem.design.sparse.toarray()])
    expected = design @ dense_ridge(design, rows, fit.ridge)
    np.testing.assert_allclose(design @ fit.coefficients, expected, atol=1e-5)
    from_chunks = refit(
        terms, fit._replace(coefficients=0 * fit.coefficients), LocalRows(rows.cut(400)), lambda: None
    )
    np.testing.assert_allclose(design @ from_chunks.coefficients, expected, atol=1e-5)
    assert rmse(additive_model(terms, fit, rows.X)(rows.X), expected) < 0.03


def test_its_leave_one_out_values_equal_refits_without_each_group(rng):
    rows, terms = mixed_table(rng, 80, 4)
    groups = np.unique(rng.integers(40, size=80), return_inverse=True)[1]
    problem = AdditiveProblem(terms, rows, groups)
    fit = problem.fit(rows.y, LOSS, lambda: None)
    design = problem.design.dense
    expected = [design[m] @ dense_ridge(design, rows, fit.ridge, groups != groups[m]) for m in range(80)]
    np.testing.assert_allclose(problem.leave_one_out(rows.y, fit, groups), expected, atol=1e-6)


def test_a_blend_is_the_weighted_average_and_can_be_taken_apart(rng):
    rows, terms = mixed_table(rng, 200, 4)
    fit = AdditiveProblem(terms, rows, np.arange(200)).fit(rows.y, LOSS, lambda: None)
    additive = additive_model(terms, fit, rows.X)
    frame = pd.DataFrame(rows.X).astype({2: "category"})
    other = TTRegressor(rank=3).fit(frame, rows.y * rows.X[:, 1]).model_
    other = ttalg.TTModel(other.weights, other.features, other.means, other.intercept)
    blend = Blend(additive, 0.3, other)(other)
    probes = np.vstack([rows.X, [np.nan, np.nan, np.nan], [1.0, 1.2, 9]])
    np.testing.assert_allclose(blend(probes), 0.7 * additive(probes) + 0.3 * other(probes), atol=1e-9)
    part = without_additive_part(blend)
    assert part.weights.shape == other.weights.shape
    np.testing.assert_allclose(
        part(probes) - other.intercept, 0.3 * (other(probes) - other.intercept), atol=1e-9
    )
    assert without_additive_part(other) is other


def test_crossed_factors_of_many_levels_are_as_good_as_their_additive_effects(rng):
    judges, items = rng.integers(400, size=5000), rng.zipf(1.3, 5000) % 250
    clean = 0.4 * rng.normal(size=400)[judges] + 0.5 * rng.normal(size=250)[items]
    X = pd.DataFrame({"judge": judges, "item": items}).astype("category")
    y = clean + rng.normal(size=5000)
    indicators = pd.get_dummies(X, dtype=float).to_numpy()
    ridge = np.repeat([1 / 0.4**2, 1 / 0.5**2], X.nunique())
    best = np.linalg.solve(
        indicators[:4000].T @ indicators[:4000] + np.diag(ridge), y[:4000] @ indicators[:4000]
    )
    predictions = TTRegressor().fit(X[:4000], y[:4000]).predict(X[4000:])
    assert rmse(predictions, clean[4000:]) < 1.1 * rmse(indicators[4000:] @ best, clean[4000:])


def test_a_classifier_finds_the_difference_of_two_close_columns(rng):
    level, difference = rng.normal(size=(2, 1200))
    X = np.column_stack([level + 0.001 * difference, rng.lognormal(size=1200), level])
    y = rng.logistic(size=1200) < 4 * difference
    assert TTClassifier().fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.8


def test_an_interaction_gets_all_the_weight_and_an_idle_column_is_left_out(rng):
    X = rng.uniform(-1, 1, (300, 3))
    reg = TTRegressor().fit(X, X[:, 0] * X[:, 2] + 0.01 * rng.normal(size=300))
    assert choice(reg, "blend", "interaction weight") == 1
    np.testing.assert_array_equal(reg.predict(X * [1, -1, 1]), reg.predict(X))


@pytest.mark.parametrize("n_rows", [300, 1700], ids=["leave-one-out", "held-out"])
@pytest.mark.parametrize("factor", [1e-5, 1e4])
def test_an_alpha_that_is_far_off_is_corrected(rng, n_rows, factor, monkeypatch):
    X = rng.uniform(-1, 1, (n_rows + 500, 3))
    clean = np.sin(3 * X[:, 0] * X[:, 1]) * X[:, 2]
    y = clean[:n_rows] + 0.1 * rng.normal(size=n_rows)
    monkeypatch.setattr("ttalg.gp.learning.alpha_inflation", lambda *_: factor)
    reg = TTRegressor().fit(X[:n_rows], y)
    correction = choice(reg, "alpha", "chosen") / choice(reg, "alpha", "proposed")
    assert np.log(correction) * np.log(factor) < 0
    assert rmse(reg.predict(X[n_rows:]), clean[n_rows:]) < 0.07


def test_repeated_warm_starts_of_a_blend_do_not_grow(rng):
    X = rng.uniform(-1, 1, (150, 3))
    y = np.sin(2 * X[:, 0]) + X[:, 1] + 0.4 * X[:, 1] * X[:, 2] + 0.5 * rng.normal(size=150)
    first = TTRegressor().fit(X, y)
    assert 0 < choice(first, "blend", "interaction weight") < 1
    for init in first.model_, first.model_.weights:
        second = TTRegressor(init=init).fit(X, y)
        assert second.model_.weights.shape == first.model_.weights.shape
        assert second.model_.weights.ranks == first.model_.weights.ranks
        assert rmse(second.predict(X), first.predict(X)) < 0.02
    assert first.history_[-1].train_error == pytest.approx(rmse(first.predict(X), y))


def test_a_warm_start_learns_a_range_that_it_has_not_seen(rng):
    X = rng.uniform(0, [9, 1], (900, 2))
    clean = np.sin(X[:, 0]) * (1 + X[:, 1])
    y = clean + 0.05 * rng.normal(size=900)
    is_early = X[:, 0] < 3
    first = TTRegressor().fit(X[is_early], y[is_early])
    assert rmse(TTRegressor(init=first.model_).fit(X, y).predict(X), clean) < 0.03
