"""The domain of each column: its categories, or its distribution with a spline grid and calendar cycles.

The additive model and the eigenbasis both represent their functions on these domains, so that the two can be
joined in one feature map.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from ttalg._util.types import Array
from ttalg.features import LearnedCurve, LearnedDate
from ttalg.features.dates import sinusoids
from ttalg.gp.grid import FEW_VALUES, MAX_CODES, EmpiricalDistribution, Grid

_DAY = 86_400.0
_WEEK = 7 * _DAY
_YEAR = 365.2425 * _DAY
# Twelve harmonics resolve the hours of a day, and the months of a year with room to spare.
_HARMONICS = np.arange(12) + 1
# The harmonics of the week that are not those of the day. Those near a daily one let the hours' effect vary
# with the weekday.
_WEEKLY_HARMONICS = np.setdiff1d(np.arange(1, 2 * len(_HARMONICS)), _WEEK / _DAY * _HARMONICS)

WIDE_COLUMNS = 30
"""From this many columns on, the grids are coarser and fewer rows are read, so that the cost stays level."""

_LONG_ROWS = 2000  # More rows than this repay a grid with room for a knot at every code.

# Any trend continues for this many widths of the bulk of the distinct values, which lies between these
# levels.
_MIN_REACH = 4
_BULK_TAIL = 0.05

_ROUNDING_ULPS = 64  # The rounding error of a short computation, in units in the last place.
_ROUNDING_BITS = 16  # Differences that are rounding errors have at most this many significant bits.


class Cycle(NamedTuple):
    """A calendar period in seconds, and the numbers of the harmonics that a column can resolve."""

    name: str
    period: float
    harmonics: Array

    @property
    def variances(self) -> Array:
        """The prior variance of each cosine and sine: that of a periodic random walk, with the sum 1."""
        spectrum = np.repeat(1 / self.harmonics**2, 2)
        return np.asarray(spectrum / spectrum.sum())


CYCLES = (
    Cycle("daily", _DAY, _HARMONICS),
    Cycle("weekly", _WEEK, _WEEKLY_HARMONICS),
    Cycle("yearly", _YEAR, _HARMONICS),
)


class Categories(NamedTuple):
    """The domain of a categorical column: the codes that occur, in ascending order."""

    codes: Array


@dataclass(frozen=True, eq=False)
class Numbers:
    """The domain of a column of numbers, dates or durations.

    A function on it has one coefficient for each B-spline of a grid, then one for a missing value if there
    are any, and then a cosine's and a sine's for each harmonic of the `cycles`.
    """

    distribution: EmpiricalDistribution
    n_intervals: int
    is_date: bool = False

    @cached_property
    def grid(self) -> Grid:
        """The finest grid, on which feature maps are stored before they are pruned."""
        return self.distribution.grid(self.n_intervals, subdivide=True)

    @property
    def has_missing(self) -> bool:
        return self.distribution.missing_fraction > 0

    @cached_property
    def cycles(self) -> list[Cycle]:
        """The calendar cycles that the dates span, with the harmonics that their phases can resolve."""
        if not self.is_date:
            return []
        cycles = []
        for cycle in CYCLES:
            n_bins = 2 * cycle.harmonics[-1]
            phases = np.round(self.distribution.distinct / cycle.period * n_bins) % n_bins
            nyquist = len(np.unique(phases)) // 2
            if self.distribution.width > cycle.period and nyquist > 0:
                cycles.append(cycle._replace(harmonics=cycle.harmonics[cycle.harmonics <= nyquist]))
        return cycles

    @cached_property
    def frequencies(self) -> Array:
        """The frequency of each harmonic of each cycle, in cycles per second."""
        return np.concatenate([np.empty(0), *(cycle.harmonics / cycle.period for cycle in self.cycles)])

    def extra_basis(self, values: Array) -> Array:
        """The basis functions that follow the B-splines, at M values: of shape (M, E)."""
        indicator = np.isnan(values)[:, None] if self.has_missing else np.empty((len(values), 0))
        return np.hstack([indicator, sinusoids(values, self.frequencies)])

    def feature_map(self, coefficients: Array, straightness: float) -> LearnedCurve:
        """The functions with these coefficients on the finest grid, and their extrapolation.

        `straightness` is the size of their linear part over that of the rest. A line that holds to one part
        in k is continued for k lengths of the tails, where such a bend would have grown as large as the line.
        """
        grid = self.grid
        splines, missing, amplitudes = np.split(coefficients, np.cumsum([len(grid.points), self.has_missing]))
        centred = (grid.points - grid.masses @ grid.points) / np.ptp(grid.points)
        trend = (grid.masses * centred) @ splines / (grid.masses @ centred**2)

        bulk = float(np.ptp(np.quantile(self.distribution.distinct, [_BULK_TAIL, 1 - _BULK_TAIL])))
        tails = self.distribution.width - bulk
        reach = max(_MIN_REACH * bulk, straightness * tails)
        curve = (
            grid.knots,
            np.ascontiguousarray(splines),
            trend,
            reach,
            missing[0] if len(missing) else None,
        )
        if self.is_date:
            return LearnedDate(*curve, frequencies=self.frequencies, amplitudes=amplitudes)
        return LearnedCurve(*curve)


Domain: TypeAlias = Categories | Numbers


def numeric_domain(values: Array, table_shape: Sequence[int], is_date: bool = False) -> Numbers:
    """The domain of a non-constant column, with as fine a grid as a table of this shape repays."""
    n_rows, n_columns = table_shape
    is_long = n_rows > _LONG_ROWS and n_columns < WIDE_COLUMNS
    return Numbers(EmpiricalDistribution(values), MAX_CODES if is_long else 2 * FEW_VALUES, is_date)


def is_constant(values: Array) -> bool:
    """Whether a column holds one value apart from rounding errors, as a sum of fractions of a whole does.

    Rounding errors are tiny, and have few significant bits. Measurements in a tiny unit have many.
    """
    distinct = np.unique(values)
    if len(distinct) == 1:
        return True
    if np.isnan(distinct[-1]):
        return False
    with np.errstate(over="ignore"):
        fits_single_precision = (distinct.astype(np.float32) == distinct).all()
        differences = distinct - distinct[0]
    was_single_precision = fits_single_precision and (distinct % 1).any()
    epsilon = float(np.finfo(np.float32 if was_single_precision else float).eps)
    are_tiny = differences[-1] <= _ROUNDING_ULPS * epsilon * max(np.abs(distinct).max(), 1)
    mantissas, _ = np.frexp(differences)
    have_few_bits = not (np.ldexp(mantissas, _ROUNDING_BITS) % 1).any()
    return bool(are_tiny and have_few_bits)
