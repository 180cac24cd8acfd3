"""What each direction of a fitted train contributes on the rows, and the train without the weakest ones.

The rows weigh a change of a core by the Kronecker product of three Gram matrices: of the left interface, of
the features and of the right interface. That is exact if the three are independent. In this metric, singular
values give the mean squared change of the predictions when a direction of a bond or of a mode is cut.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ttalg._util.types import Array
from ttalg.auto.trials import Trial
from ttalg.gp.hyperprior import ROUNDING_LEVEL
from ttalg.linalg import eigh, qr, svd
from ttalg.model.interfaces import mirror_core
from ttalg.regression.columns import Column
from ttalg.regression.objective import Objective
from ttalg.regression.sweep.block import Block
from ttalg.regression.sweep.side import Side
from ttalg.train.tensor_train import TensorTrain

# A direction that the rows hardly see still counts in the penalty. So each Gram matrix gets a floor: this
# times the root of alpha per row. The product of the floors on both sides of a cut is then half of that
# alpha.
_FLOOR_FACTOR = math.sqrt(1 / 2)


class Directions(NamedTuple):
    """The identity on an axis, as ``vectors @ duals``, in the order of descending singular `values`."""

    values: Array
    vectors: Array
    duals: Array

    def losses(self) -> Array:
        """Entry k is the mean squared change of the predictions from keeping k + 1 directions."""
        return np.append(np.cumsum(self.values[:0:-1] ** 2)[::-1], 0.0)

    def cut(self, size: int) -> tuple[Array, Array]:
        """An orthonormal basis of the leading directions, and the matrix that gives coordinates in it.

        Functions that are combined by orthonormal vectors keep their ridge penalty.
        """
        if size >= len(self.vectors):
            return np.eye(len(self.vectors)), np.eye(len(self.vectors))
        basis, triangle = qr(self.vectors[:, :size])
        return basis, triangle @ self.duals[:size]


class Spectra:
    """The directions of each bond and each mode of a train.

    Parameters
    ----------
    trial : Trial
    reserve : float
        The mean square of what a train of higher rank may yet fit. Each mode expects a draw from the prior.

    Attributes
    ----------
    bonds, modes : lists of Directions
    """

    def __init__(self, trial: Trial, reserve: float = 0.0) -> None:
        objective = replace(trial.objective)  # The copy's caches are freed with it.
        self._cores = trial.train.orthogonalize(0).cores
        self._floor = _FLOOR_FACTOR * math.sqrt(objective.alpha / objective.total_weight)
        self.bonds: list[Directions] = []
        self.modes: list[Directions] = []

        # The Gram matrices of the cores' coefficients on either side. The right one is the identity.
        left_penalty = np.ones((1, 1))
        previous_right = None
        for column, core, (left, right) in zip(
            objective.columns, self._cores, _interface_grams(objective, self._cores)
        ):
            if previous_right is not None:
                self.bonds.append(_directions(_root(left + self._floor * left_penalty), previous_right))
            previous_right = _root(right + self._floor * np.eye(len(right)))

            slices = core.transpose(1, 0, 2)
            on_rows = _root(left).T @ slices @ _root(right)
            in_penalty = _root(left_penalty).T @ slices
            self.modes.append(self._mode_directions(column, on_rows, in_penalty, reserve))
            stacked = in_penalty.reshape(-1, core.shape[-1])
            left_penalty = stacked.T @ stacked

    def cut(self, ranks: Sequence[int], coordinates: Sequence[Array]) -> TensorTrain:
        """The train at these ranks, with each mode multiplied by a matrix of `coordinates`."""
        cores = [matrix @ core for matrix, core in zip(coordinates, self._cores)]
        for index, (bond, rank) in enumerate(zip(self.bonds, ranks)):
            basis, projection = bond.cut(rank)
            cores[index] = cores[index] @ basis
            cores[index + 1] = np.tensordot(projection, cores[index + 1], 1)
        return TensorTrain(cores)

    def _mode_directions(
        self, column: Column, on_rows: Array, in_penalty: Array, reserve: float
    ) -> Directions:
        size = len(column.mean)
        parts = [on_rows.reshape(size, -1), math.sqrt(self._floor) * in_penalty.reshape(size, -1)]
        if reserve > 0:
            parts.append(math.sqrt(reserve) * np.eye(size))
        eigenvalues, eigenvectors = column.spectrum
        return _directions(eigenvectors * np.sqrt(eigenvalues.clip(0) + self._floor), np.hstack(parts))


def _interface_grams(objective: Objective, cores: Sequence[Array]) -> list[tuple[Array, Array]]:
    """For each core, the weighted mean Gram matrices of its left and its right interface."""
    lefts = list(accumulate(cores[:-1], Side.push, initial=Side(0, 1)))
    rights = list(accumulate(map(mirror_core, cores[:0:-1]), Side.push, initial=Side(len(cores), -1)))
    sums = objective.rows.sum(_block_grams, lefts, rights[::-1])
    return [(left / objective.total_weight, right / objective.total_weight) for left, right in sums]


def _block_grams(block: Block, lefts: list[Side], rights: list[Side]) -> tuple[tuple[Array, Array], ...]:
    return tuple(block.design_between(left, right).interface_grams() for left, right in zip(lefts, rights))


def _root(gram: Array) -> Array:
    """A matrix R with ``R @ R.T == gram``."""
    eigenvalues, eigenvectors = eigh(gram)
    return np.asarray(eigenvectors * np.sqrt(eigenvalues.clip(0)))


def _directions(first: Array, second: Array) -> Directions:
    """For an axis whose two sides have the Gram matrices ``first @ first.T`` and ``second @ second.T``."""
    u, values, vh = svd(first.T @ second)
    if values[0] == 0:
        return Directions(values[:1], np.eye(len(first), 1), np.eye(1, len(first)))
    kept = values > ROUNDING_LEVEL * values[0]
    return Directions(values[kept], second @ vh[kept].T, (first @ u[:, kept] / values[kept]).T)
