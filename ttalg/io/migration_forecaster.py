"""Conversion of a pickled forecaster of release 0.1.0.

That release had one lag model, and sometimes a second one for single steps, but no baseline and no backtest.
The converted forecaster is a `Blend`, or weighted mean of forecasts, that gives one of those models the full
weight at each horizon. These are the old attributes that are read, besides the hyperparameters::

    _dynamics    the lag model; only a fitted forecaster has it
    _layout      the `Layout` of that model: which lags of which series it reads
    _runner      None, or the (dynamics, layout) of a one-step model for the horizons beyond the first model's
    _clock       None, or the type and the step of the training series' index
    _n_inputs    the number of exogenous inputs
    _names       their names, or None

An old `Dynamics` predicts ``line(inputs) + weight * regressor(inputs)``, where `line` is linear. If `changes`
is true, that is the change from the latest value, and otherwise the value itself. `floor` and `ceiling` are
the limits at which the training series saturated, and are infinite if it did not.
"""

from collections import namedtuple
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ttalg.data.timeline import Clock
from ttalg.forecast.backtest import Backtest
from ttalg.forecast.decomposition.components import Decomposition
from ttalg.forecast.forecaster import TTForecaster
from ttalg.forecast.lag_model import LagModel
from ttalg.forecast.lags import Layout
from ttalg.forecast.phase import Anchor
from ttalg.forecast.smoothers import Smoother
from ttalg.io.legacy import MigratedBlend, scale_regressor

# The step of an old index is converted by generating an index with that step. The start is arbitrary, but
# lies in the middle of a month, so that no short month clips a step of whole months.
_SAMPLE_START = "1980-01-15"
_N_SAMPLE_TIMES = 30  # The length of that index.


class _OldClock(NamedTuple):
    """How the index advanced in release 0.1.0. Its pickles call this class Clock."""

    kind: str  # "number", or the name of the pandas class of the index.
    step: Any  # A number, a pandas frequency, or "trading day".


# Stand-ins for the private classes of release 0.1.0, by their names in a pickle.
PRIVATE_CLASSES = {
    "Clock": _OldClock,
    "Dynamics": SimpleNamespace,
    "Layout": Layout,
    "Line": namedtuple("Line", "slopes intercept"),
}


def convert_state(state: dict[str, Any]) -> dict[str, Any]:
    """The current attributes of a forecaster with this old `state`, whether or not it was fitted."""
    hyperparameters = {name: state[name] for name in TTForecaster().get_params() if name in state}
    forecaster = TTForecaster(**hyperparameters)
    is_fitted = "_dynamics" in state
    if not is_fitted:
        return dict(vars(forecaster))

    # Release 0.1.0 clipped its predictions to the limits at which the training series saturated.
    dynamics = state["_dynamics"]
    if np.isfinite([dynamics.floor, dynamics.ceiling]).any():
        forecaster.bounds = (float(dynamics.floor), float(dynamics.ceiling))

    names = None if state["_names"] is None else tuple(map(str, state["_names"]))
    clock = None if state["_clock"] is None else _convert_clock(state["_clock"])
    blend = _convert_blend(state)
    forecaster._restore(blend, n_inputs=state["_n_inputs"], names=names, clock=clock, never_negative=False)
    return dict(vars(forecaster))


def _convert_blend(state: dict[str, Any]) -> MigratedBlend:
    """The blend of the old forecaster's one or two lag models."""
    dynamics = state["_dynamics"]
    layout = state["_layout"]
    models = {"migrated": _convert_lag_model(dynamics, layout)}
    if state["_runner"] is not None:
        one_step_dynamics, one_step_layout = state["_runner"]
        models["single steps"] = _convert_lag_model(one_step_dynamics, one_step_layout)

    # The weights have a row for the baseline and for each model. They have a column for each horizon that the
    # first model predicts directly, and a last column for all later horizons, which the last model predicts.
    weights = np.zeros((1 + len(models), layout.lead + 1))
    weights[1, :-1] = 1
    weights[-1, -1] = 1
    unknown_errors = np.full(weights.shape, np.nan)
    return MigratedBlend(
        layout=layout,
        decomposition=Decomposition(),
        anchor=Anchor(),
        models=(Smoother(), *models.values()),  # The baseline is a placeholder, whose weight is 0.
        online_models=None,
        changes=dynamics.changes,
        backtest=Backtest(names=("baseline", *models), errors=unknown_errors, weights=weights),
        errors=None,
        limits=None,
        outliers=np.zeros(0, int),
    )


def _convert_lag_model(dynamics: Any, layout: Layout) -> LagModel:
    """The lag model of an old `Dynamics` object: a linear model plus a weighted regressor."""
    return LagModel(
        layout=layout,
        changes=dynamics.changes,
        linear=True,
        regressor=scale_regressor(dynamics.regressor, dynamics.weight),
        slopes=dynamics.line.slopes,
        intercept=dynamics.line.intercept,
    )


def _convert_clock(old: _OldClock) -> Clock | None:
    """The current `Clock`, which is the rule by which an index advances from one row to the next."""
    import pandas as pd

    if old.kind == "number":
        return Clock(step=float(old.step), rule="numbers")
    freq = "B" if old.step == "trading day" else old.step  # "B" is pandas' name for business days.
    if old.kind == "TimedeltaIndex":
        index = pd.timedelta_range(0, periods=_N_SAMPLE_TIMES, freq=freq)
    elif old.kind == "PeriodIndex":
        index = pd.period_range(_SAMPLE_START, periods=_N_SAMPLE_TIMES, freq=freq)
    else:
        index = pd.date_range(_SAMPLE_START, periods=_N_SAMPLE_TIMES, freq=freq)
    series = pd.Series(0, index=index)  # Only its index is read.
    argument_name = "y"  # What an error message would call the series.
    return Clock.of(series, argument_name)
