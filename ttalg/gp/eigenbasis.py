"""Feature maps from kernels: the leading eigenfunctions, each scaled by the root of its eigenvalue.

By Mercer's theorem, the inner product of such features is the kernel. M rows determine the fraction
``λ / (λ + noise / M)`` of a function with the eigenvalue λ, so functions with far smaller ones are left out.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import special

from ttalg._util.types import Array
from ttalg.features import LearnedCurve
from ttalg.gp.domains import Numbers
from ttalg.gp.hyperprior import MIN_NOISE
from ttalg.gp.kernels import NumericKernel
from ttalg.gp.kernels import hyperparameters as hyper
from ttalg.gp.subsamples import NARROW_COLUMNS
from ttalg.linalg import eigh

UNSEEN_MASS = 0.02
"""The fraction of new values that is expected anywhere in a column's range, also where training had none."""

NEGLIGIBLE_SIGNAL = 0.1
"""A function whose variance is below this multiple of the noise over the rows cannot be estimated."""

IDLE_FRACTION = 0.02
"""What is left out as doing nothing may raise the estimation error by about this fraction."""

# The budget of functions for all columns together has a part for the columns and one for the rows.
_FUNCTIONS_PER_COLUMN = 16
_ROWS_PER_FUNCTION = 25
_MAX_FUNCTIONS_FOR_ROWS = 100


class Spectrum(NamedTuple):
    """The eigendecomposition of a kernel.

    Attributes
    ----------
    eigenvalues : (Q,) array
        In descending order.
    functions : (Q, Q) array
        The coefficients of the scaled eigenfunctions.
    variance : float
        That of the kernel's non-constant part.
    """

    eigenvalues: Array
    functions: Array
    variance: float


def spectrum(domain: Numbers, values: hyper.Values) -> Spectrum:
    """The eigendecomposition of a column's kernel under the distribution of its values."""
    kernel = NumericKernel(domain, domain.grid)
    masses = kernel.grid.masses
    missing_fraction = kernel.domain.distribution.missing_fraction
    if missing_fraction > 0:
        masses = np.append((1 - missing_fraction) * masses, missing_fraction)
    masses = (masses + UNSEEN_MASS / len(masses)) / (1 + UNSEEN_MASS)
    n_pointwise = len(masses)
    masses = np.append(masses, np.ones(2 * len(domain.frequencies)))  # The sinusoids are orthonormal.

    roots = np.sqrt(masses)[:, None]
    eigenvalues, vectors = eigh(roots * kernel.factor(values).table * roots.T)
    functions = vectors * np.sqrt(eigenvalues.clip(0)) / roots
    # LAPACK's signs flip with rounding errors. An asymmetric test function fixes them.
    moments = (masses * np.exp(np.linspace(0, 2, len(masses)))) @ functions
    functions *= np.where(moments < 0, -1, 1)

    centred = functions.copy()
    centred[:n_pointwise] -= masses[:n_pointwise] @ functions[:n_pointwise]
    return Spectrum(eigenvalues[::-1], functions[:, ::-1], float(masses @ np.sum(centred**2, axis=1)))


def idle_columns(variances: Mapping[int, float], uncertainty: float) -> list[int]:
    """The columns with the least `variances`, which together are negligible beside the posterior variance.

    A column's variance is that of the non-constant part of its kernel.
    """
    ascending = sorted(variances, key=variances.__getitem__)
    totals = np.cumsum([variances[column] for column in ascending])
    return ascending[: np.count_nonzero(totals <= IDLE_FRACTION * uncertainty)]


def eigenbases(
    domains: Mapping[int, Numbers],
    spectra: Mapping[int, Spectrum],
    values: Mapping[int, hyper.Values],
    noise: float,
    n_rows: int,
) -> dict[int, LearnedCurve]:
    """The feature map of each column in `spectra`. `values` has the hyperparameters of all columns."""
    budget = _function_budget(n_rows, len(values))
    eigenvalues = np.concatenate([np.zeros(budget + 1), *(each.eigenvalues for each in spectra.values())])
    over_budget = np.sort(eigenvalues)[-budget - 1]
    threshold = max(NEGLIGIBLE_SIGNAL * noise / n_rows, NEGLIGIBLE_SIGNAL * MIN_NOISE, over_budget)

    maps = {}
    for n, (eigenvalues, functions, _) in spectra.items():
        size = max(np.count_nonzero(eigenvalues > threshold), 1)
        maps[n] = domains[n].feature_map(functions[:, :size], _straightness(values[n]))
    return maps


def _function_budget(n_rows: int, n_columns: int) -> int:
    """The most functions of all columns together. Each column of a wide table adds a constant and a line."""
    rich_columns = min(max(n_columns, NARROW_COLUMNS // 2), NARROW_COLUMNS)
    for_rows = min(n_rows // _ROWS_PER_FUNCTION, _MAX_FUNCTIONS_FOR_ROWS)
    return _FUNCTIONS_PER_COLUMN * rich_columns + 2 * n_columns + for_rows


def _straightness(values: hyper.Values) -> float:
    """The prior deviation of the linear component, over that of the other components."""
    others = [value for each, value in values.items() if each.is_weight and each != hyper.LINEAR]
    return math.exp((values[hyper.LINEAR] - special.logsumexp(others)) / 2)
