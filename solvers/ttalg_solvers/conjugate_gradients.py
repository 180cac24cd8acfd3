"""Preconditioned conjugate gradients (CG) for a site's normal equations, with no matrix.

A `Site` is the problem ``minimise |P θ - y|² + alpha |L θ|²`` for one core θ (see `ttalg_solvers.als`).

The equations are A θ = b, with A = P'P + alpha L'L and b = P'y. The preconditioner M is the `KroneckerModel`
of A. From the current core θ and its residual r = b - A θ, each iteration is::

    z = M⁻¹ r
    p = z + (r'z / previous r'z) p          the search direction
    t = r'z / p'A p                         the step length; the objective decreases by t r'z
    θ = θ + t p
    r = r - t A p

The product A p is one pass over the rows. The solve is inexact by design: the update of the next core changes
this core's problem, so CG stops once an iteration would add little to the decrease so far.

A p is computed as P'(P p), and the first residual as P'(y - P θ). Their rounding errors grow with the
condition number of P, and not with its square, so CG stays accurate where the normal equations do not.

Large, well-conditioned problems compute A p in single precision. They also compute the first residual in
single precision, as long as its rounding error is negligible. Later updates compute it in double precision
and so correct the earlier ones, as in iterative refinement. The fit converges to the same answer.

References
----------
Hestenes and Stiefel, "Methods of conjugate gradients for solving linear systems", J. Res. Nat. Bur. Standards
49 (1952).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ttalg import Design, Site
from ttalg_solvers.common import Array
from ttalg_solvers.kronecker_model import KroneckerModel

_MAX_ITERATIONS = 100

# Stop when the next iteration is expected to decrease the objective by less than this fraction of the
# decrease so far. Slow convergence leaves more for later iterations, so the fraction is divided by the number
# of iterations, up to `_MAX_TIGHTENING`.
_DECREASE_TOLERANCE = 0.06
_MAX_TIGHTENING = 4

_SINGLE_EPS = float(np.finfo(np.float32).eps)
# With fewer multiplications in a product, converting the factors to single precision costs what it saves.
_MIN_SINGLE_WORK = 2e5
# The relative error of a step in single precision is eps * sqrt(condition), which is 1% at this condition.
_MAX_SINGLE_CONDITION = 1e10
# A residual in single precision is used if it predicts a decrease of this many times its rounding error.
_MIN_DECREASE_OVER_ROUNDING = 100


class _FirstPass(NamedTuple):
    """The results of the first pass over the rows, which is in single precision for a large problem."""

    loss: float
    descent: Array  # P'(y - P θ)
    preconditioner: KroneckerModel


class _InitialState(NamedTuple):
    """The state of CG before its first iteration."""

    objective: float
    residual: Array  # r
    preconditioned: Array  # z
    precondition: Callable[[Array], Array]  # From r to z.
    single_precision: bool  # Whether the products A p are computed in single precision.


def solve_by_cg(site: Site) -> Array:
    """The core after CG has converged, or has reached its limit of iterations."""
    core, _ = try_cg(site, _MAX_ITERATIONS)
    return core


def try_cg(site: Site, max_iterations: int) -> tuple[Array, bool]:
    """The core after at most `max_iterations` of CG, and whether CG converged."""
    return _iterate(site, _initial_state(site, _first_pass(site)), max_iterations)


def solve_with_preconditioner(site: Site, precondition: Callable[[Array], Array]) -> Array:
    """The core from CG in double precision, with this approximation of A⁻¹ as its preconditioner."""
    loss, descent = site.sum(Design.descent, site.core)
    residual = descent - site.alpha * site.penalty.dot(site.core)
    objective = loss + site.alpha * site.penalty(site.core)
    start = _InitialState(objective, residual, precondition(residual), precondition, single_precision=False)
    core, _ = _iterate(site, start, _MAX_ITERATIONS)
    return core


def _iterate(site: Site, start: _InitialState, max_iterations: int) -> tuple[Array, bool]:
    """Run the iteration of the module's docstring. Return the core, and whether CG converged."""
    core = site.core
    residual = start.residual
    preconditioned = start.preconditioned
    direction = 0 * core
    previous_rz = math.inf  # Makes the first direction z itself.
    step_length = 0.0
    total_decrease = 0.0
    absolute_tolerance = site.problem.inner_tol * start.objective

    for iteration in range(max_iterations):
        rz = float(np.vdot(residual, preconditioned))
        if not rz > 0:  # The residual has vanished. The negation also catches NaN.
            return core, True
        if iteration > 0:
            expected_decrease = step_length * rz  # The last step length estimates the next one.
            if expected_decrease <= max(_negligible_decrease(total_decrease, iteration), absolute_tolerance):
                return core, True

        direction = preconditioned + rz / previous_rz * direction
        product = site.sum(_gram_dot, direction, start.single_precision)
        product = product + site.alpha * site.penalty.dot(direction)
        curvature = float(np.vdot(direction, product))
        if not curvature > 0:  # A is semidefinite, so the direction lies in its null space, up to rounding.
            return core, True

        step_length = rz / curvature
        core = core + step_length * direction
        residual = residual - step_length * product
        preconditioned = start.precondition(residual)
        total_decrease += step_length * rz
        previous_rz = rz
    return core, False


def _negligible_decrease(total_decrease: float, n_iterations: int) -> float:
    """The decrease of the objective that is not worth another iteration."""
    return _DECREASE_TOLERANCE * total_decrease / min(n_iterations, _MAX_TIGHTENING)


def _first_pass(site: Site) -> _FirstPass:
    """The loss, the descent and the preconditioner at the current core, from one pass over the rows."""
    (loss, descent), grams = site.sum(_descent_and_grams, site.core, _is_large(site))
    return _FirstPass(loss, descent, KroneckerModel(site, grams))


def _initial_state(site: Site, first_pass: _FirstPass) -> _InitialState:
    """Choose the precision, and repeat the first pass in double precision if its residual is too inexact."""
    loss, descent, preconditioner = first_pass
    core = site.core
    penalty_gradient = site.alpha * site.penalty.dot(core)
    residual = descent - penalty_gradient
    preconditioned = preconditioner.solve(residual)

    single_precision = False
    if _is_large(site):
        single_precision = preconditioner.condition < _MAX_SINGLE_CONDITION
        predicted_decrease = np.vdot(residual, preconditioned)
        rounding_error = _single_precision_error(core, loss, preconditioner)
        if not single_precision or predicted_decrease < _MIN_DECREASE_OVER_ROUNDING * rounding_error:
            loss, descent = site.sum(Design.descent, core)
            residual = descent - penalty_gradient
            preconditioned = preconditioner.solve(residual)

    objective = loss + float(np.vdot(core, penalty_gradient))
    return _InitialState(objective, residual, preconditioned, preconditioner.solve, single_precision)


def _is_large(site: Site) -> bool:
    """Whether single precision would make the site's products faster."""
    return site.problem.n_rows * site.core.size >= _MIN_SINGLE_WORK


def _single_precision_error(core: Array, loss: float, model: KroneckerModel) -> float:
    """How much of a predicted decrease can be rounding error, if the residual is in single precision."""
    # P θ errs by eps times the largest prediction that a core of this norm can make.
    from_predictions = model.eigenvalues.max() * np.vdot(core, core)
    # The product with P' errs by eps times the residual in every direction, including the weakest.
    from_residual = model.condition * loss
    return float(_SINGLE_EPS**2 * (from_predictions + from_residual))


def _descent_and_grams(
    design: Design, core: Array, single_precision: bool
) -> tuple[tuple[float, Array], tuple[Array, Array]]:
    """One block's terms of `_first_pass`."""
    working_design = design.single if single_precision else design
    return working_design.descent(core), design.interface_grams()


def _gram_dot(design: Design, direction: Array, single_precision: bool) -> Array:
    """One block's term of ``P'P p``."""
    working_design = design.single if single_precision else design
    return working_design.gram_dot(direction)
