"""`Setup`, the checked settings of one fit, and `FinalFit`, the result of all choices for one target."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ttalg._util.seeds import as_generator
from ttalg.auto.monitor import Monitor
from ttalg.auto.options import Options, is_auto
from ttalg.auto.rows.subsample import Subsample
from ttalg.auto.rows.validation import MAX_HELD_OUT
from ttalg.auto.search import search_on_validation_rows
from ttalg.auto.trials import Runner, n_parameters, with_ranks
from ttalg.data.schema import Schema
from ttalg.features import FeatureMap
from ttalg.losses import get_loss
from ttalg.model.tt_model import TTModel
from ttalg.regression.dataset import Dataset
from ttalg.regression.loop import hold_out_fraction, solver_chooses_alpha
from ttalg.regression.objective import Objective
from ttalg.regression.registry import get_solver
from ttalg.regression.sweep.device import as_device
from ttalg.train.tensor_train import TensorTrain

MAX_SWEEPS = 50
"""The automatic limit on the sweeps of a final fit whose start may be far from the optimum."""


class FinalFit(NamedTuple):
    """An objective with every choice made.

    Attributes
    ----------
    objective : Objective
    start : TensorTrain or None
        In standard units.
    max_sweeps : int
        The limit if the user sets none.
    finish : callable or None
        Turns a model of the objective into the user's. If it is given, the history's errors are measured
        anew, on that model and with the user's weights.
    """

    objective: Objective
    start: TensorTrain | None
    max_sweeps: int
    finish: Callable[[TTModel], TTModel] | None = None


class Setup:
    """The settings of one fit, resolved to objects, and the steps that fits with any features share."""

    def __init__(self, schema: Schema, options: Options, monitor: Monitor) -> None:
        self.schema = schema
        self.options = options
        self.monitor = monitor
        self.loss = get_loss(options.loss)
        self.solver = options.checked_solver()
        self.device = as_device(options.device)
        # Without a `random_state`, the choices use a fixed seed, so that they repeat.
        self.rng = as_generator(0 if options.random_state is None else options.random_state)
        self.runner = Runner(self.rng, monitor.step)

    def split_seed(self) -> float | None:
        """The seed of a new validation split."""
        return self.rng.random() if self.options.shuffle else None

    def objective(self, dataset: Dataset, features: Sequence[FeatureMap]) -> Objective:
        """The user's objective with these feature maps. A rank or an alpha that is left open is 1 for now."""
        options = self.options
        objective = Objective.build(
            dataset,
            features,
            1 if is_auto(options.rank) else options.rank,
            1.0 if is_auto(options.alpha) else options.alpha,
            penalty=options.penalty,
            loss=self.loss,
            fit_intercept=options.fit_intercept,
            device=self.device,
        )
        objective.alpha_is_free = is_auto(options.alpha)
        return objective

    def within_budget(self, objective: Objective) -> Objective:
        """The objective with its rank lowered until the solver cannot exceed `max_parameters`."""
        budget = self.options.budget
        reachable_ranks = objective.rank if self.solver.adapts_rank else objective.ranks
        if budget is None or n_parameters(objective, reachable_ranks) <= budget:
            return objective
        self.options.check_budget(n_parameters(objective, 1))
        ranks = range(objective.rank, 0, -1)
        return with_ranks(objective, next(rank for rank in ranks if n_parameters(objective, rank) <= budget))

    def search(
        self,
        objective: Objective,
        subsample: Subsample,
        ranks: Sequence[int],
        start: TensorTrain | None,
        target: int,
    ) -> tuple[Objective, TensorTrain | None]:
        """The objective at the rank and the free alpha that held-out rows choose, and a start for it."""
        if ranks[0] != objective.rank:
            objective = with_ranks(objective, ranks[0])
        searches_alpha = objective.alpha_is_free and not solver_chooses_alpha(objective, self.solver)
        if len(ranks) == 1 and not searches_alpha:
            return objective, start
        dataset: Dataset | None = subsample.of_dataset(objective.dataset)
        if dataset is not None and dataset.validation is None:
            dataset = dataset.split(MAX_HELD_OUT, self.split_seed())
        if dataset is None:  # There are too few rows to hold any out.
            return objective, start

        with self.monitor.stage("search", target) as outcome:
            solver = self.solver if self.solver.adapts_rank else get_solver("als")
            best = search_on_validation_rows(
                replace(objective, dataset=dataset), solver, ranks, start, self.runner
            )
            assert best.error is not None
            outcome.validation_error = objective.user_error(best.error)
            outcome.choices["rank"] = best.objective.rank
            outcome.choices["alpha"] = objective.scaling.user_alpha(best.objective.alpha)
        return replace(objective, rank=best.objective.rank, alpha=best.objective.alpha), best.train

    def with_groups(self, objective: Objective, subsample: Subsample) -> Objective:
        """The objective with the groups of its rows, if the solver will hold out some of them."""
        if hold_out_fraction(objective, self.solver) == 0:
            return objective
        return replace(objective, dataset=replace(objective.dataset, groups=subsample.table_groups))
