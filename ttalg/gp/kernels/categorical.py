"""The kernel of a categorical column."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from ttalg._util.types import Array
from ttalg.gp.kernels import hyperparameters as hyper


class CategoricalFactor(NamedTuple):
    """A `CategoricalKernel` at given hyperparameters. It has the methods of a `NumericFactor`."""

    fraction: np.floating

    def matrix(self, differ: Array) -> Array:
        matrix: Array = differ * -self.fraction
        matrix += 1
        return matrix

    def contract(
        self, differ: Array, product: Array, dual_matrix: Array, probe: Array
    ) -> tuple[Array, Array]:
        change = product * differ  # Times -fraction, it is the derivative by the logit of the fraction.
        trace = -self.fraction * np.vdot(change, dual_matrix)
        return np.array([trace]), -self.fraction * np.dot(change, probe)[None]


class CategoricalKernel:
    """``1 - fraction * [x ≠ x']``: a constant plus a linear kernel of the indicators, with unit diagonal."""

    hyperparameters: tuple[hyper.Hyperparameter, ...] = (hyper.LINEAR,)

    @staticmethod
    def fraction(values: hyper.Values) -> float:
        """The fraction of the kernel's variance that tells the categories apart."""
        return float(special.expit(values[hyper.LINEAR]))

    def encode(self, column: Array) -> Array:
        """The (M, M) mask of the pairs of rows whose categories differ."""
        _, codes = np.unique(column, return_inverse=True)
        return np.asarray(codes[:, None] != codes)

    def factor(self, values: hyper.Values, dtype: type[np.floating] = np.float64) -> CategoricalFactor:
        """The kernel at these hyperparameters."""
        return CategoricalFactor(dtype(self.fraction(values)))

    def correlations(self, values: hyper.Values, column: Array) -> Callable[[int], Array]:
        """A function from a row's number to the correlations of all rows with that row."""
        fraction = self.fraction(values)
        return lambda row: 1 - fraction * (column != column[row])
