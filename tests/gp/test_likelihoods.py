"""The Gaussian process behind the learned features, against dense formulas."""

import numpy as np
import pytest
from scipy import linalg, optimize, stats

from ttalg.auto.interactions.levels import Levels
from ttalg.gp.domains import numeric_domain
from ttalg.gp.eigenbasis import spectrum
from ttalg.gp.hyperprior import Hyperprior
from ttalg.gp.kernels import CategoricalKernel, NumericKernel
from ttalg.gp.kernels.hyperparameters import LINEAR
from ttalg.gp.likelihoods.batch import Batch
from ttalg.gp.likelihoods.gaussian import GaussianLikelihood
from ttalg.gp.likelihoods.laplace import LaplaceLikelihood, Target
from ttalg.gp.likelihoods.mode import find_mode
from ttalg.gp.optimizer import Posterior
from ttalg.losses import LogLoss, SquaredError, Tweedie

ROWS = 120


@pytest.fixture
def X(rng):
    """A skewed column with missing values, a discrete one, dates over three weeks, and categories."""
    skewed = np.where(rng.random(ROWS) < 0.2, np.nan, np.exp(rng.normal(size=ROWS)))
    dates = 1.7e9 + 3600.0 * rng.integers(0, 500, ROWS)
    return np.column_stack([skewed, rng.integers(0, 5, ROWS), dates, rng.integers(0, 4, ROWS)])


@pytest.fixture
def domains(X):
    return [numeric_domain(X[:, n], X.shape, is_date=n == 2) for n in range(3)]


@pytest.fixture
def kernels(domains):
    return [*(NumericKernel(each, each.distribution.grid(12)) for each in domains), CategoricalKernel()]


@pytest.fixture
def prior(X, kernels):
    hyperparameters = [kernel.hyperparameters for kernel in kernels]
    return Hyperprior(hyperparameters, np.isnan(X).any(axis=0), ROWS, has_groups=True)


def make_batch(X, kernels, targets, precisions, groups, has_intercept):
    columns = [kernel.encode(column) for kernel, column in zip(kernels, X.T)]
    return Batch(columns, targets, precisions, groups, np.isnan(X[:, :1]), has_intercept)


def dense_kernel(kernel, values, column):
    if isinstance(kernel, CategoricalKernel):
        weight = np.exp(values[LINEAR])
        return (1 + weight * (column[:, None] == column)) / (1 + weight)
    return kernel.encode(column) @ kernel.factor(values).table @ kernel.encode(column).T


def dense_covariance(X, kernels, values, groups):
    product = np.prod(list(map(dense_kernel, kernels, values.kernels, X.T)), axis=0)
    return product + values.group_noise * (groups[:, None] == groups)


def use_double_precision(monkeypatch):
    monkeypatch.setattr("ttalg.gp.optimizer._SINGLE_PRECISION_NOISE", np.inf)


@pytest.mark.parametrize("n_targets", [1, 3])
@pytest.mark.parametrize("has_intercept", [False, True])
def test_the_evidence_is_a_normal_density_and_its_gradient_is_right(
    X, kernels, prior, rng, has_intercept, n_targets, monkeypatch
):
    targets = rng.normal(size=(ROWS, n_targets)) * [1, 5, 0.2][:n_targets]
    precisions = rng.uniform(0.5, 2, ROWS)
    groups = rng.integers(80, size=ROWS)
    batch = make_batch(X, kernels, targets, precisions, groups, has_intercept)
    posterior = Posterior(prior, kernels, [GaussianLikelihood(batch)])
    coordinates, direction = rng.normal(size=(2, len(prior.scales))) / 4
    # A free mean leaves only the differences between rows.
    contrasts = linalg.null_space(np.ones((1, ROWS))) if has_intercept else np.eye(ROWS)

    def dense(step):
        values = prior.hyperparameters(coordinates + step * direction)
        noise = values.noise * (1 + np.isnan(X[:, 0]) * values.missing_noise) / precisions
        covariance = contrasts.T @ (dense_covariance(X, kernels, values, groups) + np.diag(noise)) @ contrasts
        total, _ = prior.cost(coordinates + step * direction)
        for seen in targets.T @ contrasts:
            signal = seen @ np.linalg.solve(covariance, seen) / len(seen)
            constant = len(seen) / 2 * np.log(2 * np.pi * np.e) - has_intercept * np.log(ROWS) / 2
            total -= stats.multivariate_normal(cov=signal * covariance).logpdf(seen) + constant
        return total

    single = posterior.at(coordinates)
    use_double_precision(monkeypatch)
    point = posterior.at(coordinates)
    np.testing.assert_allclose(single.gradient, point.gradient, atol=1e-3)
    assert point.value == pytest.approx(dense(0))
    assert point.gradient @ direction == pytest.approx((dense(1e-5) - dense(-1e-5)) / 2e-5, rel=1e-6)


@pytest.mark.parametrize("n_targets", [1, 2])
@pytest.mark.parametrize("loss", [LogLoss(), Tweedie(1)], ids=str)
def test_the_evidence_is_laplaces_and_its_gradient_is_right(
    X, kernels, prior, loss, n_targets, rng, monkeypatch
):
    monkeypatch.setattr("ttalg.gp.likelihoods.mode._TOLERANCE", 1e-14)
    use_double_precision(monkeypatch)
    n_rows = 40
    X = X[:n_rows]
    labels = rng.integers(2, size=(n_rows, n_targets)) * 1.0
    precisions = rng.uniform(0.5, 2, n_rows)
    groups = rng.integers(25, size=n_rows)
    targets = [Target.of(loss, y, precisions, has_intercept=False) for y in labels.T]
    likelihood = LaplaceLikelihood(
        make_batch(X, kernels, labels, precisions, groups, False), targets, slice(None)
    )
    coordinates, direction = rng.normal(size=(2, len(prior.scales))) / 4

    def of_target(target, values):
        signal = target.dispersion / target.hessian / values.noise
        eigenvalues, axes = np.linalg.eigh(signal * dense_covariance(X, kernels, values, groups))
        root = axes * np.sqrt(eigenvalues.clip(0))
        weights = precisions / target.dispersion

        def gradient_and_hessian(z):
            gradient, hessian = (weights * each for each in loss.derivatives(target.y, root @ z))
            return gradient @ root + z, root.T * hessian @ root + np.eye(n_rows)

        z = optimize.root(gradient_and_hessian, np.zeros(n_rows), jac=True, tol=1e-13).x
        _, log_determinant = np.linalg.slogdet(gradient_and_hessian(z)[1])
        return weights @ loss.value(target.y, root @ z) + z @ z / 2 + log_determinant / 2

    def dense(step):
        at = coordinates + step * direction
        return prior.cost(at)[0] + sum(of_target(target, prior.hyperparameters(at)) for target in targets)

    point = Posterior(prior, kernels, [likelihood]).at(coordinates)
    assert point.value == pytest.approx(dense(0))
    assert point.gradient @ direction == pytest.approx((dense(1e-4) - dense(-1e-4)) / 2e-4, rel=1e-4)


def test_rows_that_share_all_their_noise_are_read_in_double_precision(X, kernels, prior, rng):
    groups = np.arange(ROWS) // 5
    batch = make_batch(X, kernels, rng.normal(size=(ROWS, 1))[groups], np.ones(ROWS), groups, True)
    coordinates = prior.coordinates(np.log(1e-10), np.log(0.1), np.zeros(4))
    assert np.isfinite(Posterior(prior, kernels, [GaussianLikelihood(batch)]).at(coordinates).gradient).all()


def test_leaving_out_a_group_in_closed_form_equals_refitting(rng):
    features = rng.normal(size=(30, 12))
    kernel = features @ features.T
    y = rng.normal(size=30)
    weights = rng.uniform(0.2, 3, 30)
    groups = np.unique(rng.integers(18, size=30), return_inverse=True)[1]
    mode = find_mode(kernel, y, weights, SquaredError(), 0.0, np.zeros(30))
    expected = np.empty(30)
    for group in np.unique(groups):
        kept = groups != group
        dual = np.linalg.solve(kernel[kept][:, kept] + np.diag(1 / (2 * weights[kept])), y[kept])
        expected[~kept] = kernel[~kept][:, kept] @ dual
    np.testing.assert_allclose(mode.leave_one_out(mode.factor.inverse(), groups), expected, atol=1e-10)


def test_the_features_reproduce_their_kernel(X, domains, rng):
    for domain, column in zip(domains, X.T):
        kernel = NumericKernel(domain, domain.grid)
        values = {each: rng.normal() for each in kernel.hyperparameters}
        features = domain.feature_map(spectrum(domain, values).functions, straightness=1.0)(column)
        np.testing.assert_allclose(features @ features.T, dense_kernel(kernel, values, column), atol=1e-10)

    values = {LINEAR: rng.normal()}
    levels = Levels(np.arange(4.0), CategoricalKernel.fraction(values))
    features = levels.initial_map(rng)(X[:, 3])
    expected = dense_kernel(CategoricalKernel(), values, X[:, 3])
    np.testing.assert_allclose(features @ features.T, expected, atol=1e-10)
    np.testing.assert_allclose(levels.kernel_matrix(X[:, 3]), expected)
