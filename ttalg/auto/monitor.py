"""The record of a running fit: its report, its log, its progress bar, and the best model so far."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ttalg.model.tt_model import TTModel
from ttalg.regression.result import Report, Stage, describe_choices

logger = logging.getLogger("ttalg")


@dataclass
class Outcome:
    """The fields of a `Stage` that the stage itself fills in."""

    validation_error: float | None = None
    choices: dict[str, Any] = field(default_factory=dict)


class _Offer(NamedTuple):
    validation_error: float
    build: Callable[[], TTModel]


class Monitor:
    """Follows the stages of a fit of `n_targets` targets. `advance` moves the progress bar."""

    def __init__(self, n_targets: int, advance: Callable[[str], object], is_logged: bool = True) -> None:
        self._n_targets = n_targets
        self._advance = advance
        self._is_logged = is_logged
        self._stages: list[Stage] = []
        self._label = ""
        self._offers: dict[int, _Offer] = {}

    @property
    def report(self) -> Report:
        """The stages that have ended."""
        return Report(self._stages)

    @contextmanager
    def stage(self, name: str, target: int | None = None) -> Iterator[Outcome]:
        """Time a stage, and record the outcome that the ``with`` block fills in."""
        if self._n_targets == 1:
            target = None
        self._label = name if target is None else f"{name} [{target}]"
        outcome = Outcome()
        start = time.perf_counter()
        yield outcome
        stage = Stage(name, target, time.perf_counter() - start, outcome.validation_error, outcome.choices)
        self._stages.append(stage)
        if self._is_logged:
            error = (
                "" if stage.validation_error is None else f", validation error {stage.validation_error:.4g}"
            )
            logger.info("%s: %.2f s%s; %s", self._label, stage.seconds, error, describe_choices(stage))

    def step(self, detail: str = "") -> None:
        """Count one pass of the current stage over its rows."""
        self._advance(f"{self._label} {detail}".rstrip())

    def nested(self) -> "Monitor":
        """A monitor for a fit within the current stage, which only moves the progress bar."""
        return Monitor(1, lambda _: self.step(), is_logged=False)

    def offer(self, target: int, validation_error: float, build: Callable[[], TTModel]) -> None:
        """Keep a model in case the fit is interrupted, unless an earlier one has a lower error."""
        best = self._offers.get(target)
        if best is None or validation_error <= best.validation_error or math.isnan(best.validation_error):
            self._offers[target] = _Offer(validation_error, build)

    def best_model(self, target: int) -> TTModel | None:
        """The best model that was offered for this target, if any."""
        offer = self._offers.get(target)
        return None if offer is None else offer.build()
