"""The eigenproblem for one or two cores: a dense solver if it is small, and otherwise block Davidson.

With B the local operator and V an orthonormal basis, each Davidson step is::

    (value, y) = the lowest eigenpairs of V^H B V          Rayleigh-Ritz
    r = B V y - value V y                                  the residuals
    V = [V, M^-1 r], orthonormalized                       M is a diagonal approximation of B - value I

Only the guesses need products in double precision. The error of any later product is multiplied by the
coefficient of its basis vector, which is small, so those are computed in single precision (mixed precision).
At a loose tolerance, the vectors need no double precision at all, although the values do.

Source: Davidson, "The iterative calculation of a few of the lowest eigenvalues and corresponding eigenvectors
of large real-symmetric matrices", J. Comput. Phys. 17 (1975).
"""

import math
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from ttalg._util.memory import require_memory
from ttalg._util.types import Array
from ttalg.equations.local_operator import Operator
from ttalg.equations.operands import EPS
from ttalg.equations.preconditioner import KroneckerPreconditioner
from ttalg.linalg import eigh, qr

_ALWAYS_DENSE_SIZE = 64
"""Up to this many unknowns, a dense solver is faster than Davidson's method for one eigenpair."""

_MAX_DENSE_SIZE = 1024
"""Up to this many unknowns, a dense solver takes over if Davidson's method gains less than one digit."""

_EXTRA_VALUES = 8
"""The dense solver computes this many eigenvalues above the wanted ones, to show their spacing."""

_RESIDUAL_REDUCTION = 3e-2
"""A local solve aims at this fraction of its initial residual, since the other cores are not yet final."""

_MAX_STEPS = 24
"""The maximum number of Davidson steps. To orthogonalize a larger basis costs more than it gains."""

_UNPRECONDITIONED_STEPS = 6
"""A preconditioner is built only after this many steps, and only if as many seem to remain."""

_BREAKDOWN_OVERLAP = 0.5
"""New vectors are only rounding error if they overlap the basis this much after one Gram-Schmidt pass."""

_SINGLE_PRECISION_MARGIN = 4
"""A tolerance this far above the error of a product in single precision is met with such products alone."""


class _Precision(Enum):
    """Which products are in single precision: none, all but those of the guesses, or all."""

    DOUBLE = auto()
    MIXED = auto()
    SINGLE = auto()


class LocalEigenpairs(NamedTuple):
    """An approximate solution of a local eigenproblem.

    Attributes
    ----------
    values : array
        Upper bounds on the lowest eigenvalues, ascending. There may be more values than vectors.
    vectors : (count, size) array
    residual : float
        The largest weighted residual norm. It is 0 for the dense solver.
    """

    values: Array
    vectors: Array
    residual: float


def lowest_eigenpairs(
    operator: Operator, guesses: Array, weights: Array, tolerance: float, needs_values: bool = True
) -> LocalEigenpairs:
    """The lowest eigenpairs, one for each of the `weights`, from at least as many rows of `guesses`.

    The residual norm of each pair is multiplied by its weight, and then `tolerance` is always enough.
    Unless the caller `needs_values`, they too may be off by `tolerance`.
    """
    count = len(weights)
    # Davidson's work grows with the number of pairs, and its basis needs room beyond the guesses.
    min_iterative_size = max(_ALWAYS_DENSE_SIZE * count**0.5, 2 * len(guesses))
    if operator.size > min_iterative_size:
        is_loose = tolerance > _SINGLE_PRECISION_MARGIN * operator.approximation_error
        precision = _Precision.SINGLE if is_loose and not needs_values else _Precision.MIXED
        result, has_progressed = _davidson(operator, guesses, weights, tolerance, precision)
        if has_progressed or operator.size > _MAX_DENSE_SIZE:
            return result
    value_count = None if operator.size <= _ALWAYS_DENSE_SIZE else count + _EXTRA_VALUES
    values, columns = eigh(operator.dense(), value_count)
    return LocalEigenpairs(values, columns.T[:count], residual=0.0)


def _davidson(
    operator: Operator, guesses: Array, weights: Array, tolerance: float, precision: _Precision
) -> tuple[LocalEigenpairs, bool]:
    """Block Davidson without restarts. Returns the Ritz pairs, and whether it converged or gained a digit."""
    count = len(weights)
    new_vectors = _orthonormal_rows(guesses)
    capacity = min(len(new_vectors) + _MAX_STEPS * count, operator.size)
    require_memory(2 * capacity * new_vectors[0].nbytes, "A local eigenproblem", "Give a lower max_rank.")
    basis, images = np.empty((2, capacity, operator.size), new_vectors.dtype)  # V and B V, by rows.
    projection = np.zeros((capacity, capacity), new_vectors.dtype)  # The lower triangle of V^H B V.
    size = 0
    preconditioner = None
    for step in range(_MAX_STEPS):
        new_rows = slice(size, size + len(new_vectors))
        size = new_rows.stop
        basis[new_rows] = new_vectors
        is_approximate = precision is _Precision.SINGLE or (precision is _Precision.MIXED and step > 0)
        images[new_rows] = operator.approximate(new_vectors) if is_approximate else operator(new_vectors)
        projection[new_rows, :size] = new_vectors.conj() @ images[:size].T

        values, columns = eigh(projection[:size, :size])
        coefficients = columns.T[:count]
        vectors = coefficients @ basis[:size]
        residuals = coefficients @ images[:size] - values[:count, None] * vectors
        norms = np.linalg.norm(residuals, axis=1)
        residual = float((weights * norms).max())
        if step == 0:
            initial_residual = residual
            rounding_error = 4 * EPS * abs(values).max()
            target = max(tolerance, residual * _RESIDUAL_REDUCTION, rounding_error)
        if is_approximate:
            correction_norm = np.linalg.norm(coefficients[:, len(guesses) :])
            product_error = operator.approximation_error * max(1, abs(values).max()) * correction_norm
            if product_error > target:  # The problem is too ill-conditioned for single precision.
                return _davidson(operator, guesses, weights, tolerance, _Precision.DOUBLE)
        if residual <= target or size + count > capacity:
            break

        unconverged = weights * norms > target
        corrections = residuals[unconverged]
        if preconditioner is None and _is_slow(step, initial_residual, residual, target):
            preconditioner = KroneckerPreconditioner(operator)
        if preconditioner is not None:
            # A shift below the whole diagonal keeps M positive definite, which gives a descent direction.
            diagonal = preconditioner.diagonal.real
            shifted_diagonal = diagonal - min(diagonal.min(), values[0]) + norms[unconverged, None]
            corrections = preconditioner.apply(1 / shifted_diagonal, corrections)
        new_vectors, last_overlap = _orthonormalize_against(basis[:size], corrections)
        if last_overlap > _BREAKDOWN_OVERLAP:
            break
    has_progressed = residual <= max(target, initial_residual / 10)
    return LocalEigenpairs(values, vectors, residual), bool(has_progressed)


def _is_slow(step: int, initial_residual: float, residual: float, target: float) -> bool:
    """Whether to build a preconditioner: at the rate so far, `target` is still many steps away."""
    if step < _UNPRECONDITIONED_STEPS:
        return False
    return step * math.log(residual / target) > _UNPRECONDITIONED_STEPS * math.log(
        initial_residual / residual
    )


def _orthonormalize_against(basis: Array, rows: Array) -> tuple[Array, float]:
    """`rows` after Gram-Schmidt, and the norm of the overlaps that its last pass removed."""
    rows = _orthonormal_rows(rows)
    for _ in range(2):
        overlaps = (rows.conj() @ basis.T).conj()
        overlap = float(np.linalg.norm(overlaps))
        rows = rows - overlaps @ basis
        if overlap**2 <= EPS:  # The rows have stayed orthonormal. This is usual, since they are residuals.
            break
        rows = _orthonormal_rows(rows)
        if overlap <= _BREAKDOWN_OVERLAP:  # Little has cancelled, so the result is accurate.
            break
    return rows, overlap


def _orthonormal_rows(rows: Array) -> Array:
    """Orthonormal rows whose span contains `rows`."""
    if len(rows) == 1:
        norm = np.linalg.norm(rows)
        if norm > 0:
            return np.asarray(rows / norm)
    columns, _ = qr(rows.T)
    return columns.T
