"""Vector-valued piecewise polynomials, the form in which learned feature maps are evaluated.

On piece p, with the local coordinate t = (x - origins[p]) / widths[p], the S functions are::

    φ(x) = Σ over d of  tᵈ polynomials[p, d]

Evaluation is one search and one gather. The coefficients do not depend on the column's units, so no power of
a very wide or very narrow range is ever formed.
"""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ttalg._util.types import Array

# Below this many values, one call of `numpy.searchsorted` is faster than the dozen calls of a bucket search.
_MIN_VALUES_FOR_BUCKETS = 1000
# With this many equal buckets for each break, few columns are so skewed that two breaks share a bucket.
_BUCKETS_PER_BREAK = 32
_MAX_BUCKETS = 2**16  # A larger table would not stay in the CPU's cache.


class SortedSearch:
    """``numpy.searchsorted(breaks, values, side="right")``, several times faster on many unsorted values.

    A binary search mispredicts half of its branches. Here, a table of equal buckets gives the number of
    breaks in earlier buckets, and a branchless binary search covers those within the value's own bucket.

    Parameters
    ----------
    breaks : (K,) array
        Finite numbers in ascending order.
    """

    def __init__(self, breaks: Array) -> None:
        self.breaks = np.asarray(breaks, dtype=float)
        self._n_buckets = min(_BUCKETS_PER_BREAK * len(breaks), _MAX_BUCKETS)

    def __call__(self, values: Array) -> Array:
        """The number of breaks at or below each value. For NaN, it is some number from 0 to K."""
        if len(values) < _MIN_VALUES_FOR_BUCKETS:
            return self.breaks.searchsorted(values, side="right")
        n_earlier, n_steps, padded_breaks = self._table
        counts: Array = n_earlier.take(self._buckets(values))
        for exponent in reversed(range(n_steps)):
            step = 2**exponent
            is_passed = padded_breaks[step - 1 :].take(counts) <= values
            counts += is_passed if step == 1 else step * is_passed
        return counts

    def _buckets(self, values: Array) -> Array:
        """The bucket of each value. Rounding keeps it nondecreasing, which is all that exactness needs."""
        low = self.breaks[0]
        high = self.breaks[-1]
        # Halving before the differences avoids overflow.
        half_width = high / 2 - low / 2
        positions: Array = np.fmin(np.fmax(values, low), high)  # Unlike clip, these remove NaN.
        positions *= 0.5
        positions -= low / 2
        if half_width > 0:
            positions /= half_width
        positions *= self._n_buckets
        return positions.astype(np.intp)

    @cached_property
    def _table(self) -> tuple[Array, int, Array]:
        """The number of breaks before each bucket, the steps within one, and breaks that no step overruns."""
        in_bucket = np.bincount(self._buckets(self.breaks), minlength=self._n_buckets + 1)
        n_earlier = np.cumsum(in_bucket) - in_bucket
        n_steps = int(in_bucket.max()).bit_length()
        padding = np.full(2**n_steps, np.nan)  # No value passes NaN.
        return n_earlier, n_steps, np.concatenate([self.breaks, padding])


@dataclass(frozen=True, eq=False)
class PiecewisePolynomial:
    """S functions that are polynomials between P - 1 breaks. The first and the last piece are unbounded.

    Attributes
    ----------
    breaks : (P - 1,) array
        In ascending order. A break belongs to the piece above it.
    origins, widths : (P,) arrays
        The local coordinate on each piece is ``(value - origin) / width``.
    polynomials : (P, D, S) array
        The coefficients of the powers 0 to D - 1 of the local coordinate.
    """

    breaks: Array
    origins: Array
    widths: Array
    polynomials: Array

    def __call__(self, values: Array) -> Array:
        """The (M, S) functions at M finite values."""
        pieces, coordinates = self.locate(values)
        # Horner's rule, with the values on the last axis, where NumPy's loops are long.
        highest, *lower = self._by_descending_power
        functions: Array = highest.take(pieces, axis=1)
        for coefficients in lower:
            functions *= coordinates
            functions += coefficients.take(pieces, axis=1)
        return functions.T

    def at(self, value: float) -> Array:
        """The (S,) functions at one finite value, with Python's arithmetic in place of most NumPy calls."""
        breaks, pieces = self._as_lists
        origin, width, polynomial = pieces[bisect_right(breaks, value)]
        coordinate = (value - origin) / width
        powers = [1.0]
        for _ in range(polynomial.shape[1] - 1):
            powers.append(powers[-1] * coordinate)
        functions: Array = polynomial.dot(powers)
        return functions

    def locate(self, values: Array) -> tuple[Array, Array]:
        """The piece of each finite value, and its local coordinate there."""
        pieces = self._search(values)
        coordinates = values - self.origins.take(pieces)
        coordinates /= self.widths.take(pieces)
        return pieces, coordinates

    @cached_property
    def _search(self) -> SortedSearch:
        return SortedSearch(self.breaks)

    @cached_property
    def _by_descending_power(self) -> list[Array]:
        """An (S, P) array of coefficients for each power."""
        return list(np.ascontiguousarray(self.polynomials.transpose(1, 2, 0)[::-1]))

    @cached_property
    def _as_lists(self) -> tuple[list[float], list[tuple[float, float, Array]]]:
        """The breaks, and the origin, the width and the (S, D) coefficients of each piece."""
        transposed = self.polynomials.transpose(0, 2, 1)
        return self.breaks.tolist(), list(zip(self.origins.tolist(), self.widths.tolist(), transposed))


def from_splines(knots: Array, coefficients: Array) -> PiecewisePolynomial:
    """Convert S splines, given by K + degree + 1 knots and (K, S) B-spline coefficients.

    This is de Boor's algorithm, run on all pieces at once, with polynomials in place of numbers. Each of its
    steps interpolates linearly between neighbours, with a weight that is linear in the local coordinate.
    """
    degree = len(knots) - len(coefficients) - 1
    starts = np.arange(degree, len(coefficients))  # The index of the knot at which each piece starts.
    starts = starts[knots[starts] < knots[starts + 1]]
    origins = knots[starts]
    widths = knots[starts + 1] - origins

    active = starts + np.arange(-degree, 1)[:, None]  # The B-splines that are nonzero on each piece.
    points = np.zeros((*active.shape, degree + 1, coefficients.shape[1]))  # Spline, piece, power, function.
    points[:, :, 0] = coefficients[active]
    for level in range(1, degree + 1):
        lower_knots = knots[active[level:]]
        spans = knots[active[level:] + degree + 1 - level] - lower_knots
        weights_at_origin = ((origins - lower_knots) / spans)[:, :, None, None]
        weight_slopes = (widths / spans)[:, :, None, None]
        differences = np.diff(points, axis=0)
        points = points[:-1] + weights_at_origin * differences
        points[:, :, 1:] += weight_slopes * differences[:, :, :-1]
    return PiecewisePolynomial(origins[1:], origins, widths, points[0])
