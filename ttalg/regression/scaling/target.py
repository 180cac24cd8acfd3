"""The intercept, the scale and the mean Hessian of a fit, from the best constant score.

A *score* is a prediction before any inverse link, and a loss's *error* is its excess over the loss of a
perfect prediction (`Loss.error`).

For a quadratic loss, the best constant is the weighted mean of y, and the scale is the standard deviation.
For any other loss, Newton's method finds the constant. With e, g and h the weighted means of the loss's
error, gradient and Hessian at the current constant::

    intercept ← intercept - g / h,        scale = sqrt(2 e / h)

For the squared error, those formulas give the mean and the standard deviation again.
"""

import math
from typing import NamedTuple

import numpy as np

from ttalg._util.types import Array
from ttalg.data.rows.base import Rows
from ttalg.data.rows.chunk import Chunk, sample
from ttalg.losses import LINKS, Loss, check_targets, quadratic_hessian
from ttalg.regression.dataset import Dataset
from ttalg.regression.scaling import Scaling

ADAPTATION_ROWS = 20_000
"""The size of the sample for `Loss.adapted`. It gives the size of the errors to within a percent."""

_MAX_NEWTON_STEPS = 100
_STEP_RTOL = 1e-8  # Newton's method stops at a step of this fraction of the scale.
_EPSILON = float(np.finfo(float).eps)


class ConstantFit(NamedTuple):
    """The best constant score, as the intercept of a `Scaling`, and the loss adapted to its errors."""

    scaling: Scaling
    loss: Loss


def fit_constant(dataset: Dataset, loss: Loss, fit_intercept: bool) -> ConstantFit:
    """Find the constant score with the least loss on the training rows. Without `fit_intercept` it is 0.

    Raises
    ------
    ValueError
        If a target is outside the loss's domain, or the loss is not finite or has no positive Hessian.
    """
    if loss.domain != (-math.inf, math.inf):
        for rows in (dataset.validation, dataset.rows):
            if rows is not None:
                rows.sum(_check_domain, loss)
    if loss.is_quadratic:
        mean, scale = mean_and_scale(dataset.rows, center=fit_intercept)
        return ConstantFit(Scaling(mean, scale, quadratic_hessian(loss)), loss)
    return _fit_by_newton(dataset, loss, fit_intercept)


def mean_and_scale(rows: Rows[Chunk], center: bool) -> tuple[float, float]:
    """The weighted mean of y, or 0 unless `center`, and the root mean square of y about that value.

    A constant target gets a positive scale all the same.
    """
    # Dividing by a power of two near the largest magnitude is exact, and keeps the squares from overflowing.
    largest = rows.sum(_largest_magnitude, add=max)
    _, exponent = math.frexp(largest)  # 2**(exponent - 1) <= largest < 2**exponent, which may overflow.
    divisor = 2.0 ** (exponent - 1) if largest else 1.0
    total_weight, total, _ = rows.sum(_moments, 0.0, divisor)
    if not total_weight > 0:
        raise ValueError("There is nothing to fit: there are no rows, or every sample weight is zero.")
    mean = total / total_weight if center else 0.0
    _, remainder, sum_of_squares = rows.sum(_moments, mean, divisor)
    if center:  # The corrected two-pass algorithm: the remainder is the rounding error of the first mean.
        mean += remainder / total_weight
        sum_of_squares = max(sum_of_squares - remainder * (remainder / total_weight), 0.0)
    deviation = math.sqrt(sum_of_squares / total_weight)
    return mean * divisor, (deviation if deviation else 1.0) * divisor


def _fit_by_newton(dataset: Dataset, loss: Loss, fit_intercept: bool) -> ConstantFit:
    """Newton's method on the constant, with steps of at most one scale."""
    rows = dataset.rows
    subsample = sample(rows, ADAPTATION_ROWS)
    weights = subsample.sqrt_weights() ** 2
    intercept = _initial_intercept(rows, subsample, loss) if fit_intercept else 0.0
    lowest, highest = rows.sum(_target_range, add=_merge_ranges)
    is_constant_target = lowest == highest
    for _ in range(_MAX_NEWTON_STEPS):
        adapted = loss.adapted(subsample.y, np.full(len(subsample), intercept), weights)
        error, gradient, hessian = rows.sum(_sums_at_constant, adapted, intercept) / dataset.total_weight
        if not (np.isfinite([error, gradient]).all() and 0 < hessian < math.inf):
            raise ValueError(
                f"{loss} must be finite and have a positive second derivative. At the score {intercept:g}, "
                f"the means of its value and derivatives are {error:g}, {gradient:g} and {hessian:g}."
            )
        scale = math.sqrt(2 * max(error, 0) / hessian)
        step = -gradient / hessian
        if not fit_intercept or abs(step) <= _STEP_RTOL * scale or is_constant_target:
            break
        intercept += float(np.clip(step, -scale, scale))
    return ConstantFit(Scaling(intercept, scale if scale else 1.0, float(hessian)), adapted)


def _initial_intercept(rows: Rows[Chunk], subsample: Chunk, loss: Loss) -> float:
    """The median, which outliers do not move. With a link, the score of the mean: the median may be 0."""
    if loss.link == "identity":
        return float(np.median(subsample.y))
    mean, _ = mean_and_scale(rows, center=True)
    if mean == 0:  # No finite score predicts 0.
        mean = _EPSILON
    return float(LINKS[loss.link].forward(np.array(mean)))


def _check_domain(chunk: Chunk, loss: Loss) -> int:
    """Check the chunk's targets. The result only gives `Rows.sum` something to add."""
    check_targets(loss, chunk.y)
    return len(chunk)


def _largest_magnitude(chunk: Chunk) -> float:
    return float(np.max(np.abs(chunk.y), initial=0.0, where=chunk.sqrt_weights() > 0))


def _moments(chunk: Chunk, mean: float, divisor: float) -> tuple[float, float, float]:
    """The weighted sums of the powers 0, 1 and 2 of ``y / divisor - mean``."""
    sqrt_weights = chunk.sqrt_weights()
    deviations = sqrt_weights * (chunk.y / divisor - mean)
    return (
        float(np.dot(sqrt_weights, sqrt_weights)),
        float(np.dot(sqrt_weights, deviations)),
        float(np.dot(deviations, deviations)),
    )


def _target_range(chunk: Chunk) -> tuple[float, float]:
    """The lowest and the highest target of the rows with a positive weight."""
    y = chunk.y[chunk.sqrt_weights() > 0]
    return y.min(initial=math.inf), y.max(initial=-math.inf)


def _merge_ranges(first: tuple[float, float], second: tuple[float, float]) -> tuple[float, float]:
    return min(first[0], second[0]), max(first[1], second[1])


def _sums_at_constant(chunk: Chunk, loss: Loss, intercept: float) -> Array:
    """The weighted sums of the loss's error, gradient and Hessian, where every score is `intercept`."""
    score = np.full(len(chunk), intercept)
    terms = np.broadcast_arrays(loss.error(chunk.y, score), *loss.derivatives(chunk.y, score))
    return np.asarray(np.array(terms) @ chunk.sqrt_weights() ** 2)
