"""Fit time of TTRegressor() and of default CatBoost, which runs at its best number of threads.

    python -m benchmarks.fit_time FOLDER [short] [long] [outputs] [classes]

short     The held-out tables of `benchmarks.more_tables`, and those of `benchmarks.tables` up to 6,000 rows.
long      The longer tables in FOLDER, with the ratio of the test errors.
outputs   40 smooth outputs, over one of them.
classes   A classifier of 12 classes.
"""

import os
from functools import partial
from pathlib import Path

import catboost
import numpy as np
from scipy.stats import gmean
from sklearn.metrics import log_loss

import ttalg
from benchmarks.harness import argument_parser, best_time, print_table, rmse
from benchmarks.more_tables import HELD_OUT, TRAIN_FRACTION
from benchmarks.peers import fit_catboost, fit_ttalg
from benchmarks.tables import random_split, read_table

SHORT_TABLES = ["yacht", "energy", "concrete", "airfoil", "gas"]
LONG_TABLES = ["kin8nm", "power_plant", "pol", "bike", "california_housing", "kin40k", "protein"]


def time_catboost(X, y, **options):
    """Return the `Timing` of the faster of CatBoost's fits on one thread and on all."""
    timings = [
        best_time(partial(fit_catboost, X, y, threads, **options), repeats=1)
        for threads in {1, os.cpu_count()}
    ]
    return min(timings, key=lambda timing: timing.seconds)


def compare(splits):
    """Print the fit times and the ratio of the test errors, for a dictionary from table names to splits."""
    rows = []
    ratios = []
    for name, split in splits.items():
        ours = best_time(partial(fit_ttalg, split.X_train, split.y_train), repeats=1)
        peer = time_catboost(split.X_train, split.y_train)
        our_error, peer_error = (
            rmse(each.result.predict(split.X_test), split.y_test) for each in (ours, peer)
        )
        ratios.append(ours.seconds / peer.seconds)
        figures = [ours.seconds, peer.seconds, ratios[-1], our_error / peer_error]
        rows.append([name, len(split.y_train), *(f"{figure:.2f}" for figure in figures)])
    print_table(["table", "rows", "ttalg, s", "CatBoost, s", "time ratio", "error ratio"], rows)
    print(f"\nGeometric mean of the time ratios: {gmean(ratios):.2f}")


def bench_short(folder):
    splits = {name: random_split(*read_table(folder, name), seed=0) for name in SHORT_TABLES}
    for table in HELD_OUT:
        X, y = table.load()
        splits[table.name] = random_split(X, y.astype(float), seed=0, train_fraction=TRAIN_FRACTION)
    compare(splits)


def bench_long(folder):
    compare({name: random_split(*read_table(folder, name), seed=0) for name in LONG_TABLES})


def bench_outputs(_):
    """Each output is a random smooth function of its own, so the outputs span no small subspace."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (2000, 5))
    clean = np.sin(X @ rng.normal(size=(5, 40)) + rng.uniform(0, 6, 40))
    Y = clean[:1000] + 0.05 * rng.normal(size=(1000, 40))
    rows = []
    for n_outputs in (1, 40):
        seconds, reg = best_time(partial(ttalg.TTRegressor().fit, X[:1000], Y[:, :n_outputs]), repeats=1)
        error = rmse(reg.predict(X[1000:])[:, 0], clean[1000:, 0])
        rows.append([n_outputs, f"{seconds:.2f}", f"{error:.4f}"])
    print_table(["outputs", "seconds", "error of the first"], rows)


def bench_classes(_):
    """The log-odds of each class are a random quadratic function of eight columns."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 8))
    scores = X @ rng.normal(size=(8, 12)) + (X[:, :4] * X[:, 4:]) @ rng.normal(size=(4, 12))
    y = np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)
    ours = best_time(partial(ttalg.TTClassifier().fit, X[:2000], y[:2000]), repeats=1)
    peer = time_catboost(X[:2000], y[:2000], estimator_class=catboost.CatBoostClassifier)
    rows = [
        [name, f"{seconds:.2f}", f"{log_loss(y[2000:], predict(X[2000:])):.3f}"]
        for name, seconds, predict in [
            ("ttalg", ours.seconds, ours.result.predict_proba),
            ("CatBoost", peer.seconds, peer.result.predict),
        ]
    ]
    print_table(["model", "seconds", "log loss"], rows)


def main():
    parts = {"short": bench_short, "long": bench_long, "outputs": bench_outputs, "classes": bench_classes}
    parser = argument_parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"any of {list(parts)}")
    options = parser.parse_args()

    fit_ttalg(*read_table(options.folder, "yacht"))  # Warm up, so that imports are not timed.
    for name in options.parts:
        parts[name](options.folder)


if __name__ == "__main__":
    main()
