"""Generalized least squares under a `NoiseModel`, with prior variances by empirical Bayes.

With the regressors as the rows of X, the precision P of the noise model, and independent priors
``beta[j] ~ N(0, sigma**2 * v[j])``, the posterior of the coefficients is::

    C = inv(X P X' + diag(1 / v)),    beta = C X P z,    covariance sigma**2 * C

Each octave of harmonics of a season shares one v, so a season that is absent shrinks away, and a smooth one
loses its high harmonics. The update of v uses, for each regressor, the information s and the score q that
the data have about it when it is left out of the model::

    s = (1 - C[j, j] / v[j]) / C[j, j],    q = beta[j] / C[j, j],    E[q**2] = sigma**2 * (s + v * s**2)

Lags of inputs are often collinear, so they enter by forward selection, and then have flat priors.
"""

from typing import NamedTuple

import numpy as np

from ttalg._util.types import Array
from ttalg.forecast.decomposition.design import Design
from ttalg.forecast.decomposition.noise import NoiseModel, Precision
from ttalg.linalg import Cholesky

# Prior variances, as multiples of the sampling variance of a coefficient.
_FLAT = 1e8  # It is finite, so that collinear regressors can be factorized.
_ABSENT = 1e-8
_INITIAL = 1e3

_MIN_INFORMATION = 1e-12  # That of a regressor which is constant over the observed rows.
_MIN_RELATIVE_RSS = 1e-13  # A smaller sum of squares is rounding error.
_COLLINEAR = 1e-6  # An input cannot enter if the others leave less than this fraction of its information.
_MIN_DOF = 3  # That an input must leave to the residuals.
_N_UPDATES = 2  # Fourier terms are nearly orthogonal, so the update converges at once for a given sigma.
_EVIDENCE_PER_OCTAVE = 0.75  # The log Bayes factor that a season needs. Noise alone earns about 0.2.
MIN_SCALE = 1e-7
"""A noise below this fraction of the series' range is rounding error."""


class Prior(NamedTuple):
    """The prior variances of the Fourier terms, with 0 for an absent one, and which inputs have entered."""

    fourier_variances: Array
    has_entered: Array


class Posterior(NamedTuple):
    """The result of a regression.

    Attributes
    ----------
    coefficients : (p,) array
    covariance : (p, p) array
        The matrix C.
    dofs : (p,) array
        The effective degrees of freedom of each regressor, between 0 and 1.
    variance : float
        The estimate of sigma**2.
    log_evidence : float
        The log marginal likelihood, with sigma at its optimum, up to a constant for each row.
    """

    coefficients: Array
    covariance: Array
    dofs: Array
    variance: float
    log_evidence: float

    @property
    def t_values(self) -> Array:
        """Each coefficient divided by its standard error."""
        return np.asarray(self.coefficients / np.sqrt(self.variance * self.covariance.diagonal()))


class NormalEquations:
    """The regression of `z`, at the given `rows`, on a design and on a unit step at each row in `shifts`."""

    def __init__(self, z: Array, design: Design, rows: Array, shifts: Array, noise: NoiseModel) -> None:
        self.design = design
        self.precision = Precision(noise, rows)
        stacked = np.vstack([design.matrix[:, rows], rows >= shifts[:, None], z[rows]])
        stacked -= stacked[:, :1].copy()  # P ignores constants, and a constant regressor becomes exactly 0.
        self._stacked = stacked
        self._weighted = self.precision.times(stacked)
        products = self._weighted @ stacked.T
        self._gram = products[:-1, :-1]
        self._moments = products[:-1, -1]
        self._total = max(products[-1, -1], MIN_SCALE**2)
        self._information = np.maximum(self._gram.diagonal(), _MIN_INFORMATION)
        self._n_differences = len(rows) - 1

    def initial_prior(self) -> Prior:
        """Broad priors on the seasons. Inputs are selected without them, so an input has the first claim."""
        broad = _INITIAL / self._information[self.design.fourier]
        no_inputs = np.zeros(len(self.design.entry_thresholds), bool)
        return Prior(broad, self._select_inputs(Prior(np.zeros_like(broad), no_inputs)))

    def update(self, prior: Prior) -> Prior:
        """The prior that these data suggest, starting from `prior`."""
        for _ in range(_N_UPDATES if self.design.periods else 0):
            prior = prior._replace(fourier_variances=self._fourier_variances(self.solve(prior)))
        return prior._replace(has_entered=self._select_inputs(prior))

    def solve(self, prior: Prior) -> Posterior:
        """The posterior under `prior`."""
        variances = self._variances(prior)
        factor = Cholesky(self._gram + np.diag(1 / variances))
        covariance = factor.inverse()
        coefficients = factor.solve(self._moments)
        dofs = 1 - covariance.diagonal() / variances

        n = self._n_differences
        floor = _MIN_RELATIVE_RSS * self._total
        penalized_rss = max(self._total - coefficients @ self._moments, floor)
        rss = max(penalized_rss - coefficients**2 @ (1 / variances), floor)
        log_determinant = (
            self.precision.log_determinant + np.log(factor.lower.diagonal() ** 2 * variances).sum()
        )
        log_evidence = -(n * np.log(penalized_rss / n) + log_determinant) / 2
        return Posterior(coefficients, covariance, dofs, rss / max(n - dofs.sum(), 1), log_evidence)

    def residuals(self, posterior: Posterior) -> Array:
        """The level plus the noise at each row, up to a constant."""
        return np.asarray(self._stacked[-1] - posterior.coefficients @ self._stacked[:-1])

    def break_scores(self, posterior: Posterior) -> tuple[Array, Array]:
        """The scores and the information of a unit pulse and of a unit step at each row, as (2, n) arrays.

        For a further regressor x, they are ``x R z`` and ``x R x``, where ``R = P - P X' C X P``. Their ratio
        would be its coefficient. A step at the first row is a constant, and has neither.
        """
        weighted = self._weighted[:-1]
        pulse_scores = self._weighted[-1] - posterior.coefficients @ weighted
        step_scores = np.append(0, -np.cumsum(pulse_scores[:-1]))  # The scores of all pulses sum to 0.

        pulse_information, step_information = self.precision.break_information()
        is_active = posterior.dofs > 10 * _ABSENT
        weighted = weighted[is_active]
        projected = posterior.covariance[is_active][:, is_active] @ weighted
        pulse_information -= np.einsum("pn,pn->n", weighted, projected)
        step_information -= np.einsum("pn,pn->n", weighted.cumsum(axis=1), projected.cumsum(axis=1))[:-1]
        information = np.array([pulse_information, np.append(0, step_information)])
        return np.array([pulse_scores, step_scores]), np.maximum(information, _COLLINEAR)

    def _variances(self, prior: Prior) -> Array:
        """The prior variance of every regressor."""
        variances = _FLAT / self._information
        variances[self.design.fourier] = np.minimum(variances[self.design.fourier], prior.fourier_variances)
        variances[self.design.inputs] *= prior.has_entered
        return np.asarray(np.maximum(variances, _ABSENT / self._information))

    def _fourier_variances(self, posterior: Posterior) -> Array:
        """Solve the equation for E[q**2], summed over each octave. A season needs evidence as a whole."""
        design = self.design
        marginal_variances = posterior.covariance.diagonal()[design.fourier]
        information = np.maximum(posterior.dofs[design.fourier] / marginal_variances, 0)
        squared_scores = (
            posterior.coefficients[design.fourier] / marginal_variances
        ) ** 2 / posterior.variance

        excess = np.bincount(design.octaves, squared_scores - information)
        weights = np.bincount(design.octaves, information**2) + _MIN_INFORMATION**2
        variances = np.maximum(excess / weights, 0)[design.octaves]

        ratios = variances * information
        log_bayes_factors = (variances * squared_scores / (1 + ratios) - np.log1p(ratios)) / 2
        is_supported = (
            np.bincount(design.seasons, log_bayes_factors, len(design.periods))
            > _EVIDENCE_PER_OCTAVE * design.n_octaves
        )
        return np.asarray(variances * is_supported[design.seasons])

    def _select_inputs(self, prior: Prior) -> Array:
        """Forward selection among the inputs, on the Schur complement of the other regressors."""
        inputs = self.design.inputs
        has_entered = np.zeros_like(prior.has_entered)
        if len(has_entered) == 0:
            return has_entered
        others = self.solve(prior._replace(has_entered=has_entered))
        cross = self._gram[inputs]
        gram = cross[:, inputs] - cross @ others.covariance @ cross.T
        scores = self._moments[inputs] - cross @ others.coefficients
        rss = self._total - others.coefficients @ self._moments
        n_flat = len(self._gram) - inputs.stop

        for dof in range(self._n_differences - n_flat - 1, _MIN_DOF - 1, -1):
            is_open = ~has_entered & (gram.diagonal() > _COLLINEAR * self._information[inputs])
            gains = np.where(is_open, scores**2 / np.where(is_open, gram.diagonal(), 1), 0)
            f_values = dof * gains / np.maximum(rss - gains, self._total / _FLAT)
            margins = f_values - self.design.entry_thresholds
            best = margins.argmax()
            if margins[best] <= 0:
                break
            has_entered[best] = True
            multipliers = gram[best] / gram[best, best]
            rss -= gains[best]
            scores = scores - multipliers * scores[best]
            gram = gram - np.outer(multipliers, gram[best])
        return has_entered
