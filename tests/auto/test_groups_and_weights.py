"""`groups=` and `sample_weight=` in the automatic choices."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.model_selection import GroupKFold, cross_validate

from regression_cases import rmse
from ttalg import TTClassifier, TTRegressor
from ttalg.auto.rows.groups import intraclass_correlation
from ttalg.features import Legendre


def curve(X):
    return np.sin(3 * X[:, 0]) + X[:, 1] * X[:, 2]


def visits(rng, n_subjects, jitter):
    """Most subjects come once, and a few very often. A subject's noise is the same at each visit."""
    subjects = rng.uniform(-1, 1, (n_subjects, 3))
    which = np.repeat(np.arange(n_subjects), np.where(np.arange(n_subjects) % 10 == 0, 30, 1))
    X = subjects[which] + jitter * rng.normal(size=(len(which), 3))
    y = curve(X) + 0.5 * rng.normal(size=n_subjects)[which] + 0.05 * rng.normal(size=len(which))
    return X, y, which


@pytest.mark.parametrize("jitter", [0, 0.002], ids=["detected", "given"])
def test_uneven_visits_predict_new_subjects_about_as_well_as_one_visit_each(rng, jitter):
    X, y, which = visits(rng, 120, jitter)
    new = rng.uniform(-1, 1, (1000, 3))
    _, first_visits = np.unique(which, return_index=True)
    once = TTRegressor().fit(X[first_visits], y[first_visits])
    reg = TTRegressor().fit(X, y, groups=which if jitter else None)
    assert rmse(reg.predict(new), curve(new)) < 1.2 * rmse(once.predict(new), curve(new))


@pytest.mark.parametrize("settings", [{}, {"rank": 4, "solver": "gsvd"}], ids=["search", "gsvd"])
def test_given_groups_stay_on_one_side_of_the_split_for_given_features(rng, settings):
    which = np.repeat(np.arange(100), 5)
    X = rng.uniform(-1, 1, (100, 3))[which] + 0.002 * rng.normal(size=(500, 3))
    y = curve(X) + 0.5 * rng.normal(size=100)[which]
    new = rng.uniform(-1, 1, (1000, 3))
    reg = TTRegressor(Legendre(6), random_state=0, **settings)
    with_groups = rmse(reg.fit(X, y, groups=which).predict(new), curve(new))
    assert with_groups < 0.8 * rmse(reg.fit(X, y).predict(new), curve(new))


def test_group_labels_of_any_type_and_container_give_the_same_fit(rng):
    X, y, which = visits(rng, 40, jitter=0.002)
    reg = TTRegressor(Legendre(3), rank=2)
    expected = reg.fit(X, y, groups=which).predict(X)
    names = [f"subject {99 - each}" for each in which]
    for groups in names, pd.Categorical(names), pd.to_datetime(which, unit="D"), da.from_array(which * 7, 50):
        np.testing.assert_allclose(reg.fit(X, y, groups=groups).predict(X), expected, atol=1e-6)
    with_empty_row = np.vstack([np.full(3, np.nan), X]), np.append(np.nan, y)
    np.testing.assert_allclose(
        reg.fit(*with_empty_row, groups=[None, *names]).predict(X), expected, atol=1e-6
    )


@pytest.mark.parametrize(
    ("groups", "message"),
    [([0, 1], "one label for each of the 6 rows"), (["a", "a", None, "b", "b", "c"], "no label in row 2")],
)
@pytest.mark.parametrize("estimator", [TTRegressor, TTClassifier])
def test_bad_groups_are_named(estimator, groups, message):
    with pytest.raises(ValueError, match=message):
        estimator().fit(np.arange(6.0)[:, None], [0, 1] * 3, groups=groups)


def test_groups_are_routed_by_scikit_learn(rng):
    X, y, which = visits(rng, 20, jitter=0.002)
    with config_context(enable_metadata_routing=True):
        reg = TTRegressor().set_fit_request(groups=True)
        result = cross_validate(reg, X, y, cv=GroupKFold(2), params={"groups": which}, return_estimator=True)
    assert sum(each.report_[1].choices["groups"] for each in result["estimator"]) == 20


def test_repeated_settings_keep_the_frequencies_of_their_classes(rng):
    X = rng.random((300, 3))
    y = X[:, 0] > 0.5
    common = np.full((400, 3), 0.2)
    clf = TTClassifier().fit(np.vstack([X, common]), np.append(y, np.arange(400) % 20 == 0))
    assert clf.predict_proba(common[:1])[0, 1] < 0.1


@pytest.mark.parametrize("are_precisions", [False, True], ids=["importance", "precision"])
def test_heavy_rows_count_as_precise_only_if_they_are(rng, are_precisions):
    x = rng.uniform(0, 1, (900, 1))
    weights = np.where(rng.random(900) < 0.1, 100.0, 1.0)
    clean = np.sin(8 * x[:, 0])
    y = clean + rng.normal(size=900) / (np.sqrt(weights) if are_precisions else 1)
    reg = TTRegressor().fit(x, y, sample_weight=weights)
    assert reg.report_[1].choices["precision exponent"] == are_precisions
    assert rmse(reg.predict(x), clean) < (0.05 if are_precisions else 0.35)


@pytest.mark.parametrize("n_others", [0, 10], ids=["one group", "one large group"])
def test_a_large_group_still_shows_the_effects_within_it(rng, n_others):
    X = rng.uniform(-1, 1, (200, 3))
    y = curve(X) + 0.2 * rng.normal(size=200)
    groups = np.minimum(np.arange(200), n_others)
    new = rng.uniform(-1, 1, (1000, 3))
    without = rmse(TTRegressor().fit(X, y).predict(new), curve(new))
    assert rmse(TTRegressor().fit(X, y, groups=groups).predict(new), curve(new)) < 1.5 * without


def test_intervals_do_not_hold_out_a_group_with_most_of_the_rows(rng):
    X = rng.uniform(-1, 1, (200, 3))
    y = curve(X) + 0.2 * rng.normal(size=200)
    reg = TTRegressor(intervals=True, shuffle=False).fit(X, y, groups=np.minimum(np.arange(200), 10))
    (calibration,) = (stage for stage in reg.report_ if stage.name == "calibration")
    assert calibration.choices["rows"] == 50
    _, deviations = reg.predict(X, return_std=True)
    assert np.median(deviations) == pytest.approx(0.22, rel=0.25)


@pytest.mark.parametrize("is_category", [False, True])
def test_intraclass_correlation_is_that_of_the_analysis_of_variance(rng, is_category):
    groups = np.repeat(np.arange(30), np.arange(1, 31))
    of_group = rng.integers(4, size=30)[groups].astype(float)
    column = np.where(rng.random(len(groups)) < 0.3, rng.integers(4, size=len(groups)), of_group)
    values = pd.get_dummies(column, dtype=float) if is_category else pd.DataFrame(column).rank()
    within = ((values - values.groupby(groups).transform("mean")) ** 2).sum().sum() / (len(groups) - 30)
    assert intraclass_correlation(column, groups, is_category) == pytest.approx(
        1 - within / values.var().sum()
    )
    assert intraclass_correlation(of_group, groups, is_category) == 1
