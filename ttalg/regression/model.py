"""A fitted model: the weight train with its feature maps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ttalg._threads import map_shares
from ttalg._types import Array
from ttalg.features import FeatureMap
from ttalg.regression.encoding import encode
from ttalg.regression.side import advance
from ttalg.train.tensor_train import TensorTrain

_BLOCK = 2**12


@dataclass(frozen=True, eq=False, repr=False)
class TTModel:
    """The function ``x -> intercept + <weights, φ₁(x₁) ∘ ... ∘ φₙ(xₙ)>``. Call it on an (M, N) table.

    Attributes
    ----------
    weights : TensorTrain
        W, with one mode for each column.
    features : sequence of FeatureMap
        The fitted map of each column.
    means : sequence of arrays
        The training mean of each map, which stands in for a missing value or an unseen category.
    intercept : float
    """

    weights: TensorTrain
    features: Sequence[FeatureMap]
    means: Sequence[Array]
    intercept: float = 0.0

    def __repr__(self) -> str:
        weights = self.weights
        return f"TTModel({weights.ndim} columns, ranks {weights.ranks}, {weights.n_parameters:,} parameters)"

    def __call__(self, X: ArrayLike) -> Array:
        """The predictions, of shape (M,). Rows are read by blocks, so memory is bounded."""
        table = np.asarray(X)
        if table.ndim != 2 or table.shape[1] != self.weights.ndim:
            raise ValueError(f"X must have shape (rows, {self.weights.ndim}), and has shape {table.shape}.")
        predictions = np.empty(len(table))

        def fill(starts: Sequence[int]) -> None:
            for start in starts:
                predictions[start : start + _BLOCK] = self._predict(table[start : start + _BLOCK])

        starts = range(0, len(table), _BLOCK)
        fill(starts) if len(starts) <= 1 else map_shares(fill, starts)
        return predictions

    def _predict(self, block: Array) -> Array:
        columns = np.ascontiguousarray(block.T, dtype=float)
        if np.isinf(columns).any():
            raise ValueError(f"X contains infinity, in column {np.isinf(columns).any(axis=1).argmax()}.")
        interface = np.ones((1, len(block)))
        for values, feature, mean, core in zip(columns, self.features, self.means, self.weights.cores):
            interface = advance(interface, encode(feature, values, mean), core)
        return np.asarray(interface[0] + self.intercept)
