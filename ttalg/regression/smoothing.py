"""The smoothing of a cold start by the penalty.

A sweep changes one core while the others stay fixed. If those are rough and alpha is large, every nonzero
core is heavily penalized, so the first update returns zero. The zero train is a saddle point, which sweeps do
not leave. The start must therefore be smooth already.

Let G be the Gram matrix of a column, and let c'K c be the penalty of a train that has the coefficients c in
this column and is constant in all others. Each function c of the column's core is replaced by its penalized
least-squares fit::

    (G + alpha / total weight * K)⁻¹ G c

A multiple of the identity in K favors no function over another, so it is left out. That is all of the ridge
penalty.

Alpha also multiplies the rounding error of the penalty. If that product rivals the loss, sweeps from a smooth
start would minimize rounding errors, and end far above the zero train. The start is then left as it is.
"""

import math
from collections.abc import Sequence

import numpy as np

from ttalg._util.types import Array
from ttalg.linalg import Cholesky, eigh
from ttalg.regression.problem import Problem

_EPS = float(np.finfo(float).eps)
_MAX_ROUNDING_ERROR = 0.1  # Of the penalty term, in units of the objective of the zero train.
_MAX_LOG_WEIGHT = math.log(1e100)  # The weight on K is clipped here, so that it cannot overflow.


def smoothed(
    problem: Problem, cores: list[Array], constants: Sequence[Array], grams: Sequence[Array]
) -> list[Array]:
    """The cores, with each of their functions replaced by its penalized fit.

    Alpha must be positive. For each column, `constants` has the coefficients of the function 1, and `grams`
    a positive definite G.
    """
    # The product of the norms of many constants can leave the range of floats, so it is kept as a logarithm.
    norms = np.array([np.linalg.norm(constant) for constant in constants]).clip(np.finfo(float).tiny)
    unit_constants = [constant / norm for constant, norm in zip(constants, norms)]
    penalties = _column_penalties(problem.operator, unit_constants)
    log_other_norms = np.log(norms).sum() - np.log(norms)
    log_weights = math.log(problem.alpha) - math.log(problem.total_weight) + 2 * log_other_norms
    weights = np.exp(log_weights.clip(max=_MAX_LOG_WEIGHT))
    penalties = [weight * penalty for weight, penalty in zip(weights, penalties)]
    relative_penalty = sum(np.trace(penalty) / np.trace(gram) for penalty, gram in zip(penalties, grams))
    if _EPS * relative_penalty > _MAX_ROUNDING_ERROR:
        return cores
    return [_smoother(gram, penalty) @ core for gram, penalty, core in zip(grams, penalties, cores)]


def _column_penalties(operator: Sequence[Array], vectors: Sequence[Array]) -> list[Array]:
    """For each column, the (S, S) matrix left by contracting all other modes with their `vectors`."""
    transfers = [np.einsum("pstq,s,t->pq", core, vector, vector) for core, vector in zip(operator, vectors)]
    right_environments = [np.ones(1)]
    for transfer in transfers[:0:-1]:
        right_environments.append(transfer @ right_environments[-1])

    penalties = []
    left_environment = np.ones(1)
    for core, transfer, right_environment in zip(operator, transfers, reversed(right_environments)):
        penalties.append(np.einsum("p,pstq,q->st", left_environment, core, right_environment))
        left_environment = left_environment @ transfer
    return penalties


def _smoother(gram: Array, penalty: Array) -> Array:
    """The matrix ``(G + K)⁻¹ G``, where K is `penalty` minus its least eigenvalue times the identity."""
    eigenvalues, eigenvectors = eigh(penalty)
    rounding_error = _EPS * len(eigenvalues) * eigenvalues[-1]
    eigenvalues = eigenvalues - eigenvalues[0]
    eigenvalues[eigenvalues <= rounding_error] = 0
    # In the eigenvectors of K, a huge penalty does not round away G on the functions that it leaves free.
    projected_gram = eigenvectors.T @ gram
    factor = Cholesky(projected_gram @ eigenvectors + np.diag(eigenvalues))
    return np.asarray(eigenvectors @ factor.solve(projected_gram))
