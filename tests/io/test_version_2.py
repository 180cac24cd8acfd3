"""Files and pickles of 0.2.0 still open. That release wrote released/format2 from the inputs below."""

import pickle
from collections import namedtuple
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ttalg
from ttalg.io.upgrades import _upgrade_from_2

FOLDER = Path(__file__).with_name("released") / "format2"


@pytest.fixture(params=["as released", "saved again"])
def load(request, tmp_path):
    """A function that loads a released file, directly or after saving it again in the current format."""

    def load(name):
        stored = ttalg.load(FOLDER / f"{name}.npz")
        if request.param == "as released":
            return stored
        ttalg.save(tmp_path / "again", stored)
        return ttalg.load(tmp_path / "again")

    return load


def assert_as_released(actual, name):
    with np.load(FOLDER / "expected.npz") as expected:
        np.testing.assert_allclose(actual, expected[name], rtol=1e-7, atol=1e-7)


def table():
    n = np.arange(240)
    return pd.DataFrame(
        {
            "size": np.where(n % 9, np.sin(n) + 2, np.nan),
            "town": np.array(["Ayr", "Bath", "Cork"])[n % 3],
            "subject": n // 4,
            "price": [f"${price:,}" for price in 1000 + 7 * n],
            "sold": pd.date_range("2020", periods=240, freq="3D").strftime("%d/%m/%Y"),
            "age": np.cos(n // 4 * 1.7),
            "shop": [f"s{shop}" for shop in n**2 % 53],
        }
    )


def series_and_exog(name):
    """The series and the exogenous input of the forecaster with this name."""
    if name == "chaos":
        return ttalg.datasets.mackey_glass(320, discard=100), None
    t = np.arange(320)
    rain = (np.sin(t * t / 7.0) + 1) / 2
    if name == "sales":
        sales = (100 + t) * (1 + 0.2 * np.sin(t * np.pi / 6)) + 8 * rain
        return pd.Series(sales[:80], pd.date_range("2001", periods=80, freq="MS")), None
    level = [0.0]
    for today in rain[1:]:
        level.append(0.9 * level[-1] - 0.1 * level[-1] ** 2 + today)
    return np.array(level), rain


def assert_forecasts_as_released(forecaster, name):
    y, exog = series_and_exog(name)
    predictions = forecaster.predict(y, exog)
    forecast = forecaster.forecast(y[:-20], 20, exog)
    assert_as_released(np.append(predictions, forecast), name)


def test_an_approximated_function_evaluates_as_released(load):
    model = load("function")
    points = np.sin(np.arange(60.0)).reshape(20, 3) ** 2
    assert_as_released([*model(points), model.integral()], "function")


@pytest.mark.parametrize("name", ["two_classes", "three_classes"])
def test_classifiers_predict_as_released(load, name):
    assert_as_released(load(name).predict_proba(table()), name)


@pytest.mark.parametrize("name", ["intervals", "counts", "two_targets"])
def test_models_give_intervals_as_released(load, name):
    model = load(name)
    X = table()
    extrapolated = X.assign(age=3 * X.age)
    assert_as_released([*model.predict(X, return_std=True), *model.predict_interval(extrapolated, 0.8)], name)


@pytest.mark.parametrize("name", ["sales", "chaos", "driven", "by_hand"])
def test_forecasters_predict_as_released(load, name):
    forecaster = load(name)
    assert_forecasts_as_released(forecaster, name)
    y, exog = series_and_exog(name)
    low, high = forecaster.forecast_interval(y[:-20], 20, exog)
    assert_as_released(high - low, f"{name}_width")


@pytest.mark.filterwarnings("ignore:Trying to unpickle")  # A pickle names its scikit-learn version.
@pytest.mark.parametrize("name", ["sales", "by_hand"])
def test_migrated_forecasters_predict_as_released(name):
    assert_forecasts_as_released(ttalg.migrate(FOLDER / f"{name}.pickle"), name)


def test_dates_in_text_are_read_as_the_model_was_fitted_to_them():
    """Release 0.2.0 reversed the sign of this offset, so the weights expect 15:00 and not 13:00 in UTC."""
    fields = {"kind": "date", "levels": (), "notation": "", "unit": "", "loose": False}
    _, upgraded = _upgrade_from_2("Field", fields | {"identifier": False, "gaps": 0.0})
    schema = ttalg.features.Schema([ttalg.features.Field(**upgraded)])
    assert schema.encode([["Mar 13 2024 14:00 GMT+0100"]]) == pd.Timestamp("2024-03-13 15:00").timestamp()


@pytest.mark.parametrize("n_items", [2, 7], ids=["0.1.0", "0.2.0"])
def test_a_migrated_pickle_also_reads_dates_as_it_was_fitted_to_them(n_items, monkeypatch, tmp_path):
    names = ["kind", "levels", "notation", "unit", "loose", "identifier", "gaps"]
    items = ["date", (), "", "", False, False, 0.0]
    old_field = namedtuple("Field", names[:n_items], module="ttalg.data.field")
    with monkeypatch.context() as patch:
        patch.setattr("ttalg.data.field.Field", old_field)
        (tmp_path / "old.pickle").write_bytes(pickle.dumps(old_field(*items[:n_items])))

    schema = ttalg.features.Schema([ttalg.migrate(tmp_path / "old.pickle")])
    assert schema.encode([["Mar 13 2024 14:00 GMT+0100"]]) == pd.Timestamp("2024-03-13 15:00").timestamp()


def test_a_released_forecaster_still_ignores_an_outlier_in_its_history(load):
    forecaster = load("sales")
    y, _ = series_and_exog("sales")
    is_replaced = np.arange(len(y)) == len(y) - 3
    with pytest.warns(ttalg.DataWarning, match="outliers"):
        forecast = forecaster.forecast(y.mask(is_replaced, 1e4), 6)
    np.testing.assert_array_equal(forecast, forecaster.forecast(y.mask(is_replaced), 6))
