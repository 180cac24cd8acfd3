"""Encoding of one column as floats, with NaN for missing values.

A `Field` encodes a column as it was read in training. `read_numbers` and `read_dates` encode arguments that
have no training counterpart, such as targets and weights.

A *stray* is a cell that cannot be parsed as the kind and unit of its column, such as "ask" among prices.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ttalg._util.checksums import checksum
from ttalg._util.types import Array
from ttalg.data.containers.columns import TIME_DTYPES, ColumnData, ObjectColumn, array_kind, as_object_column
from ttalg.data.containers.table import as_table
from ttalg.data.messages import listed, warn
from ttalg.data.parsing.categories import Level, level_codes
from ttalg.data.parsing.durations import HOURS_AND_MINUTES, time_units, zone_of_unit
from ttalg.data.parsing.missing import clean_cell, missing_mask, present_cells
from ttalg.data.parsing.notation import ParsedColumn, parse_column
from ttalg.data.parsing.numbers import is_currency, is_plain_number

MIN_PARSED_FRACTION = 0.9
"""A column holds numbers, dates or durations if this fraction of its distinct values parses as such."""

REMEDIES = {
    "number": "Convert the column to numbers in one unit.",
    "date": "Convert the column to dates, or write them like 2024-01-31.",
    "duration": "Convert the column to durations.",
}
_STRAY_BITS = 8  # Too few bits to identify a word, and enough to notice nearly every new word.
_MICROSECONDS_PER_SECOND = 1e6


class Field(NamedTuple):
    """How one column is read.

    Attributes
    ----------
    kind : {"number", "date", "duration", "category"}
        Dates are encoded as seconds since 1970 in UTC, and durations as seconds.
    levels : tuple
        The categories, whose positions are their codes. None is a level if training had missing values. For
        any other kind, these are words that count as missing: a fit leaves them empty, and sets `strays`.
    notation : str
        The notation of the training text: the decimal mark, or the order of a date's parts, such as "DMY".
    unit : str
        The unit or currency sign of the training text. For times of day, it includes their zone.
    loose : bool
        Whether a category also matches in another case or spelling, and markers such as "NA" are missing.
    identifier : bool
        Whether the categories that occurred only once in training were left out.
    gaps : float or None
        The fraction of training rows with a missing value.
    strays : tuple of int
        One-byte checksums of the training cells that could not be parsed as this kind. At prediction, such
        cells count as missing without a warning.
    exact_unit : bool
        Whether text must show `unit`. Otherwise, text without a unit is taken to be in `unit`.
    legacy_dates : bool
        Whether dates in text are parsed as ttalg 0.2 parsed them, for a model that was fitted that way.
    """

    kind: str = "number"
    levels: tuple[Level, ...] = ()
    notation: str = ""
    unit: str = ""
    loose: bool = False
    identifier: bool = False
    gaps: float | None = None
    strays: tuple[int, ...] = ()
    exact_unit: bool = False
    legacy_dates: bool = False

    def encode(self, column: ColumnData, what: str = "The column") -> Array:
        """Encode a column as real numbers.

        Parameters
        ----------
        column : (M,) array or ObjectColumn
            A column of a `Table`.
        what : str, default "The column"
            The name of the column, for messages.

        Returns
        -------
        (M,) array
            The numbers, with NaN for missing values and for categories that are not among the levels.

        Raises
        ------
        ValueError
            If the column is of another kind or unit, or if its notation is ambiguous.

        Warns
        -----
        DataWarning
            If a few cells cannot be parsed, or if most rows have categories that training did not have.
        """
        if self.kind == "category":
            return self._encode_categories(as_object_column(column), what)
        if not isinstance(column, ObjectColumn) and array_kind(column) == self.kind:
            return column if self.kind == "number" else _to_seconds(column, TIME_DTYPES[self.kind])
        was_empty_in_training = self.gaps == 1
        if was_empty_in_training or missing_mask(column).all():
            return np.full(len(column), np.nan)
        if not isinstance(column, ObjectColumn):
            raise ValueError(f"{what} must hold a {self.kind} in each row, and holds {column.dtype}.")
        return self._encode_quantities(column, what)

    def decode(self, values: Array) -> Array:
        """Invert `encode`.

        Parameters
        ----------
        values : (M,) array
            Encoded values.

        Returns
        -------
        (M,) array
            Numbers, datetime64, timedelta64, or levels in an object array. NaN becomes NaT for a time, and
            None for a category.
        """
        if self.kind == "number":
            return values
        if self.kind == "category":
            levels = [None if math.isnan(code) else self.levels[int(code)] for code in values]
            return np.array(levels, dtype=object)
        return (_MICROSECONDS_PER_SECOND * values).round().astype(TIME_DTYPES[self.kind])

    def accepted_numbers(self, parsed: ParsedColumn) -> dict[Any, float]:
        """The number of each `parsed` cell whose unit this field accepts."""
        if self.exact_unit:
            return parsed.numbers_in(self.unit)
        unit = self.unit
        if not unit:
            # A field without a unit also accepts one currency, or else times without seconds.
            currencies = [found for found in parsed.units() if is_currency(found)]
            unit = currencies[0] if currencies else HOURS_AND_MINUTES
        accepted = {unit, ""}
        if self.kind == "duration":  # A time of day may leave out its seconds, its zone, or both.
            accepted.update(time_units(zone_of_unit(unit)), time_units(""))
        return {
            cell: number for cell, (number, cell_unit) in parsed.quantities.items() if cell_unit in accepted
        }

    def _accepts_plain_numbers(self) -> bool:
        """Whether a cell that is a Python number is encoded as itself, so that it needs no parsing."""
        needs_unit = self.exact_unit and self.unit != ""
        was_empty_in_training = self.gaps == 1
        return self.kind == "number" and not needs_unit and not was_empty_in_training

    def _encode_categories(self, column: ObjectColumn, what: str) -> Array:
        codes = level_codes(column.distinct, tuple(self.levels), self.loose)
        encoded: Array = codes[column.codes]
        if np.isnan(codes).any() and not self.identifier:
            self._warn_if_mostly_unseen(column, encoded, what)
        return encoded

    def _warn_if_mostly_unseen(self, column: ObjectColumn, encoded: Array, what: str) -> None:
        """Warn if most rows have new categories, which suggests that the column is spelled differently."""
        is_present = ~missing_mask(column)
        unseen_codes = column.codes[np.isnan(encoded) & is_present]
        n_unseen = len(unseen_codes)
        if n_unseen > max(is_present.sum() / 2, 1):
            unseen = [column.distinct[code] for code in np.unique(unseen_codes)]
            warn(
                f"{what} has categories that training did not have in {n_unseen:,} of {len(column):,} "
                f"rows: {listed(unseen)}. The model averages over the column for them. "
                f"It knows {listed(self.levels)}."
            )

    def _encode_quantities(self, column: ObjectColumn, what: str) -> Array:
        """Parse the cells as this field's numbers, dates or durations."""
        distinct = [clean_cell(cell) for cell in column.distinct]
        missing_words = set(self.levels)
        cells = [cell for cell in present_cells(distinct) if cell not in missing_words]
        parsed = parse_column(self.kind, cells, self.notation, self.legacy_dates)
        # Text such as "1.200", which Python's `float` accepts, is taken to have a decimal point.
        if parsed.ambiguity and not all(map(is_plain_number, cells)):
            remedy = parsed.remedy or REMEDIES[self.kind]
            raise ValueError(f"{what} is ambiguous: {parsed.ambiguity}. {remedy}")

        numbers = self.accepted_numbers(parsed)
        new_strays = [
            cell for cell in cells if cell not in numbers and stray_checksum(cell) not in self.strays
        ]
        if new_strays:
            expected = f"{self.kind} in {self.unit!r}" if self.unit else self.kind
            if len(numbers) < MIN_PARSED_FRACTION * (len(numbers) + len(new_strays)):
                raise ValueError(
                    f"{what} must hold a {expected} in each row, and holds {listed(new_strays)}."
                )
            warn(
                f"{what} holds {listed(new_strays)} where a {expected} should be. "
                "Those cells count as missing."
            )
        distinct_numbers = np.array([numbers.get(cell, np.nan) for cell in distinct])
        return np.asarray(distinct_numbers[column.codes])


def stray_checksum(cell: Any) -> int:
    """The entry of `Field.strays` for a cell."""
    return checksum(str(cell), _STRAY_BITS)


def read_numbers(data: Any, what: str) -> tuple[Array, tuple[str, ...] | None]:
    """Read a vector or a table in which every cell is a number, as such or in text, or is missing.

    Parameters
    ----------
    data : vector or table-like
        Any container that `as_table` accepts.
    what : str
        The name of the argument, for error messages.

    Returns
    -------
    matrix : (M, K) float array
        The numbers, with NaN for missing values. A vector gives K = 1.
    names : tuple of str, or None
        The column names, if `data` has any.

    Raises
    ------
    ValueError
        If a cell is not a number, or is ambiguous.
    """
    table = as_table(data, what, allow_vector=True)
    if table.matrix is not None:
        return table.matrix.astype(float, copy=False), table.names
    columns = [_encode_strictly("number", column, what).astype(float, copy=False) for column in table.columns]
    n_rows, n_columns = table.shape
    if n_columns == 1:
        return columns[0][:, None], table.names  # A view, so that a long vector is not copied.
    return np.reshape(columns, (n_columns, n_rows)).T, table.names


def read_dates(values: Any, what: str) -> Array:
    """Read a vector of dates as datetime64[us] in UTC. A ValueError names `what` if a cell is not a date."""
    (column,) = as_table(values, what, allow_vector=True).columns
    seconds = _encode_strictly("date", column, what)
    return Field("date").decode(seconds)


def _encode_strictly(kind: str, column: ColumnData, what: str) -> Array:
    """Encode a column as this `kind`, and raise a ValueError if any cell has another kind or unit."""
    if not isinstance(column, ObjectColumn):
        return Field(kind).encode(column, what)
    cells = present_cells(column.distinct)
    parsed = parse_column(kind, cells)
    unit = parsed.main_unit()
    numbers = parsed.numbers_in(unit)
    strays = [cell for cell in cells if cell not in numbers]
    if strays:
        raise ValueError(f"{what} must hold a {kind} in each row, and holds {listed(strays)}.")
    return Field(kind, unit=unit).encode(column, what)


def _to_seconds(times: Array, dtype: str) -> Array:
    """Convert dates to seconds since 1970, or durations to seconds. NaT becomes NaN."""
    origin = np.zeros((), dtype)
    return np.asarray((times.astype(dtype) - origin) / np.timedelta64(1, "s"))
