"""The components of a numeric column's kernel, between the points of its grid.

Here z is a point's standardized value, and r its standardized rank. A component lists its `hyperparameters`,
with its weight w first. Calling it gives the derivative of its matrix by each of them. The derivative by the
logarithm of the weight is the matrix itself.
"""

import math

import numpy as np
from scipy import special

from ttalg._util.types import Array
from ttalg.gp.grid import Grid
from ttalg.gp.kernels import hyperparameters as hyper

_MATERN_SCALE = math.sqrt(5)  # Matérn-5/2 is a function of this multiple of the distance over the length.
_MATERN_QUADRATIC = 1 / 3  # The coefficient of that argument's square.
_GAUSSIAN_WIDTH = 7  # With it, the Gaussian has about the correlation length of Matérn-5/2.
NEGLIGIBLE = 1e-20  # In single precision, products of smaller entries are subnormal, and slow.


class Linear:
    """``w z z'``, where z is bounded as in `Grid.line`."""

    hyperparameters = (hyper.LINEAR,)

    def __init__(self, grid: Grid) -> None:
        self._products = np.outer(grid.line, grid.line)

    def __call__(self, log_weight: float) -> list[Array]:
        return [math.exp(log_weight) * self._products]


class RankLinear:
    """``w r r'``: a monotone effect that outlying values do not dominate."""

    hyperparameters = (hyper.RANK_LINEAR,)

    def __init__(self, grid: Grid) -> None:
        ranks = grid.standardized(grid.ranks)
        self._products = np.outer(ranks, ranks)

    def __call__(self, log_weight: float) -> list[Array]:
        return [math.exp(log_weight) * self._products]


class Smooth:
    """A mixture of the Matérn-5/2 and the Gaussian kernel, of a distance that mixes values and ranks::

        w ((1 - g) (1 + d + d²/3) exp(-d) + g exp(-d²/7)),    d = √5 ((1 - f) |z - z'| + f |r - r'|) / length

    Here g is the Gaussian fraction, and f the rank fraction.
    """

    hyperparameters = (hyper.SMOOTH, hyper.SMOOTH_LENGTH, hyper.RANK_FRACTION, hyper.GAUSSIAN_FRACTION)

    def __init__(self, grid: Grid) -> None:
        self._value_distances = _distances(grid, grid.points)
        self._rank_excess = _distances(grid, grid.ranks) - self._value_distances

    def __call__(
        self, log_weight: float, log_length: float, rank_logit: float, gaussian_logit: float
    ) -> list[Array]:
        weight = math.exp(log_weight)
        inverse_length = _MATERN_SCALE * math.exp(-log_length)
        rank_fraction = special.expit(rank_logit)
        gaussian_fraction = special.expit(gaussian_logit)

        distance = inverse_length * (self._value_distances + rank_fraction * self._rank_excess)
        squared = distance**2
        decay = _decay(distance)
        matern = (1 + distance + _MATERN_QUADRATIC * squared) * decay
        gaussian = _decay(squared / _GAUSSIAN_WIDTH)
        difference = gaussian - matern

        # The derivative of the mixture by the distance.
        matern_part = (1 - gaussian_fraction) * _MATERN_QUADRATIC * (1 + distance) * decay
        gaussian_part = gaussian_fraction * 2 / _GAUSSIAN_WIDTH * gaussian
        slope = -weight * distance * (matern_part + gaussian_part)
        return [
            weight * (matern + gaussian_fraction * difference),
            -slope * distance,
            inverse_length * rank_fraction * (1 - rank_fraction) * slope * self._rank_excess,
            weight * gaussian_fraction * (1 - gaussian_fraction) * difference,
        ]


class Rough:
    """``w exp(-|r - r'| / length)``, the Matérn-1/2 kernel of the ranks: steps and fine detail."""

    hyperparameters = (hyper.ROUGH, hyper.ROUGH_LENGTH)

    def __init__(self, grid: Grid) -> None:
        self._rank_distances = _distances(grid, grid.ranks)

    def __call__(self, log_weight: float, log_length: float) -> list[Array]:
        distance = self._rank_distances * math.exp(-log_length)
        matrix = math.exp(log_weight) * _decay(distance)
        return [matrix, matrix * distance]


COMPONENTS = (Linear, RankLinear, Smooth, Rough)


def _distances(grid: Grid, coordinates: Array) -> Array:
    standardized = grid.standardized(coordinates)
    return np.asarray(np.abs(standardized[:, None] - standardized))


def _decay(exponent: Array) -> Array:
    return np.asarray(np.exp(-np.minimum(exponent, -math.log(NEGLIGIBLE))))
