"""Products of two trains as implicit trains, for randomized rounding.

With A and B the cores of the two factors at one mode, the core of their product is::

    matrix product       C[(a, b), (i, k), (c, d)] = sum_j A[a, i, j, c] B[b, j, k, d]
    entrywise product    C[(a, b), i, (c, d)] = A[a, i, c] B[b, i, d]

A matrix M[s, (a, b)] is multiplied by B first and by A second, so C is never formed. For factors of rank r,
that takes O(r^3) operations for each row of M, in place of O(r^4). The second product is batched over the
rows, so that the large intermediate array is never transposed. The comments use these letters.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from ttalg._util.types import Array
from ttalg.linalg import Scaled
from ttalg.linalg.backend import dot, matmul, permute, reshape
from ttalg.linalg.blocked.scratch import scratch
from ttalg.linalg.scaled import ldexp
from ttalg.train.compress.implicit import ImplicitTrain
from ttalg.train.compress.random_trains import compress_rows
from ttalg.train.cores import promote
from ttalg.train.matrix_cores import fused
from ttalg.train.scaling.balancing import balance

# A sketch that only has to find the power of two of a norm can be far narrower than one for rounding. Its
# distortion accumulates along the train, so it gets one more row for every few modes.
_NORM_SKETCH_ROWS = 16
_MODES_PER_SKETCH_ROW = 16


class ImplicitProduct(ImplicitTrain):
    """A product of two trains. Each bond index is a pair of an index of each factor.

    Parameters
    ----------
    first, second : sequence of N arrays
        The cores of the two factors.
    exponent : int, default 0
        The power of two that multiplies the product.
    """

    def __init__(self, first: Sequence[Array], second: Sequence[Array], exponent: int = 0) -> None:
        first, second = promote(first, second)
        self._first = list(first)
        self._second = list(second)
        shape = tuple(map(self._mode_size, first, second))
        max_rank = max(a.shape[0] * b.shape[0] for a, b in zip(first, second))
        super().__init__(shape, max_rank, first[0], exponent)

    @staticmethod
    @abstractmethod
    def _mode_size(a: Array, b: Array) -> int:
        """The mode size of the product of two cores."""

    @staticmethod
    @abstractmethod
    def _contract(rows: Array, a: Array, b: Array) -> Array:
        """An (s, r) matrix times the product of two cores, with shape (s, n, r')."""

    def contract_left(self, k: int, rows: Array) -> Array:
        return self._contract(rows, self._first[k], self._second[k])

    def contract_right(self, k: int, rows: Array) -> Array:
        return self._contract(rows, _mirrored(self._first[k]), _mirrored(self._second[k]))

    def balanced(self) -> Self:
        first, first_exponent = balance_matrix(self._first)
        second, second_exponent = balance_matrix(self._second)
        product = type(self)(first, second, self.exponent + first_exponent + second_exponent)
        # A product of balanced factors need not be balanced: that of two identities shrinks by the square
        # root of the mode size at each core. So a sketch tracks the norm of the leading cores of the product.
        rng = np.random.default_rng(0)
        sketch = self.random_start(_NORM_SKETCH_ROWS + len(self.shape) // _MODES_PER_SKETCH_ROW, rng)
        for k in range(len(self.shape)):
            sketch, exponent = Scaled.of(compress_rows(product.contract_left(k, sketch), rng))
            product._first[k] = ldexp(product._first[k], -exponent)
            product.exponent += exponent
        return product


class MatrixProduct(ImplicitProduct):
    """The product of two TT-matrices, given by four-way cores. A train counts as a matrix of one column."""

    @staticmethod
    def _mode_size(a: Array, b: Array) -> int:
        return int(a.shape[1] * b.shape[2])

    @staticmethod
    def _contract(rows: Array, a: Array, b: Array) -> Any:
        n_rows = rows.shape[0]
        _, row_size, _, a_rank = a.shape
        _, _, column_size, b_rank = b.shape
        with_b = _times_second_core(rows, b)  # sab,bjkd->sajkd
        a_matrix = reshape(permute(a, 1, 3, 0, 2), row_size * a_rank, -1)
        with_both = matmul(a_matrix, reshape(with_b, n_rows, -1, column_size * b_rank))  # icaj,sajkd->sickd
        by_index = reshape(with_both, n_rows, row_size, a_rank, column_size, b_rank)
        return reshape(permute(by_index, 0, 1, 3, 2, 4), n_rows, row_size * column_size, -1)


class EntrywiseProduct(ImplicitProduct):
    """The entrywise (Hadamard) product of two trains of one shape."""

    @staticmethod
    def _mode_size(a: Array, b: Array) -> int:
        return int(a.shape[1])

    @staticmethod
    def _contract(rows: Array, a: Array, b: Array) -> Any:
        n_rows = rows.shape[0]
        _, size, b_rank = b.shape
        with_b = _times_second_core(rows, b)  # sab,bid->said
        by_index = permute(reshape(with_b, n_rows, -1, size, b_rank), 0, 2, 1, 3)
        a_slices = reshape(reshape(permute(a, 1, 2, 0), -1), size, a.shape[2], -1)  # Contiguous, for BLAS.
        return reshape(matmul(a_slices, by_index), n_rows, size, -1)  # ica,siad->sicd


def _times_second_core(rows: Array, b: Array) -> Any:
    """The rows times the left bond of B, with shape (s * a, -1). It is valid only until the next call."""
    by_bond = reshape(rows, -1, b.shape[0])
    unfolded = reshape(b, b.shape[0], -1)
    if not isinstance(rows, np.ndarray):
        return dot(by_bond, unfolded)
    return np.matmul(by_bond, unfolded, out=scratch("product", len(by_bond), unfolded.shape[1], rows.dtype))


def _mirrored(core: Array) -> Any:
    """A core with its two bonds exchanged."""
    last = core.ndim - 1
    return permute(core, last, *range(1, last), 0)


def balance_matrix(cores: Sequence[Array]) -> Scaled[list[Array]]:
    """`ttalg.train.scaling.balancing.balance` for cores with any number of axes."""
    balanced, exponent = balance(fused(cores))
    return Scaled([reshape(new, *old.shape) for new, old in zip(balanced, cores)], exponent)
