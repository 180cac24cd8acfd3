"""ALS that chooses its own regularization, from one generalized SVD (GSVD) for each core.

One GSVD of the design P and the penalty's root L gives the minimiser of ``|P θ - y|² + alpha |L θ|²`` for
every alpha (see `ttalg_solvers.tikhonov`), so a search for alpha costs little more than one solve::

    for each core, from left to right:
        1. Factorize (P, L).
        2. Find the alpha that minimises a criterion.
        3. Move log(alpha) towards that value by 2 f, where f = (size of the core) / (size of the train).
        4. Solve for the core at the new alpha.
    for each core on the way back:
        Solve for the core at that alpha, as ALS does.

Step 3 averages over the cores, since the best alpha of a single core is a noisy estimate. A factorization
costs several updates of ALS, so each core has one search in a sweep, which counts for both of its visits.

With M rows and the generalized singular values g, the criteria are::

    validation    the squared error on the validation rows
    gcv           loss / (1 - dof / M)²,    dof = Σ g² / (g² + alpha) / f
    evidence      M log(objective) + Σ log(1 + g² / alpha) / f

The last is twice the negative log marginal likelihood, at the best noise variance. The sums are divided by f
to extrapolate from one core to the train, because all cores were fitted to the same rows.

References
----------
Da Costa et al., "Tensor-train networks for learning predictive modeling of multidimensional data" (arXiv
2101.09184), use the GSVD in ALS. Golub, Heath and Wahba, "Generalized cross-validation as a method for
choosing a good ridge parameter", Technometrics 21 (1979). MacKay, "Bayesian interpolation", Neural
Computation 4 (1992).
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy.optimize import minimize_scalar

import ttalg
from ttalg_solvers.als import ALS
from ttalg_solvers.common import TINY, Array
from ttalg_solvers.local import solve_site
from ttalg_solvers.tikhonov import TikhonovPath

CRITERIA = ("auto", "validation", "gcv", "evidence")

# Bounds on alpha for each unit of weight. A smaller alpha is lost in rounding, and a larger one gives W = 0.
_MIN_RELATIVE_ALPHA = 1e-30
_MAX_RELATIVE_ALPHA = 1e30

# The search over log(alpha). The grid's size is odd, so that its middle point is the current alpha.
_GRID_SIZE = 17
_LOG_ALPHA_TOLERANCE = 0.02

# GCV has a pole where dof = M. These keep it finite there, and make it increase steeply beyond.
_MIN_RESIDUAL_FRACTION = 1e-16
_SLOPE_BEYOND_POLE = 1e3


class GSVD(ttalg.SweepSolver):
    """One-site sweeps that search for alpha as they go. Use it when rows are few and noisy.

    One generalized SVD of a core's design and penalty gives its solution for every alpha. Each core moves the
    common alpha towards its own best value, in proportion to its number of parameters. A numeric `alpha` on
    the regressor turns the search off.

    Parameters
    ----------
    criterion : {"auto", "validation", "gcv", "evidence"}, default="auto"
        What alpha minimises: the error on validation rows, generalized cross-validation, or the negative
        marginal likelihood. "auto" is "validation" if the user gives such rows or `groups`, and "evidence"
        otherwise.
    share : float, default=0.2
        The fraction of rows that "validation" holds out if the user gives no validation rows. The last sweeps
        fit all rows.

    Raises
    ------
    ValueError
        If `criterion` is unknown, or `share` does not lie between 0 and 1.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(-1, 1, (150, 3))
    >>> y = X[:, 0] * X[:, 1] + 0.1 * rng.standard_normal(150)
    >>> features = ttalg.features.Legendre(5)
    >>> reg = ttalg.TTRegressor(features, rank=3, alpha="auto", solver="gsvd", random_state=0)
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
        # The marginal likelihood takes the rows to be independent, which those of a group are not.
        needs_rows = self.criterion == "validation" or (self.criterion == "auto" and problem.has_groups)
        return self.share if problem.alpha_is_free and needs_rows else 0.0

    def iterate(self, problem: ttalg.Problem, start: ttalg.TensorTrain) -> Iterator[ttalg.TensorTrain]:
        if problem.alpha_is_free:
            return super().iterate(problem, start)
        return ALS().iterate(problem, start)

    def update(self, site: ttalg.Site) -> Array:
        problem = site.problem
        is_last_core = site.position == len(problem.shape) - 1  # The sweep has already turned there.
        is_first_visit = site.forward or is_last_core
        if not (problem.alpha_is_free and is_first_visit):
            return solve_site(site)

        min_alpha = _MIN_RELATIVE_ALPHA * problem.total_weight
        max_alpha = _MAX_RELATIVE_ALPHA * problem.total_weight
        log_alpha = np.log(np.clip(problem.alpha, min_alpha, max_alpha))
        problem.alpha = math.exp(log_alpha)

        # Step 1: factorize.
        path = TikhonovPath(site)

        # Step 2: find this core's best alpha.
        fraction = min(site.core.size / problem.dimension, 1.0)
        criterion = self._criterion(path, fraction)
        best_log_alpha = _best_log_alpha(criterion, log_alpha - path.log_radius, log_alpha + path.log_radius)

        # Steps 3 and 4: move the common alpha, and solve.
        relaxation = min(2 * fraction, 1.0)
        problem.alpha = math.exp(log_alpha + relaxation * (best_log_alpha - log_alpha))
        return path.core(problem.alpha)

    def _criterion(self, path: TikhonovPath, fraction: float) -> Callable[[Array], Array]:
        """The function of alpha to minimise, for a core with this fraction of the train's parameters."""
        if self.criterion in ("auto", "validation") and path.site.problem.validation is not None:
            return path.validation_loss
        if self.criterion == "gcv":
            return partial(_log_gcv, path, fraction)
        # "validation" also falls back to the evidence if no rows could be held out.
        return partial(_negative_log_evidence, path, fraction)


def _log_gcv(path: TikhonovPath, fraction: float, alpha: Array) -> Array:
    """The logarithm of the generalized cross-validation score, for each alpha."""
    ratios = path.signal_to_penalty(alpha)  # g² / alpha
    core_dof = np.sum(ratios / (1 + ratios), axis=-1)
    dof_per_row = core_dof / fraction / path.site.problem.n_rows
    residual_fraction = np.maximum(1 - dof_per_row, _MIN_RESIDUAL_FRACTION)
    score = np.log(np.maximum(path.loss(alpha), TINY) / residual_fraction**2)
    return np.asarray(np.where(dof_per_row < 1, score, _SLOPE_BEYOND_POLE * dof_per_row))


def _negative_log_evidence(path: TikhonovPath, fraction: float, alpha: Array) -> Array:
    """Twice the negative log marginal likelihood, up to a constant, for each alpha."""
    misfit = path.site.problem.n_rows * np.log(np.maximum(path.objective(alpha), TINY))
    log_determinant = np.sum(np.log1p(path.signal_to_penalty(alpha)), axis=-1)
    return np.asarray(misfit + log_determinant / fraction)


def _best_log_alpha(criterion: Callable[[Array], Array], low: float, high: float) -> float:
    """Minimise `criterion` over log(alpha) in [low, high]: on a grid, and then by Brent's method."""
    grid = np.linspace(low, high, _GRID_SIZE)
    best = int(np.argmin(criterion(np.exp(grid))))
    if best in (0, len(grid) - 1):
        return float(grid[best])
    refined = minimize_scalar(
        lambda log_alpha: criterion(np.exp(log_alpha)),
        bounds=(grid[best - 1], grid[best + 1]),
        options={"xatol": _LOG_ALPHA_TOLERANCE},
    )
    return float(refined.x)
