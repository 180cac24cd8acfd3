"""`report_`, the log, the progress bar and Ctrl-C, through all stages of a default fit."""

import io
import logging
import sys

import numpy as np
import pandas as pd
import pytest

from regression_cases import rmse, smooth_table
from ttalg import TTClassifier, TTRegressor
from ttalg.auto.monitor import Monitor
from ttalg.features import Legendre

X, y = smooth_table(150, 3, noise=0.1)
STAGES = ["additive", "kernel", "alpha", "rank", "blend", "prune", "final"]


def test_the_report_and_the_log_have_every_stage(caplog):
    with caplog.at_level(logging.INFO, logger="ttalg"):
        reg = TTRegressor(intervals=True).fit(X, y)
    names = [*STAGES, "calibration", "intervals"]
    assert [stage.name for stage in reg.report_] == names
    assert [message.split(":")[0] for message in caplog.messages] == names
    assert [line.split()[0] for line in str(reg.report_).splitlines()] == ["stage", *names]
    table = pd.DataFrame(reg.report_).set_index("name")
    assert (table.seconds > 0).all()
    assert table.choices["alpha"]["chosen"] == pytest.approx(reg.history_[-1].alpha)


def test_the_reported_validation_error_is_that_on_the_given_rows():
    reg = TTRegressor().fit(X[:100], y[:100], X_val=X[100:], y_val=y[100:])
    errors = {stage.name: stage.validation_error for stage in reg.report_}
    actual = rmse(reg.predict(X[100:]), y[100:])
    assert errors["final"] == pytest.approx(actual)
    assert errors["blend"] == pytest.approx(actual, rel=0.1)


def test_given_features_report_their_search():
    reg = TTRegressor(Legendre(3)).fit(X, y)
    search, _ = reg.report_
    assert search.choices["alpha"] == pytest.approx(reg.history_[-1].alpha)


def test_the_progress_bar_names_the_stages(monkeypatch):
    stream = io.StringIO()
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr("tqdm.std.tqdm.update", lambda bar: bar.refresh())
    TTRegressor(verbose=True).fit(X, y)
    assert all(stage in stream.getvalue() for stage in ["additive", "kernel", "prune", "final"])


@pytest.mark.parametrize("stage", STAGES[1:])
def test_ctrl_c_in_any_later_stage_leaves_a_usable_model(stage, monkeypatch):
    begin = Monitor.stage

    def interrupted(monitor, name, target=None):
        if name == stage:
            raise KeyboardInterrupt
        return begin(monitor, name, target)

    monkeypatch.setattr(Monitor, "stage", interrupted)
    table = pd.DataFrame(X, columns=["a", "b", "c"])
    reg = TTRegressor()
    with pytest.raises(KeyboardInterrupt):
        reg.fit(table, np.column_stack([y, X[:, 0]]))
    assert rmse(reg.predict(table[["c", "a", "b"]])[:, 0], y) < 0.7 * y.std()
    assert reg.n_iter_.tolist() == [0, 0]


def test_a_few_outputs_each_keep_their_own_accuracy(rng):
    clean = np.column_stack([1e3 * X[:, 0] * X[:, 1], np.sin(3 * X[:, 2]), np.zeros(len(X)), X[:, 0]])
    noise = np.array([1, 0.3, 0, 1e-3])
    reg = TTRegressor().fit(X, clean + noise * rng.normal(size=clean.shape))
    assert [stage.name for stage in reg.report_].count("kernel") == 4
    assert len(reg.history_) == 4
    for target in range(4):
        assert rmse(reg.model_[target](X), clean[:, target]) <= max(
            0.5 * noise[target], 0.02 * clean[:, target].std()
        )


def test_the_datasets_of_many_classes_are_made_one_at_a_time(monkeypatch):
    made = []

    def binarized(chunk, positive_class, factors):
        made.append(positive_class)
        return type(chunk)(chunk.X, (chunk.y == positive_class) * 1.0)

    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("ttalg.estimators.classifier._binarized", binarized)
    with pytest.raises(KeyboardInterrupt):
        TTClassifier(Legendre(2), 2, 1.0, callback=stop).fit(X, np.arange(len(X)) % 15)
    assert set(made) == {0}
