"""The embedding, against the rows of its dense table."""

import math
import pickle

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

from ttalg.nn import TTEmbedding  # noqa: E402


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


@pytest.fixture
def layer():
    return TTEmbedding(101, 24, (3, 5), row_shape=(5, 3, 7), col_shape=(2, 4, 3), dtype=torch.float64)


def dense_table(layer):
    return torch.einsum("aipb,bjqc,ckrd->ijkpqr", *layer.cores).reshape(-1, layer.embedding_dim)


@pytest.mark.parametrize("shape", [(), (0,), (1,), (2, 3), (40,), (30, 50)])
@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_rows_and_gradients_are_those_of_the_dense_table(layer, shape, dtype):
    indices = torch.randint(101, shape, dtype=dtype)
    rows = layer(indices)
    expected = dense_table(layer)[indices.long()]
    torch.testing.assert_close(rows, expected)
    weights = torch.randn_like(rows)
    cores = list(layer.cores)
    torch.testing.assert_close(
        torch.autograd.grad(rows, cores, weights), torch.autograd.grad(expected, cores, weights)
    )


@pytest.mark.parametrize(("n_rows", "dim"), [(1, 1), (2, 7), (997, 30), (50_257, 768), (10**9 + 7, 64)])
def test_any_sizes_get_shapes(n_rows, dim):
    layer = TTEmbedding(n_rows, dim, 4)
    assert n_rows <= math.prod(layer.row_shape) <= 1.15 * n_rows
    assert max(layer.row_shape) <= 256
    assert layer(torch.tensor([0, n_rows - 1])).shape == (2, dim)
    assert float(layer.matrix().norm().detach()) ** 2 == pytest.approx(math.prod(layer.row_shape) * dim, 1e-4)


def test_the_ranks_or_one_shape_set_the_number_of_modes():
    assert TTEmbedding(100, 12, [3]).col_shape == (3, 4)
    assert TTEmbedding(81, 16, 2, col_shape=(2, 2, 2, 2)).row_shape == (3, 3, 3, 3)


def test_rows_share_work():
    layer = TTEmbedding(27_000, 64, 16)

    def count_flops(indices):
        with FlopCounterMode(display=False) as counter:
            layer(indices)
        return counter.get_total_flops()

    one_row = count_flops(torch.tensor([5]))
    assert count_flops(torch.full((1000,), 5)) == one_row
    assert count_flops(torch.randperm(27_000)[:9000]) < 9000 * one_row / 2


@pytest.mark.parametrize("index", [-1, 101, 104, 105])
def test_an_index_out_of_range_is_an_error(layer, index):
    indices = torch.tensor([[3], [index]])
    with pytest.raises(IndexError, match=f"{index} is out of range for 101"):
        layer(indices)
    with pytest.raises((IndexError, RuntimeError), match="out of"):
        torch.vmap(layer)(indices)


@pytest.mark.filterwarnings("ignore:::torch", "ignore::DeprecationWarning")
def test_export_vmap_and_pickle(layer):
    indices = torch.randint(101, (20, 3))
    expected = dense_table(layer)[indices]
    program = torch.export.export(layer, (indices[:2],), dynamic_shapes=({0: torch.export.Dim("batch")},))
    for module in (program.module(), torch.vmap(layer), pickle.loads(pickle.dumps(layer))):
        torch.testing.assert_close(module(indices), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"num_embeddings": 0}, "num_embeddings"),
        ({"rank": 0}, "at least 1"),
        ({"row_shape": (3, 3)}, "fewer than 10 rows"),
        ({"col_shape": (2, 2)}, "does not multiply to 6"),
        ({"row_shape": (10,), "col_shape": (2, 3)}, "equally many modes"),
    ],
)
def test_bad_sizes_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        TTEmbedding(**{"num_embeddings": 10, "embedding_dim": 6, "rank": 2} | arguments)


@pytest.mark.parametrize(
    ("indices", "given"), [(torch.zeros(2), "torch.float32"), ([0, 1], "list"), (np.arange(2), "ndarray")]
)
def test_indices_must_be_an_integer_tensor(layer, indices, given):
    with pytest.raises(TypeError, match=f"tensor of int32 or int64, got {given}"):
        layer(indices)
