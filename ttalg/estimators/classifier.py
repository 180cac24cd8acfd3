"""`TTClassifier`: logistic regression on tensor trains, as a scikit-learn estimator."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_is_fitted

from ttalg._util.checks import check_non_negative
from ttalg._util.types import Array, Seed
from ttalg.auto.options import Options
from ttalg.data.examples import Examples, read_examples
from ttalg.data.labels import as_scalars, find_labels
from ttalg.data.messages import listed, warn
from ttalg.data.rows.chunk import Chunk
from ttalg.estimators.trains import TrainEstimator, read_validation
from ttalg.features import FeatureMap
from ttalg.losses import LogLoss
from ttalg.model.classes import ClassModel
from ttalg.model.tt_model import TTModel
from ttalg.regression.dataset import Dataset
from ttalg.regression.loop import Sweep
from ttalg.regression.penalties import Penalty
from ttalg.regression.solver import Solver
from ttalg.train.tensor_train import TensorTrain

# More classes than this, with fewer than two rows each on average, are probably amounts or identifiers.
_MANY_CLASSES = 20


class TTClassifier(TrainEstimator, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Classification whose log-odds are a tensor train, with one feature map for each column.

    It is `TTRegressor` with the log loss, and takes the same tables with no tuning. Two classes need one
    train. More classes get one train each, fitted one-vs-rest.

    Parameters
    ----------
    features, rank, alpha, penalty, solver
        As for `TTRegressor`.
    class_weight : "balanced" or dict, optional
        A factor on the weight of each class's rows, by label. "balanced" gives all classes the same total
        weight. The predicted probabilities then assume class priors in proportion to the total weights.
    max_parameters, fit_intercept, max_sweeps, tol, init, shuffle, callback, device, random_state, verbose
        As for `TTRegressor`.

    Attributes
    ----------
    classes_ : (K,) array
        The labels, sorted. Labels that no NumPy dtype holds, such as times with a zone, are objects.
    model_ : ClassModel
        The fitted model.
    history_ : list of Sweep, or one such list for each of more than two classes
        One record for each sweep of the final fit. The errors in it are log losses.
    n_iter_ : int, or an array with one for each of more than two classes
        The number of those sweeps.
    report_, n_features_in_, feature_names_in_
        As for `TTRegressor`.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(-1, 1, (300, 2))
    >>> y = np.where(X[:, 0] * X[:, 1] > 0, "same", "opposite")
    >>> clf = ttalg.TTClassifier().fit(X, y)
    >>> clf.predict([[0.7, 0.7], [0.7, -0.7]])
    array(['same', 'opposite'], dtype=object)
    >>> clf.predict_proba([[0.7, 0.7]]).round(1)
    array([[0., 1.]])
    """

    def __init__(
        self,
        features: FeatureMap | Sequence[FeatureMap] | Literal["auto"] = "auto",
        rank: int | Literal["auto"] = "auto",
        alpha: float | Literal["auto"] = "auto",
        penalty: Penalty | None = None,
        solver: str | Solver = "als",
        *,
        class_weight: Mapping[Any, float] | Literal["balanced"] | None = None,
        max_parameters: int | None = None,
        fit_intercept: bool = True,
        max_sweeps: int | Literal["auto"] = "auto",
        tol: float = 1e-3,
        init: ClassModel | TensorTrain | None = None,
        shuffle: bool = True,
        callback: Callable[[TTModel, Sweep], object] | None = None,
        device: Any = None,
        random_state: Seed = None,
        verbose: bool | None = None,
    ) -> None:
        self.features = features
        self.rank = rank
        self.alpha = alpha
        self.penalty = penalty
        self.solver = solver
        self.class_weight = class_weight
        self.max_parameters = max_parameters
        self.fit_intercept = fit_intercept
        self.max_sweeps = max_sweeps
        self.tol = tol
        self.init = init
        self.shuffle = shuffle
        self.callback = callback
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    @property
    def classes_(self) -> Array:
        """The labels, in the order of the columns of `predict_proba`."""
        return np.asarray(self.model_.classes)

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : (M, N) table
            Any table that `TTRegressor.fit` takes.
        y : (M,) array_like
            The labels, of any type.
        sample_weight : (M,) array, optional
            A non-negative weight for each row.
        groups : (M,) array, optional
            The group of each row, as for `TTRegressor.fit`.
        X_val, y_val, sample_weight_val : optional
            Validation rows, as for `TTRegressor.fit`.

        Returns
        -------
        self

        Raises
        ------
        ValueError
            If y has only one class, a missing label or continuous values, or `class_weight` does not match
            the classes.

        Warns
        -----
        DataWarning
            If y has so many classes that it probably holds amounts.
        """
        settings = self.get_params(deep=False)
        class_weight = settings.pop("class_weight")
        options = Options(**settings, loss=LogLoss())
        training = read_examples(X, y, sample_weight, groups=groups, labels=True)
        classes = _checked_classes(training)
        totals = training.targets[0].sum(_class_totals, len(classes))
        factors = _class_factors(class_weight, as_scalars(classes), totals)
        validation = read_validation(X_val, y_val, sample_weight_val, training)
        datasets = _OneVsRest(training, validation, factors)
        combine = partial(ClassModel, classes=classes)
        self._fit_targets(datasets, training.schema, options, combine, is_single=len(datasets) == 1)
        return self

    def predict(self, X: ArrayLike) -> Any:
        """Predict the most probable label of each row.

        Parameters
        ----------
        X : (M, N) table

        Returns
        -------
        (M,) array
            Elements of `classes_`. The result is lazy for a Dask table.
        """
        check_is_fitted(self, "model_")
        return self._apply(self.model_.predict, X)

    def predict_proba(self, X: ArrayLike) -> Any:
        """Predict the probability of each class.

        Parameters
        ----------
        X : (M, N) table

        Returns
        -------
        (M, K) array
            A column for each of `classes_`. The result is lazy for a Dask table.
        """
        check_is_fitted(self, "model_")
        return self._apply(self.model_.predict_proba, X)

    def decision_function(self, X: ArrayLike) -> Any:
        """Predict the log-odds.

        Parameters
        ----------
        X : (M, N) table

        Returns
        -------
        (M,) or (M, K) array
            For two classes, the log-odds of the second. For more, the log-odds of each class against the
            rest. The result is lazy for a Dask table.
        """
        check_is_fitted(self, "model_")
        return self._apply(self.model_.decision_function, X)


def _checked_classes(training: Examples) -> Array:
    """The sorted labels, after the checks and warnings that concern y as a whole."""
    assert training.classes is not None
    classes = training.classes
    if not training.is_vector:
        message = "A column-vector y was passed when a 1d array was expected. It is read as one."
        warnings.warn(message, DataConversionWarning, stacklevel=3)
    if len(classes) < 2:
        raise ValueError(
            f"A classifier needs at least two classes, and y has one class: {listed(as_scalars(classes))}."
        )
    n_rows = training.targets[0].sum(len)
    if len(classes) > max(_MANY_CLASSES, n_rows / 2):
        warn(f"y has {len(classes):,} classes, and each gets a fit of its own. For amounts, use TTRegressor.")
    return classes


def _class_totals(chunk: Chunk, n_classes: int) -> Array:
    """The total weight of each class. The chunk's targets are the positions of its labels."""
    return np.bincount(chunk.y.astype(int), chunk.sqrt_weights() ** 2, n_classes)


def _class_factors(class_weight: Any, labels: list[Any], totals: Array) -> Array | None:
    """The factor on the weights of each class, whose total weights are `totals`. None stands for all ones."""
    if class_weight is None:
        return None
    if isinstance(class_weight, str) and class_weight == "balanced":
        has_weight = totals > 0
        factors = np.zeros(len(labels))
        factors[has_weight] = totals[has_weight].mean() / totals[has_weight]
        return factors
    if not isinstance(class_weight, Mapping):
        raise ValueError(f'class_weight must be "balanced", a dict by label or None, not {class_weight!r}.')

    positions = find_labels(class_weight, labels)
    unknown_keys = [key for key, position in zip(class_weight, positions) if position < 0]
    n_matched = len(class_weight) - len(unknown_keys)
    # A fold of a cross-validation may lack a class, so an unknown key is an error only if a class has no key.
    if unknown_keys and n_matched < len(labels):
        raise ValueError(f"class_weight has {listed(unknown_keys)}, and the classes are {listed(labels)}.")
    factors = np.ones(len(labels))
    for (key, factor), position in zip(class_weight.items(), positions):
        check_non_negative(f"class_weight[{key!r}]", factor)
        if position >= 0:
            factors[position] = factor
    if factors @ totals == 0:
        raise ValueError("There is nothing to fit: class_weight leaves no class any weight.")
    return factors


class _OneVsRest(Sequence[Dataset]):
    """The dataset of each train, with the target 1 for the train's class and 0 for the others.

    A dataset is made when it is needed, so that memory does not grow as the classes times the rows.
    """

    def __init__(self, training: Examples, validation: Examples | None, factors: Array | None) -> None:
        assert training.classes is not None
        n_classes = len(training.classes)
        self._positive_classes = range(1, 2) if n_classes == 2 else range(n_classes)
        validation_rows = None if validation is None else validation.targets[0]
        self._labelled = Dataset(training.targets[0], validation_rows, training.groups)
        self._factors = factors

    def __len__(self) -> int:
        return len(self._positive_classes)

    def __getitem__(self, index: Any) -> Any:
        return self._labelled.map(_binarized, self._positive_classes[index], self._factors)


def _binarized(chunk: Chunk, positive_class: int, factors: Array | None) -> Chunk:
    """The chunk with the indicator of one class as its target, and with its weights times the `factors`."""
    weights = chunk.weights
    if factors is not None:
        weights = chunk.sqrt_weights() ** 2 * factors[chunk.y.astype(int)]
    return replace(chunk, y=(chunk.y == positive_class).astype(float), weights=weights)
