"""Trains from functions and from entries, and quantized grids."""

from functools import partial

import numpy as np
import teneva

import ttalg
from benchmarks.harness import relative_error
from benchmarks.surface.matrices import result_floor
from benchmarks.surface.rows import Area, approximate, as_train, exact, floor
from benchmarks.surface.trains import error_from
from ttalg import TensorTrain, qtt

RTOL = 1e-6


class Grids:
    """A tensor shape with test indices, and a wave packet on 2**bits points."""

    def __init__(self, n_modes, size, bits):
        self.shape = (size,) * n_modes
        self.bits = bits
        self.test_indices = np.random.default_rng(0).integers(size, size=(2000, n_modes))
        self.wave = qtt.from_function(wave_packet, bits, rng=0)

    def error_from_function(self, function):
        return lambda train: relative_error(
            as_train(train).at(self.test_indices), function(self.test_indices)
        )


def wave_packet(x):
    return np.exp(-50 * (x - 0.5) ** 2) * np.cos(60 * x)


def inverse_sum(indices):
    return 1 / (1 + indices.sum(axis=1))


def cross_by_teneva(function, shape):
    return teneva.cross(function, teneva.rand(shape, 2, seed=0), e=RTOL, nswp=20, dr_min=1, dr_max=2)


area = Area({"small": partial(Grids, 4, 8, 10), "large": partial(Grids, 10, 20, 22)})


@area.row("cross")
def cross(x):
    ours = partial(ttalg.cross, inverse_sum, x.shape, RTOL, rng=0)
    peers = {"teneva": partial(cross_by_teneva, inverse_sum, x.shape)}
    return approximate(ours, peers, x.error_from_function(inverse_sum))


@area.row("elementwise")
def elementwise(x):
    train = TensorTrain([1 + core**2 / 20 for core in TensorTrain.random(x.shape, 1, rng=0).cores]) + 1
    cores = [core.copy() for core in train.cores]
    peer = partial(cross_by_teneva, lambda indices: np.sqrt(teneva.get_many(cores, indices)), x.shape)
    error = x.error_from_function(lambda indices: np.sqrt(train.at(indices)))
    return approximate(partial(ttalg.elementwise, np.sqrt, train, rtol=RTOL, rng=0), {"teneva": peer}, error)


@area.row("complete")
def complete(x):
    shape = x.shape[:4]
    truth = TensorTrain.random(shape, 3, rng=0)
    indices = np.random.default_rng(1).integers(shape[0], size=(10 * truth.n_parameters, len(shape)))
    values = truth.at(indices)
    peer = partial(teneva.als, indices, values, teneva.rand(shape, 3, seed=0), nswp=50, e=1e-8, lamb=1e-8)
    ours = partial(ttalg.complete, indices, values, shape, rank=3, rng=0)
    return approximate(ours, {"teneva": peer}, partial(error_from, truth))


def chebyshev_model(x):
    return ttalg.approximate(inverse_sum, [(0, 1)] * len(x.shape), RTOL, rng=0)


@area.row("approximate", "TTModel.integral")
def chebyshev(x):
    n_nodes = 12
    points = x.test_indices / x.shape[0]

    def by_teneva():
        def on_grid(indices):
            return inverse_sum(teneva.ind_to_poi(indices, 0.0, 1.0, n_nodes, "cheb"))

        coefficients = teneva.func_int(cross_by_teneva(on_grid, [n_nodes] * len(x.shape)))
        teneva.func_sum(coefficients, 0.0, 1.0)
        return partial(teneva.func_get, A=coefficients, a=0.0, b=1.0)

    def by_ttalg():
        model = chebyshev_model(x)
        model.integral()
        return model

    return approximate(
        by_ttalg, {"teneva": by_teneva}, lambda model: relative_error(model(points), inverse_sum(points))
    )


@area.row("TTModel.__call__", label="TTModel, Chebyshev")
def evaluate(x):
    model = chebyshev_model(x)
    points = x.test_indices[: 1 if len(x.shape) < 10 else None] / x.shape[0]
    peer = partial(teneva.func_get, points, list(model.weights.cores), 0.0, 1.0)
    return exact(partial(model, points), {"teneva": peer})


@area.row("qtt.from_function")
def from_function(x):
    points = np.arange(2**x.bits) / 2**x.bits
    ours = partial(qtt.from_function, wave_packet, x.bits, rng=0)
    return floor(ours, "the function on the whole grid", partial(wave_packet, points))


@area.row("qtt.fft", "qtt.ifft", "qtt.fourier")
def fft(x):
    return floor(
        partial(qtt.fft, x.wave, 1e-8),
        "numpy.fft on the whole grid",
        partial(np.fft.fft, x.wave.full().ravel()),
    )


@area.row("qtt.laplacian")
def laplacian(x):
    return result_floor(partial(qtt.laplacian, x.bits))


@area.row("qtt.shift")
def shift(x):
    return result_floor(partial(qtt.shift, x.bits))


@area.row("qtt.cumsum")
def cumsum(x):
    return result_floor(partial(qtt.cumsum, x.bits))
