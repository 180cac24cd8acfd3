"""Rounded products, and the guarantees of the sketch that they share with sums."""

import numpy as np
import pytest

import ttalg
from algebra_checks import dense, relative_error
from ttalg import TensorTrain, TTMatrix
from ttalg.train.compress import implicit_products
from ttalg.train.compress.random_trains import compress_rows

SHAPE = (7, 9, 1, 6, 8, 5)


def graded(chain, decay):
    """The same cores with bond index j weighted by ``decay**j``, so that the singular values fall."""
    return type(chain)(core * decay ** np.arange(core.shape[-1], dtype=np.float32) for core in chain.cores)


def factors(dtype=float, decay=0.5):
    first = TensorTrain.random(SHAPE, (6, 11, 11, 13, 4), rng=0, dtype=dtype)
    second = TensorTrain.random(SHAPE, (7, 9, 9, 8, 5), rng=1, dtype=dtype)
    return graded(first, decay), graded(second, decay)


def product_state(n_modes, rng):
    return TensorTrain.random((2,) * n_modes, 1, rng=rng).normalize()


@pytest.mark.parametrize(("dtype", "rtol"), [(float, 0.1), (float, 1e-9), (complex, 1e-4), ("float32", 1e-3)])
def test_multiply_meets_rtol_with_the_ranks_of_the_svd(dtype, rtol):
    t, u = factors(dtype)
    expected = dense(t) * dense(u)
    result = t.multiply(u, rtol, rng=0)
    assert result.dtype == dtype
    assert relative_error(result, expected) <= rtol
    assert max(result.ranks) <= 1.1 * max(ttalg.tt_svd(expected, rtol).ranks) + 1


@pytest.mark.parametrize("decay", [0.3, 0.7, 1])
@pytest.mark.parametrize("max_rank", [3, 25, (4, 30, 30, 12, 2)])
def test_a_capped_product_is_as_good_as_the_svd(decay, max_rank):
    t, u = factors(decay=decay)
    rounded, svd_error = (t * u).round(max_rank=max_rank, return_error=True)
    result = t.multiply(u, max_rank=max_rank, rng=0)
    assert result.ranks == rounded.ranks
    assert relative_error(result, dense(t) * dense(u)) <= 1.1 * svd_error


def test_multiply_discards_only_rounding_error_by_default():
    t, _ = factors()
    u = TensorTrain.ones(SHAPE, complex)
    result = t.multiply(sum([u * 1j] * 8), rng=0)
    assert result.ranks == t.ranks
    assert relative_error(result, 8j * dense(t)) < 1e-14


def test_multiply_at_extreme_scales_and_by_zero():
    t, u = factors()
    weights = (1e200, 1e-100, 1e-200, 1e150, 1e-150, 1e100)
    gauged_t, gauged_u = (TensorTrain(c * w for c, w in zip(x.cores, weights)) * 1e-200 for x in (t, u))
    result = gauged_t.multiply(gauged_u, 1e-6, rng=0) * 1e200 * 1e200
    assert relative_error(result, dense(t) * dense(u)) <= 1e-6
    zero = TensorTrain([0 * u.cores[0], *u.cores[1:]])
    assert not t.multiply(zero, 1e-6, rng=0).full().any()


def test_multiply_refuses_other_operands():
    t = TensorTrain.ones((2, 3))
    with pytest.raises(ValueError, match="same shape"):
        t.multiply(TensorTrain.ones((3, 2)))
    with pytest.raises(TypeError, match="takes a TensorTrain"):
        t.multiply(np.ones((2, 3)))


def test_a_product_of_matrices_with_unequal_modes():
    A = graded(TTMatrix.random((3, 4, 2, 3), (2, 3, 4, 2), (6, 9, 5), rng=0, dtype=complex), 0.4)
    B = graded(TTMatrix.random((2, 3, 4, 2), (4, 2, 5, 3), (7, 8, 6), rng=1), 0.4)
    expected = A.full() @ B.full()
    assert np.linalg.norm(A.matmul(B, 1e-3, rng=0).full() - expected) <= 1e-3 * np.linalg.norm(expected)


def test_the_work_follows_the_rank_of_the_result(monkeypatch):
    widths = []
    contract = implicit_products.EntrywiseProduct._contract

    def counted(rows, a, b):
        widths.append(len(rows))
        return contract(rows, a, b)

    monkeypatch.setattr(implicit_products.EntrywiseProduct, "_contract", staticmethod(counted))
    t, u = (graded(TensorTrain.random((4,) * 12, 30, rng=seed), 0.6) for seed in (0, 1))
    result = t.multiply(u, 1e-5, rng=0)
    assert max(result.ranks) > 40  # The first sketch is too narrow.
    assert sum(widths) < 6 * sum(result.ranks)


@pytest.mark.parametrize("seed", range(3))
def test_rtol_holds_on_many_modes_for_terms_that_a_khatri_rao_sketch_misses(seed):
    # Such a sketch shrinks a random product state by about exp(-N / 2), and an entangled one far less.
    rng = np.random.default_rng(seed)
    entangled = TensorTrain.random((2,) * 100, 16, rng=rng).normalize()
    terms = [0.7**k * product_state(100, rng) for k in range(90)]
    result, error = ttalg.round_sum([entangled, *terms], 1e-4, rng=rng, return_error=True)
    assert error <= 1e-4
    assert max(result.ranks) <= 16 + 35


def test_rtol_of_a_product_holds_on_many_modes():
    t, u = (graded(TensorTrain.random((2,) * 120, rank, rng=rank), 0.2) for rank in (11, 12))
    exact = t * u
    result = t.multiply(u, 1e-5, rng=0)
    assert np.exp((result - exact).log_norm() - exact.log_norm()) <= 1e-5
    assert max(result.ranks) < 40


@pytest.mark.parametrize("size", [2, 10])
def test_a_step_of_the_sketch_preserves_norms_with_the_stated_variance(size):
    rng = np.random.default_rng(0)
    width = 50
    product = np.multiply.outer(rng.standard_normal(width), np.ones((size, 1)))  # The worst case.
    ratios = [np.sum(compress_rows(product, rng) ** 2) / np.sum(product**2) for _ in range(500)]
    assert np.mean(ratios) == pytest.approx(1, abs=0.03)
    assert np.var(ratios) == pytest.approx(2 * (1 - 1 / size) / width, rel=0.25)
