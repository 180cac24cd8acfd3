"""Dense tensors against TensorLy, and matrix kernels against NumPy and SciPy."""

from functools import partial

import numpy as np
import opt_einsum
import scipy.linalg
import teneva
import tensorly
import torch
from tensorly import tenalg

import ttalg
from benchmarks.surface.rows import Area, Comparison, exact, floor
from ttalg import linalg


class Arrays:
    """A cube of side n, an n by n matrix, a tall matrix, and a positive definite one."""

    def __init__(self, n):
        rng = np.random.default_rng(0)
        self.n = n
        self.cube = rng.standard_normal((n, n, n))
        self.square = rng.standard_normal((n, n))
        self.tall = rng.standard_normal((8 * n, n))
        self.definite = self.tall.T @ self.tall
        self.values = np.geomspace(1, 1e-12, n)


area = Area({"small": partial(Arrays, 6), "large": partial(Arrays, 120)})


@area.row("unfold", "matricize")
def unfold(x):
    return exact(partial(ttalg.unfold, x.cube, 1), {"TensorLy": partial(tensorly.unfold, x.cube, 1)})


@area.row("fold")
def fold(x):
    arguments = (x.cube.reshape(x.n, -1), 1, x.cube.shape)
    return exact(partial(ttalg.fold, *arguments), {"TensorLy": partial(tensorly.fold, *arguments)})


@area.row("outer")
def outer(x):
    vectors = list(x.square[:3])
    return exact(partial(ttalg.outer, *vectors), {"TensorLy": partial(tenalg.outer, vectors)})


@area.row("khatri_rao", "linalg.row_kron")
def khatri_rao(x):
    factors = [x.square, x.definite]
    return exact(partial(ttalg.khatri_rao, *factors), {"TensorLy": partial(tenalg.khatri_rao, factors)})


@area.row(label="mode_product, dense")
def mode_product(x):
    arguments = (x.cube, x.square, 1)
    return exact(partial(ttalg.mode_product, *arguments), {"TensorLy": partial(tenalg.mode_dot, *arguments)})


@area.row(label="inner, dense")
def inner(x):
    return exact(partial(ttalg.inner, x.cube, x.cube), {"TensorLy": partial(tenalg.inner, x.cube, x.cube)})


@area.row(label="kron, dense")
def kron(x):
    factors = [x.square, x.square[:10, :10]]
    return exact(partial(ttalg.kron, *factors), {"TensorLy": partial(tenalg.kronecker, factors)})


@area.row("linalg.kron_dot")
def kron_dot(x):
    arguments = ([x.square] * 3, x.cube)
    return exact(
        partial(linalg.kron_dot, *arguments), {"TensorLy": partial(tenalg.multi_mode_dot, *arguments[::-1])}
    )


@area.row("linalg.contract")
def contract(x):
    arguments = ("ijk,ia,kb->ajb", x.cube, x.square, x.square)
    return exact(
        partial(linalg.contract, *arguments), {"opt_einsum": partial(opt_einsum.contract, *arguments)}
    )


@area.row("linalg.qr")
def qr(x):
    return exact(partial(linalg.qr, x.tall), {"NumPy": partial(np.linalg.qr, x.tall)})


@area.row("linalg.triangular_factor")
def triangular_factor(x):
    return exact(partial(linalg.triangular_factor, x.tall), {"NumPy": partial(np.linalg.qr, x.tall, "r")})


@area.row("linalg.svd")
def svd(x):
    return exact(
        lambda: linalg.svd(x.tall)[1], {"NumPy": lambda: np.linalg.svd(x.tall, full_matrices=False)[1]}
    )


@area.row("linalg.truncated_svd", "linalg.leading_columns")
def truncated_svd(x):
    rank = x.n // 2
    peers = {"TensorLy": lambda: tensorly.truncated_svd(x.tall, rank)[1]}
    return exact(lambda: linalg.truncated_svd(x.tall, max_rank=rank)[1], peers)


@area.row("linalg.truncation_rank", "linalg.tail_errors")
def truncation_rank(x):
    return floor(
        partial(linalg.truncation_rank, x.values, 1e-6), "a cumulative sum", lambda: np.cumsum(x.values**2)
    )


@area.row("linalg.eigh")
def eigh(x):
    return exact(partial(linalg.eigh, x.definite), {"NumPy": partial(np.linalg.eigh, x.definite)})


@area.row("linalg.solve")
def solve(x):
    arguments = (x.square, x.values)
    return exact(partial(linalg.solve, *arguments), {"NumPy": partial(np.linalg.solve, *arguments)})


@area.row("linalg.solve_each")
def solve_each(x):
    matrices = x.cube + x.n * np.eye(x.n)
    peers = {"NumPy": lambda: np.linalg.solve(matrices, x.square[:, :, None])}
    return exact(partial(linalg.solve_each, matrices, x.square), peers)


@area.row("linalg.lstsq")
def lstsq(x):
    arguments = (x.tall, x.tall[::-1, 0])
    return exact(partial(linalg.lstsq, *arguments), {"NumPy": lambda: np.linalg.lstsq(*arguments)[0]})


@area.row(*(f"linalg.Cholesky.{name}" for name in ("solve", "solve_lower", "inverse", "rcond")))
def cholesky(x):
    peers = {"SciPy": lambda: scipy.linalg.cho_solve(scipy.linalg.cho_factor(x.definite), x.values)}
    return exact(lambda: linalg.Cholesky(x.definite).solve(x.values), peers)


@area.row("linalg.expm")
def expm(x):
    return exact(partial(linalg.expm, x.square), {"SciPy": partial(scipy.linalg.expm, x.square)})


@area.row("linalg.gsvd")
def gsvd(x):
    stacked = np.vstack([x.tall, x.square])
    work = partial(np.linalg.svd, stacked, full_matrices=False)
    return floor(partial(linalg.gsvd, x.tall, x.square), "SVD of both matrices", work)


@area.row("linalg.maxvol.maxvol", label="maxvol")
def maxvol(x):
    return Comparison(partial(linalg.maxvol.maxvol, x.tall), {"teneva": partial(teneva.maxvol, x.tall)})


@area.row("linalg.Scaled.of", "linalg.Scaled.unscaled", label="Scaled.of, unscaled")
def scaled(x):
    tiny = 1e-200 * x.cube
    return floor(lambda: linalg.Scaled.of(tiny).unscaled(), "one product", lambda: 2.0 * tiny)


@area.row(
    *(
        f"linalg.Scaled.{name}"
        for name in ("log", "__add__", "__sub__", "__mul__", "__truediv__", "__neg__", "__pow__")
    ),
    label="Scaled arithmetic",
)
def scaled_arithmetic(x):
    def formula(a):
        return -((a * a + a) / (a - 1))

    return floor(
        partial(formula, linalg.Scaled(x.cube)), "the same on plain arrays", partial(formula, x.cube)
    )


@area.row("linalg.to_numpy")
def to_numpy(x):
    tensor = torch.from_numpy(x.cube)
    return floor(partial(linalg.to_numpy, tensor), "Tensor.numpy", tensor.numpy)
