"""What the regressors leave: a level that follows a random walk, plus AR(1) noise.

With innovations of unit variance, and the persistence phi and the level variance q as parameters::

    noise[t] = phi * noise[t - 1] + e[t],    level[t] = level[t - 1] + sqrt(q) * u[t]

Both are Markov processes, also when values are missing. So their precision matrices at the observed times, A
for the noise and Q for the level, are tridiagonal. The smoothed level of a residual r is ``inv(A + Q) A r``,
and the precision of the sum of both processes is::

    P = A - A inv(A + Q) A

The level has no prior mean, so P annihilates constants. Every operation takes linear time.
"""

from typing import NamedTuple

import numpy as np
from scipy.fft import dct

from ttalg._util.types import Array
from ttalg.linalg.factorizations.tridiagonal import TridiagonalLDL

# The grid on which the parameters are estimated.
_PERSISTENCES = np.array([0, 0.4, 0.65, 0.8, 0.9, 0.96])[:, None, None]
_LEVEL_VARIANCES = np.logspace(-6, 2, 17)[:, None]

_PERSISTENCE_COST = 2  # In log-likelihood. A short record cannot tell AR(1) noise from a moving level.
_BAND_WIDTH = 0.15  # The periodogram is pooled in bands of this relative width.
_MIN_BAND_SIZE = 3  # A fitted sinusoid takes its power from about so many frequencies.
_BAND_SIZES = np.round(_MIN_BAND_SIZE * (1 + _BAND_WIDTH) ** np.arange(100)).astype(int)
_BAND_STARTS = np.append(0, np.cumsum(_BAND_SIZES))


class NoiseModel(NamedTuple):
    """The persistence phi and the level variance q."""

    persistence: float
    level_variance: float

    @classmethod
    def fit(cls, residuals: Array, frequencies: Array, dofs: Array) -> "NoiseModel":
        """Maximize Whittle's likelihood of consecutive `residuals`.

        The cosine transform diagonalizes Q, and A apart from its corners. The regression has removed `dofs`
        degrees of freedom at its `frequencies`, in cycles per step. As in restricted maximum likelihood,
        they are not counted as observations. Otherwise a spurious slow season would hide a moving level.
        """
        n = len(residuals)
        starts = _BAND_STARTS[n - 1 > _BAND_STARTS]
        sizes = np.diff(starts, append=n - 1)
        powers = np.add.reduceat(dct(residuals, norm="ortho")[1:] ** 2, starts)
        gains = np.add.reduceat(_difference_gains(n), starts) / sizes
        bands = np.searchsorted(starts[1:], 2 * n * frequencies - 1)
        counts = np.maximum(sizes - np.bincount(bands, dofs, len(starts)), 0)

        spectra = _spectrum(_PERSISTENCES, _LEVEL_VARIANCES, gains)
        misfit = (1 / spectra) @ powers + np.finfo(float).tiny
        costs = (counts.sum() * np.log(misfit) + np.log(spectra) @ counts) / 2
        costs[1:] += _PERSISTENCE_COST
        row, column = np.unravel_index(costs.argmin(), costs.shape)
        return cls(_PERSISTENCES[row].item(), _LEVEL_VARIANCES[column].item())

    @property
    def step_variance(self) -> float:
        """The variance of the difference of successive values."""
        return self.level_variance + 2 / (1 + self.persistence)


class Precision:
    """The precision matrix P of a `NoiseModel` at n ascending `times`."""

    def __init__(self, model: NoiseModel, times: Array) -> None:
        gaps = times[1:] - times[:-1]
        correlations = model.persistence**gaps
        stationary = 1 - model.persistence**2
        innovation_weights = stationary / (1 - correlations**2)
        self._diagonal = np.append(stationary, innovation_weights)
        self._diagonal[:-1] += correlations**2 * innovation_weights
        self._off_diagonal = -correlations * innovation_weights
        self._is_white = model.persistence == 0

        self._step_weights = 1 / (model.level_variance * gaps)
        diagonal = self._diagonal.copy()
        diagonal[1:] += self._step_weights
        diagonal[:-1] += self._step_weights
        self._factor = TridiagonalLDL(diagonal, self._off_diagonal - self._step_weights)

        # The log determinant of the covariance of the differences.
        log_weights = np.log(stationary) + np.log(innovation_weights * self._step_weights).sum()
        self.log_determinant = float(np.log(self._factor.pivots).sum() - log_weights)

    def level(self, rows: Array) -> Array:
        """The smoothed level of each row of a (k, n) array."""
        return self._factor.solve(self._times_noise_precision(rows).T).T

    def times(self, rows: Array) -> Array:
        """``rows @ P``, for a (k, n) array."""
        return self._times_noise_precision(rows - self.level(rows))

    def break_information(self) -> tuple[Array, Array]:
        """``x @ P @ x`` for a unit pulse x at each time, and for a unit step at each time but the first.

        Both need only the central bands of ``Z = inv(A + Q)``.
        """
        multipliers = self._factor.multipliers
        band0 = self._factor.inverse_diagonal()
        band1 = -multipliers * band0[1:]
        band2 = -multipliers[:-1] * band1[1:]

        # The diagonal of A - A Z A.
        centre = self._diagonal
        side = self._off_diagonal
        pulses = centre - centre**2 * band0
        pulses[1:] -= side * (side * band0[:-1] + 2 * centre[1:] * band1)
        pulses[:-1] -= side * (side * band0[1:] + 2 * centre[:-1] * band1)
        pulses[1:-1] -= 2 * side[:-1] * side[1:] * band2

        # P is also Q - Q Z Q, and Q maps a step to a multiple of a difference of two pulses.
        step_variances = 1 / self._factor.pivots[:-1] + (1 + multipliers) ** 2 * band0[1:]
        return pulses, self._step_weights * (1 - self._step_weights * step_variances)

    def _times_noise_precision(self, rows: Array) -> Array:
        if self._is_white:
            return rows
        product = rows * self._diagonal
        product[:, 1:] += rows[:, :-1] * self._off_diagonal
        product[:, :-1] += rows[:, 1:] * self._off_diagonal
        return np.asarray(product)


def whiten(residuals: Array) -> Array:
    """Divide consecutive `residuals` by the root of their fitted spectrum. This keeps periods and phases."""
    model = NoiseModel.fit(residuals, np.zeros(0), np.zeros(0))
    spectrum = _spectrum(*model, _difference_gains(len(residuals)))
    coefficients = dct(residuals, norm="ortho")[1:] / np.sqrt(spectrum)
    return np.asarray(dct(np.append(0, coefficients), type=3, norm="ortho"))


def _difference_gains(n: int) -> Array:
    """The squared gain of the difference filter at the nonzero frequencies of a cosine transform."""
    return np.asarray(2 - 2 * np.cos(np.pi / n * np.arange(1, n)))


def _spectrum(persistence: Array | float, level_variance: Array | float, gains: Array) -> Array:
    return np.asarray(1 / ((1 - persistence) ** 2 + persistence * gains) + level_variance / gains)
