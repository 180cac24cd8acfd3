"""What torch, jax and GPUs do differently: reads from the device, long trains, and narrow types."""

import math
import os
import subprocess
import sys

import array_api_strict
import numpy as np
import pytest

import ttalg
from conformance.libraries import LIBRARIES
from conformance.operands import dense, uneven_case
from conformance.operations import OPERATIONS
from ttalg import TensorTrain, TTMatrix
from ttalg.linalg import to_numpy
from ttalg.linalg.backend import common_dtype

MODES = 24


@pytest.fixture
def reads(monkeypatch):
    """The size of each array that is read from array-api-strict's device."""
    sizes = []
    array_type = type(array_api_strict.ones(1))

    def count(name):
        method = getattr(array_type, name)

        def counted(array, **options):
            sizes.append(array.size)
            return method(array, **options)

        monkeypatch.setattr(array_type, name, counted)

    for name in ("__dlpack__", "__bool__", "__int__", "__float__"):
        count(name)
    return sizes


def long_operands(move, dtype):
    shape = (4,) * MODES
    t = TensorTrain.random(shape, 12, rng=0, dtype=dtype).map_cores(move)
    u = TensorTrain.random(shape, 3, rng=1, dtype=dtype).map_cores(move)
    A = TTMatrix.random(shape, shape, 4, rng=2, dtype=dtype).map_cores(move)
    return t, u, A, move(np.zeros((500, MODES), np.int32))


EXACT = {
    "constructor": lambda t, u, A, rows: TensorTrain(t.cores),
    "sum": lambda t, u, A, rows: t + u - t,
    "product": lambda t, u, A, rows: t * u,
    "scalar": lambda t, u, A, rows: t * 1e-100,
    "entry": lambda t, u, A, rows: t[(0,) * MODES],
    "entries": lambda t, u, A, rows: t.at(rows),
    "full": lambda t, u, A, rows: t[(0,) * (MODES - 6)].full(),
    "mean": lambda t, u, A, rows: t.mean(),
    "norm": lambda t, u, A, rows: t.norm(),
    "inner": lambda t, u, A, rows: ttalg.inner(t, u),
    "orthogonalize": lambda t, u, A, rows: t.orthogonalize(5),
    "entropy": lambda t, u, A, rows: t.entropy(),
    "matrix product": lambda t, u, A, rows: A @ t,
    "sum of matrices": lambda t, u, A, rows: A + A.T,
    "Kronecker product": lambda t, u, A, rows: ttalg.kron(A, A),
    "product of matrices": lambda t, u, A, rows: A @ A * A,
    "astype": lambda t, u, A, rows: t.astype(np.float32),
}
ROUNDING = {
    "round": lambda t, u, A, rows: t.round(max_rank=5),
    "reshape": lambda t, u, A, rows: t.reshape(16, *t.shape[2:]),
}
SKETCHED = {
    "round_sum": lambda t, u, A, rows: ttalg.round_sum([t, u] * 4, max_rank=5, rng=0),
    "matmul": lambda t, u, A, rows: A.matmul(t, max_rank=5, rng=0),
    "multiply": lambda t, u, A, rows: t.multiply(u, max_rank=5, rng=0),
    "round a matrix": lambda t, u, A, rows: (A + A).round(1e-5),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", EXACT | ROUNDING | SKETCHED)
def test_the_data_stays_on_the_device(name, dtype, reads):
    operands = long_operands(LIBRARIES["strict"]().move, dtype)
    reads.clear()
    (EXACT | ROUNDING | SKETCHED)[name](*operands)
    assert max(reads, default=0) <= operands[0].n_parameters / 5
    assert sum(reads) <= operands[0].n_parameters / 3
    if name in EXACT:
        assert len(reads) <= MODES / 3
    if name in ROUNDING:  # The ranks are chosen on the host, from each bond's singular values.
        assert len(reads) <= MODES + MODES / 3


@pytest.fixture(params=LIBRARIES)
def library(request):
    return LIBRARIES[request.param]()


@pytest.mark.parametrize("decades_per_core", [0, 4])
def test_entries_of_a_long_train_in_single_precision(library, decades_per_core):
    train = TensorTrain.random((2,) * 40, 4, rng=0, dtype=np.float32)
    rows = np.random.default_rng(0).integers(2, size=(7, 40)).astype(np.int32)
    expected = [
        np.linalg.multi_dot([c[:, i].astype(float) for c, i in zip(train.cores, row)]).item() for row in rows
    ]
    weights = [10.0**-decades_per_core] * 20 + [10.0**decades_per_core] * 20
    gauged = TensorTrain(core * weight for core, weight in zip(train.cores, weights)).map_cores(library.move)
    with library.mode():
        values = to_numpy(gauged.at(library.move(rows)))
    np.testing.assert_allclose(values, expected, atol=1e-4 * np.abs(expected).max())


def test_terms_whose_partial_products_leave_the_range_in_opposite_directions(library):
    first, second = (TensorTrain.random((2,) * 8, 2, rng=seed, dtype=np.float32) for seed in (0, 1))
    weights = np.float32([1e-30] * 4 + [1e30] * 4)
    falling = TensorTrain(core * weight for core, weight in zip(first.cores, weights))
    rising = TensorTrain(core / weight for core, weight in zip(second.cores, weights))
    total = (falling + rising).map_cores(library.move)
    expected = dense(first) + dense(second)
    with library.mode():
        np.testing.assert_allclose(to_numpy(total.full()), expected, atol=1e-4)
        np.testing.assert_allclose(to_numpy(total.at([[1] * 8, [0] * 8])), expected.flat[[-1, 0]], atol=1e-4)
        np.testing.assert_allclose(dense(total.round(1e-6)), expected, atol=1e-3)


@pytest.mark.parametrize("size", [(60, 60), (300, 40)])
def test_graded_singular_values_survive_rounding(library, size):
    generator = np.random.default_rng(0)
    u, v = (np.linalg.qr(generator.standard_normal((rows, size[1])))[0] for rows in size)
    matrix = (u * np.logspace(0, -8, size[1]) @ v.T).astype(np.float32)
    with library.mode():
        train, reported = ttalg.tt_svd(library.move(matrix), 1e-5, return_error=True)
    error = np.linalg.norm(dense(train).astype(float) - matrix) / np.linalg.norm(matrix)
    assert error <= 1e-5
    assert reported == pytest.approx(error, rel=0.1)


def test_the_error_of_an_svd_does_not_pass_for_rank(library):
    train = TensorTrain.random((100, 3, 90), (60, 50), rng=0, dtype=np.float32)
    moved = train.map_cores(library.move)
    with library.mode():
        rounded = (moved + moved).round()
    assert rounded.ranks == train.ranks
    expected = 2 * train.astype(float).full()
    assert np.linalg.norm(to_numpy(rounded.full()) - expected) < 5e-6 * np.linalg.norm(expected)


@pytest.mark.parametrize("shape", [(9, 12), (18, 12), (18, 18), (40, 30)])
def test_qr_of_repeated_complex_columns(library, shape):
    generator = np.random.default_rng(0)
    column = generator.standard_normal((shape[0], 2)).astype(np.float32).view(np.complex64)
    matrix = np.repeat(column, shape[1], axis=1)
    q, r = map(to_numpy, ttalg.linalg.qr(library.move(matrix)))
    np.testing.assert_allclose(q @ r, matrix, atol=1e-5)
    np.testing.assert_allclose(q.conj().T @ q, np.eye(min(shape)), atol=1e-5)


def test_unhashable_devices(monkeypatch):
    """CuPy's devices can be compared, but not hashed."""
    monkeypatch.setattr(array_api_strict.Device, "__hash__", None)
    move = LIBRARIES["strict"]().move
    assert common_dtype(move(np.ones(1, np.float32)), move(np.ones(1, np.complex64))) == np.complex64


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e5m2"])
@pytest.mark.parametrize("name", ["torch", "jax.numpy"])
def test_types_that_numpy_lacks_become_float32(name, dtype):
    module = pytest.importorskip(name)
    array = module.asarray([[[1.5], [-2.0]]], dtype=getattr(module, dtype))
    for values in (to_numpy(array), to_numpy(TensorTrain([array]).cores[0])):
        assert values.dtype == np.float32
        assert values.ravel().tolist() == [1.5, -2]


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


@pytest.mark.parametrize("decades", range(100, 140, 4))
def test_a_tiny_jax_train_is_right_or_refused(jax, decades):
    train = uneven_case(np.float32).values["t"]
    moved = train.map_cores(jax.numpy.asarray)
    routes = [lambda: moved * 10.0**-decades, lambda: (train * 10.0**-decades).map_cores(jax.numpy.asarray)]
    for route in routes:
        try:
            logarithm = float(route().log_norm())
        except (OverflowError, ValueError):
            assert decades > 100
        else:
            assert logarithm == pytest.approx(train.log_norm() - decades * math.log(10), abs=1e-4)


READS_AN_OPERAND = ("from_gradients", "project entries", "__matmul__ an array", "astype")
"""Rows of the table whose own code needs the values of an operand, which it has not under jit."""

COMPILABLE = [
    name for name, row in OPERATIONS.items() if not row.chooses_ranks and not name.endswith(READS_AN_OPERAND)
]


@pytest.mark.parametrize("name", COMPILABLE)
def test_jax_compiles_what_chooses_no_rank_at_full_precision(jax, name):
    def program():
        results = OPERATIONS[name].run(uneven_case(np.float32).moved(jax.numpy.asarray))
        return [
            getattr(result, "cores", result)
            for result in (results if isinstance(results, list) else [results])
        ]

    assert "precision = [DEFAULT" not in jax.jit(program).lower().as_text()


SHARDED = """
import jax, numpy as np, ttalg
from jax.sharding import Mesh, NamedSharding, PartitionSpec

train = ttalg.TensorTrain.random((4, 6, 2), (3, 2), rng=0, dtype=np.float32)
for mesh in (Mesh(jax.devices(), "x"), jax.make_mesh((2,), ("x",))):
    by_mode = NamedSharding(mesh, PartitionSpec(None, "x"))
    sharded = train.map_cores(lambda core: jax.device_put(core, by_mode))
    total = (sharded + 2 * sharded + 1).round(1e-5)
    np.testing.assert_allclose(total.full(), 3 * train.full() + 1, atol=1e-4)
    np.testing.assert_allclose(total[1, 2, 0], 3 * train[1, 2, 0] + 1, atol=1e-4)
    np.testing.assert_allclose(ttalg.inner(sharded, sharded), train.norm() ** 2, rtol=1e-4)
"""


def test_cores_that_jax_has_sharded(jax):
    two_cpus = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", SHARDED], check=True, env=os.environ | two_cpus)
