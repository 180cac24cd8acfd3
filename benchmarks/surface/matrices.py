"""TT-matrices with NumPy cores. The methods that they share with trains are in `trains`."""

from functools import partial

import numpy as np
import quimb.tensor as qtn
import scipy.linalg
import torch
import torchtt

import ttalg
from benchmarks.algebra import NEGLIGIBLE_RTOL, to_quimb, to_torchtt
from benchmarks.surface.rows import Area, Comparison, approximate, exact, floor
from benchmarks.surface.trains import error_from
from ttalg import TensorTrain, TTMatrix
from ttalg.interop import tensornetwork

PAULI_X = np.array([[0.0, 1], [1, 0]])
PAULI_Z = np.diag([1.0, -1])


def to_mpo(matrix):
    first, *middle, last = [core.copy() for core in matrix.cores]
    return qtn.MatrixProductOperator([first[0], *middle, last[..., 0]], shape="ludr")


class Matrices:
    """A matrix `A`, a train `t`, and a matrix `short` whose dense form fits in memory."""

    def __init__(self, shape, matrix_rank, train_rank, n_short):
        self.shape = shape
        self.A = TTMatrix.random(shape, shape, matrix_rank, rng=0)
        self.thin = TTMatrix.random(shape, shape, 3, rng=1)
        self.t = TensorTrain.random(shape, train_rank, rng=2)
        self.short = TTMatrix.random(shape[:n_short], shape[:n_short], matrix_rank, rng=3)
        self.factors = list(np.random.default_rng(0).standard_normal((len(shape), shape[0], shape[0])))


def copy_floor(ours, description, arrays):
    return floor(ours, f"copy the {description}", lambda: [array.copy() for array in arrays])


def result_floor(ours):
    return copy_floor(ours, "result", ours().cores)


area = Area(
    {"small": partial(Matrices, (4,) * 10, 3, 5, 3), "large": partial(Matrices, (4,) * 24, 12, 32, 5)}
)


@area.row("TTMatrix.__matmul__", label="A @ t")
def apply(x):
    matrix = to_torchtt(x.A)
    train = to_torchtt(x.t)
    return exact(lambda: x.A @ x.t, {"torchTT": lambda: matrix @ train})


@area.row(label="A @ B")
def compose(x):
    first = to_torchtt(x.A)
    second = to_torchtt(x.thin)
    return exact(lambda: x.A @ x.thin, {"torchTT": lambda: first @ second})


@area.row("TTMatrix.as_linear_operator", label="A @ array")
def apply_to_array(x):
    vectors = np.random.default_rng(0).standard_normal((x.short.shape[1], 16))
    batch = torch.from_numpy(vectors.T.reshape(16, *x.short.col_shape).copy())
    matrix = to_torchtt(x.short)
    return exact(lambda: x.short @ vectors, {"torchTT": lambda: (matrix @ batch).reshape(16, -1).T})


@area.row("TTMatrix.matmul")
def rounded_product(x):
    # A matrix near the identity gives the product a decaying spectrum, as operators in applications do.
    matrix = TTMatrix.identity(x.shape) + 1e-2 * x.A.normalize() * TTMatrix.identity(x.shape).norm()
    rank = max(x.t.ranks)
    operator = to_mpo(matrix)
    state = to_quimb(x.t)

    def by_quimb(method):
        product = state.gate_with_op_lazy(operator)
        return qtn.tensor_network_1d_compress(product, max_bond=rank, cutoff=0.0, method=method)

    peers = {"quimb": partial(by_quimb, "src-oversample")}
    return approximate(
        partial(matrix.matmul, x.t, max_rank=rank, rng=0), peers, partial(error_from, matrix @ x.t)
    )


@area.row("apply_gates")
def brickwork_circuit(x):
    n_qubits = len(x.shape)
    max_rank = max(x.t.ranks)
    state = TensorTrain.random((2,) * n_qubits, max_rank, rng=0, dtype=complex).normalize()
    first_qubits = [*range(0, n_qubits - 1, 2), *range(1, n_qubits - 1, 2)]
    generators = np.random.default_rng(0).standard_normal((len(first_qubits), 4, 4))
    gates = [(scipy.linalg.expm(0.05j * (H + H.T)), (k, k + 1)) for k, H in zip(first_qubits, generators)]

    def by_quimb():
        circuit = qtn.CircuitMPS(psi0=to_quimb(state), max_bond=max_rank, cutoff=0.0)
        for matrix, qubits in gates:
            circuit.apply_gate_raw(matrix, qubits)
        return circuit.psi

    ours = partial(ttalg.apply_gates, state, gates, max_rank=max_rank)
    return approximate(ours, {"quimb": by_quimb}, partial(error_from, ttalg.apply_gates(state, gates)))


@area.row("TTMatrix.outer")
def outer(x):
    thin = x.t.round(max_rank=5)
    return result_floor(partial(TTMatrix.outer, x.t, thin))


@area.row(label="TTMatrix.round")
def rounding(x):
    total = x.A + x.A
    return exact(total.round, {"torchTT": partial(to_torchtt(total).round, 100 * NEGLIGIBLE_RTOL)})


@area.row("TTMatrix.full")
def full(x):
    return exact(x.short.full, {"torchTT": to_torchtt(x.short).full, "quimb": to_mpo(x.short).to_dense})


@area.row("TTMatrix.from_dense")
def from_dense(x):
    dense = x.short.full()
    shape = x.short.row_shape
    tensor = torch.from_numpy(dense.reshape(shape + shape))
    peers = {"torchTT": partial(torchtt.TT, tensor, list(zip(shape, shape)), 1e-10)}
    return exact(partial(TTMatrix.from_dense, dense, shape, shape, 1e-10), peers)


@area.row("TTMatrix.from_terms")
def from_terms(x):
    n_sites = 2 * len(x.shape)
    couplings = [(-1, {k: PAULI_Z, k + 1: PAULI_Z}) for k in range(n_sites - 1)]
    fields = [(0.5, {k: PAULI_X}) for k in range(n_sites)]

    def by_quimb():
        builder = qtn.SpinHam1D()
        builder += -1, PAULI_Z, PAULI_Z
        builder += 0.5, PAULI_X
        return builder.build_mpo(n_sites)

    return Comparison(partial(TTMatrix.from_terms, (2,) * n_sites, couplings + fields), {"quimb": by_quimb})


@area.row("TTMatrix.identity")
def identity(x):
    return exact(partial(TTMatrix.identity, x.shape), {"torchTT": partial(torchtt.eye, list(x.shape))})


@area.row("TTMatrix.random")
def random(x):
    peers = {"torchTT": partial(torchtt.randn, list(zip(x.shape, x.shape)), [1, *x.A.ranks, 1])}
    return Comparison(partial(TTMatrix.random, x.shape, x.shape, x.A.ranks), peers)


@area.row("TTMatrix.diag")
def diag(x):
    return exact(partial(TTMatrix.diag, x.t), {"torchTT": partial(torchtt.diag, to_torchtt(x.t))})


@area.row("TTMatrix.diagonal")
def diagonal(x):
    return exact(x.A.diagonal, {"torchTT": partial(torchtt.diag, to_torchtt(x.A))})


@area.row("TTMatrix.trace")
def trace(x):
    return exact(x.A.trace, {"quimb": to_mpo(x.A).trace})


@area.row("TTMatrix.transpose")
def transpose(x):
    return exact(x.A.transpose, {"torchTT": to_torchtt(x.A).t})


@area.row("TTMatrix.kron")
def kron(x):
    return Comparison(
        partial(TTMatrix.kron, x.factors), {"quimb": partial(qtn.MPO_product_operator, x.factors)}
    )


@area.row("TTMatrix.kron_sum")
def kron_sum(x):
    return result_floor(partial(TTMatrix.kron_sum, x.factors))


@area.row("TTMatrix.permute")
def permute(x):
    axes = [0, 1, 3, 2, *range(4, len(x.shape))]
    return exact(
        partial(x.thin.permute, axes), {"torchTT": partial(torchtt.permute, to_torchtt(x.thin), axes)}
    )


@area.row("TTMatrix.reshape")
def reshape(x):
    bits = (2,) * (2 * len(x.shape))
    peers = {"torchTT": partial(torchtt.reshape, to_torchtt(x.A), list(zip(bits, bits)))}
    return exact(partial(x.A.reshape, bits, bits), peers)


@area.row("expectation")
def expectation(x):
    peers = {
        "torchTT": partial(
            torchtt.bilinear_form, to_torchtt(x.t.normalize()), to_torchtt(x.A), to_torchtt(x.t.normalize())
        )
    }
    return exact(partial(ttalg.expectation, x.t.normalize(), x.A), peers)


@area.row("correlations")
def correlations(x):
    n_pairs = len(x.shape) * (len(x.shape) - 1) // 2
    core = x.t.cores[len(x.shape) // 2]
    unfolded = core.reshape(len(core), -1)

    def products():
        for _ in range(n_pairs):
            unfolded @ unfolded.T

    return floor(
        partial(ttalg.correlations, x.t, x.factors[0], x.factors[1]), "one product for each pair", products
    )


@area.row("interop.tensornetwork.to_mpo", "interop.tensornetwork.from_mpo", label="to_mpo, from_mpo")
def through_mpo(x):
    return result_floor(lambda: tensornetwork.from_mpo(tensornetwork.to_mpo(x.A)))
