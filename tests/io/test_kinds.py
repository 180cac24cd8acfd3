"""Every hyperparameter, label and category that an estimator accepts survives saving and loading."""

import datetime
import inspect
import ipaddress
import pathlib
import re
import uuid
from decimal import Decimal
from fractions import Fraction
from pkgutil import resolve_name
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from dateutil import tz
from sklearn.base import clone

import ttalg
from ttalg import TTClassifier, TTForecaster, TTRegressor
from ttalg._util.seeds import as_generator
from ttalg._util.settings import Settings
from ttalg.features import Legendre
from ttalg.io.kinds import KINDS

SERIES = 2 + np.sin(np.arange(40.0) ** 1.1)
X = np.arange(20.0)[:, None]
BERLIN = ZoneInfo("Europe/Berlin")
# A valid value for each constructor argument of a built-in class that has no default.
REQUIRED_ARGUMENTS = {
    "frequencies": np.array([1e-5]),
    "amplitudes": np.ones((2, 1)),
    "size": 5,
    "knots": np.array([0, 0, 1, 1.0]),
    "coefficients": np.array([[0.0], [2.0]]),
    "trend": np.array([2.0]),
    "reach": 3.0,
    "levels": np.array([2, 7]),
}


@pytest.fixture
def reloaded(tmp_path):
    """A function that saves an object and loads it again."""

    def reloaded(obj):
        ttalg.save(tmp_path / "file", obj)
        return ttalg.load(tmp_path / "file")

    return reloaded


def regressor(**settings):
    defaults = {"features": Legendre(2), "rank": 1, "alpha": 1e-3, "max_sweeps": 1}
    return TTRegressor(**(defaults | settings))


def built_in_classes():
    """Every public loss, solver, penalty and feature map. Private ones exist only during a fit."""
    for name in ttalg.available_solvers():
        ttalg.get_solver(name)  # Solvers are imported on first use.
    classes = [Settings]
    for cls in classes:  # The list grows during the loop, so this visits all descendants.
        classes += cls.__subclasses__()
    built_in = [cls for cls in classes[1:] if cls.__module__.split(".")[0] in ("ttalg", "ttalg_solvers")]
    built_in = [cls for cls in built_in if not cls.__module__.startswith("ttalg.regression.scaling")]
    return [cls for cls in built_in if not inspect.isabstract(cls) and not cls.__name__.startswith("_")]


@pytest.mark.parametrize("cls", built_in_classes())
def test_every_built_in_loss_solver_penalty_and_feature_map_round_trips(cls, reloaded):
    parameters = inspect.signature(cls).parameters
    required = [name for name, parameter in parameters.items() if parameter.default is parameter.empty]
    original = cls(**{name: REQUIRED_ARGUMENTS[name] for name in required})
    loaded = reloaded(original)
    assert type(loaded) is cls
    np.testing.assert_equal(loaded.get_params(), original.get_params())


@pytest.mark.parametrize("name", [name for name in KINDS if KINDS[name].location.startswith("ttalg")])
def test_every_constructor_argument_is_stored(name):
    kind = KINDS[name]
    parameters = inspect.signature(resolve_name(kind.location)).parameters
    assert set(parameters) <= {*kind.fields, *kind.fields.values()}


@pytest.mark.parametrize(
    "settings",
    [
        {"loss": ttalg.losses.Huber(), "penalty": ttalg.Roughness(2)},
        {"features": [Legendre(2), Legendre(3, domain=[0, 4])], "alpha": np.longdouble(0.1)},
        {"solver": ttalg.get_solver("gsvd", share=0.3), "rank": 2},
        {"init": ttalg.TensorTrain.ones((2, 2))},
        {"init": regressor().fit(np.c_[X, X**2], X[:, 0]).model_},
    ],
)
def test_hyperparameters_of_a_forecasters_regressor_round_trip(settings, reloaded):
    saved = TTForecaster(2, regressor=regressor(**{"random_state": 0} | settings), changes=False).fit(SERIES)
    loaded = reloaded(saved)
    assert repr(loaded.get_params()) == repr(saved.get_params())
    for restored in loaded, clone(loaded).fit(SERIES):
        np.testing.assert_array_equal(restored.forecast(SERIES, 3), saved.forecast(SERIES, 3))


@pytest.mark.parametrize(
    "seed",
    [
        np.random.default_rng(1),
        np.random.Generator(np.random.Philox(2)),
        np.random.RandomState(3),
        np.random.SFC64(4),
        np.random.SeedSequence(5).spawn(2)[1],
        [6, 2**70],
    ],
)
def test_a_loaded_random_state_draws_the_same_numbers(seed, reloaded):
    saved = TTForecaster(1, regressor=regressor(random_state=seed), changes=False).fit(SERIES)
    loaded = reloaded(saved).regressor.random_state
    assert type(loaded) is type(seed)
    np.testing.assert_array_equal(as_generator(loaded).random(3), as_generator(seed).random(3))


@pytest.mark.parametrize(
    "lags", [[1, 3], {1, 3}, range(1, 4, 2), np.array([1, 3]), pd.Index([1, 3]), {1: 0, 3: 0}.keys()]
)
def test_lags_in_any_container_round_trip(lags, reloaded):
    assert list(reloaded(TTForecaster(lags).fit(SERIES[:20])).lags) == [1, 3]


DAY = datetime.timedelta(days=1, microseconds=1)
LABELS = [
    pd.cut([0, 1], 2).tolist(),
    pd.interval_range(pd.Timestamp("2024-03-30", tz=BERLIN), periods=2, closed="left").tolist(),
    pd.interval_range(pd.Timestamp("2024-03-30", tz=tz.gettz("Europe/Berlin")), periods=2).tolist(),
    pd.interval_range(pd.Timedelta(0), periods=2).tolist(),
    pd.period_range("2020", periods=2, freq="Q-MAR").tolist(),
    pd.date_range("2024-10-27 00:30:00.000000001", periods=2, freq="h", tz="UTC").tz_convert(BERLIN).tolist(),
    [pd.Timestamp("2020-01-01 00:00+05:30"), pd.Timestamp("2020-01-01 00:00Z")],
    [pd.Timestamp("1500-01-01"), pd.Timestamp("2020-01-01")],
    [pd.Timedelta(-1), pd.Timedelta(days=3)],
    [
        datetime.datetime(2024, 3, 31, 2, 30, tzinfo=BERLIN),
        datetime.datetime(2024, 10, 27, 2, 30, 0, 0, BERLIN, fold=1),
    ],
    [datetime.datetime(2020, 1, 1), datetime.datetime(2020, 1, 1) + DAY],
    [datetime.date.min, datetime.date.max],
    [datetime.time(1, tzinfo=datetime.UTC), datetime.time(2, 3, 4, 5, datetime.UTC)],
    [-DAY, DAY],
    [np.datetime64(1, "ns"), np.datetime64(2, "ns")],
    [np.timedelta64(1, "ns"), np.timedelta64(2, "ns")],
    [Decimal("0.10"), Decimal("1E+30")],
    [Fraction(1, 3), Fraction(2, 3)],
    [b"\x00\xff", b"a\x00"],
    [(1, "a", b"b"), (2, DAY, None)],
    [frozenset({1}), frozenset({1, 2})],
    [False, True],
    [2**70, "text"],
    [uuid.UUID(int=1), uuid.UUID(int=2**100)],
    [pathlib.Path("a"), pathlib.Path("b/c")],
    [ipaddress.ip_address(1), ipaddress.ip_address(2)],
]


@pytest.mark.parametrize("labels", LABELS, ids=lambda labels: type(labels[0]).__name__)
def test_labels_and_categories_keep_their_type_and_value(labels, reloaded):
    y = np.fromiter(labels, object).repeat(10)
    categories = pd.Index(y[[0, -1]], object, tupleize_cols=False)
    table = pd.DataFrame({"kind": pd.Categorical.from_codes(np.arange(20) // 10, categories)})
    clf = TTClassifier(Legendre(2), rank=1, alpha=1e-3, max_sweeps=2).fit(table, y)
    loaded = reloaded(clf.model_)
    assert loaded.models[0].schema == clf.model_.models[0].schema
    assert loaded.classes.dtype == clf.classes_.dtype
    for actual, expected in zip(loaded.predict(table), clf.predict(table), strict=True):
        assert type(actual) is type(expected)
        assert actual == expected


def test_column_names_of_any_type_round_trip_as_keys_of_exog_lags(reloaded, rng):
    names = [labels[0] for labels in LABELS]
    exog = {name: rng.random(20) for name in names}
    saved = TTForecaster(1, dict.fromkeys(exog, 1)).fit(SERIES[:20], exog)
    loaded = reloaded(saved)
    assert loaded.exog_lags == saved.exog_lags
    np.testing.assert_array_equal(loaded.predict(SERIES[:20], exog), saved.predict(SERIES[:20], exog))
    clone(loaded).fit(SERIES[:20], exog)


def test_a_named_zone_is_kept(reloaded):
    model = TTClassifier(Legendre(2), rank=1, alpha=1e-3).fit(X, X[:, 0] > 9).model_
    labels = [
        pd.Timestamp("2024-07-01", tz=BERLIN),
        datetime.datetime(2024, 10, 27, 2, 30, 0, 0, BERLIN, fold=1),
    ]
    loaded = reloaded(ttalg.ClassModel(model.models, labels)).classes
    assert [repr(label) for label in loaded] == [repr(label) for label in labels]


def test_a_device_is_saved_by_name(reloaded):
    device = pytest.importorskip("torch").device("cpu")
    saved = TTForecaster(1, regressor=regressor(device=device), changes=False).fit(SERIES)
    assert reloaded(saved).regressor.device == "cpu"


def test_user_defined_classes_and_functions_are_refused(reloaded):
    class Wide(Legendre):
        pass

    with pytest.raises(TypeError, match=r"Wide.* without pickling"):
        reloaded(regressor(features=Wide(2)).fit(X, X[:, 0]).model_)
    with pytest.raises(TypeError, match=r"lambda.* without pickling"):
        reloaded(TTForecaster(1, regressor=regressor(callback=lambda *_: None)).fit(SERIES))


def test_the_manual_lists_every_kind_and_field():
    """The stored names are the format, so renaming one in the table would make older files unreadable."""
    manual = (pathlib.Path(__file__).parents[2] / "docs/guide/saving.rst").read_text()
    rows = re.findall(r"\* - (`.*`)\n +- (.*(?:\n {7}.*)*)", manual)  # Each row has kinds, then their fields.
    documented_fields = {}
    for kinds, description in rows:
        for name in re.findall(r"\w+", kinds):
            documented_fields[name] = set(re.findall(r"`(\w+)`", description)) - set(KINDS)
    for name, kind in KINDS.items():
        assert documented_fields[name] == set(kind.fields), name
