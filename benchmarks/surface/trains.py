"""Tensor trains with NumPy cores, against all peers, and with PyTorch cores, against torchTT."""

from functools import partial

import numpy as np
import teneva
import tensorly
import torch
import torchtt

import ttalg
from benchmarks.algebra import NEGLIGIBLE_RTOL, to_quimb, to_teneva, to_torchtt
from benchmarks.surface.rows import Area, Comparison, approximate, as_train, difference, exact, floor
from ttalg import TensorTrain
from ttalg.interop import tensornetwork
from ttalg.train.ranks import feasible_ranks


class Operand:
    """One train in the format of each library."""

    def __init__(self, train, torch_dtype):
        self.numpy = train
        self.ours = train
        if torch_dtype is not None:
            train = train.astype(torch_dtype)
            self.ours = train.map_cores(torch.from_numpy)
        self.teneva = to_teneva(train)
        self.torchtt = to_torchtt(train)
        self.quimb = to_quimb(train)


class Trains:
    """`t` and `u` of one rank, `thin` of rank 5, and `short`, whose dense form fits in memory."""

    def __init__(self, shape, rank, n_short, n_indices, torch_dtype=None):
        self.shape = shape
        self.rank = rank
        self.is_small = rank <= 5
        self.is_numpy = torch_dtype is None
        self.torch_dtype = torch_dtype
        self.t = self.operand(TensorTrain.random(shape, rank, rng=0))
        self.u = self.operand(TensorTrain.random(shape, rank, rng=1))
        self.thin = self.operand(TensorTrain.random(shape, 5, rng=2))
        self.short = self.operand(TensorTrain.random(shape[:n_short], rank, rng=3))
        self.indices = np.random.default_rng(0).integers(shape[0], size=(n_indices, len(shape)))

    def operand(self, train):
        return Operand(train, self.torch_dtype)

    def peers(self, **calls):
        """All of these for NumPy cores, and torchTT alone for PyTorch cores."""
        return {name: call for name, call in calls.items() if self.is_numpy or name == "torchTT"}

    def peers_for_inner(self, **calls):
        """`peers`, without teneva on a large input, where its inner product takes seconds."""
        return {name: call for name, call in self.peers(**calls).items() if self.is_small or name != "teneva"}

    def copy_floor(self, ours):
        cores = self.t.teneva
        return (
            floor(ours, "copy the cores", lambda: [core.copy() for core in cores]) if self.is_numpy else None
        )

    def qr_floor(self, ours):
        matrices = [core.reshape(-1, core.shape[2]) for core in self.t.teneva]
        return (
            floor(ours, "QR of each core", lambda: list(map(np.linalg.qr, matrices)))
            if self.is_numpy
            else None
        )


small = partial(Trains, (4,) * 10, rank=5, n_short=5, n_indices=20)
large = partial(Trains, (16,) * 16, rank=40, n_short=5, n_indices=2000)
area = Area(
    {
        "small": small,
        "large": large,
        "small, PyTorch": partial(small, torch_dtype=np.float32),
        "large, PyTorch": partial(large, torch_dtype=np.float64),
    }
)


def both(name):
    """The names of a method that trains and TT-matrices share, with one implementation."""
    return f"TensorTrain.{name}", f"TTMatrix.{name}"


@area.row(label="TensorTrain(cores)")
def construct(x):
    return x.copy_floor(partial(TensorTrain, x.t.teneva))


@area.row("TensorTrain.random")
def random(x):
    ranks = [1, *x.t.ours.ranks, 1]
    peers = {
        "teneva": partial(teneva.rand_norm, x.shape, ranks),
        "torchTT": partial(torchtt.randn, list(x.shape), ranks),
    }
    return Comparison(partial(TensorTrain.random, x.shape, x.rank), peers) if x.is_numpy else None


@area.row("TensorTrain.ones", "TensorTrain.zeros")
def ones(x):
    peers = {"teneva": partial(teneva.const, x.shape, 1.0), "torchTT": partial(torchtt.ones, list(x.shape))}
    return exact(partial(TensorTrain.ones, x.shape), peers) if x.is_numpy else None


@area.row("train.ranks.feasible_ranks", label="feasible_ranks")
def ranks(x):
    return x.copy_floor(partial(feasible_ranks, x.shape, x.rank))


@area.row("TensorTrain.__getitem__", label="t[i, j, ...]")
def entry(x):
    index = tuple(x.indices[0].tolist())
    peers = x.peers(teneva=lambda: teneva.get(x.t.teneva, index), torchTT=lambda: x.t.torchtt[index])
    return exact(lambda: x.t.ours[index], peers)


@area.row(label="t[i, :, 1:, ...]")
def slices(x):
    key = (0, slice(None), slice(1, None), *[slice(None)] * (len(x.shape) - 3))
    return exact(lambda: x.t.ours[key], x.peers(torchTT=lambda: x.t.torchtt[key]))


@area.row("TensorTrain.at")
def entries(x):
    peers = x.peers(
        teneva=partial(teneva.get_many, x.t.teneva, x.indices),
        torchTT=partial(x.t.torchtt.apply_mask, torch.from_numpy(x.indices)),
    )
    return exact(partial(x.t.ours.at, x.indices), peers)


@area.row("TensorTrain.full")
def full(x):
    peers = x.peers(
        teneva=partial(teneva.full, x.short.teneva),
        torchTT=x.short.torchtt.full,
        TensorLy=partial(tensorly.tt_to_tensor, x.short.teneva),
    )
    return exact(x.short.ours.full, peers)


@area.row("TensorTrain.sum")
def total(x):
    return exact(x.t.ours.sum, x.peers(teneva=partial(teneva.sum, x.t.teneva), torchTT=x.t.torchtt.sum))


@area.row(label="TensorTrain.sum(axis)")
def partial_sum(x):
    return exact(partial(x.t.ours.sum, [2, 5]), x.peers(torchTT=partial(x.t.torchtt.sum, [2, 5])))


@area.row("TensorTrain.mean")
def mean(x):
    return exact(x.t.ours.mean, x.peers(teneva=partial(teneva.mean, x.t.teneva)))


@area.row(*both("norm"), *both("log_norm"))
def norm(x):
    peers = x.peers_for_inner(
        teneva=partial(teneva.norm, x.t.teneva), torchTT=x.t.torchtt.norm, quimb=x.t.quimb.norm
    )
    return exact(x.t.ours.norm, peers)


@area.row(*both("normalize"))
def normalize(x):
    peers = x.peers_for_inner(
        teneva=lambda: teneva.mul(x.t.teneva, 1 / teneva.norm(x.t.teneva)),
        torchTT=lambda: x.t.torchtt * (1 / x.t.torchtt.norm().item()),
        quimb=lambda: x.t.quimb / x.t.quimb.norm(),
    )
    return exact(x.t.ours.normalize, peers)


@area.row("inner")
def inner(x):
    peers = x.peers_for_inner(
        teneva=partial(teneva.mul_scalar, x.t.teneva, x.u.teneva),
        torchTT=partial(torchtt.dot, x.t.torchtt, x.u.torchtt),
        quimb=lambda: x.t.quimb @ x.u.quimb,
    )
    return exact(partial(ttalg.inner, x.t.ours, x.u.ours), peers)


@area.row(*both("__add__"), label="t + u")
def add(x):
    peers = x.peers(
        teneva=partial(teneva.add, x.t.teneva, x.u.teneva), torchTT=lambda: x.t.torchtt + x.u.torchtt
    )
    return exact(lambda: x.t.ours + x.u.ours, peers)


@area.row(*both("__sub__"), label="t - u")
def subtract(x):
    peers = x.peers(
        teneva=partial(teneva.sub, x.t.teneva, x.u.teneva), torchTT=lambda: x.t.torchtt - x.u.torchtt
    )
    return exact(lambda: x.t.ours - x.u.ours, peers)


@area.row(*both("__mul__"), label="t * u")
def hadamard(x):
    peers = x.peers(
        teneva=partial(teneva.mul, x.t.teneva, x.thin.teneva), torchTT=lambda: x.t.torchtt * x.thin.torchtt
    )
    return exact(lambda: x.t.ours * x.thin.ours, peers)


@area.row("TensorTrain.__pow__", label="t ** 2")
def square(x):
    peers = x.peers(
        teneva=partial(teneva.mul, x.thin.teneva, x.thin.teneva),
        torchTT=lambda: x.thin.torchtt * x.thin.torchtt,
    )
    return exact(lambda: x.thin.ours**2, peers)


@area.row(*both("__truediv__"), label="t * 2.5, t / 2.5")
def scale(x):
    peers = x.peers(teneva=partial(teneva.mul, x.t.teneva, 2.5), torchTT=lambda: x.t.torchtt * 2.5)
    return exact(lambda: x.t.ours * 2.5, peers)


@area.row(*both("__neg__"), label="-t")
def negate(x):
    peers = x.peers(teneva=partial(teneva.mul, x.t.teneva, -1), torchTT=lambda: -x.t.torchtt)
    return exact(lambda: -x.t.ours, peers)


@area.row(*both("conj"))
def conjugate(x):
    train = x.operand(1j * x.t.numpy) if x.is_numpy else x.t
    return exact(train.ours.conj, x.peers(quimb=train.quimb.conj))


@area.row(*both("astype"))
def astype(x):
    return x.copy_floor(partial(x.t.ours.astype, np.float32))


@area.row(*both("map_cores"))
def map_cores(x):
    return x.copy_floor(partial(x.t.ours.map_cores, np.negative))


def orthogonalize(x, center):
    peers = x.peers(
        teneva=partial(teneva.orthogonalize, x.t.teneva, center),
        quimb=partial(x.t.quimb.canonicalize, center, cur_orthog=None),
    )
    return exact(partial(x.t.ours.orthogonalize, center), peers)


@area.row(*both("orthogonalize"))
def orthogonalize_to_the_end(x):
    return orthogonalize(x, len(x.shape) - 1)


@area.row(label="TensorTrain.orthogonalize(middle)")
def orthogonalize_to_the_middle(x):
    return orthogonalize(x, len(x.shape) // 2)


@area.row(*both("singular_values"))
def singular_values(x):
    def by_quimb():
        state = x.t.quimb.copy()
        info = {"cur_orthog": None}
        return [state.singular_values(bond, info=info) for bond in range(1, len(x.shape))]

    return exact(
        lambda: np.concatenate(x.t.ours.singular_values()), x.peers(quimb=lambda: np.concatenate(by_quimb()))
    )


@area.row(*both("entropy"))
def entropy(x):
    return x.qr_floor(x.t.ours.entropy)


@area.row(*both("round"))
def rounding(x):
    total = x.operand(x.t.numpy + 1e-3 * x.u.numpy)
    peers = x.peers(
        teneva=partial(teneva.truncate, total.teneva, NEGLIGIBLE_RTOL, x.rank),
        torchTT=partial(total.torchtt.round, NEGLIGIBLE_RTOL, x.rank),
    )
    return approximate(partial(total.ours.round, max_rank=x.rank), peers, partial(error_from, total.numpy))


def error_from(train, approximation):
    return difference(as_train(approximation), train)


@area.row("TensorTrain.multiply")
def rounded_hadamard(x):
    first = x.operand(x.thin.numpy + 1e-3 * x.t.numpy.round(max_rank=20))
    second = x.operand(TensorTrain.ones(x.shape) + 1e-3 * x.thin.numpy)
    peers = x.peers(torchTT=lambda: (first.torchtt * second.torchtt).round(NEGLIGIBLE_RTOL, 5))
    ours = partial(first.ours.multiply, second.ours, max_rank=5, rng=0)
    return approximate(ours, peers, partial(error_from, first.numpy * second.numpy))


@area.row("round_sum")
def round_sum(x):
    terms = [x.operand(0.1**k * TensorTrain.random(x.shape, 5, rng=k)) for k in range(x.rank // 2)]
    max_rank = x.rank // 2 + 3
    peers = x.peers(
        teneva=partial(teneva.add_many, [term.teneva for term in terms], NEGLIGIBLE_RTOL, max_rank),
        torchTT=lambda: sum([term.torchtt for term in terms[1:]], terms[0].torchtt).round(
            NEGLIGIBLE_RTOL, max_rank
        ),
    )
    ours = partial(ttalg.round_sum, [term.ours for term in terms], max_rank=max_rank, rng=0)
    return approximate(ours, peers, partial(error_from, sum(term.numpy for term in terms)))


@area.row("tt_svd")
def tt_svd(x):
    array = x.short.ours.full()
    dense = ttalg.linalg.to_numpy(array)
    peers = x.peers(
        teneva=partial(teneva.svd, dense, NEGLIGIBLE_RTOL, x.rank),
        torchTT=partial(torchtt.TT, torch.from_numpy(dense), eps=NEGLIGIBLE_RTOL, rmax=x.rank),
    )
    return approximate(
        partial(ttalg.tt_svd, array, max_rank=x.rank), peers, partial(error_from, x.short.numpy)
    )


@area.row("TensorTrain.reshape")
def reshape(x):
    shape = [size for _ in x.shape for size in (2, x.shape[0] // 2)]
    return exact(
        partial(x.t.ours.reshape, shape), x.peers(torchTT=partial(torchtt.reshape, x.t.torchtt, shape))
    )


@area.row("TensorTrain.transpose")
def transpose(x):
    axes = [0, 1, 3, 2, *range(4, len(x.shape))]
    peers = x.peers(torchTT=partial(torchtt.permute, x.thin.torchtt, axes))
    return exact(partial(x.thin.ours.transpose, axes), peers)


@area.row("mode_product")
def mode_product(x):
    matrix = torch.randn(x.shape[3], x.shape[3], dtype=x.t.torchtt.cores[0].dtype)
    ours = partial(ttalg.mode_product, x.t.ours, matrix.numpy() if x.is_numpy else matrix, 3)
    return exact(ours, x.peers(torchTT=partial(x.t.torchtt.mprod, matrix, 3)))


@area.row("concatenate")
def concatenate(x):
    peers = x.peers(torchTT=partial(torchtt.cat, (x.t.torchtt, x.u.torchtt), 2))
    return exact(partial(ttalg.concatenate, [x.t.ours, x.u.ours], 2), peers)


@area.row("pad")
def pad(x):
    widths = ((1, 2),) * len(x.shape)
    return exact(
        partial(ttalg.pad, x.t.ours, widths), x.peers(torchTT=partial(torchtt.pad, x.t.torchtt, widths))
    )


@area.row("broadcast_to")
def broadcast_to(x):
    return x.copy_floor(partial(ttalg.broadcast_to, x.t.ours, (3, *x.shape)))


@area.row("tensordot")
def tensordot(x):
    modes = list(range(len(x.short.ours.shape)))
    peers = (
        x.peers(torchTT=partial(torchtt.dot, x.thin.torchtt, x.short.torchtt, modes)) if x.is_small else {}
    )
    ours = partial(ttalg.tensordot, x.thin.ours, x.short.ours, (modes, modes))
    return exact(ours, peers) if peers else x.copy_floor(ours)


@area.row("kron")
def kron(x):
    factor = TensorTrain.random((2,) * len(x.shape), 2, rng=0)
    pairs = list(zip(x.t.teneva, factor.cores))
    ours = partial(ttalg.kron, x.t.ours, factor)
    return (
        floor(ours, "numpy.kron of the cores", lambda: [np.kron(*pair) for pair in pairs])
        if x.is_numpy
        else None
    )


@area.row("TensorTrain.argmax", "TensorTrain.argmin")
def argmax(x):
    # teneva searches for both extremes at once, and squares the ranks to do so.
    train = x.thin

    def by_teneva():
        return teneva.optima_tt(train.teneva)[2]

    def both_extremes():
        train.ours.argmin()
        return train.ours.argmax()

    return approximate(both_extremes, x.peers(teneva=by_teneva), lambda index: train.numpy[tuple(index)])


@area.row("TensorTrain.sample")
def sample(x):
    density = x.operand(TensorTrain([abs(core) for core in x.t.teneva]))
    count = len(x.indices) // 10
    return Comparison(
        partial(density.ours.sample, count), x.peers(teneva=partial(teneva.sample, density.teneva, count))
    )


@area.row("TangentSpace.project", "TangentSpace.from_gradients")
def project(x):
    peers = x.peers(torchTT=partial(torchtt.manifold.riemannian_projection, x.t.torchtt, x.u.torchtt))
    return Comparison(lambda: ttalg.TangentSpace(x.t.ours).project(x.u.ours), peers) if x.is_numpy else None


@area.row("TangentSpace.retract")
def retract(x):
    if not x.is_numpy:
        return None
    space = ttalg.TangentSpace(x.t.ours)
    return x.qr_floor(partial(space.retract, 0.1 * space.project(x.u.ours)))


@area.row("interop.tensornetwork.to_mps", "interop.tensornetwork.from_mps", label="to_mps, from_mps")
def through_mps(x):
    return x.qr_floor(lambda: tensornetwork.from_mps(tensornetwork.to_mps(x.t.ours)))


@area.row("interop.tensornetwork.to_nodes", "interop.tensornetwork.from_nodes", label="to_nodes, from_nodes")
def through_nodes(x):
    return x.copy_floor(lambda: tensornetwork.from_nodes(tensornetwork.to_nodes(x.t.ours)))
