"""Cross approximation: a train from a few fibres of a black-box function.

Each bond has a set of prefixes, indices of the modes before it, and a set of suffixes. A sweep to the right
evaluates, at each mode, the fibres between the prefixes before it and the suffixes after it. Their SVD gives
the rank, and maxvol gives the core and the next prefixes. The next sweep runs back, with those prefixes and
some more on trial, by which ranks grow. Pivots that have served are preferred: their fibres are paid for.
"""

import math
from collections.abc import Callable, Iterable
from typing import Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from ttalg._checks import check_non_negative
from ttalg._threads import serial_blas
from ttalg._types import Array, Seed
from ttalg.linalg import svd, tail_errors, truncation_rank
from ttalg.linalg.arrays import as_shape
from ttalg.linalg.exponents import rescale
from ttalg.linalg.maxvol import maxvol
from ttalg.train.black_box import FEWEST_SAMPLES, BlackBox, OverBudget
from ttalg.train.convergence import has_stalled, is_capped, tolerance, warn
from ttalg.train.cores import cast, mirror
from ttalg.train.entries import checked_indices
from ttalg.train.ranks import Ranks, feasible_ranks
from ttalg.train.sampling import estimate_error
from ttalg.train.tensor_train import TensorTrain

_RTOL = 1e-8
_SAMPLES = 256
_FIRST_WIDTH = 5
_SPARE = 3  # Columns on trial at a bond whose rank seems settled.
_LOYALTY = 10.0  # How much better a new pivot must be than one whose fibres are known.
_SAFETY = 64.0  # Singular values of a few fibres fall faster than those of the whole unfolding.
_PATIENCE = 6
_MAX_SWEEPS = 100


@overload
def cross(
    f: Callable[[Array], ArrayLike],
    shape: Iterable[int],
    rtol: float | None = ...,
    max_rank: Ranks | None = ...,
    *,
    max_evaluations: float = ...,
    start: ArrayLike | None = ...,
    rng: Seed = ...,
    return_error: Literal[False] = ...,
) -> TensorTrain: ...
@overload
def cross(
    f: Callable[[Array], ArrayLike],
    shape: Iterable[int],
    rtol: float | None = ...,
    max_rank: Ranks | None = ...,
    *,
    max_evaluations: float = ...,
    start: ArrayLike | None = ...,
    rng: Seed = ...,
    return_error: Literal[True],
) -> tuple[TensorTrain, float]: ...
def cross(
    f: Callable[[Array], ArrayLike],
    shape: Iterable[int],
    rtol: float | None = None,
    max_rank: Ranks | None = None,
    *,
    max_evaluations: float = 10**7,
    start: ArrayLike | None = None,
    rng: Seed = None,
    return_error: bool = False,
) -> TensorTrain | tuple[TensorTrain, float]:
    """Approximate a tensor that is given as a function of its indices, with ranks that adapt.

    It evaluates a small multiple of the result's number of parameters, and no entry twice. A feature that no
    sample touches, such as one isolated spike, cannot be seen: point to it with `start`.

    Parameters
    ----------
    f : callable
        Maps an (M, N) integer array of indices to M finite values. Their dtype sets that of the result.
    shape : sequence of N ints
    rtol : float, optional
        The relative Frobenius error to reach, as estimated from fresh samples: by default 1e-8, or 1e-4 in
        single precision.
    max_rank : int or sequence of N - 1 ints, optional
        A cap for all ranks, or one for each bond.
    max_evaluations : int
        The most entries that `f` is asked for, the samples for the error included.
    start : (M, N) integer array_like, optional
        Indices where the tensor is known to be large or hard. The result is also checked at them.
    rng : int or numpy.random.Generator, optional
    return_error : bool
        Also return the estimated error.

    Warns
    -----
    ConvergenceWarning
        If the estimate misses `rtol`. The message gives it, and the cause.

    Examples
    --------
    >>> train = ttalg.cross(lambda indices: np.sin(indices.sum(axis=1) / 10), (10,) * 12, rng=0)
    >>> max(train.ranks), bool(np.isclose(train[(5,) * 12], np.sin(6)))
    (2, True)
    """
    if not callable(f):
        raise TypeError(f"f must be a function of indices, got {type(f).__name__}. For an array, use tt_svd.")
    shape, generator = as_shape(shape), np.random.default_rng(rng)
    caps = feasible_ranks(shape, max_rank)
    if rtol is not None:
        check_non_negative("rtol", rtol)
    suspects = np.unique(checked_indices([] if start is None else start, shape).astype(np.intp), axis=0)
    needed = sum(shape) + len(suspects)
    check_non_negative("max_evaluations", max_evaluations)
    if max_evaluations < (least := min(needed + FEWEST_SAMPLES, math.prod(shape))):
        raise ValueError(f"max_evaluations must be at least {least} for this shape, not {max_evaluations}.")
    box = BlackBox(f, shape, int(max_evaluations), needed, generator)
    with serial_blas():
        train, error, exhausted = _iterate(box, rtol, caps, suspects, generator)
    if not error <= (aim := tolerance(rtol, _RTOL, box.dtype)):
        if is_capped(train, caps):
            cause = "The ranks reached max_rank: raise it."
        elif exhausted:
            cause = "It used up max_evaluations: raise that, unless f is noisy or has no low ranks."
        else:
            cause = (
                "It stopped improving: rounding error in f, or features that are too rare, may be the limit."
            )
        warn(f"cross reached an estimated relative error of {error:.2e}, not {aim:.2g}. {cause}", error)
    return (train, error) if return_error else train


def _iterate(
    box: BlackBox, rtol: float | None, caps: tuple[int, ...], suspects: Array, rng: np.random.Generator
) -> tuple[TensorTrain, float, bool]:
    """The best train, its estimated error, and whether the budget ran out."""
    sweeps, modes = _Sweeps(box, caps, rng), len(box.shape)
    worst = suspects[np.argsort(-np.abs(box.at(suspects)), kind="stable")]
    share = 1 / (_SAFETY * math.sqrt(modes))  # Of rtol, for each bond.
    best: tuple[TensorTrain, float] | None = None
    settled_errors: list[float] = []
    doubt, unchecked, exhausted = math.inf, None, False
    for _ in range(_MAX_SWEEPS):
        try:
            unchecked = sweeps.run(lambda: share * tolerance(rtol, _RTOL, box.dtype), worst)  # noqa: B023
        except OverBudget:
            exhausted = True
        aim = tolerance(rtol, _RTOL, box.dtype)
        on_course, doubt = aim < sweeps.doubt < doubt / 4, sweeps.doubt
        if unchecked is None:
            break
        if on_course and not exhausted:
            continue
        train = TensorTrain._adopt(unchecked).round(aim / 4, caps)
        train, unchecked = TensorTrain._adopt(cast(train.cores, box.dtype)), None
        for count in (_SAMPLES, max(4 * _SAMPLES, box.spent // 16)):
            # A small sample is enough to reject a train. To accept it takes a larger one.
            error, worst = estimate_error(train, box, box.affordable(count), suspects, rng)
            if error > aim or box.affordable(count) < count:
                break
        if best is None or error < best[1]:
            best = train, error
        if error <= aim * 0.7:
            break
        suspects = np.unique(np.concatenate([suspects, worst[:8]]), axis=0)
        if not doubt:
            share *= max(aim / error / 4, 0.03)
            settled_errors.append(math.log(error))
        exhausted = exhausted or box.affordable(_SAMPLES) < FEWEST_SAMPLES
        if exhausted or has_stalled(settled_errors, _PATIENCE):
            break
    assert best is not None
    return *best, exhausted


class _Sweeps:
    """The pivots of each bond. Sweeps only run to the right: to go back, the modes are taken in reverse.

    Attributes
    ----------
    doubt : float
        The largest relative singular value at which a bond ran out of columns in the last sweep, or zero.
    """

    def __init__(self, box: BlackBox, caps: tuple[int, ...], rng: np.random.Generator) -> None:
        self._box, self._rng, self._mirrored = box, rng, False
        self._shape = list(box.shape)
        self.doubt = math.inf
        bonds = len(caps)
        # Interpolation is not optimal, so it goes beyond a cap, and the result is rounded to it.
        self._caps = list(feasible_ranks(box.shape, [cap + cap // 4 + 2 for cap in caps]))
        self._widths = [_FIRST_WIDTH] * bonds
        self._prefixes = [np.empty((0, k + 1), np.intp) for k in range(bonds)]
        self._suffixes = [np.empty((0, bonds - k), np.intp) for k in range(bonds)]

    def run(self, tolerance: Callable[[], float], worst: Array) -> list[Array]:
        """Sweep once, with suffixes of the `worst` indices on trial, and return the cores."""
        worst = worst[:, ::-1] if self._mirrored else worst
        self._economize()
        self._widen(worst)
        cores, doubt = [], 0.0
        before = np.empty((1, 0), np.intp)
        for k, after in enumerate(self._suffixes):
            tall = rescale(self._fibres(before, after))[0].reshape(-1, len(after))
            u, values, _ = svd(tall)
            allowed = max(tolerance(), 4 * float(np.finfo(self._box.dtype).eps))
            rank = truncation_rank(values, allowed, self._caps[k])
            self._widths[k] = rank + _SPARE
            if rank == len(after) < self._caps[k]:
                last = float(tail_errors(values)[rank - 1])
                doubt = max(doubt, last)
                # Singular values of smooth functions fall about geometrically, which foretells the rank.
                foretold = (rank - 1) * math.log(allowed) / min(math.log(last), -1e-9) if rank > 1 else 0
                self._widths[k] = int(min(max(foretold + 1, rank + _SPARE), 2 * rank + 1))
            rows, core = self._choose(u[:, :rank], before, self._prefixes[k])
            cores.append(core.reshape(len(before), -1, rank))
            head, index = np.divmod(rows, self._shape[k])
            self._prefixes[k] = before = np.column_stack([before[head], index])
        cores.append(self._fibres(before, np.empty((1, 0), np.intp)))
        cores = cast(mirror(cores) if self._mirrored else cores, cores[-1].dtype)
        self._turn()
        self.doubt = doubt
        return cores

    def _fibres(self, before: Array, after: Array) -> Array:
        if self._mirrored:
            return self._box.fibres(after[:, ::-1], before[:, ::-1]).T
        return self._box.fibres(before, after)

    def _economize(self) -> None:
        """Put fewer columns on trial if the sweep would otherwise run out of evaluations before its end."""
        ranks = np.array([len(known) for known in self._suffixes], int)

        def cost(widths: Array) -> int:
            bonds = np.concatenate([[1], widths, [1]])
            return int((bonds[:-1] * bonds[1:]) @ self._shape)

        widths, floor = np.array(self._widths, int), ranks + 1
        while cost(widths) - cost(ranks) > self._box.room and (widths > floor).any():
            widths -= widths > floor
        self._widths = widths.tolist()

    def _widen(self, worst: Array) -> None:
        """Add suffixes on trial: of the worst samples, of random ones, and next to the pivots that follow."""
        following = np.empty((1, 0), np.intp)
        anywhere = self._rng.integers(self._shape, size=(4 * max(self._widths, default=0), len(self._shape)))
        for k in reversed(range(len(self._suffixes))):
            width, known = self._widths[k], self._suffixes[k]
            far = anywhere[: 4 * width, k + 1 :]
            near = np.column_stack([far[:, 0], following[self._rng.integers(len(following), size=len(far))]])
            mixed = np.stack([near, far[::-1]], axis=1).reshape(-1, far.shape[1])
            pool = np.concatenate([known, worst[: (width - len(known) + 1) // 2, k + 1 :], mixed])
            distinct = np.sort(np.unique(self._keys(pool, k + 1), return_index=True)[1])
            self._suffixes[k] = following = pool[distinct[:width]]

    def _keys(self, indices: Array, first: int) -> Array:
        if self._mirrored:
            return self._box.keys(indices[:, ::-1], len(self._shape) - first - indices.shape[1])
        return self._box.keys(indices, first)

    def _choose(self, basis: Array, before: Array, earlier: Array) -> tuple[Array, Array]:
        """Rows to interpolate `basis` from, with a preference for the `earlier` prefixes."""
        weights = np.ones((len(before), len(basis) // len(before)))
        head, old = np.nonzero(self._keys(before, 0)[:, None] == self._keys(earlier[:, :-1], 0))
        weights[head, earlier[old, -1]] = _LOYALTY
        weights = weights.reshape(-1, 1)
        rows, coefficients = maxvol(basis * weights, 1.5)
        return rows, coefficients * (weights[rows].T / weights)

    def _turn(self) -> None:
        self._prefixes, self._suffixes = (
            [indices[:, ::-1] for indices in reversed(sets)] for sets in (self._suffixes, self._prefixes)
        )
        for sizes in (self._shape, self._caps, self._widths):
            sizes.reverse()
        self._mirrored = not self._mirrored
