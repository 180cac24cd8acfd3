"""`Table`, the one form of tabular input, and the conversion of every supported container to it."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from ttalg._util.limits import COLUMNS
from ttalg._util.types import Array
from ttalg.data.containers.columns import REAL_KINDS, ColumnData, as_column, concatenate_columns, take_rows
from ttalg.linalg.backend import is_non_numpy, to_numpy


@dataclass(frozen=True)
class Table:
    """The columns of a container. Each is converted on its first use.

    Attributes
    ----------
    sources : sequence
        Each column as the container holds it. For a 2-D array, this is the array's transpose.
    n_rows : int
        The number of rows.
    names : tuple of str, or None
        The column names, if the container has any.
    is_vector : bool
        Whether the container has only one axis.
    keep_zones : bool
        Whether times with a zone are read as the container's own objects, and not as datetime64 in UTC.
    """

    sources: Sequence[Any] | Array
    n_rows: int
    names: tuple[str, ...] | None = None
    is_vector: bool = False
    keep_zones: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return self.n_rows, len(self.sources)

    @property
    def matrix(self) -> Array | None:
        """The container itself if it is a 2-D array of real numbers, and otherwise None."""
        if type(self.sources) is np.ndarray and self.sources.dtype.kind in REAL_KINDS:
            return self.sources.T
        return None

    @property
    def columns(self) -> list[ColumnData]:
        """The converted columns."""
        return [self.column(position) for position in range(len(self.sources))]

    def column(self, position: int) -> ColumnData:
        """One converted column."""
        if position not in self._converted:
            try:
                self._converted[position] = as_column(self.sources[position], self.keep_zones)
            except TypeError as error:
                name = self.names[position] if self.names else position
                raise TypeError(
                    f"Column {name!r} cannot be read ({error}): "
                    "each entry of the argument must be a string, a date or a number."
                ) from None
        return self._converted[position]

    @cached_property
    def _converted(self) -> dict[int, ColumnData]:
        return {}

    def select(self, positions: list[int]) -> "Table":
        """The named columns at these positions. A table without names is returned unchanged."""
        if self.names is None or positions == list(range(len(self.sources))):
            return self
        sources = [self.sources[position] for position in positions]
        names = tuple(self.names[position] for position in positions)
        return Table(sources, self.n_rows, names)

    def filter(self, rows: Array | slice) -> "Table":
        """The rows that a mask or a slice selects."""
        columns = [take_rows(column, rows) for column in self.columns]
        return replace(self, sources=columns, n_rows=len(columns[0]))


def as_table(data: Any, what: str = "X", allow_vector: bool = False, keep_zones: bool = False) -> Table:
    """Convert a container of rows and columns.

    Parameters
    ----------
    data : table-like
        A DataFrame, a dict of columns, a list of records or of rows, or a 2-D array of any library.
    what : str, default "X"
        The name of the argument, for error messages.
    allow_vector : bool, default False
        Whether a series, a flat list or a 1-D array is accepted, as one column without a name.
    keep_zones : bool, default False
        Whether times keep their zone, as class labels must.

    Returns
    -------
    Table

    Raises
    ------
    TypeError
        If `data` is sparse, or is a lazy query.
    ValueError
        If `data` has the wrong number of axes, too many columns, or columns of unequal lengths.
    """
    if isinstance(data, Table):
        return data
    if keep_zones:
        return replace(as_table(data, what, allow_vector), keep_zones=True)
    check_width(data, what)
    if nw.dependencies.is_pandas_dataframe(data) and data.columns.is_unique:
        # Wrapping each column for narwhals would take most of the time of predicting a few rows.
        return Table([column for _, column in data.items()], len(data), tuple(map(str, data.columns)))
    if type(data) is not np.ndarray:
        data = _standard_container(on_host(data), what)

    if isinstance(data, nw.DataFrame):
        return Table(list(data.iter_columns()), len(data), tuple(map(str, data.columns)))
    if isinstance(data, Mapping):
        return _from_mapping(data, what)
    if isinstance(data, np.ndarray) and data.dtype.names:  # A structured array.
        return _from_mapping({name: data[name] for name in data.dtype.names}, what)
    if len(data.shape) == 1 and allow_vector:
        return Table([data], len(data), is_vector=True)
    if len(data.shape) != 2:
        raise ValueError(
            f"{what} must have shape (rows, columns), and has shape {data.shape}. Reshape your data."
        )
    return Table(data.T, len(data))


def concatenate(tables: Sequence[Table]) -> Table:
    """Stack the rows of tables that have the same columns."""
    columns_by_table = [table.columns for table in tables]
    columns = [concatenate_columns(parts) for parts in zip(*columns_by_table)]
    return replace(tables[0], sources=columns, n_rows=len(columns[0]))


def is_lazy(data: Any) -> bool:
    """Whether `data` is a Dask array, DataFrame or Series."""
    return type(data).__module__.startswith("dask")


def on_host(data: Any) -> Any:
    """Convert an array of PyTorch, JAX or another library to NumPy. Anything else is returned unchanged."""
    return to_numpy(data) if is_non_numpy(data) else data


def check_width(data: Any, what: str = "X") -> None:
    """Raise a ValueError if `data` has more columns than the limit. No value is read."""
    COLUMNS.check(_count_columns(data), f"{what} has", "Each row is one example: is the table transposed?")


def array_of_rows(rows: Any) -> Array:
    """Like `numpy.asarray`, except that numbers beside text stay numbers, in an object array."""
    array = np.asarray(rows)
    if array.dtype.kind in "US":
        return np.array(rows, dtype=object)
    return array


def _count_columns(data: Any) -> int:
    """The number of columns of a container, or 1 if it is not two-dimensional."""
    if isinstance(data, Mapping):
        return len(data)
    if isinstance(data, list | tuple) and data:
        first_row = data[0]
        if isinstance(first_row, list | tuple | range | Mapping):
            return len(first_row)
        row_shape: tuple[int, ...] = getattr(first_row, "shape", ())
    else:
        row_shape = getattr(data, "shape", ())[1:]
    return row_shape[0] if len(row_shape) == 1 else 1


def _standard_container(data: Any, what: str) -> Any:
    """Convert `data` to a narwhals DataFrame or Series, a mapping of columns, or a NumPy array."""
    if type(data) is dict:
        return data
    if type(data) in (list, tuple):
        return _from_rows(data)
    if sparse.issparse(data):
        raise TypeError(f"{what} is sparse, and must be dense. Convert it with .toarray().")
    if is_lazy(data):
        data = data.compute()
    data = nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(data, nw.LazyFrame):
        raise TypeError(f"{what} is a lazy query. Collect it first, and take all columns from that result.")

    if isinstance(data, nw.DataFrame | nw.Series | Mapping):  # An xarray Dataset is a mapping.
        return data
    if hasattr(data, "column_names"):  # An Arrow RecordBatch.
        return {name: data[name] for name in data.column_names}
    if hasattr(data, "coords") and data.ndim == 2 and data.dims[1] in data.coords:  # An xarray DataArray.
        names = data[data.dims[1]].to_numpy().tolist()
        return dict(zip(names, data.to_numpy().T, strict=True))
    if np.ma.isMaskedArray(data):
        needs_mask = data.dtype.names or np.ma.is_masked(data)
        return data if needs_mask else data.data
    arrow_type = getattr(data, "type", None)
    value_type = getattr(arrow_type, "value_type", arrow_type)  # A dictionary type wraps that of its values.
    if getattr(value_type, "tz", None):  # NumPy would drop the zone of a plain Arrow array.
        return nw.from_native(sys.modules["pyarrow"].chunked_array([data]), series_only=True)
    if isinstance(data, list | tuple):
        return _from_rows(data)
    return np.asarray(data)


def _from_rows(rows: Sequence[Any]) -> dict[Any, list[Any]] | Array:
    """Convert dicts or named tuples to a dict of columns, and any other rows to an array."""
    if rows and is_non_numpy(rows[0]):
        rows = [on_host(row) for row in rows]
    if rows and (isinstance(rows[0], Mapping) or hasattr(rows[0], "_asdict")):
        mapping_types = (dict, Mapping)  # The test for a dict is much faster than the general one.
        records = [row if isinstance(row, mapping_types) else row._asdict() for row in rows]
        names = dict.fromkeys(chain.from_iterable(records))
        return {name: [record.get(name) for record in records] for name in names}
    return array_of_rows(rows)


def _from_mapping(columns: Mapping[Any, Any], what: str) -> Table:
    """Convert a mapping from names to columns. A mapping of scalars is one row."""
    check_width(columns, what)
    names = tuple(map(str, columns))
    sources = [_as_sequence(values) for values in columns.values()]
    n_rows = len(sources[0]) if sources else 0
    for name, source in zip(names, sources):
        is_vector = getattr(source, "ndim", 1) == 1 and not isinstance(source, Mapping)
        if len(source) != n_rows or not is_vector:
            raise ValueError(f"Column {name!r} of {what} must be a flat sequence of {n_rows} values.")
    return Table(sources, n_rows, names)


def _as_sequence(values: Any) -> Any:
    """Wrap a scalar in a sequence of length one. A string counts as a scalar."""
    if isinstance(values, list):
        return values
    values = on_host(values)
    if isinstance(values, np.ndarray) and values.ndim == 0:
        return values[None]
    if np.iterable(values) and not isinstance(values, str | bytes):
        return values
    return [values]
