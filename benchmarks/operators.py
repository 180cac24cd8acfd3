"""Cross, AMEn and DMRG beside their peers, at equal accuracy.

Run ``python -m benchmarks.operators [cross] [solve] [eigsh]``. solve needs torchTT's C++ extension.
"""

import io
import sys

import numpy as np

import ttalg
from benchmarks.harness import best_time, print_table
from ttalg.interop.tensornetwork import from_mpo

RTOL = 1e-8

FUNCTIONS = [
    ("1 / (1 + sum x)", 10, 32, lambda x: 1 / (1 + x.sum(axis=1))),
    ("sqrt(1 + sum x^2)", 15, 32, lambda x: np.sqrt(1 + (x * x).sum(axis=1))),
    ("exp(-sqrt(1 + sum x^2))", 20, 16, lambda x: np.exp(-np.sqrt(1 + (x * x).sum(axis=1)))),
]


def bench_cross():
    """teneva runs with several settings. Its fewest evaluations and its least time count, each on its own."""
    import teneva

    rows = []
    for name, modes, size, function in FUNCTIONS:
        shape, count = (size,) * modes, 0

        def f(indices, size=size, function=function):
            nonlocal count
            count += len(indices)
            return function(indices / (size - 1))

        checks, tests = (np.random.default_rng(m).integers(size, size=(m, modes)) for m in (256, 20_000))
        checked, truth = f(checks), f(tests)

        def measure(method, f=f, tests=tests, truth=truth):
            """Medians over five seeds of the time and the evaluations, and the worst error."""
            nonlocal count
            runs = []
            for seed in range(5):
                count = 0
                seconds, cores = best_time(lambda seed=seed: method(f, seed), repeats=2)
                error = np.linalg.norm(ttalg.TensorTrain(cores).at(tests) - truth) / np.linalg.norm(truth)
                runs.append((seconds, count // 2, error))
            return *np.median(runs, axis=0)[:2], max(run[2] for run in runs)

        def peer(step, cached, shape=shape, checks=checks, checked=checked):
            return lambda f, seed: teneva.cross(
                f,
                teneva.rand(shape, step, seed=seed),
                nswp=30,
                dr_min=step,
                dr_max=step,
                cache={} if cached else None,
                I_vld=checks,
                y_vld=checked,
                e_vld=RTOL,
            )

        seconds, evaluations, error = measure(
            lambda f, seed, s=shape: ttalg.cross(f, s, RTOL, rng=seed).cores
        )
        peers = [measure(peer(step, cached)) for step in (1, 2, 3) for cached in (False, True)]
        fastest, fewest = min(peers), min(run[1] for run in peers)
        rows.append(
            [
                f"{name}, {size}^{modes}",
                f"{evaluations:,.0f} / {fewest:,.0f}",
                f"{seconds:.3f} / {fastest[0]:.3f}",
                f"{error:.0e} / {fastest[2]:.0e}",
                f"{fastest[0] / seconds:.1f}x",
            ]
        )
    print_table(["ttalg / teneva", "evaluations", "seconds", "error", "faster by"], rows)


def bench_solve(modes=12, size=64):
    """-Laplace u + speed * sum of du/dx = 1 on the unit cube, by upwind differences."""
    import torch
    import torchtt

    if not torchtt.cpp_enabled():
        sys.exit("torchTT has no C++ extension here: see docs/performance/operators.rst.")
    rows, eye, step = [], np.eye(size), 1 / (size + 1)
    below, threads = np.eye(size, k=-1), torch.get_num_threads()
    for name, speed in [("Poisson", 0), ("convection 10", 10), ("convection 100", 100)]:
        A = ttalg.TTMatrix.kron_sum(
            [(2 * eye - below - below.T) / step**2 + speed * (eye - below) / step] * modes
        )
        b = ttalg.TensorTrain.ones((size,) * modes)
        system = [torchtt.TT([torch.tensor(core) for core in train.cores]) for train in (A, b)]

        def peer(preconditioner, threads, system=system):
            torch.manual_seed(0)
            torch.set_num_threads(threads)
            x = torchtt.solvers.amen_solve(*system, eps=RTOL, preconditioner=preconditioner)
            return ttalg.TensorTrain(core.numpy() for core in x.cores)

        ours = best_time(lambda A=A, b=b: ttalg.solve(A, b, RTOL / 3))
        settings = [(None, 1), (None, threads), ("c", threads)]
        theirs = min((best_time(lambda s=s: peer(*s), repeats=1) for s in settings), key=lambda run: run[0])
        rows.append(compare(name, ours, theirs, lambda x, A=A, b=b: (A @ x - b).norm() / b.norm()))
    print_table(["ttalg / torchTT", "seconds", "residual", "largest rank", "faster by"], rows)


def bench_eigsh(sites=64):
    """FiniteDMRG gets the fastest of several ranks, methods and numbers of sweeps that is accurate enough."""
    import tensornetwork

    tensornetwork.matrixproductstates.dmrg.stdout = io.StringIO()  # It prints at every step.
    rows = []
    for field in (1.0, 1.5):
        mpo = tensornetwork.FiniteTFI(-np.ones(sites - 1), field * np.ones(sites), dtype=np.float64)
        H = from_mpo(mpo)
        exact = -np.linalg.svd(field * np.eye(sites) + np.eye(sites, k=1), compute_uv=False).sum()

        def error(x, H=H, exact=exact):
            return abs(ttalg.inner(x, H @ x) / ttalg.inner(x, x) / exact - 1)

        def peer(rank, two_site, mpo=mpo, exact=exact):
            np.random.seed(0)  # noqa: NPY002
            mps = tensornetwork.FiniteMPS.random([2] * sites, [rank] * (sites - 1), dtype=np.float64)
            dmrg = tensornetwork.FiniteDMRG(mps, mpo)
            for _ in range(12):
                energy = dmrg.run_two_site(rank, 1) if two_site else dmrg.run_one_site(1)
                if abs(energy / exact - 1) <= 1e-10:
                    break
            return ttalg.TensorTrain(mps.tensors)

        ours = best_time(lambda H=H: ttalg.eigsh(H, rng=0)[1])
        for two_site in (True, False):
            runs = [best_time(lambda s=(rank, two_site): peer(*s), repeats=1) for rank in (8, 16, 24)]
            theirs = min(runs, key=lambda run: (error(run[1]) > 1e-10, run[0]))
            rows.append(compare(f"field {field}, {'two' if two_site else 'one'}-site", ours, theirs, error))
    print_table(["ttalg / FiniteDMRG", "seconds", "energy error", "largest rank", "faster by"], rows)


def compare(name, ours, theirs, error):
    """A table row for two runs, each a time and a train."""
    return [
        name,
        f"{ours[0]:.2f} / {theirs[0]:.2f}",
        f"{error(ours[1]):.0e} / {error(theirs[1]):.0e}",
        f"{max(ours[1].ranks)} / {max(theirs[1].ranks)}",
        f"{theirs[0] / ours[0]:.1f}x",
    ]


if __name__ == "__main__":
    for part in sys.argv[1:] or ["cross", "solve", "eigsh"]:
        {"cross": bench_cross, "solve": bench_solve, "eigsh": bench_eigsh}[part]()
