"""Randomized rounding: the one engine of `round_sum`, `matmul`, `multiply` and randomized `round`.

It applies to implicit trains, whose cores are never formed. Rounding spends most of its time on the
triangular factors ``R_k`` of the left cores, which have as many rows as the original rank. Randomized
rounding replaces them by factors with few more rows than the final rank, in three sweeps:

1. From right to left, contract the train with the random train of `ttalg.train.compress.random_trains`. This
   gives a *sketch* ``W_k``, of shape (width, r_k), of the cores after each bond.
2. From left to right, find the range of each unfolding from its sketch, and project on that range::

       A = R_k times core k        with shape (rows * n, r_{k+1})
       Q = qr(A W_{k+1}^T)
       R_{k+1} = Q^H A

   Each bond takes the width that it needs. If the sketches have too few rows, sweep 1 appends more.
3. From right to left, run the truncation sweep of ordinary rounding with these factors. It works on the
   original cores, so it improves on the sketch as a step of subspace iteration does, and little oversampling
   is needed. The result is an orthogonal projection of the tensor, and its squared error is at most the sum
   of those of sweeps 2 and 3.

The first two sweeps are successive randomized compression (Camano, Epperly and Tropp, arXiv 2504.06475), or
"randomize-then-orthogonalize" of Al Daas et al., "Randomized algorithms for rounding in the tensor-train
format" (arXiv 2110.04393).
"""

import math
from collections.abc import Sequence

import numpy as np

from ttalg._util.seeds import as_generator
from ttalg._util.types import Array, Seed
from ttalg.linalg import Scaled, qr, tail_errors, triangular_factor
from ttalg.linalg.backend import adjoint, dot, dtype_of, namespace
from ttalg.linalg.backend.tracing import known_values
from ttalg.linalg.factorizations import fast_qr
from ttalg.linalg.scaled import rescaled
from ttalg.train.compress.implicit import BlockSum, ImplicitTrain
from ttalg.train.compress.random_trains import RightSketches
from ttalg.train.compress.rounding import truncation_sweep
from ttalg.train.compress.truncation import ErrorBudget
from ttalg.train.ops.arithmetic import negate

_OVERSAMPLING = 10
"""The least number of samples of a range beyond its rank. They also serve to estimate the error."""

_RANKS_PER_SPARE_SAMPLE = 8
"""High ranks get more oversampling, at this rate. It keeps the error within a few percent of an SVD's."""

_SKETCH_FRACTION = 0.05
"""The fraction of `rtol` that the estimated error of the sketch may reach, and that truncation gives up.

Errors add in squares, so the result meets `rtol` even if the estimate is six times too low.
"""

_INITIAL_WIDTH = 40
"""The width of the first sketch, unless the rank caps are low."""

_MAX_DIRECT_WIDTH = 100
"""If the caps need no more than this width, going straight to it costs less than trying narrower sketches."""

_GROWTH = 1.5
"""The factor by which the width at a bond grows while its error is too large."""


def round_implicit(train: ImplicitTrain, budget: ErrorBudget, rng: Seed) -> Scaled[list[Array]]:
    """Round an implicit train, with a sketch that loses nothing that `budget` would keep.

    If the first width reaches the rank of the train, a sketch saves nothing, and the exact factors are used.
    Only in that case does `budget` record the error. In general, `relative_error` must compute it.
    """
    generator = as_generator(rng)
    negligible_error = max(_SKETCH_FRACTION * budget.rtol, budget.noise * math.sqrt(len(budget.caps)))
    max_widths = [_width_for_rank(cap) for cap in budget.caps]
    width = max(max_widths, default=train.max_rank)  # A train of one mode has no bonds, and so no caps.
    if width > _MAX_DIRECT_WIDTH:
        width = _INITIAL_WIDTH
    if RightSketches.block_width(train, width) >= train.max_rank:
        train = train.balanced()
        return truncation_sweep(train.triangular_factors(), train.right_unfolding, train.exponent, budget)

    sketches = RightSketches(train, width, generator)
    if not sketches.has_safe_range():
        # Balancing rescales the cores. It is expensive, so it waits until the sketches leave the range.
        train = train.balanced()
        sketches = RightSketches(train, width, generator)
    while True:
        factors, is_accurate = _sketched_factors(train, sketches, width, max_widths, negligible_error)
        trial = budget.trial()
        trial.rtol *= 1 - _SKETCH_FRACTION
        rounded = truncation_sweep(factors, train.right_unfolding, train.exponent, trial)
        # An inaccurate sketch is acceptable only if the caps have put rtol out of reach anyway.
        if is_accurate or trial.error > budget.rtol:
            return rounded
        max_widths = [2 * max_width for max_width in max_widths]
        sketches = RightSketches(train, width, generator)


def _width_for_rank(rank: int) -> int:
    """The number of samples from which a bond finds its leading `rank` directions."""
    return max(rank, _OVERSAMPLING) + max(_OVERSAMPLING, rank // _RANKS_PER_SPARE_SAMPLE)


def _sketched_factors(
    train: ImplicitTrain, sketches: RightSketches, width: int, max_widths: Sequence[int], tolerance: float
) -> tuple[list[Array], bool]:
    """Sweep 2: the N + 1 left factors, and whether their estimated relative error is within `tolerance`.

    The first bond tries `width` samples, and no bond takes more than its entry of `max_widths`.
    """
    finder = _RangeFinder(sketches, width, tolerance / math.sqrt(len(max_widths)))
    factors = [train.boundary]
    for bond, max_width in enumerate(max_widths):
        factors.append(finder.project(train.left_unfolding(bond, factors[-1]), bond, max_width))
        sketches.release(bond)
    factors.append(triangular_factor(train.left_unfolding(len(max_widths), factors[-1])))
    return factors, finder.is_accurate


class _RangeFinder:
    """An adaptive randomized range finder, which starts at each bond from what the previous bond needed.

    Attributes
    ----------
    is_accurate : bool
        Whether the estimated relative error at every bond so far is within `tolerance`.
    """

    def __init__(self, sketches: RightSketches, width: int, tolerance: float) -> None:
        self.is_accurate = True
        self._sketches = sketches
        self._width = width
        self._tolerance = tolerance
        self._last_error = 1.0

    def project(self, unfolding: Array, bond: int, max_width: int) -> Array:
        """The factor ``Q^H A`` for the `unfolding` A at `bond`, with at most `max_width` rows."""
        n_rows, n_columns = unfolding.shape
        while True:
            width = min(self._width, max_width)
            if min(n_rows, n_columns) <= width:  # The exact factor is no larger than a sketched one.
                return triangular_factor(unfolding) if n_rows > n_columns else unfolding
            basis, errors = self._sample(unfolding, bond, width)
            sufficient_ranks = np.flatnonzero(errors <= self._tolerance)
            if len(sufficient_ranks) > 0:
                n_kept = int(sufficient_ranks[0]) + _OVERSAMPLING
                break
            if width == max_width:
                self.is_accurate = False
                n_kept = width
                break
            self._width = int(_GROWTH * width)
        self._width = _width_for_rank(n_kept)
        factor: Array = dot(adjoint(basis[:, :n_kept]), unfolding)
        return factor

    def _sample(self, unfolding: Array, bond: int, width: int) -> tuple[Array, Array]:
        """An orthonormal basis of `width` samples, and for each j the error of its first j columns.

        From row j on, the triangular factor of the samples holds what the later samples add to the span of
        the first j. That estimates the error of this span, as long as `_OVERSAMPLING` samples remain.
        """
        samples = rescaled(dot(unfolding, self._sketches.rows(bond, width).T)).mantissa
        # The condition number is about the reciprocal of the error. Cholesky QR squares it, and must leave
        # the basis orthonormal to sqrt(eps).
        may_use_cholesky = self._last_error**4 > np.finfo(dtype_of(samples)).eps
        basis, triangular = fast_qr(samples, digits=0.5) if may_use_cholesky else qr(samples)
        row_norms = known_values(namespace(triangular).linalg.vector_norm(triangular, axis=1))
        ranks = np.arange(width - _OVERSAMPLING + 1)
        # The later rows come from `width - rank` of the samples, and the whole norm from all of them.
        errors = tail_errors(row_norms)[ranks] * np.sqrt(width / (width - ranks))
        self._last_error = float(errors[-1])
        return basis, errors


def relative_error(terms: Sequence[Sequence[Array]], approximation: Sequence[Array]) -> float:
    """The relative Frobenius error of `approximation` to the sum of `terms`, computed exactly by QR."""
    norm = _norm_of_sum(terms)
    distance = _norm_of_sum([*terms, negate(approximation)])
    return float(distance / norm) if norm else 0.0


def _norm_of_sum(terms: Sequence[Sequence[Array]]) -> Scaled[float]:
    """The Frobenius norm of a sum of trains, which is the magnitude of its last triangular factor."""
    total = BlockSum(terms).balanced()
    last_factor = known_values(total.triangular_factors()[-1])
    return Scaled(float(abs(last_factor.item())), total.exponent)
