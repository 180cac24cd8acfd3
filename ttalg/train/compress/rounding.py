"""TT-rounding: lower the ranks of a train to a tolerance, in O(N n r^3) operations.

The method has two sweeps (Oseledets, "Tensor-train decomposition", 2011):

1. From left to right, QR factorizations give the product of the first k cores as ``Q_k R_k``.
2. From right to left, each bond is truncated by an SVD. The cores after core k are right-orthogonal by then,
   so the unfolding before mode k has the singular values and right singular vectors of the small matrix
   ``R_k G_k``, where ``G_k`` is core k with shape (r, n * r')::

       R_k G_k = U S V^H          truncated to the rank that the error budget allows
       new core k = V^H
       G_{k-1} = core k - 1 times (G_k V)

Unlike the textbook version, this one never forms ``Q_k``: the second sweep runs on the original cores.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ttalg._util.types import Array
from ttalg.linalg import Scaled, leading_columns, to_numpy
from ttalg.linalg.backend import adjoint, dot, dtype_of, namespace, norms, reshape
from ttalg.linalg.backend.tracing import is_traced
from ttalg.linalg.scaled import read_exponent, rescaled
from ttalg.train.compress.gram import GramShortcut
from ttalg.train.compress.truncation import ErrorBudget
from ttalg.train.cores import core_times, zero_cores
from ttalg.train.ops.orthogonal import drop_redundant_ranks
from ttalg.train.scaling.balancing import left_factors

_NORM_AGREEMENT = 1e-3
"""Two computations of a norm that differ by more than this fraction have measured only rounding error."""


def round_cores(cores: Sequence[Array], budget: ErrorBudget) -> Scaled[list[Array]]:
    """Round to the ranks that `budget` allows. All cores of the result but the first are right-orthogonal."""
    (balanced, exponent), factors = left_factors(cores, use_cholesky=True)

    def contract_right(k: int, matrix: Array) -> Array:
        product: Array = core_times(balanced[k], matrix)
        return product

    return truncation_sweep(factors, contract_right, exponent, budget)


def truncation_sweep(
    factors: Sequence[Array],
    contract_right: Callable[[int, Array], Array],
    exponent: int,
    budget: ErrorBudget,
) -> Scaled[list[Array]]:
    """The second sweep of rounding, from right to left.

    Parameters
    ----------
    factors : sequence of N + 1 arrays
        The triangular factors ``R_k`` from `ttalg.train.scaling.balancing.left_factors`, or their sketches.
    contract_right : callable
        ``contract_right(k, matrix)`` is core k times an (r', s) matrix, with shape (r, n * s).
    exponent : int
        The tensor is the train of those cores times ``2**exponent``.
    budget : ErrorBudget
        The rule that chooses the ranks, and records the error.

    Returns
    -------
    Scaled list of N arrays
        The rounded cores. All but the first are right-orthogonal.
    """
    n_modes = len(budget.shape)
    shortcut = GramShortcut(budget)
    last_core = contract_right(n_modes - 1, factors[0])  # The first factor is the 1 by 1 identity.

    center = last_core  # G_k, divided by 2**center_exponent to keep it in range.
    center_exponent = 0
    right_rank = 1
    new_cores = []
    for k in range(n_modes - 1, 0, -1):
        bond = k - 1
        unfolding = dot(factors[k], center)
        basis = shortcut.column_basis(unfolding.T, bond)
        if basis is None:
            basis = leading_columns(unfolding.T, partial(budget.choose_rank, bond))  # Its transpose is V^H.
        rank = basis.shape[1]
        new_cores.append(reshape(basis.T, rank, -1, right_rank))
        coordinates = rescaled(dot(adjoint(basis), center.T))  # The transpose of G_k V.
        center = contract_right(k - 1, coordinates.mantissa.T)
        center_exponent = center_exponent + coordinates.exponent
        right_rank = rank

    center_exponent = read_exponent(center_exponent)
    if not is_traced(center) and _has_cancelled(factors, last_core, Scaled(center, center_exponent), budget):
        return Scaled(zero_cores(budget.shape, center))
    first_core = reshape(center, 1, -1, right_rank)
    return drop_redundant_ranks(
        [first_core, *reversed(new_cores)], exponent + center_exponent
    )  # Removes redundant ranks.


def _has_cancelled(
    factors: Sequence[Array], last_core: Array, first_core: Scaled[Array], budget: ErrorBudget
) -> bool:
    """Whether the tensor is only the rounding error of a cancellation such as ``a - a``.

    Such noise has full rank, so truncation would keep it. It is recognized by two signs: its norm is as small
    as the rounding error of its terms, and the two sweeps disagree on that norm. The QR sweep ended in
    `last_core`, and the truncation sweep in `first_core`.
    """
    xp = namespace(last_core)
    qr_norm = abs(to_numpy(factors[-1]).item())
    with np.errstate(over="ignore"):
        # The tensor is a sum with one term for each index of the last bond.
        term_norms = norms(norms(factors[-2], axis=0)[:, None] * last_core, axis=1)
    # The rounding errors of the N steps of a sweep add up in squares.
    relative_noise = 2 * math.sqrt(len(budget.shape)) * np.finfo(dtype_of(last_core)).eps
    if qr_norm > relative_noise * float(xp.sum(term_norms)):
        return False
    mantissa_norm = float(norms(reshape(first_core.mantissa, -1), axis=0))
    rounded_norm = float(Scaled(mantissa_norm, first_core.exponent))
    expected_norm = qr_norm * math.sqrt(1 - budget.error**2)
    return qr_norm == 0 or not math.isclose(rounded_norm, expected_norm, rel_tol=_NORM_AGREEMENT)
