"""`complete` recovers low-rank tensors from some of their entries, or warns that it has not."""

import warnings

import numpy as np
import pytest

import ttalg
from algebra_checks import dense, relative_error
from ttalg import ConvergenceWarning, TensorTrain

SMALL = TensorTrain.random((6, 7, 8), 2, rng=0)


def sample_entries(truth, fraction):
    """The indices and the values of a random fraction of the entries."""
    positions = np.random.default_rng(1).choice(truth.size, int(fraction * truth.size), replace=False)
    return np.transpose(np.unravel_index(positions, truth.shape)), truth.full().ravel()[positions]


def test_rank_three_is_recovered_from_eight_percent_of_the_entries():
    truth = TensorTrain.random((10,) * 5, 3, rng=0)
    train = ttalg.complete(*sample_entries(truth, 0.08), truth.shape, rank=3, rng=0)
    assert relative_error(train, dense(truth)) < 1e-9


@pytest.mark.parametrize("shape", [(20,) * 3, (10,) * 4, (6,) * 5, (4,) * 7])
def test_a_product_of_mixed_signs_is_recovered_at_rank_one(shape):
    truth = TensorTrain.random(shape, 1, rng=len(shape))
    train = ttalg.complete(*sample_entries(truth, 0.1), shape, rng=0)
    assert train.ranks == truth.ranks
    assert relative_error(train, dense(truth)) < 1e-9


class Direct(ttalg.SweepSolver):
    def update(self, site):
        gram, rhs = site.normal_equations()
        return np.linalg.lstsq(gram + site.alpha * np.eye(len(rhs)), rhs)[0]


@pytest.mark.parametrize("solver", ["als", "dmrg2", "gsvd", Direct()])
def test_every_solver_finds_the_tensor_and_its_rank(solver):
    train = ttalg.complete(*sample_entries(SMALL, 0.6), SMALL.shape, solver=solver, rng=0)
    assert train.ranks == (2, 2)
    assert relative_error(train, dense(SMALL)) < 1e-8


@pytest.mark.parametrize(("dtype", "scale"), [(float, 1e200), (float, 1e-200), ("float32", 1), (complex, 1)])
def test_dtype_and_scale_are_kept(dtype, scale):
    truth = TensorTrain.random(SMALL.shape, 2, rng=0, dtype=dtype) * scale
    train = ttalg.complete(*sample_entries(truth, 0.6), truth.shape, rank=2, rng=0)
    assert (train.dtype, train.ranks) == (truth.dtype, (2, 2))
    assert relative_error(train, dense(truth)) < 1e-5


def test_noise_is_averaged_out_and_shows_in_the_estimate(rng):
    truth = TensorTrain.random((10,) * 4, 2, rng=0)
    indices, values = sample_entries(truth, 0.3)
    noisy = values + 0.1 * values.std() * rng.standard_normal(len(values))
    train, error = ttalg.complete(indices, noisy, truth.shape, rng=0, return_error=True)
    assert relative_error(train, dense(truth)) < 0.04
    assert 0.08 < error < 0.13


def test_tiny_and_zero_tensors_are_completed():
    assert np.allclose(ttalg.complete([[0], [1], [-1]], [4, 5, 6], (3,), rng=0).full(), [4, 5, 6])
    corners = [[0, 0], [0, 1], [1, 0]]
    with pytest.warns(ttalg.ConvergenceWarning, match="needs more entries"):  # No entry is left to validate.
        assert np.allclose(ttalg.complete(corners, [1, 2, 3], (2, 2), 1, rng=0).full(), [[1, 2], [3, 6]])
    assert not ttalg.complete(corners, [0, 0, 0], (2, 2), rng=0).full().any()


def test_an_empty_slice_gets_the_mean_and_a_warning():
    with pytest.warns(UserWarning, match=r"no entry.*\{1: 1\}"):
        array = ttalg.complete(*sample_entries(SMALL, 0.6), (6, 8, 8), rank=2, rng=0).full()
    assert np.allclose(array[:, 7], SMALL.full().mean(axis=1))


def test_failure_is_reported():
    with pytest.warns(ConvergenceWarning, match="did not recover"):
        ttalg.complete(*sample_entries(TensorTrain.random((8,) * 4, 64, rng=0), 0.1), (8,) * 4, rank=1, rng=0)
    indices, values = sample_entries(SMALL, 0.6)
    with pytest.warns(ConvergenceWarning, match="max_sweeps"):
        ttalg.complete(indices, values + 0.01, SMALL.shape, rank=2, max_sweeps=1, rng=0)


@pytest.mark.parametrize(
    ("indices", "values", "options", "error", "message"),
    [
        ([[0, 0]], [1, 2], {}, ValueError, r"\(2,\) and \(1, 2\)"),
        ([], [], {}, ValueError, "one or more"),
        ([[0, 2]], [1], {}, IndexError, "out of range"),
        ([[0, 0]], [np.nan], {}, ValueError, "NaN"),
        ([[0, 0]], [1], {"rank": 0}, ValueError, "rank"),
        ([[0, 0]], [1], {"solver": "newton"}, ValueError, "als"),
    ],
)
def test_bad_input_is_named(indices, values, options, error, message):
    with pytest.raises(error, match=message):
        ttalg.complete(indices, values, (2, 2), **options)


@pytest.mark.parametrize(("shape", "count", "copies"), [((4, 6, 6), 100, 2), ((3, 3, 3), 12, 1)])
def test_neither_repeats_nor_very_few_entries_hide_a_failure(shape, count, copies, rng):
    noise = rng.standard_normal(shape)
    indices = np.tile(rng.permutation(np.argwhere(noise))[:count], (copies, 1))
    with pytest.warns(ttalg.ConvergenceWarning, match="did not recover"):
        _, error = ttalg.complete(indices, noise[tuple(indices.T)], noise.shape, rng=0, return_error=True)
    assert error > 0.5


@pytest.mark.parametrize("seed", range(6))
def test_from_few_entries_the_result_is_right_or_has_a_warning(seed):
    shape = (5, 5, 5) if seed % 2 == 0 else (12, 12)
    truth = TensorTrain.random(shape, 2, rng=seed)
    with warnings.catch_warnings(record=True, action="always") as caught:
        train = ttalg.complete(*sample_entries(truth, 0.3 + seed / 25), truth.shape, rng=seed)
    assert caught or relative_error(train, dense(truth)) < 0.02


@pytest.mark.parametrize("seed", range(4))
def test_a_rank_that_few_entries_cannot_reveal_is_not_taken_for_noise(seed):
    truth = TensorTrain(map(abs, TensorTrain.random((3,) * 7, 3, rng=seed).cores))  # Nearly of rank 1.
    with pytest.warns(ConvergenceWarning, match="did not recover"):
        train = ttalg.complete(*sample_entries(truth, 0.05), truth.shape, rng=seed)
    assert relative_error(train, dense(truth)) > 0.02


@pytest.mark.parametrize("noise", [0, 0.02, 0.15])
def test_plenty_of_entries_give_no_warning(noise, rng):
    truth = TensorTrain.random((12, 12, 12), 2, rng=rng)
    indices, values = sample_entries(truth, 0.6)
    train = ttalg.complete(indices, rng.normal(values, noise * values.std()), truth.shape, rng=0)
    assert relative_error(train, dense(truth)) < noise / 2 + 1e-8


@pytest.mark.parametrize("pattern", ["thin slice", "two blocks"])
def test_entries_that_do_not_determine_the_tensor_cause_a_warning(pattern):
    truth = TensorTrain.random((24, 24), 2, rng=0)
    rows, columns = np.indices(truth.shape)
    masks = {"thin slice": (rows > 0) | (columns == 0), "two blocks": (rows < 12) == (columns < 12)}
    is_observed = masks[pattern]
    with pytest.warns(ConvergenceWarning, match="undetermined"):
        ttalg.complete(np.argwhere(is_observed), truth.full()[is_observed], truth.shape, rank=2, rng=0)


def test_a_poor_fit_to_all_entries_causes_a_warning(rng):
    noise = rng.standard_normal((6, 6))
    with pytest.warns(ConvergenceWarning, match="did not recover"):
        ttalg.complete(np.argwhere(noise), noise.ravel(), noise.shape, rank=1, rng=0)


def test_a_sparse_sample_of_large_uneven_modes_is_recovered():
    truth = TensorTrain.random((40, 25, 60, 30), (2, 3, 2), rng=0)
    indices = np.random.default_rng(1).integers(truth.shape, size=(25_000, 4))
    train = ttalg.complete(indices, truth.at(indices), truth.shape, rng=0)
    assert train.ranks == truth.ranks
    assert (train - truth).norm() < 1e-9 * truth.norm()


def test_the_warning_says_when_no_entry_could_be_held_out():
    with (
        pytest.warns(UserWarning, match="hold no entry"),
        pytest.warns(ConvergenceWarning, match="too few entries to hold any out"),
    ):
        ttalg.complete([[0, 1]], [2.0], (2, 3), rng=0)
