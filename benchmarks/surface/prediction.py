"""Default models against boosted trees: one row against LightGBM, and 200,000 rows against CatBoost.

LightGBM has 500 trees, and CatBoost its default of 1,000. Both get a
DataFrame in place of records, which they do not read, and the conversion is part of their time.
"""

import copy
from functools import cached_property, partial
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import pandas as pd
import torch

import ttalg
from benchmarks.harness import rmse
from benchmarks.surface.rows import Area, Comparison

N_ROWS = 200_000
N_RECORDS = 50_000
REAL_TABLES = ("concrete", "california_housing", "kin8nm", "power_plant")


def generated_table(n_rows, n_columns):
    """Skewed columns, and a target with a fine pattern in two of them and interactions among the others."""
    rng = np.random.default_rng(0)
    uniform = rng.random((n_rows, n_columns))
    pattern = np.sin(14 * uniform[:, 0] * uniform[:, 1]) * np.cos(9 * uniform[:, 1])
    target = pattern + np.cos(3 * uniform[:, 1:].sum(axis=1)) + abs(uniform[:, 2] - uniform[:, -1])
    table = pd.DataFrame(np.exp(3 * uniform)).add_prefix("x")
    return table.assign(y=target + 0.02 * rng.standard_normal(n_rows))


class Models:
    """Each library's model of the first 90% of a shuffled table, whose last column is the target."""

    def __init__(self, read_table):
        table = read_table().sample(frac=1, random_state=0)
        table.columns = [f"x{position}" for position in range(table.shape[1])]
        n_training = int(0.9 * len(table))
        self.X = table.iloc[:n_training, :-1]
        self.y = table.iloc[:n_training, -1]
        # The rows to predict are test rows, drawn with replacement.
        rows = table.iloc[n_training:].sample(N_ROWS, replace=True, random_state=0)
        self.frame = rows.iloc[:, :-1].reset_index(drop=True)
        self.array = np.ascontiguousarray(self.frame, dtype=float)
        self.targets = rows.iloc[:, -1].to_numpy()

        self.threads = torch.get_num_threads()  # The command line sets the same number for every library.
        self.ours = ttalg.TTRegressor().fit(self.X, self.y)
        self.ours_unnamed = self.without_names()

    def without_names(self):
        """The same model as if fitted to an array, so that predicting an array gives no warning."""
        regressor = copy.copy(self.ours)
        del regressor.feature_names_in_
        return regressor

    @cached_property
    def lightgbm(self):
        parameters = {"verbose": -1, "num_threads": self.threads}
        booster = lightgbm.train(parameters, lightgbm.Dataset(self.X, self.y), num_boost_round=500)
        return partial(booster.predict, num_threads=1)  # More threads only slow one row down.

    @cached_property
    def catboost(self):
        model = catboost.CatBoostRegressor(
            thread_count=self.threads, verbose=False, allow_writing_files=False
        )
        return partial(model.fit(self.X, self.y).predict, thread_count=self.threads)

    def errors(self, ours, theirs):
        targets = self.targets[: len(ours)]
        return f"{rmse(ours, targets):.3g} / {rmse(theirs, targets):.3g}"


area = Area(
    {
        "4 columns": partial(Models, partial(generated_table, 1000, 4)),
        "8 columns": partial(Models, partial(generated_table, 4000, 8)),
    }
)


def use_real_tables(folder):
    """Replace the generated inputs by the tables of `benchmarks.tables` that fit within seconds."""
    area.inputs = {
        name: partial(Models, partial(pd.read_csv, Path(folder, f"{name}.csv"))) for name in REAL_TABLES
    }


@area.row("TTRegressor.predict", "TTModel.predict", "TTModel.decision_function", label="predict 1 row, array")
def one_from_array(x):
    row = x.array[:1]
    return Comparison(partial(x.ours_unnamed.predict, row), {"LightGBM": partial(x.lightgbm, row)})


@area.row(label="predict 1 row, DataFrame")
def one_from_frame(x):
    row = x.frame[:1]
    return Comparison(partial(x.ours.predict, row), {"LightGBM": partial(x.lightgbm, row)})


@area.row(label="predict 1 row, record")
def one_from_record(x):
    records = x.frame[:1].to_dict("records")
    return Comparison(
        partial(x.ours.predict, records), {"LightGBM": lambda: x.lightgbm(pd.DataFrame(records))}
    )


@area.row(label="predict 200,000 rows, array")
def many_from_array(x):
    return Comparison(
        partial(x.ours_unnamed.predict, x.array), {"CatBoost": partial(x.catboost, x.array)}, x.errors
    )


@area.row(label="predict 200,000 rows, DataFrame")
def many_from_frame(x):
    return Comparison(partial(x.ours.predict, x.frame), {"CatBoost": partial(x.catboost, x.frame)}, x.errors)


@area.row(label="predict 50,000 rows, records")
def many_from_records(x):
    records = x.frame[:N_RECORDS].to_dict("records")
    peers = {"CatBoost": lambda: x.catboost(pd.DataFrame(records))}
    return Comparison(partial(x.ours.predict, records), peers, x.errors)
