"""The operations that accept trains of any array library, their operands, and converters to each library."""

import array_api_strict
import numpy as np
import pytest

import ttalg
from ttalg import TensorTrain, TTMatrix

SHAPE = (3, 3, 3)
ROWS = np.array([[0, 1, 2], [2, -1, 0], [1, 1, 1]])

# Each operation takes the trains t and u and the TT-matrix A of `operands`, and returns one array.
# The exact operations choose no rank from the values of the cores.
EXACT = {
    "sum": lambda t, u, A: (t + u - 2 + t).full(),
    "equal terms": lambda t, u, A: (t - t + 0 * u + u).full(),
    "scalars": lambda t, u, A: (np.float64(0.5) * t / 3 * ttalg.inner(t, u) * 1j).full(),
    "products": lambda t, u, A: ttalg.kron(t * u.conj() + t**0, u).full(),
    "quotient": lambda t, u, A: (t / TensorTrain(core[:1, :, :1] + 5 for core in u.cores)).full(),
    "inner": lambda t, u, A: ttalg.inner(t, u) + ttalg.inner(t.full(), u) + ttalg.inner(A, A),
    "norm": lambda t, u, A: (t + t).norm() + (t - u).log_norm() + A.norm(),
    "normalize": lambda t, u, A: (t + t).normalize().full(),
    "sums over modes": lambda t, u, A: t.sum(1).full() + u.sum(),
    "mode products": lambda t, u, A: ttalg.mode_product(
        ttalg.mode_product(t, [1, 2, 3], 0), u[0].full(), 1
    ).full(),
    "indexing": lambda t, u, A: t[::-1, None, -1, [2, 0]][..., 0].full() + u[0, 1, 2],
    "entries": lambda t, u, A: t.at(ROWS) + u[[0, 1, 2], 1, 2],
    "reshape": lambda t, u, A: (t + t).reshape(9, 3).reshape(3, 9).full(),
    "transpose": lambda t, u, A: (t + t).transpose(1, 0, 2).full() + u.T.full(),
    "matrix products": lambda t, u, A: ((A @ A.H + A) @ t + u @ A).full(),
    "dense products": lambda t, u, A: (A @ A.full()) @ (([1] * 27) @ A),
    "diagonals": lambda t, u, A: (TTMatrix.diag(t) + A).diagonal().full() * A.trace(),
    "kronecker": lambda t, u, A: TTMatrix.kron_sum([t[0].full(), TTMatrix.kron([u[1].full()] * 2)]).full(),
    "outer": lambda t, u, A: TTMatrix.outer(t, u).full(),
    "gates": lambda t, u, A: ttalg.apply_gates(t, gates_from(u, A)).full(),
    "matrix modes": lambda t, u, A: A.permute((1, 0, 2)).reshape((9, 3), (3, 9)).full(),
    "parts": lambda t, u, A: ((t * 1j + u).real + (t * 1j).imag + u.real.imag).full() + t.mean(0).full(),
    "joins": lambda t, u, A: (
        ttalg.concatenate([t, u[:, :1]], 1)
        * ttalg.pad(ttalg.broadcast_to(u[0, 0], SHAPE), [(0, 0), (1, 0), (0, 0)], 2)
    ).full(),
    "tensordot": lambda t, u, A: ttalg.tensordot(t, u, ([0, 1], [2, 1])).full() + ttalg.tensordot(t, u, 3),
}

# These operations rest on a QR decomposition or an SVD.
FACTORIZED = {
    "orthogonalize": lambda t, u, A: (t + t).orthogonalize(1).full(),
    "spectra": lambda t, u, A: t.singular_values()[1] + (t + u).entropy(),
    "round": lambda t, u, A: (t + u).round(max_rank=2).full() + (t + t).round(1e-5).full(),
    "tt_svd": lambda t, u, A: ttalg.tt_svd((t + u).full(), max_rank=2).full(),
    "round_sum": lambda t, u, A: ttalg.round_sum([t, u] * 6, max_rank=2, rng=0).full(),
    "matmul": lambda t, u, A: A.matmul(t, max_rank=2, rng=0).full(),
    "multiply": lambda t, u, A: (t + u).multiply(A @ t, max_rank=2, rng=0).full(),
    "capped gates": lambda t, u, A: ttalg.apply_gates(t, gates_from(u, A), max_rank=2).full(),
    "tangent": lambda t, u, A: (
        ttalg.TangentSpace(t).retract(ttalg.TangentSpace(t).project([u, A @ u])).full()
    ),
    "scattered": lambda t, u, A: ttalg.TangentSpace(t).project((ROWS, u.at(ROWS))).full(),
    "from_dense": lambda t, u, A: TTMatrix.from_dense(A.full(), SHAPE, SHAPE, 1e-5).full(),
}

OPERATIONS = EXACT | FACTORIZED


def gates_from(u, A):
    """Gates on one mode, on two adjacent modes and on two distant ones, which depend on `u` and `A`."""
    matrix = A.full()
    return [(u[0].full(), 1), (matrix[:9, :9], (1, 2)), (matrix[9:18, :9], (2, 0))]


def operands(dtype=float):
    """Two trains and a TT-matrix. Ranks differ between bonds and operands, to expose swapped ranks."""
    return [
        TensorTrain.random(SHAPE, (3, 2), rng=0, dtype=dtype),
        TensorTrain.random(SHAPE, (2, 3), rng=1, dtype=dtype),
        TTMatrix.random(SHAPE, SHAPE, (4, 3), rng=2, dtype=dtype),
    ]


def converter(library):
    """Return the function that converts a NumPy array to `library`: "strict", "torch" or "jax"."""
    if library == "strict":
        # Arrays on this second device cannot be converted to NumPy, which exposes accidental conversions.
        device = array_api_strict.Device("device1")
        return lambda array: array_api_strict.asarray(array, device=device)
    if library == "torch":
        return pytest.importorskip("torch").from_numpy
    return pytest.importorskip("jax").numpy.asarray
