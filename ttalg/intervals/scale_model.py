"""The residual scale model: a small additive model of the logarithm of the errors' size.

It is a gamma regression of the absolute errors, fitted by backfitting with Fisher scoring (Hastie and
Tibshirani, Generalized Additive Models, 1990). Each input has a symmetric term, which widens both sides, and
a skew term, which widens one side at the cost of the other. A term gets the prior variance with the highest
marginal likelihood, and is left out if the evidence for it is weak.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ttalg._util.types import Array
from ttalg.gp.grid import FEW_VALUES
from ttalg.linalg import eigh
from ttalg.model.intervals import SizeTerm

_N_KNOTS = 8  # At evenly spaced quantiles of an input. One with no more values has a knot at each.
RARE_FRACTION = 0.02  # Fewer rows than this fraction are too few to show a quantile or a point mass.
_ROUNDS = 6  # Each round can multiply a scale by about e.
# The log Bayes factor that a term needs. Terms from chance make intervals too narrow.
_MIN_LOG_EVIDENCE = 2.0
_MAX_RATIO = 6.0  # An error counts as at most this many mean sizes, so that one outlier cannot bend a term.
# The prior variances that are tried. A coefficient is the logarithm of a ratio of scales.
_MIN_VARIANCE = 1e-3
_VARIANCES = np.geomspace(_MIN_VARIANCE, 2, _N_KNOTS)
_PREDICTION = -1  # The column number of the prediction.


def fit_scale_terms(
    X: Array,
    is_categorical: Sequence[bool],
    predictions: Array,
    errors: Array,
    weights: Array,
    is_held_out: Array,
) -> list[SizeTerm]:
    """The terms for the errors at the rows of X, the strongest first."""
    sizes = np.abs(errors)
    inputs = [_Input(_PREDICTION, predictions, False, sizes)]
    inputs += [_Input(n, X[:, n], is_category, sizes) for n, is_category in enumerate(is_categorical)]
    symmetric = [_Smoother(each, np.ones(len(errors)), weights) for each in inputs]
    skew = [_Smoother(each, np.sign(errors), weights) for each in inputs]

    # Each side has its own mean size, and so have the held-out rows.
    strata = 2 * is_held_out + (errors > 0)
    stratum_weights = np.bincount(strata, weights)[strata]
    log_scales = np.zeros(len(errors))
    for _ in range(_ROUNDS):
        for smoother in (each for pair in zip(symmetric, skew) for each in pair):
            ratios = sizes * np.exp(-log_scales)
            means = np.bincount(strata, weights * ratios)[strata] / stratum_weights
            ratios = np.minimum(ratios / np.where(means > 0, means, 1), _MAX_RATIO)
            # The more columns there are, the more evidence one of them gathers by chance.
            by_chance = 0 if smoother.input.column == _PREDICTION else math.log(len(inputs)) / 2
            log_scales += smoother.update(
                ratios - weights @ ratios / weights.sum(), _MIN_LOG_EVIDENCE + by_chance
            )

    terms = []
    for each, both_sides, one_side in zip(inputs, symmetric, skew):
        effects = both_sides.effects[:, None] + np.outer(one_side.effects, [-1, 1])
        if effects.any():
            strength = np.std(
                each.design @ np.column_stack([both_sides.coefficients, one_side.coefficients]), axis=0
            )
            terms.append((strength.sum(), replace(each.term, effects=effects)))
    return [term for _, term in sorted(terms, key=lambda pair: -pair[0])]


class _Input:
    """An input's knots, and a basis of the functions on them whose coefficients are exchangeable.

    Attributes
    ----------
    column : int
    term : SizeTerm
        Its effects are the basis.
    design : array
        The basis at each row.
    """

    def __init__(self, column: int, values: Array, is_category: bool, sizes: Array) -> None:
        self.column = column
        is_present = ~np.isnan(values)
        distinct, positions = np.unique(values[is_present], return_inverse=True)
        if len(distinct) == 0:
            knots = np.zeros(1)
        elif is_category:
            # The categories whose errors differ most clearly from the others get an effect of their own.
            excess = np.bincount(positions, sizes[is_present] - sizes.mean())
            significance = np.abs(excess) / np.sqrt(np.bincount(positions))
            knots = np.sort(distinct[np.argsort(-significance, kind="stable")[:FEW_VALUES]])
        elif len(distinct) <= _N_KNOTS:
            knots = distinct
        else:
            levels = np.linspace(RARE_FRACTION, 1 - RARE_FRACTION, _N_KNOTS)
            # The extremes are knots too, so that a few rows with outlying values can have their own scale.
            knots = np.unique(np.quantile(values[is_present], [0, *levels, 1]))

        basis = np.eye(len(knots) + 1)  # The last function is for a missing value.
        if not is_category:  # Neighbouring knots have similar effects, so the coefficients are their steps.
            steps = np.tri(len(knots))
            basis[:-1, :-1] = steps - steps.mean(axis=0)
        self.term = SizeTerm(column, knots, basis, is_category)
        self.design = self.term(values)


class _Smoother:
    """One term, multiplied by a sign for each row. It is fitted along the eigenvectors of its information."""

    def __init__(self, source: _Input, signs: Array, weights: Array) -> None:
        self.input = source
        self._signs = signs
        self._weights = weights
        self._centre = weights @ source.design / weights.sum()
        centred = source.design - self._centre
        information, self._axes = eigh((centred.T * weights) @ centred)
        self._information = information.clip(0)
        self._along_axes = np.zeros(len(information))

    @property
    def coefficients(self) -> Array:
        return np.asarray(self._axes @ self._along_axes)

    @property
    def effects(self) -> Array:
        """The centred term at each knot, and for a missing value."""
        return np.asarray((self.input.term.effects - self._centre) @ self.coefficients)

    def update(self, residuals: Array, min_log_evidence: float) -> Array:
        """Take one scoring step, and return what it adds to the logarithm of each row's scale."""
        dispersion = self._weights @ residuals**2 / self._weights.sum()
        if dispersion == 0:
            return np.zeros(len(residuals))
        weighted = self._weights * self._signs * residuals
        scores = (weighted @ self.input.design - weighted.sum() * self._centre) @ self._axes
        scores += self._information * self._along_axes  # The scores at zero coefficients.

        # One row for each prior variance.
        totals = dispersion + np.outer(_VARIANCES, self._information)
        gains = _VARIANCES[:, None] / totals
        log_evidence = np.sum(gains * scores**2 / dispersion - np.log(totals / dispersion), axis=1) / 2
        best = log_evidence.argmax()
        along_axes = gains[best] * scores if log_evidence[best] > min_log_evidence else np.zeros(len(scores))

        step = self._axes @ (along_axes - self._along_axes)
        self._along_axes = along_axes
        return np.asarray(self._signs * (self.input.design @ step - self._centre @ step))
