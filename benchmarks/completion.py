"""Time and memory of `complete`, on four tensors of rank 5.

    python -m benchmarks.completion [teneva] [large]

teneva  200^3 from 100,000 entries, compared with teneva's ALS, which sweeps until its error is below 1e-6 and
        then 1e-10. `complete` always converges fully, and then checks that the entries determine the tensor.
large   200^4 from a million entries. The peak memory is that of the whole process.
"""

import resource
import time
from functools import partial

import numpy as np

import ttalg
from benchmarks.harness import best_time, print_table, run_parts

SIZE = 200
RANK = 5
PEER_ERRORS = (1e-6, 1e-10)
MAX_PEER_SWEEPS = 40


def gaussian(ndim):
    return ttalg.TensorTrain.random((SIZE,) * ndim, RANK, rng=0)


def uneven_ranks(ndim):
    return ttalg.TensorTrain.random((SIZE,) * ndim, (3, RANK, 4)[: ndim - 1], rng=1)


def graded(ndim):
    """Return a train whose terms at each bond shrink by a factor of two."""
    cores = ttalg.TensorTrain.random((SIZE,) * ndim, RANK, rng=2).cores
    return ttalg.TensorTrain(core * 0.5 ** np.arange(core.shape[2]) for core in cores)


def positive(ndim):
    return ttalg.TensorTrain(map(abs, ttalg.TensorTrain.random((SIZE,) * ndim, RANK, rng=3).cores))


TENSORS = {"gaussian": gaussian, "uneven ranks": uneven_ranks, "graded": graded, "positive": positive}


def sample(truth, n_entries):
    indices = np.random.default_rng(0).integers(SIZE, size=(n_entries, truth.ndim))
    return indices, truth.at(indices)


def error_of(train, truth):
    return (train - truth).norm() / truth.norm()


def time_complete(truth, indices, values):
    """Return the seconds and the relative error of `complete`."""
    seconds, train = best_time(partial(ttalg.complete, indices, values, truth.shape, RANK, rng=0), repeats=1)
    return seconds, error_of(train, truth)


def teneva_history(truth, indices, values):
    """Return the seconds and the relative error after each of teneva's sweeps."""
    import teneva

    history = []
    start = time.perf_counter()

    def record(cores, info, options):
        history.append((time.perf_counter() - start, error_of(ttalg.TensorTrain(cores), truth)))
        return bool(history[-1][1] < PEER_ERRORS[-1])

    initial_cores = teneva.rand(truth.shape, RANK, seed=0)
    teneva.als(indices, values, initial_cores, nswp=MAX_PEER_SWEEPS, lamb=1e-12, cb=record)
    return history


def bench_teneva():
    rows = []
    for name, make_tensor in TENSORS.items():
        truth = make_tensor(3)
        entries = sample(truth, 100_000)
        seconds, error = time_complete(truth, *entries)
        history = teneva_history(truth, *entries)
        row = [name, f"{seconds:.1f}", f"{error:.0e}"]
        for bound in PEER_ERRORS:
            times = [peer_seconds for peer_seconds, peer_error in history if peer_error < bound]
            row.append(f"{times[0] / seconds:.1f}x" if times else f"over {history[-1][0] / seconds:.1f}x")
        rows.append([*row, f"{history[-1][1]:.0e}"])
    ratios = [f"faster to {bound:g}" for bound in PEER_ERRORS]
    print_table(["tensor", "ttalg s", "error", *ratios, "teneva's last error"], rows)


def bench_large():
    rows = []
    for name, make_tensor in TENSORS.items():
        truth = make_tensor(4)
        seconds, error = time_complete(truth, *sample(truth, 1_000_000))
        peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
        rows.append([name, f"{seconds:.0f}", f"{error:.0e}", f"{peak_mib:.0f}"])
    print_table(["tensor", "seconds", "error", "peak MiB"], rows)


PARTS = {"teneva": bench_teneva, "large": bench_large}

if __name__ == "__main__":
    run_parts(__doc__, PARTS)
