"""The solvers on the way to an accurate fit, each compared with ALS.

    python -m benchmarks.convergence [gsvd] [riemannian] [figure]

gsvd        The time of a GSVD sweep that searches for alpha, over that of an ALS sweep, at rank 5.
riemannian  The final test errors of the Riemannian solver and of ALS, with the default stopping rule.
figure      Test error against time for the four solvers, written to docs/performance/convergence.png.

All times are CPU seconds on one thread.
"""

import time
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import ndtr
from threadpoolctl import threadpool_limits

import ttalg
from benchmarks.harness import print_table, rmse, run_parts
from ttalg.features import BSpline, Chebyshev, Legendre, Polynomial

FIGURE = Path(__file__).parents[1] / "docs" / "performance" / "convergence.png"
SOLVERS = {"als": "ALS", "dmrg2": "DMRG2", "gsvd": "GSVD", "riemannian": "Riemannian"}

N_TEST = 3000
SMALL_ALPHA = 1e-8  # For targets without noise.
CORRELATION = 0.7
SWEEP_RANK = 5
TIMED_SWEEPS = 4  # They follow the first sweep, which also fills the caches.


def uniform(rng, shape):
    return rng.uniform(-1, 1, shape)


def skewed(rng, shape):
    return 2 * rng.beta(1.2, 3, shape) - 1


def correlated(rng, shape):
    """Return uniform columns from a Gaussian copula, in which all pairs have the same correlation."""
    common = np.sqrt(CORRELATION) * rng.standard_normal((shape[0], 1))
    individual = np.sqrt(1 - CORRELATION) * rng.standard_normal(shape)
    return 2 * ndtr(common + individual) - 1


def cosine(X):
    return np.cos(X.sum(axis=1)) + np.exp(-np.mean(X**2, axis=1))


def reciprocal(X):
    return 1 / (3 + X @ np.linspace(0.1, 0.5, X.shape[1]))


def friedman(X):
    """Return Friedman's first function with one more product, on columns mapped from [-1, 1] to [0, 1]."""
    a, b, c, d, e, f = ((X[:, :6] + 1) / 2).T
    return 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e + 3 * e * f


def ridge(X):
    return np.tanh(X @ np.linspace(1, 0.1, X.shape[1]))


def bump(X):
    return np.exp(-np.sum((X - 0.2) ** 2, axis=1) / 2) + X[:, 0] * X[:, -1]


class Case(NamedTuple):
    """A regression problem and its model. `noise` is relative to the target's standard deviation."""

    target: Any
    columns: Any
    n_rows: int
    n_columns: int
    features: Any
    rank: int
    noise: float = 0.0
    penalty: Any = None

    @property
    def name(self):
        return f"{self.target.__name__}, {self.columns.__name__}"

    def data(self):
        """Return X and y for training, and X and the noiseless y for testing, within the training range."""
        rng = np.random.default_rng(0)
        X = self.columns(rng, (self.n_rows, self.n_columns))
        X_test = self.columns(rng, (N_TEST, self.n_columns)).clip(X.min(axis=0), X.max(axis=0))
        signal = self.target(X)
        y = signal + self.noise * signal.std() * rng.standard_normal(self.n_rows)
        return X, y, X_test, self.target(X_test)


CASES = [
    Case(cosine, uniform, 20_000, 8, Chebyshev(8), rank=6),
    Case(friedman, uniform, 6000, 6, Chebyshev(10), rank=5),
    Case(ridge, skewed, 4000, 6, Legendre(6), rank=5),
    Case(cosine, correlated, 4000, 6, Chebyshev(7), rank=4),
    Case(reciprocal, correlated, 3000, 5, Polynomial(7), rank=4),
    Case(bump, skewed, 2000, 6, BSpline(8), rank=4, noise=0.05, penalty=ttalg.Roughness(2)),
]

# The title, the problem and the alpha of each panel. GSVD always chooses its own alpha.
PANELS = [
    ("Independent columns, no noise", Case(cosine, uniform, 10_000, 8, Chebyshev(8), rank=6), SMALL_ALPHA),
    ("Correlated columns, no noise", Case(cosine, correlated, 4000, 6, Chebyshev(7), rank=4), SMALL_ALPHA),
    ("Few noisy rows, alpha unknown", Case(ridge, uniform, 400, 5, Legendre(5), rank=4, noise=0.2), "auto"),
]


class Trace(NamedTuple):
    """After each sweep of a fit: the seconds since it began, and the test RMSE."""

    seconds: np.ndarray
    errors: np.ndarray


def trace_fit(case, solver, alpha, **settings):
    """Fit a case, and return its `Trace`. The time for the test errors is left out."""
    X, y, X_test, y_test = case.data()
    models = []
    times = []

    def record(model, _):
        models.append(model)
        times.append(time.process_time())

    reg = ttalg.TTRegressor(
        case.features, case.rank, alpha, case.penalty, solver, callback=record, random_state=0, **settings
    )
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ttalg.ConvergenceWarning):
        start = time.process_time()
        reg.fit(X, y)
    return Trace(np.array(times) - start, np.array([rmse(model(X_test), y_test) for model in models]))


def seconds_per_sweep(case, solver, alpha, repeats=2):
    traces = [trace_fit(case, solver, alpha, max_sweeps=1 + TIMED_SWEEPS, tol=0) for _ in range(repeats)]
    return min(np.diff(trace.seconds).mean() for trace in traces)


def bench_gsvd():
    rows = []
    for case in CASES:
        case = case._replace(rank=SWEEP_RANK)
        als = seconds_per_sweep(case, "als", SMALL_ALPHA)
        gsvd = seconds_per_sweep(case, "gsvd", "auto")
        rows.append([case.name, f"{1000 * als:.0f}", f"{1000 * gsvd:.0f}", f"{gsvd / als:.1f}"])
    print_table(["problem", "ALS, ms", "GSVD, ms", "ratio"], rows)


def bench_riemannian():
    rows = []
    for case in CASES:
        alpha = SMALL_ALPHA if case.noise == 0 else "auto"
        traces = [trace_fit(case, solver, alpha) for solver in ("als", "riemannian")]
        row = [case.name]
        for trace in traces:
            row += [f"{trace.errors[-1]:.1e}", f"{trace.seconds[-1]:.1f}"]
        als, riemannian = traces
        rows.append([*row, f"{riemannian.errors[-1] / als.errors[-1]:.2g}"])
    print_table(["problem", "ALS", "seconds", "Riemannian", "seconds", "error ratio"], rows)


def widen_to_decades(ax):
    """Extend both logarithmic axes to powers of ten, so that small differences look small."""
    for set_limits, (low, high) in [(ax.set_xlim, ax.get_xlim()), (ax.set_ylim, ax.get_ylim())]:
        set_limits(10 ** np.floor(np.log10(low)), 10 ** np.ceil(np.log10(high)))
    ax.tick_params(which="minor", labelbottom=False, labelleft=False)


def draw_figure():
    figure, axes = plt.subplots(1, len(PANELS), figsize=(10, 3.2), layout="constrained")
    rows = []
    for ax, (title, case, alpha) in zip(axes, PANELS):
        row = [title]
        for solver, label in SOLVERS.items():
            trace = trace_fit(case, solver, "auto" if solver == "gsvd" else alpha)
            ax.loglog(trace.seconds, trace.errors, "o-", markevery=[-1], label=label)
            row.append(f"{trace.errors[-1]:.1e} in {trace.seconds[-1]:.2f} s")
        ax.set(title=title, xlabel="CPU seconds")
        widen_to_decades(ax)
        rows.append(row)
    axes[0].set(ylabel="test RMSE")
    figure.legend(handles=axes[0].lines, loc="outside lower center", ncols=len(SOLVERS), frameon=False)
    figure.savefig(FIGURE, dpi=100)
    print_table(["panel", *SOLVERS.values()], rows)


PARTS = {"gsvd": bench_gsvd, "riemannian": bench_riemannian, "figure": draw_figure}

if __name__ == "__main__":
    run_parts(__doc__, PARTS)
