"""Each method of scoring rows against the contraction of the dense weights with the features."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import ttalg
from ttalg.features import Chebyshev, Field, LearnedCurve, LearnedLevels, Schema
from ttalg.model import scoring


class SquaredCurve(LearnedCurve):
    def __call__(self, values):
        return super().__call__(values) ** 2


def random_curve(rng, n_pieces, degree, size, kind=LearnedCurve):
    knots = np.pad(np.linspace(0, 2, n_pieces + 1) ** 3, degree, mode="edge")
    return kind(knots, rng.standard_normal((n_pieces + degree, size)), rng.standard_normal(size), reach=2.0)


def model_of_every_kind(rng):
    levels = LearnedLevels(np.array([0, 1, 3, 7]), rng.standard_normal((4, 3)))
    features = [
        random_curve(rng, 300, 3, 5),
        levels,
        Chebyshev(2, domain=(0, 8)),
        replace(random_curve(rng, 4, 1, 4), missing=rng.standard_normal(4)),
        replace(random_curve(rng, 6, 3, 3), levels=levels),
        random_curve(rng, 2, 2, 2, SquaredCurve),
    ]
    shape = (5, 3, 2, 4, 3, 2)
    weights = ttalg.TensorTrain.random(shape, (3, 5, 4, 6, 2), rng=rng)
    return ttalg.TTModel(weights, features, [rng.standard_normal(size) for size in shape], intercept=0.5)


def dense_scores(model, X):
    operands = [model.weights.full(), list(range(1, X.shape[1] + 1))]
    for position, (values, feature, mean) in enumerate(zip(X.T, model.features, model.means)):
        is_known = feature.knows(values)
        encoded = np.tile(mean, (len(X), 1))
        encoded[is_known] = feature(values[is_known])
        operands += [encoded, [0, position + 1]]
    return np.einsum(*operands, [0], optimize=True) + model.intercept


@pytest.mark.parametrize("method", ["single rows", "direct", "sorted"])
def test_each_method_equals_the_dense_contraction(method, monkeypatch):
    rng = np.random.default_rng(0)
    model = model_of_every_kind(rng)
    X = rng.uniform(-4, 12, (2501, 6))
    X[::2] = X[::2].round()
    X[rng.random(X.shape) < 0.05] = np.nan
    monkeypatch.setattr(scoring, "_BLOCK_ROWS", 1300)
    monkeypatch.setattr(scoring, "_MAX_SINGLE_ROWS", len(X) if method == "single rows" else 0)
    monkeypatch.setattr(scoring, "_is_sorting_faster", lambda *_: method == "sorted")
    expected = dense_scores(model, X)
    np.testing.assert_allclose(model(X), expected, atol=1e-13 * np.abs(expected).max())


@pytest.mark.parametrize("n_rows", [1, 50])
def test_every_container_gives_the_same_predictions(n_rows):
    rng = np.random.default_rng(1)
    model = replace(model_of_every_kind(rng), schema=Schema((Field(),) * 6, tuple("abcdef")))
    frame = pd.DataFrame(rng.uniform(0, 8, (n_rows, 6)), columns=list("abcdef"))
    frame = frame.astype({"b": int, "c": bool, "d": np.float32})
    frame.loc[0, "e"] = np.nan
    expected = model(frame.to_numpy(float))

    records = frame.to_dict("records")
    records[0]["e"] = None
    with_text = [record | {"a": repr(record["a"])} for record in records]
    for table in [frame, frame.iloc[:, ::-1], frame.astype(object), records, with_text]:
        np.testing.assert_allclose(model(table), expected, rtol=1e-12)
