"""What a fit learns of its columns before it starts: fitted feature maps and their moments."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ttalg._memory import require_memory
from ttalg._types import Array
from ttalg.features import FeatureMap
from ttalg.regression.chunk import Chunk
from ttalg.regression.rows import Rows


def encode(feature: FeatureMap, values: Array, fill: Array | float) -> Array:
    """The features of `values` with rows on the last axis, shape (S, M). Unknown values take `fill`."""
    known = feature.knows(values)
    encoded = np.ascontiguousarray(
        np.transpose(feature(values if known.all() else values[known])), dtype=float
    )
    if encoded.ndim != 2 or encoded.shape[1] != np.count_nonzero(known):
        raise ValueError(f"{feature} must return shape (rows, features), and returned {encoded.T.shape}.")
    if encoded.shape[1] == len(values):
        return encoded
    filled = np.empty((len(encoded), len(values)))
    filled.T[:] = fill
    filled[:, known] = encoded
    return filled


@dataclass(frozen=True)
class Column:
    """A fitted feature map φ, with its weighted means over the training rows where the value is known.

    Attributes
    ----------
    feature : FeatureMap
    mean : (S,) array
        The mean of φ, which stands in for a missing value.
    gram : (S, S) array
        The mean of φ φ'.
    target : (S,) array
        The mean of φ y.
    """

    feature: FeatureMap
    mean: Array
    gram: Array
    target: Array


def fit_features(rows: Rows[Chunk], features: Sequence[FeatureMap]) -> list[FeatureMap]:
    """Each map fitted to the values of its column that are present and have weight."""
    summaries = rows.sum(_summarize, features, add=partial(_merge_summaries, features))
    # A column with no values at all is fitted as a constant one.
    return [
        feature.fit(values if len(values) else np.zeros(1)) for feature, values in zip(features, summaries)
    ]


def _summarize(chunk: Chunk, features: Sequence[FeatureMap]) -> list[Array]:
    counted = chunk.root_weights() > 0
    columns = map(chunk.column, range(len(features)))
    return [feature.summarize(x[counted & ~np.isnan(x)]) for feature, x in zip(features, columns)]


def _merge_summaries(features: Sequence[FeatureMap], first: list[Array], second: list[Array]) -> list[Array]:
    return [feature.summarize(np.concatenate(pair)) for feature, *pair in zip(features, first, second)]


def measure_columns(rows: Rows[Chunk], features: Sequence[FeatureMap]) -> list[Column]:
    """The moments of each fitted map, from one pass over the rows."""
    columns = []
    for index, (feature, sums) in enumerate(zip(features, rows.sum(_moments, features))):
        if not all(np.isfinite(total).all() for total in sums):
            raise ValueError(f"{feature} gave values that are not finite for column {index}.")
        weight, *moments = sums
        if weight == 0:
            constant = encode(feature, np.zeros(1), 1.0)[:, 0]
            weight, moments = 1.0, [constant, np.outer(constant, constant), 0 * constant]
        columns.append(Column(feature, *(moment / weight for moment in moments)))
    return columns


def _moments(chunk: Chunk, features: Sequence[FeatureMap]) -> tuple[tuple[Any, ...], ...]:
    root = chunk.root_weights()
    sums = []
    for index, feature in enumerate(features):
        values = chunk.column(index)
        size = len(encode(feature, values[:1], 0.0))
        require_memory(
            32 * size * (size + len(chunk)),
            f"Column {index}, with {size:,} features,",
            "Give it a smaller feature map.",
        )
        phi = encode(feature, values, 0.0) * root
        weight = np.dot(root, root * feature.knows(values))
        sums.append((weight, np.dot(phi, root), np.dot(phi, phi.T), np.dot(phi, root * chunk.y)))
    return tuple(sums)
