"""The train that a fit starts from."""

import numpy as np

from ttalg._types import Array
from ttalg.regression.encoding import Column
from ttalg.regression.problem import Problem
from ttalg.train.ranks import feasible_ranks
from ttalg.train.tensor_train import TensorTrain

_NOISE = 0.1  # Beside the column's own effect, which is 1.


def near_identity(problem: Problem, rank: int, rng: np.random.Generator) -> TensorTrain:
    """A train whose cores, contracted with their features, are each close to the identity matrix.

    Interfaces then keep their size over any number of columns, where those of a random train spread over many
    decades. What sets a core apart from the identity lies mostly along the column's own effect on y, so the
    first sweep sees interfaces that have to do with the target.
    """
    bonds = (1, *feasible_ranks(problem.shape, rank), 1)
    cores = []
    for column, left, right in zip(problem.columns, bonds, bonds[1:]):
        constant, trend = (direction[:, None] for direction in _directions(column))
        noise = rng.standard_normal((left, len(constant), right)) / np.sqrt(np.trace(column.gram) or 1.0)
        noise -= constant * (column.mean @ noise)[:, None]
        change = rng.standard_normal((left, 1, right)) * trend + _NOISE * noise
        cores.append(
            np.eye(left, right)[:, None] * constant + change / np.sqrt(len(bonds) * max(left, right))
        )
    return TensorTrain(cores)


def _directions(column: Column) -> tuple[Array, Array]:
    """The coefficients of the function 1, and of the column's own effect on y, scaled to unit variance."""
    damped = column.gram + 1e-6 * (np.trace(column.gram) or 1.0) * np.eye(len(column.gram))
    constant, effect = np.linalg.solve(damped, np.column_stack([column.mean, column.target])).T
    trend = effect - constant * (column.mean @ effect)
    return constant, trend / (np.sqrt(trend @ damped @ trend) or 1.0)


def widened(train: TensorTrain, start: TensorTrain) -> TensorTrain:
    """`train` at the ranks of `start`, whose cores supply the added directions. Its value does not change."""
    cores = []
    for core, spare in zip(train.orthogonalize(0).cores, start.cores):
        wide = spare.copy()
        wide[: len(core)] = 0
        wide[: len(core), :, : core.shape[2]] = core
        cores.append(wide)
    return TensorTrain(cores)


def make_start(
    problem: Problem, rank: int, init: TensorTrain | None, rng: np.random.Generator
) -> TensorTrain:
    """A start near the identity, or else the user's train in the problem's units, with ranks up to `rank`."""
    if init is None:
        return near_identity(problem, rank, rng)
    if not isinstance(init, TensorTrain):
        raise TypeError(f"init must be a TensorTrain, such as model_.weights, not {type(init).__name__}.")
    if init.shape != problem.shape or init.dtype.kind != "f":
        raise ValueError(
            f"init must be real, with the features' shape {problem.shape}; it is {init.dtype}, {init.shape}."
        )
    train = TensorTrain([core.astype(float) for core in init.cores]) / problem.unit
    if any(have > cap for have, cap in zip(train.ranks, problem.ranks)):
        train = train.round(max_rank=problem.rank)
    return train if rank == 1 else widened(train, near_identity(problem, rank, rng))
