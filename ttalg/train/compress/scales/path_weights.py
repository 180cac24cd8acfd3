"""The weights of the paths through a TT-matrix, which measure the scale of each of its terms.

A TT-matrix is a sum over *paths*, which take one index at each bond. Each path is a Kronecker product of
slices ``core[a, :, :, b]``, and its *weight* is the product of their operator norms. Unlike the Frobenius
norm, the weight is 1 for both the identity and a projector, on any number of modes.

The heaviest path through each index is found by dynamic programming, as in the Viterbi algorithm. Weights are
held as base-2 logarithms, and all cores here have four axes.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ttalg._util.types import Array
from ttalg.linalg.scaled import ZERO_EXPONENT


def operator_norms(magnitudes: Array) -> Array:
    """The infinity norm, or largest row sum, of each slice of a non-negative core, with shape (r, r')."""
    return np.asarray(magnitudes.sum(axis=2).max(axis=1))


def frobenius_norms(magnitudes: Array) -> Array:
    """The Frobenius norm of each slice of a non-negative core, with shape (r, r')."""
    largest = magnitudes.max()
    scale = largest if largest > 0 else 1  # Dividing by the scale keeps the squares in range.
    return np.asarray(scale * np.sqrt(np.square(magnitudes / scale).sum(axis=(1, 2))))


class PathWeights(NamedTuple):
    """The log weights of the heaviest partial paths. Where every path is zero, they are minus infinity.

    Attributes
    ----------
    left, right : list of N + 1 vectors
        For each index of each bond, the two outer bonds included, the weight of the heaviest path from the
        left end of the train to that index, and from that index to the right end.
    """

    left: list[Array]
    right: list[Array]

    @classmethod
    def of(
        cls, magnitudes: Sequence[Array], slice_norms: Callable[[Array], Array] = operator_norms
    ) -> "PathWeights":
        """The weights for cores with these absolute values."""
        with np.errstate(divide="ignore"):
            log_norms = [np.log2(slice_norms(core)) for core in magnitudes]
        left = [np.zeros(1)]
        for log_norm in log_norms:
            left.append((left[-1][:, None] + log_norm).max(axis=0))
        right = [np.zeros(1)]
        for log_norm in reversed(log_norms):
            right.append((log_norm + right[-1]).max(axis=1))
        return cls(left, right[::-1])

    @property
    def heaviest(self) -> float:
        """The log weight of the heaviest complete path."""
        return float(self.left[-1][0])

    def relative_weights(self) -> Array:
        """For each index of each bond, the log weight of the heaviest path through it, minus `heaviest`."""
        return np.asarray(np.concatenate(self.left) + np.concatenate(self.right) - self.heaviest)

    def environment(self, k: int) -> Array:
        """For each slice of core k, the log weight of the heaviest path through it, without that slice."""
        return np.asarray(self.left[k][:, None] + self.right[k + 1])

    def balancing_shifts(self) -> tuple[list[Array], int]:
        """The change of gauge, by powers of two, that gives each index equal left and right weights.

        Returns
        -------
        shifts : list of N integer arrays of shape (r, r')
            The exponent by which to multiply each slice.
        exponent : int
            The power of two that the shifts take out of the matrix, which must not be the zero matrix.
        """
        bond_starts = np.cumsum([len(bond) for bond in self.left])[:-1]
        left = np.concatenate(self.left)
        right = np.concatenate(self.right)
        # An index that is zero on one side may still carry a gradient. It is scaled like the heaviest path.
        filled_left = np.where(np.isfinite(left), left, self.heaviest - np.nan_to_num(right, neginf=0))
        filled_right = np.where(np.isfinite(right), right, self.heaviest - filled_left)
        gauge = np.split(np.rint((filled_left - filled_right) / 2).astype(int), bond_starts)
        shifts = [before[:, None] - after for before, after in pairwise(gauge)]
        if np.isinf(left + right).any():
            # A slice that is cut off from both ends affects neither value nor gradient, and is set to zero.
            for k, shift in enumerate(shifts):
                is_isolated = np.isinf(self.left[k])[:, None] & np.isinf(self.right[k + 1])
                shift[is_isolated] = ZERO_EXPONENT
        return shifts, int(gauge[-1][0] - gauge[0][0])
