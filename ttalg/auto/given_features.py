"""The choices for the user's own feature maps: the rank and alpha, by held-out error."""

from collections.abc import Iterator, Sequence

from ttalg.auto.options import is_auto
from ttalg.auto.rows.subsample import Subsample
from ttalg.auto.search import unit_alpha
from ttalg.auto.setup import MAX_SWEEPS, FinalFit, Setup
from ttalg.auto.trials import affordable_size, highest_rank, ladder, with_ranks
from ttalg.auto.warm_start import carried_over
from ttalg.features import FeatureMap
from ttalg.model.tt_model import TTModel
from ttalg.regression.dataset import Dataset
from ttalg.regression.objective import Objective
from ttalg.train.tensor_train import TensorTrain


def prepare_given_features(
    setup: Setup, datasets: Sequence[Dataset], features: Sequence[FeatureMap]
) -> Iterator[FinalFit]:
    """Yield the final fit of each target."""
    subsample = Subsample(datasets[0], setup.schema)
    for target, dataset in enumerate(datasets):
        objective = setup.objective(dataset, features)
        if objective.alpha_is_free:
            objective.alpha = unit_alpha(objective)

        init = setup.options.init_of(target)
        if isinstance(init, TTModel):
            init = carried_over(init, setup.schema, objective, subsample.rows.X)
        elif init is not None:
            init = objective.scaling.standard_weights(init)
        ranks = _candidate_ranks(setup, objective, init, min(dataset.n_rows, subsample.size))
        objective, start = setup.search(objective, subsample, ranks, None, target)
        yield FinalFit(setup.with_groups(objective, subsample), start if init is None else init, MAX_SWEEPS)


def _candidate_ranks(setup: Setup, objective: Objective, init: TensorTrain | None, n_rows: int) -> list[int]:
    """The ascending ranks to search. A solver that adapts ranks gets only an upper bound."""
    if not is_auto(setup.options.rank):
        ranks = [objective.rank]
    elif init is not None and not setup.solver.adapts_rank:
        ranks = [max(init.ranks, default=1)]
    else:
        # The user's feature maps cannot be narrowed to make room for the rank, so the train may be larger.
        ranks = ladder(2, highest_rank(objective.shape, 2 * affordable_size(n_rows)))
    ranks = sorted({setup.within_budget(with_ranks(objective, rank)).rank for rank in ranks})
    return ranks[-1:] if setup.solver.adapts_rank else ranks
