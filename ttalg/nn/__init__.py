"""PyTorch layers whose weight is a TT-matrix. They need the `torch` extra."""

from ttalg.nn.embedding import TTEmbedding
from ttalg.nn.linear import TTLinear

__all__ = ["TTEmbedding", "TTLinear"]

# A pickle names a class by its module. The public name keeps checkpoints independent of the file layout.
TTEmbedding.__module__ = __name__
TTLinear.__module__ = __name__
