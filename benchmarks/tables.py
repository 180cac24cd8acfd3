"""Test RMSE and size of TTRegressor(), default CatBoost and a tuned LightGBM, on eight real tables.

    python -m benchmarks.tables FOLDER [--tables NAME ...] [--models NAME ...]

FOLDER holds NAME.csv for each table, with a header row and the target in the last column.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.harness import argument_parser, print_table, rmse
from benchmarks.peers import fit_catboost, fit_lightgbm, fit_ttalg

# The number of random splits of each table. A small table needs several for a stable score.
N_SPLITS = {
    "yacht": 10,
    "energy": 10,
    "concrete": 10,
    "airfoil": 10,
    "kin8nm": 1,
    "power_plant": 1,
    "california_housing": 1,
    "protein": 1,
}
MODELS = {"ttalg": fit_ttalg, "catboost": fit_catboost, "lightgbm": fit_lightgbm}


class Split(NamedTuple):
    X_train: np.ndarray
    y_train: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


class ErrorAndSize(NamedTuple):
    """A model's test RMSE and size, each averaged over the splits."""

    rmse: float
    size: float


def read_table(folder, name):
    """Return X and y from a CSV file, which may be compressed."""
    table = np.loadtxt(next(folder.glob(f"{name}.csv*")), delimiter=",", skiprows=1)
    return table[:, :-1], table[:, -1]


def random_split(X, y, seed, train_fraction=0.9):
    """Split an array or a DataFrame. The training rows are the start of `RandomState(seed).permutation`."""
    permutation = np.random.RandomState(seed).permutation(len(y))
    train, test = np.split(permutation, [int(train_fraction * len(y))])
    return Split(X.take(train, axis=0), y[train], X.take(test, axis=0), y[test])


def evaluate(fit, X, y, n_splits, train_fraction=0.9):
    """Return the `ErrorAndSize` of `fit`, a function of `benchmarks.peers`, over random splits."""
    errors = []
    sizes = []
    for seed in range(n_splits):
        split = random_split(X, y, seed, train_fraction)
        model = fit(split.X_train, split.y_train)
        errors.append(rmse(model.predict(split.X_test), split.y_test))
        sizes.append(model.size)
    return ErrorAndSize(np.mean(errors), np.mean(sizes))


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", nargs="+", default=list(N_SPLITS), choices=N_SPLITS)
    parser.add_argument("--models", nargs="+", default=list(MODELS), choices=MODELS)
    options = parser.parse_args()

    error_rows = []
    size_rows = []
    for name in options.tables:
        X, y = read_table(options.folder, name)
        results = [evaluate(MODELS[model], X, y, N_SPLITS[name]) for model in options.models]
        error_rows.append([name, *(f"{result.rmse:.5g}" for result in results)])
        size_rows.append([name, *(f"{result.size:,.0f}" for result in results)])
    print_table(["test RMSE", *options.models], error_rows)
    print_table(["size", *options.models], size_rows)


if __name__ == "__main__":
    main()
