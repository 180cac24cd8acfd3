"""The Riemannian Gauss-Newton method, on the manifold of tensor trains with fixed ranks.

Trains of fixed ranks form a smooth manifold. This solver minimises f(W) = loss(W) + alpha * penalty(W) on it,
and so moves all cores at once. One step from the point W is::

    1. Restrict f to the tangent space at W, where it is a quadratic with the gradient g.
    2. Minimise f(W + ξ) + λ |δ|² over tangent vectors ξ, whose variations of the cores are δ.
    3. W⁺ = W + ξ, rounded to the ranks of W. This is the retraction to the manifold.
    4. gain = (f(W) - f(W⁺)) / (f(W) - f(W + ξ))
       If the gain is positive, accept W⁺, and lower μ if the gain is near 1. Otherwise raise μ, and go to 2.

This is the Levenberg-Marquardt method, and `ttalg_solvers.gauss_newton` has its steps 1 and 2. The damping
λ = μ |g| / max(|W|, 1) shortens the step until the manifold is nearly flat over its length. It vanishes with
the gradient, so a run that begins near a minimum takes full steps at once.

Lengths and the retraction's error are measured in whitened coordinates, in which the features of each column
are nearly orthonormal. So they measure the change of the predictions, and not that of the coefficients.

References
----------
Steinlechner, "Riemannian optimization for high-dimensional tensor completion", SIAM J. Sci. Comput. 38
(2016), has the tangent space and the retraction.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

import ttalg
from ttalg import TangentSpace, TensorTrain
from ttalg_solvers.common import TINY, Array, largest_or_one
from ttalg_solvers.gauss_newton import GaussNewtonModel

# A single step may be damped too much for the fit loop to judge convergence.
_STEPS_PER_SWEEP = 3

_INITIAL_DAMPING_FACTOR = 1.0  # μ
_MIN_DAMPING_FACTOR = 1e-6  # From here, a few rejected steps restore a strong damping.
# An accepted step divides μ by at most this. Rejections multiply it by this, twice this, and so on.
_DAMPING_CHANGE = 4
_MAX_ATTEMPTS = 8  # They span ten decades of μ.

# A smaller relative decrease of the objective is within the rounding error of a sum over the rows.
_MIN_RELATIVE_DECREASE = 1e-14
# Eigenvalues of a Gram matrix below this fraction of the largest are dominated by rounding errors.
_MIN_WHITENING_FLOOR = 1e-10


class Riemannian(ttalg.Solver):
    """The Riemannian Gauss-Newton method, which moves all cores at once. Use it where ALS stalls.

    Each step solves a damped least-squares problem on the `TangentSpace` by preconditioned conjugate
    gradients, and retracts to the ranks. A sweep is a few steps, and costs many sweeps of ALS. It pays on
    correlated columns, and where a tensor is completed from few entries.

    Examples
    --------
    >>> truth = ttalg.TensorTrain.random((8, 8, 8, 8), rank=2, rng=0)
    >>> indices = np.random.default_rng(1).integers(8, size=(1000, 4))
    >>> train = ttalg.complete(indices, truth.at(indices), truth.shape, solver="riemannian", rng=2)
    >>> bool((train - truth).norm() < 1e-6 * truth.norm())
    True
    """

    def iterate(self, problem: ttalg.Problem, start: TensorTrain) -> Iterator[TensorTrain]:
        search = _LevenbergMarquardt(problem, start)
        while True:
            for _ in range(_STEPS_PER_SWEEP):
                if not search.step():
                    break
            yield search.weights


class _LevenbergMarquardt:
    """The iteration of the module's docstring. `weights` is the current train W."""

    def __init__(self, problem: ttalg.Problem, start: TensorTrain) -> None:
        self.weights = start
        self._problem = problem
        self._whitening = _Whitening(problem)
        self._damping_factor = _INITIAL_DAMPING_FACTOR

    def step(self) -> bool:
        """Move to a train with a lower objective. Return whether one was found."""
        problem = self._problem
        whitening = self._whitening
        objective = problem.objective(self.weights)  # Alpha may have changed since the last step.

        # Step 1: the quadratic model.
        space = TangentSpace(whitening.apply(self.weights))
        left = _mode_products(whitening.inverses, space.left)
        right = _mode_products(whitening.inverses, space.right)
        model = GaussNewtonModel(problem, self.weights, left, right, whitening.metrics)
        whitened_descents = _mode_products(whitening.inverses, model.descents)
        gradient_norm = math.hypot(*(np.linalg.norm(descent) for descent in whitened_descents))
        if gradient_norm == 0:
            return False
        # The damping bounds the step's length by `scale` / μ. The target has a magnitude of about 1.
        scale = max(float(space.point.norm()), 1.0)

        damping_factor = self._damping_factor
        for attempt in range(_MAX_ATTEMPTS):
            if attempt > 0:
                damping_factor *= _DAMPING_CHANGE * 2 ** (attempt - 1)

            # Step 2: the damped minimiser.
            try:
                step = model.step(damping_factor * gradient_norm / scale)
            except np.linalg.LinAlgError:
                continue
            if not step.predicted_decrease > _MIN_RELATIVE_DECREASE * objective:
                break

            # Steps 3 and 4: retract, and compare the decrease with the prediction.
            candidate = whitening.undo(space.retract(whitening.apply(step.tangent)))
            gain = (objective - problem.objective(candidate)) / step.predicted_decrease
            if gain > 0:
                self.weights = candidate
                self._damping_factor = max(damping_factor * _damping_ratio(gain), _MIN_DAMPING_FACTOR)
                return True
        return False


def _damping_ratio(gain: float) -> float:
    """The change of μ after an accepted step: a doubling at a gain of 0, none at 1/2, and a drop near 1."""
    return max(1 - (2 * min(gain, 1) - 1) ** 3, 1 / _DAMPING_CHANGE)


class _Whitening:
    """The change to coordinates in which each column's features are nearly orthonormal over the rows.

    It multiplies each mode by a symmetric matrix, and so changes no rank.

    Attributes
    ----------
    matrices, inverses, metrics : lists of arrays
        For each mode, that matrix, its inverse and its square.
    """

    def __init__(self, problem: ttalg.Problem) -> None:
        self.matrices: list[Array] = []
        self.inverses: list[Array] = []
        spectra = [column.spectrum for column in problem.columns]
        largest_eigenvalues = [largest_or_one(values) for values, _ in spectra]
        floor = _whitening_floor(problem, largest_eigenvalues)
        for (values, vectors), largest in zip(spectra, largest_eigenvalues):
            # The floor lifts the small eigenvalues, and the divisor keeps the largest one unchanged.
            scales = np.sqrt((values.clip(0) + floor * largest) / (1 + floor))
            self.matrices.append((vectors * scales) @ vectors.T)
            self.inverses.append((vectors / scales) @ vectors.T)
        self.metrics = [matrix @ matrix for matrix in self.matrices]

    def apply(self, train: TensorTrain) -> TensorTrain:
        return TensorTrain(_mode_products(self.matrices, train.cores))

    def undo(self, train: TensorTrain) -> TensorTrain:
        return TensorTrain(_mode_products(self.inverses, train.cores))


def _whitening_floor(problem: ttalg.Problem, largest_eigenvalues: Sequence[float]) -> float:
    """The relative eigenvalue below which the penalty outweighs the rows.

    Whitening such a direction fully would amplify the penalty, and make that the ill-conditioned part.
    """
    # The product of the eigenvalues of many columns can leave the range of floats, so use logarithms.
    log_alpha = np.log(problem.alpha / problem.total_weight + TINY)
    log_floor = log_alpha - np.log(largest_eigenvalues).sum()
    return float(np.exp(np.clip(log_floor, np.log(_MIN_WHITENING_FLOOR), 0)))


def _mode_products(matrices: Sequence[Array], cores: Sequence[Array]) -> list[Array]:
    """Each core with its middle axis multiplied by a matrix."""
    return [matrix @ core for matrix, core in zip(matrices, cores)]
