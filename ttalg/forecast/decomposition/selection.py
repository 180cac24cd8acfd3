"""The choice of the regression: additive or multiplicative, its periods, and its dates."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import gammaln

from ttalg._util.types import Array
from ttalg.forecast.decomposition.calendar import select_rules
from ttalg.forecast.decomposition.closures import Closures, find_closures
from ttalg.forecast.decomposition.components import Covariates
from ttalg.forecast.decomposition.design import Design, InputLags
from ttalg.forecast.decomposition.periods import propose_periods, search_cost
from ttalg.forecast.decomposition.regression import MIN_SCALE
from ttalg.forecast.decomposition.robust import MIN_ROWS, RobustFit, Target

_MIN_CYCLES = 2
_MAX_FOUND_PERIODS = 2
_UNRESOLVED = 5  # The next period then falls behind by under a fifth of a cycle in the whole record.
_MIN_DAYS_FOR_DATES = 366
_CLEARLY_WORSE = 3  # In log density.

# The prior of a season expects smoothness, and would rather call a sharp peak an outlier every time. So a
# period gains this much evidence for each break that it explains.
_EXPLAINED_BREAK_CREDIT = 10
_MIN_EXPLAINED_BREAKS = 3  # Any two lie one period apart.

# Demand is intermittent if it is often zero, and either rare or in good part unpredictable one step ahead.
_MIN_ZERO_FRACTION = 0.3
_RARE_DEMANDS = 6
_MIN_UNEXPLAINED = 0.25

# With few demands, a Gaussian likelihood takes coincidences for seasons. Their timing must show the period.
_FEW_DEMANDS = 50
_MIN_TIMING_EVIDENCE = 2  # A log Bayes factor. Three demands in the same month of the year reach it.
_MAX_PHASE_BINS = 24
_CONCENTRATION = 0.5  # Of the Dirichlet prior on the fraction of the demands in each bin.


def select_regression(
    y: Array, covariates: Covariates, periods: Sequence[float], lags: InputLags, search: bool
) -> RobustFit:
    """Regress `y` on those of the `periods` that it covers twice, and with `search` on any that it shows."""
    span = np.ptp(np.flatnonzero(~np.isnan(y))) + 1
    periods = [period for period in periods if _MIN_CYCLES * int(period) <= span]
    if np.nanmin(y) == 0 and np.sum(y == 0) >= _MIN_ZERO_FRACTION * np.sum(y >= 0):
        fit = _fit_demand(y, covariates, periods, lags, search)
        if fit is not None:
            return fit

    fit = RobustFit(Target.of(y, is_log=False), Design(covariates, periods, lags))
    fit = _with_dates(_with_found_periods(fit) if search else fit)
    if np.all(y[fit.rows] > 0):
        multiplicative = RobustFit(Target.of(y, is_log=True), fit.design)
        if search and not fit.design.periods:  # A growing season may show only in the logarithms.
            multiplicative = _with_found_periods(multiplicative)
        if _is_better(multiplicative, fit):
            return multiplicative
    return fit


def with_closures(fit: RobustFit, y: Array) -> tuple[RobustFit, Closures]:
    """The fit of `y` without its closed rows, if that is multiplicative. Otherwise `fit`, and no closures."""
    design = fit.design
    if is_intermittent(fit) or np.nanmin(y) != 0:
        return fit, Closures()
    closures, is_closed = find_closures(y, design.covariates, fit.decomposition())
    while_open = np.where(is_closed, np.nan, y)
    if is_closed.any() and np.sum(while_open > 0) >= MIN_ROWS:
        trial = select_regression(while_open, design.covariates, design.periods, design.lags, search=False)
        if trial.target.is_log and trial.design.periods == design.periods:
            return trial, closures
    return fit, Closures()


def is_intermittent(fit: RobustFit) -> bool:
    """Whether `select_regression` found intermittent demand, in which a rare large value is no outlier."""
    return math.isinf(fit.step_scale)


def _is_better(multiplicative: RobustFit, additive: RobustFit) -> bool:
    """By the evidence, unless the multiplicative fit predicts left-out values clearly worse."""
    if multiplicative.log_evidence <= additive.log_evidence:
        return False
    return multiplicative.log_predictive_density() > additive.log_predictive_density() - _CLEARLY_WORSE


def _fit_demand(
    y: Array, covariates: Covariates, periods: Sequence[float], lags: InputLags, search: bool
) -> RobustFit | None:
    """The fit without breaks of a series with many zeros, or None if the series is not intermittent."""
    n_demands = np.sum(y > 0)

    def is_supported(period: float, cost: float = 0.0) -> bool:
        if n_demands >= _FEW_DEMANDS:
            return True
        return _timing_evidence(y, covariates.times, period) > _MIN_TIMING_EVIDENCE + cost

    target = Target.of(y, is_log=False)
    fit = RobustFit(target, Design(covariates, list(filter(is_supported, periods)), lags), math.inf)
    if search:
        fit = _with_found_periods(fit, lambda period: is_supported(period, float(search_cost(period))))
    has_just_begun = np.all(y[-2:] > 0)
    is_rare = n_demands < _RARE_DEMANDS and not has_just_begun
    is_erratic = np.var(np.diff(fit.residuals)) / 2 >= _MIN_UNEXPLAINED * np.nanvar(target.z)
    return fit if is_rare or is_erratic else None


def _timing_evidence(y: Array, times: Array, period: float) -> float:
    """The log Bayes factor that demands favour some phases of the `period`, against a constant rate."""
    n_bins = min(round(period), _MAX_PHASE_BINS)
    bins = (times % period * n_bins // period).astype(int)
    exposures = np.bincount(bins, y >= 0, n_bins) / np.sum(y >= 0)
    counts = np.bincount(bins, y > 0, n_bins)
    total = n_bins * _CONCENTRATION
    seasonal = gammaln(total) - gammaln(total + counts.sum())
    seasonal += np.sum(gammaln(_CONCENTRATION + counts) - gammaln(_CONCENTRATION))
    return float(seasonal - np.log(exposures[bins[y > 0]]).sum())


def _with_dates(fit: RobustFit) -> RobustFit:
    """Add the dates that the residuals of `fit` show."""
    design = fit.design
    days = design.covariates.days
    if days is None or not design.periods or np.ptp(days).astype(int) < _MIN_DAYS_FOR_DATES:
        return fit
    # The median deviation is 0 if most values repeat, so the regression's scale also bounds it from below.
    rules = select_rules(fit.remainder(), days, max(MIN_SCALE, np.sqrt(fit.posterior.variance) / 4))
    if len(rules) == 0:
        return fit
    return fit.with_design(Design(design.covariates, design.periods, design.lags, rules))


def _with_found_periods(fit: RobustFit, is_allowed: Callable[[int], bool] = lambda _: True) -> RobustFit:
    """Add the periods that the residuals of `fit` show, while they repay the cost of the search."""
    suggested = bool(fit.design.periods)
    for _ in range(_MAX_FOUND_PERIODS):
        design = fit.design
        trials = []
        for period in filter(is_allowed, _proposals(fit, suggested)):
            trial = fit.with_design(Design(design.covariates, [*design.periods, period], design.lags))
            gain = trial.log_evidence - fit.log_evidence - float(search_cost(period))
            n_explained = fit.n_breaks - trial.n_breaks
            if n_explained >= _MIN_EXPLAINED_BREAKS:
                gain += _EXPLAINED_BREAK_CREDIT * n_explained
            if gain > 0:
                trials.append((gain, trial))
        if not trials:
            break
        _, fit = max(trials, key=lambda pair: pair[0])
    return fit


def _proposals(fit: RobustFit, suggested: bool) -> list[int]:
    """The periods that are worth a trial beside those of `fit`."""
    known = fit.design.periods
    n_rows = len(fit.target.z)
    cleaned = np.full(n_rows, np.nan)
    cleaned[fit.rows] = fit.residuals
    # Breaks may be the peaks or the edges of a season, so the search also sees the series with them.
    versions = [cleaned, fit.remainder()] if fit.n_breaks > 1 else [cleaned]

    periods: set[int] = set()
    for residuals in versions:
        for period in propose_periods(residuals, known, suggested):
            # Over few cycles, the periodogram cannot tell a long period from its neighbours.
            is_uncertain = period**2 > _UNRESOLVED * n_rows
            periods.update(range(period - 1, period + 2) if is_uncertain else [period])
    return sorted(period for period in periods if period not in known and _MIN_CYCLES * period <= n_rows)
