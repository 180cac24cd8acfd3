"""The sweep over the cores of a train. AMEn, DMRG and TDVP each supply its local update.

The iterate is kept in mixed-canonical form: all cores but the centre are orthonormal, so the problem reduces
to a small one for the centre. A sweep updates the centre, splits off an orthonormal core, and moves on::

    for each core k:
        local = update(k, local)         the small problem
        basis = split(k, local)          the new core k, which sets the rank
        remainder = basis^H local
        local = step_back(k, remainder) times the next core

Sweeps always run from left to right. After each one, the order of the modes is reversed.

Source: Holtz, Rohwedder and Schneider, "The alternating linear scheme for tensor optimization in the tensor
train format", SIAM J. Sci. Comput. 34 (2012).
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from ttalg._util.memory import require_memory
from ttalg._util.types import Array
from ttalg.equations.environments import (
    BOUNDARY,
    UNIT_CORE,
    Environment,
    as_matrix_cores,
    compress,
    extend,
    project,
)
from ttalg.equations.local_operator import LocalOperator
from ttalg.linalg import Scaled
from ttalg.train.cores import cast, mirror
from ttalg.train.matrix import TTMatrix
from ttalg.train.ops.orthogonal import drop_redundant_ranks, orthogonalize
from ttalg.train.scaling.balancing import absorb_exponent
from ttalg.train.tensor_train import TensorTrain

MATRIX = 0
"""The position of the matrix A among the terms of an equation."""

_QR_COPIES = 3
"""A QR factorization holds this many copies of its input in memory."""


class Sweeps(ABC):
    """One or several vectors that share all cores but the centre, with their environments.

    Parameters
    ----------
    terms : sequence of TTMatrix or TensorTrain
        The terms of the equation that need environments, beginning with the matrix A. A matrix stands for its
        product with the iterate.
    starts : sequence of TensorTrain
        The initial vectors.
    caps : sequence of N - 1 ints
        The maximum rank of each bond.

    Attributes
    ----------
    term_cores : list of N lists
        ``term_cores[k][t]`` is the scaled core k of term t, in the current order of the modes.
    cores : list of N arrays
        The shared orthonormal cores. Between sweeps, `centre` replaces the first.
    centre : (vectors, left rank, mode size, right rank) array
    exponent : int
        The vectors are ``2**exponent`` times what `centre` and `cores` represent.
    projected : list of N + 1 lists
        ``projected[k][t]`` is the environment of term t at the bond before core k, in the iterate's basis.
        It covers the cores to the left once the sweep has passed that bond, and until then those to the
        right.
    unprojected : list of N + 1 lists
        The same environments in a row basis that does not depend on the iterate, which shows the part of each
        term outside the iterate's basis. They are maintained only if `keeps_unprojected`.
    """

    width = 1
    """The number of cores that are updated together: 1 for a single-site method, 2 for a two-site one."""

    keeps_unprojected = False

    def __init__(
        self, terms: Sequence[TTMatrix | TensorTrain], starts: Sequence[TensorTrain], caps: Sequence[int]
    ) -> None:
        self.term_cores = [list(cores) for cores in zip(*map(as_matrix_cores, terms))]
        self._is_matrix = [isinstance(term, TTMatrix) for term in terms]
        self.caps = list(caps)
        self._is_mirrored = False

        # Make all cores left-orthogonal, and move the index that selects the vector into the centre.
        cores, self.exponent = orthogonalize(_block_train(starts).cores, -1)
        self.cores = list(cores[:-1])
        label_matrix = cores[-1][:, :, 0]
        self.centre = np.moveaxis(self.cores[-1] @ label_matrix, -1, 0)[..., None]

        self.projected = [[BOUNDARY] * len(terms)] * (len(self.cores) + 1)
        self.unprojected = self.projected.copy()
        for k in range(len(self.cores) - 1):
            self._advance_environments(k)
        self._reverse()

    @abstractmethod
    def update(self, k: int, local: Array) -> Array:
        """Solve the local problem. A row of `local` is one vector's `width` cores from k, merged and flat."""

    @abstractmethod
    def split(self, k: int, local: Array) -> Array:
        """The new core k, as orthonormal columns of shape (left rank * mode size, new rank)."""

    def step_back(self, k: int, remainder: Array) -> Array:
        """Update what remains of the vectors once core k is split off. Only time evolution changes it."""
        return remainder

    def sweep(self) -> None:
        """Update every core once. The last step updates the last core alone, and truncates nothing."""
        cores = self.cores
        last = len(cores) - 1
        local = self.centre
        for k in range(last):
            if self.width == 2:
                local = _contract_with_next(local, cores[k + 1])
            local = self.update(k, local.reshape(len(local), -1))

            basis = self.split(k, local)
            cores[k] = basis.reshape(-1, cores[k].shape[1], basis.shape[1])
            self._advance_environments(k)

            remainder = basis.conj().T @ local.reshape(len(local), len(basis), -1)
            local = self.step_back(k, remainder)
            if self.width == 1:
                local = _contract_with_next(local, cores[k + 1])
        local = self.update(last, local.reshape(len(local), -1))
        self.centre = local.reshape(len(local), -1, cores[last].shape[1], 1)
        self._reverse()

    def matrix_cores(self, k: int, width: int = 1) -> list[Scaled[Array]]:
        """`width` cores of A from k on, or fewer at the end of the train."""
        return [cores[MATRIX] for cores in self.term_cores[k : k + width]]

    def build_operator(self, k: int, width: int = 1) -> LocalOperator:
        """A, reduced to `width` cores from k on, or to fewer at the end of the train."""
        matrix_cores = self.matrix_cores(k, width)
        left = self.projected[k][MATRIX]
        right = self.projected[k + len(matrix_cores)][MATRIX]
        return LocalOperator(left, matrix_cores, right)

    def train(self, dtype: np.dtype[Any], index: int = 0) -> TensorTrain:
        """The vector with this `index`, in the original order of the modes. Call it between sweeps."""
        cores = [self.centre[index], *self.cores[1:]]
        centre_position = 0
        if self._is_mirrored:
            cores = mirror(cores)
            centre_position = -1
        return TensorTrain._adopt(absorb_exponent(cast(cores, dtype), self.exponent, center=centre_position))

    def _advance_environments(self, k: int) -> None:
        """Compute the environments after the left-orthogonal core k from those before it."""
        extended = self._extend(k, self.projected[k])
        self.projected[k + 1] = [project(environment, self.cores[k]) for environment in extended]
        if self.keeps_unprojected:
            self.unprojected[k + 1] = self._next_unprojected(k)

    def _next_unprojected(self, k: int) -> list[Environment]:
        """The unprojected environments after core k. They are exact, unless a subclass sketches them."""
        self._require_memory_for_exact(k)
        return compress(self._extend(k, self.unprojected[k]))

    def _extend(self, k: int, environments: Sequence[Environment]) -> list[Environment]:
        """The environment of each term, extended by core k."""
        return [
            extend(environment, term_core, self.cores[k] if is_matrix else UNIT_CORE)
            for environment, term_core, is_matrix in zip(environments, self.term_cores[k], self._is_matrix)
        ]

    def _require_memory_for_exact(self, k: int) -> None:
        """Raise unless memory holds the QR at core k, and its triangular factor once for every bond."""
        core = self.cores[k]
        columns = sum(environment.mantissa[0].size for environment in self.projected[k + 1])
        rows = len(self.unprojected[k][0].mantissa) * core.shape[1]
        entries = len(self.cores) * columns**2 + _QR_COPIES * rows * columns
        require_memory(entries * core.itemsize, "The exact residual", "Give a lower max_rank.")

    def _reverse(self) -> None:
        """Reverse the order of the modes, which takes the centre from the last core to the first."""
        self.term_cores = [
            [Scaled(core.swapaxes(0, 3), exponents.swapaxes(0, 3)) for core, exponents in cores]
            for cores in reversed(self.term_cores)
        ]
        self.cores = mirror(self.cores)
        self.centre = self.centre.swapaxes(1, 3)
        self.projected = self.projected[::-1]
        self.unprojected = self.unprojected[::-1]
        self.caps = self.caps[::-1]
        self._is_mirrored = not self._is_mirrored


def _block_train(vectors: Sequence[TensorTrain]) -> TensorTrain:
    """All vectors as one train, with an extra last mode whose index selects the vector."""
    label_cores = np.eye(len(vectors), dtype=vectors[0].dtype)[:, None, :, None]
    labelled = [TensorTrain._adopt([*vector.cores, label]) for vector, label in zip(vectors, label_cores)]
    block = labelled[0]
    for train in labelled[1:]:
        block = (block + train).round()
    return block


def _contract_with_next(local: Array, core: Array) -> Array:
    """Contract the last index of each vector in `local` with the next core."""
    rank = len(core)
    return np.asarray(local.reshape(len(local), -1, rank) @ core.reshape(rank, -1))


def trimmed(train: TensorTrain) -> TensorTrain:
    """The same tensor, without the ranks that truncation at neighbouring bonds has made redundant."""
    cores, exponent = drop_redundant_ranks(list(train.cores), 0)
    return TensorTrain._adopt(absorb_exponent(cores, exponent, center=0))
