"""Cheaper versions of a learned feature map, on fewer knots."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import interpolate

from ttalg._util.types import Array
from ttalg.auto.maps import degree_of, splines_of
from ttalg.features import LearnedCurve, LearnedLevels
from ttalg.gp.eigenbasis import UNSEEN_MASS
from ttalg.gp.grid import clamped_knots
from ttalg.linalg import solve
from ttalg.model.summary import count_numbers

_POINTS_PER_INTERVAL = 3  # With the next interval's first point, they determine a cubic.


class Coarsening(NamedTuple):
    """A cheaper feature map, and the mean squared change of the predictions that it causes."""

    feature: LearnedCurve | LearnedLevels
    loss: float


def coarsenings(
    feature: LearnedCurve | LearnedLevels, values: Array, functions: Array
) -> Iterator[Coarsening]:
    """The map itself, and a curve on ever fewer knots, with and without any identifiers and harmonics.

    The loss is measured on the column's `values`, for the combinations in the columns of `functions`. Those
    must be as large as their effect on the predictions.
    """
    if isinstance(feature, LearnedLevels):
        yield Coarsening(feature, 0.0)
        return
    splines = splines_of(feature)
    observed = values[~np.isnan(values)]
    has_extras = count_numbers(splines) < count_numbers(feature)
    extras_loss = 0.0
    if has_extras:
        extras_loss = float(np.sum(((feature(observed) - splines(observed)) @ functions) ** 2)) / len(values)
    for coarse, loss in _on_fewer_knots(splines, observed, len(values), functions):
        if has_extras:
            yield Coarsening(replace(feature, knots=coarse.knots, coefficients=coarse.coefficients), loss)
        yield Coarsening(coarse, loss + extras_loss)


def _on_fewer_knots(
    curve: LearnedCurve, observed: Array, n_rows: int, functions: Array
) -> Iterator[tuple[LearnedCurve, float]]:
    """The curve, then its least-squares fit on every second knot, every fourth, and so on down to a line."""
    yield curve, 0.0
    degree = degree_of(curve)
    breaks = np.unique(curve.knots)
    positions = np.arange(_POINTS_PER_INTERVAL * (len(breaks) - 1) + 1) / _POINTS_PER_INTERVAL
    points = np.interp(positions, range(len(breaks)), breaks)
    nearest = np.searchsorted(points[1:] / 2 + points[:-1] / 2, observed)
    weights = np.bincount(nearest, minlength=len(points)) / n_rows + UNSEEN_MASS / len(points)
    exact = interpolate.BSpline.construct_fast(curve.knots, curve.coefficients, degree)(points)

    while len(breaks) > 2 or degree > 1:
        if len(breaks) == 2:
            degree = 1
        breaks = np.append(breaks[:-1:2], breaks[-1])
        knots = clamped_knots(breaks, degree)
        splines = interpolate.BSpline.construct_fast(knots, np.eye(len(breaks) + degree - 1), degree)(points)
        weighted = splines.T * weights
        coefficients = solve(weighted @ splines, weighted @ exact)
        loss = weights @ np.sum(((splines @ coefficients - exact) @ functions) ** 2, axis=1)
        yield replace(curve, knots=knots, coefficients=np.ascontiguousarray(coefficients)), float(loss)
