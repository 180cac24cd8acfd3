"""The feature map that ``features="auto"`` learns for a column of dates."""

from dataclasses import field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import interpolate

from ttalg._util.types import Array
from ttalg.features.learned import LearnedCurve

# The shortest window of a mean, as a fraction of the range. A shorter one would lose digits by cancellation.
_MIN_WINDOW = 1e-8


class LearnedDate(LearnedCurve):
    """Learned basis functions of a date: a `LearnedCurve` plus daily, weekly and yearly harmonics.

    The harmonics continue forever. Beyond the training dates, the curve's local detail fades: at the distance
    d from an end, it is its mean over the nearest stretch of length d, moved along its `trend`.

    Parameters
    ----------
    knots, coefficients, trend, reach, missing, levels
        As for `LearnedCurve`. Dates are in seconds since 1970.
    frequencies : (F,) array
        In cycles per second.
    amplitudes : (2 F, S) array
        The coefficients of each frequency's cosine and sine, both scaled to a mean square of 1.

    Examples
    --------
    >>> knots, flat = np.array([0, 0, 1e6, 1e6]), np.zeros((2, 1))
    >>> daily = ttalg.features.LearnedDate(
    ...     knots, flat, np.zeros(1), 0, frequencies=np.array([1 / 86_400]), amplitudes=np.eye(2, 1)
    ... )
    >>> daily([0, 43_200, 864_000_000]).ravel().round(2)
    array([ 1.41, -1.41,  1.41])
    """

    frequencies: Array = field(kw_only=True)
    amplitudes: Array = field(kw_only=True)

    def __repr__(self) -> str:
        return f"LearnedDate({len(self.trend)} functions with {len(self.frequencies)} harmonics)"

    def __call__(self, values: ArrayLike) -> Array:
        values = np.asarray(values, dtype=float)
        within_range = values.clip(self.knots[0], self.knots[-1])
        features = super().__call__(within_range)
        is_outside = np.abs(values - within_range) > 0
        if is_outside.any():
            features[is_outside] += self._extrapolation((values - within_range)[is_outside])
        return np.asarray(features + sinusoids(values, self.frequencies) @ self.amplitudes)

    def roughness(self, order: int) -> Array:
        """The roughness of the curve, and the amplitudes of the harmonics."""
        return np.vstack([super().roughness(order), self.amplitudes])

    def _extrapolation(self, excess: Array) -> Array:
        """The change of the curve from the nearest end, at these signed distances beyond it."""
        width = self.knots[-1] - self.knots[0]
        distance = excess.clip(-self.reach, self.reach) / width
        end = np.where(distance < 0, 0.0, 1.0)
        window = (2 * end - 1) * np.abs(distance).clip(_MIN_WINDOW, 1)
        mean = (self._integral(end) - self._integral(end - window)) / window[:, None]
        at_end = self.coefficients[np.where(distance < 0, 0, -1)]
        distance_from_centre = distance + window / 2
        return np.asarray(mean + np.outer(distance_from_centre, self.trend) - at_end)

    @cached_property
    def _integral(self) -> interpolate.BSpline:
        """The antiderivative of the curve, on the range scaled to [0, 1]."""
        knots = (self.knots - self.knots[0]) / (self.knots[-1] - self.knots[0])
        degree = len(knots) - len(self.coefficients) - 1
        return interpolate.BSpline(knots, self.coefficients.copy(), degree).antiderivative()


def sinusoids(seconds: Array, frequencies: Array) -> Array:
    """The (M, 2 F) cosine and sine of each frequency, with a mean square of 1. A missing date gives zeros."""
    phasors = np.sqrt(2) * np.exp(2j * np.pi * (np.outer(seconds, frequencies) % 1))
    return np.asarray(np.nan_to_num(phasors.view(float)))
