"""Linear systems ``A x = b`` by AMEn, the alternating minimal energy method.

Let the columns of P be the orthonormal basis that all cores but core k span, so that ``x = P x_k``. At each
core, a sweep takes three steps:

1. Solve the Galerkin system ``(P^H A P) x_k = P^H b``.
2. Truncate ``x_k`` by SVD to a basis U, of the lowest rank that keeps the local residual within tolerance.
3. Enrich U with the leading left singular vectors of ``(I - U U^H) (b - A x)``, where the residual is
   projected onto the cores before k. The iterate does not change, but the next core can now correct it along
   those directions. This step lets the ranks grow.

If the sweeps stall, they are repeated on the normal equations ``A^H A x = A^H b``.

The exact residual has the rank of A times that of x. Where that is high, the sweeps see only a random sketch
of it, which gives the directions of step 3 and an estimate of the norm. Convergence is then confirmed by
`residual.residual_bound`. The sketches have a fixed seed, so a call is reproducible.

Source: Dolgov and Savostyanov, "Alternating minimal energy methods for linear systems in higher dimensions",
SIAM J. Sci. Comput. 36 (2014). They approximate the residual by a second train, in place of a sketch.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ttalg._util.threads import serial_blas
from ttalg._util.types import Array
from ttalg.equations.bases import enlarged, new_directions
from ttalg.equations.convergence import (
    Callback,
    Iterate,
    Monitor,
    Shortfall,
    is_capped,
    resolve_rtol,
    warn_not_converged,
)
from ttalg.equations.environments import BOUNDARY, UNIT_CORE, Environment, compress_or_sketch
from ttalg.equations.linear.local_solver import solve_local_system
from ttalg.equations.linear.residual import residual_bound, safety_factor
from ttalg.equations.local_operator import LocalOperator
from ttalg.equations.operands import check_operands, in_double, rms_singular_value
from ttalg.equations.sweeps import MATRIX, Sweeps, trimmed
from ttalg.linalg import Scaled
from ttalg.train.matrix import TTMatrix
from ttalg.train.ranks import Ranks, feasible_ranks
from ttalg.train.tensor_train import TensorTrain

_DEFAULT_RTOL = 1e-8

_START_RANK = 4
"""Without a guess, the sweeps start from b, rounded to this rank."""

_MIN_ENRICHMENT = 4
"""The fewest directions that enrich a basis. A Kronecker sum needs only one, but more save many sweeps."""

_MIN_SKETCH_SIZE = 32
"""A sketch of the residual has this many rows, or the rank if that is higher."""

_NEAR_RTOL = 1000
"""A residual that stalls within this factor of rtol is attributed to truncation."""

_TIGHTENING = 4
"""The local tolerance is then divided by this."""

_NEAR_ROUNDING = 10
"""A residual within this factor of the rounding error of A x is attributed to rounding."""

_USELESS_RESIDUAL = 0.5
"""A relative residual above this is hardly better than that of x = 0."""

_SWEEP_SEED = 0
_FINAL_SEED = 1
"""The seeds of the sketches, and of the one that measures a missed tolerance, which must be independent."""

_RHS = 1
"""The position of b among the terms of the sweeps."""


def solve(
    A: TTMatrix,
    b: TensorTrain,
    rtol: float | None = None,
    max_rank: Ranks | None = 256,
    *,
    x0: TensorTrain | None = None,
    max_sweeps: int = 50,
    callback: Callback | None = None,
    verbose: bool | None = None,
) -> TensorTrain:
    """Solve ``A @ x = b`` by AMEn, with ranks that adapt. `A` need not be symmetric or definite.

    Parameters
    ----------
    A : TTMatrix
        The matrix. Its row and column shapes both equal ``b.shape``.
    b : TensorTrain
        The right-hand side.
    rtol : float, optional
        The relative residual ``(A @ x - b).norm() / b.norm()`` to reach: by default 1e-8, or 1e-4 in single
        precision. The relative error of x is at most the condition number times that.
    max_rank : int, sequence of N - 1 ints or None, default 256
        A cap for the ranks of x.
    x0 : TensorTrain, optional
        An initial guess.
    max_sweeps : int, default 50
        The maximum number of passes over the cores, in alternating directions.
    callback : callable, optional
        Called as ``callback(x, record)`` after each sweep, with the best x so far and an `Iteration`. A true
        result ends the sweeps, with no warning.
    verbose : bool, optional
        Whether to show a progress bar. By default, a long call shows one on a terminal or in a notebook.

    Returns
    -------
    TensorTrain
        The solution x, with the shape of b.

    Raises
    ------
    TypeError
        If an operand has the wrong type, or `x0` is complex in a real problem.
    ValueError
        If A is not square, or the shapes do not match.
    numpy.linalg.LinAlgError
        If b is not zero, and is orthogonal to the range of A.

    Warns
    -----
    ConvergenceWarning
        If the result misses `rtol`. The message gives the cause, and its residual or an upper bound on it.

    Examples
    --------
    >>> second = 2 * np.eye(32) - np.eye(32, k=1) - np.eye(32, k=-1)
    >>> A = ttalg.TTMatrix.kron_sum([second] * 6)
    >>> b = ttalg.TensorTrain.ones((32,) * 6)
    >>> x = ttalg.solve(A, b, rtol=1e-6)
    >>> (A @ x - b).norm() <= 1e-6 * b.norm()
    True
    """
    vectors = [b] if x0 is None else [b, x0]
    check_operands("solve", A, *vectors)
    dtype = np.result_type(A.dtype, b.dtype)
    rtol = resolve_rtol(rtol, _DEFAULT_RTOL, dtype)
    caps = feasible_ranks(b.shape, max_rank)
    monitor = Monitor(max_sweeps, callback, verbose)

    # Rounding also gives zero if b is only the rounding error of terms that cancel.
    rounded_b = b.round(max_rank=_START_RANK)
    if not rounded_b._norm():
        return TensorTrain.zeros(b.shape, dtype)
    if not A._norm():
        raise np.linalg.LinAlgError("The matrix is zero, so the system has no solution.")

    A = in_double(A, dtype)
    b = in_double(b, dtype)
    start = in_double(rounded_b if x0 is None else x0, dtype).round(max_rank=caps)
    best, shortfall = amen(A, b, start, rtol, caps, dtype, monitor)
    x = trimmed(best.result)
    if shortfall is not None:
        with serial_blas():
            residual = residual_bound(A, x, b, np.random.default_rng(_FINAL_SEED))
        if residual > rtol:
            message = f"solve reached a relative residual of {residual:.2e}, not {rtol:.2g}."
            warn_not_converged(f"{message} {shortfall.value}", residual)
    return x


class AmenSweeps(Sweeps):
    """The local update of AMEn.

    Attributes
    ----------
    local_rtol : float
        The relative residual that each core may leave.
    enriches : bool
        Whether the next sweep enriches the bases.
    residual : float
        The relative residual ``|b - A x| / |b|`` after the last sweep, or its estimate from the sketches.
    """

    keeps_unprojected = True

    def __init__(
        self,
        A: TTMatrix,
        b: TensorTrain,
        start: TensorTrain,
        caps: Sequence[int],
        local_rtol: float,
        rng: np.random.Generator,
    ) -> None:
        self._rng = rng  # `Sweeps.__init__` builds the first sketches.
        super().__init__([A, b], [start], caps)
        self._rhs_norm = b._norm()
        self.local_rtol = local_rtol
        self.enriches = True
        self.residual = math.inf

    def update(self, k: int, local: Array) -> Array:
        """Step 1: solve the Galerkin system for core k."""
        self._step_operator = self.build_operator(k)
        rhs = self._local_rhs(k, self.projected[k], self.projected[k + 1])
        self.exponent = rhs.exponent - self._step_operator.exponent
        local_tolerance = self.local_rtol * float(np.linalg.norm(rhs.mantissa))
        guess = Scaled.of(local[0]).mantissa
        solution, residual_norm = solve_local_system(
            self._step_operator, rhs.mantissa, guess, local_tolerance / 2
        )
        # The truncation need not be more exact than the solution is.
        self._truncation_tolerance = max(local_tolerance, residual_norm)
        if k == len(self.cores) - 1:
            left = self.unprojected[k]
            operator = LocalOperator(left[MATRIX], self.matrix_cores(k), BOUNDARY)
            residual = self._relative_residual(k, left, operator, solution)
            self.residual = float(Scaled(np.linalg.norm(residual.mantissa), residual.exponent))
        return solution[None]

    def split(self, k: int, local: Array) -> Array:
        """Step 2: truncate core k. Then enrich its basis."""
        truncation = self._step_operator.truncate(local, self._truncation_tolerance, self.caps[k])
        if not self.enriches:
            return truncation.basis
        truncated_core = (local - truncation.discarded)[0]
        return self._enrich(k, truncation.basis, truncated_core)

    def _enrich(self, k: int, basis: Array, core: Array) -> Array:
        """Step 3: enlarge `basis` by the leading directions of the residual that `core` leaves."""
        operator = self._step_operator.with_right(self.unprojected[k + 1][MATRIX])
        residual = self._relative_residual(k, self.projected[k], operator, core)
        negligible = float(Scaled(self.local_rtol, -residual.exponent))
        directions, singular_values = new_directions(basis, residual.mantissa, negligible)
        significant = int(np.count_nonzero(singular_values > negligible))

        rank = basis.shape[1]
        wanted = max(min(significant, rank // 2), _MIN_ENRICHMENT)  # A high rank grows by at most half.
        available = min(self.caps[k], len(basis)) - rank
        return enlarged(basis, directions[:, : min(wanted, available)])

    def _next_unprojected(self, k: int) -> list[Environment]:
        size = max(_MIN_SKETCH_SIZE, self.cores[k].shape[2])
        return compress_or_sketch(self._extend(k, self.unprojected[k]), size, self._rng)

    def _local_rhs(self, k: int, left: Sequence[Environment], right: Sequence[Environment]) -> Scaled[Array]:
        """b, in the row bases of the environments to the `left` and `right` of core k."""
        column = LocalOperator(left[_RHS], [self.term_cores[k][_RHS]], right[_RHS])
        return Scaled.of(Scaled(column(UNIT_CORE.ravel()), column.exponent))

    def _relative_residual(
        self, k: int, left: Sequence[Environment], operator: LocalOperator, core: Array
    ) -> Scaled[Array]:
        """``(b - A x) / |b|`` for this core k, in the row basis of `left` before it, unprojected after it.

        `operator` is A in those bases.
        """
        product = Scaled(operator(core), operator.exponent + self.exponent)
        return (self._local_rhs(k, left, self.unprojected[k + 1]) - product) / self._rhs_norm


def amen(
    A: TTMatrix,
    b: TensorTrain,
    start: TensorTrain,
    rtol: float,
    caps: Sequence[int],
    dtype: np.dtype[Any],
    monitor: Monitor,
    prune: bool = True,
) -> tuple[Iterate, Shortfall | None]:
    """`solve` without its validation and its warning: the best iterate, and why it misses `rtol` if it does.

    A, b and `start` have one dtype, of double precision, and the result has `dtype`. With `prune`, a final
    sweep removes the ranks that the last enrichment added.
    """
    best, shortfall = monitor.run(_iterates(A, b, start, rtol, caps, dtype, prune), rtol)
    if shortfall is Shortfall.STALLED and is_capped(best.result, caps):
        return best, Shortfall.MAX_RANK
    has_broken_down = shortfall is Shortfall.ROUNDING and best.error > _USELESS_RESIDUAL
    if shortfall is not Shortfall.STALLED and not has_broken_down:
        return best, shortfall

    # A Galerkin projection of an indefinite matrix can be singular. One of A^H A is singular only if A is,
    # and the normal equations then give the least-squares solution.
    iterates = _iterates(A, b, start, rtol, caps, dtype, prune, _normal_equations(A, b))
    retry, retry_shortfall = monitor.run(iterates, rtol)
    if retry.error < best.error:
        best = retry
    if retry_shortfall is None:
        return best, None
    return best, shortfall


def _normal_equations(A: TTMatrix, b: TensorTrain) -> tuple[TTMatrix, TensorTrain]:
    """``A^H A`` and ``A^H b``."""
    with serial_blas():
        matrix = (A.H @ A).round()
        rhs = (A.H @ b).round()
    if not rhs._norm():
        raise np.linalg.LinAlgError("The matrix is singular, and b is orthogonal to its whole range.")
    return matrix, rhs


def _iterates(
    A: TTMatrix,
    b: TensorTrain,
    start: TensorTrain,
    rtol: float,
    caps: Sequence[int],
    dtype: np.dtype[Any],
    prune: bool,
    normal_equations: tuple[TTMatrix, TensorTrain] | None = None,
) -> Iterator[Iterate]:
    """The best x so far, after each sweep over ``A x = b`` or over its `normal_equations`."""
    matrix, rhs = (A, b) if normal_equations is None else normal_equations
    # The N truncations of a sweep add up like a random walk, and together may use a quarter of rtol.
    local_rtol = rtol / (4 * math.sqrt(b.ndim))
    rng = np.random.default_rng(_SWEEP_SEED)
    sweeps = AmenSweeps(matrix, rhs, start, caps, local_rtol, rng)
    rhs_norm = b._norm()
    matrix_scale = rms_singular_value(A)

    def sweep(enrich: bool) -> TensorTrain:
        sweeps.enriches = enrich
        sweeps.sweep()
        return sweeps.train(dtype)

    def with_residual_bound(x: TensorTrain) -> Iterate:
        return Iterate(x, x.ranks, residual_bound(A, x, b, rng))

    def finalize(x: TensorTrain) -> Iterate:
        """The pruned x if that meets `rtol` too, and otherwise x, with the residual after casting."""
        if prune:
            pruned = with_residual_bound(sweep(enrich=False))
            if pruned.error <= rtol:
                return pruned
        return with_residual_bound(x)

    best = Iterate(start, start.ranks, math.inf)
    previous_rank_sum = 0
    while True:
        x = sweep(enrich=True)
        latest = Iterate(x, x.ranks, sweeps.residual * safety_factor(A, x, b))
        if normal_equations is not None:  # The sweeps then know only the residual of the normal equations.
            latest = with_residual_bound(x)
        if latest.error <= rtol:
            latest = finalize(x)

        is_slow = latest.error > max(rtol, best.error / 2)
        if is_slow and sweeps.residual < _NEAR_RTOL * rtol:
            sweeps.local_rtol /= _TIGHTENING  # The truncations cost more than their local residuals showed.
        best = min(latest, best, key=lambda iterate: iterate.error)

        # Storing x in floats leaves a residual of about eps |A| |x|.
        rounding_error = float(np.finfo(dtype).eps) * float(matrix_scale * latest.result._norm() / rhs_norm)
        limit = _detect_limit(latest, best, rounding_error, caps, previous_rank_sum)
        previous_rank_sum = sum(latest.ranks)
        yield best._replace(limit=limit)


def _detect_limit(
    latest: Iterate, best: Iterate, rounding_error: float, caps: Sequence[int], previous_rank_sum: int
) -> Shortfall | None:
    """What keeps the residual of the `latest` iterate from decreasing, if there is an evident cause."""
    if min(best.error, 1) <= _NEAR_ROUNDING * rounding_error:  # Rounding makes the latest one fluctuate.
        return Shortfall.ROUNDING
    residual_is_steady = latest.error <= 2 * best.error
    ranks_are_steady = sum(latest.ranks) <= previous_rank_sum
    if residual_is_steady and ranks_are_steady and is_capped(latest.result, caps):
        return Shortfall.MAX_RANK
    return None
