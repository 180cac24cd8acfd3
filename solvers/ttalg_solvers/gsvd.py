"""ALS that chooses its own regularization, from one generalized SVD for each core."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.optimize import minimize_scalar

import ttalg
from ttalg_solvers.local import minimize
from ttalg_solvers.spectrum import Array
from ttalg_solvers.tikhonov import MAX_EXACT, TikhonovPath

CRITERIA = ("auto", "validation", "gcv", "evidence")


class GSVD(ttalg.SweepSolver):
    """One-site sweeps that search for alpha as they go. Use it when rows are few and noisy.

    Each core is factorized once, together with the penalty, and that gives its solution for every alpha. The
    best alpha of one core is a noisy guide, so each moves the common alpha only by its share of the
    parameters. A numeric `alpha` on the regressor turns the search off.

    Parameters
    ----------
    criterion : {"auto", "validation", "gcv", "evidence"}
        What alpha minimises: the error on validation rows, generalized cross-validation, or the negative
        marginal likelihood. "auto" is "validation" if the user gives such rows, and "evidence" otherwise.
    share : float
        The share of rows that "validation" holds out if the user gives none. They return for the last sweeps.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(-1, 1, (150, 3))
    >>> y = X[:, 0] * X[:, 1] + 0.1 * rng.standard_normal(150)
    >>> reg = ttalg.TTRegressor(ttalg.features.Legendre(5), 3, "auto", solver="gsvd", random_state=0)
    >>> 0.1 < reg.fit(X, y).history_[-1].alpha < 10
    True
    """

    criterion: str = "auto"
    share: float = 0.2

    chooses_alpha = True

    def __post_init__(self) -> None:
        if self.criterion not in CRITERIA:
            raise ValueError(f"criterion must be one of {CRITERIA}, not {self.criterion!r}.")
        if not 0 < self.share < 1:
            raise ValueError(f"share must lie between 0 and 1, not {self.share!r}.")

    def validation_share(self, problem: ttalg.Problem) -> float:
        return self.share if problem.alpha_is_free and self.criterion == "validation" else 0.0

    def update(self, site: ttalg.Site) -> Array:
        problem = site.problem
        if not problem.alpha_is_free:
            return TikhonovPath(site).core(site.alpha) if site.core.size <= MAX_EXACT else minimize(site)
        # Outside these bounds, alpha is lost in rounding or leaves nothing of the fit.
        current = np.log(np.clip(site.alpha, 1e-30 * problem.total_weight, 1e30 * problem.total_weight))
        problem.alpha = math.exp(current)
        path = TikhonovPath(site)
        share = min(site.core.size / problem.dimension, 1.0)
        best = _search(partial(self._score, path, share), current - path.reach, current + path.reach)
        problem.alpha = math.exp(current + share * (best - current))
        return path.core(problem.alpha)

    def _score(self, path: TikhonovPath, share: float, alpha: Array) -> Array:
        """The criterion. All cores are fitted to the same rows, so this one's freedom counts 1 / share."""
        problem = path.site.problem
        if self.criterion in ("auto", "validation") and problem.validation is not None:
            return path.validation_loss(alpha)
        ratios = path.signal_to_penalty(alpha)
        if self.criterion == "gcv":
            used = np.sum(ratios / (1 + ratios), axis=-1) / share / problem.n_rows
            score = np.log(np.maximum(path.loss(alpha), 1e-300) / np.maximum(1 - used, 1e-16) ** 2)
            return np.asarray(np.where(used < 1, score, 1e3 * used))  # Past the pole, point back to it.
        misfit = np.log(np.maximum(path.objective(alpha), 1e-300))
        return np.asarray(problem.n_rows * misfit + np.sum(np.log1p(ratios), axis=-1) / share)


def _search(score: Callable[[Array], Array], low: float, high: float) -> float:
    """The logarithm of the alpha with the least score: the best of a grid, refined between its neighbours."""
    grid = np.linspace(low, high, 17)
    best = int(np.argmin(score(np.exp(grid))))
    if best in (0, len(grid) - 1):
        return float(grid[best])
    bounds = grid[best - 1], grid[best + 1]
    return float(minimize_scalar(lambda x: score(np.exp(x)), bounds=bounds, options={"xatol": 0.02}).x)
