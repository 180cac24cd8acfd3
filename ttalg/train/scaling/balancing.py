"""Sweeps over cores that cannot overflow or underflow.

The norm of a long train, or a product of some of its cores, can lie far outside the floating-point range
although every entry is ordinary. So functions on lists of cores return a `Scaled` list, which represents the
tensor of those cores times a power of two. `absorb_exponent` converts such a list back to plain cores.

*Balancing* is a change of gauge by diagonal matrices D_k of powers of two::

    G_k[:, i]  ->  D_{k-1} G_k[:, i] D_k^{-1}

chosen so that every product of leading cores has a *safe size*, as `ttalg.linalg.scaled.safe_exponent`
defines it. Each index of a bond needs its own exponent: the terms of a sum can differ by a factor of 1e1000
in the middle of a train, and be equal at its end. Powers of two change no digit, and gradients pass through
them as through any constant factor.

The *carry* of a sweep is the matrix that one step passes to the next, such as the R of a QR factorization. It
stands for the product of all cores so far. An array is *traced* while PyTorch or JAX records its operations.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ttalg._util.types import Array
from ttalg.linalg import Scaled, triangular_factor
from ttalg.linalg.backend import dtype_of, is_non_numpy, namespace
from ttalg.linalg.backend.tracing import for_checks, is_traced
from ttalg.linalg.factorizations.lapack import cholesky_factor
from ttalg.linalg.ranges import checked_shift, checked_shifts, has_safe_columns, is_safe
from ttalg.linalg.scaled import ZERO_EXPONENT, ldexp, max_exponents, read_exponent, safe_exponent, safe_limit
from ttalg.train.cores import has_zero_core, identity, times_core

Factor = TypeVar("Factor")

_CORES_PER_READ = 8
"""The number of products that a sweep on a device checks at once, since each check waits for the device.

A failed check repeats those steps.
"""

_MAX_SMALL_CORE = 2**9
"""On NumPy cores up to this size a check costs as much as a step, so their checks are batched too."""

_MIN_NONZERO_EXPONENT = ZERO_EXPONENT // 2
"""Separates the exponents of nonzero numbers from `ZERO_EXPONENT` plus any ordinary exponent."""

_CHOLESKY_ENTRIES = 2**14
"""Above this size, the Cholesky factor of its Gram matrix is a faster route to the R of a tall matrix."""


class _ScaledProduct(NamedTuple):
    """One step of a sweep with separate exponents."""

    product: Array
    """The (m * n, r') product of the carry and `core`. Each column is zero, or has a safe size."""

    core: Array
    """The (r, n, r') core, with the left bond's exponents multiplied in and the right bond's divided out."""

    exponents: Any
    """The r' exponents of the right bond."""


def stayed_in_range(products: Sequence[Array], factors: Sequence[Array] = ()) -> bool:
    """Whether a chain of products in ordinary floating point was free of harmful overflow and underflow.

    `products` are the results of all its steps. If each entry has a safe size, then any term that underflowed
    is far below that entry's rounding error. An entry of zero may itself be an underflow, so it passes only
    if the `factors` of the chain are given, and are safe too.
    """
    products = for_checks(products)
    if is_safe(*products, zeros=False):
        return True
    return len(factors) > 0 and is_safe(*products) and is_safe(*for_checks(factors))


def sweep_right(
    cores: Sequence[Array], factorize: Callable[[int, Array], tuple[Factor, Array]]
) -> tuple[Scaled[list[Array]], list[Factor]]:
    """Sweep from left to right: multiply each core by the carry of the previous step, and factorize.

    The sweep runs in ordinary floating point while the products have a safe size, and with separate
    exponents from then on.

    Parameters
    ----------
    cores : sequence of N arrays
        The cores of a train.
    factorize : callable
        ``factorize(k, product)`` takes the (m * n, r') product of the carry and core k. It returns a factor
        to keep, and the (m', r') carry for the next core.

    Returns
    -------
    balanced : Scaled list of N arrays
        The same tensor, with cores whose leading products all have a safe size.
    factors : list of length N
        The factors that `factorize` kept for the balanced cores.
    """
    factors, carry = _sweep_unscaled(cores, factorize)
    balanced = list(cores[: len(factors)])
    exponents = None
    for k in range(len(factors), len(cores)):
        product, core, exponents = _scaled_product(carry, exponents, cores[k])
        factor, carry = factorize(k, product)
        balanced.append(core)
        factors.append(factor)
    exponent = 0 if exponents is None else read_exponent(exponents[0])  # The last bond has one index.
    return Scaled(balanced, exponent), factors


def _sweep_unscaled(
    cores: Sequence[Array], factorize: Callable[[int, Array], tuple[Factor, Array]]
) -> tuple[list[Factor], Array]:
    """Sweep until a product has an unsafe size. Return the factors before it, and the carry at that point."""
    is_check_costly = is_non_numpy(cores[0]) or _are_small(cores)
    interval = _CORES_PER_READ if is_check_costly else 1
    factors: list[Factor] = []
    unchecked = []
    carry = checked_carry = identity(1, cores[0])
    with np.errstate(all="ignore"):
        for k, core in enumerate(cores):
            unchecked.append(times_core(carry, core))
            is_check_due = len(unchecked) == interval or k == len(cores) - 1
            if is_check_due and not _have_safe_columns(unchecked):
                n_checked = k + 1 - len(unchecked)
                return factors[:n_checked], checked_carry
            factor, carry = factorize(k, unchecked[-1])
            factors.append(factor)
            if is_check_due:
                unchecked = []
                checked_carry = carry
    return factors, carry


def _are_small(cores: Sequence[Array]) -> bool:
    """Whether the work on these NumPy cores takes less time than the calls that start it."""
    return max([core.size for core in cores]) <= _MAX_SMALL_CORE


def _have_safe_columns(products: Sequence[Array]) -> bool:
    """`has_safe_columns`, after a sufficient test that takes fewer calls on several small matrices."""
    products = for_checks(products)
    if isinstance(products[0], np.ndarray) and len(products) > 1:
        magnitudes = abs(np.concatenate(products, axis=None))
        limit = safe_limit(magnitudes.dtype)
        if magnitudes.dot(magnitudes) < limit and magnitudes[magnitudes.argmin()] ** 2 > 1 / limit:
            return True
    return has_safe_columns(*products)


def _scaled_product(carry: Array, exponents: Any, core: Array) -> _ScaledProduct:
    """Multiply a carry by a core, with a separate exponent for each index of a bond.

    Parameters
    ----------
    carry : (m, r) array
        Column a represents ``carry[:, a] * 2**exponents[a]``.
    exponents : (r,) array or None
        The exponents of the left bond. None means zeros.
    core : (r, n, r') array
        The next core.
    """
    xp = namespace(core)
    core_exponents = max_exponents(core, axis=1)  # (r, r'): the largest exponent over the mode index.
    incoming = xp.zeros_like(core_exponents[:, :1]) if exponents is None else exponents[:, None]

    # A row of the core is inactive if it multiplies a zero column of the carry. Each column of the product
    # takes the exponent of its largest active term, and the inactive rows are shifted down to zero.
    is_active = xp.any(carry != 0, axis=0)[:, None]
    outgoing = xp.max(xp.where(is_active, core_exponents + incoming, ZERO_EXPONENT), axis=0)
    zero_column_exponent = 0
    inactive_shift = ZERO_EXPONENT
    if is_traced(carry, core):
        # Zeros have a gradient. So a zero column stays at the scale of the other columns, and inactive rows
        # are only limited to a safe size.
        highest = xp.max(outgoing)
        zero_column_exponent = xp.where(highest > _MIN_NONZERO_EXPONENT, highest, xp.max(incoming))
        inactive_shift = safe_exponent(dtype_of(core)) - core_exponents
    outgoing = xp.where(outgoing > _MIN_NONZERO_EXPONENT, outgoing, zero_column_exponent)
    shifts = incoming - outgoing
    # An inactive row takes the lower of its own shift and `inactive_shift`.
    shifts = xp.where(is_active | (shifts < inactive_shift), shifts, inactive_shift)
    core = ldexp(core, shifts[:, None, :])

    # Summation and cancellation change the size of a column, so normalize the actual product too.
    product = times_core(carry, core)
    correction = max_exponents(product, axis=0, zero=0)  # A zero column needs no correction.
    return _ScaledProduct(ldexp(product, -correction), ldexp(core, -correction), outgoing + correction)


def left_factors(
    cores: Sequence[Array], *, use_cholesky: bool = False
) -> tuple[Scaled[list[Array]], list[Array]]:
    """Run a left-to-right QR sweep, and keep only the triangular factors.

    Parameters
    ----------
    cores : sequence of N arrays
        The cores of a train.
    use_cholesky : bool, default=False
        Whether to factorize large, tall NumPy matrices by `cholesky_factor`, until that fails once.

    Returns
    -------
    balanced : Scaled list of N arrays
        The same tensor, with cores whose leading products all have a safe size.
    factors : list of N + 1 arrays
        ``factors[k]`` is the R of the product of the first k balanced cores, unfolded to (entries, rank).
        The last factor is 1 by 1, and its absolute value is the norm of the balanced cores' tensor.
    """
    try_cholesky = use_cholesky and not is_non_numpy(cores[0])

    def factorize(k: int, product: Array) -> tuple[Array, Array]:
        nonlocal try_cholesky
        if try_cholesky and product.size > _CHOLESKY_ENTRIES and len(product) > 2 * product.shape[1]:
            r = cholesky_factor(product)
            if r is not None:
                return r, r
            try_cholesky = False
        r = triangular_factor(product)
        return r, r

    balanced, triangular_factors = sweep_right(cores, factorize)
    return balanced, [identity(1, cores[0]), *triangular_factors]


def balance(cores: Sequence[Array]) -> Scaled[list[Array]]:
    """Scale the cores by powers of two so that every product of leading cores has a safe size."""
    # On small CPU tensors, a sweep of NumPy views finds out faster that no core needs scaling.
    views = for_checks(cores)
    if views is not cores and _are_small(views):
        (balanced_views, _), _ = left_factors(views)
        if all(map(operator.is_, balanced_views, views)):
            return Scaled(list(cores))
    balanced, _ = left_factors(cores)
    return balanced


def absorb_exponent(cores: Sequence[Array], exponent: Any, center: int | None = None) -> list[Array]:
    """Multiply the tensor by ``2**exponent``, and return plain cores.

    If `center` is given and the factor has a safe size, that core takes the whole factor. Otherwise the
    exponent is divided evenly among the cores. An OverflowError is raised if a core cannot hold its part.
    """
    cores = list(cores)
    exponent = read_exponent(exponent)
    if not is_non_numpy(exponent):
        if exponent == 0 or has_zero_core(cores):
            return cores
        if center is not None and abs(exponent) < safe_exponent(dtype_of(cores[0])):
            cores[center] = checked_shift(cores[center], exponent)
            return cores
    count = len(cores)
    # The parts differ by at most 1, and sum to the exponent.
    parts = [exponent * (k + 1) // count - exponent * k // count for k in range(count)]
    changed = [k for k, part in enumerate(parts) if is_non_numpy(part) or part != 0]
    shifted = checked_shifts([cores[k] for k in changed], [parts[k] for k in changed])
    for k, core in zip(changed, shifted):
        cores[k] = core
    return cores
