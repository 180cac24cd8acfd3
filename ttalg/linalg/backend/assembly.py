"""Block matrices and block cores, for arrays of any library.

The first axis of an array counts as its rows, and the last axis as its columns. For a core, these are the two
rank axes.
"""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from array_api_compat import is_torch_array

from ttalg.linalg.backend.libraries import device_of, namespace


def block_diagonal(shape: Sequence[int], blocks: Sequence[Any]) -> Any:
    """An array of the given `shape` with the `blocks` along its diagonal, and zeros elsewhere."""
    placed_blocks = []
    row = 0
    column = 0
    for block in blocks:
        placed_blocks.append((row, column, block))
        row += block.shape[0]
        column += block.shape[-1]
    return assemble(shape, placed_blocks)


def assemble(shape: Sequence[int], blocks: Sequence[tuple[int, int, Any]]) -> Any:
    """An array of the given `shape` that contains the `blocks`, and zeros elsewhere.

    Parameters
    ----------
    shape : sequence of int
        The shape of the result.
    blocks : sequence of (row, column, block)
        Each block, after the position of its first entry. The blocks have one dtype, span all the middle
        axes, and do not overlap.

    Returns
    -------
    array
        An array with the library, the device and the dtype of the blocks.
    """
    _, _, first_block = blocks[0]
    if isinstance(first_block, np.ndarray):  # Writing in place makes a sum of trains three times as fast.
        result = np.zeros(shape, first_block.dtype)
        for row, column, block in blocks:
            result[row : row + len(block), ..., column : column + block.shape[-1]] = block
        return result

    # JAX arrays are immutable, so each block is padded to the full shape, and the padded blocks are added.
    padded_blocks = [_pad_block(block, row, column, shape) for row, column, block in blocks]
    return sum(padded_blocks[1:], start=padded_blocks[0])


def _pad_block(block: Any, row: int, column: int, shape: Sequence[int]) -> Any:
    """Pad `block` with zeros to `shape`, so that its first entry is at this row and column."""
    if is_torch_array(block):  # One call, which lists the widths from the last axis to the first.
        column_widths = (column, shape[-1] - column - block.shape[-1])
        middle_widths = (0, 0) * (block.ndim - 2)
        row_widths = (row, shape[0] - row - block.shape[0])
        return sys.modules["torch"].nn.functional.pad(block, column_widths + middle_widths + row_widths)
    with_all_rows = _pad(block, axis=0, start=row, size=shape[0])
    return _pad(with_all_rows, axis=-1, start=column, size=shape[-1])


def _pad(array: Any, axis: int, start: int, size: int) -> Any:
    """Pad `axis` with zeros to length `size`, so that `array` begins at position `start`."""
    xp = namespace(array)

    def zeros(length: int) -> Any:
        shape = list(array.shape)
        shape[axis] = length
        return xp.zeros(tuple(shape), dtype=array.dtype, device=device_of(array))

    stop = start + array.shape[axis]
    return xp.concat([zeros(start), array, zeros(size - stop)], axis=axis)
