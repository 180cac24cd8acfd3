"""`migrate`, which reads the pickles of releases 0.1.0 and 0.2.0.

A pickle names each class by its module, and holds the attributes that the class had at the time. A custom
unpickler replaces each old class with the current class, or with a stand-in that converts the old attributes.
"""

import inspect
import os
import pickle
from collections.abc import Callable
from importlib import import_module
from pkgutil import resolve_name
from typing import Any, TypeAlias

from ttalg.io.kinds import KINDS
from ttalg.io.upgrades import VERSION, upgrade
from ttalg.regression.result import Report

State: TypeAlias = dict[str, Any]  # The attributes of a pickled object.

# The named tuples of release 0.2.0 that have changed since, with their fields in order. Version 2 of the file
# format stores the same fields, so its upgrade step applies to them.
_CHANGED_TUPLES = {
    "ttalg.forecast.baseline.Baseline": "profile multiplies first_cycle drift gain damped",
    "ttalg.forecast.lag_model.LagModel": "layout changes linear regressor slopes intercept share",
    "ttalg.forecast.blend.Blend": "layout baseline models changes backtest spread n_origins limits",
}

# `Field` has only gained items at its end, so their number reveals the format version of a pickled one.
_FIELD_VERSION_BY_LENGTH = {2: 1, 7: 2}


def migrate(path: str | os.PathLike[str]) -> Any:
    """Read an estimator or a forecaster that was pickled with release 0.1.0 or 0.2.0.

    Like `pickle.load`, this runs whatever code the file names. Use it only on files that you trust.

    Parameters
    ----------
    path : str or path-like
        The pickle file.

    Returns
    -------
    TTRegressor, TTClassifier or TTForecaster
        The same object in this release's classes. Hyperparameters that were added since have their defaults.
    """
    with open(path, "rb") as file:
        return _MigratingUnpickler(file).load()


class _MigratingUnpickler(pickle.Unpickler):
    """An unpickler that redirects the old classes of ttalg. Classes of other packages are found as usual."""

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] != "ttalg":
            return super().find_class(module, name)
        if name in ("TTRegressor", "TTClassifier"):
            return _estimator_stand_in(name, _with_report)
        if name == "Field":
            return _FieldStandIn
        old_location = f"{module}.{name}"
        if old_location in _CHANGED_TUPLES:
            return _tuple_stand_in(name, _CHANGED_TUPLES[old_location].split())
        if module.startswith("ttalg.estimators"):  # In 0.1.0, every other class there was the forecaster's.
            from ttalg.io.migration_forecaster import PRIVATE_CLASSES, convert_state

            if name in PRIVATE_CLASSES:
                return PRIVATE_CLASSES[name]
            return _estimator_stand_in("TTForecaster", convert_state)

        # A stored or public class is found by its name, whichever module now defines it.
        if name in KINDS:
            return resolve_name(KINDS[name].location)
        package = "ttalg.features" if module.startswith("ttalg.features") else "ttalg"
        return getattr(import_module(package), name)


class _FieldStandIn:
    """Takes the items of a pickled `Field`, and returns a field that reads text as that release did."""

    def __new__(cls, *items: Any) -> Any:
        version = _FIELD_VERSION_BY_LENGTH.get(len(items), VERSION)
        kind, fields = upgrade("Field", dict(zip(KINDS["Field"].fields, items)), version)
        return KINDS[kind].restore(fields)


def _with_report(state: State) -> State:
    """The releases recorded no stages, so a fitted estimator gets an empty report."""
    return {"report_": Report()} | state if "model_" in state else state


def _estimator_stand_in(name: str, convert_state: Callable[[State], State]) -> type:
    """A subclass of the estimator `name` whose instances turn into that estimator as they are unpickled.

    `convert_state` maps the old attributes to the current ones.
    """
    cls = getattr(import_module("ttalg"), name)

    def set_state(self: Any, state: State) -> None:
        parameters = inspect.signature(cls).parameters.values()
        defaults = {parameter.name: parameter.default for parameter in parameters}
        self.__class__ = cls
        self.__setstate__(defaults | convert_state(state))

    return type(name, (cls,), {"__setstate__": set_state})


def _tuple_stand_in(name: str, field_names: list[str]) -> type:
    """A class whose constructor takes the items of an old named tuple, and returns the current object."""

    def new(cls: type, *items: Any) -> Any:
        old_fields = dict(zip(field_names, items, strict=True))
        kind, fields = upgrade(name, old_fields, version=2)
        return KINDS[kind].restore(fields)

    return type(name, (), {"__new__": new})
