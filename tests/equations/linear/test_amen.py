"""`solve`, against dense solutions and closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ttalg
from algebra_checks import dense, norm
from operator_cases import (
    LAPLACIAN,
    ONES,
    distance,
    expand_matrix,
    quantized_second_difference,
    second_difference,
    warnings_of,
)
from ttalg import ConvergenceWarning, TensorTrain, TTMatrix
from ttalg.equations import environments
from ttalg.equations.linear import local_solver
from ttalg.equations.linear.residual import residual_bound, safety_factor
from ttalg.testing.strategies import tensor_trains, tt_matrices


def residual_norm(A, x, b):
    """``|A x - b|``, computed densely."""
    return norm(expand_matrix(A.cores) @ dense(x).ravel() - dense(b).ravel())


@given(tt_matrices(square=True, extreme_scale=False), st.data())
def test_solve_agrees_with_dense(A, data):
    spectral_norm = float(np.linalg.norm(A.full(), 2))
    shift = 1.2 * spectral_norm if spectral_norm > 0 else 1.0  # The shift makes A well-conditioned.
    A = A + shift * TTMatrix.identity(A.row_shape, A.dtype)
    b = data.draw(tensor_trains(A.row_shape, dtype=A.dtype))
    x = ttalg.solve(A, b)
    assert x.dtype == A.dtype
    rtol = 1e-4 if np.finfo(A.dtype).bits == 32 else 1e-8
    assert residual_norm(A, x, b) <= rtol * norm(dense(b))


def test_a_right_hand_side_whose_terms_cancel_gives_zero():
    b = TensorTrain([np.outer([-3.0, -3], [5, 7])[None], np.outer([7.0, -5], [-2, 2])[..., None]])
    assert not dense(b).any()
    assert not dense(ttalg.solve(TTMatrix.kron_sum([np.diag([1.0, 2]) + 0.1] * 2), b)).any()


def test_poisson_in_twelve_dimensions_gives_the_exact_solution():
    """Second differences are exact for the product of the parabolas x (1 - x)."""
    size = 32
    modes = 12
    grid = np.arange(1, size + 1) / (size + 1)
    parabola = (grid * (1 - grid))[None, :, None]
    curvature = np.full((1, size, 1), 2.0)
    source = sum(TensorTrain([curvature if j == k else parabola for j in range(modes)]) for k in range(modes))
    A = TTMatrix.kron_sum([second_difference(size) * (size + 1) ** 2] * modes)
    x = ttalg.solve(A, source, rtol=1e-10)
    assert distance(x, TensorTrain([parabola] * modes)) < 1e-10
    assert max(x.ranks) == 1


@pytest.mark.parametrize(
    "matrix",
    [
        TTMatrix.kron_sum([second_difference(12) + 3 * (np.eye(12) - np.eye(12, k=-1))] * 3),
        TTMatrix.kron_sum([second_difference(10) - 0.3 * np.eye(10)] * 3),
        TTMatrix.kron_sum([second_difference(10) + 0.3j * np.eye(10, k=1)] * 3),
        TTMatrix.kron([[[0, 1], [-1, 0]]] * 9),
        TTMatrix.random((4,) * 4, (4,) * 4, 3, rng=0),
        TTMatrix.kron_sum([quantized_second_difference(5)] * 2),
    ],
    ids=["convection", "indefinite", "complex", "skew", "random", "quantized"],
)
def test_solve_converges_for_difficult_matrices(matrix):
    b = TensorTrain.random(matrix.row_shape, 2, rng=1)
    x = ttalg.solve(matrix, b)
    assert residual_norm(matrix, x, b) <= 1e-8 * b.norm()


@pytest.mark.parametrize(("matrix_scale", "scale"), [(1e200, 1e-200), (1e-200, 1e200), (1e-20, 1e-20)])
def test_scaling_the_operands_only_scales_the_solution(matrix_scale, scale):
    unscaled = ttalg.solve(LAPLACIAN, ONES)
    x = ttalg.solve(LAPLACIAN * matrix_scale, ONES * scale)
    assert x.ranks == unscaled.ranks
    assert distance(x / scale * matrix_scale, unscaled) < 1e-8


def test_a_good_guess_saves_sweeps():
    x = ttalg.solve(LAPLACIAN, ONES, rtol=1e-10)
    assert distance(ttalg.solve(LAPLACIAN, ONES, x0=x, max_sweeps=1), x) < 1e-8
    assert distance(ttalg.solve(LAPLACIAN, ONES, x0=0 * x), x) < 1e-8


@pytest.mark.parametrize(
    ("matrix", "options", "cause"),
    [
        (LAPLACIAN, {"max_rank": 2}, "max_rank"),
        (LAPLACIAN, {"max_sweeps": 1}, "max_sweeps"),
        (TTMatrix.kron([np.diag([1, 0, 1])] * 4), {}, "singular"),
        (quantized_second_difference(20), {}, "rounding error"),
    ],
)
def test_solve_reports_the_residual_that_it_reached(matrix, options, cause):
    b = TensorTrain.ones(matrix.row_shape)
    with pytest.warns(ConvergenceWarning, match=cause) as caught:
        x = ttalg.solve(matrix, b, **options)
    warning = caught[0].message
    assert np.isclose(warning.reached, distance(matrix @ x, b), rtol=0.5, atol=0)
    assert f"{warning.reached:.2e}" in str(warning)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("modes", [1, 3])
def test_a_singular_system_without_a_solution_is_reported_as_singular(modes):
    neumann = TTMatrix.kron_sum([[[1, -1], [-1, 1]]] * modes)
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        ttalg.solve(neumann, TensorTrain.ones((2,) * modes))
    with pytest.warns(ConvergenceWarning, match="singular"):
        ttalg.solve(neumann, TensorTrain.random((2,) * modes, 2, rng=0))


@pytest.mark.parametrize("seed", range(9))
def test_solve_meets_its_tolerance_or_reports_its_residual(seed):
    rng = np.random.default_rng(seed)
    shape = [(2,) * 7, (5, 4, 6), (3,) * 4][seed % 3]
    dtype = complex if seed % 2 else float
    max_rank = 4 if seed % 4 == 3 else 256
    general = TTMatrix.random(shape, shape, 2, rng=rng, dtype=dtype)
    hermitian = general + general.H
    definite = general.H @ general
    A = [general, hermitian, definite][seed // 3]
    b = TensorTrain.random(shape, 2, rng=rng)
    x, warned = warnings_of(lambda: ttalg.solve(A, b, max_rank=max_rank))
    residual = residual_norm(A, x, b) / b.norm()
    if warned:
        assert residual / 2 <= warned[0].reached <= 2 * residual
    else:
        assert residual <= 1e-8


def near_identity(shape, rank, dtype):
    """A well-conditioned matrix of high rank."""
    perturbation = TTMatrix.random(shape, shape, rank, rng=2, dtype=dtype)
    return TTMatrix.identity(shape) + perturbation * (1 / perturbation.norm())


@pytest.mark.parametrize("dtype", [float, complex])
def test_a_matrix_of_high_rank_is_solved_without_factorizing_its_residual(dtype, monkeypatch):
    shape = (4, 3, 4, 5, 2, 4, 3)
    A = near_identity(shape, 70, dtype)
    exact = TensorTrain.random(shape, 5, rng=3, dtype=dtype)
    b = A @ exact
    factorized_sizes = []
    factorize = environments.triangular_factor
    monkeypatch.setattr(
        environments, "triangular_factor", lambda m: factorized_sizes.append(m.shape[1]) or factorize(m)
    )
    x = ttalg.solve(A, b)
    assert norm(A @ dense(x).ravel() - dense(b).ravel()) <= 1e-8 * b.norm()
    assert max(x.ranks) == 5
    assert max(factorized_sizes) < max(b.ranks)


@pytest.mark.parametrize(("rank", "is_exact"), [(2, True), (40, False)])
@pytest.mark.parametrize("dtype", [float, complex])
def test_the_residual_bound_is_exact_or_a_known_factor_too_high(rank, is_exact, dtype, rng):
    """The residual has rank 1, for which a sketch varies most, and is far smaller than its terms."""
    shape = (5, 7, 9, 3, 4, 2)
    A = near_identity(shape, rank, dtype)
    x = TensorTrain.random(shape, 4, rng=rng, dtype=dtype)
    error = 1e-9 * TensorTrain.random(shape, 1, rng=rng).normalize() * x.norm()
    b = A @ x + error
    residual = error.norm() / b.norm()
    factor = safety_factor(A, x, b)
    bounds = np.array([residual_bound(A, x, b, rng) for _ in range(4)])
    assert (factor == 1) == is_exact
    assert factor < 3
    np.testing.assert_allclose(bounds, factor * residual, rtol=1e-5 if is_exact else 0.3)
    assert is_exact or min(bounds) > residual


@pytest.mark.parametrize("phase", [1, 1 + 0.2j])
@pytest.mark.parametrize("speed", [3, 300])
def test_convection_takes_one_preconditioned_step_for_each_core(speed, phase, monkeypatch):
    """At the higher speed, each term is nearly a Jordan block."""
    sizes = (30, 21, 26)
    A = TTMatrix.kron_sum(
        [second_difference(n) + speed * phase * (np.eye(n) - np.eye(n, k=-1)) for n in sizes]
    )
    b = TensorTrain.ones(sizes)
    steps = []
    lstsq = local_solver.lstsq
    monkeypatch.setattr(local_solver, "lstsq", lambda m, rhs: steps.append(m.shape[1]) or lstsq(m, rhs))
    x = ttalg.solve(A, b)
    assert norm(A @ dense(x).ravel() - 1) <= 1e-8 * b.norm()
    assert np.median(steps) == 1
