"""Linear algebra on learned feature maps: new combinations of their functions, and two maps as one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeGuard, TypeVar, cast

import numpy as np
from scipy import interpolate

from ttalg._util.types import Array
from ttalg.features import FeatureMap, LearnedCurve, LearnedDate, LearnedLevels, Polynomial
from ttalg.gp.grid import clamped_knots
from ttalg.model.interfaces import encode

Map = TypeVar("Map", bound=FeatureMap)

CONSTANT = Polynomial(1, domain=(0.0, 1.0))
"""The feature map of a column that has no effect."""


def is_learned(feature: FeatureMap) -> TypeGuard[LearnedCurve | LearnedLevels]:
    """Whether a feature map consists of coefficients, which can be combined."""
    return isinstance(feature, LearnedCurve | LearnedLevels)


def mixed(feature: Map, basis: Array) -> Map:
    """The learned feature map ``values -> feature(values) @ basis``."""
    assert is_learned(feature)
    changes: dict[str, Any] = {"coefficients": feature.coefficients @ basis}
    if isinstance(feature, LearnedCurve):
        changes["trend"] = feature.trend @ basis
        if feature.missing is not None:
            changes["missing"] = feature.missing @ basis
        if feature.levels is not None:
            changes["levels"] = mixed(feature.levels, basis)
    if isinstance(feature, LearnedDate):
        changes["amplitudes"] = feature.amplitudes @ basis
    return cast(Map, replace(feature, **changes))


def splines_of(curve: LearnedCurve) -> LearnedCurve:
    """The curve without the effects of identifiers and without harmonics."""
    if isinstance(curve, LearnedDate):
        return replace(curve, levels=None, frequencies=curve.frequencies[:0], amplitudes=curve.amplitudes[:0])
    return replace(curve, levels=None)


def degree_of(curve: LearnedCurve) -> int:
    """The degree of the curve's splines."""
    return len(curve.knots) - len(curve.coefficients) - 1


def concatenated(features: Sequence[FeatureMap], means: Sequence[Array]) -> FeatureMap:
    """One feature map with the functions of all `features`, which are `CONSTANT` or learned for one column.

    Where one of them does not know a value that another knows, it gives its entry of `means`.
    """
    curves = [feature for feature in features if isinstance(feature, LearnedCurve)]
    if curves:
        as_curves = [
            each if isinstance(each, LearnedCurve) else constant_like(curves[0]) for each in features
        ]
        return _concatenated_curves(as_curves, means)
    levels = [feature.levels for feature in features if isinstance(feature, LearnedLevels)]
    codes = np.unique(np.concatenate(levels))
    return LearnedLevels(
        codes, np.hstack([encode(each, codes, mean).T for each, mean in zip(features, means)])
    )


def constant_like(feature: Map) -> Map:
    """The function 1, in the representation of a learned feature map."""
    assert is_learned(feature)
    constant = mixed(feature, np.zeros((feature.coefficients.shape[1], 1)))
    changes = {"coefficients": constant.coefficients + 1}
    if isinstance(constant, LearnedCurve) and constant.missing is not None:
        changes["missing"] = np.ones(1)
    return cast(Map, replace(constant, **changes))  # type: ignore[arg-type]


def _concatenated_curves(curves: Sequence[LearnedCurve], means: Sequence[Array]) -> LearnedCurve:
    """The curves on the union of their knots. That is exact if they were coarsened from one grid."""
    degree = max(map(degree_of, curves))
    knots = clamped_knots(np.unique(np.concatenate([curve.knots for curve in curves])), degree)
    width = knots[-1] - knots[0]
    unit_knots = (knots - knots[0]) / width
    greville = np.convolve(unit_knots[1:-1], np.full(degree, 1 / degree), "valid").clip(0, 1)
    points = (knots[0] + width * greville).clip(knots[0], knots[-1])
    values = np.hstack([splines_of(curve)(points) for curve in curves])
    coefficients = interpolate.make_interp_spline(greville, values, degree, unit_knots).c
    trend = np.concatenate([curve.trend * (width / np.ptp(curve.knots)) for curve in curves])

    missing = None
    if any(curve.missing is not None for curve in curves):
        missing = np.concatenate(
            [mean if each.missing is None else each.missing for each, mean in zip(curves, means)]
        )
    levels = None
    codes = [curve.levels.levels for curve in curves if curve.levels is not None]
    if codes:
        all_codes = np.unique(np.concatenate(codes))
        levels = LearnedLevels(all_codes, np.hstack([_level_effects(curve, all_codes) for curve in curves]))

    fields = (
        knots,
        np.ascontiguousarray(coefficients),
        trend,
        min(each.reach for each in curves),
        missing,
        levels,
    )
    dates = [curve for curve in curves if isinstance(curve, LearnedDate)]
    if not dates:
        return LearnedCurve(*fields)
    frequencies = np.unique(np.concatenate([date.frequencies for date in dates]))
    amplitudes = np.hstack([_amplitudes(curve, frequencies) for curve in curves])
    return LearnedDate(*fields, frequencies=frequencies, amplitudes=amplitudes)


def _level_effects(curve: LearnedCurve, codes: Array) -> Array:
    if curve.levels is None:
        return np.zeros((len(codes), len(curve.trend)))
    return encode(curve.levels, codes, fill=0.0).T


def _amplitudes(curve: LearnedCurve, frequencies: Array) -> Array:
    """The curve's amplitudes at these ascending `frequencies`, which include its own."""
    size = len(curve.trend)
    amplitudes = np.zeros((len(frequencies), 2, size))
    if isinstance(curve, LearnedDate):
        amplitudes[np.searchsorted(frequencies, curve.frequencies)] = curve.amplitudes.reshape(-1, 2, size)
    return amplitudes.reshape(-1, size)
