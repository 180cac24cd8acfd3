"""The fit of a forecaster: the regression, the backtest of the candidates, and their final fits."""

from collections.abc import Sequence

import numpy as np

from ttalg._util.types import Array
from ttalg.forecast import candidates
from ttalg.forecast.backtest import Backtest, Candidate, RollingTest, rmse
from ttalg.forecast.blend import Blend, without_rows
from ttalg.forecast.decomposition.breaks import Breaks, breaks_of, latest_rows, mean_level
from ttalg.forecast.decomposition.components import Covariates
from ttalg.forecast.decomposition.design import InputLags
from ttalg.forecast.decomposition.selection import is_intermittent, select_regression, with_closures
from ttalg.forecast.demand import RateSmoother
from ttalg.forecast.fingerprint import Fingerprint
from ttalg.forecast.intervals import DemandModel, ErrorModel
from ttalg.forecast.lag_model import LagModel
from ttalg.forecast.lags import searched_input_delays
from ttalg.forecast.phase import Anchor, Calendar
from ttalg.forecast.record import History, Model, Record
from ttalg.forecast.smoothers import Smoother

_MAX_FOUND_DELAYS = 4  # For each input of a lag model, whose lags of y carry any longer response.
_MAX_FINGERPRINT_LENGTH = 400
_CHANCE_T_VALUE = 2  # An input without effect seldom seems clearer than this.


class Training:
    """A training series and its regression.

    Parameters
    ----------
    values : (T, 1 + K) array
    calendar : Calendar
    periods : sequence of float
        The periods to fit.
    search : bool
        Whether to look for other periods as well.
    input_delays : list of lists, or None
        The delays of each input. With None, they are searched.

    Attributes
    ----------
    periods : list of float
        The periods that were fitted.
    input_delays : list of lists
        The delays that were given, or else 0 and the first that were found.
    """

    def __init__(
        self,
        values: Array,
        calendar: Calendar,
        periods: Sequence[float],
        search: bool,
        input_delays: list[list[int]] | None,
    ) -> None:
        self._values = values
        self._window = latest_rows(values[:, 0])
        y = values[self._window, 0]
        lags = _input_lags(input_delays, values.shape[1] - 1, int(np.sum(~np.isnan(y))))
        inputs = History.of(values).values[:, 1:]
        fits = []
        for tick, times in _time_axes(calendar, len(values)):
            covariates = Covariates(times, calendar.days, inputs)
            regression = select_regression(y, covariates.select(self._window), periods, lags, search)
            fits.append((regression, covariates, tick))
        regression, self._covariates, self._tick = max(fits, key=lambda fit: fit[0].log_evidence)
        self._regression, self._closures = with_closures(regression, y)
        breaks = breaks_of(self._regression)
        self._breaks = breaks.placed(self._window, len(values))
        self._decomposition = self._closures.added_to(self._regression.decomposition())._replace(
            step_scale=self._regression.step_scale, mean_level=mean_level(self._regression, breaks)
        )
        self.periods = self._regression.design.periods
        self._named_periods = set(self.periods) & set(periods)
        self.input_delays = self._found_delays() if input_delays is None else input_delays

    def blend(self, forms: Sequence[LagModel], bounds: Array) -> Blend:
        """Weigh the candidates, with lag models in these `forms`, and fit those that count to all rows.

        Forms that come with a regressor are the user's own. They get the data as it is, and have no rivals.
        """
        layout = forms[0].layout
        is_by_hand = forms[0].regressor is not None
        decomposition = self._decomposition
        if is_by_hand:
            decomposition = decomposition._replace(step_scale=np.inf)
            breaks = Breaks.none(len(self._values))
        else:
            breaks = self._breaks
        values = without_rows(self._values, breaks.outliers)
        record = Record(values, decomposition, decomposition.effects(self._covariates), breaks.shifts)

        def record_before(stop: int) -> Record:
            if not (decomposition.seasons or decomposition.input_terms or decomposition.date_rules.size):
                return record
            earlier = self._closures.added_to(self._regression.decomposition(stop - self._window.start))
            return Record(values, decomposition, earlier.effects(self._covariates), breaks.shifts)

        test = RollingTest(record, record_before, layout, bounds, int(max(self._named_periods, default=1)))
        is_demand = is_intermittent(self._regression) and len(layout.own) > 0 and not is_by_hand
        smoother: Smoother | RateSmoother
        if is_demand:  # A test that meets few demands would favour whichever model forecasts zero.
            smoother = RateSmoother.tuned(record.raw, decomposition.mean_level)
            tested = [test.run("baseline", smoother)]
        elif is_by_hand:
            smoother = Smoother.tuned(record.adjusted.y)
            tested = candidates.by_hand(test, forms, smoother)
        else:
            smoother = Smoother.tuned(record.adjusted.y)
            has_found_period = len(self.periods) > len(self._named_periods)
            tested = candidates.automatic(test, forms, smoother, has_found_period)

        weights = test.weights(tested)
        models: list[Model | None] = [smoother]
        for candidate, row in zip(tested[1:], weights[1:]):
            models.append(_refit(candidate, test, tested[0]) if row.any() else None)
        blend_errors = np.einsum("ch,coh->oh", weights, [each.errors for each in tested])
        best = candidates.best_lag_model(tested)
        best_form = best.model if best is not None and isinstance(best.model, LagModel) else forms[-1]
        return Blend(
            layout=layout,
            decomposition=decomposition,
            anchor=self._anchor(smoother.gain),
            models=tuple(models),
            online_models=_online_models(models, record) if breaks.shifts.any() else None,
            changes=best_form.changes,
            backtest=Backtest(
                names=tuple(each.name for each in tested),
                errors=test.unit * np.array([rmse(each.errors) for each in tested]),
                weights=weights,
            ),
            errors=DemandModel.fit(values[:, 0]) if is_demand else ErrorModel.fit(blend_errors, test),
            limits=None if is_by_hand else self._input_limits(),
            outliers=breaks.outliers,
        )

    def _found_delays(self) -> list[list[int]]:
        delays = []
        for column in range(self._values.shape[1] - 1):
            found = {term.delay for term in self._decomposition.input_terms if term.column == column}
            delays.append([0, *sorted(found - {0})[:_MAX_FOUND_DELAYS]])
        return delays

    def _anchor(self, gain: float) -> Anchor:
        if not self.periods:
            return Anchor(self._tick)
        first_cycle = self._values[: min(int(self.periods[-1]), _MAX_FINGERPRINT_LENGTH), 0]
        return Anchor(self._tick, Fingerprint.of(first_cycle), gain)

    def _input_limits(self) -> Array:
        """The limits of y, which are infinite, and of the inputs.

        The clearer an input's effect, the farther past its range they lie. A slope that is only noise, times
        a large move of an input that had barely moved, would swamp a forecast.
        """
        design = self._regression.design
        inputs = self._covariates.inputs
        clarity = np.zeros(inputs.shape[1])
        np.maximum.at(
            clarity, design.lags.columns, np.abs(self._regression.posterior.t_values[design.inputs])
        )
        low = inputs.min(axis=0)
        high = inputs.max(axis=0)
        margins = np.maximum(clarity - _CHANCE_T_VALUE, 0) * (high - low)
        return np.array([[-np.inf, *(low - margins)], [np.inf, *(high + margins)]])


def _time_axes(calendar: Calendar, n_rows: int) -> list[tuple[float | None, Array]]:
    """The ways to count time, each as the tick of the first row and the steps from there to every row.

    Across holidays and daylight saving, a season may follow either the calendar or the count of rows.
    """
    rows = np.arange(n_rows)
    if calendar.ticks is None:
        return [(None, rows)]
    tick = float(calendar.ticks[0])
    times = np.round(calendar.ticks - tick).astype(int)
    return [(tick, times)] if np.array_equal(times, rows) else [(tick, times), (None, rows)]


def _input_lags(delays: list[list[int]] | None, n_inputs: int, length: int) -> InputLags:
    """The lagged inputs among which the regression selects."""
    tried = [list(searched_input_delays(length))] * n_inputs if delays is None else delays
    columns = np.repeat(np.arange(n_inputs), [len(each) for each in tried] or 0)
    flat = np.array([delay for each in tried for delay in each], int)
    return InputLags(columns, flat, searched=(flat > 0) & (delays is None))


def _refit(tested: Candidate, test: RollingTest, baseline: Candidate) -> Model:
    """A candidate's model on the whole record. If that fit is unstable, the tested one stays."""
    model = tested.model.fit(test.record.history(tested.model))
    if isinstance(model, LagModel) and test.rerun(model).has_diverged(tested, baseline):
        return tested.model
    return model


def _online_models(models: Sequence[Model | None], record: Record) -> tuple[Model | None, ...]:
    """The `models`, with the adjusted ones fitted to a record that keeps its shifts."""
    baseline, *others = models
    assert isinstance(baseline, Smoother)  # Intermittent demand has no shifts.
    history = Record(record.values, record.decomposition, record.effects).adjusted
    refitted = [model.fit(history) if model is not None and model.adjusted else model for model in others]
    return Smoother.tuned(history.y)._replace(drift=baseline.drift), *refitted
