"""Closures: the times at which a series is always zero, such as Sundays, nights or holidays.

A zero has no logarithm. So the multiplicative regression leaves the closed rows out, and each closure then
gets the effect `CLOSED`, whose factor is zero to rounding.
"""

from typing import NamedTuple

import numpy as np

from ttalg._util.types import Array
from ttalg.forecast.decomposition.calendar import indicators, select_rules
from ttalg.forecast.decomposition.components import CLOSED, Covariates, Decomposition, InputTerm

_MIN_CLOSED_CYCLES = 3  # A phase that was zero in fewer cycles may have been so by chance.
_MAX_PERIOD = 2016  # A week of five-minute steps. The phases of a year of hours drift against its dates.
_INDICATOR_SCALE = 0.01  # Against this noise, a date that is zero in two years is significant.


class Closures(NamedTuple):
    """The dates, the phases of each period, and the values of two-valued inputs that close a series."""

    date_rules: Array = np.zeros(0, int)
    phases: dict[float, Array] = {}  # noqa: RUF012
    input_terms: tuple[InputTerm, ...] = ()

    def added_to(self, decomposition: Decomposition) -> Decomposition:
        """A multiplicative `decomposition` with these closures. It must have their periods."""
        seasons = [
            season._replace(profile=np.where(self.phases.get(season.period, False), CLOSED, season.profile))
            for season in decomposition.seasons
        ]
        return decomposition._replace(
            seasons=tuple(seasons),
            input_terms=decomposition.input_terms + self.input_terms,
            date_rules=np.append(decomposition.date_rules, self.date_rules),
            date_effects=np.append(decomposition.date_effects, np.full(len(self.date_rules), CLOSED)),
        )


def find_closures(y: Array, covariates: Covariates, effects: Decomposition) -> tuple[Closures, Array]:
    """The closures by dates and by the periods and inputs of fitted `effects`, and whether each row has one.

    A closure counts only if it explains zeros that no earlier one does.
    """
    is_zero = y == 0
    is_open = np.abs(y) > 0
    is_closed = np.zeros(len(y), bool)

    phases: dict[float, Array] = {}
    whole_periods = [int(season.period) for season in effects.seasons if season.period % 1 == 0]
    for period in (period for period in whole_periods if period <= _MAX_PERIOD):
        phase = covariates.times % period
        n_new_zeros = np.bincount(phase, is_zero & ~is_closed, period)
        is_closing = (n_new_zeros >= _MIN_CLOSED_CYCLES) & (np.bincount(phase, is_open, period) == 0)
        phases[period] = is_closing
        is_closed |= is_closing[phase]

    terms = []
    for term in effects.input_terms:
        levels = np.unique(covariates.inputs[:, term.column]).tolist()
        if len(levels) != 2:
            continue
        when_closed, when_open = levels if term.slope > 0 else levels[::-1]
        closure = term._replace(centre=when_open, slope=CLOSED / (when_closed - when_open))
        is_marked = closure(covariates) != 0
        if np.any(is_marked & is_zero & ~is_closed) and not np.any(is_marked & is_open):
            terms.append(closure)
            is_closed |= is_marked

    rules = np.zeros(0, int)
    is_unexplained = is_zero & ~is_closed
    if covariates.days is not None and is_unexplained.any():
        indicator = np.where(is_unexplained | is_open, is_zero, np.nan)
        rules = select_rules(indicator, covariates.days, _INDICATOR_SCALE)
        is_picked = indicators(rules, covariates.days)
        is_closing = ~np.any(is_picked & is_open, axis=1)
        rules = rules[is_closing]
        is_closed |= is_picked[is_closing].any(axis=0)
    return Closures(rules, phases, tuple(terms)), is_closed
