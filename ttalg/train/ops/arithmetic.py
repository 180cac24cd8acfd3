"""Exact sums and products of plain lists of cores.

With A_k and B_k the slices of core k of two trains at one index, the slices of the result are::

    sum                  [[A_k, 0], [0, B_k]]    the ranks add
    entrywise product    kron(A_k, B_k)          the ranks multiply

See section 4 of Oseledets, "Tensor-train decomposition", SIAM J. Sci. Comput. 33 (2011).

A result known to be zero is returned with ranks 1, unless an operand is *traced*, which means that PyTorch or
JAX records the operations on it: a zero has a gradient too.
"""

import cmath
import operator
from collections.abc import Callable, Sequence
from numbers import Number
from typing import Any

import numpy as np

from ttalg._util.types import Array
from ttalg.linalg import Scaled
from ttalg.linalg.backend import (
    asarray_like,
    astype,
    block_diagonal,
    common_dtype,
    dtype_of,
    is_non_numpy,
    namespace,
    reshape,
)
from ttalg.linalg.backend.libraries import NUMPY_TYPES
from ttalg.linalg.backend.tracing import for_checks, is_known_true, is_traced
from ttalg.linalg.ranges import Multiply, is_safe, with_checked_products
from ttalg.linalg.scaled import safe_exponent, safe_limit
from ttalg.linalg.validation import as_operand, is_finite, working_dtype
from ttalg.train.cores import (
    cast,
    has_zero_core,
    promote,
    ranks_of,
    require_core_memory,
    shape_of,
    zero_cores,
)
from ttalg.train.scaling.balancing import absorb_exponent, balance


def is_scalar(value: Any) -> bool:
    """Whether `value` is a number, or a numeric array with no axes."""
    if type(value) in (int, float):
        return True
    if isinstance(value, NUMPY_TYPES):
        return value.ndim == 0 and value.dtype.kind in "biufc"  # Boolean, integer, float or complex.
    return isinstance(value, Number | Scaled) or (is_non_numpy(value) and value.ndim == 0)


def add(terms: Sequence[Sequence[Array]]) -> list[Array]:
    """Add trains of one shape, by placing their cores on a block diagonal."""
    terms = promote(*terms)
    like = terms[0][0]
    shape = shape_of(terms[0])
    terms = [term for term in terms if not has_zero_core(term)]
    if not terms:
        return zero_cores(shape, like)
    if len(shape) == 1:
        return [_add_single_cores([term[0] for term in terms])]

    term_ranks = [ranks_of(term) for term in terms]
    summed_ranks = [sum(bond_ranks) for bond_ranks in zip(*term_ranks)]
    ranks = [1, *summed_ranks, 1]
    shapes = list(zip(ranks, shape, ranks[1:]))
    require_core_memory(shapes, dtype_of(like), "This sum", "ttalg.round_sum adds trains without forming it.")

    # The outer ranks stay 1, so the first core is a block row and the last core a block column.
    xp = namespace(like)
    blocks_by_mode = list(zip(*terms))
    cores = [xp.concat(blocks_by_mode[0], axis=2)]
    for k in range(1, len(shape) - 1):
        cores.append(block_diagonal(shapes[k], blocks_by_mode[k]))
    cores.append(xp.concat(blocks_by_mode[-1], axis=0))
    return cores


def _add_single_cores(cores: Sequence[Array]) -> Array:
    """Add trains of one mode. Such a train has no bond, so its entries are added directly."""
    with np.errstate(over="ignore", invalid="ignore"):
        total = sum(cores[1:], start=cores[0])
    if not is_finite(total):
        raise OverflowError(f"This sum is outside the range of {dtype_of(total)}.")
    return total


def subtract(first: Sequence[Array], second: Sequence[Array]) -> list[Array]:
    """Subtract two trains. Equal cores give exactly zero, so that later steps see no rounding error."""
    first, second = promote(first, second)
    if _have_equal_cores(first, second) and not is_traced(*first, *second):
        return zero_cores(shape_of(first), first[0])
    return add([first, negate(second)])


def _have_equal_cores(first: Sequence[Array], second: Sequence[Array]) -> bool:
    if ranks_of(first) != ranks_of(second):
        return False
    if not is_known_true(first[0][0, 0, 0] == second[0][0, 0, 0]):  # The first entry usually decides.
        return False
    xp = namespace(first[0])
    is_equal = xp.stack([xp.all(a == b) for a, b in zip(first, second)])
    return is_known_true(xp.all(is_equal))


def negate(cores: Sequence[Array]) -> list[Array]:
    """Change the sign of the tensor."""
    return [-cores[0], *cores[1:]]


def with_range_guard(
    operation: Callable[..., list[Array]], *operands: Sequence[Array], exponent: Any = 0
) -> list[Array]:
    """Compute ``operation(multiply, *operands) * 2**exponent``, guarded against overflow and underflow.

    `operation` must be linear in each operand, and form its elementwise products with `multiply`. If one of
    those products leaves the floating-point range, the operation is repeated on operands that `balance` has
    rescaled by powers of two.
    """
    try:
        with np.errstate(over="raise", under="raise"):
            return absorb_exponent(with_checked_products(operation, *operands), exponent)
    except (FloatingPointError, OverflowError):
        balanced_operands = []
        for operand in operands:
            balanced, operand_exponent = balance(operand)
            balanced_operands.append(balanced)
            exponent = exponent + operand_exponent
        return absorb_exponent(operation(operator.mul, *balanced_operands), exponent)


def scale(cores: Sequence[Array], scalar: Any, *, divide: bool = False) -> list[Array]:
    """Multiply the tensor by a scalar or, with `divide`, divide by the scalar."""
    if _is_safe_to_scale(cores, scalar):
        return [cores[0] * float(1 / scalar if divide else scalar), *cores[1:]]

    factor, exponent = _as_factor(scalar, cores[0])
    if divide:
        if is_known_true(factor == 0):
            raise ZeroDivisionError("Cannot divide a train by zero.")
        factor = 1 / factor
        exponent = -exponent
    is_zero = is_known_true(factor == 0) or has_zero_core(cores)
    if is_zero and not is_traced(factor, *cores):
        return zero_cores(shape_of(cores), factor)
    if not is_non_numpy(exponent) and abs(exponent) < safe_exponent(dtype_of(factor)):
        # A scalar of moderate size goes entirely into the first core.
        factor = factor * 2.0 ** int(exponent)
        exponent = 0

    def scale_first_core(multiply: Multiply, cores: Sequence[Array]) -> list[Array]:
        return [multiply(cores[0], factor), *cores[1:]]

    return with_range_guard(scale_first_core, cast(cores, dtype_of(factor)), exponent=exponent)


def _is_safe_to_scale(cores: Sequence[Array], scalar: Any) -> bool:
    """Whether a real Python number and the first core have safe sizes, and the tensor is not plainly zero."""
    if type(scalar) not in (int, float):
        return False
    limit = safe_limit(dtype_of(cores[0]))
    return 1 / limit < abs(scalar) < limit and is_safe(*for_checks(cores[:1])) and not has_zero_core(cores)


def _as_factor(scalar: Any, core: Array) -> Scaled[Any]:
    """Split `scalar` into an exponent and a 0-d mantissa that can multiply `core`.

    The mantissa has the library, the device and the precision of `core`, and is complex if either operand is.
    The exception follows NumPy's promotion rules: a NumPy scalar can raise the precision of a NumPy core.
    """
    dtype = dtype_of(core)
    if is_non_numpy(scalar):
        common_dtype(core, scalar)  # Raises an error if the libraries or the devices differ.
        scalar = as_operand(scalar, "the scalar")
    elif isinstance(scalar, np.ndarray | np.generic):
        if not is_non_numpy(core):
            dtype = working_dtype(np.result_type(dtype, scalar.dtype))
        scalar = scalar.item()

    mantissa, exponent = Scaled.of(scalar)
    if is_non_numpy(mantissa):
        if dtype_of(mantissa).kind == "c":
            dtype = np.promote_types(dtype, np.complex64)
        return Scaled(astype(mantissa, dtype), exponent)
    if not cmath.isfinite(mantissa):
        raise ValueError(f"A scalar must be finite, got {scalar}.")
    if np.iscomplexobj(mantissa):
        dtype = np.promote_types(dtype, np.complex64)
    return Scaled(asarray_like(np.array(mantissa, dtype), core), exponent)


def hadamard(first: Sequence[Array], second: Sequence[Array]) -> list[Array]:
    """The entrywise product of two trains of one shape."""
    return _kronecker_of_cores(first, second, shares_modes=True)


def kronecker(first: Sequence[Array], second: Sequence[Array]) -> list[Array]:
    """The Kronecker product, as `numpy.kron` defines it, of two trains with the same number of modes."""
    return _kronecker_of_cores(first, second, shares_modes=False)


def _kronecker_of_cores(first: Sequence[Array], second: Sequence[Array], shares_modes: bool) -> list[Array]:
    """Form Kronecker products of the slices: at equal indices if `shares_modes`, or else at all pairs."""
    first, second = promote(first, second)
    shapes = []
    for a, b in zip(first, second):
        a_left, a_size, a_right = a.shape
        b_left, b_size, b_right = b.shape
        shapes.append((a_left * b_left, a_size if shares_modes else a_size * b_size, a_right * b_right))
    is_zero = has_zero_core(first) or has_zero_core(second)
    if is_zero and not is_traced(*first, *second):
        return zero_cores([size for _, size, _ in shapes], first[0])
    remedy = "The `multiply` method rounds as it goes." if shares_modes else "Round the factors first."
    require_core_memory(shapes, dtype_of(first[0]), "This product", remedy)

    def product(multiply: Multiply, first: Sequence[Array], second: Sequence[Array]) -> list[Array]:
        cores = []
        for a, b, shape in zip(first, second, shapes):
            if shares_modes and isinstance(a, np.ndarray):
                # NumPy's innermost loop would span only the right rank of b. With both right ranks written
                # out, it spans the mode and those ranks, and is several times as fast. Naming the `axis`
                # argument of `repeat` would add 5% on small cores.
                a_repeated = a.repeat(b.shape[2], 2)
                b_repeated = b.repeat(a.shape[2], 1).reshape(len(b), shape[1], shape[2])
                cores.append((a_repeated[:, None] * b_repeated).reshape(shape))
                continue
            # The axes are (left of a, left of b, mode of a, mode of b, right of a, right of b).
            a_expanded = a[:, None, :, None, :, None]
            b_expanded = b[None, :, :, None, None, :] if shares_modes else b[None, :, None, :, None, :]
            cores.append(reshape(multiply(a_expanded, b_expanded), *shape))
        return cores

    # Only NumPy reports an overflow for free. Elsewhere, the factors are cheaper to check than the products.
    if is_non_numpy(first[0]) and is_safe(*for_checks([*first, *second])):
        return product(operator.mul, first, second)
    return with_range_guard(product, first, second)


def quotient(dividend: Sequence[Array], divisor: Sequence[Array]) -> list[Array]:
    """The entrywise quotient of two trains. The divisor must have rank 1."""
    return hadamard(dividend, _reciprocal(divisor))


def _reciprocal(cores: Sequence[Array]) -> list[Array]:
    """The entrywise reciprocal of a train of rank 1, which is the reciprocal of each core."""
    if max(ranks_of(cores), default=1) > 1:
        raise ValueError(
            f"Only a divisor of rank 1 gives an exact train, and this one has ranks {ranks_of(cores)}. "
            "Round it if its true rank is 1, or approximate the quotient with ttalg.elementwise."
        )
    if _has_zero_entry(cores):
        raise ZeroDivisionError("The divisor has entries that are zero.")
    with np.errstate(all="ignore"):
        reciprocals = [1 / core for core in cores]
        if _are_in_range(reciprocals):
            return reciprocals
        # A reciprocal overflowed or underflowed, so take a power of two out of each core first.
        scaled_cores = [Scaled.of(core) for core in cores]
        reciprocals = [1 / core.mantissa for core in scaled_cores]
        if _are_in_range(reciprocals):
            return absorb_exponent(reciprocals, -sum(core.exponent for core in scaled_cores))
    raise OverflowError(f"The reciprocal of the divisor is outside the range of {dtype_of(cores[0])}.")


def _are_in_range(reciprocals: Sequence[Array]) -> bool:
    """Whether no reciprocal has overflowed to infinity or underflowed to zero."""
    return is_finite(*reciprocals) and not _has_zero_entry(reciprocals)


def _has_zero_entry(cores: Sequence[Array]) -> bool:
    xp = namespace(cores[0])
    entries = xp.concat([reshape(core, -1) for core in cores])
    return is_known_true(xp.any(entries == 0))
