"""Group numbers, which count the groups from 0 in the order of their first rows."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from ttalg._util.types import Array
from ttalg.data.labels import find_labels, merge_labels


class GroupLabels(NamedTuple):
    """The groups of the rows from number `start` on: the distinct `labels`, and each row's position there."""

    start: int
    labels: Array
    positions: Array


def number_groups(partitions: Sequence[GroupLabels]) -> Array:
    """The group number of each row of a table, indexed by the row's number.

    Row numbers that no partition has, because empty rows were dropped, each get a group of their own.
    """
    all_labels = reduce(merge_labels, (partition.labels for partition in partitions))
    # Equal labels of different partitions all get the position of the same one.
    keys = find_labels(all_labels, all_labels)
    n_rows = max(partition.start + len(partition.positions) for partition in partitions)
    row_keys = len(keys) + np.arange(n_rows)
    first_key = 0
    for start, labels, positions in partitions:
        row_keys[start : start + len(positions)] = keys[first_key + positions]
        first_key += len(labels)
    return renumbered(row_keys)


def renumbered(keys: Array) -> Array:
    """A group number for each distinct entry of a vector, or for each distinct row of an integer matrix."""
    if keys.ndim == 2:
        keys = np.ascontiguousarray(keys).view(f"V{keys[0].nbytes}").ravel()
    _, first_rows, positions = np.unique(keys, return_index=True, return_inverse=True)
    return np.asarray(np.argsort(np.argsort(first_rows))[positions])
