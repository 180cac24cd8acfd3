"""Fits under a heavy roughness penalty, against least squares on the functions that it leaves free."""

import numpy as np
import pytest

import ttalg
from regression_cases import dense_design, make_objective, smooth_table
from ttalg.features import BSpline, Chebyshev
from ttalg.regression.loop import fit
from ttalg_solvers import ALS, DMRG2

UNEVEN_FEATURES = [BSpline(6), BSpline(8), Chebyshev(4), BSpline(5)]


def final_objective(X, y, features, rank, alpha, solver):
    objective = make_objective(X, y, features=features, rank=rank, alpha=alpha, penalty=ttalg.Roughness(2))
    _, history = fit(objective, solver, rng=0)
    return history[-1].loss


def least_squares_error(design, y):
    return np.mean((design @ np.linalg.lstsq(design, y)[0] - y) ** 2)


@pytest.mark.parametrize("alpha", [1e4, 1e8, 1e10])
@pytest.mark.parametrize(("solver", "rank"), [(ALS(), 3), (ALS(), 4), (DMRG2(), 4)])
def test_a_huge_alpha_gives_the_multilinear_fit(solver, rank, alpha):
    X, y = smooth_table(500, 4)
    y = y + X[:, 0] * X[:, 1]
    multilinear = dense_design([np.vander(column, 2) for column in X.T])
    reached = final_objective(X, y, UNEVEN_FEATURES, rank, alpha, solver)
    assert reached == pytest.approx(least_squares_error(multilinear, y), rel=0.03)


def test_many_spline_columns_at_a_moderate_alpha_fit_at_least_as_well_as_a_linear_model():
    X, y = smooth_table(300, 9)
    linear = np.column_stack([np.ones(len(X)), X])
    assert final_objective(X, y, [BSpline(8)] * 9, 2, 10.0, ALS()) < least_squares_error(linear, y)


def test_a_penalty_beyond_double_precision_fits_no_worse_than_the_intercept():
    X, y = smooth_table(300, 4)
    assert final_objective(X, y, UNEVEN_FEATURES, 3, 1e30, ALS()) <= y.var() * (1 + 1e-9)
