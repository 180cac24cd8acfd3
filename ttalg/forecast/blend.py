"""The fitted forecaster as plain data, and its forecasts from any history."""

from typing import Any, NamedTuple

import numpy as np

from ttalg._util.types import Array
from ttalg.forecast.backtest import Backtest
from ttalg.forecast.decomposition.breaks import Breaks, find_breaks
from ttalg.forecast.decomposition.components import Covariates, Decomposition
from ttalg.forecast.intervals import DemandModel, ErrorModel, Outlook
from ttalg.forecast.lag_model import LagModel
from ttalg.forecast.lags import Layout
from ttalg.forecast.phase import Anchor, Calendar
from ttalg.forecast.record import History, Model, Record
from ttalg.forecast.smoothers import Smoother

_MAX_PULL = 2  # A run pulls the blend at most so many RMSEs from the median run, since it may be diverging.


class Analysis(NamedTuple):
    """A history and the steps after it, with its covariates and its breaks."""

    values: Array
    covariates: Covariates
    breaks: Breaks


class Blend(NamedTuple):
    """The weighted mean of the candidates' forecasts.

    Attributes
    ----------
    layout : Layout
    decomposition : Decomposition
    anchor : Anchor
    models : tuple
        The candidates in the order of the backtest, with None for one without weight. The first is the
        baseline, a `Smoother` or a `RateSmoother`, and is always there.
    online_models : tuple or None
        The same for `predict`, if the training series has level shifts. A shift shows only in hindsight, so
        these models are fitted to the series with its shifts left in.
    changes : bool
        The form of the best lag model.
    backtest : Backtest
    errors : ErrorModel, DemandModel or None
        It is None for a forecaster from a file that stored no backtest.
    limits : (2, 1 + K) array or None
        y and the inputs are clipped to these. With None, they are taken as they come.
    outliers : integer array
        The rows of the training series that were treated as missing.
    """

    layout: Layout
    decomposition: Decomposition
    anchor: Anchor
    models: tuple[Model | None, ...]
    online_models: tuple[Model | None, ...] | None
    changes: bool
    backtest: Backtest
    errors: ErrorModel | DemandModel | None
    limits: Array | None
    outliers: Array

    def predict(self, values: Array, calendar: Calendar, bounds: Array) -> Array:
        """Each y[t] from the values up to one lead before it. `bounds` has shape (2, T)."""
        values = self._clipped(values)
        lead = self.layout.lead
        first_target = np.isnan(values).argmin(axis=0).max() + self.layout.reach
        origins = np.arange(first_target, len(values)) - lead + 1
        covariates, offsets = self._locate(values, calendar)
        models = self.online_models or self.models
        weights = self.weights(lead)[:, -1]

        total = np.zeros(len(origins))
        for offset in np.unique(offsets[origins]):
            rows = offsets[origins] == offset
            effects = self.decomposition.effects(covariates._replace(times=covariates.times + offset))
            record = Record(values, self.decomposition, effects)
            for model, weight in zip(models, weights):
                if model is not None and weight > 0:
                    total[rows] += weight * record.predict(model, origins[rows], lead, bounds[:, 0])
        predicted = np.full(len(values), np.nan)
        predicted[first_target:] = total.clip(*bounds[:, np.maximum(origins - 1, 0)])
        return predicted

    def analyse(self, values: Array, calendar: Calendar) -> Analysis:
        """Place a history in the seasons, and find its breaks. y is NaN in the steps ahead."""
        values = self._clipped(values)
        covariates, offsets = self._locate(values, calendar)
        placed = covariates._replace(times=covariates.times + offsets[-1])
        breaks = self._find_breaks(values[:, 0], placed)
        if len(breaks.outliers):  # They may have misled the estimate of the offset.
            offset = self._locate(without_rows(values, breaks.outliers), calendar)[1][-1]
            if offset != offsets[-1]:
                placed = covariates._replace(times=covariates.times + offset)
                breaks = self._find_breaks(values[:, 0], placed)
        return Analysis(values, placed, breaks)

    def forecast(self, analysis: Analysis, steps: int, bounds: Array) -> Array:
        """The forecast of the last `steps` rows."""
        mean, _ = self._mean(analysis, analysis.breaks, bounds)
        return np.asarray(mean[-steps:].clip(*bounds))

    def interval(self, analysis: Analysis, steps: int, bounds: Array, coverage: float) -> tuple[Array, Array]:
        """The central interval for the last `steps` rows. It holds whether or not pending shifts last."""
        if self.errors is None:
            raise ValueError("A migrated forecaster has no backtest to give intervals. Fit it again.")
        levels = np.array([1 - coverage, 1 + coverage]) / 2
        limits = []
        for breaks in analysis.breaks.alternatives():
            mean, outlook = self._mean(analysis, breaks, bounds)
            limits.append(self.errors.quantiles(mean, outlook, levels)[:, -steps:].clip(*bounds))
        return np.min(limits, axis=0)[0], np.max(limits, axis=0)[1]

    def weights(self, steps: int) -> Array:
        """The weights at the first `steps` horizons. The last that were tested hold from there on."""
        return np.asarray(self.backtest.weights.take(np.arange(steps), axis=1, mode="clip"))

    def regressors(self) -> list[tuple[Any, float]]:
        """Each fitted regressor, with its weight in `predict`."""
        weights = self.weights(self.layout.lead)[:, -1].tolist()
        return [
            (model.regressor, weight)
            for model, weight in zip(self.online_models or self.models, weights)
            if isinstance(model, LagModel) and model.regressor is not None
        ]

    def _mean(self, analysis: Analysis, breaks: Breaks, bounds: Array) -> tuple[Array, Outlook]:
        """The forecast of every row after the last known value, so missing values add to the horizon."""
        values = without_rows(analysis.values, breaks.outliers)
        record = Record(
            values, self.decomposition, self.decomposition.effects(analysis.covariates), breaks.shifts
        )
        origins = np.array([max(np.flatnonzero(~np.isnan(values[:, 0]))[-1] + 1, self.layout.reach)])
        steps = len(values) - origins.item()
        outlook = Outlook.of(record, origins, np.arange(1, steps + 1))

        weights = self.weights(steps)
        is_used = [bool(row.any()) for row in weights]
        used = [model for model, flag in zip(self.models, is_used) if model is not None and flag]
        runs = np.vstack([record.run(model, origins, steps, bounds) for model in used])
        weights = weights[is_used]
        if len(runs) > 1 and isinstance(self.errors, ErrorModel):
            median = _weighted_median(runs, weights)
            pull = _MAX_PULL * self.errors.std(outlook)
            runs = runs.clip(median - pull, median + pull)
        return np.sum(weights * runs, axis=0), outlook

    def _locate(self, values: Array, calendar: Calendar) -> tuple[Covariates, Array]:
        """The covariates, and for each origin the offset that their times still need."""
        y = values[:, 0]
        times = self.anchor.times(y, calendar)
        inputs = History.of(values).values[:, 1:]
        if times is not None:
            return Covariates(times, calendar.days, inputs), np.zeros(len(y) + 1, int)
        covariates = Covariates(np.arange(len(y)), calendar.days, inputs)
        baseline = self.models[0]
        drift = baseline.drift if isinstance(baseline, Smoother) else 0.0
        return covariates, self.anchor.offsets(y, covariates, self.decomposition, drift)

    def _find_breaks(self, y: Array, covariates: Covariates) -> Breaks:
        """The forecasters of `ttalg.io.legacy` override this with the rule that they were fitted under."""
        return find_breaks(y, self.decomposition, covariates)

    def _clipped(self, values: Array) -> Array:
        return values if self.limits is None else np.asarray(values.clip(*self.limits))


def without_rows(values: Array, rows: Array) -> Array:
    """A copy of `values` in which y is missing at these rows."""
    values = values.copy()
    values[rows, 0] = np.nan
    return values


def _weighted_median(runs: Array, weights: Array) -> Array:
    """For each column, the lowest run at which the cumulative weight reaches a half."""
    order = runs.argsort(axis=0)
    columns = np.arange(runs.shape[1])
    cumulative = weights[order, columns].cumsum(axis=0)
    return np.asarray(runs[order[np.argmax(cumulative >= cumulative[-1] / 2, axis=0), columns], columns])
