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
from ttalg.linalg.generalized import GeneralizedSVD, gsvd
from ttalg.linalg.kronecker import kron_dot, row_kron

__all__ = [
    "GeneralizedSVD",
    "contract",
    "gsvd",
    "kron_dot",
    "leading_rows",
    "qr",
    "row_kron",
    "svd",
    "tail_errors",
    "triangular_factor",
    "truncated_svd",
    "truncation_rank",
]
