"""Products that take dense arrays or trains."""

from typing import Any

from ttalg.linalg.arrays import require_same_shape
from ttalg.linalg.exponents import to_scalar
from ttalg.train.arithmetic import scaled_inner
from ttalg.train.tensor_train import TensorTrain


def inner(a: TensorTrain, b: TensorTrain) -> Any:
    """The inner product, which conjugates `a`."""
    require_same_shape(a.shape, b.shape)
    return to_scalar(*scaled_inner(a.cores, b.cores))
