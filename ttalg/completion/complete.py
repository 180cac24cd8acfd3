"""Tensor completion: a train from some of a tensor's entries.

With Ω the set of observed indices, it solves::

    minimize  sum((T[i] - value[i])**2 for i in Ω) + alpha * mean(T**2)    over trains T of bounded rank

That is a ridge regression on one-hot features of the indices (see `encoding`), so every solver applies. The
default is alternating least squares with increasing ranks, as in Grasedyck, Kluge and Krämer, Variants of
alternating least squares tensor completion in the tensor train format, SIAM Journal on Scientific Computing
37 (2015). `search` chooses the rank and alpha. This module also checks whether the tensor was recovered.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from ttalg._util.checks import check_integer
from ttalg._util.limits import COMPLETED_SLICES, SAMPLED_MODES
from ttalg._util.seeds import as_generator
from ttalg._util.types import Array, Seed
from ttalg.auto.trials import core_sizes
from ttalg.completion.encoding import completion_objective, decode_tensor, encode_entries, entries_of
from ttalg.completion.search import (
    EXACT_ERROR,
    LARGE_ERROR,
    NEGLIGIBLE_ERROR,
    RankFit,
    RankSearch,
    StoppingRule,
)
from ttalg.completion.spectral import spectral_start
from ttalg.equations.convergence import warn_not_converged
from ttalg.linalg.validation import as_finite, as_shape
from ttalg.regression.objective import Objective
from ttalg.regression.registry import get_solver
from ttalg.regression.solver import Solver
from ttalg.train.ops.entries import checked_indices
from ttalg.train.tensor_train import TensorTrain

_VALIDATION_FRACTION = 0.1
_MIN_VALIDATION_ENTRIES = 6  # A small tensor holds out a larger fraction to have this many,
_MAX_VALIDATION_FRACTION = 0.5  # but no more than this.
_FINAL_TOL = 3e-3  # The relative change of the objective at which the fits at the chosen rank end.

# Numbers of entries for each parameter.
_CONCLUSIVE_OVERSAMPLING = 4  # With this many, an exact fit is no coincidence.
_AMPLE_OVERSAMPLING = 6  # With this many, a fit finds whatever its rank can represent.

_MAX_UNDETERMINED_FRACTION = NEGLIGIBLE_ERROR / 4
_PERTURBATION = 0.1  # The relative size of the change by which undetermined parts are detected.


@overload
def complete(
    indices: ArrayLike,
    values: ArrayLike,
    shape: Iterable[int],
    rank: int | None = ...,
    *,
    solver: str | Solver = ...,
    max_sweeps: int = ...,
    rng: Seed = ...,
    return_error: Literal[False] = ...,
) -> TensorTrain: ...
@overload
def complete(
    indices: ArrayLike,
    values: ArrayLike,
    shape: Iterable[int],
    rank: int | None = ...,
    *,
    solver: str | Solver = ...,
    max_sweeps: int = ...,
    rng: Seed = ...,
    return_error: Literal[True],
) -> tuple[TensorTrain, float]: ...
def complete(
    indices: ArrayLike,
    values: ArrayLike,
    shape: Iterable[int],
    rank: int | None = None,
    *,
    solver: str | Solver = "als",
    max_sweeps: int = 300,
    rng: Seed = None,
    return_error: bool = False,
) -> TensorTrain | tuple[TensorTrain, float]:
    """Fit a train to some entries of a tensor, and so fill in the others.

    The rank rises step by step while a tenth of the entries is held out. A final fit then uses them all. By
    default each fit is by alternating least squares, as in Grasedyck, Kluge and Krämer (2015).

    Parameters
    ----------
    indices : (M, N) integer array_like
        The indices of the observed entries.
    values : (M,) array_like
        The entries there, real or complex. They may be noisy. A repeated index gets the mean of its values.
    shape : sequence of N ints
        The shape of the tensor.
    rank : int, optional
        The rank to fit. A lower rank is kept if it is exact. By default, the held-out entries choose it.
    solver : str or Solver, default "als"
        A name from `available_solvers`, or an instance.
    max_sweeps : int, default 300
        The most sweeps of a fit at the chosen rank.
    rng : int or numpy.random.Generator, optional
        The source of the random starts, and of the choice of the held-out entries.
    return_error : bool, default False
        Whether to return an estimate of the error too.

    Returns
    -------
    train : TensorTrain
        The completed tensor.
    error : float
        Only with `return_error`. The relative error on the held-out entries, noise included, from before the
        final fit. It is NaN if there are too few entries to hold any out.

    Raises
    ------
    IndexError
        If an index is out of range.
    ValueError
        If there are no entries, if the values are not finite, or if they do not match the indices in number.

    Warns
    -----
    ConvergenceWarning
        If the held-out entries are predicted poorly, or clearly worse than the others. If the entries are too
        few to distinguish noise from a missing rank, or leave part of the tensor undetermined. If the final
        fit runs out of sweeps.
    UserWarning
        If a slice holds no entry. It is filled with the mean of the other slices of its mode.

    Examples
    --------
    >>> truth = ttalg.TensorTrain.random((8, 8, 8, 8), rank=2, rng=0)
    >>> indices = np.random.default_rng(1).integers(8, size=(1000, 4))
    >>> train = ttalg.complete(indices, truth.at(indices), truth.shape, rng=2)
    >>> train.ranks, (train - truth).norm() < 1e-8 * truth.norm()
    ((2, 2, 2), True)
    """
    shape = as_shape(shape)
    generator = as_generator(rng)
    indices, values = _checked_entries(indices, values, shape)
    if rank is not None:
        check_integer("rank", rank)
    check_integer("max_sweeps", max_sweeps)
    if isinstance(solver, str):
        solver = get_solver(solver)
    if not isinstance(solver, Solver):
        raise TypeError(f"solver must be a name or an instance of a Solver, not {solver!r}.")

    entries = encode_entries(indices, values)
    objective = completion_objective(entries.X, entries.y, entries.counts)
    real_rank = rank
    if rank is not None and values.dtype.kind == "c":
        real_rank = 2 * rank  # The real and imaginary parts together have twice the complex rank.
    # Values in single precision have been rounded, so an exact fit to them has a larger error.
    exact_error = max(EXACT_ERROR, 2 * float(np.finfo(values.dtype).eps))
    search = RankSearch(solver, exact_error, generator)

    fraction = np.clip(
        _MIN_VALIDATION_ENTRIES / len(entries.y), _VALIDATION_FRACTION, _MAX_VALIDATION_FRACTION
    )
    split = objective.dataset.split(fraction, generator.random())
    split_objective = objective if split is None else replace(objective, dataset=split)
    validated = search.run(split_objective, real_rank, spectral_start(split_objective))

    # With this factor, the penalty is that of a Gaussian prior on a core, with the residual as the noise.
    # Alpha is then the mean squared residual times the size of a core, and at most the whole loss.
    mean_core_size = validated.train.n_parameters / validated.train.ndim
    alpha_factor = min(mean_core_size / objective.n_rows, 1)
    stopping = StoppingRule(max_sweeps, _FINAL_TOL)
    validated = search.fit(split_objective, validated.rank, validated, stopping, alpha_factor)
    final = search.fit(objective, validated.rank, validated, stopping, alpha_factor)
    train = decode_tensor(final.train, entries.observed_slices, shape) * objective.scaling.scale
    train = train.round(exact_error, rank).astype(values.dtype)

    error = math.nan if split is None else validated.validation_error
    is_fully_observed = entries.n_entries == train.size
    # A fair fit to all entries, or an exact fit to far more entries than parameters, needs no validation.
    if is_fully_observed:
        is_conclusive = final.train_error <= LARGE_ERROR
    else:
        is_oversampled = entries.n_entries > _CONCLUSIVE_OVERSAMPLING * train.n_parameters
        is_conclusive = final.train_error <= exact_error and is_oversampled
    # A search that chose the rank counts as having tried the next one too.
    highest_rank_tried = validated.rank + 1 if real_rank is None else real_rank
    is_noise = max(error, final.train_error) <= _max_noise_level(objective, highest_rank_tried)
    is_validated = split is not None and not validated.has_failed and is_noise
    is_recovered = is_conclusive or is_validated
    undetermined = 0.0
    if is_recovered and not is_fully_observed:
        undetermined = _undetermined_fraction(search, entries.X, final.train)

    if not is_recovered and split is None:
        warn_not_converged(
            "complete did not recover the tensor: there are too few entries to hold any out.", error
        )
    elif not is_recovered:
        warn_not_converged(
            f"complete did not recover the tensor: its relative error is {error:.2e} on held-out entries, "
            f"and {validated.train_error:.2e} on the others. Unless the values are that noisy, it needs more "
            "entries, or another rank.",
            error,
        )
    elif undetermined > _MAX_UNDETERMINED_FRACTION:
        warn_not_converged(
            f"complete did not recover the tensor: the entries leave about {undetermined:.1%} of it "
            "undetermined. It needs more entries in its emptiest slices and blocks.",
            undetermined,
        )
    elif not final.has_converged:
        residual = final.train_error
        warn_not_converged(f"complete used up max_sweeps at a relative residual of {residual:.2e}.", residual)
    return (train, error) if return_error else train


def _checked_entries(indices: ArrayLike, values: ArrayLike, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The (M, N) non-negative indices and their (M,) finite values, for a shape within the size limits."""
    SAMPLED_MODES.check(len(shape), "The tensor has")
    COMPLETED_SLICES.check(
        max(shape), "The largest mode has", "Number the indices that occur from 0, as numpy.unique does."
    )
    indices = checked_indices(indices, shape)
    values = as_finite(values, "the values")
    if values.shape != indices.shape[:1] or len(values) == 0:
        raise ValueError(
            f"Expected one or more indices and a value for each, got {values.shape} and {indices.shape}."
        )
    return indices, values


def _max_noise_level(objective: Objective, rank: int) -> float:
    """The largest relative error that counts as noise, given that a fit at `rank` did not remove it.

    With one entry for each parameter, that failure is no evidence of noise. The evidence grows with more.
    """
    oversampling = objective.n_rows / core_sizes(objective.shape, rank)
    return float(np.interp(oversampling, [1, _AMPLE_OVERSAMPLING], [NEGLIGIBLE_ERROR, LARGE_ERROR]))


def _undetermined_fraction(search: RankSearch, X: Array, train: TensorTrain) -> float:
    """The fraction of a small perturbation of `train` that the entries at the indices `X` cannot reveal.

    Held-out entries lie where the others do, so they say nothing about a slice or a block with too few. To
    detect such a part, the cores are perturbed at random, and the result is recovered from the same indices.
    """
    train = train.round(NEGLIGIBLE_ERROR)
    norm = train.norm()
    if norm == 0:
        return 0.0
    perturbed_cores = []
    for core in train.cores:
        mean_square_slice = (core**2).mean(axis=1, keepdims=True)
        # The squared changes of the cores add up, so each core gets the fraction 1 / ndim of the variance.
        deviation = _PERTURBATION * np.sqrt(mean_square_slice / train.ndim)
        perturbed_cores.append(search.rng.normal(core, deviation))
    perturbed = TensorTrain(perturbed_cores)
    perturbation = (perturbed - train).norm() / norm

    objective = completion_objective(X, entries_of(perturbed).at(X), counts=None)
    scale = objective.scaling.scale
    start = RankFit(train / scale, max(train.ranks, default=1))
    stopping = StoppingRule(target_error=NEGLIGIBLE_ERROR**2 * perturbation)
    recovered = search.fit(objective, start.rank, start, stopping, alpha_factor=0)
    error = (recovered.train * scale - perturbed).norm() / norm
    # An error within ten times the residual shows only that the fit has not fully converged.
    return min(error / perturbation, 1.0) if error > 10 * recovered.train_error else 0.0
