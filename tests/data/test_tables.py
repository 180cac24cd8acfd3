"""The regressor on tables of mixed types: fitting, column matching, error messages and saving."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.inspection import PartialDependenceDisplay
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import ttalg
from regression_cases import cannot_apply
from ttalg import TTRegressor, features


def make_table(n, seed):
    """A table with every kind of column, and a target that depends on all columns but "id"."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": np.exp(rng.normal(size=n)),
            "colour": pd.Categorical(rng.choice(["red", "green", "blue"], n)),
            "town": rng.choice(["Ayr", "Bath", None], n),
            "new": rng.random(n) < 0.5,
            "rooms": pd.array(rng.integers(1, 6, n), dtype="Int64"),
            "sold": pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + pd.to_timedelta(rng.random(n) * 900, "D"),
            "id": [f"row {seed} {row}" for row in range(n)],
        }
    )
    X.loc[rng.random(n) < 0.2, "rooms"] = pd.NA
    size_by_colour = np.log(X["size"]) * np.where(X.colour == "red", 2, 1)
    days = (X.sold - pd.Timestamp("2020-01-01", tz="UTC")).dt.days
    y = size_by_colour + X.town.isna() + X.new + X.rooms.fillna(9) / 3 + days / 400
    return X, y


@pytest.fixture(scope="module")
def fitted():
    X, y = make_table(300, 0)
    with pytest.warns(ttalg.DataWarning, match="'id' is treated as an identifier"):
        return TTRegressor().fit(X, y), X, y


def test_a_mixed_table_needs_no_preparation(fitted):
    reg, X, _ = fitted
    assert reg.score(*make_table(200, 1)) > 0.99
    assert reg.feature_names_in_.tolist() == list(X)
    assert reg.model_.weights.ndim == X.shape[1]
    assert reg.model_.weights.shape[-1] == 1  # The identifier is ignored.


@pytest.mark.parametrize(("column", "unknown"), [("colour", "mauve"), ("colour", None), ("size", np.nan)])
def test_an_unknown_value_averages_over_its_column(fitted, column, unknown):
    reg, X, _ = fitted
    first_row_with_each_value = X.iloc[[0] * len(X)].assign(**{column: X[column].to_numpy()})
    average = reg.predict(first_row_with_each_value).mean()
    assert reg.predict(X[:1].assign(**{column: [unknown]})) == pytest.approx(average)


def test_the_dtype_of_a_column_does_not_matter(fitted):
    reg, X, _ = fitted
    other = X.astype({"colour": "string", "town": "category", "new": "boolean", "rooms": "Float32"})
    other["sold"] = X.sold.dt.tz_convert("UTC")
    for table in other, other.to_numpy(), other.to_numpy().tolist():
        np.testing.assert_allclose(reg.model_(table), reg.predict(X), atol=1e-9)


def test_a_shared_feature_map_leaves_categories_one_hot_encoded(fitted):
    _, X, y = fitted
    reg = TTRegressor(features.Chebyshev(4), rank=2, alpha=1.0, max_sweeps=1).fit(X[["size", "colour"]], y)
    assert reg.model_.weights.shape == (4, 3)


def test_a_bad_table_raises_with_the_cause_and_leaves_the_fit_unchanged(fitted):
    reg, X, y = fitted
    before = reg.predict(X)
    for predict in reg.predict, reg.model_:
        with pytest.raises(ValueError, match="must have the columns 'town'"):
            predict(X.rename(columns={"town": "city"}))
    with pytest.raises(ValueError, match="Column 'size' must hold a number"):
        reg.predict(X.assign(size="large"))
    with pytest.raises(ValueError, match="Column 'sold' must hold a date"):
        reg.predict(X.assign(sold=5))
    with pytest.raises(TypeError, match="Column 'tags' cannot be read"):
        reg.fit(X.assign(tags=[[1]] * len(X)), y)
    with pytest.raises(TypeError, match="y holds dates"):
        reg.fit(X[["size"]], X.sold)
    with pytest.raises(ValueError, match="y contains NaN"):
        reg.fit(X[["size"]], y.mask(X.new))
    np.testing.assert_array_equal(reg.predict(X), before)


def test_each_of_several_targets_gets_its_own_fit(rng):
    X = rng.random((60, 2))
    Y = np.c_[X[:, 0], 1e6 * np.sin(3 * X[:, 1])]
    reg = TTRegressor().fit(X, pd.DataFrame(Y))
    assert len(reg.history_) == 2
    np.testing.assert_allclose(reg.predict(X) / [1, 1e6], Y / [1, 1e6], atol=1e-3)
    reg.set_params(features=features.Legendre(4), rank=2, alpha=1e-3, random_state=0)
    together = reg.fit(X, Y).predict(X)[:, 1]
    np.testing.assert_allclose(together, reg.fit(X, Y[:, 1]).predict(X), rtol=1e-6)


@parametrize_with_checks([TTRegressor(random_state=0)], expected_failed_checks=cannot_apply)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_columns_are_matched_by_name(fitted):
    reg, X, _ = fitted
    other = X[X.columns[::-1]].rename(columns=lambda name: f"{name.upper()} ").assign(tags=[[1]] * len(X))
    for predict in reg.predict, reg.model_, reg.model_.predict:
        np.testing.assert_array_equal(predict(other), reg.predict(X))
    with pytest.warns(ttalg.DataWarning, match="does not have valid feature names"):
        reg.predict(X.to_numpy())


def test_the_summary_shows_how_each_column_is_read(fitted):
    reg, X, _ = fitted
    summary = pd.DataFrame(reg.model_.summary()).set_index("column")
    assert summary.kind.tolist() == [
        "number",
        "category",
        "category",
        "number",
        "number",
        "date",
        "identifier",
    ]
    np.testing.assert_allclose(summary.gaps, X.isna().mean())
    assert tuple(summary.functions) == reg.model_.weights.shape
    assert "'blue', 'green', 'red'" in str(reg.model_.summary()).splitlines()[2]


def test_n_parameters_counts_feature_maps_and_means():
    levels = features.LearnedLevels(np.arange(5), np.ones((5, 2)))
    model = ttalg.TTModel(ttalg.TensorTrain.ones((2, 2)), [levels, levels], [np.ones(2)] * 2)
    n_in_cores = 4
    n_in_feature_maps = 2 * (5 + 10)
    n_in_means = 4
    n_in_intercept = 1
    assert model.n_parameters == n_in_cores + n_in_feature_maps + n_in_means + n_in_intercept
    assert ttalg.MultiTargetModel([model, model]).n_parameters == 2 * model.n_parameters


def test_pipelines_and_partial_dependence(rng):
    X = pd.DataFrame(rng.random((90, 2)), columns=["a", "b"])
    y = X.a**2 + X.b
    assert cross_val_score(make_pipeline(StandardScaler(), TTRegressor()), X, y, cv=3).min() > 0.99
    display = PartialDependenceDisplay.from_estimator(TTRegressor().fit(X, y), X, ["a"], grid_resolution=5)
    grid, average = display.lines_[0, 0].get_data()
    np.testing.assert_allclose(average, grid**2 + X.b.mean(), atol=0.01)
    plt.close("all")


def test_a_saved_model_predicts_identically(fitted, tmp_path, rng):
    reg, X, _ = fitted
    bases = [features.Polynomial(2), features.Chebyshev(3), features.Legendre(3), features.Fourier(3)]
    grid = rng.integers(0, 5, (50, 6))
    two_targets = TTRegressor([*bases, features.BSpline(4, degree=2), features.OneHot()], rank=2, alpha=1.0)
    two_targets.fit(grid, rng.random((50, 2)))
    for model, table in [(reg.model_, X), (two_targets.model_, grid)]:
        ttalg.save(tmp_path / "model.npz", model)
        loaded = ttalg.load(tmp_path / "model.npz")
        np.testing.assert_array_equal(loaded(table), model(table))
        np.testing.assert_array_equal(loaded(table[:1]), model(table[:1]))


def test_a_subclass_of_a_feature_map_is_not_saved_as_its_parent(tmp_path):
    class Doubled(features.Legendre):
        def evaluate(self, t):
            return 2 * super().evaluate(t)

    reg = TTRegressor(Doubled(2), rank=1, alpha=1.0).fit([[0], [1]], [0, 1])
    with pytest.raises(TypeError, match="Doubled"):
        ttalg.save(tmp_path / "model.npz", reg.model_)
    with pytest.raises(TypeError, match="model_"):
        ttalg.save(tmp_path / "model.npz", reg)
