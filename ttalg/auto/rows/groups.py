"""The detection of rows that belong together: copies from a join or a bootstrap, or one subject's visits.

Such rows share their noise. Taken as independent, they would suggest fine detail without noise, and a
held-out row would be predicted from its copy.
"""

import numpy as np
from scipy import stats

from ttalg._util.types import Array
from ttalg.data.groups import renumbered
from ttalg.gp.grid import FEW_VALUES

# The fraction of the pairs of rows that tie in one column and must tie in another, if it is to count as
# determined by the first. The remaining pairs are different subjects that tie by chance.
_AGREEMENT = 0.8
_MAX_PAIRS = 500  # Enough to measure that fraction.
_MONOTONE = 0.99  # From this rank correlation on, one column is a transform of another, such as its square.


def find_groups(X: Array) -> Array:
    """The group number of each row of an (M, N) table.

    Rows belong together if they tie, in single precision, where chance would not explain it: in all columns,
    or in two high-cardinality columns that determine each other. Replicates on a small grid of settings tie
    by chance, and stay separate.
    """
    codes = np.column_stack([_codes(column) for column in X.T])
    groups = renumbered(codes)
    _, first_rows = np.unique(groups, return_index=True)
    tie_probability = np.prod([_tie_probability(column) for column in codes[first_rows].T])
    if len(first_rows) * tie_probability > 1 / 2:
        groups = np.arange(len(X))

    high_cardinality = codes[:, [_tie_probability(column) < 1 / FEW_VALUES for column in codes.T]]
    for key in high_cardinality.T:
        first, second = _tied_pairs(key)
        n_agreeing = np.sum(high_cardinality[first] == high_cardinality[second], axis=0)
        determined = high_cardinality[:, n_agreeing > _AGREEMENT * len(first)]
        if determined.shape[1] > 1 and np.abs(stats.spearmanr(determined).statistic).min() < _MONOTONE:
            groups = min(groups, renumbered(determined), key=np.max)
    return groups


def find_copies(groups: Array, targets: Array) -> Array:
    """A number for each row, shared by the rows of a group that only repeat the same (M, K) `targets`."""
    codes = renumbered(np.column_stack([_codes(target) for target in targets.T]))
    first, second = _tied_pairs(groups)
    is_discrete = _tie_probability(codes) > 1 / FEW_VALUES
    if is_discrete and np.sum(codes[first] == codes[second]) < _AGREEMENT * len(first):
        return np.arange(len(groups))  # Counts and classes repeat by chance.
    return renumbered(np.column_stack([groups, codes]))


def identifies_groups(column: Array, groups: Array) -> bool:
    """Whether a column of whole numbers has one value in each group, and hardly the same in any two."""
    n_groups = groups.max() + 1
    if n_groups == len(groups) or (np.nan_to_num(column) % 1).any():
        return False
    distinct, codes = np.unique(column, return_inverse=True)
    n_combinations = len(np.unique(codes * n_groups + groups))
    return bool(n_combinations == n_groups and len(distinct) >= _AGREEMENT * n_groups)


def intraclass_correlation(column: Array, groups: Array, is_category: bool) -> float:
    """One minus a column's variance within the groups over its whole variance, but at least 0.

    It is 1 if each group has one value. Numbers count by their ranks, and categories by their indicators.
    """
    codes = np.unique(column, return_inverse=True)[1]
    ranks = stats.rankdata(codes)

    def variance_within(labels: Array) -> float:
        sizes = np.bincount(labels)
        if is_category:
            cells = renumbered(np.column_stack([labels, codes]))
            squares = 1 - np.bincount(cells)[cells] / sizes[labels]
        else:
            squares = (ranks - (np.bincount(labels, ranks) / sizes)[labels]) ** 2
        return float(squares.sum() / max(len(labels) - len(sizes), 1))

    return max(1 - variance_within(groups) / variance_within(np.zeros_like(groups)), 0.0)


def _codes(values: Array) -> Array:
    """Integers in the order of the values, and equal for values that are equal in single precision."""
    mantissas, exponents = np.frexp(values)
    with np.errstate(over="ignore"):
        rounded = np.ldexp(mantissas.astype(np.float32).astype(float), exponents)
    return np.unique(rounded, return_inverse=True)[1]


def _tie_probability(codes: Array) -> float:
    """The probability that two random rows have the same code."""
    return float(np.sum((np.bincount(codes) / len(codes)) ** 2))


def _tied_pairs(codes: Array) -> tuple[Array, Array]:
    """The first and the second rows of some pairs that have the same code."""
    order = np.argsort(codes, kind="stable")
    (positions,) = np.nonzero(np.diff(codes[order]) == 0)
    positions = positions[:: len(positions) // _MAX_PAIRS + 1]
    return order[positions], order[positions + 1]
