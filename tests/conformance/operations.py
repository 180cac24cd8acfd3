"""Every public operation that takes the trains of any library, with its definition on dense arrays.

In each row, `x` holds the operands of a `Case`, `d` their dense counterparts and `s` their sizes.
"""

import math
import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import ttalg
from conformance.operands import dense, norm
from ttalg import TangentSpace, TensorTrain, TTMatrix
from ttalg.linalg import to_numpy


class Operation(NamedTuple):
    run: Callable
    """Gives a train, a TT-matrix, an array or a list of them."""

    reference: Callable
    """Gives the same as dense arrays."""

    error_scale: Callable = lambda s: s.t
    """Gives the size that rounding errors are relative to."""

    applies: Callable = lambda d, s: True
    """Whether the result is defined, and well conditioned."""

    chooses_ranks: bool = False
    """Whether it needs singular values on the host."""


def _double(array):
    """`array` over its norm, in the precision that LAPACK has."""
    return (array / (norm(array) or 1)).astype(complex)


def _paired(matrix, d):
    """A dense matrix of the shapes of `A`, as a tensor with a mode for each row and column index pair."""
    count = d.t.ndim
    order = np.arange(2 * count).reshape(2, count).T.ravel()
    return (
        matrix.reshape(d.row_shape + d.t.shape).transpose(order).reshape(np.multiply(d.row_shape, d.t.shape))
    )


def _unfoldings(tensor):
    return [tensor.reshape(math.prod(tensor.shape[:k]), -1) for k in range(1, tensor.ndim)]


def _spectra(tensor):
    return [np.linalg.svd(_double(matrix), compute_uv=False) * norm(tensor) for matrix in _unfoldings(tensor)]


def _largest_of_each(spectra):
    return [values[0] for values in spectra]


def _entropies(tensor):
    weights = [(values / norm(tensor)) ** 2 for values in _spectra(tensor)]
    return np.array([-np.sum(p[p > 0] * np.log(p[p > 0])) for p in weights])


def _truncated(tensor, rank):
    """TT-SVD from left to right."""
    for k in range(1, tensor.ndim):
        matrix = tensor.reshape(math.prod(tensor.shape[:k]), -1)
        basis = np.linalg.svd(_double(matrix))[0][:, :rank]
        tensor = (basis @ (basis.conj().T @ matrix)).reshape(tensor.shape)
    return tensor


def _rounded(tensor, rank):
    """TT-SVD from right to left, as rounding goes."""
    return _truncated(tensor.T, rank).T


def _projected(point, tensor):
    """The projection of `tensor` on the span of the derivatives of the train `point` by its cores."""
    derivatives = []
    for k, core in enumerate(point):
        for unit in np.eye(core.size):
            cores = [*point[:k], unit.reshape(core.shape), *point[k + 1 :]]
            derivatives.append(dense(TensorTrain(cores)).ravel().astype(complex))
    u, values, _ = np.linalg.svd(np.transpose(derivatives), full_matrices=False)
    basis = u[:, values > 1e-10 * values[0]]
    return (basis @ (basis.conj().T @ tensor.ravel())).reshape(tensor.shape)


def _point(shape):
    """Cores of full rank, which single precision holds exactly, for a tangent space."""
    return TensorTrain.random(shape, 2, rng=7, dtype=np.float32).cores


def _space(x):
    return TangentSpace(TensorTrain(_point(x.t.shape)).map_cores(x.move).astype(x.t.dtype))


def _scattered(d):
    tensor = np.zeros_like(d.u)
    np.add.at(tensor, tuple(d.rows.T), d.array[tuple(d.rows.T)])
    return tensor


def _gradient_of_squared_norm(x):
    """The gradient of half the squared norm by each variation is the orthogonality centre there."""
    space = _space(x)
    point = TensorTrain(space.right)
    centres = [space.right[0]]
    for k in range(1, point.ndim):
        bond = np.tensordot(to_numpy(space.left[k - 1]).conj(), to_numpy(centres[-1]), ([0, 1], [0, 1]))
        centres.append(x.move(np.tensordot(bond, to_numpy(space.right[k]), 1)))
    return space.from_gradients(centres)


def _unit(d):
    point = dense(TensorTrain(_point(d.t.shape)))
    return point / norm(point)


def _rolled(count):
    return [*range(1, count), 0]


def _modes_of_matrix(d, order):
    return (
        d.A.reshape(d.row_shape + d.t.shape)
        .transpose([*order, *np.add(order, len(order))])
        .reshape(d.A.shape)
    )


def _kron_sum(first, second):
    return np.kron(first, np.eye(len(second))) + np.kron(np.eye(len(first)), second)


def _gate_modes(count):
    """One mode, a pair of neighbours, and the two ends in reverse order."""
    return [(0,), (0, 1), (count - 1, 0)] if count > 1 else [(0,)]


def _gate(shape, modes):
    """A matrix of norm near 1, which single precision holds exactly."""
    size = math.prod(shape[mode] for mode in modes)
    return np.random.default_rng(size).standard_normal((size, size), np.float32) / np.float32(size**0.5)


def _with_gates(tensor):
    for modes in _gate_modes(tensor.ndim):
        gate = _gate(tensor.shape, modes)
        moved = np.moveaxis(tensor, modes, range(len(modes)))
        product = (gate @ moved.reshape(len(gate), -1)).reshape(moved.shape)
        tensor = np.moveaxis(product, range(len(modes)), modes)
    return tensor


def _real_dtype(x):
    return np.finfo(to_numpy(x.array).dtype).dtype


def _shared_by_both(kind, first, second, as_tensor):
    """The operations of trains and TT-matrices alike, on the operands of those two names."""
    a = operator.attrgetter(first)
    b = operator.attrgetter(second)

    def both(s):
        return a(s) + b(s)

    def is_well_conditioned(d, s):
        return norm(a(d)) > a(s) / 30

    rows = {
        "__add__": Operation(lambda x: a(x) + b(x), lambda d: a(d) + b(d), both),
        "__add__ of three": Operation(lambda x: b(x) + a(x) + b(x), lambda d: a(d) + 2 * b(d), both),
        "__radd__": Operation(lambda x: 2 + a(x), lambda d: 2 + a(d), lambda s: 10 + a(s)),
        "__sub__": Operation(lambda x: a(x) - b(x), lambda d: a(d) - b(d), both),
        "__sub__ of itself": Operation(lambda x: a(x) - a(x) + 0 * a(x) + b(x), b, b),
        "__rsub__": Operation(lambda x: 1j - a(x), lambda d: 1j - a(d), lambda s: 10 + a(s)),
        "__mul__": Operation(lambda x: a(x) * b(x), lambda d: a(d) * b(d), lambda s: a(s) * b(s)),
        "__mul__ by a tiny number": Operation(
            lambda x: (a(x) + b(x)) * 1e-20 * 1e20, lambda d: a(d) + b(d), both, lambda d, s: d.t.ndim > 2
        ),
        "__rmul__": Operation(lambda x: -3j * a(x), lambda d: -3j * a(d), a),
        "__truediv__": Operation(lambda x: a(x) / x.factor[0, 0], lambda d: a(d) / d.factor[0, 0], a),
        "__neg__": Operation(lambda x: -a(x), lambda d: -a(d), a),
        "__pos__": Operation(lambda x: +a(x), a, a),
        "cores": Operation(lambda x: type(a(x))(a(x).cores), a, a),
        "map_cores": Operation(lambda x: a(x).map_cores(operator.neg), lambda d: (-1) ** d.t.ndim * a(d), a),
        "astype": Operation(lambda x: a(x).astype(np.result_type(_real_dtype(x), 1j)), a, a),
        "conj": Operation(lambda x: a(x).conj(), lambda d: a(d).conj(), a),
        "real": Operation(lambda x: a(x).real, lambda d: a(d).real, a),
        "imag": Operation(lambda x: a(x).imag, lambda d: a(d).imag, a),
        "full": Operation(lambda x: a(x).full(), a, a),
        "T": Operation(lambda x: a(x).T, lambda d: a(d).T, a),
        "norm": Operation(lambda x: a(x).norm(), lambda d: norm(a(d)), a),
        "log_norm": Operation(
            lambda x: a(x).log_norm(),
            lambda d: np.log(norm(a(d))),
            lambda s: 30 + abs(np.log(a(s))),
            is_well_conditioned,
        ),
        "normalize": Operation(
            lambda x: a(x).normalize(), lambda d: a(d) / norm(a(d)), lambda s: 30, is_well_conditioned
        ),
        "orthogonalize": Operation(lambda x: a(x).orthogonalize(len(a(x).cores) // 2), a, a),
        "singular_values": Operation(
            lambda x: _largest_of_each(a(x).singular_values()),
            lambda d: _largest_of_each(_spectra(as_tensor(a(d), d))),
            a,
        ),
        "entropy": Operation(
            lambda x: a(x).entropy(),
            lambda d: _entropies(as_tensor(a(d), d)),
            lambda s: 30,
            is_well_conditioned,
        ),
        "round": Operation(
            lambda x: (a(x) + b(x) + a(x)).round(), lambda d: 2 * a(d) + b(d), both, chooses_ranks=True
        ),
        "round, randomized": Operation(
            lambda x: sum([a(x), b(x)] * 5).round(method="randomized", rng=0),
            lambda d: 5 * (a(d) + b(d)),
            lambda s: 5 * both(s),
            chooses_ranks=True,
        ),
    }
    functions = {
        f"inner of {kind}": Operation(
            lambda x: ttalg.inner(a(x), b(x)), lambda d: np.sum(a(d).conj() * b(d)), lambda s: a(s) * b(s)
        ),
        f"round_sum of {kind}": Operation(
            lambda x: ttalg.round_sum([a(x), b(x)] * 6, rng=0),
            lambda d: 6 * (a(d) + b(d)),
            lambda s: 6 * both(s),
            chooses_ranks=True,
        ),
    }
    return {f"{kind}.{name}": row for name, row in rows.items()} | functions


_TRAINS = {
    "TensorTrain.__truediv__ by a train": Operation(lambda x: x.t / x.divisor, lambda d: d.t / d.divisor),
    "TensorTrain.__rtruediv__": Operation(lambda x: 2 / x.divisor, lambda d: 2 / d.divisor, lambda s: 10),
    "TensorTrain.__pow__": Operation(
        lambda x: [x.t**0, x.t**3], lambda d: [np.ones(d.t.shape), d.t**3], lambda s: s.t**3
    ),
    "TensorTrain.multiply": Operation(
        lambda x: [x.t.multiply(x.u, rng=0), (x.t + x.u + x.t).multiply(x.u + x.u, rng=0)],
        lambda d: [d.t * d.u, (2 * d.t + d.u) * 2 * d.u],
        lambda s: 4 * (s.t + s.u) * s.u,
        chooses_ranks=True,
    ),
    "TensorTrain.at": Operation(lambda x: x.t.at(x.rows), lambda d: d.t[tuple(d.rows.T)]),
    "TensorTrain.at NumPy's indices": Operation(
        lambda x: x.t.at(np.zeros((2, x.t.ndim), np.uint8)), lambda d: d.t.ravel()[[0, 0]]
    ),
    "TensorTrain.__getitem__ of one entry": Operation(
        lambda x: x.t[(-1,) * x.t.ndim], lambda d: d.t.flat[-1]
    ),
    "TensorTrain.__getitem__ with an integer": Operation(
        lambda x: x.t[None, ..., 0], lambda d: d.t[None, ..., 0]
    ),
    "TensorTrain.__getitem__ with a step": Operation(lambda x: x.t[::-2], lambda d: d.t[::-2]),
    "TensorTrain.__getitem__ with a list": Operation(
        lambda x: x.t[None, ..., [0, -1, 0]], lambda d: d.t[None, ..., [0, -1, 0]]
    ),
    "TensorTrain.sum": Operation(
        lambda x: [x.t.sum(), x.t.sum(0)], lambda d: [d.t.sum(), d.t.sum(0)], lambda s: 10 * s.t
    ),
    "TensorTrain.mean": Operation(lambda x: [x.t.mean(), x.t.mean(-1)], lambda d: [d.t.mean(), d.t.mean(-1)]),
    "TensorTrain.reshape": Operation(
        lambda x: x.t.reshape(x.t.shape[::-1]), lambda d: d.t.reshape(d.t.shape[::-1]), chooses_ranks=True
    ),
    "TensorTrain.transpose": Operation(
        lambda x: x.t.transpose(_rolled(x.t.ndim)),
        lambda d: d.t.transpose(_rolled(d.t.ndim)),
        chooses_ranks=True,
    ),
    "TensorTrain.round to a rank": Operation(
        lambda x: ttalg.tt_svd(x.array).round(max_rank=2),
        lambda d: _rounded(d.array, 2),
        lambda s: 10 * s.array,
        chooses_ranks=True,
    ),
    "tt_svd": Operation(
        lambda x: [ttalg.tt_svd(x.array), ttalg.tt_svd(x.array, max_rank=2)],
        lambda d: [d.array, _truncated(d.array, 2)],
        lambda s: 10 * s.array,
        chooses_ranks=True,
    ),
    "inner with an array": Operation(
        lambda x: ttalg.inner(x.array, x.t), lambda d: np.sum(d.array.conj() * d.t), lambda s: s.array * s.t
    ),
    "kron of trains": Operation(
        lambda x: ttalg.kron(x.t, x.u), lambda d: np.kron(d.t, d.u), lambda s: s.t * s.u
    ),
    "mode_product": Operation(
        lambda x: [ttalg.mode_product(x.t, x.factor, -1), ttalg.mode_product(x.t, x.factor[0, :], -1)],
        lambda d: [d.t @ d.factor.T, d.t @ d.factor[0]],
        lambda s: s.t * s.factor,
    ),
    "apply_gates": Operation(
        lambda x: ttalg.apply_gates(x.t, [(x.move(_gate(x.t.shape, m)), m) for m in _gate_modes(x.t.ndim)]),
        lambda d: _with_gates(d.t),
        lambda s: 10 * s.t,
        chooses_ranks=True,
    ),
    "concatenate": Operation(
        lambda x: ttalg.concatenate([x.t, x.u, x.t], x.t.ndim // 2),
        lambda d: np.concatenate([d.t, d.u, d.t], d.t.ndim // 2),
        lambda s: s.t + s.u,
    ),
    "pad": Operation(
        lambda x: ttalg.pad(x.t, (1, 2), 3),
        lambda d: np.pad(d.t, (1, 2), constant_values=3),
        lambda s: 10 + s.t,
    ),
    "broadcast_to": Operation(
        lambda x: ttalg.broadcast_to(x.t[..., None], (2, *x.t.shape, 3)),
        lambda d: np.broadcast_to(d.t[..., None], (2, *d.t.shape, 3)),
    ),
    "tensordot": Operation(
        lambda x: [ttalg.tensordot(x.t, x.u, x.t.ndim), ttalg.tensordot(x.t, x.u, ([0], [0]))],
        lambda d: [np.sum(d.t * d.u), np.tensordot(d.t, d.u, ([0], [0]))],
        lambda s: s.t * s.u,
        chooses_ranks=True,
    ),
}

_MATRICES = {
    "TTMatrix.H": Operation(lambda x: x.A.H, lambda d: d.A.conj().T, lambda s: s.A),
    "TTMatrix.transpose": Operation(lambda x: x.A.transpose(), lambda d: d.A.T, lambda s: s.A),
    "TTMatrix.permute": Operation(
        lambda x: x.A.permute(_rolled(x.t.ndim)),
        lambda d: _modes_of_matrix(d, _rolled(d.t.ndim)),
        lambda s: s.A,
        chooses_ranks=True,
    ),
    "TTMatrix.reshape": Operation(
        lambda x: x.A.reshape(x.A.row_shape[::-1], x.A.col_shape[::-1]),
        lambda d: d.A,
        lambda s: s.A,
        chooses_ranks=True,
    ),
    "TTMatrix.trace": Operation(lambda x: x.A.trace(), lambda d: np.trace(d.A), lambda s: 10 * s.A),
    "TTMatrix.diagonal": Operation(
        lambda x: x.S.diagonal(), lambda d: d.S.diagonal().reshape(d.t.shape), lambda s: s.S
    ),
    "TTMatrix.diag": Operation(lambda x: TTMatrix.diag(x.t), lambda d: np.diag(d.t.ravel())),
    "TTMatrix.outer": Operation(
        lambda x: TTMatrix.outer(x.t, x.u), lambda d: np.outer(d.t, d.u.conj()), lambda s: s.t * s.u
    ),
    "TTMatrix.kron": Operation(
        lambda x: TTMatrix.kron([x.factor, x.A]), lambda d: np.kron(d.factor, d.A), lambda s: s.factor * s.A
    ),
    "kron of matrices": Operation(
        lambda x: ttalg.kron(x.A, x.factor), lambda d: np.kron(d.A, d.factor), lambda s: s.factor * s.A
    ),
    "TTMatrix.kron_sum": Operation(
        lambda x: TTMatrix.kron_sum([x.S, x.factor[:1, :1]]),
        lambda d: _kron_sum(d.S, d.factor[:1, :1]),
        lambda s: s.S + 10 * s.factor,
    ),
    "TTMatrix.from_dense": Operation(
        lambda x: TTMatrix.from_dense(x.factor, (3, 1), (1, x.t.shape[-1])),
        lambda d: d.factor,
        lambda s: s.factor,
        chooses_ranks=True,
    ),
    "TTMatrix.__matmul__ a train": Operation(
        lambda x: x.A @ x.t, lambda d: (d.A @ d.t.ravel()).reshape(d.row_shape), lambda s: s.A * s.t
    ),
    "TTMatrix.__matmul__ a matrix": Operation(lambda x: x.A @ x.S, lambda d: d.A @ d.S, lambda s: s.A * s.S),
    "TTMatrix.__matmul__ an array": Operation(
        lambda x: x.A @ x.move(to_numpy(x.array).ravel()),
        lambda d: d.A @ d.array.ravel(),
        lambda s: s.A * s.array,
    ),
    "TTMatrix.__rmatmul__ a train": Operation(
        lambda x: x.t @ x.S, lambda d: (d.t.ravel() @ d.S).reshape(d.t.shape), lambda s: s.S * s.t
    ),
    "TTMatrix.__rmatmul__ an array": Operation(
        lambda x: x.A.__rmatmul__(x.move(np.ones((1, x.A.shape[0]), np.float32))),
        lambda d: d.A.sum(0)[None],
        lambda s: 10 * s.A,
    ),
    "TTMatrix.matmul a train": Operation(
        lambda x: x.A.matmul(x.t + x.u, rng=0),
        lambda d: (d.A @ (d.t + d.u).ravel()).reshape(d.row_shape),
        lambda s: s.A * (s.t + s.u),
        chooses_ranks=True,
    ),
    "TTMatrix.matmul a matrix": Operation(
        lambda x: x.A.matmul(x.S, rng=0), lambda d: d.A @ d.S, lambda s: s.A * s.S, chooses_ranks=True
    ),
}

_TANGENT_SPACES = {
    "TangentSpace.project": Operation(
        lambda x: _space(x).project([x.t, x.u]),
        lambda d: _projected(_point(d.t.shape), d.t + d.u),
        lambda s: 10 * (s.t + s.u),
    ),
    "TangentSpace.project entries": Operation(
        lambda x: _space(x).project((x.rows, x.move(to_numpy(x.array)[tuple(to_numpy(x.rows).T)]))),
        lambda d: _projected(_point(d.t.shape), _scattered(d)),
        lambda s: 10 * s.array,
    ),
    "TangentSpace.from_gradients": Operation(
        lambda x: _gradient_of_squared_norm(x).normalize(), _unit, lambda s: 10
    ),
    "TangentSpace.retract": Operation(
        lambda x: _space(x).retract(x.divisor / 20),
        lambda d: _rounded(dense(TensorTrain(_point(d.t.shape))) + d.divisor / 20, 2),
        lambda s: 10 * s.divisor,
        chooses_ranks=True,
    ),
}

OPERATIONS = {
    **_shared_by_both("TensorTrain", "t", "u", lambda tensor, d: tensor),
    **_shared_by_both("TTMatrix", "A", "B", _paired),
    **_TRAINS,
    **_MATRICES,
    **_TANGENT_SPACES,
}
