"""The stopping rule of the iterative methods, with their progress reports and their warning."""

import math
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ttalg._util.checks import check_integer
from ttalg._util.progress import progress
from ttalg._util.threads import with_serial_blas
from ttalg.linalg.validation import as_rtol
from ttalg.train.ranks import feasible_ranks
from ttalg.train.tensor_train import TensorTrain

_PATIENCE = 6
"""A method stops after this many sweeps without progress. Ranks may have to grow for that long."""

_MIN_LOG_IMPROVEMENT = 0.1
"""Sweeps count as progress if they lower the logarithm of the error by more than this: about 10%."""

_SINGLE_PRECISION_RTOL = 1e-4
"""The default tolerance in single precision: about a thousand rounding errors."""


class ConvergenceWarning(RuntimeWarning):
    """An iterative method returned its best result without reaching its goal.

    Attributes
    ----------
    reached : float
        The relative residual or error of that result.

    Examples
    --------
    To make it an error:

    >>> import warnings
    >>> with warnings.catch_warnings(action="error", category=ttalg.ConvergenceWarning):
    ...     train = ttalg.cross(lambda indices: indices.sum(axis=1), (9, 9, 9), max_rank=1, rng=0)
    Traceback (most recent call last):
    ttalg.equations.convergence.ConvergenceWarning: cross reached an estimated relative error of ...
    """

    reached: float = math.nan


def warn_not_converged(message: str, reached: float) -> None:
    """Issue a `ConvergenceWarning` from a public function, attributed to that function's caller."""
    warning = ConvergenceWarning(message)
    warning.reached = reached
    warnings.warn(warning, stacklevel=3)


class Iteration(NamedTuple):
    """The record that a callback gets after a sweep of `solve` or `eigsh`, or a step of `expm_multiply`.

    Attributes
    ----------
    sweep : int
        The number of the sweep or step, counted from 1.
    error : float
        The relative residual or error estimate that is compared with `rtol`.
    value : float, array or None
        In `eigsh`, the eigenvalue or an array of eigenvalues. In `expm_multiply`, the time reached.
    ranks : tuple of int
        The ranks of the current result.
    seconds : float
        The wall time since the call began.
    """

    sweep: int
    error: float
    value: Any
    ranks: tuple[int, ...]
    seconds: float


Callback: TypeAlias = Callable[[Any, Iteration], object]


class Shortfall(Enum):
    """Why a method missed its tolerance. The value is the advice that ends the warning's message."""

    MAX_RANK = "The ranks reached max_rank: raise it."
    ROUNDING = "It is limited by rounding error, as in an ill-conditioned or singular problem."
    STALLED = "It stopped improving: the problem may be singular, or limited by rounding error."
    STAGNATED = "The sweeps stagnated: try another rng, or put coupled modes closer together."
    UNSETTLED = "Its search among the excitations had not settled: pass the result as x0 to go on."
    MAX_SWEEPS = "It ran out of sweeps: raise max_sweeps."
    AMPLIFIED = "In this problem small errors outgrow the solution: try a lower rtol, or a shorter time."


class Iterate(NamedTuple):
    """The state of a method after a sweep.

    Attributes
    ----------
    result : TensorTrain or list of trains
    ranks, error, value
        As in `Iteration`.
    limit : Shortfall or None
        What keeps the error from decreasing further, if the method has detected a cause.
    """

    result: Any
    ranks: tuple[int, ...]
    error: float
    limit: Shortfall | None = None
    value: Any = None


class Monitor:
    """The stopping rule, with the progress bar and the callback.

    Attributes
    ----------
    is_stopped : bool
        Whether the callback has ended a run.
    """

    def __init__(self, max_sweeps: int, callback: Callback | None, verbose: bool | None) -> None:
        check_integer("max_sweeps", max_sweeps)
        check_callback(callback)
        self._max_sweeps = max_sweeps
        self._callback = callback
        self._verbose = verbose
        self.is_stopped = False
        self._sweep_count = 0
        self._start_time = time.perf_counter()

    def run(self, iterates: Iterator[Iterate], rtol: float) -> tuple[Iterate, Shortfall | None]:
        """Consume `iterates` until the error meets `rtol` or stalls, or the sweeps run out.

        Returns
        -------
        last : Iterate
        shortfall : Shortfall or None
            Why the last iterate misses `rtol`. None if it meets `rtol`, or if the callback ended the run.
        """
        log_errors = []
        with progress(self._max_sweeps, self._verbose) as advance:
            for _, last in zip(range(self._max_sweeps), with_serial_blas(iterates)):
                self._sweep_count += 1
                advance(f"error {last.error:.1e}, rank {max(last.ranks, default=1)}")
                self.is_stopped = self._callback_requests_stop(last)
                if self.is_stopped or last.error <= rtol:
                    return last, None
                log_errors.append(math.log(last.error))
                # Where the method has detected a limit, one sweep without progress confirms the limit.
                patience = _PATIENCE if last.limit is None else 1
                if has_stalled(log_errors, patience):
                    return last, last.limit or Shortfall.STALLED
        return last, last.limit or Shortfall.MAX_SWEEPS

    def _callback_requests_stop(self, iterate: Iterate) -> bool:
        """Call the callback, if there is one, and return the truth of its result."""
        if self._callback is None:
            return False
        seconds = time.perf_counter() - self._start_time
        record = Iteration(self._sweep_count, iterate.error, iterate.value, iterate.ranks, seconds)
        return bool(self._callback(iterate.result, record))


def check_callback(callback: object) -> None:
    """Raise a TypeError unless `callback` is callable or None."""
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function, got {callback!r}.")


def resolve_rtol(rtol: float | None, default: float, dtype: np.dtype[Any]) -> float:
    """The validated `rtol`. None stands for `default` in double precision, and for 1e-4 in single."""
    if rtol is not None:
        return as_rtol(rtol)
    return default if np.finfo(dtype).bits == 64 else _SINGLE_PRECISION_RTOL


def has_stalled(log_errors: Sequence[float], patience: int) -> bool:
    """Whether the last `patience` sweeps improved on the best earlier error by less than about 10%."""
    if len(log_errors) <= patience:
        return False
    best_earlier = min(log_errors[:-patience])
    best_recent = min(log_errors[-patience:])
    return best_recent >= best_earlier - _MIN_LOG_IMPROVEMENT


def is_capped(train: TensorTrain, caps: Sequence[int]) -> bool:
    """Whether some rank equals its cap, where the shape would permit a higher rank."""
    full_ranks = feasible_ranks(train.shape)
    return any(rank == cap and cap < full for rank, cap, full in zip(train.ranks, caps, full_ranks))
