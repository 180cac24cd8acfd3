"""PyTorch layers, forward and backward."""

from functools import partial
from math import prod

import torch
import torchtt

from benchmarks.surface.rows import Area, Comparison, floor
from ttalg import nn


class Layers:
    """The shape and the rank of a layer, and a batch of its inputs."""

    def __init__(self, shape, rank, batch_size):
        self.shape = shape
        self.rank = rank
        self.layer = nn.TTLinear(shape, shape, rank)
        self.batch = torch.randn(batch_size, prod(shape), generator=torch.Generator().manual_seed(0))


def with_backward(layer, batch):
    layer(batch).sum().backward()


area = Area({"small": partial(Layers, (4, 4, 4), 4, 8), "large": partial(Layers, (8, 8, 8, 8), 16, 64)})


@area.row("nn.TTLinear.forward")
def linear(x):
    peer = torchtt.nn.LinearLayerTT(list(x.shape), list(x.shape), [1, *x.layer.matrix().ranks, 1])
    peers = {"torchTT": partial(with_backward, peer, x.batch.reshape(-1, *x.shape))}
    return Comparison(partial(with_backward, x.layer, x.batch), peers)


@area.row("nn.TTLinear.from_linear")
def from_linear(x):
    shape = x.shape[:3]
    dense = torch.nn.Linear(prod(shape), prod(shape))
    weight = dense.weight.detach().reshape(shape + shape)
    peers = {"torchTT": partial(torchtt.TT, weight, list(zip(shape, shape)), rmax=x.rank)}
    return Comparison(partial(nn.TTLinear.from_linear, dense, shape, shape, max_rank=x.rank), peers)


@area.row("nn.TTLinear.matrix", "nn.TTLinear.reset_parameters", label="nn.TTLinear.matrix")
def matrix(x):
    return floor(x.layer.matrix, "copy the cores", lambda: [core.clone() for core in x.layer.parameters()])


@area.row("nn.TTEmbedding.forward", "nn.TTEmbedding.matrix", "nn.TTEmbedding.reset_parameters")
def embedding(x):
    rows = (4 * x.shape[0],) * 3
    layer = nn.TTEmbedding(prod(rows), 64, x.rank, row_shape=rows, col_shape=(4, 4, 4))
    tokens = torch.randint(prod(rows), (32 * len(x.batch),), generator=torch.Generator().manual_seed(0))
    cores = [core.detach().clone().requires_grad_() for core in layer.matrix().cores]

    def by_einsum(tokens):
        digits = torch.unravel_index(tokens, rows)
        slices = [core[:, digit] for core, digit in zip(cores, digits)]
        return torch.einsum("amib,bmjc,cmkd->mijk", *slices)

    peers = {"torch.einsum": partial(with_backward, by_einsum, tokens)}
    return Comparison(partial(with_backward, layer, tokens), peers)
