"""The public names, which the package imports on first use."""

import subprocess
import sys

import pytest

import ttalg

FIRST_USES = """
import sys, ttalg
print(sorted({"numpy", "scipy"} & set(sys.modules)))
ttalg.TensorTrain.ones((2, 2)).round()
print(sorted({"scipy.sparse", "scipy.special", "scipy.interpolate", "narwhals"} & set(sys.modules)))
import ttalg.cross.sweeps
print(ttalg.cross is sys.modules["ttalg.cross.sweeps"].cross)
print(ttalg.train.ranks.feasible_ranks((2, 2), 5), ttalg.linalg.maxvol.maxvol.__name__)
"""


def test_a_name_loads_only_what_it_needs():
    output = subprocess.check_output([sys.executable, "-c", FIRST_USES], text=True)
    assert output.splitlines() == ["[]", "[]", "True", "(2,) maxvol"]


def test_every_listed_name_resolves_and_every_lazy_name_is_listed():
    for name in ttalg.__all__:
        assert getattr(ttalg, name).__name__.rpartition(".")[2] == name
    for names in ttalg._NAMES_BY_MODULE.values():
        assert set(names) <= set(ttalg.__all__)


@pytest.mark.parametrize("name", ["nothing", "train.nothing", "__wrapped__"])
def test_an_unknown_name_is_an_attribute_error(name):
    with pytest.raises(AttributeError, match="has no attribute"):
        getattr(ttalg, name)
