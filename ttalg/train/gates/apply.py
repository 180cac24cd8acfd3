"""The public function that applies gates to a train. `ttalg.train.gates.circuit` has the method."""

from collections.abc import Iterable, Sequence

from numpy.typing import ArrayLike

from ttalg._util.types import Array
from ttalg.linalg import Scaled
from ttalg.linalg.backend import astype, common_dtype
from ttalg.linalg.backend.tracing import is_traced
from ttalg.train.compress.dependence import is_within_caps
from ttalg.train.compress.rounding import round_cores
from ttalg.train.compress.truncation import ErrorBudget
from ttalg.train.cores import cast
from ttalg.train.gates.circuit import Circuit, TruncatedCircuit
from ttalg.train.gates.gate import Gate
from ttalg.train.ops.orthogonal import drop_redundant_ranks, orthogonalize
from ttalg.train.ranks import Ranks
from ttalg.train.scaling.balancing import absorb_exponent, balance
from ttalg.train.tensor_train import TensorTrain

_REFINEMENT = 1e-2
"""The factor on the tolerance of a repeated run, if gates may have amplified the error beyond `rtol`."""


def apply_gates(
    train: TensorTrain,
    gates: Iterable[tuple[ArrayLike, int | Sequence[int]]],
    rtol: float | None = None,
    max_rank: Ranks | None = None,
) -> TensorTrain:
    """Apply a sequence of small matrices, each to a few modes of a train, and round after each.

    Parameters
    ----------
    train : TensorTrain
        The tensor, such as the state of a quantum circuit.
    gates : iterable of (matrix, modes)
        The gates, in the order in which they act. `modes` is one mode or several, adjacent or not, in any
        order. `matrix` is square, with a row for each combination of their indices. The first of the modes
        varies slowest, so ``(np.kron(a, b), (3, 1))`` applies `a` to mode 3 and `b` to mode 1.
    rtol : float, optional
        The Frobenius error to allow in the result, relative to its norm. By default, only rounding error is
        discarded. For unitary gates the bound is guaranteed. Other gates can amplify earlier errors. If they
        may have exceeded `rtol`, the sequence is repeated at tighter tolerances until two results agree.
    max_rank : int or sequence of N - 1 ints, optional
        An upper bound on the ranks, after each gate and in the result. It takes precedence over `rtol`.

    Returns
    -------
    TensorTrain
        The product, which is not normalized. It is complex if the train or a gate is.

    Raises
    ------
    TypeError
        If `train` is not a TensorTrain, or a gate is not a pair of a matrix and integer modes.
    ValueError
        If a mode is out of range or repeated, or a matrix is not finite or does not match its modes.

    Examples
    --------
    >>> zeros = ttalg.TensorTrain([[[[1], [0]]]] * 4)
    >>> hadamard = np.array([[1, 1], [1, -1]]) / np.sqrt(2)
    >>> cnot = np.eye(4)[[0, 1, 3, 2]]
    >>> bell = ttalg.apply_gates(zeros, [(hadamard, 0), (cnot, (0, 2))])
    >>> bell.ranks, f"{bell[1, 0, 1, 0]:.4f}"
    ((2, 2, 1), '0.7071')
    """
    if not isinstance(train, TensorTrain):
        raise TypeError(f"apply_gates acts on a TensorTrain, got {type(train).__name__}.")
    shape = train.shape
    like = train.cores[0]
    checked = [Gate.of(pair, f"gate {position}", shape, like) for position, pair in enumerate(gates)]
    dtype = common_dtype(like, *[gate.matrix for gate in checked])
    for gate in checked:
        gate.matrix = astype(gate.matrix, dtype)
    cores = cast(train.cores, dtype)
    budget = ErrorBudget(shape, dtype, rtol, max_rank)

    if rtol is None and max_rank is None and is_traced(*cores, *[gate.matrix for gate in checked]):
        return TensorTrain._adopt(absorb_exponent(*Circuit(balance(cores)).run(checked)))
    result = _apply_to_tolerance(orthogonalize(cores, center=0), checked, budget)
    if is_within_caps(result.cores, budget):
        return result
    # The train has exceeded a cap from the start, at a bond that no gate spans.
    return result._truncated(round_cores(result.cores, ErrorBudget(shape, dtype, None, max_rank)), None)


def _apply_to_tolerance(
    start: Scaled[list[Array]], gates: Sequence[Gate], budget: ErrorBudget
) -> TensorTrain:
    """Run the gates, and again at tighter tolerances while their amplified error may exceed `rtol`."""
    rtol = budget.rtol
    previous = None
    while True:
        circuit = TruncatedCircuit(start, rtol, budget.caps)
        result = TensorTrain._adopt(absorb_exponent(*drop_redundant_ranks(*circuit.run(gates))))
        # Half of the tolerance is left for the error of the more accurate result itself.
        if previous is not None and (previous - result)._norm() <= result._norm() * (budget.rtol / 2):
            return previous
        can_improve = rtol > budget.noise and not circuit.is_capped
        if circuit.error_bound <= budget.rtol or not can_improve or all(gate.is_unitary for gate in gates):
            return result
        previous = result
        rtol *= _REFINEMENT
