"""Time steps for ``x' = A x`` by two-site TDVP, the time-dependent variational principle.

TDVP solves the equation projected onto the trains near x. The projector is a sum of local terms, and a sweep
follows each in turn (projector splitting). Let ``A_{k,k+1}`` and ``A_{k+1}`` be A reduced to those cores. For
a step of length h, a sweep takes these steps at each bond:

1. Evolve the merged cores k and k + 1 forward: ``w = exp(h A_{k,k+1}) w``.
2. Split w by a truncated SVD into an orthonormal core U and a remainder c.
3. Evolve the remainder backward, ``c = exp(-h A_{k+1}) c``, since the next pair covers that time again.

Step 2 differs from plain TDVP in two ways:

- The projection misses terms between distant modes, unless the ranks of x already connect them. So the SVD
  also includes the part of ``h A x`` that lies outside the basis on the right.
- The splitting is nearly exact while the bases have directions of small weight, into which x can move. A
  train of exactly low rank, such as one particle on a chain, has none. Its bases get one extra direction.

The time error is estimated by step doubling: two sweeps of half the length, against one of the whole.

Sources: Lubich, Oseledets and Vandereycken, "Time integration of tensor trains", SIAM J. Numer. Anal. 53
(2015); Haegeman, Lubich, Oseledets, Vandereycken and Verstraete, "Unifying time evolution and optimization
with matrix product states", Phys. Rev. B 94 (2016); for enlarging the bases, Yang and White, "Time-dependent
variational principle with ancillary Krylov subspace", Phys. Rev. B 102 (2020).
"""

import copy
import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from ttalg._util.types import Array
from ttalg.equations.bases import enlarged, new_directions
from ttalg.equations.evolution.arnoldi import arnoldi_expm_multiply
from ttalg.equations.evolution.cost_model import WorkMeter, krylov_work, sweep_work
from ttalg.equations.evolution.interface import StepResult, StepTooLongError
from ttalg.equations.local_operator import LocalOperator
from ttalg.equations.operands import EPS, relative_distance
from ttalg.equations.sweeps import MATRIX, Sweeps
from ttalg.linalg import Scaled, svd, tail_errors, triangular_factor, truncation_rank
from ttalg.train.matrix import TTMatrix
from ttalg.train.tensor_train import TensorTrain

SWEEPS_PER_STEP = 3
"""Two half steps, and the whole step that checks them."""

_SMALL_WEIGHT = 100
"""A direction has small weight if its singular value is within this factor of the truncation tolerance."""

_MAX_EXPONENT_DIFFERENCE = 50
"""A step is far too long if the norms of its two results are more than this many powers of two apart."""


class TdvpSweeps(Sweeps):
    """The local update of TDVP, and a `Stepper`. The terms of the sweeps are A x and x."""

    width = 2
    keeps_unprojected = True

    def __init__(self, A: TTMatrix, x: TensorTrain, caps: Sequence[int], meter: WorkMeter) -> None:
        super().__init__([A, TTMatrix.identity(x.shape)], [x], caps)
        self._A = A
        self._meter = meter
        self._begin_sweep(length=0.0, truncation_rtol=0.0)

    def _begin_sweep(self, length: float, truncation_rtol: float) -> None:
        """Set the time and the tolerance of the next sweep, and reset the errors that it accumulates."""
        self._length = length
        # The errors at the N bonds add up like a random walk.
        self._bond_tolerance = truncation_rtol / math.sqrt(len(self.cores))
        self._truncation_error = 0.0
        self._rounding_error = 0.0  # The largest of any local exponential.
        self._is_capped = False

    def update(self, k: int, local: Array) -> Array:
        """Step 1: evolve cores k and k + 1 forward."""
        if k > 0 and k == len(self.cores) - 1:
            return local  # The last pair has already taken the last core to the end of the interval.
        return self._evolve(self.build_operator(k, width=2), local, self._length)

    def split(self, k: int, local: Array) -> Array:
        """Step 2: a basis for the merged cores, and for the change that the projection has missed."""
        rows = len(self.projected[k][MATRIX].mantissa) * self.cores[k].shape[1]
        inside, outside = self._split_increment(k, local)
        unfolding = np.hstack([local.reshape(rows, -1), outside.reshape(rows, -1)])
        # The triangular factor of this wide matrix has the same left singular vectors, and is cheaper.
        u, singular_values, _ = svd(triangular_factor(unfolding.T).T)

        norm = float(np.linalg.norm(singular_values))
        tolerance = max(self._bond_tolerance, self._rounding_error)
        needed_rank = truncation_rank(singular_values, tolerance / norm)
        rank = min(needed_rank, self.caps[k])
        discarded_norm = norm * tail_errors(singular_values)[rank]
        self._truncation_error = math.hypot(self._truncation_error, discarded_norm)
        if rank < needed_rank:
            self._is_capped = True

        basis = u[:, :rank]
        is_full = rank == min(self.caps[k], rows)
        has_small_weight = singular_values[rank - 1] < _SMALL_WEIGHT * tolerance
        if is_full or has_small_weight:
            return basis
        directions, weights = new_directions(basis, inside)
        return enlarged(basis, directions[:, :1]) if weights[0] > tolerance else basis

    def step_back(self, k: int, remainder: Array) -> Array:
        """Step 3: evolve core k + 1 backward, unless it is the last core."""
        if k + 1 == len(self.cores) - 1:
            return remainder
        return self._evolve(self.build_operator(k + 1), remainder, -self._length)

    def _split_increment(self, k: int, local: Array) -> tuple[Array, Array]:
        """``h A x`` in two parts: its coordinates in x's basis after core k + 1, and the part outside."""
        product_environment, x_environment = self.unprojected[k + 2]
        operator = LocalOperator(self.projected[k][MATRIX], self.matrix_cores(k, 2), product_environment)
        right_basis = x_environment.unscaled()[:, 0]
        scaled_length = float(Scaled(self._length, operator.exponent))
        increment = operator(local).reshape(-1, len(right_basis)) * scaled_length
        inside = increment @ right_basis.conj()
        increment -= inside @ right_basis.T
        return inside, increment

    def _evolve(self, operator: LocalOperator, local: Array, length: float) -> Array:
        """``exp(length * A) local``, scaled to a norm from 1 to 2. The power of two goes to `exponent`."""
        scaled_length = float(Scaled(length, operator.exponent))
        self._rounding_error = max(self._rounding_error, 4 * EPS * max(1, abs(scaled_length)))
        # The exponential need not be much more exact than the truncations, which a cap may make coarse. Its
        # error has the same sign at every bond, so its tolerance may go below the machine epsilon.
        truncation_per_bond = self._truncation_error / math.sqrt(len(self.cores))
        rtol = max(self._bond_tolerance, truncation_per_bond, EPS) / 10
        iteration_work = krylov_work(self._A, operator.shape)
        vector, exponent = arnoldi_expm_multiply(
            operator, local.ravel(), scaled_length, rtol, lambda: self._meter.add(iteration_work)
        )
        norm_exponent = math.floor(math.log2(np.linalg.norm(vector)))
        self.exponent += exponent + norm_exponent
        return np.reshape(vector * 2.0**-norm_exponent, local.shape)

    def attempt(self, length: float, truncation_rtol: float, time_rtol: float) -> StepResult:
        """Two sweeps of half the length, in opposite directions, checked against one of the whole length.

        `time_rtol` is unused: only a shorter step reduces the time error of this method.
        """
        sweep_rtol = truncation_rtol / 4  # The two half steps together may use half of the tolerance.
        midpoint = self._after_sweep(length / 2, sweep_rtol)
        fine = midpoint._after_sweep(length / 2, sweep_rtol)
        coarse = self._after_sweep(length, sweep_rtol, will_continue=False)

        exponent = fine.exponent
        fine.exponent = 0
        coarse.exponent -= exponent
        if abs(coarse.exponent) > _MAX_EXPONENT_DIFFERENCE:
            raise StepTooLongError
        fine_train = fine.train(self.centre.dtype)
        coarse_train = coarse.train(self.centre.dtype)
        self._meter.add(SWEEPS_PER_STEP * sweep_work(self._A, fine_train))

        # Halving a first-order step halves its error, and the opposite direction cancels most of the rest.
        time_error = relative_distance(coarse_train, fine_train) / 3
        # The rounding errors of the local exponentials in each sweep add up like a random walk.
        rounding_error = math.sqrt(len(self.cores)) * (midpoint._rounding_error + fine._rounding_error)
        return StepResult(
            stepper=fine,
            train=fine_train,
            exponent=exponent,
            time_error=time_error,
            truncation_error=midpoint._truncation_error + fine._truncation_error + rounding_error,
            is_capped=midpoint._is_capped or fine._is_capped,
            ranks=fine_train.ranks,
        )

    def _after_sweep(self, length: float, truncation_rtol: float, will_continue: bool = True) -> Self:
        """A copy that is one sweep further. Only a copy that `will_continue` needs new exact environments."""
        successor = copy.copy(self)
        # A sweep replaces the items of these lists, and never changes an array in place.
        successor.cores = list(self.cores)
        successor.projected = list(self.projected)
        successor.unprojected = list(self.unprojected)
        successor.keeps_unprojected = will_continue
        successor._begin_sweep(length, truncation_rtol)
        successor.sweep()
        return successor
