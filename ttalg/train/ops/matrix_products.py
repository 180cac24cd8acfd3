"""Products of a TT-matrix, given by its four-way cores (r, row, column, r').

- `multiply`: the exact product with another TT-matrix. A train counts as a matrix of one column.
- `DenseProduct`: the product with dense vectors.

Core k of a product of two TT-matrices A and B is
``C[(a, b), i, k, (c, d)] = sum_j A[a, i, j, c] B[b, j, k, d]``, so the ranks multiply. The comments on
contractions use these letters.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ttalg._util.memory import require_memory
from ttalg._util.types import Array
from ttalg.linalg import Scaled
from ttalg.linalg.backend import (
    asarray_like,
    astype,
    common_dtype,
    dot,
    dtype_of,
    is_non_numpy,
    matmul,
    namespace,
    permute,
    reshape,
)
from ttalg.linalg.backend.tracing import detached, for_checks
from ttalg.linalg.factorizations.pivoted import Tolerance
from ttalg.linalg.ranges import Multiply, has_safe_columns, is_safe, magnitude_ranges
from ttalg.linalg.scaled import ldexp, max_exponents
from ttalg.linalg.validation import as_operand
from ttalg.train.compress.implicit_products import balance_matrix
from ttalg.train.cores import cast, promote, require_core_memory
from ttalg.train.matrix_cores import fused, unfused
from ttalg.train.ops.arithmetic import with_range_guard

_BATCH_ENTRIES = 2**18
"""Dense vectors are multiplied in batches whose partial products have this many entries, to stay in cache."""


def multiply(first: Sequence[Array], second: Sequence[Array]) -> list[Array]:
    """The fused cores of the exact product of two TT-matrices."""
    first, second = promote(first, second)
    dtype = dtype_of(first[0])
    shapes = [
        (a.shape[0] * b.shape[0], a.shape[1] * b.shape[2], a.shape[3] * b.shape[3])
        for a, b in zip(first, second)
    ]
    require_core_memory(shapes, dtype, "This product", "The `matmul` method rounds as it goes.")
    zero_rtol = Tolerance.of(dtype).zero
    if is_safe(*for_checks([*first, *second])):
        return [_multiply_cores(a, b, zero_rtol) for a, b in zip(first, second)]

    real_dtype = np.finfo(dtype).dtype
    row_shape = [core.shape[1] for core in first]
    inner_shape = [core.shape[1] for core in second]

    def product(checked_multiply: Multiply, first: Sequence[Array], second: Sequence[Array]) -> list[Array]:
        # BLAS reports neither overflow nor underflow, so the extreme results are tried elementwise first.
        first_ranges = magnitude_ranges(first)
        second_ranges = magnitude_ranges(second)
        if first_ranges is not None and second_ranges is not None:
            for a_range, b_range, n_terms in zip(first_ranges, second_ranges, inner_shape):
                a_extremes = np.array([a_range.smallest, a_range.largest], real_dtype)
                b_extremes = np.array([b_range.smallest, b_range.largest * n_terms], real_dtype)
                checked_multiply(a_extremes, b_extremes)
        pairs = zip(unfused(first, row_shape), unfused(second, inner_shape))
        with np.errstate(under="ignore"):  # A threshold for cancellation may underflow.
            return [_multiply_cores(a, b, zero_rtol) for a, b in pairs]

    return with_range_guard(product, fused(first), fused(second))


def _multiply_cores(a: Array, b: Array, zero_rtol: float) -> Array:
    """The fused product of two four-way cores.

    In a product of two operators, a sum that cancels to `zero_rtol` of its terms is set to zero. Lossless
    rounding would keep its rounding error as a term.
    """
    a_left, n_rows, n_inner, a_right = a.shape
    b_left, _, n_columns, b_right = b.shape
    a_slices = reshape(permute(a, 0, 1, 3, 2), a_left, 1, -1, n_inner)
    if n_columns == 1 and n_inner <= min(b_right, n_rows * a_right):
        # One product for each pair (a, b) writes the result in its final order, with no transposed copy.
        # The short inner axis keeps the broadcast operands smaller than the result.
        product = matmul(a_slices, reshape(b, b_left, n_inner, b_right))  # aicj,bjd->abicd
        return reshape(product, a_left * b_left, n_rows, -1)

    a_matrix = reshape(a_slices, -1, n_inner)
    b_matrix = reshape(permute(b, 1, 0, 2, 3), n_inner, -1)
    product = dot(a_matrix, b_matrix)  # aicj,jbkd->aicbkd
    if n_columns > 1:
        values = detached(product)
        thresholds = zero_rtol * dot(abs(detached(a_matrix)), abs(detached(b_matrix)))
        is_cancelled = abs(values) <= thresholds
        if isinstance(product, np.ndarray):  # Writing in place saves two passes over the product.
            product[is_cancelled] = 0
        else:  # Subtracting a constant, unlike assigning zero, preserves the derivative.
            product = product - namespace(values).where(is_cancelled, values, 0)
    by_index = reshape(product, a_left, n_rows, a_right, b_left, n_columns, b_right)
    return reshape(permute(by_index, 0, 3, 1, 4, 2, 5), a_left * b_left, n_rows * n_columns, -1)


class DenseProduct:
    """Products of one TT-matrix with dense vectors, at a cost that is nearly linear in their length.

    Parameters
    ----------
    cores : sequence of N four-way arrays
        The cores of the matrix. They are prepared once, for any number of products.
    """

    def __init__(self, cores: Sequence[Array]) -> None:
        cores, self._exponent = balance_matrix(cores)
        self._steps = [core_as_matrix(core) for core in cores]
        self._col_shape = [core.shape[2] for core in cores]
        self._n_rows = math.prod(core.shape[1] for core in cores)
        self._n_columns = math.prod(self._col_shape)
        self._workspace = _largest_partial_product(cores)

    def __call__(self, operand: ArrayLike) -> Any:
        """The product with one vector, or with each column of a matrix."""
        array = as_operand(operand, "the dense operand", self._steps[0])
        if array.ndim not in (1, 2) or array.shape[0] != self._n_columns:
            raise ValueError(
                f"Cannot multiply a matrix of shape {self._n_rows, self._n_columns} "
                f"by an array of shape {tuple(array.shape)}."
            )
        vectors = array if array.ndim == 2 else array[:, None]
        n_vectors = vectors.shape[1]
        dtype = common_dtype(self._steps[0], vectors)
        if n_vectors == 0:
            return asarray_like(np.empty((self._n_rows, 0), dtype), vectors)

        batch_size = n_vectors if is_non_numpy(vectors) else max(1, _BATCH_ENTRIES // self._workspace)
        # The result is held twice while it is concatenated, and each step holds its input and its output.
        n_entries = 2 * (self._n_rows * n_vectors + self._workspace * batch_size)
        require_memory(n_entries * dtype.itemsize, "This product")
        products = []
        for start in range(0, n_vectors, batch_size):
            batch = vectors[:, start : min(start + batch_size, n_vectors)]
            products.append(self._multiply_batch(astype(batch, dtype)))
        result = namespace(vectors).concat(products, axis=1) if len(products) > 1 else products[0]
        return result if array.ndim == 2 else result[:, 0]

    def _multiply_batch(self, vectors: Array) -> Any:
        """The product with each column. Columns near overflow or underflow are rescaled for it."""
        exponents = self._exponent
        if not has_safe_columns(vectors):
            column_exponents = max_exponents(vectors, axis=0, zero=0)
            vectors = ldexp(vectors, -column_exponents)
            exponents = column_exponents + exponents
        product = apply_core_matrices(cast(self._steps, dtype_of(vectors)), self._col_shape, vectors)
        return Scaled(reshape(product, self._n_rows, -1), exponents).unscaled()


def core_as_matrix(core: Array) -> Any:
    """A core as the matrix of shape (row * r', r * column) that `apply_core_matrices` applies."""
    return reshape(permute(core, 1, 3, 0, 2), core.shape[1] * core.shape[3], -1)


def apply_core_matrices(steps: Sequence[Array], col_shape: Sequence[int], block: Array) -> Array:
    """Apply consecutive cores, each given by `core_as_matrix`, to a dense block.

    The entries of `block` are in the order (leading, r, *col_shape, trailing), where trailing is its last
    axis. Those of the result are in the order (leading, *row_shape, r', trailing). Each core finds its left
    bond and its column index on adjacent axes, so the block is never transposed.
    """
    n_trailing = block.shape[-1] * math.prod(col_shape)
    for step, size in zip(steps, col_shape):
        n_trailing //= size
        block = reshape(block, -1, step.shape[1], n_trailing)
        # With nothing trailing, one matrix product replaces a batch of matrix-vector products.
        block = matmul(step, block) if n_trailing > 1 else matmul(block[:, :, 0], step.T)
    return block


def _largest_partial_product(cores: Sequence[Array]) -> int:
    """The most entries that one dense vector has on its way through the cores."""
    length = math.prod(core.shape[2] for core in cores)
    largest = length
    for core in cores:
        _, n_rows, n_columns, right_rank = core.shape
        length = length // n_columns * n_rows
        largest = max(largest, length * right_rank)
    return int(largest)
