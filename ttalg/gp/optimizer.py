"""The most probable hyperparameters, by the Levenberg-Marquardt method.

The Hessian is approximated by the average information. Where a step shows more curvature than that, a
symmetric rank-one (SR1) secant correction adds it, which keeps the following steps from zigzagging.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ttalg._util.threads import map_each
from ttalg._util.types import Array
from ttalg.gp.hyperprior import Hyperparameters, Hyperprior
from ttalg.gp.kernels import Kernel
from ttalg.gp.likelihoods.batch import Covariance, Evidence
from ttalg.linalg import Cholesky

NOISY = 0.4
"""The unexplained fraction of the variance from which a target counts as noisy."""

_SINGLE_PRECISION_NOISE = 3e-4  # From this noise on, it hides the rounding errors of single precision.
_MAX_CHANGE = 3.0  # Of a hyperparameter in one step. No quadratic model of the likelihood holds farther.
_DAMPING_FACTOR = 4  # By which the damping rises after a rejected step, and falls after a good one.
_LOW_DAMPING = 0.3  # Below it, the gain that a step predicts is about all that is left.

# The gain in log density that is not worth a step is this for each row, up to 1.
_TOLERANCE_PER_ROW = 0.003
# Without noise, the optimum is at the end of a long valley, so the tolerance shrinks by up to this factor.
_MIN_TOLERANCE_FACTOR = 0.1


class Likelihood(Protocol):
    """The marginal likelihood of one batch."""

    def evidence(self, covariance: Covariance) -> Evidence: ...


class Point(NamedTuple):
    """The negative log posterior at some coordinates of the hyperprior.

    Attributes
    ----------
    coordinates : (P,) array
    hyperparameters : Hyperparameters
    value : float
    gradient, precisions : (P,) arrays
    root : (R, P) array
        The Hessian is approximated by ``root.T @ root + diag(precisions)``.
    squared_errors : list of (M, K) arrays
        For each batch, the leave-one-out loss of each row and target, relative to the mean loss of a
        constant.
    uncertainty : float
        The mean of `Evidence.uncertainty` over the batches.
    """

    coordinates: Array
    hyperparameters: Hyperparameters
    value: float
    gradient: Array
    precisions: Array
    root: Array
    squared_errors: list[Array]
    uncertainty: float

    @property
    def unexplained(self) -> float:
        """The fraction of the variance that leave-one-out predictions do not explain."""
        return float(np.concatenate(self.squared_errors, axis=None).mean())

    def newton_step(self, damping: Array, corrections: Sequence[Array]) -> Array:
        """The Newton step, after adding the diagonal `damping` and the `corrections` to the Hessian."""
        scale = 1 / np.sqrt(self.precisions + damping)
        root = np.vstack([self.root, *corrections]) * scale
        gradient = self.gradient * scale
        n_rows, n_coordinates = root.shape
        if n_coordinates <= n_rows:
            return np.asarray(-scale * Cholesky(root.T @ root + np.eye(n_coordinates)).solve(gradient))
        # A wide table has more coordinates than rows, so Woodbury's identity gives the smaller system.
        dual = Cholesky(root @ root.T + np.eye(n_rows)).solve(root @ gradient)
        return np.asarray(scale * (dual @ root - gradient))

    def secant_correction(self, other: "Point", corrections: Sequence[Array]) -> list[Array]:
        """The SR1 correction for the step to `other`, if the Hessian has clearly missed some curvature."""
        step = other.coordinates - self.coordinates
        root = np.vstack([self.root, *corrections])
        expected = (root @ step) @ root + self.precisions * step
        missed = other.gradient - self.gradient - expected
        missed_curvature = missed @ step
        if missed_curvature <= expected @ step / 2:
            return []
        return [missed / np.sqrt(missed_curvature)]


class Posterior(NamedTuple):
    """The posterior of the hyperparameters, given batches whose likelihood has the power `tempering`."""

    prior: Hyperprior
    kernels: Sequence[Kernel]
    likelihoods: Sequence[Likelihood]
    tempering: float = 1.0

    def at(self, coordinates: Array) -> Point:
        """The value and the derivatives at these coordinates."""
        values = self.prior.hyperparameters(coordinates)
        dtype = np.float32 if values.noise > _SINGLE_PRECISION_NOISE else np.float64
        factors = [kernel.factor(own, dtype) for kernel, own in zip(self.kernels, values.kernels)]
        covariance = Covariance(factors, values.noise, values.group_noise, values.missing_noise)
        parts = map_each(lambda likelihood: likelihood.evidence(covariance), self.likelihoods)

        gradient = sum(part.gradient for part in parts)
        derivatives = np.vstack([gradient, *(part.root for part in parts)])
        derivatives = self.prior.pull_back(derivatives, values.noise)
        cost, precisions = self.prior.cost(coordinates)
        return Point(
            coordinates,
            values,
            value=self.tempering * sum(part.value for part in parts) + cost,
            gradient=self.tempering * derivatives[0] + precisions * coordinates,
            precisions=precisions,
            root=np.sqrt(self.tempering) * derivatives[1:],
            squared_errors=[part.squared_errors for part in parts],
            uncertainty=float(np.mean([part.uncertainty for part in parts])),
        )

    def tempered(self, point: Point, tempering: float) -> Point:
        """A point of this posterior, as the posterior with another `tempering` would give it."""
        ratio = tempering / self.tempering
        cost, _ = self.prior.cost(point.coordinates)
        prior_gradient = point.precisions * point.coordinates
        return point._replace(
            value=cost + ratio * (point.value - cost),
            gradient=prior_gradient + ratio * (point.gradient - prior_gradient),
            root=np.sqrt(ratio) * point.root,
        )

    def optimize(self, point: Point, max_steps: int, on_step: Callable[[], object]) -> Point:
        """Take up to `max_steps` steps from `point`."""
        damping = 1.0
        last_gain = np.inf
        corrections: list[Array] = []
        for _ in range(max_steps):
            tolerance = self._tolerance(point)
            step = point.newton_step(damping * self.prior.scales**2, corrections)
            while self.prior.largest_change(step) > _MAX_CHANGE:
                damping *= 2
                step = point.newton_step(damping * self.prior.scales**2, corrections)
            predicted_gain = -point.gradient @ step / 2
            if predicted_gain < tolerance and (damping <= _LOW_DAMPING or last_gain < tolerance):
                break

            try:
                candidate = self.at(point.coordinates + step)
            except np.linalg.LinAlgError:  # The noise is so low that rounding made the covariance indefinite.
                candidate = point
            on_step()
            corrections = corrections[-1:] + point.secant_correction(candidate, corrections[-1:])
            gain = point.value - candidate.value
            if gain <= 0:
                damping = _DAMPING_FACTOR * damping + _LOW_DAMPING
                last_gain = min(last_gain, predicted_gain)
                continue
            point = candidate
            if (gain + last_gain) / 2 < tolerance:
                break
            last_gain = gain
            if gain > predicted_gain / 2:
                damping /= _DAMPING_FACTOR
        return point

    def _tolerance(self, point: Point) -> float:
        """The gain in log density that is not worth a step."""
        n_rows = sum(map(len, point.squared_errors))
        n_targets = max(errors.shape[1] for errors in point.squared_errors)
        at_full_noise = n_targets * min(
            self.tempering * n_rows * _TOLERANCE_PER_ROW + _MIN_TOLERANCE_FACTOR, 1
        )
        return float(at_full_noise * np.clip(point.unexplained / NOISY, _MIN_TOLERANCE_FACTOR, 1))
