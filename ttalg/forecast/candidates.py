"""Which models enter the backtest, and with what prior weights."""

from collections.abc import Sequence

import numpy as np

from ttalg._util.types import Array
from ttalg.estimators.regressor import TTRegressor
from ttalg.features import BSpline
from ttalg.forecast.backtest import Candidate, RollingTest, best_of
from ttalg.forecast.lag_model import LagModel
from ttalg.forecast.ridge import screening_errors
from ttalg.forecast.smoothers import SeasonalSmoother, Smoother
from ttalg.regression.penalties import Roughness

# Log priors.
_BASELINE_PRIOR = 200  # Divided by the span of the test, since other models win short tests by luck.
_SEASONAL_PRIOR = 160  # Likewise.
_TRAIN_FED_BACK_PRIOR = -2  # Learned features may be steep where their own output takes them.

_SEASONAL_GAINS = (0.2, 0.5)
_LEVEL_GAIN = 1.5  # Divided by the root of the period. It averages out the noise of a part of a cycle.
_MIN_SMOOTHED_CYCLES = 3
_RAW_ADVANTAGE = 0.9  # A model that ignores the effects needs at most this fraction of the others' error.
_CLEAR_ADVANTAGE = 0.5  # This is no luck, so the model then has the prior of the baseline.

# With fewer rows, a test cannot show what a train adds to a linear model.
_MIN_ROWS_PER_LAG = 5
_MIN_ROWS = 25

_NONLINEAR_ADVANTAGE = 0.85  # Trains are fitted if the screen reaches this fraction of the best error.
_EXACT = 1e-9  # An error below this fraction of the range leaves nothing to gain.

_MANY_ROWS = 2000  # With fewer, learned features still gain much from the rows that the test holds back.
_SPLINE_SIZE = 4
_SPLINE_RANK = 4
_SPLINE_ALPHAS = (1, 1e-2, 1e-4, 1e-6, 1e-8)  # Divided by the number of coefficients of the full tensor.


def by_hand(test: RollingTest, forms: Sequence[LagModel], smoother: Smoother) -> list[Candidate]:
    """The user's regressor in its better form. The baseline only shows whether it diverges."""
    baseline = test.run("baseline", smoother, -np.inf)
    tested = [_run_lag_model(test, "regressor", form) for form in forms]
    return _with_single_steps(test, [baseline, best_of(tested, baseline)])


def automatic(
    test: RollingTest, forms: Sequence[LagModel], smoother: Smoother, has_found_period: bool
) -> list[Candidate]:
    """The smoothers, the linear models, and trains if a nonlinear model could win. The baseline is first.

    The effects may be artefacts of a dynamical system. Such a system responds to its inputs through its
    state, and its swings can pass for level shifts, or for a period that neither the user nor an index named.
    The adjustment would distort its state, so lag models then also get the raw series.
    """
    reads_y = len(test.layout.own) > 0  # Without lags of y, its past must not be used.
    baseline = test.run("baseline", smoother, _BASELINE_PRIOR / test.span if reads_y else -np.inf)
    candidates = [baseline, *(_seasonal_smoothers(test, smoother) if reads_y else [])]

    lines = [_run_lag_model(test, "line", form._replace(linear=True, adjusted=True)) for form in forms]
    raw_lines = []
    if test.layout.sources.any() or test.record.shifts.any() or has_found_period:
        raw_lines = [_run_lag_model(test, "raw line", form._replace(linear=True)) for form in forms]
    if forms[0].linear:
        candidates += lines
        to_beat = min(each.near_error for each in [baseline, *lines])
        for line in raw_lines:
            fraction = np.exp(line.near_error - to_beat)
            if fraction < _RAW_ADVANTAGE:
                is_clear = fraction < _CLEAR_ADVANTAGE
                candidates.append(line._replace(log_prior=_BASELINE_PRIOR / test.span if is_clear else 0.0))

    if not (reads_y or forms[0].linear):
        candidates += _trains(test, forms, adjusted=False)
    elif test.n_training >= max(_MIN_ROWS_PER_LAG * len(test.layout.delays), _MIN_ROWS):
        # A true season predicts far ahead about as well as near. An oscillation does not, and must not set
        # the mark, since a train may follow it far better.
        loses_track = baseline.log_rmse[-1] > baseline.log_rmse[0] + np.log(2)
        may_oscillate = has_found_period and loses_track and not test.record.shifts.any()
        raw_rivals = raw_lines if may_oscillate else candidates
        if _is_driven_system(test, raw_lines, baseline) or _could_win(test, raw_lines, raw_rivals):
            trains = _trains(test, forms, adjusted=False)
            if may_oscillate and _lead_error(test, trains) < _lead_error(test, candidates):
                candidates = [each for each in candidates if each is baseline or not each.model.adjusted]
            candidates += trains
        elif _could_win(test, lines, candidates):
            candidates += _trains(test, forms, adjusted=True)
    return _with_single_steps(test, candidates)


def best_lag_model(candidates: Sequence[Candidate]) -> Candidate | None:
    """The best of those `candidates` that are lag models, if there are any. The first is the baseline."""
    lag_models = [each for each in candidates if isinstance(each.model, LagModel)]
    return best_of(lag_models, candidates[0]) if lag_models else None


def _run_lag_model(
    test: RollingTest, kind: str, model: LagModel, log_prior: Array | float = 0.0
) -> Candidate:
    name = f"{kind} on {'changes' if model.changes else 'levels'}"
    return test.run(name, model, log_prior, refit=model.regressor is None)


def _seasonal_smoothers(test: RollingTest, smoother: Smoother) -> list[Candidate]:
    """The best smoother of a changing season, and the repetition of the longest cycle."""
    y = test.record.adjusted.y
    periods = [
        int(season.period)
        for season in test.record.decomposition.seasons
        if season.period % 1 == 0 and season.profile.any() and _MIN_SMOOTHED_CYCLES * season.period <= len(y)
    ]
    if not periods:
        return []
    candidates = []
    for period in periods:
        plain = SeasonalSmoother(period, float(np.mean(_SEASONAL_GAINS)), trend=smoother)
        level_gain = min(_LEVEL_GAIN / period**0.5, 1)
        kinds = {"wandering": plain._replace(gain=level_gain, persistence=1.0)}
        if period == periods[0]:  # Over a longer cycle, the level would revert to values that are too old.
            kinds["reverting"] = plain.tuned(y)
        for kind, model in kinds.items():
            name = f"season {period}, {kind}"
            log_prior = _SEASONAL_PRIOR / test.span
            tested = [
                test.run(name, model._replace(seasonal_gain=gain), log_prior) for gain in _SEASONAL_GAINS
            ]
            candidates.append(min(tested, key=lambda each: each.log_rmse.mean()))
    return [*candidates, test.run("last cycle", SeasonalSmoother(periods[-1]))]


def _is_driven_system(test: RollingTest, raw_lines: Sequence[Candidate], baseline: Candidate) -> bool:
    """Whether y follows its inputs through a state, since linear free runs clearly beat the regression.

    A nonlinearity that is too weak to show in one step then accumulates over a run.
    """
    if not test.layout.sources.any():
        return False
    best = min(line.log_rmse.mean() for line in raw_lines)
    return bool(best < baseline.log_rmse.mean() + np.log(_NONLINEAR_ADVANTAGE))


def _could_win(test: RollingTest, lines: Sequence[Candidate], rivals: Sequence[Candidate]) -> bool:
    """Whether a nonlinear term would let one of the `lines` clearly beat all `rivals` at its lead."""
    to_beat = _NONLINEAR_ADVANTAGE * _lead_error(test, rivals)
    return to_beat > _EXACT and any(_nonlinear_error(test, line) < to_beat for line in lines)


def _lead_error(test: RollingTest, candidates: Sequence[Candidate]) -> float:
    """The least RMSE of the `candidates` at the lead of the lags, in ranges of y."""
    column = min(test.layout.lead, len(test.horizons)) - 1
    return float(np.exp(min(each.log_rmse[column] for each in candidates)))


def _nonlinear_error(test: RollingTest, line: Candidate) -> float:
    """An estimate of the `_lead_error` that a nonlinear term would leave to a `line`."""
    model = line.model
    assert isinstance(model, LagModel)
    history = test.first_record.history(model)
    training = model.examples(history, stop=test.origins[0])
    held_out = model.examples(history, start=test.origins[0])
    linear, nonlinear = screening_errors(training, held_out, model.layout.delays) / test.unit
    # The screen scores other rows than the test does, so the gain must hold in absolute and relative terms.
    return float(nonlinear * max(_lead_error(test, [line]) / max(linear, _EXACT), 1))


def _trains(test: RollingTest, forms: Sequence[LagModel], adjusted: bool) -> list[Candidate]:
    """A default `TTRegressor` in each form, and a train of splines."""
    forms = [form._replace(adjusted=adjusted) for form in forms]
    regressor = TTRegressor(shuffle=False)
    log_prior = np.where(test.horizons > test.layout.lead, _TRAIN_FED_BACK_PRIOR, 0)
    trains = [_run_lag_model(test, "train", form._replace(regressor=regressor), log_prior) for form in forms]
    return [*trains, _splines(test, forms[-1]._replace(linear=False))]


def _splines(test: RollingTest, form: LagModel) -> Candidate:
    """A train of cubics. Its penalty is lowered for as long as its runs improve."""
    # On few rows, the test flatters splines beside learned features, so they count only in free runs.
    counts = (test.horizons > test.layout.lead) | (test.n_training >= _MANY_ROWS)
    log_prior = np.where(counts, 0, -np.inf)

    columns, _ = form.examples(test.record.history(form))
    low = columns.min(axis=0)
    high = columns.max(axis=0)
    margins = np.where(high > low, high - low, 1 + abs(high)) / 2  # A basis is constant outside its domain.
    features = [BSpline(_SPLINE_SIZE, domain=domain) for domain in zip(low - margins, high + margins)]

    best = None
    for alpha in _SPLINE_ALPHAS:
        scaled_alpha = alpha * (1 / _SPLINE_SIZE) ** len(features)
        regressor = TTRegressor(
            features, _SPLINE_RANK, scaled_alpha, Roughness(1), shuffle=False, random_state=0
        )
        tested = _run_lag_model(test, "splines", form._replace(regressor=regressor), log_prior)
        if best is not None and np.nansum(tested.errors**2) >= np.nansum(best.errors**2):
            break
        best = tested
    assert best is not None
    return best


def _with_single_steps(test: RollingTest, candidates: list[Candidate]) -> list[Candidate]:
    """Add the best lag model at a lead of 1, if it diverges at its own lead.

    Even the exact predictor at a longer lead can be unstable on its own output.
    """
    best = best_lag_model(candidates)
    if best is None or test.layout.lead == 1 or not best.has_diverged(candidates[0]):
        return candidates
    assert isinstance(best.model, LagModel)
    stepwise = best.model._replace(layout=test.layout.stepwise())
    log_prior = np.where(test.horizons > test.layout.lead, 0, -np.inf)
    return [*candidates, _run_lag_model(test, "single steps", stepwise, log_prior)]
