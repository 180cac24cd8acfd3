"""The posterior mode of a Gaussian process under a loss, and its leave-one-out predictions.

With K the covariance of the scores f, the mode minimizes::

    sum(weights * loss(y, offset + f)) + fᵀ K⁻¹ f / 2

With H the diagonal of the first term's Hessian, each Newton step factorizes ``B = I + √H K √H``. See
Rasmussen and Williams, Gaussian Processes for Machine Learning, algorithm 3.1.
"""

from typing import NamedTuple

import numpy as np

from ttalg._util.types import Array
from ttalg.gp.hyperprior import MIN_NOISE
from ttalg.linalg import Cholesky, solve
from ttalg.losses import Loss

MAX_NEWTON_STEPS = 30  # Convergence takes a few. It also limits the halving of one step.
_TOLERANCE = 1e-3  # The gain of a step, as a fraction of the prior's term, at which the iteration stops.
_MIN_ROOT = float(np.finfo(float).tiny) ** (1 / 2)  # The square of a smaller number underflows.


class Mode(NamedTuple):
    """The result of `find_mode`.

    Attributes
    ----------
    values, dual : (M,) arrays
        The mode f, and ``K⁻¹ f``.
    cost : float
        The minimum.
    roots : (M,) array
        The diagonal of √H.
    factor : Cholesky
        Of B.
    """

    values: Array
    dual: Array
    cost: float
    roots: Array
    factor: Cholesky

    def leave_one_out(self, inverse: Array, groups: Array | None = None) -> Array:
        """Each row's value in the fit without its group. `inverse` is B⁻¹.

        The result is exact for a quadratic loss, and otherwise that of one Newton step from the mode.
        """
        scaled_dual = self.dual / self.roots
        errors = scaled_dual / inverse.diagonal()
        if groups is not None:
            for group in np.flatnonzero(np.bincount(groups) > 1):
                (rows,) = np.nonzero(groups == group)
                errors[rows] = solve(inverse[np.ix_(rows, rows)], scaled_dual[rows])
        return np.asarray(self.values - (errors - scaled_dual) / self.roots)


def find_mode(covariance: Array, y: Array, weights: Array, loss: Loss, offset: float, guess: Array) -> Mode:
    """Newton's method from f = 0, with its first quadratic model at `guess`, and with step halving."""

    def cost(values: Array, dual: Array) -> float:
        with np.errstate(all="ignore"):
            return float(weights @ loss.value(y, offset + values) + dual @ values / 2)

    values = np.zeros(len(y))
    dual = np.zeros(len(y))
    for step in range(MAX_NEWTON_STEPS):
        loss = loss.adapted(y, offset + guess, weights)
        gradient, hessian = (weights * each for each in loss.derivatives(y, offset + guess))
        # Beyond this weight a row is interpolated anyway, and more would only spoil the factorization.
        excess = np.maximum(hessian * covariance.diagonal() * MIN_NOISE, 1)
        gradient = gradient / excess
        roots = np.sqrt(hessian / excess).clip(_MIN_ROOT)
        factor = factorize(covariance, roots)
        new_dual = roots * factor.solve(roots * guess - gradient / roots)
        new_values = covariance @ new_dual

        gain = (gradient + dual) @ (values - new_values)
        has_converged = loss.is_quadratic or (step > 0 and gain <= _TOLERANCE * dual @ values)
        current_cost = cost(values, dual)
        for _ in range(MAX_NEWTON_STEPS):
            if cost(new_values, new_dual) <= current_cost:
                values = new_values
                dual = new_dual
                break
            new_values = (values + new_values) / 2
            new_dual = (dual + new_dual) / 2
        if has_converged:
            break
        guess = values
    return Mode(values, dual, cost(values, dual), roots, factor)


def factorize(covariance: Array, roots: Array) -> Cholesky:
    """The Cholesky factorization of B."""
    matrix = covariance * roots
    matrix *= roots[:, None]
    matrix.flat[:: len(roots) + 1] += 1
    return Cholesky(matrix, overwrite=True)


def first_guess(y: Array, loss: Loss, offset: float) -> Array:
    """Values to start from. From a constant, a log link would need a Newton step for each factor of e."""
    if loss.link != "log" or not y.any():
        return np.zeros(len(y))
    smallest_event = y[y > 0].min()
    return np.asarray(np.log(np.maximum(y, smallest_event / 2)) - offset)
