"""Dense references for the tests of the TT algebra. They use nothing of ttalg but a train's cores."""

import numpy as np
from hypothesis import strategies as st

from ttalg.testing.strategies import tensor_trains, train_pairs

any_trains = tensor_trains()
ordinary_trains = tensor_trains(extreme_scale=False)
ordinary_pairs = train_pairs(extreme_scale=False)
methods = st.sampled_from(["svd", "randomized"])


def expand(cores):
    """The dense tensor of some cores, in double precision."""
    full = np.ones(1)
    for core in cores:
        full = np.tensordot(full, core, 1)
    return full[..., 0]


def dense(train):
    return expand(train.cores)


def size(train):
    """The scale of a train's rounding errors: its norm if nothing in it cancelled."""
    return norm(expand(map(abs, train.cores)))


def norm(array):
    return float(np.hypot.reduce(abs(np.ravel(array)), initial=0.0))


def eps(train):
    return float(np.finfo(train.dtype).eps)


def assert_close(actual, expected, tolerance):
    actual = dense(actual) if hasattr(actual, "cores") else np.asarray(actual)
    assert actual.shape == np.shape(expected)
    assert norm(actual - expected) <= tolerance


def slack(train):
    """What rounding errors may do to an operation on this train."""
    return 100 * eps(train) * size(train)


def relative_error(train, array):
    return norm(dense(train) - array) / norm(array)


def bond_spectra(array):
    rows = np.cumprod(array.shape[:-1], dtype=int)
    return [np.linalg.svd(array.reshape(count, -1), compute_uv=False) for count in rows]


def tails(values):
    """Entry k is the error of keeping k singular values."""
    return np.append(np.hypot.accumulate(values[::-1])[::-1], 0)


def assert_well_truncated(result, error, array, rtol, max_rank, noise):
    """The guarantees of TT-SVD and rounding: the error bound, least ranks, and a true report of the error."""
    spectra, total, actual = bond_spectra(array), norm(array), norm(dense(result) - array)
    best_under_cap = [tails(values)[min(max_rank or len(values), len(values))] for values in spectra]
    assert actual <= np.hypot(rtol * total, norm(best_under_cap)) + noise
    assert abs(error * total - actual) <= noise
    share = 0.94 * min(rtol, 1) * total / np.sqrt(max(len(spectra), 1))
    for rank, values in zip(result.ranks, spectra):
        assert rank <= (max_rank or rank)
        assert rank == 1 or tails(values)[rank - 1] >= share - noise
