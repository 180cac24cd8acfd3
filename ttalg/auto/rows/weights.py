"""How much each row tells, given its sample weight, its group and its missing values.

A sample weight says how much a row matters. It says that the row is precise only where the residuals show
it, as for an exposure or a frequency.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ttalg._util.types import Array
from ttalg.data.groups import renumbered
from ttalg.data.rows.chunk import Chunk

_EXPONENTS = np.array([0, 1 / 2, 1])  # Importance weights have the exponent 0, and precision weights 1.


def precision_exponent(weights: Array, squared_residuals: Array) -> float:
    """The p in [0, 1] for which the variances ``weights**-p`` give these residuals the highest likelihood."""
    log_weights = np.log(weights)
    log_weights -= log_weights.mean()  # The determinant of the covariance then does not depend on p.
    costs = [np.exp(exponent * log_weights) @ squared_residuals for exponent in _EXPONENTS]
    return float(_EXPONENTS[np.argmin(costs)])


def alpha_per_noise(weights: Array, precisions: Array) -> float:
    """The alpha for these `weights` that suits a ratio of noise to signal of 1, at `precisions` of mean 1.

    It is the variance of a weighted sum of the noise, divided by the sum of the weights.
    """
    scale = weights.max()  # The squares then cannot overflow.
    return float(scale * np.sum((weights / scale) ** 2 / precisions) / np.sum(weights / scale))


class RowNoise(NamedTuple):
    """The noise of a row, relative to that of a complete row without a group.

    The mean of a group's m rows has the noise of m independent rows with the variance ``own + m * shared``.
    The second term is lower for effects that show within the groups.

    Attributes
    ----------
    own, shared : array or float
        Those two terms, the second with its factor m. An array is indexed by the row's number.
    missing : (N,) array
        What a missing value in each column adds, as a multiple of `own`.
    """

    own: Array | float
    shared: Array | float
    missing: Array

    @property
    def has_groups(self) -> bool:
        return bool(np.any(self.own + self.shared != 1))

    def discount(self, chunk: Chunk) -> Chunk:
        """These rows with their weights divided by their noise."""
        rows = slice(chunk.start, chunk.start + len(chunk))
        own, shared = (
            each[rows] if isinstance(each, np.ndarray) else each for each in (self.own, self.shared)
        )
        noise = own * (1 + np.isnan(chunk.X) @ self.missing) + shared
        weights = chunk.sqrt_weights() ** 2
        return replace(chunk, weights=np.divide(weights, noise, out=np.zeros(len(chunk)), where=weights > 0))


def frequency_settings(rows: Chunk) -> Array | None:
    """For a table of frequencies of yes and no, a number for each row's setting. Otherwise None.

    Such a table has a weighted row for each outcome of a setting. Its rows are not single cases.
    """
    has_class_weights_only = rows.weights is None or len(np.unique(rows.weights)) <= 2
    if has_class_weights_only or not np.isin(rows.y, [0, 1]).all():
        return None
    settings = renumbered(np.column_stack([np.unique(column, return_inverse=True)[1] for column in rows.X.T]))
    totals = np.array([np.bincount(settings, rows.weights * (rows.y == label)) for label in (0, 1)])
    totals_with_both = totals[:, totals.all(axis=0)].sum(axis=1)
    return settings if (totals_with_both > totals.sum(axis=1) / 2).any() else None


def merged(rows: Chunk, settings: Array) -> Chunk:
    """One row for each setting, with the total weight and the mean target of its rows."""
    weights = rows.sqrt_weights() ** 2
    totals = np.bincount(settings, weights)
    _, first_rows = np.unique(settings, return_index=True)
    return Chunk(rows.X[first_rows], np.bincount(settings, weights * rows.y) / totals, totals)
