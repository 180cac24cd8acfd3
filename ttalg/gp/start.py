"""Where the optimization of the hyperparameters starts.

From too much detail, the likelihood's gradient leads back to a smooth fit, but it hardly leads the other way.
So each start has as much detail, and as little noise, as its rows can show.
"""

import math

import numpy as np
from scipy import special, stats

from ttalg._util.types import Array
from ttalg.gp.hyperprior import Hyperprior
from ttalg.gp.kernels import hyperparameters as hyper
from ttalg.gp.optimizer import Point

_ROWS_PER_COLUMN = 50  # A batch with this many can show full detail.
# The logarithm of the noise without any detail, and with full detail.
_LOG_NOISE = -3.0
_LOG_NOISE_WITH_DETAIL = -7.0
_LOG_GROUP_NOISE = -2.0  # High, so that what a group shares is not first taken for detail.
_DETAIL = {hyper.SMOOTH: 1, hyper.ROUGH: -2, hyper.SMOOTH_LENGTH: -1}
_ROUGH_FRACTION = 0.2  # The fraction of the noise that a stage on neighbourhoods first takes for detail.

_SCREENED_ROWS = 5000  # Enough to detect a pair that explains a percent of the variance.
_SCREENED_COLUMNS = 256  # At a time, since all pairs of a very wide table would not fit in memory.
# The largest of N² chi-squared statistics is about 4 log N. The threshold is this multiple of 1 + log N.
_THRESHOLD_FACTOR = 4


def initial_coordinates(prior: Hyperprior, X: Array, targets: Array, batch_size: int) -> Array:
    """The start for a batch of scattered rows. `targets` is (M, K), with a mean square of 1."""
    detail = min(1.0, batch_size / (_ROWS_PER_COLUMN * X.shape[1]))
    # Without an intercept, the kernel's constant carries the mean of y, and its other terms only the rest.
    log_deviation = math.log(np.var(targets, axis=0).sum() / np.mean(targets**2, axis=0).sum()) / 2
    log_noise = _LOG_NOISE + detail * (_LOG_NOISE_WITH_DETAIL - _LOG_NOISE)
    relevance = screen_columns(X[:_SCREENED_ROWS], targets[:_SCREENED_ROWS])
    coordinates = prior.coordinates(
        log_noise + log_deviation, _LOG_GROUP_NOISE + log_deviation, relevance + log_deviation
    )
    return prior.shifted(coordinates, {each: detail * shift for each, shift in _DETAIL.items()})


def with_rough_detail(prior: Hyperprior, point: Point) -> Array:
    """The start for neighbourhoods: an optimum on scattered rows, which cannot tell detail from noise."""
    values = point.hyperparameters
    log_weights = [kernel[hyper.ROUGH] for kernel in values.kernels if hyper.ROUGH in kernel]
    if not log_weights:
        return point.coordinates
    wanted = math.log(_ROUGH_FRACTION * (values.noise + values.group_noise))
    shift = max(wanted - special.logsumexp(log_weights), 0)
    return prior.shifted(point.coordinates, {hyper.ROUGH: shift})


def screen_columns(X: Array, targets: Array) -> Array:
    """An initial log relevance for the columns that clearly affect a target, alone or in a pair.

    Among hundreds of columns, the gradient would not lead to a pair that has no main effects. The test is a
    score test on products of ranks. The columns that pass share the weight of all.
    """
    n_rows, n_columns = X.shape
    is_missing = np.isnan(X)
    ranks = stats.rankdata(np.where(is_missing, np.inf, X), axis=0) / (np.sum(~is_missing, axis=0) + 1)
    centred = np.where(is_missing, 0, ranks - 1 / 2).astype(np.float32)
    partners = np.column_stack([np.ones(n_rows, np.float32), centred])  # The constant tests main effects.
    squared_partners = partners**2

    statistics = np.zeros(n_columns)
    for target in targets.T:
        target_ranks = (stats.rankdata(target) / (n_rows + 1) - 1 / 2).astype(np.float32)
        for first in range(0, n_columns, _SCREENED_COLUMNS):
            block = slice(first, first + _SCREENED_COLUMNS)
            products = centred[:, block].T * target_ranks
            variances = np.maximum(products**2 @ squared_partners, np.finfo(np.float32).tiny)
            largest = np.max((products @ partners) ** 2 / variances, axis=1)
            statistics[block] = np.maximum(statistics[block], largest)
    passes = statistics > _THRESHOLD_FACTOR * (1 + math.log(n_columns + 1))
    n_relevant = max(np.count_nonzero(passes), min(n_columns, 2) + 1)
    return np.where(passes, max(math.log(n_columns / n_relevant), 0), 0.0)
