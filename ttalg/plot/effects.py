"""Plots of the main effects and the pair interactions of a fitted model."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ttalg import explain
from ttalg._util.extras import import_extra
from ttalg._util.types import Array
from ttalg.explain.context import ExplanationContext
from ttalg.linalg import svd
from ttalg.plot.axes import new_axes
from ttalg.plot.column_axis import MAX_DISCRETE_VALUES, displayed_grid, draw_rug, is_categorical, set_up_axis
from ttalg.plot.labels import abbreviate_distinctly, escape_math

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PANELS_PER_ROW = 3

# The size of a panel in inches, without the labels below it.
_PANEL_WIDTH = 3.8
_PANEL_HEIGHT = 2.7

# The area of a dot in square points grows linearly with the fraction of the rows that it represents.
_MIN_DOT_AREA = 4
_DOT_AREA_RANGE = 250


def main_effects(
    regressor: Any,
    X: Any = None,
    columns: Sequence[int | str] | None = None,
    most: int = 6,
    *,
    target: Any = None,
) -> "Figure":
    """Plot the main effects of some columns, each in a panel of a new figure.

    A rug along the axis, or the areas of the dots, show the distribution of a column in `X`. A few outliers
    are omitted. Categories are sorted by their effect, and of very many only the most frequent are drawn.

    Parameters
    ----------
    regressor : estimator or model
        A fitted `TTRegressor` or `TTClassifier`, its ``model_``, or a pipeline that ends in one.
    X : table of shape (M, N), optional
        The distribution of each column. By default it is uniform on the domain of the column's basis.
    columns : sequence of int or str, optional
        The positions or the names of the columns. By default, those with the largest first-order Sobol
        indices, in descending order.
    most : int, default 6
        The maximum number of panels, if `columns` is not given.
    target : class label or int, optional
        The class to explain, or the position of one of several regression targets.

    Returns
    -------
    matplotlib.figure.Figure
        The new figure.

    Raises
    ------
    ValueError
        If `columns` is empty, or has an unknown column.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(-1, 1, (200, 3))
    >>> reg = ttalg.TTRegressor().fit(X, X[:, 0] + X[:, 1] ** 2)
    >>> figure = ttalg.plot.main_effects(reg, X, [0, 1])
    """
    context = ExplanationContext.of(regressor, X, target)
    if columns is None:
        largest_first = np.argsort(-explain.sobol(context).first_order, kind="stable").tolist()
        columns = [column for column in largest_first if column in context.column_of_mode][:most]
    if len(columns) == 0:
        raise ValueError("main_effects needs at least one column.")

    n_rows = math.ceil(len(columns) / _PANELS_PER_ROW)
    row_length = min(len(columns), _PANELS_PER_ROW)
    pyplot = import_extra("matplotlib.pyplot", "plot")
    figure: Figure = pyplot.figure(
        figsize=(_PANEL_WIDTH * row_length, _PANEL_HEIGHT * n_rows), layout="constrained"
    )
    axes = figure.subplots(n_rows, row_length, sharey=True, squeeze=False)
    for ax, column in zip(axes.flat, columns):
        class_artists = _draw_main_effect(ax, context, context.position(column))
        ax.axhline(0, color="0.7", linewidth=0.8, zorder=0)

    # The figure grows by the height of the tick labels, so that rotated labels do not shrink the panels.
    label_heights = [max(ax.xaxis.get_tightbbox().height for ax in row) / figure.dpi for row in axes]
    figure.set_figheight(_PANEL_HEIGHT * n_rows + sum(label_heights))
    for unused_ax in axes.flat[len(columns) :]:
        unused_ax.remove()
    if context.is_multiclass:
        class_labels = abbreviate_distinctly(context.classes)
        figure.legend(class_artists, class_labels, loc="outside right upper", frameon=False)
    figure.supylabel(escape_math(f"effect on the {context.scale}"), fontsize="medium")
    return figure


def pair_effect(
    regressor: Any,
    X: Any = None,
    first: int | str = 0,
    second: int | str = 1,
    ax: "Axes | None" = None,
    *,
    target: Any = None,
) -> "Axes":
    """Plot the interaction of two columns as a heat map: their joint effect minus their main effects.

    Categories are sorted by the leading singular vector of the interaction, so similar ones are adjacent.

    Parameters
    ----------
    regressor : estimator or model
        A fitted `TTRegressor` or `TTClassifier`, its ``model_``, or a pipeline that ends in one.
    X : table of shape (M, N), optional
        The distribution of each column. By default it is uniform on the domain of the column's basis.
    first, second : int or str, default 0 and 1
        The positions or the names of the columns on the horizontal and the vertical axis.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.
    target : class label or int, optional
        The class to explain, or the position of one of several regression targets.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot.

    Raises
    ------
    ValueError
        If a column does not exist or has no value that the model knows, or there are more than two classes
        and no `target`.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(-1, 1, (200, 3))
    >>> reg = ttalg.TTRegressor().fit(X, X[:, 0] + X[:, 1] * X[:, 2])
    >>> ax = ttalg.plot.pair_effect(reg, X, 1, 2)
    """
    context = ExplanationContext.of(regressor, X, target)
    context.require_one_model()
    x_column = context.position(first)
    y_column = context.position(second)
    grids = (_nonempty_grid(context, x_column), _nonempty_grid(context, y_column))
    result = explain.pair_effect(context, first=x_column, second=y_column, values=grids)
    x_name, y_name = result.names
    x_grid, y_grid = result.grids

    left_vectors, _, right_vectors = svd(result.effect)
    x_order = _display_order(x_grid, category_scores=left_vectors[:, 0])
    y_order = _display_order(y_grid, category_scores=right_vectors[0])
    interaction = result.effect[np.ix_(x_order, y_order)]

    if ax is None:
        ax = new_axes(width=6.5, height=5)
    x = set_up_axis(ax.xaxis, x_name, x_grid[x_order])
    y = set_up_axis(ax.yaxis, y_name, y_grid[y_order])
    limit = np.abs(interaction).max()
    if limit == 0:
        limit = 1.0
    mesh = ax.pcolormesh(x, y, interaction.T, shading="nearest", cmap="RdBu_r", vmin=-limit, vmax=limit)
    ax.figure.colorbar(mesh, ax=ax, label=escape_math(f"interaction in the {context.scale}"))
    draw_rug(ax.xaxis, context, x_column)
    draw_rug(ax.yaxis, context, y_column)
    return ax


def _draw_main_effect(ax: "Axes", context: ExplanationContext, column: int) -> list[Any]:
    """Draw the main effect of one column, and return an artist for each class, for the legend."""
    grid, fractions = displayed_grid(context, column, context.curve_grid(column))
    effects = explain.main_effect(context, column=column, values=grid).effect
    effects = effects.reshape(len(grid), len(context.models))
    order = _display_order(grid, category_scores=effects[:, -1])
    effects = effects[order]
    x = set_up_axis(ax.xaxis, context.names[column], grid[order])

    if is_categorical(grid):
        _draw_stems(ax, x, effects)
        n_categories = len(context.grid(column))
        if n_categories > len(grid):
            ax.set_title(f"the {len(grid)} most frequent of {n_categories:,}", fontsize="small")
    else:
        curves = ax.plot(x, effects)
        if len(grid) > MAX_DISCRETE_VALUES:
            draw_rug(ax.xaxis, context, column)
            return list(curves)
    areas = _MIN_DOT_AREA + _DOT_AREA_RANGE * fractions[order]
    return [ax.scatter(x, class_effect, s=areas, linewidths=0) for class_effect in effects.T]


def _draw_stems(ax: "Axes", x: Array, effects: Array) -> None:
    """For each category, draw a vertical line that spans zero and the effects of all classes."""
    bottoms = effects.min(axis=1, initial=0)
    tops = effects.max(axis=1, initial=0)
    ax.vlines(x, bottoms, tops, colors="0.8", zorder=0)
    ax.set_xlim(-0.7, len(x) - 0.3)


def _display_order(grid: Array, category_scores: Array) -> Array:
    """The permutation that sorts categories by their scores. Other values keep their ascending order."""
    if is_categorical(grid):
        return np.argsort(category_scores, kind="stable")
    return np.arange(len(grid))


def _nonempty_grid(context: ExplanationContext, column: int) -> Array:
    """The values of a column that are drawn. A heat map needs at least one."""
    grid, _ = displayed_grid(context, column, context.grid(column))
    if len(grid) == 0:
        name = context.names[column]
        raise ValueError(f"Column {name!r} has no value that the model knows, so it has no effect.")
    return grid
