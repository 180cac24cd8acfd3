"""The first two passes of a fit: fitting each column's feature map, and measuring its moments."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ttalg._util.types import Array
from ttalg.data.rows.base import Rows
from ttalg.data.rows.chunk import Chunk
from ttalg.features import FeatureMap
from ttalg.features.onehot import OneHot, indicator_codes, is_coded
from ttalg.linalg import eigh
from ttalg.linalg.blocked.thin import correlate
from ttalg.model.interfaces import encode


@dataclass(frozen=True)
class Column:
    """A fitted feature map φ, with its weighted moments over the training rows.

    Attributes
    ----------
    feature : FeatureMap
        The fitted feature map.
    mean : (S,) array
        The mean of φ over the values that it can encode. It is imputed for all other values.
    gram : (S, S) array
        The mean of φ φ'.
    target : (S,) array
        The mean of φ y, where y is the target of the rows that were measured.
    """

    feature: FeatureMap
    mean: Array
    gram: Array
    target: Array

    @cached_property
    def is_diagonal(self) -> bool:
        """Whether `gram` is diagonal, as it is for indicators of known values."""
        return bool(np.count_nonzero(self.gram) == np.count_nonzero(self.gram.diagonal()))

    @cached_property
    def spectrum(self) -> tuple[Array, Array]:
        """The eigenvalues of `gram` in ascending order, and its eigenvectors."""
        if self.is_diagonal:
            order = np.argsort(self.gram.diagonal())
            return self.gram.diagonal()[order], np.eye(len(order))[order].T
        return eigh(self.gram)


def fit_feature_maps(rows: Rows[Chunk], features: Sequence[FeatureMap]) -> list[FeatureMap]:
    """Fit each feature map to its column, ignoring missing values and rows of weight zero."""
    summaries = rows.sum(_summarize, features, add=partial(_merge_summaries, features))
    fitted = []
    for feature_map, values in zip(features, summaries):
        if len(values) == 0:
            values = np.zeros(1)  # A column with no values is fitted as a constant column.
        fitted.append(feature_map.fit(values))
    return fitted


def _summarize(chunk: Chunk, features: Sequence[FeatureMap]) -> list[Array]:
    """For each column of one chunk, the values that its feature map needs for fitting."""
    has_weight = chunk.sqrt_weights() > 0
    summaries = []
    for index, feature_map in enumerate(features):
        values = chunk.column(index)
        summaries.append(feature_map.summarize(values[has_weight & ~np.isnan(values)]))
    return summaries


def _merge_summaries(features: Sequence[FeatureMap], first: list[Array], second: list[Array]) -> list[Array]:
    return [
        feature_map.summarize(np.concatenate([first_values, second_values]))
        for feature_map, first_values, second_values in zip(features, first, second)
    ]


class _Sums(NamedTuple):
    """The weighted sums of one column: over the values that its feature map can encode, and the others."""

    known_weight: float
    features: Array  # Of φ.
    gram: Array  # Of φ φ', or only its diagonal for indicators.
    target: Array  # Of φ y.
    unknown_weight: float
    unknown_target: float  # Of y.


def measure_columns(rows: Rows[Chunk], features: Sequence[FeatureMap]) -> list[Column]:
    """The moments of each fitted feature map, from one pass over the rows."""
    columns = []
    for index, (feature_map, sums) in enumerate(zip(features, rows.sum(_weighted_sums, features))):
        if not all(np.isfinite(total).all() for total in sums):
            raise ValueError(f"{feature_map} gave values that are not finite for column {index}.")
        # Adding the sums of two chunks gives a plain tuple.
        columns.append(_column_from_sums(feature_map, _Sums(*sums)))
    return columns


def _weighted_sums(chunk: Chunk, features: Sequence[FeatureMap]) -> tuple[_Sums, ...]:
    """One chunk's sums, for each column."""
    weights = chunk.sqrt_weights() ** 2
    weighted_y = weights * chunk.y
    all_sums = []
    for index, feature_map in enumerate(features):
        values = chunk.column(index)
        if is_coded(feature_map):
            all_sums.append(_indicator_sums(feature_map, values, weights, weighted_y))
            continue
        is_known = feature_map.knows(values)
        phi = encode(feature_map, values, fill=0.0)
        weighted_phi = phi * weights
        sums = _Sums(
            known_weight=weights.dot(is_known),
            features=weighted_phi.sum(axis=1),
            gram=correlate(weighted_phi, phi),
            target=phi.dot(weighted_y),
            unknown_weight=weights[~is_known].sum(),
            unknown_target=weighted_y[~is_known].sum(),
        )
        all_sums.append(sums)
    return tuple(all_sums)


def _indicator_sums(one_hot: OneHot, values: Array, weights: Array, weighted_y: Array) -> _Sums:
    """The sums of a one-hot column, from its codes. The last code is that of the unknown values."""
    codes, height = indicator_codes(one_hot, values)
    n_codes = len(one_hot.categories or ()) + 1
    level_weights = np.bincount(codes, weights, n_codes)
    level_targets = np.bincount(codes, weighted_y, n_codes)
    return _Sums(
        known_weight=level_weights[:-1].sum(),
        features=height * level_weights[:-1],
        gram=height**2 * level_weights[:-1],
        target=height * level_targets[:-1],
        unknown_weight=level_weights[-1],
        unknown_target=level_targets[-1],
    )


def _column_from_sums(feature_map: FeatureMap, sums: _Sums) -> Column:
    """The moments after the mean of φ has been imputed for the unknown values."""
    if sums.known_weight != 0:
        mean = sums.features / sums.known_weight
    else:
        # As in `fit_feature_maps`, the column counts as 0. If 0 cannot be encoded, φ is all ones.
        mean = encode(feature_map, np.zeros(1), fill=1.0)[:, 0]
    gram = np.diag(sums.gram) if sums.gram.ndim == 1 else sums.gram
    if sums.unknown_weight != 0:
        gram = gram + sums.unknown_weight * np.outer(mean, mean)
    target = sums.target + sums.unknown_target * mean
    total_weight = sums.known_weight + sums.unknown_weight
    return Column(feature_map, mean, gram / total_weight, target / total_weight)
