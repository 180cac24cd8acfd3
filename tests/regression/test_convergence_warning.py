"""A fit that the automatic limit on sweeps cuts short says so."""

import warnings

import numpy as np
import pytest

import ttalg
from regression_cases import regressor, smooth_table
from ttalg_solvers import ALS


class Sluggish(ttalg.SweepSolver):
    def update(self, site):
        return site.core + 0.01 * (ALS().update(site) - site.core)


def test_the_automatic_limit_warns_once_at_the_line_of_the_call():
    with pytest.warns(ttalg.ConvergenceWarning, match="Raise max_sweeps") as caught:
        reg = regressor(solver=Sluggish()).fit(*smooth_table(noise=0))
    assert [warning.filename for warning in caught] == [__file__]
    last_decrease = 1 - reg.history_[-1].loss / reg.history_[-2].loss
    assert caught[0].message.reached == pytest.approx(last_decrease, rel=0.2)


@pytest.mark.parametrize(
    "settings",
    [
        {"solver": Sluggish(), "max_sweeps": 50},
        {"solver": Sluggish(), "callback": lambda model, record: record.sweep == 20},
        {"tol": 0},
    ],
    ids=["the user's limit", "a callback", "converged"],
)
def test_other_endings_give_no_warning(settings, recwarn):
    regressor(**settings).fit(*smooth_table(noise=0))
    assert not recwarn


def test_an_objective_that_fluctuates_by_rounding_gets_no_warning():
    x = np.linspace(0, 1, 50)
    reg = ttalg.TTRegressor(ttalg.features.BSpline(12), rank=1, alpha=1e9, penalty=ttalg.Roughness(2))
    with warnings.catch_warnings(action="error"):
        reg.fit(x[:, None], 3 * x)
    np.testing.assert_allclose(reg.predict(x[:, None]), 3 * x, atol=1e-5)
