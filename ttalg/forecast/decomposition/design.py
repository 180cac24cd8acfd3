"""The regressors: Fourier terms for each period, lagged inputs, indicators of dates, and a drift."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ttalg._util.memory import require_memory
from ttalg._util.types import Array
from ttalg.forecast.decomposition.calendar import indicators
from ttalg.forecast.decomposition.components import Covariates, Decomposition, InputTerm, Season

_MAX_HARMONICS = 183  # These resolve the days of a year, or the half hours of a week.
_SLOW_CYCLE = 40  # A period of so many times the shortest is a slow cycle, such as a year beside a week.
_MAX_SLOW_HARMONICS = 31  # Five octaves, which resolve about a week within a year.
_SAMPLES_PER_WAVE = 64  # Linear interpolation of a fractional period is then accurate to 0.1%.
_COPIES = 5  # The arrays of the design's size that a fit holds at once.

# The F statistic at which an input enters: lenient if the user named its delay, and strict for a search.
_NAMED_THRESHOLD = 3
_SEARCHED_THRESHOLD = 13


class InputLags(NamedTuple):
    """Pairs of an input column and a delay. Those that are `searched` are one of many that are tried."""

    columns: Array = np.zeros(0, int)
    delays: Array = np.zeros(0, int)
    searched: Array = np.zeros(0, bool)


class Design:
    """The regressors of T rows.

    Attributes
    ----------
    matrix : (p, T) array
        A regressor in each row: the Fourier terms, the inputs, the dates, and last the drift.
    fourier, inputs, events : slice
        The rows of the Fourier terms, of the inputs, and of the inputs and dates together.
    frequencies, octaves, seasons : arrays
        For each Fourier term: its cycles per step, the group that shares its prior variance, and the position
        of its period.
    n_octaves : array
        For each period, the number of those groups.
    entry_thresholds : array
        For each input regressor, the F statistic that it needs.
    """

    def __init__(
        self,
        covariates: Covariates,
        periods: Sequence[float] = (),
        lags: InputLags = InputLags(),  # noqa: B008
        date_rules: Array = np.zeros(0, int),  # noqa: B008
    ) -> None:
        self.covariates = covariates
        self.periods = sorted(periods)
        self.lags = lags
        self.date_rules = date_rules
        self._harmonics = [_harmonics(period, self.periods) for period in self.periods]

        n_rows = len(covariates.times)
        counts = [2 * len(harmonics) for harmonics in self._harmonics]
        n_regressors = sum(counts) + len(lags.delays) + len(date_rules) + 1
        n_bytes = 8 * _COPIES * n_regressors * (n_rows + n_regressors)
        require_memory(n_bytes, f"A regression of {n_rows:,} values on {n_regressors:,} seasons and inputs")

        self.fourier = slice(0, sum(counts))
        self.inputs = slice(sum(counts), sum(counts) + len(lags.delays))
        self.events = slice(sum(counts), n_regressors - 1)
        self.seasons = np.repeat(np.arange(len(counts)), counts)
        harmonics = np.repeat(np.concatenate([[], *self._harmonics]), 2)
        self.frequencies = harmonics / np.array(self.periods)[self.seasons]
        octaves = self.seasons * _MAX_HARMONICS + np.log2(harmonics).astype(int)
        self.octaves = np.unique(octaves, return_inverse=True)[1]
        self.n_octaves = np.array([len(np.unique(octaves[self.seasons == n])) for n in range(len(counts))])
        self.entry_thresholds = np.where(lags.searched, _SEARCHED_THRESHOLD, _NAMED_THRESHOLD)

        blocks = [_fourier_terms(covariates.times, *pair) for pair in zip(self.periods, self._harmonics)]
        if len(lags.delays):
            inputs = covariates.lagged(lags.columns, lags.delays)
            self._centres = np.median(covariates.inputs, axis=0)[lags.columns]
            inputs -= self._centres[:, None]
            self._units = np.abs(inputs).max(axis=1)
            self._units[self._units == 0] = 1
            blocks.append(inputs / self._units[:, None])
        if covariates.days is not None and len(date_rules):
            blocks.append(indicators(date_rules, covariates.days))
        self.matrix = np.vstack([*blocks, np.arange(n_rows) / n_rows])

    def decomposition(self, coefficients: Array) -> Decomposition:
        """The effects with these coefficients of the regressors."""
        seasons = []
        for position, (period, harmonics) in enumerate(zip(self.periods, self._harmonics)):
            seasons.append(_season(period, harmonics, coefficients[self.fourier][self.seasons == position]))
        slopes = coefficients[self.inputs]
        input_terms = [
            InputTerm(
                column=int(self.lags.columns[n]),
                delay=int(self.lags.delays[n]),
                centre=float(self._centres[n]),
                slope=float(slopes[n] / self._units[n]),
            )
            for n in np.flatnonzero(slopes)
        ]
        return Decomposition(
            seasons=tuple(seasons),
            input_terms=tuple(input_terms),
            date_rules=self.date_rules,
            date_effects=coefficients[self.inputs.stop : self.events.stop],
        )


def _harmonics(period: float, periods: Sequence[float]) -> Array:
    """The harmonics of `period` up to the Nyquist frequency, without those of the shorter `periods`."""
    limit = _MAX_SLOW_HARMONICS if period > _SLOW_CYCLE * periods[0] else _MAX_HARMONICS
    harmonics = np.arange(1, min(period // 2, limit) + 1).astype(int)
    for shorter in periods[: periods.index(period)]:
        harmonics = harmonics[harmonics * shorter % period != 0]
    return harmonics


def _fourier_terms(times: Array, period: float, harmonics: Array) -> Array:
    """A cosine and a sine for each harmonic. At the Nyquist frequency, the sine is zero."""
    phases, phase_of_row = np.unique(times % period, return_inverse=True)
    angles = 2 * np.pi / period * harmonics[:, None] * phases
    is_nyquist = (2 * harmonics == period)[:, None]
    terms = np.stack([np.cos(angles), np.where(is_nyquist, 0, np.sin(angles))], axis=1)
    return np.asarray(terms.reshape(-1, len(phases))[:, phase_of_row])


def _season(period: float, harmonics: Array, coefficients: Array) -> Season:
    """The season with these coefficients of `_fourier_terms`."""
    size = int(period) if period % 1 == 0 else _SAMPLES_PER_WAVE * int(harmonics.max(initial=1))
    spectrum = np.zeros(size, complex)
    spectrum[harmonics] = coefficients[::2] + 1j * coefficients[1::2]
    return Season(period, np.fft.fft(spectrum).real)
