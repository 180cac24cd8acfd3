"""`StandardizedLoss`: the user's loss as a function of a train's value in standard units."""

import math
from dataclasses import replace
from typing import Self

import numpy as np

from ttalg._util.types import Array
from ttalg.losses import Loss
from ttalg.regression.scaling import Scaling

_MAX_STEP = 2.0  # The largest distance of a working target from a value of 0.


class StandardizedLoss(Loss):
    """``loss(y, intercept + scale * value)``, divided so that its mean Hessian at the value 0 is 2.

    The targets y stay in the user's units.
    """

    loss: Loss
    scaling: Scaling

    @property
    def is_quadratic(self) -> bool:  # type: ignore[override]
        return self.loss.is_quadratic

    def values_of(self, scores: Array) -> Array:
        """The values that give these scores."""
        return (scores - self.scaling.intercept) / self.scaling.scale

    def scores_of(self, values: Array) -> Array:
        """The inverse of `values_of`."""
        return self.scaling.intercept + self.scaling.scale * values

    def value(self, y: Array, score: Array) -> Array:
        if self.is_quadratic:  # In the user's units, the squares may overflow.
            return np.asarray((self.values_of(y) - score) ** 2)
        return self.loss.value(y, self.scores_of(score)) / self.scaling.user_loss(1.0)

    def error(self, y: Array, score: Array) -> Array:
        if self.is_quadratic:
            return self.value(y, score)
        return self.loss.error(y, self.scores_of(score)) / self.scaling.user_loss(1.0)

    def derivatives(self, y: Array, score: Array) -> tuple[Array, Array]:
        if self.is_quadratic:
            return 2 * (score - self.values_of(y)), np.full(len(y), 2.0)
        gradient, hessian = self.loss.derivatives(y, self.scores_of(score))
        return gradient / (self.scaling.loss_factor * self.scaling.scale), hessian / self.scaling.loss_factor

    def adapted(self, y: Array, score: Array, weights: Array) -> Self:
        if not self.loss.is_adaptive:
            return self
        return replace(self, loss=self.loss.adapted(y, self.scores_of(score), weights))

    def working_rows(self, y: Array, values: Array, step_length: float = 1.0) -> tuple[Array, Array]:
        """The working targets and the factors on the weights, of the quadratic model around `values`."""
        if self.is_quadratic:
            return self.values_of(y), np.ones(len(y))
        gradient, hessian = self.derivatives(y, values)
        # Where the loss is nearly linear, a Newton step is unbounded, so the Hessian is raised to bound it.
        # The bound grows with the value, so that a distant optimum is still reached in a few steps.
        max_step = _MAX_STEP * (1 + np.abs(values))
        hessian = np.maximum(hessian, np.abs(gradient) / max_step) / step_length
        step = np.divide(-gradient, hessian, out=np.zeros_like(values), where=hessian > 0)
        return values + step, hessian / 2

    def user_error(self, mean_loss: float) -> float:
        """A mean loss as the history reports it: an RMSE, or the mean of a non-quadratic loss."""
        if self.is_quadratic:
            return math.sqrt(mean_loss) * self.scaling.scale
        return float(self.scaling.user_loss(mean_loss))
