"""DMRG2's ranks on a known target, and GSVD beside a grid search over ALS."""

import numpy as np
from sklearn.model_selection import GridSearchCV

import ttalg
from benchmarks.als import TARGETS, rmse
from benchmarks.harness import best_time, print_table
from ttalg.features import BSpline, Chebyshev, Legendre, Polynomial
from ttalg_solvers import GSVD

RANKS = (2, 4, 3, 3, 2)
ALPHAS = np.logspace(-6, 4, 21)
# Target, rows, columns, features, rank, penalty, and noise beside a signal of 1.
FEW_ROWS = [
    ("friedman", 200, 5, Chebyshev(4), 3, None, 0.2),
    ("ridge", 150, 4, Legendre(5), 4, None, 0.3),
    ("wave", 120, 3, BSpline(8), 3, ttalg.Roughness(2), 0.2),
    ("bump", 400, 6, Polynomial(4), 4, None, 0.5),
]


def recover_ranks(noise, seed):
    """Whether the ranks come out exact, and the test error."""
    rng = np.random.default_rng(seed)
    basis = Legendre(3, domain=(-1, 1))
    X = rng.uniform(-1, 1, (7000, 6))
    y = np.ones((len(X), 1))
    for column, core in zip(X.T, ttalg.TensorTrain.random((3,) * 6, RANKS, rng=rng).cores):
        y = np.einsum("ma,ms,asb->mb", y, basis(column), core)
    y = y[:, 0] / y.std()
    reg = ttalg.TTRegressor(basis, rank=10, solver="dmrg2", fit_intercept=False, random_state=seed)
    reg.fit(X[:5000], y[:5000] + noise * rng.standard_normal(5000))
    return reg.model_.weights.ranks == RANKS, rmse(reg.predict(X[5000:]), y[5000:])


def choose_alpha(seed, target, rows, columns, features, rank, penalty, noise):
    """Test errors over that of the best fixed alpha: the grid's and each criterion's. Then the speed-up."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows + 3000, columns))
    y = TARGETS[target](X)
    y = y / y.std() + noise * rng.standard_normal(len(y))

    def model(alpha="auto", solver="als"):
        return ttalg.TTRegressor(features, rank, alpha, penalty, solver, random_state=0)

    def run(estimator):
        seconds, _ = best_time(lambda: estimator.fit(X[:rows], y[:rows]), 1)
        return seconds, rmse(estimator.predict(X[rows:]), y[rows:])

    hindsight = min(run(model(alpha))[1] for alpha in ALPHAS)
    grid = GridSearchCV(model(), {"alpha": ALPHAS}, cv=5, scoring="neg_mean_squared_error")
    searches = [model(solver=GSVD(criterion)) for criterion in ("auto", "validation", "gcv")]
    seconds, errors = np.transpose([run(estimator) for estimator in (grid, *searches)])
    return *(errors / hindsight), seconds[0] / seconds[1]


def main():
    rows = []
    for noise in (0, 0.05):
        exact, errors = zip(*(recover_ranks(noise, seed) for seed in range(20)))
        rows.append([noise, f"{sum(exact)} of {len(exact)}", f"{max(errors):.1e}"])
    print_table(["noise", "exact ranks", "worst test error"], rows)
    rows = []
    for case in FEW_ROWS:
        *errors, speed = np.transpose([choose_alpha(seed, *case) for seed in range(3)])
        cells = [f"{error.mean():.2f} ({error.max():.2f})" for error in errors]
        rows.append([f"{case[0]}, {case[1]} rows", *cells, f"{np.median(speed):.0f}x"])
    print_table(["problem", "grid search", "evidence", "validation", "gcv", "faster"], rows)


if __name__ == "__main__":
    main()
