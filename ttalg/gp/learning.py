"""The search for the hyperparameters of a table, which all its targets share."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ttalg._util.types import Array
from ttalg.gp.hyperprior import Hyperparameters, Hyperprior
from ttalg.gp.likelihoods.gaussian import GaussianLikelihood
from ttalg.gp.likelihoods.laplace import LaplaceLikelihood, Target
from ttalg.gp.optimizer import NOISY, Point, Posterior
from ttalg.gp.start import initial_coordinates, with_rough_detail
from ttalg.gp.subsamples import Observations, Stage
from ttalg.losses import Loss

_PILOT_STEPS = 2  # They give the size of the noise, if not yet the kernel.
_MAX_INFLATION = 2.5  # Of alpha, for few noisy rows. The stress tests of 12 to 30 rows set it.
_AMPLE_ROWS_PER_COLUMN = 400  # With more, the inflation fades.
# Screening, and the likelihood under a link, cost anew for each target. So they read only this many.
_FEW_TARGETS = 4
_MIN_WARP = 0.1  # A change of the targets below this fraction of the noise is lost in it.

# A class or a count tells less than a measurement, so under a link the search starts from more noise.
_LINK_NOISE_FACTOR = 8
_DISPERSION_ROUNDS = 6  # Without noise, each lowers the dispersion by a decade or two.
_DISPERSION_TOLERANCE = 0.3  # A smaller change of the dispersion's logarithm starts no further round.
_MIN_RELATIVE_DISPERSION = 1e-9  # Below it, rounding errors spoil the factorization.


class Learned(NamedTuple):
    """The most probable hyperparameters.

    Attributes
    ----------
    hyperparameters : Hyperparameters
    n_rows : int
        The number of rows that the last stage read.
    uncertainty : float
        As for `Evidence`, in that stage.
    alpha_inflation : float
        The factor by which alpha should exceed the ratio of noise to signal.
    """

    hyperparameters: Hyperparameters
    n_rows: int
    uncertainty: float
    alpha_inflation: float = 1.0


def learn_hyperparameters(
    table: Observations, loss: Loss, rng: np.random.Generator, on_step: Callable[[], object]
) -> Learned:
    """Maximize the posterior: by Laplace's approximation under a link, and otherwise for Gaussian noise."""
    n_groups = len(np.unique(table.groups))
    hyperparameters = [kernel.hyperparameters for kernel in table.coarse_kernels]
    prior = Hyperprior(hyperparameters, table.has_missing, n_groups, has_groups=n_groups < len(table.groups))
    order = table.random_order(rng)
    if loss.link == "identity":
        return _learn_gaussian(table, prior, order, on_step)
    return _learn_with_link(table, prior, order, loss, on_step)


def _learn_gaussian(
    table: Observations, prior: Hyperprior, order: Array, on_step: Callable[[], object]
) -> Learned:
    """A short pilot run measures the noise, which sets the effort and the treatment of heavy tails."""
    targets = _standardized(table, table.targets)
    pilot_stage = table.first_stage(order, unexplained=1.0)
    posterior = _gaussian_posterior(table, prior, pilot_stage, targets, tempering=1.0)
    start = _start(table, prior, order, pilot_stage, targets)
    pilot = posterior.optimize(posterior.at(start), _PILOT_STEPS, on_step)
    unexplained = pilot.unexplained / np.mean(targets[pilot_stage.batches[0]] ** 2)
    tempering = likelihood_tempering(pilot)
    warped = warped_targets(table, targets, unexplained)

    stage = table.first_stage(order, unexplained)
    max_steps = stage.max_steps - _PILOT_STEPS
    point = posterior.tempered(pilot, tempering)
    posterior = posterior._replace(tempering=tempering)
    if _n_rows(stage) > _n_rows(pilot_stage):  # More rows may show detail that the pilot has moved away from.
        posterior = _gaussian_posterior(table, prior, stage, warped, tempering)
        point = posterior.at(_start(table, prior, order, stage, targets))
        max_steps = stage.max_steps
    elif warped is not targets:
        posterior = _gaussian_posterior(table, prior, stage, warped, tempering)
        point = posterior.at(pilot.coordinates)
    point = posterior.optimize(point, max_steps, on_step)

    if _n_rows(stage) < len(order):
        stage = table.second_stage(order, point.hyperparameters, point.unexplained)
        # The rows that are read also speak for those that are not, so they need less tempering.
        coverage = min(_n_rows(stage) / len(order), 1)
        posterior = _gaussian_posterior(table, prior, stage, warped, min(tempering / coverage, 1))
        point = posterior.optimize(posterior.at(with_rough_detail(prior, point)), stage.max_steps, on_step)
    inflation = alpha_inflation(table, point.unexplained)
    return Learned(point.hyperparameters, _n_rows(stage), point.uncertainty, inflation)


def _gaussian_posterior(
    table: Observations, prior: Hyperprior, stage: Stage, targets: Array, tempering: float
) -> Posterior:
    likelihoods = []
    for rows in stage.batches:
        varies = np.ptp(targets[rows], axis=0) > 0  # A constant has no signal to compare the noise with.
        if varies.any():
            likelihoods.append(GaussianLikelihood(table.batch(stage.kernels, rows, targets[:, varies])))
    return Posterior(prior, stage.kernels, likelihoods, tempering)


def warped_targets(table: Observations, targets: Array, unexplained: float) -> Array:
    """Noisy targets with their tails shortened by the inverse hyperbolic sine, or else the same array.

    Otherwise the few largest values of a skewed target would bend the kernel around themselves.
    """
    centred = targets - np.median(targets, axis=0)
    shortened = _standardized(table, np.arcsinh(centred / np.abs(centred).mean(axis=0)))
    change = min(unexplained / NOISY, 1) * (shortened - targets)
    return targets + change if np.mean(change**2) > _MIN_WARP * unexplained else targets


def alpha_inflation(table: Observations, unexplained: float) -> float:
    """Hyperparameters that were fitted to few noisy rows find more signal there than new rows have.

    Leave-one-out errors on those same rows share that optimism, so they cannot correct it.
    """
    n_rows, n_columns = table.X.shape
    scarcity = min(_AMPLE_ROWS_PER_COLUMN * n_columns / n_rows, 1)
    noisiness = min(unexplained / NOISY, 1)
    return float(_MAX_INFLATION ** (scarcity * noisiness))


def likelihood_tempering(point: Point) -> float:
    """The power of the likelihood that keeps heavy-tailed noise from bending the kernel around a few rows.

    Errors of kurtosis k tell ``2 / (k - 1)`` as much about a variance as normal ones do. Without noise, large
    errors are a sign of detail, so the power then tends to 1.
    """
    if point.unexplained == 0:
        return 1.0
    kurtosis = np.mean((np.concatenate(point.squared_errors, axis=None) / point.unexplained) ** 2)
    noisiness = min(point.unexplained / NOISY, 1)
    return float((2 / max(kurtosis - 1, 2)) ** noisiness)


def _learn_with_link(
    table: Observations, prior: Hyperprior, order: Array, loss: Loss, on_step: Callable[[], object]
) -> Learned:
    step = math.ceil(table.targets.shape[1] / _FEW_TARGETS)
    table = replace(table, targets=table.targets[:, ::step])
    targets = [Target.of(loss, y, table.precisions, table.has_intercept) for y in table.targets.T]
    if table.has_intercept and all(target.is_binary for target in targets):
        order = _classes_in_turn(order, table.targets)

    def optimize(stage: Stage, start: Array) -> Point:
        all_rows = np.concatenate(stage.batches)
        smoothed = np.column_stack([target.smoothed(all_rows) for target in targets])
        likelihoods = [
            LaplaceLikelihood(table.batch(stage.kernels, rows, smoothed), targets, rows)
            for rows in stage.batches
        ]
        posterior = Posterior(prior, stage.kernels, likelihoods)
        point = posterior.at(start)
        has_changed = _update_dispersions(targets, point)
        for _ in range(_DISPERSION_ROUNDS):
            if has_changed:
                point = posterior.at(point.coordinates)
            point = posterior.optimize(point, 2 * stage.max_steps, on_step)
            has_changed = _update_dispersions(targets, point)
            if not has_changed:
                break
        return point

    stage = table.first_stage(order, unexplained=0.0)
    start = _start(table, prior, order, stage, _standardized(table, table.targets))
    start[0] += math.log(_LINK_NOISE_FACTOR) / prior.scales[0]
    point = optimize(stage, start)
    if _n_rows(stage) < len(order):
        stage = table.second_stage(order, point.hyperparameters, unexplained=0.0)
        point = optimize(stage, point.coordinates)
    values = point.hyperparameters
    values = values._replace(missing_noise=np.zeros_like(values.missing_noise))
    return Learned(values, _n_rows(stage), point.uncertainty)


def _update_dispersions(targets: list[Target], point: Point) -> bool:
    """Scale each unknown dispersion with its leave-one-out loss, and return whether any has changed.

    In-sample residuals would not do: a closer fit would lower the dispersion, which makes the fit closer.
    """
    has_changed = False
    for target, unexplained in zip(targets, np.vstack(point.squared_errors).mean(axis=0)):
        dispersion = target.constant_dispersion * np.clip(unexplained, _MIN_RELATIVE_DISPERSION, 1)
        if not target.is_binary and abs(math.log(dispersion / target.dispersion)) >= _DISPERSION_TOLERANCE:
            target.dispersion = dispersion
            has_changed = True
    return has_changed


def _classes_in_turn(order: Array, indicators: Array) -> Array:
    """The `order` with the classes taking turns, which gets the rare ones into the first batch."""
    _, labels = np.unique(indicators[order], axis=0, return_inverse=True)
    by_class = np.argsort(labels, kind="stable")
    turns = np.empty(len(order), int)
    turns[by_class] = np.arange(len(order)) - np.searchsorted(labels[by_class], labels[by_class])
    return np.asarray(order[np.argsort(turns, kind="stable")])


def _start(table: Observations, prior: Hyperprior, order: Array, stage: Stage, targets: Array) -> Array:
    return initial_coordinates(prior, table.X[order], targets[order, :_FEW_TARGETS], _n_rows(stage))


def _standardized(table: Observations, targets: Array) -> Array:
    """Each target with a mean square of 1, after its mean is subtracted if there is an intercept."""
    targets = targets / np.abs(targets).max(axis=0)  # The squares then cannot overflow.
    if table.has_intercept:
        targets = targets - np.average(targets, axis=0, weights=table.precisions)
    return np.asarray(targets / np.sqrt(np.average(targets**2, axis=0, weights=table.precisions)))


def _n_rows(stage: Stage) -> int:
    return sum(map(len, stage.batches))
