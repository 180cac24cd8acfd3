"""A TT-matrix reduced to the few cores that a sweep updates.

If the columns of P are the orthonormal basis that the other cores of x span, the local operator is
``P^H A P``. It is the contraction of two environments with the cores of A between them (see `environments`).

A product with it is a chain of matrix products, one for each environment and each core. Most of the time of
a sweep goes there, so a large product is divided among threads, and may be taken in single precision.
"""

import copy
import math
from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import NamedTuple, Protocol, Self

import numpy as np

from ttalg._util.threads import map_batches
from ttalg._util.types import Array
from ttalg.equations.bases import left_singular_pairs, side_by_side
from ttalg.equations.environments import Environment, propagate_exponents
from ttalg.equations.operands import EPS
from ttalg.linalg import Scaled, truncation_rank
from ttalg.train.ops.matrix_products import apply_core_matrices, core_as_matrix

_MAX_DISCARDED_NORM = 0.5
"""Orthonormal vectors stay linearly independent if a truncation discards no more than this of them."""

_INTERPOLATED_PROBES = 4
"""The search for a rank makes this many predictions from the singular values, and then bisects."""

_RANK_RESOLUTION = 32
"""That search ends within one part in this many of the lowest sufficient rank."""

_MIN_ENTRIES_FOR_SINGLE_PRECISION = 2**14
"""A product with fewer intermediate entries is dominated by overhead, which precision does not change."""

_MIN_ENTRIES_FOR_THREADS = 2**20
"""A product with this many intermediate entries takes milliseconds, which is worth dividing among threads."""

_SINGLE_PRECISION_ERROR = 8 * float(np.finfo(np.float32).eps)
"""The error of a product in single precision, relative to the largest term."""

_ERROR_MARGIN = 10
"""That error is harmless if a tolerance exceeds it by this factor."""


class Truncation(NamedTuple):
    """The result of `LocalOperator.truncate`.

    Attributes
    ----------
    basis : (left rank * mode size, new rank) array
        Orthonormal columns.
    discarded : (vectors, size) array
        The part of each vector outside the basis.
    added_residual : (vectors, size) array
        The operator, minus each vector's shift, applied to the discarded part.
    """

    basis: Array
    discarded: Array
    added_residual: Array


class Operator(Protocol):
    """What a local eigensolver needs of an operator. The members are those of `LocalOperator`."""

    size: int
    approximation_error: float

    def __call__(self, vectors: Array) -> Array: ...

    def approximate(self, vectors: Array) -> Array: ...

    def factors(self) -> list[Array]: ...

    def dense(self) -> Array: ...


class LocalOperator:
    """A matrix reduced to the cores between two environments, and divided by ``2**exponent``.

    Attributes
    ----------
    exponent : int
        Chosen so that the largest term of the scaled operator has entries near 1.
    shape : tuple of int
        (left rank, *mode sizes, right rank): the shape of the merged cores on which the operator acts.
    size : int
        The product of `shape`. The operator takes the merged cores as a flat vector of this length.
    approximation_error : float
        The relative error of `approximate` beyond that of the plain product.
    """

    def __init__(self, left: Environment, cores: Sequence[Scaled[Array]], right: Environment) -> None:
        self._left = left.mantissa
        self._cores = []
        # Each index of a bond of A has its own exponent. They pass through the cores, and end in `_right`.
        exponents = left.exponent
        for core in cores:
            plain_core, exponents = propagate_exponents(exponents, core)
            self._cores.append(plain_core)
        self._exponents = exponents

        mode_sizes = [core.shape[2] for core in self._cores]
        self.shape = (self._left.shape[2], *mode_sizes, right.mantissa.shape[2])
        self.size = math.prod(self.shape)
        self._intermediate_entries = self.size * self._left.shape[1]
        is_large = self._intermediate_entries >= _MIN_ENTRIES_FOR_SINGLE_PRECISION
        self.approximation_error = _SINGLE_PRECISION_ERROR if is_large else 0.0

        # Two cores with modes of size 2 take as many operations merged as apart, and half the passes.
        applied_cores = [_merge(*self._cores)] if mode_sizes == [2, 2] else self._cores
        first = self._left.reshape(-1, self.shape[0])
        if _is_absorbing_cheaper(self._left, applied_cores[0]):
            first = _absorb(self._left, applied_cores[0])
            applied_cores = applied_cores[1:]
        self._left_steps = [first, *map(core_as_matrix, applied_cores)]
        self._column_sizes = [core.shape[2] for core in applied_cores]
        self._set_right(right)

    def with_right(self, right: Environment) -> Self:
        """The operator with its right environment in another row basis. The work on the left is shared."""
        other = copy.copy(self)
        other._set_right(right)
        return other

    def _set_right(self, right: Environment) -> None:
        exponents = self._exponents + right.exponent
        self.exponent = int(exponents.max())
        self._right = right.mantissa * np.exp2(exponents - self.exponent)
        self._steps = [*self._left_steps, self._right.reshape(len(self._right), -1)]
        self._single_precision_steps: list[Array] = []

    def __call__(self, vectors: Array) -> Array:
        """The product with one vector, or with each row of a matrix."""
        return self._multiply(self._steps, vectors)

    def approximate(self, vectors: Array) -> Array:
        """The product with vectors of norm near 1, in single precision where that is faster."""
        if self.approximation_error == 0:
            return self(vectors)
        if not self._single_precision_steps:
            self._single_precision_steps = [_in_single(step) for step in self._steps]
        product = self._multiply(self._single_precision_steps, _in_single(vectors))
        return product.astype(np.result_type(product, float))

    def within(self, tolerance: float, vectors: Array) -> Array:
        """The product by `approximate` if its error is far below `tolerance`, and otherwise the plain one."""
        norm = np.linalg.norm(vectors)
        if 0 < _ERROR_MARGIN * self.approximation_error * norm < tolerance:
            return np.asarray(norm * self.approximate(vectors / norm))
        return self(vectors)

    def _multiply(self, steps: Sequence[Array], vectors: Array) -> Array:
        """Apply the matrices in `steps`: the left environment, the cores of A, and the right environment."""
        first, *middle, last = steps
        leading = first.shape[1]
        trailing = self.size // leading
        # An absorbed core takes its column index before the left rank. Otherwise that axis has length 1.
        by_index = vectors.reshape(-1, self.shape[0], leading // self.shape[0], trailing)
        columns = by_index.swapaxes(1, 2).reshape(-1, leading, trailing)
        rows = range(len(self._left))
        stride = len(first) // len(rows)

        def multiply_rows(batch: Sequence[int]) -> Array:
            """The part of the product in these consecutive rows of the left environment."""
            block = first[batch[0] * stride : (batch[-1] + 1) * stride] @ columns
            block = apply_core_matrices(middle, self._column_sizes, block.reshape(-1, self.shape[-1]))
            block = block.reshape(-1, last.shape[1]) @ last.T
            return np.reshape(block, (*vectors.shape[:-1], -1))

        if self._intermediate_entries < _MIN_ENTRIES_FOR_THREADS:
            return multiply_rows(rows)
        return np.concatenate(map_batches(multiply_rows, rows), axis=-1)

    def factors(self) -> list[Array]:
        """The operator as the cores of a small TT-matrix, whose first and last are the environments."""
        first = self._left.transpose(0, 2, 1)[None]
        last = self._right.transpose(1, 0, 2)[..., None]
        return [first, *self._cores, last]

    def dense(self) -> Array:
        """The operator as a matrix."""
        return reduce(_merge, self.factors())[0, :, :, 0]

    def truncate(
        self,
        vectors: Array,
        tolerance: float,
        cap: int,
        shifts: Array | float = 0.0,
        weights: Array | float = 1.0,
    ) -> Truncation:
        """Truncate the bond after the first core of each row of `vectors`, to one shared basis.

        The rank is about the lowest, up to `cap`, that adds at most `tolerance` to the residuals of the
        vectors under ``operator - shifts``. Singular values alone cannot decide that, because an
        ill-conditioned operator amplifies small ones. `weights` are the importance of the rows in the choice
        of the basis.
        """
        unfoldings = vectors.reshape(len(vectors), math.prod(self.shape[:2]), -1)
        weighted = side_by_side((weights * vectors).reshape(unfoldings.shape))
        # The largest term of the operator is near 1, so a singular value adds about itself to the residual.
        u, singular_values = left_singular_pairs(weighted, negligible=tolerance * np.min(weights))
        coordinates = u.conj().T @ unfoldings
        norms = np.linalg.norm(coordinates, axis=(0, 2))
        discarded_norms = np.append(np.hypot.accumulate(norms[::-1])[::-1], 0)  # For each rank from 0 on.

        @cache
        def truncated_to(rank: int) -> Truncation:
            discarded = np.reshape(u[:, rank:] @ coordinates[:, rank:], vectors.shape)
            if rank == u.shape[1]:  # Nothing is discarded, so the product is zero too.
                return Truncation(u[:, :rank], discarded, added_residual=discarded)
            product = self.within(tolerance, discarded)
            return Truncation(u[:, :rank], discarded, product - shifts * discarded)

        def added_norm(rank: int) -> float:
            # Discarding a whole eigenvector adds no residual, so several vectors need a second condition.
            if len(vectors) > 1 and discarded_norms[rank] > _MAX_DISCARDED_NORM:
                return math.inf
            return float(np.linalg.norm(truncated_to(rank).added_residual))

        highest = truncation_rank(singular_values, EPS, cap)
        return truncated_to(_lowest_sufficient_rank(added_norm, discarded_norms, tolerance, highest))


def _lowest_sufficient_rank(
    added_norm: Callable[[int], float], discarded_norms: Array, tolerance: float, highest: int
) -> int:
    """About the lowest rank whose `added_norm` is within `tolerance`, or `highest` if there is none.

    Each probe costs a product with the operator. The added norm is nearly proportional to the discarded norm,
    so their ratio at one probe predicts the answer.
    """
    insufficient = 0
    sufficient = highest + 1
    amplification = 1.0
    n_probes = 0
    while insufficient < highest and sufficient - insufficient > max(1, sufficient // _RANK_RESOLUTION):
        if n_probes < _INTERPOLATED_PROBES:
            predicted = int(np.count_nonzero(amplification * discarded_norms > tolerance))
            rank = min(max(predicted, insufficient + 1), sufficient - 1)
        else:
            rank = (insufficient + sufficient) // 2
        n_probes += 1
        norm = added_norm(rank)
        if norm <= tolerance:
            sufficient = rank
        else:
            insufficient = rank
        if 0 < norm < math.inf:
            amplification = norm / discarded_norms[rank]
    return min(sufficient, highest)


def _in_single(array: Array) -> Array:
    """A real or complex array in single precision."""
    return array.astype(np.complex64 if array.dtype.kind == "c" else np.float32)


def _is_absorbing_cheaper(left: Array, core: Array) -> bool:
    """Whether a product takes under half the operations once a core of A is absorbed into the environment.

    That is so if the rank of A is high beside that of the train.
    """
    _, left_matrix_rank, rank = left.shape
    _, rows, _, right_matrix_rank = core.shape
    # Both are the multiplications for one row of the environment, one column and one trailing index.
    apart = left_matrix_rank * (rank + rows * right_matrix_rank)
    absorbed = rank * rows * right_matrix_rank
    return bool(2 * absorbed < apart)


def _absorb(left: Array, core: Array) -> Array:
    """A left environment and the next core of A as one matrix, which applies both."""
    by_left_rank = core.transpose(1, 3, 2, 0).reshape(-1, len(core))
    product = by_left_rank @ left  # (iqj)p,apc->a(iqj)c
    return np.reshape(product, (-1, core.shape[2] * left.shape[2]))


def _merge(first: Array, second: Array) -> Array:
    """Two neighbouring cores of a TT-matrix as one."""
    left_rank, first_rows, first_columns, rank = first.shape
    _, second_rows, second_columns, right_rank = second.shape
    product = first.reshape(-1, rank) @ second.reshape(rank, -1)
    product = product.reshape(left_rank, first_rows, first_columns, second_rows, second_columns, right_rank)
    return np.reshape(product.swapaxes(2, 3), (left_rank, first_rows * second_rows, -1, right_rank))
