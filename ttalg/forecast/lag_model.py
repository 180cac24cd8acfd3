"""The function from a row of lags to the value ahead: how it is fitted, and how it runs on its own output."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from ttalg._util.types import Array
from ttalg.estimators.regressor import TTRegressor
from ttalg.forecast.lags import Layout
from ttalg.forecast.record import History
from ttalg.forecast.ridge import ridge

_MAX_TEST_ROWS = 8000  # A fit for the backtest uses only the latest rows, which bounds its cost.


class LagModel(NamedTuple):
    """``base + columns @ slopes + intercept + regressor(columns)``, with the base and columns of `split`.

    Attributes
    ----------
    layout : Layout
    changes : bool
        Whether it predicts the change of y from past changes, or its level from past levels.
    linear : bool
        Whether a linear model is fitted first. The regressor then fits its residuals.
    regressor : scikit-learn regressor or None
    slopes : array
    intercept : float
    adjusted : bool
        Whether y is the series without its effects and level shifts.
    """

    layout: Layout
    changes: bool
    linear: bool = True
    regressor: Any = None
    slopes: Array = np.zeros(0)
    intercept: float = 0.0
    adjusted: bool = False

    def examples(self, history: History, start: int = 0, stop: int | None = None) -> tuple[Array, Array]:
        """The columns and the targets of the rows in a range, without those that lack the most lags."""
        start = max(start, self.layout.reach)
        times = start + np.flatnonzero(~history.is_missing[start:stop, 0])
        if stop is not None:
            times = times[-_MAX_TEST_ROWS:]
        if history.is_missing.any():
            n_missing = self.layout.table(history.is_missing, times).sum(axis=1)
            times = times[n_missing <= np.median(n_missing)]
        base, columns = self.split(self.layout.table(history.values, times))
        return columns, history.y[times] - base

    def split(self, table: Array) -> tuple[Array | float, Array]:
        """The base and the columns: 0 and the lags, or the latest value and the differences of the lags of y.

        The oldest lag then becomes 0 and stays, so one list of feature maps fits both forms.
        """
        if not self.changes:
            return 0.0, table
        n_own = len(self.layout.own)
        columns = table.copy()
        columns[:, 1:n_own] -= table[:, : n_own - 1]
        columns[:, 0] = 0
        return table[:, n_own - 1], columns

    def fit(self, history: History, stop: int | None = None) -> "LagModel":
        columns, targets = self.examples(history, stop=stop)
        slopes, intercept = ridge(columns, targets) if self.linear else (np.zeros(columns.shape[1]), 0.0)
        regressor = None
        if self.regressor is not None:
            regressor = clone(self.regressor).fit(columns, targets - columns @ slopes - intercept)
        return self._replace(regressor=regressor, slopes=slopes, intercept=intercept)

    def run(self, history: History, origins: Array, steps: int, bounds: Array) -> Array:
        """Each prediction is fed back as a lag. All origins advance together."""
        values = self._filled(history, origins[-1], bounds)
        reach = self.layout.reach
        rows = np.minimum(np.arange(-reach, steps)[:, None] + origins, len(values) - 1)
        windows = values[rows].transpose(0, 2, 1).copy()  # By time, source and origin.
        ahead = windows[reach:, 0]
        entries = windows.reshape(-1, len(origins))
        lagged_times = np.arange(reach, reach + steps)[:, None] - self.layout.delays
        positions = lagged_times * values.shape[1] + self.layout.sources

        weights = self._lag_weights()
        low, high = bounds
        stride = self.layout.own.min(initial=steps)  # So many values do not yet depend on each other.
        for first in range(0, steps, stride):
            batch = slice(first, first + stride)
            tables = entries[positions[batch]]
            predicted = weights @ tables + self.intercept
            if self.regressor is not None:
                table = tables.transpose(0, 2, 1).reshape(-1, len(weights))
                predicted += predict_rows(self.regressor, self.split(table)[1]).reshape(predicted.shape)
            np.minimum(np.maximum(predicted, low), high, out=ahead[batch])
        return np.asarray(ahead.T)

    def predict(self, history: History, origins: Array, horizon: int, bounds: Array) -> Array:
        targets = origins + horizon - 1
        table = self.layout.table(self._filled(history, targets[-1], bounds), targets)
        return self._predict_table(table, self._lag_weights())

    def _predict_table(self, table: Array, lag_weights: Array) -> Array:
        predicted: Array = table @ lag_weights + self.intercept
        if self.regressor is not None:
            predicted += predict_rows(self.regressor, self.split(table)[1])
        return predicted

    def _lag_weights(self) -> Array:
        """The linear part, with the base, as a weight for each lag."""
        if not self.changes:
            return self.slopes
        n_own = len(self.layout.own)
        weights = self.slopes.copy()
        weights[0] = 0
        weights[: n_own - 1] -= self.slopes[1:n_own]
        weights[n_own - 1] += 1
        return weights

    def _filled(self, history: History, stop: int, bounds: Array) -> Array:
        """The values, with this model's predictions for the missing values of y before `stop`."""
        values = history.values.copy()
        reach = self.layout.reach
        entries = values.reshape(-1)
        n_sources = values.shape[1]
        lag_positions = (self.layout.sources - n_sources * self.layout.delays)[None]
        weights = self._lag_weights()
        low, high = bounds.tolist()
        for time in (reach + np.flatnonzero(history.is_missing[reach:stop, 0])).tolist():
            predicted = self._predict_table(entries[n_sources * time + lag_positions], weights).item()
            values[time, 0] = min(max(predicted, low), high)
        return values


def predict_rows(regressor: Any, columns: Array) -> Array:
    """A fitted regressor's predictions. Those of a `TTRegressor` skip scikit-learn's slow checks."""
    predictor = regressor.model_ if type(regressor) is TTRegressor else regressor
    return np.asarray(predictor.predict(columns))
