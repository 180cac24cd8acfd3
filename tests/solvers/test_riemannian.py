"""The Riemannian solver, and its Gauss-Newton model against dense linear algebra."""

import numpy as np
import pytest

import ttalg
from regression_cases import (
    dense_design,
    make_problem,
    regressor,
    rmse,
    smooth_table,
)
from ttalg.features import Chebyshev, Legendre, Polynomial
from ttalg_solvers import ALS, Riemannian, gauss_newton


def test_riemannian_completes_a_tensor():
    truth = ttalg.TensorTrain.random((6,) * 3, 2, rng=0)
    indices = np.random.default_rng(1).integers(6, size=(250, 3))
    train = ttalg.complete(indices, truth.at(indices), truth.shape, 2, solver=Riemannian(), rng=0)
    np.testing.assert_allclose(train.full(), truth.full(), atol=1e-8)


def test_riemannian_reaches_the_objective_of_als_on_ill_conditioned_features():
    X, y = smooth_table(400, 3)
    als = regressor(Polynomial(6), 2, solver=ALS(), tol=1e-6).fit(X, y)
    riemannian = regressor(Polynomial(6), 2, solver=Riemannian(), tol=1e-6).fit(X, y)
    assert riemannian.history_[-1].loss == pytest.approx(als.history_[-1].loss, rel=1e-3)
    assert np.all(np.diff([record.loss for record in riemannian.history_]) <= 0)


def test_riemannian_finds_an_exact_fit_on_correlated_columns_at_a_spare_rank(rng):
    X = np.tanh(0.7 * rng.standard_normal((900, 1)) + 0.5 * rng.standard_normal((900, 4)))
    y = (X @ [1.0, 0.6, -0.4, 0.2]) ** 2  # Its ranks are 3.
    reg = regressor(Chebyshev(4), 4, 1e-12, solver=Riemannian(), max_sweeps=12).fit(X[:700], y[:700])
    assert rmse(reg.predict(X[700:]), y[700:]) < 1e-6


@pytest.mark.parametrize("loss", [ttalg.losses.Huber(), ttalg.losses.Tweedie(1.5)], ids=repr)
def test_riemannian_reaches_the_objective_of_als_under_other_losses(loss):
    X, y = smooth_table(300, 3)
    settings = {"rank": 2, "alpha": 0.1, "loss": loss, "tol": 1e-6}
    als = regressor(solver=ALS(), **settings).fit(X, np.exp(y))
    riemannian = regressor(solver=Riemannian(), **settings).fit(X, np.exp(y))
    assert riemannian.history_[-1].loss == pytest.approx(als.history_[-1].loss, rel=1e-3)


@pytest.mark.parametrize("alpha", [0.0, 0.1])
def test_riemannian_fits_a_constant_target(alpha):
    X, _ = smooth_table(50, 3)
    reg = regressor(alpha=alpha, solver=Riemannian()).fit(X, np.full(50, 3.0))
    np.testing.assert_allclose(reg.predict(X), 3.0, atol=1e-8)


def test_riemannian_converges_from_a_start_that_is_far_too_large():
    X, y = smooth_table(200, 3)
    als = regressor(rank=2).fit(X, y)
    reg = regressor(rank=2, solver=Riemannian(), init=1e9 * als.model_.weights).fit(X, y)
    assert reg.history_[-1].loss < 1.1 * als.history_[-1].loss


def dense_operator(cores):
    matrix = ttalg.TTMatrix(cores).full()
    return matrix.reshape(int(np.sqrt(matrix.size)), -1)


@pytest.mark.parametrize("limit", [None, "_MAX_EXACT_UNKNOWNS", "_MAX_STORED_ENTRIES"])
@pytest.mark.parametrize("penalty", [ttalg.Ridge(), ttalg.Roughness()], ids=repr)
def test_a_damped_step_is_the_dense_minimiser_on_the_tangent_space(penalty, limit, rng, monkeypatch):
    monkeypatch.setattr(gauss_newton, "_MAX_ITERATIONS", 200)
    monkeypatch.setattr(gauss_newton, "_DECREASE_TOLERANCE", 1e-20)
    if limit is not None:
        monkeypatch.setattr(gauss_newton, limit, 0)
    X, y = smooth_table(120, 4)
    features = [Legendre(size) for size in (3, 4, 2, 5)]
    problem = make_problem(X, y, rng.uniform(0.2, 2, 120), features, alpha=0.3, penalty=penalty)
    train = ttalg.TensorTrain.random(problem.shape, (2, 3, 2), rng=0)
    space = ttalg.TangentSpace(train)
    metrics = [np.diag(rng.uniform(1, 3, size)) for size in problem.shape]
    damping = 0.7

    # Each column of the basis is the dense tangent vector of one entry of one variation.
    columns = []
    metric_diagonal = []
    for position, core in enumerate(space.right):
        for unit in np.eye(core.size).reshape(-1, *core.shape):
            term = ttalg.TensorTrain([*space.left[:position], unit, *space.right[position + 1 :]])
            columns.append(term.full().ravel())
            metric_diagonal.append(np.vdot(unit, metrics[position] @ unit))
    basis = np.transpose(columns)
    (block,) = problem.rows.blocks
    targets, _, weights = block.values(train)
    design = dense_design([block.features(column).T for column in range(4)])
    hessian = design.T * weights @ design + problem.alpha * dense_operator(problem.operator)
    descent = design.T @ (weights * targets) - hessian @ train.full().ravel()
    matrix = basis.T @ hessian @ basis + damping * np.diag(metric_diagonal)
    expected = basis @ np.linalg.solve(matrix, basis.T @ descent)

    step = gauss_newton.GaussNewtonModel(problem, train, space.left, space.right, metrics).step(damping)
    np.testing.assert_allclose(step.tangent.full().ravel(), expected, atol=1e-7 * abs(expected).max())
    decrease = problem.objective(train) - problem.objective(train + step.tangent)
    assert step.predicted_decrease == pytest.approx(decrease)


def test_the_joint_gram_product_accepts_designs_in_single_precision(rng):
    X, y = smooth_table(100, 3)
    problem = make_problem(X, 7 * y, rng.uniform(0.2, 2, 100))
    train = ttalg.TensorTrain.random(problem.shape, (2, 3), rng=0)
    (block,) = problem.rows.blocks
    designs = list(block.designs(train.cores, train.cores))
    cores = [rng.standard_normal(design.shape) for design in designs]
    jacobian = np.hstack([design.matrix() for design in designs])
    expected = jacobian.T @ jacobian @ np.concatenate([core.ravel() for core in cores])
    products = ttalg.Design.joint_gram_dot([design.single for design in designs], cores)
    actual = np.concatenate([product.ravel() for product in products])
    np.testing.assert_allclose(actual, expected, atol=1e-5 * abs(expected).max())
