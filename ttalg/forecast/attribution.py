"""A history and its forecast as a sum of components, for display."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ttalg._util.types import Array
from ttalg.forecast.blend import Analysis, Blend
from ttalg.forecast.decomposition.breaks import fit_remainder, latest_rows
from ttalg.forecast.demand import RateSmoother
from ttalg.forecast.record import History


def components_of(
    blend: Blend, analysis: Analysis, forecast: Array, input_names: Sequence[Any]
) -> dict[str, Array]:
    """The level and each effect by name, in the units of y.

    Multiplicative effects share their joint change of the level in proportion to their logarithms.
    """
    decomposition = blend.decomposition
    covariates = analysis.covariates
    effects = {f"season {season.period:g}": season(covariates.times) for season in decomposition.seasons}
    if len(decomposition.date_rules) > 0:
        effects["dates"] = decomposition.dated(covariates)
    zeros = np.zeros(len(covariates.times))
    for column, name in enumerate(input_names):
        terms = [term(covariates) for term in decomposition.input_terms if term.column == column]
        effects[f"input {name}"] = sum(terms, zeros)
    total = sum(effects.values(), zeros)

    ahead = slice(-len(forecast), None)
    baseline = blend.models[0]
    if isinstance(baseline, RateSmoother):  # Its effects are in proportion to the current rate.
        scale = np.ones(len(total))
        scale[ahead] = forecast / baseline.expected(total[ahead])
        effects = {name: scale * effect for name, effect in effects.items()}
        total = scale * total

    y = decomposition.while_open(analysis.values[:, 0], total)
    level = decomposition.apply(y, -total)
    window = latest_rows(y)
    if np.sum(~np.isnan(y[window])) > 2:
        smoothed = fit_remainder(y[window], decomposition, covariates.select(window)).level()
        level[window] = np.exp(smoothed) if decomposition.is_multiplicative else smoothed
    level[:] = History.of(level[:, None]).values[:, 0]  # Also where the history ends without values.
    level[ahead] = decomposition.apply(forecast, -total[ahead])

    if decomposition.is_multiplicative:
        change_per_effect = np.divide(
            decomposition.apply(level, total) - level, total, level.copy(), where=total != 0
        )
        effects = {name: effect * change_per_effect for name, effect in effects.items()}
    return {"level": level, **effects}
