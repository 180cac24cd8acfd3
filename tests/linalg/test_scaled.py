import math
import operator
from fractions import Fraction

import numpy as np
import pytest

from ttalg import TensorTrain
from ttalg.linalg import Scaled

NUMBERS = [Scaled(0.75, 5000), Scaled(-3.0, 4999), Scaled(0.0, 9000), Scaled(1e-300, -4000), Scaled(2.5)]


def exact(number):
    """A scaled number as an exact fraction."""
    if number.mantissa == 0:
        return Fraction(0)
    return Fraction(number.mantissa) * Fraction(2) ** number.exponent


@pytest.mark.parametrize("first", NUMBERS)
@pytest.mark.parametrize("second", NUMBERS)
def test_comparisons_and_arithmetic_match_fractions(first, second):
    for compare in (operator.lt, operator.le, operator.eq, operator.ne, operator.ge, operator.gt):
        assert compare(first, second) == compare(exact(first), exact(second))
    operations = [operator.add, operator.sub, operator.mul]
    if second.mantissa != 0:
        operations.append(operator.truediv)
    for combine in operations:
        expected = combine(exact(first), exact(second))
        for result in (combine(first, second), combine(first, exact(second)), combine(exact(first), second)):
            assert abs(exact(result) - expected) <= abs(expected) / 10**15


def test_conversion_from_and_to_plain_numbers():
    assert Scaled.of(10**700).log() == pytest.approx(700 * math.log(10))
    assert float(Scaled.of(10**601) ** 0.5) == pytest.approx(10**300.5)
    assert float(Scaled(1.0, 2000)) == np.inf
    assert float(Scaled(1.0, -2000)) == 0
    assert Scaled(0.0).log() == -np.inf
    product = np.float64(2) * Scaled.of(1e300j) * 1e300
    assert product.unscaled(1000) == pytest.approx(2e300j / 2**1000 * 1e300)


def test_each_slice_keeps_its_own_exponent():
    array = np.array([[1e300, 0, 1e-300j], [3e299, 0, 0]])
    columns = Scaled.of(array, axis=0)
    assert abs(columns.mantissa).max(axis=0) == pytest.approx([0.75, 0, 0.75], abs=0.25)
    squares = columns * columns / array.size
    np.testing.assert_allclose(squares.exponent[0, [0, 2]], [1992, -1994], atol=3)
    np.testing.assert_array_equal((columns + columns).unscaled(), 2 * array)


def test_a_train_can_be_multiplied_and_divided_by_a_scaled_number():
    train = TensorTrain.ones((2,) * 50, np.float32) * Scaled(-0.5, 1001)
    assert train.dtype == np.float32
    assert (train / Scaled(1.0, 1000))[(0,) * 50] == -1


def test_a_high_power_does_not_underflow():
    assert Scaled(2.0) ** 35_001 == Scaled(1.0, 35_001)
    assert Scaled(-2.0) ** -35_001 == Scaled(-1.0, -35_001)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64, np.complex128])
@pytest.mark.parametrize("has_extremes", [False, True])
def test_slices_over_two_axes_are_split_without_error(dtype, has_extremes):
    limits = np.finfo(dtype)
    scales = [3e5, 0, 1e-20, *([limits.smallest_subnormal * 8, limits.max / 2] if has_extremes else [])]
    entries = np.random.default_rng(0).uniform(0.5, 1, (2, len(scales), 3))
    array = (entries * np.array(scales)[:, None]).astype(dtype) * (1j if np.dtype(dtype).kind == "c" else 1)
    scaled = Scaled.of(array, axis=(0, 2))
    maxima = np.delete(abs(scaled.mantissa).max(axis=(0, 2)), 1)
    assert scaled.mantissa.dtype == dtype
    assert np.all((maxima >= 0.5) & (maxima < 1))
    np.testing.assert_array_equal(scaled.unscaled(), array)
