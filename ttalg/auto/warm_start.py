"""An earlier model as the start of a fit, whose rows may have other ranges and other categories."""

from collections.abc import Sequence

import numpy as np

from ttalg._util.types import Array
from ttalg.auto.maps import CONSTANT, is_learned
from ttalg.data.field import Field
from ttalg.data.schema import Schema
from ttalg.features import FeatureMap, LearnedCurve, LearnedLevels
from ttalg.gp.eigenbasis import UNSEEN_MASS
from ttalg.linalg import lstsq
from ttalg.model.interfaces import encode
from ttalg.model.tt_model import TTModel
from ttalg.regression.objective import Objective
from ttalg.train.tensor_train import TensorTrain


def check_columns(model: TTModel, schema: Schema) -> None:
    """Raise a ValueError unless the model was fitted to columns like these."""
    old = _labels_and_kinds(model.columns)
    new = _labels_and_kinds(schema)
    if old != new:
        raise ValueError(f"init is a model of the columns {old}, and X has {new}.")


def reusable_maps(model: TTModel, schema: Schema, X: Array) -> dict[int, FeatureMap]:
    """By column, the model's learned feature maps that cover the values in the rows X."""
    columns = zip(model.features, model.columns.fields, schema.fields, X.T)
    return {n: model.features[n] for n, column in enumerate(columns) if _is_reusable(*column)}


def carried_over(model: TTModel, schema: Schema, objective: Objective, X: Array) -> TensorTrain:
    """The train of the objective, in standard units, that is closest to the model on the rows X."""
    cores = []
    for n, (core, column, values) in enumerate(zip(model.weights.cores, objective.columns, X.T)):
        old_values = values
        if schema.fields[n].kind == "category":
            old_values = _recoded(values, schema.fields[n].levels, model.columns.fields[n].levels)
        old = encode(model.features[n], old_values, model.means[n])
        new = encode(column.feature, values, column.mean)
        cores.append(core if np.array_equal(old, new) else lstsq(new.T, old.T) @ core)
    return TensorTrain(cores) / objective.scaling.scale  # The objective's feature maps are already scaled.


def _labels_and_kinds(schema: Schema) -> list[tuple[str, str]]:
    return [(label, field.kind) for label, field in zip(schema.labels, schema.fields)]


def _is_reusable(feature: FeatureMap, old: Field, new: Field, values: Array) -> bool:
    if new.kind == "category" and tuple(old.levels) != tuple(new.levels):
        return False
    if not is_learned(feature):
        return feature == CONSTANT
    if isinstance(feature, LearnedLevels):
        return bool((feature.knows(values) | np.isnan(values)).all())
    assert isinstance(feature, LearnedCurve)
    is_uncovered = (values < feature.knots[0]) | (values > feature.knots[-1]) | ~feature.knows(values)
    return feature.levels is None and is_uncovered.mean() <= UNSEEN_MASS


def _recoded(codes: Array, levels: Sequence[object], other_levels: Sequence[object]) -> Array:
    """The codes that the same categories have among `other_levels`, or NaN."""
    other_codes = {level: code for code, level in enumerate(other_levels)}
    table = np.array([*(other_codes.get(level, np.nan) for level in levels), np.nan])
    return np.asarray(table[np.nan_to_num(codes, nan=-1).astype(int)])
