"""Fits, explanations, forecasts, feature maps, files and plots."""

import pickle
import tempfile
from functools import cached_property, partial
from pathlib import Path

import catboost
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from statsforecast.models import AutoETS

import ttalg
from benchmarks.harness import rmse
from benchmarks.surface.prediction import generated_table
from benchmarks.surface.rows import Area, Comparison, approximate, floor
from ttalg import explain, features, plot

PERIOD = 12
CATBOOST_OPTIONS = {"verbose": False, "allow_writing_files": False}


class Data:
    """A table with as many test rows as training rows, a seasonal series, and models of them."""

    def __init__(self, n_rows, n_columns, n_times):
        table = generated_table(2 * n_rows, n_columns).to_numpy()
        self.X, self.X_test = np.split(table[:, :-1], 2)
        self.y, self.y_test = np.split(table[:, -1], 2)
        times = np.arange(n_times + PERIOD)
        noise = np.random.default_rng(0).standard_normal(len(times))
        series = 50 + times / 10 + 10 * np.sin(2 * np.pi * times / PERIOD) + noise
        self.series, self.future = np.split(series, [n_times])
        self.folder = tempfile.TemporaryDirectory()

    def quick(self, estimator_class, **options):
        """An estimator with no automatic choices."""
        return estimator_class(features.Chebyshev(6), rank=4, alpha=1e-3, max_sweeps=3, **options)

    @cached_property
    def regressor(self):
        return ttalg.TTRegressor(intervals=True).fit(self.X, self.y)

    @cached_property
    def forecaster(self):
        return ttalg.TTForecaster(period=PERIOD).fit(self.series)

    def prediction_floor(self, ours):
        return floor(ours, "predict the rows", partial(self.regressor.predict, self.X))


area = Area({"small": partial(Data, 300, 4, 48), "large": partial(Data, 3000, 6, 480)})


@area.row("TTRegressor.fit")
def fit_regressor(x):
    peer = catboost.CatBoostRegressor(thread_count=torch.get_num_threads(), **CATBOOST_OPTIONS)
    peers = {"CatBoost": partial(peer.fit, x.X, x.y)}
    return approximate(
        partial(ttalg.TTRegressor().fit, x.X, x.y), peers, lambda fit: rmse(fit.predict(x.X_test), x.y_test)
    )


@area.row("TTClassifier.fit")
def fit_classifier(x):
    threshold = np.median(x.y)
    peer = catboost.CatBoostClassifier(thread_count=torch.get_num_threads(), **CATBOOST_OPTIONS)
    peers = {"CatBoost": partial(peer.fit, x.X, x.y > threshold)}
    ours = partial(ttalg.TTClassifier().fit, x.X, x.y > threshold)
    return approximate(ours, peers, lambda fit: 1 - fit.score(x.X_test, x.y_test > threshold))


@area.row("TTRegressor.score", "TTClassifier.score")
def score(x):
    return x.prediction_floor(partial(x.regressor.score, x.X, x.y))


@area.row("TTRegressor.predict_interval", "TTModel.predict_interval", "MultiTargetModel.predict_interval")
def predict_interval(x):
    return x.prediction_floor(partial(x.regressor.predict_interval, x.X))


@area.row("MultiTargetModel.predict", "MultiTargetModel.__call__")
def several_targets(x):
    model = x.regressor.model_
    ours = partial(ttalg.MultiTargetModel([model] * 3).predict, x.X)
    return floor(ours, "predict each target", lambda: [model(x.X) for _ in range(3)])


@area.row(
    *(
        f"{owner}.{method}"
        for owner in ("TTClassifier", "ClassModel")
        for method in ("predict_proba", "predict", "decision_function")
    ),
    "ClassModel.__call__",
)
def probabilities(x):
    classifier = x.quick(ttalg.TTClassifier).fit(x.X, np.digitize(x.y, np.quantile(x.y, [0.3, 0.7])))
    models = classifier.model_.models
    return floor(
        partial(classifier.predict_proba, x.X), "predict each class", lambda: [model(x.X) for model in models]
    )


@area.row("explain.gradients")
def gradients(x):
    return x.prediction_floor(partial(explain.gradients, x.regressor, x.X))


@area.row("explain.main_effect")
def main_effect(x):
    return x.prediction_floor(partial(explain.main_effect, x.regressor, x.X, 0))


@area.row("explain.pair_effect")
def pair_effect(x):
    return x.prediction_floor(partial(explain.pair_effect, x.regressor, x.X, 0, 1))


@area.row("explain.shapley")
def shapley(x):
    return x.prediction_floor(partial(explain.shapley, x.regressor, x.X, x.X))


@area.row("explain.sobol")
def sobol(x):
    return x.prediction_floor(partial(explain.sobol, x.regressor, x.X))


@area.row("explain.optimum")
def optimum(x):
    return x.prediction_floor(partial(explain.optimum, x.regressor, x.X))


@area.row("TTForecaster.fit", "TTForecaster.forecast", label="TTForecaster.fit, forecast")
def forecast(x):
    def by_ttalg():
        return ttalg.TTForecaster(period=PERIOD).fit(x.series).forecast(x.series, PERIOD)

    peers = {"AutoETS": lambda: AutoETS(PERIOD).fit(x.series).predict(PERIOD)["mean"]}
    return approximate(by_ttalg, peers, partial(rmse, x.future))


@area.row("TTForecaster.forecast_interval")
def forecast_interval(x):
    peer = partial(AutoETS(PERIOD).fit(x.series).forward, x.series, PERIOD, level=[90])
    return Comparison(partial(x.forecaster.forecast_interval, x.series, PERIOD), {"AutoETS": peer})


@area.row("TTForecaster.predict")
def one_step_predictions(x):
    peer = partial(AutoETS(PERIOD).fit(x.series).forward, x.series, 1, fitted=True)
    return Comparison(partial(x.forecaster.predict, x.series), {"AutoETS": peer})


@area.row("TTForecaster.components")
def components(x):
    forecast = partial(x.forecaster.forecast, x.series, PERIOD)
    return floor(partial(x.forecaster.components, x.series, PERIOD), "the forecast alone", forecast)


def add_feature_row(name, build):
    @area.row(f"features.{name}.__call__", label=f"features.{name}")
    def encode(x):
        values = x.X[:, 0].round() if name in ("OneHot", "LearnedLevels") else x.X[:, 0].copy()
        feature = build(x, values)
        return floor(partial(feature, values), "copy the result", feature(values).copy)


def learned_date(x, values):
    """The fitted regressor's first curve, with twelve harmonics."""
    curve = x.regressor.model_.features[0]
    amplitudes = np.ones((24, len(curve.trend)))
    return features.LearnedDate(**curve.get_params(), frequencies=np.arange(1.0, 13), amplitudes=amplitudes)


for basis in (features.Polynomial, features.Chebyshev, features.Legendre, features.Fourier, features.BSpline):
    add_feature_row(basis.__name__, lambda x, values, basis=basis: basis(12).fit(values))
add_feature_row("OneHot", lambda x, values: features.OneHot().fit(values))
add_feature_row("LearnedCurve", lambda x, values: x.regressor.model_.features[0])
add_feature_row("LearnedDate", learned_date)
add_feature_row("LearnedLevels", lambda x, values: features.LearnedLevels(np.arange(22), np.eye(22, 12)))


@area.row("features.Schema.of", "features.Schema.encode", label="Schema.of, encode")
def read_text(x):
    frame = pd.DataFrame(x.X).add_prefix("x").round(2).astype(str)
    return floor(
        lambda: features.Schema.of(frame).encode(frame), "pandas' astype", partial(frame.astype, float)
    )


@area.row("save", "load", label="save, load")
def files(x):
    path = Path(x.folder.name, "model.npz")
    model = x.regressor.model_

    def by_ttalg():
        ttalg.save(path, model)
        return ttalg.load(path)

    def by_pickle():
        path.write_bytes(pickle.dumps(model))
        return pickle.loads(path.read_bytes())

    return floor(by_ttalg, "pickle", by_pickle)


@area.row("datasets.mackey_glass")
def mackey_glass(x):
    ours = partial(ttalg.datasets.mackey_glass, len(x.X))
    return floor(ours, "a Python loop over the samples", lambda: [value**10 for value in x.y.tolist()])


@area.row("datasets.random_mlp", "datasets.Teacher.__call__")
def random_mlp(x):
    weights = np.ones((x.X.shape[1], 50))
    return floor(
        lambda: ttalg.datasets.random_mlp(*weights.shape, rng=0)(x.X),
        "its hidden layer",
        lambda: np.tanh(x.X @ weights),
    )


PLOTS = {
    "bond_spectra": lambda x: (x.regressor.model_.weights,),
    "convergence": lambda x: (x.regressor,),
    "diagram": lambda x: (x.regressor.model_.weights,),
    "error_by_alpha": lambda x: (
        x.quick(ttalg.TTRegressor).fit(x.X, x.y),
        x.X,
        x.y,
        x.X_test,
        x.y_test,
        [1e-3, 1],
    ),
    "forecast": lambda x: (x.forecaster, x.series, PERIOD),
    "main_effects": lambda x: (x.regressor, x.X),
    "pair_effect": lambda x: (x.regressor, x.X, 0, 1),
    "ranks_by_sweep": lambda x: (x.regressor,),
    "shapley_bars": lambda x: (x.regressor, x.X[0], x.X),
    "shapley_summary": lambda x: (x.regressor, x.X, x.X),
    "sobol_indices": lambda x: (x.regressor, x.X),
}


def draw(function, *arguments):
    function(*arguments)
    plt.gcf().canvas.draw()
    plt.close("all")


def add_plot_row(name, arguments_of):
    @area.row(f"plot.{name}")
    def compare(x):
        ours = partial(draw, getattr(plot, name), *arguments_of(x))
        return floor(ours, "draw empty axes", partial(draw, plt.subplots))


for plot_name, plot_arguments in PLOTS.items():
    add_plot_row(plot_name, plot_arguments)
