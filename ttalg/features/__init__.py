"""Feature maps: each turns a value of one column into the vector that is contracted with one core."""

from ttalg.data.field import Field
from ttalg.data.schema import Schema
from ttalg.features.base import Basis, FeatureMap
from ttalg.features.bases import BSpline, Chebyshev, Fourier, Legendre, Polynomial
from ttalg.features.dates import LearnedDate
from ttalg.features.learned import LearnedCurve, LearnedLevels
from ttalg.features.onehot import OneHot

__all__ = [
    "BSpline",
    "Basis",
    "Chebyshev",
    "FeatureMap",
    "Field",
    "Fourier",
    "LearnedCurve",
    "LearnedDate",
    "LearnedLevels",
    "Legendre",
    "OneHot",
    "Polynomial",
    "Schema",
]
