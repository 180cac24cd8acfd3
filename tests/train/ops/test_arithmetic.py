"""Entrywise arithmetic, Kronecker products and inner products, against NumPy."""

import operator
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ttalg
from algebra_checks import (
    assert_close,
    dense,
    eps,
    norm,
    ordinary_pairs,
    ordinary_trains,
    rounding_tolerance,
    size,
)
from ttalg import TensorTrain
from ttalg.testing.strategies import train_pairs

SCALARS = [
    3,
    -0.1,
    True,
    2 - 1j,
    Fraction(1, 3),
    Decimal("2.5"),
    np.uint8(3),
    np.float32(0.5),
    np.array(2.0),
    np.True_,
]


@given(train_pairs())
def test_sum_and_difference_agree_with_dense(pair):
    a, b = pair
    assert_close((a + b).full(), dense(a) + dense(b), rounding_tolerance(a) + rounding_tolerance(b))
    assert abs((a - b).norm() - norm(dense(a) - dense(b))) <= rounding_tolerance(a) + rounding_tolerance(b)
    assert (a + b).dtype == a.dtype


@given(ordinary_pairs)
def test_products_of_two_trains_agree_with_dense(pair):
    a, b = pair
    tolerance = rounding_tolerance(a) * size(b)
    assert_close(a * b, dense(a) * dense(b), tolerance)
    assert_close(ttalg.kron(a, b), np.kron(dense(a), dense(b)), tolerance)
    for operands in [(a, b), (a, b.full()), (a.full(), b)]:
        assert_close(ttalg.inner(*operands), np.vdot(dense(a), dense(b)), tolerance)
    assert (a * b).dtype == ttalg.kron(a, b).dtype == ttalg.inner(a, b).dtype == a.dtype


@given(ordinary_trains, st.sampled_from(SCALARS), st.sampled_from([operator.add, operator.sub, operator.mul]))
def test_every_kind_of_scalar(train, scalar, operation):
    value = complex(scalar)
    array = dense(train)
    tolerance = 10 * rounding_tolerance(train) + 100 * eps(train)
    assert_close(operation(train, scalar), operation(array, value), tolerance)
    assert_close(operation(scalar, train), operation(value, array), tolerance)
    assert_close(train / scalar, array / value, tolerance)


def test_dtypes_follow_numpy():
    single = TensorTrain.ones((2, 2), np.float32)
    assert (0.1 * single + 1 - single / 3).dtype == np.float32
    assert (1j * single).dtype == np.complex64
    assert (np.float64(2) * single).dtype == (single + TensorTrain.ones((2, 2))).dtype == np.float64
    np.testing.assert_allclose((0.1 * TensorTrain([[[[1], [2], [3], [4]]]])).full(), [0.1, 0.2, 0.3, 0.4])


def test_powers_and_numpy_functions():
    train = TensorTrain.random((3, 4), 2, rng=0)
    for power in range(4):
        assert_close(train**power, dense(train) ** power, 1e-13)
    assert_close(np.sum(train, axis=1), dense(train).sum(1), 1e-14)
    assert len(train) == 3
    assert train.T.shape == np.transpose(train).shape == (4, 3)
    with pytest.raises(ValueError, match="whole powers"):
        train**0.5


def test_division_by_a_train():
    a = TensorTrain.random((3, 4), 2, rng=0)
    b = TensorTrain.random((3, 4), 1, rng=1)
    np.testing.assert_allclose((a / b).full(), dense(a) / dense(b))
    np.testing.assert_allclose((2 / b).full(), 2 / dense(b))
    with pytest.raises(ValueError, match="rank 1"):
        b / a
    for zero in (0, 0 * b):
        with pytest.raises(ZeroDivisionError):
            a / zero


def test_one_core_and_modes_of_size_one():
    a = ttalg.tt_svd([1, 2])
    b = ttalg.tt_svd([3, 4])
    identity = ttalg.tt_svd(np.eye(2).reshape(1, 4, 1))
    assert (a + b).full().tolist() == [4, 6]
    assert ttalg.inner(b, b) == 25
    np.testing.assert_allclose((identity + 2 * identity).round().full().ravel(), [3, 0, 0, 3], atol=1e-14)


@pytest.mark.parametrize(
    "operation",
    [
        lambda zero, a: zero + zero,
        lambda zero, a: zero * a,
        lambda zero, a: 0 * a,
        lambda zero, a: a - a,
        lambda zero, a: (a + -a).round(),
        lambda zero, a: (2 * a - a - a).round(1e-3, method="randomized", rng=0),
        lambda zero, a: ttalg.round_sum([a, -a] * 8, 1e-3, rng=0),
        lambda zero, a: ttalg.round_sum([zero, zero]),
        lambda zero, a: ttalg.kron(a, zero),
        lambda zero, a: ttalg.mode_product(a, np.zeros(3), 0),
        lambda zero, a: ttalg.tt_svd(zero.full()),
        lambda zero, a: zero.orthogonalize(1).reshape(6, 10).transpose().sum(0),
        lambda zero, a: zero.transpose(1, 0, 2)[1],
    ],
)
def test_a_zero_result_has_ranks_one(operation):
    result = operation(TensorTrain.zeros((3, 4, 5)), TensorTrain.random((3, 4, 5), 3, rng=0))
    assert set(result.ranks) <= {1}
    assert not result.full().any()
    assert result.norm() == 0
    assert result.log_norm() == -np.inf
    assert result.sum() == 0


@pytest.mark.parametrize(
    "operation",
    [operator.add, operator.sub, operator.mul, operator.truediv, ttalg.inner, lambda *t: ttalg.round_sum(t)],
)
@pytest.mark.parametrize("shape", [(1, 2), (5, 2, 1)])
def test_a_shape_mismatch_names_both_shapes(operation, shape):
    with pytest.raises(ValueError, match="same shape") as caught:
        operation(TensorTrain.ones((5, 2)), TensorTrain.ones(shape))
    assert f"(5, 2) and {shape}" in str(caught.value)


@pytest.mark.parametrize(("product", "remedy"), [(operator.mul, "`multiply`"), (ttalg.kron, "Round the")])
def test_a_product_too_large_for_memory_names_its_remedy(product, remedy):
    train = TensorTrain([np.ones((1, 2, 1000)), np.ones((1000, 2, 1000)), np.ones((1000, 2, 1))])
    with pytest.raises(MemoryError, match=remedy):
        product(train, train)
