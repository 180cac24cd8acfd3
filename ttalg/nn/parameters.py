"""The cores of a TT-matrix as the parameters of a PyTorch layer: their allocation and initialization."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ttalg._util.extras import import_extra
from ttalg._util.memory import require_memory
from ttalg.train.matrix import TTMatrix
from ttalg.train.matrix_cores import fused_shape
from ttalg.train.ranks import Ranks, feasible_ranks

if TYPE_CHECKING:
    import torch
else:
    torch = import_extra("torch", "torch")

_FLOAT32_BYTES = 4


def require_parameter_memory(n_parameters: int) -> None:
    """Raise a MemoryError unless so many parameters fit in memory."""
    require_memory(_FLOAT32_BYTES * n_parameters, f"A layer of {n_parameters:,} parameters")


def empty_cores(rows: Sequence[int], columns: Sequence[int], rank: Ranks, device: Any, dtype: Any) -> Any:
    """A ParameterList of uninitialized cores. Each rank is capped at the largest that the shapes allow."""
    bonds = (1, *feasible_ranks(fused_shape(rows, columns), rank), 1)
    shapes = list(zip(bonds[:-1], rows, columns, bonds[1:]))
    require_parameter_memory(sum(map(math.prod, shapes)))
    cores = [torch.nn.Parameter(torch.empty(shape, device=device, dtype=dtype)) for shape in shapes]
    return torch.nn.ParameterList(cores)


def randomize_cores(parameters: Any, rms: float) -> None:
    """Draw Gaussian cores, for a matrix whose entries have the root mean square `rms`."""
    dtype = torch.promote_types(parameters[0].dtype, torch.float32)
    matrix = TTMatrix([torch.randn(core.shape, dtype=dtype, device="cpu") for core in parameters])
    # The norm of a product of random cores varies widely, so it is set explicitly.
    norm = rms * math.sqrt(math.prod(matrix.shape))
    set_balanced_cores(parameters, (matrix.normalize() * norm).cores)


def set_balanced_cores(parameters: Any, cores: Sequence[Any]) -> None:
    """Copy in cores, rescaled to a common root mean square so that one learning rate suits them all."""
    rms_values = [float(core.norm()) / math.sqrt(core.numel()) for core in cores]
    geometric_mean = math.exp(sum(math.log(rms) for rms in rms_values) / len(rms_values))
    with torch.no_grad():
        for parameter, core, rms in zip(parameters, cores, rms_values):
            parameter.copy_(core * (geometric_mean / rms))
