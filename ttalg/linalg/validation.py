"""Validation of user input, and its conversion to the arrays, shapes and modes that the algorithms expect.

An ``as_`` function returns the converted value, and a ``require_`` function only raises. The argument `name`
is the phrase that an error message uses for the input, such as "the matrix".

An *abstract* array is one whose values are not available, as under ``jax.jit``.
"""

import operator
from collections.abc import Iterable, Mapping
from functools import cache
from numbers import Number, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ttalg._util.memory import require_memory
from ttalg._util.types import Array
from ttalg.linalg.backend import (
    asarray_like,
    astype,
    describe,
    dtype_of,
    has_dtype,
    has_subnormals,
    is_non_numpy,
    namespace,
    to_numpy,
    with_automatic_sharding,
)
from ttalg.linalg.backend.libraries import require_colocated
from ttalg.linalg.backend.tracing import for_checks, is_known_true, is_traced
from ttalg.linalg.ranges import magnitude_ranges

_NUMERIC_KINDS = "biufc"
"""NumPy's dtype kinds for booleans, signed and unsigned integers, floats and complex numbers."""


def working_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """The LAPACK dtype in which to compute with data of `dtype`.

    Half and single precision give single precision, and every other dtype gives double precision. Complex
    data stay complex.
    """
    return _working_dtype(np.dtype(dtype))


@cache
def _working_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """`working_dtype` for a hashable argument."""
    if dtype.kind not in _NUMERIC_KINDS:
        raise TypeError(f"Expected real or complex numbers, got dtype {dtype}.")
    if dtype.kind == "c":
        is_single = dtype.itemsize == np.dtype(np.complex64).itemsize
        return np.dtype(np.complex64 if is_single else np.complex128)
    fits_single = dtype.kind == "f" and dtype.itemsize <= np.dtype(np.float32).itemsize
    return np.dtype(np.float32 if fits_single else np.float64)


def as_numbers(data: ArrayLike, name: str) -> Array:
    """Convert `data` to a NumPy array of any numeric dtype. Such an array is returned without a copy."""
    if is_non_numpy(data):
        if is_traced(data):
            raise TypeError(
                f"This function works on NumPy only, and would lose the gradient of {name}, "
                f"an array of {describe(data)}. Detach it first."
            )
        data = to_numpy(data)
    if np.ma.is_masked(data):  # type: ignore[no-untyped-call, unused-ignore]
        raise ValueError(f"There are masked entries in {name}. Fill them first.")
    array = np.asarray(data)
    if array.dtype == object and all(isinstance(entry, Number | np.bool_) for entry in array.flat):
        is_complex = any(np.iscomplexobj(entry) for entry in array.flat)
        return array.astype(complex if is_complex else float)
    if array.dtype.kind not in _NUMERIC_KINDS:
        raise TypeError(f"Expected numbers in {name}, got {type(data).__name__} with dtype {array.dtype}.")
    return array


def as_finite(data: ArrayLike, name: str) -> Array:
    """Convert `data` to a finite NumPy array of its `working_dtype`, which may share memory with `data`."""
    array = as_numbers(data, name)
    dtype = working_dtype(array.dtype)
    if 0 in array.strides:  # A broadcast view can have more entries than fit in memory.
        require_memory(array.size * dtype.itemsize, f"An array of shape {array.shape}")
    array = array.astype(dtype, copy=False)
    require_finite(array, name)
    return array


def as_operand(data: Any, name: str, like: Any = None) -> Any:
    """`as_finite`, except that an array keeps its library.

    If `like` is a non-NumPy array, then a list or a number takes its library, device and precision.
    """
    if is_non_numpy(data):
        return as_operands({name: data})[0]
    array = as_finite(data, name)
    if not is_non_numpy(like) or isinstance(data, np.ndarray):
        return array
    dtype = dtype_of(like)
    if array.dtype.kind == "c":
        dtype = np.promote_types(dtype, np.complex64)
    return asarray_like(array.astype(dtype), like)


def as_operands(named: Mapping[str, Any]) -> list[Any]:
    """`as_operand` for several arrays, keyed by name. Arrays on a device are checked together."""
    arrays = [
        _cast_on_device(data) if is_non_numpy(data) else as_finite(data, name) for name, data in named.items()
    ]
    if any(map(is_non_numpy, arrays)):
        _check_on_device(dict(zip(named, arrays)))
    return arrays


def _cast_on_device(array: Any) -> Any:
    """Cast a non-NumPy array to its `working_dtype`, or to float32 if its device lacks that dtype."""
    dtype = working_dtype(dtype_of(array))
    if dtype != dtype_of(array) and not has_dtype(array, dtype):
        dtype = np.dtype(np.float32)
    return astype(with_automatic_sharding(array), dtype)


def _check_on_device(named: Mapping[str, Any]) -> None:
    """Raise unless the arrays share a library and a device, are finite, and are not flushed to zero."""
    first, *others = named.values()
    for other in others:
        require_colocated(first, other)
    if not is_finite(first, *others):  # Only a failure needs one read for each array, to find its name.
        for name, array in named.items():
            require_finite(array, name)
    if not has_subnormals(first):
        _require_normal_numbers(named)


def _require_normal_numbers(named: Mapping[str, Any]) -> None:
    """Raise a ValueError if flushing subnormal numbers to zero would lose more than rounding error."""
    nonempty = {name: array for name, array in named.items() if 0 not in array.shape}
    ranges = magnitude_ranges(list(nonempty.values()))
    if ranges is None:
        return
    for (name, array), bounds in zip(nonempty.items(), ranges):
        finfo = np.finfo(dtype_of(array))
        if bounds.largest * float(finfo.eps) >= float(finfo.tiny):
            continue  # Any subnormal entry is below the rounding error of the largest one.
        absolute = abs(to_numpy(array))  # Only NumPy can distinguish a subnormal number from zero.
        if np.any((absolute > 0) & (absolute < finfo.tiny)):
            raise ValueError(
                f"The entries of {name} are so small that {describe(array)} would flush them to zero. "
                "Rescale them, or use double precision."
            )


def is_finite(*arrays: Any) -> bool:
    """Whether arrays of one library contain neither NaN nor infinity. Abstract arrays count as finite."""
    checked = for_checks(arrays)
    if isinstance(checked[0], np.ndarray):  # The general branch doubles the time to construct a small train.
        for array in checked:  # noqa: SIM110  (A generator would double the time for a small array.)
            if np.count_nonzero(np.isfinite(array)) != array.size:  # A count is faster than `all`.
                return False
        return True
    xp = namespace(arrays[0])
    each_is_finite = xp.stack([xp.all(xp.isfinite(array)) for array in arrays])
    has_non_finite_entry = ~xp.all(each_is_finite)
    return not is_known_true(has_non_finite_entry)


def require_finite(array: Any, name: str) -> None:
    """Raise a ValueError if `array` contains NaN or infinity."""
    if not is_finite(array):
        raise ValueError(f"There is NaN or infinity in {name}.")


def require_numpy(what: str, *operands: Any) -> None:
    """Raise a TypeError that names the caller, `what`, if an array, train or TT-matrix is non-NumPy."""
    for operand in operands:
        array = operand.cores[0] if hasattr(operand, "cores") else operand
        if is_non_numpy(array):
            raise TypeError(
                f"{what} works on NumPy only and passes on no gradient, but got arrays of {describe(array)}. "
                "Convert a train with `t.map_cores(ttalg.linalg.to_numpy)`."
            )


def as_shape(shape: int | Iterable[int]) -> tuple[int, ...]:
    """Convert `shape` to a tuple of one or more positive Python integers."""
    if not isinstance(shape, Iterable):
        shape = [shape]
    sizes = tuple(map(operator.index, shape))
    if not sizes or min(sizes) < 1:
        raise ValueError(f"A shape needs one or more modes, each of size 1 or more, got {sizes}.")
    return sizes


def require_same_shape(first: tuple[int, ...], second: tuple[int, ...]) -> None:
    """Raise a ValueError that names both shapes if they differ. Shapes are never broadcast."""
    if first != second:
        raise ValueError(f"The operands must have the same shape, got {first} and {second}.")


def as_mode(mode: int, shape: tuple[int, ...]) -> int:
    """Convert `mode` to a non-negative index into `shape`. A negative mode counts from the end."""
    mode = operator.index(mode)
    if not -len(shape) <= mode < len(shape):
        raise np.exceptions.AxisError(f"Mode {mode} is out of range for shape {shape}.")
    return mode % len(shape)


def as_modes(modes: int | Iterable[int], shape: tuple[int, ...]) -> list[int]:
    """`as_mode` for one mode or for several distinct modes."""
    given = modes if np.iterable(modes) else [modes]
    indices = [as_mode(mode, shape) for mode in given]
    if len(set(indices)) < len(indices):
        raise ValueError(f"A mode is repeated in {modes}.")
    return indices


def as_permutation(modes: int | Iterable[int] | None, shape: tuple[int, ...]) -> list[int]:
    """`as_modes` for a permutation of all the modes. None reverses their order, as in `numpy.transpose`."""
    if modes is None:
        return list(reversed(range(len(shape))))
    order = as_modes(modes, shape)
    if len(order) != len(shape):
        raise ValueError(f"The axes must name every mode of shape {shape}, got {tuple(order)}.")
    return order


def as_rtol(rtol: object) -> float:
    """Convert a relative tolerance to a float in [0, 1).

    Even the zero tensor meets a tolerance of 1 or more, so such a value was probably meant as a rank.
    """
    if not isinstance(rtol, Real):
        raise TypeError(f"rtol must be a number, got {rtol!r}.")
    if not 0 <= float(rtol) < 1:
        raise ValueError(f"rtol must be at least 0 and below 1, got {rtol}. To cap the ranks, give max_rank.")
    return float(rtol)
