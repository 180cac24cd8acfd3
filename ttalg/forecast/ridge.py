"""Ridge regression for the lag models, and a cheap test of whether a nonlinear model could do better."""

import numpy as np
from scipy.spatial import KDTree

from ttalg._util.types import Array
from ttalg.linalg import svd

_PENALTIES = np.logspace(-16, 4, 41)[:, None]  # For standardized columns, and for each row.
_ROUNDING = 1e-13  # A column that varies by less than this fraction of its size is constant.
_TINY = 1e-300

_MAX_SCREEN_ROWS = 1000
_N_NEIGHBOURS = 3
_MAX_PAIRED_COLUMNS = 7
_MAX_DEVIATION = 3  # In standard deviations. Polynomials are held constant beyond it.


def ridge(X: Array, y: Array) -> tuple[Array, float]:
    """The slopes and the intercept, with the penalty that has the greatest marginal likelihood."""
    n = len(y)
    data, means, units = _standardized(np.column_stack([X, y]))
    if np.isinf(units[-1]):
        return np.zeros(X.shape[1]), float(means[-1])
    left, singular_values, right = svd(data[:, :-1])
    projections = data[:, -1] @ left
    outside = data[:, -1] - left @ projections

    penalties = n * _PENALTIES
    unexplained = penalties / (singular_values**2 + penalties)
    misfits = outside @ outside + unexplained @ projections**2 + _TINY
    costs = (n - 1) * np.log(misfits) - np.log(unexplained).sum(axis=1)
    weights = projections * singular_values / (singular_values**2 + penalties[costs.argmin()])
    slopes = weights @ right * (units[-1] / units[:-1])
    return slopes, float(means[-1] - means[:-1] @ slopes)


def screening_errors(training: tuple[Array, Array], test: tuple[Array, Array], delays: Array) -> Array:
    """The test RMSE of a ridge regression, and that of the better of two cheap nonlinear models.

    One adds the squares and cubes of all columns, and the products of those with the shortest `delays`. It
    detects a smooth nonlinearity in noise. The other adds the mean residual of the nearest neighbours. It
    detects a deterministic map of any shape. `training` and `test` are pairs of columns and targets.
    """
    columns = np.vstack([training[0][-_MAX_SCREEN_ROWS:], test[0][-_MAX_SCREEN_ROWS:]])
    targets = np.concatenate([training[1][-_MAX_SCREEN_ROWS:], test[1][-_MAX_SCREEN_ROWS:]])
    n_training = min(len(training[1]), _MAX_SCREEN_ROWS)
    columns = _standardized(columns)[0]
    unit = np.abs(targets).max() or 1
    targets /= unit

    def residuals(X: Array) -> Array:
        slopes, intercept = ridge(X[:n_training], targets[:n_training])
        return np.asarray(targets - X @ slopes - intercept)

    known, linear_errors = np.split(residuals(columns), [n_training])
    polynomial_errors = residuals(_with_polynomials(columns, delays))[n_training:]
    _, neighbours = KDTree(columns[:n_training]).query(columns[n_training:], min(_N_NEIGHBOURS, n_training))
    neighbour_errors = linear_errors - known[neighbours].reshape(len(linear_errors), -1).mean(axis=1)
    best = min(np.linalg.norm(polynomial_errors), np.linalg.norm(neighbour_errors))
    return np.asarray(unit * np.array([np.linalg.norm(linear_errors), best]) / np.sqrt(len(linear_errors)))


def _with_polynomials(columns: Array, delays: Array) -> Array:
    clipped = columns.clip(-_MAX_DEVIATION, _MAX_DEVIATION)
    nearest = clipped[:, np.argsort(delays, kind="stable")[:_MAX_PAIRED_COLUMNS]]
    first, second = np.triu_indices(nearest.shape[1], 1)
    squares = clipped * clipped
    return np.hstack([columns, squares, squares * clipped, nearest[:, first] * nearest[:, second]])


def _standardized(data: Array) -> tuple[Array, Array, Array]:
    """The standardized columns, their means, and their standard deviations, with infinity for a constant."""
    peaks = np.maximum(np.abs(data).max(axis=0), _TINY)
    scaled = data / peaks  # So that no square overflows.
    means = scaled.sum(axis=0) / len(data)
    scaled -= means
    deviations = np.sqrt((scaled * scaled).sum(axis=0) / len(data))
    deviations[deviations <= _ROUNDING] = np.inf
    return scaled / deviations, means * peaks, deviations * peaks
