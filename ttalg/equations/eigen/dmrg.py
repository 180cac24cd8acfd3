"""The lowest eigenpairs of a Hermitian matrix by DMRG, the density matrix renormalization group.

DMRG minimizes the Rayleigh quotient ``x^H A x / x^H x`` over two cores at a time. Let the columns of P be the
orthonormal basis that all other cores span, so that ``x = P w``, where w is cores k and k + 1 merged. At each
bond, a sweep takes these steps:

1. Solve the eigenproblem ``(P^H A P) w = value * w``.
2. Split w by SVD into an orthonormal core U and a remainder, at the lowest rank that keeps the local residual
   within tolerance. This step adapts the ranks.
3. Optionally, enlarge U by the leading left singular vectors of ``(I - U U^H) A x`` (subspace expansion).

Step 3 is for a matrix that couples distant modes. Two cores do not see such a term unless the bases already
connect those modes, so a correlation lost in a truncation would never return. A randomized sketch of the
modes on the right keeps the step about as cheap as one local product, whatever the rank of A.

Several eigenvectors share all cores but the centre (the block TT format).

Sources: White, "Density matrix formulation for quantum renormalization groups", Phys. Rev. Lett. 69 (1992);
Dolgov, Khoromskij, Oseledets and Savostyanov, "Computation of extreme eigenvalues in higher dimensions using
block tensor train format", Comput. Phys. Commun. 185 (2014); Kressner, Steinlechner and Uschmajew, "Low-rank
tensor methods with subspace correction for symmetric eigenvalue problems", SIAM J. Sci. Comput. 36 (2014).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ttalg._util.types import Array
from ttalg.equations.bases import enlarged, new_directions, side_by_side
from ttalg.equations.eigen.local_solver import LocalEigenpairs, lowest_eigenpairs
from ttalg.equations.environments import BOUNDARY, Environment, compress, extend, sketch
from ttalg.equations.local_operator import LocalOperator
from ttalg.equations.operands import EPS
from ttalg.equations.sweeps import MATRIX, Sweeps
from ttalg.linalg import Scaled
from ttalg.train.matrix import TTMatrix
from ttalg.train.tensor_train import TensorTrain

NEARBY_LEVELS = 4
"""This many distinct eigenvalues above the wanted ones are tracked: more than a usual cluster has."""

NOISE_MARGIN = 100
"""A difference is significant if it exceeds the rounding error by this factor."""

_MIN_SKETCH_SIZE = 16
"""The fewest rows of a sketch. It has more if the rank may grow by more, up to twice its present value."""


class Eigenpair(NamedTuple):
    """An approximate eigenpair. Some eigenvalue lies within `residual` of `value`."""

    value: float
    residual: float
    vector: TensorTrain


class DmrgSweeps(Sweeps):
    """The local update of DMRG.

    Parameters
    ----------
    A : TTMatrix
        Hermitian.
    starts, caps
        As in `Sweeps`.
    n_wanted : int
        The number of eigenpairs.
    rng : numpy.random.Generator
        The source of the sketches, and of guesses where there are fewer starts than vectors.
    expands : bool
        Whether to use subspace expansion.

    Attributes
    ----------
    weights : array
        The importance of each vector. Entries beyond `n_wanted` add guard vectors, which follow the next
        higher eigenpairs.
    truncation_weights : (n_wanted,) array
        The importance of each vector in the choice of a truncated basis.
    solver_tolerance, truncation_tolerance : float
        The residual norm that each local solve may leave, and that each truncation may add.
    nearby_level : float
        The lowest upper bound so far on the eigenvalue `NEARBY_LEVELS` distinct levels above the wanted ones.
    values : array
        The Rayleigh quotients at the last step.
    rounding_error : float
        The rounding error of one step, from the largest term that the last sweep met.
    estimated_residual : float
        The residual norm as estimated from the steps of the last sweep, usually from below.
    cap_cost : float
        How much the truncations at a rank cap raised the eigenvalues in the last sweep.
    """

    width = 2

    def __init__(
        self,
        A: TTMatrix,
        starts: Sequence[TensorTrain],
        caps: Sequence[int],
        n_wanted: int,
        rng: np.random.Generator,
        expands: bool = False,
    ) -> None:
        # `Sweeps.__init__` builds the sketches with the environments, so it needs these attributes.
        self._rng = rng
        self.keeps_unprojected = expands
        super().__init__([A], starts, caps)
        self.exponent = 0  # Eigenvectors have norm 1, whatever the norms of the starts.
        self.n_wanted = n_wanted
        self.weights = np.ones(n_wanted)
        self.truncation_weights = np.ones(n_wanted)
        self.solver_tolerance = 0.0
        self.truncation_tolerance = 0.0
        self.nearby_level = math.inf

    def sweep(self) -> None:
        self.rounding_error = 0.0
        self.estimated_residual = 0.0
        self.cap_cost = 0.0
        self._capped_residual = 0.0  # The residual that the last truncation added, if a cap forced it.
        self._upper_spectra: list[Array] = []  # The Ritz values of each step, from the last wanted one on.
        super().sweep()
        self._update_nearby_level()

    def update(self, k: int, local: Array) -> Array:
        """Step 1: solve the eigenproblem for the cores from k on."""
        operator = self.build_operator(k, self.width)
        self._step_operator = operator  # `split` needs it too.
        # The local operator is A divided by this scale, and so are its eigenvalues and residuals.
        self._scale = max(float(Scaled(1.0, operator.exponent)), np.finfo(float).tiny)

        count = min(len(self.weights), operator.size)
        if len(local) < count:
            local = np.vstack([local, self._rng.standard_normal((count - len(local), operator.size))])
        # The solution need not be much more exact than the truncation at a cap will leave it.
        tolerance = max(self.solver_tolerance / 2, self._capped_residual / 4) / self._scale
        solution = self._solve(local, self.weights[:count], tolerance)
        self._solver_residual = solution.residual
        self._record_spectrum(solution.values, count)
        return solution.vectors

    def _solve(self, local: Array, weights: Array, tolerance: float) -> LocalEigenpairs:
        """The lowest eigenpairs of this step's operator, from the current vectors."""
        # The values of a sweep are those of its last step, which updates a single core.
        is_single_core = len(self._step_operator.shape) == 3
        return lowest_eigenpairs(self._step_operator, local, weights, tolerance, needs_values=is_single_core)

    def _record_spectrum(self, local_values: Array, count: int) -> None:
        """Update `values` and `rounding_error` from the local operator's Ritz values, and keep those."""
        local_rounding = EPS * max(1.0, -local_values[0], local_values[-1])
        self.values = local_values[:count] * self._scale
        self.rounding_error = max(self.rounding_error, local_rounding * self._scale)
        self._upper_spectra.append(local_values[self.n_wanted - 1 :] * self._scale)

    def _update_nearby_level(self) -> None:
        """Lower `nearby_level` to the best bound of the last sweep.

        A local operator may be nothing but rounding error, which only the other steps reveal. So levels are
        distinct if they differ by more than the rounding error of the whole sweep.
        """
        for spectrum in self._upper_spectra:
            is_new_level = np.diff(spectrum) > NOISE_MARGIN * self.rounding_error
            higher_levels = spectrum[1:][is_new_level]
            if len(higher_levels) >= NEARBY_LEVELS:
                self.nearby_level = min(self.nearby_level, higher_levels[NEARBY_LEVELS - 1])

    def split(self, k: int, local: Array) -> Array:
        """Step 2: split off core k by a truncated SVD. Then expand its basis."""
        scale = self._scale
        # The truncation need not be much more exact than the solution is, or than a cap just before it was.
        unavoidable = max(self._solver_residual / 10, self._capped_residual / (4 * scale))
        tolerance = max(self.truncation_tolerance / scale, unavoidable, EPS)
        shifts = self.values[:, None] / scale
        basis, discarded, added_residual = self._step_operator.truncate(
            local, tolerance, self.caps[k], shifts, self.truncation_weights[: len(local), None]
        )

        added_norm = float(np.linalg.norm(added_residual, axis=1).max())
        step_residual = scale * max(added_norm, self._solver_residual)
        self.estimated_residual = math.hypot(self.estimated_residual, step_residual)
        if basis.shape[1] == self.caps[k] and added_norm > tolerance:
            self._capped_residual = scale * added_norm
            # To discard d from an eigenvector raises its Rayleigh quotient by about d^H (A - value I) d.
            self.cap_cost += scale * abs(np.vdot(discarded, added_residual))
        else:
            self._capped_residual = 0.0
        return self._expand(k, basis, local - discarded)

    def _expand(self, k: int, basis: Array, vectors: Array) -> Array:
        """Step 3: enlarge `basis` until it misses no more of the residuals than a truncation may add."""
        if not self.keeps_unprojected or basis.shape[1] == len(basis):
            return basis
        available = min(self.caps[k], len(basis)) - basis.shape[1]
        threshold = max(self.truncation_tolerance, NOISE_MARGIN * self.rounding_error)
        # At the cap nothing is added, and the product serves only the estimate of the residual.
        negligible = threshold if available > 0 else max(threshold, self.estimated_residual)
        sketched = self._step_operator.with_right(self.unprojected[k + self.width][MATRIX])
        negligible = float(Scaled(negligible, -sketched.exponent))
        # The residual is A x - value x. The basis already contains x, so A x gives the same new directions.
        products = sketched.within(negligible, vectors)
        unfoldings = side_by_side(products.reshape(len(vectors), len(basis), -1))
        directions, mantissas = new_directions(basis, unfoldings, negligible / math.sqrt(len(basis)))
        singular_values = np.asarray(Scaled(mantissas, sketched.exponent).unscaled())

        tail_norms = np.hypot.accumulate(singular_values[::-1])[::-1]
        # Every bond sees much of the same missed residual, so the estimate takes the mean of the squares.
        missed_residual = tail_norms[0] / math.sqrt(len(self.cores))
        self.estimated_residual = math.hypot(self.estimated_residual, missed_residual)

        needed = int(np.count_nonzero(tail_norms > threshold))
        return enlarged(basis, directions[:, : min(needed, available)])

    def _next_unprojected(self, k: int) -> list[Environment]:
        rank = self.cores[k].shape[2]
        size = max(_MIN_SKETCH_SIZE, min(rank, self.caps[k] - rank))
        return sketch(self._extend(k, self.unprojected[k]), size, self._rng)

    def eigenpairs(self) -> list[Eigenpair]:
        """The current pairs, guard vectors included. With subspace expansion, the residuals are estimates."""
        if self.keeps_unprojected:
            residuals = np.full(len(self.values), self.estimated_residual)
        else:
            residuals = self.exact_residuals()
        residuals = np.maximum(residuals, NOISE_MARGIN * self.rounding_error)
        return [
            Eigenpair(value, residual, self.train(self.centre.dtype, index))
            for index, (value, residual) in enumerate(zip(self.values.tolist(), residuals.tolist()))
        ]

    def exact_residuals(self) -> Array:
        """The norm of ``A x - value x`` for each vector. Call it between sweeps."""
        # In the reverse order the shared cores come first, so one pass over them serves all vectors.
        self._reverse()
        matrix = self.matrix_cores(0, len(self.cores))
        shared_cores = self.cores[:-1]
        identity = [Scaled(np.eye(core.shape[1])[None, :, :, None]) for core in self.cores]
        last_cores = self.centre.reshape(len(self.centre), -1)
        self._reverse()

        # Express A x and x in one orthonormal basis, so that they can be subtracted entry by entry.
        matrix_environment = BOUNDARY
        identity_environment = BOUNDARY
        for k, core in enumerate(shared_cores):
            matrix_environment, identity_environment = compress(
                [extend(matrix_environment, matrix[k], core), extend(identity_environment, identity[k], core)]
            )
        local_matrix = LocalOperator(matrix_environment, matrix[-1:], BOUNDARY)
        local_identity = LocalOperator(identity_environment, identity[-1:], BOUNDARY)
        products = Scaled(local_matrix(last_cores), local_matrix.exponent)
        vectors = Scaled(local_identity(last_cores), local_identity.exponent)
        residuals = products - vectors * self.values[:, None]
        return np.asarray(Scaled(np.linalg.norm(residuals.mantissa, axis=1), residuals.exponent).unscaled())


def sorted_by_value(pairs: Sequence[Eigenpair]) -> list[Eigenpair]:
    """The pairs in ascending order of their values."""
    return sorted(pairs, key=lambda pair: pair.value)


def sum_of_values(pairs: Sequence[Eigenpair]) -> float:
    """The objective that block DMRG minimizes: the sum of the Rayleigh quotients."""
    return sum(pair.value for pair in pairs)


def agree_within_residuals(first: Sequence[Eigenpair], second: Sequence[Eigenpair]) -> bool:
    """Whether two ascending sequences may approximate the same eigenvalues, as far as the shorter goes."""
    return all(abs(a.value - b.value) <= a.residual + b.residual for a, b in zip(first, second))
