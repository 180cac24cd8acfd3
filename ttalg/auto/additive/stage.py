"""The first stage of a default fit: an additive model of each target, with its out-of-sample values."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from ttalg._util.types import Array
from ttalg.auto.additive.blend import additive_model
from ttalg.auto.additive.estimation import AdditiveFit, AdditiveProblem, refit
from ttalg.auto.additive.terms import Terms
from ttalg.auto.rows.table import Table
from ttalg.auto.rows.validation import Validation
from ttalg.auto.rows.weights import RowNoise, precision_exponent
from ttalg.auto.setup import Setup
from ttalg.data.rows.base import Rows
from ttalg.data.rows.chunk import Chunk
from ttalg.model.tt_model import TTModel
from ttalg.regression.columns import measure_columns
from ttalg.regression.scaling.loss import StandardizedLoss
from ttalg.regression.scaling.target import fit_constant


class AdditiveStage:
    """Fits additive models to the training rows of a table's split.

    Attributes
    ----------
    losses : dict
        For each target that has been run, its loss in the units of the values.
    values : dict
        For each such target, the out-of-sample values on the validation rows.
    """

    def __init__(self, setup: Setup, table: Table) -> None:
        self._setup = setup
        self._table = table
        self._terms = Terms(table.domains, table.numeric_identifiers)
        self._row_noise: RowNoise | None = None
        self._fits: dict[int, AdditiveFit] = {}
        self._exponents: list[float] = []
        self.losses: dict[int, StandardizedLoss] = {}
        self.values: dict[int, Array] = {}

    @property
    def precision_exponent(self) -> float:
        """The power of a row's weight to which the precision of its targets is proportional."""
        return float(np.mean(self._exponents)) if self._exponents else 1.0

    def run(self, target: int) -> None:
        """Fit one target, as a stage of the report."""
        dataset = self._table.datasets[target]
        monitor = self._setup.monitor
        with monitor.stage("additive", target) as outcome:
            scaling, loss = fit_constant(dataset, self._setup.loss, fit_intercept=True)
            self.losses[target] = StandardizedLoss(loss, scaling)
            validation = self._fit(target)
            outcome.validation_error = validation.error(self.values[target])
            outcome.choices["degrees of freedom"] = self._fits[target].degrees_of_freedom
            if self._setup.options.fit_intercept and self._setup.options.budget is None:
                build = partial(additive_model, self._terms, self._fits[target], self._table.rows.X)
                monitor.offer(target, outcome.validation_error, build)

    def reweight(self, target: int, row_noise: RowNoise) -> None:
        """If groups share noise, fit a target again with the weights divided by it. So does `model` then."""
        if not row_noise.has_groups:
            self._row_noise = None
            return
        if row_noise is not self._row_noise:
            self._row_noise = row_noise
            del self._problem
        with self._setup.monitor.stage("additive", target) as outcome:
            validation = self._fit(target)
            outcome.validation_error = validation.error(self.values[target])
            outcome.choices["weights"] = "by group size"

    def validation(self, target: int) -> Validation:
        """The judge of all models of a target that has been run."""
        table = self._table
        dataset = table.datasets[target]
        rows = table.split.validation_rows(table.draw(dataset.rows), dataset, table.subsample.size)
        return Validation(rows, table.split.validation_groups(len(rows)), self.losses[target])

    def model(self, target: int) -> TTModel:
        """The additive model of all rows of the table."""
        fit = self._fits[target]
        table = self._table
        if table.split.is_held_out is not None or not table.subsample.is_whole:
            fit = refit(self._terms, fit, self._rows(target), self._setup.monitor.step)
        model = additive_model(self._terms, fit, table.rows.X)
        columns = measure_columns(table.datasets[target].rows, model.features)
        return replace(model, means=tuple(column.mean for column in columns))

    def _rows(self, target: int) -> Rows[Chunk]:
        rows = self._table.datasets[target].rows
        return rows if self._row_noise is None else rows.map(self._row_noise.discount)

    @cached_property
    def _problem(self) -> AdditiveProblem:
        split = self._table.split
        rows = split.training_rows(self._table.draw(self._rows(0)))
        # With an identifier's indicators in the model, the rows of a group are independent.
        groups = np.arange(len(rows)) if self._table.identifier is not None else split.training_groups
        return AdditiveProblem(self._terms, rows, groups)

    def _fit(self, target: int) -> Validation:
        """Fit the training rows, store the out-of-sample values, and return their judge."""
        split = self._table.split
        problem = self._problem
        y = split.training_rows(self._table.draw(self._table.datasets[target].rows)).y
        fit = problem.fit(y, self.losses[target], self._setup.monitor.step)
        self._fits[target] = fit

        validation = self.validation(target)
        if split.is_leave_one_out:
            training_values = problem.leave_one_out(y, fit, split.groups)
            self.values[target] = training_values
        else:
            training_values = problem.design.times(fit.coefficients)
            self.values[target] = self._terms.design(validation.rows.X).times(fit.coefficients)
        if self._row_noise is None and np.ptp(problem.weights) > 0:
            residuals = _pearson_residuals(fit.loss, y, training_values)
            self._exponents.append(precision_exponent(problem.weights, residuals**2))
        return validation


def _pearson_residuals(loss: StandardizedLoss, y: Array, values: Array) -> Array:
    """The loss's gradient over its deviation. Under a link, the variance grows with the Hessian."""
    gradient, hessian = loss.derivatives(y, values)
    if loss.loss.link == "identity":
        return gradient
    return np.asarray(gradient / np.sqrt(hessian.clip(np.finfo(float).eps)))
