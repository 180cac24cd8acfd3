"""The choice of alpha by the GSVD solver."""

import numpy as np
import pytest

import ttalg
from regression_cases import (
    make_problem,
    regressor,
    rmse,
    smooth_table,
)
from ttalg.data.rows.chunk import local_rows
from ttalg.features import BSpline, Legendre, Polynomial
from ttalg_solvers import ALS, GSVD, tikhonov


@pytest.mark.parametrize("criterion", ["auto", "validation", "gcv"])
def test_gsvd_is_close_to_the_best_alpha_in_hindsight(criterion):
    X, y = smooth_table(2150, 3, noise=0.3)

    def holdout_error(**settings):
        reg = regressor(Legendre(5), max_sweeps=10, **settings).fit(X[:150], y[:150])
        return rmse(reg.predict(X[150:]), y[150:])

    errors = [holdout_error(alpha=alpha) for alpha in np.logspace(-4, 2, 7)]
    bound = 1.15 * min(errors)
    assert holdout_error(alpha="auto", solver=GSVD(criterion)) < bound
    assert bound < min(errors[0], errors[-1])  # An extreme alpha would fail the test.


def test_gsvd_fits_all_rows_in_its_last_sweeps():
    X, y = smooth_table()
    reg = regressor(alpha="auto", solver=GSVD("validation")).fit(X, y)
    *_, held_out, _, last = reg.history_
    assert held_out.validation_error > 0
    assert last.validation_error is None
    assert last.alpha == held_out.alpha
    assert last.train_error == pytest.approx(rmse(reg.predict(X), y))


def test_gsvd_follows_the_users_validation_rows():
    X, y = smooth_table(noise=0)
    matching = regressor(alpha="auto", solver="gsvd").fit(X, y, X_val=X, y_val=y)
    shrunk = regressor(alpha="auto", solver="gsvd").fit(X, y, X_val=X, y_val=0.3 * y)
    assert shrunk.history_[-1].alpha > 1000 * matching.history_[-1].alpha


def test_gsvd_with_a_numeric_alpha_is_als():
    X, y = smooth_table()
    als = regressor(alpha=0.3, solver=ALS("qr")).fit(X, y)
    gsvd = regressor(alpha=0.3, solver="gsvd").fit(X, y)
    assert {record.alpha for record in gsvd.history_} == {0.3}
    np.testing.assert_allclose(gsvd.predict(X), als.predict(X), atol=1e-8)


@pytest.fixture
def factorizations(monkeypatch):
    """The name of each matrix factorization that `tikhonov` computes."""
    names = []

    def recorded(name):
        def function(*matrices):
            names.append(name)
            return getattr(ttalg.linalg, name)(*matrices)

        return function

    for name in ("eigh", "gsvd"):
        monkeypatch.setattr(tikhonov, name, recorded(name))
    return names


def test_a_sweep_factorizes_each_well_conditioned_core_once_by_cholesky(factorizations):
    problem = make_problem(*smooth_table(300, 4))
    problem.alpha_is_free = True
    next(GSVD().iterate(problem, ttalg.TensorTrain.random(problem.shape, 3, rng=0)))
    assert factorizations == ["eigh"] * 4


@pytest.mark.parametrize(
    ("basis", "penalty", "alpha", "factorization"),
    [
        (Legendre(5), ttalg.Ridge(), 0.1, "eigh"),
        (BSpline(7), ttalg.Roughness(2), 30.0, "eigh"),
        (Polynomial(9), ttalg.Ridge(), 1e-7, "eigh"),
        (Polynomial(22), ttalg.Ridge(), 1e-15, "gsvd"),
    ],
    ids=repr,
)
def test_the_path_agrees_with_dense_least_squares(basis, penalty, alpha, factorization, factorizations):
    X, y = smooth_table(400, 2)
    validation = local_rows(X[300:], y[300:], None)
    problem = make_problem(
        X[:300], y[:300], features=[Legendre(3), basis], alpha=alpha, validation=validation, penalty=penalty
    )
    site = ttalg.Site.at(problem, ttalg.TensorTrain.random(problem.shape, 3, rng=0), 1, orthogonalize=True)
    path = tikhonov.TikhonovPath(site)
    assert factorizations == [factorization]

    design, target = site.sum(lambda block: (block.matrix(), block.y))
    root = site.penalty.root()
    n_unpenalised = site.core.size - len(root)
    for alpha in site.alpha * np.exp([-4.0, 0.0, 4.0]):
        stacked = np.vstack([design, alpha**0.5 * root])
        best = np.linalg.lstsq(stacked, np.pad(target, (0, len(root))))[0]
        np.testing.assert_allclose(design @ path.core(alpha), design @ best, atol=1e-5)
        assert path.objective(alpha) == pytest.approx(site.loss(best) + alpha * site.penalty(best), rel=1e-5)
        assert path.validation_loss(alpha) == pytest.approx(site.validation.loss(best), rel=1e-4)
        # The degrees of freedom are the trace of the hat matrix.
        orthonormal, _ = np.linalg.qr(stacked)
        ratios = path.signal_to_penalty(alpha)
        dof = np.sum(ratios / (1 + ratios)) + n_unpenalised
        assert dof == pytest.approx(np.sum(orthonormal[: len(design)] ** 2), rel=1e-5)
