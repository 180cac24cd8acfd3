"""The marginal likelihood for Gaussian noise, with each target's signal variance s profiled out.

With C the `Covariance`, and n the number of rows less one for a free mean, the negative log likelihood is::

    (log det C + n log s) / 2,        s = yᵀ C⁻¹ y / n

A free mean is treated as in restricted maximum likelihood. All targets share one Cholesky factor.
"""

from typing import NamedTuple

import numpy as np

from ttalg._util.types import Array
from ttalg.gp.likelihoods.batch import Batch, Covariance, Evidence
from ttalg.linalg import Cholesky

_TINY = float(np.finfo(float).tiny)


class GaussianLikelihood(NamedTuple):
    """A batch whose targets are standardized, and none of which is constant in it."""

    batch: Batch

    def evidence(self, covariance: Covariance) -> Evidence:
        """The likelihood of the batch under this covariance."""
        batch = self.batch
        n_rows, n_targets = batch.targets.shape
        product = batch.product(covariance)
        row_noise = covariance.noise / batch.precisions
        missing_noise = (batch.is_missing * covariance.missing_noise).T * row_noise
        noise = row_noise + missing_noise.sum(axis=0)

        matrix = product.astype(float)
        matrix.flat[:: n_rows + 1] += noise
        matrix[batch.pairs] += covariance.group_noise
        factor = Cholesky(matrix, overwrite=True)
        half_log_determinant = np.log(factor.lower.diagonal()).sum()
        inverse = factor.inverse()
        duals = factor.solve(batch.targets)

        mean_weights = np.zeros(n_rows)  # The rows' weights in the generalized least-squares mean.
        if batch.has_intercept:  # C⁻¹ is replaced by its limit as the variance of an added constant grows.
            dual_of_ones = factor.solve(np.ones(n_rows))
            mean_weights = dual_of_ones / dual_of_ones.sum()
            duals -= np.outer(dual_of_ones, mean_weights @ batch.targets)
            inverse -= np.outer(dual_of_ones, mean_weights)
            half_log_determinant += np.log(dual_of_ones.sum()) / 2

        degrees_of_freedom = n_rows - batch.has_intercept
        signals = np.maximum(np.sum(batch.targets * duals, axis=0) / degrees_of_freedom, _TINY)
        value = n_targets * half_log_determinant + degrees_of_freedom / 2 * np.log(signals).sum()
        squared_errors = (duals / inverse.diagonal()[:, None]) ** 2
        uncertainty = float(np.mean(1 / inverse.diagonal() - noise))
        # A row that is left out learns its group's noise from the other rows, unlike a row of a new group.
        has_partners = np.bincount(batch.pairs[0]) > 1
        squared_errors[has_partners] += signals * covariance.group_noise

        duals /= np.sqrt(signals)
        probe = duals @ batch.signs
        dual_matrix = inverse
        dual_matrix *= n_targets
        dual_matrix -= np.dot(duals, duals.T)
        traces, products = self._contract(covariance, product, noise, missing_noise, dual_matrix, probe)

        # The signal and the mean follow the hyperparameters, which removes the information along y and 1.
        probe_target = batch.targets @ (batch.signs / np.sqrt(signals))
        products -= np.outer(products @ probe / (n_targets * degrees_of_freedom), probe_target)
        products -= (products @ mean_weights)[:, None]
        root = factor.solve_lower(products.T) / np.sqrt(2)
        return Evidence(float(value), traces / 2, root, squared_errors, uncertainty)

    def _contract(
        self,
        covariance: Covariance,
        product: Array,
        noise: Array,
        missing_noise: Array,
        dual_matrix: Array,
        probe: Array,
    ) -> tuple[Array, Array]:
        """``tr(dual_matrix @ dC)`` and ``dC @ probe`` for all hyperparameters, in the order of `Evidence`."""
        diagonal = dual_matrix.diagonal()
        group_trace, group_product = self.batch.contract_groups(covariance, dual_matrix, probe)
        kernel_traces, kernel_products = self.batch.contract_kernels(covariance, product, dual_matrix, probe)
        traces = np.concatenate([[noise @ diagonal, group_trace], kernel_traces, missing_noise @ diagonal])
        products = np.vstack([noise * probe, group_product, kernel_products, missing_noise * probe])
        return traces, products
