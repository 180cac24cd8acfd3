"""Alternating least squares, with each of its local methods."""

import numpy as np
import pytest

import ttalg
from regression_cases import (
    low_rank_target,
    regressor,
    rmse,
    smooth_table,
    uniform,
)
from ttalg.features import Legendre, Polynomial
from ttalg_solvers import ALS

METHODS = ["auto", "cg", "gram", "qr"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("penalty", [None, ttalg.Roughness(2)], ids=repr)
def test_als_never_raises_the_objective(method, penalty):
    X, y = smooth_table(300, 5)
    X[:, 1] = X[:, 0] + 0.01 * X[:, 1]
    objectives = []

    class RecordingALS(ALS):
        def update(self, site):
            objectives.append(site.problem.objective(site.train()))
            return super().update(site)

    regressor(alpha=1e-4, penalty=penalty, solver=RecordingALS(method), max_sweeps=4, tol=0).fit(X, y)
    assert np.diff(objectives).max() <= 1e-12 * objectives[0]
    assert objectives[-1] < 0.1 * objectives[0]


@pytest.mark.parametrize("method", METHODS)
def test_als_recovers_a_noiseless_target(method):
    target = low_rank_target((3, 3, 3, 3), 0)
    X = uniform(1500, 5)
    X_test = uniform(500, 5, 1)
    reg = regressor(Legendre(3), 3, 0.0, solver=ALS(method), fit_intercept=False).fit(X, target(X))
    assert rmse(reg.predict(X_test), target(X_test)) < 1e-10


def test_als_stays_accurate_on_an_ill_conditioned_basis():
    X = uniform(8000, 2) / 2 + 0.5
    y = np.sin(6 * X[:, 0]) * np.exp(X[:, 1])
    basis = Polynomial(14, domain=(-1, 1))
    assert np.linalg.cond(basis(X[:, 0])) > 1e9
    reg = regressor(basis, 1, 0.0, fit_intercept=False, max_sweeps=5).fit(X, y)
    assert rmse(reg.predict(X), y) < 1e-8


def test_als_resolves_the_difference_of_two_nearly_equal_columns():
    X, y = smooth_table(8000, 4, noise=0)
    X[:, 1] = X[:, 0] + 0.01 * X[:, 1]
    auto = regressor(alpha=1e-8, solver=ALS("auto"), max_sweeps=3).fit(X, y)
    exact = regressor(alpha=1e-8, solver=ALS("qr"), max_sweeps=3).fit(X, y)
    assert auto.history_[-1].loss == pytest.approx(exact.history_[-1].loss, rel=0.01)


def test_als_interpolates_the_few_rows_that_have_weight():
    X, y = smooth_table(30)
    has_weight = np.arange(30) % 10 == 9
    basis = Legendre(4, domain=(-1, 1))
    reg = regressor(basis, alpha=1e-9, solver=ALS("qr")).fit(X, y, has_weight.astype(float))
    np.testing.assert_allclose(reg.predict(X[has_weight]), y[has_weight], atol=1e-6)


def test_als_steps_in_single_precision_converge_to_a_double_precision_answer(monkeypatch):
    converted = []
    to_single = ttalg.Design.single.func

    def recording_single(design):
        converted.append(design.shape)
        return to_single(design)

    monkeypatch.setattr(ttalg.Design, "single", property(recording_single))
    target = low_rank_target((3, 3, 3), 0)
    X = uniform(9000, 4)
    reg = regressor(Legendre(3), 3, 0.0, solver=ALS("cg"), fit_intercept=False).fit(X, target(X))
    assert converted
    assert rmse(reg.predict(X), target(X)) < 1e-13


@pytest.mark.parametrize("method", ["auto", "gram"])
def test_als_fits_large_singular_cores_without_qr(method, monkeypatch):
    # Two columns take three values and one repeats another, so the design of every inner core is singular.
    X = uniform(600, 5)
    X[:, 1:3] = X[:, 1:3].round()
    X[:, 3] = X[:, 0]
    y = np.log(3 + X[:, 0] + 0.5 * X[:, 4]) + X[:, 1] * X[:, 2]
    settings = {"features": Legendre(6), "rank": 6, "alpha": 0.0, "max_sweeps": 3}
    exact = regressor(solver=ALS("qr"), **settings).fit(X, y)

    factorized = []
    triangular_factor = ttalg.Site.triangular_factor

    def recording_factor(site, basis=None):
        factorized.append(site.core.size)
        return triangular_factor(site, basis)

    monkeypatch.setattr(ttalg.Site, "triangular_factor", recording_factor)
    reg = regressor(solver=ALS(method), **settings).fit(X, y)
    assert max(factorized, default=0) <= 36  # Only the end cores, which are small.
    assert reg.history_[-1].train_error < 2 * exact.history_[-1].train_error


def test_extrapolation_speeds_up_slow_sweeps():
    class PlainALS(ttalg.SweepSolver):
        def update(self, site):
            return ALS().update(site)

    X = uniform(4000, 5)
    y = low_rank_target((2, 3, 3, 2), 1, size=4)(X)
    settings = {"alpha": 1e-12, "fit_intercept": False, "max_sweeps": 15, "tol": 0}
    plain = regressor(solver=PlainALS(), **settings).fit(X, y)
    extrapolated = regressor(solver=ALS(), **settings).fit(X, y)
    assert extrapolated.history_[-1].train_error < plain.history_[-1].train_error / 4
