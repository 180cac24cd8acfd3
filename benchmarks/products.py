"""Time and error of rounded products, gates and embedding lookups, beside quimb, torchTT and plain PyTorch.

    python -m benchmarks.products [PART ...]

Each part describes its synthetic input. Every method runs on one thread and on two, and its best time counts.
The column "equal error" marks the methods whose error is at most 1.25 times ttalg's.
"""

from functools import partial

import numpy as np
import quimb.tensor as qtn
import torch
import torchtt
from scipy.stats import unitary_group
from threadpoolctl import threadpool_limits

import ttalg
from benchmarks.algebra import cores_of, inner_product, to_quimb, to_torchtt
from benchmarks.harness import best_time, print_table, run_parts
from ttalg import TensorTrain, TTMatrix
from ttalg.nn import TTEmbedding

THREADS = (1, 2)
TIMING_SECONDS = 0.5
MAX_REPEATS = 50
EQUAL_ERROR = 1.25

HEADER = ["case", "method", "time (ms)", "time / ttalg's", "relative error", "equal error"]


def fastest(work):
    """Return the best seconds of `work()` over the numbers of threads, and its result."""
    seconds, result = best_time(work, repeats=1)  # The first call may import or compile, and does not count.
    repeats = min(int(TIMING_SECONDS / seconds) + 1, MAX_REPEATS)
    times = []
    for threads in THREADS:
        torch.set_num_threads(threads)
        with threadpool_limits(threads):
            times.append(best_time(work, repeats).seconds)
    return min(times), result


def compare(case, methods, error_of):
    """Return a table row for each of the `methods`, of which the first is ttalg's."""
    measurements = []
    for name, work in methods.items():
        seconds, result = fastest(work)
        measurements.append((name, seconds, error_of(result)))
    _, own_seconds, own_error = measurements[0]
    rows = []
    for name, seconds, error in measurements:
        is_equal = "yes" if error <= EQUAL_ERROR * own_error else "no"
        rows.append(
            [case, name, f"{seconds * 1e3:.4g}", f"{seconds / own_seconds:.2f}", f"{error:.2e}", is_equal]
        )
    return rows


def graded(chain, power):
    """Weight index j of each bond by ``(1 + j)**-power``, so that the singular values decay."""
    cores = [core * (1.0 + np.arange(core.shape[-1])) ** -power for core in chain.cores]
    return type(chain)(cores).normalize()


def distance_from(reference):
    """Return a function that gives the relative error of any library's train against `reference`."""
    return lambda train: (TensorTrain(cores_of(train)) - reference).norm() / reference.norm()


def apply_with_quimb(operator, state, max_rank, method):
    product = state.gate_with_op_lazy(operator)
    return qtn.tensor_network_1d_compress(product, max_bond=max_rank, cutoff=0.0, method=method)


def operator():
    """A random operator times a random train, rounded to the train's rank. The reference has twice that."""
    rows = []
    for shape, operator_rank, rank, power in [
        ((2,) * 30, 16, 64, 1),
        ((2,) * 30, 16, 64, 2),
        ((2,) * 100, 16, 64, 1.5),
        ((4,) * 16, 24, 96, 1.5),
        ((2,) * 30, 32, 128, 1),
    ]:
        A = graded(TTMatrix.random(shape, shape, operator_rank, rng=0), power)
        x = graded(TensorTrain.random(shape, rank, rng=1), power)
        first, *middle, last = A.cores
        quimb_operator = qtn.MatrixProductOperator([first[0], *middle, last[..., 0]], shape="ludr")
        methods = {"ttalg": partial(A.matmul, x, max_rank=rank, rng=0)}
        for method in ("src", "src-oversample", "sdcr"):
            methods[f"quimb, {method}"] = partial(apply_with_quimb, quimb_operator, to_quimb(x), rank, method)
        case = f"{shape[0]}^{len(shape)}, {operator_rank} by {rank}, decay {power}"
        rows += compare(case, methods, distance_from(A.matmul(x, max_rank=2 * rank, rng=1)))
    print_table(HEADER, rows)


def entrywise():
    """The entrywise product of two random trains, rounded to rank 64. The reference has rank 160."""
    max_rank = 64
    rows = []
    for shape, rank, power in [((8,) * 12, 24, 1.5), ((2,) * 30, 32, 1), ((8,) * 12, 48, 2)]:
        t = graded(TensorTrain.random(shape, rank, rng=0), power)
        u = graded(TensorTrain.random(shape, rank, rng=1), power)
        methods = {"ttalg": partial(t.multiply, u, max_rank=max_rank, rng=0)}
        if rank <= 32:  # At rank 48 the exact product takes minutes to round.
            methods["(t * u).round"] = lambda t=t, u=u: (t * u).round(max_rank=max_rank)
        error_of = distance_from(t.multiply(u, max_rank=160, rng=1))
        # torchTT stops by a tolerance, so it gets ttalg's error as that, or else a number of sweeps.
        own_error = error_of(methods["ttalg"]())
        dmrg = partial(torchtt.dmrg_hadamard, to_torchtt(t), to_torchtt(u))
        methods["torchTT, to a tolerance"] = partial(dmrg, eps=own_error)
        methods["torchTT, two sweeps"] = partial(dmrg, nswp=2, rmax=max_rank)
        rows += compare(f"{shape[0]}^{len(shape)}, rank {rank}", methods, error_of)
    print_table(HEADER, rows)


def brickwork(n_qubits, depth, make_gate):
    """Layers of gates on alternate pairs. Every other layer runs backwards, which saves a peer work too."""
    gates = []
    for layer in range(depth):
        starts = range(layer % 2, n_qubits - 1, 2)
        gates += [(make_gate(), (k, k + 1)) for k in (reversed(starts) if layer % 2 else starts)]
    return gates


def run_with_quimb(state, gates, max_rank, method):
    state = state.copy()
    info = {}  # quimb tracks the orthogonality centre here.
    for matrix, modes in gates:
        state.gate_with_auto_swap_(matrix, modes, info=info, max_bond=max_rank, cutoff=0.0, method=method)
    return state


def lost_norm(train):
    """The root of the sum of the squared truncation errors, for unitary gates on a unit vector."""
    cores = cores_of(train)
    return np.sqrt(abs(1 - inner_product([core.conj() for core in cores], cores)))


def gates():
    """Brickwork circuits on 30 qubits at rank 64: of Haar-random gates, and of gates near the identity."""
    rng = np.random.default_rng(0)
    n_qubits = 30
    max_rank = 64

    def weak_gate():
        matrix = rng.standard_normal((4, 4)) + 1j * rng.standard_normal((4, 4))
        return ttalg.linalg.expm(0.1j * (matrix + matrix.conj().T))

    start = TensorTrain([[[[1 + 0j], [0]]]] * n_qubits)
    rows = []
    for case, circuit in {
        "Haar, depth 14": brickwork(n_qubits, 14, partial(unitary_group.rvs, 4, random_state=rng)),
        "weak, depth 24": brickwork(n_qubits, 24, weak_gate),
    }.items():
        methods = {"ttalg": partial(ttalg.apply_gates, start, circuit, max_rank=max_rank)}
        for method in ("svd", "svd:eig"):
            methods[f"quimb, {method}"] = partial(run_with_quimb, to_quimb(start), circuit, max_rank, method)
        rows += compare(case, methods, lost_norm)
    print_table(HEADER, rows)


def einsum_lookup(layer, indices):
    """The plain lookup: gather a slice of each core for each index, and contract them."""
    digits = torch.unravel_index(indices, layer.row_shape)
    first, *others = (core.index_select(1, digit) for core, digit in zip(layer.cores, digits))
    rows = first[0]
    for slices in others:
        rows = torch.einsum("bia,abjc->bijc", rows, slices).flatten(1, 2)
    return rows[..., 0]


def with_backward(lookup, layer, indices):
    layer.zero_grad()
    rows = lookup(indices)
    rows.square().mean().backward()
    return rows.detach()


def embedding():
    """A lookup and its backward pass, in single precision, for uniform and for Zipf-distributed indices."""
    rng = np.random.default_rng(0)
    rows = []
    for n_rows, dim, rank, batch, distribution in [
        (10**6, 64, 16, 32, "uniform"),
        (10**6, 64, 16, 4096, "uniform"),
        (10**6, 64, 16, 32768, "uniform"),
        (50257, 768, 32, 4096, "Zipf"),
    ]:
        layer = TTEmbedding(n_rows, dim, rank)
        draws = rng.integers(n_rows, size=batch) if distribution == "uniform" else rng.zipf(1.1, batch)
        indices = torch.from_numpy(draws % n_rows)
        ttalg_seconds, result = fastest(partial(with_backward, layer, layer, indices))
        seconds, expected = fastest(partial(with_backward, partial(einsum_lookup, layer), layer, indices))
        error = float((result - expected).norm() / expected.norm())
        case = f"{n_rows:,} by {dim}, rank {rank}, {batch:,} {distribution}"
        milliseconds = [f"{time * 1e3:.3g}" for time in (ttalg_seconds, seconds)]
        rows.append([case, *milliseconds, f"{seconds / ttalg_seconds:.2f}", f"{error:.0e}"])
    print_table(["case", "ttalg (ms)", "einsum (ms)", "ratio", "difference"], rows)


if __name__ == "__main__":
    run_parts(__doc__, {part.__name__: part for part in (operator, entrywise, gates, embedding)})
