"""The exact posterior of the Gaussian process on a few rows: its mean train and its leave-one-out values.

On M rows, the weight tensor of the mean is a sum of M outer products::

    W = Σ over m of  dual[m] · φ₁(x[m, 1]) ∘ ... ∘ φₙ(x[m, n])

It is the optimum at unlimited rank, and so the best start for the sweeps. From any other start they take
long to find it, and with little noise they hardly do.
"""

from collections.abc import Mapping
from functools import cached_property
from itertools import accumulate

import numpy as np

from ttalg._util.types import Array
from ttalg.auto.interactions.levels import Levels
from ttalg.auto.trials import MAX_RANK
from ttalg.data.rows.chunk import Chunk, sample
from ttalg.gp.likelihoods.mode import Mode, factorize, find_mode, first_guess
from ttalg.linalg import Cholesky, row_kron, truncated_svd
from ttalg.model.interfaces import encode
from ttalg.regression.objective import Objective
from ttalg.regression.scaling.loss import StandardizedLoss
from ttalg.train.tensor_train import TensorTrain

_CONSTANT_WEIGHT = 10  # The constant's norm over the sketch's, which makes it the leading singular vector.
_TILE_ROWS = 64  # This many rows of the kernel matrix stay in the CPU's cache through all columns.
_INTERCEPT_ROWS = 500  # Enough to estimate one number.


class KernelMatrix:
    """The features of M rows, their kernel matrix, and its factorizations. Targets can share all of them.

    Attributes
    ----------
    features : list of (S, M) arrays
    matrix : (M, M) array
    """

    def __init__(self, objective: Objective, X: Array, high_cardinality: Mapping[int, Levels]) -> None:
        self.features = [encode(each.feature, X[:, n], each.mean) for n, each in enumerate(objective.columns)]
        self.matrix = _product_kernel(
            [phi for n, phi in enumerate(self.features) if n not in high_cardinality], len(X)
        )
        for column, levels in high_cardinality.items():
            self.matrix *= levels.kernel_matrix(X[:, column])
        self._factorizations: dict[float, Factorization] = {}

    def factorization(self, weights: Array, alpha: float) -> "Factorization":
        """That of the squared error at this alpha. The `weights` must be the same in every call."""
        if alpha not in self._factorizations:
            roots = np.sqrt(weights / alpha)
            self._factorizations[alpha] = Factorization(roots, factorize(self.matrix, roots))
        return self._factorizations[alpha]

    def train(self, dual: Array, max_rank: int, rng: np.random.Generator) -> TensorTrain:
        """The mean with this dual, rounded by a random sketch to `max_rank` and one rank for the constant."""
        n_probes = max(2 * max_rank, MAX_RANK)  # The random functions that sketch the right side of a bond.
        # Random signs keep the constants of many columns at one size. Normal numbers would span decades.
        sketches = (phi.T @ rng.choice([-1.0, 1.0], (len(phi), n_probes)) for phi in self.features[:0:-1])
        first_sketch = dual[:, None] / np.sqrt(n_probes)
        right_sketches = list(accumulate(sketches, np.multiply, initial=first_sketch))[:0:-1]

        cores = []
        left = np.ones((1, len(dual)))
        for phi, right in zip(self.features, right_sketches):
            terms = row_kron([left, phi])
            sketch = terms @ right
            # The constant may have the least norm and yet the largest effect on predictions, so it is kept.
            constant = terms.mean(axis=1)
            if constant.any():
                constant *= _CONSTANT_WEIGHT * np.linalg.norm(sketch) / np.linalg.norm(constant)
            basis, _, _ = truncated_svd(np.column_stack([constant, sketch]), 0, max_rank + 1)
            cores.append(basis.reshape(len(left), len(phi), -1))
            left = basis.T @ terms
        last_core = (left * dual) @ self.features[-1].T
        return TensorTrain([*cores, last_core[..., None]])


class Factorization:
    """The Cholesky `factor` of ``B = I + √H K √H`` for the diagonal `roots` of √H, and B's inverse."""

    def __init__(self, roots: Array, factor: Cholesky) -> None:
        self.roots = roots
        self.factor = factor

    @cached_property
    def inverse(self) -> Array:
        return self.factor.inverse()


class ExactPosterior:
    """The minimum of an objective at unlimited rank, on the `rows` of a kernel matrix.

    Attributes
    ----------
    dual : (M,) array
        In standard units.
    value : float
        The minimum, divided by the total weight of the rows.
    """

    def __init__(
        self,
        objective: Objective,
        kernel: KernelMatrix,
        rows: Chunk,
        previous: "ExactPosterior | None" = None,
    ) -> None:
        weights = rows.sqrt_weights() ** 2
        self._mode: Mode
        if objective.loss_function.is_quadratic:  # The targets are standardized.
            self._factorization = kernel.factorization(weights, objective.alpha)
            roots = self._factorization.roots
            factor = self._factorization.factor
            dual = roots * factor.solve(roots * rows.y)
            self._mode = Mode(rows.y - dual / roots**2, dual, np.nan, roots, factor)
        else:
            guess = _first_guess(objective, rows) if previous is None else previous._mode.values
            self._mode = _find_mode(objective, kernel.matrix, rows, guess)
            self._factorization = Factorization(self._mode.roots, self._mode.factor)
        self.dual = self._mode.dual
        loss = StandardizedLoss(objective.loss_function, objective.scaling)
        values = self._mode.values
        if loss.is_quadratic:
            errors = (rows.y - values) ** 2
        else:
            errors = loss.adapted(rows.y, values, weights).error(rows.y, values)
        self.value = float((weights @ errors + objective.alpha * (self.dual @ values)) / weights.sum())

    def leave_one_out(self, groups: Array) -> Array:
        """Each row's value in the fit without its group, in standard units."""
        return self._mode.leave_one_out(self._factorization.inverse, groups)


def with_best_intercept(objective: Objective) -> Objective:
    """The objective with the intercept that goes with the Gaussian process's mean.

    The kernel is learned with a free intercept, so it may leave the train no constant of its own. The best
    constant alone then will not do: it is the logarithm of a mean, say, where the scores need the mean of a
    logarithm. Under a quadratic loss, the mean of the target serves.
    """
    if objective.loss_function.is_quadratic:
        return objective
    rows = sample(objective.dataset.rows, _INTERCEPT_ROWS)
    with_constant = KernelMatrix(objective, rows.X, {}).matrix + 1
    mode = _find_mode(objective, with_constant, rows, _first_guess(objective, rows))
    return objective.with_intercept(
        objective.scaling.intercept + objective.scaling.scale * float(mode.dual.sum())
    )


def _first_guess(objective: Objective, rows: Chunk) -> Array:
    return first_guess(rows.y, objective.loss_function, objective.scaling.intercept) / objective.scaling.scale


def _find_mode(objective: Objective, covariance: Array, rows: Chunk, guess: Array) -> Mode:
    loss = StandardizedLoss(objective.loss_function, objective.scaling)
    weights = rows.sqrt_weights() ** 2 / (2 * objective.alpha)
    return find_mode(covariance, rows.y, weights, loss, 0.0, guess)


def _product_kernel(features: list[Array], n_rows: int) -> Array:
    """The product over the columns of ``phi.T @ phi``. Only the lower triangle is computed, tile by tile."""
    kernel = np.ones((n_rows, n_rows))
    for start in range(0, n_rows, _TILE_ROWS):
        stop = start + _TILE_ROWS
        tile = kernel[start:stop, :stop]
        for phi in features:
            tile *= phi[:, start:stop].T @ phi[:, :stop]
        kernel[:start, start:stop] = tile[:, :start].T
    return kernel
