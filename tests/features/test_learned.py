"""Learned feature maps and their piecewise polynomials, against SciPy's splines and NumPy's search."""

import numpy as np
import pytest
from scipy.interpolate import BSpline

from ttalg.features import LearnedCurve, LearnedLevels
from ttalg.features.piecewise import SortedSearch


def skewed_curve(degree, scale=1.0):
    """Three functions on [scale, 1000 * scale], with uneven knots of which one is double."""
    breaks = np.array([1, 1.001, 1.5, 4, 4, 30, 1000.0])
    knots = np.pad(breaks, degree, mode="edge")
    coefficients = np.random.default_rng(degree).standard_normal((len(knots) - degree - 1, 3))
    curve = LearnedCurve(scale * knots, coefficients, trend=np.array([1.0, -2.0, 0.0]), reach=500 * scale)
    return curve, BSpline(knots, coefficients, degree)


@pytest.mark.parametrize("degree", [0, 1, 2, 3])
@pytest.mark.parametrize("scale", [1.0, 2.0**-900, 2.0**900])
def test_a_curve_equals_its_splines_on_the_training_range(degree, scale):
    curve, spline = skewed_curve(degree, scale)
    values = np.concatenate([spline.t, np.geomspace(1, 1000, 2000)])
    np.testing.assert_allclose(curve(scale * values), spline(values), atol=1e-13)


@pytest.mark.parametrize(("end", "direction"), [(1, -1), (1000, 1)])
def test_a_curve_follows_its_end_slope_then_its_trend_and_then_stays_constant(end, direction):
    curve, spline = skewed_curve(3)
    width = 999
    step = direction * 0.03 * width
    change_over_step = spline(end) - spline(end - step)
    at_reach = spline(end) + change_over_step + (direction * 500 - step) / width * curve.trend
    values = [end + step / 2, end + direction * 500, direction * 1e308, direction * np.inf]
    expected = [spline(end) + change_over_step / 2, at_reach, at_reach, at_reach]
    np.testing.assert_allclose(curve(values), expected, atol=1e-13)


@pytest.mark.parametrize(
    "breaks",
    [
        np.linspace(-3, 5, 40),
        np.geomspace(1e-200, 1e200, 300),
        np.array([-1.7e308, 0, 5e-324, 1.7e308]),
        np.array([2.0, 2.0, 2.0, 3.0]),
        np.array([7.0]),
    ],
)
def test_the_bucket_search_equals_a_binary_search(breaks):
    neighbours = [np.nextafter(breaks, -np.inf), breaks, np.nextafter(breaks, np.inf), [-np.inf, np.inf]]
    values = np.random.default_rng(0).choice(np.concatenate(neighbours), 5000)
    np.testing.assert_array_equal(SortedSearch(breaks)(values), np.searchsorted(breaks, values, side="right"))


@pytest.mark.parametrize("repeats", [1, 500])
def test_levels_know_only_their_own_codes(repeats):
    levels = LearnedLevels(np.array([2, 7, 900]), np.eye(3))
    values = np.tile([1, 2, 2.5, 7, 900, 901, np.nan], repeats)
    is_known = levels.knows(values)
    np.testing.assert_array_equal(is_known, np.isin(values, [2, 7, 900]))
    np.testing.assert_array_equal(levels(values[is_known]), np.tile(np.eye(3), (repeats, 1)))
