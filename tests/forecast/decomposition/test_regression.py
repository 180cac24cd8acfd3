"""The banded algebra of the regression, against dense covariance matrices."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from ttalg.forecast.decomposition.calendar import indicators
from ttalg.forecast.decomposition.components import Covariates
from ttalg.forecast.decomposition.design import Design
from ttalg.forecast.decomposition.noise import NoiseModel, Precision
from ttalg.forecast.decomposition.regression import NormalEquations, Prior

TIMES = np.delete(np.arange(30), [3, 11, 12, 13, 20])
MODELS = [NoiseModel(0.0, 0.3), NoiseModel(0.8, 1e-3), NoiseModel(0.4, 20.0)]


def dense_precision(model):
    """The precision of the sum of both processes at TIMES, and the covariance of its differences."""
    noise = model.persistence ** np.abs(TIMES[:, None] - TIMES) / (1 - model.persistence**2)
    level = model.level_variance * np.minimum(TIMES[:, None], TIMES)
    difference = np.diff(np.eye(len(TIMES)), axis=0)
    covariance = difference @ (noise + level) @ difference.T
    return difference.T @ np.linalg.solve(covariance, difference), covariance


@pytest.mark.parametrize("model", MODELS)
def test_the_precision_matches_the_dense_one(model):
    expected, covariance = dense_precision(model)
    precision = Precision(model, TIMES)
    np.testing.assert_allclose(precision.times(np.eye(len(TIMES))), expected, atol=1e-9)
    assert precision.log_determinant == pytest.approx(np.linalg.slogdet(covariance)[1])


@pytest.mark.parametrize("model", MODELS)
def test_break_scores_are_those_of_a_further_regressor(model, rng):
    design = Design(Covariates(np.arange(30), None, np.zeros((30, 0))), periods=[5])
    z = rng.normal(size=30)
    equations = NormalEquations(z, design, TIMES, np.zeros(0, int), model)
    variances = np.array([2.0, 2.0, 0.1, 0.1])
    scores, information = equations.break_scores(equations.solve(Prior(variances, np.zeros(0, bool))))

    precision, _ = dense_precision(model)
    X = design.matrix[:, TIMES]
    gram = X @ precision @ X.T + np.diag([*1 / variances, 0])
    projection = precision - precision @ X.T @ np.linalg.solve(gram, X @ precision)
    pulses = np.eye(len(TIMES))
    steps = np.triu(np.ones_like(pulses))
    for row, breaks in enumerate([pulses, steps]):
        np.testing.assert_allclose(scores[row], breaks @ projection @ z[TIMES], atol=1e-6)
        np.testing.assert_allclose(information[row], np.diag(breaks @ projection @ breaks.T), atol=2e-6)


@pytest.mark.parametrize("model", [NoiseModel(0.0, 0.1), NoiseModel(0.8, 1e-3)])
def test_the_noise_model_is_recovered(model, rng):
    noise = lfilter([1], [1, -model.persistence], rng.normal(size=20_000))
    level = np.sqrt(model.level_variance) * rng.normal(size=20_000).cumsum()
    fitted = NoiseModel.fit(noise + level, np.zeros(0), np.zeros(0))
    assert fitted.persistence == model.persistence
    assert 0.3 < fitted.level_variance / model.level_variance < 3.3


@pytest.mark.parametrize("periods", [[12], [7, 365.25], [4, 24], [6, 10]])
def test_the_seasons_are_the_fourier_terms_times_their_coefficients(periods, rng):
    covariates = Covariates(np.arange(-20, 800), None, np.zeros((820, 0)))
    design = Design(covariates, periods)
    coefficients = rng.normal(size=len(design.matrix))
    expected = coefficients[:-1] @ design.matrix[:-1]
    np.testing.assert_allclose(design.decomposition(coefficients).effects(covariates), expected, atol=0.01)
    assert len(np.unique(design.frequencies.round(12))) == len(design.frequencies) / 2


@pytest.mark.parametrize(
    ("rule", "dates"),
    [
        (1225, ["2022-12-25", "2023-12-25", "2024-12-25"]),
        (11225, ["2023-12-25", "2024-12-25"]),
        (21143, ["2022-11-24", "2023-11-23", "2024-11-28"]),
        (31143, ["2022-11-25", "2023-11-24", "2024-11-29"]),
        (40500, ["2022-05-30", "2023-05-29", "2024-05-27"]),
        (50002, ["2022-04-15", "2023-04-07", "2024-03-29"]),
    ],
    ids=["Christmas", "on a weekday", "Thanksgiving", "the day after", "Memorial Day", "Good Friday"],
)
def test_a_rule_picks_its_holiday(rule, dates):
    days = pd.date_range("2022", "2024-12-31").to_numpy().astype("datetime64[D]")
    assert days[indicators(np.array([rule]), days)[0]].astype(str).tolist() == dates
