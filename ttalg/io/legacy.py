"""What only the forecasters of earlier releases need. No fit creates these classes."""

from typing import Any, NamedTuple

import numpy as np

from ttalg._util.types import Array
from ttalg.forecast.blend import Blend
from ttalg.forecast.decomposition.breaks import Breaks
from ttalg.forecast.decomposition.components import Covariates, Decomposition, Season
from ttalg.forecast.fingerprint import Fingerprint
from ttalg.forecast.intervals import ErrorModel
from ttalg.forecast.lag_model import predict_rows
from ttalg.forecast.phase import Anchor
from ttalg.forecast.smoothers import Smoother

# The outlier rule of release 0.2.0.
_MIN_FILTERED_VALUES = 8
_OUTLIER_STEPS = 2.5  # An outlier lies so many large steps from its neighbours.
_LARGE_STEP_RANK = 5  # A large step is the fifth largest.
_ROUNDING = 1e-9


def split_baseline(
    profile: Array, multiplies: bool, start: Fingerprint, drift: float, gain: float, damped: Any
) -> tuple[Decomposition, Anchor, Smoother]:
    """The stored fields of a seasonal baseline, as the three objects that together give its forecasts."""
    smoother = Smoother(drift, gain, damped)
    if len(profile) == 1:
        return Decomposition(multiplies), Anchor(), smoother
    season = Season(len(profile), np.log(profile) if multiplies else profile)
    return Decomposition(multiplies, (season,)), Anchor(start=start), smoother


def blend_fields(baseline: Any, models: Any, spread: Array, n_origins: int, **kept: Any) -> dict[str, Any]:
    """The fields of a `Blend`, from those of a stored one whose `baseline` went through `split_baseline`."""
    decomposition, anchor, smoother = baseline
    level_power = 0.5 if decomposition.is_multiplicative else 0.0
    return kept | {
        "decomposition": decomposition,
        "anchor": anchor,
        "models": (smoother, *models),
        "online_models": None,
        "errors": ErrorModel(spread, n_origins, level_power) if n_origins > 0 else None,
        "outliers": np.zeros(0, int),
    }


class MedianFilterBlend(Blend):
    """A blend of release 0.2.0. It finds a history's outliers by a median filter, and no level shifts."""

    def _find_breaks(self, y: Array, covariates: Covariates) -> Breaks:
        breaks = Breaks.none(len(y))
        seasons = self.decomposition.seasons
        period = int(seasons[0].period) if seasons else 1
        times = np.flatnonzero(~np.isnan(y))
        if len(times) < max(2 * period, _MIN_FILTERED_VALUES):
            return breaks

        x = np.log(y) if np.nanmin(y) > 0 else y / (np.nanmax(np.abs(y)) or 1)
        x = x[times] - _seasonal_medians(x[: times[-1] + 1], period)[times % period]
        half = len(times) // 2
        x -= times * np.median((x[half:] - x[:-half]) / (times[half:] - times[:-half]))
        excess = np.abs(x - np.median([np.r_[x[2], x[:-1]], x, np.r_[x[1:], x[-3]]], axis=0))
        if excess[-1] < np.ptp(x[:-1]):  # The series has moved so far before.
            excess[-1] = 0
        large_step = np.sort(np.abs(np.diff(x)))[-min(_LARGE_STEP_RANK, len(x) // 3 + 1)]
        return breaks._replace(outliers=times[excess > _OUTLIER_STEPS * large_step + _ROUNDING])


def _seasonal_medians(x: Array, period: int) -> Array:
    """For each position in the cycle, the median of `x` less its centred moving average."""
    if period == 1:
        return np.zeros(1)
    times = np.flatnonzero(~np.isnan(x))
    window = np.convolve(np.ones(period) / period, [1] if period % 2 else [0.5, 0.5])
    average = np.convolve(np.interp(np.arange(len(x)), times, x[times]), window, "valid")
    trend = np.pad(average, period // 2, "reflect", reflect_type="odd")
    cycles = np.append(x - trend, np.full(-len(x) % period, np.nan)).reshape(-1, period)
    return np.asarray(np.nanmedian(np.where(np.isnan(cycles).all(axis=0), 0, cycles), axis=0))


class ScaledRegressor(NamedTuple):
    """A fitted regressor whose predictions are multiplied by a `factor`."""

    regressor: Any
    factor: float

    def predict(self, X: Array) -> Array:
        return self.factor * predict_rows(self.regressor, X)


def scale_regressor(regressor: Any, factor: float) -> Any:
    """Multiply the predictions of a lag model's `regressor`, which may be None, by `factor`."""
    if regressor is None or factor == 1:
        return regressor
    return ScaledRegressor(regressor, factor)


class MigratedBlend(Blend):
    """A blend of release 0.1.0, which uses one lag model at each horizon."""

    def regressors(self) -> list[tuple[Any, float]]:
        """Each regressor with its weight, which includes the factor of a `ScaledRegressor`."""
        weighted = []
        for regressor, weight in super().regressors():
            if isinstance(regressor, ScaledRegressor):
                weighted.append((regressor.regressor, weight * regressor.factor))
            else:
                weighted.append((regressor, weight))
        return weighted
