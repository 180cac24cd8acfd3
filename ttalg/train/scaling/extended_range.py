"""Extended-range evaluation of a train whose partial products may overflow or underflow.

Every intermediate number is stored as ``m * 2**e``, with its own integer exponent e. Products add the
exponents, and a sum first shifts its terms to their largest exponent::

    sum(m_j * 2**e_j) = sum(m_j * 2**(e_j - e)) * 2**e,    where e = max(e_j)

So every entry within the floating-point range comes out right. The work stays in the library and on the
device of the cores, and has no gradient.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ttalg._util.types import Array
from ttalg.linalg import Scaled
from ttalg.linalg.backend import (
    astype,
    dtype_of,
    has_dtype,
    indices_like,
    matmul,
    namespace,
    reshape,
    take,
    to_numpy,
)
from ttalg.linalg.backend.tracing import for_checks
from ttalg.linalg.blocked.chains import (
    block_length,
    chain_products,
    gathered_slices,
    partial_products,
    row_blocks,
)
from ttalg.linalg.ranges import magnitude_ranges
from ttalg.linalg.scaled import ZERO_EXPONENT, exponents_of, ldexp, magnitudes
from ttalg.train.cores import cast, identity, mirror, shape_of, times_core


class _Bands(NamedTuple):
    """A matrix with extended-range entries, split into ordinary arrays of the same shape.

    With `tiny` the smallest normal number, the matrix is ``normal + small_scaled_up * tiny``.
    """

    normal: Array
    """The entries that are normal numbers, and zero elsewhere."""

    normal_scaled_down: Array
    """``normal * tiny``."""

    small_scaled_up: Array
    """The entries below `tiny`, divided by `tiny`, and zero elsewhere."""


def exponent_bounds(cores: Sequence[Array]) -> tuple[float, float]:
    """Return exponents `low` and `high` that bound every product of slices of consecutive cores.

    Each nonzero term of such a product is at least ``2**low``, and each sum of terms is below ``2**high``.
    Cores whose values are unknown, as under ``jax.jit``, are assumed to be in range.
    """
    low = 0.0
    high = 1.0  # One spare bit, for rounding errors and a strict bound.
    ranges = magnitude_ranges(for_checks(cores)) if cores else []
    if ranges is None:
        return low, high
    for core, (least, largest) in zip(cores, ranges):
        if dtype_of(core).kind == "c":  # The modulus is below twice the larger of the two parts.
            largest *= 2
        n_terms = max(core.shape[0], core.shape[2])
        # `smallest` is capped at 1, so no core raises `low`, and none lowers `high`. So the sums over
        # all cores also bound the product of any run of them.
        low += math.log2(least)
        high += math.log2(max(largest * n_terms, 1))
    return low, high


def _cannot_leave_range(cores: Sequence[Array]) -> bool:
    """Whether no product of slices of these cores can underflow or overflow."""
    if not cores:
        return True
    low, high = exponent_bounds(cores)
    limits = np.finfo(dtype_of(cores[0]))
    return bool(limits.minexp < low and high < limits.maxexp)


def recompute_entries(values: Array, is_suspect: Array, cores: Sequence[Array], indices: Array) -> Any:
    """Replace `values` where the mask `is_suspect` is true. `indices` has one row for each such place."""
    xp = namespace(values)
    recomputed = _entries_at(_in_double_precision(cores), indices_like(indices, cores[0]))
    recomputed = astype(recomputed, dtype_of(values))
    # JAX arrays are immutable, so the new values are gathered by a running count instead of assigned.
    counts = xp.cumulative_sum(xp.astype(is_suspect, xp.int32), dtype=xp.int32)
    positions = xp.clip(counts - 1, min=0)
    return xp.where(is_suspect, take(recomputed, positions, 0), values)


def all_entries(cores: Sequence[Array], middle: int) -> Any:
    """Evaluate all entries in C order, as the product of the cores before `middle` and the remainder."""
    xp = namespace(cores[0])
    shape = shape_of(cores)
    dtype = dtype_of(cores[0])
    left = _contract_leading(cores[:middle], like=cores[0])
    mirrored_right = _contract_leading(mirror(cores[middle:]), like=cores[0])
    right = _reverse_modes(mirrored_right, shape[middle:])

    # Rescale each index of the middle bond, so that its largest entries in the two halves are equal.
    left_exponents = xp.max(left.exponent, axis=0)
    right_exponents = xp.max(right.exponent, axis=0)
    imbalance = (left_exponents - right_exponents) // 2
    left_bands = _split_into_bands(left, imbalance, dtype)
    right_bands = _split_into_bands(right, -imbalance, dtype)

    # A number below the floating-point range can still matter when multiplied by a large one. Such products
    # are separate terms, with the small factor scaled up and the large factor scaled down. The product of two
    # small factors underflows, and is left out.
    band_pairs = [
        (left_bands.normal, right_bands.normal),
        (left_bands.normal_scaled_down, right_bands.small_scaled_up),
        (left_bands.small_scaled_up, right_bands.normal_scaled_down),
    ]
    # With the bands side by side, ``first @ second.T`` is the sum of the products of these pairs.
    first = xp.concat([left_band for left_band, _ in band_pairs], axis=1)
    second = xp.concat([right_band for _, right_band in band_pairs], axis=1)
    nonzero_terms = xp.nonzero(xp.any(first != 0, axis=0) & xp.any(second != 0, axis=0))[0]
    values = reshape(matmul(take(first, nonzero_terms, 1), take(second, nonzero_terms, 1).T), -1)

    largest_term_exponent = int(xp.max(left_exponents + right_exponents))
    n_terms = first.shape[1]
    # A sum of n terms exceeds the largest of them by at most log2(n) bits.
    if largest_term_exponent + n_terms.bit_length() < np.finfo(dtype).maxexp:
        return values

    # A term can overflow although the sum is in range, so entries that are not finite are recomputed.
    overflowed = ~xp.isfinite(values)
    positions = to_numpy(xp.nonzero(overflowed)[0])
    if positions.size == 0:
        return values
    strides = [math.prod(shape[k + 1 :]) for k in range(len(shape))]
    indices = positions[:, None] // strides % shape  # `np.unravel_index` allows at most 64 modes.
    return recompute_entries(values, overflowed, cores, indices)


def _in_double_precision(cores: Sequence[Array]) -> Sequence[Array]:
    """Convert to double precision if the device has it. That range nearly always suffices for float32."""
    double = np.promote_types(dtype_of(cores[0]), float)
    return cast(cores, double) if has_dtype(cores[0], double) else cores


def _entries_at(cores: Sequence[Array], indices: Array) -> Any:
    """Evaluate the entries at (M, N) `indices`, a block of rows at a time."""
    if _cannot_leave_range(cores):
        return chain_products(cores, indices)
    blocks = [_block_of_entries(cores, block) for block in row_blocks(indices, block_length(cores))]
    return namespace(cores[0]).concat(blocks)


def _block_of_entries(cores: Sequence[Array], indices: Array) -> Any:
    """Evaluate one block of entries, with separate exponents only if ordinary floating point fails."""
    # For a long train the bounds from the cores alone are loose, so the actual products are checked first.
    partials = list(partial_products(cores, indices))
    if _have_stayed_in_range(partials, cores):
        return reshape(partials[-1], -1)
    rows = _with_own_exponents(identity(1, cores[0]))
    for matrices in gathered_slices(cores, indices):
        rows = _multiply_rows(rows, _with_own_exponents(matrices))
    return reshape(rows.unscaled(), -1)


def _have_stayed_in_range(partials: Sequence[Array], cores: Sequence[Array]) -> bool:
    """Whether the partial products are finite, and none of their terms came near underflow."""
    limits = np.finfo(dtype_of(cores[0]))
    ranges = magnitude_ranges([*partials, *cores])  # One read from the device serves both lists.
    if ranges is None:
        return True
    partial_ranges = ranges[: len(partials)]
    core_ranges = ranges[len(partials) :]
    # Partial product k is multiplied by core k + 1.
    least_terms = [partial.smallest * core.smallest for partial, core in zip(partial_ranges, core_ranges[1:])]
    is_finite = all(math.isfinite(bounds.largest) for bounds in ranges)
    return is_finite and min(least_terms, default=1) > float(limits.tiny / limits.eps)


def _with_own_exponents(array: Array, exponents: Any = 0) -> Scaled[Array]:
    """Represent ``array * 2**exponents`` with a mantissa near 1 and an exponent for each entry."""
    own_exponents = exponents_of(magnitudes(array))
    # A zero keeps `ZERO_EXPONENT`, so that it never sets the scale of a sum. Its `exponents` are not added:
    # they can be multiples of `ZERO_EXPONENT`, which would accumulate from core to core until they overflow.
    total_exponents = namespace(array).where(array == 0, own_exponents, own_exponents + exponents)
    return Scaled(ldexp(array, -own_exponents), total_exponents)


def _multiply_rows(rows: Scaled[Array], matrices: Scaled[Array]) -> Scaled[Array]:
    """Multiply row m of (M, r) `rows` by matrix m of (M, r, s) `matrices`, or by a shared (1, r, s) one."""
    xp = namespace(rows.mantissa)
    exponents = rows.exponent[:, :, None] + matrices.exponent
    largest_exponents = xp.max(exponents, axis=1)
    terms = ldexp(rows.mantissa[:, :, None] * matrices.mantissa, exponents - largest_exponents[:, None, :])
    return _with_own_exponents(xp.sum(terms, axis=1), largest_exponents)


def _contract_leading(cores: Sequence[Array], like: Array) -> Scaled[Array]:
    """Contract the leading cores of a train, of which there may be none, to shape (entries, rank)."""
    # The product starts as the 1 by 1 identity, which is cast with the cores so that their dtypes agree.
    converted = _in_double_precision([identity(1, like), *cores])
    product = converted[0]
    cores = converted[1:]
    if _cannot_leave_range(cores):
        for core in cores:
            product = times_core(product, core)
        return _with_own_exponents(product)
    rows = _with_own_exponents(product)
    for core in cores:
        rows = _times_core(rows, core)
    return rows


def _times_core(rows: Scaled[Array], core: Array) -> Scaled[Array]:
    """Multiply extended-range (m, r) `rows` by an (r, n, r') core, to shape (m * n, r'), in blocks."""
    xp = namespace(core)
    left_rank, size, right_rank = core.shape
    matrix = _with_own_exponents(reshape(core, 1, left_rank, -1))
    length = max(1, block_length([core]) // size)
    products = []
    for mantissas, exponents in zip(row_blocks(rows.mantissa, length), row_blocks(rows.exponent, length)):
        products.append(_multiply_rows(Scaled(mantissas, exponents), matrix))
    mantissa = xp.concat([product.mantissa for product in products])
    exponent = xp.concat([product.exponent for product in products])
    return Scaled(reshape(mantissa, -1, right_rank), reshape(exponent, -1, right_rank))


def _reverse_modes(product: Scaled[Array], shape: Sequence[int]) -> Scaled[Array]:
    """Reorder the rows of a product of mirrored cores into the C order of `shape`."""
    sizes = [size for size in shape if size > 1]  # NumPy allows at most 64 axes.
    # Number the rows in the mirrored shape, and read those numbers with the axes reversed.
    order = np.arange(math.prod(sizes)).reshape(sizes[::-1]).T.ravel()
    return Scaled(take(product.mantissa, order, 0), take(product.exponent, order, 0))


def _split_into_bands(matrix: Scaled[Array], shift: Array, dtype: np.dtype[Any]) -> _Bands:
    """Split ``matrix / 2**shift`` into arrays of `dtype`. `shift` has one exponent for each column."""
    xp = namespace(matrix.mantissa)
    min_exponent = int(np.finfo(dtype).minexp)
    mantissa = astype(matrix.mantissa, dtype)
    exponent = xp.clip(matrix.exponent - shift, min=ZERO_EXPONENT)
    is_normal = exponent > min_exponent
    normal = xp.where(is_normal, mantissa, 0)
    small = xp.where(is_normal, 0, mantissa)
    return _Bands(
        normal=ldexp(normal, exponent),
        normal_scaled_down=ldexp(normal, exponent + min_exponent),
        small_scaled_up=ldexp(small, exponent - min_exponent),
    )
