"""The fitted terms of the regression that are known in advance: seasons, calendar dates and inputs."""

import math
from typing import NamedTuple

import numpy as np

from ttalg._util.types import Array
from ttalg.forecast.decomposition.calendar import indicators

_MAX_LOG_EFFECT = 100  # Keeps a factor finite when an input moves far.
CLOSED = -50.0
"""The multiplicative effect of a time at which the series is always zero."""


class Covariates(NamedTuple):
    """What is known of each of T rows without observing y.

    Attributes
    ----------
    times : (T,) integer array
        The steps since the first row of the training series.
    days : (T,) datetime64[D] array, or None
        The date of each row, if a step is at most a day.
    inputs : (T, K) array
        The exogenous inputs, without missing values.
    """

    times: Array
    days: Array | None
    inputs: Array

    def select(self, rows: slice) -> "Covariates":
        days = None if self.days is None else self.days[rows]
        return Covariates(self.times[rows], days, self.inputs[rows])

    def lagged(self, columns: Array, delays: Array) -> Array:
        """A row for each pair of a column and a delay. The first value also stands for earlier ones."""
        rows = np.maximum(np.arange(len(self.times)) - delays[:, None], 0)
        return np.asarray(self.inputs[rows, columns[:, None]])


class Season(NamedTuple):
    """A periodic effect. `profile` samples one cycle evenly from time 0, at each step of a whole `period`."""

    period: float
    profile: Array

    @property
    def strength(self) -> float:
        """The mean absolute effect."""
        return float(np.abs(self.profile).mean())

    def __call__(self, times: Array) -> Array:
        size = len(self.profile)
        if size == self.period:
            return np.asarray(self.profile[times % size])
        positions = times % self.period * (size / self.period)
        return np.asarray(np.interp(positions, np.arange(size + 1), np.append(self.profile, self.profile[0])))


class InputTerm(NamedTuple):
    """The effect ``slope * (inputs[t - delay, column] - centre)``."""

    column: int
    delay: int
    centre: float
    slope: float

    def __call__(self, covariates: Covariates) -> Array:
        (values,) = covariates.lagged(np.array([self.column]), np.array([self.delay]))
        return np.asarray(self.slope * (values - self.centre))


class Decomposition(NamedTuple):
    """The effects on a series. They are terms of log y if `is_multiplicative`, and otherwise terms of y.

    Attributes
    ----------
    is_multiplicative : bool
    seasons : tuple of Season
        By ascending period.
    input_terms : tuple of InputTerm
    date_rules : (R,) integer array
        The rules of `calendar` whose dates have an effect.
    date_effects : (R,) array
    step_scale : float
        The typical change of the noise and the level in one step, by which outliers and level shifts are
        recognized. It is infinite if every value is to be taken as it is.
    mean_level : float
        The mean of the training series without its effects and level shifts.
    """

    is_multiplicative: bool = False
    seasons: tuple[Season, ...] = ()
    input_terms: tuple[InputTerm, ...] = ()
    date_rules: Array = np.zeros(0, int)
    date_effects: Array = np.zeros(0)
    step_scale: float = math.inf
    mean_level: float = 0.0

    @property
    def reach(self) -> int:
        """The first row whose effects read no input from before the start."""
        return max((term.delay for term in self.input_terms), default=0)

    def seasonal(self, times: Array) -> Array:
        """The sum of the seasons at these times."""
        return sum((season(times) for season in self.seasons), np.zeros(times.shape))

    def dated(self, covariates: Covariates) -> Array:
        """The effect of each row's date."""
        if covariates.days is None or len(self.date_rules) == 0:
            return np.zeros(len(covariates.times))
        return np.asarray(self.date_effects @ indicators(self.date_rules, covariates.days))

    def events(self, covariates: Covariates) -> Array:
        """The sum of the effects that are not periodic: those of the dates and of the inputs."""
        return sum((term(covariates) for term in self.input_terms), self.dated(covariates))

    def effects(self, covariates: Covariates) -> Array:
        """The sum of all effects on each row."""
        return np.asarray(self.seasonal(covariates.times) + self.events(covariates))

    def while_open(self, y: Array, effects: Array) -> Array:
        """`y` with NaN where the `effects` are those of a closure, since such a row shows no level.

        A history of closed rows alone is kept, since a forecast needs some value.
        """
        if not self.is_multiplicative:
            return y
        masked = np.where(effects < CLOSED / 2, np.nan, y)
        return y if np.isnan(masked).all() else masked

    def apply(self, values: Array, effects: Array) -> Array:
        """Give `values` these `effects`. The negated effects remove them."""
        if self.is_multiplicative:
            return np.asarray(values * np.exp(np.clip(effects, -_MAX_LOG_EFFECT, _MAX_LOG_EFFECT)))
        return np.asarray(values + effects)
