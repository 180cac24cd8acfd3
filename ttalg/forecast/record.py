"""A series as the candidate models see it: as it is, or adjusted for its effects and level shifts."""

from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np

from ttalg._util.types import Array
from ttalg.forecast.decomposition.components import Decomposition

HUGE = 1e300
"""An explosive run stops here, short of overflow."""

_UNBOUNDED = np.array([-HUGE, HUGE])


class History(NamedTuple):
    """y and the inputs side by side.

    Attributes
    ----------
    values : (T, 1 + K) array
        A missing value is replaced by the one before it, or at the start by the first that is known.
    is_missing : (T, 1 + K) boolean array
    y : (T,) array
        With NaN for its missing values.
    effects : (T,) array
        The effects that y still holds, as far as they are known.
    """

    values: Array
    is_missing: Array
    y: Array
    effects: Array

    @classmethod
    def of(cls, values: Array, effects: Array | None = None) -> "History":
        is_missing = np.isnan(values)
        if effects is None:
            effects = np.zeros(len(values))
        if not is_missing.any():
            return cls(values, is_missing, values[:, 0], effects)
        rows = np.where(is_missing, is_missing.argmin(axis=0), np.arange(len(values))[:, None])
        filled = np.take_along_axis(values, np.maximum.accumulate(rows), axis=0)
        return cls(filled, is_missing, values[:, 0], effects)


class Model(Protocol):
    """A candidate model. An *origin* is the first row that a forecast does not know."""

    @property
    def adjusted(self) -> bool:
        """Whether it works on the series without its effects and level shifts."""

    def fit(self, history: History, stop: int | None = None) -> Self:
        """This model, fitted to the rows before `stop`."""

    def run(self, history: History, origins: Array, steps: int, bounds: Array) -> Array:
        """For each of the ascending `origins`, the forecasts of `steps` rows from there on."""

    def predict(self, history: History, origins: Array, horizon: int, bounds: Array) -> Array:
        """For each origin, the forecast at one `horizon`, which is the lead of the lags."""


class Record:
    """`values`, with the `effects` and the level `shifts` of a `decomposition` at each row."""

    def __init__(
        self, values: Array, decomposition: Decomposition, effects: Array, shifts: Array | None = None
    ) -> None:
        self.values = values
        self.decomposition = decomposition
        self.effects = effects
        self.shifts = np.zeros(len(values)) if shifts is None else shifts

    @cached_property
    def raw(self) -> History:
        return History.of(self.values, self.effects)

    @cached_property
    def adjusted(self) -> History:
        values = self.values.copy()
        y = self.decomposition.while_open(values[:, 0], self.effects)
        values[:, 0] = self.decomposition.apply(y, -self.effects - self.shifts)
        return History.of(values)

    def history(self, model: Model) -> History:
        """What `model` reads."""
        return self.adjusted if model.adjusted else self.raw

    def run(self, model: Model, origins: Array, steps: int, bounds: Array) -> Array:
        """`Model.run`, in the units of y and within the `bounds`."""
        runs = model.run(self.history(model), origins, steps, _UNBOUNDED if model.adjusted else bounds)
        return np.asarray(self._restore(model, runs, origins[:, None], np.arange(1, steps + 1)).clip(*bounds))

    def predict(self, model: Model, origins: Array, horizon: int, bounds: Array) -> Array:
        """`Model.predict`, in the units of y."""
        predicted = model.predict(
            self.history(model), origins, horizon, _UNBOUNDED if model.adjusted else bounds
        )
        return self._restore(model, predicted, origins, horizon)

    def _restore(self, model: Model, forecasts: Array, origins: Array, horizons: Array | int) -> Array:
        """Add the effects at the targets, and the shifts that are known at the origins."""
        if not model.adjusted:
            return forecasts
        targets = np.minimum(origins + horizons - 1, len(self.effects) - 1)
        effects = self.effects[targets] + self.shifts[origins - 1]
        with np.errstate(over="ignore"):  # The bounds follow.
            return self.decomposition.apply(forecasts, effects)
