"""The robust fit: a regression in which outliers and level shifts compete.

An outlier is a pulse at one row, and a level shift is a step from one row on. Each round

1. updates the prior variances, selects the inputs and solves the regression;
2. estimates the noise model from the residuals;
3. computes the t value that a pulse and a step would have at every row, given all other regressors;
4. accepts the largest that are significant: a pulse removes its row, and a step becomes a regressor.

So a peak that a season or an input explains is no outlier, and a shift is mistaken for neither a season nor a
drift. The t values are scaled by a high quantile of the residuals' changes, which breaks cannot inflate, and
which makes anything that happens often a part of the series.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from ttalg._util.types import Array
from ttalg.forecast.decomposition.components import Decomposition
from ttalg.forecast.decomposition.design import Design
from ttalg.forecast.decomposition.noise import NoiseModel, Precision
from ttalg.forecast.decomposition.regression import MIN_SCALE, NormalEquations, Posterior, Prior

MIN_ROWS = 8
"""Fewer values cannot show what is usual, so they have no breaks."""

_THRESHOLD = 5.0  # The t value of a break. Gaussian noise exceeds it once in two million values.
_SHORT_RECORD = 10  # With so many rows the threshold doubles, since the scale is uncertain.
_KEPT_SHIFT = 4  # A shift whose t value falls below this is removed again.
_MAX_ROUNDS = 12
_SAME_ROUND = 0.6  # A smaller fraction of the largest t value may be its echo, in another cycle or row.
_RECURRING = 0.5  # A break belongs to the season if an adjacent cycle has this fraction of it.

# The relative standard deviation of an effect from one occurrence to the next. Such variation is no break.
_EVENT_VARIATION = 0.15
_SEASON_VARIATION = 0.08

# The scale ignores the largest changes: this fraction, and at least those into and out of two outliers.
_TAIL_FRACTION = 0.1
_MIN_TAIL = 4

# Two shifts enclose a run of outliers, such as a stuck sensor, if they are huge and cancel.
_HUGE_SHIFT = 20  # In typical changes.
_CANCELLED = 0.35  # The season moves on during the run, so they do not cancel exactly.
_MAX_RUN = 0.1  # As a fraction of the record.

_LOG_FLOOR = 1e-3  # A value that is not positive has the logarithm of this fraction of the smallest that is.


class Target(NamedTuple):
    """A series as it is regressed: ``z = (y or log y - centre) / unit``. Missing values stay NaN."""

    z: Array
    is_log: bool
    centre: float
    unit: float

    @classmethod
    def of(cls, y: Array, is_log: bool) -> "Target":
        if is_log:
            y = np.log(np.maximum(y, _LOG_FLOOR * (y[y > 0].min() if np.any(y > 0) else 1)))
        ordered = np.sort(y[~np.isnan(y)])
        centre = ordered[len(ordered) // 2]
        tail = len(ordered) // 8 + 1  # The unit ignores the extremes, which may be outliers.
        unit = ordered[-1 - tail] - ordered[tail] if len(ordered) > 2 * tail + 1 else 0
        if unit <= np.finfo(float).eps * abs(centre):
            unit = max(ordered[-1] - ordered[0], abs(centre)) or 1
        return cls(np.clip((y - centre) / unit, -1e100, 1e100), is_log, float(centre), float(unit))


class RobustFit:
    """The regression of a `target` on a `design`, with its breaks.

    Parameters
    ----------
    target : Target
    design : Design
    min_step_scale : float, default 0
        A lower bound on `step_scale`. With infinity, no break is accepted.
    removed : Decomposition, optional
        The effects that were removed from the target beforehand.

    Attributes
    ----------
    rows, outliers, shifts : integer arrays
        The rows that are regressed, those that were removed, and those at which the level shifts.
    residuals : array
        The level and the noise at `rows`, without the drift and the shifts.
    step_scale : float
        A robust standard deviation of the changes of the residuals, in the units of y or of log y.
    last_t_value : float
        The absolute t value of a pulse at the last of the `rows`.
    has_dates : bool
        Whether any dates have effects.
    noise, prior, posterior
        The noise model, and the prior and the posterior of the coefficients.
    """

    def __init__(
        self,
        target: Target,
        design: Design,
        min_step_scale: float = 0.0,
        removed: Decomposition = Decomposition(),  # noqa: B008
    ) -> None:
        self.target = target
        self.design = design
        self._min_step_scale = max(min_step_scale, MIN_SCALE * target.unit)
        seasonal = removed.seasonal(design.covariates.times)
        events = removed.events(design.covariates)
        self._removed_variation = (_SEASON_VARIATION * seasonal + _EVENT_VARIATION * events) / target.unit
        self._first_tested = removed.reach
        self._periods = [*design.periods, *(season.period for season in removed.seasons)]
        self.has_dates = len(design.date_rules) + len(removed.date_rules) > 0
        self._is_usable = ~np.isnan(target.z)
        self.outliers = np.zeros(0, int)
        self.shifts = np.zeros(0, int)
        self.last_t_value = 0.0
        # The level starts too slow to follow the longest season, so that the season has the first claim.
        self.noise = NoiseModel(0.0, min(0.1, 10 / max(design.periods, default=1) ** 2))

        self.rows = np.flatnonzero(self._is_usable)
        equations = self._equations(self.rows)
        self.prior: Prior = equations.initial_prior()
        self._regress(equations)
        for round_number in range(_MAX_ROUNDS):
            self.noise = self._estimate_noise()
            self.rows = self._usable_rows()
            equations = self._equations(self.rows)
            self._regress(equations)
            if round_number == _MAX_ROUNDS - 1 or not self._update_breaks(equations):
                break
            # The noise model must not be estimated from residuals that still hold the new breaks.
            self.rows = self._usable_rows()
            self._regress(self._equations(self.rows))

    def with_design(self, design: Design) -> "RobustFit":
        """The fit of the same target on other regressors. Its breaks are found anew."""
        return RobustFit(self.target, design, self._min_step_scale)

    @property
    def shift_sizes(self) -> Array:
        return np.asarray(self.posterior.coefficients[len(self.design.matrix) :])

    @property
    def n_breaks(self) -> int:
        return self._n_outlier_runs() + len(self.shifts)

    @property
    def log_evidence(self) -> float:
        """The log marginal likelihood of y, comparable between fits that have removed different rows."""
        return self._total_over_rows(self.posterior.log_evidence / (len(self.rows) - 1))

    def log_predictive_density(self) -> float:
        """The sum of the leave-one-out log densities of y, comparable in the same way.

        Unlike `log_evidence`, it does not reward a transform for making a season's peaks look smaller.
        """
        scores, information = self._equations(self.rows).break_scores(self.posterior)
        variance = np.mean(scores[0] ** 2 / information[0]) + MIN_SCALE**2
        shift_cost = len(self.shifts) * _THRESHOLD**2 / 2
        return self._total_over_rows(np.log(information[0] / variance).mean() / 2) - shift_cost

    def _total_over_rows(self, mean_log_density: float) -> float:
        """From the mean log density of z at `rows`, that of all of y. Each run of outliers has a cost."""
        log_jacobian = -np.log(self.target.unit)
        if self.target.is_log:
            log_jacobian -= self.target.centre + self.target.unit * self.target.z[self.rows].mean()
        total = (mean_log_density + log_jacobian) * (self._is_usable.sum() - 1)
        return float(total - self._n_outlier_runs() * _THRESHOLD**2 / 2)

    def decomposition(self, stop: int | None = None) -> Decomposition:
        """The effects. With `stop`, they are estimated from earlier rows only, under the same priors.

        An input or a date that is constant in those rows keeps the estimate from all rows. A forecast knows
        its effect, so a backtest must not count all of that effect as an error.
        """
        coefficients = self._coefficients(self.posterior)
        if stop is not None and np.sum(self.rows < stop) > 1:
            rows = self.rows[self.rows < stop]
            earlier = self._coefficients(self._equations(rows).solve(self.prior))
            is_unseen = np.zeros(len(coefficients), bool)
            is_unseen[self.design.events] = np.ptp(self.design.matrix[self.design.events, rows], axis=1) == 0
            coefficients = np.where(is_unseen, coefficients, earlier)
        effects = self.design.decomposition(self.target.unit * coefficients)
        return effects._replace(is_multiplicative=self.target.is_log)

    def remainder(self) -> Array:
        """The target without its effects, at every row. It keeps the drift, the shifts and the outliers."""
        return np.asarray(self.target.z - self._coefficients(self.posterior)[:-1] @ self.design.matrix[:-1])

    def trend(self) -> Array:
        """The drift's part of the target at every row."""
        return np.asarray(self._coefficients(self.posterior)[-1] * self.design.matrix[-1])

    def level(self) -> Array:
        """The smoothed level with its drift and its shifts at every row, in the units of y or of log y."""
        noise = self.smoothed_noise(slice(None))
        level = np.interp(np.arange(len(self.target.z)), self.rows, self.remainder()[self.rows] - noise)
        return np.asarray(self.target.centre + self.target.unit * level)

    def smoothed_noise(self, selected: Array | slice) -> Array:
        """The `selected` residuals less their smoothed level."""
        residuals = self.residuals[selected]
        return np.asarray(residuals - Precision(self.noise, self.rows[selected]).level(residuals[None])[0])

    def _n_outlier_runs(self) -> int:
        return int(np.sum(np.diff(self.outliers, prepend=-2) > 1))

    def _usable_rows(self) -> Array:
        """The known rows, without outliers and without those whose selected inputs precede the start."""
        is_usable = self._is_usable.copy()
        is_usable[self.outliers] = False
        is_usable[: self.design.lags.delays[self.prior.has_entered].max(initial=0)] = False
        return np.flatnonzero(is_usable)

    def _equations(self, rows: Array) -> NormalEquations:
        return NormalEquations(self.target.z, self.design, rows, self.shifts, self.noise)

    def _regress(self, equations: NormalEquations) -> None:
        self.prior = equations.update(self.prior)
        self.posterior = equations.solve(self.prior)
        self.residuals = equations.residuals(self.posterior)

    def _estimate_noise(self) -> NoiseModel:
        design = self.design
        dofs = self.posterior.dofs
        frequencies = np.append(design.frequencies, 0)  # The drift is the slowest of all.
        return NoiseModel.fit(self.residuals, frequencies, np.append(dofs[design.fourier], 1))

    def _coefficients(self, posterior: Posterior) -> Array:
        """The coefficients of the design, with exact zeros for absent seasons and inputs."""
        coefficients = posterior.coefficients[: len(self.design.matrix)].copy()
        coefficients[self.design.fourier] *= self.prior.fourier_variances > 0
        coefficients[self.design.inputs] *= self.prior.has_entered
        return coefficients

    @property
    def step_scale(self) -> float:
        # Repeated values, such as the zeros of closed hours, say nothing about the size of a change.
        z = self.target.z[self.rows]
        changes = (self.residuals[1:] - self.residuals[:-1])[z[1:] != z[:-1]]
        n_tail = max(int(_TAIL_FRACTION * len(changes)), min(_MIN_TAIL, len(changes) // 4), _MIN_TAIL // 2)
        if len(changes) <= n_tail:
            return self._min_step_scale
        ordered = np.sort(changes)
        deviations = np.sort(np.abs(ordered - ordered[len(ordered) // 2]))
        normal_quantile = -ndtri((n_tail + 1) / (len(changes) + 1) / 2)
        return max(float(self.target.unit * deviations[-1 - n_tail] / normal_quantile), self._min_step_scale)

    def _update_breaks(self, equations: NormalEquations) -> bool:
        """Accept the most significant breaks, or else remove a weak shift. Return whether any changed."""
        rows = self.rows
        if len(rows) < MIN_ROWS or np.isinf(self._min_step_scale):
            return False
        scale = self.step_scale / self.target.unit
        if self._convert_run(scale):
            return True
        variance = scale**2 / self.noise.step_variance
        pulses, steps = self._break_t_values(equations, variance)
        self.last_t_value = pulses[-1]
        largest = max(pulses.max(), steps.max())
        threshold = _THRESHOLD * (1 + (_SHORT_RECORD / len(rows)) ** 2)
        if largest <= threshold:
            return self._remove_weak_shift(variance)

        # A pulse is a step up and a step down, so each has an echo in the other, and in its neighbours.
        cutoff = max(threshold, _SAME_ROUND * largest)
        padded = np.concatenate([[0], pulses, [0]])
        rivals = np.max([padded[:-2], padded[2:], steps, np.append(steps[1:], 0)], axis=0)
        self.outliers = np.union1d(self.outliers, rows[(pulses >= cutoff) & (pulses >= rivals)])
        if steps.max() > pulses.max():
            self.shifts = np.union1d(self.shifts, rows[steps.argmax()])
        return True

    def _break_t_values(self, equations: NormalEquations, variance: float) -> tuple[Array, Array]:
        """The absolute t values of a pulse and of a step at each row."""
        scores, information = equations.break_scores(self.posterior)
        design = self.design
        variations = np.zeros(len(design.matrix))
        variations[design.fourier] = _SEASON_VARIATION
        variations[design.events] = _EVENT_VARIATION
        fitted_variation = variations * self._coefficients(self.posterior) @ design.matrix
        variation = (self._removed_variation + fitted_variation)[self.rows]
        variances = variance / information + np.array([variation, np.append(0, np.diff(variation))]) ** 2
        sizes = scores / information

        local_sizes = np.zeros((2, len(self.target.z)))
        local_sizes[0, self.rows] = sizes[0]
        local_sizes[1, self.rows[1:]] = self.residuals[1:] - self.residuals[:-1]
        is_tested = ~_recurs(local_sizes, self._periods)[:, self.rows] & (self.rows >= self._first_tested)
        pulses, steps = np.where(is_tested, np.abs(sizes) / np.sqrt(variances), 0)
        steps[[1, -1]] = 0  # These steps are the same as pulses at the ends.
        return pulses, steps

    def _convert_run(self, scale: float) -> bool:
        """Replace a pair of shifts by the run of outliers that it encloses, if there is such a pair."""
        sizes = self.shift_sizes
        for n, (start, stop) in enumerate(pairwise(self.shifts)):
            cancels = abs(sizes[n] + sizes[n + 1]) < _CANCELLED * abs(sizes[n])
            if cancels and abs(sizes[n]) > _HUGE_SHIFT * scale and stop - start <= _MAX_RUN * len(self.rows):
                self.outliers = np.union1d(
                    self.outliers, self.rows[(self.rows >= start) & (self.rows < stop)]
                )
                self.shifts = np.delete(self.shifts, [n, n + 1])
                return True
        return False

    def _remove_weak_shift(self, variance: float) -> bool:
        t_values = np.abs(self.posterior.t_values[len(self.design.matrix) :])
        t_values *= np.sqrt(self.posterior.variance / variance)
        if len(t_values) == 0 or t_values.min() >= _KEPT_SHIFT:
            return False
        self.shifts = np.delete(self.shifts, t_values.argmin())
        return True


def _recurs(sizes: Array, periods: Sequence[float]) -> Array:
    """Whether the breaks of these `sizes`, with rows on the last axis, are repeated in an adjacent cycle."""
    recurs = np.zeros(sizes.shape, bool)
    for lag in map(round, periods):
        products = sizes[:, lag:] * sizes[:, :-lag]
        recurs[:, lag:] |= products > _RECURRING * sizes[:, lag:] ** 2
        recurs[:, :-lag] |= products > _RECURRING * sizes[:, :-lag] ** 2
    return recurs
