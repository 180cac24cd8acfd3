"""Operations that try ordinary floating point first, on trains whose partial products leave its range."""

import numpy as np
import pytest

from ttalg import TensorTrain
from ttalg.linalg import to_numpy
from ttalg.train.scaling import extended_range

SHAPE = (2, 3, 1, 4, 2, 3)
INDEX = (1, -1, 0, 2, 0, 1)
# The exponent of each core. They sum to 0, so the tensor stays the same.
GAUGES = {
    "none": [0, 0, 0, 0, 0, 0],
    "underflow": [-600, -600, 0, 0, 600, 600],
    "subnormal": [-530, -530, 0, 0, 530, 530],
    "overflow": [600, 600, 0, 0, -600, -600],
    "large and small in turn": [900, -900, 900, -900, 900, -900],
}


@pytest.fixture(params=["numpy", "torch"])
def move(request):
    return np.asarray if request.param == "numpy" else pytest.importorskip("torch").from_numpy


def uneven_cores(has_zeros):
    cores = [core.copy() for core in TensorTrain.random(SHAPE, (2, 4, 3, 5, 2), rng=0).cores]
    if has_zeros:
        cores[1][:, :, 0] = 0
    return cores


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("gauge", GAUGES)
def test_results_do_not_depend_on_the_gauge(move, gauge, has_zeros):
    cores = uneven_cores(has_zeros)
    dense = np.einsum("aib,bjc,ckd,dle,emf,fng->ijklmn", *cores)
    train = TensorTrain(map(np.ldexp, cores, GAUGES[gauge])).map_cores(move)
    pairs = [
        (train[INDEX], dense[INDEX]),
        (train.at([INDEX, INDEX]), [dense[INDEX]] * 2),
        (train.full(), dense),
        (train.sum(), dense.sum()),
        (train.mean(), dense.mean()),
        (train.norm(), np.linalg.norm(dense)),
        ((train * train).full(), dense**2),
        ((train * 1e60 / 1e-60).full() / 1e120, dense),
    ]
    for result, expected in pairs:
        np.testing.assert_allclose(to_numpy(result), expected, rtol=1e-11, atol=1e-12)


def test_an_ordinary_train_needs_no_bounds_on_its_cores(move, monkeypatch):
    train = TensorTrain(uneven_cores(has_zeros=False)).map_cores(move)
    monkeypatch.delattr(extended_range, "exponent_bounds")
    assert float(train[INDEX]) == pytest.approx(float(train.full()[INDEX]))
    assert float(train[INDEX]) == pytest.approx(float(train.at([INDEX])[0]))


@pytest.mark.parametrize("position", [3, -4])
def test_an_entry_out_of_range_names_its_mode(move, position):
    train = TensorTrain(uneven_cores(has_zeros=False)).map_cores(move)
    with pytest.raises(IndexError, match="out of range for mode 1"):
        train[0, position, 0, 0, 0, 0]


def test_negative_indices_count_from_the_end_under_vmap():
    torch = pytest.importorskip("torch")
    train = TensorTrain(uneven_cores(has_zeros=False))
    values = torch.vmap(train.map_cores(torch.from_numpy).at)(torch.tensor([[INDEX]]))
    assert values.item() == pytest.approx(train[INDEX])
