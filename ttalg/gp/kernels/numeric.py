"""The kernel of a numeric column, as a small table between its basis functions.

With B the (M, Q) values of the basis functions at M rows, the kernel between the rows is ``B @ table @ B.T``.
The hyperparameters affect only the table, whose size does not depend on the number of rows.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from ttalg._util.types import Array
from ttalg.gp.domains import Numbers
from ttalg.gp.grid import Grid
from ttalg.gp.kernels import hyperparameters as hyper
from ttalg.gp.kernels.components import COMPONENTS, NEGLIGIBLE


class NumericFactor(NamedTuple):
    """A `NumericKernel` at given hyperparameters: the (Q, Q) table, and its (H, Q, Q) derivatives by them."""

    table: Array
    derivatives: Array

    def matrix(self, basis: Array) -> Array:
        """The (M, M) kernel between the rows."""
        basis = basis.astype(self.table.dtype, copy=False)
        matrix: Array = np.dot(np.dot(basis, self.table), basis.T)
        if self.table.min() <= 0:
            matrix += NEGLIGIBLE  # `contract` divides by the matrix.
        return matrix

    def contract(self, basis: Array, product: Array, dual_matrix: Array, probe: Array) -> tuple[Array, Array]:
        """``tr(dual_matrix @ dK)`` and ``dK @ probe`` for the derivative dK by each hyperparameter.

        K is the `product` of all columns' kernels. The results have the shapes (H,) and (H, M).
        """
        basis = basis.astype(self.table.dtype, copy=False)
        others = self.matrix(basis)
        np.divide(product, others, out=others)  # The product of the other columns' kernels.
        by_basis = np.dot(others, probe[:, None] * basis)
        products = np.einsum("hmq,mq->hm", basis @ self.derivatives, by_basis)
        others *= dual_matrix
        by_table = np.dot(basis.T, np.dot(others, basis))
        traces = np.dot(self.derivatives.reshape(len(products), -1), by_table.ravel())
        return traces, products


class NumericKernel:
    """``1 + linear + rank-linear + smooth + rough + periodic``, divided by its mean diagonal.

    `ttalg.gp.kernels.components` defines the first four terms. A date has a periodic term for each of its
    cycles. A missing value has the column's mean effect, plus one of its own that grows with the smooth
    component's weight.
    """

    def __init__(self, domain: Numbers, grid: Grid) -> None:
        self.domain = domain
        self.grid = grid
        self._components = [component(grid) for component in COMPONENTS]
        self._periodic = [hyper.PERIODIC[cycle.name] for cycle in domain.cycles]
        on_grid = [each for component in self._components for each in component.hyperparameters]
        self.hyperparameters: tuple[hyper.Hyperparameter, ...] = (*on_grid, *self._periodic)
        self._weights = [index for index, each in enumerate(on_grid) if each.is_weight]

    def encode(self, column: Array) -> Array:
        """The (M, Q) values of the basis functions."""
        splines = self.grid.evaluate(np.eye(len(self.grid.points)), column)
        return np.hstack([splines, self.domain.extra_basis(column)])

    def factor(self, values: hyper.Values, dtype: type[np.floating] = np.float64) -> NumericFactor:
        """The kernel at these hyperparameters."""
        parts = []
        for component in self._components:
            parts += component(*(values[each] for each in component.hyperparameters))
        derivatives = np.array(parts)
        table = 1 + derivatives[self._weights].sum(axis=0)

        periodic_weights = [math.exp(values[each]) for each in self._periodic]
        mean = table.diagonal() @ self.grid.masses + sum(periodic_weights)
        mean_derivatives = np.append(derivatives.diagonal(0, 1, 2) @ self.grid.masses, periodic_weights)
        if self.domain.has_missing:
            table = self._with_mean_effect(table)
            derivatives = self._with_mean_effect(derivatives)
        if self._periodic:
            table, derivatives = self._with_cycles(table, derivatives, periodic_weights)

        # The quotient rule.
        table /= mean
        derivatives -= mean_derivatives[:, None, None] * table
        derivatives /= mean
        if self.domain.has_missing:
            missing = len(self.grid.points)
            variance = special.expit(values[hyper.SMOOTH])
            table[missing, missing] += variance
            derivatives[self.hyperparameters.index(hyper.SMOOTH), missing, missing] += variance * (
                1 - variance
            )
        derivatives[np.abs(derivatives) < NEGLIGIBLE] = 0
        return NumericFactor(table.astype(dtype, copy=False), derivatives.astype(dtype, copy=False))

    def correlations(self, values: hyper.Values, column: Array) -> Callable[[int], Array]:
        """A function from a row's number to the correlations of all rows with that row, without cycles."""
        points = self.grid.points
        distribution = self.grid.distribution
        nearest = np.searchsorted(
            points[1:] / 2 + points[:-1] / 2, distribution.scaled(distribution.clip(column))
        )
        nearest[np.isnan(column)] = len(points)
        table = self.factor(values).table
        deviations = np.sqrt(table.diagonal())
        correlations = table / np.outer(deviations, deviations)
        return lambda row: correlations[nearest[row], nearest]

    def _with_mean_effect(self, tables: Array) -> Array:
        """Tables with one more basis function, whose coefficient is the mean of the others."""
        extension = np.vstack([np.eye(len(self.grid.points)), self.grid.masses])
        return np.asarray(extension @ tables @ extension.T)

    def _with_cycles(self, table: Array, derivatives: Array, weights: list[float]) -> tuple[Array, Array]:
        """The table and its derivatives with a diagonal block for each cycle."""
        n_sinusoids = 2 * len(self.domain.frequencies)
        first = len(table)
        table = np.pad(table, (0, n_sinusoids))
        derivatives = np.pad(derivatives, [(0, len(weights)), (0, n_sinusoids), (0, n_sinusoids)])
        for derivative, cycle, weight in zip(derivatives[-len(weights) :], self.domain.cycles, weights):
            block = first + np.arange(len(cycle.variances))
            table[block, block] = weight * cycle.variances
            derivative[block, block] = weight * cycle.variances
            first += len(block)
        return table, derivatives
