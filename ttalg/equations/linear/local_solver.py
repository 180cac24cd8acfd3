"""The linear system for one core: a direct solver if it is small, and otherwise preconditioned GMRES.

The solution is only as exact as the sweep can use, since the other cores are not yet final.

Source: Saad and Schultz, "GMRES: a generalized minimal residual algorithm for solving nonsymmetric linear
systems", SIAM J. Sci. Stat. Comput. 7 (1986).
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from ttalg._util.memory import require_memory
from ttalg._util.types import Array
from ttalg.equations.local_operator import LocalOperator
from ttalg.equations.operands import EPS
from ttalg.equations.preconditioner import KroneckerPreconditioner, KroneckerSum, is_definite
from ttalg.linalg import lstsq, solve

_ALWAYS_DIRECT_SIZE = 200
"""Up to this many unknowns, a direct solver is faster than GMRES."""

_MAX_DIRECT_SIZE = 2500
"""Up to this many unknowns, a direct solver takes over if GMRES gains less than one digit."""

_RESIDUAL_REDUCTION = 1e-3
"""A local solve aims at this fraction of its initial residual."""

_GMRES_RESTART = 40
"""The maximum size of the Krylov basis. To orthogonalize more vectors costs more than it gains."""

_GMRES_CYCLES = 5
"""The number of restart cycles for a system that is too large for the direct solver."""

_MIN_GAIN = 1e-6
"""A Kronecker sum preconditions only if it holds this much more of the operator than the diagonal does."""


def solve_local_system(
    operator: LocalOperator, rhs: Array, guess: Array, tolerance: float
) -> tuple[Array, float]:
    """An approximate solution of ``operator(x) = rhs``, and the norm of its residual.

    The iteration starts from the best multiple of `guess`. A residual norm of `tolerance` is always enough.
    """
    image = operator(guess)
    multiple = np.vdot(image, rhs) / np.vdot(image, image) if image.any() else 0
    solution = multiple * guess
    residual = rhs - multiple * image
    initial_norm = float(np.linalg.norm(residual))
    if initial_norm <= tolerance:
        return solution, initial_norm

    target = max(tolerance, initial_norm * _RESIDUAL_REDUCTION)
    can_factorize = operator.size <= _MAX_DIRECT_SIZE
    residual_norm = initial_norm
    if operator.size > _ALWAYS_DIRECT_SIZE:
        precondition = _preconditioner(operator)
        for _ in range(1 if can_factorize else _GMRES_CYCLES):
            solution = solution + _gmres(operator, precondition, residual, target)
            residual = rhs - operator(solution)
            residual_norm = float(np.linalg.norm(residual))
            if residual_norm <= target:
                break
    if can_factorize and residual_norm > max(target, initial_norm / 10):
        solution = solution + solve(operator.dense(), residual)
        residual_norm = float(np.linalg.norm(rhs - operator(solution)))
    return solution, residual_norm


def _gmres(
    operator: LocalOperator, precondition: Callable[[Array], Array], rhs: Array, target: float
) -> Array:
    """One cycle of flexible GMRES from zero, which ends early if the residual norm reaches `target`.

    A good preconditioner needs one or two steps. SciPy's `gmres` would apply it twice more.
    """
    require_memory(2 * _GMRES_RESTART * rhs.nbytes, "A local system", "Give a lower max_rank.")
    basis, directions = np.empty((2, _GMRES_RESTART, len(rhs)), rhs.dtype)
    hessenberg = np.zeros((_GMRES_RESTART + 1, _GMRES_RESTART), rhs.dtype)
    # The residual of the least-squares problem is its projection on this left null vector of `hessenberg`.
    null_vector = np.zeros(_GMRES_RESTART + 1, rhs.dtype)
    null_vector[0] = 1
    rhs_norm = float(np.linalg.norm(rhs))
    vector = rhs
    norm = rhs_norm
    for step in range(_GMRES_RESTART):
        size = step + 1
        basis[step] = vector / norm
        directions[step] = precondition(basis[step])
        # Unless the operator is ill-conditioned, single precision is ample for one cycle's reduction.
        vector = operator.within(_RESIDUAL_REDUCTION, directions[step])
        overlaps = (basis[:size] @ vector.conj()).conj()
        vector -= overlaps @ basis[:size]
        norm = float(np.linalg.norm(vector))
        hessenberg[:size, step] = overlaps
        hessenberg[size, step] = norm
        if norm <= EPS * np.linalg.norm(overlaps):  # The basis spans an invariant subspace.
            break
        null_vector[size] = -(null_vector[:size] @ overlaps) / norm
        if rhs_norm <= target * np.linalg.norm(null_vector):
            break
    coefficients = lstsq(hessenberg[: size + 1, :size], rhs_norm * np.eye(size + 1)[0])
    return np.asarray(coefficients @ directions[:size])


def _preconditioner(operator: LocalOperator) -> Callable[[Array], Array]:
    """The inverse of the operator's diagonal or of its nearest Kronecker sum, whichever is nearer to it."""
    diagonal = KroneckerPreconditioner(operator)
    kronecker_sum = KroneckerSum(diagonal.partial_traces)
    # Both are orthogonal projections of the operator, so the one of larger norm is the nearer.
    if kronecker_sum.mean_square > (1 + _MIN_GAIN) * np.mean(abs(diagonal.diagonal) ** 2):
        inverse = kronecker_sum.inverse()
        if inverse is not None:
            return inverse
    return partial(diagonal.apply, _safe_reciprocal(diagonal.diagonal))


def _safe_reciprocal(diagonal: Array) -> Array:
    """``1 / diagonal`` for a definite operator, and a bounded positive substitute for an indefinite one."""
    if is_definite(diagonal):
        return 1 / diagonal
    # In an indefinite matrix, a diagonal entry near zero does not imply an eigenvalue near zero.
    magnitudes = np.abs(diagonal)
    floor = magnitudes.mean()
    if floor == 0:
        floor = 1.0
    return np.asarray(1 / np.maximum(magnitudes, floor))
