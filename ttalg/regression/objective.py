"""`Objective`: what a fit minimizes, under any loss, and the least-squares problems that approximate it.

In standard units (see `ttalg.regression.scaling`), with f the train's value at a row::

    objective(V) = sum(weight * loss(y, intercept + scale * f)) / (scale² * mean_hessian / 2)
                   + alpha * penalty(V)

The loss's second argument is the *score*: the prediction before any inverse link.

A quadratic loss makes this a least-squares `Problem` on the standardized target. Any other loss is replaced
by its quadratic model around a train. A row whose loss has the gradient g and the Hessian h with respect to f
then gets::

    working target = f - g / h,        working weight = weight * h / 2

See McCullagh and Nelder, Generalized Linear Models, 2nd edition (1989), section 2.5.
"""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from ttalg._util.types import Array
from ttalg.data.rows.base import Rows
from ttalg.data.rows.chunk import Chunk, quasi_random
from ttalg.features import FeatureMap
from ttalg.losses import Loss, get_loss
from ttalg.model.tt_model import TTModel
from ttalg.regression.columns import Column, fit_feature_maps, measure_columns
from ttalg.regression.dataset import Dataset
from ttalg.regression.penalties import Penalty, Ridge
from ttalg.regression.problem import INNER_TOL, Problem
from ttalg.regression.scaling import Scaling
from ttalg.regression.scaling.features import scaled_column, scaling_exponents, unscaled_feature
from ttalg.regression.scaling.loss import StandardizedLoss
from ttalg.regression.scaling.target import ADAPTATION_ROWS, fit_constant, mean_and_scale
from ttalg.regression.sweep.block import Block, Reweighting
from ttalg.regression.sweep.device import HOST, Host
from ttalg.train.tensor_train import TensorTrain


@dataclass(eq=False)
class Objective:
    """A loss, a penalty and alpha, over the trains of bounded rank on a dataset's columns.

    Every train, alpha and loss that an objective takes or returns is in standard units, except where a method
    says otherwise. To change a field, use `dataclasses.replace`, whose result starts with empty caches.

    Attributes
    ----------
    dataset : Dataset
        Its targets are standardized if the loss is quadratic. Any other loss needs them as they were given.
    columns : sequence of Column
        The fitted and scaled feature maps.
    scaling : Scaling
    loss_function : Loss
    penalty : Penalty
    alpha : float
        The penalty's weight.
    rank : int
        The upper bound on the ranks.
    bond_ranks : tuple of int, or None
        A bound for each bond, in place of `rank`.
    alpha_is_free : bool
        Whether the user gave no number for alpha, so that the fit may choose one.
    device : Host
        Where the products of the sweeps run.
    inner_tol, shape, ranks, n_rows, total_weight
        As for `Problem`.
    """

    dataset: Dataset
    columns: Sequence[Column]
    scaling: Scaling
    loss_function: Loss
    penalty: Penalty
    alpha: float
    rank: int
    bond_ranks: tuple[int, ...] | None = None
    alpha_is_free: bool = False
    device: Host = HOST
    inner_tol: float = INNER_TOL

    def __post_init__(self) -> None:
        # This problem owns the blocks and their caches. Solvers get copies of it.
        self._problem = Problem(
            self.dataset,
            self.columns,
            self.rank,
            self.penalty,
            self.alpha,
            bond_ranks=self.bond_ranks,
            device=self.device,
            inner_tol=self.inner_tol,
        )
        self.shape = self._problem.shape
        self.ranks = self._problem.ranks
        self.n_rows = self.dataset.n_rows
        self.total_weight = self.dataset.total_weight

    @classmethod
    def build(
        cls,
        dataset: Dataset,
        features: Sequence[FeatureMap],
        rank: int,
        alpha: float,
        *,
        loss: str | Loss = "squared_error",
        penalty: Penalty | None = None,
        fit_intercept: bool = True,
        device: Host = HOST,
    ) -> Self:
        """Fit one feature map to each column, and convert the user's `dataset` and `alpha` to standard units.

        The other parameters are those of `TTRegressor`.
        """
        if penalty is None:
            penalty = Ridge()
        if not isinstance(penalty, Penalty):
            raise TypeError(f"penalty must be a Penalty such as Roughness(), or None, not {penalty!r}.")
        loss = get_loss(loss)
        scaling, adapted_loss = fit_constant(dataset, loss, fit_intercept)

        # The start of a fit is made from each column's covariance with the residuals of the constant.
        if loss.is_quadratic:
            dataset = dataset.map(Chunk.standardized, scaling.intercept, scaling.scale)
            residuals = dataset.rows
        else:
            residuals = dataset.rows.map(_negative_gradient, adapted_loss, scaling.intercept)
            residuals = residuals.map(Chunk.standardized, *mean_and_scale(residuals, center=False))
        columns = measure_columns(residuals, fit_feature_maps(residuals, features))

        scaling = replace(scaling, exponents=scaling_exponents(columns))
        columns = [scaled_column(column, exponent) for column, exponent in zip(columns, scaling.exponents)]
        alpha = scaling.standard_alpha(alpha)
        return cls(dataset, columns, scaling, loss, penalty, alpha, rank, device=device)

    @property
    def rows(self) -> Rows[Block]:
        """The training rows, in blocks that cache their features and their contractions with the cores."""
        return self._problem.rows

    # Variants of this objective.

    def with_alpha(self, alpha: float) -> Self:
        """A copy with this alpha, which shares the blocks and their caches."""
        other = copy.copy(self)
        other.alpha = alpha
        return other

    def with_rows(self, rows: Rows[Chunk]) -> Self:
        """This objective on the same training rows with other weights."""
        return replace(self, dataset=replace(self.dataset, rows=rows))

    def with_intercept(self, intercept: float) -> Self:
        """This objective with another intercept. Its targets must not be standardized."""
        assert not self.loss_function.is_quadratic
        return replace(self, scaling=replace(self.scaling, intercept=intercept))

    # Its value at a train.

    def value(self, train: TensorTrain) -> float:
        """The loss plus alpha times the penalty."""
        return self.loss(train) + self.penalty_term(train)

    def loss(self, train: TensorTrain) -> float:
        """The weighted sum of `Loss.error` over the training rows."""
        if self.loss_function.is_quadratic:
            return self._problem.loss(train)
        return self._total_error(self.rows, train)

    def penalty_term(self, train: TensorTrain) -> float:
        """Alpha times the penalty. It is 0 for an alpha of 0, even if the penalty overflows."""
        if self.alpha == 0:
            return 0.0
        return self.alpha * self._problem.penalty_of(train)

    def validation_error(self, train: TensorTrain) -> float | None:
        """The root of the weighted mean of `Loss.error` over the validation rows, if there are any."""
        rows = self._problem.validation
        if rows is None or self.loss_function.is_quadratic:
            return self._problem.validation_error(train)
        return math.sqrt(self._total_error(rows, train) / self.dataset.validation_weight)

    # Its least-squares problems.

    def least_squares(self) -> Problem:
        """A solver's own copy of the least-squares problem on the dataset's targets.

        For a quadratic loss, that problem is the objective itself. Under any other loss its alpha is fixed,
        since a solver would judge alpha by squared errors.
        """
        problem = self._problem.with_alpha(self.alpha)
        problem.alpha_is_free = self.alpha_is_free and self.loss_function.is_quadratic
        return problem

    def problem_around(self, train: TensorTrain, loss: Loss, step_length: float) -> Problem:
        """The least-squares problem that has the gradient of this objective at `train`.

        `loss` is the `adapted_loss` at `train`. A `step_length` below 1 divides the Hessian, which shortens
        the step to the problem's minimum and leaves the stationary points unchanged.
        """
        return self.least_squares().reweighted(self.reweighting(loss, step_length), train)

    def reweighting(self, loss: Loss, step_length: float = 1.0) -> Reweighting:
        """The function from targets and a train's values to working targets and factors on the weights."""
        if loss.is_quadratic:
            return _unchanged_rows  # A quadratic loss is its own quadratic model, and needs no damping.
        return partial(StandardizedLoss(loss, self.scaling).working_rows, step_length=step_length)

    def adapted_loss(self, train: TensorTrain) -> Loss:
        """The loss function, with any threshold (such as Huber's) set from the errors of `train`."""
        return self._adapted_on(self.rows, train)

    def value_under(self, loss: Loss, train: TensorTrain) -> float:
        """The function that `problem_around` approximates, for a non-quadratic `loss` from `adapted_loss`.

        Unlike `value`, it sums `Loss.value` and not `Loss.error`, and does not adapt the loss to `train`.
        """
        return self._total(loss.value, self.rows, train) + self.penalty_term(train)

    # Results in the user's units.

    def model(self, train: TensorTrain) -> TTModel:
        """The model that `train` represents, in the user's units."""
        exponents = self.scaling.exponents
        low, high = self.loss_function.domain
        return TTModel(
            self.scaling.user_weights(train),
            tuple(unscaled_feature(column) for column in self.columns),
            tuple(np.ldexp(column.mean, -exponent) for column, exponent in zip(self.columns, exponents)),
            self.scaling.intercept,
            link=self.loss_function.link,
            domain=(float(low), float(high)),
        )

    def user_error(self, error: float) -> float:
        """The root of a mean loss as the history reports it: an RMSE, or the mean of a non-quadratic loss."""
        if self.loss_function.is_quadratic:
            return error * self.scaling.scale
        return self.scaling.user_loss(error * error)

    def _adapted_on(self, rows: Rows[Block], train: TensorTrain) -> Loss:
        """The loss function, adapted to the errors of `train` on a sample of `rows`."""
        if not self.loss_function.is_adaptive:
            return self.loss_function
        samples = rows.sum(_sampled_values, train, ADAPTATION_ROWS / self.n_rows)
        y, values, weights = np.ascontiguousarray(np.hstack(samples))
        return self.loss_function.adapted(y, self.scaling.intercept + self.scaling.scale * values, weights)

    def _total_error(self, rows: Rows[Block], train: TensorTrain) -> float:
        """The weighted sum of `Loss.error` over `rows`, with the loss adapted to those same rows."""
        loss = self._adapted_on(rows, train)
        return max(self._total(loss.error, rows, train), 0.0)

    def _total(self, cost: Callable[[Array, Array], Array], rows: Rows[Block], train: TensorTrain) -> float:
        """The weighted sum of ``cost(y, score)`` over `rows`, in standard units."""
        return rows.sum(_block_total, cost, self.scaling, train) / self.scaling.user_loss(1.0)


def _negative_gradient(chunk: Chunk, loss: Loss, intercept: float) -> Chunk:
    """These rows with the loss's negative gradient at a constant score as their target."""
    gradient, _ = loss.derivatives(chunk.y, np.full(len(chunk), intercept))
    return replace(chunk, y=-gradient)


def _unchanged_rows(y: Array, values: Array) -> tuple[Array, Array]:
    return y, np.ones(len(y))


def _sampled_values(block: Block, train: TensorTrain, fraction: float) -> list[Array]:
    """A (3, K) array of targets, values and weights for a fraction of the block's rows.

    The array is returned in a list, so that `Rows.sum` collects the blocks' arrays and does not add them.
    """
    y, values, weights = block.values(train)
    weighted = np.array([y, values, weights])[:, weights > 0]
    return [weighted[:, quasi_random(0, weighted.shape[1]) < fraction]]


def _block_total(
    block: Block, cost: Callable[[Array, Array], Array], scaling: Scaling, train: TensorTrain
) -> float:
    """The weighted sum of ``cost(y, score)``. An overflow makes it infinite, which rejects the train."""
    y, values, weights = block.values(train)
    has_weight = weights > 0
    with np.errstate(all="ignore"):
        scores = scaling.intercept + scaling.scale * values[has_weight]
        total = float(np.dot(weights[has_weight], cost(y[has_weight], scores)))
    return math.inf if math.isnan(total) else total
