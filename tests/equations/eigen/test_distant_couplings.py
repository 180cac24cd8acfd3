"""`eigsh` on matrices that couple distant modes: their detection, subspace expansion and other sectors."""

import numpy as np
import pytest

import ttalg
from operator_cases import HEISENBERG, NUMBER, X, Z, neighbours, second_difference, sum_of_terms
from ttalg import ConvergenceWarning, TTMatrix
from ttalg.equations.eigen.dmrg import DmrgSweeps
from ttalg.equations.eigen.excitations import _ExcitationSweeps
from ttalg.equations.eigen.locality import couples_distant_modes

LOWER = np.eye(2, k=1)


def shared_particles(sites, pairs, cost):
    """A particle has the energy `cost` on any site, and 1 less if the two sites of a pair share it."""
    terms = [(cost, {k: NUMBER}) for k in range(sites)]
    terms += [(1, {i: hop, j: hop.T}) for i, j in pairs for hop in (LOWER, LOWER.T)]
    return TTMatrix.from_terms((2,) * sites, terms)


NESTED_PAIRS = shared_particles(15, [(0, 14), (2, 12), (3, 9), (5, 10)], 0.98)


@pytest.mark.parametrize(("which", "sign"), [("SA", 1), ("LA", -1)])
def test_the_lowest_sector_is_found_among_exact_eigenvectors(which, sign):
    assert ttalg.eigsh(sign * NESTED_PAIRS, which=which, rng=1)[0] == pytest.approx(sign * -0.08, abs=1e-8)


@pytest.mark.parametrize("k", [1, 3])
def test_complex_fermions_on_a_sparse_graph_match_the_single_particle_energies(k):
    rng = np.random.default_rng(k)
    hopping = np.diag(rng.uniform(0, 1, 14)).astype(complex)
    terms = [(hopping[i, i], {i: NUMBER}) for i in range(14)]
    for i, j in [(0, 9), (1, 13), (3, 11), (4, 9), (5, 12), (2, 7)]:
        hopping[i, j] = np.exp(2j * np.pi * rng.random())
        hopping[j, i] = hopping[i, j].conjugate()
        jordan_wigner_string = dict.fromkeys(range(i + 1, j), Z)
        terms.append((hopping[i, j], {i: LOWER.T, **jordan_wigner_string, j: LOWER}))
        terms.append((hopping[j, i], {i: LOWER, **jordan_wigner_string, j: LOWER.T}))
    occupations = np.indices((2,) * 14).reshape(14, -1)
    exact = np.sort(np.linalg.eigvalsh(hopping) @ occupations)[:k]
    values, _ = ttalg.eigsh(TTMatrix.from_terms((2,) * 14, terms), k=k, rng=0)
    np.testing.assert_allclose(values, exact, atol=1e-8)


def test_bound_pairs_of_distant_particles_are_found():
    terms = [(1, {k: NUMBER}) for k in range(18)]
    terms += [(-2.02, {k: NUMBER, 9 + 4 * k % 9: NUMBER}) for k in range(9)]
    assert ttalg.eigsh(TTMatrix.from_terms((2,) * 18, terms), rng=0)[0] == pytest.approx(-0.18, abs=1e-8)


def test_expansion_builds_a_correlation_that_the_start_lacks(rng):
    shape = (3, 2, 4, 2, 2, 4)
    terms = [(1, {k: np.diag(np.arange(size))}) for k, size in enumerate(shape)]
    terms += [(0.7j * sign, {0: np.eye(3, k=sign), 5: np.eye(4, k=sign)}) for sign in (1, -1)]
    matrix = TTMatrix.from_terms(shape, terms)
    vacuum = ttalg.TensorTrain(np.eye(size, 1, dtype=complex)[None] for size in shape)

    def lowest_value(expands):
        sweeps = DmrgSweeps(matrix, [vacuum], caps=[8] * 5, n_wanted=1, rng=rng, expands=expands)
        sweeps.solver_tolerance = 1e-9
        sweeps.truncation_tolerance = 1e-9
        for _ in range(4):
            sweeps.sweep()
        return sweeps.values[0]

    exact = np.linalg.eigvalsh(sum_of_terms(shape, terms))[0]
    assert lowest_value(expands=False) == pytest.approx(0, abs=1e-12)
    assert lowest_value(expands=True) == pytest.approx(exact, abs=1e-10)


@pytest.mark.parametrize("max_rank", [4, 11])
def test_a_cap_that_excludes_the_lowest_sector_is_reported(max_rank):
    with pytest.warns(ConvergenceWarning, match="max_rank"):
        ttalg.eigsh(NESTED_PAIRS, max_rank=max_rank, rng=0)


def test_a_provisional_search_is_repeated_before_convergence_is_claimed(monkeypatch):
    """At rank 1, the trials and the first search all end in the vacuum, which is an exact eigenvector."""
    monkeypatch.setattr("ttalg.equations.eigen.multistart._TRIAL_RANKS", [1, 1, 1])
    monkeypatch.setattr("ttalg.equations.eigen.multistart._JOINT_REFINEMENT_RANKS", [1])
    monkeypatch.setattr("ttalg.equations.eigen.excitations._MIN_CAP", 1)
    monkeypatch.setattr("ttalg.equations.eigen.excitations._PROVISIONAL_CAP_DIVISOR", 256)
    records = []
    value, _ = ttalg.eigsh(NESTED_PAIRS, rng=0, callback=lambda x, record: records.append(record))
    first_converged = next(record for record in records if record.error <= 1e-6)
    assert first_converged.value == pytest.approx(0, abs=1e-8)
    assert value == pytest.approx(-0.08, abs=1e-8)

    with pytest.warns(ConvergenceWarning, match="a better value may exist"):
        stopped_value, _ = ttalg.eigsh(NESTED_PAIRS, rng=0, callback=lambda x, record: record.error <= 1e-6)
    assert stopped_value == first_converged.value


def test_a_run_that_ends_at_its_cap_searches_only_at_a_lower_rank(monkeypatch):
    monkeypatch.setattr("ttalg.equations.eigen.excitations._MIN_CAP", 8)
    monkeypatch.setattr("ttalg.equations.eigen.multistart._TRIAL_RANKS", [4, 4, 4])
    sites = 12
    bonds = [(i, (i + step) % sites) for i in range(sites) for step in (1, 4)]
    matrix = TTMatrix.from_terms((2,) * sites, [(1, {i: a, j: b}) for i, j in bonds for a, b in HEISENBERG])
    ranks = {DmrgSweeps: [], _ExcitationSweeps: []}
    sweep = DmrgSweeps.sweep

    def recorded(sweeps):
        sweep(sweeps)
        ranks.get(type(sweeps), []).append(max(len(core) for core in sweeps.cores[1:]))

    monkeypatch.setattr(DmrgSweeps, "sweep", recorded)
    with pytest.warns(ConvergenceWarning, match="max_rank"):
        ttalg.eigsh(matrix, max_rank=36, rng=0)
    assert max(ranks[_ExcitationSweeps]) == 9
    assert max(ranks[DmrgSweeps]) == 36
    assert len(ranks[DmrgSweeps]) <= 3


def test_stagnation_is_not_attributed_to_rounding(monkeypatch):
    monkeypatch.setattr("ttalg.equations.eigen.eigsh.couples_distant_modes", lambda matrix: False)
    terms = [(1, {k: Z}) for k in range(24)] + [(0.5, {k: X, k + 12: X}) for k in range(6)]
    with pytest.warns(ConvergenceWarning, match="stagnated") as caught:
        ttalg.eigsh(TTMatrix.from_terms((2,) * 24, terms), rng=0)
    assert "rounding" not in str(caught[0].message)


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200j])
def test_distant_couplings_are_distinguished_from_nearest_neighbour_ones(scale):
    chain = neighbours(9, HEISENBERG) + 1e3 * TTMatrix.identity((2,) * 9)
    assert not couples_distant_modes(scale * chain)
    assert not couples_distant_modes(scale * TTMatrix.kron_sum([second_difference(n) for n in (3, 1, 5, 2)]))
    for factors in ({0: X, 8: Z}, {3: X, 5: X}, {6: Z, 7: Z, 8: Z}):
        assert couples_distant_modes(scale * (chain + TTMatrix.from_terms((2,) * 9, [(1e-6, factors)])))
