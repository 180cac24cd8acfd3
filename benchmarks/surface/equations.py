"""Linear systems, eigenproblems and time evolution. `benchmarks.operators` has larger problems."""

from functools import partial

import numpy as np
import quimb.tensor as qtn
import scipy.linalg
import torchtt

import ttalg
from benchmarks.algebra import to_quimb, to_torchtt
from benchmarks.surface.matrices import PAULI_X, PAULI_Z, to_mpo
from benchmarks.surface.rows import Area, approximate, as_train
from ttalg import TensorTrain, TTMatrix

RTOL = 1e-6


class Chain:
    """The Laplacian on a grid, and the critical Ising chain, each with `n_modes` modes."""

    def __init__(self, n_modes, size, max_rank):
        self.n_modes = n_modes
        self.max_rank = max_rank
        second_difference = scipy.linalg.toeplitz([2, -1, *[0] * (size - 2)])
        self.laplacian = TTMatrix.kron_sum([second_difference] * n_modes)
        couplings = [(-1, {k: PAULI_Z, k + 1: PAULI_Z}) for k in range(n_modes - 1)]
        fields = [(-1, {k: PAULI_X}) for k in range(n_modes)]
        self.ising = TTMatrix.from_terms((2,) * n_modes, couplings + fields)


area = Area({"small": partial(Chain, 6, 8, 8), "large": partial(Chain, 20, 32, 24)})


@area.row("solve")
def solve(x):
    b = TensorTrain.ones(x.laplacian.col_shape)

    def residual(solution):
        return (x.laplacian @ as_train(solution) - b).norm() / b.norm()

    peer = partial(torchtt.solvers.amen_solve, to_torchtt(x.laplacian), to_torchtt(b), eps=RTOL)
    return approximate(partial(ttalg.solve, x.laplacian, b, rtol=RTOL), {"torchTT": peer}, residual)


@area.row("eigsh")
def eigsh(x):
    exact_energy = 1 - 1 / np.sin(np.pi / (4 * x.n_modes + 2))

    def by_quimb():
        dmrg = qtn.DMRG2(to_mpo(x.ising), bond_dims=x.max_rank, cutoffs=RTOL**2)
        dmrg.solve(tol=1e-9)
        return dmrg.energy.real

    def by_ttalg():
        return ttalg.eigsh(x.ising, RTOL, x.max_rank, rng=0)[0]

    return approximate(by_ttalg, {"quimb": by_quimb}, lambda energy: abs(energy / exact_energy - 1))


@area.row("expm_multiply")
def expm_multiply(x):
    duration = 0.5
    start = TensorTrain([np.array([1, 0j]).reshape(1, 2, 1)] * x.n_modes)
    reference = ttalg.expm_multiply(x.ising, start, -1j * duration, rtol=1e-9)
    terms = qtn.LocalHam1D(x.n_modes, H2=-np.kron(PAULI_Z, PAULI_Z), H1=-PAULI_X)

    def by_quimb():
        tebd = qtn.TEBD(to_quimb(start), terms, split_opts={"cutoff": 1e-14}, progbar=False)
        tebd.update_to(duration, dt=0.05, order=4)
        return tebd.pt

    ours = partial(ttalg.expm_multiply, x.ising, start, -1j * duration, rtol=1e-5)
    return approximate(ours, {"quimb": by_quimb}, lambda state: (as_train(state) - reference).norm())
