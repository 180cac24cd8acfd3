"""The QR factorization and the SVD of a non-NumPy matrix, by routines that are accurate on its device."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import array_api_compat as compat

from ttalg._util.types import Array
from ttalg.linalg.backend import adjoint, asarray_like, matmul, namespace, to_numpy
from ttalg.linalg.factorizations import lapack
from ttalg.linalg.factorizations.lapack import SVDResult
from ttalg.linalg.validation import is_finite


def qr(matrix: Array) -> tuple[Array, Array]:
    """The thin QR factorization."""
    q, r = _factorize(namespace(matrix).linalg.qr, matrix)
    if _has_broken_down(matrix, q, r):
        q, r = lapack.qr(to_numpy(matrix))
        return asarray_like(q, matrix), asarray_like(r, matrix)
    return q, r


def triangular_factor(matrix: Any) -> Array:
    """The factor R of the thin QR factorization."""
    # Only PyTorch's own interface can skip Q. A complex matrix needs the check in `qr`.
    if compat.is_torch_array(matrix) and not matrix.is_complex():
        r: Array = _factorize(partial(sys.modules["torch"].linalg.qr, mode="r"), matrix)[1]
        return r
    return qr(matrix)[1]


def _has_broken_down(matrix: Any, q: Array, r: Array) -> bool:
    """Whether PyTorch's complex QR on the CPU has turned a finite matrix into NaN.

    MKL's routine does that when a reflection is of subnormal size. Repeated columns are enough to cause it,
    since each reflection leaves only the rounding error of the one before.
    """
    if not (compat.is_torch_array(matrix) and matrix.is_cpu and matrix.is_complex()):
        return False
    return not is_finite(q, r) and is_finite(matrix)


def svd(matrix: Any) -> SVDResult:
    """The thin SVD.

    On a GPU, PyTorch and JAX default to the Jacobi method. Its errors reach hundreds of machine epsilons at a
    size of 100, which would raise the numerical rank. QR iteration (gesvd) is as accurate as LAPACK.
    """
    routine = partial(namespace(matrix).linalg.svd, full_matrices=False)
    if compat.is_torch_array(matrix) and matrix.is_cuda:
        routine = partial(routine, driver="gesvd")
    elif compat.is_jax_array(matrix) and sys.modules["jax"].default_backend() == "gpu":
        lax_linalg = sys.modules["jax"].lax.linalg
        routine = partial(lax_linalg.svd, full_matrices=False, algorithm=lax_linalg.SvdAlgorithm.QR)
    return SVDResult(*_factorize(routine, matrix))


def pinv(matrix: Array, rtol: float) -> Any:
    """The pseudoinverse of a square matrix, without the singular values below `rtol` times the largest.

    NaN and infinity are treated as zero. They can occur in a sweep that has overflowed, and that its caller
    will detect later and repeat with separate exponents.
    """
    xp = namespace(matrix)
    u, values, vh = svd(xp.where(xp.isfinite(matrix), matrix, 0))
    is_kept = values > rtol * values[0]
    reciprocals = 1 / xp.where(is_kept, values, xp.inf)
    return matmul(adjoint(vh) * reciprocals, adjoint(u))


def _factorize(routine: Callable[[Any], Any], matrix: Any) -> Any:
    """Call ``routine(matrix)``, on the CPU if the matrix is a PyTorch tensor on an Apple GPU.

    On those GPUs PyTorch has no SVD, and has a QR factorization only in recent versions.
    """
    if compat.is_torch_array(matrix) and matrix.is_mps:
        return [factor.to(matrix.device) for factor in routine(matrix.cpu())]
    return routine(matrix)
