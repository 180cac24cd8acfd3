"""The base class of TT-matrices, which records the kind of rounding error in each summand.

Cores that were written down, added or multiplied have *componentwise* errors, so a tiny entry is a real term.
Cores from a factorization have *normwise* errors, so a tiny entry may be noise. Default rounding must keep
the first and discard the second, or else the noise multiplies the ranks in each product.

The cores of a product do not show which kind they have. So the arithmetic keeps a boolean mask for each bond,
which is true at the indices of the summands with normwise errors::

    a factorization     all true
    A + B               the masks of A and B, concatenated
    A @ B, A * B        true at the index (a, b) if it is true at a or at b

No slice couples a true index to a false one, so the masks split the matrix into a sum of two parts. A matrix
of unknown origin is judged by its cores, in `ttalg.train.compress.scales.term_scales.looks_normwise`.
"""

from collections.abc import Callable, Sequence
from typing import Any, Self, TypeAlias

import numpy as np

from ttalg._util.types import Array
from ttalg.linalg import Scaled
from ttalg.linalg.backend import is_non_numpy, take
from ttalg.linalg.backend.tracing import is_traced
from ttalg.train.base import CoreChain
from ttalg.train.compress.dependence import clear_noise, needs_elimination, remove_dependence
from ttalg.train.compress.scales.term_scales import have_one_scale, looks_normwise
from ttalg.train.cores import has_zero_core
from ttalg.train.matrix_cores import fused, unfused
from ttalg.train.scaling.balancing import absorb_exponent

Masks: TypeAlias = Sequence[Array] | None
"""A boolean NumPy vector for each of the N - 1 bonds, or None if all errors are componentwise."""


class OperatorChain(CoreChain):
    """A chain of four-way cores, whose terms can matter despite a tiny Frobenius norm."""

    __slots__ = ("_recorded_masks",)  # Unset while the origin of the cores is unknown.
    _recorded_masks: Masks
    _CORE_NDIM = 4

    @property
    def _fused(self) -> Sequence[Array]:
        return fused(self._cores)

    def _from_fused(self, cores: Sequence[Array]) -> Self:
        row_shape = [core.shape[1] for core in self._cores]
        return self._adopt(unfused(cores, row_shape))._record_like(self)

    def _factorized(self, cores: Sequence[Array]) -> Self:
        return self._from_fused(cores)._record(is_normwise=True)

    def _truncated(self, truncated: Scaled[list[Array]], rtol: float | None) -> Self:
        cores = absorb_exponent(truncated.mantissa, truncated.exponent, center=0)
        result = self._from_fused(clear_noise(cores, rtol))
        # Even at rank 1 the error is normwise, since the truncation has discarded the other indices.
        result._recorded_masks = [np.ones(rank, bool) for rank in result.ranks] or None
        return result

    def _rounded_by_term(self) -> Self | None:
        componentwise, normwise = self._parts()
        if componentwise is not None and normwise is not None:
            if have_one_scale(componentwise.cores, normwise.cores):
                return None
            # The parts stay separate summands, so that the noise of one never passes for a term of the other.
            return componentwise.round() + normwise.round()
        is_normwise = normwise is not None
        if not needs_elimination(self._cores, is_normwise=is_normwise):
            return None
        reduced = remove_dependence(self._cores, is_normwise=is_normwise)
        return self._from_fused(reduced.cores)._record(is_normwise=reduced.is_normwise)

    @property
    def _masks(self) -> Masks:
        """The bond indices that belong to summands with normwise errors."""
        if not hasattr(self, "_recorded_masks"):
            self._record(is_normwise=not is_traced(*self._cores) and looks_normwise(self._cores))
        return self._recorded_masks

    def _is_costly_to_judge(self) -> bool:
        """Whether `_masks` would copy the cores from a device. Exact operations leave that to rounding."""
        return is_non_numpy(self._cores[0]) and not hasattr(self, "_recorded_masks")

    def _parts(self) -> tuple[Self | None, Self | None]:
        """The summand with componentwise errors and the one with normwise errors, or None in their place."""
        masks = self._masks
        if masks is None:
            return self, None
        if masks[0].all():
            return None, self
        componentwise = self._summand([~mask for mask in masks])._record(is_normwise=False)
        normwise = self._summand(masks)._record(is_normwise=True)
        return componentwise, normwise

    def _summand(self, masks: Sequence[Array]) -> Self:
        """The matrix restricted to the bond indices at which `masks` are true."""
        cores = list(self._cores)
        for k, mask in enumerate(masks):
            indices = np.flatnonzero(mask)
            cores[k] = take(cores[k], indices, axis=3)
            cores[k + 1] = take(cores[k + 1], indices, axis=0)
        return self._adopt(cores)

    def _filled_masks(self) -> Sequence[Array]:
        """`_masks`, with false vectors in place of None."""
        return self._masks or [np.zeros(rank, bool) for rank in self.ranks]

    # The methods that record masks are called on a new matrix, and return it.

    def _record(self, *, is_normwise: bool) -> Self:
        """Record one kind of error for the whole matrix. At rank 1 there is no index to hold only noise."""
        self._recorded_masks = None
        if is_normwise and max(self.ranks, default=1) > 1:
            self._recorded_masks = [np.ones(rank, bool) for rank in self.ranks]
        return self

    def _record_like(self, source: "OperatorChain") -> Self:
        """Record the errors of the matrix that this one was computed from."""
        if source._is_costly_to_judge():
            return self
        if not hasattr(source, "_recorded_masks") and self.ranks == source.ranks:
            return self  # The new cores show their origin as well, and judging it can wait until it matters.
        masks = source._masks
        if masks is None or self.ranks == source.ranks:
            self._recorded_masks = masks
        elif masks[0].all():
            self._record(is_normwise=True)
        return self  # With new ranks and both kinds of error, the origin of each index is unknown.

    def _record_sum(self, first: "OperatorChain", second: Any) -> Self:
        """Record the errors of a sum or difference. The `second` operand may be a scalar."""
        if should_defer_judging(first, second):
            return self
        if not isinstance(second, OperatorChain):
            # A scalar is a summand of rank 1, unless it is zero.
            if first._masks is None or self.ranks == first.ranks:
                return self._record_like(first)
            self._recorded_masks = [np.append(mask, False) for mask in first._masks]
            return self
        if (first._masks is None and second._masks is None) or has_zero_core(self._cores):
            return self._record(is_normwise=False)
        summands = [term._filled_masks() for term in (first, second) if not has_zero_core(term.cores)]
        masks = [np.concatenate(bond_masks) for bond_masks in zip(*summands)]
        self._recorded_masks = masks if masks[0].any() else None
        return self

    def _record_product(self, first: "OperatorChain", second: "OperatorChain") -> Self:
        """Record the errors of a matrix product or an entrywise product."""
        if should_defer_judging(first, second):
            return self
        if (first._masks is None and second._masks is None) or has_zero_core(self._cores):
            return self._record(is_normwise=False)
        pairs = zip(first._filled_masks(), second._filled_masks())
        self._recorded_masks = [np.logical_or.outer(a, b).ravel() for a, b in pairs]
        return self

    def __add__(self, other: Any) -> Self:
        total = super().__add__(other)
        return total if total is NotImplemented else total._record_sum(self, other)

    def __sub__(self, other: Any) -> Self:
        difference = super().__sub__(other)
        return difference if difference is NotImplemented else difference._record_sum(self, other)

    def __mul__(self, other: Any) -> Self:
        product = super().__mul__(other)
        return product._record_product(self, other) if isinstance(other, OperatorChain) else product

    __radd__ = __add__

    def __neg__(self) -> Self:
        return super().__neg__()._record_like(self)

    def map_cores(self, function: Callable[[Any], Any]) -> Self:
        """Apply a function to each core, for example to move to another library, device or dtype.

        Parameters
        ----------
        function : callable
            Takes a copy of one core, and returns the new core. Non-NumPy results are not copied again, so
            they can be the leaves of automatic differentiation.

        Returns
        -------
        TTMatrix
            The matrix with the new cores.

        Raises
        ------
        ValueError
            If the new cores are not finite, or their ranks do not match.
        """
        mapped = super().map_cores(function)
        is_leaving_host = not is_non_numpy(self._cores[0]) and is_non_numpy(mapped._cores[0])
        masks = self._masks if is_leaving_host else getattr(self, "_recorded_masks", None)
        if masks is not None and masks[0].all():
            return mapped._record(is_normwise=True)
        return mapped  # The function may have coupled the summands, so the new cores are judged afresh.

    def conj(self) -> Self:
        """Return the complex conjugate.

        Returns
        -------
        TTMatrix
            The entrywise conjugate, with the same ranks.
        """
        return super().conj()._record_like(self)


def should_defer_judging(*operands: Any) -> bool:
    """Whether a result stays of unknown origin: an operand is costly to judge, and none is known as noisy."""
    matrices = [operand for operand in operands if isinstance(operand, OperatorChain)]
    is_any_normwise = any(getattr(matrix, "_recorded_masks", None) is not None for matrix in matrices)
    return not is_any_normwise and any(matrix._is_costly_to_judge() for matrix in matrices)
