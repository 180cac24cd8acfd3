"""The evaluation of a train on rows of a table, one core at a time.

The *interface* of a row after k cores is the product of those cores, each contracted with the row's
features::

    v₀ = 1,        vₖ[b] = Σ over a, s of  vₖ₋₁[a] φₖ(xₖ)[s] Gₖ[a, s, b]

The last interface has length 1, and is the value of the train. Arrays have the M rows of the table on their
last axis, so that each step is one matrix product for all rows.
"""

from typing import Any

import numpy as np

from ttalg._util.types import Array
from ttalg.features import FeatureMap
from ttalg.linalg.blocked.products import NumpyProducts

_NUMPY = NumpyProducts()


def encode(feature: FeatureMap, values: Array, fill: Array | float) -> Array:
    """The features of a column, of shape (S, M). Values that the feature map does not know get `fill`."""
    is_known = feature.knows(values)
    known_values = values if is_known.all() else values[is_known]
    encoded = np.ascontiguousarray(np.transpose(feature(known_values)), dtype=float)
    if encoded.ndim != 2 or encoded.shape[1] != len(known_values):
        raise ValueError(f"{feature} must return shape (rows, features), and returned {encoded.T.shape}.")
    if len(known_values) == len(values):
        return encoded

    filled = np.empty((len(encoded), len(values)))
    filled.T[:] = fill
    filled[:, is_known] = encoded
    return filled


def advance(interface: Any, features: Any, core: Array, device: NumpyProducts = _NUMPY) -> Any:
    """The interfaces after one more core: shapes (R, M), (S, M) and (R, S, R') give (R', M)."""
    left_rank, size, right_rank = core.shape
    # Choose the order of contraction with the smaller temporary. "half" and "wide" name the device's scratch
    # arrays that hold it.
    if size > max(left_rank, right_rank):
        unfolding = core.transpose(0, 2, 1).reshape(-1, size)
        matrices = device.transform(unfolding, features, "half")  # One R-by-R' matrix for each row.
        return device.sum_products(interface, matrices.reshape(left_rank, right_rank, features.shape[1]))
    unfolding = core.reshape(-1, right_rank).T
    return device.transform(unfolding, device.kron([interface, features], "wide"))


def mirror_core(core: Array) -> Array:
    """A core with its two rank axes swapped, so that `advance` can run from right to left."""
    return core.transpose(2, 1, 0)
