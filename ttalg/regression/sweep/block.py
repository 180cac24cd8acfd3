"""A block of rows: the unit of work that a thread, a Dask worker or a GPU is given.

`ttalg.regression.sweep` defines the terms site, side and design, and `ttalg.model.interfaces` an interface.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np

from ttalg._util.types import Array
from ttalg.data.rows.chunk import Chunk
from ttalg.features import FeatureMap
from ttalg.model.interfaces import mirror_core
from ttalg.regression.sweep.cache import BlockCache, Caching
from ttalg.regression.sweep.design import Design
from ttalg.regression.sweep.device import HOST, Host
from ttalg.regression.sweep.indicators import IndicatorDesign, Indicators
from ttalg.regression.sweep.side import Side, sides
from ttalg.train.tensor_train import TensorTrain

Reweighting: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]
"""A function from the targets and predictions of some rows to new targets and factors on their weights."""


class Block:
    """Some rows of a problem, as `Rows.map` and `Rows.sum` pass them to a solver's function.

    The target, the predictions and the designs are multiplied, row by row, by the square root of the sample
    weight. A plain sum of their squares is therefore the weighted sum.

    Attributes
    ----------
    y : (M,) array
        The target.
    """

    def __init__(
        self,
        chunk: Chunk,
        features: Sequence[FeatureMap],
        means: Sequence[Array],
        caching: Caching,
        device: Host = HOST,
    ) -> None:
        self._chunk = chunk
        self._feature_maps = features
        self._means = means
        self._caching = caching
        self._device = device

        self.y = chunk.y if chunk.weights is None else chunk.y * chunk.sqrt_weights()
        self._device_y = device.put(self.y)
        self._device_weights = None if chunk.weights is None else device.put(chunk.weights)

        self._cache = BlockCache(chunk, features, means, caching, device)
        # Each of these holds at most one entry, under the keys of the sides that it was computed from.
        self._last_design: dict[tuple[int, int], Design] = {}
        self._last_predictions: dict[int, Array] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        # A block is pickled without its caches.
        return Block, (self._chunk, self._feature_maps, self._means, self._caching, self._device)

    @property
    def nbytes(self) -> int:
        """The size of the rows, without the caches."""
        return self._chunk.nbytes

    def total_weight(self) -> float:
        """The sum of the sample weights."""
        if self._chunk.weights is None:
            return len(self.y)
        return float(self._chunk.weights.sum())

    def predict(self, train: TensorTrain) -> Array:
        """The predictions of a train, times the square roots of the sample weights.

        Parameters
        ----------
        train : TensorTrain
            The weight tensor.

        Returns
        -------
        (M,) array
        """
        return self.design(train, 0).dot(train.cores[0])

    def values(self, train: TensorTrain) -> tuple[Array, Array, Array]:
        """The targets and the predictions without their sample weights, and the sample weights.

        Parameters
        ----------
        train : TensorTrain
            The weight tensor.

        Returns
        -------
        y, predictions, weights : (M,) arrays
        """
        # With no free core, the right side holds the whole train, and its interface is the prediction.
        _, all_cores = sides(train.cores, start=0, stop=0)
        # A reweighted sweep asks for one train's predictions several times. Copy them from the device once.
        predictions = self._last_predictions.get(all_cores.key)
        if predictions is None:
            predictions = self._device.get(self._cache.interface(all_cores)[0])
            if self._caching.stride is not None:
                self._last_predictions = {all_cores.key: predictions}
        return self._chunk.y, predictions, self._chunk.sqrt_weights() ** 2

    def features(self, column: int) -> Array:
        """The features of one column, without the sample weights.

        Parameters
        ----------
        column : int
            The position of the column.

        Returns
        -------
        (S, M) array
        """
        return self._device.get(self._cache.features(column))

    def design(self, train: TensorTrain, position: int) -> Design:
        """The predictions as a linear function of one core, which is their Jacobian with respect to it.

        Parameters
        ----------
        train : TensorTrain
            The weight tensor, which gives the other cores.
        position : int
            The position of the core.

        Returns
        -------
        Design
        """
        left, right = sides(train.cores, position, position + 1)
        return self.design_between(left, right)

    def designs(self, left: Sequence[Array], right: Sequence[Array]) -> Iterator[Design]:
        """The design at every position. All of them together cost as much as two calls of `predict`.

        Parameters
        ----------
        left, right : sequences of arrays
            The cores of two trains, which may be the same.

        Returns
        -------
        iterator of Design
            For each position k, the design between ``left[:k]`` and ``right[k + 1:]``.
        """
        # Each side extends the one before it by a core, so each interface is computed from the previous one.
        left_sides = accumulate(left[:-1], Side.push, initial=Side(bond=0, direction=1))
        mirrored_cores = map(mirror_core, reversed(right[1:]))
        right_sides = list(accumulate(mirrored_cores, Side.push, initial=Side(bond=len(right), direction=-1)))
        return map(self.design_between, left_sides, reversed(right_sides))

    def design_between(self, left: Side, right: Side) -> Design:
        """The design of the cores that lie between two sides."""
        key = (left.key, right.key)
        design = self._last_design.get(key)
        if design is not None:
            return design

        left_interface = self._cache.interface(left)
        right_interface = self._cache.interface(right)
        if self._device_weights is not None:
            # Scaling any one factor scales the rows of the design.
            left_interface = left_interface * self._device_weights**0.5
        features = self._cache.site_features(range(left.bond, right.bond))
        has_codes = any(isinstance(each, Indicators) for each in features)
        is_formed = has_codes and len(features) > 1
        design_type = IndicatorDesign if has_codes and not is_formed else Design
        if is_formed:
            features = [np.asarray(each) if isinstance(each, Indicators) else each for each in features]
        factors = [left_interface, *features, right_interface]
        design = design_type(factors, self._device_y, self._device_weights, self._device)

        # If there is memory for all features, there is also enough to keep the design for the next pass.
        # Indicators that were formed for two cores are not part of that budget.
        design.is_cached = self._caching.features and not is_formed
        if design.is_cached:
            self._last_design = {key: design}
        return design

    def reweighted(self, function: Reweighting, train: TensorTrain) -> "Block":
        """A new block with the targets and weights that `function` makes of the predictions of `train`."""
        y, predictions, weights = self.values(train)
        new_y, weight_factors = function(y, predictions)
        chunk = replace(self._chunk, y=new_y, weights=weights * weight_factors)
        block = Block(chunk, self._feature_maps, self._means, self._caching, self._device)
        # Features, interfaces and predictions do not depend on the targets or the weights.
        block._cache = self._cache
        block._last_predictions = self._last_predictions
        return block
