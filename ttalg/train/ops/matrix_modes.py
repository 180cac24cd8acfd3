"""Regrouping and reordering the modes of a TT-matrix, without losing terms that have a small norm.

Both operations merge neighbouring cores, and split the result in another way. `ttalg.train.ops.reshaping`
splits by SVD, or by an identity if automatic differentiation traces the cores. An SVD would destroy the faint
terms of a matrix (see `ttalg.train.compress.scales.term_scales`), so such a matrix is split here by an
interpolative decomposition, as in `ttalg.train.compress.dependence`.

The functions take four-way cores, and return *fused* cores, whose row and column index form one axis.
"""

from collections.abc import Sequence

import numpy as np

from ttalg._util.types import Array
from ttalg.linalg import Scaled
from ttalg.linalg.backend import dtype_of
from ttalg.linalg.backend.tracing import is_traced
from ttalg.linalg.factorizations import SVD_COPIES
from ttalg.linalg.factorizations.pivoted import interpolate_columns
from ttalg.train.compress.dependence import (
    Compressed,
    EliminationChain,
    clear_noise,
    is_within_caps,
    remove_dependence,
)
from ttalg.train.compress.scales.term_scales import has_faint_terms
from ttalg.train.compress.truncation import ErrorBudget
from ttalg.train.cores import shape_of
from ttalg.train.matrix_cores import deinterleave, fused, unfused
from ttalg.train.ops import reshaping
from ttalg.train.ops.modes import merge
from ttalg.train.ranks import Ranks
from ttalg.train.scaling.balancing import absorb_exponent


def regroup_matrix(
    cores: Sequence[Array],
    row_shape: Sequence[int],
    col_shape: Sequence[int],
    rtol: float | None,
    max_rank: Ranks | None,
    *,
    is_normwise: bool,
) -> Compressed:
    """The same matrix with a new `row_shape` and `col_shape`, rounded."""

    def regroup(rtol: float | None, max_rank: Ranks | None) -> list[Array]:
        return absorb_exponent(*reshaping.regroup(cores, row_shape, col_shape, rtol, max_rank), center=-1)

    traced = is_traced(*cores)
    if traced and rtol is None and max_rank is None:
        # Identity splits are exact, and leave no noise to clear.
        return Compressed(regroup(None, None), is_normwise)
    if rtol is None and has_faint_terms(cores, is_normwise=is_normwise):
        if traced:
            lossless = remove_dependence(unfused(regroup(None, None), row_shape), is_normwise=is_normwise)
        else:
            regrouped = _regroup_by_elimination(cores, row_shape, col_shape, is_normwise)
            lossless = Compressed(regrouped, is_normwise)
        if max_rank is None:
            return lossless
        if is_within_caps(
            lossless.cores, ErrorBudget(shape_of(lossless.cores), dtype_of(cores[0]), None, max_rank)
        ):
            return lossless
    return Compressed(clear_noise(regroup(rtol, max_rank), rtol), is_normwise=True)


def reorder_matrix(cores: Sequence[Array], axes: Sequence[int], *, is_normwise: bool) -> Compressed:
    """The matrix whose mode k is mode ``axes[k]`` of the given one."""
    is_identity_or_reversal = list(axes) in (sorted(axes), sorted(axes, reverse=True))
    uses_svd = not is_identity_or_reversal and not is_traced(*cores)
    if uses_svd and has_faint_terms(cores, is_normwise=is_normwise):
        return Compressed(_reorder_by_elimination(cores, axes, is_normwise), is_normwise)
    reordered = absorb_exponent(*reshaping.reorder(fused(cores), axes), center=0)
    if uses_svd:
        return Compressed(clear_noise(reordered, None), is_normwise=True)
    return Compressed(reordered, is_normwise)


def _regroup_by_elimination(
    cores: Sequence[Array], row_shape: Sequence[int], col_shape: Sequence[int], is_normwise: bool
) -> list[Array]:
    """From left to right, merge cores until the next new mode divides the merged one, and split it off."""
    chain = EliminationChain.of(cores, is_normwise=is_normwise)
    chain.reduce()
    # The row and column sizes of the chain's current modes.
    heights = [core.shape[1] for core in cores]
    widths = [core.shape[2] for core in cores]
    last = len(row_shape) - 1
    for k in range(last):
        height = row_shape[k]
        width = col_shape[k]
        while k + 1 < len(chain.cores) and (heights[k] % height != 0 or widths[k] % width != 0):
            _merge_with_next(chain, k, heights, widths)
        _split_off_mode(chain, k, height, width, heights, widths)
    while last + 1 < len(chain.cores):
        _merge_with_next(chain, last, heights, widths)
    chain.reduce()
    return chain.balanced(row_shape).export(cores[0])


def _merge_with_next(chain: EliminationChain, k: int, heights: list[int], widths: list[int]) -> None:
    """Merge modes k and k + 1 into one, and update the lists of sizes."""
    pair = slice(k, k + 2)
    for arrays in (chain.cores, chain.magnitudes):
        merged = merge(*arrays[pair], copies=SVD_COPIES)
        arrays[pair] = fused([deinterleave(merged, heights[pair], widths[pair])])
    heights[pair] = [heights[k] * heights[k + 1]]
    widths[pair] = [widths[k] * widths[k + 1]]


def _split_off_mode(
    chain: EliminationChain, k: int, height: int, width: int, heights: list[int], widths: list[int]
) -> None:
    """Split mode k into a leading mode of `height` by `width` and the remainder, and update the sizes."""
    heights[k : k + 1] = [height, heights[k] // height]
    widths[k : k + 1] = [width, widths[k] // width]
    for arrays in (chain.cores, chain.magnitudes):
        left_rank, _, right_rank = arrays[k].shape
        block = arrays[k].reshape(left_rank, height, heights[k + 1], width, widths[k + 1], right_rank)
        arrays[k] = block.swapaxes(2, 3).reshape(left_rank, height * width, -1, right_rank)
    _split_supercore(chain, k)


def _reorder_by_elimination(cores: Sequence[Array], axes: Sequence[int], is_normwise: bool) -> list[Array]:
    """Move the modes to their destinations by insertion sort, which swaps only neighbours."""
    destinations = np.argsort(axes).tolist()
    chain = EliminationChain.of(cores, is_normwise=is_normwise)
    chain.reduce()
    if reshaping.is_mirroring_cheaper(destinations):
        chain.mirror()
        destinations.reverse()
    for start in reversed(range(len(destinations) - 1)):
        k = start
        while k + 1 < len(destinations) and destinations[k] > destinations[k + 1]:
            _swap_with_next(chain, k)
            destinations[k], destinations[k + 1] = destinations[k + 1], destinations[k]
            k += 1
    chain.reduce()
    row_shape = [cores[axis].shape[1] for axis in axes]
    return chain.balanced(row_shape).export(cores[0])


def _swap_with_next(chain: EliminationChain, k: int) -> None:
    """Exchange modes k and k + 1."""
    for arrays in (chain.cores, chain.magnitudes):
        first, second = arrays[k : k + 2]
        supercore = merge(first, second, copies=SVD_COPIES).reshape(*first.shape[:2], *second.shape[1:])
        arrays[k : k + 2] = [supercore.swapaxes(1, 2)]
    _split_supercore(chain, k)
    # The magnitudes are reset, since over many swaps they would grow exponentially.
    chain.magnitudes[k + 1] = abs(chain.cores[k + 1])


def _split_supercore(chain: EliminationChain, k: int) -> None:
    """Split the (r, n, n', r') array at position k into two cores: coefficients, and independent rows."""
    left_rank, first_size, second_size, right_rank = chain.cores[k].shape
    matrix, magnitudes = chain.unfold(k, second_size * right_rank)
    rows, coefficients, _ = interpolate_columns(matrix.T, magnitudes.T, chain.tolerance)
    if len(rows) == 0:  # The matrix is zero, but a bond needs a rank of at least 1.
        rows = np.zeros(1, int)
        coefficients = np.zeros((1, len(matrix)), matrix.dtype)
    first = coefficients.T.reshape(left_rank, first_size, -1)
    second, exponent = Scaled.of(matrix[rows].reshape(-1, second_size, right_rank))
    second_magnitudes = np.ldexp(magnitudes[rows], -exponent).reshape(second.shape)
    chain.cores[k : k + 1] = [first, second]
    chain.magnitudes[k : k + 1] = [abs(first), second_magnitudes]
    chain.exponent += exponent
