"""Orthogonalization, bond spectra and rounding, on plain lists of cores.

Results come as ``(cores, exponent)``: see `ttalg.train.scale`.
"""

from collections.abc import Sequence

import numpy as np

from ttalg._types import Array
from ttalg.linalg import qr, svd
from ttalg.linalg.exponents import rescale
from ttalg.train.cores import constant_cores, mirror, ranks_of, shape_of
from ttalg.train.ranks import Budget, feasible_ranks
from ttalg.train.scale import advance, last_exponent, left_factors


def move_right(core: Array, neighbour: Array) -> tuple[Array, Array]:
    """Make `core` left-orthogonal, and multiply the rest into its right `neighbour`."""
    q, triangle = qr(core.reshape(-1, core.shape[-1]))
    merged = triangle @ neighbour.reshape(len(neighbour), -1)
    return q.reshape(*core.shape[:-1], -1), merged.reshape(-1, *neighbour.shape[1:])


def move_left(neighbour: Array, core: Array) -> tuple[Array, Array]:
    """Make `core` right-orthogonal, and multiply the rest into its left `neighbour`."""
    q, triangle = qr(core.reshape(len(core), -1).T)
    merged = neighbour.reshape(-1, len(core)) @ triangle.T
    return merged.reshape(*neighbour.shape[:-1], -1), q.T.reshape(-1, *core.shape[1:])


def _sweep_right(cores: Sequence[Array]) -> tuple[list[Array], int]:
    """Make every core but the last left-orthogonal."""
    result, carry, exponents = [], np.ones((1, 1), cores[0].dtype), None
    for k, core in enumerate(cores):
        product, _, exponents = advance(carry, exponents, core)
        rank = len(carry)
        if k < len(cores) - 1:
            product, carry = qr(product)
        result.append(product.reshape(rank, core.shape[1], -1))
    return result, last_exponent(exponents)


def orthogonalize(cores: Sequence[Array], center: int) -> tuple[list[Array], int]:
    """Make the cores before `center` left-orthogonal and those after it right-orthogonal.

    The centre has a tame size, and its norm times ``2**exponent`` is the norm of the tensor.
    """
    center %= len(cores)
    if center == len(cores) - 1:
        return _sweep_right(cores)
    mirrored, exponent = _sweep_right(mirror(cores))
    result = mirror(mirrored)
    for k in range(center):
        result[k], result[k + 1] = move_right(result[k], result[k + 1])
    return [np.ascontiguousarray(core) for core in result], exponent


def truncate(cores: Sequence[Array], budget: Budget) -> tuple[list[Array], int]:
    """Round to the ranks that `budget` allows. All cores of the result but the first are right-orthogonal.

    With Q R the cores to the left of a bond and right-orthogonal cores to its right, the unfolding at that
    bond has the singular values and right singular vectors of R times the next core. So Q is never needed.
    """
    cores, factors, exponent = left_factors(cores)
    shape = shape_of(cores)
    if not factors[-1].any():
        return constant_cores(shape, 0, cores[0].dtype), 0
    for k in range(len(cores) - 1, 0, -1):
        wide = cores[k].reshape(len(cores[k]), -1)
        _, values, vh = svd(factors[k] @ wide)
        kept = vh[: budget.cut(k - 1, values)]
        cores[k] = kept.reshape(len(kept), shape[k], -1)
        carry, growth = rescale(wide @ kept.conj().T)
        cores[k - 1] = (cores[k - 1].reshape(-1, len(carry)) @ carry).reshape(-1, shape[k - 1], len(kept))
        exponent += growth
    return trim(cores, exponent)


def trim(cores: list[Array], exponent: int) -> tuple[list[Array], int]:
    """Remove, with no error, the ranks that a cut at one bond has made redundant at the bond before."""
    if ranks_of(cores) == feasible_ranks(shape_of(cores), ranks_of(cores)):
        return cores, exponent
    cores, first = orthogonalize(cores, -1)
    cores, second = orthogonalize(cores, 0)
    return cores, exponent + first + second


def bond_spectra(cores: Sequence[Array]) -> tuple[list[Array], int]:
    """The singular values of each of the N - 1 canonical matricizations, over ``2**exponent``."""
    cores, exponent = orthogonalize(cores, -1)
    spectra = []
    for k in range(len(cores) - 1, 0, -1):
        u, values, _ = svd(cores[k].reshape(len(cores[k]), -1))
        cores[k - 1] = cores[k - 1] @ (u * values)
        spectra.append(values)
    return spectra[::-1], exponent
