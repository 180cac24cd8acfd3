import ttalg
from ttalg.testing import check_solver


def test_is_found_through_its_entry_point():
    assert type(ttalg.get_solver("lm")).__name__ == "LevenbergMarquardt"


def test_conforms():
    check_solver("lm")
