"""Completion as a regression: each entry is a row, its index is X, and each mode has one-hot features."""

import math
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ttalg._util.types import Array
from ttalg.data.rows.chunk import local_rows
from ttalg.features import OneHot
from ttalg.regression.dataset import Dataset
from ttalg.regression.objective import Objective
from ttalg.train.cores import require_core_memory
from ttalg.train.ops.products import mode_product
from ttalg.train.tensor_train import TensorTrain

_RESULT_COPIES = 4  # Of the completed train, while it is scaled and rounded.


class EncodedEntries(NamedTuple):
    """The observed entries as the rows of a real regression.

    A complex tensor gets one more mode of size 2, which selects the real or the imaginary part.

    Attributes
    ----------
    X : (M, N) integer array
        Each row's position among the observed slices of each mode.
    y : (M,) array
        The mean of the values that were given for the entry.
    counts : (M,) array
        The number of those values.
    observed_slices : list of arrays
        For each mode of the user's tensor, the ascending indices that occur.
    n_entries : int
        The number of distinct indices.
    """

    X: Array
    y: Array
    counts: Array
    observed_slices: list[Array]
    n_entries: int


def encode_entries(indices: Array, values: Array) -> EncodedEntries:
    """Encode (M, N) indices and their values. Repeats are merged, so none is both fitted and held out."""
    entry_numbers = suffix_numbers(indices)[0]
    counts = np.bincount(entry_numbers)
    distinct = np.empty((len(counts), indices.shape[1]), np.intp)
    distinct[entry_numbers] = indices
    means = np.zeros(len(distinct), np.result_type(values, float))
    np.add.at(means, entry_numbers, values / counts[entry_numbers])

    observed_slices = [np.unique(column) for column in distinct.T]
    X = np.column_stack([np.searchsorted(*pair) for pair in zip(observed_slices, distinct.T)])
    y = means.real.astype(float)
    if means.dtype.kind == "c":
        X = np.column_stack([np.tile(X, (2, 1)), np.repeat([0, 1], len(X))])
        y = np.concatenate([y, means.imag])
        counts = np.tile(counts, 2)
    return EncodedEntries(X, y, counts.astype(float), observed_slices, len(distinct))


def suffix_numbers(indices: Array) -> list[Array]:
    """For k from 0 to N, the position of each row of ``indices[:, k:]`` among the sorted distinct ones."""
    numbers = [np.zeros(len(indices), np.int64)]
    for column in indices.T[::-1]:
        keys = column.astype(np.int64) * len(indices) + numbers[-1]
        numbers.append(np.unique(keys, return_inverse=True)[1])
    return numbers[::-1]


def completion_objective(X: Array, y: Array, counts: Array | None) -> Objective:
    """The regression of `y` on (M, N) indices `X`, in which every slice has an entry.

    `counts` are the sample weights. The rank and alpha are placeholders, which each fit replaces.
    """
    features = [_NormalizedOneHot(tuple(range(size))) for size in X.max(axis=0) + 1]
    weights = None if counts is None or counts.max() == 1 else counts
    dataset = Dataset(local_rows(X.astype(float), y, weights))
    return Objective.build(dataset, features, rank=1, alpha=0.0, fit_intercept=False)


def entries_of(weights: TensorTrain) -> TensorTrain:
    """The tensor of the predictions that these weights make at all indices, under `_NormalizedOneHot`."""
    return TensorTrain(core * math.sqrt(core.shape[1]) for core in weights.cores)


def decode_tensor(
    weights: TensorTrain, observed_slices: Sequence[Array], shape: tuple[int, ...]
) -> TensorTrain:
    """The predictions in the user's `shape`. An empty slice gets the mean of its mode, and a warning."""
    train = entries_of(weights)
    if train.ndim > len(shape):
        train = mode_product(train, [1, 1j], -1)  # The last mode holds the real and the imaginary part.
    core_shapes = [(core.shape[0], size, core.shape[2]) for core, size in zip(train.cores, shape)]
    require_core_memory(core_shapes * _RESULT_COPIES, train.dtype, "The completed train")

    cores = []
    n_empty_by_mode = {}
    for mode, (core, observed, size) in enumerate(zip(train.cores, observed_slices, shape)):
        full_core = np.repeat(core.mean(axis=1, keepdims=True), size, axis=1)
        full_core[:, observed] = core
        cores.append(full_core)
        if len(observed) < size:
            n_empty_by_mode[mode] = size - len(observed)
    if n_empty_by_mode:
        warnings.warn(
            "Some slices hold no entry, and get the mean of the others. "
            f"Their number, by mode: {n_empty_by_mode}.",
            stacklevel=3,  # The caller of `complete`.
        )
    return TensorTrain(cores)


class _NormalizedOneHot(OneHot):
    """Indicators with a mean square of 1, so that the norm of the weights is the size of a typical entry."""

    @property
    def _height(self) -> float:
        return math.sqrt(len(self._checked_categories()))
