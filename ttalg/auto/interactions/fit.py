"""`InteractionFit`: one target's train on the learned features, from the proposed alpha to all rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from ttalg._util.types import Array
from ttalg.auto.interactions.alpha import Candidate, check_alpha
from ttalg.auto.interactions.growth import Grower, is_far_above, rank_limit, truncated
from ttalg.auto.interactions.kernel import LearnedKernel, min_alpha
from ttalg.auto.interactions.posterior import ExactPosterior, KernelMatrix, with_best_intercept
from ttalg.auto.interactions.robust import OutlierDiscount
from ttalg.auto.options import is_auto
from ttalg.auto.rows.table import Table
from ttalg.auto.rows.validation import MAX_EXACT_ROWS, Validation
from ttalg.auto.setup import Setup
from ttalg.auto.trials import LOW_RANK, Trial, features_of, with_features, with_ranks
from ttalg.auto.warm_start import carried_over
from ttalg.data.rows.chunk import sample
from ttalg.features import FeatureMap
from ttalg.model.tt_model import TTModel
from ttalg.regression.dataset import Dataset
from ttalg.regression.objective import Objective
from ttalg.train.tensor_train import TensorTrain

_MAX_FIRST_RANK = 2 * LOW_RANK  # Of the first trial, where the exact posterior is only its start.
_START_ROWS = 1000  # The rows of such a posterior. More would cost more than the sweeps that they save.

AnyCandidate: TypeAlias = Candidate[ExactPosterior] | Candidate[Trial]


@dataclass
class SharedKernel:
    """A learned kernel, with what each target needs to use it.

    Attributes
    ----------
    kernel : LearnedKernel
    alpha_factors : mapping
        For each target that shares it, alpha under its loss divided by the kernel's alpha.
    discounts : mapping
        The `OutlierDiscount` of each such target, if the loss has them.
    matrix : KernelMatrix or None
        Of the rows of the exact posterior. The first target computes it.
    """

    kernel: LearnedKernel
    alpha_factors: Mapping[int, float]
    discounts: Mapping[int, OutlierDiscount]
    matrix: KernelMatrix | None = None


class Pilot(NamedTuple):
    """A quick `model`, and its `scores` on the table's rows. In a short table, those are leave-one-out."""

    model: TTModel
    scores: Array


class InteractionFit:
    """The choices for one target's train.

    A short table is judged by the leave-one-out values of the exact posterior, and a longer one by the values
    of trials on its held-out rows.

    Attributes
    ----------
    given : Objective
        The user's objective on the learned features.
    whole : Objective
        The Gaussian process's objective on all rows.
    """

    def __init__(
        self, setup: Setup, table: Table, shared: SharedKernel, target: int, validation: Validation
    ) -> None:
        self._setup = setup
        self._table = table
        self._validation = validation
        self._is_exact = table.split.is_leave_one_out
        self._high_cardinality = shared.kernel.high_cardinality
        self._grower = Grower(setup.runner, self._high_cardinality)

        self.given = setup.objective(table.datasets[target], shared.kernel.features)
        whole = shared.kernel.objective(self.given, shared.alpha_factors[target])
        if shared.discounts:
            whole = whole.with_rows(whole.dataset.rows.map(shared.discounts[target].apply))
        self.whole = with_best_intercept(whole) if setup.options.fit_intercept else whole

        training_rows = table.split.training_rows(table.draw(self.whole.dataset.rows)).as_rows()
        self._training = replace(self.whole, dataset=Dataset(training_rows))
        self._exact_rows = sample(training_rows, MAX_EXACT_ROWS if self._is_exact else _START_ROWS)
        if shared.matrix is None:
            shared.matrix = KernelMatrix(self._training, self._exact_rows.X, shared.kernel.high_cardinality)
        self._matrix = shared.matrix

    def pilot(self) -> Pilot:
        """A fit at a low rank and at the proposed alpha."""
        posterior = self._posterior(self._training.alpha)
        _, trial = self._first_trials(self._training, posterior, _MAX_FIRST_RANK)
        model = trial.model()
        if self._is_exact:
            return Pilot(model, self._leave_one_out_scores(posterior))
        return Pilot(model, model.decision_function(self._table.rows.X))

    def choose_alpha(self) -> AnyCandidate:
        """The exact posterior of a short table, or else a trial of low rank, at the chosen alpha."""
        options = self._setup.options
        alpha = self._training.alpha
        lowest = min_alpha(self._training)
        if self._is_exact:
            exact = self._exact_candidate(alpha, None)
            if not is_auto(options.alpha):
                return exact
            return check_alpha(exact, self._exact_candidate, self._validation, lowest)

        rank = _MAX_FIRST_RANK if is_auto(options.rank) else min(options.rank, _MAX_FIRST_RANK)
        start, settled = self._first_trials(self._training, self._posterior(alpha), rank)
        proposed = Candidate(alpha, settled, self._validation.values_of(settled.model()))

        def fit_at(alpha: float, nearest: Candidate[Trial]) -> Candidate[Trial]:
            # The proposed alpha and its neighbours get the same start, so that all have had as many sweeps.
            origin = start if nearest is proposed else nearest.fit
            trial = self._grower.sweep(replace(origin.objective, alpha=alpha), origin.train)
            return Candidate(alpha, trial, self._validation.values_of(trial.model()))

        return check_alpha(proposed, fit_at, self._validation, lowest) if is_auto(options.alpha) else proposed

    def choose_rank(self, candidate: AnyCandidate) -> Trial:
        """The trial at the user's rank, or else at the rank past which the fit hardly improves."""
        rank = self._setup.options.rank
        self._grower = Grower(self._setup.runner, self._high_cardinality)  # No feature map is reused.
        fit = candidate.fit
        if isinstance(fit, Trial):
            return (
                self._grow(fit)
                if is_auto(rank)
                else self._grower.improve(with_ranks(fit.objective, rank), fit.train)
            )

        objective = replace(self._training, alpha=candidate.alpha)
        if not is_auto(rank):
            return self._grower.improve(with_ranks(objective, rank), self._mean(objective, fit, rank))
        if self._grower.high_cardinality:  # The mean lacks the directions of such columns.
            _, first = self._first_trials(objective, fit, _MAX_FIRST_RANK)
            return self._grow(first)
        mean = self._matrix.train(fit.dual, rank_limit(objective), self._setup.rng)
        trial = Trial.of(with_ranks(objective, mean.ranks), mean)
        if trial.value <= fit.value + trial.tolerance:  # The rounded mean is the optimum already.
            return trial
        mean = truncated(trial, rank_limit(objective))
        narrow, mean = self._grower.narrowed(with_ranks(objective, mean.ranks), mean, is_optimum=True)
        return self._grower.improve(narrow, mean)

    def continue_from(self, model: TTModel, reused_maps: dict[int, FeatureMap], alpha: float) -> Trial:
        """An earlier model on these rows. It keeps its ranks, unless a column needs a new feature map."""
        rank = self._setup.options.rank
        features = [reused_maps.get(n, feature) for n, feature in enumerate(features_of(self._training))]
        unfitted = {n: levels for n, levels in self._high_cardinality.items() if n not in reused_maps}
        self._grower = self._grower._replace(high_cardinality=unfitted)
        objective = with_features(replace(self._training, alpha=alpha), features)
        start = carried_over(model, self._setup.schema, objective, self._table.rows.X)

        grows = is_auto(rank) and len(reused_maps) < len(features)
        if is_auto(rank):
            rank = max((*start.ranks, LOW_RANK)) if grows else start.ranks
        objective = with_ranks(objective, rank)
        if any(own > bound for own, bound in zip(start.ranks, objective.ranks)):
            start = start.round(max_rank=objective.ranks)
        trial = self._grower.improve(objective, start)
        return self._grow(trial) if grows else trial

    def has_outgrown(self, continued: Trial, candidate: AnyCandidate) -> bool:
        """Whether the rows clearly need columns, functions or ranks that an earlier model lacks.

        On a short table, the `continued` trial has the advantage of being scored on its own rows.
        """
        options = self._setup.options
        if not options.allows_blend or options.budget is not None:  # The user has set the model's size.
            return False
        values = self._validation.values_of(continued.model())
        return self._validation.is_clearly_better(candidate.values, values)

    def values(self, candidate: AnyCandidate, trial: Trial) -> Array:
        """The out-of-sample values of a trial that came from this candidate."""
        return candidate.values if self._is_exact else self._validation.values_of(trial.model())

    def on_all_rows(self, trial: Trial) -> Trial:
        """The trial on the whole table, whose other rows may need functions that the training rows do not."""
        objective = replace(trial.objective, dataset=self.whole.dataset)
        if self._table.split.is_held_out is None and self._table.subsample.is_whole:
            return replace(trial, objective=objective)
        result = self._grower.sweep(with_features(objective, features_of(objective)), trial.train)
        if is_far_above(result, trial):
            _, result = self._grower.settle(result)
        return result

    def _exact_candidate(
        self, alpha: float, nearest: Candidate[ExactPosterior] | None
    ) -> Candidate[ExactPosterior]:
        posterior = self._posterior(alpha, None if nearest is None else nearest.fit)
        values = self._validation.loss.values_of(self._leave_one_out_scores(posterior))
        return Candidate(alpha, posterior, values)

    def _posterior(self, alpha: float, previous: ExactPosterior | None = None) -> ExactPosterior:
        return ExactPosterior(replace(self._training, alpha=alpha), self._matrix, self._exact_rows, previous)

    def _leave_one_out_scores(self, posterior: ExactPosterior) -> Array:
        scaling = self._training.scaling
        return scaling.intercept + scaling.scale * posterior.leave_one_out(self._table.split.groups)

    def _mean(self, objective: Objective, posterior: ExactPosterior, max_rank: int) -> TensorTrain:
        mean = self._matrix.train(posterior.dual, max_rank, self._setup.rng)
        return truncated(Trial.of(objective, mean), max_rank)

    def _first_trials(
        self, objective: Objective, posterior: ExactPosterior, max_rank: int
    ) -> tuple[Trial, Trial]:
        """The last two trials of `Grower.settle`, from the posterior mean at a low rank."""
        max_rank = min(max_rank, rank_limit(objective))
        mean = self._mean(objective, posterior, max_rank)
        rank = min(max((*mean.ranks, LOW_RANK)), max_rank)
        return self._grower.settle(self._grower.sweep(with_ranks(objective, rank), mean))

    def _grow(self, first: Trial) -> Trial:
        return self._grower.grow(first, None if self._is_exact else self._validation)
