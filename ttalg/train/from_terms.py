"""The cores of a sum of products of single-site operators, with minimal ranks.

A *site* is a mode, and ``(x)`` is the Kronecker product.

At a bond, the *tail* of a term is its product of factors on the modes to the right. Grouping the terms by
their tails writes the sum as::

    H = sum over distinct tails t of   L_t (x) t

where the *left operator* L_t acts on the modes to the left. A left-to-right pass finds a basis for the left
operators at each bond, by an interpolative decomposition. The tails can still be linearly dependent, and
`ttalg.train.compress.dependence` then removes that dependence.

Dependence is judged entry by entry, so a term is kept however small its coefficient or its norm.
"""

import cmath
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Final, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ttalg._util.memory import require_memory
from ttalg._util.types import Array
from ttalg.linalg.factorizations.pivoted import Tolerance, interpolate_columns
from ttalg.linalg.validation import as_finite, as_mode, as_numbers, as_shape, working_dtype
from ttalg.train.compress.dependence import EliminationChain
from ttalg.train.compress.scales.term_scales import scale_gap
from ttalg.train.cores import require_core_memory
from ttalg.train.matrix_cores import densified, unfused
from ttalg.train.ops.arithmetic import is_scalar

Term: TypeAlias = tuple[complex, Mapping[int, ArrayLike]]

_Tail: TypeAlias = tuple[int, ...]
"""The factors of a tail, as positions in the list of distinct factors, in ascending order of their modes."""

_NOT_STARTED: Final = None
"""The key shared by all terms with no factor left of the bond. Their left operator is the identity."""

_IDENTITY: Final = None
"""Takes the place of a factor's position where a term has no factor on a mode."""

_TABLE_COPIES = 8
"""The memory of an interpolative decomposition, in multiples of the table that it decomposes."""

_MAX_CACHED_ENTRIES = 2**12
"""The result for an input up to this size is kept for reuse. A lattice repeats its matrices and its cores."""

_DESCRIPTION = "The sum of these terms"  # The subject of a MemoryError.


class _Factor(NamedTuple):
    """A normalized single-site operator, and the mode on which it acts."""

    mode: int
    matrix: Array


class _Transition(NamedTuple):
    """One contribution ``left (x) factor`` to the left operator of a tail at the next bond."""

    tail: int
    """The number of the tail at the next bond."""

    left: Array
    """The coordinates of a left operator in the basis of the current bond."""

    factor: int | None
    """A position in the list of distinct factors, or `_IDENTITY`."""


class _Step(NamedTuple):
    """The result of the pass on one mode."""

    core: Array
    """The four-way core."""

    coordinates: Array
    """The coordinates of the new left operators, of shape (new rank, number of tails)."""


def term_cores(shape: Iterable[int], terms: Iterable[Term]) -> list[Array]:
    """Build the four-way cores of the sum of `terms`. See `ttalg.TTMatrix.from_terms`."""
    shape = as_shape(shape)
    # Even at rank 1, each mode takes a dense square matrix in double precision.
    require_core_memory([(size, size) for size in shape], np.dtype(float), _DESCRIPTION)
    table = _TermTable(shape, terms)
    dtype = table.dtype
    tolerance = Tolerance.of(dtype, allows_cancellation=not table.has_several_scales())

    identities = {size: np.eye(size) for size in set(shape)}

    # Column ``tails[t]`` of `coordinates` expresses the left operator of tail t in the basis of the bond.
    tails: dict[_Tail | None, int] = {_NOT_STARTED: 0}
    coordinates = np.ones((1, 1), np.result_type(dtype, float))
    cores = []
    known_steps: dict[Hashable, _Step] = {}
    for mode, size in enumerate(shape):
        left_identity = coordinates[:, tails[_NOT_STARTED]]
        if mode == len(shape) - 1:
            del tails[_NOT_STARTED]  # No term starts after the last mode.
        left_operators = [(tail, coordinates[:, column]) for tail, column in tails.items()]
        for tail, coefficient in table.starting_at[mode].items():
            left_operators.append((tail, coefficient * left_identity))
        if not left_operators:
            return _zero_matrix(shape, dtype)

        transitions, tails = _split_off_mode(mode, left_operators, table.factors)
        matrices: dict[int | None, Array] = {_IDENTITY: identities[size]}
        for transition in transitions:
            if transition.factor is not None:
                matrices[transition.factor] = table.factors[transition.factor].matrix
        key = _step_key(transitions, matrices)
        step = known_steps.get(key) or _next_core(transitions, matrices, len(tails), tolerance)
        if key is not None:
            known_steps[key] = step
        core, coordinates = step
        if len(coordinates) == 0:  # All terms have cancelled.
            return _zero_matrix(shape, dtype)
        cores.append(core)

    # After the last mode only the empty tail remains, and its one coordinate scales the whole sum.
    cores[-1] = cores[-1] * coordinates.item()
    chain = EliminationChain.of(cores, tolerance)
    chain.reduce()
    return unfused(chain.export(like=np.empty(0, dtype)), shape)


def _zero_matrix(shape: Sequence[int], dtype: np.dtype[Any]) -> list[Array]:
    return [np.zeros((1, size, size, 1), dtype) for size in shape]


def _split_off_mode(
    mode: int, left_operators: Sequence[tuple[_Tail | None, Array]], factors: Sequence[_Factor]
) -> tuple[list[_Transition], dict[_Tail | None, int]]:
    """Remove the factor on `mode` from each tail. Return the transitions, and the numbered new tails."""
    new_tails: dict[_Tail | None, int] = {}
    transitions = []
    for tail, left in left_operators:
        factor: int | None = _IDENTITY
        remainder = tail
        if tail and factors[tail[0]].mode == mode:  # Neither the empty tail nor `_NOT_STARTED` has factors.
            factor = tail[0]
            remainder = tail[1:]
        number = new_tails.setdefault(remainder, len(new_tails))
        transitions.append(_Transition(number, left, factor))
    return transitions, new_tails


def _step_key(transitions: Sequence[_Transition], matrices: Mapping[int | None, Array]) -> Hashable | None:
    """A key that is equal on two modes only if `_next_core` gives equal results, or None for a large step."""
    n_entries = len(transitions) * (len(transitions[0].left) + matrices[_IDENTITY].size)
    if n_entries > _MAX_CACHED_ENTRIES:
        return None
    contents = [(tail, left.tobytes(), matrices[factor].tobytes()) for tail, left, factor in transitions]
    return len(matrices[_IDENTITY]), *contents


def _next_core(
    transitions: Sequence[_Transition],
    matrices: Mapping[int | None, Array],
    n_tails: int,
    tolerance: Tolerance,
) -> _Step:
    """Compute the core of one mode, and the coordinates of the new left operators.

    The coordinates are taken unchanged from the table of coefficients, and not from its elimination. So
    errors do not accumulate from mode to mode, and smoothly decaying couplings show their low numerical rank.
    """
    rank = len(transitions[0].left)
    dtype = transitions[0].left.dtype
    size = len(matrices[_IDENTITY])

    # Choose a linearly independent subset of the single-site operators, and express the others in it.
    require_core_memory([(len(matrices), size, size)], dtype, _DESCRIPTION)
    operators = np.stack([matrix.ravel() for matrix in matrices.values()], axis=1, dtype=dtype)
    site_basis, site_coordinates, _ = interpolate_columns(operators, abs(operators), tolerance)
    coordinates_of_factor = dict(zip(matrices, site_coordinates.T))

    # Row t of the table is the left operator of tail t, in the product of the bond basis and the site basis.
    table_shape = (n_tails, rank, len(site_basis))
    require_memory(_TABLE_COPIES * math.prod(table_shape) * dtype.itemsize, _DESCRIPTION)
    lefts = np.array([transition.left for transition in transitions])
    rights = np.array([coordinates_of_factor[transition.factor] for transition in transitions])
    products = lefts[:, :, None] * rights[:, None, :]
    rows = [transition.tail for transition in transitions]
    table: Array = np.zeros(table_shape, dtype)
    magnitudes = np.zeros(table_shape)  # The sum of the absolute terms, which scales an entry's error.
    np.add.at(table, rows, products)
    np.add.at(magnitudes, rows, abs(products))
    table[abs(table) <= tolerance.zero * magnitudes] = 0  # Sums that cancelled to rounding error.

    # The independent columns of the table become the indices of the next bond.
    table = table.reshape(n_tails, -1)
    kept, coefficients, _ = interpolate_columns(table, magnitudes.reshape(table.shape), tolerance)
    core_shape = (rank, size, size, len(kept))
    require_core_memory([core_shape], dtype, _DESCRIPTION)
    core = operators[:, site_basis] @ coefficients.T.reshape(rank, len(site_basis), len(kept))
    return _Step(core.reshape(core_shape), table[:, kept].T)


def _normalize(matrix: Array) -> tuple[Array, complex]:
    """Split a matrix into a matrix in double precision that all its multiples share, and a scale."""
    matrix = matrix.astype(np.result_type(matrix, float), copy=False)
    # The infinity norm is used because the identity of any size has norm 1 in it.
    magnitudes = abs(matrix)
    phase = np.sign(matrix.flat[magnitudes.argmax()])
    scale = (phase * magnitudes.sum(axis=1).max()).item()
    if scale != 0:
        matrix = matrix / scale
    return matrix + 0.0, scale  # The sum turns -0.0 into 0.0, so that equal matrices have equal bytes.


class _TermTable:
    """The user's terms, validated and expressed through a list of distinct normalized factors.

    Attributes
    ----------
    factors : list of _Factor
        The distinct factors. Multiples of one matrix count as one factor, so that their terms share tails.
    starting_at : list of N dicts
        For each mode, the terms whose first factor acts on that mode, as ``{tail: coefficient}``.
    """

    def __init__(self, shape: tuple[int, ...], terms: Iterable[Term]) -> None:
        self.factors: list[_Factor] = []
        self.starting_at: list[dict[_Tail, complex]] = [defaultdict(float) for _ in shape]
        self._shape = shape
        self._factor_positions: dict[tuple[int, bytes], int] = {}
        self._known_matrices: dict[Hashable, tuple[Array, complex]] = {}
        self._matrix_dtypes: set[np.dtype[Any]] = set()
        self._has_complex_coefficient = False
        for number, term in enumerate(terms):
            try:
                self._add_term(term)
            except (TypeError, ValueError) as error:
                raise type(error)(f"In term {number}: {error}") from None

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of the sum. The matrices set its precision, and a coefficient can make it complex."""
        dtype = np.result_type(*self._matrix_dtypes) if self._matrix_dtypes else np.dtype(float)
        if self._has_complex_coefficient:
            dtype = np.promote_types(dtype, np.complex64)
        return dtype

    def has_several_scales(self) -> bool:
        """Whether the coefficients, or the entries of one factor, differ by many orders of magnitude."""
        ratio = scale_gap(self.dtype)
        coefficients = np.array([coefficient for terms in self.starting_at for coefficient in terms.values()])
        distinct_matrices = {id(factor.matrix): factor.matrix for factor in self.factors}
        for numbers in [coefficients, *distinct_matrices.values()]:
            magnitudes = abs(numbers[numbers != 0])
            if magnitudes.size > 0 and magnitudes.max() / ratio > magnitudes.min():
                return True
        return False

    def _add_term(self, term: Any) -> None:
        is_pair = isinstance(term, Sequence) and len(term) == 2
        if not is_pair or not isinstance(term[1], Mapping):
            raise TypeError("A term is a pair of a coefficient and a dict {mode: matrix}.")
        given_coefficient, given_matrices = term
        if not is_scalar(given_coefficient):
            raise TypeError(f"The coefficient must be a number, got {given_coefficient!r}.")
        matrices = {as_mode(mode, self._shape): matrix for mode, matrix in given_matrices.items()}
        if len(matrices) < len(given_matrices):
            raise ValueError(f"The modes {list(given_matrices)} name one mode twice.")

        coefficient = as_numbers(given_coefficient, "its coefficient").item()
        if isinstance(coefficient, complex):
            self._has_complex_coefficient = True
        tail = []
        for mode in sorted(matrices):
            position, scale = self._add_factor(mode, matrices[mode])
            coefficient *= scale
            tail.append(position)
        if not cmath.isfinite(coefficient):
            raise ValueError("Its coefficient, times the sizes of its matrices, is not finite.")
        first_mode = min(matrices, default=0)
        self.starting_at[first_mode][tuple(tail)] += coefficient

    def _add_factor(self, mode: int, data: Any) -> tuple[int, complex]:
        """Write a matrix as ``scale * factors[position].matrix``, and return `position` and `scale`."""
        name = f"its matrix on mode {mode}"
        given = as_numbers(densified(data), name)
        expected = (self._shape[mode], self._shape[mode])
        if given.shape != expected:
            raise ValueError(f"Mode {mode} needs a matrix of shape {expected}, got {given.shape}.")
        self._matrix_dtypes.add(working_dtype(given.dtype))
        key = (given.dtype, given.tobytes()) if given.size <= _MAX_CACHED_ENTRIES else None
        matrix, scale = self._known_matrices.get(key) or _normalize(as_finite(given, name))
        if key is not None:
            self._known_matrices[key] = (matrix, scale)

        position = self._factor_positions.setdefault((mode, matrix.tobytes()), len(self.factors))
        if position == len(self.factors):
            self.factors.append(_Factor(mode, matrix))
        return position, scale
