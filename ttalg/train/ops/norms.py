"""Inner products and norms of plain lists of cores, safe from overflow and underflow.

The inner product of trains with cores A_k and B_k is the last of the *environments*::

    E_0 = 1,    E_k = sum over i of  A_k[:, i]^H E_{k-1} B_k[:, i]

The norm is not the square root of that inner product, which would lose half the digits of a small difference
of trains. It is the last triangular factor of a QR sweep.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ttalg._util.types import Array
from ttalg.linalg import Scaled
from ttalg.linalg.backend import adjoint, dot, is_non_numpy, namespace, reshape
from ttalg.linalg.backend.tracing import detached, differential, is_traced
from ttalg.linalg.scaled import read_exponent, rescaled
from ttalg.train.cores import identity, promote, times_core
from ttalg.train.scaling.balancing import balance, left_factors, stayed_in_range


def scaled_inner(first: Sequence[Array], second: Sequence[Array]) -> Scaled[Any]:
    """The inner product of two trains. `first` is conjugated."""
    first, second = promote(first, second)
    with np.errstate(all="ignore"):
        environments = _environments(first, second)
        if stayed_in_range(environments, [*first, *second]):
            return Scaled(environments[-1][0, 0])

    # Repeat the sweep on rescaled cores, with a power of two taken out of each environment.
    first, first_exponent = balance(first)
    second, second_exponent = balance(second)
    exponent = first_exponent + second_exponent
    environment = identity(1, first[0])
    for first_core, second_core in zip(first, second):
        environment, step_exponent = rescaled(_next_environment(environment, first_core, second_core))
        exponent = exponent + step_exponent
    return Scaled(environment[0, 0], read_exponent(exponent))


def scaled_norm(cores: Sequence[Array]) -> Scaled[Any]:
    """The Frobenius norm of a train."""
    balanced, triangular_factors = left_factors(cores)
    cores, exponent = balanced
    norm = abs(triangular_factors[-1][0, 0])
    if not is_non_numpy(norm):
        return Scaled(float(norm), exponent)
    if is_traced(*cores):
        # The value comes from QR, but the derivatives come from the squared norm. That is a polynomial in the
        # cores, so it has derivatives of all orders even where the cores are rank-deficient.
        xp = namespace(norm)
        norm = detached(norm)
        squared_norm = xp.real(_environments(cores, cores)[-1][0, 0])
        relative_change = differential(squared_norm) / xp.where(norm > 0, norm, 1) ** 2
        norm = norm * xp.sqrt(1 + relative_change)
    return Scaled(norm, exponent)


def _environments(first: Sequence[Array], second: Sequence[Array]) -> list[Array]:
    """The environments E_1 to E_N, in ordinary floating point."""
    environments = [dot(adjoint(first[0][0, ...]), second[0][0, ...])]
    for k in range(1, len(first)):
        environments.append(_next_environment(environments[-1], first[k], second[k]))
    return environments


def _next_environment(environment: Array, first_core: Array, second_core: Array) -> Any:
    """Contract an (r, s) environment with an (r, n, r') core and an (s, n, s') core, to shape (r', s')."""
    unfolded = reshape(first_core, -1, first_core.shape[2])
    return dot(adjoint(unfolded), times_core(environment, second_core))
