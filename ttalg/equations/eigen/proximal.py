"""A local eigenproblem with a proximal term, which breaks ties in favour of the current vectors.

In a degenerate eigenspace every vector is an equally good solution, and an arbitrary one has full rank. A
sweep that takes an arbitrary one at each step raises the ranks without lowering any value. So with B the
local operator and the columns of X the current vectors, a step finds the lowest eigenvectors of::

    B - weight * X X^H

The vectors then move only where that lowers their values by about `weight`. Eigenvectors of B in the span of
X are eigenvectors of this matrix too, so the term shifts no solution.

Source: Saunders and Hillier, "A 'level-shifting' method for converging closed shell Hartree-Fock wave
functions", Int. J. Quantum Chem. 7 (1973).
"""

import numpy as np

from ttalg._util.types import Array
from ttalg.equations.eigen.local_solver import LocalEigenpairs
from ttalg.equations.local_operator import LocalOperator
from ttalg.linalg import eigh, qr


class ProximalOperator:
    """`operator`, minus `weight` times the projector onto the span of the rows of `anchors`."""

    def __init__(self, operator: LocalOperator, anchors: Array, weight: float) -> None:
        self._operator = operator
        self._basis, _ = qr(anchors.T)
        self._weight = weight
        self.size = operator.size
        self.approximation_error = operator.approximation_error

    def __call__(self, vectors: Array) -> Array:
        """The product with each row of a matrix."""
        return np.asarray(self._operator(vectors) - self._proximal_term(vectors))

    def approximate(self, vectors: Array) -> Array:
        """The product as `LocalOperator.approximate` computes it."""
        return np.asarray(self._operator.approximate(vectors) - self._proximal_term(vectors))

    def _proximal_term(self, vectors: Array) -> Array:
        overlaps = vectors @ self._basis.conj()
        return np.asarray((self._weight * overlaps) @ self._basis.T)

    def dense(self) -> Array:
        """The operator as a matrix."""
        return np.asarray(self._operator.dense() - self._weight * self._basis @ self._basis.conj().T)

    def factors(self) -> list[Array]:
        """The cores for a preconditioner, which may ignore the small proximal term."""
        return self._operator.factors()

    def without_proximal_term(self, solution: LocalEigenpairs) -> LocalEigenpairs:
        """The Ritz pairs of the original operator in the span of a `solution` for this one."""
        count = len(solution.vectors)
        overlaps = solution.vectors @ self._basis.conj()
        projection = np.diag(solution.values[:count]) + self._weight * overlaps.conj() @ overlaps.T
        values, rotation = eigh(projection)
        # The term lowers no eigenvalue by more than its weight, so these remain upper bounds.
        higher_values = solution.values[count:] + self._weight
        return solution._replace(
            values=np.append(values, higher_values), vectors=rotation.T @ solution.vectors
        )
