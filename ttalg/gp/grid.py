"""The empirical distribution of a numeric column, and the B-spline grids that represent functions of it.

A grid is dense where the column's values are, whatever their units and tails.
"""

import math
from functools import cached_property

import numpy as np
from scipy import interpolate

from ttalg._util.types import Array

FEW_VALUES = 32
"""A column with at most this many distinct values holds settings or codes, and not measurements."""

# A column with up to this many distinct values may still hold codes, if each recurs often enough.
MAX_CODES = 256
_MIN_ROWS_PER_CODE = 8
_CUBIC = 3
# The nodes of the smoothed distribution function: enough to follow skew and a few modes, but not chance.
_RANK_NODES = 12
# On the axis along which knots are evenly spaced, ranks outweigh values by this factor. The values' part
# puts knots into wide empty stretches.
_RANK_WEIGHT = 3
_AXIS_POINTS = 512  # Evenly spaced points at which that axis is tabulated, besides the distinct values.
_MAX_MARGIN = 0.1  # How far a grid extends beyond the data, as a fraction of their range.
# Values are clipped at this many typical distances from the median. Farther ones would leave the others no
# significant digits.
_MAX_DISTANCE = 1e8
_MAX_MAGNITUDE = (
    float(np.finfo(float).max) / _MAX_DISTANCE**2
)  # Differences and multiples of such values are still finite.


class EmpiricalDistribution:
    """The distribution of a numeric column that has at least one value.

    Attributes
    ----------
    observed : array
        The values that are not missing, after `clip`.
    distinct : array
        The distinct ones among them, in ascending order.
    width : float
        Their range.
    missing_fraction : float
    """

    def __init__(self, values: Array) -> None:
        is_missing = np.isnan(values)
        distinct = np.unique(values[~is_missing]).clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE)
        self._median = distinct[(len(distinct) - 1) // 2]
        typical_distance = np.sort(np.abs(distinct - self._median))[len(distinct) // 2]
        max_distance = _MAX_DISTANCE * typical_distance
        self._bounds = distinct[[0, -1]].clip(self._median - max_distance, self._median + max_distance)

        self.missing_fraction = float(is_missing.mean())
        self.observed = self.clip(values[~is_missing])
        low, high = self._bounds
        if low == high:  # Only the presence of a value varies, and a grid needs two ends.
            self.observed = np.append(self.observed, low + max(abs(low), 1))
        self.distinct, counts = np.unique(self.observed, return_counts=True)
        self.width = float(self.distinct[-1] - self.distinct[0])
        self._distribution_function = _smooth_distribution_function(self.scaled(self.distinct), counts)

    @property
    def rows_per_value(self) -> float:
        """The mean number of rows that share a value."""
        return len(self.observed) / len(self.distinct)

    def clip(self, values: Array) -> Array:
        """The values within the column's range, from which absurd ones such as 1e150 are excluded."""
        return np.asarray(np.clip(values, *self._bounds))

    def scaled(self, values: Array) -> Array:
        """The signed distances from the median, divided by the range."""
        return np.asarray((values - self._median) / self.width)

    def rank(self, scaled: Array) -> Array:
        """A smooth, increasing approximation to the distribution function, at `scaled` values."""
        nodes = self._distribution_function.x
        return np.asarray(self._distribution_function(scaled.clip(nodes[0], nodes[-1])))

    def grid(self, n_intervals: int, subdivide: bool = False) -> "Grid":
        """Splines on about `n_intervals` intervals.

        A discrete column gets linear splines with a knot at each value. `subdivide` adds knots between those,
        in a number that repeated halving removes again.
        """
        if not self._is_discrete(n_intervals):
            return Grid(self, self._quantile_breaks(n_intervals), _CUBIC)
        n_gaps = len(self.distinct) - 1
        n_parts = 1
        if subdivide:
            room = min(n_intervals, 2 * FEW_VALUES) / n_gaps
            n_parts = 2 ** int(math.log2(max(room, 1)))
        positions = np.arange(n_gaps * n_parts + 1) / n_parts
        breaks = np.interp(positions, range(len(self.distinct)), self.distinct)
        return Grid(self, np.unique(breaks), degree=1)

    def _is_discrete(self, n_intervals: int) -> bool:
        n_values = len(self.distinct)
        if n_values <= _CUBIC:
            return True
        if n_values <= min(n_intervals, FEW_VALUES) and self.rows_per_value >= 2:
            return True
        has_codes = n_values <= MAX_CODES and self.rows_per_value >= _MIN_ROWS_PER_CODE
        return has_codes and n_intervals > FEW_VALUES

    def _quantile_breaks(self, n_intervals: int) -> Array:
        """Breakpoints that are evenly spaced in a blend of rank and value."""
        # New values often fall a few spacings outside the range, so the grid extends that far.
        ends = self.distinct[[0, -1]]
        margins = ends - self.distinct[[_CUBIC, -1 - _CUBIC]]
        low, high = ends + margins.clip(-_MAX_MARGIN * self.width, _MAX_MARGIN * self.width)
        values = np.union1d(self.distinct, np.linspace(low, high, _AXIS_POINTS))
        scaled = self.scaled(values)
        return np.unique(_evenly_spaced(values, self.rank(scaled), scaled, n_intervals + 1))


class Grid:
    """B-splines over a column. The coefficients of a smooth function are about its values at the `points`.

    Attributes
    ----------
    distribution : EmpiricalDistribution
    degree : int
    knots : array
    points : (Q,) array
        The Greville abscissae, as `EmpiricalDistribution.scaled` values.
    """

    def __init__(self, distribution: EmpiricalDistribution, breaks: Array, degree: int) -> None:
        self.distribution = distribution
        self.degree = degree
        self.knots = clamped_knots(breaks, degree)
        inner_knots = distribution.scaled(self.knots[1:-1])
        self.points = np.convolve(inner_knots, np.full(degree, 1 / degree), "valid")

    def evaluate(self, coefficients: Array, values: Array) -> Array:
        """The (M, S) values of the S splines with these (Q, S) coefficients. A missing value gives zeros."""
        is_missing = np.isnan(values)
        inside = np.where(is_missing, self.knots[0], self.distribution.clip(values))
        result: Array = interpolate.BSpline.construct_fast(self.knots, coefficients, self.degree)(inside)
        result[is_missing] = 0
        return result

    @cached_property
    def masses(self) -> Array:
        """The mean of each B-spline over the observed values. The masses sum to 1."""
        observed = self.distribution.observed
        splines = interpolate.BSpline.design_matrix(observed, self.knots, self.degree, extrapolate=True)
        return np.bincount(splines.indices, splines.data, len(self.points)) / len(observed)

    @cached_property
    def ranks(self) -> Array:
        """The smoothed distribution function at the points."""
        return self.distribution.rank(self.points)

    def standardized(self, coefficients: Array) -> Array:
        """A function on the points, with the mean 0 and the variance 1 under the `masses`."""
        centred = coefficients - self.masses @ coefficients
        return np.asarray(centred / np.sqrt(self.masses @ centred**2))

    @cached_property
    def line(self) -> Array:
        """The standardized points, shrunk so that none exceeds 2 in magnitude.

        With that bound, an extreme value gets an extreme prediction only if the data support a linear effect.
        """
        standardized = self.standardized(self.points)
        return np.asarray(standardized * min(1, 2 / np.abs(standardized).max()))


def clamped_knots(breaks: Array, degree: int) -> Array:
    """The knot vector that repeats the first and the last breakpoint."""
    return np.concatenate([np.full(degree, breaks[0]), breaks, np.full(degree, breaks[-1])])


def _smooth_distribution_function(scaled: Array, counts: Array) -> interpolate.PchipInterpolator:
    """A monotone interpolant of the ranks of distinct values. Ties count half, to leave room for the rest."""
    ranks_without_ties = np.linspace(0, 1, len(scaled))
    midranks = (np.cumsum(counts) - counts / 2) / counts.sum()
    ranks = (ranks_without_ties + midranks) / 2
    nodes = _evenly_spaced(np.arange(len(ranks)), ranks, scaled, _RANK_NODES).round().astype(int)
    positions, first_occurrences = np.unique(scaled[nodes], return_index=True)
    return interpolate.PchipInterpolator(positions, ranks[nodes[first_occurrences]])


def _evenly_spaced(values: Array, ranks: Array, scaled: Array, count: int) -> Array:
    """`values`, interpolated at `count` evenly spaced positions on a blend of the rank and the value."""
    positions = _RANK_WEIGHT * ranks + scaled
    return np.asarray(np.interp(np.linspace(positions[0], positions[-1], count), positions, values))
