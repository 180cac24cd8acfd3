"""Eigenpairs of a Hermitian TT-matrix: validation, the stages of the method, and the warnings.

The method is DMRG, which `dmrg` explains. The highest eigenvalues of A are found as the lowest of -A.
"""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from ttalg._util.checks import check_integer
from ttalg._util.seeds import as_generator
from ttalg._util.threads import serial_blas
from ttalg._util.types import Array, Seed
from ttalg.equations.convergence import (
    Callback,
    Iterate,
    Monitor,
    Shortfall,
    resolve_rtol,
    warn_not_converged,
)
from ttalg.equations.eigen.dmrg import NOISE_MARGIN, DmrgSweeps, Eigenpair, sorted_by_value
from ttalg.equations.eigen.energy_scale import SpectralMoments
from ttalg.equations.eigen.excitations import Verdict, search_excitations
from ttalg.equations.eigen.locality import couples_distant_modes
from ttalg.equations.eigen.multistart import SearchResult, multistart
from ttalg.equations.eigen.refinement import refine
from ttalg.equations.operands import check_operands, in_double, mean_eigenvalue, rms_singular_value
from ttalg.equations.sweeps import trimmed
from ttalg.train.matrix import TTMatrix
from ttalg.train.ops.products import inner
from ttalg.train.ranks import Ranks, feasible_ranks
from ttalg.train.tensor_train import TensorTrain

_DEFAULT_RTOL = 1e-6


def eigsh(
    A: TTMatrix,
    rtol: float | None = None,
    max_rank: Ranks | None = 256,
    *,
    k: int | None = None,
    which: Literal["SA", "LA"] = "SA",
    x0: TensorTrain | Sequence[TensorTrain] | None = None,
    max_sweeps: int = 50,
    rng: Seed = None,
    callback: Callback | None = None,
    verbose: bool | None = None,
) -> tuple[Any, Any]:
    """The lowest or highest eigenvalues of a Hermitian matrix, and their eigenvectors, by DMRG.

    Parameters
    ----------
    A : TTMatrix
        Hermitian, with equal row and column shapes.
    rtol : float, optional
        The residual ``(A @ vector - value * vector).norm()`` to reach, over the distance from the value to
        the mean of all eigenvalues: by default 1e-6, or 1e-4 in single precision. If the standard deviation
        of the eigenvalues exceeds that distance, as for the null space of a projector, their variance over
        the distance replaces it. Where the lowest levels lie close together the residual is made smaller
        still, until the value's error is at most about `rtol` times their spacing. Neither criterion changes
        if a multiple of the identity is added to A.
    max_rank : int, sequence of N - 1 ints or None, default 256
        A cap for the ranks. Several vectors share all cores but one, and so need more than each alone.
    k : int, optional
        The number of eigenpairs, in which a degenerate level counts as often as it occurs. By default there
        is one pair, which is not wrapped in an array and a list.
    which : {"SA", "LA"}, default "SA"
        The smallest or the largest algebraic values, as in SciPy.
    x0 : TensorTrain or sequence of TensorTrain, optional
        Initial guesses. They are used where they are better than what random starts find.
    max_sweeps : int, default 50
        The maximum number of passes over the cores, in alternating directions, after the search for a start.
    rng : int or numpy.random.Generator, optional
        The source of the random starts.
    callback : callable, optional
        Called as ``callback(vector, record)`` after each sweep, with an `Iteration`. A true result ends the
        sweeps, with no warning that they missed `rtol`.
    verbose : bool, optional
        Whether to show a progress bar. By default, a long call shows one on a terminal or in a notebook.

    Returns
    -------
    value : float or ndarray of shape (k,)
        The eigenvalue. With `k`, the eigenvalues in ascending order.
    vector : TensorTrain or list of TensorTrain
        The eigenvector, of norm 1. With `k`, a list of orthonormal eigenvectors.

    Raises
    ------
    TypeError
        If an operand has the wrong type, or `x0` is complex and A is real.
    ValueError
        If A is not Hermitian, or `k` exceeds the number of eigenvalues or `max_rank`.
    OverflowError
        If the eigenvalues are outside the range of floats.

    Warns
    -----
    ConvergenceWarning
        If the result misses `rtol`, if rounding error dominates the value, or if there are signs that a
        better value exists. The message names the cause.

    Examples
    --------
    >>> value, vector = ttalg.eigsh(ttalg.TTMatrix.kron_sum([[[2, 1], [1, 2]]] * 30), rng=0)
    >>> round(float(value), 9), max(vector.ranks)
    (30.0, 1)
    >>> values, vectors = ttalg.eigsh(ttalg.TTMatrix.kron_sum([np.diag([0, 1])] * 3), k=5, rng=0)
    >>> abs(values).round(9)
    array([0., 1., 1., 1., 2.])
    """
    guesses = _as_list(x0)
    check_operands("eigsh", A, *guesses)
    if which not in ("SA", "LA"):
        raise ValueError(f"which must be 'SA' for the lowest values or 'LA' for the highest, got {which!r}.")
    dtype = A.dtype
    n_wanted = 1 if k is None else k
    sign = 1 if which == "SA" else -1
    rtol = resolve_rtol(rtol, _DEFAULT_RTOL, dtype)
    caps = _block_caps(A, n_wanted, max_rank)
    monitor = Monitor(max_sweeps, callback, verbose)
    generator = as_generator(rng)
    A = in_double(A, dtype) * sign
    guesses = [in_double(guess, dtype) for guess in guesses]

    with serial_blas():
        _check_hermitian(A, dtype)
        _check_range(A, dtype)
        is_long_range = couples_distant_modes(A)
        candidates = _find_start(A, guesses, n_wanted, generator, is_long_range)

    def search(is_thorough: bool) -> _Start:
        with serial_blas():
            return _search_further(A, candidates, n_wanted, rtol, max_rank, generator, is_thorough)

    def converge(start: _Start) -> tuple[DmrgSweeps, Iterate, Shortfall | None]:
        vectors = [pair.vector for pair in start.found.pairs]
        with serial_blas():
            sweeps = DmrgSweeps(A, vectors, caps, n_wanted, generator, expands=is_long_range)
        sweeps.nearby_level = start.found.nearby_level
        iterates = refine(A, sweeps, start.found.pairs[:n_wanted], rtol, dtype)
        last, shortfall = monitor.run((_as_requested(iterate, k, sign, dtype) for iterate in iterates), rtol)
        return sweeps, last, shortfall

    start = search(is_thorough=False) if is_long_range else candidates
    sweeps, last, shortfall = converge(start)
    has_run_out = shortfall in (Shortfall.MAX_RANK, Shortfall.MAX_SWEEPS)
    if start.verdict.is_provisional and not has_run_out and not monitor.is_stopped:
        start = search(is_thorough=True)
        if _is_improvement(A, start.upper_bounds, sweeps.values, start.found.nearby_level, rtol):
            sweeps, last, shortfall = converge(start)

    diagnosis = _diagnose(A, sweeps, start, last, shortfall, rtol, caps)
    if diagnosis is not None:
        message, reached = diagnosis
        warn_not_converged(message, reached)
    if k is None:
        return last.value, trimmed(last.result)
    return last.value, [vector.round() for vector in last.result]


def _as_list(x0: TensorTrain | Sequence[TensorTrain] | None) -> list[Any]:
    """The initial guesses as a list."""
    if x0 is None:
        return []
    return list(x0) if isinstance(x0, list | tuple) else [x0]


def _block_caps(A: TTMatrix, n_wanted: int, max_rank: Ranks | None) -> tuple[int, ...]:
    """The maximum ranks of `n_wanted` vectors that share their cores."""
    check_integer("k", n_wanted)
    if n_wanted > A.shape[0]:
        raise ValueError(f"k is {n_wanted}, but the matrix has only {A.shape[0]} eigenvalues.")
    # The index that selects the vector moves with the centre, so it can be on either side of any bond.
    shape = list(A.row_shape)
    shape[0] *= n_wanted
    shape[-1] *= n_wanted
    caps = feasible_ranks(shape, max_rank)
    if any(cap < n_wanted for cap in caps):
        raise ValueError(f"The {n_wanted} eigenvectors share their ranks, so max_rank must be at least that.")
    return caps


def _check_hermitian(A: TTMatrix, dtype: np.dtype[Any]) -> None:
    """Raise a ValueError unless A is Hermitian to half the digits of `dtype`."""
    norm = A._norm()
    difference = A - A.H
    asymmetry = float(difference._norm() / norm) if norm else 0.0
    # `round` gives zero if the difference is only the rounding error of terms that cancel.
    if asymmetry > math.sqrt(np.finfo(dtype).eps) and difference.round()._norm():
        raise ValueError(f"The matrix is not Hermitian: A - A.H has {asymmetry:.2g} times the norm of A.")


def _check_range(A: TTMatrix, dtype: np.dtype[Any]) -> None:
    """Raise an OverflowError if the eigenvalues of A cannot fit in `dtype`."""
    limits = np.finfo(dtype)
    norm = A._norm()
    # The largest magnitude of an eigenvalue lies between their root mean square and the Frobenius norm.
    if norm and (rms_singular_value(A) > float(limits.max) or norm < float(limits.tiny)):
        raise OverflowError(f"The eigenvalues are outside the range of {limits.dtype}. Scale the matrix.")


class _Start(NamedTuple):
    """What the main iteration starts from.

    Attributes
    ----------
    found : SearchResult
        Its pairs are all the candidates.
    upper_bounds : (n_wanted,) array
        The best upper bounds on the wanted eigenvalues.
    verdict : Verdict
        That of the search among the excitations.
    """

    found: SearchResult
    upper_bounds: Array
    verdict: Verdict


def _find_start(
    A: TTMatrix, guesses: Sequence[TensorTrain], n_wanted: int, rng: np.random.Generator, is_long_range: bool
) -> _Start:
    """Candidates from random starts and from the user's guesses."""
    found = multistart(A, n_wanted, rng, is_long_range)
    guessed = [_rayleigh_pair(A, guess) for guess in guesses if guess._norm()]
    pairs = sorted_by_value([*found.pairs, *guessed])
    upper_bounds = np.array([pair.value for pair in found.pairs])
    # The guesses need not be orthogonal, so their Rayleigh quotients bound only the lowest eigenvalue.
    upper_bounds[0] = pairs[0].value
    return _Start(found._replace(pairs=pairs), upper_bounds, Verdict())


def _search_further(
    A: TTMatrix,
    start: _Start,
    n_wanted: int,
    rtol: float,
    max_rank: Ranks | None,
    rng: np.random.Generator,
    is_thorough: bool,
) -> _Start:
    """`start`, with the candidates from a search among its excitations."""
    found, verdict = search_excitations(A, start.found, n_wanted, rtol, max_rank, rng, is_thorough)
    searched_values = np.array([pair.value for pair in found.pairs])
    pairs = start.found.pairs
    upper_bounds = start.upper_bounds
    # The searched vectors have high ranks, so they are worth keeping only for a lower value.
    if _is_improvement(A, searched_values, upper_bounds, found.nearby_level, rtol):
        upper_bounds = np.minimum(upper_bounds, searched_values)
        pairs = sorted_by_value([*found.pairs, *pairs])
    return _Start(found._replace(pairs=pairs), upper_bounds, verdict)


def _is_improvement(A: TTMatrix, new: Array, old: Array, nearby_level: float, rtol: float) -> bool:
    """Whether some `new` value is below the `old` one by more than `rtol` times the spacing of the levels."""
    spacing = min(nearby_level - new[0], SpectralMoments(A).extent(new[0]))
    return bool(np.any(old - new > rtol * spacing))


def _rayleigh_pair(A: TTMatrix, guess: TensorTrain) -> Eigenpair:
    """The normalized `guess`, with its Rayleigh quotient and its residual."""
    vector = guess.normalize()
    image = A @ vector
    value = float(inner(vector, image).real)
    return Eigenpair(value, (image - value * vector).norm(), vector)


def _as_requested(iterate: Iterate, k: int | None, sign: int, dtype: np.dtype[Any]) -> Iterate:
    """An iterate for ``sign * A``, in the form that `eigsh` returns for A."""
    values = (sign * iterate.value).astype(np.finfo(dtype).dtype)
    vectors = iterate.result
    if k is None:
        return iterate._replace(value=values[0], result=vectors[0])
    if sign < 0:
        return iterate._replace(value=values[::-1], result=vectors[::-1])
    return iterate._replace(value=values)


def _diagnose(
    A: TTMatrix,
    sweeps: DmrgSweeps,
    start: _Start,
    last: Iterate,
    shortfall: Shortfall | None,
    rtol: float,
    caps: Sequence[int],
) -> tuple[str, float] | None:
    """The message and the `reached` value of the warning that the result needs, if it needs one."""
    rounding_error = sweeps.rounding_error * math.sqrt(len(A.cores))
    value_scale = max(abs(sweeps.values).min(), sweeps.nearby_level - sweeps.values[0])
    rounding_dominates = rounding_error > rtol * value_scale

    if shortfall is Shortfall.STALLED:
        if rounding_dominates:
            shortfall = Shortfall.ROUNDING
        else:
            shortfall = _cap_or_stagnation(A, sweeps.n_wanted, caps, last.ranks)
    if shortfall is not None:
        message = f"eigsh reached a relative residual of {last.error:.2e}, not {rtol:.2g}. {shortfall.value}"
        return message, last.error

    if rounding_dominates:
        message = (
            f"eigsh found {last.value}, but rounding error may have changed that by {rounding_error:.2g}, "
            "because other eigenvalues are far larger."
        )
        relative_error = rounding_error / value_scale if value_scale > 0 else math.inf
        return message, relative_error

    # Truncation can leave an exact eigenvector that is not the lowest. Its residual does not show that, but
    # its value is above a bound that the start gave.
    doubt = start.verdict.doubt
    accuracy = max(rtol * (mean_eigenvalue(A).real - sweeps.values[0]), NOISE_MARGIN * rounding_error)
    if np.any(sweeps.values - start.upper_bounds > accuracy):
        doubt = _cap_or_stagnation(A, sweeps.n_wanted, caps, start.found.pairs[0].vector.ranks)
    if doubt is not None and last.error <= rtol:
        return f"eigsh converged to {last.value}, but a better value may exist. {doubt.value}", last.error

    if not start.found.is_confirmed:
        message = (
            "eigsh reached its result from only one of its random starts, so a better one may exist. "
            "Compare several rng."
        )
        return message, last.error
    return None


def _cap_or_stagnation(A: TTMatrix, n_wanted: int, caps: Sequence[int], ranks: Sequence[int]) -> Shortfall:
    """What stopped the sweeps, if not rounding error: a cap that limits `ranks`, or else stagnation."""
    full_ranks = _block_caps(A, n_wanted, None)
    is_capped = any(cap <= rank and cap < full for rank, cap, full in zip(ranks, caps, full_ranks))
    return Shortfall.MAX_RANK if is_capped else Shortfall.STAGNATED
