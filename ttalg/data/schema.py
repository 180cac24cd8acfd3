"""Encoding of a whole table as a matrix of floats, with NaN for missing values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ttalg._util.types import Array
from ttalg.data.containers.columns import plain_numbers
from ttalg.data.containers.names import match_names
from ttalg.data.containers.table import Table, as_table
from ttalg.data.field import Field
from ttalg.data.parsing.inference import ValueCounts, count_values, infer_field

_BATCH_ROWS = 2**16  # Prediction takes this many rows at a time, which bounds its memory.


@dataclass(frozen=True)
class Schema:
    """The columns of a training table, and how each of them is read.

    Attributes
    ----------
    fields : sequence of Field
        How each column is read.
    names : sequence of str, or None
        The column names, if the training table had any.

    Examples
    --------
    >>> schema = ttalg.features.Schema.of({"price": ["$1,200.50", "?"], "colour": ["red", "blue"]})
    >>> [field.kind for field in schema.fields], schema.fields[1].levels
    (['number', 'category'], ('blue', 'red'))
    >>> schema.encode([{"colour": "Red", "price": 2}, {"colour": "green", "price": "$3"}])
    array([[ 2.,  1.],
           [ 3., nan]])
    """

    fields: Sequence[Field]
    names: Sequence[str] | None = None

    @classmethod
    def of(cls, X: Any) -> Self:
        """Infer the schema of a table in memory.

        Parameters
        ----------
        X : table-like of shape (M, N)
            A DataFrame, a dict of columns, a list of records or of rows, or a 2-D array.

        Returns
        -------
        Schema

        Warns
        -----
        DataWarning
            If a column is read in a way that you may not expect.
        """
        table = as_table(X)
        return cls._from_value_counts(count_values(table), table.names)

    @classmethod
    def _from_value_counts(cls, columns: Sequence[ValueCounts], names: tuple[str, ...] | None) -> Self:
        """Infer the schema from the value counts of each column."""
        if names == _default_names(len(columns)):
            names = None
        fields = tuple(
            infer_field(counts, is_categorical, _column_title(names, index))
            for index, (counts, is_categorical) in enumerate(columns)
        )
        return cls(fields, names)

    @cached_property
    def is_numeric(self) -> bool:
        """Whether every column holds numbers."""
        return all(field.kind == "number" for field in self.fields)

    @property
    def labels(self) -> tuple[str, ...]:
        """The column names, or "x0", "x1" and so on if there are none."""
        if self.names:
            return tuple(self.names)
        return tuple(f"x{index}" for index in range(len(self.fields)))

    def check(self, X: Any) -> Table:
        """Match the columns of a table to this schema: by name if both have names, and otherwise by position.

        Parameters
        ----------
        X : table-like
            A table with the training columns. If it is matched by name, it may have other columns too.

        Returns
        -------
        Table
            The training columns of `X`, in training order.

        Raises
        ------
        ValueError
            If a named column is absent, or if the number of unnamed columns is wrong.
        """
        table = as_table(X)
        n_columns = len(self.fields)
        if table.names is not None and table.names != self.names:
            # The default names "0", "1", ... count as no names, but they still reveal a permutation.
            expected = tuple(self.names) if self.names else _default_names(n_columns)
            is_permutation = sorted(expected) == sorted(table.names)
            if is_permutation or (self.names and table.names != _default_names(len(table.names))):
                return table.select(match_names(expected, table.names))
        if table.shape[1] != n_columns:
            raise ValueError(
                f"X has {table.shape[1]} features, but ttalg is expecting {n_columns} features as input."
            )
        return table

    def encode(self, X: Any) -> Array:
        """Encode a table as a matrix.

        Parameters
        ----------
        X : table-like
            M rows with the training columns, which are matched as in `check`.

        Returns
        -------
        (M, N) array
            The encoded values, with NaN for missing values and for unseen categories. If every field is a
            number and `X` is a NumPy array of real numbers, it is not copied.

        Raises
        ------
        ValueError
            If the columns do not match, or if a column is of another kind or unit than in training.

        Warns
        -----
        DataWarning
            If a few cells cannot be parsed, or if most rows of a column have unseen categories.
        """
        table = self.check(X)
        if self.is_numeric and table.matrix is not None:
            return table.matrix
        matrix = np.empty(table.shape, order="F")
        for index, column in enumerate(self._encode_columns(table)):
            matrix[:, index] = column
        return matrix

    def batches(self, X: Any) -> Iterator[Array]:
        """Encode a table like `encode`, in batches of rows of bounded size.

        Parameters
        ----------
        X : table-like
            Rows with the training columns.

        Yields
        ------
        (B, N) array
            Consecutive encoded rows.

        Raises
        ------
        ValueError
            As for `encode`, and also if a value is infinite.
        """
        table = self.check(X)
        matrix = table.matrix if self.is_numeric else None
        columns = list(self._encode_columns(table)) if matrix is None else []
        for start in range(0, table.n_rows, _BATCH_ROWS):
            rows = slice(start, start + _BATCH_ROWS)
            if matrix is None:
                batch = np.array([column[rows] for column in columns], float).T
            else:
                batch = matrix[rows]
            self.check_finite(batch)
            yield batch

    def check_finite(self, matrix: Array) -> None:
        """Check that encoded rows hold no infinity. NaN is allowed, since it marks a missing value.

        Parameters
        ----------
        matrix : (M, N) array
            Encoded rows.

        Raises
        ------
        ValueError
            If a value is infinite. The message names the first such column.
        """
        is_infinite = np.isinf(matrix)
        if is_infinite.any():
            first_column = int(is_infinite.any(axis=0).argmax())
            raise ValueError(f"{_column_title(self.names, first_column)} contains infinity.")

    def _encode_columns(self, table: Table) -> Iterator[Array]:
        for index, field in enumerate(self.fields):
            numbers = plain_numbers(table.sources[index]) if field._accepts_plain_numbers() else None
            if numbers is None:
                yield field.encode(table.column(index), _column_title(self.names, index))
            else:
                yield numbers


def _default_names(n_columns: int) -> tuple[str, ...]:
    """The names "0", "1", ... that pandas gives to the columns of an array."""
    return tuple(map(str, range(n_columns)))


def _column_title(names: Sequence[str] | None, index: int) -> str:
    """How a message refers to a column: "Column 'price'", or "Column 3" if there are no names."""
    if names is None:
        return f"Column {index}"
    return f"Column {names[index]!r}"
