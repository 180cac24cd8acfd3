"""What a fit returns: a `FitResult` for each target, and the `Report` of its stages."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ttalg.model.tt_model import TTModel
from ttalg.regression.loop import Sweep


class FitResult(NamedTuple):
    """The model of one target in the user's units, and a record of each sweep of its final fit so far."""

    model: TTModel
    history: tuple[Sweep, ...]


class Stage(NamedTuple):
    """One line of a `Report`.

    Attributes
    ----------
    name : str
    target : int or None
        The number of the output or class. It is None if there is only one, or if all share the stage.
    seconds : float
    validation_error : float or None
        The out-of-sample error of the stage's model, if it was measured: the root mean squared error under a
        quadratic loss, and the mean of any other loss.
    choices : dict
        What the stage chose, by name.
    """

    name: str
    target: int | None
    seconds: float
    validation_error: float | None
    choices: Mapping[str, Any]


class Report(tuple[Stage, ...]):
    """The `Stage` records of a fit, in order. It prints as a table, and ``pandas.DataFrame`` accepts it."""

    def __repr__(self) -> str:
        table = [("stage", "seconds", "validation error", "choices"), *map(_cells, self)]
        name_width = max(len(row[0]) for row in table)
        lines = [
            f"{name:{name_width}}  {time:>7}  {error:>16}  {choices}" for name, time, error, choices in table
        ]
        return "\n".join(line.rstrip() for line in lines)


def describe_choices(stage: Stage) -> str:
    """A stage's choices on one line."""
    return ", ".join(f"{name}: {_format(value)}" for name, value in stage.choices.items())


def _cells(stage: Stage) -> tuple[str, str, str, str]:
    name = stage.name if stage.target is None else f"{stage.name} [{stage.target}]"
    error = "" if stage.validation_error is None else f"{stage.validation_error:.4g}"
    return name, f"{stage.seconds:.2f}", error, describe_choices(stage)


def _format(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)
