"""Out-of-sample errors, and the decisions that they support.

A short table is judged by leave-one-out errors, and a longer one by held-out rows. Either way a group is left
out whole. The uncertainty of a comparison comes from the Bayesian bootstrap over the groups.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ttalg._util.types import Array
from ttalg.data.groups import renumbered
from ttalg.data.rows.chunk import Chunk, sample
from ttalg.data.split import validation_mask
from ttalg.gp.likelihoods.laplace import MAX_ERROR
from ttalg.intervals.calibration_split import splittable
from ttalg.losses import Loss
from ttalg.model.tt_model import TTModel
from ttalg.regression.dataset import Dataset
from ttalg.regression.scaling.loss import StandardizedLoss

MAX_EXACT_ROWS = 1500
"""The exact posterior, which gives the leave-one-out errors, costs the cube of its rows."""

_HELD_OUT_ROWS = 400  # They measure a difference of two errors to a few percent.
MAX_HELD_OUT = 0.2
"""The largest fraction of the groups that any choice holds out."""

_BOOTSTRAP_DRAWS = 64  # They give a mean to within an eighth of its deviation.
_BLEND_WEIGHTS = np.linspace(0, 1, 21)  # Steps of 5% change the error by far less than its uncertainty.
_WINSORIZED_FRACTION = 0.01  # Of the groups: a handful among those that are held out.
MIN_GAIN = 0.04  # The fraction of the loss that counts as a clear gain.


class Split(NamedTuple):
    """Which rows of a subsample train and which validate, for all targets alike.

    Attributes
    ----------
    groups : (M,) integer array
    is_held_out : (M,) boolean array, or None
        None if all rows train.
    has_given_rows : bool
        Whether the user gave the validation rows.
    """

    groups: Array
    is_held_out: Array | None
    has_given_rows: bool

    @classmethod
    def of(cls, groups: Array, has_given_rows: bool, seed: float | None) -> "Split":
        """The split for these groups. `seed` is as for `validation_mask`."""
        n_rows = len(groups)
        groups = splittable(groups)
        if has_given_rows or n_rows <= MAX_EXACT_ROWS:
            return cls(groups, None, has_given_rows)
        n_groups = groups.max() + 1
        fraction = float(np.clip(_HELD_OUT_ROWS / n_groups, MAX_HELD_OUT / 2, MAX_HELD_OUT))
        is_held_out = validation_mask(groups, n_groups, fraction, seed)
        if not is_held_out.any():  # A fraction of very few groups can be none.
            is_held_out = groups == n_groups - 1
        return cls(groups, is_held_out, has_given_rows)

    @property
    def is_leave_one_out(self) -> bool:
        return self.is_held_out is None and not self.has_given_rows

    @property
    def training_groups(self) -> Array:
        return self.groups if self.is_held_out is None else renumbered(self.groups[~self.is_held_out])

    def training_rows(self, rows: Chunk) -> Chunk:
        """The part of the subsample's `rows` that trains."""
        return rows if self.is_held_out is None else rows.take(~self.is_held_out)

    def validation_rows(self, rows: Chunk, dataset: Dataset, max_rows: int) -> Chunk:
        """The part of the subsample's `rows` that is scored, or up to `max_rows` of the user's rows."""
        if dataset.validation is not None:
            return sample(dataset.validation, max_rows)
        return rows if self.is_held_out is None else rows.take(self.is_held_out)

    def validation_groups(self, n_rows: int) -> Array:
        """The groups of the `n_rows` validation rows."""
        if self.has_given_rows:
            return np.arange(n_rows)
        return self.groups if self.is_held_out is None else renumbered(self.groups[self.is_held_out])


class Validation:
    """Compares out-of-sample predictions of one target. They are *values*: scores in the units of `loss`."""

    def __init__(self, rows: Chunk, groups: Array, loss: StandardizedLoss) -> None:
        self.rows = rows
        self.loss = loss
        self._groups = groups
        weights = rows.sqrt_weights() ** 2
        self._weights = weights / weights.sum()

    def values_of(self, model: TTModel) -> Array:
        """The values of a model of encoded rows."""
        return self.loss.values_of(model.decision_function(self.rows.X))

    def error(self, values: Array) -> float:
        """The error in the user's units, as `Sweep.validation_error` defines it."""
        return self.loss.user_error(self._group_errors(self._adapted(values), values).sum())

    def is_clearly_better(self, values: Array, rival: Array) -> bool:
        """Whether `values` remove a fair part of the rival's error, by more than two standard errors."""
        loss = self._adapted(rival)
        rival_errors = self._group_errors(loss, rival)
        gains = rival_errors - self._group_errors(loss, values)
        standard_error = math.sqrt(len(gains)) * gains.std()
        return bool(gains.sum() > max(2 * standard_error, MIN_GAIN * rival_errors.sum()))

    def blend_weight(self, simple: Array, flexible: Array) -> float:
        """The posterior mean of the w in [0, 1] for which ``simple + w * (flexible - simple)`` is best.

        The errors are winsorized, so that a few extreme rows do not decide for all others. If the result is
        then worse than `simple`, the extreme rows count in full.
        """
        loss = self._adapted((simple + flexible) / 2)
        errors = np.array(
            [self._group_errors(loss, simple + w * (flexible - simple)) for w in _BLEND_WEIGHTS]
        )
        # The log loss has a light tail, which holds most of its information.
        if self.loss.loss.link == "logit":
            return self._mean_best_weight(errors)
        caps = np.quantile(errors, 1 - _WINSORIZED_FRACTION, axis=1, method="lower", keepdims=True)
        weight = self._mean_best_weight(np.minimum(errors, caps))
        totals = errors.sum(axis=1)
        is_worse_than_simple = np.interp(weight, _BLEND_WEIGHTS, totals) > totals[0]
        return min(weight, self._mean_best_weight(errors)) if is_worse_than_simple else weight

    def relative_gain(self, values: Array, rival: Array) -> float:
        """The fraction of the rival's mean loss that `values` remove."""
        loss = self._adapted(rival)
        rival_error = self._group_errors(loss, rival).sum()
        return float(1 - self._group_errors(loss, values).sum() / rival_error) if rival_error > 0 else 0.0

    def _mean_best_weight(self, errors: Array) -> float:
        return float(_BLEND_WEIGHTS[np.argmin(errors @ self._bootstrap_weights, axis=0)].mean())

    @cached_property
    def _bootstrap_weights(self) -> Array:
        """A fixed seed keeps the choices repeatable."""
        return np.random.default_rng(0).exponential(size=(self._groups.max() + 1, _BOOTSTRAP_DRAWS))

    def _adapted(self, values: Array) -> Loss:
        return self.loss.adapted(self.rows.y, values, self._weights)

    def _group_errors(self, loss: Loss, values: Array) -> Array:
        """Each group's part of the mean loss."""
        with np.errstate(all="ignore"):
            errors = np.nan_to_num(loss.error(self.rows.y, values), nan=MAX_ERROR).clip(0, MAX_ERROR)
        return np.bincount(self._groups, self._weights * errors)
