"""A fully connected layer whose weight is a TT-matrix.

The output and the input features are indexed by tuples (o₁, …, o_N) and (i₁, …, i_N). The layer is::

    y[o₁, …, o_N] = Σ over i₁, …, i_N of  G₁[o₁, i₁] ⋯ G_N[o_N, i_N] x[i₁, …, i_N]  +  b[o₁, …, o_N]

Each Gₖ[oₖ, iₖ] is a matrix, a slice of core k. `ttalg.nn.contraction_order` chooses the order of the sums.

Source: Novikov, Podoprikhin, Osokin and Vetrov, "Tensorizing neural networks", NeurIPS (2015).
"""

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self

from ttalg._util.extras import import_extra
from ttalg.linalg import to_numpy
from ttalg.linalg.validation import as_shape
from ttalg.nn.contraction_order import candidate_plans, cheapest_plan
from ttalg.nn.parameters import empty_cores, randomize_cores, require_parameter_memory, set_balanced_cores
from ttalg.train.cores import ranks_of
from ttalg.train.matrix import TTMatrix
from ttalg.train.ranks import Ranks

if TYPE_CHECKING:
    import torch
else:
    torch = import_extra("torch", "torch")


class TTLinear(torch.nn.Module):  # type: ignore[misc]
    """`torch.nn.Linear` with a TT-matrix as its weight, as in Novikov et al. (arXiv 1509.06569).

    It maps (..., prod(in_shape)) to (..., prod(out_shape)). For each batch size it contracts in the order of
    fewest operations: from either end, and with any neighbouring cores merged first, up to the dense weight.
    Where `torch.compile` or `torch.export` keeps the batch size dynamic, one graph serves every size, in the
    order that is cheapest for large batches.

    Parameters
    ----------
    in_shape, out_shape : sequences of N ints
        The factors of the numbers of input and output features.
    rank : int or sequence of N - 1 ints
        The TT-ranks. Each is capped at the largest that the shapes allow.
    bias : bool, default True
        Whether the layer has an additive bias.
    device, dtype : optional
        The device and the dtype of the parameters, as in `torch.nn.Linear`.

    Attributes
    ----------
    cores : torch.nn.ParameterList
        Core k has shape (left rank, out_shape[k], in_shape[k], right rank).
    bias : torch.nn.Parameter or None
        The bias, of shape (out_features,).
    in_features, out_features : int
        The products of `in_shape` and of `out_shape`.
    ranks : tuple of N - 1 ints
        The TT-ranks, after capping.

    Raises
    ------
    ValueError
        If the two shapes differ in length, or a size or a rank is not positive.

    Examples
    --------
    >>> import torch
    >>> layer = ttalg.nn.TTLinear((4, 8, 8), (8, 8, 8), rank=4)
    >>> layer(torch.ones(3, 5, 256)).shape, sum(core.numel() for core in layer.cores)
    (torch.Size([3, 5, 512]), 1408)
    """

    def __init__(
        self,
        in_shape: Iterable[int],
        out_shape: Iterable[int],
        rank: Ranks,
        bias: bool = True,
        *,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.in_shape = as_shape(in_shape)
        self.out_shape = as_shape(out_shape)
        if len(self.in_shape) != len(self.out_shape):
            raise ValueError(f"The shapes need equally many modes, got {self.in_shape} and {self.out_shape}.")
        self.in_features = math.prod(self.in_shape)
        self.out_features = math.prod(self.out_shape)
        self.cores = empty_cores(self.out_shape, self.in_shape, rank, device, dtype)
        self.ranks = ranks_of(list(self.cores))
        self.register_parameter("bias", None)
        if bias:
            require_parameter_memory(self.out_features)
            self.bias = torch.nn.Parameter(torch.empty(self.out_features, device=device, dtype=dtype))
        self._plans = candidate_plans(self.cores)
        self.reset_parameters()

    @classmethod
    def from_linear(
        cls,
        layer: "torch.nn.Linear",
        in_shape: Iterable[int],
        out_shape: Iterable[int],
        rtol: float | None = None,
        max_rank: Ranks | None = None,
    ) -> Self:
        """Compress a trained dense layer by TT-SVD.

        Parameters
        ----------
        layer : torch.nn.Linear
            The layer to compress. It is not modified.
        in_shape, out_shape : sequences of N ints
            The factors of its numbers of input and output features.
        rtol : float, optional
            The relative error of the weight in the Frobenius norm, as in `ttalg.tt_svd`.
        max_rank : int or sequence of N - 1 ints, optional
            A cap on the ranks. Without `rtol` and `max_rank`, the weight is kept up to rounding error.

        Returns
        -------
        TTLinear
            A layer with the same bias, device and dtype, which shares no memory with `layer`.

        Raises
        ------
        TypeError
            If `layer` is not a `torch.nn.Linear`.
        ValueError
            If the shapes do not factor its numbers of features.

        Examples
        --------
        >>> import torch
        >>> ttalg.nn.TTLinear.from_linear(torch.nn.Linear(64, 16), (8, 8), (4, 4), max_rank=5)
        TTLinear(in_shape=(8, 8), out_shape=(4, 4), ranks=(5,), bias=True)
        """
        if not isinstance(layer, torch.nn.Linear):
            raise TypeError(f"from_linear takes a torch.nn.Linear, got {type(layer).__name__}.")
        weight = layer.weight
        has_bias = layer.bias is not None
        dense = to_numpy(weight.to(torch.promote_types(weight.dtype, torch.float32)))
        matrix = TTMatrix.from_dense(dense, out_shape, in_shape, rtol, max_rank)
        compressed = cls(
            matrix.col_shape,
            matrix.row_shape,
            matrix.ranks,
            has_bias,
            device=weight.device,
            dtype=weight.dtype,
        )
        if matrix.norm() == 0:
            # Only one core is set to zero. With two cores of zeros, every gradient would stay zero.
            torch.nn.init.zeros_(compressed.cores[0])
        else:
            set_balanced_cores(compressed.cores, [torch.tensor(core) for core in matrix.cores])
        if has_bias:
            with torch.no_grad():
                compressed.bias.copy_(layer.bias)
        return compressed

    def reset_parameters(self) -> None:
        """Reinitialize the parameters, so that the outputs have the variance of a new `torch.nn.Linear`.

        The weights and the biases of that layer are uniform within ``±1 / sqrt(in_features)``.
        """
        bound = self.in_features**-0.5
        randomize_cores(self.cores, rms=bound / math.sqrt(3))  # That of the uniform distribution.
        if self.bias is not None:
            torch.nn.init.uniform_(self.bias, -bound, bound)

    def matrix(self) -> TTMatrix:
        """Return the current weight as a TT-matrix.

        Returns
        -------
        TTMatrix
            The weight, through which gradients flow to the cores. Its `full` method gives the dense weight.
        """
        return TTMatrix(self.cores)

    def forward(self, input: Any) -> Any:
        """Compute ``input @ weight.T + bias``.

        Parameters
        ----------
        input : torch.Tensor of shape (..., in_features)
            The input vectors, with any number of batch axes.

        Returns
        -------
        torch.Tensor of shape (..., out_features)
            The output vectors, contiguous in memory.

        Raises
        ------
        ValueError
            If the last axis of `input` has another size.
        """
        if input.shape[-1:] != (self.in_features,):
            raise ValueError(f"The input needs shape (..., {self.in_features}), got {tuple(input.shape)}.")
        batch = math.prod(input.shape[:-1])
        plan = cheapest_plan(self._plans, batch)
        cores = list(self.cores)
        state = input.reshape(batch, self.in_features).T
        if plan.is_mirrored:  # A sweep from the first core is one from the last, with the modes reversed.
            cores = [core.transpose(0, 3) for core in reversed(cores)]
            state = _reverse_modes(state.reshape(*self.in_shape, batch)).contiguous().flatten()

        groups = [_merge_cores(cores[start:end]) for start, end in zip(plan.boundaries, plan.boundaries[1:])]
        state = _apply_cores(groups, state, self.in_features, batch)

        if plan.is_mirrored:
            state = _reverse_modes(state.reshape(*self.out_shape[::-1], batch))
        else:
            state = state.reshape(self.out_features, batch)
        output = state.movedim(-1, 0).contiguous().reshape(*input.shape[:-1], self.out_features)
        if self.bias is None:
            return output
        # Autocast lowers the dtype of the products, and not that of the bias.
        return output + self.bias.to(output.dtype)

    def __getstate__(self) -> dict[str, Any]:
        """The state without the plans, which follow from the cores' shapes."""
        state = dict(super().__getstate__())
        del state["_plans"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._plans = candidate_plans(self.cores)

    def __repr__(self) -> str:
        shapes = f"in_shape={self.in_shape}, out_shape={self.out_shape}"
        return f"{type(self).__name__}({shapes}, ranks={self.ranks}, bias={self.bias is not None})"


def _reverse_modes(state: Any) -> Any:
    """A view with the axes in reverse order, except for the last, which is the batch."""
    n_modes = state.ndim - 1
    return state.permute(*range(n_modes - 1, -1, -1), n_modes)


def _merge_cores(cores: Sequence[Any]) -> Any:
    """Contract neighbouring cores into one, of shape (left rank, outputs, inputs, right rank)."""
    merged = cores[0]
    for core in cores[1:]:
        merged = torch.einsum("aoib,bpjc->aopijc", merged, core).flatten(3, 4).flatten(1, 2)
    return merged


def _apply_cores(cores: Sequence[Any], state: Any, in_features: int, batch: Any) -> Any:
    """Multiply an (in_features, batch) state by a TT-matrix, from its last core. The result is flattened.

    At each step, the state has the axes (remaining inputs, this input and its bond, finished outputs and
    batch). The step is then a batched matrix product, with no transposition of the state, the largest array.
    """
    remaining = in_features
    finished = batch
    for core in reversed(cores):
        matrix = core.flatten(2).flatten(0, 1)  # (left rank * outputs, inputs * right rank)
        remaining = remaining // core.shape[2]
        state = state.reshape(remaining, matrix.shape[1], finished)
        # The result is flattened: merging only some axes makes PyTorch 2.10 guard on a symbolic batch.
        state = torch.bmm(matrix.expand(remaining, -1, -1), state).flatten()
        # In `torch.jit.trace`, `batch` is a tensor, which `*=` would modify.
        finished = finished * core.shape[1]
    return state
