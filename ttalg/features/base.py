"""The base classes of feature maps: `FeatureMap` for any column, and `Basis` for functions on an interval."""

from abc import ABC, abstractmethod
from dataclasses import field, replace
from typing import Self

import numpy as np
import scipy.special
from numpy.polynomial import legendre
from numpy.typing import ArrayLike

from ttalg._util.checks import check_integer
from ttalg._util.limits import DERIVATIVES
from ttalg._util.memory import BYTES_PER_FLOAT, require_memory
from ttalg._util.settings import Settings
from ttalg._util.types import Array

# A fit holds about this many copies of a column's features and of their Gram matrix.
_COPIES_IN_A_FIT = 5
# Legendre coefficients below this fraction of the largest are rounding errors.
_COEFFICIENT_TOLERANCE = 1e-13


class FeatureMap(Settings, ABC):
    """Maps each value of a column to a vector. Only ``__call__`` is required.

    A subclass is a dataclass, so its annotated class attributes are its parameters.

    Examples
    --------
    >>> class Hour(ttalg.features.FeatureMap):
    ...     period: float = 24.0
    ...
    ...     def __call__(self, values):
    ...         angle = 2 * np.pi * values / self.period
    ...         return np.column_stack([np.ones_like(angle), np.cos(angle), np.sin(angle)])
    >>> Hour()(np.array([0.0, 6.0])).round(3)
    array([[1., 1., 0.],
           [1., 0., 1.]])
    """

    @abstractmethod
    def __call__(self, values: Array) -> Array:
        """Compute the features.

        Parameters
        ----------
        values : (M,) array
            Values of the column, all of which the feature map `knows`.

        Returns
        -------
        (M, S) array
            The S basis functions at each value.
        """

    def fit(self, values: Array) -> Self:
        """Fit to a training column. This object stays unchanged, since it may serve many columns.

        Parameters
        ----------
        values : (M,) array
            The column without its missing values, or what `summarize` has kept of it.

        Returns
        -------
        FeatureMap
            The fitted feature map, which is this object if there is nothing to fit.
        """
        return self

    def summarize(self, values: Array) -> Array:
        """Reduce a block of a training column to the values that `fit` needs.

        The results of several blocks are concatenated and summarized again.

        Parameters
        ----------
        values : (M,) array
            Part of the column, without missing values.

        Returns
        -------
        (K,) array
            The values to keep. `FeatureMap` itself keeps all if `fit` is overridden, and otherwise none.
        """
        overrides_fit = type(self).fit is not FeatureMap.fit
        return values if overrides_fit else values[:0]

    def knows(self, values: Array) -> Array:
        """Which values can be encoded. For the others, the model imputes the mean of the features.

        Parameters
        ----------
        values : (M,) array
            Values of the column, with NaN for a missing value.

        Returns
        -------
        (M,) boolean array
            `FeatureMap` itself knows every value except NaN.
        """
        return np.logical_not(np.isnan(values))

    def roughness(self, order: int) -> Array:
        """The difference or derivative matrix of the `Roughness` penalty.

        Parameters
        ----------
        order : int
            The order of the differences or derivatives.

        Returns
        -------
        (K, S) array
            A matrix D for which ``norm(D @ c)`` measures the roughness of the function ``self(x) @ c``.

        Raises
        ------
        NotImplementedError
            Unless a subclass overrides this method.
        """
        raise NotImplementedError(
            f"The Roughness penalty needs a method roughness(order), which {type(self).__name__} lacks."
        )

    # The remaining methods are shortcuts for `ttalg.model.scoring`. They must agree with `__call__`, so a
    # subclass that overrides it or `knows` does not inherit the shortcuts of its parent.

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "__call__" in vars(cls) or "knows" in vars(cls):
            for name in {"_at", "_polynomials"} - vars(cls).keys():
                setattr(cls, name, getattr(FeatureMap, name))

    def _at(self, value: float) -> Array | None:
        """The (S,) features of one value, or None if the value is unknown."""
        values = np.array([value])
        return self(values)[0] if self.knows(values)[0] else None

    def _polynomials(self) -> Array | None:
        """For features that are polynomials on P pieces, their (P, D, S) coefficients. Otherwise None."""
        return None

    def _locate(self, values: Array) -> tuple[Array, Array]:
        """Each value's piece and local coordinate in `_polynomials`. Values that act as NaN get piece P."""
        raise NotImplementedError


class Basis(FeatureMap):
    """Basis functions on an interval. A subclass implements `evaluate`, and inherits the other methods.

    The interval is mapped linearly onto [-1, 1]. A value outside it is clipped to the nearest end, so the
    model is continuous at that end, and constant in this column beyond it.

    Parameters
    ----------
    size : int
        The number of basis functions.
    domain : (float, float), optional
        The interval. By default, `fit` takes the range of the training column.

    Raises
    ------
    ValueError
        If `size` is not a positive integer, or `domain` is not finite and in ascending order.

    Examples
    --------
    >>> class Bumps(ttalg.features.Basis):
    ...     def evaluate(self, t):
    ...         return np.exp(-((t[:, None] - np.linspace(-1, 1, self.size)) ** 2))
    >>> Bumps(3).fit([10, 14, 30])
    Bumps(size=3, domain=(10.0, 30.0))
    """

    size: int
    domain: tuple[float, float] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        check_integer("size", self.size)
        if self.domain is not None and not -np.inf < self.domain[0] <= self.domain[1] < np.inf:
            raise ValueError(f"domain must be finite and ordered as (low, high), not {self.domain}.")

    @abstractmethod
    def evaluate(self, t: Array) -> Array:
        """Evaluate the basis functions on the reference interval.

        Parameters
        ----------
        t : (M,) array
            Points in [-1, 1].

        Returns
        -------
        (M, size) array
        """

    def __call__(self, values: ArrayLike) -> Array:
        if self.domain is None:
            raise ValueError(f"{self} has no domain yet: give it one, or use the map that fit returns.")
        self._require_memory(np.size(values))
        low, high = self.domain
        # Halving before the sum avoids overflow.
        centre = low / 2 + high / 2
        radius = high / 2 - low / 2
        if radius == 0:
            radius = 1.0  # A constant column is mapped to 0.
        clipped = np.clip(np.asarray(values, dtype=float), low, high)
        return self.evaluate((clipped - centre) / radius)

    def fit(self, values: ArrayLike) -> Self:
        if self.domain is not None:
            return self
        column = np.asarray(values, dtype=float)
        return replace(self, domain=(float(column.min()), float(column.max())))

    def summarize(self, values: Array) -> Array:
        if len(values) == 0:
            return values
        return np.array([values.min(), values.max()])

    def mean(self) -> Array:
        """The mean of each basis function over the interval, by Gauss-Legendre quadrature.

        Returns
        -------
        (size,) array
        """
        self._require_memory()
        nodes, weights = scipy.special.roots_legendre(self._resolving_degree())
        return np.asarray(weights @ self.evaluate(nodes) / 2)  # The interval [-1, 1] has length 2.

    def roughness(self, order: int) -> Array:
        """A matrix D for which ``norm(D @ c)`` is the root mean square of a derivative over [-1, 1]."""
        check_roughness_order(order)
        degree = self._resolving_degree()
        self._require_memory(degree)
        # Interpolate each basis function by a Legendre series, and differentiate the series.
        nodes, weights = legendre.leggauss(degree + 1)
        series = legendre.legfit(nodes, self.evaluate(nodes), degree)
        is_rounding_error = np.abs(series) < _COEFFICIENT_TOLERANCE * np.abs(series).max(axis=0)
        series[is_rounding_error] = 0  # Differentiation would amplify these coefficients.
        derivatives = legendre.legval(nodes, legendre.legder(series, order))
        # Row i of D is the derivative at node i, times the root of that node's weight in a mean over [-1, 1].
        return np.asarray((derivatives * np.sqrt(weights / 2)).T)

    def _resolving_degree(self) -> int:
        """A polynomial degree that resolves a function with `size` half waves: two for each, and a margin."""
        return 2 * self.size + 24

    def _require_memory(self, n_rows: int = 0) -> None:
        description = f"{type(self).__name__} with {self.size:,} functions"
        require_feature_memory(description, int(self.size), int(n_rows))


def require_feature_memory(description: str, size: int, n_rows: int) -> None:
    """Raise a MemoryError unless the features and the Gram matrix of `size` basis functions fit in memory."""
    n_entries = size * n_rows + size * size
    n_bytes = _COPIES_IN_A_FIT * BYTES_PER_FLOAT * n_entries
    require_memory(n_bytes, description, "Give the column a smaller feature map, or drop it.")


def check_roughness_order(order: int) -> None:
    """Raise an error if `order` exceeds the limit on the number of derivatives."""
    DERIVATIVES.check(order, "This roughness takes")
