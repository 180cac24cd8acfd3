"""Reshaping, indexing and products for arrays of any library.

Most functions have a NumPy branch, because on small cores the methods of `numpy.ndarray` are several times as
fast as the functions of the standard. The percentages in the comments are the time that the general branch
would add on a train with five cores of rank 3.
"""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from array_api_compat import is_torch_array
from numpy import ndarray

from ttalg._util.types import Array
from ttalg.linalg.backend.conversion import indices_like
from ttalg.linalg.backend.dtypes import dtype_of
from ttalg.linalg.backend.libraries import namespace
from ttalg.linalg.backend.precision import full_precision


def reshape(array: Any, *shape: int) -> Array:
    """Reshape `array` in C order."""
    if isinstance(array, ndarray):  # The general branch adds 40% to an inner product.
        return array.reshape(shape)
    if is_torch_array(array):  # The wrapper that gives PyTorch the standard's interface doubles the time.
        return cast(Array, array.reshape(shape))
    return cast(Array, namespace(array).reshape(array, shape))


def permute(array: Any, *axes: int) -> Any:
    """Permute the axes of `array`: axis k of the result is axis ``axes[k]`` of the input."""
    if isinstance(array, ndarray):  # The general branch adds 5% to an orthogonalization.
        return array.transpose(axes)
    return namespace(array).permute_dims(array, axes)


def take(array: Any, indices: Any, axis: int) -> Any:
    """The slices along a non-negative `axis` at a vector of non-negative `indices`, which may be NumPy's."""
    if isinstance(array, ndarray):  # `numpy.take` would first copy the whole of a transposed array.
        return array[(slice(None),) * axis + (indices,)]
    indices = indices_like(indices, array)
    if is_torch_array(array):  # The wrapper would also search for negative indices.
        return array.index_select(axis, indices)
    return namespace(array).take(array, indices, axis=axis)


def conj(array: Any) -> Any:
    """The complex conjugate. A real array is returned without a copy."""
    if dtype_of(array).kind != "c":
        return array
    return namespace(array).conj(array)


def adjoint(matrix: Any) -> Any:
    """The conjugate transpose of a matrix."""
    return conj(matrix).T


def matmul(first: Any, second: Any) -> Any:
    """``first @ second`` at full precision."""
    if isinstance(first, ndarray):  # The general branch adds 10% to a sum of all entries.
        return first @ second
    with full_precision(first):
        return first @ second


def dot(first: Any, second: Any) -> Any:
    """`matmul` for two matrices, with no batch axes."""
    if isinstance(first, ndarray):  # The general branch adds 25% to an inner product.
        return first.dot(second)
    return matmul(first, second)


def tensordot(first: Any, second: Any, axes: tuple[Sequence[int], Sequence[int]]) -> Any:
    """`numpy.tensordot` at full precision."""
    with full_precision(first):
        return namespace(first).tensordot(first, second, axes=axes)


def norms(array: Any, axis: int) -> Any:
    """The Euclidean norms along `axis`."""
    if isinstance(array, ndarray):  # Unlike `vector_norm`, hypot forms no squares, which could overflow.
        return np.hypot.reduce(abs(array), axis=axis)
    return namespace(array).linalg.vector_norm(array, axis=axis)
