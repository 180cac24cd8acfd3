"""Implicit trains, whose cores are too large to form, but cheap to multiply by a matrix.

Randomized rounding needs only such products. The implicit trains are a sum of many trains, `BlockSum`, and
the products of two in `ttalg.train.compress.implicit_products`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ttalg._util.memory import require_memory
from ttalg._util.types import Array
from ttalg.linalg import triangular_factor
from ttalg.linalg.backend import asarray_like, dtype_of, matmul, namespace, permute, reshape
from ttalg.linalg.backend.tracing import is_traced, known_values
from ttalg.linalg.scaled import ldexp
from ttalg.train.cores import has_zero_core, identity, promote, ranks_of, shape_of
from ttalg.train.scaling.balancing import left_factors


class ImplicitTrain(ABC):
    """A train, times ``2**exponent``, whose cores are known only by their products with matrices.

    Parameters
    ----------
    shape : tuple of N ints
        The mode sizes.
    max_rank : int
        The largest rank of the cores.
    like : array
        Any array with the library, device and dtype of the cores.
    exponent : int
        The power of two that multiplies the train.

    Attributes
    ----------
    boundary : array of shape (1, 1)
        The identity, with which a sweep starts at either end.
    """

    def __init__(self, shape: tuple[int, ...], max_rank: int, like: Array, exponent: int) -> None:
        self.shape = shape
        self.max_rank = max_rank
        self.exponent = exponent
        self.dtype = dtype_of(like)
        self.boundary = identity(1, like)

    @abstractmethod
    def contract_left(self, k: int, rows: Array) -> Array:
        """The rows of an (s, r) matrix times the left bond of core k, with shape (s, n, r')."""

    @abstractmethod
    def contract_right(self, k: int, rows: Array) -> Array:
        """The rows of an (s, r') matrix times the right bond of core k, with shape (s, n, r)."""

    @abstractmethod
    def balanced(self) -> "ImplicitTrain":
        """The same tensor, rescaled so that no product of leading cores overflows or underflows."""

    def triangular_factors(self) -> list[Array]:
        """The N + 1 factors of a QR sweep, as `left_factors` gives them. The train must be `balanced`."""
        self.require_sweep_memory(self.max_rank)
        factors = [self.boundary]
        for k in range(len(self.shape)):
            factors.append(triangular_factor(self.left_unfolding(k, factors[-1])))
        return factors

    def left_unfolding(self, k: int, factor: Array) -> Array:
        """An (s, r) matrix times core k, with shape (s * n, r')."""
        product = self.contract_left(k, factor)
        return reshape(product, -1, product.shape[2])

    def right_unfolding(self, k: int, matrix: Array) -> Array:
        """Core k times an (r', s) matrix, with shape (r, n * s)."""
        product = self.contract_right(k, matrix.T)
        return reshape(permute(product, 1, 0, 2), -1, product.shape[2]).T

    def random_start(self, width: int, rng: np.random.Generator) -> Any:
        """The column with which a sketch of `width` rows starts at either end. Its entries are near 1.

        They are distinct, so that no two signed permutations of the column are equal.
        """
        column = rng.uniform(0.75, 1.25, (width, 1))
        return asarray_like(column.astype(self.dtype), self.boundary)

    def require_sweep_memory(self, width: int) -> None:
        """Raise a MemoryError unless a sweep with factors of `width` rows fits in memory."""
        n_stored = 2 * len(self.shape)  # Each bond keeps a sketch and a factor.
        n_temporary = 3 * max(self.shape)  # A contracted core exists in up to three copies.
        n_entries = self.max_rank * width * (n_stored + n_temporary)
        require_memory(n_entries * self.dtype.itemsize, "This rounding", "Give a lower max_rank.")


class BlockSum(ImplicitTrain):
    """A sum of trains. Its cores are block diagonal, with one block for each term.

    The first core is a row of blocks, and the last a column. Terms of equal ranks are stacked, so that one
    batched matrix product serves them all.

    Parameters
    ----------
    terms : sequence of sequences of N arrays
        The cores of each term.
    exponent : int, default 0
        The power of two that multiplies the sum.
    """

    def __init__(self, terms: Sequence[Sequence[Array]], exponent: int = 0) -> None:
        terms = promote(*terms)
        nonzero_terms = [term for term in terms if not has_zero_core(term)]
        self._terms = nonzero_terms if nonzero_terms else terms[:1]
        self._xp = namespace(terms[0][0])
        shape = shape_of(terms[0])

        groups: dict[tuple[int, ...], list[Sequence[Array]]] = {}
        for term in self._terms:
            groups.setdefault(ranks_of(term), []).append(term)
        # For each mode, one array of shape (terms, r, n, r') for each group.
        self._stacks = [[self._stack(group, k) for group in groups.values()] for k in range(len(shape))]
        left_ranks = [sum(stack.shape[0] * stack.shape[1] for stack in stacks) for stacks in self._stacks]
        super().__init__(shape, max(left_ranks), terms[0][0], exponent)

    def _stack(self, group: Sequence[Sequence[Array]], k: int) -> Any:
        """Core k of each term of a group, along a new first axis. A single core is not copied."""
        if len(group) == 1:
            return group[0][k][None, ...]
        return self._xp.stack([term[k] for term in group])

    def contract_left(self, k: int, rows: Array) -> Any:
        products = []
        for stack, rows_by_term in self._with_rows(k, rows, axis=1):
            n_terms, left_rank, size, right_rank = stack.shape
            product = matmul(rows_by_term, reshape(stack, n_terms, left_rank, -1))
            products.append(permute(reshape(product, n_terms, -1, size, right_rank), 1, 2, 0, 3))
        return self._joined(products, is_end=k == len(self.shape) - 1)

    def contract_right(self, k: int, rows: Array) -> Any:
        products = []
        for stack, rows_by_term in self._with_rows(k, rows, axis=3):
            n_terms, left_rank, size, right_rank = stack.shape
            product = matmul(rows_by_term, permute(reshape(stack, n_terms, -1, right_rank), 0, 2, 1))
            products.append(permute(reshape(product, n_terms, -1, left_rank, size), 1, 3, 0, 2))
        return self._joined(products, is_end=k == 0)

    def _with_rows(self, k: int, rows: Array, axis: int) -> Iterator[tuple[Array, Array]]:
        """Each stack of core k, with the part of `rows` for its bond on `axis`, as (terms, rows, rank)."""
        start = 0
        for stack in self._stacks[k]:
            rank = stack.shape[axis]
            stop = start + stack.shape[0] * rank
            # At an outer bond, all terms share the one column.
            columns = rows if rows.shape[1] == 1 else rows[:, start:stop]
            yield stack, permute(reshape(columns, rows.shape[0], -1, rank), 1, 0, 2)
            start = stop

    def _joined(self, products: Sequence[Array], *, is_end: bool) -> Any:
        """Join the (rows, n, terms, rank) products of the stacks. At an outer bond, the terms add up."""
        flattened = [reshape(product, *product.shape[:2], -1) for product in products]
        joined = self._xp.concat(flattened, axis=2) if len(flattened) > 1 else flattened[0]
        return self._xp.sum(joined, axis=2, keepdims=True) if is_end else joined

    def balanced(self) -> "BlockSum":
        terms = []
        nonzero_exponents = []
        zero_terms = []
        for cores in self._terms:
            term, factors = left_factors(cores)
            is_nonzero = known_values(factors[-1]).any()
            if is_nonzero:
                nonzero_exponents.append(term.exponent)
            # A zero term has no scale to align. It is left out, unless it carries a gradient.
            if is_nonzero or is_traced(*term.mantissa):
                terms.append(term)
            else:
                zero_terms.append(term)
        if not terms:
            terms = zero_terms[:1]
        # The sum takes the largest exponent, and the last core of each term absorbs the difference.
        common = max(nonzero_exponents, default=terms[0].exponent)
        aligned = [[*cores[:-1], ldexp(cores[-1], exponent - common)] for cores, exponent in terms]
        return BlockSum(aligned, self.exponent + common)
