"""The marginal likelihood under a loss with a link, by Laplace's approximation.

Least squares would take the rows of a pure class, or a run of zeros, for proof that there is no noise. So a
row's likelihood is ``exp(-precision * loss / dispersion)``. With the notation of `mode`, the negative log
marginal likelihood is about::

    sum(precisions * loss) / dispersion + fᵀ K⁻¹ f / 2 + log det B / 2

The gradient includes the movement of the mode. See Rasmussen and Williams, Gaussian Processes for Machine
Learning, algorithm 5.1.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ttalg._util.types import Array
from ttalg.gp.likelihoods.batch import Batch, Covariance, Evidence
from ttalg.gp.likelihoods.mode import Mode, find_mode, first_guess
from ttalg.losses import LINKS, Loss

_INTERCEPT_VARIANCE = 10.0  # In squared logarithms or log-odds, so a batch's own level is nearly free.
_DIFFERENCE_STEP = float(np.sqrt(np.finfo(float).eps))  # Of a forward difference, for the third derivative.
_PSEUDO_EVENTS = 1 / 3  # For label smoothing. A whole event would make separable classes too uncertain.
MAX_ERROR = 1e100  # An overflowing loss counts as this, so that sums and squares stay finite.
_TINY = float(np.finfo(float).tiny)


@dataclass
class Target:
    """One target under its loss, which all batches share.

    Attributes
    ----------
    loss : Loss
    y, precisions : arrays
        For all rows, from which a batch takes its own.
    mean, hessian, error : float
        The best constant prediction, and the mean Hessian and the mean loss there.
    constant_dispersion : float
        Pearson's estimate of the dispersion at that constant.
    dispersion : float
        The current one. The scores have the noise variance ``dispersion / hessian``.
    alpha_factor : float
        Alpha in the loss's units, divided by the ratio of that noise to the signal.
    is_binary : bool
        Whether the targets are the classes 0 and 1, whose dispersion is known.
    """

    loss: Loss
    y: Array
    precisions: Array
    mean: float
    hessian: float
    error: float
    constant_dispersion: float
    dispersion: float
    alpha_factor: float
    is_binary: bool

    @classmethod
    def of(cls, loss: Loss, y: Array, precisions: Array, has_intercept: bool) -> "Target":
        """The target with the dispersion of its best constant."""
        given = _constant_fit(loss, y, precisions)
        constant = given
        is_binary = loss.link == "logit" and bool(np.isin(y, [0, 1]).all())
        if is_binary:
            if has_intercept:
                # Weighting rows by their class moves only the intercept (Prentice and Pyke, Biometrika 66,
                # 1979), so each class gets the mean precision 1.
                labels = y.astype(int)
                precisions = precisions / (np.bincount(labels, precisions) / np.bincount(labels))[labels]
            # Even odds set the scale, so that a rare class expects effects of the usual size.
            constant = _constant_fit(loss, np.append(y, 1 - y), np.tile(precisions, 2))
        alpha_factor = constant.hessian / 2 * given.dispersion / constant.dispersion
        return cls(loss, y, precisions, *constant, constant.dispersion, alpha_factor, is_binary)

    def smoothed(self, rows: Array) -> Array:
        """The target with part of an event spread over the zeros among `rows`, and likewise for ones.

        Without such label smoothing (Platt, 1999), separable events would raise the scores without bound.
        """
        n_zeros = np.count_nonzero(self.y[rows] == 0)
        floor = _PSEUDO_EVENTS * self.y[self.y > 0].min() / (n_zeros + 1)
        events = 1 - _PSEUDO_EVENTS / (len(rows) - n_zeros + 1) if self.is_binary else self.y
        return np.asarray(np.where(self.y == 0, floor, events))


class _ConstantFit(NamedTuple):
    mean: float
    hessian: float
    error: float
    dispersion: float


def _constant_fit(loss: Loss, y: Array, weights: Array) -> _ConstantFit:
    mean = np.average(y, weights=weights)
    scores = np.full(len(y), LINKS[loss.link].forward(mean))
    gradient, hessian = (weights * each for each in loss.derivatives(y, scores))
    dispersion = gradient @ gradient / hessian.sum()
    error = np.average(loss.error(y, scores), weights=weights)
    if error <= 0:  # Where y hardly varies, the loss is lost in rounding. It is then half the dispersion.
        error = dispersion / 2
    return _ConstantFit(mean, hessian.sum() / weights.sum(), error, dispersion)


class _TargetEvidence(NamedTuple):
    """One target's part, with derivatives by the kernel matrix before its multiplication by the signal."""

    value: float
    dual_matrix: Array
    mode: Mode
    signal: float
    squared_errors: Array
    uncertainty: float


class LaplaceLikelihood:
    """A batch under a loss. The rows of a group share a random effect, and missing values add no noise.

    Parameters
    ----------
    batch : Batch
        With smoothed targets.
    targets : list of Target
    rows : array
        The batch's rows among those of the targets.
    """

    def __init__(self, batch: Batch, targets: list[Target], rows: Array) -> None:
        self.batch = batch
        self._targets = targets
        self._precisions = [target.precisions[rows] for target in targets]
        self._offsets = [self._offset(index) for index in range(len(targets))]
        self._guesses = [
            first_guess(y, target.loss, offset)
            for y, target, offset in zip(batch.targets.T, targets, self._offsets)
        ]

    def evidence(self, covariance: Covariance) -> Evidence:
        """The likelihood of the batch under this covariance."""
        batch = self.batch
        product = batch.product(covariance)
        kernel = product.astype(float)
        kernel[batch.pairs] += covariance.group_noise
        parts = [self._of_target(index, kernel, covariance.noise) for index in range(len(self._targets))]

        dual_matrix = sum((part.dual_matrix for part in parts[1:]), start=parts[0].dual_matrix)
        probe = batch.signs @ np.array([part.signal * part.mode.dual for part in parts])
        group_trace, group_product = batch.contract_groups(covariance, dual_matrix, probe)
        kernel_traces, kernel_products = batch.contract_kernels(covariance, product, dual_matrix, probe)
        # The signal is inversely proportional to the noise.
        noise_trace = -np.vdot(dual_matrix, kernel)
        unused = np.zeros((len(covariance.missing_noise), len(probe)))
        traces = np.concatenate([[noise_trace, group_trace], kernel_traces, unused[:, 0]])
        products = np.vstack([-kernel @ probe, group_product, kernel_products, unused])

        roots = [part.mode.factor.solve_lower((products * part.mode.roots).T) for part in parts]
        return Evidence(
            value=sum(part.value for part in parts),
            gradient=traces / 2,
            root=np.vstack(roots) / np.sqrt(2 * len(parts)),
            squared_errors=np.column_stack([part.squared_errors for part in parts]),
            uncertainty=min(part.uncertainty for part in parts),
        )

    def _offset(self, index: int) -> float:
        """The score of the batch's mean. One more typical row keeps it finite where all targets are 0."""
        if not self.batch.has_intercept:
            return 0.0
        target = self._targets[index]
        precisions = self._precisions[index]
        mean = (precisions @ self.batch.targets[:, index] + target.mean) / (precisions.sum() + 1)
        return float(LINKS[target.loss.link].forward(mean))

    def _of_target(self, index: int, kernel: Array, noise: float) -> _TargetEvidence:
        target = self._targets[index]
        y = self.batch.targets[:, index]
        precisions = self._precisions[index]
        offset = self._offsets[index]
        signal = target.dispersion / target.hessian / noise
        prior = signal * kernel
        if self.batch.has_intercept:
            prior += _INTERCEPT_VARIANCE
        mode = find_mode(prior, y, precisions / target.dispersion, target.loss, offset, self._guesses[index])
        self._guesses[index] = mode.values  # The next covariance is close to this one.

        inverse = mode.factor.inverse()
        with np.errstate(over="ignore", invalid="ignore"):
            losses = target.loss.error(y, offset + mode.leave_one_out(inverse)) / target.error
        squared_errors = precisions * np.nan_to_num(losses, nan=MAX_ERROR).clip(0, MAX_ERROR)

        # A change dK moves the mode by (I - K C⁻¹) dK a, and with it H and the determinant of B.
        leverages = 1 - inverse.diagonal()
        variances = np.minimum(leverages / inverse.diagonal() / mode.roots**2, prior.diagonal())
        uncertainty = float(np.average(variances, weights=mode.roots**2) / signal)
        by_mode = leverages * _slope_of_log_hessian(target.loss, y, offset + mode.values) / 2
        by_mode -= mode.roots * mode.factor.solve(mode.roots * (prior @ by_mode))

        # The dual matrix is C⁻¹ - a aᵀ + b aᵀ + a bᵀ, with C⁻¹ = √H B⁻¹ √H and with b for `by_mode`.
        dual_matrix = inverse
        dual_matrix *= mode.roots[:, None]
        dual_matrix *= signal * mode.roots
        vectors = np.array([mode.dual, signal * (by_mode - mode.dual / 2)])
        dual_matrix += np.dot(vectors.T, vectors[::-1])
        value = mode.cost + float(np.log(mode.factor.lower.diagonal()).sum())
        return _TargetEvidence(value, dual_matrix, mode, signal, squared_errors, uncertainty)


def _slope_of_log_hessian(loss: Loss, y: Array, scores: Array) -> Array:
    _, below = loss.derivatives(y, scores)
    _, above = loss.derivatives(y, scores + _DIFFERENCE_STEP)
    return np.asarray(np.log(np.maximum(above, _TINY) / np.maximum(below, _TINY)) / _DIFFERENCE_STEP)
