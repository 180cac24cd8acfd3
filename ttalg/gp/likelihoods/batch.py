"""A batch of rows with its kernel matrix, and the form in which every likelihood reports on it.

For a change dC of the covariance, every likelihood here changes its negative logarithm by ``tr(W dC) / 2``,
with a symmetric *dual matrix* W. For Gaussian noise and the *dual* ``a = C⁻¹ y``, it is ``C⁻¹ - a aᵀ``.

The Hessian is approximated by the average information ``(dC₁ a)ᵀ C⁻¹ (dC₂ a) / 2`` (Gilmour, Thompson and
Cullis, Biometrics 51, 1995). Several targets add their dual matrices. For the information, the sum of their
duals with random signs, the *probe*, takes the place of a. So one pass over the columns serves all targets.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import imul
from typing import NamedTuple

import numpy as np

from ttalg._util.threads import map_batches, map_each
from ttalg._util.types import Array
from ttalg.gp.kernels import Factor


class Covariance(NamedTuple):
    """The covariance of a target, divided by the variance of its signal::

        product of the factors + noise * (1 + missing-value noise) / precision + group_noise * [same group]

    Attributes
    ----------
    factors : sequence
        The kernel of each column.
    noise, group_noise : float
        The variance of a row's own noise, and of the noise that its group shares.
    missing_noise : array
        For each column that has missing values, what one adds to a row's relative noise.
    """

    factors: Sequence[Factor]
    noise: float
    group_noise: float
    missing_noise: Array


class Evidence(NamedTuple):
    """The negative log marginal likelihood of a batch.

    The P derivatives are by the logarithms of the noise and of the group noise, then by each kernel's
    hyperparameters, and then by the logarithm of each missing-value noise.

    Attributes
    ----------
    value : float
    gradient : (P,) array
    root : (R, P) array
        ``root.T @ root`` is the average information.
    squared_errors : (M, K) array
        The leave-one-out losses, relative to the mean loss of a constant.
    uncertainty : float
        The mean posterior variance of the signal at a row that is left out, relative to its prior variance.
    """

    value: float
    gradient: Array
    root: Array
    squared_errors: Array
    uncertainty: float


@dataclass(frozen=True)
class Batch:
    """Rows that are modelled jointly, and as independent of every other batch.

    Attributes
    ----------
    columns : sequence of arrays
        Each column, as its kernel encodes it.
    targets : (M, K) array
    precisions, groups : (M,) arrays
    is_missing : boolean array
        A row for each of the M rows, and a column for each column of the table that has missing values.
    has_intercept : bool
        Whether the batch's mean is a free parameter.
    """

    columns: Sequence[Array]
    targets: Array
    precisions: Array
    groups: Array
    is_missing: Array
    has_intercept: bool

    @cached_property
    def pairs(self) -> tuple[Array, ...]:
        """The indices of all pairs of rows in the same group, including each row with itself."""
        return np.nonzero(self.groups[:, None] == self.groups)

    @cached_property
    def signs(self) -> Array:
        """The (K,) signs of the targets in the probe. They are fixed, so that the optimizer sees no noise."""
        return np.asarray(np.random.default_rng(0).choice([-1.0, 1.0], self.targets.shape[1]))

    def product(self, covariance: Covariance) -> Array:
        """The (M, M) product of the columns' kernels."""
        return reduce(imul, map_batches(_product, list(zip(covariance.factors, self.columns))))

    def contract_kernels(
        self, covariance: Covariance, product: Array, dual_matrix: Array, probe: Array
    ) -> tuple[Array, Array]:
        """``tr(dual_matrix @ dK)`` and ``dK @ probe`` for each hyperparameter of the `product` K."""
        dual_matrix = dual_matrix.astype(product.dtype, copy=False)
        probe = probe.astype(product.dtype, copy=False)

        def contract(column: int) -> tuple[Array, Array]:
            return covariance.factors[column].contract(self.columns[column], product, dual_matrix, probe)

        traces, products = zip(*map_each(contract, range(len(self.columns))))
        return np.concatenate(traces, dtype=float), np.concatenate(products, dtype=float)

    def contract_groups(
        self, covariance: Covariance, dual_matrix: Array, probe: Array
    ) -> tuple[float, Array]:
        """The same for the logarithm of the group noise."""
        rows, partners = self.pairs
        trace = covariance.group_noise * dual_matrix[rows, partners].sum()
        return trace, covariance.group_noise * np.bincount(rows, probe[partners])


def _product(columns: Sequence[tuple[Factor, Array]]) -> Array:
    return reduce(imul, (factor.matrix(column) for factor, column in columns))
