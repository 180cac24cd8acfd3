"""The application of a sequence of gates to a list of cores, as in time-evolving block decimation (TEBD).

The train is kept in mixed-canonical form, so that a truncation at the orthogonality centre is optimal for the
whole tensor. The centre moves to the nearest mode that a gate spans, and the gate takes one of three routes:

- A unitary gate on one mode multiplies its core, which stays orthogonal. The centre need not move.
- For a gate on adjacent modes, their cores are merged, multiplied by the gate, and split by truncated SVDs.
- Any other gate is decomposed into a TT-matrix, which is the identity on the modes in between. Its product
  with the train is rounded between the first and the last mode of the gate. No modes are swapped.

Gates on disjoint modes commute, so each *layer* of such gates starts at the end that is nearer the centre.

The errors of successive truncations are not orthogonal, so they add up linearly. A gate G also amplifies the
relative error of a train x. So the bound on that error is updated by::

    bound = bound * |G|_2 |x| / |G x|  +  the errors of the truncations after G

The factor is 1 for a unitary gate. Each truncation may use an equal part of what the bound leaves of `rtol`.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TypeAlias

from ttalg._util.types import Array
from ttalg.linalg import Scaled, qr
from ttalg.linalg.backend import adjoint, dot, dtype_of, matmul, namespace, permute, reshape, tensordot
from ttalg.linalg.backend.tracing import known_values
from ttalg.linalg.factorizations import SVD_COPIES, split_by_svd
from ttalg.linalg.scaled import read_exponent, rescaled
from ttalg.train.compress.gram import column_basis_by_gram, gram_resolution, is_worth_gram
from ttalg.train.compress.truncation import ErrorBudget
from ttalg.train.cores import core_times, identity, require_core_memory, times_core
from ttalg.train.gates.gate import Gate
from ttalg.train.ops.modes import merge, split_by_identity

_Split: TypeAlias = Callable[[Array, int], tuple[Array, Array]]
"""Factorizes the unfolding at a bond into a basis of its columns and the coefficients in that basis."""

_NOISE_GROWTH = 1 / 4
"""The rounding error of each earlier truncation, as a fraction of the noise level. They add in squares."""


class Circuit:
    """A train under a sequence of gates, with no truncation.

    It splits cores by identity matrices, so the ranks follow from the shapes alone. That serves traced cores:
    a gradient has components outside the current rank, and a compiled program has no values to choose one.

    Parameters
    ----------
    start : Scaled list of N arrays
        The balanced cores of the train.
    """

    def __init__(self, start: Scaled[list[Array]]) -> None:
        self._cores = list(start.mantissa)
        self._exponent = start.exponent
        self._center = 0

    def run(self, gates: Iterable[Gate]) -> Scaled[list[Array]]:
        """Apply the gates, and return the cores."""
        for layer in _layers(gates):
            rightward = self._center - layer[0].modes[0] <= layer[-1].modes[-1] - self._center
            for gate in layer if rightward else reversed(layer):
                self._apply(gate, rightward)
        return Scaled(self._cores, read_exponent(self._exponent))

    def _apply(self, gate: Gate, rightward: bool) -> None:
        """Apply one gate. The centre ends at its last mode if `rightward`, and otherwise at its first."""
        first = gate.modes[0]
        last = gate.modes[-1]
        self._move_center(min(max(self._center, first), last), self._orthogonalize)
        self._exponent = self._exponent + gate.exponent
        if gate.is_adjacent:
            block = matmul(gate.matrix, merge(*self._cores[first : last + 1], copies=SVD_COPIES))
            self._split_block(self._normalized(block), gate, rightward)
            return
        self._multiply_span(gate)
        start, end = (first, last) if rightward else (last, first)
        self._center = end
        self._move_center(start, self._orthogonalize)
        self._cores[start] = self._normalized(self._cores[start])
        self._move_center(end, self._truncate)

    def _split_block(self, block: Array, gate: Gate, rightward: bool) -> None:
        """Split the merged cores of the modes of `gate`, one at a time."""
        if rightward:
            for k, size in zip(gate.modes[:-1], gate.sizes):
                left_rank, _, right_rank = block.shape
                basis, coefficients = self._truncate(reshape(block, left_rank * size, -1), k)
                self._cores[k] = reshape(basis, left_rank, size, -1)
                block = reshape(coefficients, basis.shape[1], -1, right_rank)
        else:
            for k, size in zip(gate.modes[:0:-1], reversed(gate.sizes)):
                left_rank, _, right_rank = block.shape
                basis, coefficients = self._truncate(reshape(block, -1, size * right_rank).T, k - 1)
                self._cores[k] = reshape(basis.T, -1, size, right_rank)
                block = reshape(coefficients.T, left_rank, -1, basis.shape[1])
        self._center = gate.modes[-1] if rightward else gate.modes[0]
        self._cores[self._center] = block

    def _multiply_span(self, gate: Gate) -> None:
        """Multiply the cores from the first mode of `gate` to its last by the gate as a TT-matrix."""
        gate_cores, exponent = gate.decomposed()
        self._exponent = self._exponent + exponent
        span = range(gate.modes[0], gate.modes[-1] + 1)
        largest_rank = max(core.shape[0] for core in gate_cores)
        shapes = [(largest_rank, largest_rank, *self._cores[k].shape) for k in span]
        require_core_memory(shapes, dtype_of(gate.matrix), "This gate", "Give a lower max_rank.")

        gate_core_at = dict(zip(gate.modes, gate_cores))
        gate_rank = 1
        for k in span:
            core = self._cores[k]
            # The axes of the product are (gate's left bond, left bond, mode, gate's right bond, right bond).
            if k in gate_core_at:
                product = permute(tensordot(gate_core_at[k], core, axes=((2,), (1,))), 0, 3, 1, 2, 4)
            else:
                product = identity(gate_rank, core)[:, None, None, :, None] * core[None, :, :, None, :]
            self._cores[k] = reshape(product, gate_rank * core.shape[0], core.shape[1], -1)
            gate_rank = product.shape[3]

    def _move_center(self, target: int, split: _Split) -> None:
        """Move the centre to `target`, by a `split` at each bond on the way."""
        cores = self._cores
        for k in range(self._center, target):
            left_rank, size, right_rank = cores[k].shape
            basis, coefficients = split(reshape(cores[k], -1, right_rank), k)
            cores[k] = reshape(basis, left_rank, size, -1)
            cores[k + 1] = reshape(times_core(coefficients, cores[k + 1]), -1, *cores[k + 1].shape[1:])
        for k in range(self._center, target, -1):
            left_rank, size, right_rank = cores[k].shape
            basis, coefficients = split(reshape(cores[k], left_rank, -1).T, k - 1)
            cores[k] = reshape(basis.T, -1, size, right_rank)
            cores[k - 1] = reshape(core_times(cores[k - 1], coefficients.T), *cores[k - 1].shape[:2], -1)
        self._center = target

    def _normalized(self, center: Array) -> Array:
        """The centre core, with its power of two moved into the exponent of the train."""
        mantissa, exponent = rescaled(center)
        self._exponent = self._exponent + exponent
        normalized: Array = mantissa
        return normalized

    def _orthogonalize(self, unfolding: Array, bond: int) -> tuple[Array, Array]:
        """The split that moves the centre."""
        return split_by_identity(unfolding)

    def _truncate(self, unfolding: Array, bond: int) -> tuple[Array, Array]:
        """The split that chooses the rank of a bond."""
        return split_by_identity(unfolding)


class TruncatedCircuit(Circuit):
    """A train under a sequence of gates, with truncation after each.

    Parameters
    ----------
    start : Scaled list of N arrays
        The cores of the train, with the orthogonality centre at the first.
    rtol : float
        The error to allow in all truncations together.
    caps : sequence of N - 1 ints
        The largest rank of each bond.

    Attributes
    ----------
    error_bound : float
        The bound on the relative error. With an `rtol` of zero, amplification is left out of it.
    is_capped : bool
        Whether a cap has forced a truncation beyond its part of `rtol`.
    """

    def __init__(self, start: Scaled[list[Array]], rtol: float, caps: Sequence[int]) -> None:
        super().__init__(start)
        self.error_bound = 0.0
        self.is_capped = False
        self._rtol = rtol
        self._caps = caps
        self._n_truncations = 0
        self._n_done = 0
        self._bonds_that_need_svd: set[int] = set()

    def run(self, gates: Iterable[Gate]) -> Scaled[list[Array]]:
        gates = list(gates)
        self._n_truncations = sum(gate.n_bonds for gate in gates)
        return super().run(gates)

    def _apply(self, gate: Gate, rightward: bool) -> None:
        if gate.n_bonds == 0 and gate.is_unitary:
            (mode,) = gate.modes
            self._cores[mode] = matmul(gate.matrix, self._cores[mode])
        elif self._rtol == 0 or self.error_bound == 0 or gate.is_unitary:
            super()._apply(gate, rightward)
        else:
            earlier_bound = self.error_bound
            largest_norm = gate.norm_bound() * self._norm()
            super()._apply(gate, rightward)
            norm = self._norm()
            amplification = float(largest_norm / norm) if norm else math.inf
            self.error_bound += earlier_bound * max(amplification - 1, 0)

    def _norm(self) -> Scaled[float]:
        """The norm of the train, which is that of its centre core."""
        center, exponent = Scaled.of(self._cores[self._center])
        norm = float(known_values(namespace(center).linalg.vector_norm(center)))
        return Scaled(norm, read_exponent(self._exponent) + exponent)

    def _orthogonalize(self, unfolding: Array, bond: int) -> tuple[Array, Array]:
        return qr(unfolding)

    def _truncate(self, unfolding: Array, bond: int) -> tuple[Array, Array]:
        # The unfolding is truncated as a tensor of two modes, whose only bond has the number 0.
        budget = ErrorBudget(unfolding.shape, dtype_of(unfolding), None, self._caps[bond])
        budget.noise *= 1 + _NOISE_GROWTH * math.sqrt(self._n_done)
        unused_per_truncation = (self._rtol - self.error_bound) / (self._n_truncations - self._n_done)
        budget.rtol = max(unused_per_truncation, self._rtol / self._n_truncations)
        tolerance = budget.tolerance

        basis = None
        if bond not in self._bonds_that_need_svd and is_worth_gram(unfolding, budget, 0):
            basis = column_basis_by_gram(unfolding, budget, 0)
        if basis is not None:
            coefficients = dot(adjoint(basis), unfolding)
        else:
            basis, coefficients = split_by_svd(unfolding, partial(budget.choose_rank, 0))
            # The error at a bond changes slowly, so it predicts whether a Gram matrix will resolve the next.
            if 0 < budget.error <= gram_resolution(min(unfolding.shape)):
                self._bonds_that_need_svd.add(bond)
            else:
                self._bonds_that_need_svd.discard(bond)

        self._n_done += 1
        self.error_bound += budget.error
        self.is_capped = self.is_capped or budget.error > tolerance
        return basis, coefficients


def _layers(gates: Iterable[Gate]) -> Iterator[list[Gate]]:
    """Divide a sequence into runs of gates on disjoint modes. Each run is sorted by its modes."""
    layer: list[Gate] = []
    occupied: set[int] = set()
    for gate in gates:
        if not occupied.isdisjoint(gate.modes):
            yield sorted(layer, key=lambda gate: gate.modes)
            layer = []
            occupied = set()
        layer.append(gate)
        occupied.update(gate.modes)
    if layer:
        yield sorted(layer, key=lambda gate: gate.modes)
