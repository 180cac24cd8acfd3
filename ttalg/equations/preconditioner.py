"""Preconditioners for local problems, which are diagonal in a Kronecker product basis.

A local operator B acts on several indices: the left rank, the modes and the right rank. Let T_i be its
partial trace over all indices but i, divided by the number of terms. If Q_i holds the eigenvectors of the
Hermitian part of T_i, then::

    Q = kron(Q_1, ..., Q_m),    d = diag(Q^H B Q),    B^-1  ~  Q diag(1 / d) Q^H

This is exact for a Hermitian Kronecker sum, such as a Laplacian, where it is the fast diagonalization method.
But it misses convection, which is skew. The Kronecker sum that is nearest to B in the Frobenius norm has it::

    S = mean I + sum over i of  (T_i - mean I) on index i,    mean = trace(B) / size

S is diagonal in the eigenvectors of the T_i themselves. Those are complex and not orthogonal, and cost more.

Source: Lynch, Rice and Thomas, "Direct solution of partial difference equations by tensor product methods",
Numer. Math. 6 (1964).
"""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from ttalg._util.types import Array
from ttalg.equations.local_operator import Operator
from ttalg.linalg import eigh
from ttalg.linalg.factorizations.systems import approximate_eig


class KroneckerPreconditioner:
    """The basis Q that nearly diagonalizes a local operator.

    Attributes
    ----------
    diagonal : (operator.size,) array
        The diagonal of the operator in that basis.
    partial_traces : list of arrays
        The matrices T_i.
    """

    def __init__(self, operator: Operator) -> None:
        factors = operator.factors()
        left_traces, right_traces = _outer_traces(factors)
        bases = []
        self.partial_traces = []
        diagonal = np.ones((1, 1))  # Its axes are the indices so far, and the operator's rank after them.
        for factor, left_trace, right_trace in zip(factors, left_traces, right_traces):
            left_rank, size, _, right_rank = factor.shape
            slices = np.ascontiguousarray(factor.transpose(0, 3, 1, 2))
            slice_weights = np.outer(left_trace, right_trace).ravel()
            partial_trace = (slice_weights @ slices.reshape(-1, size * size)).reshape(size, size)
            self.partial_traces.append(partial_trace * (size / operator.size))
            _, basis = eigh(partial_trace + partial_trace.conj().T)
            bases.append(basis)

            slice_diagonals = (basis.conj() * (slices @ basis)).sum(axis=2)
            diagonal_core = slice_diagonals.transpose(0, 2, 1)
            diagonal = (diagonal @ diagonal_core.reshape(left_rank, -1)).reshape(-1, right_rank)
        self.diagonal = diagonal[:, 0]
        self._into_basis = [basis.conj() for basis in bases]
        self._out_of_basis = [basis.T for basis in bases]

    def apply(self, weights: Array, vectors: Array) -> Array:
        """``Q diag(weights) Q^H`` times one vector, or times each row of a matrix."""
        coordinates = _times_kronecker_product(vectors, self._into_basis)
        return _times_kronecker_product(weights * coordinates, self._out_of_basis)


class KroneckerSum:
    """The Kronecker sum S that is nearest to an operator with these `partial_traces`.

    Attributes
    ----------
    mean_square : float
        The squared Frobenius norm of S, divided by its number of rows.
    """

    def __init__(self, partial_traces: Sequence[Array]) -> None:
        self._mean = partial_traces[0].diagonal().mean()
        self._terms = [trace - self._mean * np.eye(len(trace)) for trace in partial_traces]
        term_mean_squares = [np.linalg.norm(term) ** 2 / len(term) for term in self._terms]
        self.mean_square = float(abs(self._mean) ** 2 + sum(term_mean_squares))

    def inverse(self) -> Callable[[Array], Array] | None:
        """The product with the inverse, or None unless the real parts of all eigenvalues have one sign."""
        values, bases, inverse_bases = zip(*map(approximate_eig, self._terms))
        eigenvalues = self._mean + reduce(np.add.outer, values).ravel()
        if not is_definite(eigenvalues):
            return None
        weights = 1 / eigenvalues

        def multiply(vector: Array) -> Array:
            coordinates = _times_kronecker_product(vector, [inverse.T for inverse in inverse_bases])
            product = _times_kronecker_product(weights * coordinates, [basis.T for basis in bases])
            return product if np.iscomplexobj(vector) else product.real

        return multiply


def is_definite(diagonal: Array) -> bool:
    """Whether the real parts of a diagonal matrix all have one sign."""
    return bool(diagonal.real.min() > 0 or diagonal.real.max() < 0)


def _outer_traces(factors: Sequence[Array]) -> tuple[list[Array], list[Array]]:
    """For each core of a TT-matrix, the trace over all cores to its left, and over all to its right."""
    traces = [np.einsum("aiib->ab", factor) for factor in factors]
    left_traces = [np.ones(1)]
    for trace in traces[:-1]:
        left_traces.append(left_traces[-1] @ trace)
    right_traces = [np.ones(1)]
    for trace in reversed(traces[1:]):
        right_traces.append(trace @ right_traces[-1])
    return left_traces, right_traces[::-1]


def _times_kronecker_product(vectors: Array, matrices: Sequence[Array]) -> Array:
    """``vectors @ kron(*matrices)``. Each product moves its index from the front to the back."""
    shape = vectors.shape
    for matrix in matrices:
        vectors = vectors.reshape(*shape[:-1], len(matrix), -1).mT @ matrix
    return vectors.reshape(shape)
