"""The one call of an estimator: from a dataset and checked settings to a `FitResult`."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ttalg.auto.options import Options, is_auto
from ttalg.auto.plan import Plan, make_plan
from ttalg.data.rows.chunk import Chunk, local_rows
from ttalg.data.schema import Schema
from ttalg.gp.learning import Learned
from ttalg.intervals.calibration import with_intervals
from ttalg.intervals.calibration_split import FEWEST_ROWS, CalibrationSplit
from ttalg.losses import get_loss
from ttalg.model.tt_model import TTModel
from ttalg.regression.dataset import Dataset
from ttalg.regression.loop import Sweep, fit, warn_if_cut_short
from ttalg.regression.objective import Objective
from ttalg.regression.result import FitResult
from ttalg.train.tensor_train import TensorTrain


def fit_model(
    dataset: Dataset, schema: Schema, options: Options, publish: Callable[[FitResult], None] | None = None
) -> FitResult:
    """Choose what `options` leaves open, and fit one target.

    After each sweep, `publish` gets the result so far, so that an interrupted fit leaves a usable model.
    """
    plan = make_plan(dataset, schema, options)
    if options.intervals and dataset.n_rows < FEWEST_ROWS:
        raise ValueError(f"Intervals need at least {FEWEST_ROWS} rows, and n_samples={dataset.n_rows}.")
    choices: dict[str, Any] = {
        "features": plan.objective.shape,
        "ranks": plan.objective.ranks,
        "alpha": plan.objective.scaling.user_alpha(plan.objective.alpha),
    }
    quiet = replace(options, callback=None, verbose=False)
    second_fit = partial(_second_fit, dataset, schema, quiet, plan.learned)
    make_split = partial(CalibrationSplit.of, dataset, len(schema.fields), options.shuffle, second_fit)

    split = None
    level = _level_to_correct(plan, options)
    if level is not None:
        # A draft fit measures the shift beforehand, so that every sweep's model and record include it.
        split = make_split()
        draft = _run_plan(plan._replace(reported=None), schema, quiet, choices).model
        shift = split.quantile_shift(draft, level)
        split = split._replace(unseen=split.unseen + shift)
        plan = _with_shifted_intercept(plan, shift)
        choices["intercept shift"] = shift

    result = _run_plan(plan, schema, options, choices, publish)
    if is_auto(options.max_sweeps):
        warn_if_cut_short(result.history, plan.sweeps, options.tol)
    del plan  # Free its caches before those of a second fit are filled.
    if not options.intervals:
        return result
    if split is None:
        split = make_split()
    max_parameters = math.inf if options.max_parameters is None else options.max_parameters
    return result._replace(model=with_intervals(result.model, split, max_parameters / options.n_targets))


def _second_fit(
    dataset: Dataset, schema: Schema, options: Options, learned: Learned | None, rows: Chunk
) -> TTModel:
    """The model of the same settings on some `rows` of the dataset."""
    options = replace(options, init=None)  # A warm start has seen every row.
    subset = Dataset(local_rows(rows.X, rows.y, rows.weights), dataset.validation)
    return _run_plan(make_plan(subset, schema, options, learned), schema, options, {}).model


def _level_to_correct(plan: Plan, options: Options) -> float | None:
    """The loss's quantile level, if the fit must shift its intercept so that the level holds for new rows."""
    loss = get_loss(options.loss)
    is_automatic = plan.learned is not None and is_auto(options.alpha)
    can_shift = options.fit_intercept and loss.link == "identity" and plan.objective.n_rows >= FEWEST_ROWS
    is_median = loss.quantile_level == 0.5  # Overfitting moves a level towards the median, so this one stays.
    return loss.quantile_level if is_automatic and can_shift and not is_median else None


def _with_shifted_intercept(plan: Plan, shift: float) -> Plan:
    reported = plan.reported or plan.objective
    return plan._replace(reported=reported.with_intercept(reported.scaling.intercept + shift))


def _run_plan(
    plan: Plan,
    schema: Schema,
    options: Options,
    choices: dict[str, Any],
    publish: Callable[[FitResult], None] | None = None,
) -> FitResult:
    """Run the final fit of a plan."""
    reported = plan.reported or plan.objective
    history: list[Sweep] = []

    def result_at(train: TensorTrain) -> FitResult:
        return FitResult(replace(reported.model(train), schema=schema), tuple(history), choices)

    def after_sweep(train: TensorTrain, record: Sweep) -> object:
        if plan.reported is not None:
            record = _with_errors_of(plan.reported, train, record)
        history.append(record)
        result = result_at(train)
        if publish is not None:
            publish(result)
        return None if options.callback is None else options.callback(result.model, record)

    train, _ = fit(
        plan.objective,
        options.checked_solver(),
        init=plan.init,
        max_sweeps=plan.sweeps if is_auto(options.max_sweeps) else options.max_sweeps,
        tol=options.tol,
        shuffle=options.shuffle,
        rng=options.random_state,
        callback=after_sweep,
        verbose=options.verbose,
    )
    return result_at(train)


def _with_errors_of(objective: Objective, train: TensorTrain, record: Sweep) -> Sweep:
    """The record with the errors that `objective` gives the train."""
    mean_loss = objective.loss(train) / objective.total_weight
    record = record._replace(train_error=objective.user_error(mean_loss**0.5))
    validation_error = objective.validation_error(train)
    if validation_error is None:
        return record
    return record._replace(validation_error=objective.user_error(validation_error))
