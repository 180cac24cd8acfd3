"""Tests of whether an SVD could damage a TT-matrix whose terms have very different scales.

An SVD makes errors relative to the Frobenius norm of the whole matrix. A term is *faint* if errors of that
size would cost it most of its digits. Examples are a slow rate beside a fast one, and a projector on many
modes beside the identity. Terms are measured by `ttalg.train.compress.scales.path_weights`, and all cores
here have four axes.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ttalg._util.types import Array
from ttalg.linalg.backend import dtype_of
from ttalg.linalg.backend.tracing import known_values
from ttalg.linalg.factorizations.pivoted import Tolerance
from ttalg.train.compress.scales.normwise import is_factorized
from ttalg.train.compress.scales.path_weights import PathWeights, frobenius_norms
from ttalg.train.cores import ranks_of
from ttalg.train.matrix_cores import fused
from ttalg.train.ops.norms import scaled_norm

_MAX_BITS_LOST = 20
"""A term is faint if the rounding error of a larger term would cost it more than this many bits."""

_MIN_BITS_LEFT = 9
"""A term is also faint if fewer than this many bits would be left, as happens first in single precision."""


def scale_gap(dtype: np.dtype[Any]) -> float:
    """The ratio above which the rounding error of one number would damage a smaller one."""
    return min(2.0**_MAX_BITS_LOST, 2.0**-_MIN_BITS_LEFT / float(np.finfo(dtype).eps))


def to_numpy_double(cores: Sequence[Array]) -> list[Array]:
    """The values of cores of any array library, as NumPy arrays of double precision."""
    double = np.result_type(dtype_of(cores[0]), float)
    return [known_values(core).astype(double, copy=False) for core in cores]


def has_faint_terms(cores: Sequence[Array], *, is_normwise: bool) -> bool:
    """Whether errors relative to the Frobenius norm of the matrix could damage one of its terms.

    `is_normwise` tells whether the cores have normwise errors, as the module `normwise` defines them.
    """
    dtype = dtype_of(cores[0])
    magnitudes = [abs(core) for core in to_numpy_double(cores)]
    by_operator_norm = PathWeights.of(magnitudes)
    by_frobenius_norm = PathWeights.of(magnitudes, frobenius_norms)
    if not is_normwise:
        both_weights = (by_operator_norm, by_frobenius_norm)
        return any(has_several_scales(magnitudes, weights, dtype) for weights in both_weights)
    # A factorization has made normwise errors already. The only terms left to protect are those that are far
    # larger in the operator norm than in the Frobenius norm, such as projectors.
    with np.errstate(invalid="ignore"):
        operator_weights = by_operator_norm.relative_weights()
        log_ratios = operator_weights - by_frobenius_norm.relative_weights()
    log_gap = math.log2(scale_gap(dtype))
    return bool(((log_ratios > log_gap) & (operator_weights > -log_gap)).any())


def have_one_scale(componentwise: Sequence[Array], normwise: Sequence[Array]) -> bool:
    """Whether an SVD of the sum of two matrices, one with each kind of error, would damage no term."""
    if has_faint_terms(componentwise, is_normwise=False) or has_faint_terms(normwise, is_normwise=True):
        return False
    dtype = dtype_of(componentwise[0])
    magnitudes = [abs(core) for core in to_numpy_double(componentwise)]
    weights = PathWeights.of(magnitudes, frobenius_norms)
    normwise_values = to_numpy_double(normwise)
    log_norm = float(scaled_norm(fused(normwise_values)).log()) / math.log(2)
    if has_several_scales(magnitudes, weights, dtype, log_scale=log_norm):
        return False
    # A summand whose paths cancel is only noise, and not a faint term, so its heaviest path counts too.
    heaviest = PathWeights.of([abs(core) for core in normwise_values], frobenius_norms).heaviest
    return max(log_norm, heaviest) >= weights.heaviest - math.log2(scale_gap(dtype))


def looks_normwise(cores: Sequence[Array]) -> bool:
    """Whether cores of unknown origin seem to come from a factorization or from a change of gauge."""
    if max(ranks_of(cores), default=1) == 1:
        return False
    if has_mixed_terms(cores) and not has_faint_terms(cores, is_normwise=False):
        return True
    return is_factorized(to_numpy_double(cores), Tolerance.of(dtype_of(cores[0])).rtol)


def has_mixed_terms(cores: Sequence[Array]) -> bool:
    """Whether no slice of an inner core is zero, so that each bond index mixes the terms."""
    inner_cores = [core for core in to_numpy_double(cores)[1:-1] if min(len(core), core.shape[-1]) > 1]
    return bool(inner_cores) and all(core.any(axis=(1, 2)).all() for core in inner_cores)


def has_several_scales(
    magnitudes: Sequence[Array], weights: PathWeights, dtype: np.dtype[Any], log_scale: float = -math.inf
) -> bool:
    """Whether some entry lies only on paths that are lighter than the heaviest by more than `scale_gap`.

    If ``2**log_scale`` is larger than the weight of the heaviest path, it takes the place of that weight.
    """
    # The entries of all cores go in one vector, slice after slice, so that `reduceat` handles every slice.
    entries = np.concatenate([core.transpose(0, 3, 1, 2) for core in magnitudes], axis=None)
    slice_sizes = np.repeat(
        [core.shape[1] * core.shape[2] for core in magnitudes],
        [core.shape[0] * core.shape[3] for core in magnitudes],
    )
    slice_starts = np.cumsum(slice_sizes) - slice_sizes
    smallest_nonzero = np.minimum.reduceat(np.where(entries > 0, entries, np.inf), slice_starts)
    largest = np.maximum.reduceat(entries, slice_starts)
    is_dense = np.minimum.reduceat(entries, slice_starts) > 0
    environments = np.concatenate([weights.environment(k) for k in range(len(magnitudes))], axis=None)
    with np.errstate(all="ignore"):
        # The smallest of n random numbers is about 1 / n of the largest, so dense slices get that allowance.
        n_dense_entries = slice_sizes[is_dense].sum()
        smallest_nonzero[is_dense] = np.minimum(smallest_nonzero * n_dense_entries, largest)[is_dense]
        log_weights = np.log2(smallest_nonzero) + environments
    threshold = max(weights.heaviest, log_scale) - math.log2(scale_gap(dtype))
    return bool((log_weights[np.isfinite(log_weights)] < threshold).any())
