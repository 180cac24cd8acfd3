"""A fitted model: a weight tensor in TT format, with the feature map of each column.

The score of a row x is linear in the outer product of its features::

    score(x) = intercept + <W, φ₁(x₁) ∘ ... ∘ φₙ(xₙ)>

Neither tensor is formed. `ttalg.model.scoring` contracts one core at a time, in O(N·S·R²) for each row.

References
----------
Da Costa et al., "Tensor-train networks for learning predictive modeling of multidimensional data" (arXiv
2101.09184).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ttalg._util.types import Array
from ttalg.data.containers.table import as_table
from ttalg.features import Basis, FeatureMap, Field, Schema
from ttalg.linalg import Scaled
from ttalg.linalg.validation import require_numpy
from ttalg.losses import LINKS
from ttalg.model.intervals import Intervals
from ttalg.model.scoring import score_rows
from ttalg.model.summary import Summary, count_numbers
from ttalg.train.ops.norms import scaled_inner
from ttalg.train.tensor_train import TensorTrain


@dataclass(frozen=True, eq=False, repr=False)
class TTModel:
    """The function ``x -> intercept + <weights, φ₁(x₁) ∘ ... ∘ φₙ(xₙ)>``. Call it on an (M, N) table.

    With a link function, that expression is the score, and the prediction is the inverse link of the score.

    Attributes
    ----------
    weights : TensorTrain
        The weight tensor W, with one mode for each column.
    features : sequence of FeatureMap
        The fitted feature map of each column.
    means : sequence of arrays
        The training mean of each feature map, which is imputed for a missing value or an unseen category.
    intercept : float, default=0.0
        The constant term of the score.
    schema : Schema, optional
        How to read the columns of a table. By default they are numeric, and have no names.
    link : {"identity", "log", "logit"}, default="identity"
        The link function.
    domain : pair of floats, default=(-inf, inf)
        The least and the greatest target that the fit's loss accepts. Intervals are clipped to them.
    intervals : Intervals, optional
        The model of the error that `predict_interval` needs. A fit with ``intervals=True`` estimates it.

    Raises
    ------
    ValueError
        If `link` is unknown, or the shape of `weights` does not match the other attributes.

    Examples
    --------
    >>> line = ttalg.features.Polynomial(2, domain=(-1, 1))
    >>> model = ttalg.TTModel(ttalg.TensorTrain.ones((2, 2)), [line, line], [np.array([1, 0.5])] * 2)
    >>> model([[1, 1], [1, np.nan]])  # (1 + x₁)(1 + x₂)
    array([4., 3.])
    """

    weights: TensorTrain
    features: Sequence[FeatureMap]
    means: Sequence[Array]
    intercept: float = 0.0
    schema: Schema | None = None
    link: str = "identity"
    domain: tuple[float, float] = (-math.inf, math.inf)
    intervals: Intervals | None = None

    def __post_init__(self) -> None:
        require_numpy("TTModel", self.weights)
        if self.link not in LINKS:
            raise ValueError(f"link must be one of {list(LINKS)}, not {self.link!r}.")
        sizes = tuple(len(mean) for mean in self.means)
        n_columns = len(self.columns.fields)
        if sizes != self.weights.shape or len(self.features) != len(sizes) or n_columns != len(sizes):
            raise ValueError(
                f"Weights of shape {self.weights.shape} do not go with {len(self.features)} feature maps, "
                f"{n_columns} columns and means of sizes {sizes}."
            )

    def __repr__(self) -> str:
        weights = self.weights
        return f"TTModel({weights.ndim} columns, ranks {weights.ranks}, {self.n_parameters:,} parameters)"

    @cached_property
    def columns(self) -> Schema:
        """The model's `schema`, or one of unnamed numeric columns if it has none."""
        if self.schema is None:
            return Schema((Field(),) * self.weights.ndim)
        return self.schema

    @property
    def n_parameters(self) -> int:
        """How many numbers the model stores: in its cores, feature maps, means, intercept and intervals."""
        other_parts = [self.features, self.means, self.intercept, self.intervals]
        return self.weights.n_parameters + count_numbers(other_parts)

    def __call__(self, X: Any) -> Array:
        """The predictions for an (M, N) table, of shape (M,)."""
        return LINKS[self.link].inverse(self.decision_function(X))

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict the target of each row. Rows are read in batches, so memory is bounded.

        Parameters
        ----------
        X : table of shape (M, N)
            The rows to predict.
        return_std : bool, default=False
            Whether to return the expected size of the error too.

        Returns
        -------
        mean : (M,) array
            The predictions.
        std : (M,) array
            The root mean square of the error at each row. Returned only if `return_std` is true.

        Raises
        ------
        ValueError
            If `return_std` is true and the model has no `intervals`.
        """
        if not return_std:
            return self(X)
        intervals = self._require_intervals()
        predictions, scales = self._predict_with_scales(X, intervals)
        return predictions, intervals.rms_errors(scales)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Array, Array]:
        """A central prediction interval for the target of each row.

        Parameters
        ----------
        X : table of shape (M, N)
            The rows to predict.
        coverage : float, default=0.9
            The probability that a new target lies in its interval.

        Returns
        -------
        low, high : (M,) arrays
            The ends of the intervals.

        Raises
        ------
        ValueError
            If the model has no `intervals`, or `coverage` does not lie between 0 and 1.
        """
        intervals = self._require_intervals()
        predictions, scales = self._predict_with_scales(X, intervals)
        low, high = np.clip(intervals.bounds(predictions, scales, coverage), *self.domain)
        return low, high

    def decision_function(self, X: Any) -> Array:
        """The score of each row, which is the prediction before the inverse link.

        Parameters
        ----------
        X : table of shape (M, N)
            The rows to score.

        Returns
        -------
        (M,) array
        """
        cores = self.weights.cores
        scores = [score_rows(batch, self.features, self.means, cores) for batch in self.columns.batches(X)]
        return np.concatenate(scores) + self.intercept if scores else np.empty(0)

    def summary(self) -> Summary:
        """Describe each column: how it is read, its fraction of missing values, and its basis functions.

        Returns
        -------
        Summary
            A named tuple for each column. It prints as a table, and ``pandas.DataFrame`` accepts it.
        """
        return Summary.of(self.columns, self.weights.shape)

    def integral(self) -> float:
        """Integrate the model over the box that the domains of its feature maps span.

        Returns
        -------
        float

        Raises
        ------
        TypeError
            If the link is not the identity, or a feature map is not a `Basis` with a domain.
        """
        if self.link != "identity":
            raise TypeError(f"A model with a {self.link} link has no exact integral.")
        # The mean of the features over the box is a train of rank 1.
        mean_cores = []
        volume = Scaled(1.0)  # A mantissa and an exponent, since a product of many widths can overflow.
        for label, feature in zip(self.columns.labels, self.features):
            if not isinstance(feature, Basis) or feature.domain is None:
                raise TypeError(f"An integral needs a Basis with a domain, but column {label} has {feature}.")
            low, high = feature.domain
            mean_cores.append(feature.mean()[None, :, None])
            volume *= float(high - low)
        mean_value = scaled_inner(mean_cores, self.weights.cores) + self.intercept
        return float(mean_value * volume)

    def _require_intervals(self) -> Intervals:
        if self.intervals is None:
            raise ValueError("This model has no intervals. Fit it with intervals=True.")
        return self.intervals

    def _predict_with_scales(self, X: Any, intervals: Intervals) -> tuple[Array, Array]:
        """The (M,) predictions and the (M, 2) scales of their errors, from one reading of the table."""
        numeric_model = replace(self, schema=None)  # The batches have already been converted to numbers.
        predictions = [np.empty(0)]  # The empty arrays give the results their shapes if X has no rows.
        scales = [np.empty((0, 2))]
        for matrix in self.columns.batches(X):
            batch_predictions = numeric_model(matrix)
            predictions.append(batch_predictions)
            scales.append(intervals.sizes(matrix, batch_predictions))
        return np.concatenate(predictions), np.concatenate(scales)


@dataclass(frozen=True)
class MultiTargetModel:
    """One `TTModel` for each of T targets. Calling it on an (M, N) table gives shape (M, T).

    It has the methods `predict`, `predict_interval` and `summary` of a `TTModel`.

    Attributes
    ----------
    models : sequence of TTModel
        The model of each target. ``model[k]`` is short for ``model.models[k]``.
    """

    models: Sequence[TTModel]

    def __len__(self) -> int:
        return len(self.models)

    def __getitem__(self, target: int) -> TTModel:
        return self.models[target]

    def __call__(self, X: Any) -> Array:
        table = as_table(X)
        return np.column_stack([model(table) for model in self.models])

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """As `TTModel.predict`, with results of shape (M, T)."""
        if not return_std:
            return self(X)
        table = as_table(X)
        return _stack_pairs([model.predict(table, return_std=True) for model in self.models])

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Array, Array]:
        """As `TTModel.predict_interval`, with results of shape (M, T)."""
        table = as_table(X)
        return _stack_pairs([model.predict_interval(table, coverage) for model in self.models])

    @property
    def n_parameters(self) -> int:
        """How many numbers the models store."""
        return sum(model.n_parameters for model in self.models)

    def summary(self) -> Summary:
        """As `TTModel.summary`, with the basis functions of all targets counted together."""
        total_sizes = np.sum([model.weights.shape for model in self.models], axis=0)
        return Summary.of(self.models[0].columns, total_sizes.tolist())


def _stack_pairs(pairs: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    """A pair of (M, T) arrays from T pairs of (M,) arrays."""
    firsts = np.column_stack([first for first, _ in pairs])
    seconds = np.column_stack([second for _, second in pairs])
    return firsts, seconds
