"""One-hot encoding, the feature map for a categorical column."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self, TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from ttalg._util.types import Array
from ttalg.features.base import FeatureMap, require_feature_memory

# With fewer categories, a matrix product with the indicators is faster than indexing by their codes.
_MIN_CODED_CATEGORIES = 16


class OneHot(FeatureMap):
    """One indicator for each distinct value of the column.

    For an unseen category, the model averages its prediction over the categories of the training column.

    Parameters
    ----------
    categories : sequence of numbers, optional
        The categories, in the order of their indicators. By default, `fit` takes the distinct values of the
        training column.

    Examples
    --------
    >>> ttalg.features.OneHot().fit([7, 2, 7, 5])([5, 7])
    array([[0., 1., 0.],
           [0., 0., 1.]])
    """

    categories: Sequence[float] | None = None

    def __call__(self, values: ArrayLike) -> Array:
        categories = self._checked_categories(n_rows=np.size(values))
        return np.asarray(self._height * np.equal.outer(categories, values)).T

    def fit(self, values: ArrayLike) -> Self:
        if self.categories is not None:
            return self
        return replace(self, categories=tuple(np.unique(values).tolist()))

    def summarize(self, values: Array) -> Array:
        return np.unique(values)

    def knows(self, values: Array) -> Array:
        return np.isin(values, self._checked_categories())

    def roughness(self, order: int) -> Array:
        """Each category's deviation from the mean of all. Categories are unordered, so `order` is unused."""
        size = len(self._checked_categories())
        return np.eye(size) - 1 / size

    @property
    def _height(self) -> float:
        """The nonzero value of an indicator."""
        return 1.0

    def _checked_categories(self, n_rows: int = 0) -> Array:
        """The categories, after checking that their indicators for `n_rows` rows fit in memory."""
        if self.categories is None:
            raise ValueError("OneHot has no categories yet: give it some, or use the map that fit returns.")
        size = len(self.categories)
        require_feature_memory(f"OneHot with {size:,} categories", size, n_rows)
        return np.asarray(self.categories)


def is_coded(feature_map: FeatureMap) -> TypeGuard[OneHot]:
    """Whether a fit keeps the output of `indicator_codes`, and does not form this fitted map's features."""
    if not isinstance(feature_map, OneHot) or feature_map.categories is None:
        return False
    kind = type(feature_map)
    if kind.__call__ is not OneHot.__call__ or kind.knows is not OneHot.knows:  # A subclass may do anything.
        return False
    return _MIN_CODED_CATEGORIES <= len(feature_map.categories) == len(set(feature_map.categories))


def indicator_codes(one_hot: OneHot, values: Array) -> tuple[Array, float]:
    """The position of each value's indicator, or S for an unknown value; and an indicator's nonzero value."""
    categories = one_hot._checked_categories()
    order = np.argsort(categories)
    codes = order.take(np.searchsorted(categories[order], values), mode="clip")
    return np.where(categories[codes] == values, codes, len(categories)), one_hot._height
