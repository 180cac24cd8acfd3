"""NumPy-style indexing of a train, for the keys that select a smaller train or a set of entries."""

from collections.abc import Sequence
from types import EllipsisType, NoneType
from typing import Any

import numpy as np

from ttalg._util.types import Array
from ttalg.linalg.backend import reshape, take, to_numpy
from ttalg.train.cores import identity, shape_of
from ttalg.train.ops.entries import checked_indices, entries_at, single_entry
from ttalg.train.ops.modes import drop_modes
from ttalg.train.scaling.balancing import absorb_exponent

_INTEGER_TYPES = frozenset({int, np.int64, np.int32})


def select(cores: Sequence[Array], key: Any) -> list[Array] | Any:
    """Compute ``tensor[key]``.

    If integers and integer arrays index every mode, the result is those entries. Otherwise it is a list of
    cores.
    """
    if type(key) is tuple and len(key) == len(cores) and _INTEGER_TYPES.issuperset(map(type, key)):
        entry = single_entry(cores, key)
        if entry is not None:
            return entry

    shape = shape_of(cores)
    items = _expand_key(key, shape)
    # As in NumPy, an "advanced" index is an integer array. An integer is such an array with no axes.
    advanced = {position: item for position, item in enumerate(items) if isinstance(item, np.ndarray)}
    if len(advanced) == len(items):
        return _select_entries(cores, items)

    _require_unmoved_axes(key, list(advanced.values()))
    selected = _select_slices(cores, items)
    if 0 in shape_of(selected):
        raise IndexError(f"The index {key} selects nothing from shape {shape}, and a train cannot be empty.")
    integer_positions = {position for position, array in advanced.items() if array.ndim == 0}
    selected, exponent = drop_modes(selected, integer_positions)
    return absorb_exponent(selected, exponent)


def _expand_key(key: Any, shape: tuple[int, ...]) -> list[Any]:
    """Expand `key` to one slice or integer array for each mode, and None for each new axis."""
    items = list(key) if isinstance(key, tuple) else [key]
    ellipses = [position for position, item in enumerate(items) if item is Ellipsis]
    n_indexed = len([item for item in items if item is not None and item is not Ellipsis])
    if len(ellipses) > 1:
        raise IndexError("An index can have only one ellipsis.")
    if n_indexed > len(shape):
        raise IndexError(f"Too many indices for shape {shape}: got {n_indexed}.")

    full_slices = [slice(None)] * (len(shape) - n_indexed)
    if ellipses:
        items[ellipses[0] : ellipses[0] + 1] = full_slices
    else:
        items += full_slices

    mode = 0
    for position, item in enumerate(items):
        if item is not None:
            items[position] = _checked_item(item, mode, shape)
            mode += 1
    return items


def _checked_item(item: Any, mode: int, shape: tuple[int, ...]) -> slice | Array:
    """Validate the index of one mode. A slice is kept, and anything else becomes an integer array."""
    if isinstance(item, slice):
        return item
    array = to_numpy(item)
    size = shape[mode]
    if array.dtype == bool and array.shape == (size,):
        return np.flatnonzero(array)
    if array.size > 0:
        if array.dtype.kind not in "iu":
            raise IndexError(
                f"Mode {mode} of shape {shape} takes integers, a slice or a mask of length {size}, "
                f"got {item!r}."
            )
        if int(array.min()) < -size or int(array.max()) >= size:
            raise IndexError(f"Index {item} is out of range for mode {mode} of shape {shape}.")
    return array.astype(np.intp)


def _select_entries(cores: Sequence[Array], arrays: Sequence[Array]) -> Any:
    """Evaluate the entries at N integer arrays, which broadcast against each other."""
    columns = np.broadcast_arrays(*arrays)
    result_shape = columns[0].shape
    indices = np.stack(columns, axis=-1).reshape(-1, len(cores))
    values = entries_at(cores, checked_indices(indices, shape_of(cores)))
    if result_shape == ():
        return values[0]
    return reshape(values, *result_shape)


def _require_unmoved_axes(key: Any, advanced: Sequence[Array]) -> None:
    """Raise an IndexError if NumPy's result would not have one axis for each remaining mode, in order.

    NumPy broadcasts several index arrays against each other. It also moves the axis of an index array to the
    front if a slice, an ellipsis or a new axis separates that array from an integer.
    """
    n_array_axes = sum(array.ndim for array in advanced)
    if n_array_axes == 0:
        return
    given = key if isinstance(key, tuple) else (key,)
    positions = [k for k, item in enumerate(given) if not isinstance(item, slice | NoneType | EllipsisType)]
    are_adjacent = positions[-1] - positions[0] + 1 == len(positions)
    if n_array_axes > 1 or not are_adjacent:
        raise IndexError(
            "Beside slices, a train takes one 1-D array at most, next to any integers. "
            "Index one mode at a time, or use the `at` method."
        )


def _select_slices(cores: Sequence[Array], items: Sequence[Any]) -> list[Array]:
    """Build one core for each item of an expanded key. An integer leaves a mode of size 1."""
    selected: list[Array] = []
    remaining_cores = iter(cores)
    for item in items:
        if item is None:
            rank = selected[-1].shape[2] if selected else 1
            selected.append(identity(rank, cores[0])[:, None, :])
        elif isinstance(item, slice) and item == slice(None):
            selected.append(next(remaining_cores))
        else:
            # Not every library supports negative steps and indices, so NumPy resolves the item to positions.
            core = next(remaining_cores)
            positions = np.arange(core.shape[1])[item].reshape(-1)
            selected.append(take(core, positions, axis=1))
    return selected
