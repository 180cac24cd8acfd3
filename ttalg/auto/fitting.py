"""The one call of an estimator: from the datasets of its targets to their models."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np

from ttalg._util.progress import progress
from ttalg._util.threads import serial_blas, with_serial_blas
from ttalg._util.types import Array
from ttalg.auto.given_features import prepare_given_features
from ttalg.auto.monitor import Monitor
from ttalg.auto.options import Options, is_auto
from ttalg.auto.pipeline import prepare_learned_features
from ttalg.auto.rows.groups import find_groups
from ttalg.auto.setup import FinalFit, Setup
from ttalg.auto.warm_start import check_columns
from ttalg.data.rows.base import Rows
from ttalg.data.rows.chunk import Chunk, sample
from ttalg.data.schema import Schema
from ttalg.gp.hyperprior import ROUNDING_LEVEL
from ttalg.intervals.calibration import with_intervals
from ttalg.intervals.calibration_split import MIN_ROWS, CalibrationSplit
from ttalg.model.tt_model import TTModel
from ttalg.regression.dataset import Dataset
from ttalg.regression.loop import Sweep, fit, warn_if_cut_short
from ttalg.regression.result import FitResult, Report
from ttalg.regression.scaling.loss import StandardizedLoss
from ttalg.regression.scaling.target import ADAPTATION_ROWS
from ttalg.train.tensor_train import TensorTrain

Publish: TypeAlias = Callable[[Sequence[FitResult], Report], None]


def fit_targets(datasets: Sequence[Dataset], schema: Schema, options: Options, publish: Publish) -> None:
    """Choose what `options` leaves open, and fit each target.

    `publish` gets the results of all targets: after each sweep of the last one, at the end, and on a
    KeyboardInterrupt if every target has some model by then.
    """
    options.check_init()
    n_rows = datasets[0].n_rows
    if options.intervals and n_rows < MIN_ROWS:
        raise ValueError(f"Intervals need at least {MIN_ROWS} rows, and n_samples={n_rows}.")
    has_one_stage = not any(map(is_auto, [options.features, options.rank, options.alpha, options.max_sweeps]))
    total_sweeps = options.max_sweeps * len(datasets) if has_one_stage and not options.intervals else None
    with progress(total_sweeps, options.verbose) as advance:
        run = _Run(Setup(schema, options, Monitor(len(datasets), advance)), datasets, publish)
        try:
            run.fit()
        except KeyboardInterrupt:
            run.publish_best_so_far()
            raise


class _Run:
    """The fit of all targets, with the latest result of each."""

    def __init__(self, setup: Setup, datasets: Sequence[Dataset], publish: Publish | None = None) -> None:
        self._setup = setup
        self._datasets = datasets
        self._publish = publish
        self._results: dict[int, FitResult] = {}
        self._splits: list[CalibrationSplit] = []

    def fit(self) -> list[TTModel]:
        """Run every stage, and return the models."""
        setup = self._setup
        for target, final in enumerate(with_serial_blas(self._final_fits())):
            if self._corrects_quantile:
                final = self._with_quantile_shift(target, final)
            with setup.monitor.stage("final", target) as outcome:
                result = _run_final_fit(setup, self._datasets[target], final, partial(self._update, target))
                outcome.validation_error = result.history[-1].validation_error
                outcome.choices["sweeps"] = len(result.history)
                outcome.choices["rank"] = max(result.model.weights.ranks, default=1)
                outcome.choices["parameters"] = result.model.n_parameters
            if is_auto(setup.options.max_sweeps) and not setup.options.is_inner and not _is_exact(result):
                warn_if_cut_short(result.history, final.max_sweeps, setup.options.tol)
            del final  # Its caches are freed before those of the next fit are filled.
        if setup.options.intervals and not setup.options.is_inner:
            self._add_intervals()
        self._publish_all()
        return [result.model for result in self._results.values()]

    def publish_best_so_far(self) -> None:
        """Publish the results, with the best model of the earlier stages for each target that has none."""
        for target in range(len(self._datasets)):
            model = None if target in self._results else self._setup.monitor.best_model(target)
            if model is not None:
                self._results[target] = FitResult(replace(model, schema=self._setup.schema), history=())
        self._publish_all()

    def _update(self, target: int, result: FitResult) -> None:
        self._results[target] = result
        self._publish_all()

    def _publish_all(self) -> None:
        n_targets = len(self._datasets)
        if self._publish is not None and len(self._results) == n_targets:
            self._publish([self._results[target] for target in range(n_targets)], self._setup.monitor.report)

    def _final_fits(self) -> Iterator[FinalFit]:
        setup = self._setup
        features = setup.options.feature_maps(setup.schema)
        for target in range(len(self._datasets)):
            init = setup.options.init_of(target)
            if isinstance(init, TTModel):
                check_columns(init, setup.schema)
        if features is not None:
            return prepare_given_features(setup, self._datasets, features)
        if isinstance(setup.options.init, TensorTrain):
            setup.options = replace(setup.options, init=self._model_with_weights(setup.options.init))
        return prepare_learned_features(setup, self._datasets)

    def _inner_fit(self, datasets: Sequence[Dataset], rank: object = None) -> list[TTModel]:
        """The models of a fit within a stage of this one. It has no warm start, which has seen every row."""
        setup = self._setup
        options = replace(setup.options, init=None, callback=None, is_inner=True)
        if rank is not None:
            options = replace(options, rank=rank)
        return _Run(Setup(setup.schema, options, setup.monitor.nested()), datasets).fit()

    def _model_with_weights(self, weights: TensorTrain) -> TTModel:
        """A bare train has no feature maps. Repeat the fit that produced it, so that the maps match."""
        options = self._setup.options
        other_rank = max(weights.ranks, default=1) if is_auto(options.rank) else "auto"
        with self._setup.monitor.stage("feature maps of init"):
            for rank in (options.rank, other_rank):
                model = self._inner_fit(self._datasets, rank=rank)[0]
                if model.weights.shape == weights.shape:
                    return replace(model, weights=weights.astype(np.promote_types(weights.dtype, float)))
        raise ValueError(
            f"init must have the features' shape {model.weights.shape}; it has {weights.shape}. To go on "
            "from a fit with other settings or rows, pass its model_, which brings its features."
        )

    # Calibration, by a second fit that chooses everything anew without the calibration rows.

    @property
    def _corrects_quantile(self) -> bool:
        """Whether the fit shifts its intercept, so that the loss's quantile level holds for new rows."""
        options = self._setup.options
        loss = self._setup.loss
        # Overfitting moves a level towards the median, so the median needs no correction.
        has_level = loss.quantile_level not in (None, 1 / 2) and loss.link == "identity"
        is_default = is_auto(options.features) and is_auto(options.alpha) and options.fit_intercept
        return has_level and is_default and not options.is_inner and self._datasets[0].n_rows >= MIN_ROWS

    def _calibration_split(self, target: int) -> CalibrationSplit:
        if not self._splits:
            with self._setup.monitor.stage("calibration") as outcome:
                shuffle = self._setup.options.shuffle
                self._splits = CalibrationSplit.of(self._datasets, shuffle, find_groups, self._inner_fit)
                outcome.choices["rows"] = int(self._splits[0].is_held_out.sum())
        return self._splits[target]

    def _with_quantile_shift(self, target: int, final: FinalFit) -> FinalFit:
        """A draft fit measures the shift beforehand, so that every sweep's model and record include it."""
        setup = self._setup
        split = self._calibration_split(target)
        assert setup.loss.quantile_level is not None
        with setup.monitor.stage("quantile", target) as outcome:
            draft = _run_final_fit(setup, self._datasets[target], final, None).model
            shift = split.quantile_shift(draft, setup.loss.quantile_level)
            outcome.choices["intercept shift"] = shift
        self._splits[target] = split._replace(held_out_predictions=split.held_out_predictions + shift)

        def finish(model: TTModel) -> TTModel:
            model = model if final.finish is None else final.finish(model)
            return replace(model, intercept=model.intercept + shift)

        return final._replace(finish=finish)

    def _add_intervals(self) -> None:
        options = self._setup.options
        max_parameters = (
            math.inf if options.max_parameters is None else options.max_parameters / options.n_targets
        )
        for target, result in self._results.items():
            split = self._calibration_split(target)
            with self._setup.monitor.stage("intervals", target) as outcome, serial_blas():
                model = with_intervals(result.model, split, max_parameters)
                assert model.intervals is not None
                outcome.choices["scale terms"] = len(model.intervals.terms)
            self._results[target] = result._replace(model=model)


def _run_final_fit(
    setup: Setup, dataset: Dataset, final: FinalFit, on_sweep: Callable[[FitResult], None] | None
) -> FitResult:
    """Run the user's solver. Without `on_sweep`, the fit is a draft that the user's callback does not see."""
    options = setup.options
    loss = StandardizedLoss(setup.loss, final.objective.scaling)
    results: list[FitResult] = []

    def after_sweep(train: TensorTrain, record: Sweep) -> object:
        model = final.objective.model(train)
        if final.finish is not None:
            model = final.finish(model)
            validation_error = None if dataset.validation is None else _error(model, loss, dataset.validation)
            record = record._replace(
                train_error=_error(model, loss, dataset.rows),
                validation_error=validation_error,
                ranks=model.weights.ranks,
            )
        history = (*results[0].history, record) if results else (record,)
        results[:] = [FitResult(replace(model, schema=setup.schema), history)]
        setup.monitor.step(f"train error {record.train_error:.4g}")
        if on_sweep is None:
            return None
        on_sweep(results[0])
        return None if options.callback is None else options.callback(results[0].model, record)

    fit(
        final.objective,
        options.checked_solver(),
        init=final.start,
        max_sweeps=final.max_sweeps if is_auto(options.max_sweeps) else options.max_sweeps,
        tol=options.tol,
        shuffle=options.shuffle,
        rng=options.random_state,
        callback=after_sweep,
    )
    return results[0]


def _is_exact(result: FitResult) -> bool:
    """Whether the errors are at the rounding level of the intercept, as they are for a constant target."""
    return result.history[-1].train_error <= ROUNDING_LEVEL * abs(result.model.intercept)


def _error(model: TTModel, loss: StandardizedLoss, rows: Rows[Chunk]) -> float:
    """The error of a model of encoded rows, as the history reports it."""
    if loss.loss.is_adaptive:
        some = sample(rows, ADAPTATION_ROWS)
        loss = loss.adapted(some.y, loss.values_of(model.decision_function(some.X)), some.sqrt_weights() ** 2)
    total, total_weight = rows.sum(_chunk_error, model, loss)
    return loss.user_error(max(total, 0) / total_weight)


def _chunk_error(chunk: Chunk, model: TTModel, loss: StandardizedLoss) -> tuple[float, float]:
    chunk = chunk.take(chunk.sqrt_weights() > 0)
    weights: Array = chunk.sqrt_weights() ** 2
    with np.errstate(over="ignore"):
        errors = loss.error(chunk.y, loss.values_of(model.decision_function(chunk.X)))
    return float(weights @ errors), float(weights.sum())
