"""What `TTRegressor` and `TTClassifier` share: a fit of one train for each target."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from ttalg.auto.fitting import fit_targets
from ttalg.auto.options import Options
from ttalg.data.examples import Examples, read_examples
from ttalg.data.schema import Schema
from ttalg.estimators.base import TableMixin
from ttalg.model.tt_model import TTModel
from ttalg.regression.dataset import Dataset
from ttalg.regression.registry import get_solver
from ttalg.regression.result import FitResult, Report


class TrainEstimator(TableMixin):
    """The base class of the estimators whose parameters are those of `Options`."""

    solver: Any
    history_: list[Any]
    report_: Report

    @property
    def n_iter_(self) -> Any:
        """The number of sweeps in `history_`, or an array with that number for each of several trains."""
        if self.history_ and isinstance(self.history_[0], list):
            return np.array([len(history) for history in self.history_])
        return len(self.history_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.allow_nan = True
        return tags

    def set_params(self, **params: Any) -> Self:
        """Set the estimator's parameters.

        Parameters
        ----------
        **params
            As in scikit-learn. Setting ``solver__...`` turns a solver given by name into an instance.

        Returns
        -------
        self
        """
        solver = params.get("solver", self.solver)
        if isinstance(solver, str) and any(name.startswith("solver__") for name in params):
            params["solver"] = get_solver(solver)
        super().set_params(**params)  # type: ignore[misc]
        return self

    def _fit_targets(
        self,
        datasets: Sequence[Dataset],
        schema: Schema,
        options: Options,
        combine: Callable[[Sequence[TTModel]], Any],
        is_single: bool,
    ) -> None:
        """Fit the targets, and set the fitted attributes. `combine` makes `model_` of the models.

        If the fit fails before every target has a model, the estimator keeps those of its previous fit.
        """

        def publish(results: Sequence[FitResult], report: Report) -> None:
            histories = [list(result.history) for result in results]
            self._record_columns(schema)
            self.model_ = combine(tuple(result.model for result in results))
            self.history_ = histories[0] if is_single else histories
            self.report_ = report

        fit_targets(datasets, schema, replace(options, n_targets=len(datasets)), publish)


def read_validation(X: Any, y: Any, sample_weight: Any, training: Examples) -> Examples | None:
    """Read the validation rows as the `training` rows were read, or return None if none are given."""
    if X is None and y is None:
        return None
    if X is None or y is None:
        raise ValueError("Validation rows need both X_val and y_val.")
    return read_examples(X, y, sample_weight, like=training)
