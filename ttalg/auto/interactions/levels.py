"""Feature maps for categories, at a cost in proportion to their number.

The kernel ``1 - fraction + fraction * [same category]`` has one function for each category. A
high-cardinality column keeps only the constant and a few orthonormal directions among the others. The penalty
on those is still that of the whole kernel, so an effect that rests on few rows is shrunk as it should be.
"""

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ttalg._util.memory import BYTES_PER_FLOAT, require_memory
from ttalg._util.types import Array
from ttalg.auto.maps import mixed
from ttalg.auto.trials import features_of, with_features
from ttalg.data.rows.chunk import Chunk
from ttalg.features import FeatureMap, LearnedCurve, LearnedLevels
from ttalg.gp.grid import FEW_VALUES
from ttalg.gp.hyperprior import ROUNDING_LEVEL
from ttalg.linalg import lstsq, qr, row_kron, svd
from ttalg.linalg.factorizations.systems import solve_each
from ttalg.model.interfaces import advance, encode, mirror_core
from ttalg.regression.columns import Column
from ttalg.regression.objective import Objective
from ttalg.regression.sweep.block import Reweighting
from ttalg.train.tensor_train import TensorTrain

TYPICAL_SIZE = 12
"""The functions that a column typically keeps, and so the directions of a high-cardinality one."""


class Levels(NamedTuple):
    """The ascending codes of a column's categories, and the fraction of its kernel that tells them apart.

    The rest of the kernel is constant. A numeric identifier has a `curve` instead, to which that part is
    added.
    """

    codes: Array
    fraction: float
    curve: LearnedCurve | None = None

    @property
    def has_high_cardinality(self) -> bool:
        """Whether the feature map has only a few directions, which `refit_levels` must fit."""
        return len(self.codes) > FEW_VALUES

    @property
    def n_shared(self) -> int:
        """The number of functions before the directions: the constant, or those of the curve."""
        return 1 if self.curve is None else len(self.curve.trend)

    def initial_map(self, rng: np.random.Generator) -> FeatureMap:
        """The feature map with all directions, or with random ones for a high cardinality."""
        count = len(self.codes)
        directions = (
            rng.standard_normal((count, TYPICAL_SIZE)) if self.has_high_cardinality else np.eye(count)
        )
        return self.feature_map(self.table(directions))

    def table(self, directions: Array) -> Array:
        """Each category's features apart from any curve. They span the columns of `directions`."""
        count = len(self.codes)
        if self.curve is not None:
            basis, _ = qr(directions)
            return np.hstack([np.zeros((count, self.n_shared)), np.sqrt(self.fraction) * basis])
        basis, _ = qr(np.column_stack([np.ones(count), directions]))
        functions = np.sqrt(self.fraction) * basis
        functions[:, 0] = np.sqrt(1 - self.fraction + self.fraction / count)
        return np.ascontiguousarray(functions)

    def feature_map(self, table: Array) -> FeatureMap:
        """The feature map with such a `table`."""
        levels = LearnedLevels(self.codes, table)
        if self.curve is None:
            return levels
        return replace(mixed(self.curve, np.eye(self.n_shared, table.shape[1])), levels=levels)

    def kernel_matrix(self, values: Array) -> Array:
        """The whole kernel between M values, with every direction."""
        shared: Array | float = 1 - self.fraction
        if self.curve is not None:
            features = encode(self.curve, values, fill=0.0)
            shared = features.T @ features
        return np.asarray(shared + self.fraction * (values[:, None] == values))


def refit_levels(
    objective: Objective, train: TensorTrain, column: int, levels: Levels
) -> tuple[Objective, TensorTrain]:
    """Better directions for a high-cardinality column, and the train that goes with them.

    With all else fixed, each category's effects are a small ridge regression on its own rows.
    """
    count = len(levels.codes)
    # Two sums of Gram matrices, and their copies.
    n_bytes = 2 * 2 * BYTES_PER_FLOAT * count * TYPICAL_SIZE**2
    require_memory(n_bytes, f"A column of {count:,} categories", "Merge the rare ones.")
    cores = list(train.orthogonalize(column).cores)
    left_rank, size, right_rank = cores[column].shape
    shared_slices, level_slices = np.split(
        cores[column].transpose(1, 0, 2).reshape(size, -1), [levels.n_shared]
    )
    old_directions = objective.columns[column].feature(levels.codes)[:, levels.n_shared :]

    # The categories' matrices in the core differ along these principal axes.
    _, triangle = qr(old_directions)
    _, _, axes = svd(triangle @ level_slices)
    axes = axes[:TYPICAL_SIZE]
    effects = old_directions @ (level_slices @ axes.T)

    reweighting = objective.reweighting(objective.adapted_loss(train))
    grams, correlations = objective.dataset.rows.sum(
        _normal_equations, reweighting, objective.columns, cores, column, levels.codes, axes
    )
    ridge = objective.alpha / levels.fraction
    # A category may have fewer rows than axes, and a ridge that is lost in the rounding of their sums.
    damping = ridge + ROUNDING_LEVEL * np.trace(grams, axis1=1, axis2=2)[:, None, None]
    effects += solve_each(grams + damping * np.eye(len(axes)), correlations - ridge * effects)

    table = levels.table(np.hstack([effects, old_directions])[:, :TYPICAL_SIZE])
    slices = lstsq(table, effects) @ axes
    slices[: levels.n_shared] += shared_slices
    cores[column] = slices.reshape(-1, left_rank, right_rank).transpose(1, 0, 2)
    features = features_of(objective)
    features[column] = levels.feature_map(table)
    return with_features(objective, features), TensorTrain(cores)


def _normal_equations(
    chunk: Chunk,
    reweighting: Reweighting,
    columns: list[Column],
    cores: list[Array],
    column: int,
    codes: Array,
    axes: Array,
) -> tuple[Array, Array]:
    """For each category, ``ZᵀW Z`` and ``ZᵀW residuals``. Z has its rows' derivatives along the axes."""

    def features(index: int) -> Array:
        return encode(columns[index].feature, chunk.column(index), columns[index].mean)

    ones = np.ones((1, len(chunk)))
    before = range(column)
    after = range(len(cores) - 1, column, -1)
    left = reduce(lambda side, n: advance(side, features(n), cores[n]), before, ones)
    right = reduce(lambda side, n: advance(side, features(n), mirror_core(cores[n])), after, ones)
    values = np.sum(advance(left, features(column), cores[column]) * right, axis=0)
    targets, factors = reweighting(chunk.y, values)
    weights = chunk.sqrt_weights() ** 2 * factors
    derivatives = np.array([np.sum((axis.reshape(len(left), -1) @ right) * left, axis=0) for axis in axes])

    (rows,) = np.nonzero(np.isin(chunk.column(column), codes))
    categories = np.searchsorted(codes, chunk.column(column)[rows])
    weighted_sum = sparse.csr_array((weights[rows], (categories, rows)), (len(codes), len(chunk)))
    grams = weighted_sum @ row_kron([derivatives, derivatives]).T
    correlations = weighted_sum @ (derivatives * (targets - values)).T
    return grams.reshape(-1, len(axes), len(axes)), correlations
