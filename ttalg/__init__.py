"""Tensor-train algebra, and regression on tensor trains with plugin solvers.

Each public name is imported on its first use, so a program loads only the parts of SciPy, and of this
package, that it needs.
"""

# The thread pool and scikit-learn need these modules, which cannot be imported after the main script ends.
import concurrent.futures.process
import concurrent.futures.thread  # noqa: F401
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

__all__ = [
    "Block",
    "ClassModel",
    "Column",
    "ConvergenceWarning",
    "DataWarning",
    "Design",
    "Iteration",
    "LocalPenalty",
    "MultiTargetModel",
    "Penalty",
    "Problem",
    "Report",
    "Ridge",
    "Roughness",
    "Rows",
    "Site",
    "Solver",
    "Stage",
    "Sweep",
    "SweepSolver",
    "TTClassifier",
    "TTForecaster",
    "TTMatrix",
    "TTModel",
    "TTRegressor",
    "TangentSpace",
    "TensorTrain",
    "apply_gates",
    "approximate",
    "available_solvers",
    "broadcast_to",
    "complete",
    "concatenate",
    "correlations",
    "cross",
    "datasets",
    "eigsh",
    "elementwise",
    "expectation",
    "explain",
    "expm_multiply",
    "features",
    "fold",
    "get_solver",
    "inner",
    "khatri_rao",
    "kron",
    "linalg",
    "load",
    "losses",
    "matricize",
    "migrate",
    "mode_product",
    "outer",
    "pad",
    "plot",
    "qtt",
    "register_solver",
    "round_sum",
    "save",
    "solve",
    "tensordot",
    "testing",
    "tt_svd",
    "unfold",
]

_NAMES_BY_MODULE = {
    "approximation.chebyshev": ["approximate"],
    "completion.complete": ["complete"],
    "cross.entrywise": ["elementwise"],
    "cross.sweeps": ["cross"],
    "data.messages": ["DataWarning"],
    "data.rows.base": ["Rows"],
    "dense": ["fold", "khatri_rao", "matricize", "outer", "unfold"],
    "equations.convergence": ["ConvergenceWarning", "Iteration"],
    "equations.eigen.eigsh": ["eigsh"],
    "equations.evolution.expm_multiply": ["expm_multiply"],
    "equations.linear.amen": ["solve"],
    "equations.measurements": ["correlations", "expectation"],
    "estimators.classifier": ["TTClassifier"],
    "estimators.regressor": ["TTRegressor"],
    "forecast.forecaster": ["TTForecaster"],
    "io.archive": ["load", "save"],
    "io.migration": ["migrate"],
    "model.classes": ["ClassModel"],
    "model.tt_model": ["MultiTargetModel", "TTModel"],
    "regression.columns": ["Column"],
    "regression.loop": ["Sweep"],
    "regression.result": ["Report", "Stage"],
    "regression.penalties": ["LocalPenalty", "Penalty", "Ridge", "Roughness"],
    "regression.problem": ["Problem"],
    "regression.registry": ["available_solvers", "get_solver", "register_solver"],
    "regression.solver": ["Solver", "SweepSolver"],
    "regression.sweep.block": ["Block"],
    "regression.sweep.design": ["Design"],
    "regression.sweep.site": ["Site"],
    "train.compress.decompose": ["tt_svd"],
    "train.compress.sums": ["round_sum"],
    "train.gates.apply": ["apply_gates"],
    "train.matrix": ["TTMatrix"],
    "train.ops.joining": ["broadcast_to", "concatenate", "pad", "tensordot"],
    "train.ops.products": ["inner", "kron", "mode_product"],
    "train.tangent": ["TangentSpace"],
    "train.tensor_train": ["TensorTrain"],
}

if TYPE_CHECKING:
    from ttalg import datasets, explain, features, linalg, losses, plot, qtt, testing
    from ttalg import nn as nn  # Not in __all__, since `from ttalg import *` must work without PyTorch.
    from ttalg.approximation.chebyshev import approximate
    from ttalg.completion.complete import complete
    from ttalg.cross.entrywise import elementwise
    from ttalg.cross.sweeps import cross
    from ttalg.data.messages import DataWarning
    from ttalg.data.rows.base import Rows
    from ttalg.dense import fold, khatri_rao, matricize, outer, unfold
    from ttalg.equations.convergence import ConvergenceWarning, Iteration
    from ttalg.equations.eigen.eigsh import eigsh
    from ttalg.equations.evolution.expm_multiply import expm_multiply
    from ttalg.equations.linear.amen import solve
    from ttalg.equations.measurements import correlations, expectation
    from ttalg.estimators.classifier import TTClassifier
    from ttalg.estimators.regressor import TTRegressor
    from ttalg.forecast.forecaster import TTForecaster
    from ttalg.io.archive import load, save
    from ttalg.io.migration import migrate
    from ttalg.model.classes import ClassModel
    from ttalg.model.tt_model import MultiTargetModel, TTModel
    from ttalg.regression.columns import Column
    from ttalg.regression.loop import Sweep
    from ttalg.regression.penalties import LocalPenalty, Penalty, Ridge, Roughness
    from ttalg.regression.problem import Problem
    from ttalg.regression.registry import available_solvers, get_solver, register_solver
    from ttalg.regression.result import Report, Stage
    from ttalg.regression.solver import Solver, SweepSolver
    from ttalg.regression.sweep.block import Block
    from ttalg.regression.sweep.design import Design
    from ttalg.regression.sweep.site import Site
    from ttalg.train.compress.decompose import tt_svd
    from ttalg.train.compress.sums import round_sum
    from ttalg.train.gates.apply import apply_gates
    from ttalg.train.matrix import TTMatrix
    from ttalg.train.ops.joining import broadcast_to, concatenate, pad, tensordot
    from ttalg.train.ops.products import inner, kron, mode_product
    from ttalg.train.tangent import TangentSpace
    from ttalg.train.tensor_train import TensorTrain
else:
    # The first import of a subpackage binds its name here, which would hide the function `cross`.
    import_module("ttalg.cross")
    del globals()["cross"]

    def __getattr__(name: str) -> object:
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                globals()[name] = getattr(import_module(f"ttalg.{module}"), name)
                return globals()[name]
        if name.isidentifier() and not name.startswith("_") and find_spec(f"ttalg.{name}") is not None:
            return import_module(f"ttalg.{name}")
        raise AttributeError(f"module 'ttalg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
