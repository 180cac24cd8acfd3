"""A one-hot column that is stored as codes gives the same problem as its dense indicators."""

import numpy as np
import pytest

import ttalg
from regression_cases import make_objective, regressor
from ttalg.features import Legendre, OneHot
from ttalg.regression.sweep.indicators import Indicators
from ttalg_solvers import ALS

N_LEVELS = 23


class DenseOneHot(OneHot):
    def __call__(self, values):
        return super().__call__(values)


def skewed_table(n_rows=500, has_missing=False):
    """X, y and weights. The middle column has levels of very unequal frequency."""
    rng = np.random.default_rng(0)
    levels = np.minimum(rng.geometric(0.2, n_rows) - 1, N_LEVELS - 1)
    levels[:N_LEVELS] = np.arange(N_LEVELS)
    X = np.column_stack([rng.uniform(-1, 1, n_rows), 10.0 - 3 * levels, rng.uniform(-1, 1, n_rows)])
    y = np.sin(levels) * X[:, 0] + np.cos(levels) * X[:, 2] ** 2 + 0.05 * rng.standard_normal(n_rows)
    if has_missing:
        X[N_LEVELS::7, 1] = np.nan
    return X, y, rng.uniform(0.1, 3, n_rows)


def features_with(one_hot):
    return [Legendre(3), one_hot, Legendre(4)]


def middle_site(one_hot, has_missing=False):
    problem = make_objective(*skewed_table(has_missing=has_missing), features_with(one_hot)).least_squares()
    return ttalg.Site.at(problem, ttalg.TensorTrain.random(problem.shape, (2, 3), rng=0), position=1)


@pytest.mark.parametrize("has_missing", [False, True])
def test_a_plugin_sees_an_ordinary_site(has_missing):
    unsorted = tuple(np.random.default_rng(1).permutation(10.0 - 3 * np.arange(N_LEVELS)))
    coded = middle_site(OneHot(unsorted), has_missing)
    dense = middle_site(DenseOneHot(unsorted), has_missing)
    assert coded.problem.has_codes == [False, True, False]
    assert not any(dense.problem.has_codes)
    assert coded.has_independent_slices is not has_missing

    def results(site):
        column = site.problem.columns[1]
        factor = site.triangular_factor()
        return [
            column.mean,
            column.gram,
            column.target,
            site.loss(site.core),
            site.gram_dot(site.core),
            *site.normal_equations(around=site.core),
            factor.T @ factor,
            site.sum(lambda design: design.single.matrix().sum(axis=0)),
            site.problem.loss(site.train()),
            site.problem.rows.sum(lambda block: block.features(1).sum(axis=1)),
        ]

    for result, expected in zip(results(coded), results(dense)):
        np.testing.assert_allclose(result, expected, atol=1e-6 * np.abs(expected).max())


def test_the_slice_equations_are_the_diagonal_blocks_of_the_normal_equations():
    site = middle_site(OneHot())
    dense = middle_site(DenseOneHot())
    gram, rhs = dense.normal_equations(around=dense.core)
    grams, slice_rhs = site.slice_equations()
    blocks = np.einsum("asbcsd->sabcd", gram.reshape(2 * site.core.shape))
    np.testing.assert_allclose(grams, blocks.reshape(N_LEVELS, 6, 6), atol=1e-10)
    np.testing.assert_allclose(slice_rhs, rhs.reshape(2, -1, 3).transpose(1, 0, 2).reshape(-1, 6), atol=1e-10)
    with pytest.raises(ValueError, match="has_independent_slices"):
        middle_site(OneHot(), has_missing=True).slice_equations()


@pytest.mark.parametrize("solver", ["als", "dmrg2", "gsvd", "riemannian"])
@pytest.mark.parametrize("settings", [{}, {"penalty": ttalg.Roughness()}, {"loss": "huber"}], ids=str)
def test_a_fit_from_codes_matches_one_from_dense_indicators(solver, settings):
    X, y, weights = skewed_table()
    fits = [
        regressor(features_with(one_hot), solver=solver, max_sweeps=8, **settings).fit(X, y, weights)
        for one_hot in (OneHot(), DenseOneHot())
    ]
    assert fits[0].history_[-1].loss == pytest.approx(fits[1].history_[-1].loss, rel=0.02)


def test_slices_with_too_few_rows_are_solved_without_a_penalty():
    X, y, _ = skewed_table(60)
    settings = {"features": features_with(OneHot()), "alpha": 0.0, "max_sweeps": 1}
    by_slices = regressor(**settings).fit(X, y)
    by_qr = regressor(solver=ALS("qr"), **settings).fit(X, y)
    np.testing.assert_allclose(by_slices.predict(X), by_qr.predict(X), atol=0.05)


@pytest.mark.parametrize("method", ["auto", "cg"])
def test_als_never_forms_the_indicators(method, monkeypatch):
    def refuse(*args):
        raise AssertionError("Indicators were formed.")

    X, y, _ = skewed_table(2000)
    reg = regressor(features_with(OneHot()), solver=ALS(method), max_sweeps=6)
    monkeypatch.setattr(Indicators, "__getitem__", refuse)
    monkeypatch.setattr(OneHot, "__call__", refuse)
    assert reg.fit(X, y).history_[-1].train_error < 0.06
