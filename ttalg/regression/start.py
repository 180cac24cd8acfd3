"""The train that a fit starts from, in standard units.

A row's *interface* at a bond is the product of the cores on one side of it, each contracted with the row's
features. For a random train, interfaces spread over many orders of magnitude as the columns grow in number.
The cold start therefore makes each core, contracted with its features, close to the identity matrix::

    core_n · φ_n(x_n)  =  I + effect_n(x_n) * (ones on the subdiagonal) + noise

Here ``effect_n`` is the least-squares fit of the target by column n alone, scaled so that the variances of
all effects add up to 1. The entries of a right interface are then 1, the sum of the effects, the sum of their
pairwise products and so on, so the first sweep already spans an additive model. The noise breaks the
symmetry, and supplies directions where there are no effects. Under a penalty that favors some functions, the
cores are then smoothed (see `ttalg.regression.smoothing`).
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ttalg._util.types import Array
from ttalg.regression.columns import Column
from ttalg.regression.continuation import FIRST_RANK
from ttalg.regression.objective import Objective
from ttalg.regression.penalties import Ridge
from ttalg.regression.smoothing import smoothed
from ttalg.train.ranks import Ranks, feasible_ranks
from ttalg.train.tensor_train import TensorTrain

_BASIS_NOISE = 0.1  # The size of the noise along all centered basis functions, relative to the identity.
_EFFECT_NOISE = 0.3  # The size of the noise along a column's own effect.
_RIDGE = 1e-6  # Relative to the trace of a column's Gram matrix, which may be singular.


def make_start(
    objective: Objective, adapts_rank: bool, init: TensorTrain | None, rng: np.random.Generator
) -> TensorTrain:
    """The cold start, or else `init` rounded or padded to the objective's ranks.

    A solver that adapts ranks gets a cold start of rank 2, and its `init` is not padded.
    """
    if init is None:
        ranks = min(FIRST_RANK, objective.rank) if adapts_rank else objective.ranks
        return near_identity(objective, ranks, rng)
    if init.shape != objective.shape or init.dtype.kind != "f":
        raise ValueError(
            f"init must be real, with the features' shape {objective.shape}; it is {init.dtype}, "
            f"{init.shape}. To go on from a fit with other settings or rows, pass its model_, which brings "
            "its features."
        )
    if any(rank > bound for rank, bound in zip(init.ranks, objective.ranks)):
        init = init.round(max_rank=objective.ranks)
    if adapts_rank or init.ranks == objective.ranks:
        return init
    return pad_ranks(init, near_identity(objective, objective.ranks, rng))


def near_identity(objective: Objective, ranks: Ranks, rng: np.random.Generator) -> TensorTrain:
    """The cold start of the module's docstring, at these ranks."""
    bonds = (1, *feasible_ranks(objective.shape, ranks), 1)
    fits = [_fit_column(column) for column in objective.columns]
    effect_sizes = np.array([fit.effect_size for fit in fits])
    relative_sizes = _normalized(effect_sizes)
    cores = []
    for column, fit, size, (left, right) in zip(objective.columns, fits, relative_sizes, pairwise(bonds)):
        constant = fit.constant[:, None]
        effect = fit.effect[:, None]
        basis_noise = rng.standard_normal((left, len(constant), right)) / np.sqrt(_gram_trace(column))
        basis_noise -= constant * (column.mean @ basis_noise)[:, None]  # Its functions get the mean 0.
        noise = _BASIS_NOISE * basis_noise + _EFFECT_NOISE * rng.standard_normal((left, 1, right)) * effect
        diagonal = np.eye(left, right)[:, None] * constant
        subdiagonal = np.eye(left, right, k=-1)[:, None] * effect * size
        # The divisor keeps the noise in the product of all cores from growing with their number or rank.
        cores.append(diagonal + subdiagonal + noise / np.sqrt(len(bonds) * max(left, right)))
    if objective.alpha > 0 and type(objective.penalty) is not Ridge:
        constants = [fit.constant for fit in fits]
        grams = [_regularized_gram(column) for column in objective.columns]
        cores = smoothed(objective.least_squares(), cores, constants, grams)
    return TensorTrain(cores)


def prior_draw(objective: Objective, rng: np.random.Generator) -> TensorTrain:
    """A start for learned feature maps: the identity, plus noise in proportion to each function's deviation.

    `near_identity` gives each column's noise the same variance, which takes huge coefficients in a column
    that the learned kernel treats as irrelevant.
    """
    columns = objective.columns
    deviations = [np.sqrt((column.gram.diagonal() - column.mean**2).clip(0)) for column in columns]
    total_deviation = math.hypot(*np.concatenate(deviations))
    if total_deviation == 0:
        total_deviation = 1.0
    cores = []
    for column, deviation, (left, right) in zip(columns, deviations, pairwise((1, *objective.ranks, 1))):
        diagonal = np.eye(left, right)[:, None] * _normalized(column.mean)[:, None]
        noise = rng.standard_normal((left, len(deviation), right)) * deviation[:, None]
        # Over all columns and functions together, the noise is half the size of the identity.
        cores.append(diagonal + noise / (2 * total_deviation * max(left, right) ** 0.5))
    return TensorTrain(cores)


def pad_ranks(train: TensorTrain, filler: TensorTrain) -> TensorTrain:
    """The same tensor as `train` at the higher ranks of `filler`, whose cores supply the added directions."""
    if train.ranks == filler.ranks:
        return train
    cores = []
    for core, filler_core in zip(train.orthogonalize(0).cores, filler.cores):
        left, _, right = core.shape
        padded = filler_core.copy()
        padded[:left] = 0  # No path leads from the old directions to the added ones, so they add nothing yet.
        padded[:left, :, :right] = core
        cores.append(padded)
    return TensorTrain(cores)


class _ColumnFit(NamedTuple):
    """Least-squares fits by the basis functions of one column.

    Attributes
    ----------
    constant : (S,) array
        The coefficients of the function 1.
    effect : (S,) array
        The coefficients of the centered target, scaled so that their function has the variance 1.
    effect_size : float
        The standard deviation of that function before the scaling.
    """

    constant: Array
    effect: Array
    effect_size: float


def _fit_column(column: Column) -> _ColumnFit:
    ridge = _RIDGE * _gram_trace(column)
    eigenvalues, eigenvectors = column.spectrum

    def solve(moments: Array) -> Array:
        return np.asarray(eigenvectors @ (moments @ eigenvectors / (eigenvalues + ridge)))

    constant = solve(column.mean)
    target_mean = constant @ column.target
    centered_target = column.target - column.mean * target_mean
    effect = solve(centered_target)
    effect_size = math.sqrt(max(effect @ centered_target, 0))
    return _ColumnFit(constant, effect / effect_size if effect_size else effect, effect_size)


def _regularized_gram(column: Column) -> Array:
    return np.asarray(column.gram + _RIDGE * _gram_trace(column) * np.eye(len(column.gram)))


def _gram_trace(column: Column) -> float:
    """The mean squared norm of the column's features, or 1 if they are all zero."""
    trace = float(np.trace(column.gram))
    return trace if trace else 1.0


def _normalized(vector: Array) -> Array:
    """The vector divided by its norm, unless it is zero."""
    norm = np.linalg.norm(vector)
    return vector / norm if norm else vector
