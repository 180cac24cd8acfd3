"""Evaluation of the entries of a train: at given multi-indices, or all of them.

Entries are computed in ordinary floating point. Where a partial product may have overflowed or underflowed,
`ttalg.train.scaling.extended_range` computes them again. The partial products themselves show that need. For
many entries they are not kept, and bounds from the cores take their place.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ttalg._util.memory import require_memory
from ttalg._util.types import Array
from ttalg.linalg.backend import (
    dtype_of,
    indices_like,
    is_colocated,
    is_non_numpy,
    matmul,
    namespace,
    reshape,
    take,
)
from ttalg.linalg.backend.tracing import detached, differential, is_known_true, is_traced, values_or_none
from ttalg.linalg.blocked.chains import chain_products, partial_products
from ttalg.train.cores import core_times, identity, shape_of, times_core
from ttalg.train.scaling import extended_range
from ttalg.train.scaling.balancing import absorb_exponent, balance, stayed_in_range

_MAX_PRINTED_SIZE = 10**30  # An error message does not spell out a larger number of entries.
_MAX_KEPT_ENTRIES = 2**9  # Larger partial products take longer to check than the cores take to bound.


def checked_indices(indices: ArrayLike, shape: tuple[int, ...], like: Any = ()) -> Any:
    """Validate multi-indices, and return them as an (M, N) array of non-negative integers within `shape`.

    The result is a NumPy array, unless `indices` is already on the device of `like`. Indices whose values
    are unknown, as under ``jax.jit``, are returned without a range check.
    """
    array: Any = indices if is_non_numpy(indices) else np.asarray(indices)
    if is_non_numpy(array) and not _can_stay_on_device(array, like):
        on_host = values_or_none(array)
        if on_host is not None:
            array = on_host
    if array.shape == (0,):
        return np.empty((0, len(shape)), np.intp)
    if array.ndim != 2 or array.shape[1] != len(shape):
        raise ValueError(f"Shape {shape} needs indices of shape (M, {len(shape)}), got {tuple(array.shape)}.")
    if array.shape[0] == 0:
        return np.empty((0, len(shape)), np.intp)
    if dtype_of(array).kind not in "iu":
        raise TypeError(f"Indices must be integers, got dtype {array.dtype}.")
    # A broadcast view can represent more indices than fit in memory, even at one byte each.
    require_memory(math.prod(array.shape), f"An array of {array.shape[0]:,} indices")
    return _wrapped_into_range(array, shape)


def _can_stay_on_device(indices: Any, like: Any) -> bool:
    # Unsigned indices move to the host, because PyTorch has no reductions for most unsigned dtypes.
    return is_colocated(indices, like) and dtype_of(indices).kind != "u"


def _wrapped_into_range(indices: Any, shape: tuple[int, ...]) -> Any:
    """Make negative indices non-negative. Raise an IndexError for an index that is out of range."""
    # The common case is checked first, since NumPy reduces a whole array much faster than its columns.
    if isinstance(indices, np.ndarray) and indices.min() >= 0 and indices.max() < min(shape):
        return indices
    xp = namespace(indices)
    bounds = values_or_none(xp.stack([xp.min(indices, axis=0), xp.max(indices, axis=0)], axis=1))
    if bounds is None:
        return xp.where(indices < 0, indices + indices_like(np.array(shape), like=indices), indices)
    for mode, (low, high) in enumerate(bounds.tolist()):
        if low < -shape[mode] or high >= shape[mode]:
            index = high if high >= shape[mode] else low
            raise IndexError(f"Index {index} is out of range for mode {mode} of shape {shape}.")
    if bounds.min() >= 0:
        return indices
    return indices % indices_like(np.array(shape), like=indices)


def single_entry(cores: Sequence[Array], index: Sequence[int]) -> Any:
    """Evaluate the entry at N integers, or return None if that takes the general route of `entries_at`."""
    try:
        if isinstance(cores[0], np.ndarray):
            slices = [core[:, position] for core, position in zip(cores, index)]
            multiply: Callable[[Any, Any], Any] = np.ndarray.dot
        else:  # Not every library checks an index, but a range does.
            slices = [core[:, range(core.shape[1])[position], :] for core, position in zip(cores, index)]
            multiply = matmul
    except IndexError:
        return None
    with np.errstate(all="ignore"):
        vectors = list(accumulate(slices[1:], multiply, initial=slices[0][0, :]))
        return vectors[-1][0] if stayed_in_range(vectors, slices) else None


def entries_at(cores: Sequence[Array], indices: Array) -> Any:
    """Evaluate the entries at (M, N) `indices`, which `checked_indices` has validated."""
    indices = indices_like(indices, cores[0])
    count = indices.shape[0]
    if 0 < count * max([core.shape[2] for core in cores]) <= _MAX_KEPT_ENTRIES:
        with np.errstate(all="ignore"):
            products = list(partial_products(cores, indices))
            values = reshape(products[-1], count)
            if stayed_in_range(products):
                return values
    else:
        values = chain_products(cores, indices)

    # With fewer indices than slices, bounding only the slices in use is cheaper than bounding the core.
    used_slices = [
        take(core, indices[:, k], axis=1) if 0 < count < core.shape[1] else core
        for k, core in enumerate(cores)
    ]
    low, high = extended_range.exponent_bounds(used_slices)  # Nonzero terms lie in [2**low, 2**high).
    limits = np.finfo(dtype_of(values))
    if limits.minexp < low and high < limits.maxexp:
        return values

    xp = namespace(values)
    with np.errstate(all="ignore"):
        is_suspect = ~xp.isfinite(values)
        if low <= limits.minexp:
            # An underflow loses less than 2**minexp, and later cores amplify that loss by at most 2**high.
            largest_loss = min(float(np.exp2(limits.minexp + high)), float(limits.max))
            is_suspect = is_suspect | (abs(values) < largest_loss)
        if not is_known_true(xp.any(is_suspect)):
            return values
        suspect_indices = take(indices, xp.nonzero(is_suspect)[0], axis=0)
        constants = [detached(core) for core in cores]
        values = extended_range.recompute_entries(detached(values), is_suspect, constants, suspect_indices)
    return _with_gradient(values, partial(chain_products, indices=indices), cores)


def all_entries(cores: Sequence[Array]) -> Any:
    """Evaluate all entries, as a vector in C order.

    The cores are contracted in two halves, each with about the square root of the number of entries. One
    matrix product of the halves then does nearly all the work.
    """
    shape = shape_of(cores)
    dtype = dtype_of(cores[0])
    size = math.prod(shape)
    printed_size = size if size < _MAX_PRINTED_SIZE else "over 1e30"
    require_memory(
        size * dtype.itemsize,
        f"A dense array of {len(shape)} modes and {printed_size} entries",
        "Index the train, or use its `at` method.",
    )
    middle = _most_even_split(shape, size)
    with np.errstate(all="ignore"):
        lefts, rights = _contract_halves(cores, middle)
        if stayed_in_range([*lefts, *rights]):
            return reshape(matmul(lefts[-1], rights[-1]), -1)

    # The halves have zeros or extreme entries. Bounds from the cores tell whether they are right even so.
    left_low, left_high = extended_range.exponent_bounds(cores[:middle])
    right_low, right_high = extended_range.exponent_bounds(cores[middle:])
    limits = np.finfo(dtype)
    # The final product needs no lower bound: it underflows only where the entry itself is that small.
    may_underflow = min(left_low, right_low) <= limits.minexp
    may_overflow = left_high + right_high >= limits.maxexp
    with np.errstate(all="ignore"):
        if not may_underflow and not may_overflow:
            return reshape(matmul(lefts[-1], rights[-1]), -1)
        values = extended_range.all_entries([detached(core) for core in cores], middle)
        return _with_gradient(values, partial(_product_of_halves, middle=middle), cores)


def _most_even_split(shape: Sequence[int], size: int) -> int:
    """The number of leading modes whose unfolding of the `size` entries is closest to square."""
    n_rows = 1
    longer_sides = [size]
    for mode_size in shape:
        n_rows *= mode_size
        longer_sides.append(max(n_rows, size // n_rows))
    return longer_sides.index(min(longer_sides))


def _product_of_halves(cores: Sequence[Array], middle: int) -> Any:
    """Compute all entries in ordinary floating point, from the cores before `middle` and the remainder."""
    lefts, rights = _contract_halves(cores, middle)
    return reshape(matmul(lefts[-1], rights[-1]), -1)


def _contract_halves(cores: Sequence[Array], middle: int) -> tuple[list[Array], list[Array]]:
    """The successive products of the cores from the first up to `middle`, and from the last down to it."""
    one = identity(1, cores[0])
    lefts = [one]
    for core in cores[:middle]:
        lefts.append(times_core(lefts[-1], core))
    rights = [one]
    for core in reversed(cores[middle:]):
        rights.append(core_times(core, rights[-1]))
    return lefts, rights


def _with_gradient(values: Array, evaluate: Callable[[Sequence[Array]], Any], cores: Sequence[Array]) -> Any:
    """Attach to `values`, which have no gradient, the gradient of ``evaluate(cores)``.

    That gradient is taken in ordinary floating point, after `balance` has rescaled the cores. An entry that
    still overflows keeps its value, without the added term.
    """
    if not is_traced(*cores):
        return values
    xp = namespace(values)
    balanced, exponent = balance(cores)
    change = differential(evaluate(absorb_exponent(balanced, exponent)))
    return values + xp.where(xp.isfinite(change), change, 0)
