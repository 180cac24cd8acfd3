"""A summary of where the training rows lie, from which none of them can be read back.

The rows are clustered by farthest-first traversal (Gonzalez, Clustering to minimize the maximum intercluster
distance, 1985). Isolated outliers are left out, and small clusters are dissolved. Only the trimmed mean and
the radius of each cluster are kept, as in microaggregation (Domingo-Ferrer and Mateo-Sanz, Practical
data-oriented microaggregation for statistical disclosure control, 2002). Copies and near copies of a row
count once, and the means are rounded to a coarse lattice.
"""

import math

import numpy as np
from scipy import spatial, stats

from ttalg._util.types import Array
from ttalg.gp.subsamples import NARROW_COLUMNS
from ttalg.intervals.calibration_split import predict
from ttalg.losses import LINKS
from ttalg.model.intervals import Region
from ttalg.model.substitution import encode_rows, substitute_each
from ttalg.model.tt_model import TTModel

_MAX_CENTRES = 48  # With their radii, they take about half of the numbers that intervals may use.
_MIN_CLUSTER_SIZE = 5  # In distinct rows.
_TRIMMED = 1 / _MIN_CLUSTER_SIZE  # At each end, so that an outlier does not move even a small cluster.
_COVERED = 0.95  # The fraction of the distinct rows that the smallest radius would cover.
_OUTLIER_RATIO = 3  # A jump by this factor in the distances from the median sets outliers apart.
_PROBED_ROWS = 256  # Enough to tell the typical slope in each column.
# In typical distances between two rows along a column:
_RESOLUTION = 2**-12  # Rows that agree this closely are copies.
_SPACING = 2**-4  # Of the lattice of the centres.


def fit_region(model: TTModel, X: Array, budget: float) -> Region:
    """Balls that cover nearly all rows of `X`, described by about `budget` numbers at most."""
    columns, changes, steps = _influential_columns(model, X, int(min(NARROW_COLUMNS, math.sqrt(budget) / 2)))
    slopes = changes / steps
    if not len(columns):
        return Region(columns, slopes, np.zeros((1, 0)), 0.0)
    points = X[:, columns] * slopes
    points = np.where(np.isnan(points), np.nanmedian(points, axis=0), points)
    points, counts = np.unique(_rounded(points, _RESOLUTION * changes), axis=0, return_counts=True)

    width = len(columns)
    affordable = (budget - 2 * width) / (width + 1)  # After the columns and slopes, in centres with a radius.
    n_clusters = max(int(min(_MAX_CENTRES, len(points) / _MIN_CLUSTER_SIZE, affordable)), 1)
    is_recurring = counts >= _MIN_CLUSTER_SIZE
    kept = is_recurring | ~_is_isolated(points)
    points = points[kept]
    labels = _clusters(points, n_clusters)
    means = [stats.trim_mean(points[labels == label], _TRIMMED) for label in range(labels.max() + 1)]
    centres = _rounded(np.array(means), _SPACING * changes)
    radii = _radii(_distances(points, centres[labels]), labels, is_recurring[kept])
    return Region(columns, slopes, centres, radii)


def _influential_columns(model: TTModel, X: Array, most: int) -> tuple[Array, Array, Array]:
    """The numeric columns that move the prediction most, when one row takes a column's value from another.

    With them come the mean change of the prediction, and the mean step in the column.
    """
    first, second = X[np.random.default_rng(0).integers(len(X), size=(2, _PROBED_ROWS))]
    scores = substitute_each(model.weights.cores, encode_rows(model, first), encode_rows(model, second))
    moved = LINKS[model.link].inverse(scores + model.intercept) - predict(model, first)[:, None]
    changes = np.abs(moved).mean(axis=0)
    steps = np.nan_to_num(np.abs(first - second)).mean(axis=0)
    is_numeric = np.array([field.kind != "category" for field in model.columns.fields])
    changes = np.where(is_numeric & (steps > 0), changes, 0)
    columns = np.argsort(-changes, kind="stable")[: min(most, int(np.count_nonzero(changes)))]
    return columns, changes[columns], steps[columns]


def _rounded(points: Array, spacing: Array) -> Array:
    """The points with each column rounded to a multiple of its `spacing`."""
    return np.asarray(np.round(points / spacing) * spacing)


def _is_isolated(points: Array) -> Array:
    """Which points are far from the bulk, with too few others near them to make a cluster."""
    distances = _distances(points, np.median(points, axis=0))
    outer = np.sort(distances)[len(points) // 2 :]
    before_jumps = outer[:-1][outer[1:] > _OUTLIER_RATIO * outer[:-1]]
    bulk_radius = before_jumps.min(initial=np.inf)
    far = np.flatnonzero(distances > bulk_radius)
    is_isolated = np.zeros(len(points), bool)
    if len(far):
        neighbour_distances, _ = spatial.KDTree(points[far]).query(points[far], k=[_MIN_CLUSTER_SIZE])
        is_isolated[far] = neighbour_distances[:, 0] > distances[far] / 2
    return is_isolated


def _clusters(points: Array, most: int) -> Array:
    """A label for each point. No cluster is smaller than `_MIN_CLUSTER_SIZE`, unless it is the only one."""
    seeds, labels = _farthest_first(points, most)
    remaining = list(range(most))
    while len(remaining) > 1:
        sizes = np.bincount(labels, minlength=most)[remaining]
        if sizes.min() >= _MIN_CLUSTER_SIZE:
            break
        dissolved = remaining.pop(sizes.argmin())
        for row in np.flatnonzero(labels == dissolved):
            labels[row] = remaining[_distances(seeds[remaining], points[row]).argmin()]
    return np.unique(labels, return_inverse=True)[1]


def _farthest_first(points: Array, n_seeds: int) -> tuple[Array, Array]:
    """Seeds, each the point farthest from those before it, and the number of each point's nearest seed."""
    seeds = []
    labels = np.zeros(len(points), int)
    nearest = np.full(len(points), np.inf)
    for label in range(n_seeds):
        seeds.append(points[nearest.argmax()])
        distances = _distances(points, seeds[-1])
        labels[distances < nearest] = label
        nearest = np.minimum(nearest, distances)
    return np.array(seeds), labels


def _radii(distances: Array, labels: Array, is_recurring: Array) -> Array:
    """Each cluster's radius, from each point's distance to its centre.

    Balls are larger where rows are sparse, as in a long tail. A cluster's farthest point counts only if it
    recurs, so that one row cannot inflate a ball.
    """
    least = np.quantile(distances, _COVERED)
    radii = np.empty(labels.max() + 1)
    for label in range(len(radii)):
        own = labels == label
        counted = np.concatenate([np.sort(distances[own])[:-1], distances[own & is_recurring]])
        radii[label] = counted.max(initial=least)
    return radii


def _distances(points: Array, others: Array) -> Array:
    return np.asarray(np.hypot.reduce(points - others, axis=1, initial=0))
