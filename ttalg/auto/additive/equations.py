"""The penalized normal equations of the additive model.

With D the dense design, S the sparse one and W the weights, the system is::

    [DᵀW D + Λ_D    DᵀW S      ] [β_D]   [DᵀW z]
    [SᵀW D          SᵀW S + Λ_S] [β_S] = [SᵀW z]

Without sparse terms, a Cholesky factorization solves it. Otherwise conjugate gradients do, preconditioned by
that factor and by the diagonal of the sparse block. The same preconditioner stands in for the inverse in the
degrees of freedom and the leverages.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from ttalg._util.types import Array
from ttalg.auto.additive.terms import Design
from ttalg.linalg import Cholesky, solve

_MIN_RIDGE = 1e-11  # Relative to the Gram matrix's diagonal. It keeps dependent terms positive definite.
_CG_RTOL = float(np.sqrt(np.finfo(float).eps))  # The objective is then accurate to rounding.


class Gram(NamedTuple):
    """The blocks ``DᵀW D``, ``SᵀW D`` and ``SᵀW S``. Those of several chunks add up."""

    dense: Array
    mixed: Array
    sparse: sparse.csr_array

    @classmethod
    def of(cls, design: Design, weights: Array) -> "Gram":
        scaled = design.dense * np.sqrt(weights)[:, None]
        weighted_sparse = design.sparse.T.multiply(weights).tocsr()
        return cls(scaled.T @ scaled, weighted_sparse @ design.dense, weighted_sparse @ design.sparse)


def right_hand_side(design: Design, weights: Array, targets: Array) -> Array:
    """``DᵀW z``, followed by ``SᵀW z``."""
    weighted = weights * targets
    return np.concatenate([weighted @ design.dense, design.sparse.T @ weighted])


class NormalEquations:
    """The system for a Gram matrix and the diagonal `ridge` Λ, with an entry for each coefficient."""

    def __init__(self, gram: Gram, ridge: Array) -> None:
        self._gram = gram
        self._n_dense = len(gram.dense)
        diagonal = np.concatenate([gram.dense.diagonal(), gram.sparse.diagonal()])
        self._ridge = np.maximum(ridge, _MIN_RIDGE * np.maximum(diagonal, diagonal[0] / len(diagonal)))
        self._factor = Cholesky(gram.dense + np.diag(self._ridge[: self._n_dense]), overwrite=True)
        self._sparse_diagonal = (diagonal + self._ridge)[self._n_dense :]

    def solve(self, rhs: Array, start: Array) -> Array:
        """The coefficients. An iteration begins at `start`."""
        if len(rhs) == self._n_dense:
            return self._factor.solve(rhs)
        shape = (len(rhs), len(rhs))
        matrix = LinearOperator(shape, self._multiply, dtype=float)
        preconditioner = LinearOperator(shape, self._precondition, dtype=float)
        solution, _ = cg(matrix, rhs, start, rtol=_CG_RTOL, M=preconditioner)
        return np.asarray(solution)

    def degrees_of_freedom(self) -> Array:
        """For each coefficient, the fraction of it that the rows determine."""
        inverse_diagonal = np.concatenate([self._factor.inverse().diagonal(), 1 / self._sparse_diagonal])
        return np.asarray(np.maximum(1 - self._ridge * inverse_diagonal, 0))

    def leave_out_residuals(self, design: Design, weights: Array, residuals: Array, groups: Array) -> Array:
        """Each row's residual in the fit without its group, from the group's block of the hat matrix."""
        whitened = self._factor.solve_lower(design.dense.T)
        epsilon = np.finfo(float).eps
        result = residuals / np.maximum(1 - weights * np.sum(whitened**2, axis=0), epsilon)
        for group in np.flatnonzero(np.bincount(groups) > 1):
            (rows,) = np.nonzero(groups == group)
            hat = whitened[:, rows].T @ whitened[:, rows] * weights[rows]
            result[rows] = solve((1 + _MIN_RIDGE) * np.eye(len(rows)) - hat, residuals[rows])
        # Each sparse term is treated as a further smoother of the residuals.
        leverages = design.sparse.multiply(weights[:, None]).multiply(1 / self._sparse_diagonal).tocsr()
        leverages.data = np.log1p(-leverages.data.clip(max=1 - epsilon))
        return np.asarray(result / np.exp(leverages.sum(axis=1)))

    def _multiply(self, coefficients: Array) -> Array:
        dense, levels = np.split(coefficients, [self._n_dense])
        gram = self._gram
        products = [gram.dense @ dense + levels @ gram.mixed, gram.mixed @ dense + gram.sparse @ levels]
        return np.asarray(np.concatenate(products) + self._ridge * coefficients)

    def _precondition(self, residual: Array) -> Array:
        dense, levels = np.split(residual, [self._n_dense])
        return np.concatenate([self._factor.solve(dense), levels / self._sparse_diagonal])
