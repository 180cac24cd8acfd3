"""`expectation` and `correlations`."""

import numpy as np
import pytest

import ttalg
from algebra_checks import dense
from operator_cases import X, Z, expand_matrix, sum_of_terms
from ttalg import TensorTrain, TTMatrix


@pytest.mark.parametrize("modes", [1, 4])
@pytest.mark.parametrize(
    ("state_dtype", "operator_dtype"), [(float, float), (float, complex), (complex, complex)]
)
def test_measurements_agree_with_dense_at_any_norm(modes, state_dtype, operator_dtype, rng):
    shape = (3,) * modes
    x = TensorTrain.random(shape, 4, rng=rng, dtype=state_dtype)
    A = TTMatrix.random(shape, shape, 2, rng=rng, dtype=operator_dtype)
    a = TTMatrix.random([3], [3], 1, rng=rng, dtype=operator_dtype).full()
    b = TTMatrix.random([3], [3], 1, rng=rng, dtype=operator_dtype).full()
    vector = dense(x).ravel() / x.norm()

    def dense_expectation(factors):
        return np.vdot(vector, sum_of_terms(shape, [(1, factors)]) @ vector)

    def dense_correlation(i, j):
        return dense_expectation({i: a @ b} if i == j else {i: a, j: b})

    pairs = [[dense_correlation(i, j) for j in range(modes)] for i in range(modes)]
    for scaled in (x, x * -1e200, x * 1e-200):
        assert np.isclose(ttalg.expectation(scaled, A), np.vdot(vector, expand_matrix(A.cores) @ vector))
        np.testing.assert_allclose(
            ttalg.expectation(scaled, a), [dense_expectation({k: a}) for k in range(modes)]
        )
        np.testing.assert_allclose(ttalg.correlations(scaled, a, b), pairs)


def test_the_norm_of_the_state_may_exceed_the_range_of_floats():
    x = TensorTrain([[[[30.0], [40j]]]] * 300)
    np.testing.assert_allclose(ttalg.expectation(x, Z), np.full(300, -0.28))
    assert np.isclose(ttalg.expectation(x, TTMatrix.kron_sum([Z] * 300)), -84)
    assert np.isclose(ttalg.correlations(x, Z, Z)[0, -1], 0.28**2)


def test_a_term_that_acts_on_few_states_keeps_its_imaginary_part():
    x = TensorTrain([[[[0], [1]]]] * 120 + [[[[1], [1j]]]])
    projectors = dict.fromkeys(range(120), np.diag([0, 1]))
    A = TTMatrix.from_terms(x.shape, [(1, {0: Z}), (1, {**projectors, 120: np.eye(2, k=1)})])
    assert np.isclose(ttalg.expectation(x, A), -1 + 0.5j)


def test_hermitian_observables_are_real():
    x = TensorTrain.random((2,) * 3, 2, rng=0, dtype=np.complex64)
    z = Z.astype(np.float32)
    values = (
        ttalg.expectation(x, z),
        ttalg.expectation(x, TTMatrix.kron([z] * 3)),
        ttalg.correlations(x, z, z),
    )
    assert {value.dtype for value in values} == {np.dtype(np.float32)}
    assert ttalg.correlations(x, X, Z).dtype == complex


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ttalg.expectation(TensorTrain.zeros((2, 2)), Z), ZeroDivisionError, "zero"),
        (lambda: ttalg.expectation(TensorTrain.ones((2, 3)), Z), ValueError, r"\(2, 2\).*\(2, 3\)"),
        (lambda: ttalg.expectation(TTMatrix.kron([Z]), TensorTrain.ones((2,))), TypeError, "train first"),
        (lambda: ttalg.expectation(TensorTrain.ones((3,)), TTMatrix.kron([Z])), ValueError, "cannot act"),
        (lambda: ttalg.correlations(TensorTrain.ones((2, 2)), Z, [1, 2]), ValueError, "b has shape"),
    ],
)
def test_bad_input_raises_an_error_that_names_the_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    "exponents", [[-600, -600, 600, 600], [600, 600, -600, -600], [-530, -530, 530, 530]]
)
def test_an_expectation_does_not_depend_on_the_gauge_of_the_matrix(exponents, rng):
    shape = (2, 3, 4, 2)
    x = TensorTrain.random(shape, (2, 5, 2), rng=rng)
    A = TTMatrix.random(shape, shape, (3, 2, 4), rng=rng)
    vector = dense(x).ravel() / x.norm()
    result = ttalg.expectation(x, TTMatrix(map(np.ldexp, A.cores, exponents)))
    assert result == pytest.approx(vector @ expand_matrix(A.cores) @ vector, rel=1e-12)
