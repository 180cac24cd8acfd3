"""Tensor-train algebra, and regression on tensor trains with plugin solvers."""

from importlib import import_module
from typing import Any

from ttalg.regression.block import Block
from ttalg.regression.design import Design
from ttalg.regression.encoding import Column
from ttalg.regression.loop import Sweep
from ttalg.regression.model import TTModel
from ttalg.regression.penalties import LocalPenalty, Penalty, Ridge, Roughness
from ttalg.regression.problem import Problem
from ttalg.regression.registry import available_solvers, get_solver, register_solver
from ttalg.regression.rows import Rows
from ttalg.regression.site import Site
from ttalg.regression.solver import Solver, SweepSolver
from ttalg.train.tensor_train import TensorTrain

__all__ = [
    "Block",
    "Column",
    "Design",
    "LocalPenalty",
    "Penalty",
    "Problem",
    "Ridge",
    "Roughness",
    "Rows",
    "Site",
    "Solver",
    "Sweep",
    "SweepSolver",
    "TTModel",
    "TensorTrain",
    "available_solvers",
    "get_solver",
    "register_solver",
]

_MODULES = {
    "ttalg.dense": ["unfold", "fold", "matricize", "khatri_rao", "outer"],
    "ttalg.train.products": ["mode_product", "kron", "inner"],
    "ttalg.train.decompose": ["tt_svd"],
    "ttalg.train.sums": ["round_sum"],
    "ttalg.train.matrix": ["TTMatrix"],
    "ttalg.train.cross": ["cross"],
    "ttalg.train.convergence": ["ConvergenceWarning"],
    "ttalg.train.linear": ["solve"],
    "ttalg.train.eigen": ["eigsh"],
    "ttalg.completion": ["complete"],
    "ttalg.io": ["save", "load"],
    "ttalg.estimators.regressor": ["TTRegressor"],
    "ttalg.estimators.forecaster": ["TTForecaster"],
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(module), name)
    if name in ("features", "explain", "plot", "datasets", "testing", "interop"):
        return import_module(f"ttalg.{name}")
    raise AttributeError(f"module 'ttalg' has no attribute {name!r}")
