"""The terms of the additive model. The coefficients of a term share one prior variance.

A numeric column has a linear term, and a curve of the cosines ``j^-1.5 cos(j π rank)``. It has further terms
for a missing value and for each calendar cycle. A categorical column has one term of indicators, and so has a
numeric column that identifies the groups.
"""

from collections.abc import Mapping, Sequence
from enum import IntEnum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ttalg._util.memory import BYTES_PER_FLOAT, require_memory
from ttalg._util.types import Array
from ttalg.gp.domains import Categories, Domain, Numbers

_MAX_COSINES = 20  # They resolve a twentieth of the rows. Finer detail is left to the train.
_COSINE_DECAY = 1.5  # Between a random walk's 1 and a cubic smoothing spline's 2.
# A dense system costs the cube of its unknowns. To keep them near this number, the curves of a wide table get
# fewer cosines, and the indicators of the largest categorical columns stay sparse.
_DENSE_UNKNOWNS = 400
_COPIES_OF_SYSTEM = 4  # The Gram matrix, its factor, its inverse and a temporary.


class Kind(IntEnum):
    """The terms of one kind share a prior on their variances."""

    LINEAR = auto()
    CURVE = auto()
    LEVELS = auto()
    CYCLE = auto()


class Term(NamedTuple):
    """A block of basis functions of one column.

    Attributes
    ----------
    column : int
    kind : Kind
    size : int
    functions : array or None
        Their coefficients in the column's `Numbers` domain, or None for indicators.
    codes : array or None
        The ascending codes that the indicators stand for.
    """

    column: int
    kind: Kind
    size: int
    functions: Array | None = None
    codes: Array | None = None


class Design(NamedTuple):
    """The basis functions at M rows: a constant and the dense terms, and the sparse terms."""

    dense: Array
    sparse: sparse.csr_array

    def times(self, coefficients: Array) -> Array:
        """The (M,) values of the model with these coefficients."""
        n_dense = self.dense.shape[1]
        return np.asarray(self.dense @ coefficients[:n_dense] + self.sparse @ coefficients[n_dense:])


class Terms:
    """All terms of a table. The coefficients are the constant, and then those of each term in `terms`.

    Parameters
    ----------
    domains : sequence
        The domain of each column, or None for a constant column.
    identifiers : dict
        The ascending codes of each numeric column that identifies the groups.

    Attributes
    ----------
    terms : list of Term
        The dense ones come first.
    starts : integer array
        The position of each term's first coefficient, and finally the number of all coefficients.
    n_dense : int
        The number of dense coefficients, with the constant.
    """

    def __init__(self, domains: Sequence[Domain | None], identifiers: Mapping[int, Array]) -> None:
        self.domains = domains
        numeric = {n: domain for n, domain in enumerate(domains) if isinstance(domain, Numbers)}
        codes = {n: domain.codes for n, domain in enumerate(domains) if isinstance(domain, Categories)}
        n_continuous = sum(len(domain.distribution.distinct) > 2 for domain in numeric.values())
        n_cosines = min(_DENSE_UNKNOWNS // 2 // max(n_continuous, 1), _MAX_COSINES)

        self.terms = [term for n, domain in numeric.items() for term in _numeric_terms(n, domain, n_cosines)]
        indicators = [
            Term(n, Kind.LEVELS, len(each), codes=each) for n, each in {**codes, **identifiers}.items()
        ]
        self._n_dense_terms = len(self.terms)
        self.n_dense = 1 + sum(term.size for term in self.terms)
        for term in sorted(indicators, key=lambda term: term.size):
            self.terms.append(term)
            if self.n_dense + term.size <= _DENSE_UNKNOWNS:
                self._n_dense_terms += 1
                self.n_dense += term.size
        self.starts = np.cumsum([1, *(term.size for term in self.terms)])
        n_bytes = _COPIES_OF_SYSTEM * BYTES_PER_FLOAT * self.n_dense * int(self.starts[-1])
        require_memory(n_bytes, f"An additive model of {len(domains):,} columns", "Drop some columns.")

    @cached_property
    def term_of_coefficient(self) -> Array:
        """The number of the term of each coefficient after the constant."""
        return np.repeat(np.arange(len(self.terms)), np.diff(self.starts))

    def design(self, X: Array) -> Design:
        """The basis functions at the rows of an encoded table."""
        dense = [np.ones((len(X), 1))]
        for column, functions in self._functions_by_column.items():
            dense.append(_evaluate(self.domains[column], functions, X[:, column].astype(float)))
        sparse_blocks = [sparse.csr_array((len(X), 0))]
        for index, term in enumerate(self.terms):
            if term.codes is None:
                continue
            indicators = _indicators(term.codes, X[:, term.column])
            if index < self._n_dense_terms:
                dense.append(indicators.toarray())
            else:
                sparse_blocks.append(indicators)
        return Design(np.hstack(dense), sparse.hstack(sparse_blocks, format="csr"))

    @cached_property
    def _functions_by_column(self) -> dict[int, Array]:
        """The functions of all terms of each numeric column, so that its splines are evaluated once."""
        blocks: dict[int, list[Array]] = {}
        for term in self.terms:
            if term.functions is not None:
                blocks.setdefault(term.column, []).append(term.functions)
        return {column: np.hstack(functions) for column, functions in blocks.items()}


def _numeric_terms(column: int, domain: Numbers, n_cosines: int) -> list[Term]:
    grid = domain.grid
    n_points = len(grid.points)
    n_extra = domain.has_missing + 2 * len(domain.frequencies)

    def term(kind: Kind, first_row: int, block: Array) -> Term:
        functions = np.zeros((n_points + n_extra, block.shape[1]))
        functions[first_row : first_row + len(block)] = block
        return Term(column, kind, block.shape[1], functions)

    # The spline terms are centred, so that a missing value, for which they are 0, has their mean effect.
    terms = [term(Kind.LINEAR, 0, grid.line[:, None])]
    n_values = len(domain.distribution.distinct)
    if n_values > 2 and n_cosines > 0:
        orders = 1 + np.arange(min(n_cosines, n_values - 1))
        ranks = (grid.ranks - grid.ranks[0]) / np.ptp(grid.ranks)
        cosines = np.cos(np.pi * np.outer(ranks, orders)) / orders**_COSINE_DECAY
        terms.append(term(Kind.CURVE, 0, cosines - grid.masses @ cosines))
    if domain.has_missing:
        terms.append(term(Kind.LEVELS, n_points, np.ones((1, 1))))
    first_row = n_points + domain.has_missing
    for cycle in domain.cycles:
        terms.append(term(Kind.CYCLE, first_row, np.diag(np.sqrt(cycle.variances))))
        first_row += len(cycle.variances)
    return terms


def _evaluate(domain: Domain | None, functions: Array, values: Array) -> Array:
    assert isinstance(domain, Numbers)
    on_grid, extra = np.split(functions, [len(domain.grid.points)])
    result = domain.grid.evaluate(on_grid, values)
    if len(extra) > 0:
        result += domain.extra_basis(values) @ extra
    return result


def _indicators(codes: Array, values: Array) -> sparse.csr_array:
    """The (M, K) indicators of the `codes`. A row with any other value has none."""
    positions = np.searchsorted(codes, values).clip(max=len(codes) - 1)
    is_known = codes[positions] == values
    return sparse.csr_array(
        (is_known * 1.0, positions, np.arange(len(values) + 1)), (len(values), len(codes))
    )
