"""Normwise rounding errors in the cores of a TT-matrix: how to recognize them, and their size.

Cores that were written down, added or multiplied have *componentwise* errors: each entry is accurate relative
to its own size. Cores from a QR factorization or an SVD have *normwise* errors: each entry, even one that
should be zero, has an error relative to the norm. Where the origin of the cores is unknown, the second
kind is recognized by its orthogonality. All cores here are NumPy arrays with four axes.
"""

import math
from collections.abc import Sequence

import numpy as np

from ttalg._util.types import Array
from ttalg.train.compress.scales.path_weights import PathWeights

_NORMWISE_FRACTION = 1 / 4
"""The errors of a factorization are taken relative to this fraction of the norm, since most are smaller."""


def is_factorized(cores: Sequence[Array], rtol: float) -> bool:
    """Whether the cores are in mixed-canonical form, as a sweep of QR factorizations or SVDs leaves them."""
    unfoldings = []
    for k in range(len(cores) - 1):
        core = cores[k]
        unfolding = core.reshape(-1, core.shape[-1])
        if not _has_orthogonal_columns(unfolding, rtol):
            break
        unfoldings.append(unfolding)
    center = len(unfoldings)
    for k in range(len(cores) - 1, center, -1):
        core = cores[k]
        unfolding = core.reshape(len(core), -1).T
        if not _has_orthogonal_columns(unfolding, rtol):
            return False
        unfoldings.append(unfolding)
    return any(_is_computed_basis(unfolding, rtol) for unfolding in unfoldings)


def _has_orthogonal_columns(matrix: Array, rtol: float) -> bool:
    """Whether the columns are orthogonal and of equal, nonzero length."""
    largest = abs(matrix).max()
    if largest == 0:
        return False
    scaled = matrix / largest
    gram = scaled.conj().T @ scaled
    deviation = gram / abs(gram).max() - np.eye(len(gram))
    return bool(abs(deviation).max() <= rtol)


def _is_computed_basis(matrix: Array, rtol: float) -> bool:
    """Whether orthogonal columns come from a factorization, and not from a basis such as the Pauli matrices.

    A computed basis has several columns, their length is a power of two, and their entries vary in size.
    """
    magnitudes = abs(matrix)
    log_length = np.log2(np.hypot.reduce(magnitudes[:, 0]))
    is_normalized = abs(log_length - round(log_length)) <= rtol * max(1, abs(log_length))
    fractions = magnitudes / magnitudes.max()
    has_varied_entries = (fractions * (1 - fractions)).max() > math.sqrt(rtol)  # Some are neither 0 nor 1.
    return bool(matrix.shape[1] > 1 and is_normalized and has_varied_entries)


def normwise_magnitudes(cores: Sequence[Array]) -> list[Array]:
    """For each entry of each core, the number to which its normwise rounding error is relative.

    Each absolute value is raised towards the largest of its core, but not so far that its path is the
    heaviest.
    """
    magnitudes = [abs(core) for core in cores]
    weights = PathWeights.of(magnitudes)
    raised = []
    for k, core in enumerate(magnitudes):
        with np.errstate(over="ignore", invalid="ignore"):
            size_to_be_heaviest = np.exp2(weights.heaviest - weights.environment(k))
            floor = np.fmin(size_to_be_heaviest, core.max())
        raised.append(np.maximum(core, floor[:, None, None, :] * _NORMWISE_FRACTION))
    return raised
