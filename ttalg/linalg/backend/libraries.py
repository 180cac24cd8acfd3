"""The library and the device of an array.

PyTorch and JAX are optional, and slow to import. The backend takes them from `sys.modules`, which holds them
whenever one of their arrays exists.
"""

import sys
from typing import Any

import array_api_compat as compat
import numpy as np

NUMPY_TYPES = (np.ndarray, np.generic)
"""NumPy's arrays and scalars."""

NUMPY_LIKE_TYPES = (*NUMPY_TYPES, int, float, complex, list, tuple)
"""The types that are handled by NumPy: its own, and Python's numbers and sequences."""

_NAMESPACE_CACHE: dict[type, Any] = {}
"""The namespace of each array type. An uncached lookup takes as long as a small matrix product."""

_NON_NUMPY_TYPES: set[type] = set()
"""The types for which `is_non_numpy` has been true, cached for the same reason."""


def is_non_numpy(value: object) -> bool:
    """Whether `value` is a dense array of a library other than NumPy. Dask and sparse arrays are not."""
    if type(value) in _NON_NUMPY_TYPES:
        return True
    if isinstance(value, NUMPY_LIKE_TYPES) or not compat.is_array_api_obj(value):
        return False
    if compat.is_dask_array(value) or compat.is_pydata_sparse_array(value):
        return False
    if not isinstance(value, type):  # An array class has the attributes of its arrays.
        _NON_NUMPY_TYPES.add(type(value))
    return True


def namespace(array: Any) -> Any:
    """The module with the array API functions for `array`, conventionally named ``xp``."""
    kind = type(array)
    if kind not in _NAMESPACE_CACHE:
        _NAMESPACE_CACHE[kind] = np if isinstance(array, NUMPY_LIKE_TYPES) else compat.array_namespace(array)
    return _NAMESPACE_CACHE[kind]


def device_of(array: Any) -> Any:
    """The device of a non-NumPy array, or None if JAX chooses the placement.

    JAX chooses for an array that is traced (as under ``jax.jit``), sharded over several devices, or not
    committed to a device. The ``device`` attribute of a sharded array is its sharding, which cannot be reused
    for an array of another shape.
    """
    if compat.is_torch_array(array):  # The general function takes as long as a small matrix product.
        return array.device
    device = compat.device(array)
    if device is not None and compat.is_jax_array(array):
        is_sharded = isinstance(device, sys.modules["jax"].sharding.Sharding)
        if is_sharded or not array.committed:
            return None
    return device


def describe(array: Any) -> str:
    """The library and the device of `array` for an error message, such as "torch on cuda:0"."""
    module_name = namespace(array).__name__.removeprefix("array_api_compat.")
    library = module_name.partition(".")[0]
    device = device_of(array) if is_non_numpy(array) else None
    return library if device is None else f"{library} on {device}"


def is_colocated(first: Any, second: Any) -> bool:
    """Whether two arrays have the same library and device, so that they can be combined."""
    if namespace(first) is not namespace(second):
        return False
    if isinstance(first, NUMPY_LIKE_TYPES):
        return True
    first_device = device_of(first)
    second_device = device_of(second)
    return first_device is None or second_device is None or bool(first_device == second_device)


def require_colocated(first: Any, second: Any) -> None:
    """Raise a TypeError if the libraries of two arrays differ, and a ValueError if their devices do."""
    if not is_colocated(first, second):
        error_type = ValueError if namespace(first) is namespace(second) else TypeError
        raise error_type(
            f"Cannot combine arrays of {describe(first)} and of {describe(second)}. "
            "Convert one of them; `map_cores` moves a train."
        )


def with_automatic_sharding(array: Any) -> Any:
    """Move a sharded JAX array to a mesh with automatic axes. Any other array is returned unchanged.

    On a mesh with explicit axes, operations would have to specify the sharding of their results.
    """
    if not compat.is_jax_array(array) or not hasattr(compat.device(array), "mesh"):
        return array
    jax = sys.modules["jax"]
    mesh = array.sharding.mesh
    automatic_mesh = jax.sharding.Mesh(mesh.devices, mesh.axis_names)
    return jax.device_put(array, jax.sharding.NamedSharding(automatic_mesh, array.sharding.spec))
