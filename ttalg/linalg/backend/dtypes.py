"""The dtype of an array of any library, expressed as a NumPy dtype."""

from functools import lru_cache
from typing import Any

import array_api_compat as compat
import numpy as np
from numpy import ndarray

from ttalg.linalg.backend.libraries import (
    NUMPY_TYPES,
    device_of,
    is_non_numpy,
    namespace,
    require_colocated,
)


def dtype_of(array: Any) -> np.dtype[Any]:
    """The NumPy dtype of `array`. Low-precision types that NumPy lacks are reported as float16."""
    if isinstance(array, NUMPY_TYPES):  # Skipping the cache lookup saves 5% of a sum of small trains.
        return array.dtype
    return _as_numpy_dtype(array.dtype)


@lru_cache(maxsize=None, typed=True)
def _as_numpy_dtype(dtype: Any) -> np.dtype[Any]:
    """The NumPy dtype with the same name as a dtype of another library."""
    if is_missing_from_numpy(dtype):
        return np.dtype(np.float16)
    return np.dtype(_dtype_name(dtype))


def is_missing_from_numpy(dtype: Any) -> bool:
    """Whether a dtype of another library is one of the low-precision types that NumPy lacks."""
    return _dtype_name(dtype).startswith(("bfloat16", "float8"))


def _dtype_name(dtype: Any) -> str:
    """The name of a dtype without its library: "float32" for ``torch.float32``."""
    return str(dtype).rpartition(".")[2]


def common_dtype(*arrays: Any) -> np.dtype[Any]:
    """The dtype of a product of `arrays`. An error is raised if their libraries or devices differ."""
    first = arrays[0]
    dtype = dtype_of(first)
    for other in arrays[1:]:
        if type(first) is not ndarray or type(other) is not ndarray:
            require_colocated(first, other)
        dtype = np.promote_types(dtype, dtype_of(other))
    return dtype


def astype(array: Any, dtype: np.dtype[Any], *, copy: bool = False) -> Any:
    """Cast `array` to `dtype`. With `copy`, the result is always a new array."""
    if isinstance(array, NUMPY_TYPES):  # The standard's function has no way to request C order.
        return array.astype(dtype, order="C" if copy else "K", copy=copy)
    if not copy and dtype != np.float16 and dtype_of(array) == dtype:  # float16 also stands for bfloat16.
        return array
    xp = namespace(array)
    return xp.astype(array, getattr(xp, dtype.name), copy=copy)


def has_dtype(array: Any, dtype: np.dtype[Any]) -> bool:
    """Whether the device of `array` supports `dtype`. Some GPUs lack float64, as JAX does by default."""
    if not is_non_numpy(array):
        return True
    supported = namespace(array).__array_namespace_info__().dtypes(device=device_of(array))
    return dtype.name in supported


def has_subnormals(array: Any) -> bool:
    """Whether the library of `array` computes with subnormal numbers. JAX flushes them to zero."""
    return not compat.is_jax_array(array)
