"""Tensor-train algebra, and regression on tensor trains with plugin solvers."""

from importlib import import_module
from typing import Any

_MODULES = {
    "ttalg.dense": ["unfold", "fold", "matricize", "khatri_rao", "outer"],
    "ttalg.train.products": ["mode_product", "kron", "inner"],
    "ttalg.train.tensor_train": ["TensorTrain"],
    "ttalg.train.decompose": ["tt_svd"],
    "ttalg.train.sums": ["round_sum"],
    "ttalg.train.matrix": ["TTMatrix"],
    "ttalg.train.cross": ["cross"],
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
