"""Every public operation agrees with dense NumPy, on NumPy, torch, jax, CuPy and array-api-strict."""

import inspect
import re

import numpy as np
import pytest
from hypothesis import settings

import ttalg
from conformance.libraries import LIBRARIES
from conformance.numpy_operations import NUMPY_OPERATIONS
from conformance.operands import dense, drawn_cases, norm, uneven_case
from conformance.operations import OPERATIONS
from ttalg.interop import tensornetwork
from ttalg.linalg import to_numpy

ROUNDING_ERRORS = 100
"""The error that an operation may make, in machine epsilons times the size of its operands."""

DRAWN_FOR_JAX = 6

DESCRIPTIONS = {
    "shape",
    "row_shape",
    "col_shape",
    "ndim",
    "size",
    "ranks",
    "dtype",
    "n_parameters",
    "__len__",
}
"""Public members that compute nothing. One test covers them all."""

NOT_ALGEBRA = {"available_solvers", "get_solver", "register_solver", "migrate"}
NOT_OPERATORS = {"__init__", "__repr__", "__reduce__", "__array__"}


@pytest.fixture(params=LIBRARIES)
def library(request):
    return LIBRARIES[request.param]()


def cases_for(library):
    """The cases in the precisions that `library` has.

    JAX compiles for a minute for each case, so it gets the others only in the thorough profile.
    """
    cases = [uneven_case(np.float32)]
    is_thorough = not settings().derandomize
    if is_thorough or not library.compiles_each_shape:
        cases += [uneven_case(np.float32, 1e25), uneven_case(np.complex64, 1e-25)]
        cases += [uneven_case(np.complex128), uneven_case(np.float64, 1e200)]
        cases += drawn_cases()[-DRAWN_FOR_JAX:] if library.compiles_each_shape else drawn_cases()
    return [case for case in cases if library.has_double or np.finfo(case.dtype).bits == 32]


def as_list(result):
    return result if isinstance(result, list) else [result]


def is_ordinary(size, dtype):
    """Whether a plain float can hold numbers of that size, and their rounding errors."""
    limits = np.finfo(dtype)
    return size == 0 or limits.tiny / limits.eps < size < limits.max * limits.eps


def assert_in_library(result, like, dtype):
    array = result.cores[0] if hasattr(result, "cores") else result
    if not isinstance(like, np.ndarray):
        assert type(array) is type(like)
        assert array.device == like.device
    if not isinstance(array, float):  # NumPy's norms are Python's floats.
        assert np.finfo(to_numpy(array).dtype).bits == np.finfo(dtype).bits


def assert_agrees(result, expected, scale, dtype):
    limits = np.finfo(dtype)
    actual = dense(result)
    assert actual.shape == np.shape(expected)
    tolerance = ROUNDING_ERRORS * limits.eps * max(scale, norm(expected))
    if not hasattr(result, "cores"):  # A dense result may overflow or underflow, where a train must not.
        if max(scale, norm(expected)) > limits.max:
            return
        tolerance += limits.tiny * np.sqrt(actual.size)
    assert norm(actual - expected) <= tolerance


def check(operation, case, library):
    operands = case.moved(library.move)
    scale = operation.error_scale(case.size)
    try:
        with library.mode():
            results = as_list(operation.run(operands))
    except OverflowError:  # The one excuse: the result has a size that its cores cannot hold.
        assert not is_ordinary(scale, case.dtype)
        return
    for result, expected in zip(results, as_list(operation.reference(case.dense)), strict=True):
        assert_in_library(result, operands.array, case.dtype)
        assert_agrees(result, expected, scale, case.dtype)


@pytest.mark.parametrize("name", OPERATIONS)
def test_operation(name, library):
    operation = OPERATIONS[name]
    cases = [case for case in cases_for(library) if operation.applies(case.dense, case.size)]
    assert cases
    for case in cases:
        try:
            check(operation, case, library)
        except Exception as error:
            error.add_note(repr(case))
            raise


@pytest.mark.parametrize("name", NUMPY_OPERATIONS)
def test_numpy_operation(name, library):
    operation = NUMPY_OPERATIONS[name]
    case = uneven_case(np.complex128 if library.has_double else np.complex64)
    operands = case.moved(library.move)
    if operation.refuses_other_libraries and not isinstance(operands.array, np.ndarray):
        with pytest.raises(TypeError, match="works on NumPy only"):
            operation.run(operands)
        return
    expected = operation.reference(case.dense)
    tolerance = 1e-7 if library.has_double else 1e-4
    assert norm(dense(operation.run(operands)) - expected) <= tolerance * norm(expected)


def test_descriptions(library):
    operands = uneven_case(np.float32).moved(library.move)
    t, A = operands.t, operands.A
    assert (t.shape, t.ndim, t.size, len(t), t.ranks, t.n_parameters) == ((3, 2, 4), 3, 24, 3, (3, 2), 29)
    assert (A.row_shape, A.col_shape, A.shape, A.ranks, A.n_parameters) == (
        (2, 3, 1),
        t.shape,
        (6, 24),
        (2, 3),
        60,
    )
    assert t.dtype == A.dtype == operands.array.dtype


def test_redundant_ranks_are_found(library):
    for dtype in (np.float32, np.complex128 if library.has_double else np.complex64):
        operands = uneven_case(dtype).moved(library.move)
        for value in (operands.t, operands.A):
            with library.mode():
                assert (value + value).round().ranks == value.ranks


def public_members(cls):
    own = {name for base in cls.__mro__[:-1] for name, member in vars(base).items() if _is_code(member)}
    public = {name for name in own if not name.startswith("_") or name.endswith("__")}
    return {f"{cls.__name__}.{name}" for name in public - DESCRIPTIONS - NOT_OPERATORS}


def _is_code(member):
    return inspect.isfunction(member) or isinstance(member, property | classmethod | staticmethod)


def public_functions(module, prefix=""):
    names = getattr(module, "__all__", None)
    if names is None:
        names = [name for name, member in vars(module).items() if inspect.getmodule(member) is module]
    functions = [name for name in names if inspect.isfunction(getattr(module, name))]
    return {prefix + name for name in functions if not name.startswith("_")}


def test_the_tables_name_every_public_operation():
    public = public_functions(ttalg) - NOT_ALGEBRA
    public |= public_functions(ttalg.qtt, "qtt.") | public_functions(tensornetwork, "tensornetwork.")
    for cls in (ttalg.TensorTrain, ttalg.TTMatrix, ttalg.TangentSpace):
        public |= public_members(cls)
    # A row's name is its operation, or two joined by "and", and then what sets the row apart.
    rows = [part for row in OPERATIONS | NUMPY_OPERATIONS for part in row.split(" and ")]
    assert public == {re.match(r"[\w.]+", row).group() for row in rows}
