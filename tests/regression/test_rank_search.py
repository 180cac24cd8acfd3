"""The rank search, on tables of validation errors."""

from itertools import pairwise

import pytest

from ttalg.regression.rank_search import search_rank

ERRORS = {1: 0.9, 2: 0.5, 3: 0.6, 5: 0.2, 8: 0.3, 12: 0.25, 20: 0.0, 30: 0.0}


@pytest.mark.parametrize(("patience", "best", "last_tried"), [(1, 2, 3), (2, 5, 12), (3, 20, 20)])
def test_the_search_ends_after_its_patience_or_at_a_final_fit(patience, best, last_tried):
    calls = []

    def fit_at(rank, previous):
        calls.append((previous, rank))
        return rank

    ranks = list(ERRORS)
    found = search_rank(
        1,
        ranks[1:],
        fit_at,
        improves=lambda rank, other: ERRORS[rank] < ERRORS[other],
        is_final=lambda rank: ERRORS[rank] == 0,
        patience=patience,
    )
    assert found == best
    assert calls == list(pairwise(ranks[: ranks.index(last_tried) + 1]))
