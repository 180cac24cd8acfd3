"""The values of one column, in one of two forms.

Numbers, dates and durations are a 1-D NumPy array, with NaN or NaT for missing values. Text and other Python
objects are an `ObjectColumn`.
"""

import datetime
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np

from ttalg._util.types import Array

TIME_DTYPES = {"date": "datetime64[us]", "duration": "timedelta64[us]"}

# Values of `numpy.dtype.kind`.
REAL_KINDS = "biuf"
_TIME_KINDS = "Mm"
_ARRAY_KINDS = REAL_KINDS + _TIME_KINDS

_PLAIN_NUMBER_TYPES = frozenset({float, int, bool, np.float64, np.int64, type(None)})


@dataclass(frozen=True)
class ObjectColumn:
    """A column of text or other objects, factorized so that each distinct value is parsed only once.

    Attributes
    ----------
    distinct : list
        The distinct values. None stands for every kind of missing value: None, NaN, NaT and pandas' NA.
    codes : (M,) integer array
        The position in `distinct` of each row's value.
    is_categorical : bool
        Whether the container gives the column a categorical dtype.
    """

    distinct: list[Any]
    codes: Array
    is_categorical: bool = False

    @classmethod
    def of(cls, values: list[Any], is_categorical: bool = False) -> "ObjectColumn":
        """Factorize a list of hashable values, in order of first appearance."""
        distinct, codes = _factorize(values)
        if _holds_datetimes(distinct) and any(map(_is_second_occurrence, values)):
            pairs, codes = _factorize([(value, _is_second_occurrence(value)) for value in values])
            distinct = [value for value, _ in pairs]
        # NaN and NaT differ from themselves. pandas' NA is recognized by name, since pandas is optional.
        distinct = [
            None if type(value).__name__ == "NAType" or value != value else value for value in distinct
        ]
        return cls(distinct, codes, is_categorical)

    def __len__(self) -> int:
        return len(self.codes)

    def counts(self) -> Counter[Any]:
        """The number of rows with each value."""
        counts: Counter[Any] = Counter()
        for value, n_rows in zip(self.distinct, np.bincount(self.codes).tolist()):
            counts[value] += n_rows  # None can occur more than once in `distinct`.
        return counts


ColumnData: TypeAlias = Array | ObjectColumn


def as_column(source: Any, keep_zones: bool) -> ColumnData:
    """Convert a list, an array or a series of any library.

    With `keep_zones`, times with a zone stay the container's own objects. Otherwise they become datetime64 in
    UTC, or objects that are equal only if they are the same instant, so that a parser can use them as keys.
    """
    if isinstance(source, ObjectColumn):
        return source
    column = _from_container(source, keep_zones)
    if keep_zones or not isinstance(column, ObjectColumn) or not _holds_datetimes(column.distinct):
        return column
    distinct = [_with_fixed_offset(cell) if _is_second_occurrence(cell) else cell for cell in column.distinct]
    return replace(column, distinct=distinct)


def plain_numbers(source: Any) -> Array | None:
    """A list or object array of plain numbers as floats, with NaN for None. Any other source gives None."""
    holds_objects = isinstance(source, list | tuple) or (
        type(source) is np.ndarray and source.dtype == object
    )
    if holds_objects and _PLAIN_NUMBER_TYPES.issuperset(map(type, source)):
        return np.array(source, dtype=float)
    return None


def as_object_column(column: ColumnData) -> ObjectColumn:
    """Factorize a column, unless it is factorized already."""
    if isinstance(column, ObjectColumn):
        return column
    distinct, codes = np.unique(column, return_inverse=True)
    kind = array_kind(column)
    if kind != "number":
        distinct = distinct.astype(TIME_DTYPES[kind])  # `tolist` would turn nanoseconds into integers.
    return ObjectColumn([None if value != value else value for value in distinct.tolist()], codes)


def as_list(column: ColumnData) -> list[Any]:
    """The value of each row."""
    if isinstance(column, ObjectColumn):
        return [column.distinct[code] for code in column.codes]
    return list(column)


def array_kind(array: Array) -> str:
    """What an array holds: "number", "date" or "duration"."""
    return {"M": "date", "m": "duration"}.get(array.dtype.kind, "number")


def take_rows(column: ColumnData, rows: Array | slice) -> ColumnData:
    """The rows that a mask or a slice selects. Distinct values that no longer occur are dropped."""
    if not isinstance(column, ObjectColumn):
        return column[rows]
    used_codes, new_codes = np.unique(column.codes[rows], return_inverse=True)
    distinct = [column.distinct[code] for code in used_codes]
    return ObjectColumn(distinct, new_codes, column.is_categorical)


def concatenate_columns(parts: Sequence[ColumnData]) -> Array | list[Any]:
    """The rows of all `parts` in order: an array if every part is one, and otherwise a list."""
    arrays = [part for part in parts if not isinstance(part, ObjectColumn)]
    if len(arrays) == len(parts):
        return np.concatenate(arrays)
    return [value for part in parts for value in as_list(part)]


def _factorize(values: list[Any]) -> tuple[list[Any], Array]:
    """The distinct values by Python's equality, and the position of each value among them."""
    code_of = dict(zip(dict.fromkeys(values), count()))
    codes = np.fromiter(map(code_of.__getitem__, values), np.uint32, len(values))
    return list(code_of), codes


def _holds_datetimes(values: list[Any]) -> bool:
    return any(issubclass(cls, datetime.datetime) for cls in set(map(type, values)))


def _is_second_occurrence(value: Any) -> bool:
    """Whether `value` is the later of two instants that share a local time, because the clocks went back.

    Only `fold` tells the two apart, and Python's equality ignores it within one zone (PEP 495).
    """
    return isinstance(value, datetime.datetime) and value.tzinfo is not None and value.fold == 1


def _with_fixed_offset(time: Any) -> Any:
    """The same instant and local time, with its offset from UTC in place of its zone."""
    return time.replace(tzinfo=datetime.timezone(time.utcoffset()), fold=0)


def _from_container(source: Any, keep_zones: bool) -> ColumnData:
    """Convert a column according to the type of its container."""
    if isinstance(source, list | tuple):
        return ObjectColumn.of(list(source))
    dtype = getattr(source, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in REAL_KINDS and not np.ma.isMaskedArray(source):
        return np.asarray(source)
    series = nw.from_native(source, pass_through=True, series_only=True)
    if isinstance(series, nw.Series):
        return _from_series(series, keep_zones)
    return _from_array_like(source)


def _from_series(series: nw.Series[Any], keep_zones: bool) -> ColumnData:
    """Convert a series of pandas, Polars or Arrow."""
    dtype = series.dtype
    if keep_zones and isinstance(dtype, nw.Datetime) and dtype.time_zone:
        # Only one row for each distinct time becomes a Python object.
        _, first_rows, codes = np.unique(series.to_numpy(), return_index=True, return_inverse=True)
        times = ObjectColumn.of(series[first_rows].to_list())
        return ObjectColumn(times.distinct, times.codes[codes])

    is_numpy_number = dtype.is_numeric() and dtype not in (nw.Int128, nw.UInt128)
    if is_numpy_number or dtype.is_temporal() or dtype == nw.Boolean:
        array = series.to_numpy()  # Times with a zone are converted to UTC.
        if array.dtype.kind in _ARRAY_KINDS:
            return array
    return ObjectColumn.of(series.to_list(), is_categorical=dtype in (nw.Categorical, nw.Enum))


def _from_array_like(source: Any) -> ColumnData:
    """Convert what narwhals does not wrap: NumPy's arrays, pandas' Categorical and Arrow's plain arrays."""
    dtype = getattr(source, "type", getattr(source, "dtype", ""))  # Arrow calls a dtype `type`.
    is_categorical = str(dtype).startswith(("categ", "dictionary"))
    array: Array = np.asanyarray(source)
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported. Give the real and the imaginary part a column each.")

    holds_times = array.dtype.kind in _TIME_KINDS
    if is_categorical or array.dtype.kind not in _ARRAY_KINDS:
        values = list(array) if holds_times else array.tolist()
        return ObjectColumn.of(values, is_categorical)
    if isinstance(array, np.ma.MaskedArray):
        missing = np.array("NaT", array.dtype) if holds_times else np.nan
        return np.where(array.mask, missing, array)
    return array
