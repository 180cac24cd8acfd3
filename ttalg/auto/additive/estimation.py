"""The coefficients and the prior variances of the additive model, under any loss.

Each iteration solves the normal equations of the loss's quadratic model, with the ridge ``dispersion /
variance`` on each term. It then takes a Fellner-Schall step (Wood and Fasiolo, 2017) for the variances::

    variance ← (|β|² + 2 s) / (degrees of freedom + 2)

The terms of one kind share the scale s of an inverse-gamma prior with 2 degrees of freedom, and s is
estimated too. So a term that does nothing shrinks away, also where there are more terms than rows.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ttalg._util.types import Array
from ttalg.auto.additive.equations import Gram, NormalEquations, right_hand_side
from ttalg.auto.additive.terms import Design, Kind, Terms
from ttalg.data.rows.base import Rows
from ttalg.data.rows.chunk import Chunk
from ttalg.gp.hyperprior import DEGREES_OF_FREEDOM
from ttalg.gp.likelihoods.mode import MAX_NEWTON_STEPS
from ttalg.regression.scaling.loss import StandardizedLoss

# The iteration stops when the squared change of the values is this fraction of their estimation variance.
_TOLERANCE = 3e-3
_EPSILON = float(np.finfo(float).eps)
_FREE_VARIANCE = 1 / np.sqrt(_EPSILON)  # So large that only rounding limits the coefficients.
_MIN_VARIANCE = _EPSILON**2  # That of a rounding error in standard units. It keeps quotients finite.


class AdditiveFit(NamedTuple):
    """A fitted additive model.

    Attributes
    ----------
    loss : StandardizedLoss
        Adapted to the fit. It defines the units of the coefficients.
    coefficients, ridge : arrays
        An entry for each basis function of the `Terms`.
    noise : float
        The variance of a typical row's working target.
    degrees_of_freedom : float
    """

    loss: StandardizedLoss
    coefficients: Array
    ridge: Array
    noise: float
    degrees_of_freedom: float


class AdditiveProblem:
    """Rows in memory with their design, which all targets share.

    Parameters
    ----------
    terms : Terms
    rows : Chunk
        Its target is not used.
    groups : integer array
    """

    def __init__(self, terms: Terms, rows: Chunk, groups: Array) -> None:
        self.terms = terms
        self.design = terms.design(rows.X)
        self.weights = rows.sqrt_weights() ** 2
        self._groups = groups
        self._weight_scale = self.weights.mean()
        self._relative_weights = self.weights / self._weight_scale

    def fit(self, y: Array, loss: StandardizedLoss, on_step: Callable[[], object]) -> AdditiveFit:
        """Estimate the model of the target y."""
        terms = self.terms
        kinds = np.array([term.kind for term in terms.terms], dtype=int)
        variances = self._initial_variances(kinds)
        coefficients = np.zeros(terms.starts[-1])
        values = np.zeros(len(y))
        dispersion = 1.0
        for _ in range(MAX_NEWTON_STEPS):
            loss = loss.adapted(y, values, self._relative_weights)
            targets, weights, gram = self._quadratic_model(y, loss, values)
            ridge = np.append(0.0, (dispersion / variances)[terms.term_of_coefficient])
            equations = NormalEquations(gram, ridge)
            coefficients = equations.solve(right_hand_side(self.design, weights, targets), coefficients)
            previous_values = values
            values = self.design.times(coefficients)
            on_step()

            freedom = equations.degrees_of_freedom()
            dispersion = self._dispersion(y, loss, weights, targets - values, freedom.sum())
            if weights @ (values - previous_values) ** 2 <= _TOLERANCE * dispersion * freedom.sum():
                break
            squares, term_freedom = (
                np.bincount(terms.term_of_coefficient, each[1:], len(kinds))
                for each in (coefficients**2, freedom)
            )
            variances = _updated_variances(variances, kinds, squares, term_freedom)
        noise = dispersion / weights.mean()
        return AdditiveFit(loss, coefficients, ridge * self._weight_scale, noise, float(freedom.sum()))

    def leave_one_out(self, y: Array, fit: AdditiveFit, groups: Array) -> Array:
        """Each row's value in the fit without its group, by one Newton step."""
        values = self.design.times(fit.coefficients)
        targets, weights, gram = self._quadratic_model(y, fit.loss, values)
        equations = NormalEquations(gram, fit.ridge / self._weight_scale)
        return targets - equations.leave_out_residuals(self.design, weights, targets - values, groups)

    @cached_property
    def _gram(self) -> Gram:
        return Gram.of(self.design, self._relative_weights)

    def _quadratic_model(self, y: Array, loss: StandardizedLoss, values: Array) -> tuple[Array, Array, Gram]:
        """The working targets and weights around `values`, and their Gram matrix."""
        targets, factors = loss.working_rows(y, values)
        weights = self._relative_weights * factors
        return targets, weights, self._gram if loss.is_quadratic else Gram.of(self.design, weights)

    def _initial_variances(self, kinds: Array) -> Array:
        """The terms divide the target's variance. If the rows can determine them, the linear ones are free.

        A variance that starts low cannot rise to a large effect in the difference of two close columns.
        """
        is_linear = kinds == Kind.LINEAR
        has_enough_rows = self._groups.max() + 1 > 2 * (np.count_nonzero(is_linear) + 1)
        return np.where(is_linear & has_enough_rows, _FREE_VARIANCE, 1 / max(len(kinds), 1))

    def _dispersion(
        self, y: Array, loss: StandardizedLoss, weights: Array, residuals: Array, freedom: float
    ) -> float:
        """The variance of the weighted sum of the residuals, divided by the sum of the working `weights`.

        This sandwich estimate holds for importance and precision weights alike, and within groups.
        """
        scores = weights * residuals
        variance = np.sum(np.bincount(self._groups, scores) ** 2)
        if loss.loss.link == "logit" and np.isin(y, [0, 1]).all():
            # The variance of a class is known. Its estimate would vanish where the classes are separable.
            design_effect = max(variance / max(scores @ scores, _MIN_VARIANCE), 1)
            variance = design_effect * (self._relative_weights @ weights) / (2 * loss.scaling.user_loss(1.0))
        else:
            n_groups = self._groups.max() + 1
            variance *= n_groups / max(n_groups - freedom, 1)
        return float(max(variance / max(weights.sum(), _MIN_VARIANCE), _MIN_VARIANCE))


def _updated_variances(variances: Array, kinds: Array, squares: Array, freedom: Array) -> Array:
    """One step for each term's variance, and one for each kind's scale, which is their harmonic mean."""
    scales = (np.bincount(kinds) / np.bincount(kinds, 1 / variances).clip(_MIN_VARIANCE))[kinds]
    updated = (squares + DEGREES_OF_FREEDOM * scales) / (freedom + DEGREES_OF_FREEDOM)
    # A Fellner-Schall step for a common factor on all variances of a kind.
    factors = np.bincount(kinds, squares / updated) / np.bincount(kinds, freedom).clip(_MIN_VARIANCE)
    return np.asarray(np.maximum(updated * factors[kinds], _MIN_VARIANCE))


def refit(terms: Terms, fit: AdditiveFit, rows: Rows[Chunk], on_step: Callable[[], object]) -> AdditiveFit:
    """The fit with its coefficients from all `rows`, at the same variances. Each Newton step is one pass."""
    for _ in range(1 if fit.loss.is_quadratic else 2):
        gram, rhs = rows.sum(_chunk_equations, terms, fit)
        coefficients = NormalEquations(Gram(*gram), fit.ridge).solve(rhs, fit.coefficients)
        fit = fit._replace(coefficients=coefficients)
        on_step()
    return fit


def _chunk_equations(chunk: Chunk, terms: Terms, fit: AdditiveFit) -> tuple[Gram, Array]:
    chunk = chunk.take(chunk.sqrt_weights() > 0)  # A row without weight may have any target.
    design: Design = terms.design(chunk.X)
    targets, factors = fit.loss.working_rows(chunk.y, design.times(fit.coefficients))
    weights = chunk.sqrt_weights() ** 2 * factors
    return Gram.of(design, weights), right_hand_side(design, weights, targets)
