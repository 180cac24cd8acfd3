"""The dense linear algebra on which the tensor algorithms are built.

- `backend`: one interface to the arrays of NumPy, PyTorch, JAX and CuPy.
- `factorizations`: QR, SVD and truncation, eigenproblems, linear systems and interpolative decompositions.
- `blocked`: kernels for very tall or very wide NumPy arrays.
- `scaled` and `ranges`: extended-range arithmetic, and the checks for when it is needed.
- `contraction`, `kronecker` and `maxvol`: tensor contractions, Kronecker products and row selection.
- `validation`: conversion of user input to arrays, shapes and modes.
"""

from scipy.linalg import expm

from ttalg.linalg import maxvol as maxvol  # A documented path, like the names below.
from ttalg.linalg.backend import to_numpy
from ttalg.linalg.contraction import contract
from ttalg.linalg.factorizations import (
    leading_columns,
    qr,
    svd,
    tail_errors,
    triangular_factor,
    truncated_svd,
    truncation_rank,
)
from ttalg.linalg.factorizations.generalized import GeneralizedSVD, gsvd
from ttalg.linalg.factorizations.systems import Cholesky, eigh, lstsq, solve, solve_each
from ttalg.linalg.kronecker import kron_dot, row_kron
from ttalg.linalg.scaled import Scaled

__all__ = [
    "Cholesky",
    "GeneralizedSVD",
    "Scaled",
    "contract",
    "eigh",
    "expm",
    "gsvd",
    "kron_dot",
    "leading_columns",
    "lstsq",
    "qr",
    "row_kron",
    "solve",
    "solve_each",
    "svd",
    "tail_errors",
    "to_numpy",
    "triangular_factor",
    "truncated_svd",
    "truncation_rank",
]
