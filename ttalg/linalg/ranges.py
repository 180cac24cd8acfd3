"""Fast checks that values are within floating-point range, so that extended-range arithmetic can be skipped.

Reading a value from a GPU makes the host wait for the device. So each check takes all the arrays of a train,
reduces them on their device, and reads one small result. The NumPy branches instead minimize the number of
calls, which dominates the time on small cores.

An *abstract* array is one whose values are not available, as under ``jax.jit``. The *magnitude* of a
complex entry is the larger absolute value of its two parts. A magnitude is *safe* if it lies between
`safe_limit` and its reciprocal.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ttalg._util.types import Array
from ttalg.linalg.backend import dtype_of, has_subnormals, is_non_numpy, namespace, reshape
from ttalg.linalg.backend.tracing import for_checks, is_known_true, values_or_none
from ttalg.linalg.scaled import ldexp, magnitudes, safe_limit

Multiply = Callable[[Any, Any], Any]
Result = TypeVar("Result")


class MagnitudeRange(NamedTuple):
    """Bounds on the magnitudes of the entries of an array.

    Attributes
    ----------
    smallest : float
        The smallest nonzero magnitude, capped at 1. It is 1 for an array of zeros.
    largest : float
        The largest magnitude.
    """

    smallest: float
    largest: float


def is_safe(*arrays: Any, zeros: bool = True) -> bool:
    """Whether every entry has a safe magnitude. Abstract arrays count as safe.

    `zeros` says whether an entry that is exactly zero counts as safe.
    """
    limit = safe_limit(dtype_of(arrays[0]))
    if isinstance(arrays[0], np.ndarray):  # The general branch adds 20% to a small inner product.
        absolute = abs(np.concatenate(arrays, axis=None))
        smallest = _smallest_nonzero(absolute) if zeros else absolute[absolute.argmin()]
        return bool(smallest > 1 / limit and absolute[absolute.argmax()] < limit)

    xp = namespace(arrays[0])
    absolute = magnitudes(xp.concat([reshape(array, -1) for array in arrays]))
    if zeros:
        absolute = xp.where(absolute == 0, 1.0, absolute)
    is_within_limit = (absolute > 1 / limit) & (absolute < limit)
    has_unsafe_entry = ~xp.all(is_within_limit)
    return not is_known_true(has_unsafe_entry)


def has_safe_columns(*matrices: Any) -> bool:
    """Whether the squared norm of every column is safe. Abstract matrices are unsafe."""
    limit = safe_limit(dtype_of(matrices[0]))
    if isinstance(matrices[0], np.ndarray):  # The general branch adds 65% to the norm of a small train.
        squared_norms = []
        for matrix in matrices:
            squared_norms += np.einsum("ij,ij->j", matrix.conj(), matrix).real.tolist()
        # Unlike `max`, the sum propagates NaN.
        return bool(sum(squared_norms) < limit and min(squared_norms) > 1 / limit)

    xp = namespace(matrices[0])
    with np.errstate(all="ignore"):
        squares = xp.concat([xp.sum(magnitudes(matrix) ** 2, axis=0) for matrix in matrices])
    return is_known_true(xp.all((squares > 1 / limit) & (squares < limit)))


def magnitude_ranges(arrays: Sequence[Any]) -> list[MagnitudeRange] | None:
    """The range of each array, or None if the arrays are abstract."""
    if arrays and is_non_numpy(arrays[0]):
        return _batched_ranges(arrays)
    return [_numpy_range(array) for array in arrays]  # On the CPU, batching would only add a copy.


def _numpy_range(array: Array) -> MagnitudeRange:
    """The range of one NumPy array. On a small array, argmax is faster than max."""
    absolute = magnitudes(array).ravel()
    return MagnitudeRange(_smallest_nonzero(absolute), float(absolute[absolute.argmax()]))


def _smallest_nonzero(absolute: Array) -> float:
    """The smallest nonzero entry of a non-negative NumPy vector, capped at 1."""
    smallest = absolute[absolute.argmin()]
    if smallest == 0:  # A masked reduction takes several times as long, so it is the second attempt.
        smallest = absolute.min(where=absolute > 0, initial=1)
    return min(float(smallest), 1.0)


def _batched_ranges(arrays: Sequence[Any]) -> list[MagnitudeRange] | None:
    """The ranges of non-NumPy arrays. Arrays of equal shape are stacked, to save kernel launches."""
    xp = namespace(arrays[0])
    positions_by_shape = defaultdict(list)
    for position, array in enumerate(arrays):
        positions_by_shape[tuple(array.shape)].append(position)

    batch_bounds = []
    batch_order = []
    for positions in positions_by_shape.values():
        batch = xp.stack([arrays[position] for position in positions])
        absolute = reshape(magnitudes(batch), len(positions), -1)
        minima = xp.min(xp.where(absolute > 0, absolute, 1.0), axis=1)
        maxima = xp.max(absolute, axis=1)
        batch_bounds.append(xp.stack([minima, maxima], axis=1))
        batch_order += positions

    bounds = values_or_none(xp.concat(batch_bounds))
    if bounds is None:
        return None
    in_input_order = bounds[np.argsort(batch_order)].tolist()
    return [MagnitudeRange(min(minimum, 1.0), maximum) for minimum, maximum in in_input_order]


def with_checked_products(operation: Callable[..., Result], *operands: Any) -> Result:
    """Call ``operation(multiply, *operands)``, where `multiply` is an elementwise product that is checked.

    If a product overflows or underflows, a FloatingPointError is raised. For NumPy arrays the caller must
    enable that error with `numpy.errstate`. The products of other libraries are checked together, after the
    operation.
    """
    out_of_range_flags = []

    def multiply(first: Any, second: Any) -> Any:
        product = first * second
        if is_non_numpy(product):
            out_of_range_flags.append(_is_out_of_range(product, first, second))
        return product

    result = operation(multiply, *operands)
    if out_of_range_flags:
        xp = namespace(out_of_range_flags[0])
        if is_known_true(xp.any(xp.stack(out_of_range_flags))):
            raise FloatingPointError
    return result


def _is_out_of_range(product: Any, first: Any, second: Any) -> Any:
    """Whether ``product = first * second`` overflowed or underflowed, as a boolean on its device."""
    absolute = magnitudes(product)
    finfo = np.finfo(dtype_of(product))
    overflowed = ~(absolute <= float(finfo.max))  # This form of the test also catches NaN.
    underflowed = (absolute < float(finfo.tiny)) & (first != 0) & (second != 0)
    return namespace(product).any(overflowed | underflowed)


def checked_shift(array: Array, exponent: Any, remedy: str = "") -> Any:
    """`checked_shifts` for one array."""
    return checked_shifts([array], [exponent], remedy)[0]


def checked_shifts(arrays: Sequence[Array], exponents: Sequence[Any], remedy: str = "") -> list[Array]:
    """Compute ``array * 2**exponent`` for each array and its exponent.

    If an array would overflow, or underflow as a whole, an OverflowError is raised whose message ends with
    `remedy`. The check is skipped if the arrays are abstract, or if an exponent is still on a device.
    """
    has_known_exponents = not any(map(is_non_numpy, exponents))
    ranges = magnitude_ranges(for_checks(arrays)) if arrays and has_known_exponents else None
    if ranges is not None:
        for array, exponent, bounds in zip(arrays, exponents, ranges):
            _require_in_range(array, exponent, bounds, remedy)
    return [ldexp(array, exponent) for array, exponent in zip(arrays, exponents)]


def _require_in_range(array: Array, exponent: int, bounds: MagnitudeRange, remedy: str) -> None:
    """Raise an OverflowError if the largest entry of ``array * 2**exponent`` cannot be represented."""
    if bounds.largest == 0:
        return
    finfo = np.finfo(dtype_of(array))
    largest_exponent = math.frexp(bounds.largest)[1] + exponent
    smallest_exponent = math.frexp(bounds.smallest)[1] + exponent
    if has_subnormals(array):
        lower_limit = finfo.minexp - finfo.nmant  # The exponent of the smallest subnormal number.
    elif smallest_exponent > finfo.minexp:  # Every nonzero entry remains a normal number.
        lower_limit = finfo.minexp
    else:  # Some entries are flushed to zero, which is harmless only if they are rounding error.
        lower_limit = finfo.minexp + finfo.nmant
    if not lower_limit < largest_exponent <= finfo.maxexp:
        decimal_exponent = largest_exponent * math.log10(2)
        raise OverflowError(
            f"A core would hold numbers near 1e{decimal_exponent:.0f}, "
            f"which is outside the range of {dtype_of(array)}. {remedy}".rstrip()
        )
    # Shift the smallest entry in NumPy, so that the caller's `numpy.errstate` reports an underflow even for
    # an array of another library. The result is not needed.
    ldexp(finfo.dtype.type(bounds.smallest), min(exponent, 0))
