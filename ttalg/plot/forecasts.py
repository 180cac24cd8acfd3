"""A plot of a forecast and its prediction interval."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ttalg._util.extras import import_extra
from ttalg._util.types import Array
from ttalg.data.field import read_numbers
from ttalg.data.series import with_time_index
from ttalg.data.timeline import read_time_index
from ttalg.plot.axes import new_axes
from ttalg.plot.labels import abbreviate_distinctly

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Heights in inches.
_MAIN_HEIGHT = 3.2
_COMPONENT_HEIGHT = 1.1

_MIN_LEVEL_RANGE = 0.25  # The range of the level's panel, as a fraction of that of the series.
_HISTORY_STYLE: dict[str, Any] = {"color": "0.35", "linewidth": 1}


def forecast(
    forecaster: Any,
    y: ArrayLike,
    steps: int,
    exog: ArrayLike | None = None,
    coverage: float = 0.9,
    ax: "Axes | None" = None,
    *,
    components: bool = False,
) -> "Axes":
    """Plot a series, its forecast, and the prediction interval.

    Parameters
    ----------
    forecaster : TTForecaster
        A fitted forecaster.
    y : (T,) array_like
        The history. The index of a pandas Series, or the time column of a table, provides the time axis.
    steps : int
        The horizon: the number of future values.
    exog : table, optional
        The exogenous inputs, as in `TTForecaster.forecast_interval`.
    coverage : float, default 0.9
        The nominal coverage of the interval.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.
    components : bool, default False
        Whether to add a panel below for the level, each season, the dates and each input, as
        `TTForecaster.components` gives them. The panels share the space of `ax`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the series and its forecast.

    Examples
    --------
    >>> y = 50 + 10 * np.sin(np.arange(48) * np.pi / 6) + np.random.default_rng(0).normal(size=48)
    >>> ax = ttalg.plot.forecast(ttalg.TTForecaster().fit(y), y, steps=12)
    """
    y = with_time_index(y)
    predicted = forecaster.forecast(y, steps, exog)
    lower, upper = forecaster.forecast_interval(y, steps, exog, coverage)
    parts = forecaster.components(y, steps, exog) if components else {}
    single_column = read_numbers(y, "y")[0]
    history = single_column[:, 0]
    past_times, future_times = _time_coordinates(y, predicted, len(history))

    if ax is None:
        ax = new_axes(width=7, height=_MAIN_HEIGHT + _COMPONENT_HEIGHT * len(parts))
    # A single point has no line and no area, so it needs a marker, and its interval needs an outline.
    is_single_point = steps == 1
    ax.plot(past_times, history, label="history", **_HISTORY_STYLE)
    (line,) = ax.plot(
        future_times, np.asarray(predicted), marker="." if is_single_point else None, label="forecast"
    )
    ax.fill_between(
        future_times,
        np.asarray(lower),
        np.asarray(upper),
        label=f"{100 * coverage:g}% interval",
        color=line.get_color(),
        alpha=0.2,
        linewidth=8 if is_single_point else 0,
    )
    if past_times.dtype.kind == "M":
        _set_date_ticks(ax, past_times.tz)
    series_name = getattr(predicted, "name", None)
    if series_name is not None:
        ax.set_ylabel(str(series_name), parse_math=False)
    ax.legend(frameon=False, fontsize="small")
    if parts:
        _draw_components(ax, parts, past_times, future_times, line.get_color())
    return ax


def _set_date_ticks(ax: "Axes", zone: Any) -> None:
    """Label the time axis concisely, since full dates overlap."""
    dates = import_extra("matplotlib.dates", "plot")
    locator = dates.AutoDateLocator(zone)
    ax.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator, zone))


def _draw_components(
    ax: "Axes", parts: dict[str, Array], past_times: Any, future_times: Any, color: Any
) -> None:
    """Shrink `ax`, and draw each component in a panel below it."""
    cell = ax.get_subplotspec()
    if cell is None:
        raise ValueError(
            "components=True needs axes that belong to a grid, such as those of pyplot.subplots."
        )
    heights = [_MAIN_HEIGHT] + [_COMPONENT_HEIGHT] * len(parts)
    grid = cell.subgridspec(len(heights), 1, height_ratios=heights)
    ax.set_subplotspec(grid[0])

    above = ax
    for row, (label, values) in enumerate(zip(abbreviate_distinctly(parts), parts.values()), start=1):
        above.tick_params(labelbottom=False)
        panel = ax.figure.add_subplot(grid[row], sharex=ax)
        past, future = np.split(values, [len(past_times)])
        panel.plot(past_times, past, **_HISTORY_STYLE)
        panel.plot(future_times, future, color=color, linewidth=1, marker="." if len(future) == 1 else None)
        panel.set_title(label, loc="left", fontsize="small", pad=2)
        if row == 1:  # On a scale of its own, a steady level would look erratic.
            low, high = panel.get_ylim()
            margin = max(_MIN_LEVEL_RANGE * np.ptp(ax.get_ylim()) - (high - low), 0) / 2
            panel.set_ylim(low - margin, high + margin)
        above = panel


def _time_coordinates(y: ArrayLike, predicted: Any, history_length: int) -> tuple[Any, Any]:
    """The horizontal coordinates of the history and of the forecast: their times, or else their positions."""
    if not hasattr(predicted, "index"):
        return np.arange(history_length), history_length + np.arange(len(predicted))
    past = read_time_index(y, "y")
    future = read_time_index(predicted, "y")
    if past.dtype.kind == "m":  # Matplotlib has no axis for durations.
        return past.total_seconds(), future.total_seconds()
    return past, future
