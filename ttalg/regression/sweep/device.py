"""The devices that hold a block's arrays and compute the products of a sweep.

`Host` uses NumPy and `TorchDevice` uses PyTorch. Both have the methods of `NumpyProducts`, where each is
documented. The arrays have few rows, and one column for each of the block's M rows of the table.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np

from ttalg._util.extras import import_extra
from ttalg._util.types import Array
from ttalg.data.rows.base import LocalRows, Rows
from ttalg.data.rows.chunk import Chunk
from ttalg.linalg import row_kron
from ttalg.linalg.backend.precision import full_precision
from ttalg.linalg.blocked.products import NumpyProducts

# A block is worth a thread once its product with a core takes this many multiplications.
_WORK_PER_BLOCK = 2**22
# With fewer rows in a block, reshaping and copying the core costs as much as the product.
_MIN_BLOCK_ROWS = 2**11
# With more rows in a block, its temporaries do not fit in the CPU's cache.
_MAX_BLOCK_ROWS = 2**13
# A block's results have entries for every level of a one-hot column. With fewer rows for each level, adding
# those up costs more than computing them.
_BLOCK_ROWS_PER_LEVEL = 64
_MAX_TEMPORARY_ENTRIES = 2**21  # The bound on the temporaries of a block that is enlarged for its levels.


class Host(NumpyProducts):
    """NumPy arrays in main memory."""

    keeps_codes = True  # Whether a one-hot column of many levels is stored as `Indicators`.

    def arrange(self, data: Rows[Chunk], n_rows: int, core_size: int, n_levels: int = 0) -> Rows[Chunk]:
        """The rows in chunks of the best size for this device.

        A product reads up to `core_size` entries of a core for each row, and `Indicators` have up to
        `n_levels` levels.
        """
        # A small table may still be split in two, if each half is enough work for a thread.
        min_rows = min(_MIN_BLOCK_ROWS, math.ceil(n_rows / 2))
        block_rows = min(max(_WORK_PER_BLOCK // core_size, min_rows), _MAX_BLOCK_ROWS)

        rows_for_levels = min(_BLOCK_ROWS_PER_LEVEL * n_levels, _MAX_TEMPORARY_ENTRIES // core_size)
        if rows_for_levels > block_rows:
            block_rows = rows_for_levels
            if not data.remote and data.sum(attrgetter("nbytes")) < data.cache_budget // 2:
                data = _merge_chunks(data, block_rows)
        return data.flat_map(Chunk.cut, block_rows)

    def cache_budget(self, data: Rows[Chunk]) -> int:
        """The bytes that the caches of all blocks of `data` may use together."""
        return data.cache_budget


HOST = Host()


class TorchDevice(Host):
    """PyTorch tensors on the CPU or a GPU. Every transfer to or from the device goes through `put` or `get`.

    Autocast and TF32 would lower the accuracy of `Design.single`. Autocast is a setting of each thread, and
    any thread may process a block, so each product turns both off for itself.

    Parameters
    ----------
    name : str or torch.device
        The device, such as "cuda".

    Raises
    ------
    ValueError
        If the device does not exist, or has no double precision.
    """

    keeps_codes = False
    block_entries = 2**25  # The entries of a temporary. A GPU is fastest with few, large products.

    def __init__(self, name: Any) -> None:
        self._torch = import_extra("torch", "torch")
        try:
            self.device = self._torch.zeros(1, dtype=self._torch.float64, device=name).device
        except (AssertionError, RuntimeError, TypeError) as error:
            raise ValueError(
                f"device must be a torch device with double precision, not {name!r}: {error}"
            ) from None
        # PyTorch loads its CUDA linear algebra on first use, and fails if two threads do that at once.
        self._torch.linalg.qr(self.ones(1, 1))

    def __reduce__(self) -> tuple[Any, ...]:
        return TorchDevice, (self.device,)

    def arrange(self, data: Rows[Chunk], n_rows: int, core_size: int, n_levels: int = 0) -> Rows[Chunk]:
        if data.remote:
            raise ValueError(
                "device cannot be set for rows that Dask holds. Compute them first, or leave it out."
            )
        # The widest temporary of a product spans about two of the core's three axes.
        entries_per_row = core_size ** (2 / 3)
        return _merge_chunks(data, self.block_entries / entries_per_row)

    def cache_budget(self, data: Rows[Chunk]) -> int:
        if self.device.type != "cuda":
            return data.cache_budget
        cuda = self._torch.cuda
        free, _ = cuda.mem_get_info(self.device)
        # PyTorch's allocator keeps freed memory for reuse, and the driver counts that memory as used.
        reusable = cuda.memory_reserved(self.device) - cuda.memory_allocated(self.device)
        return int(free + reusable) // 2  # The other half is for temporaries.

    def put(self, array: Array, like: Any = None) -> Any:
        dtype = self._torch.float64 if like is None else like.dtype
        return self._torch.from_numpy(np.array(array, order="C")).to(self.device, dtype)

    def get(self, array: Any) -> Array:
        return np.asarray(array.cpu().numpy(), dtype=float)

    def ones(self, *shape: int) -> Any:
        return self._torch.ones(shape, dtype=self._torch.float64, device=self.device)

    def single(self, array: Any, factor: float) -> Any:
        return (factor * array).float()

    def kron(self, factors: Sequence[Any], name: str) -> Any:
        return row_kron(factors)

    def transform(self, matrix: Array, array: Any, name: str | None = None) -> Any:
        with full_precision(array):
            return self.put(matrix, like=array) @ array

    def correlate(self, first: Any, values: Any, second: Any) -> Array:
        with full_precision(first):
            return self.get((first * values) @ second.T)

    def gram(self, array: Any) -> Array:
        with full_precision(array):
            return super().gram(array)

    def update_triangular_factor(self, triangle: Any, arrays: Sequence[Any]) -> Any:
        # Stacking the transposes gives the column-major matrix that the factorization works on.
        transposed = self._torch.hstack([triangle.T, self._torch.vstack(arrays)])
        return self._torch.linalg.qr(transposed.T, mode="r").R

    def pair_products(self, array: Any, name: str) -> Any:
        rows, columns = self._torch.triu_indices(len(array), len(array), device=self.device)
        return array[rows] * array[columns]

    def sum_products(self, first: Any, second: Any) -> Any:
        middle_axes = [1] * (second.ndim - 2)
        return (first.reshape(len(first), *middle_axes, -1) * second).sum(0)


def as_device(name: Any) -> Host:
    """The device for an estimator's `device` parameter. None means NumPy."""
    return HOST if name is None else TorchDevice(name)


def _merge_chunks(data: Rows[Chunk], n_rows: float) -> Rows[Chunk]:
    """The rows in this process, with the chunks that start in the same stretch of `n_rows` rows merged."""
    all_chunks = data.sum(lambda chunk: [chunk])  # A sum of lists is their concatenation.
    chunks_by_stretch = defaultdict(list)
    for chunk in all_chunks:
        chunks_by_stretch[chunk.start // n_rows].append(chunk)
    return LocalRows(map(_concatenate, chunks_by_stretch.values()))


def _concatenate(chunks: Sequence[Chunk]) -> Chunk:
    """One chunk with the rows of consecutive chunks."""
    if len(chunks) == 1:
        return chunks[0]
    return replace(Chunk.concatenate(chunks), start=chunks[0].start)
