"""The feature maps that ``features="auto"`` learns from the data. Each is stored as a few arrays."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ttalg._util.types import Array
from ttalg.features.base import FeatureMap, check_roughness_order
from ttalg.features.piecewise import PiecewisePolynomial, SortedSearch, from_splines

# How far beyond an end of the training range a curve keeps its slope there, as a fraction of the range.
_END_SLOPE_EXTENT = 0.03
# The roughness of a curve is sampled at no fewer than this many points for each order of differences.
_MIN_POINTS_PER_ORDER = 16


class LearnedCurve(FeatureMap):
    """Learned basis functions of a numeric column, stored as splines over its training range.

    Beyond an end of the range, each function keeps its slope at that end for 3% of the range's width. It then
    follows its `trend`, and is constant from the distance `reach` on.

    Parameters
    ----------
    knots : (K + degree + 1,) array
        The knots of the splines. The first and the last are the ends of the training range.
    coefficients : (K, S) array
        The B-spline coefficients of each of the S functions.
    trend : (S,) array
        The increase of each function's least-squares line over the width of the range.
    reach : float
        The distance from the range, in the units of the column, at which extrapolation stops.
    missing : (S,) array, optional
        The features of a missing value, if the training column had any.
    levels : LearnedLevels, optional
        For a column of numeric identifiers, the effect that each known identifier adds to the curve.

    Examples
    --------
    >>> knots, coefficients = np.array([0, 0, 1, 1.0]), np.array([[0.0], [2.0]])
    >>> line = ttalg.features.LearnedCurve(knots, coefficients, trend=np.array([2.0]), reach=3)
    >>> line([0.5, 2, 1e9]).ravel()
    array([1., 4., 8.])
    """

    knots: Array
    coefficients: Array
    trend: Array
    reach: float
    missing: Array | None = None
    levels: "LearnedLevels | None" = None

    def __repr__(self) -> str:
        return f"LearnedCurve({len(self.trend)} functions on [{self.knots[0]:.4g}, {self.knots[-1]:.4g}])"

    def __call__(self, values: ArrayLike) -> Array:
        values = np.asarray(values, dtype=float)
        features = self._extended(self._within_reach(values))
        is_missing = np.isnan(values)
        if is_missing.any():
            features[is_missing] = np.nan if self.missing is None else self.missing
        if self.levels is not None:
            is_known = self.levels.knows(values)
            features[is_known] += self.levels(values[is_known])
        return features

    def knows(self, values: Array) -> Array:
        if self.missing is None:
            return super().knows(values)
        return np.ones(len(values), dtype=bool)

    def roughness(self, order: int) -> Array:
        """The matrix of divided differences of this order, on the training range scaled to [-1, 1]."""
        check_roughness_order(order)
        n_points = max(len(self.coefficients), _MIN_POINTS_PER_ORDER * order)
        points = np.linspace(self.knots[0], self.knots[-1], n_points)
        inverse_spacing = (n_points - 1) / 2
        differences = np.diff(self._on_range(points), order, axis=0) * inverse_spacing**order
        parts = [differences / np.sqrt(len(differences))]  # The norm is then a root mean square.
        if self.levels is not None:
            parts.append(self.levels.roughness(order))
        return np.vstack(parts)

    def _at(self, value: float) -> Array | None:
        if self.levels is not None or math.isnan(value):
            return super()._at(value)
        lowest, highest = self._limits
        return self._extended.at(min(max(value, lowest), highest))

    def _polynomials(self) -> Array | None:
        return self._extended.polynomials if self.levels is None else None

    def _locate(self, values: Array) -> tuple[Array, Array]:
        pieces, coordinates = self._extended.locate(self._within_reach(values))
        pieces[np.isnan(values)] = len(self._extended.polynomials)
        return pieces, coordinates

    def _within_reach(self, values: Array) -> Array:
        """The values clipped to the `_limits`. NaN becomes the lower limit."""
        lowest, highest = self._limits
        return np.asarray(np.fmin(np.fmax(values, lowest), highest))

    @cached_property
    def _limits(self) -> tuple[float, float]:
        """The values beyond which the functions are constant."""
        return float(self.knots[0]) - float(self.reach), float(self.knots[-1]) + float(self.reach)

    @cached_property
    def _on_range(self) -> PiecewisePolynomial:
        """The functions on the training range."""
        return from_splines(np.asarray(self.knots, dtype=float), self.coefficients)

    @cached_property
    def _extended(self) -> PiecewisePolynomial:
        """The splines, with two linear pieces beyond each end: along the end slope, and along the trend."""
        spline = self._on_range
        low = float(self.knots[0])
        high = float(self.knots[-1])
        width = high - low
        step = _END_SLOPE_EXTENT * width
        at_low, above_low, below_high, at_high = spline(np.array([low, low + step, high - step, high]))
        # The local coordinate of a linear piece is the signed distance from the nearest end, over `width`.
        lower_slope = (above_low - at_low) / _END_SLOPE_EXTENT
        upper_slope = (at_high - below_high) / _END_SLOPE_EXTENT
        lower_trend_at_end = at_low - _END_SLOPE_EXTENT * (lower_slope - self.trend)
        upper_trend_at_end = at_high + _END_SLOPE_EXTENT * (upper_slope - self.trend)

        n_pieces, n_powers, size = spline.polynomials.shape
        polynomials = np.zeros((n_pieces + 4, max(n_powers, 2), size))
        polynomials[0, :2] = lower_trend_at_end, self.trend
        polynomials[1, :2] = at_low, lower_slope
        polynomials[2:-2, :n_powers] = spline.polynomials
        polynomials[-2, :2] = at_high, upper_slope
        polynomials[-1, :2] = upper_trend_at_end, self.trend
        return PiecewisePolynomial(
            breaks=np.concatenate([[low - step, low], spline.breaks, [high, high + step]]),
            origins=np.concatenate([[low, low], spline.origins, [high, high]]),
            widths=np.concatenate([[width, width], spline.widths, [width, width]]),
            polynomials=polynomials,
        )


class LearnedLevels(FeatureMap):
    """A learned embedding of a categorical column. For an unseen category, the model imputes the mean.

    Parameters
    ----------
    levels : (K,) array
        The codes of the categories, in ascending order.
    coefficients : (K, S) array
        The features of each category.

    Examples
    --------
    >>> ttalg.features.LearnedLevels(np.array([2, 7]), np.array([[1, -0.5], [1, 0.5]]))([7])
    array([[1. , 0.5]])
    """

    levels: Array
    coefficients: Array

    def __repr__(self) -> str:
        return f"LearnedLevels({self.coefficients.shape[1]} functions of {len(self.levels)} categories)"

    def __call__(self, values: ArrayLike) -> Array:
        positions = self._positions(np.asarray(values, dtype=float))
        return np.asarray(self.coefficients.take(positions, axis=0))

    def knows(self, values: Array) -> Array:
        return np.asarray(self.levels.take(self._positions(np.asarray(values, dtype=float))) == values)

    def roughness(self, order: int) -> Array:
        """Each category's deviation from the mean of all. Categories are unordered, so `order` is unused."""
        return np.asarray(self.coefficients - self.coefficients.mean(axis=0))

    def _at(self, value: float) -> Array | None:
        position = self._position_of_level.get(value)
        return None if position is None else self.coefficients[position]

    def _polynomials(self) -> Array:
        return self.coefficients[:, None]  # Each category is a constant piece.

    def _locate(self, values: Array) -> tuple[Array, Array]:
        positions = self._positions(values)
        is_known = self.levels.take(positions) == values
        return np.where(is_known, positions, len(self.levels)), np.zeros(len(values))

    def _positions(self, values: Array) -> Array:
        """The position of each value among the levels. An unknown value gets that of some level."""
        return self._search(values) - 1

    @cached_property
    def _search(self) -> SortedSearch:
        return SortedSearch(self.levels)

    @cached_property
    def _position_of_level(self) -> dict[float, int]:
        return {level: position for position, level in enumerate(self.levels.tolist())}
