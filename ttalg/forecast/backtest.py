"""The rolling backtest: each candidate is fitted to the past, forecasts what came next, and gets a weight.

One rule gives every weight. At each horizon it is in proportion to ``prior / RMSE ** (3 * sqrt(runs))``,
where `runs` counts the forecasts of that horizon that fit into the test without overlap. So a long test
rewards a small advantage, and a short test only a large one.

The test is divided into folds. The effects and the cheap models are estimated anew from the rows before each.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ttalg._util.memory import require_memory
from ttalg._util.types import Array
from ttalg.forecast.lags import Layout
from ttalg.forecast.record import Model, Record

_SHARPNESS = 3  # With a single run, half the error earns 2**3 times the weight.
_MIN_WEIGHT = 0.05  # Less would not pay for a candidate's fit, and would blur a far better one.
_MIN_RUNS = 2.5  # A horizon is tested only if so many runs of it fit into the test.
_TESTED_CYCLES = 3  # As long as two cycles then remain to learn the seasons from.

# On a short record, a few more values change a fit, so it has more folds.
_SHORT_SPAN = 50
_SHORT_FOLDS = 4
_LONG_FOLDS = 2

# These bound the cost on a long record.
_MAX_SPAN = 20_000
_MAX_ORIGINS = 200
_MAX_STEPS = 200
_MAX_SEASONAL_STEPS = 400

_ESCAPED = 10  # A run is stopped this many ranges of y from its mean. It has failed, and must not overflow.
_DIVERGED = 2  # Times another's error. A run that has only lost track has sqrt(2) times that of the mean.
_ROUNDING = 1e-10  # Errors below this fraction of the range count as equal.


class Backtest(NamedTuple):
    """Each candidate's RMSE and weight, with a row for each name and a column for each horizon from 1."""

    names: tuple[str, ...]
    errors: Array
    weights: Array

    def __repr__(self) -> str:
        horizons = np.unique(np.geomspace(1, self.errors.shape[1], 4).round().astype(int))
        lines = ["RMSE (weight) at horizon".ljust(28) + "".join(f"{horizon:>17}" for horizon in horizons)]
        for name, errors, weights in zip(self.names, self.errors, self.weights):
            cells = [f"{errors[column]:10.3g} ({weights[column]:4.0%})" for column in horizons - 1]
            lines.append(f"{name:28}" + "".join(cells))
        return "\n".join(lines)


class Candidate(NamedTuple):
    """A model after its test.

    Attributes
    ----------
    name : str
    model : Model
        As it was last fitted in the test.
    errors : (origins, horizons) array
        The forecast less the actual value, in ranges of y. It is NaN where the actual value is missing.
    log_rmse : (horizons,) array
    log_prior : float or (horizons,) array
        Minus infinity rules the candidate out.
    """

    name: str
    model: Model
    errors: Array
    log_rmse: Array
    log_prior: Array | float = 0.0

    @property
    def near_error(self) -> float:
        """The mean of `log_rmse` that favours the near horizons, since far ones reward luck."""
        weights = 1 / np.arange(1, len(self.log_rmse) + 1) ** 2
        return float(self.log_rmse @ weights / weights.sum())

    def has_diverged(self, *others: "Candidate") -> bool:
        """Whether its runs end far worse than those of all the `others`."""
        return all(self.log_rmse[-1] > other.log_rmse[-1] + np.log(_DIVERGED) for other in others)


class RollingTest:
    """Forecasts from origins among the last known values of a record.

    Parameters
    ----------
    record : Record
    record_before : callable
        Gives the record with effects that were estimated only from the rows before its argument.
    layout : Layout
    bounds : (2,) array
    cycle : int
        The test reaches this far ahead, and spans it several times, if the record allows.

    Attributes
    ----------
    span : int
        The number of known values that are tested.
    n_training : int
        The number of rows with all their lags that precede the test.
    origins, horizons : integer arrays
    unit : float
        The range of y.
    first_record : Record
        The record as the first fold knows it.
    """

    def __init__(
        self,
        record: Record,
        record_before: Callable[[int], Record],
        layout: Layout,
        bounds: Array,
        cycle: int,
    ) -> None:
        self.record = record
        self.layout = layout
        y = record.raw.y
        times = layout.reach + np.flatnonzero(~np.isnan(y[layout.reach :]))
        longest = int(max((season.period for season in record.decomposition.seasons), default=1))
        self.span = _span(times, longest, cycle)
        self.n_training = len(times) - self.span
        self.origins = times[np.linspace(-self.span, -1, min(self.span, _MAX_ORIGINS)).round().astype(int)]

        max_steps = np.clip(cycle, _MAX_STEPS, _MAX_SEASONAL_STEPS)
        steps = min(int(self.span / _MIN_RUNS), max_steps)
        steps = max(steps, min(2 * layout.lead - 1, self.span))  # Some predictions must be fed back.
        n_bytes = 64 * len(self.origins) * (layout.reach + steps) * record.values.shape[1]
        require_memory(n_bytes, f"A backtest of lags that reach {layout.reach:,} steps back")
        self.horizons = np.arange(1, steps + 1)
        self.targets = np.minimum(self.origins[:, None] + self.horizons - 1, len(y))
        self._actual = np.append(y, np.nan)[self.targets]

        self.unit = float(np.ptp(y[times])) or 1.0
        self._bounds = np.clip(y[times].mean() + np.array([-_ESCAPED, _ESCAPED]) * self.unit, *bounds)
        folds = np.array_split(
            self.origins, min(_SHORT_FOLDS, self.span) if self.span < _SHORT_SPAN else _LONG_FOLDS
        )
        self._folds = [(origins, record_before(origins[0])) for origins in folds]
        self.first_record = self._folds[0][1]

    def run(self, name: str, model: Model, log_prior: Array | float = 0.0, refit: bool = True) -> Candidate:
        """Test a model. Without `refit` it is fitted only once, to the rows before the test."""
        runs = []
        for origins, record in self._folds if refit else [(self.origins, self.first_record)]:
            model = model.fit(record.history(model), origins[0])
            runs.append(record.run(model, origins, len(self.horizons), self._bounds))
        return self._candidate(name, model, np.vstack(runs), log_prior)

    def rerun(self, model: Model) -> Candidate:
        """The test's forecasts by a model that is already fitted to the whole record."""
        runs = self.record.run(model, self.origins, len(self.horizons), self._bounds)
        return self._candidate("refitted", model, runs, 0.0)

    def weights(self, candidates: Sequence[Candidate]) -> Array:
        """A row for each candidate, and a column that sums to 1 for each horizon."""
        power = _SHARPNESS * np.sqrt(np.minimum(self.span / self.horizons, _MAX_ORIGINS))
        logs = np.array([each.log_prior - power * each.log_rmse for each in candidates])
        weights = np.exp(logs - logs.max(axis=0))
        weights = np.maximum(weights / weights.sum(axis=0) - min(_MIN_WEIGHT, 0.5 / len(candidates)), 0)
        return np.asarray(weights / weights.sum(axis=0))

    def _candidate(self, name: str, model: Model, runs: Array, log_prior: Array | float) -> Candidate:
        errors = (runs - self._actual) / self.unit
        return Candidate(name, model, errors, np.log(np.fmax(rmse(errors), _ROUNDING)), log_prior)


def best_of(candidates: Sequence[Candidate], baseline: Candidate) -> Candidate:
    """The best at the near horizons, unless another ends its runs far closer than it and the baseline."""
    near = min(candidates, key=lambda each: each.near_error)
    far = min(candidates, key=lambda each: each.log_rmse[-1])
    return far if near.has_diverged(far) and baseline.has_diverged(far) else near


def rmse(errors: Array) -> Array:
    """Over the origins, for each horizon. It is NaN at a horizon that met only missing values."""
    is_known = ~np.isnan(errors)
    counts = is_known.sum(axis=0)
    sums = np.square(errors, where=is_known, out=np.zeros(errors.shape)).sum(axis=0)
    return np.asarray(np.sqrt(sums / np.where(counts > 0, counts, np.nan)))


def _span(times: Array, longest_period: int, cycle: int) -> int:
    """How many of the last `times` to test: half of a few hundred, and a fifth of many."""
    after_two_cycles = int(np.sum(times >= 2 * longest_period))
    wanted = max(100 + len(times) // 5, min(_TESTED_CYCLES * cycle, after_two_cycles))
    span = min(len(times) // 2, wanted, _MAX_SPAN)
    # A season is poorly known before its second cycle ends, so the test waits if that leaves enough of it.
    return after_two_cycles if span / 3 <= after_two_cycles < span else span
