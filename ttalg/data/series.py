"""Time series input: a series with its exogenous inputs, and results in the container of that series."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from ttalg._util.types import Array
from ttalg.data.field import read_dates, read_numbers
from ttalg.data.timeline import Clock, has_index, local_dates, read_time_index


class SeriesData(NamedTuple):
    """A series of T values and its K exogenous inputs, with room for some steps ahead.

    Attributes
    ----------
    values : (T + steps, 1 + K) array
        The series in column 0, padded with NaN for the steps ahead, and the inputs beside it.
    exog_names : tuple of str, or None
        The names of the inputs, if they have any.
    clock : Clock or None
        How the index advances, if there is one.
    dates : (T + steps,) datetime64 array, or None
        The wall-clock time of each row, if an index holds dates.
    y : object
        The series as it was passed, or a pandas Series if it was a table with a time column.
    future : pandas.Index or None
        The index of the steps ahead, if there are any and `y` has an index.
    table : narwhals.DataFrame or None
        The table that was passed as the series, if results take its form.
    """

    values: Array
    exog_names: tuple[str, ...] | None
    clock: Clock | None
    dates: Array | None
    y: Any
    future: Any
    table: Any

    def wrap(self, values: Array) -> Any:
        """Values for the steps ahead, or for the series' own times if there are none, in its container."""
        if not has_index(self.y):
            return values
        import pandas as pd

        index = self.y.index if self.future is None else self.future
        series = pd.Series(values, index, name=self.y.name)
        return series if self.table is None else _as_table_like(self.table, series)

    def labels(self, rows: Array) -> Sequence[Any]:
        """What a message calls these rows of the series: their times, or else their positions."""
        labels = self.y.index[rows] if has_index(self.y) else rows
        return [label if isinstance(label, int | float) else str(label) for label in labels.tolist()]


def read_series(y: Any, exog: Any, steps: int = 0, clock: Clock | None = None) -> SeriesData:
    """Read and validate a series and its exogenous inputs.

    Parameters
    ----------
    y : array-like of shape (T,), or a table of one time column and one value column
        The series.
    exog : table-like of shape (T + steps, K), or None
        The inputs. If both arguments have an index or a time column, `exog` may start earlier and end later.
    steps : int, default 0
        The number of steps to forecast.
    clock : Clock, optional
        The clock that the indexes must follow.

    Returns
    -------
    SeriesData

    Raises
    ------
    ValueError
        If the arguments are not aligned, an index is invalid, or a column is empty or holds infinity.
    """
    indexed = with_time_index(y)
    has_time_column = indexed is not y
    table = nw.from_native(y, eager_only=True) if has_time_column and not has_index(y) else None
    y = indexed
    series, _ = read_numbers(y, "y")
    if series.shape[1] != 1:
        raise ValueError(f"y must be one series, and has shape {series.shape}. Pass others as exog.")
    if has_index(y) and y.ndim == 2:
        y = y.iloc[:, 0]
    values = np.vstack([series, np.full((steps, 1), np.nan)])
    clock = Clock.of(y, "y", clock)

    exog_names = None
    if exog is not None:
        exog = with_time_index(exog)
        inputs, exog_names = read_numbers(exog, "exog")
        if has_time_column and has_index(exog) and exog.index.dtype.kind == "i":
            exog = None  # Its row numbers are no times, so it goes with y by position.
        if has_index(y) and has_index(exog):
            start = _starting_row(y, exog)
            exog = exog.iloc[start:]
            inputs = inputs[start:]
        _check_aligned(y, exog, len(series), len(inputs), steps)
        values = np.hstack([values, inputs[: len(values)]])
        clock = Clock.of(exog, "exog", clock)
    _check_values(values, exog_names)

    future = _future_index(y, exog, clock, steps) if steps > 0 and has_index(y) else None
    dates = None
    if has_index(exog):
        dates = local_dates(exog.index[: len(values)])
    elif has_index(y):
        dates = local_dates(y.index)
        if dates is not None and future is not None:
            dates = np.append(dates, np.asarray(local_dates(future)))
    return SeriesData(values, exog_names, clock, dates, y, future, table)


def with_time_index(data: Any) -> Any:
    """A table with one time column and others as a pandas DataFrame with that index. Else, `data` itself."""
    frame = nw.from_native(data, pass_through=True)
    if not isinstance(frame, nw.DataFrame) or len(frame.columns) < 2:
        return data
    names = [column.name for column in frame.iter_columns() if _holds_times(column)]
    if len(names) != 1:
        return data
    (name,) = names
    if has_index(data):
        return data.set_index(name)
    try:
        import pandas as pd
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            f"The time column {name!r} needs pandas. Install it, or pass the values alone.", name="pandas"
        ) from None

    index = pd.Index(frame[name].to_numpy(), name=name)
    zone = getattr(frame[name].dtype, "time_zone", None)
    if zone is not None:
        index = pd.to_datetime(index, utc=True).tz_convert(zone)
    values, value_names = read_numbers(frame.drop(name).to_native(), "A table with a time column")
    return pd.DataFrame(values, index, value_names)


def _holds_times(column: Any) -> bool:
    """Whether a column holds dates or durations, or dates as text. Text that is a number is no date."""
    if column.dtype in (nw.Date, nw.Datetime, nw.Duration):
        return True
    if column.dtype not in (nw.String, nw.Object):
        return False
    cells = column.to_list()
    return not _can_read(read_numbers, cells) and _can_read(read_dates, cells)


def _can_read(reader: Any, cells: list[Any]) -> bool:
    try:
        reader(cells, "The column")
    except (TypeError, ValueError):
        return False
    return True


def _as_table_like(table: Any, series: Any) -> Any:
    """A pandas Series as a table with the library, the columns and the type of time of `table`."""
    time_name = series.index.name
    times = read_time_index(series, "y")
    zone = getattr(times, "tz", None)
    naive = times if zone is None else times.tz_convert(None)
    columns = {time_name: naive.as_unit("ns").to_numpy(), series.name: series.to_numpy()}
    result = nw.from_dict(columns, backend=table.implementation)

    time = nw.col(time_name)
    if zone is not None:
        time = time.dt.replace_time_zone("UTC")
    dtype = table.schema[time_name]
    if dtype.is_temporal():  # Dates in text are returned as dates.
        time = time.cast(dtype)
    return result.with_columns(time).select(table.columns).to_native()


def _future_index(y: Any, exog: Any, clock: Clock | None, steps: int) -> Any:
    """The times that follow `y`: those of `exog` if it has an index, and otherwise those of the `clock`."""
    if has_index(exog):
        return exog.index[len(y) : len(y) + steps].rename(y.index.name)
    if clock is None:
        raise ValueError("One value does not determine the step of the index of y. Pass two, or an array.")
    return clock.after(y, steps)


def _check_values(values: Array, exog_names: Sequence[str] | None) -> None:
    """Check that no column is empty or holds infinity."""
    names = exog_names or range(values.shape[1] - 1)
    for what, column in zip(["y", *(f"Column {name!r} of exog" for name in names)], values.T):
        if np.isinf(column).any():
            raise ValueError(f"{what} contains infinity, in row {np.isinf(column).argmax()}.")
        if np.isnan(column).all():
            raise ValueError(f"{what} has no values.")


def _starting_row(y: Any, exog: Any) -> int:
    """The row of `exog` that has the first time of `y`, or 0 if none does."""
    if len(y) == 0:
        return 0
    rows = np.flatnonzero(read_time_index(exog, "exog") == read_time_index(y, "y")[0])
    return int(rows[0]) if len(rows) > 0 else 0


def _check_aligned(y: Any, exog: Any, y_rows: int, exog_rows: int, steps: int) -> None:
    """Check that `exog` starts with `y` and has `steps` more rows. With indexes to compare, more are fine."""
    both_have_index = has_index(y) and has_index(exog)
    needed_rows = y_rows + steps
    if exog_rows < needed_rows or (exog_rows > needed_rows and not both_have_index):
        further = f" and then {steps} for the steps ahead" if steps > 0 else ""
        raise ValueError(f"exog must have {y_rows} rows that go with y{further}, and has {exog_rows}.")
    if not both_have_index:
        return
    differs = read_time_index(y, "y") != read_time_index(exog, "exog")[:y_rows]
    if differs.any():
        row = differs.argmax()
        raise ValueError(
            f"exog is not aligned with y: row {row} is {exog.index[row]}, and {y.index[row]} in y."
        )
