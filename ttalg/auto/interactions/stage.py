"""The kernel stage of a default fit: one kernel for some targets, learned in the way that suits the loss."""

from collections.abc import Mapping, Sequence

from ttalg._util.types import Array
from ttalg.auto.additive.stage import AdditiveStage
from ttalg.auto.interactions.fit import InteractionFit, SharedKernel
from ttalg.auto.interactions.kernel import LearnedKernel, learn_kernel
from ttalg.auto.interactions.robust import OutlierDiscount, PseudoTarget, pseudo_observations, winsorized
from ttalg.auto.maps import is_learned
from ttalg.auto.rows.table import Table, representatives
from ttalg.auto.setup import Setup
from ttalg.gp.likelihoods.laplace import Target

_PILOT_ROUNDS = 2  # The first pilot has features from a winsorized target, so a second one follows.


def run_kernel_stage(
    setup: Setup, table: Table, additive: AdditiveStage, indices: Sequence[int]
) -> SharedKernel:
    """Learn the kernel of the targets with these `indices`, as a stage of the report."""
    with setup.monitor.stage("kernel", indices[0] if len(indices) == 1 else None) as outcome:
        has_likelihood = setup.loss.is_quadratic or setup.loss.link != "identity"
        learn = _from_targets if has_likelihood else _from_pseudo_observations
        shared = learn(setup, table, additive, indices)
        sizes = [each.coefficients.shape[1] for each in shared.kernel.features if is_learned(each)]
        outcome.choices |= {"rows": shared.kernel.n_rows, "columns": len(sizes), "functions": sum(sizes)}
        if table.has_groups:
            outcome.choices["groups"] = int(table.groups.max()) + 1
        if table.rows.weights is not None:
            outcome.choices["precision exponent"] = additive.precision_exponent
    return shared


def _from_targets(
    setup: Setup, table: Table, additive: AdditiveStage, indices: Sequence[int]
) -> SharedKernel:
    """Under a quadratic loss or a link, the kernel is learned from the targets as they are."""
    kernel = _learn(setup, table, additive, [table.target(index) for index in representatives(indices)])

    def alpha_factor(index: int) -> float:
        y = table.target(index)
        if setup.loss.is_quadratic or y.min() == y.max():
            return additive.losses[index].scaling.loss_factor
        return Target.of(setup.loss, y, kernel.precisions, setup.options.fit_intercept).alpha_factor

    return SharedKernel(kernel, {index: alpha_factor(index) for index in indices}, discounts={})


def _from_pseudo_observations(
    setup: Setup, table: Table, additive: AdditiveStage, indices: Sequence[int]
) -> SharedKernel:
    """Under any other loss, it is learned in rounds with pilot fits between them. See `robust`."""
    rows = {index: table.draw(table.datasets[index].rows) for index in indices}

    def learn(targets: Mapping[int, PseudoTarget], discounts: Mapping[int, OutlierDiscount]) -> SharedKernel:
        kernel = _learn(setup, table, additive, [targets[index].y for index in representatives(indices)])
        return SharedKernel(kernel, {index: targets[index].alpha_factor for index in indices}, discounts)

    shared = learn({index: winsorized(rows[index], setup.loss) for index in indices}, discounts={})
    for _ in range(_PILOT_ROUNDS):
        targets = {}
        discounts = {}
        for index in indices:
            pilot = InteractionFit(setup, table, shared, index, additive.validation(index)).pilot()
            targets[index] = pseudo_observations(rows[index], setup.loss, pilot.scores)
            if setup.loss.discounts_outliers:
                discounts[index] = OutlierDiscount.of(pilot.model, rows[index])
        shared = learn(targets, discounts)
    return shared


def _learn(setup: Setup, table: Table, additive: AdditiveStage, targets: Sequence[Array]) -> LearnedKernel:
    weights = table.rows.sqrt_weights() ** 2
    precisions = (weights / weights.max()) ** additive.precision_exponent
    has_intercept = setup.options.fit_intercept
    return learn_kernel(table, targets, setup.loss, precisions, has_intercept, setup.rng, setup.monitor.step)
