"""An axis that shows one column of a table: the values in view, the ticks, and a rug of the data."""

from typing import Any

import numpy as np

from ttalg._util.extras import import_extra
from ttalg._util.types import Array
from ttalg.explain.context import ExplanationContext
from ttalg.plot.labels import abbreviate_distinctly, wrap

MAX_DISCRETE_VALUES = 28
"""The number of values whose labels or dots fit side by side along an axis."""

_MAX_TICKED_NUMBERS = 3
"""A numeric column with at most this many values gets a tick at each."""

_RUG_QUANTILES = 300
"""A rug marks about this many quantiles. The axis ends at the outermost ones, which excludes outliers."""

_AXIS_LENGTH_POINTS = 190
"""The length of an axis that its tick labels may fill, in typographic points."""

_AXIS_LENGTH_CHARACTERS = 32
"""Characters that fit on one horizontal line below a panel."""


def displayed_grid(context: ExplanationContext, column: int, grid: Array) -> tuple[Array, Array]:
    """The decoded values of a column that are drawn, and the fraction of the rows that has each value.

    The values are the most frequent categories, or the `grid` of a numeric column without its outliers.
    """
    field = context.schema.fields[column]
    values = _sorted_values(context, column)
    counts = np.searchsorted(values, grid, side="right") - np.searchsorted(values, grid, side="left")

    shown = np.arange(len(grid))
    if field.kind == "category":
        most_frequent = np.argsort(-counts, kind="stable")[:MAX_DISCRETE_VALUES]
        shown = np.sort(most_frequent)
    elif len(grid) > MAX_DISCRETE_VALUES and context.quadrature_weights is None:
        inliers = _trim_outliers(values)
        low = inliers[0]
        high = inliers[-1]
        if low < high:
            shown = shown[(low <= grid) & (grid <= high)]
    return field.decode(grid[shown]), counts[shown] / len(context.column_values)


def is_categorical(grid: Array) -> bool:
    """Whether decoded values are categories, and not numbers, dates or durations."""
    return bool(grid.dtype == object)


def set_up_axis(axis: Any, name: str, grid: Array) -> Array:
    """Set the label and the ticks of a Matplotlib `Axis`, and return the coordinates of the `grid` on it."""
    is_date = grid.dtype.kind == "M"
    is_duration = grid.dtype.kind == "m"
    axis.set_label_text(wrap(f"{name} (seconds)" if is_duration else name))
    if is_categorical(grid):
        _set_category_ticks(axis, grid)
        return np.arange(len(grid))

    coordinates = _to_coordinates(grid)
    if is_date:
        dates = import_extra("matplotlib.dates", "plot")
        # With minticks=3, the locator finds no valid tick interval for some date ranges.
        locator = dates.AutoDateLocator(maxticks=6, minticks=2)
        axis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
    elif len(grid) <= _MAX_TICKED_NUMBERS:
        axis.set_ticks(coordinates)
    else:
        axis.get_major_locator().set_params(nbins=5)
    return coordinates


def draw_rug(axis: Any, context: ExplanationContext, column: int) -> None:
    """Mark quantiles of a column along a Matplotlib `Axis`, unless it is categorical or there is no table."""
    field = context.schema.fields[column]
    if context.quadrature_weights is not None or field.kind == "category":
        return
    values = _sorted_values(context, column)
    stride = len(values) // _RUG_QUANTILES + 1
    marks = _to_coordinates(field.decode(_trim_outliers(values)[::stride]))

    ax = axis.axes
    style = {"color": "black", "alpha": 0.25, "linewidth": 0.7}
    if axis.axis_name == "x":
        ax.vlines(marks, 0, 0.04, transform=ax.get_xaxis_transform(), **style)
    else:
        ax.hlines(marks, 0, 0.03, transform=ax.get_yaxis_transform(), **style)


def _set_category_ticks(axis: Any, categories: Array) -> None:
    """Put a labelled tick at 0, 1, ... for each category. The labels shrink and rotate until they fit."""
    labels = abbreviate_distinctly(categories, max_length=20)
    style: dict[str, Any] = {"fontsize": min(9, _AXIS_LENGTH_POINTS / max(len(labels), 1))}
    longest = max((len(label) for label in labels), default=0)
    if axis.axis_name == "x" and len(labels) * longest > _AXIS_LENGTH_CHARACTERS:
        has_room_to_slant = 2 * len(labels) <= MAX_DISCRETE_VALUES
        rotation = 40 if has_room_to_slant else 90
        style.update(rotation=rotation, ha="right", va="center", rotation_mode="anchor")
    axis.set_ticks(np.arange(len(labels)), labels, **style)


def _sorted_values(context: ExplanationContext, column: int) -> Array:
    """The encoded values of a column in ascending order, without NaN."""
    values = context.column_values[:, column].astype(float)
    return np.sort(values[~np.isnan(values)])


def _trim_outliers(sorted_values: Array) -> Array:
    """Drop the values beyond the outermost quantiles of the rug."""
    n_trimmed = len(sorted_values) // _RUG_QUANTILES
    return sorted_values[n_trimmed : len(sorted_values) - n_trimmed]


def _to_coordinates(values: Array) -> Array:
    """Convert numbers, dates or durations to coordinates on an axis."""
    if values.dtype.kind == "M":
        return np.asarray(import_extra("matplotlib.dates", "plot").date2num(values))
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "s")
    return values
