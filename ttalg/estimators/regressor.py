"""`TTRegressor`: tensor-train regression as a scikit-learn estimator."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, Literal, Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from ttalg._util.types import Seed
from ttalg.auto.options import Options
from ttalg.data.examples import read_examples
from ttalg.estimators.trains import TrainEstimator, read_validation
from ttalg.features import FeatureMap
from ttalg.losses import Loss
from ttalg.model.tt_model import MultiTargetModel, TTModel
from ttalg.regression.dataset import Dataset
from ttalg.regression.loop import Sweep
from ttalg.regression.penalties import Penalty
from ttalg.regression.solver import Solver
from ttalg.train.tensor_train import TensorTrain


class TTRegressor(TrainEstimator, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Regression whose weight tensor is a tensor train, with one feature map for each column.

    It minimizes ``sum(sample_weight * loss(y, score)) + alpha * penalty(W)``, where a row's score is
    ``intercept + <W, φ₁(x₁) ∘ ... ∘ φₙ(xₙ)>``. The defaults need no tuning and no preprocessing: the table
    may hold numbers, categories, text, dates and missing values. With them, the result is averaged with an
    additive model, as far as out-of-sample errors favour that.

    Parameters
    ----------
    features : "auto", FeatureMap or sequence of FeatureMap, default "auto"
        "auto" learns each column's feature map from the data. A single feature map applies to every column
        but the categorical ones, which get `OneHot`. A sequence has one for each column.
    rank : "auto" or int, default "auto"
        The rank of every bond, as far as the shape allows. For a solver that adapts ranks, their upper bound.
        "auto" raises the rank while the fit improves, and then compresses a model with learned features.
    alpha : "auto" or float, default "auto"
        The weight of the penalty. For learned features, "auto" is the estimated ratio of noise to signal,
        checked out of sample. Otherwise it is the best value on held-out rows. A solver that chooses alpha
        only starts from that value.
    penalty : Penalty, optional
        By default the ridge penalty, which is the squared norm of W.
    solver : str or Solver, default "als"
        A name from `available_solvers`, or an instance. Its settings are the parameters ``solver__...``.
    loss : {"squared_error", "poisson", "gamma", "huber"} or Loss, default "squared_error"
        See `ttalg.losses`. A solver can choose alpha only under a quadratic loss.
    intervals : bool, default False
        Whether to calibrate `predict_interval` and `return_std`, which takes a second fit on fewer rows.
    max_parameters : int, optional
        The most numbers that `model_` may store, intervals included. Several targets divide them equally.
    fit_intercept : bool, default True
        Whether to fit an unpenalized constant first, such as the mean of y.
    max_sweeps : "auto" or int, default "auto"
        "auto" is 50, or fewer for learned features, whose final fit starts close to the optimum.
    tol : float, default 1e-3
        The fit stops when a sweep changes the objective by at most this fraction. 0 runs every sweep.
    init : TTModel or TensorTrain, optional
        A warm start, which is rounded or padded to `rank`. An earlier fit's ``model_`` includes its learned
        feature maps, and suits any rows of the same columns. Its ``weights`` alone need the same rows and
        features.
    shuffle : bool, default True
        Whether held-out rows are spread over the table. With False they are the last rows, or the last groups
        of rows that belong together, such as the visits of one subject.
    callback : callable, optional
        Called as ``callback(model, record)`` after each sweep. A true result ends the fit.
    device : str or torch.device, optional
        Where the products of the sweeps run, such as "cuda". It needs PyTorch. `model_` holds NumPy arrays.
    random_state : int or numpy.random.Generator, optional
        With None, the automatic choices use a fixed seed, so the default fit is repeatable.
    verbose : bool, optional
        Whether to show a progress bar over all stages. With None, a bar appears on a terminal or in a
        notebook if the fit takes long.

    Attributes
    ----------
    model_ : TTModel, or MultiTargetModel for a 2-D y
        The fitted model. After Ctrl-C, it is the best model so far, provided that every target has one.
    history_ : list of Sweep, or one such list for each target
        One record for each sweep of the final fit, with the ranks and the alpha that were chosen.
    n_iter_ : int, or an array with one for each target
        The number of those sweeps.
    report_ : Report
        Each stage of the fit, with its seconds, its validation error and its choices. It prints as a table.
    n_features_in_ : int
        The number of columns of the training table.
    feature_names_in_ : (N,) array
        The names of those columns, if they have names.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(-1, 1, (500, 3))
    >>> y = X[:, 0] + X[:, 1] * X[:, 2]
    >>> ttalg.TTRegressor().fit(X, y).predict([[0.5, 0.5, 0.5]]).round(2)
    array([0.75])
    >>> reg = ttalg.TTRegressor(ttalg.features.Chebyshev(3), rank=3, alpha=1e-9).fit(X, y)
    >>> reg.predict([[0.5, 0.5, 0.5]]).round(6)
    array([0.75])
    """

    def __init__(
        self,
        features: FeatureMap | Sequence[FeatureMap] | Literal["auto"] = "auto",
        rank: int | Literal["auto"] = "auto",
        alpha: float | Literal["auto"] = "auto",
        penalty: Penalty | None = None,
        solver: str | Solver = "als",
        *,
        loss: str | Loss = "squared_error",
        intervals: bool = False,
        max_parameters: int | None = None,
        fit_intercept: bool = True,
        max_sweeps: int | Literal["auto"] = "auto",
        tol: float = 1e-3,
        init: TTModel | MultiTargetModel | TensorTrain | None = None,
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
        self.loss = loss
        self.intervals = intervals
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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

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
            A pandas, polars or Arrow table, an array or memory map, a dict of columns, a list of rows or
            records; or a Dask array or DataFrame.
        y : (M,) or (M, T) array
            The targets. Each of several targets gets a model of its own. Many may share a kernel.
        sample_weight : (M,) array, optional
            A non-negative importance weight for each row.
        groups : (M,) array, optional
            A label of any type for each row's group, such as its subject. The rows of a group may share their
            noise, and stay on one side of every validation split. Without it, groups are detected from ties.
        X_val, y_val, sample_weight_val : optional
            Validation rows, in the same forms. They are scored after each sweep and are never fitted. The
            automatic choices, and a solver that needs validation rows, use them in place of
            held-out rows. The calibration of intervals and quantiles still holds out training rows.

        Returns
        -------
        self

        Raises
        ------
        ValueError
            If a parameter is out of range, the sizes disagree, X holds infinity, or a target is not finite or
            is outside the loss's domain.
        MemoryError
            If a fit at this rank would not fit in memory.
        """
        options = Options(**self.get_params(deep=False))
        training = read_examples(X, y, sample_weight, groups=groups)
        validation = read_validation(X_val, y_val, sample_weight_val, training)
        combine = itemgetter(0) if training.is_vector else MultiTargetModel
        validation_targets = [None] * len(training.targets) if validation is None else validation.targets
        datasets = [Dataset(*rows, training.groups) for rows in zip(training.targets, validation_targets)]
        self._fit_targets(datasets, training.schema, options, combine, is_single=training.is_vector)
        return self

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """Predict the targets of a table.

        Parameters
        ----------
        X : (M, N) table
            For a Dask array the results are lazy arrays, and for a Dask DataFrame lazy Series or DataFrames.
        return_std : bool, default False
            Whether to return the expected size of the errors too. It needs a fit with ``intervals=True``.

        Returns
        -------
        predictions : (M,) array, or (M, T) for several targets
        std : array of the same shape
            Only with `return_std`. The root mean square of the error to expect at each row.
        """
        check_is_fitted(self, "model_")
        if return_std:
            return self._apply_pair(partial(self.model_.predict, return_std=True), X)
        return self._apply(self.model_, X)

    def predict_interval(self, X: ArrayLike, coverage: float = 0.9) -> tuple[Any, Any]:
        """Predict an interval for each row's target. It needs a fit with ``intervals=True``.

        Parameters
        ----------
        X : (M, N) table
        coverage : float, default 0.9
            The probability that a new target lies in its interval.

        Returns
        -------
        low, high : arrays
            The ends of the intervals, in the shape of the predictions.

        Examples
        --------
        >>> rng = np.random.default_rng(0)
        >>> X = rng.random((1000, 1))
        >>> reg = ttalg.TTRegressor(intervals=True).fit(X, 10 * X[:, 0] + rng.uniform(-1, 1, 1000))
        >>> np.round(reg.predict_interval([[0.5]], coverage=0.95))
        array([[4.],
               [6.]])
        """
        check_is_fitted(self, "model_")
        return self._apply_pair(partial(self.model_.predict_interval, coverage=coverage), X)
