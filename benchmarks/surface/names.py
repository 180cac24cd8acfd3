"""The public names, and the reasons why some of them have no row."""

import inspect
from importlib import import_module

import ttalg

# Documented names that `ttalg.__all__` does not lead to.
OTHER_MODULES = ("nn", "interop.tensornetwork")
OTHER_NAMES = ("linalg.maxvol.maxvol", "train.ranks.feasible_ranks")

OPERATORS = ("__add__", "__sub__", "__mul__", "__truediv__", "__neg__", "__pow__", "__matmul__")
SPECIAL_METHODS = (*OPERATORS, "__getitem__", "__call__")

# A name here stands for its methods too, and a name that starts with a dot for that method of any class.
NOT_TIMED = {
    "holds a result, or is a constant or a warning": """
        ConvergenceWarning DataWarning Iteration Report Stage Sweep
        explain.Effect explain.Optimum explain.Shapley
        explain.Sobol linalg.GeneralizedSVD losses.LINKS losses.Link
    """,
    "is part of a fit, so the rows of fits time it": """
        Block Column Design LocalPenalty Penalty Problem Ridge Roughness Rows Site Solver SweepSolver
        features.Basis features.FeatureMap features.Field losses.Loss
        .adapted .derivatives .error .evaluate .knows .roughness .summarize .value
        features.BSpline.fit features.BSpline.mean features.Chebyshev.fit features.Chebyshev.mean
        features.Fourier.fit features.Fourier.mean features.Legendre.fit features.Legendre.mean
        features.Polynomial.fit features.Polynomial.mean features.OneHot.fit features.LearnedCurve.fit
        features.LearnedDate.fit features.LearnedLevels.fit
        features.Schema.batches features.Schema.check features.Schema.check_finite
    """,
    "reads or sets a few settings, whatever the size of the data": """
        .get_params .set_params .summary MultiTargetModel.__getitem__
        available_solvers get_solver register_solver
    """,
    "is a tool for development or for one-time use": "migrate testing.check_solver",
}


def public_names():
    """The dotted name of every public function and method. A class without methods counts as one name."""
    names = set(OTHER_NAMES)
    for name in ttalg.__all__:
        names.update(_names_within(name, getattr(ttalg, name)))
    for name in OTHER_MODULES:
        names.update(_names_within(name, import_module(f"ttalg.{name}")))
    return names


def _names_within(name, value):
    if inspect.ismodule(value):
        members = getattr(value, "__all__", None) or _defined_in(value)
        return [
            inner for member in members for inner in _names_within(f"{name}.{member}", getattr(value, member))
        ]
    if inspect.isclass(value):
        return [f"{name}.{method}" for method in _methods(value)] or [name]
    return [name]


def _defined_in(module):
    return [
        name
        for name, value in vars(module).items()
        if not name.startswith("_") and getattr(value, "__module__", None) == module.__name__
    ]


def _methods(cls):
    """The public methods that ttalg defines for a class, and not those of scikit-learn or PyTorch."""
    return [
        name
        for name, method in inspect.getmembers(cls, inspect.isroutine)
        if (not name.startswith("_") or name in SPECIAL_METHODS)
        and getattr(method, "__module__", "").startswith("ttalg")
        and callable(method)
    ]


def names_without_row(timed):
    """The public names that neither `timed` nor `NOT_TIMED` covers."""
    excused = {name for names in NOT_TIMED.values() for name in names.split()}
    missing = []
    for name in sorted(public_names() - set(timed)):
        owner, dot, method = name.rpartition(".")
        if not excused & {name, owner, dot + method}:
            missing.append(name)
    return missing
