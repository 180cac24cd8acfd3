"""Direct solutions of a site's problem, ``minimise |P θ - y|² + alpha |L θ|²``.

A `Site` has one free core θ, with the design matrix P and the penalty's root L of `ttalg_solvers.als`.

Both methods find the step δ from the current core θ, whose residual is r = y - P θ::

    Cholesky:   (P'P + alpha L'L) δ = P'r - alpha L'L θ

    QR:         minimise | [    P    ] δ - [      r      ] |
                         | [ √alpha L]     [ -√alpha L θ ] |

Cholesky is several times faster, but it squares the condition number of P. Both take one pass over the rows.

If the matrix is too ill-conditioned for Cholesky, a small shift of its diagonal makes it factorizable. The
shifted factor is exact in all directions but the weakest, and so preconditions conjugate gradients, which
resolve those at a fraction of the cost of QR.

For a one-hot column the matrix is block diagonal, and each slice of the core is a small problem of its own.

References
----------
Golub and Van Loan, "Matrix Computations", 4th edition (2013), sections 5.3 and 6.1.
"""

import math
from contextlib import suppress

import numpy as np

from ttalg import Site
from ttalg.linalg import Cholesky, lstsq, qr, solve_each
from ttalg_solvers.common import Array, largest_or_one
from ttalg_solvers.conjugate_gradients import solve_with_preconditioner

MAX_GRAM_CONDITION = 1e12
"""The condition number of P'P beyond which a method that squares P keeps fewer than four digits."""

# With more unknowns than this for each row, QR in the row space of P costs less than Cholesky.
_MAX_UNKNOWNS_PER_ROW = 8
# Singular values below this fraction of the largest are rounding errors.
_RCOND = 1e-14
# QR of a matrix with so few rows or unknowns costs no more than the iterations that would replace it.
_MAX_CHEAP_QR_SIZE = 64
# Relative to the trace of a slice's Gram matrix: just above its rounding errors.
_SLICE_SHIFT = 1e-14


def solve_by_cholesky(site: Site) -> Array:
    """Solve the normal equations by Cholesky. Ill-conditioned ones are iterated on, or left to QR."""
    n_rows = site.problem.n_rows
    if site.penalty.is_identity and site.core.size > _MAX_UNKNOWNS_PER_ROW * n_rows:
        return solve_by_qr(site)

    matrix, rhs = site.normal_equations(around=site.core)
    rhs -= site.alpha * site.penalty.dot(site.core).ravel()
    if site.penalty.is_identity:
        matrix.flat[:: len(matrix) + 1] += site.alpha  # The diagonal.
    else:
        matrix += site.alpha * site.penalty.matrix()

    step = _solve_if_well_conditioned(matrix, rhs)
    if step is not None:
        return np.asarray(site.core + step.reshape(site.core.shape))
    qr_size = min(n_rows, site.core.size) if site.penalty.is_identity else site.core.size
    if qr_size <= _MAX_CHEAP_QR_SIZE:
        return solve_by_qr(site)
    factor = _shifted_cholesky(matrix)
    return solve_with_preconditioner(site, lambda r: factor.solve(r.ravel()).reshape(r.shape))


def solve_by_slices(site: Site) -> Array:
    """Solve the normal equations of each slice of the core, for a site with independent slices and ridge."""
    left_rank, size, right_rank = site.core.shape
    grams, rhs = site.slice_equations()
    rhs = rhs - site.alpha * site.core.transpose(1, 0, 2).reshape(size, -1)
    # A slice with too few rows is singular. The shift leaves the core nearly unchanged in its null space.
    traces = np.trace(grams, axis1=1, axis2=2)
    shifts = _SLICE_SHIFT * np.where(traces > 0, traces, largest_or_one(traces))
    diagonal = np.arange(left_rank * right_rank)
    grams[:, diagonal, diagonal] += site.alpha + shifts[:, None]
    steps = solve_each(grams, rhs).reshape(size, left_rank, right_rank)
    return np.asarray(site.core + steps.transpose(1, 0, 2))


def solve_by_qr(site: Site) -> Array:
    """Solve by a QR factorization of ``[P, y]``: the slowest method, and accurate at any condition number."""
    core = site.core.ravel()
    design, target = reduced_problem(site)
    residual = target - design @ core
    root_alpha = math.sqrt(site.alpha)

    if site.penalty.is_identity and len(design) < len(core):
        # Under the ridge penalty, the step lies in the span of the rows of P and the core. With fewer rows
        # than unknowns, solve in an orthonormal basis of that span.
        basis, coordinates = qr(np.vstack([design, core]).T)
        design_in_basis = coordinates[:, :-1].T
        core_in_basis = coordinates[:, -1]
        penalty_root = root_alpha * np.eye(len(coordinates))
        step = basis @ _regularized_step(design_in_basis, residual, penalty_root, core_in_basis)
    else:
        step = _regularized_step(design, residual, root_alpha * site.penalty.root(), core)
    return np.asarray(site.core + step.reshape(site.core.shape))


def reduced_problem(site: Site, basis: Array | None = None) -> tuple[Array, Array]:
    """A small matrix A and vector b with ``|A θ - b| = |P θ - y|`` for every θ.

    With a `basis` of shape (K, core.size), θ holds the K coefficients of a core in that basis.
    """
    factor = site.triangular_factor(basis)
    factor = factor[factor.any(axis=1)]  # With fewer rows than unknowns, most rows of the factor are zero.
    return factor[:, :-1], factor[:, -1]


def _solve_if_well_conditioned(matrix: Array, rhs: Array) -> Array | None:
    """The solution by Cholesky, or None if `matrix` is numerically singular."""
    try:
        factor = Cholesky(matrix)
    except np.linalg.LinAlgError:
        return None
    if factor.rcond(float(np.linalg.norm(matrix, 1))) * MAX_GRAM_CONDITION >= 1:
        return factor.solve(rhs)
    return None


def _shifted_cholesky(matrix: Array) -> Cholesky:
    """The factor of a semidefinite matrix whose diagonal is raised just above its rounding errors."""
    identity = np.eye(len(matrix))
    shift = np.finfo(float).eps * len(matrix) * largest_or_one(matrix.diagonal())
    while math.isfinite(shift):
        with suppress(np.linalg.LinAlgError):
            return Cholesky(matrix + shift * identity, overwrite=True)
        shift *= 100
    raise FloatingPointError("The normal equations of a core are not finite.")


def _regularized_step(design: Array, residual: Array, penalty_root: Array, core: Array) -> Array:
    """The least-norm minimiser of ``|design @ step - residual|² + |penalty_root @ (core + step)|²``."""
    matrix = np.vstack([design, penalty_root])
    rhs = np.concatenate([residual, -penalty_root @ core])
    return lstsq(matrix, rhs, rcond=_RCOND)
