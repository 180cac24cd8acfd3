"""The warning about input data, and the formatting of values in messages."""

from collections.abc import Iterable
from typing import Any

from ttalg._util.callers import warn_at_caller


class DataWarning(UserWarning):
    """A column was read in a way that you may not expect. The message names the column."""


def warn(message: str) -> None:
    """Issue a `DataWarning` that points at the first caller outside ttalg."""
    warn_at_caller(DataWarning(message))


def listed(values: Iterable[Any], limit: int = 5) -> str:
    """Format the first `limit` values for a message, such as "'a', 'b' and 3 more"."""
    values = list(values)
    shown = ", ".join(map(repr, values[:limit]))
    if len(values) <= limit:
        return shown
    return f"{shown} and {len(values) - limit:,} more"
