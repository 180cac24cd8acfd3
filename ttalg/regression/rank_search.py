"""The search for a rank: fits at ascending ranks, each warm-started, until they stop predicting better."""

from collections.abc import Callable, Iterable
from typing import TypeVar

Fit = TypeVar("Fit")


def search_rank(
    first: Fit,
    higher_ranks: Iterable[int],
    fit_at: Callable[[int, Fit], Fit],
    *,
    improves: Callable[[Fit, Fit], bool],
    is_final: Callable[[Fit], bool],
    patience: int = 1,
) -> Fit:
    """The fit at the lowest rank on which the next few ranks do not improve.

    Parameters
    ----------
    first : object
        The fit at the lowest rank, of any type that the three functions accept.
    higher_ranks : iterable of int
        The other ranks, in ascending order.
    fit_at : callable
        ``fit_at(rank, previous)`` fits at `rank`, and may start from the fit at the previous rank.
    improves : callable
        ``improves(fit, best)`` tells whether `fit` is worth its higher rank, usually by the validation error.
    is_final : callable
        ``is_final(fit)`` tells whether no higher rank can improve on the latest fit, as when it is exact.
    patience : int, default=1
        The number of successive ranks without an improvement, after which the search ends.
    """
    best = first
    latest = first
    n_failures = 0
    for rank in higher_ranks:
        if n_failures == patience or is_final(latest):
            break
        latest = fit_at(rank, latest)
        if improves(latest, best):
            best = latest
            n_failures = 0
        else:
            n_failures += 1
    return best
