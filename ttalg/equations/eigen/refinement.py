"""The main DMRG iteration of `eigsh`: the tolerances of each sweep, and the error after it.

The error is the largest residual norm ``|A x - value x|``, divided by a scale that does not depend on where
zero lies::

    scale = min(extent, spacing / sqrt(rtol))

`extent` is usually the distance from the lowest value to the mean of all eigenvalues (see `energy_scale`).
`spacing` is the distance from the wanted values to a nearby level above them. A value is off by about
``residual^2 / spacing``, so with the second term it is right to about ``rtol * spacing``.

Source of that bound: Parlett, "The Symmetric Eigenvalue Problem", chapter 11.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ttalg._util.types import Array
from ttalg.equations.convergence import Iterate, Shortfall
from ttalg.equations.eigen.dmrg import DmrgSweeps, Eigenpair
from ttalg.equations.eigen.energy_scale import SpectralMoments
from ttalg.equations.operands import EPS, ROUNDING_ERRORS_PER_CORE
from ttalg.train.matrix import TTMatrix

_RESIDUAL_REDUCTION = 3e-3
"""A sweep aims at this fraction of the current residual. Early sweeps are then coarse and cheap."""

_TIGHTENING = 3
"""The local tolerances are divided by this when a sweep fails to halve the residual."""

_MIN_CONVERGENCE_RATE = 1 / 30
"""While ranks grow, the convergence rate may seem to be below this, but it does not stay so low."""

_FAR_FROM_RTOL = 10
"""Once the values have settled at a cap, further sweeps do not lower the residual by this factor."""

_MIN_TRUNCATION_WEIGHT = 1e-4
"""A vector of this weight disturbs the bases of the others by its square, and keeps twelve digits itself."""

_MAX_CHEAP_RANK = 64
"""Beyond this rank of A x, the exact residual costs over half as much as a sweep."""


def refine(
    A: TTMatrix, sweeps: DmrgSweeps, start: Sequence[Eigenpair], rtol: float, dtype: np.dtype[Any]
) -> Iterator[Iterate]:
    """The eigenvalues and eigenvectors after each sweep. `start` has the pairs that `sweeps` began with."""
    moments = SpectralMoments(A)
    machine_epsilon = float(np.finfo(dtype).eps)
    sqrt_modes = math.sqrt(len(A.cores))  # The errors of the N steps of a sweep add up like a random walk.

    def residual_scale(values: Sequence[float], noise_floor: float) -> float:
        """The scale in the module's docstring. It never asks for a residual below the `noise_floor`."""
        spacing = sweeps.nearby_level - min(values[-1], start[-1].value)
        positive_rtol = max(rtol, EPS)
        scale_for_spacing = max(spacing / math.sqrt(positive_rtol), noise_floor / positive_rtol)
        return min(moments.extent(values[0]), scale_for_spacing)

    values = [pair.value for pair in start]
    residual = max(pair.residual for pair in start)
    scale = residual_scale(values, noise_floor=0.0)
    step_fraction = 1 / (2 * sqrt_modes)  # The fraction of a sweep's tolerance that one step may use.
    decrease = 0.0  # How much the last sweep lowered the sum of the values.
    rate = 0.0  # That decrease over the one before it, or 0 if the decreases are not shrinking.
    while True:
        sweeps.solver_tolerance = step_fraction * max(rtol * scale, _RESIDUAL_REDUCTION * residual)
        # A sweep leaves about sqrt(rate) of the residual, whatever the ranks. Truncation may leave as much.
        unavoidable = 2 * step_fraction * math.sqrt(rate) * residual
        sweeps.truncation_tolerance = max(sweeps.solver_tolerance, unavoidable)
        sweeps.truncation_weights = _truncation_weights(values, moments.mean)
        sweeps.sweep()

        previous_decrease = decrease
        decrease = abs(sum(values) - sum(sweeps.values.tolist()))
        rate = decrease / previous_decrease if decrease < previous_decrease else 0.0
        values = sweeps.values.tolist()
        vectors = [sweeps.train(dtype, index) for index in range(len(values))]
        ranks = vectors[0].ranks

        noise_floor = ROUNDING_ERRORS_PER_CORE * sqrt_modes * float(sweeps.rounding_error)
        scale = residual_scale(values, noise_floor)
        previous_residual = residual
        residual = _residual(A, sweeps, ranks, target=max(rtol * scale, noise_floor))
        error = max(residual / scale, machine_epsilon) if scale > 0 else math.inf

        limit = None
        if residual <= noise_floor or error == machine_epsilon:
            limit = Shortfall.ROUNDING
            if abs(moments.mean - values[0]) <= noise_floor:
                error = 0.0  # The lowest eigenvalue is the mean, so all others, or nearly all, equal it.
        elif sweeps.cap_cost > 0:
            # Further sweeps are useless once they lower the values by less than the cap raises them.
            if _next_decrease(decrease, rate) <= sweeps.cap_cost:
                limit = Shortfall.MAX_RANK
        elif residual > previous_residual / 2:
            step_fraction /= _TIGHTENING  # The truncations cost more than their local residuals showed.
        yield Iterate(vectors, ranks, error, limit, sweeps.values)
        if limit is Shortfall.MAX_RANK and rate > 0 and error > _FAR_FROM_RTOL * rtol:
            return  # The values have settled, so no sweep is spent on confirming the limit.


def _truncation_weights(values: Sequence[float], mean: float) -> Array:
    """Each value's relative distance from the mean: about the residual that a random error adds.

    A vector in a massively degenerate level is insensitive to truncation, and may have any rank. With an
    equal weight it would mix into the bases of the others, and no truncation would leave those accurate.
    """
    distances = abs(np.array(values) - mean)
    if distances.max() == 0:
        return np.ones(len(values))
    return np.asarray(np.maximum(distances / distances.max(), _MIN_TRUNCATION_WEIGHT))


def _residual(A: TTMatrix, sweeps: DmrgSweeps, ranks: Sequence[int], target: float) -> float:
    """The largest residual norm: exact if that is cheap or the estimate meets `target`, else the estimate."""
    product_rank = max((matrix_rank * rank for matrix_rank, rank in zip(A.ranks, ranks)), default=1)
    if product_rank <= _MAX_CHEAP_RANK or sweeps.estimated_residual <= target:
        return float(sweeps.exact_residuals().max())
    return sweeps.estimated_residual


def _next_decrease(decrease: float, rate: float) -> float:
    """How much the next sweep will lower the values, if the decreases shrink geometrically at this `rate`."""
    if rate == 0:
        return decrease
    return max(rate, _MIN_CONVERGENCE_RATE) * decrease
