"""Extended-range arithmetic: values of the form ``mantissa * 2**exponent``, with an integer exponent.

A product over the cores of a long train easily overflows or underflows a float. A separate exponent removes
that limit at no cost in accuracy, because multiplication by a power of two is exact.

An *abstract* array is one whose values are not available, as under ``jax.jit``.
"""

import math
from collections.abc import Sequence
from decimal import Decimal
from functools import cache, reduce
from numbers import Rational
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from ttalg.linalg.backend import astype, dtype_of, is_non_numpy, namespace
from ttalg.linalg.backend.tracing import detached, for_checks, is_known_true, values_or_none

Mantissa = TypeVar("Mantissa")

ZERO_EXPONENT = -(2**28)
"""The exponent that represents zero. It is below every other, and a sum of a few still fits in 32 bits."""

_MAX_SHIFT = 2**14
"""A shift by this many bits takes any float out of range, so larger shifts are clipped to fit a C int."""

_MAX_IGNORED_EXPONENT = 8
"""An array whose largest entry is within this many powers of two of 1 is not rescaled, which saves a copy."""

_MAX_DIRECT_POWER = 64
"""A higher power of a mantissa could underflow, and is computed in steps of this size."""


class Scaled(NamedTuple, Generic[Mantissa]):
    """The value ``mantissa * 2**exponent``, which may lie far outside the range of a float.

    Scaled numbers and arrays support ``+ - * /`` and `abs`, with one another and with plain values. Real
    numbers also support comparisons, powers and `float`.

    Attributes
    ----------
    mantissa : number, array or list of arrays
        A list holds the cores of a tensor train.
    exponent : int or array of int, default 0
        An array of exponents must broadcast against the mantissa.

    Examples
    --------
    >>> from ttalg.linalg import Scaled
    >>> huge = Scaled.of(1e300) * 1e300
    >>> float(huge), float(huge**0.5 / 1e300), huge > 1e308
    (inf, 1.0, True)
    """

    mantissa: Mantissa
    exponent: Any = 0

    @staticmethod
    def of(value: Any, axis: int | tuple[int, ...] | None = None) -> "Scaled[Any]":
        """Split a value into an exponent and a mantissa whose largest entry is near 1.

        Parameters
        ----------
        value : number, array or Scaled
            The value. An int, a Fraction or a Decimal may lie outside the range of a float.
        axis : int or tuple of int, optional
            The axes along which the largest entry is taken. Each position on the other axes then has its own
            exponent. By default the whole value has one exponent.

        Returns
        -------
        Scaled
            The same value, normalized. An array that is near 1 already may be its own mantissa, not a copy.
        """
        if isinstance(value, Scaled):
            mantissa, shift = Scaled.of(value.mantissa, axis)
            exponent = shift + value.exponent
            if axis is not None:  # The exponents of zero slices must not accumulate until they overflow.
                exponent = np.maximum(exponent, ZERO_EXPONENT)
            return Scaled(mantissa, exponent)
        if axis is not None:
            return _split_slices(value, axis)
        if isinstance(value, np.ndarray) or is_non_numpy(value):
            return _split_array(value)
        if isinstance(value, float):
            return Scaled(*math.frexp(value))
        if isinstance(value, Rational | Decimal) and not isinstance(value, np.generic):
            return _split_rational(value)
        mantissa, exponent = _split_array(np.asarray(value))
        return Scaled(mantissa[()], exponent)

    def unscaled(self, unit: Any = 0) -> Any:
        """Convert to a plain number or array.

        Parameters
        ----------
        unit : int or array of int, default 0
            The value is divided by ``2**unit`` first.

        Returns
        -------
        number or array
            The value. Entries outside the range of the dtype become infinite or zero.
        """
        exponent = self.exponent - unit
        if isinstance(exponent, int) and exponent == 0:
            return self.mantissa
        with np.errstate(over="ignore", under="ignore"):
            return ldexp(self.mantissa, exponent)

    def log(self: "Scaled[Any]") -> Any:
        """Compute the natural logarithm of the absolute value of a number.

        Returns
        -------
        float or scalar array
            The logarithm, which is minus infinity for zero. A non-NumPy mantissa keeps its library.
        """
        if is_non_numpy(self.mantissa):
            return namespace(self.mantissa).log(abs(self.mantissa)) + self.exponent * math.log(2)
        if self.mantissa == 0:
            return -math.inf
        return math.log(abs(self.mantissa)) + int(self.exponent) * math.log(2)

    def __float__(self) -> float:
        return float(self.unscaled())

    def __bool__(self) -> bool:
        return bool(self.mantissa)

    def __neg__(self: "Scaled[Any]") -> "Scaled[Any]":
        return Scaled(-self.mantissa, self.exponent)

    def __abs__(self: "Scaled[Any]") -> "Scaled[Any]":
        return Scaled(abs(self.mantissa), self.exponent)

    def __mul__(self, other: Any) -> "Scaled[Any]":
        first = Scaled.of(self)
        second = Scaled.of(other)
        return Scaled(first.mantissa * second.mantissa, first.exponent + second.exponent)

    def __rmul__(self, other: Any) -> "Scaled[Any]":
        return self.__mul__(other)

    def __truediv__(self, other: Any) -> "Scaled[Any]":
        numerator = Scaled.of(self)
        denominator = Scaled.of(other)
        return Scaled(numerator.mantissa / denominator.mantissa, numerator.exponent - denominator.exponent)

    def __rtruediv__(self, other: Any) -> "Scaled[Any]":
        return Scaled.of(other) / self

    def __pow__(self, power: float) -> "Scaled[Any]":
        if abs(power) > _MAX_DIRECT_POWER:
            quotient, remainder = divmod(power, _MAX_DIRECT_POWER)
            return (self**_MAX_DIRECT_POWER) ** quotient * self**remainder
        mantissa, exponent = Scaled.of(self)
        integer_part, fractional_part = divmod(exponent * power, 1)
        return Scaled(mantissa**power * 2**fractional_part, int(integer_part))

    def __add__(self, other: Any) -> "Scaled[Any]":
        first = Scaled.of(self)
        second = Scaled.of(other)
        exponent = common_exponent([first, second])
        return Scaled(first.unscaled(exponent) + second.unscaled(exponent), exponent)

    def __radd__(self, other: Any) -> "Scaled[Any]":
        return self.__add__(other)

    def __sub__(self, other: Any) -> "Scaled[Any]":
        return self.__add__(-other)

    def __rsub__(self, other: Any) -> "Scaled[Any]":
        return (-self).__add__(other)

    def __eq__(self, other: Any) -> bool:
        return bool((self - other).mantissa == 0)

    def __ne__(self, other: Any) -> bool:
        return bool((self - other).mantissa != 0)

    def __lt__(self, other: Any) -> bool:
        return bool((self - other).mantissa < 0)

    def __le__(self, other: Any) -> bool:
        return bool((self - other).mantissa <= 0)

    def __gt__(self, other: Any) -> bool:
        return bool((self - other).mantissa > 0)

    def __ge__(self, other: Any) -> bool:
        return bool((self - other).mantissa >= 0)


# This attribute makes NumPy defer to the reflected operators. mypy rejects it in the body of a NamedTuple.
Scaled.__array_ufunc__ = None  # type: ignore[attr-defined]


def _split_array(array: Any) -> Scaled[Any]:
    """`Scaled.of` for an array with one exponent. An abstract array gets the exponent 0."""
    maximum = largest(array)
    if maximum is None:
        return Scaled(array, 0)
    _, exponent = math.frexp(maximum)
    if abs(exponent) <= _MAX_IGNORED_EXPONENT:
        return Scaled(array, 0)
    return Scaled(ldexp(array, -exponent), exponent)


def _split_slices(array: Any, axis: int | tuple[int, ...]) -> Scaled[Any]:
    """`Scaled.of` for an array with an exponent for each position on the axes other than `axis`."""
    maxima = magnitudes(array)
    if is_non_numpy(array):
        exponents = exponents_of(namespace(array).max(maxima, axis=axis, keepdims=True))
        return Scaled(ldexp(array, -exponents), exponents)
    # NumPy reduces several axes at once in short inner loops, which takes several times as long.
    for one_axis in axis if isinstance(axis, tuple) else [axis]:
        maxima = maxima.max(axis=one_axis, keepdims=True)
    _, shifts = np.frexp(maxima)  # A zero slice gets the shift 0, which keeps `ldexp` on its fast path.
    return Scaled(ldexp(array, -shifts), np.where(maxima > 0, shifts, np.int64(ZERO_EXPONENT)))


def _split_rational(value: Any) -> Scaled[float]:
    """`Scaled.of` for an int, a Fraction or a Decimal, in integer arithmetic so that nothing overflows."""
    numerator, denominator = value.as_integer_ratio()
    exponent = numerator.bit_length() - denominator.bit_length()
    if exponent > 0:
        denominator <<= exponent
    else:
        numerator <<= -exponent
    return Scaled(numerator / denominator, exponent)


def rescaled(array: Any) -> Scaled[Any]:
    """`Scaled.of` for one step of a sweep. The exponent stays on the array's device until `read_exponent`."""
    (checked,) = for_checks([array])
    if isinstance(checked, np.ndarray):  # The general branch adds 20% to the rounding of a small train.
        return _split_array(array)
    xp = namespace(array)
    maximum = xp.max(magnitudes(array))
    exponent = xp.floor(xp.log2(xp.where(maximum > 0, maximum, 1.0)))
    return Scaled(array / 2.0**exponent, xp.astype(exponent, xp.int32))


def read_exponent(exponent: Any) -> Any:
    """An exponent as a Python int. An abstract exponent is returned unchanged."""
    value = values_or_none(exponent) if is_non_numpy(exponent) else exponent
    return exponent if value is None else int(value)


def common_exponent(terms: Sequence[Scaled[Any]]) -> Any:
    """The common exponent for adding `terms`: the largest among the terms that are not zero."""
    nonzero_terms = [term for term in terms if not _is_known_zero(term.mantissa)]
    if nonzero_terms:
        terms = nonzero_terms
    exponents = [term.exponent for term in terms]
    for exponent in exponents:
        if not isinstance(exponent, int):  # An array of exponents needs its library's elementwise maximum.
            return reduce(namespace(exponent).maximum, exponents)
    return max(exponents)


def _is_known_zero(mantissa: Any) -> bool:
    """Whether every entry is known to be zero."""
    return is_known_true(namespace(mantissa).all(mantissa == 0))


def ldexp(value: Any, exponent: Any) -> Any:
    """``value * 2**exponent`` for real or complex values, even where that power overflows a float."""
    if _is_faster_to_multiply(value, exponent):
        return value * np.ldexp(value.real.dtype.type(1), exponent.astype(np.intc, copy=False))
    if is_non_numpy(value):  # The array API standard has no ldexp.
        return _multiply_by_power_of_two(value, exponent)
    shift: Any
    if isinstance(exponent, int):
        shift = max(-_MAX_SHIFT, min(exponent, _MAX_SHIFT))
    else:  # These two calls are faster than `numpy.clip`.
        shift = np.minimum(np.maximum(exponent, -_MAX_SHIFT), _MAX_SHIFT).astype(np.intc)
    dtype = np.result_type(value)
    if dtype.kind != "c":
        return np.ldexp(value, shift)
    result = np.array(np.ldexp(value.real, shift), dtype=dtype)
    result.imag = np.ldexp(value.imag, shift)
    return result[()]  # This index turns a 0-dimensional array into a scalar.


def _is_faster_to_multiply(value: Any, exponent: Any) -> bool:
    """Whether the entries of a NumPy array share fewer powers of two, which are all normal floats.

    The product with such a power equals the result of `numpy.ldexp`, which is not vectorized on most CPUs.
    """
    if not (isinstance(value, np.ndarray) and isinstance(exponent, np.ndarray)):
        return False
    if value.dtype.kind not in "fc" or not 0 < exponent.size < value.size:
        return False
    sizes = abs(exponent)
    return bool(sizes.item(sizes.argmax()) < -np.finfo(value.dtype).minexp)


def _multiply_by_power_of_two(array: Any, exponent: Any) -> Any:
    """`ldexp` by two multiplications. Two factors that are normal floats span nearly the whole range."""
    xp = namespace(array)
    finfo = np.finfo(dtype_of(array))
    max_step = -int(finfo.minexp)
    for _ in range(2):
        if is_non_numpy(exponent):
            step = xp.clip(exponent, -max_step, max_step)
            array = array * 2.0 ** astype(step, finfo.dtype)
        else:
            step = max(-max_step, min(int(exponent), max_step))
            if step != 0:
                array = array * 2.0**step
        exponent = exponent - step
    return array


def magnitudes(array: Any) -> Any:
    """The absolute values of the entries, with no gradient.

    For a complex entry, the magnitude is ``max(|real|, |imag|)``. It is within a factor of ``sqrt(2)`` of the
    absolute value, and cannot overflow.
    """
    array = detached(array)
    if dtype_of(array).kind != "c":
        return abs(array)
    xp = namespace(array)
    return xp.maximum(abs(xp.real(array)), abs(xp.imag(array)))


def largest(array: Any) -> float | None:
    """The largest of the `magnitudes`, or None if the array is abstract."""
    absolute = magnitudes(*for_checks([array]))
    if isinstance(absolute, np.ndarray):  # `max` in place of argmax adds 5% to the rounding of a small train.
        return float(absolute.flat[absolute.argmax()])
    maximum = values_or_none(namespace(absolute).max(absolute))
    return None if maximum is None else float(maximum)


def exponents_of(values: Any, zero: int = ZERO_EXPONENT) -> Any:
    """The binary exponents of non-negative `values`, as in `numpy.frexp`. A zero has the exponent `zero`."""
    is_positive = values > 0
    if not is_non_numpy(values):  # frexp is exact, but is not in the array API standard.
        _, exponents = np.frexp(values)
        return np.where(is_positive, exponents, np.int64(zero))
    xp = namespace(values)
    logarithms = xp.log2(xp.where(is_positive, values, 1.0))
    exponents = xp.astype(xp.floor(logarithms), xp.int32) + 1
    return xp.where(is_positive, exponents, zero)


def max_exponents(array: Any, axis: int, zero: int = ZERO_EXPONENT) -> Any:
    """`exponents_of` the largest magnitudes along `axis`."""
    maxima = namespace(array).max(magnitudes(array), axis=axis)
    return exponents_of(maxima, zero)


@cache
def safe_exponent(dtype: np.dtype[Any]) -> int:
    """A quarter of the largest exponent of `dtype`.

    If numbers are within this many powers of two of 1, sums of products of three of them stay in range.
    """
    return int(np.finfo(dtype).maxexp) // 4


@cache
def safe_limit(dtype: np.dtype[Any]) -> float:
    """``2**safe_exponent(dtype)``. Magnitudes between its reciprocal and itself are called *safe*."""
    return math.ldexp(1, safe_exponent(dtype))
