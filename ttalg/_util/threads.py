"""The package's thread pool, and control of the number of BLAS threads.

Work on tall, thin matrices is faster as independent blocks, each on one BLAS thread, than inside a threaded
BLAS. The limit also keeps the separate BLAS thread pools of NumPy and SciPy from competing for the CPUs.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import cache
from itertools import chain, pairwise
from typing import TypeVar

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

from ttalg._util.resources import usable_cpus

Item = TypeVar("Item")
Result = TypeVar("Result")

_THREAD_NAME_PREFIX = "ttalg"

_lock = threading.Lock()
"""Guards the BLAS thread counts and `_suspended_counts`."""

_suspended_counts: list[int] = []
"""The thread counts that the active `serial_blas` contexts have replaced by 1."""


@contextmanager
def serial_blas() -> Iterator[int]:
    """Limit BLAS to one thread, and yield the number of threads that the caller may use instead.

    Some BLAS libraries have one thread count for the process, and others have one for each thread. So a
    context restores only what it changed itself, and does so in its own thread. That is correct for both
    kinds, however the contexts of different threads overlap.
    """
    limiter = None
    try:
        with _lock:
            counts = [library.num_threads for library in _blas_controller().lib_controllers]
            if max(counts, default=1) > 1:
                _suspended_counts.append(max(counts))
                limiter = _blas_controller().limit(limits=1)
            # Inside another context, BLAS reports one thread, and the suspended count is the user's setting.
            n_threads = max(counts + _suspended_counts) if counts else _threads_from_environment()
        yield min(n_threads, usable_cpus())
    finally:
        if limiter is not None:
            with _lock:
                _suspended_counts.remove(max(counts))
                limiter.restore_original_limits()


def with_serial_blas(steps: Iterator[Item]) -> Iterator[Item]:
    """Compute each of `steps` under `serial_blas`. Between steps, a user's callback has all BLAS threads."""
    while True:
        with serial_blas():
            try:
                step = next(steps)
            except StopIteration:
                return
        yield step


def map_batches(function: Callable[[Sequence[Item]], Result], items: Sequence[Item]) -> list[Result]:
    """Split `items` into one contiguous batch for each thread, and return `function` of each batch, in order.

    The number of threads is the number that BLAS would use, so ``OMP_NUM_THREADS`` and threadpoolctl set it.
    """
    with serial_blas() as n_threads:
        n_batches = min(n_threads, len(items))
        # A worker that waited for tasks in its own pool could deadlock, so a nested call runs serially.
        is_nested = threading.current_thread().name.startswith(_THREAD_NAME_PREFIX)
        if n_batches <= 1 or is_nested:
            return [function(items)]
        boundaries = [len(items) * index // n_batches for index in range(n_batches + 1)]
        batches = [items[start:stop] for start, stop in pairwise(boundaries)]
        return _run_in_parallel(function, batches)


def map_each(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Return `function` of each item, in order, computed on the package's threads."""

    def map_batch(batch: Sequence[Item]) -> list[Result]:
        return [function(item) for item in batch]

    return list(chain.from_iterable(map_batches(map_batch, items)))


def _run_in_parallel(function: Callable[[Item], Result], tasks: Sequence[Item]) -> list[Result]:
    """Call `function` on the first task in this thread, and on the others in the pool."""

    def run_in_worker(task: Item) -> Result:
        with serial_blas():
            return function(task)

    first, *others = tasks
    futures = []
    # Python shuts its pools down when the main script ends, although other threads may still be running.
    # The tasks that the pool then rejects are run in this thread.
    with suppress(RuntimeError):
        for task in others:
            futures.append(_pool(os.getpid()).submit(run_in_worker, task))
    rejected = others[len(futures) :]
    try:
        results = [function(first)]
        results += [future.result() for future in futures]
        results += [function(task) for task in rejected]
        return results
    finally:
        wait(futures)  # After an exception, no worker may go on writing to the caller's arrays.


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """The pool of one process. A forked child needs its own, because it inherits none of the threads."""
    return ThreadPoolExecutor(thread_name_prefix=_THREAD_NAME_PREFIX)


@cache
def _blas_controller() -> ThreadpoolController:
    """The controller of the loaded BLAS libraries, which are slow to find."""
    return ThreadpoolController().select(user_api="blas")


def _threads_from_environment() -> int:
    """The thread count of a BLAS that threadpoolctl does not support, such as Apple's Accelerate."""
    limits = []
    for variable in ("VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS"):
        value = os.environ.get(variable, "")
        if value.isdigit():
            limits.append(max(int(value), 1))
    return min(limits, default=usable_cpus())
