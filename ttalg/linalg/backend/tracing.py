"""Support for automatic differentiation and just-in-time compilation.

An array is *traced* while PyTorch or JAX records the operations on it. A shortcut that depends on the values
of a traced array, such as dropping a term that is zero, would lose a gradient. Under ``jax.jit`` and ``vmap``
an array is *abstract*: its values are not available at all.

Rounding calls `is_traced` and `detached` for each core. Their early returns for NumPy together save 4% of
its time on a small train.
"""

import sys
from collections.abc import Sequence
from typing import Any

import array_api_compat as compat
import numpy as np

from ttalg._util.types import Array
from ttalg.linalg.backend.conversion import to_numpy
from ttalg.linalg.backend.libraries import is_non_numpy


def is_traced(*arrays: Any) -> bool:
    """Whether any of `arrays`, which have one library, is recorded for a gradient or for compilation."""
    first = arrays[0]
    if isinstance(first, np.ndarray):
        return False
    if compat.is_torch_array(first):
        torch = sys.modules["torch"]
        if torch.is_grad_enabled() and any(array.requires_grad for array in arrays):
            return True
        # In forward mode, a traced tensor carries a tangent.
        unpack_dual = torch.autograd.forward_ad.unpack_dual
        return any(unpack_dual(array).tangent is not None for array in arrays)
    if compat.is_jax_array(first):
        tracer_type = sys.modules["jax"].core.Tracer
        # Under jit, a constant is not a tracer, but the result of any operation on it is.
        probe = detached(first)
        return any(isinstance(array, tracer_type) for array in (*arrays, probe))
    return False


def detached(array: Any) -> Any:
    """`array` as a constant, through which no gradient flows."""
    if isinstance(array, np.ndarray):
        return array
    if compat.is_jax_array(array):
        return sys.modules["jax"].lax.stop_gradient(array)
    if compat.is_torch_array(array):
        return array.detach()
    return array


def differential(array: Any) -> Any:
    """The differential dA of an array A: its value is zero, and its derivatives are those of A.

    It defines a custom derivative in any library. For a linear function ``f``, the expression
    ``constant + f(differential(A))`` has the value ``constant`` and the derivative ``f(dA)``.
    """
    return array - detached(array)


def first_differential(array: Any) -> Any:
    """`differential` for a formula that is valid to first order only.

    A second derivative through the result is not finite, where it would otherwise be silently wrong. The
    cause is the added term ``|dA|**1.5``, which at zero has value 0, slope 0 and infinite curvature.
    """
    change = differential(array)
    return change + abs(change) ** 1.5


def values_or_none(array: Any) -> Array | None:
    """The values of `array` as a NumPy array, or None if it is abstract."""
    try:
        return to_numpy(array)
    except (TypeError, RuntimeError):  # JAX raises a TypeError, and PyTorch a RuntimeError.
        return None


def for_checks(arrays: Sequence[Any]) -> Sequence[Any]:
    """The arrays in the form whose values are fastest to check: NumPy views of PyTorch's CPU tensors.

    On a small array, a NumPy call takes a fraction of the time of PyTorch's. Other arrays are returned as
    they are, so that they are checked on their device.
    """
    first = arrays[0]
    if isinstance(first, np.ndarray) or not (compat.is_torch_array(first) and first.is_cpu):
        return arrays
    try:
        return [array.numpy(force=True) for array in arrays]
    except (TypeError, RuntimeError):  # Inside torch.func, a tensor has no storage.
        return arrays


def known_values(array: Any) -> Array:
    """The values of `array` as a NumPy array, for choosing a rank. An abstract array raises a TypeError."""
    values = values_or_none(array)
    if values is None:
        raise TypeError(
            "Rounding chooses ranks from the values of the cores, which are not known under jit or vmap. "
            "Round outside of them."
        )
    return values


def is_known_true(condition: Any) -> bool:
    """Whether a boolean scalar of any library is true. An abstract scalar counts as false."""
    if is_non_numpy(condition):
        condition = values_or_none(condition)
    return bool(condition)
