"""`TTForecaster`: settings and series in, a blend of forecasts out."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from ttalg._util.checks import check_integer
from ttalg._util.memory import require_memory
from ttalg._util.types import Array
from ttalg.data.containers.names import match_names
from ttalg.data.messages import listed, warn
from ttalg.data.series import SeriesData, read_series
from ttalg.data.timeline import Clock
from ttalg.equations.convergence import ConvergenceWarning
from ttalg.estimators.regressor import TTRegressor
from ttalg.forecast.attribution import components_of
from ttalg.forecast.blend import Analysis, Blend
from ttalg.forecast.fitting import Training
from ttalg.forecast.lag_model import LagModel
from ttalg.forecast.lags import Lags, Layout, automatic_lags, input_delays, own_delays
from ttalg.forecast.phase import Calendar
from ttalg.forecast.record import HUGE

_MIN_VALUES = 5
_MIN_ROWS_BY_HAND = 10  # Beyond the reach of the lags, if they or the regressor are set by hand.
_BYTES_PER_STEP = 256  # Of a forecast, besides the positions of its lags.


class TTForecaster(BaseEstimator):  # type: ignore[misc]
    """Forecasts a series from its own past and from exogenous inputs, with intervals.

    One robust regression finds the seasons, the effects of dates and inputs, the outliers and the level
    shifts. Exponential smoothers and models on the lags forecast what it leaves, and a rolling backtest
    weighs them at each horizon. The series needs no preparation: it may trend, have any unit, and have
    missing values marked as NaN.

    Parameters
    ----------
    lags : "auto", int, or sequence of int
        Lag l is ``y[t - horizon - l + 1]`` for the target ``y[t]``. An integer n means 1 to n.
    exog_lags : "auto", int, sequence of int, or a dict of those by column
        The lags of the inputs. They go down to ``1 - horizon``, which is the time of the target. "auto" takes
        each input at the time of the target, and at such earlier times as help.
    horizon : int
        How many steps ahead `predict` looks.
    regressor : scikit-learn regressor, optional
        A clone of it takes the place of all candidates, and gets the data as it is. Its columns are the lags
        of y from the oldest to the latest, then each input's from the latest back.
    changes : "auto" or bool
        Whether lag models predict the change of y from its past changes, or its level from past levels.
    linear : "auto" or bool
        Whether a linear model comes first. "auto" is true unless `regressor` has features that are set by
        hand.
    period : "auto", number, or sequence of numbers
        The steps in each season, or 1 for none. "auto" takes the day, the week and the year from the index,
        and any other period that the values show. A period is left out unless the series covers it twice.
    bounds : "auto" or (low, high)
        The limits of all output, with None for no limit. "auto" is 0 below if y was never negative.

    Attributes
    ----------
    backtest_ : Backtest
        The `names` of the candidates, and their `errors` and `weights` by horizon. It prints as a table.
    periods_ : tuple of numbers
        The periods of the seasons, in ascending order, including any that shrank to zero. A year of days is
        365.25.
    period_ : int
        That of the strongest season in `periods_`, rounded, or 1 if `periods_` is empty.
    outliers_ : integer array
        The positions in the training series of the values that were treated as missing.
    changes_ : bool
        The form of the best lag model.
    regressor_, regressor_weight_ : regressor or None, and float
        The fitted regressor that counts most in `predict`, if any was worth fitting, and its weight there.

    Examples
    --------
    >>> t = np.arange(60)
    >>> y = 50 + t + 10 * np.sin(t * np.pi / 6)
    >>> forecaster = ttalg.TTForecaster().fit(y[:48])
    >>> forecaster.period_, np.allclose(forecaster.forecast(y[:48], steps=12), y[48:], rtol=0.01)
    (12, True)
    """

    def __init__(
        self,
        lags: Lags | Literal["auto"] = "auto",
        exog_lags: Lags | Mapping[Any, Lags] | Literal["auto"] = "auto",
        horizon: int = 1,
        regressor: Any = None,
        *,
        changes: bool | Literal["auto"] = "auto",
        linear: bool | Literal["auto"] = "auto",
        period: float | Sequence[float] | Literal["auto"] = "auto",
        bounds: tuple[float | None, float | None] | Literal["auto"] = "auto",
    ) -> None:
        self.lags = lags
        self.exog_lags = exog_lags
        self.horizon = horizon
        self.regressor = regressor
        self.changes = changes
        self.linear = linear
        self.period = period
        self.bounds = bounds

    def fit(self, y: ArrayLike, exog: ArrayLike | None = None) -> Self:
        """Fit a series `y` of shape (T,), and inputs of shape (T,) or (T, K).

        `y` may also be a table of one time column and one value column. A `DataWarning` names any values
        that are treated as outliers.
        """
        data = read_series(y, exog)
        values = data.values
        n_known = int(np.sum(~np.isnan(values[:, 0])))
        if n_known < _MIN_VALUES:
            raise ValueError(f"y is too short: a forecast needs {_MIN_VALUES} values, and has {n_known}.")
        check_integer("horizon", self.horizon)
        never_negative = bool(np.nanmin(values[:, 0]) >= 0)
        bounds = self._bounds(values, never_negative)[:, -1]

        training = self._regress(data)
        lags: Any = (
            automatic_lags(n_known, training.periods, self.horizon) if _is_auto(self.lags) else self.lags
        )
        layout = Layout.of(own_delays(lags, self.horizon, len(values)), training.input_delays)
        self._check_length(values[:, 0], layout.reach)
        with warnings.catch_warnings():
            if self.regressor is None:  # The backtest judges these fits, and the user cannot change them.
                warnings.simplefilter("ignore", ConvergenceWarning)
            blend = training.blend(self._forms(layout), bounds)
        self._restore(blend, values.shape[1] - 1, data.exog_names, data.clock, never_negative)
        _report_outliers(data, blend.outliers)
        return self

    def predict(self, y: ArrayLike, exog: ArrayLike | None = None) -> Any:
        """Each ``y[t]`` from the values up to ``t - horizon``, or NaN if a lag falls before the start."""
        data = self._read(y, exog, 0)
        bounds = self._bounds(data.values, self._never_negative)
        return data.wrap(self._blend.predict(data.values, _calendar(data), bounds))

    def forecast(self, y: ArrayLike, steps: int, exog: ArrayLike | None = None) -> Any:
        """The `steps` values that follow the history `y`. `exog` starts with y, and runs `steps` further.

        If both have an index, `exog` only has to cover those times.

        For a pandas `y`, the result is a Series whose index continues that of y. For a polars or Arrow table
        with a time column it is such a table, and otherwise an array.
        """
        data, analysis, bounds = self._analyse(y, steps, exog)
        return data.wrap(self._blend.forecast(analysis, steps, bounds))

    def forecast_interval(
        self, y: ArrayLike, steps: int, exog: ArrayLike | None = None, coverage: float = 0.9
    ) -> tuple[Any, Any]:
        """The low and the high limits that each value of a `forecast` keeps, with probability `coverage`."""
        if not 0 < coverage < 1:
            raise ValueError(f"coverage must lie between 0 and 1, as 0.9 does, and is {coverage!r}.")
        data, analysis, bounds = self._analyse(y, steps, exog)
        low, high = self._blend.interval(analysis, steps, bounds, coverage)
        return data.wrap(low), data.wrap(high)

    def components(self, y: ArrayLike, steps: int, exog: ArrayLike | None = None) -> dict[str, Array]:
        """The level and each effect, over the history `y` and the `steps` of its `forecast`.

        Returns
        -------
        dict of arrays of shape (T + steps,)
            "level", a "season P" for each period P, "dates" if any have an effect, and "input NAME" for each
            input. They are in the units of y. In the steps ahead, they add up to the forecast. In the
            history, they leave the noise and the outliers.
        """
        _, analysis, bounds = self._analyse(y, steps, exog)
        forecast = self._blend.forecast(analysis, steps, bounds)
        return components_of(self._blend, analysis, forecast, self._input_names)

    @property
    def periods_(self) -> tuple[float, ...]:
        check_is_fitted(self, "backtest_")
        return tuple(season.period for season in self._blend.decomposition.seasons)

    @property
    def outliers_(self) -> Array:
        check_is_fitted(self, "backtest_")
        return self._blend.outliers

    @property
    def _input_names(self) -> Sequence[Any]:
        """The names of the inputs, or else their positions."""
        return self._names or range(self._n_inputs)

    def _regress(self, data: SeriesData) -> Training:
        """The regression of the training series, with the periods and the inputs that the settings allow."""
        suggested = [] if data.clock is None else data.clock.periods
        periods = suggested if _is_auto(self.period) else _checked_periods(self.period)

        delays = None
        if not _is_auto(self.exog_lags):
            exog_lags: Any = self.exog_lags
            names = data.exog_names or range(data.values.shape[1] - 1)
            delays = input_delays(exog_lags, self.horizon, names, len(data.values))
            if delays:
                self._check_length(data.values[:, 0], max(chain(*delays)))
        whole_as_int = [int(period) if period % 1 == 0 else period for period in periods]
        return Training(data.values, _calendar(data), whole_as_int, _is_auto(self.period), delays)

    def _check_length(self, y: Array, reach: int) -> None:
        is_automatic = _is_auto(self.lags) and self.regressor is None
        min_rows = _MIN_VALUES - 1 if is_automatic else _MIN_ROWS_BY_HAND
        if np.sum(~np.isnan(y[reach:])) < min_rows:
            raise ValueError(
                f"y is too short: it has {len(y)} values, and lags that reach {reach} steps back "
                f"need at least {reach + min_rows}, not counting later missing values."
            )

    def _forms(self, layout: Layout) -> list[LagModel]:
        """The lag models that the settings allow: on changes, on levels, or both."""
        for name, value in ("changes", self.changes), ("linear", self.linear):
            if not _is_auto(value) and not isinstance(value, bool | np.bool_):
                raise ValueError(f'{name} must be "auto", True or False, not {value!r}.')
        has_own_lags = len(layout.own) > 0
        if _is_auto(self.changes):
            forms = [True, False] if has_own_lags else [False]
        elif self.changes and not has_own_lags:
            raise ValueError("changes=True needs at least one lag of y to measure changes from.")
        else:
            forms = [bool(self.changes)]

        regressor = None
        learns_features = True
        if self.regressor is not None:
            regressor = clone(self.regressor)
            learns_features = isinstance(regressor, TTRegressor) and _is_auto(regressor.features)
            for part in (regressor, *regressor.get_params().values()):
                if isinstance(part, TTRegressor):  # It holds out its last rows, also within a pipeline.
                    part.set_params(shuffle=False)
        linear = learns_features if _is_auto(self.linear) else bool(self.linear)
        return [LagModel(layout, changes, linear, regressor) for changes in forms]

    def _bounds(self, values: Array, never_negative: bool) -> Array:
        """The lower and the upper limit that hold after each time, (2, T)."""
        if _is_auto(self.bounds):
            is_nonnegative = never_negative & ~np.logical_or.accumulate(values[:, 0] < 0)
            return np.array([np.where(is_nonnegative, 0, -HUGE), np.full(len(values), HUGE)])
        if np.asarray(self.bounds).shape == (2,):
            pair = np.array(self.bounds, dtype=float)
            pair = np.where(np.isnan(pair), [-HUGE, HUGE], pair).clip(-HUGE, HUGE)
            if pair[0] <= pair[1]:
                return np.broadcast_to(pair[:, None], (2, len(values)))
        raise ValueError(f'bounds must be "auto" or a pair (low, high) in order, not {self.bounds!r}.')

    def _restore(
        self, blend: Blend, n_inputs: int, names: Any, clock: Clock | None, never_negative: bool
    ) -> Self:
        """Take on a fitted state."""
        self._blend = blend
        self._n_inputs = n_inputs
        self._names = names
        self._clock = clock
        self._never_negative = never_negative

        self.backtest_ = blend.backtest
        self.changes_ = blend.changes
        seasons = blend.decomposition.seasons
        self.period_ = round(max(seasons, key=lambda season: season.strength).period) if seasons else 1
        regressors = [*blend.regressors(), (None, 0.0)]
        self.regressor_, self.regressor_weight_ = max(regressors, key=lambda pair: pair[1])
        return self

    def _read(self, y: Any, exog: Any, steps: int) -> SeriesData:
        """Read a history and its inputs, which must be like those of the fit."""
        check_is_fitted(self, "backtest_")
        data = read_series(y, exog, steps, self._clock)
        n_inputs = data.values.shape[1] - 1
        if n_inputs != self._n_inputs:
            raise ValueError(f"The fit had {self._n_inputs} columns of exog, and this call has {n_inputs}.")
        if data.exog_names and self._names:
            data.values[:, 1:] = data.values[:, 1:][:, match_names(self._names, data.exog_names, "exog")]
        if data.dates is None and len(self._blend.decomposition.date_rules) > 0:
            warn("y has no dates, so the effects of dates that the fit found are left out.")
        return data

    def _analyse(self, y: Any, steps: int, exog: Any) -> tuple[SeriesData, Analysis, Array]:
        """A history that is to be continued by `steps`, its analysis, and the bounds of its forecast."""
        check_integer("steps", steps)
        check_is_fitted(self, "backtest_")
        layout = self._blend.layout
        require_memory((_BYTES_PER_STEP + 16 * len(layout.delays)) * steps, f"A forecast of {steps:,} steps")
        data = self._read(y, exog, steps)
        layout.check_history(data.values, len(data.values) - steps, self._input_names)
        analysis = self._blend.analyse(data.values, _calendar(data))

        outliers = analysis.breaks.outliers
        was_reported_by_fit = np.isin(outliers + analysis.covariates.times[0], self._blend.outliers)
        _report_outliers(data, outliers[~was_reported_by_fit])
        return data, analysis, self._bounds(data.values, self._never_negative)[:, -1]


def _is_auto(setting: object) -> bool:
    return isinstance(setting, str) and setting == "auto"


def _checked_periods(setting: Any) -> list[float]:
    """The periods that the setting `period` names, without 1."""
    periods = list(setting) if isinstance(setting, Iterable) else [setting]
    for period in periods:
        is_number = isinstance(period, Real) and not isinstance(period, bool)
        if not is_number or not (period == 1 or 2 <= period < np.inf):
            raise ValueError(
                f'period must be "auto", 1 for none, or one or more numbers of at least 2, not {setting!r}.'
            )
    return sorted({float(period) for period in periods} - {1})


def _calendar(data: SeriesData) -> Calendar:
    if data.dates is None or data.clock is None:
        return Calendar()
    days = data.dates.astype("datetime64[D]") if data.clock.resolves_days else None
    return Calendar(data.clock.ticks(data.dates), days)


def _report_outliers(data: SeriesData, rows: Array) -> None:
    if len(rows) > 0:
        warn(
            f"y has outliers at {listed(data.labels(rows))}, which count as missing. If they are events that "
            "may recur, mark them with an input."
        )
