"""`Objective` and its `Scaling`, against dense NumPy in the user's units."""

import numpy as np
import pytest

import ttalg
from regression_cases import smooth_table
from ttalg.auto.fitting import fit_targets
from ttalg.auto.options import Options
from ttalg.data.examples import read_examples
from ttalg.data.rows.chunk import local_rows
from ttalg.features import BSpline, Legendre
from ttalg.losses import SquaredError, Tweedie
from ttalg.regression.dataset import Dataset
from ttalg.regression.objective import Objective

X, Y = smooth_table(80, 3)
AMOUNTS = 50 * np.exp(Y)
WEIGHTS = np.linspace(0, 3, len(X))
FEATURES = [Legendre(2), BSpline(5), Legendre(3)]
LOSSES = [SquaredError(), Tweedie(1.5)]


def build(loss):
    return Objective.build(Dataset(local_rows(X, AMOUNTS, WEIGHTS)), FEATURES, 2, alpha=7.0, loss=loss)


@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_the_value_in_standard_units_converts_to_the_users_objective(loss, rng):
    objective = build(loss)
    train = 0.1 * ttalg.TensorTrain.random(objective.shape, 2, rng=rng)
    model = objective.model(train)
    expected = WEIGHTS @ loss.value(AMOUNTS, model.decision_function(X)) + 7 * np.sum(
        model.weights.full() ** 2
    )
    assert objective.scaling.user_loss(objective.value(train)) == pytest.approx(expected)
    assert objective.scaling.user_alpha(objective.alpha) == pytest.approx(7)
    np.testing.assert_allclose(objective.scaling.standard_weights(model.weights).full(), train.full())


@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_the_zero_train_has_a_mean_loss_of_one(loss):
    objective = build(loss)
    assert objective.loss(ttalg.TensorTrain.zeros(objective.shape)) == pytest.approx(WEIGHTS.sum())


@pytest.mark.parametrize("step_length", [1, 0.25])
@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_the_problem_around_a_train_has_the_objectives_gradient(loss, step_length, rng):
    objective = build(loss)
    train = 0.1 * ttalg.TensorTrain.random(objective.shape, 2, rng=rng)
    step = 1e-5 * ttalg.TensorTrain.random(objective.shape, 2, rng=rng)
    problem = objective.problem_around(train, objective.adapted_loss(train), step_length)
    expected = objective.value(train + step) - objective.value(train - step)
    assert problem.objective(train + step) - problem.objective(train - step) == pytest.approx(
        expected, rel=1e-5
    )


def test_each_sweep_and_the_end_publish_the_model_the_history_and_the_report():
    examples = read_examples(X, AMOUNTS)
    published = []
    options = Options(features=FEATURES, max_sweeps=3, tol=0)
    fit_targets(
        [Dataset(examples.targets[0])], examples.schema, options, lambda *both: published.append(both)
    )
    assert [len(results[0].history) for results, _ in published] == [1, 2, 3, 3]
    (result,), (search, _) = published[-1]
    assert result.history[-1].train_error == pytest.approx(np.sqrt(np.mean((result.model(X) - AMOUNTS) ** 2)))
    assert search.choices == {"rank": max(result.model.weights.ranks), "alpha": result.history[-1].alpha}
