"""Multiplying, merging, splitting and dropping the modes of a plain list of cores.

Where `is_safe` finds entries whose products could overflow or underflow, `balance` first rescales the cores.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ttalg._util.memory import require_memory
from ttalg._util.types import Array
from ttalg.linalg import Scaled
from ttalg.linalg.backend import astype, common_dtype, dot, dtype_of, matmul, reshape
from ttalg.linalg.backend.tracing import for_checks
from ttalg.linalg.ranges import is_safe
from ttalg.linalg.scaled import read_exponent, rescaled
from ttalg.train.cores import cast, identity, require_core_memory, times_core
from ttalg.train.scaling.balancing import balance, stayed_in_range


def merge(*cores: Array, copies: int = 2) -> Array:
    """Contract neighbouring cores into one core, whose mode runs over their modes in C order.

    Raises a MemoryError unless `copies` copies of the largest intermediate product fit in memory.
    """
    left_rank = cores[0].shape[0]
    n_rows = left_rank
    largest_size = 0
    for core in cores:
        n_rows *= core.shape[1]
        largest_size = max(largest_size, n_rows * core.shape[2])
    n_bytes = copies * largest_size * dtype_of(cores[0]).itemsize
    require_memory(n_bytes, f"Merging {len(cores)} modes into one")

    merged = reshape(cores[0], -1, cores[0].shape[2])
    for core in cores[1:]:
        merged = times_core(merged, core)
    return reshape(merged, left_rank, -1, cores[-1].shape[2])


def multiply_modes(cores: Sequence[Array], matrices: Mapping[int, Array]) -> Scaled[list[Array]]:
    """Multiply mode k by the (J, I) matrix ``matrices[k]``, for each k in `matrices`."""
    dtype = common_dtype(cores[0], *matrices.values())
    shapes = [(cores[k].shape[0], matrix.shape[0], cores[k].shape[2]) for k, matrix in matrices.items()]
    require_core_memory(shapes, dtype, "This product")
    result = cast(cores, dtype)
    matrices = {k: astype(matrix, dtype) for k, matrix in matrices.items()}

    exponent = 0
    affected_cores = [result[k] for k in matrices]
    if matrices and not is_safe(*for_checks([*affected_cores, *matrices.values()])):
        result, exponent = balance(result)
        for k in matrices:
            matrices[k], matrix_exponent = rescaled(matrices[k])
            exponent = exponent + matrix_exponent
    for k, matrix in matrices.items():
        result[k] = matmul(matrix, result[k])
    return Scaled(result, read_exponent(exponent))  # `rescaled` leaves its exponents on the device.


def contract_modes(cores: Sequence[Array], factors: Mapping[int, Array]) -> Scaled[list[Array]]:
    """Contract mode k with ``factors[k]``: a (J, I) matrix resizes the mode, and a vector removes it."""
    matrices = {mode: reshape(factor, -1, factor.shape[-1]) for mode, factor in factors.items()}
    products, product_exponent = multiply_modes(cores, matrices)
    removed = {mode for mode, factor in factors.items() if factor.ndim == 1}
    merged, merge_exponent = drop_modes(products, removed)
    return Scaled(merged, product_exponent + merge_exponent)


def sum_all_modes(cores: Sequence[Array], rows: Sequence[Array]) -> Any:
    """The weighted sum of all entries. Each mode has a (1, I) row of weights, nonzero and of a safe size."""
    interfaces = [identity(1, cores[0])]
    with np.errstate(all="ignore"):
        for core, row in zip(cores, rows):
            interfaces.append(dot(row, times_core(interfaces[-1], core)))
        if stayed_in_range(interfaces, cores):
            return interfaces[-1][0, 0]
    (last_core,), exponent = contract_modes(cores, {mode: row[0, :] for mode, row in enumerate(rows)})
    return Scaled(last_core[0, 0, 0], exponent).unscaled()


def drop_modes(cores: Sequence[Array], modes: Collection[int]) -> Scaled[list[Array]]:
    """Remove the given modes, each of size 1. If all are removed, one core of shape (1, 1, 1) remains."""
    with np.errstate(all="ignore"):
        result, factors = _merge_into_neighbours(cores, modes)
    if not factors or is_safe(*for_checks(factors)):
        return Scaled(result)
    # A product may have overflowed or underflowed, so merge again with balanced cores.
    balanced, exponent = balance(cores)
    result, _ = _merge_into_neighbours(balanced, modes)
    return Scaled(result, exponent)


def _merge_into_neighbours(cores: Sequence[Array], modes: Collection[int]) -> tuple[list[Array], list[Array]]:
    """Merge the cores of `modes` into their left neighbours, and leading ones into the first kept core.

    Returns the new cores, and both factors of every product, so that the caller can check their range.
    """
    result = [cores[0]]
    factors = []
    all_dropped_so_far = 0 in modes
    for k, core in enumerate(cores[1:], start=1):
        if all_dropped_so_far or k in modes:
            factors += [result[-1], core]
            result[-1] = merge(result[-1], core)
            all_dropped_so_far = all_dropped_so_far and k in modes
        else:
            result.append(core)
    return result, factors


def split_by_identity(matrix: Array) -> tuple[Array, Array]:
    """Factorize `matrix` as ``I @ matrix`` or ``matrix @ I``, whichever has the smaller inner dimension.

    Unlike an SVD, this factorization reads no values, so it also works under ``jax.jit``.
    """
    n_rows, n_columns = matrix.shape
    if n_rows < n_columns:
        return identity(n_rows, matrix), matrix
    return matrix, identity(n_columns, matrix)
