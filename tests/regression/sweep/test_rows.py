"""How the rows are split into blocks, cached, sampled and held out."""

import tracemalloc

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from regression_cases import make_objective, regressor, smooth_table
from ttalg.data.rows.base import LocalRows
from ttalg.data.rows.chunk import Chunk, local_rows, sample
from ttalg.features import Legendre
from ttalg.regression.loop import fit
from ttalg.regression.problem import Problem
from ttalg.regression.sweep import cache
from ttalg.regression.sweep.cache import Caching
from ttalg_solvers import ALS, DMRG2


@pytest.mark.parametrize("solver", [ALS("gram"), ALS("cg"), DMRG2("gram")], ids=repr)
def test_what_is_cached_does_not_change_the_result(solver, monkeypatch):
    results = []
    for caching in [Caching(1, True), *(Caching(stride, False) for stride in (1, 3, 0, None))]:
        objective = make_objective(*smooth_table(200, 9))
        monkeypatch.setattr(Problem, "caching", caching)
        results.append(fit(objective, solver, max_sweeps=2, rng=0)[1][-1].loss)
    assert results == pytest.approx([results[0]] * 5, rel=1e-10)


@pytest.mark.parametrize(("stride", "per_column"), [(1, 2), (6, 4)])
def test_a_sweep_computes_each_interface_a_fixed_number_of_times(stride, per_column, monkeypatch):
    calls = []
    advance = cache.advance

    def counting_advance(*args):
        calls.append(1)
        return advance(*args)

    monkeypatch.setattr(cache, "advance", counting_advance)

    objective = make_objective(*smooth_table(50, 36))
    monkeypatch.setattr(Problem, "caching", Caching(stride, True))
    fit(objective, ALS(), max_sweeps=3, tol=0, rng=0)

    n_columns = 36
    n_sweeps = 3
    assert len(calls) >= 2 * (n_columns - 1) * n_sweeps
    assert len(calls) <= n_columns * (1 + n_sweeps * per_column)


@pytest.mark.parametrize(
    ("rows", "columns", "expected"),
    [
        (10**6, 10, Caching(1, True)),
        (2 * 10**6, 10, Caching(1, False)),
        (10**5, 1000, Caching(31, False)),
        (10**7, 10, Caching(0, False)),
        (10**8, 10, Caching(None, False)),
    ],
)
def test_caching_follows_the_budget(rows, columns, expected):
    assert Caching.within(2**31, rows, [6] * columns, [8] * (columns - 1)) == expected


def test_a_memory_map_is_fitted_and_predicted_without_a_copy(tmp_path, monkeypatch):
    X, y = smooth_table(60_000, 20)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    # The first fit imports modules, whose memory must not be counted.
    regressor(max_sweeps=1).fit(X[:50], y[:50])
    monkeypatch.setattr(LocalRows, "cache_budget", 0)
    tracemalloc.start()
    with threadpool_limits(1):
        predictions = regressor(Legendre(1), 1, max_sweeps=1).fit(mapped, y).predict(mapped)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert np.isfinite(predictions).all()
    assert peak_bytes < X.nbytes / 2


def test_threads_give_the_same_fit_and_the_thread_limit_is_restored():
    X, y = smooth_table(20_000, 4)
    losses = []
    regressor().fit(X[:9], y[:9])  # The first fit loads more thread pools.
    for threads in (1, 3):
        with threadpool_limits(threads, "blas"):
            before = threadpool_info()
            losses.append(regressor(max_sweeps=2).fit(X, y).history_[-1].loss)
            assert threadpool_info() == before
    assert losses[0] == pytest.approx(losses[1], rel=1e-9)


@pytest.mark.parametrize("rows", [0, 1, 999, 1001, 54_321])
@pytest.mark.parametrize("size", [7, 1000])
def test_the_pieces_of_a_chunk_cover_its_rows_in_order(rows, size):
    pieces = list(Chunk(np.zeros((rows, 1)), np.arange(rows)).cut(size))
    np.testing.assert_array_equal(np.concatenate([piece.y for piece in pieces]), np.arange(rows))
    if rows > 0:
        assert all(piece.start == piece.y[0] for piece in pieces)
    assert max(map(len, pieces)) <= 1.2 * size


def test_a_sample_is_uniform_and_does_not_depend_on_the_blocks():
    X = np.zeros((50_000, 1))
    y = np.arange(50_000.0)
    picked = sample(local_rows(X, y), 1000).y
    np.testing.assert_array_equal(picked, sample(LocalRows(Chunk(X, y).cut(77)), 1000).y)
    np.testing.assert_allclose(np.histogram(picked, 10)[0], 100, atol=3)
    np.testing.assert_allclose(np.bincount(picked.astype(int) % 4), 250, atol=15)


def test_an_ordered_hold_out_is_the_last_rows():
    objective = make_objective(np.arange(100.0)[:, None], np.arange(100.0))
    split = objective.dataset.split(0.2, None)
    np.testing.assert_array_equal(sample(split.validation, 100).X[:, 0], np.arange(80, 100))
    assert split.n_rows == 80
    assert make_objective(np.ones((1, 1)), np.ones(1)).dataset.split(0.2, None) is None
