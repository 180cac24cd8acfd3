"""The stored model of the prediction error, from which a fitted model gives prediction intervals.

It is a scale model with separate scales below and above the prediction::

    y - prediction(x) = scale(x, sign of z) · z

The standardized error z has the same distribution at every row, which is stored as a table of quantiles. The
logarithm of the scale is additive in the columns and the prediction. The scale grows further with the
distance of x from the training data. `ttalg.intervals` estimates all of these.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
from scipy import interpolate, special

from ttalg._util.types import Array

LOG_ODDS = np.linspace(-7, 7, 29)
"""The logits of the levels at which quantiles are stored. The levels run from about 0.001 to 0.999."""

MIN_INTERVAL_PARAMETERS = len(LOG_ODDS) + 5
"""How many numbers the smallest `Intervals` has: quantiles, two `squares`, `unit`, `ceiling` and a radius."""

# About the most numbers that the `SizeTerm` objects and the `Region` of one model can use.
_MAX_NUMBERS = 1000

# The columns of an array of scales.
_BELOW = 0
_ABOVE = 1


def interval_parameter_budget(max_parameters: int) -> int:
    """How many of a model's parameters its intervals may use: a fifth, within fixed bounds."""
    return min(max(max_parameters // 5, MIN_INTERVAL_PARAMETERS), _MAX_NUMBERS)


@dataclass(frozen=True, eq=False)
class SizeTerm:
    """One additive term of the logarithm of the error's scale: a piecewise linear function of one input.

    Attributes
    ----------
    column : int
        The input: a column of the table, or -1 for the prediction.
    knots : (K,) array
        Ascending values of the input. The term is linear between them, and constant beyond them.
    effects : (K + 1, 2) array
        The term at each knot, and in the last row for a missing value. The two columns are for errors below
        and above the prediction.
    is_category : bool
        Whether the knots are category codes. Any other code then counts as missing.
    """

    column: int
    knots: Array
    effects: Array
    is_category: bool = False

    def __call__(self, values: Array) -> Array:
        """The term at M values of the input, with one row for each and the columns of `effects`."""
        at_knots = self.effects[:-1]
        if_missing = self.effects[-1]
        is_known = np.isin(values, self.knots) if self.is_category else ~np.isnan(values)
        interpolated = [np.interp(values, self.knots, effect) for effect in at_knots.T]
        return np.where(is_known[:, None], np.transpose(interpolated), if_missing)


@dataclass(frozen=True, eq=False)
class Region:
    """The support of the training data: a union of balls that contains nearly all training rows.

    Attributes
    ----------
    columns : (D,) integer array
        The numeric columns that affect the prediction.
    slopes : (D,) array
        The typical change of the prediction for a unit of each column. The columns are multiplied by these,
        so distances are in the units of y.
    centres : (K, D) array
        The centres of the balls, in those units. Each is a rounded, trimmed mean of several rows.
    radius : float or (K,) array
        The radius of all balls, or of each.
    """

    columns: Array
    slopes: Array
    centres: Array
    radius: float | Array

    def distances(self, matrix: Array) -> Array:
        """The distance of each row from the region, which is 0 inside. Missing values add no distance."""
        points = matrix[:, self.columns] * self.slopes
        to_centres = np.zeros((len(points), len(self.centres)))
        for coordinates, centre_coordinates in zip(points.T, self.centres.T):
            differences = np.abs(np.subtract.outer(coordinates, centre_coordinates))
            to_centres = np.hypot(to_centres, np.fmax(differences, 0))  # fmax replaces NaN by 0.
        to_nearest_ball = (to_centres - self.radius).min(axis=1)
        return np.asarray(np.maximum(to_nearest_ball, 0))


@dataclass(frozen=True, eq=False)
class Intervals:
    """The distribution of the error at each row: one standardized distribution, and the row's two scales.

    Attributes
    ----------
    quantiles : array
        The quantiles of the standardized error, at the levels `LOG_ODDS`.
    squares : (2,) array
        The contributions of the negative and of the positive standardized errors to their mean square.
    unit : float
        The scale where all terms are zero.
    terms : sequence of SizeTerm
        The additive terms of the logarithm of the scale.
    region : Region
        The support of the training data. The scale grows outside it.
    ceiling : float
        Above this prediction, the scale grows in proportion to the prediction. It is infinite without a log
        link.
    zeros : (2, K) array, optional
        If the lowest target is a point mass at zero: ascending predictions, and the probability of a zero at
        each.
    """

    quantiles: Array
    squares: Array
    unit: float
    terms: Sequence[SizeTerm]
    region: Region
    ceiling: float
    zeros: Array | None = None

    def sizes(self, matrix: Array, predictions: Array) -> Array:
        """The scales of the error below and above the prediction of each row, of shape (M, 2)."""
        log_scales = np.zeros((len(matrix), 2))
        for term in self.terms:
            inputs = predictions if term.column < 0 else matrix[:, term.column]
            log_scales += term(inputs)
        growth_above_ceiling = np.maximum(predictions / self.ceiling, 1)
        scales = self.unit * np.exp(log_scales) * growth_above_ceiling[:, None]
        return np.asarray(np.hypot(scales, self._extrapolation_error(matrix, scales)))

    def bounds(self, predictions: Array, scales: Array, coverage: float) -> Array:
        """The lower and the upper end of the target's central interval, of shape (2, M).

        `scales` is the result of `sizes`. The quantiles are linear in the logit of their level, between the
        stored levels and beyond them.
        """
        if not isinstance(coverage, Real) or not 0 < coverage < 1:
            raise ValueError(f"coverage must be a share between 0 and 1, such as 0.9, not {coverage!r}.")
        lower_log_odds = special.logit((1 - coverage) / 2)
        quantile_function = interpolate.make_interp_spline(LOG_ODDS, self.quantiles, k=1)
        bounds = []
        for quantile in quantile_function([lower_log_odds, -lower_log_odds]):
            side = _ABOVE if quantile > 0 else _BELOW
            bounds.append(predictions + quantile * scales[:, side])
        if self.zeros is not None:  # Where zeros fill the lower tail, its quantile is zero.
            bounds[0][np.interp(predictions, *self.zeros) >= (1 - coverage) / 2] = 0
        return np.array(bounds)

    def rms_errors(self, scales: Array) -> Array:
        """The root mean square of the error, of shape (M,), from the (M, 2) result of `sizes`."""
        contributions = scales * np.sqrt(self.squares)
        return np.asarray(np.hypot(contributions[:, _BELOW], contributions[:, _ABOVE]))

    def _extrapolation_error(self, matrix: Array, scales: Array) -> Array:
        """The additional scale of rows outside the region, of shape (M, 2)."""
        radius = np.min(self.region.radius)
        if radius == 0:
            radius = 1.0
        with np.errstate(over="ignore"):
            distances = self.region.distances(matrix)[:, None]
            # Near the data, the error grows quadratically, like the remainder of a Taylor polynomial.
            quadratic = scales * (distances / radius) ** 2
        # Far from the data, the error is of the order of the change that the typical slopes would make.
        linear = distances / 2
        return np.asarray(np.fmin(quadratic, linear))
