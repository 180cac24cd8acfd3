"""Rank continuation in the fit loop."""

from dataclasses import replace

import numpy as np
import pytest

from regression_cases import low_rank_target, make_objective, rmse, smooth_table, uniform
from ttalg.features import Legendre
from ttalg.regression.loop import fit
from ttalg.regression.start import near_identity
from ttalg_solvers import ALS


def uneven_objective(rank=7, **settings):
    X, y = smooth_table(300, 4)
    features = [Legendre(3), Legendre(5), Legendre(4), Legendre(2)]
    return make_objective(X, y, features=features, rank=rank, **settings)


def highest_ranks(history):
    return [max(record.ranks) for record in history]


@pytest.mark.parametrize("loss", ["squared_error", "huber"])
def test_a_cold_start_rises_to_the_requested_ranks_within_max_sweeps(loss):
    train, history = fit(uneven_objective(loss=loss), ALS(), max_sweeps=16, tol=0, rng=0)
    ranks = highest_ranks(history)
    assert [record.sweep for record in history] == list(range(1, 17))
    assert ranks[0] == 2
    assert ranks == sorted(ranks)
    assert ranks[8:] == [7] * 8
    assert train.ranks == (3, 7, 2)


def test_the_objective_never_rises_from_one_rank_to_the_next():
    _, history = fit(uneven_objective(), ALS(), rng=0)
    assert np.diff([record.loss for record in history]).max() <= 1e-12


def test_no_stage_exceeds_the_bound_of_a_bond():
    objective = replace(uneven_objective(), bond_ranks=(1, 5, 2))
    train, history = fit(objective, ALS(), rng=0)
    assert {(record.ranks[0], record.ranks[2]) for record in history} == {(1, 2)}
    assert train.ranks == (1, 5, 2)


def test_warm_starts_and_short_fits_stay_at_the_requested_ranks():
    objective = uneven_objective()
    start = near_identity(objective, 3, np.random.default_rng(0))
    _, warm = fit(objective, ALS(), init=start, max_sweeps=16, rng=0)
    _, short = fit(objective, ALS(), max_sweeps=5, rng=0)
    assert set(highest_ranks(warm + short)) == {7}


def test_a_fit_that_a_callback_ends_early_has_the_requested_ranks():
    seen = []

    def stop(train, record):
        seen.append(train)
        return True

    train, _ = fit(uneven_objective(), ALS(), callback=stop, rng=0)
    assert train.ranks == (3, 7, 2)
    np.testing.assert_allclose(train.full(), seen[0].full(), atol=1e-12)


def test_three_times_the_needed_rank_costs_few_sweeps_and_no_accuracy():
    X = uniform(4000, 5)
    X_test = uniform(500, 5, seed=1)[2:]
    low_rank = low_rank_target((2, 3, 3, 2), seed=0, size=4)
    noise = 1e-5 * np.random.default_rng(2).standard_normal(len(X))
    objective = make_objective(
        X, low_rank(X) + noise, features=[Legendre(4)] * 5, rank=9, alpha=1e-12, fit_intercept=False
    )
    train, history = fit(objective, ALS(), rng=0)
    assert highest_ranks(history).count(9) <= 3
    assert rmse(objective.model(train).predict(X_test), low_rank(X_test)) < 2e-5

    _, tight = fit(objective, ALS(), max_sweeps=len(history) + 12, tol=1e-9, rng=0)
    assert tight[-1].loss < history[-1].loss


def test_a_short_fit_of_many_rows_starts_from_a_cheap_pilot_fit():
    X = uniform(14_000, 6)
    objective = make_objective(X, np.cos(X.sum(axis=1)), rank=8, alpha=1e-6)
    work = {}

    class CountingALS(ALS):
        def update(self, site):
            n_rows = site.problem.n_rows
            work[n_rows] = work.get(n_rows, 0) + n_rows * site.core.size
            return super().update(site)

    train, history = fit(objective, CountingALS(), max_sweeps=1, rng=0)
    start = near_identity(objective, 8, np.random.default_rng(0))
    _, cold_history = fit(objective, ALS(), init=start, max_sweeps=1)
    pilot_work, sweep_work = work.values()
    assert pilot_work < sweep_work / 4
    assert [record.ranks for record in history] == [train.ranks] == [(3, 8, 8, 8, 3)]
    assert history[0].loss < cold_history[0].loss
