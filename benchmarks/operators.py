"""Linear systems, eigenpairs and time evolution, timed against other libraries at equal accuracy.

Run ``python -m benchmarks.operators [part ...]``. The part `solve` needs torchTT's C++ extension.
"""

import io
import sys
import warnings
from functools import partial, reduce
from itertools import product
from typing import NamedTuple

import numpy as np
import scipy.linalg
from threadpoolctl import ThreadpoolController

import ttalg
from benchmarks.harness import best_time, print_table, run_parts
from ttalg.interop.tensornetwork import from_mpo

SOLVE_RTOL = 1e-8
ENERGY_RTOL = 1e-10
OPERATOR_RTOL = 1e-12
BLAS = ThreadpoolController()
THREAD_COUNTS = (1, 2)

UP = np.eye(2, k=1)
SZ = np.diag([0.5, -0.5])
XX = [(UP / 2, UP.T), (UP.T / 2, UP)]
HEISENBERG = [*XX, (SZ, SZ)]


def fastest(runs):
    return min(runs, key=lambda run: run.seconds)


def comparison_row(name, ours, theirs, error):
    """A table row for two runs whose results are trains. `error` measures a train."""
    return [
        name,
        f"{ours.seconds:.2f} / {theirs.seconds:.2f}",
        f"{error(ours.result):.0e} / {error(theirs.result):.0e}",
        f"{max(ours.result.ranks)} / {max(theirs.result.ranks)}",
        f"{theirs.seconds / ours.seconds:.1f}x",
    ]


def spin_chain(sites, pairs):
    """The sum over neighbouring sites of ``kron(a, b)``, for each pair of single-site operators."""
    terms = [(1, {k: a, k + 1: b}) for k in range(sites - 1) for a, b in pairs]
    return ttalg.TTMatrix.from_terms((2,) * sites, terms)


def ignoring_convergence_warnings():
    """A context for runs in which a rank cap or rounding error is expected to limit the accuracy."""
    return warnings.catch_warnings(action="ignore", category=ttalg.ConvergenceWarning)


def convection_diffusion(modes, size, speed):
    """``-Laplace u + speed * sum of du/dx`` on the unit cube, by upwind differences."""
    identity = np.eye(size)
    subdiagonal = np.eye(size, k=-1)
    step = 1 / (size + 1)
    diffusion = (2 * identity - subdiagonal - subdiagonal.T) / step**2
    convection = speed * (identity - subdiagonal) / step
    return ttalg.TTMatrix.kron_sum([diffusion + convection] * modes)


def multilevel_sum(bits, axes):
    """The sum over the levels l of products in which the first l cores are coarse, and the others fine.

    Each axis is a triple: a coarse core, the matrix that joins its rank to that of the fine core, and the
    fine core. A mode holds one bit of every axis.
    """
    coarse, junction, fine = (reduce(np.kron, parts) for parts in zip(*axes))
    coarse_rank, size = coarse.shape[:2]
    fine_rank = len(fine)
    from_coarse = np.concatenate([coarse, np.tensordot(junction, fine, 1)], axis=3)
    from_fine = np.concatenate([np.zeros((fine_rank, size, size, coarse_rank)), fine], axis=3)
    core = np.concatenate([from_coarse, from_fine])
    fine_end = np.eye(fine_rank, 1)
    end = np.vstack([junction @ fine_end, fine_end])
    return ttalg.TTMatrix([core[:1], *[core] * (bits - 2), core @ end])


def bpx_factors(bits, n_axes):
    """The BPX preconditioner C, and its derivative along each axis, with one fixed and one free end.

    ``C = sum of 2^-l P_l P_l'``, where P_l interpolates linearly from level l to the finest grid
    (Bachmayr and Kazeev, arXiv 1802.09062).
    """
    # The product of l shift cores ends in the pair (identity, shift) on 2^l points.
    shift = np.zeros((2, 2, 2, 2))
    shift[0, :, :, 0] = np.eye(2)
    shift[0, :, :, 1] = UP.T
    shift[1, :, :, 1] = UP
    # A product of ramp cores begins with the pair (t, 1 - t), at the right ends of the cells of (0, 1].
    ramp = np.array([[[0.5, 0], [1, 0.5]], [[0.5, 1], [0, 0.5]]])
    coarse = np.einsum("aikb,cjkd->acijbd", shift, shift).reshape(4, 2, 2, 4)
    fine_values = np.einsum("aib,cjd->acijbd", ramp, ramp).reshape(4, 2, 2, 4) / 2
    fine_slopes = np.einsum("i,cjd->cijd", np.ones(2), ramp) / 2
    difference = np.kron([[1], [-1]], np.eye(2))

    values = (coarse, np.eye(4), fine_values)
    damped_values = (coarse / 2, np.eye(4), fine_values)
    slopes = (coarse, difference, fine_slopes)
    C = multilevel_sum(bits, [damped_values] + [values] * (n_axes - 1))
    derivatives = []
    for axis in range(n_axes):
        derivatives.append(multilevel_sum(bits, [slopes if k == axis else values for k in range(n_axes)]))
    return C, derivatives


class Diffusion(NamedTuple):
    """``A v = b`` with ``u = C v``, and the exact u at the corner that is farthest from the fixed ends."""

    A: ttalg.TTMatrix
    b: ttalg.TensorTrain
    C: ttalg.TTMatrix
    exact: float

    def free_end_value(self, v):
        corner = ttalg.TensorTrain(np.eye(size)[None, :, -1:] for size in v.shape)
        return ttalg.inner(self.C @ corner, v)


def unit_source(C, n_axes):
    """C times the load of f = 1. A node on a free end has half a cell."""
    bits = len(C.cores)
    last = ttalg.TensorTrain([np.eye(2)[None, :, 1:]] * bits)
    load = ttalg.TensorTrain.ones(last.shape) - last / 2
    interleaved = ttalg.TensorTrain(reduce(np.kron, [core] * n_axes) for core in load.cores)
    return (C @ interleaved).round(OPERATOR_RTOL)


def oscillating_diffusion(bits):
    """``-(k u')' = 1`` on a line with ``k = 1 / (2 + sin(2048 pi x))``, preconditioned by BPX."""
    frequency = 2048 * np.pi
    C, (T,) = bpx_factors(bits, n_axes=1)
    k = ttalg.qtt.from_function(lambda x: 1 / (2 + np.sin(frequency * x)), bits, rtol=OPERATOR_RTOL, rng=0)
    A = T.T.matmul(ttalg.TTMatrix.diag(k) @ T, rtol=OPERATOR_RTOL, rng=0)
    exact = 1 + 1 / frequency  # The integral of (1 - x) / k.
    return Diffusion(A, unit_source(C, n_axes=1), C, exact)


def plane_diffusion(bits):
    """``-Laplace u = 1`` on a square, preconditioned by BPX."""
    C, derivatives = bpx_factors(bits, n_axes=2)
    along_x, along_y = (T.T.matmul(T, rtol=OPERATOR_RTOL, rng=0) for T in derivatives)
    A = (along_x + along_y).round(OPERATOR_RTOL)
    odd = np.arange(1, 40, 2)
    exact = 0.5 - np.sum(16 * (-1.0) ** (odd // 2) / (np.pi * odd) ** 3 / np.cosh(np.pi * odd / 2))
    return Diffusion(A, unit_source(C, n_axes=2), C, exact)


def heisenberg_cylinder(length, circumference):
    """The Heisenberg model on a square lattice that is periodic around. The modes go ring by ring."""
    sites = np.arange(length * circumference).reshape(length, circumference)
    around = zip(sites.flat, np.roll(sites, 1, axis=1).flat)
    along = zip(sites[:-1].flat, sites[1:].flat)
    terms = [(1, {int(i): a, int(j): b}) for i, j in [*around, *along] for a, b in HEISENBERG]
    return ttalg.TTMatrix.from_terms((2,) * sites.size, terms)


def bench_solve(modes=12, size=64):
    """torchTT gets the fastest of several preconditioners and thread counts."""
    import torch
    import torchtt

    if not torchtt.cpp_enabled():
        sys.exit("torchTT has no C++ extension here: see docs/performance/operators.rst.")
    all_threads = torch.get_num_threads()

    def compare(name, speed):
        A = convection_diffusion(modes, size, speed)
        b = ttalg.TensorTrain.ones((size,) * modes)
        torch_A = torchtt.TT([torch.tensor(core) for core in A.cores])
        torch_b = torchtt.TT([torch.tensor(core) for core in b.cores])

        def torchtt_solve(preconditioner, threads):
            torch.manual_seed(0)
            torch.set_num_threads(threads)
            x = torchtt.solvers.amen_solve(torch_A, torch_b, eps=SOLVE_RTOL, preconditioner=preconditioner)
            return ttalg.TensorTrain(core.numpy() for core in x.cores)

        def residual(x):
            return (A @ x - b).norm() / b.norm()

        ours = best_time(lambda: ttalg.solve(A, b, SOLVE_RTOL / 3))
        settings = [(None, 1), (None, all_threads), ("c", all_threads)]
        theirs = fastest(best_time(partial(torchtt_solve, *setting), repeats=1) for setting in settings)
        return comparison_row(name, ours, theirs, residual)

    rows = [compare("Poisson", 0), compare("convection 10", 10), compare("convection 100", 100)]
    print_table(["ttalg / torchTT", "seconds", "residual", "largest rank", "faster by"], rows)


def bench_diffusion():
    """Operators of high rank. The error of u at the free corner includes that of the discretization."""
    cases = [
        ("line, 2^40 points", oscillating_diffusion, 40, 1e-8),
        ("line, 2^40 points", oscillating_diffusion, 40, 1e-10),
        ("square, 2^10 by 2^10 points", plane_diffusion, 10, 1e-6),
        ("square, 2^20 by 2^20 points", plane_diffusion, 20, 1e-6),
    ]
    rows = []
    for name, build, bits, rtol in cases:
        problem = build(bits)
        seconds, v = best_time(partial(ttalg.solve, problem.A, problem.b, rtol), repeats=1)
        error = abs(problem.free_end_value(v) / problem.exact - 1)
        rows.append(
            [name, max(problem.A.ranks), f"{rtol:.0e}", f"{seconds:.1f}", max(v.ranks), f"{error:.0e}"]
        )
    print_table(["domain", "rank of A", "rtol", "seconds", "rank of v", "error of u"], rows)


def bench_eigsh(sites=64, max_sweeps=12):
    """FiniteDMRG gets the fastest of several ranks, methods and numbers of sweeps that is accurate enough."""
    import tensornetwork

    tensornetwork.matrixproductstates.dmrg.stdout = io.StringIO()  # FiniteDMRG prints at every step.

    def compare(field):
        mpo = tensornetwork.FiniteTFI(-np.ones(sites - 1), field * np.ones(sites), dtype=np.float64)
        H = from_mpo(mpo)
        fermion_energies = np.linalg.svd(field * np.eye(sites) + np.eye(sites, k=1), compute_uv=False)
        exact = -fermion_energies.sum()

        def energy_error(x):
            energy = ttalg.inner(x, H @ x) / ttalg.inner(x, x)
            return abs(energy / exact - 1)

        def finite_dmrg(method, rank, threads):
            np.random.seed(0)  # noqa: NPY002
            mps = tensornetwork.FiniteMPS.random([2] * sites, [rank] * (sites - 1), dtype=np.float64)
            dmrg = tensornetwork.FiniteDMRG(mps, mpo)
            with BLAS.limit(limits=threads):
                for _ in range(max_sweeps):
                    energy = dmrg.run_two_site(rank, 1) if method == "two-site" else dmrg.run_one_site(1)
                    if abs(energy / exact - 1) <= ENERGY_RTOL:
                        break
            return ttalg.TensorTrain(mps.tensors)

        ours = best_time(lambda: ttalg.eigsh(H, rng=0)[1])
        rows = []
        for method in ("two-site", "one-site"):
            settings = product((8, 16, 24), THREAD_COUNTS)
            runs = [best_time(partial(finite_dmrg, method, *setting), repeats=1) for setting in settings]
            accurate_runs = [run for run in runs if energy_error(run.result) <= ENERGY_RTOL]
            theirs = fastest(accurate_runs or runs)
            rows.append(comparison_row(f"field {field}, {method}", ours, theirs, energy_error))
        return rows

    rows = compare(field=1.0) + compare(field=1.5)
    print_table(["ttalg / FiniteDMRG", "seconds", "energy error", "largest rank", "faster by"], rows)


def bench_heisenberg(sites=60, rank=64):
    """quimb gets the fastest of several schedules of ranks, and stops when its energy changes by 1e-6."""
    import quimb.tensor as qtn

    def quimb_energy(first_rank, threads, sites=sites):
        schedule = [early_rank for early_rank in (8, 16, 32) if early_rank >= first_rank] + [rank]
        dmrg = qtn.DMRG2(qtn.MPO_ham_heis(sites), bond_dims=schedule, cutoffs=1e-12)
        with BLAS.limit(limits=threads):
            dmrg.solve(tol=1e-6, max_sweeps=20)
        return dmrg.energy

    quimb_energy(first_rank=8, threads=1, sites=10)  # This call compiles quimb's kernels.
    runs = []
    for first_rank, threads in product((8, 16), THREAD_COUNTS):
        repeats = 2 if threads == 1 else 1
        runs.append(best_time(partial(quimb_energy, first_rank, threads), repeats))
    theirs = fastest(runs)

    H = spin_chain(sites, HEISENBERG)
    with ignoring_convergence_warnings():
        ground = best_time(lambda: ttalg.eigsh(H, max_rank=rank, rng=0)[0])
        two_lowest = best_time(lambda: ttalg.eigsh(H, max_rank=rank, k=2, rng=0)[0], repeats=2)
    lowest, second = two_lowest.result
    rows = [
        ["quimb's DMRG2", f"{theirs.seconds:.2f}", f"{theirs.result:.9f}", ""],
        ["eigsh", f"{ground.seconds:.2f}", f"{ground.result:.9f}", ""],
        ["eigsh, k=2", f"{two_lowest.seconds:.2f}", f"{lowest:.9f}", f"{second - lowest:.6f}"],
    ]
    print_table([f"{sites} spins", "seconds", "energy", "gap"], rows)


def bench_cylinder(length=6, circumference=4, rank=256):
    """TeNPy conserves Sz, which ttalg does not use. It runs for three sweeps and for four."""
    from tenpy.algorithms.dmrg import TwoSiteDMRGEngine
    from tenpy.models.spins import SpinModel
    from tenpy.networks.mps import MPS

    def tenpy_energy(sweeps, threads):
        lattice = {"lattice": "Square", "Lx": length, "Ly": circumference, "bc_y": "cylinder"}
        model = SpinModel({**lattice, "Jx": 1, "Jy": 1, "Jz": 1, "conserve": "Sz"})
        neel = MPS.from_lat_product_state(model.lat, [[["up"], ["down"]], [["down"], ["up"]]])
        options = {
            "chi_list": {0: rank // 8, 1: rank // 2, 2: rank},
            "trunc_params": {"svd_min": 1e-10},
            "mixer": True,
            "mixer_params": {"disable_after": 2},
            "min_sweeps": sweeps - 1,  # TeNPy stops once it has exceeded these.
            "max_sweeps": sweeps - 1,
            "max_trunc_err": 1,
        }
        with BLAS.limit(limits=threads):
            _, state = TwoSiteDMRGEngine(neel, model, options).run()
        return model.H_MPO.expectation_value(state)

    runs = {}
    for sweeps in (3, 4):
        timings = [best_time(partial(tenpy_energy, sweeps, threads), repeats=1) for threads in THREAD_COUNTS]
        runs[f"TeNPy, {sweeps} sweeps"] = fastest(timings)
    H = heisenberg_cylinder(length, circumference)
    with ignoring_convergence_warnings():
        runs["eigsh"] = best_time(lambda: ttalg.eigsh(H, max_rank=rank, rng=0)[0], repeats=2)
    rows = [[name, f"{seconds:.1f}", f"{energy:.9f}"] for name, (seconds, energy) in runs.items()]
    print_table([f"{length} by {circumference} spins", "seconds", "energy"], rows)


def bench_quench(sites=32, time=3, rank=64):
    """Free fermions give the exact spins. TeNPy also runs with its symmetry, which ttalg cannot use."""
    from tenpy.algorithms.tdvp import TwoSiteTDVPEngine
    from tenpy.models.spins import SpinChain
    from tenpy.networks.mps import MPS

    hopping = (np.eye(sites, k=1) + np.eye(sites, k=-1)) / 2
    transition_probabilities = abs(scipy.linalg.expm(-1j * time * hopping)) ** 2
    exact = transition_probabilities @ np.resize([0.5, -0.5], sites)
    H = spin_chain(sites, XX)
    neel = ttalg.TensorTrain(np.eye(2)[None, :, k % 2, None] for k in range(sites))

    def ttalg_spins(rtol):
        with ignoring_convergence_warnings():
            return ttalg.expectation(ttalg.expm_multiply(H, neel, -1j * time, rtol, rank), SZ)

    def tenpy_spins(svd_min, conserve, threads, step=0.1):
        model = SpinChain({"L": sites, "Jx": 1, "Jy": 1, "Jz": 0, "conserve": conserve})
        state = MPS.from_lat_product_state(model.lat, [["up"], ["down"]] * (sites // 2))
        truncation = {"chi_max": rank, "svd_min": svd_min}
        options = {"dt": step, "N_steps": round(time / step), "trunc_params": truncation}
        with BLAS.limit(limits=threads):
            TwoSiteTDVPEngine(state, model, options).run()
        return state.expectation_value("Sz")

    runs = {f"expm_multiply, rtol={rtol:g}": partial(ttalg_spins, rtol) for rtol in (1e-2, 1e-3, 1e-4)}
    # An svd_min of 1e-6 is the largest power of ten that does not raise TeNPy's error.
    for svd_min, conserve, threads in [(1e-10, "Sz", 1), (1e-6, None, 1), (1e-6, None, 2)]:
        name = f"TeNPy, cutoff {svd_min:g}, conserving {conserve}, threads {threads}"
        runs[name] = partial(tenpy_spins, svd_min, conserve, threads)
    rows = []
    for name, run in runs.items():
        seconds, spins = best_time(run, repeats=1)
        rows.append([name, f"{seconds:.1f}", f"{abs(spins - exact).max():.0e}"])
        print(*rows[-1], file=sys.stderr)
    print_table([f"{sites} spins", "seconds", "error of the spins"], rows)


def bench_others():
    """Operations for which no other library is timed."""
    rng = np.random.default_rng(0)
    terms = [(rng.normal(), {i: a, j: b}) for i in range(100) for j in range(i) for a, b in HEISENBERG]
    state = ttalg.TensorTrain.random((2,) * 200, 32, rng=0)
    couplings = [(-4 / (j - i) ** 3, {i: SZ, j: SZ}) for j in range(28) for i in range(j)]
    fields = [(-2, {i: UP + UP.T}) for i in range(28)]
    dipolar = ttalg.TTMatrix.from_terms((2,) * 28, couplings + fields).round(1e-8)
    laplacian = ttalg.qtt.laplacian(30)
    work = {
        "from_terms, Heisenberg chain of 1,000 spins": lambda: spin_chain(1000, HEISENBERG),
        "from_terms, 14,850 terms on all pairs of 100": lambda: ttalg.TTMatrix.from_terms((2,) * 100, terms),
        "eigsh, 28 Ising spins with couplings of 1 / distance^3": lambda: ttalg.eigsh(dipolar, rng=0),
        "correlations, 200 modes of rank 32": lambda: ttalg.correlations(state, SZ, SZ),
        "solve gives up on 2^30 points": lambda: ttalg.solve(laplacian, ttalg.TensorTrain.ones((2,) * 30)),
    }
    with ignoring_convergence_warnings():
        rows = [[name, f"{best_time(run).seconds:.2f}"] for name, run in work.items()]
    print_table(["work", "seconds"], rows)


BENCHMARKS = {
    "solve": bench_solve,
    "diffusion": bench_diffusion,
    "eigsh": bench_eigsh,
    "heisenberg": bench_heisenberg,
    "cylinder": bench_cylinder,
    "quench": bench_quench,
    "others": bench_others,
}

if __name__ == "__main__":
    run_parts(__doc__, BENCHMARKS)
