"""Prediction intervals from the errors of a second fit, on rows that it has not seen.

The errors are divided by a model of their scale, and their quantiles are read off, as in split conformal
prediction with normalized scores (Lei et al., Distribution-Free Predictive Inference for Regression, 2018).
"""

import math
from dataclasses import replace

import numpy as np
from scipy import optimize, special

from ttalg._util.types import Array
from ttalg.intervals.calibration_split import MIN_ROWS, CalibrationSplit, predict
from ttalg.intervals.scale_model import RARE_FRACTION, fit_scale_terms
from ttalg.intervals.support import fit_region
from ttalg.model.intervals import LOG_ODDS, MIN_INTERVAL_PARAMETERS, Intervals
from ttalg.model.summary import count_numbers
from ttalg.model.tt_model import TTModel

_TAIL_FRACTION = 0.1  # A tail is extrapolated with the slope of this outer part.
_TINY = float(np.finfo(float).tiny)


def with_intervals(model: TTModel, split: CalibrationSplit, max_parameters: float) -> TTModel:
    """The `model` with intervals, within what it leaves of `max_parameters`."""
    rows = split.rows
    is_held_out = split.is_held_out
    predictions = predict(model, rows.X)
    errors = split.errors(predictions)
    intervals = _scale_model(model, split, predictions, errors, max_parameters - model.n_parameters)

    scales = intervals.sizes(rows.X, predictions)
    standardized = _standardized(errors, scales)
    weights = rows.sqrt_weights() ** 2
    # The held-out rows set the size of the errors. The others, scaled up to match, only refine their shape.
    own_size = np.abs(_standardized(rows.y - predictions, scales)[is_held_out]) @ weights[is_held_out]
    new_size = np.abs(standardized[is_held_out]) @ weights[is_held_out]
    size_ratio = min(own_size / new_size, 1) if new_size > 0 else 1
    if size_ratio > 0:
        standardized[~is_held_out] /= size_ratio
    weights[~is_held_out] *= size_ratio**2  # The closer a fit follows its rows, the less their errors tell.

    quantiles = _quantiles(standardized[weights > 0], weights[weights > 0])
    squares = [
        np.average(standardized**2 * side, weights=weights) for side in (standardized < 0, standardized > 0)
    ]
    if intervals.zeros is not None:
        model = replace(model, domain=(0.0, model.domain[1]))
    return replace(model, intervals=replace(intervals, quantiles=quantiles, squares=np.array(squares)))


def _scale_model(
    model: TTModel, split: CalibrationSplit, predictions: Array, errors: Array, budget: float
) -> Intervals:
    """Intervals of at most `budget` numbers that have their scales, but not yet their quantiles."""
    rows = split.rows
    is_held_out = split.is_held_out
    weights = rows.sqrt_weights() ** 2
    unit = float(np.average(np.abs(errors[is_held_out]), weights=weights[is_held_out]))
    if unit == 0:
        unit = float(np.abs(errors).mean())

    zeros = _zero_probabilities(rows.y, predictions, weights)
    if MIN_INTERVAL_PARAMETERS + count_numbers(zeros) > budget:
        zeros = None
    budget -= count_numbers(zeros)
    region = fit_region(model, rows.X, (budget - MIN_INTERVAL_PARAMETERS) / 2)
    is_categorical = [field.kind == "category" for field in model.columns.fields]
    relative_errors = errors / unit if unit > 0 else errors
    terms = fit_scale_terms(rows.X, is_categorical, predictions, relative_errors, weights, is_held_out)
    while MIN_INTERVAL_PARAMETERS + count_numbers([terms, region]) - 1 > budget:
        terms.pop()
    ceiling = float(np.quantile(predictions, 1 - RARE_FRACTION)) if model.link == "log" else math.inf
    return Intervals(LOG_ODDS, np.zeros(2), unit, terms, region, ceiling, zeros)


def _zero_probabilities(y: Array, predictions: Array, weights: Array) -> Array | None:
    """`Intervals.zeros`, by an isotonic regression on bins of equally many rows."""
    if y.min() != 0 or y.max() == 0 or np.mean(y == 0) < RARE_FRACTION:
        return None
    bins = np.array_split(np.argsort(predictions), MIN_ROWS)
    centres = [np.median(predictions[rows]) for rows in bins]
    fractions = [np.average(y[rows] == 0, weights=weights[rows]) for rows in bins]
    return np.array([centres, optimize.isotonic_regression(fractions, increasing=False).x])


def _standardized(errors: Array, scales: Array) -> Array:
    """Each error divided by the scale of its side."""
    below, above = scales.T
    return np.asarray(errors / np.where(errors > 0, above, below).clip(_TINY))


def _quantiles(values: Array, weights: Array) -> Array:
    """The quantiles at `LOG_ODDS`. A new value lies below the k-th of n with the probability k / (n + 1).

    Beyond the extremes, each tail continues as an exponential one.
    """
    order = np.argsort(values)
    values = values[order]
    masses = weights[order] / weights.sum()
    effective_count = 1 / np.sum(masses**2)
    midpoints = np.cumsum(masses) - masses / 2
    levels = special.logit((effective_count * midpoints + 1 / 2) / (effective_count + 1))

    tail_starts = special.logit([_TAIL_FRACTION, 1 - _TAIL_FRACTION]).clip(levels[0] / 2, levels[-1] / 2)
    rises = values[[0, -1]] - np.interp(tail_starts, levels, values)
    lower_slope, upper_slope = rises / (levels[[0, -1]] - tail_starts + _TINY)
    lower_tail = lower_slope * np.minimum(LOG_ODDS - levels[0], 0)
    upper_tail = upper_slope * np.maximum(LOG_ODDS - levels[-1], 0)
    return np.asarray(np.interp(LOG_ODDS, levels, values) + lower_tail + upper_tail)
