"""`TTRegressor`: tensor-train regression as a scikit-learn estimator."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from ttalg._types import Array, Seed
from ttalg.features import Chebyshev, FeatureMap
from ttalg.regression.chunk import Chunk, local_rows
from ttalg.regression.loop import Sweep, fit
from ttalg.regression.model import TTModel
from ttalg.regression.penalties import Penalty
from ttalg.regression.problem import Problem
from ttalg.regression.registry import get_solver
from ttalg.regression.rows import Rows
from ttalg.regression.solver import Solver
from ttalg.train.tensor_train import TensorTrain

_TABLE = {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}


class TTRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Regression whose weight tensor is a tensor train, with one feature map for each column.

    It minimises ``sum(sample_weight * (y - prediction)**2) + alpha * penalty(W)``.

    Parameters
    ----------
    features : FeatureMap, or one for each column
    rank : int
        The rank of every bond, as far as the shape allows. For a solver that adapts ranks, their cap.
    alpha : float or "auto"
        The weight of the penalty.
    penalty : Penalty, optional
        By default the ridge penalty, the squared norm of W.
    solver : str or Solver
        A name from `available_solvers`, or an instance. Its settings are the parameters ``solver__...``.
    fit_intercept : bool
        Whether the mean of y is taken out first, with no penalty.
    max_sweeps : int
    tol : float
        The fit stops when a sweep changes the objective by less than this share of it. 0 runs every sweep.
    init : TensorTrain, optional
        A warm start, such as an earlier fit's ``model_.weights``. It is rounded or widened to `rank`.
    shuffle : bool
        Whether rows that are held out are spread over the table. With False they are the last rows.
    callback : callable, optional
        Called as ``callback(model, record)`` after each sweep. A true result ends the fit.
    random_state : int, Generator or None
    verbose : bool or None
        Whether to show a progress bar. With None, a fit that lasts shows one on a terminal or in a notebook.

    Attributes
    ----------
    model_ : TTModel
        Set after each sweep, so it is usable after Ctrl-C.
    history_ : list of Sweep
        One record for each sweep.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(-1, 1, (500, 3))
    >>> y = X[:, 0] + X[:, 1] * X[:, 2]
    >>> reg = ttalg.TTRegressor(ttalg.features.Chebyshev(3), rank=3, alpha=1e-9).fit(X, y)
    >>> reg.predict([[0.5, 0.5, 0.5]]).round(6)
    array([0.75])
    """

    def __init__(
        self,
        features: FeatureMap | Sequence[FeatureMap] | None = None,
        rank: int = 8,
        alpha: float | str = 1.0,
        penalty: Penalty | None = None,
        solver: str | Solver = "als",
        *,
        fit_intercept: bool = True,
        max_sweeps: int = 50,
        tol: float = 1e-3,
        init: TensorTrain | None = None,
        shuffle: bool = True,
        callback: Callable[[TTModel, Sweep], object] | None = None,
        random_state: Seed = None,
        verbose: bool | None = None,
    ) -> None:
        self.features = features
        self.rank = rank
        self.alpha = alpha
        self.penalty = penalty
        self.solver = solver
        self.fit_intercept = fit_intercept
        self.max_sweeps = max_sweeps
        self.tol = tol
        self.init = init
        self.shuffle = shuffle
        self.callback = callback
        self.random_state = random_state
        self.verbose = verbose

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A solver given by name becomes an instance when one of its settings is set."""
        solver = params.get("solver", self.solver)
        if isinstance(solver, str) and any(name.startswith("solver__") for name in params):
            params["solver"] = get_solver(solver)
        super().set_params(**params)
        return self

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : (M, N) table
        y : (M,) array
        sample_weight : (M,) array, optional
        X_val, y_val, sample_weight_val : optional
            Validation rows. They are scored after each sweep, guide the search for alpha, and are not fitted.
        """
        solver = get_solver(self.solver) if isinstance(self.solver, str) else self.solver
        if not isinstance(solver, Solver):
            raise TypeError(f"solver must be a name or an instance of a Solver, not {solver!r}.")
        if (X_val is None) != (y_val is None):
            raise ValueError("Validation rows need both X_val and y_val.")
        data = self._rows(X, y, sample_weight, reset=True)
        validation = None if X_val is None else self._rows(X_val, y_val, sample_weight_val, reset=False)
        problem = Problem.build(
            data,
            self._feature_maps(),
            self.rank,
            1.0 if self.alpha == "auto" else self.alpha,  # type: ignore[arg-type]
            penalty=self.penalty,
            fit_intercept=self.fit_intercept,
            validation=validation,
        )
        problem.alpha_is_free = self.alpha == "auto"
        history: list[Sweep] = []

        def publish(train: TensorTrain, record: Sweep) -> object:
            history.append(record)
            self.model_, self.history_ = problem.model(train), history
            return self.callback is not None and self.callback(self.model_, record)

        fit(
            problem,
            solver,
            init=self.init,
            max_sweeps=self.max_sweeps,
            tol=self.tol,
            shuffle=self.shuffle,
            rng=self.random_state,
            callback=publish,
            verbose=self.verbose,
        )
        return self

    def predict(self, X: ArrayLike) -> Array:
        """The predictions for an (M, N) table, of shape (M,)."""
        check_is_fitted(self, "model_")
        return self.model_(validate_data(self, X, reset=False, **_TABLE))

    def _rows(self, X: Any, y: Any, sample_weight: Any, reset: bool) -> Rows[Chunk]:
        X, y = validate_data(self, X, y, reset=reset, y_numeric=True, **_TABLE)
        if sample_weight is not None:
            sample_weight = check_array(
                sample_weight, dtype=float, ensure_2d=False, input_name="sample_weight"
            )
            if sample_weight.shape != y.shape:
                raise ValueError(f"sample_weight has shape {sample_weight.shape}, and y has {y.shape}.")
            if sample_weight.min() < 0 or not sample_weight.any():
                raise ValueError("sample_weight must have no negative weight, and must not be all zero.")
        return local_rows(X, np.asarray(y, dtype=float), sample_weight)

    def _feature_maps(self) -> list[FeatureMap]:
        features: Any = Chebyshev(4) if self.features is None else self.features
        maps = list(features) if isinstance(features, list | tuple) else [features] * self.n_features_in_
        if len(maps) != self.n_features_in_:
            raise ValueError(f"There are {len(maps)} feature maps for {self.n_features_in_} columns.")
        for feature in maps:
            if not isinstance(feature, FeatureMap):
                raise TypeError(
                    f"features must be instances of FeatureMap, like Chebyshev(4), not {feature!r}."
                )
        return maps
