"""The rows of the table: what each one compares, and how it is timed."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import ttalg
from benchmarks.algebra import cores_of
from benchmarks.harness import Timing, relative_error

# Calls are timed in batches of about this length, which is far above the resolution of the clock.
BATCH_SECONDS = 0.002
# In one turn a method is repeated for about this long, and the best batch counts.
METHOD_SECONDS = 0.015
# A method whose calls take longer than this gets only one turn.
SECOND_TURN_SECONDS = 0.06
# A first call that takes longer than this is not repeated, since its warm-up is then negligible.
SINGLE_CALL_SECONDS = 0.5


class Comparison(NamedTuple):
    """ttalg's call, and the calls that it is compared with, by name. The fastest of those is the reference.

    `accuracy` takes the results of ttalg and of the reference, and describes them in a few characters.
    """

    ours: Callable
    references: dict[str, Callable]
    accuracy: Callable = lambda ours, theirs: ""
    is_floor: bool = False


def exact(ours, peers):
    """Compare with peers that compute the same thing. The table shows the relative difference."""
    return Comparison(ours, peers, lambda first, second: f"differ by {difference(first, second):.0e}")


def approximate(ours, peers, error):
    """Compare with peers that approximate the same thing. The table shows `error` of both results."""
    return Comparison(ours, peers, lambda first, second: f"{error(first):.2g} / {error(second):.2g}")


def floor(ours, description, work):
    """Compare with a part of the work that no method can avoid, for an operation that no peer has."""
    return Comparison(ours, {description: work}, is_floor=True)


def as_train(train):
    """Convert a train or a TT-matrix of any library to a `TensorTrain` in double precision."""
    cores = [core.reshape(len(core), -1, core.shape[-1]) for core in cores_of(train)]
    return ttalg.TensorTrain([core.astype(np.promote_types(core.dtype, float)) for core in cores])


def difference(ours, theirs):
    """The relative difference of two trains, arrays or numbers. Of a tuple, the first item counts."""
    if isinstance(ours, tuple):
        return difference(ours[0], theirs[0])
    if hasattr(ours, "cores"):
        reference = as_train(theirs)
        return (as_train(ours) - reference).norm() / reference.norm()
    return relative_error(ttalg.linalg.to_numpy(ours).ravel(), ttalg.linalg.to_numpy(theirs).ravel())


class Row(NamedTuple):
    """One operation: its label, the public names that it times, and the function that builds it."""

    label: str
    names: tuple[str, ...]
    compare: Callable


class Area:
    """A group of rows with the same inputs. `inputs` has a function that builds each of them."""

    def __init__(self, inputs):
        self.inputs = inputs
        self.rows = []

    def row(self, *names, label=None):
        """Register a function from an input to a `Comparison`, or to None if it does not apply."""

        def register(compare):
            self.rows.append(Row(label or names[0], names, compare))
            return compare

        return register


def best_call_times(methods, clock):
    """The `Timing` of each method. Quick ones get a second turn, since the first to run grows the heap."""
    timings = [best_call_time(work, clock) for work in methods]
    for position, (work, timing) in enumerate(zip(methods, timings)):
        if timing.seconds < SECOND_TURN_SECONDS:
            seconds = min(timing.seconds, best_call_time(work, clock).seconds)
            timings[position] = timing._replace(seconds=seconds)
    return timings


def best_call_time(work, clock):
    """The `Timing` of one call of `work`, from the fastest of several batches."""

    def time_batch(n_calls):
        start = clock()
        for _ in range(n_calls):
            result = work()
        return Timing((clock() - start) / n_calls, result)

    first = time_batch(1)
    if first.seconds > SINGLE_CALL_SECONDS:
        return first
    seconds = max(time_batch(1).seconds, 1e-7)
    n_calls = max(1, int(BATCH_SECONDS / seconds))
    n_batches = max(1, int(METHOD_SECONDS / (n_calls * seconds)))
    batch_seconds = [time_batch(n_calls).seconds for _ in range(n_batches)]
    return Timing(min(seconds, *batch_seconds), first.result)
