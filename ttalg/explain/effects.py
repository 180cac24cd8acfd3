"""Main effects and pair interactions: the first terms of the functional ANOVA decomposition.

For independent columns, the terms are::

    main effect     fₙ(xₙ)      = E[f | xₙ] - E[f]
    interaction     fₘₙ(xₘ, xₙ) = E[f | xₘ, xₙ] - fₘ(xₘ) - fₙ(xₙ) - E[f]

A train is linear in the features φ of each column. So averaging over a column replaces its φ by E[φ], and
using φ - E[φ] for the remaining columns subtracts the terms of lower order.

Source: Sobol', "Global sensitivity indices for nonlinear mathematical models and their Monte Carlo
estimates", Math. Comput. Simulation 55 (2001).
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ttalg._util.types import Array
from ttalg.data.containers.table import on_host
from ttalg.explain.context import ExplanationContext
from ttalg.model.interfaces import encode
from ttalg.model.tt_model import TTModel


class Effect(NamedTuple):
    """The dependence of the predictions on one or two columns, on a grid with an axis for each column.

    For more than two classes and no `target`, `average` and `effect` have a last axis over the classes.

    Attributes
    ----------
    names : tuple of str
        The names of the columns.
    grids : tuple of arrays
        The values of each column: numbers, dates or categories.
    average : array
        The prediction, averaged over all other columns.
    effect : array
        For one column, `average` minus its mean. For two, `average` minus its mean and both main effects.
    """

    names: tuple[str, ...]
    grids: tuple[Array, ...]
    average: Array
    effect: Array


def main_effect(
    regressor: Any,
    X: Any = None,
    column: int | str = 0,
    values: ArrayLike | None = None,
    *,
    target: Any = None,
) -> Effect:
    """Compute the effect of one column on the prediction, averaged over all other columns.

    Parameters
    ----------
    regressor : estimator or model
        A fitted `TTRegressor` or `TTClassifier`, its ``model_``, or a pipeline that ends in one.
    X : table of shape (M, N), optional
        The distribution of each column. By default it is uniform on the domain of the column's basis.
    column : int or str, default 0
        The position or the name of the column.
    values : array_like, optional
        The values of the column at which to evaluate the effect. By default, a grid over its values in `X`.
    target : class label or int, optional
        The class to explain, or the position of one of several regression targets.

    Returns
    -------
    Effect
        Its arrays have one entry for each of `values`.

    Raises
    ------
    ValueError
        If there is no such column, or a pipeline drops it.

    Examples
    --------
    >>> X = np.array([[a, b] for a in (0, 1, 2) for b in (0, 1)])
    >>> reg = ttalg.TTRegressor(ttalg.features.Legendre(2), 2, 0.0).fit(X, X[:, 0] * X[:, 1])
    >>> ttalg.explain.main_effect(reg, X, 0, [0, 2]).effect.round(3)
    array([-0.5,  0.5])
    """
    return _effect(ExplanationContext.of(regressor, X, target), [column], [values])


def pair_effect(
    regressor: Any,
    X: Any = None,
    first: int | str = 0,
    second: int | str = 1,
    values: tuple[ArrayLike | None, ArrayLike | None] = (None, None),
    *,
    target: Any = None,
) -> Effect:
    """Compute the joint effect and the interaction of two columns, averaged over all other columns.

    Parameters
    ----------
    regressor : estimator or model
        A fitted `TTRegressor` or `TTClassifier`, its ``model_``, or a pipeline that ends in one.
    X : table of shape (M, N), optional
        The distribution of each column. By default it is uniform on the domain of the column's basis.
    first, second : int or str, default 0 and 1
        The positions or the names of the columns.
    values : pair of array_like or None, default (None, None)
        The values of each column at which to evaluate the effect. None gives a grid over its values in `X`.
    target : class label or int, optional
        The class to explain, or the position of one of several regression targets.

    Returns
    -------
    Effect
        Its arrays have `first` along axis 0, and `second` along axis 1.

    Raises
    ------
    ValueError
        If a column does not exist, is given twice, or is dropped by a pipeline.

    Examples
    --------
    >>> X = np.array([[a, b] for a in (0, 1) for b in (0, 1)])
    >>> reg = ttalg.TTRegressor(ttalg.features.Legendre(2), 2, 0.0).fit(X, X[:, 0] * X[:, 1])
    >>> ttalg.explain.pair_effect(reg, X, 0, 1).effect.round(3)
    array([[ 0.25, -0.25],
           [-0.25,  0.25]])
    """
    return _effect(ExplanationContext.of(regressor, X, target), [first, second], values)


def _effect(
    context: ExplanationContext, columns: Sequence[int | str], values: Sequence[ArrayLike | None]
) -> Effect:
    """The effect of one or two columns, each at its `values` or on its default grid."""
    positions = [context.position(column) for column in columns]
    names = tuple(context.names[position] for position in positions)
    if len(set(positions)) < len(positions):
        raise ValueError(f"A pair effect needs two different columns, not {names[0]!r} twice.")

    grids = []
    points_by_mode = {}
    for column, name, requested in zip(positions, names, values):
        if column not in context.column_of_mode:
            raise ValueError(f"The pipeline drops the column {name!r}, so it has no effect.")
        grid, encoded_grid = _evaluation_grid(context, column, requested, is_curve=len(positions) == 1)
        mode = context.column_of_mode.index(column)
        grids.append(grid)
        points_by_mode[mode] = _preprocess_grid(context, mode, encoded_grid)

    average, effect = context.stack_over_classes(
        lambda model: _average_and_effect(model, context.feature_means(model), points_by_mode)
    )
    return Effect(names, tuple(grids), average, effect)


def _evaluation_grid(
    context: ExplanationContext, column: int, requested: ArrayLike | None, is_curve: bool
) -> tuple[Array, Array]:
    """The `requested` values of a column or its default grid, both decoded and encoded."""
    field = context.schema.fields[column]
    if requested is None:
        encoded = context.curve_grid(column) if is_curve else context.grid(column)
        return field.decode(encoded), encoded
    dtype = object if field.kind == "category" else None
    grid = np.array(on_host(requested), dtype=dtype).ravel()
    return grid, context.encode_cells(column, grid)


def _preprocess_grid(context: ExplanationContext, mode: int, encoded_grid: Array) -> Array:
    """The values of a mode at these values of its column."""
    if len(encoded_grid) == 0:  # Transformers reject an empty table.
        return encoded_grid
    # Transformers need complete rows. The other columns do not affect the mode, so any row can fill them.
    rows = np.repeat(context.column_values[:1].astype(float), len(encoded_grid), axis=0)
    rows[:, context.column_of_mode[mode]] = encoded_grid
    return context.to_mode_values(rows)[:, mode]


def _average_and_effect(
    model: TTModel, feature_means: list[Array], points_by_mode: dict[int, Array]
) -> tuple[Array, Array]:
    """`Effect.average` and `Effect.effect` of one train, with their axes in the order of `points_by_mode`."""
    # Average out the other modes. That leaves a weight tensor with an axis for each selected mode.
    weights = np.ones(1)
    for mode, core in enumerate(model.weights.cores):
        factor = core if mode in points_by_mode else feature_means[mode] @ core
        weights = np.tensordot(weights, factor, 1)
    modes_in_train_order = sorted(points_by_mode)
    weights = weights[..., 0].transpose([modes_in_train_order.index(mode) for mode in points_by_mode])

    # Each product contracts the first axis, and appends an axis over the points of that mode.
    average = weights
    effect = weights
    for mode, points in points_by_mode.items():
        features = encode(model.features[mode], points, model.means[mode])
        average = np.tensordot(average, features, (0, 0))
        effect = np.tensordot(effect, features - feature_means[mode][:, None], (0, 0))
    return average + model.intercept, effect
