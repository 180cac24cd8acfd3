"""Matrix kernels that the tensor algorithms share."""

from ttalg.linalg.contraction import contract
from ttalg.linalg.factorizations import (
    leading_rows,
    qr,
    svd,
    tail_errors,
    triangular_factor,
    truncated_svd,
    truncation_rank,
)

__all__ = [
    "contract",
    "leading_rows",
    "qr",
    "svd",
    "tail_errors",
    "triangular_factor",
    "truncated_svd",
    "truncation_rank",
]
