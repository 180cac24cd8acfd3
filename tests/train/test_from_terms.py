"""`TTMatrix.from_terms` against dense sums and known ranks."""

from itertools import combinations
from unittest.mock import Mock

import numpy as np
import pytest
import scipy.sparse

import ttalg
from operator_cases import HEISENBERG, UP, X, Z, expand_matrix, random_terms, sum_of_terms
from ttalg import TensorTrain, TTMatrix
from ttalg.train import from_terms


@pytest.mark.parametrize("seed", range(12))
def test_terms_agree_with_dense_at_minimal_ranks(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(1, 4, size=rng.integers(1, 6)))
    dtype = float if seed % 2 == 0 else complex
    terms = random_terms(shape, 8, rng, dtype)

    # Add linearly dependent terms: a multiple of the first term, and two that differ from it in one factor.
    _, first = terms[0]
    mode = min(first)
    other = rng.normal(size=first[mode].shape)
    terms += [(3, first), (1, first | {mode: other}), (2, first | {mode: other + first[mode]}), (0.5, {})]

    A = TTMatrix.from_terms(shape, iter(terms))
    expected = sum_of_terms(shape, terms)
    assert A.dtype == expected.dtype
    np.testing.assert_allclose(expand_matrix(A.cores), expected, atol=1e-12 * abs(expected).max())
    assert A.ranks == TTMatrix.from_dense(expected, shape, shape, rtol=1e-11).ranks


@pytest.mark.parametrize(
    ("n_sites", "coupling", "rank"),
    [
        (300, lambda distance: distance == 1, 5),
        (30, lambda distance: 1, 5),
        (30, lambda distance: 0.3**distance, 5),
        (30, lambda distance: distance < 3, 8),
    ],
    ids=["neighbours", "uniform", "exponential", "next neighbours"],
)
def test_the_known_ranks_of_heisenberg_chains(n_sites, coupling, rank):
    pairs = [(i, j) for i, j in combinations(range(n_sites), 2) if coupling(j - i) != 0]
    terms = [(coupling(j - i), {i: a, j: b}) for i, j in pairs for a, b in HEISENBERG]
    A = TTMatrix.from_terms((2,) * n_sites, terms)
    assert max(A.ranks) == rank
    aligned = TensorTrain.ones((2,) * n_sites)
    assert np.isclose(ttalg.expectation(aligned, A), sum(coupling(j - i) for i, j in pairs) / 4, rtol=1e-12)


@pytest.mark.parametrize(
    ("coupling", "rank"), [(lambda i, j: (j - i) ** -3, 20), (lambda i, j: np.sin(i * j * j), 42)]
)
def test_all_to_all_couplings_stay_accurate(coupling, rank):
    terms = [(coupling(i, j), {i: X, j: X}) for i, j in combinations(range(80), 2)]
    A = TTMatrix.from_terms((2,) * 80, terms)
    assert max(A.ranks) <= rank
    total = ttalg.expectation(TensorTrain.ones((2,) * 80), A)
    assert np.isclose(total, sum(coefficient for coefficient, _ in terms), rtol=1e-11, atol=0)


def test_a_term_of_negligible_frobenius_norm_is_kept():
    projector = np.diag([1, 0])
    A = TTMatrix.from_terms((2,) * 200, [(1, {0: X}), (7, dict.fromkeys(range(200), projector))])
    assert np.isclose(A.diagonal()[(0,) * 200], 7)


def test_terms_that_cancel_add_no_rank():
    y = np.array([[0, -1j], [1j, 0]])
    cancelling = [
        (0.1, {0: X, 3: X}),
        (0.1, {0: y, 3: y}),
        (-0.2, {0: UP, 3: UP.T}),
        (-0.2, {0: UP.T, 3: UP}),
    ]
    assert TTMatrix.from_terms((2,) * 4, [*cancelling, (1, {1: Z})]).ranks == (1, 1, 1)
    for terms in (cancelling, [], [(1, {0: 0 * X})]):
        assert TTMatrix.from_terms((2,) * 4, terms).norm() == 0


def test_factors_may_be_sparse_lists_or_single_precision():
    A = TTMatrix.from_terms((2, 2), [(2, {-1: scipy.sparse.csr_array(X), 0: Z.astype(int).tolist()})])
    np.testing.assert_allclose(A.full(), 2 * np.kron(Z, X), atol=1e-15)
    assert TTMatrix.from_terms((2,), [(1j, {0: X.astype(np.float32)})]).dtype == np.complex64


@pytest.mark.parametrize(
    ("term", "error", "message"),
    [
        ((1, {1: X}), ValueError, r"Mode 1 needs .*\(3, 3\), got \(2, 2\)"),
        ((1, {2: X}), ValueError, "Mode 2 is out of range"),
        ((1, {0.5: X}), TypeError, "integer"),
        ((1, {0: X, -2: X}), ValueError, "twice"),
        ((1, {0: X * np.nan}), ValueError, "NaN"),
        ((np.inf, {0: X}), ValueError, "not finite"),
        (("1", {0: X}), TypeError, "number"),
        ({0: X}, TypeError, "pair"),
    ],
)
def test_the_error_for_a_bad_term_gives_its_number(term, error, message):
    with pytest.raises(error, match=f"term 1: .*{message}"):
        TTMatrix.from_terms((2, 3), [(1, {0: X}), term])


@pytest.mark.parametrize(
    "build",
    [
        lambda huge: TTMatrix.from_terms((2, 10**6), []),
        lambda huge: TTMatrix.from_terms((2, 10**6), [(1, {0: X})]),
        lambda huge: TTMatrix.from_terms((2, 10**6), [(1, {1: huge})]),
        lambda huge: TTMatrix.from_terms((2, 2), [(1, {1: huge})]),
        lambda huge: TTMatrix.kron([X, huge]),
        lambda huge: TTMatrix.kron_sum([X, huge]),
        lambda huge: TTMatrix.from_dense(huge, (1000, 1000), (1000, 1000)),
    ],
)
def test_a_mode_too_large_for_memory_is_refused_before_allocation(build):
    with pytest.raises(MemoryError, match="GiB, and this process may use"):
        build(scipy.sparse.eye_array(10**6, format="csr"))


def test_a_uniform_chain_takes_as_many_eliminations_at_any_length(monkeypatch):
    next_core = Mock(wraps=from_terms._next_core)
    monkeypatch.setattr(from_terms, "_next_core", next_core)
    counts = []
    for n_sites in (8, 40):
        next_core.reset_mock()
        TTMatrix.from_terms((2,) * n_sites, [(-1, {k: Z, k + 1: X}) for k in range(n_sites - 1)])
        counts.append(next_core.call_count)
    assert 0 < counts[0] == counts[1]


def test_one_site_may_differ_from_a_uniform_chain_in_its_coefficient_or_its_matrix():
    shape = (2,) * 9
    terms = [(-1, {k: Z, k + 1: Z}) for k in range(8)] + [(0.5, {k: X}) for k in range(9)]
    terms[3] = (-1.25, {3: Z, 4: Z})
    terms[-3] = (0.5, {6: UP})
    result = expand_matrix(TTMatrix.from_terms(shape, terms).cores)
    np.testing.assert_allclose(result, sum_of_terms(shape, terms), atol=1e-13)


def test_a_generator_of_terms_may_reuse_one_buffer():
    def terms():
        buffer = np.empty((2, 2))
        for mode, matrix in enumerate([X, Z, UP]):
            buffer[:] = matrix
            yield 1, {mode: buffer}

    expected = sum_of_terms((2, 2, 2), [(1, {0: X}), (1, {1: Z}), (1, {2: UP})])
    np.testing.assert_allclose(
        expand_matrix(TTMatrix.from_terms((2, 2, 2), terms()).cores), expected, atol=1e-14
    )
