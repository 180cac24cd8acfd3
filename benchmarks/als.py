"""The time that ALS regression takes to reach a given test error, on smooth functions.

    python -m benchmarks.als [small] [medium] [large] [tnkm] [rank]

small, medium, large
      Compared with teneva, which runs two sweeps, on one thread and on all; the faster run counts. ttalg runs
      the fewest sweeps that bring its test RMSE within 20% of teneva's. Each time is that of a complete fit.
tnkm  Compared with six epochs of tnkm's TT-ALS at rank 8, without its compilation. ttalg's time is that of a
      complete fit, which a callback ends at the first sweep that reaches tnkm's test RMSE.
rank  A fit at three times the rank that the target needs, compared with one at that rank.
"""

import os
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

import ttalg
from benchmarks.harness import best_time, print_table, rmse, run_parts
from ttalg.features import Chebyshev

ALPHA = 1e-6
SMALL_ALPHA = 1e-8  # For the fits that run to convergence.
N_TEST = 5000
MAX_SWEEPS = 10
MAX_ERROR_RATIO = 1.2  # ttalg's error matches teneva's if it is at most this many times as large.
TNKM_EPOCHS = 6


class ProblemSize(NamedTuple):
    n_rows: int
    n_columns: int
    basis_size: int
    rank: int


SIZES = {
    "small": ProblemSize(6_000, 10, 4, 4),
    "medium": ProblemSize(50_000, 10, 6, 8),
    "large": ProblemSize(50_000, 8, 8, 12),
}
CONVERGED_SIZE = ProblemSize(20_000, 8, 8, 8)


def wave(X):
    return np.sin(X.sum(axis=1)) + 1 / (1 + np.sum(X**2, axis=1))


def friedman(X):
    """Return Friedman's first function, with the first five columns mapped from [-1, 1] to [0, 1]."""
    a, b, c, d, e = ((X[:, :5] + 1) / 2).T
    return 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


def ridge(X):
    return np.tanh(X @ np.linspace(1, 0.1, X.shape[1]))


def bump(X):
    return np.exp(-np.sum((X - 0.2) ** 2, axis=1) / 2) + X[:, 0] * X[:, -1]


TARGETS = {"wave": wave, "friedman": friedman, "ridge": ridge, "bump": bump}


def cosine(X):
    return np.cos(X.sum(axis=1)) + np.exp(-np.mean(X**2, axis=1))


def reciprocal(X):
    return 1 / (3 + X @ np.linspace(0.1, 0.5, X.shape[1]))


def friedman_plus(X):
    return friedman(X) + 3 * X[:, -3] * X[:, -1]


def chirp(X):
    return np.sin(X @ np.linspace(0.2, 1.2, X.shape[1])) + X[:, 0] * np.exp(X[:, -3])


def make_table(target, size):
    """Return X_train, y_train, X_test and y_test."""
    X = np.random.default_rng(0).uniform(-1, 1, (size.n_rows + N_TEST, size.n_columns))
    X_train, X_test = np.split(X, [size.n_rows])
    return X_train, target(X_train), X_test, target(X_test)


def fit_teneva(X, y, size):
    """Return the cores after two sweeps. The initial train is a constant function plus noise."""
    import teneva

    rng = np.random.default_rng(1)
    ranks = [1, *[size.rank] * (size.n_columns - 1), 1]
    initial_cores = []
    for left_rank, right_rank in pairwise(ranks):
        core = 0.05 * rng.standard_normal((left_rank, size.basis_size, right_rank))
        core[:, 0] += np.eye(left_rank, right_rank)
        initial_cores.append(core)
    return teneva.als_func(X, y, initial_cores, nswp=2, e=None, lamb=ALPHA, thr_pow=0)


def fit_ttalg(X, y, size, sweeps):
    settings = {"alpha": ALPHA, "fit_intercept": False, "max_sweeps": sweeps, "tol": 0, "random_state": 0}
    return ttalg.TTRegressor(Chebyshev(size.basis_size), rank=size.rank, **settings).fit(X, y)


def compare(target, size):
    """Return table cells: teneva's time and error, ttalg's time, error and sweeps, and the speed-up."""
    import teneva

    X_train, y_train, X_test, y_test = make_table(target, size)
    repeats = 15 if size.n_rows < 10_000 else 1

    peer_seconds = np.inf
    for threads in {1, os.cpu_count()}:
        with threadpool_limits(threads):
            seconds, cores = best_time(partial(fit_teneva, X_train, y_train, size), repeats)
        peer_seconds = min(peer_seconds, seconds)
    peer_error = rmse(teneva.func_get(X_test, cores, -1.0, 1.0), y_test)

    speed_up = "not reached"
    for sweeps in range(1, MAX_SWEEPS + 1):
        seconds, reg = best_time(partial(fit_ttalg, X_train, y_train, size, sweeps), max(repeats, 3))
        error = rmse(reg.predict(X_test), y_test)
        if error <= MAX_ERROR_RATIO * peer_error:
            speed_up = f"{peer_seconds / seconds:.1f}x"
            break
    return [f"{peer_seconds:.3f}", f"{peer_error:.2e}", f"{seconds:.3f}", f"{error:.2e}", sweeps, speed_up]


def bench_teneva(size, names=tuple(TARGETS)):
    rows = [[", ".join(map(str, size)), name, *compare(TARGETS[name], size)] for name in names]
    print_table(
        ["rows, columns, size, rank", "target", "teneva s", "error", "ttalg s", "error", "sweeps", "faster"],
        rows,
    )


def fit_tnkm(feature_map, X, y, n_epochs):
    import jax
    from tnkm.models import TTKM
    from tnkm.optim import train_als

    model = TTKM(feature_map, CONVERGED_SIZE.rank, seed=0, dtype=jax.numpy.float64)
    train_als(model, jax.numpy.asarray(X), jax.numpy.asarray(y), n_epochs, SMALL_ALPHA)
    jax.block_until_ready(model.params)
    return model


def fit_to_convergence(X, y, rank, callback=None):
    basis = Chebyshev(CONVERGED_SIZE.basis_size)
    reg = ttalg.TTRegressor(basis, rank, SMALL_ALPHA, max_sweeps=50, callback=callback, random_state=0)
    return reg.fit(X, y)


def time_to_error(table, error):
    """Return the `Timing` of a fit that ends at the first sweep with this test error, or at convergence."""
    X_train, y_train, X_test, y_test = table
    fit = partial(fit_to_convergence, X_train, y_train, CONVERGED_SIZE.rank)
    n_sweeps = len(fit(lambda model, record: rmse(model.predict(X_test), y_test) <= error).history_)
    return best_time(partial(fit, lambda model, record: record.sweep == n_sweeps))


def bench_tnkm():
    import jax
    from tnkm.features import PolyFeature, ProductFeatures

    jax.config.update("jax_enable_x64", True)
    size = CONVERGED_SIZE
    # Monomials span the same functions as Chebyshev polynomials, and suit tnkm's random start better.
    feature_map = ProductFeatures([PolyFeature(size.basis_size, k_col=k) for k in range(size.n_columns)])
    fit_tnkm(feature_map, *make_table(cosine, size)[:2], n_epochs=1)  # Compile.

    rows = []
    for target in (cosine, reciprocal, friedman_plus, ridge):
        table = make_table(target, size)
        X_train, y_train, X_test, y_test = table
        peer = best_time(partial(fit_tnkm, feature_map, X_train, y_train, TNKM_EPOCHS), repeats=1)
        peer_error = rmse(np.asarray(peer.result.predict(X_test)), y_test)
        seconds, reg = time_to_error(table, peer_error)
        error = rmse(reg.predict(X_test), y_test)
        speed_up = f"{peer.seconds / seconds:.1f}x" if error <= peer_error else "not reached"
        peer_cells = [f"{peer.seconds:.1f}", f"{peer_error:.1e}"]
        rows.append([target.__name__, *peer_cells, f"{seconds:.2f}", f"{error:.1e}", speed_up])
    print_table(["target", "tnkm s", "error", "ttalg s", "error", "faster"], rows)


def bench_rank():
    """Each case has the rank past which the test error hardly falls, and the noise relative to the target."""
    cases = [(cosine, 4, 0), (chirp, 4, 0), (reciprocal, 3, 1e-3), (friedman_plus, 4, 1e-2), (bump, 4, 0)]
    rows = []
    for target, rank, noise in cases:
        X_train, y_train, X_test, y_test = make_table(target, CONVERGED_SIZE)
        rng = np.random.default_rng(1)
        y_train = rng.normal(y_train, noise * y_train.std())
        noisy_test = rng.normal(y_test, noise * y_test.std())
        needed, triple = (
            best_time(partial(fit_to_convergence, X_train, y_train, r), 2) for r in (rank, 3 * rank)
        )
        row = [
            target.__name__,
            noise,
            rank,
            f"{needed.seconds:.2f}",
            f"{triple.seconds / needed.seconds:.1f}",
        ]
        for reference in (noisy_test, y_test):
            errors = [rmse(timing.result.predict(X_test), reference) for timing in (needed, triple)]
            row += [f"{errors[0]:.1e}", f"{errors[1] / errors[0]:.2f}"]
        rows.append(row)
    print_table(
        ["target", "noise", "rank", "seconds", "ratio", "test error", "ratio", "without noise", "ratio"], rows
    )


PARTS = {
    "small": partial(bench_teneva, SIZES["small"]),
    "medium": partial(bench_teneva, SIZES["medium"]),
    "large": partial(bench_teneva, SIZES["large"], names=["wave"]),
    "tnkm": bench_tnkm,
    "rank": bench_rank,
}

if __name__ == "__main__":
    run_parts(__doc__, PARTS)
