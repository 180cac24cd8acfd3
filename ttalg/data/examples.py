"""Reading and validation of the arguments X, y and sample_weight, in memory or on Dask.

Data in memory is treated as a single partition, so both cases take the same path: count the values of every
partition, infer the schema from the total counts, and encode each partition with that schema.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ttalg._util.types import Array
from ttalg.data.containers.columns import ObjectColumn, array_kind
from ttalg.data.containers.table import Table, as_table, check_width, concatenate, is_lazy, on_host
from ttalg.data.field import read_numbers
from ttalg.data.groups import GroupLabels, number_groups
from ttalg.data.labels import (
    as_scalars,
    distinct_labels,
    find_labels,
    label_column,
    merge_labels,
    sorted_classes,
)
from ttalg.data.messages import listed
from ttalg.data.parsing.inference import ValueCounts, count_values
from ttalg.data.parsing.missing import missing_mask
from ttalg.data.rows.base import LocalRows, Rows
from ttalg.data.rows.chunk import Chunk, count_nonzero_weights, local_rows
from ttalg.data.schema import Schema


class Examples(NamedTuple):
    """Encoded rows with their targets, ready for a fit.

    Attributes
    ----------
    schema : Schema
        How the columns of X were encoded.
    targets : sequence of Rows
        One `Rows` for each column of y. All of them share the same X and weights.
    is_vector : bool
        Whether y was one-dimensional.
    classes : (K,) array, or None
        The sorted distinct labels, if y holds class labels. A row's target is then its label's position.
    groups : integer array, or None
        The group of each row as in `Dataset`, if groups were given.
    """

    schema: Schema
    targets: Sequence[Rows[Chunk]]
    is_vector: bool
    classes: Array | None = None
    groups: Array | None = None


class Predictions(NamedTuple):
    """The predicted `values` for M rows, with the rows' true `targets` and their `weights`, if any."""

    values: Array
    targets: Table
    weights: Array | None


class _Partition(NamedTuple):
    """Consecutive rows before encoding. `start` is the number of the first row within the whole table."""

    X: Table
    y: Table
    weights: Array | None
    start: int
    groups: Table | None

    @property
    def nbytes(self) -> int:
        """The approximate size, from which Dask's scheduler decides whether to move the partition."""
        return np.dtype(float).itemsize * math.prod(self.X.shape)


class _Header(NamedTuple):
    """What all partitions have in common."""

    names: tuple[str, ...] | None
    n_targets: int
    is_vector: bool


def read_examples(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    groups: Any = None,
    labels: bool = False,
    like: Examples | None = None,
) -> Examples:
    """Read, validate and encode a table with its targets and weights.

    Rows in which every value of X and y is missing are left out.

    Parameters
    ----------
    X : table-like of shape (M, N)
        The features, in memory or as a Dask collection.
    y : array-like of shape (M,) or (M, K)
        The targets.
    sample_weight : array-like of shape (M,), optional
        Non-negative weights.
    groups : array-like of shape (M,), optional
        A label of any type for the group of each row.
    labels : bool, default False
        Whether y holds class labels of any type, and not numbers.
    like : Examples, optional
        The training examples, if these are validation rows. Their schema and classes are reused.

    Returns
    -------
    Examples

    Raises
    ------
    ValueError
        If the shapes disagree, a target or weight is missing or invalid, or no row has a positive weight.

    Warns
    -----
    DataWarning
        If a column is read in a way that the user may not expect.
    """
    if y is None:
        raise ValueError("A fit requires y to be passed, but the target y is None.")
    if like is not None:
        labels = like.classes is not None
    partitions = _read_partitions(X, y, sample_weight, labels, groups)
    header = partitions.sum(_header, add=lambda first, _: first)  # All partitions have the same header.

    if like is None:
        schema = Schema._from_value_counts(partitions.sum(_value_counts), header.names)
        classes = sorted_classes(partitions.sum(_distinct_labels, add=merge_labels)) if labels else None
    else:
        if header.n_targets != len(like.targets):
            raise ValueError(f"y has {len(like.targets)} targets, and y_val has {header.n_targets}.")
        schema = like.schema
        classes = like.classes

    rows = partitions.flat_map(_encode, schema, classes)
    if rows.sum(count_nonzero_weights) == 0:
        raise ValueError("There is nothing to fit: there are no rows, or every sample weight is zero.")
    targets = [rows.map(_select_target, index) for index in range(header.n_targets)]
    group_numbers = None if groups is None else number_groups(partitions.sum(_group_labels))
    return Examples(schema, targets, header.is_vector, classes, group_numbers)


def apply(function: Callable[[Any], Array], X: Any) -> Any:
    """``function(X)``, for a function with one result for each row. On Dask it is lazy, by partition."""
    if not is_lazy(X):
        return function(X)
    from ttalg.data.rows.dask import map_rows

    check_width(X)
    return map_rows(function, X)


def predict_examples(
    predict: Callable[[Table], Array], X: Any, y: Any, sample_weight: Any, *, labels: bool
) -> Predictions:
    """Predict the rows that a fit would read, and gather the results in memory, as a score needs them."""
    parts = _read_partitions(X, y, sample_weight, labels).sum(_predict_partition, predict)
    values = np.concatenate([part.values for part in parts])
    targets = parts[0].targets if len(parts) == 1 else concatenate([part.targets for part in parts])
    weights = [part.weights for part in parts if part.weights is not None]
    return Predictions(values, targets, np.concatenate(weights) if weights else None)


def _predict_partition(partition: _Partition, predict: Callable[[Table], Array]) -> list[Predictions]:
    """The predictions for one partition, in a list so that `Rows.sum` concatenates the results."""
    return [Predictions(predict(partition.X), partition.y, partition.weights)]


def _read_partitions(
    X: Any, y: Any, sample_weight: Any, labels: bool, groups: Any = None
) -> Rows[_Partition]:
    """Convert the arguments to partitions that hold the same rows of each."""
    read_y = partial(as_table, what="y", allow_vector=True, keep_zones=labels)
    if not any(map(is_lazy, (X, y, sample_weight, groups))):
        return _read_partition(X, read_y(y), sample_weight, groups)
    from ttalg.data.containers.partitions import paired_partitions

    check_width(X)
    check_width(y, "y")
    check_width(sample_weight, "sample_weight")
    check_width(groups, "groups")
    arguments = {"X": X, "y": y, "sample_weight": sample_weight, "groups": groups}
    return paired_partitions(
        _read_partition, read_y, **{name: on_host(data) for name, data in arguments.items()}
    )


def _read_partition(
    X: Any, y: Table, sample_weight: Any = None, groups: Any = None, start: int = 0
) -> LocalRows[_Partition]:
    """Check the shapes of one partition, and drop its empty rows."""
    X = as_table(X)
    if X.shape[1] == 0:
        raise ValueError(f"X has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required.")
    if y.n_rows != X.n_rows or y.shape[1] == 0:
        y_shape = (y.n_rows,) if y.is_vector else y.shape
        raise ValueError(f"X has {X.n_rows} rows, and y has shape {y_shape}: inconsistent sizes.")
    weights = None if sample_weight is None else _read_weights(sample_weight, X.n_rows)
    labels = None if groups is None else _read_groups(groups, X.n_rows)

    is_empty = empty_rows(X, y)
    if is_empty.any():
        X = X.filter(~is_empty)
        y = y.filter(~is_empty)
        if weights is not None:
            weights = weights[~is_empty]
        if labels is not None:
            labels = labels.filter(~is_empty)
    return LocalRows([_Partition(X, y, weights, start, labels)])


def _read_groups(groups: Any, n_rows: int) -> Table:
    """The group labels as a table of one column."""
    labels = as_table(groups, "groups", allow_vector=True, keep_zones=True)
    if labels.shape != (n_rows, 1):
        shape = (labels.n_rows,) if labels.is_vector else labels.shape
        raise ValueError(f"groups needs one label for each of the {n_rows} rows of X, and has shape {shape}.")
    return labels


def _group_labels(partition: _Partition) -> list[GroupLabels]:
    """The groups of one partition, in a list so that `Rows.sum` concatenates the results."""
    assert partition.groups is not None
    column = label_column(partition.groups)
    missing_rows = np.flatnonzero(missing_mask(column))
    if len(missing_rows) > 0:
        raise ValueError(
            f"groups has no label in row {partition.start + missing_rows[0]}. Give each row one."
        )
    return [GroupLabels(partition.start, *distinct_labels(column))]


def _read_weights(sample_weight: Any, n_rows: int) -> Array:
    """The sample weights as an (n_rows,) float array."""
    weights, _ = read_numbers(sample_weight, "sample_weight")
    if weights.shape != (n_rows, 1):
        raise ValueError(f"X has {n_rows} rows, and sample_weight has {weights.size} weights.")
    return weights[:, 0]


def empty_rows(X: Table, y: Table) -> Array:
    """A mask of the rows in which every value is missing, such as a spreadsheet leaves below its data."""
    is_empty: Array = np.logical_and.reduce([missing_mask(column) for column in y.columns])
    if is_empty.any():  # Usually no target is missing, and X need not be searched.
        for column in X.columns:
            is_empty &= missing_mask(column)
    return is_empty


def _header(partition: _Partition) -> _Header:
    return _Header(partition.X.names, n_targets=partition.y.shape[1], is_vector=partition.y.is_vector)


def _value_counts(partition: _Partition) -> tuple[ValueCounts, ...]:
    return count_values(partition.X)


def _distinct_labels(partition: _Partition) -> Array:
    labels, _ = distinct_labels(label_column(partition.y))
    return labels


def _encode(partition: _Partition, schema: Schema, classes: Array | None) -> list[Chunk]:
    """Encode and validate one partition. The y of each chunk is an (M, K) matrix of all targets."""
    y = _target_values(partition.y) if classes is None else _label_codes(partition.y, classes)
    _check_finite(y, "y", partition.start)
    weights = partition.weights
    if weights is not None:
        _check_finite(weights, "sample_weight", partition.start)
        if (weights < 0).any():
            raise ValueError(f"sample_weight must have no negative weight, and has {weights.min()}.")

    chunks = local_rows(schema.encode(partition.X), y, weights, partition.start).blocks
    for chunk in chunks:
        schema.check_finite(chunk.X)
    return chunks


def _check_finite(values: Array, what: str, start: int) -> None:
    """Raise a ValueError that names the first row with NaN or infinity. Rows are numbered from `start`."""
    is_finite = np.isfinite(values)
    if is_finite.all():
        return
    bad_rows = np.nonzero(~is_finite)[0]
    row = int(bad_rows[0])
    fault = "NaN, or another missing value," if np.isnan(values[row]).any() else "infinity"
    raise ValueError(f"{what} contains {fault} in row {start + row}.")


def _target_values(y: Table) -> Array:
    """Regression targets as an (M, K) float array."""
    for column in y.columns:
        if not isinstance(column, ObjectColumn) and array_kind(column) != "number":
            raise TypeError("y holds dates or durations. Give it as numbers, such as days since some date.")
    values, _ = read_numbers(y, "y")
    return values


def _label_codes(y: Table, classes: Array) -> Array:
    """The position of each row's label among `classes`, as an (M, 1) float array."""
    labels, codes = distinct_labels(label_column(y))
    positions = find_labels(labels, classes)
    unseen = as_scalars(labels[positions < 0])
    if unseen:
        raise ValueError(f"y_val has labels that y lacks: {listed(unseen)}.")
    return positions.astype(float)[codes, None]


def _select_target(chunk: Chunk, index: int) -> Chunk:
    return Chunk(chunk.X, chunk.y[:, index], chunk.weights, chunk.start)
