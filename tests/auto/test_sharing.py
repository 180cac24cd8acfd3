"""Many outputs share a kernel where they are alike, and get their own where they are not."""

import numpy as np
import pytest

from ttalg import TTRegressor


def count_kernels(reg):
    return [stage.name for stage in reg.report_].count("kernel")


def test_similar_outputs_share_a_kernel(rng):
    X = rng.uniform(-1, 1, (300, 3))
    clean = np.sin(X[:, [0]] + X[:, [1]] + np.linspace(0, 1, 8))
    reg = TTRegressor().fit(X, clean + 0.1 * rng.normal(size=clean.shape))
    assert count_kernels(reg) <= 3
    assert np.std(reg.predict(X) - clean, axis=0).max() < 0.04


@pytest.mark.parametrize("position", [0, 4])
def test_a_clean_output_on_other_columns_is_as_accurate_as_alone(position, rng):
    X = rng.uniform(-1, 1, (500, 5))
    Y = np.sin(X[:, [0]] + np.linspace(0, 1, 5)) + 0.3 * rng.normal(size=(500, 5))
    Y[:, position] = np.sin(3 * X[:, 2] * X[:, 3]) + 0.003 * rng.normal(size=500)
    together = TTRegressor().fit(X[:300], Y[:300]).predict(X[300:])[:, position]
    alone = TTRegressor().fit(X[:300], Y[:300, position]).predict(X[300:])
    truth = Y[300:, position]
    assert np.std(together - truth) < 1.1 * np.std(alone - truth)
