"""An embedding whose table is a TT-matrix.

A row number has the digits (i₁, …, i_N), and a column number the digits (j₁, …, j_N). The table is::

    W[i₁, …, i_N; j₁, …, j_N] = G₁[i₁, j₁] ⋯ G_N[i_N, j_N]

A plain lookup gathers one slice of each core for each index, and multiplies them. Most of its time goes to
copying the slices of the inner cores. Rows share work in two ways:

- An index that is repeated in a batch is looked up once.
- While it is much smaller than the gathered slices, the product of the leading cores is formed for all
  leading digits at once. That is one large matrix product, from which each index gathers its partial result.
"""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from ttalg._util.checks import check_integer
from ttalg._util.extras import import_extra
from ttalg.linalg.backend.tracing import values_or_none
from ttalg.linalg.validation import as_shape
from ttalg.nn.contraction_order import always_holds
from ttalg.nn.parameters import empty_cores, randomize_cores
from ttalg.train.cores import ranks_of
from ttalg.train.matrix import TTMatrix
from ttalg.train.ranks import Ranks

if TYPE_CHECKING:
    import torch
else:
    torch = import_extra("torch", "torch")

_MIN_MODES = 3
"""The least default number of modes. Two would make a smaller saving in parameters, at equal rank."""

_MAX_ROW_MODE = 256
"""By default a table gets more modes if their row sizes would exceed this."""

_MIN_REPEATED_FRACTION = 1 / 8
"""With fewer repeated indices in a batch, copying the rows to their places costs more than it saves."""


class TTEmbedding(torch.nn.Module):  # type: ignore[misc]
    """`torch.nn.Embedding` with a TT-matrix as its table.

    It maps integer indices of any shape to vectors, along a new last axis.

    Parameters
    ----------
    num_embeddings : int
        The number of rows of the table. It need not have any factors.
    embedding_dim : int
        The length of each row. The table is smallest if this has several small factors.
    rank : int or sequence of N - 1 ints
        The TT-ranks. Each is capped at the largest that the shapes allow.
    row_shape : sequence of N ints, optional
        The bases of the digits of a row number. Their product must be at least `num_embeddings`. By default
        they are nearly equal.
    col_shape : sequence of N ints, optional
        The factors of `embedding_dim`. By default they are as equal as possible.
    device, dtype : optional
        The device and the dtype of the parameters, as in `torch.nn.Embedding`.

    Attributes
    ----------
    cores : torch.nn.ParameterList
        Core k has shape (left rank, row_shape[k], col_shape[k], right rank).
    ranks : tuple of N - 1 ints
        The TT-ranks, after capping.

    Raises
    ------
    ValueError
        If a size or a rank is not positive, or the shapes do not match the sizes or each other.

    Examples
    --------
    >>> import torch
    >>> table = ttalg.nn.TTEmbedding(1_000_000, 64, rank=8)
    >>> table(torch.tensor([[0, 7, 999_999]])).shape, sum(core.numel() for core in table.cores)
    (torch.Size([1, 3, 64]), 32000)
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        rank: Ranks,
        *,
        row_shape: Iterable[int] | None = None,
        col_shape: Iterable[int] | None = None,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        check_integer("num_embeddings", num_embeddings, least=1)
        check_integer("embedding_dim", embedding_dim, least=1)
        self.num_embeddings = int(num_embeddings)
        self.embedding_dim = int(embedding_dim)

        rows = None if row_shape is None else as_shape(row_shape)
        columns = None if col_shape is None else as_shape(col_shape)
        n_modes = _count_modes(self.num_embeddings, rank, rows or columns)
        self.row_shape = rows or _covering_shape(self.num_embeddings, n_modes)
        self.col_shape = columns or _balanced_factors(self.embedding_dim, n_modes)
        if len(self.row_shape) != len(self.col_shape):
            raise ValueError(
                f"The shapes need equally many modes, got {self.row_shape} and {self.col_shape}."
            )
        if math.prod(self.row_shape) < self.num_embeddings:
            raise ValueError(f"row_shape {self.row_shape} has fewer than {num_embeddings} rows.")
        if math.prod(self.col_shape) != self.embedding_dim:
            raise ValueError(f"col_shape {self.col_shape} does not multiply to {embedding_dim}.")

        self.cores = empty_cores(self.row_shape, self.col_shape, rank, device, dtype)
        self.ranks = ranks_of(list(self.cores))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Reinitialize the cores, so that the entries have variance 1, as in a new `torch.nn.Embedding`."""
        randomize_cores(self.cores, rms=1.0)

    def matrix(self) -> TTMatrix:
        """Return the current table as a TT-matrix.

        Returns
        -------
        TTMatrix
            The table, through which gradients flow to the cores. It has ``prod(row_shape)`` rows, of which
            the first `num_embeddings` are used.
        """
        return TTMatrix(self.cores)

    def forward(self, input: Any) -> Any:
        """Look up rows of the table.

        Parameters
        ----------
        input : torch.Tensor of int32 or int64
            The row numbers, in any shape.

        Returns
        -------
        torch.Tensor of shape (*input.shape, embedding_dim)
            The rows.

        Raises
        ------
        TypeError
            If `input` is not a tensor of integers.
        IndexError
            If a row number is negative, or not below `num_embeddings`. On a GPU, or under a transform such as
            `torch.vmap`, PyTorch raises its own error instead.
        """
        if not isinstance(input, torch.Tensor) or input.dtype not in (torch.int32, torch.int64):
            given = input.dtype if isinstance(input, torch.Tensor) else type(input).__name__
            raise TypeError(f"The indices must be a tensor of int32 or int64, got {given}.")
        indices = input.reshape(-1).long()
        values = _host_values(indices)
        if values is None:
            # The values cannot be checked here. An index beyond the cores makes PyTorch raise the error.
            is_valid = (indices >= 0) & (indices < self.num_embeddings)
            rows = self._rows(torch.where(is_valid, indices, math.prod(self.row_shape)))
        else:
            rows = self._distinct_rows(indices, values)
        return rows.reshape(*input.shape, self.embedding_dim)

    def _distinct_rows(self, indices: Any, values: Any) -> Any:
        """`_rows` that looks up each repeated index once. `values` are the `indices` as a NumPy array."""
        distinct, positions = np.unique(values, return_inverse=True)
        for index in (*distinct[:1], *distinct[-1:]):
            if not 0 <= index < self.num_embeddings:
                raise IndexError(f"Index {index} is out of range for {self.num_embeddings} embeddings.")
        if len(values) - len(distinct) <= _MIN_REPEATED_FRACTION * len(values):
            return self._rows(indices)
        return self._rows(torch.from_numpy(distinct)).index_select(0, torch.from_numpy(positions))

    def _rows(self, indices: Any) -> Any:
        """The rows at a vector of indices, with shape (batch, embedding_dim, 1)."""
        batch = indices.shape[0]
        table, *cores = self.cores
        table = table[0]  # (leading rows, leading columns, bond)
        while cores and _is_worth_extending(table, cores[0], batch):
            table = _extend_table(table, cores.pop(0))

        stride = math.prod([core.shape[1] for core in cores])
        rows = table.index_select(0, indices // stride)  # (batch, leading columns, bond)
        for core in cores:
            left_rank, size, n_columns, right_rank = core.shape
            stride //= size
            slices_by_digit = core.transpose(0, 1).reshape(size, left_rank, n_columns * right_rank)
            slices = slices_by_digit.index_select(0, indices // stride % size)
            rows = torch.bmm(rows, slices).reshape(batch, rows.shape[1] * n_columns, right_rank)
        return rows

    def __repr__(self) -> str:
        sizes = f"{self.num_embeddings}, {self.embedding_dim}"
        shapes = f"row_shape={self.row_shape}, col_shape={self.col_shape}"
        return f"{type(self).__name__}({sizes}, ranks={self.ranks}, {shapes})"


def _host_values(indices: Any) -> Any:
    """The values as a NumPy array, or None if they are on a GPU, or are being compiled, traced or batched."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or not indices.is_cpu:
        return None
    return values_or_none(indices)


def _is_worth_extending(table: Any, core: Any, batch: Any) -> bool:
    """Whether extending the table writes fewer entries than gathering a slice of `core` for each index."""
    n_rows, n_columns, _ = table.shape
    left_rank, size, core_columns, right_rank = core.shape
    table_entries = n_rows * size * n_columns * core_columns * right_rank
    slice_entries = left_rank * core_columns * right_rank
    return always_holds(2 * table_entries <= batch * slice_entries)  # Permuting the table copies it.


def _extend_table(table: Any, core: Any) -> Any:
    """Contract a table of shape (rows, columns, bond) with the next core, to a table of the same form."""
    return torch.einsum("ija,aklb->ikjlb", table, core).flatten(2, 3).flatten(0, 1)


def _count_modes(num_embeddings: int, rank: Any, shape: tuple[int, ...] | None) -> int:
    """The number of modes: that of a given shape or sequence of ranks, or else the default."""
    if shape is not None:
        return len(shape)
    if np.iterable(rank):
        return len(list(rank)) + 1
    n_modes = _MIN_MODES
    while _MAX_ROW_MODE**n_modes < num_embeddings:
        n_modes += 1
    return n_modes


def _covering_shape(size: int, n_modes: int) -> tuple[int, ...]:
    """Nearly equal mode sizes, whose product is `size` or a little more."""
    shape = []
    for n_remaining in range(n_modes, 0, -1):
        mode_size = round(size ** (1 / n_remaining)) if n_remaining > 1 else size
        shape.append(mode_size)
        size = -(-size // mode_size)  # Division, rounded up.
    return tuple(shape)


def _balanced_factors(size: int, n_modes: int) -> tuple[int, ...]:
    """Ascending factors of `size`. Each prime factor, from the largest, joins the smallest so far."""
    primes = []
    divisor = 2
    while divisor**2 <= size:
        if size % divisor == 0:
            primes.append(divisor)
            size //= divisor
        else:
            divisor += 1
    primes.append(size)

    factors = [1] * n_modes
    for prime in reversed(primes):
        factors[0] *= prime
        factors.sort()
    return tuple(factors)
