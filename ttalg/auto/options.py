"""The settings of an estimator, checked before any work is done."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Any

from ttalg._util.checks import check_integer, check_non_negative
from ttalg._util.limits import LEARNED_RANK
from ttalg._util.types import Seed
from ttalg.data.schema import Schema
from ttalg.equations.convergence import check_callback
from ttalg.features import FeatureMap, OneHot
from ttalg.linalg.validation import require_numpy
from ttalg.losses import Loss, get_loss
from ttalg.model.classes import ClassModel
from ttalg.model.intervals import interval_parameter_budget
from ttalg.model.tt_model import MultiTargetModel, TTModel
from ttalg.regression.loop import Sweep
from ttalg.regression.penalties import Penalty, Ridge
from ttalg.regression.registry import get_solver
from ttalg.regression.solver import Solver
from ttalg.train.tensor_train import TensorTrain


def is_auto(setting: object) -> bool:
    """Whether a setting is left to be chosen."""
    return isinstance(setting, str) and setting == "auto"


@dataclass(frozen=True)
class Options:
    """The parameters of `TTRegressor`, which documents them, and two that the fit sets.

    Attributes
    ----------
    n_targets : int
        The number of targets that share the settings.
    is_inner : bool
        Whether this is a fit within a stage of another. It then does not calibrate or warn, and `intervals`
        only reserves their part of the budget.
    """

    features: Any = "auto"
    rank: Any = "auto"
    alpha: Any = "auto"
    penalty: Penalty | None = None
    solver: str | Solver = "als"
    loss: str | Loss = "squared_error"
    intervals: bool = False
    fit_intercept: bool = True
    max_parameters: int | None = None
    max_sweeps: Any = "auto"
    tol: float = 1e-3
    init: Any = None
    shuffle: bool = True
    callback: Callable[[TTModel, Sweep], object] | None = None
    device: Any = None
    random_state: Seed = None
    verbose: bool | None = None
    n_targets: int = 1
    is_inner: bool = False

    def __post_init__(self) -> None:
        check_non_negative("tol", self.tol)
        get_loss(self.loss)
        check_callback(self.callback)
        checks = {"rank": check_integer, "alpha": check_non_negative, "max_sweeps": check_integer}
        for name, check in checks.items():
            if not is_auto(getattr(self, name)):
                check(name, getattr(self, name))
        # Given features have a known shape, so their fit is checked against memory before any work.
        if is_auto(self.features) and not is_auto(self.rank):
            LEARNED_RANK.check(int(self.rank), "With learned features, `rank` asks for", "Lower it.")
        if self.max_parameters is not None:
            check_integer("max_parameters", self.max_parameters)
        if not isinstance(self.init, TTModel | MultiTargetModel | ClassModel | TensorTrain | None):
            raise TypeError(
                f"init must be a model or a TensorTrain, such as model_ or model_.weights, "
                f"not {type(self.init).__name__}."
            )
        if isinstance(self.init, TensorTrain):
            require_numpy("init", self.init)

    def check_init(self) -> None:
        """Raise a ValueError unless `init` has one model for all targets, or one for each."""
        n_starts = len(getattr(self.init, "models", range(self.n_targets)))
        if n_starts != self.n_targets:
            raise ValueError(f"init holds {n_starts} models, and this fit needs {self.n_targets}.")

    def init_of(self, target: int) -> TTModel | TensorTrain | None:
        """The part of `init` for one target."""
        init: TTModel | TensorTrain | None = (
            self.init.models[target] if hasattr(self.init, "models") else self.init
        )
        return init

    @property
    def has_ridge_penalty(self) -> bool:
        return self.penalty is None or type(self.penalty) is Ridge

    @property
    def allows_blend(self) -> bool:
        """A rank, an alpha or a penalty from the user defines the model, so no additive model joins it."""
        return is_auto(self.rank) and is_auto(self.alpha) and self.has_ridge_penalty

    @property
    def budget(self) -> int | None:
        """The most numbers in the model of one target, apart from its intervals."""
        return None if self.max_parameters is None else self._left_of(self.max_parameters // self.n_targets)

    def _left_of(self, numbers: int) -> int:
        return numbers - self.intervals * interval_parameter_budget(numbers)

    def check_budget(self, least: int) -> None:
        """Raise a ValueError unless the budget allows a model of so many numbers."""
        if self.budget is not None and self.budget < least:
            enough = next(numbers for numbers in count(least) if self._left_of(numbers) >= least)
            raise ValueError(
                f"max_parameters={self.max_parameters} is too low: the smallest model of these columns and "
                f"features has {enough * self.n_targets} parameters."
            )

    def checked_solver(self) -> Solver:
        """The solver as an instance."""
        solver = get_solver(self.solver) if isinstance(self.solver, str) else self.solver
        if not isinstance(solver, Solver):
            raise TypeError(f"solver must be a name or an instance of a Solver, not {solver!r}.")
        return solver

    def feature_maps(self, schema: Schema) -> list[FeatureMap] | None:
        """One map for each column, or None if they are to be learned."""
        features = self.features
        if is_auto(features):
            return None
        maps = list(features) if isinstance(features, list | tuple) else [features]
        for feature in maps:
            if not isinstance(feature, FeatureMap):
                raise TypeError(
                    f'features must be "auto" or instances of FeatureMap, like Chebyshev(4), not {feature!r}.'
                )
        if isinstance(features, FeatureMap):
            return [OneHot() if field.kind == "category" else features for field in schema.fields]
        if len(maps) != len(schema.fields):
            raise ValueError(f"There are {len(maps)} feature maps for {len(schema.fields)} columns.")
        return maps
