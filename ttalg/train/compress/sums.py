"""The rounded sum of many trains, without forming the large cores of the exact sum.

Tensor trains go through randomized rounding (`ttalg.train.compress.sketch`). TT-matrices with no tolerance
are compressed without loss (`ttalg.train.compress.dependence`), one batch of terms at a time, except for
their summands with normwise errors (`ttalg.train.operator_chain`).
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, TypeVar, overload

from ttalg._util.types import Array, Seed
from ttalg.linalg import Scaled
from ttalg.train.base import CoreChain
from ttalg.train.compress.dependence import deparallelize, is_within_caps
from ttalg.train.compress.implicit import BlockSum, ImplicitTrain
from ttalg.train.compress.rounding import round_cores
from ttalg.train.compress.scales.term_scales import has_faint_terms
from ttalg.train.compress.sketch import relative_error, round_implicit
from ttalg.train.compress.truncation import ErrorBudget
from ttalg.train.operator_chain import OperatorChain
from ttalg.train.ops.arithmetic import add
from ttalg.train.ranks import Ranks

Train = TypeVar("Train", bound=CoreChain)
Matrix = TypeVar("Matrix", bound=OperatorChain)

_BATCH_RANK = 48
"""The rank that a batch of terms reaches before it is compressed. With less, overhead would dominate."""

_MAX_PARTIAL_RANK = 128
"""A partial sum above this rank is rounded in full, although the errors of that can raise the final ranks."""


@overload
def round_sum(
    trains: Iterable[Train],
    rtol: float | None = ...,
    max_rank: Ranks | None = ...,
    *,
    rng: Seed = ...,
    return_error: Literal[False] = ...,
) -> Train: ...
@overload
def round_sum(
    trains: Iterable[Train],
    rtol: float | None = ...,
    max_rank: Ranks | None = ...,
    *,
    rng: Seed = ...,
    return_error: Literal[True],
) -> tuple[Train, float]: ...
def round_sum(
    trains: Iterable[Train],
    rtol: float | None = None,
    max_rank: Ranks | None = None,
    *,
    rng: Seed = None,
    return_error: bool = False,
) -> Train | tuple[Train, float]:
    """Add many trains and round the result, without forming the large cores of their sum.

    This is randomized rounding: its cost grows linearly with the number of terms, where that of
    ``sum(trains).round()`` grows with its cube. TT-matrices with no `rtol` keep every term, as in their
    `round`: they are added in batches, and only linear dependence is removed.

    Parameters
    ----------
    trains : iterable of TensorTrain, or of TTMatrix
        One or more terms of one shape. Their ranks and dtypes may differ.
    rtol : float, optional
        The Frobenius error to allow, relative to the norm of the sum. By default, only rounding error is
        discarded.
    max_rank : int or sequence of N - 1 ints, optional
        A cap for all ranks, or one for each bond. It takes precedence over `rtol`.
    rng : int or numpy.random.Generator, optional
        The source of the random sketch.
    return_error : bool, default False
        Whether to return the error too. It is computed exactly, at a cost cubic in the number of terms.

    Returns
    -------
    total : TensorTrain or TTMatrix
        The rounded sum, of the type and shape of the terms.
    error : float
        The relative Frobenius error of `total`. Only returned if `return_error` is true.

    Raises
    ------
    TypeError
        If `trains` is a single train, or the terms are not all trains or all TT-matrices.
    ValueError
        If there is no term, or the shapes differ.

    Examples
    --------
    >>> terms = [k * ttalg.TensorTrain.ones((4, 5, 6)) for k in range(100)]
    >>> total = ttalg.round_sum(terms, rtol=1e-10, rng=0)
    >>> total.ranks, round(total[0, 0, 0])
    ((1, 1), 4950)
    """
    if isinstance(trains, CoreChain):
        raise TypeError("round_sum takes a list of trains. To round one train, use its `round` method.")
    trains = list(trains)
    if not trains:
        raise ValueError("round_sum needs at least one train.")
    first = trains[0]
    for train in trains:
        if not isinstance(train, CoreChain) or not isinstance(train, type(first)):
            raise TypeError(f"The terms must be all trains or all TT-matrices, got {type(train).__name__}.")
        first._require_same_shape_as(train)

    terms = [train._fused for train in trains]
    implicit_sum = BlockSum(terms)
    total: Train
    if rtol is None and isinstance(first, OperatorChain):
        matrices: list[Any] = trains
        total = round_operator(first, implicit_sum, lambda: _lossless_sum(matrices, rng), max_rank, rng)
    else:
        budget = ErrorBudget(implicit_sum.shape, implicit_sum.dtype, rtol, max_rank)
        total = first._truncated(round_implicit(implicit_sum, budget, rng), rtol)
    return (total, relative_error(terms, total._fused)) if return_error else total


def round_operator(
    like: Train,
    implicit: ImplicitTrain,
    compute_lossless: Callable[[], Train],
    max_rank: Ranks | None,
    rng: Seed,
) -> Train:
    """Round an `implicit` TT-matrix with no `rtol`: without loss if `max_rank` allows, or else by a sketch.

    The lossless form can be large. So before it is computed, a sketch with room for one more rank at each
    bond shows whether the caps bind. `like` is a TT-matrix with the row modes of the result.
    """
    if max_rank is None:
        return compute_lossless()
    budget = ErrorBudget(implicit.shape, implicit.dtype, None, max_rank)
    looser_budget = ErrorBudget(implicit.shape, implicit.dtype, None, [cap + 1 for cap in budget.caps])
    sketched = round_implicit(implicit, looser_budget, rng)
    if is_within_caps(sketched.mantissa, budget):
        lossless = compute_lossless()
        if is_within_caps(lossless.cores, budget):
            return lossless
    capped = round_cores(sketched.mantissa, budget)
    return like._truncated(Scaled(capped.mantissa, sketched.exponent + capped.exponent), None)


def _lossless_sum(matrices: Sequence[Matrix], rng: Seed) -> Matrix:
    """The sum of TT-matrices, with every faint term. Summands of each kind of error are added separately."""
    parts = [matrix._parts() for matrix in matrices]
    componentwise = [part for part, _ in parts if part is not None]
    normwise = [part for _, part in parts if part is not None]
    if not componentwise:
        return _sum_normwise(normwise, rng)
    total, factorized_batches = _sum_in_batches(componentwise)
    normwise += factorized_batches
    if normwise:
        total = total + _sum_normwise(normwise, rng)
    return total.round()


def _sum_normwise(matrices: Sequence[Matrix], rng: Seed) -> Matrix:
    """The rounded sum of TT-matrices with normwise errors: by a sketch, unless it would lose a projector."""
    if any(has_faint_terms(matrix.cores, is_normwise=True) for matrix in matrices):
        return functools.reduce(lambda total, matrix: (total + matrix).round(), matrices).round()
    implicit_sum = BlockSum([matrix._fused for matrix in matrices])
    budget = ErrorBudget(implicit_sum.shape, implicit_sum.dtype, None, None)
    return matrices[0]._truncated(round_implicit(implicit_sum, budget, rng), None)


def _sum_in_batches(matrices: Sequence[Matrix]) -> tuple[Matrix, list[Matrix]]:
    """Add TT-matrices with componentwise errors, in batches that keep the intermediate cores small.

    Returns
    -------
    total : TTMatrix
        The sum, not yet rounded, without `factorized`.
    factorized : list of TTMatrix
        The partial sums that an SVD has rounded, so that their errors are normwise.
    """
    like = matrices[0]
    factorized = []
    batch: list[Sequence[Array]] = []  # The compressed partial sum, and the terms since.
    partial_rank = 0
    added_rank = 0
    for matrix in matrices:
        if added_rank >= max(_BATCH_RANK, partial_rank):
            partial_sum = like._from_fused(deparallelize(like._from_fused(add(batch)).cores))
            if _largest_rank(partial_sum) > _MAX_PARTIAL_RANK:
                partial_sum = partial_sum.round()
            if partial_sum._masks is None:
                batch = [partial_sum._fused]
                partial_rank = _largest_rank(partial_sum)
            else:
                factorized.append(partial_sum)
                batch = []
                partial_rank = 0
            added_rank = 0
        batch.append(matrix._fused)
        added_rank += _largest_rank(matrix)
    return like._from_fused(add(batch)), factorized


def _largest_rank(matrix: OperatorChain) -> int:
    return max(matrix.ranks, default=1)
