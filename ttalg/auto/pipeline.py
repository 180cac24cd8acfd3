"""The stages of a fit with learned features, up to the final fit.

Many targets may share the kernel stage. The others run for each target::

    additive   fit an additive model under the user's loss
    kernel     maximize the Gaussian process's marginal likelihood, which gives the feature maps and alpha
    alpha      keep that alpha, unless out-of-sample errors clearly favour another
    rank       start from the posterior mean, and raise the rank while the fit improves
    blend      weigh the train against the additive model, by out-of-sample errors
    prune      remove the ranks, basis functions, knots and columns that do nothing
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ttalg._util.types import Array
from ttalg.auto.additive.blend import Blend, without_additive_part
from ttalg.auto.additive.stage import AdditiveStage
from ttalg.auto.interactions.fit import AnyCandidate, InteractionFit, SharedKernel
from ttalg.auto.interactions.growth import MAX_SETTLING_SWEEPS
from ttalg.auto.interactions.sharing import Probes, is_probed, relative_loss, shares_kernel
from ttalg.auto.interactions.stage import run_kernel_stage
from ttalg.auto.maps import CONSTANT, is_learned
from ttalg.auto.options import is_auto
from ttalg.auto.pruning.prune import least_parameters, prune, prune_to
from ttalg.auto.rows.table import Table
from ttalg.auto.rows.validation import Validation
from ttalg.auto.setup import MAX_SWEEPS, FinalFit, Setup
from ttalg.auto.trials import Trial, features_of, n_parameters, with_features, with_ranks
from ttalg.auto.warm_start import reusable_maps
from ttalg.model.tt_model import TTModel
from ttalg.regression.dataset import Dataset
from ttalg.train.tensor_train import TensorTrain

_MIN_BLEND_WEIGHT = 0.1  # A model with less weight is not worth its size.


class _Mixture(NamedTuple):
    """The train's `weight`, and the `additive` model unless that weight is 1."""

    weight: float = 1.0
    additive: TTModel | None = None


class _Start(NamedTuple):
    """A target's kernel, and the `candidate` at the alpha that was chosen for it."""

    shared: SharedKernel
    interactions: InteractionFit
    candidate: AnyCandidate


def prepare_learned_features(setup: Setup, datasets: Sequence[Dataset]) -> Iterator[FinalFit]:
    """Yield the final fit of each target."""
    setup.options.check_budget(least_parameters(len(setup.schema.fields)))
    table = Table(datasets, setup.schema, setup.loss, setup.split_seed())
    additive = AdditiveStage(setup, table)
    for target in range(len(datasets)):
        additive.run(target)
    targets = range(len(datasets))
    shared = None
    if shares_kernel(len(targets), setup.loss):
        shared = run_kernel_stage(setup, table, additive, targets)
    probes = Probes()
    for target in targets:
        start = _choose_kernel(setup, table, additive, shared, probes, target)
        additive.reweight(target, start.shared.kernel.row_noise)
        yield _run_target_stages(setup, table, additive, start, target)


def _choose_kernel(
    setup: Setup,
    table: Table,
    additive: AdditiveStage,
    shared: SharedKernel | None,
    probes: Probes,
    target: int,
) -> _Start:
    """The start under the `shared` kernel, unless there is none, or a probe finds the target's own better."""
    validation = additive.validation(target)

    def with_own_kernel() -> _Start:
        own = run_kernel_stage(setup, table, additive, [target])
        return _run_alpha_stage(setup, table, own, validation, target)

    if shared is None:
        return with_own_kernel()
    start = _run_alpha_stage(setup, table, shared, validation, target)
    shared_loss = relative_loss(validation, start.candidate.values)
    if not is_probed(setup.loss) or probes.vouch_for(shared_loss):
        return start
    rival = with_own_kernel()
    own_loss = relative_loss(validation, rival.candidate.values)
    probes.record(shared_loss, own_loss)
    return rival if own_loss < shared_loss else start


def _run_alpha_stage(
    setup: Setup, table: Table, shared: SharedKernel, validation: Validation, target: int
) -> _Start:
    with setup.monitor.stage("alpha", target) as outcome:
        interactions = InteractionFit(setup, table, shared, target, validation)
        candidate = interactions.choose_alpha()
        scaling = interactions.whole.scaling
        outcome.validation_error = validation.error(candidate.values)
        outcome.choices["proposed"] = scaling.user_alpha(interactions.whole.alpha)
        outcome.choices["chosen"] = scaling.user_alpha(candidate.alpha)
    return _Start(shared, interactions, candidate)


def _run_target_stages(
    setup: Setup, table: Table, additive: AdditiveStage, start: _Start, target: int
) -> FinalFit:
    options = setup.options
    monitor = setup.monitor
    validation = additive.validation(target)
    _, interactions, candidate = start

    with monitor.stage("rank", target) as outcome:
        init = options.init_of(target)
        reused_maps = {}
        if isinstance(init, TTModel):
            init = without_additive_part(init) if options.allows_blend else init
            reused_maps = reusable_maps(init, setup.schema, table.rows.X)
            trial = interactions.continue_from(init, reused_maps, candidate.alpha)
            if interactions.has_outgrown(trial, candidate):
                outcome.choices["warm start"] = "dropped"
                reused_maps = {}
                trial = interactions.choose_rank(candidate)
        else:
            trial = interactions.choose_rank(candidate)
        values = interactions.values(candidate, trial)
        outcome.validation_error = validation.error(values)
        outcome.choices["rank"] = max(trial.train.ranks, default=1)
        if options.budget is None:
            monitor.offer(target, outcome.validation_error, trial.model)

    mixture = _Mixture()
    if options.allows_blend:
        with monitor.stage("blend", target) as outcome:
            weight = interaction_weight(table, validation, additive.values[target], values)
            mixture = _mixture(weight, additive, target, options.budget)
            blended = (1 - mixture.weight) * additive.values[target] + mixture.weight * values
            outcome.validation_error = validation.error(blended)
            outcome.choices["interaction weight"] = mixture.weight

    with monitor.stage("prune", target) as outcome:
        has_new_maps = len(reused_maps) < len(table.domains)
        trial = _pruned(setup, interactions, trial, mixture.weight, has_new_maps)
        outcome.choices["rank"] = max(trial.train.ranks, default=1)
        outcome.choices["columns"] = sum(map(is_learned, features_of(trial.objective)))
        outcome.choices["parameters"] = n_parameters(trial.objective)
    return _final_fit(setup, table, interactions, trial, mixture, target)


def interaction_weight(table: Table, validation: Validation, additive_values: Array, values: Array) -> float:
    """The train's weight in its average with the additive model."""
    weight = validation.blend_weight(additive_values, values)
    if not table.subsample.has_given_groups and not table.split.has_given_rows:
        # New rows may belong to the detected groups, which the train predicts better than validation shows.
        # Up to twice the best weight, the blend is still no worse on new groups than the additive model.
        groups = table.split.groups
        weight *= 1 + float(np.mean(np.bincount(groups)[groups] > 1))
    if weight > 1 - _MIN_BLEND_WEIGHT:
        return 1.0
    return 0.0 if weight < _MIN_BLEND_WEIGHT else weight


def _mixture(weight: float, additive: AdditiveStage, target: int, budget: int | None) -> _Mixture:
    """The mixture with this weight. A budget goes whole to the better model."""
    if budget is not None:
        weight = float(round(weight))
    if weight == 1:
        return _Mixture()
    model = additive.model(target)
    return _Mixture() if budget is not None and model.n_parameters > budget else _Mixture(weight, model)


def _pruned(
    setup: Setup, interactions: InteractionFit, trial: Trial, weight: float, has_new_maps: bool
) -> Trial:
    """The trial on all rows, at its final size."""
    options = setup.options
    if weight == 0:
        constants = with_features(interactions.whole, [CONSTANT] * trial.train.ndim)
        return Trial.of(with_ranks(constants, 1), TensorTrain.zeros(constants.shape))
    trial = interactions.on_all_rows(trial)
    if options.budget is not None:
        return prune_to(trial, options.budget, setup.runner)
    if is_auto(options.rank) and has_new_maps:
        # The blend scales the train's changes.
        return prune(trial, trial.tolerance / weight**2, setup.runner)
    return trial


def _final_fit(
    setup: Setup, table: Table, interactions: InteractionFit, trial: Trial, mixture: _Mixture, target: int
) -> FinalFit:
    """The feature maps and the ranks are settled. The final fit has the user's solver, penalty and alpha."""
    options = setup.options
    given = interactions.given
    objective = replace(trial.objective, penalty=given.penalty, alpha_is_free=given.alpha_is_free)
    if objective.dataset is not given.dataset:  # An unknown value gets the mean under the user's weights.
        objective = replace(objective, columns=with_features(given, features_of(objective)).columns)
    objective = setup.within_budget(objective)
    start: TensorTrain | None = trial.train
    max_sweeps = MAX_SWEEPS
    if not given.alpha_is_free:
        objective = replace(objective, dataset=given.dataset, alpha=given.alpha, inner_tol=given.inner_tol)
    elif not options.has_ridge_penalty:
        objective, start = setup.search(objective, table.subsample, [objective.rank], start, target)
    elif is_auto(options.rank) and options.budget is None and options.init is None:
        max_sweeps = 1  # Pruning has just refitted this very objective.
    else:
        max_sweeps = MAX_SETTLING_SWEEPS

    final = FinalFit(setup.with_groups(objective, table.subsample), start, max_sweeps)
    if mixture.additive is not None:
        return final._replace(finish=Blend(mixture.additive, mixture.weight, objective.model(trial.train)))
    has_other_weights = objective.dataset is not given.dataset
    return final._replace(finish=lambda model: model) if has_other_weights else final
