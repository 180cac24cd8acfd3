"""The features and interfaces of a block of rows, cached as far as memory allows.

A *site* is the core that a sweep is solving for, and a row's *interface* is the product of the fixed cores on
one side of the site, each contracted with the row's features.

A site's design matrix needs the left and the right interface of every row. Computing those from the ends of
the train would make a sweep over N cores cost O(N²) contractions, and caching every bond makes it O(N). Where
memory is short, checkpointing stores only every √N-th bond and the segment that the sweep is in. Each
interface is then computed twice, in O(√N) memory.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ttalg._util.memory import BYTES_PER_FLOAT
from ttalg._util.types import Array
from ttalg.data.rows.chunk import Chunk
from ttalg.features import FeatureMap
from ttalg.features.onehot import indicator_codes, is_coded
from ttalg.model.interfaces import advance, encode
from ttalg.regression.sweep.device import Host
from ttalg.regression.sweep.indicators import Indicators
from ttalg.regression.sweep.side import Side

# Features are cheaper to recompute than interfaces, so they get at most this fraction of the budget.
_MAX_FEATURE_FRACTION = 0.25


@dataclass(frozen=True)
class Caching:
    """What every block caches between passes over the rows.

    Attributes
    ----------
    stride : int or None
        The distance between the bonds whose interfaces are checkpointed. 1 caches every interface. 0 caches
        only the two interfaces of the latest site, and no features. None caches nothing.
    features : bool
        Whether the features of all columns are cached, or at most those of the latest site.
    """

    stride: int | None
    features: bool

    @classmethod
    def within(cls, budget: int, n_rows: int, sizes: Sequence[int], ranks: Sequence[int]) -> "Caching":
        """The fastest plan that fits in `budget` bytes, for a train with these mode sizes and ranks."""
        # All amounts below are in floats for each row.
        available = budget / (BYTES_PER_FLOAT * n_rows)
        all_interfaces = sum(ranks)
        all_features = sum(sizes)
        site_features = 2 * max(sizes)  # A site has up to two columns.
        max_rank = max(ranks, default=1)

        if all_interfaces + min(all_features, site_features) <= available:
            room_for_features = min(_MAX_FEATURE_FRACTION * available, available - all_interfaces)
            return cls(stride=1, features=all_features <= room_for_features)

        stride = math.isqrt(len(sizes))
        n_checkpoints = len(sizes) // stride
        n_slots = n_checkpoints + 2 * stride  # A segment for each of the two sides.
        if n_slots * max_rank + site_features <= available:
            return cls(stride=stride, features=False)
        if 2 * max_rank <= available:  # The left and the right interface of one site.
            return cls(stride=0, features=False)
        return cls(stride=None, features=False)


class BlockCache:
    """Computes a block's features and interfaces on its device, and keeps those that `caching` allows.

    Neither depends on the targets or the sample weights, so reweighted blocks can use the same cache.
    """

    def __init__(
        self,
        chunk: Chunk,
        feature_maps: Sequence[FeatureMap],
        means: Sequence[Array],
        caching: Caching,
        device: Host,
    ) -> None:
        self._chunk = chunk
        self._feature_maps = feature_maps
        self._means = means
        self._caching = caching
        self._device = device
        self._features: dict[int, Any] = {}  # By column.
        self._interfaces: dict[tuple[int, int], tuple[int, Any]] = {}  # By slot, with the key of the side.

    def features(self, column: int) -> Any:
        """The features of one column: an array of shape (S, M), or `Indicators`."""
        features = self._features.get(column)
        if features is None:
            features = self._encode(column)
            if self._caching.features:
                self._features[column] = features
        return features

    def site_features(self, columns: range) -> list[Any]:
        """The features of a site's columns. They replace the last site's if not all columns are cached."""
        features = {column: self.features(column) for column in columns}
        if not self._caching.features and self._caching.stride not in (0, None):
            self._features = features
        return list(features.values())

    def interface(self, side: Side) -> Any:
        """The cores of `side` contracted with each row's features, of shape (rank, M)."""
        cached_part, longer_parts = side.split_at_cached(lambda part: self._lookup(part) is not None)
        interface = self._lookup(cached_part)
        if interface is None:  # Nothing is cached, so start at the end of the train.
            interface = self._device.ones(1, len(self._chunk))
        for part in longer_parts:
            features = self.features(part.column)
            if isinstance(features, Indicators):
                interface = features.advance(interface, part.core)
            else:
                interface = advance(interface, features, part.core, self._device)
            if self._caching.stride is not None:
                self._interfaces[self._slot(part)] = (part.key, interface)
        return interface

    def _encode(self, column: int) -> Any:
        feature_map = self._feature_maps[column]
        values = self._chunk.column(column)
        if self._device.keeps_codes and is_coded(feature_map):
            return Indicators(*indicator_codes(feature_map, values), self._means[column])
        return self._device.put(encode(feature_map, values, self._means[column]))

    def _lookup(self, side: Side) -> Any:
        """The cached interface of `side`, or None."""
        key, interface = self._interfaces.get(self._slot(side), (None, None))
        return interface if key == side.key else None

    def _slot(self, side: Side) -> tuple[int, int]:
        """Where the interface of `side` is stored. It evicts the interface that was there before."""
        stride = self._caching.stride
        if stride is None or stride == 0:
            return (0, side.direction)  # One slot for each side.
        offset = side.bond % stride
        if offset == 0:
            return (side.bond, 0)  # A checkpoint has a slot of its own.
        return (offset, side.direction)  # All segments between checkpoints use the same slots.
