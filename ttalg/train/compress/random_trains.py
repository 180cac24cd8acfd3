"""The random test matrix of randomized rounding: a train whose slices are signed permutations.

A *sketch* of width w contracts the cores on one side of a bond with a random train of rank w, and so replaces
all their entries by w rows. Each step multiplies the rows by the next core, to get U[s, i, :] for each row s
and mode index i, and compresses those back to w rows::

    row t = sum_i sign[t, i] U[p_i(t), i, :]        p_i is a random permutation

With no permutations this is the Khatri-Rao sketch of successive randomized compression (Camano, Epperly and
Tropp, arXiv 2504.06475). Its rows are independent products of N random factors, so their variance grows
exponentially with N. The permutations cost no arithmetic, and mix the rows at every mode. A step preserves a
squared norm on average, and its relative variance is about ``2 (1 - 1 / n) / w`` at most, for a mode of size
n. That is below the ``2 / w`` of a dense Gaussian train, whose step takes w times as many operations.
"""

import math
from typing import Any

import numpy as np

from ttalg._util.types import Array
from ttalg.linalg.backend import asarray_like, dtype_of, matmul, namespace, reshape, take
from ttalg.linalg.backend.tracing import known_values
from ttalg.linalg.scaled import magnitudes, safe_limit
from ttalg.train.compress.implicit import ImplicitTrain

_RANGE_CHECK_ROWS = 8
"""The rows of a sketch have similar sizes, so this many show its order of magnitude."""


def compress_rows(product: Array, rng: np.random.Generator) -> Any:
    """One step of a sketch: compress a (w, n, r) product of its rows and a core to shape (w, r)."""
    width, size, rank = product.shape
    positions = np.arange(width * size).reshape(width, size)
    shuffled = take(reshape(product, -1, rank), rng.permuted(positions, axis=0).ravel(), axis=0)
    signs = np.where(rng.random((width, 1, size)) < 0.5, -1, 1).astype(dtype_of(product))
    combined = matmul(asarray_like(signs, product), reshape(shuffled, width, size, rank))
    return combined[:, 0, :]


class RightSketches:
    """For each of the N - 1 bonds of `train`, a sketch of the cores after it, which grows on demand.

    The rows come in blocks, each from its own random train. The first has at least `width` rows.
    """

    def __init__(self, train: ImplicitTrain, width: int, rng: np.random.Generator) -> None:
        self._train = train
        self._rng = rng
        self._blocks: list[list[Array]] = [[] for _ in train.shape[1:]]
        self._width = 0
        self._append_block(width, first_bond=0)

    @staticmethod
    def block_width(train: ImplicitTrain, n_rows: int) -> int:
        """`n_rows`, or the larger width at which the relative variances of the N steps add up to 2."""
        return max(n_rows, math.ceil(sum(1 - 1 / size for size in train.shape)))

    def rows(self, bond: int, count: int) -> Any:
        """The first `count` rows of the sketch at `bond`."""
        if count > self._width:
            self._append_block(count - self._width, bond)
        blocks = self._blocks[bond]
        if len(blocks) > 1:
            blocks[:] = [namespace(blocks[0]).concat(blocks)]
        return blocks[0][:count, :]

    def release(self, bond: int) -> None:
        """Free the sketch at `bond`. Only later bonds may be read afterwards."""
        self._blocks[bond] = []

    def has_safe_range(self) -> bool:
        """Whether the tensor, and each product of its trailing cores, is far from overflow and underflow."""
        xp = namespace(self._train.boundary)
        sketches = [blocks[0][:_RANGE_CHECK_ROWS, :] for blocks in self._blocks]
        with np.errstate(all="ignore"):
            whole = reshape(self._train.contract_right(0, sketches[0]), -1, 1)
        maxima = known_values(xp.concat([xp.max(magnitudes(rows), axis=0) for rows in (whole, *sketches)]))
        limit = math.sqrt(safe_limit(self._train.dtype))
        return bool(1 / limit < maxima.min() and maxima.max() < limit)

    def _append_block(self, n_rows: int, first_bond: int) -> None:
        """Sweep from the last bond to `first_bond`, and add at least `n_rows` to the sketch at each."""
        width = self.block_width(self._train, n_rows)
        self._width += width
        self._train.require_sweep_memory(self._width)
        sketch = self._train.random_start(width, self._rng)
        with np.errstate(all="ignore"):  # `has_safe_range` detects overflow and underflow afterwards.
            for bond in reversed(range(first_bond, len(self._blocks))):
                sketch = compress_rows(self._train.contract_right(bond + 1, sketch), self._rng)
                self._blocks[bond].append(sketch)
