"""The local operator, its truncation and the eigensolver's precision, against dense NumPy."""

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from ttalg.equations.bases import new_directions
from ttalg.equations.eigen.local_solver import lowest_eigenpairs
from ttalg.equations.environments import scaled_slices
from ttalg.equations.local_operator import LocalOperator
from ttalg.linalg import Scaled


def random_array(rng, dtype, *shape):
    array = rng.standard_normal(shape)
    return array + 1j * rng.standard_normal(shape) if dtype is complex else array


def environment(array):
    return Scaled.of(array, axis=(0, 2))


def kronecker_sum(first, second, third):
    """The local operator that is the Kronecker sum of three matrices."""
    core = np.zeros((2, len(second), len(second), 2), second.dtype)
    core[0, :, :, 0] = np.eye(len(second))
    core[0, :, :, 1] = second
    core[1, :, :, 1] = np.eye(len(second))
    left = np.stack([np.eye(len(first)), first], axis=1)
    right = np.stack([third, np.eye(len(third))], axis=1)
    return LocalOperator(environment(left), [scaled_slices(core)], environment(right))


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("matrix_rank", [3, 40], ids=["apart", "absorbed"])
@pytest.mark.parametrize("sizes", [(2, 2), (3, 2)])
def test_products_agree_with_einsum(sizes, matrix_rank, threads, dtype, rng, monkeypatch):
    monkeypatch.setattr("ttalg.equations.local_operator._MIN_ENTRIES_FOR_THREADS", 0)
    monkeypatch.setattr("ttalg.equations.local_operator._MIN_ENTRIES_FOR_SINGLE_PRECISION", 0)
    left = random_array(rng, dtype, 7, matrix_rank, 4)
    first = random_array(rng, dtype, matrix_rank, sizes[0], sizes[0], matrix_rank + 1)
    second = random_array(rng, dtype, matrix_rank + 1, sizes[1], sizes[1], matrix_rank + 2)
    rights = [random_array(rng, dtype, rows, matrix_rank + 2, 5) * rows**9 for rows in (6, 2)]
    vectors = random_array(rng, dtype, 3, 4, *sizes, 5)
    operator = LocalOperator(
        environment(left), [scaled_slices(first), scaled_slices(second)], environment(rights[0])
    )
    for right in rights:
        exact = np.einsum(
            "apc,pijq,qklr,brd,vcjld->vaikb", left, first, second, right, vectors, optimize="greedy"
        )
        exact = exact.reshape(3, -1) / 2.0**operator.exponent
        with threadpool_limits(threads):
            plain = operator(vectors.reshape(3, -1))
            approximate = operator.approximate(vectors[1].ravel())
        assert np.linalg.norm(plain - exact) <= 1e-14 * np.linalg.norm(exact)
        error = np.linalg.norm(approximate - exact[1]) / np.linalg.norm(exact[1])
        assert 1e-9 < error <= operator.approximation_error
        operator = operator.with_right(environment(rights[1]))


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("tolerance", [1e-3, 1e-6, 1e-11])
def test_truncation_finds_the_lowest_sufficient_rank(tolerance, dtype, rng):
    operator = kronecker_sum(*(random_array(rng, dtype, size, size) for size in (14, 2, 40)))
    u, _, vh = np.linalg.svd(random_array(rng, dtype, 28, 40), full_matrices=False)
    singular_values = 0.3 ** np.arange(28)
    tails = [(u[:, rank:] * singular_values[rank:] @ vh[rank:]).ravel() for rank in range(28)]
    added_norms = np.linalg.norm(operator.dense() @ np.transpose(tails), axis=0)
    truncation = operator.truncate(tails[0][None], tolerance, cap=100)
    rank = truncation.basis.shape[1]
    assert rank == np.count_nonzero(added_norms > tolerance)
    assert np.linalg.norm(truncation.added_residual) == pytest.approx(added_norms[rank], rel=1e-2)
    assert operator.truncate(tails[0][None], tolerance, cap=3).basis.shape[1] == 3


@pytest.mark.parametrize("columns", [20, 90])
def test_new_directions_from_a_gram_matrix_are_the_singular_vectors(columns, rng):
    basis, _ = np.linalg.qr(random_array(rng, complex, 60, 7))
    vectors = random_array(rng, complex, 60, columns) * 0.5 ** np.arange(columns)
    u, exact, _ = np.linalg.svd(vectors - basis @ (basis.conj().T @ vectors))
    directions, singular_values = new_directions(basis, vectors, negligible=1e-4)
    leading = directions[:, :9] / np.linalg.norm(directions[:, :9], axis=0)
    np.testing.assert_allclose(singular_values[:9], exact[:9])
    np.testing.assert_allclose(abs(u[:, :9].conj().T @ leading), np.eye(9), atol=1e-8)


@pytest.mark.parametrize("gap", [1e-1, 1e-9])
def test_the_reported_residual_is_true_at_any_condition_number(gap, rng):
    """Single precision resolves the wider gap, but not the narrower."""
    matrices = []
    eigenvectors = []
    for size in (40, 8, 30):
        unitary, _ = np.linalg.qr(rng.standard_normal((size, size)))
        matrices.append(unitary * [0, gap, *np.linspace(0.5, 1, size - 2)] @ unitary.T)
        eigenvectors.append(unitary[:, 0] + 0.1 * unitary[:, 1])
    operator = kronecker_sum(*matrices)
    guess = np.einsum("i,j,k->ijk", *eigenvectors).reshape(1, -1)
    values, (vector,), residual = lowest_eigenpairs(operator, guess, np.ones(1), tolerance=0.0)
    assert operator.approximation_error > 0
    assert np.linalg.norm(operator(vector) - values[0] * vector) == pytest.approx(
        residual, rel=1e-2, abs=1e-15
    )
    assert values[0] == pytest.approx(vector @ operator(vector), abs=1e-6 * gap)
    assert residual < 0.01 * gap
