"""The check of alpha by out-of-sample error.

The marginal likelihood's alpha stands unless another is clearly better. It can be far off where the rows that
the Gaussian process read are too few to show what the whole table does.
"""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from ttalg._util.types import Array
from ttalg.auto.rows.validation import Validation

Fit = TypeVar("Fit")

ALPHA_STEP = 5  # Near its optimum, such a factor on alpha changes the error by a few percent.


class Candidate(NamedTuple, Generic[Fit]):
    """A `fit` at some `alpha`, with its out-of-sample `values`."""

    alpha: float
    fit: Fit
    values: Array


def check_alpha(
    proposed: Candidate[Fit],
    fit_at: Callable[[float, Candidate[Fit]], Candidate[Fit]],
    validation: Validation,
    min_alpha: float,
) -> Candidate[Fit]:
    """Move alpha down, or else up, while that is clearly better. ``fit_at(alpha, nearest)`` makes a fit."""
    best = proposed
    for factor in (1 / ALPHA_STEP, ALPHA_STEP):
        while best.alpha * factor >= min_alpha:
            candidate = fit_at(best.alpha * factor, best)
            if validation.is_clearly_better(candidate.values, best.values):
                best = candidate
                continue
            # The values are nearly linear in log alpha, which predicts the step in the other direction.
            mirrored = 2 * best.values - candidate.values
            if best is proposed and not validation.is_clearly_better(mirrored, best.values):
                return best
            break
        if best is not proposed:
            break
    return best
