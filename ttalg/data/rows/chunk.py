"""`Chunk`, a block of encoded rows before any feature map, and deterministic subsampling of chunks."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ttalg._util.types import Array
from ttalg.data.rows.base import LocalRows, Rows
from ttalg.linalg.blocked.thin import TILE

_INVERSE_GOLDEN_RATIO = (5**0.5 - 1) / 2
_CHUNK_ROWS = 2**14  # A table in memory is split into chunks of at most about this many rows.
_MIN_TILES_TO_ALIGN = 4  # Rounding a shorter chunk to whole tiles would change its length too much.


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of a table.

    Attributes
    ----------
    X : (M, N) array of any real dtype
        The features, with NaN for missing values. X is only read in slices, so it may be a memory map.
    y : (M,) float array
        The targets.
    weights : (M,) float array, or None
        The sample weights. None means that all weights are 1.
    start : int
        The number of the first row within the whole table.
    """

    X: Array
    y: Array
    weights: Array | None = None
    start: int = 0

    @staticmethod
    def concatenate(chunks: Sequence["Chunk"]) -> "Chunk":
        """The rows of all `chunks` as floats, numbered from 0."""
        weights = [chunk.weights for chunk in chunks if chunk.weights is not None]
        return Chunk(
            np.concatenate([chunk.X for chunk in chunks], dtype=float),
            np.concatenate([chunk.y for chunk in chunks]),
            np.concatenate(weights) if weights else None,
        )

    def __len__(self) -> int:
        return len(self.y)

    @property
    def nbytes(self) -> int:
        """The memory that X and y occupy."""
        return self.X.nbytes + self.y.nbytes

    def take(self, rows: slice | Array) -> "Chunk":
        """The rows that a slice, a mask or an index array selects. Only a slice advances `start`."""
        weights = None if self.weights is None else self.weights[rows]
        start = self.start
        if isinstance(rows, slice):
            first_row, _, _ = rows.indices(len(self))
            start += first_row
        return Chunk(self.X[rows], self.y[rows], weights, start)

    def cut(self, size: int) -> Iterator["Chunk"]:
        """Split the chunk into views of nearly equal length, each with about `size` rows or fewer."""
        n_rows = len(self)
        n_pieces = 1
        if n_rows > size:
            n_pieces = 2 * math.ceil(n_rows / (2 * size))  # An even number divides better among threads.
        alignment = TILE if size >= _MIN_TILES_TO_ALIGN * TILE else 1
        starts = {round(n_rows * k / n_pieces / alignment) * alignment for k in range(n_pieces)}
        for start, stop in pairwise([*sorted(starts), n_rows]):
            yield self.take(slice(start, stop))

    def as_rows(self) -> LocalRows["Chunk"]:
        """These rows as a table of their own."""
        return local_rows(self.X, self.y, self.weights)

    def standardized(self, offset: float, scale: float) -> "Chunk":
        """These rows with the standardized target ``(y - offset) / scale``."""
        return replace(self, y=(self.y - offset) / scale)

    def column(self, index: int) -> Array:
        """One column of X, as a contiguous (M,) float array."""
        return np.ascontiguousarray(self.X[:, index], dtype=float)

    def sqrt_weights(self) -> Array:
        """The square root of each row's weight, which multiplies the row's residual in least squares."""
        return np.ones(len(self)) if self.weights is None else np.sqrt(self.weights)


def quasi_random(start: int, count: int, seed: float = 0.0) -> Array:
    """A low-discrepancy number in [0, 1) for each of the `count` rows from row number `start`.

    Row m gets ``(seed + m / phi) mod 1``, where phi is the golden ratio. The rows with a number below p are a
    fraction p of every stretch of rows, and are not aligned with any period of the data. The number depends
    only on m, so the selection does not depend on how the table is split into chunks.
    """
    return (seed + _INVERSE_GOLDEN_RATIO * np.arange(start, start + count)) % 1


def local_rows(X: Array, y: Array, weights: Array | None = None, start: int = 0) -> LocalRows[Chunk]:
    """Split validated arrays into chunks in this process, without copying them."""
    return LocalRows(Chunk(X, y, weights, start).cut(_CHUNK_ROWS))


def count_nonzero_weights(chunk: Chunk) -> int:
    """The number of rows with a nonzero weight."""
    return int(np.count_nonzero(chunk.sqrt_weights()))


def sample(rows: Rows[Chunk], size: int) -> Chunk:
    """Gather about `size` evenly spread rows with positive weight, or all such rows, in their order."""
    fraction = size / rows.sum(count_nonzero_weights)
    return Chunk.concatenate(rows.sum(_sample_chunk, fraction))


def _sample_chunk(chunk: Chunk, fraction: float) -> list[Chunk]:
    """The sampled rows of one chunk, in a list so that `Rows.sum` concatenates the results."""
    is_sampled = quasi_random(chunk.start, len(chunk)) < fraction
    has_weight = chunk.sqrt_weights() > 0
    return [chunk.take(is_sampled & has_weight)]
