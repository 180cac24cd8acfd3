"""Pruning: cut, refit, and verify the result."""

from ttalg.auto.maps import CONSTANT
from ttalg.auto.pruning.cuts import Cuts
from ttalg.auto.trials import Runner, Trial, n_parameters
from ttalg.model.summary import count_numbers

_MAX_ATTEMPTS = 3
_RECOVERY = 2  # The sweep after a cut wins back about half of what the cut lost.
_MIN_SAVING = 0.2  # A cut that saves a smaller fraction of the numbers does not pay for its sweep.
_BUDGET_STEP = 0.6  # The fraction of its numbers that a model keeps in one step towards a budget.
_BUDGET_SWEEPS = 3  # After each such step.


def prune(trial: Trial, tolerance: float, runner: Runner) -> Trial:
    """A smaller trial whose objective is within `tolerance` of this one's."""
    cuts = Cuts(trial)
    allowed_loss = _RECOVERY * tolerance
    for _ in range(_MAX_ATTEMPTS):
        cut = cuts.smallest_within(allowed_loss)
        if cut.size > (1 - _MIN_SAVING) * n_parameters(trial.objective):
            break
        smaller = runner.run(*cuts.apply(cut), max_sweeps=1)
        rise = smaller.value - trial.value
        if rise <= tolerance:
            return smaller
        allowed_loss *= tolerance / rise / 2
    return trial


def prune_to(trial: Trial, max_parameters: int, runner: Runner) -> Trial:
    """The trial cut down in steps, with sweeps between them, until it has at most `max_parameters`."""
    while (size := n_parameters(trial.objective)) > max_parameters:
        cuts = Cuts(trial)
        cut = cuts.best_within(max(max_parameters, _BUDGET_STEP * size))
        if cut.size >= size:
            break
        trial = runner.run(*cuts.apply(cut), max_sweeps=_BUDGET_SWEEPS)
    return trial


def least_parameters(n_columns: int) -> int:
    """The size of the smallest model with learned maps: a constant, a mean and a core for each column."""
    return n_columns * (count_numbers(CONSTANT) + 2) + 1
