"""Which past values make up a row of a lag model's table.

The settings of `TTForecaster` count *lags* from the latest known value. Here they become *delays*, which
count from the target: ``delay = lag + horizon - 1``.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ttalg._util.checks import check_integer
from ttalg._util.memory import require_memory
from ttalg._util.types import Array

Lags: TypeAlias = int | Iterable[int]

_VALUES_PER_LAG = 20
_MAX_RECENT_LAGS = 12
_MIN_CYCLES = 4  # A seasonal lag costs one cycle of rows.
_MAX_SEASONAL_LAG = 400  # A history must be as long as the lags reach.

_VALUES_PER_INPUT_DELAY = 10
_MAX_INPUT_DELAY = 14


class Layout(NamedTuple):
    """Entry n of the row for time t is ``values[t - delays[n], sources[n]]``, where source 0 is y itself.

    The lags of y run from the oldest to the latest, and those of each input from the latest to the oldest.
    That makes neighbours in the train of the columns that matter most.
    """

    sources: Array
    delays: Array

    @classmethod
    def of(cls, own: Sequence[int], inputs: Sequence[Sequence[int]]) -> "Layout":
        """From the ascending delays of y, and those of each input."""
        pairs = [(source, delay) for source, each in enumerate([own[::-1], *inputs]) for delay in each]
        if not pairs:
            raise ValueError("There is nothing to predict from: lags and exog_lags are both empty.")
        sources, delays = np.array(pairs).T
        return cls(sources, delays)

    @property
    def own(self) -> Array:
        """The delays of y."""
        return np.asarray(self.delays[self.sources == 0])

    @property
    def lead(self) -> int:
        """How far the target lies beyond its latest lag of y."""
        return int(min(self.own, default=1))

    @property
    def reach(self) -> int:
        """The first time that has all its lags."""
        return int(self.delays.max())

    def stepwise(self) -> "Layout":
        """This layout with the lags of y moved up, so that its lead is 1."""
        return self._replace(delays=self.delays - (self.lead - 1) * (self.sources == 0))

    def check_history(self, values: Array, n_known: int, input_names: Sequence[Any]) -> None:
        """Raise a ValueError unless a recursive forecast can follow the first `n_known` rows."""
        if n_known < self.reach:
            raise ValueError(
                f"y is too short: it has {n_known} values, and the lags reach {self.reach} steps back."
            )
        for source, delay in zip(self.sources, self.delays):
            ahead = values[n_known : len(values) - delay, source]
            if source > 0 and len(ahead) > 0 and np.isnan(ahead).all():
                raise ValueError(
                    f"Column {input_names[source - 1]!r} of exog has only missing values in the steps ahead."
                )

    def table(self, values: Array, times: Array) -> Array:
        """The rows for these times, from `values` of shape (T, 1 + K)."""
        width = len(self.delays)
        require_memory(24 * len(times) * width, f"A table of {width:,} lags at {len(times):,} times")
        return np.asarray(values[times[:, None] - self.delays, self.sources])


def automatic_lags(length: int, periods: Iterable[float], horizon: int) -> list[int]:
    """Recent lags, more for a longer series, and the two lags one cycle back for each whole period."""
    lags = set(range(1, int(np.clip(length // _VALUES_PER_LAG, 1, _MAX_RECENT_LAGS)) + 1))
    for period in periods:
        if period % 1 == 0 and period <= min(length / _MIN_CYCLES, _MAX_SEASONAL_LAG):
            seasonal = -horizon % int(period) + 1
            lags |= {seasonal, seasonal + 1}
    return sorted(lags)


def searched_input_delays(length: int) -> range:
    """The delays at which an input's effect is sought, if the user names none."""
    return range(min(length // _VALUES_PER_INPUT_DELAY, _MAX_INPUT_DELAY) + 1)


def own_delays(lags: Lags, horizon: int, length: int) -> list[int]:
    """The ascending delays for the setting `lags`, in a record of this length."""
    return _delays("lags", lags, 1, horizon, length)


def input_delays(
    exog_lags: Lags | Mapping[Any, Lags], horizon: int, names: Sequence[Any], length: int
) -> list[list[int]]:
    """The ascending delays for the setting `exog_lags`, for each of the inputs with these `names`."""
    if isinstance(exog_lags, Mapping):
        by_name = {str(key): lags for key, lags in exog_lags.items()}
        if by_name.keys() != set(map(str, names)):
            raise ValueError(f"exog_lags has the keys {list(exog_lags)}, and exog the columns {list(names)}.")
        given = [by_name[str(name)] for name in names]
    else:
        given = [exog_lags] * max(len(names), 1)
    delays = [_delays("exog_lags", lags, 1 - horizon, horizon, length) for lags in given]
    if any(delays) != bool(names):
        raise ValueError(
            'exog and exog_lags go together: give both, or leave exog_lags at "auto". A number counts lags '
            "from 1, so 0 means none, and lag 0 is [0]."
        )
    return delays[: len(names)]


def _delays(name: str, lags: Any, least: int, horizon: int, length: int) -> list[int]:
    """Validate the setting `name`. Its lags must reach less far back than the `length` of the record."""
    if not isinstance(lags, Iterable):
        check_integer(name, lags, least=0)
        lags = range(lags, 0, -1)
    seen: set[int] = set()
    for lag in lags:  # One by one, since a range may be too long to list.
        check_integer(f"Each of {name}", lag, least)
        reach = max(int(lag), 1) + horizon - 1
        if reach >= length:
            raise ValueError(f"y is too short: it has {length:,} values, and {name} reach {reach:,} steps.")
        if lag in seen:
            raise ValueError(f"{name} has lag {lag} twice.")
        seen.add(int(lag))
    return [lag + horizon - 1 for lag in sorted(seen)]
