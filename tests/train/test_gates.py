"""Gates, against the same gates on a dense array."""

import math

import numpy as np
import pytest
import scipy.sparse
from scipy.stats import unitary_group

import ttalg
from algebra_checks import dense, relative_error
from ttalg import TensorTrain
from ttalg.train.gates import circuit

SHAPE = (2, 3, 1, 4, 2, 3)
MODES = [(1,), (0, 1), (4, 3), (0, 5), (5, 1, 3), (2, 3, 4), (-1,), (3, 1), (1, 2), (4, 5), (3, 2, 1), (0, 2)]
HADAMARD = np.array([[1, 1], [1, -1]]) / np.sqrt(2)
CNOT = np.eye(4)[[0, 1, 3, 2]]


def apply_densely(array, gates):
    for matrix, modes in gates:
        front = range(len(modes))
        moved = np.moveaxis(array, modes, front)
        product = matrix @ moved.reshape(len(matrix), -1)
        array = np.moveaxis(product.reshape(moved.shape), front, modes)
    return array


def gaussian_gates(shape, all_modes, dtype=float):
    gates = []
    for seed, modes in enumerate(all_modes):
        size = math.prod(shape[mode] for mode in modes)
        gates.append((TensorTrain.random((size, size), size, rng=seed, dtype=dtype).full(), modes))
    return gates


def brickwork(n_qubits, depth, make_gate):
    return [(make_gate(), (k, k + 1)) for layer in range(depth) for k in range(layer % 2, n_qubits - 1, 2)]


def weak_gate(rng, step):
    """The exponential of `step` times a random Hermitian matrix."""
    matrix = rng.standard_normal((4, 4)) + 1j * rng.standard_normal((4, 4))
    return ttalg.linalg.expm(step * (matrix + matrix.conj().T))


def zeros(n_qubits):
    return TensorTrain([[[[1], [0]]]] * n_qubits)


@pytest.mark.parametrize(("train_dtype", "gate_dtype"), [(float, float), (float, complex), (complex, float)])
@pytest.mark.parametrize("seed", range(3))
def test_gates_on_any_modes_in_any_order(seed, train_dtype, gate_dtype):
    train = TensorTrain.random(SHAPE, (2, 3, 2, 4, 3), rng=seed, dtype=train_dtype)
    order = np.random.default_rng(seed).permutation(len(MODES))
    gates = gaussian_gates(SHAPE, [MODES[k] for k in order], gate_dtype)
    result = ttalg.apply_gates(train, iter(gates))
    assert result.dtype == np.result_type(train_dtype, gate_dtype)
    assert relative_error(result, apply_densely(dense(train), gates)) < 1e-12


def test_other_forms_of_a_gate_and_no_gate():
    train = TensorTrain.random((2, 2, 2), 2, rng=0)
    result = ttalg.apply_gates(
        train, [[HADAMARD.tolist(), 1], (scipy.sparse.csr_array(CNOT), np.array([2, 0]))]
    )
    assert relative_error(result, apply_densely(dense(train), [(HADAMARD, (1,)), (CNOT, (2, 0))])) < 1e-14
    assert relative_error(ttalg.apply_gates(train, []), dense(train)) < 1e-14
    assert ttalg.apply_gates(TensorTrain.ones((2,)), [(HADAMARD, 0)]).full() == pytest.approx([2**0.5, 0])


def test_a_long_circuit_and_its_inverse_leave_no_rank():
    rng = np.random.default_rng(0)
    gates = brickwork(12, 4, lambda: unitary_group.rvs(4, random_state=rng))
    gates.append((CNOT, (0, 11)))
    inverse = [(matrix.conj().T, modes) for matrix, modes in reversed(gates)]
    result = ttalg.apply_gates(zeros(12), (gates + inverse) * 3)
    assert max(result.ranks) == 1
    assert result[(0,) * 12] == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize("rtol", [1e-1, 1e-3, 1e-7])
@pytest.mark.parametrize("step", [0.03j, -0.05])
def test_rtol_covers_the_whole_sequence(step, rtol):
    rng = np.random.default_rng(0)
    gates = brickwork(12, 8, lambda: weak_gate(rng, step))
    gates.append((weak_gate(rng, step), (9, 2)))
    result = ttalg.apply_gates(zeros(12), gates, rtol)
    assert relative_error(result, apply_densely(dense(zeros(12)), gates)) <= rtol
    assert max(result.ranks) < max(ttalg.apply_gates(zeros(12), gates).ranks)


def test_a_later_gate_that_amplifies_a_truncated_component():
    ones = TensorTrain([[[[0], [1]]]] * 4)
    train = zeros(4) + 1e-5 * ones
    gates = [(np.eye(4), (1, 2)), (np.diag([1e-5, 1]), (0,))]
    result = ttalg.apply_gates(train, gates, rtol=1e-4)
    assert relative_error(result, apply_densely(dense(train), gates)) <= 1e-4


@pytest.mark.parametrize("modes", [(6, 7), (7, 6, 8), (4, 9)])
@pytest.mark.parametrize("decay", [1, 1e-8])
def test_a_capped_gate_is_as_good_as_rounding(modes, decay):
    large, small = (TensorTrain.random((2,) * 14, rank, rng=rank, dtype=complex) for rank in (8, 32))
    train = large + decay * small
    gates = gaussian_gates(train.shape, [modes], complex)
    expected = apply_densely(dense(train), gates)
    _, best_error = ttalg.tt_svd(expected, max_rank=40, return_error=True)
    result = ttalg.apply_gates(train, gates, max_rank=40)
    assert max(result.ranks) == 40
    assert relative_error(result, expected) <= 1.05 * best_error


def test_caps_hold_at_bonds_that_no_gate_spans():
    train = TensorTrain.random((4, 4, 4, 4), 4, rng=0)
    assert ttalg.apply_gates(train, [(np.eye(4), 0)], max_rank=(2, 3, 1)).ranks == (2, 3, 1)


def test_the_centre_moves_only_as_far_as_it_must(monkeypatch):
    moves = []
    monkeypatch.setattr(circuit, "qr", lambda matrix: moves.append(matrix) or ttalg.linalg.qr(matrix))
    ttalg.apply_gates(
        zeros(20), [(HADAMARD, k) for k in (19, 3, 11)] + [(CNOT, (k, k + 1)) for k in range(19)]
    )
    assert len(moves) <= 3
    moves.clear()
    gates = brickwork(20, 6, lambda: CNOT)
    ttalg.apply_gates(zeros(20), gates)
    assert len(moves) < len(gates)


def test_extreme_scales():
    train = TensorTrain.random(SHAPE, 2, rng=0)
    gates = gaussian_gates(SHAPE, MODES)
    huge = [(1e100 * matrix, modes) for matrix, modes in gates]
    result = ttalg.apply_gates(train * 1e-300, huge, rtol=1e-12)
    expected = apply_densely(dense(train), gates)
    assert result.log_norm() == pytest.approx(np.log(np.linalg.norm(expected)) + 900 * np.log(10))
    assert relative_error(result.normalize(), expected / np.linalg.norm(expected)) < 1e-11


def test_a_gate_that_annihilates_the_train():
    for rtol in (None, 1e-6):
        result = ttalg.apply_gates(zeros(3), [(CNOT, (0, 2)), (np.diag([0, 1]), 1), (CNOT, (0, 1))], rtol)
        assert not result.full().any()


@pytest.mark.parametrize("modes", [(0, 1), (2, 0)])
def test_the_gradient_at_the_identity_leaves_the_rank_of_a_product_state(modes):
    torch = pytest.importorskip("torch")
    train = TensorTrain.random((2, 2, 2), 1, rng=0).map_cores(torch.from_numpy)
    gate = torch.eye(4, dtype=torch.float64, requires_grad=True)

    def run(gate):
        return ttalg.apply_gates(train, [(gate, modes), (CNOT, (1, 2))]).full()

    assert torch.autograd.gradcheck(run, gate)


@pytest.mark.parametrize(
    ("gate", "error", "message"),
    [
        (CNOT, TypeError, "pair .* gate 1"),
        ((CNOT, (0, 0)), ValueError, "repeated"),
        ((CNOT, (0, 3)), ValueError, "out of range"),
        ((CNOT, (0, 3)), np.exceptions.AxisError, "gate 1"),
        ((CNOT, {2, 0}), TypeError, "gate 1 are a set"),
        ((CNOT, (0.0, 1.0)), TypeError, "gate 1 has no integer modes"),
        (((0, 1), CNOT), TypeError, "gate 1 has no integer modes"),
        ((CNOT, ()), ValueError, "at least one mode"),
        ((CNOT, 0), ValueError, r"gate 1 need a matrix of shape \(2, 2\), got \(4, 4\)"),
        ((CNOT * np.nan, (0, 1)), ValueError, "NaN or infinity in gate 1"),
    ],
)
def test_bad_gates_are_refused(gate, error, message):
    with pytest.raises(error, match=message):
        ttalg.apply_gates(zeros(3), [(HADAMARD, 0), gate])
