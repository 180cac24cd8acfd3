"""The hyperparameters of a column's kernel. Weights and lengths are logarithms, and fractions are logits."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from ttalg.gp.domains import CYCLES

_WIDE = 1.5  # The spread of a hyperparameter on which columns differ more than on the others.
_MINOR = -1.5  # The centre of a weight that is expected to be a fifth of the smooth component's.
_NEGLIGIBLE = -4.0  # The centre of a weight that only the data can raise.
_BELOW_EVEN = -0.5  # The centre of a ratio or of odds of about 0.6.


class Hyperparameter(NamedTuple):
    """A hyperparameter, with the location and the scale of its prior.

    Attributes
    ----------
    name : str
    centre : float
    spread : float
        How far a column is expected to differ from the others.
    is_weight : bool
        Whether it scales a component of the kernel, and so grows with the column's relevance.
    """

    name: str
    centre: float
    spread: float = 1.0
    is_weight: bool = False


Values: TypeAlias = Mapping[Hyperparameter, float]

LINEAR = Hyperparameter("linear", _MINOR, is_weight=True)
RANK_LINEAR = Hyperparameter("rank-linear", _MINOR, is_weight=True)
SMOOTH = Hyperparameter("smooth", 0.0, is_weight=True)
ROUGH = Hyperparameter("rough", _NEGLIGIBLE, _WIDE, is_weight=True)
PERIODIC = {cycle.name: Hyperparameter(cycle.name, _MINOR, _WIDE, is_weight=True) for cycle in CYCLES}

SMOOTH_LENGTH = Hyperparameter("smooth length", 1.0)
ROUGH_LENGTH = Hyperparameter("rough length", _BELOW_EVEN)
RANK_FRACTION = Hyperparameter("rank fraction", 0.0, _WIDE)
GAUSSIAN_FRACTION = Hyperparameter("Gaussian fraction", _BELOW_EVEN, _WIDE)

MISSING_NOISE = Hyperparameter("missing-value noise", 0.0, _WIDE)
"""The noise variance that a missing value adds to a row, relative to that of a complete row."""
