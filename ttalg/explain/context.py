"""The input of every explanation: the trains of an estimator, and the distribution of its columns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre

from ttalg._util.types import Array
from ttalg.data.containers.editing import literal_schema
from ttalg.data.containers.table import Table, as_table, check_width, is_lazy, on_host
from ttalg.data.labels import as_scalars, find_labels
from ttalg.data.messages import listed
from ttalg.data.schema import Schema
from ttalg.explain.pipelines import Preprocessor, split_pipeline
from ttalg.features import Basis, FeatureMap, LearnedDate
from ttalg.model.classes import ClassModel
from ttalg.model.interfaces import encode
from ttalg.model.tt_model import MultiTargetModel, TTModel

_BLOCK_ROWS = 2**12
"""Rows whose features are held in memory at a time."""

_GRID_SIZE = 120
"""The resolution of the default grid over a numeric column, enough to plot a smooth curve."""

_MAX_CYCLE_POINTS = 20_000
"""The most dates on a curve with harmonics. That is every hour of two years, or more than a plot shows."""

_EXTRA_QUADRATURE_NODES = 120
"""S nodes are exact for products of S polynomials. These further nodes are for sinusoids and splines."""

_MAX_LISTED_COLUMNS = 100
_SCALE_NAMES = {"identity": "prediction", "log": "log of the prediction", "logit": "log-odds"}


@dataclass(frozen=True)
class ExplanationContext:
    """The trains to explain, with a table both as the user gives it and as the trains receive it.

    A *column* belongs to the user's table, and a *mode* to the train. The two differ only in a pipeline.

    Attributes
    ----------
    predictor : TTModel or ClassModel
        The model that makes the predictions.
    models : list of TTModel
        The one train to explain, or one train for each class.
    classes : list
        The class label of each of `models`. It is empty for a regressor.
    X : table or None
        The user's table.
    preprocessor : Preprocessor
        The map from a table like `X` to the input of the trains.
    schema : Schema
        The schema of the columns.
    column_values : (M, columns) array
        The table, encoded by `schema`. Without a table, its rows are quadrature nodes.
    mode_values : (M, modes) array
        The same rows after preprocessing.
    column_of_mode : list of int
        The column from which each mode is computed.
    quadrature_weights : (M,) array or None
        The weights of the quadrature nodes. It is None for a table, whose rows have equal weights.
    uses_transformed_columns : bool
        Whether the columns are the outputs of a pipeline's transformers, which mix the columns of `X`.
    """

    predictor: TTModel | ClassModel
    models: list[TTModel]
    classes: list[Any]
    X: Any
    preprocessor: Preprocessor
    schema: Schema
    column_values: Array
    mode_values: Array
    column_of_mode: list[int]
    quadrature_weights: Array | None
    uses_transformed_columns: bool = False

    @classmethod
    def of(cls, estimator: Any, X: Any, target: Any = None) -> "ExplanationContext":
        """Build the context from the arguments of an explanation. A context is returned unchanged."""
        if isinstance(estimator, ExplanationContext):
            return estimator
        check_width(X)
        if is_lazy(X):
            raise TypeError("Explanations need X in memory. Pass a computed sample of its rows.")
        X = on_host(X)
        transformers, final_estimator = split_pipeline(estimator)
        selection = _select_target(getattr(final_estimator, "model_", final_estimator), target)
        first_model = selection.models[0]
        preprocessor = Preprocessor(transformers, first_model.columns)

        if X is None:
            if transformers:
                raise ValueError("Explanations of a pipeline need a table X.")
            mode_values, quadrature_weights = _uniform_quadrature(first_model)
        else:
            mode_values = preprocessor.transform(X)
            quadrature_weights = None
            if len(mode_values) == 0 or np.isinf(mode_values).any():
                raise ValueError("X must have at least one row, and no infinity.")

        context = cls(
            predictor=selection.predictor,
            models=selection.models,
            classes=selection.classes,
            X=X,
            preprocessor=preprocessor,
            schema=preprocessor.schema,
            column_values=mode_values,
            mode_values=mode_values,
            column_of_mode=list(range(mode_values.shape[1])),
            quadrature_weights=quadrature_weights,
        )
        return context._with_pipeline_columns() if transformers else context

    def _with_pipeline_columns(self) -> "ExplanationContext":
        """Use the columns of `X` if each mode has its own column, or else the transformed columns."""
        table = as_table(self.X)
        column_of_mode = self.preprocessor.find_source_columns(self.X, self.mode_values, table.shape[1])
        if column_of_mode is None:
            schema = Schema(self.schema.fields, self.preprocessor.output_names())
            return replace(self, schema=schema, uses_transformed_columns=True)
        schema = literal_schema(table)
        return replace(self, schema=schema, column_values=schema.encode(table), column_of_mode=column_of_mode)

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the columns."""
        return self.schema.labels

    @property
    def is_multiclass(self) -> bool:
        """Whether several classes are explained at once, each by its own train."""
        return len(self.models) > 1

    @property
    def scale(self) -> str:
        """A description of the values of the trains, such as "log-odds of 'yes'"."""
        scale = _SCALE_NAMES[self.models[0].link]
        if not self.classes:
            return scale
        if self.is_multiclass:
            return f"{scale} of each class"
        return f"{scale} of {self.classes[0]!r}"

    def require_one_model(self) -> None:
        """Raise a ValueError if there is a train for each of several classes."""
        if self.is_multiclass:
            raise ValueError(f"Name a class with target=. The classes are {listed(self.classes)}.")

    def stack_over_classes(self, function: Callable[[TTModel], Any]) -> Array:
        """Apply `function` to each model. The results of several classes are stacked along a last axis."""
        results = np.stack([function(model) for model in self.models], axis=-1)
        return results if self.is_multiclass else results[..., 0]

    def position(self, column: int | str) -> int:
        """The non-negative position of a column that is given by name or by position."""
        names = self.names
        if isinstance(column, str) and column in names:
            return names.index(column)
        if isinstance(column, int | np.integer) and -len(names) <= column < len(names):
            return int(column) % len(names)
        raise ValueError(
            f"There is no column {column!r}. The columns are {listed(names, _MAX_LISTED_COLUMNS)}."
        )

    def modes_to_columns(self, array: Array, axis: int = 0) -> Array:
        """Reindex an axis of `array` from modes to columns. A column that a pipeline drops gets 0."""
        shape = list(array.shape)
        shape[axis] = len(self.names)
        result = np.zeros(shape)
        index: list[Any] = [slice(None)] * array.ndim
        index[axis] = self.column_of_mode
        result[tuple(index)] = array
        return result

    def to_mode_values(self, column_values: Array) -> Array:
        """Preprocess encoded rows, from shape (M, columns) to shape (M, modes)."""
        if self.uses_transformed_columns or not self.preprocessor.transformers:
            return column_values
        return self.preprocessor.transform_encoded(column_values, self.schema, like=self.X)

    def read_table(self, X: Any) -> Table:
        """Read another table like the user's into the columns of this context."""
        if self.uses_transformed_columns:
            return _decode(self.schema, self.preprocessor.transform(X))
        return self.schema.check(X)

    def encode_cells(self, column: int, cells: Any) -> Array:
        """Encode the user's numbers, dates or categories for one column as floats."""
        (data,) = as_table(cells, "values", allow_vector=True).columns
        field = self.schema.fields[column]
        return field.encode(data, f"Column {self.names[column]!r}").astype(float)

    def predict(self, column_values: Array) -> Array:
        """The predictions for encoded rows. For a classifier, the probabilities of the explained class."""
        table = _decode(self.preprocessor.schema, self.to_mode_values(column_values))
        if isinstance(self.predictor, TTModel):
            return self.predictor(table)
        class_position = find_labels(self.classes, self.predictor.classes)[0]
        return self.predictor.predict_proba(table)[:, class_position]

    def grid(self, column: int) -> Array:
        """Ascending encoded values that cover a column.

        A column of categories or of few numbers gives its distinct values. Any other gives quantiles, which
        resolve its dense regions, together with equally spaced points, which resolve its sparse regions.
        """
        if self.quadrature_weights is not None:
            low, high = _domain(self.models[0].features[column])
            return np.linspace(low, high, _GRID_SIZE + 1)
        values = self.column_values[:, column]
        distinct = np.unique(values[~np.isnan(values)]).astype(float)
        if self.schema.fields[column].kind == "category" or len(distinct) <= _GRID_SIZE:
            return distinct
        quantiles = np.quantile(distinct, np.linspace(0, 1, _GRID_SIZE // 2), method="nearest")
        equally_spaced = np.linspace(distinct[0], distinct[-1], _GRID_SIZE // 2)
        return np.union1d(quantiles, equally_spaced)

    def curve_grid(self, column: int) -> Array:
        """The `grid` for the effect of this column alone.

        A date with harmonics gives its distinct values, since a coarser grid would alias the cycles. Of very
        many it gives a random sample, which has no period of its own.
        """
        feature_maps = [
            feature_map
            for model in self.models
            for feature_map, own_column in zip(model.features, self.column_of_mode)
            if own_column == column
        ]
        if not any(isinstance(each, LearnedDate) and len(each.frequencies) for each in feature_maps):
            return self.grid(column)
        values = self.column_values[:, column]
        distinct = np.unique(values[~np.isnan(values)]).astype(float)
        return np.sort(np.random.default_rng(0).permutation(distinct)[:_MAX_CYCLE_POINTS])

    def feature_blocks(self, model: TTModel, mode: int) -> Iterator[tuple[Array, Array]]:
        """For each block of B rows, the (S, B) features of a mode and the (B,) weights of the rows."""
        n_rows = len(self.mode_values)
        for start in range(0, n_rows, _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            values = self.mode_values[rows, mode].astype(float)
            if self.quadrature_weights is None:
                weights = np.full(len(values), 1 / n_rows)
            else:
                weights = self.quadrature_weights[rows]
            yield encode(model.features[mode], values, model.means[mode]), weights

    def feature_means(self, model: TTModel) -> list[Array]:
        """The (S,) mean of the features of each mode."""
        means = []
        for mode in range(len(self.column_of_mode)):
            block_sums = [features @ weights for features, weights in self.feature_blocks(model, mode)]
            means.append(np.sum(block_sums, axis=0))
        return means


class _Selection(NamedTuple):
    """The part of a model that `target` selects. The fields are as in `ExplanationContext`."""

    predictor: TTModel | ClassModel
    models: list[TTModel]
    classes: list[Any]


def _select_target(model: Any, target: Any) -> _Selection:
    """Select a class of a classifier by its label, or a target of a regressor by its position."""
    if isinstance(model, ClassModel):
        return _select_class(model, target)
    if not isinstance(model, TTModel | MultiTargetModel):
        raise TypeError(f"Explanations need a fitted TTRegressor, TTClassifier or TTModel, not {model!r}.")
    models = [model] if isinstance(model, TTModel) else list(model.models)
    if target is None and len(models) == 1:
        target = 0
    if target not in range(len(models)):
        raise ValueError(f"The model has {len(models)} targets. Explain one: pass target=k or reg.model_[k].")
    return _Selection(models[target], [models[target]], classes=[])


def _select_class(model: ClassModel, target: Any) -> _Selection:
    """Select the class `target`. By default, select the second of two classes, or all of more than two."""
    classes = as_scalars(model.classes)
    models = list(model.models)
    if len(classes) == 2:
        # A binary classifier has one train, the log-odds of the second class. The first has their negative.
        (positive,) = models
        negative = replace(positive, weights=-positive.weights, intercept=-positive.intercept)
        models = [negative, positive]
        if target is None:
            target = classes[1]
    if target is None:
        return _Selection(model, models, classes)
    (position,) = find_labels([target], classes)
    if position < 0:
        raise ValueError(f"There is no class {target!r}. The classes are {listed(classes)}.")
    return _Selection(model, [models[position]], [classes[position]])


def _uniform_quadrature(model: TTModel) -> tuple[Array, Array]:
    """Gauss-Legendre nodes on the domain of each basis, of shape (M, N), and M weights that sum to 1."""
    low, high = np.transpose([_domain(feature_map) for feature_map in model.features])
    nodes, weights = legendre.leggauss(max(model.weights.shape) + _EXTRA_QUADRATURE_NODES)
    midpoints = (low + high) / 2
    half_widths = (high - low) / 2
    return midpoints + np.outer(nodes, half_widths), weights / 2


def _domain(feature_map: FeatureMap) -> tuple[float, float]:
    """The interval on which a basis is defined."""
    if not isinstance(feature_map, Basis) or feature_map.domain is None:
        raise ValueError(f"Explanations need a table X, since {feature_map} has no domain to average over.")
    return feature_map.domain


def _decode(schema: Schema, matrix: Array) -> Table:
    """The table that `schema` encodes as `matrix`."""
    columns = [field.decode(values) for field, values in zip(schema.fields, matrix.T)]
    return Table(columns, len(matrix))
