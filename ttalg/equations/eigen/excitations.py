"""A search among the excitations of the best vectors, for a lower eigenvalue in another invariant subspace.

If A conserves a quantity, such as a particle number, it has an invariant subspace (a sector) for each value.
The lowest vector of a sector has no residual, so expansion by the residual never leaves that sector. A lower
sector may differ by one particle that distant modes share. These sweeps reach it in four ways:

- Each basis is enlarged by the left factor of every coupling that crosses the bond, applied to the vectors,
  even where the right factor annihilates them.
- While ranks are low, each basis also holds single-site excitations: the vectors, with a random matrix
  applied to one of the modes that the sweep has passed, as far back as the couplings reach.
- Each local problem gets one more guess, which is excited on the current mode, alone and together with an
  earlier mode. That guess has components in other sectors.
- The lowest excitations are carried as guard vectors, and refined until they can no longer overtake.

The random guesses would fill a degenerate eigenspace with vectors of ever higher rank. A proximal term
prevents that (see `proximal`).

At high ranks the search costs many times as much as the main sweeps. So it is first run at a fraction of
max_rank. If it reaches that cap and does not settle soon, it is repeated at max_rank. If it does settle, its
result is provisional, and `eigsh` repeats it at max_rank only before it claims convergence.

Sources: White, "Density matrix renormalization group algorithms with a single center site", Phys. Rev. B 72
(2005); Hubig, McCulloch, Schollwoeck and Wolf, "Strictly single-site DMRG algorithm with subspace expansion",
Phys. Rev. B 91 (2015).
"""

import math
import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ttalg._util.types import Array
from ttalg.equations.bases import enlarged, left_singular_pairs, new_directions, side_by_side
from ttalg.equations.convergence import Shortfall
from ttalg.equations.eigen.dmrg import (
    NOISE_MARGIN,
    DmrgSweeps,
    Eigenpair,
    agree_within_residuals,
    sum_of_values,
)
from ttalg.equations.eigen.energy_scale import SpectralMoments
from ttalg.equations.eigen.local_solver import LocalEigenpairs, lowest_eigenpairs
from ttalg.equations.eigen.locality import coupling_range
from ttalg.equations.eigen.multistart import SearchResult
from ttalg.equations.eigen.proximal import ProximalOperator
from ttalg.equations.environments import extend
from ttalg.equations.operands import EPS
from ttalg.equations.sweeps import MATRIX
from ttalg.linalg import svd, truncation_rank
from ttalg.train.matrix import TTMatrix
from ttalg.train.ranks import Ranks

_N_GUARDS = 3
"""The number of excitations that are carried as guard vectors."""

_DISCARDED_NORMS = (3e-2, 3e-2, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 1e-5, 1e-6, 1e-6)
"""For each sweep, the norm that a truncation may discard from a unit vector."""

_MIN_SWEEPS = 3
"""The order of the values counts as settled only after this many sweeps."""

_MIN_PROVISIONAL_SWEEPS = 2
"""The same for a search whose result is provisional anyway."""

_PROVISIONAL_CAP_DIVISOR = 4
"""At max_rank divided by this, the whole search costs less than one main sweep at max_rank."""

_MIN_CAP = 32
"""A lower max_rank caps the final result, but not these sweeps, whose guard vectors need the rank."""

_UNTRUNCATED_RANK = 16
"""Up to this rank only rounding error is discarded: if A is ill-conditioned, small singular values matter."""

_MIN_SINGULAR_VALUE = 3e-2
"""The image of a unit vector under a coupling or an excitation joins a basis if it is larger than this."""

_MAX_EXCITATION_RANK = 64
"""The most rank that is spent on single-site excitations. Those of the nearest modes come first."""

_WEAK_COUPLING = 0.1
"""A coupling this much weaker than the others of its mode does not count towards the range of A."""

_WINDOW_RANGES = 2
"""The excitation of a mode stays in the bases over this many times the range of the couplings."""

_NOISE = NOISE_MARGIN * EPS
"""A smaller residual of a local operator, whose largest term is near 1, may be rounding error."""

_SETTLED_FRACTION = 0.25
"""A value has settled if a sweep changes it by at most this fraction of its gap."""


class Verdict(NamedTuple):
    """How far the result of a search can be trusted.

    Attributes
    ----------
    doubt : Shortfall or None
        Why lower eigenvalues may exist.
    is_provisional : bool
        Whether the search reached a cap that a thorough one would exceed.
    """

    doubt: Shortfall | None = None
    is_provisional: bool = False


def search_excitations(
    A: TTMatrix,
    found: SearchResult,
    n_wanted: int,
    rtol: float,
    max_rank: Ranks | None,
    rng: np.random.Generator,
    is_thorough: bool,
) -> tuple[SearchResult, Verdict]:
    """The lowest among the pairs `found` so far and their excitations, and the verdict on them.

    If `found` is not confirmed, its runner-up is searched too, and confirms it by leading to the same values.
    """
    full_cap = sys.maxsize if max_rank is None else max(int(np.max(max_rank)), _MIN_CAP)
    cap = full_cap if is_thorough else max(full_cap // _PROVISIONAL_CAP_DIVISOR, _MIN_CAP)

    def descend(starts: Sequence[Eigenpair]) -> tuple[list[Eigenpair], Verdict]:
        return _descend(A, starts, found.nearby_level, n_wanted, rtol, cap, full_cap, rng)

    pairs, verdict = descend(found.pairs)
    if found.is_confirmed:
        return found._replace(pairs=pairs), verdict
    other_pairs, other_verdict = descend(found.runner_up)
    is_confirmed = agree_within_residuals(pairs, other_pairs)
    is_provisional = verdict.is_provisional or other_verdict.is_provisional
    if sum_of_values(other_pairs) < sum_of_values(pairs):
        pairs = other_pairs
        verdict = other_verdict
    return found._replace(pairs=pairs, is_confirmed=is_confirmed), Verdict(verdict.doubt, is_provisional)


def _descend(
    A: TTMatrix,
    starts: Sequence[Eigenpair],
    nearby_level: float,
    n_wanted: int,
    rtol: float,
    cap: int,
    full_cap: int,
    rng: np.random.Generator,
) -> tuple[list[Eigenpair], Verdict]:
    """Sweep from `starts`, with ever finer truncation, until the order of the values settles.

    `nearby_level` is an upper bound on an eigenvalue a few distinct levels above the wanted ones, or infinity
    if none is known. Its distance from the lowest value is the spacing that the sweeps must resolve. It stays
    fixed here, since the unconverged vectors of one degenerate level would look like close, distinct levels.

    The ranks are limited to `cap`, which may be below the `full_cap` of a thorough search.
    """
    n_modes = len(A.cores)
    vectors = [pair.vector for pair in starts]
    sweeps = _ExcitationSweeps(A, vectors, [cap] * (n_modes - 1), n_wanted, rng, expands=True)
    sweeps.weights = np.ones(n_wanted + _N_GUARDS)
    sweeps.window = _WINDOW_RANGES * coupling_range(A, _WEAK_COUPLING, limit=_MAX_EXCITATION_RANK)

    moments = SpectralMoments(A)
    lowest = starts[0].value
    history = []
    is_provisional = False
    doubt: Shortfall | None = Shortfall.UNSETTLED
    for discarded_norm in _DISCARDED_NORMS:
        # The standard deviation misses a term that acts on few states, but the extent may show it.
        energy_per_mode = max(moments.std / math.sqrt(n_modes), moments.extent(lowest) / n_modes)
        sweeps.discarded_norm = discarded_norm
        sweeps.solver_tolerance = discarded_norm * min(energy_per_mode, nearby_level - lowest)
        sweeps.truncation_tolerance = discarded_norm * energy_per_mode
        sweeps.sweep()
        history.append(sweeps.values)
        lowest = sweeps.values[0]
        spacing = min(nearby_level - lowest, moments.extent(lowest))
        negligible = max(rtol * spacing, NOISE_MARGIN * sweeps.rounding_error)
        if np.ptp(sweeps.values) <= sweeps.resolution:
            # The guard vectors are all in the wanted level, so there is no gap for finer sweeps to resolve.
            negligible = max(negligible, sweeps.resolution)
        if cap < full_cap and any(len(core) >= cap for core in sweeps.cores[1:]):
            is_provisional = True
        min_sweeps = _MIN_PROVISIONAL_SWEEPS if is_provisional else _MIN_SWEEPS
        if len(history) >= min_sweeps and _has_settled(history[-2], history[-1], n_wanted, negligible):
            doubt = None
            break
        if is_provisional and len(history) >= _MIN_SWEEPS:  # States drop in and out of too small a basis.
            return _descend(A, starts, nearby_level, n_wanted, rtol, full_cap, full_cap, rng)
    if is_provisional:
        doubt = Shortfall.UNSETTLED
    elif sweeps.is_capped:
        doubt = Shortfall.MAX_RANK
    return sweeps.eigenpairs()[:n_wanted], Verdict(doubt, is_provisional)


def _has_settled(before: Array, after: Array, n_wanted: int, negligible: float) -> bool:
    """Whether a sweep changed every value by far less than the gap between the wanted ones and the guards."""
    if len(after) <= n_wanted:
        return True
    if len(before) != len(after):
        return False
    guard_gaps = after[n_wanted:] - after[n_wanted - 1]
    gaps = np.concatenate([np.full(n_wanted, guard_gaps[0]), guard_gaps])
    return bool(np.all(abs(before - after) <= np.maximum(_SETTLED_FRACTION * gaps, negligible)))


class _ExcitationSweeps(DmrgSweeps):
    """Single-site DMRG with guard vectors, and with bases that hold the excitations.

    Attributes
    ----------
    discarded_norm : float
        The norm that a truncation may discard from a vector.
    window : int
        The number of modes before a bond whose excitations its basis may hold.
    is_capped : bool
        Whether a cap kept the image of a coupling out of a basis in the last sweep.
    """

    width = 1
    discarded_norm = 0.0
    window = 0
    is_capped = False

    @property
    def resolution(self) -> float:
        """About how much a change of `discarded_norm` in a vector changes its value."""
        return self.discarded_norm * self.solver_tolerance

    def sweep(self) -> None:
        self.is_capped = False
        # The random matrix on each mode that the sweep has passed, nearest first, in the current left basis.
        # The shape is (modes, left rank, left rank).
        self._excitation_operators: Array = np.zeros((0, 1, 1))
        super().sweep()

    def _solve(self, local: Array, weights: Array, tolerance: float) -> LocalEigenpairs:
        """The lowest eigenpairs from the current vectors and an excited guess. Ties go to the former."""
        resolution = min(self.resolution, self._scale) / self._scale
        # Rounding error moves a degenerate vector by its ratio to the weight, which a truncation must remove.
        proximal_weight = max(resolution, _NOISE / self.discarded_norm)
        operator = ProximalOperator(self._step_operator, local, proximal_weight)
        guesses = local
        if operator.size > len(local):
            guesses = np.vstack([local, self._excited_guess(local, self._step_operator.shape)])
            # The excited guess must relax before it can compete. `tolerance` could end that too soon, so
            # the solver runs until it has reduced the residual by its fixed factor, or to rounding error.
            relaxed = lowest_eigenpairs(operator, guesses, np.ones(len(guesses)), _NOISE)
            guesses = relaxed.vectors
            if relaxed.residual <= tolerance and len(guesses) >= len(weights):
                return operator.without_proximal_term(relaxed._replace(vectors=guesses[: len(weights)]))
        solution = lowest_eigenpairs(operator, guesses, weights, max(tolerance, _NOISE))
        return operator.without_proximal_term(solution)

    def _excited_guess(self, local: Array, shape: tuple[int, ...]) -> Array:
        """A random combination of the wanted vectors, excited on this mode, alone and with earlier modes."""
        combination = self._rng.standard_normal(self.n_wanted) @ local[: self.n_wanted]
        core = combination.reshape(shape)
        core = core + np.tensordot(self._excitation_operators.sum(axis=0), core, 1)
        mode_size = shape[1]
        return np.ravel(self._rng.standard_normal((mode_size, mode_size)) @ core)

    def split(self, k: int, local: Array) -> Array:
        unfoldings = local.reshape(len(local), -1, self._step_operator.shape[-1])
        basis = self._truncated_basis(k, unfoldings)
        truncated = basis @ (basis.conj().T @ unfoldings)
        wanted = truncated[: self.n_wanted]
        basis = self._add_couplings(k, basis, wanted)
        basis = self._expand(k, basis, truncated.reshape(local.shape))
        return self._add_excitations(k, basis, wanted)

    def _truncated_basis(self, k: int, unfoldings: Array) -> Array:
        """The leading left singular vectors of all vectors, guard vectors included."""
        u, singular_values, _ = svd(side_by_side(unfoldings))
        needed_rank = truncation_rank(singular_values, self.discarded_norm / math.sqrt(len(unfoldings)))
        min_rank = truncation_rank(singular_values, EPS, _UNTRUNCATED_RANK)
        return u[:, : min(max(needed_rank, min_rank), self.caps[k])]

    def _add_couplings(self, k: int, basis: Array, unfoldings: Array) -> Array:
        """`basis`, enlarged by the left factor of each coupling across bond k, applied to the vectors."""
        if basis.shape[1] == len(basis):
            return basis
        core = side_by_side(unfoldings).reshape(*self._step_operator.shape[:2], -1)
        images = extend(self.projected[k][MATRIX], self.term_cores[k][MATRIX], core).mantissa
        directions, singular_values = new_directions(basis, images, _MIN_SINGULAR_VALUE)
        needed = int(np.count_nonzero(singular_values > _MIN_SINGULAR_VALUE))
        available = self.caps[k] - basis.shape[1]
        if needed > available:
            self.is_capped = True
        return enlarged(basis, directions[:, : min(needed, available)])

    def _add_excitations(self, k: int, basis: Array, unfoldings: Array) -> Array:
        """`basis`, enlarged by single-site excitations up to mode k. Their operators move past core k."""
        left_rank, mode_size, _ = self._step_operator.shape
        u, singular_values = left_singular_pairs(side_by_side(unfoldings), _MIN_SINGULAR_VALUE)
        dominant = u[:, : truncation_rank(singular_values, _MIN_SINGULAR_VALUE)]
        available = min(_MAX_EXCITATION_RANK, self.caps[k] - basis.shape[1])
        n_modes = min(available // dominant.shape[1], self.window)
        random_matrix = self._rng.standard_normal((mode_size, mode_size))

        def excite(columns: Array) -> Array:
            """The images of `columns` under the operators of the `n_modes` nearest modes, stacked."""
            core = columns.reshape(left_rank, mode_size, -1)
            on_this_mode = random_matrix @ core
            on_earlier_modes = np.tensordot(self._excitation_operators[:n_modes], core, 1)
            images = np.concatenate([[on_this_mode], on_earlier_modes])
            return np.reshape(images[:n_modes], (-1, *columns.shape))

        if n_modes > 0:
            directions, singular_values = new_directions(
                basis, side_by_side(excite(dominant)), _MIN_SINGULAR_VALUE
            )
            basis = enlarged(basis, directions[:, singular_values > _MIN_SINGULAR_VALUE])
        self._excitation_operators = basis.conj().T @ excite(basis)
        return basis
