"""Lossless compression of a TT-matrix: the removal of linear dependence, at the scale of each term.

The Frobenius norm cannot distinguish rounding error from a term that matters. A projector on 100 spins has
1e-15 of the norm of the identity, and a slow rate may have 1e-30 of that of a fast one. So this method uses
no norm. A sweep to the right applies an interpolative decomposition to each core::

    M = core k, unfolded to (r * n, r')
    M = M[:, J] T              J is a set of independent columns
    core k = M[:, J]
    core k + 1 = T times core k + 1

A sweep back does the same for the rows. The operators on both sides of each bond are then independent, so the
ranks are minimal. This is the delinearization of Hubig, McCulloch and Schollwöck (arXiv 1611.02498), with the
componentwise test of dependence of `ttalg.linalg.factorizations.pivoted`.

Each pivot depends on the values, so the elimination runs in NumPy, in double precision. The result returns to
the library and the device of the cores, where its derivative is formed.

A *fused* core has its row and column index merged into one axis, so its shape is (r, n, r').
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ttalg._util.types import Array
from ttalg.linalg.backend import asarray_like, dot, dtype_of, namespace, reshape
from ttalg.linalg.backend.tracing import detached, first_differential, is_traced
from ttalg.linalg.factorizations.pivoted import Tolerance, interpolate_columns, left_inverse
from ttalg.linalg.scaled import ldexp
from ttalg.train.compress.rounding import round_cores
from ttalg.train.compress.scales.normwise import normwise_magnitudes
from ttalg.train.compress.scales.path_weights import PathWeights
from ttalg.train.compress.scales.term_scales import (
    has_faint_terms,
    has_mixed_terms,
    has_several_scales,
    to_numpy_double,
)
from ttalg.train.compress.truncation import ErrorBudget
from ttalg.train.cores import mirror, ranks_of, shape_of, times_core
from ttalg.train.matrix_cores import fused, unfused
from ttalg.train.scaling.balancing import absorb_exponent

_CLEARING_FRACTION = 1 / 4
"""The fraction of `rtol` that `clear_noise` may add to the error of a rounded matrix."""


class Compressed(NamedTuple):
    """The fused cores of a TT-matrix, and whether they have normwise errors, as those from an SVD do."""

    cores: list[Array]
    is_normwise: bool


def needs_elimination(cores: Sequence[Array], *, is_normwise: bool) -> bool:
    """Whether an SVD would destroy a faint term, or the sparsity of the cores that keeps the terms apart."""
    is_sparse = not is_normwise and not has_mixed_terms(cores)
    return is_sparse or has_faint_terms(cores, is_normwise=is_normwise)


def remove_dependence(cores: Sequence[Array], *, is_normwise: bool) -> Compressed:
    """The same TT-matrix at minimal ranks, from its four-way cores of any library."""
    chain = EliminationChain.of(cores, is_normwise=is_normwise)
    chain.reduce()
    reduced = chain.export(cores[0])
    if chain.has_clear_ranks:
        return Compressed(reduced, is_normwise)
    # With nearly dependent operators, the errors of one elimination can look like rank in the next, and so
    # can normwise errors. An SVD removes those, but would also remove faint terms.
    if is_normwise:
        return _round_by_svd(fused(cores), noise=None)
    # Faint terms must show both before and after, since elimination can merge small terms into large ones,
    # and its errors can look like small terms.
    row_shape = [core.shape[1] for core in cores]
    before_and_after = (cores, unfused(reduced, row_shape))
    if all(has_faint_terms(form, is_normwise=False) for form in before_and_after):
        return Compressed(reduced, is_normwise=False)
    return _round_by_svd(reduced, noise=chain.tolerance.rtol)


def _round_by_svd(cores: Sequence[Array], noise: float | None) -> Compressed:
    """Discard the rounding error of fused cores. If given, `noise` is its relative size at each bond."""
    budget = ErrorBudget(shape_of(cores), dtype_of(cores[0]), None, None)
    if noise is not None:
        budget.noise = noise
    rounded = absorb_exponent(*round_cores(cores, budget), center=0)
    return Compressed(clear_noise(rounded, None), is_normwise=True)


def deparallelize(cores: Sequence[Array]) -> list[Array]:
    """Like `remove_dependence`, but merge only parallel columns and rows, which amplifies no error."""
    chain = EliminationChain.of(cores)
    chain.reduce(parallel_only=True)
    return chain.export(cores[0])


def is_within_caps(cores: Sequence[Array], budget: ErrorBudget) -> bool:
    """Whether no rank of the cores is above its cap in `budget`."""
    return all(rank <= cap for rank, cap in zip(ranks_of(cores), budget.caps))


def clear_noise(cores: Sequence[Array], rtol: float | None) -> list[Array]:
    """Restore the zeros in orthogonal cores from an SVD. In a sum, their noise would hide faint terms.

    Each core changes by no more than rounding error, and by no more than a small fraction of `rtol`.
    """
    xp = namespace(cores[0])
    threshold = Tolerance.of(dtype_of(cores[0])).rtol
    if rtol is not None:
        threshold = min(threshold, _CLEARING_FRACTION * rtol / len(cores))
    cleared = []
    for core in cores:
        values = detached(core)
        absolute = abs(values)
        largest = xp.max(absolute)
        relative = absolute / xp.where(largest > 0, largest, xp.ones_like(largest))
        is_small = relative <= threshold
        if isinstance(core, np.ndarray) and not is_small.any():  # On a device, this test would have to wait.
            cleared.append(core)
            continue
        # Many small entries can add up to more than rounding error, in which case all of them stay.
        squared_norm_per_index = xp.sum(relative**2) / max(core.shape[0], core.shape[-1])
        squared_norm_of_small = xp.sum(xp.where(is_small, relative, xp.zeros_like(relative)) ** 2)
        is_noise = is_small & (squared_norm_of_small <= threshold**2 * squared_norm_per_index)
        # Subtracting a constant, unlike assigning zero, preserves the derivative.
        cleared.append(core - xp.where(is_noise, values, xp.zeros_like(values)))
    return cleared


class _ColumnBasis(NamedTuple):
    """An unfolded core as ``basis @ coefficients``. The coefficients are None if no column is dependent."""

    basis: Array
    magnitudes: Array
    coefficients: Array | None


@dataclass
class EliminationChain:
    """The mutable working copy of a TT-matrix under elimination.

    Attributes
    ----------
    cores : list of NumPy arrays of shape (r, n, r')
        The fused cores, in double precision.
    exponent : int
        The matrix is the train of `cores` times ``2**exponent``.
    magnitudes : list of NumPy arrays of shape (r, n, r')
        For each entry of `cores`, the number to which its rounding error is relative.
    tolerance : Tolerance
        What counts as rounding error, relative to those magnitudes.
    differentials : list of arrays
        Arrays of the original library whose values are zero and whose derivatives are those of `cores`. The
        list is empty unless automatic differentiation traces the cores.
    has_clear_ranks : bool
        Whether each elimination so far determined its rank beyond doubt.
    """

    cores: list[Array]
    exponent: int
    magnitudes: list[Array]
    tolerance: Tolerance
    differentials: list[Array]
    has_clear_ranks: bool = True

    @classmethod
    def of(
        cls, cores: Sequence[Array], tolerance: Tolerance | None = None, *, is_normwise: bool = False
    ) -> "EliminationChain":
        """Copy four-way cores, and balance them by powers of two, so that no elimination leaves the range.

        `is_normwise` tells whether the errors of the entries are relative to the norm, or to their own size.
        By default the `tolerance` is inferred from the cores.
        """
        dtype = dtype_of(cores[0])
        values = to_numpy_double(cores)
        magnitudes = normwise_magnitudes(values) if is_normwise else [abs(core) for core in values]
        weights = PathWeights.of(magnitudes)
        if tolerance is None:
            allows_cancellation = not has_several_scales(magnitudes, weights, dtype)
            tolerance = Tolerance.of(dtype, allows_cancellation=allows_cancellation)
        differentials = [first_differential(core) for core in fused(cores)] if is_traced(*cores) else []
        chain = cls(fused(values), 0, fused(magnitudes), tolerance, differentials)
        if weights.heaviest == -math.inf:
            chain._set_zero()
        else:
            chain._rescale(*weights.balancing_shifts())
        return chain

    def reduce(self, *, parallel_only: bool = False) -> None:
        """Remove the linear dependence on both sides of each bond, by a sweep in each direction."""
        for _ in range(2):
            self._sweep(parallel_only)
            self.mirror()

    def mirror(self) -> None:
        """Reverse the order of the modes."""
        self.cores = mirror(self.cores)
        self.magnitudes = mirror(self.magnitudes)
        self.differentials = mirror(self.differentials)

    def balanced(self, row_shape: Sequence[int]) -> "EliminationChain":
        """The same matrix with balanced cores."""
        chain = EliminationChain.of(unfused(self.cores, row_shape), self.tolerance)
        chain.exponent += self.exponent
        return chain

    def export(self, like: Array) -> list[Array]:
        """The fused cores, with the library, device and dtype of `like`."""
        cores = [_convert(core, like) for core in self.cores]
        if self.differentials:
            cores = [core + differential for core, differential in zip(cores, self.differentials)]
        return absorb_exponent(cores, self.exponent)

    def unfold(self, k: int, n_columns: int) -> tuple[Array, Array]:
        """Core k as a matrix, in which entries that are only rounding error are zero, and its magnitudes."""
        matrix = self.cores[k].reshape(-1, n_columns)
        magnitudes = self.magnitudes[k].reshape(-1, n_columns)
        return np.where(abs(matrix) > self.tolerance.zero * magnitudes, matrix, 0), magnitudes

    def _sweep(self, parallel_only: bool) -> None:
        """From left to right, keep the independent columns of each core."""
        # A translation-invariant operator repeats its cores, and so their decompositions.
        decompositions: dict[tuple[int, bytes, bytes], _ColumnBasis] = {}
        for k in range(len(self.cores)):
            rank = self.cores[k].shape[-1]
            key = (rank, self.cores[k].tobytes(), self.magnitudes[k].tobytes())
            if key not in decompositions:
                decompositions[key] = self._column_basis(k, parallel_only)
            basis, magnitudes, coefficients = decompositions[key]
            if basis.shape[1] == 0:
                self._set_zero()
                return
            if coefficients is None:
                self.cores[k] = basis.reshape(self.cores[k].shape)
            else:
                self._change_basis(k, basis, magnitudes, coefficients)

    def _column_basis(self, k: int, parallel_only: bool) -> _ColumnBasis:
        """Decompose the unfolding of core k, and record whether its rank is clear."""
        rank = self.cores[k].shape[-1]
        matrix, magnitudes = self.unfold(k, rank)
        decomposition = interpolate_columns(matrix, magnitudes, self.tolerance)
        if parallel_only:
            is_combination = np.count_nonzero(decomposition.coefficients, axis=0) > 1
            decomposition = decomposition.keeping(is_combination)
        columns, coefficients, has_clear_rank = decomposition
        if not has_clear_rank:
            self.has_clear_ranks = False
        nonzero_rows = np.flatnonzero(matrix.any(axis=1))
        if len(nonzero_rows) < len(columns):
            # Some columns were kept to avoid cancellation. Unit vectors avoid it too, and are fewer.
            unit_vectors = np.equal.outer(np.arange(len(matrix)), nonzero_rows).astype(matrix.dtype)
            return _ColumnBasis(unit_vectors, abs(unit_vectors), matrix[nonzero_rows])
        if len(columns) < rank:
            return _ColumnBasis(matrix[:, columns], magnitudes[:, columns], coefficients)
        return _ColumnBasis(matrix, magnitudes, None)

    def _change_basis(self, k: int, basis: Array, basis_magnitudes: Array, coefficients: Array) -> None:
        """Given that core k unfolds to ``basis @ coefficients``, move the coefficients into the next core."""
        shape = (*self.cores[k].shape[:2], basis.shape[1])
        if self.differentials:
            self._update_differentials(k, basis, coefficients, shape)
        self.cores[k] = basis.reshape(shape)
        self.magnitudes[k] = basis_magnitudes.reshape(shape)
        self.cores[k + 1] = _absorb(coefficients, self.cores[k + 1])
        self.magnitudes[k + 1] = _absorb(abs(coefficients), self.magnitudes[k + 1])

    def _update_differentials(self, k: int, basis: Array, coefficients: Array, shape: Sequence[int]) -> None:
        """Differentiate `_change_basis`, before it changes the cores. Core k gets the new `shape`.

        From ``M = B T`` follows ``dM = dB T + B dT``. The part of dM within the span of B is assigned to dT.
        """
        like = self.differentials[k]
        d_matrix = reshape(self.differentials[k], len(basis), -1)
        d_coefficients = dot(_convert(left_inverse(basis), like), d_matrix)
        outside_span = d_matrix - dot(_convert(basis, like), d_coefficients)
        right_inverse = left_inverse(coefficients.T).T
        d_basis = dot(outside_span, _convert(right_inverse, like))
        through_coefficients = _absorb(d_coefficients, _convert(self.cores[k + 1], like))
        through_next_core = _absorb(_convert(coefficients, like), self.differentials[k + 1])
        self.differentials[k] = reshape(d_basis, *shape)
        self.differentials[k + 1] = through_coefficients + through_next_core

    def _rescale(self, shifts: Sequence[Array], exponent: int) -> None:
        """Multiply each slice by two to the power of its shift, and the whole matrix by ``2**exponent``."""
        self.exponent += exponent
        for k, shift in enumerate(shifts):
            if not shift.any():
                continue
            shift = shift[:, None, :]
            self.cores[k] = ldexp(self.cores[k], shift)
            self.magnitudes[k] = ldexp(self.magnitudes[k], shift)
            if self.differentials:
                shift_on_device = asarray_like(shift.astype(np.int32), self.differentials[k])
                self.differentials[k] = ldexp(self.differentials[k], shift_on_device)

    def _set_zero(self) -> None:
        """Become the zero matrix, with all ranks 1."""
        self.cores = [np.zeros_like(core[:1, :, :1]) for core in self.cores]
        self.exponent = 0
        self.magnitudes = [abs(core) for core in self.cores]
        self.differentials = [differential[:1, :, :1] for differential in self.differentials]


def _absorb(matrix: Array, core: Array) -> Array:
    """An (m, r) matrix times an (r, n, r') core, as an (m, n, r') core."""
    return reshape(times_core(matrix, core), matrix.shape[0], *core.shape[1:])


def _convert(values: Array, like: Array) -> Any:
    """A NumPy array, converted to the library, device and dtype of `like`."""
    return asarray_like(values.astype(dtype_of(like), copy=False), like)
