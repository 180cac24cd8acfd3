"""Expectation values and correlations of a train, taken as a quantum state.

The train is normalized and made right-orthogonal, so everything to the right of the last operator contracts
to the identity. One pass from the left then gives all values. With E the environment of ``x^H x``::

    E_{k+1} = sum over i of     x_k[i]^H E_k x_k[i]
    <a_k>   = sum over i, j of  a[i, j] trace(x_k[i]^H E_k x_k[j])

Source: Schollwoeck, "The density-matrix renormalization group in the age of matrix product states", Annals of
Physics 326 (2011), section 4.2.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ttalg._util.memory import require_memory
from ttalg._util.types import Array
from ttalg.equations.environments import (
    BOUNDARY,
    extend,
    extend_unscaled,
    project,
    project_unscaled,
    scaled_slices,
)
from ttalg.equations.operands import are_equal, check_operands, rms_singular_value
from ttalg.linalg.ranges import is_safe
from ttalg.linalg.validation import as_finite, require_numpy
from ttalg.train.matrix import TTMatrix
from ttalg.train.ops.orthogonal import orthogonalize
from ttalg.train.tensor_train import TensorTrain


def expectation(x: TensorTrain, A: TTMatrix | ArrayLike) -> Any:
    """The expectation value ``x^H A x / x^H x`` of a TT-matrix, or of a single-site operator on each mode.

    Parameters
    ----------
    x : TensorTrain
        The state, with N modes. It may have any norm but zero.
    A : TTMatrix or array_like of shape (n, n)
        The operator. An array acts on each mode in turn, so every mode of x must have size n.

    Returns
    -------
    scalar or ndarray of shape (N,)
        One value for a TT-matrix, and one for each mode for an array. Real if A is Hermitian.

    Raises
    ------
    ValueError
        If the shape of A does not match that of x.
    ZeroDivisionError
        If x is zero.

    Examples
    --------
    >>> x = ttalg.tt_svd([[0, 3], [4, 0]])
    >>> ttalg.expectation(x, np.diag([0, 1])).round(9)
    array([0.64, 0.36])
    """
    cores = _normalized_cores("expectation", x)
    if isinstance(A, TTMatrix):
        check_operands("expectation", A, x)
        return _matrix_expectation(cores, A, np.result_type(A.dtype, x.dtype))
    return _single_site_expectations(cores, _as_single_site_operator(A, "A", x))


def correlations(x: TensorTrain, a: ArrayLike, b: ArrayLike) -> Array:
    """The expectation values of `a` on one mode and `b` on another, for all pairs of modes.

    Parameters
    ----------
    x : TensorTrain
        The state, with N modes of size n. It may have any norm but zero.
    a, b : array_like of shape (n, n)
        Single-site operators.

    Returns
    -------
    ndarray of shape (N, N)
        Entry (i, j) has `a` on mode i and `b` on mode j, and the diagonal has ``a @ b``. The product of their
        separate expectation values is not subtracted. Real if a, b and ``a @ b`` are Hermitian.

    Raises
    ------
    ValueError
        If an operator does not match every mode of x.
    ZeroDivisionError
        If x is zero.

    Examples
    --------
    >>> z = np.diag([1, -1])
    >>> ttalg.correlations(ttalg.tt_svd([[0, 3], [4, 0]]), z, z).round(9)
    array([[ 1., -1.],
           [-1.,  1.]])
    """
    cores = _normalized_cores("correlations", x)
    require_memory(x.ndim**2 * x.dtype.itemsize, f"A table of correlations of {x.ndim:,} modes")
    a = _as_single_site_operator(a, "a", x)
    b = _as_single_site_operator(b, "b", x)
    product = a @ b
    result = np.zeros((x.ndim, x.ndim), np.result_type(x.dtype, a, b))

    # Three stacks of environments: one with no operator, and one for each earlier mode that has a, or b.
    plain = np.ones((1, 1, 1), result.dtype)
    with_a = np.empty((0, 1, 1), result.dtype)
    with_b = np.empty((0, 1, 1), result.dtype)
    for k, core in enumerate(cores):
        result[:k, k] = _measure(with_a, core, b)
        result[k, :k] = _measure(with_b, core, a)
        result[k, k] = _measure(plain, core, product)[0]
        with_a = np.concatenate([_transfer(with_a, core), _transfer(plain, core, a)])
        with_b = np.concatenate([_transfer(with_b, core), _transfer(plain, core, b)])
        plain = _transfer(plain, core)
    if np.iscomplexobj(result) and all(_is_hermitian(operator) for operator in (a, b, product)):
        return result.real.copy()
    return result


def _matrix_expectation(cores: list[Array], A: TTMatrix, dtype: np.dtype[Any]) -> Any:
    """``x^H A x`` for the unit vector x with these cores."""
    value = _quadratic_form(cores, A).astype(dtype)[0, 0, 0]
    if dtype.kind != "c":
        return value
    # `_is_hermitian` compares Frobenius norms, which can miss a term that acts on few states, such as x.
    # So the imaginary part must also be negligible, beside the real part or beside the matrix.
    rtol = np.finfo(dtype).eps ** 0.5
    imaginary = abs(value.imag)
    is_negligible = imaginary <= rtol * abs(value.real) or imaginary <= rtol * float(rms_singular_value(A))
    if is_negligible and _is_hermitian(A):
        return value.real.copy()
    return value


def _quadratic_form(cores: list[Array], A: TTMatrix) -> Any:
    """The last environment of ``x^H A x``. It takes separate exponents only if a number is of unsafe size."""
    environments = [BOUNDARY.mantissa]
    with np.errstate(all="ignore"):
        for matrix_core, core in zip(A.cores, cores):
            extended = extend_unscaled(environments[-1], matrix_core, core)
            environments.append(project_unscaled(extended, core))
    # One check for each core keeps the temporary arrays small.
    if all(is_safe(*arrays) for arrays in zip(environments[1:], A.cores, cores)):
        return environments[-1]

    environment = BOUNDARY
    for matrix_core, core in zip(A.cores, cores):
        environment = project(extend(environment, scaled_slices(matrix_core), core), core)
    return environment.unscaled()


def _single_site_expectations(cores: list[Array], operator: Array) -> Array:
    """The expectation value of `operator` on each mode, for the unit vector with these cores."""
    values = []
    environment = np.ones((1, 1, 1), cores[0].dtype)
    for core in cores:
        values.append(_measure(environment, core, operator)[0])
        environment = _transfer(environment, core)
    result = np.array(values)
    if np.iscomplexobj(result) and _is_hermitian(operator):
        return result.real.copy()
    return result


def _normalized_cores(function_name: str, x: TensorTrain) -> list[Array]:
    """The cores of ``x / |x|``, all right-orthogonal."""
    if not isinstance(x, TensorTrain):
        raise TypeError(f"{function_name} takes a train first, got {type(x).__name__}.")
    require_numpy(function_name, x)
    cores, _ = orthogonalize(x.cores, 0)
    if not cores[0].any():
        raise ZeroDivisionError("The zero tensor has no expectation values.")
    return [cores[0] / np.linalg.norm(cores[0]), *cores[1:]]


def _as_single_site_operator(data: ArrayLike, name: str, x: TensorTrain) -> Array:
    """The argument called `name` as a finite matrix that can act on every mode of x."""
    matrix = as_finite(data, name)
    if any(matrix.shape != (size, size) for size in x.shape):
        raise ValueError(
            f"{name} has shape {matrix.shape}, so it cannot act on every mode of shape {x.shape}. "
            "For single modes, take the expectation of a matrix from TTMatrix.from_terms."
        )
    return matrix


def _transfer(environments: Array, core: Array, operator: Array | None = None) -> Array:
    """Move a stack of (rank, rank) environments past a core, on which an optional `operator` acts."""
    left_rank, mode_size, right_rank = core.shape
    bra = core.reshape(-1, right_rank).conj().T
    ket = core if operator is None else operator @ core
    with_ket = environments @ ket.reshape(left_rank, -1)
    return np.asarray(bra @ with_ket.reshape(-1, left_rank * mode_size, right_rank))


def _measure(environments: Array, core: Array, operator: Array) -> Array:
    """The expectation value for each environment, with `operator` on this core and the identity after it."""
    bra = core.reshape(len(core), -1).conj()
    ket = (operator @ core).reshape(len(core), -1)
    return np.tensordot(environments, bra @ ket.T, 2)


def _is_hermitian(operator: TTMatrix | Array) -> bool:
    """Whether an operator equals its conjugate transpose up to rounding error."""
    A = operator if isinstance(operator, TTMatrix) else TTMatrix.kron([operator])
    return are_equal(A, A.H)
