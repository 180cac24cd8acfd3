"""The classical bases on an interval: polynomials, sinusoids and B-splines."""

from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, legendre, polynomial

from ttalg._util.checks import check_integer
from ttalg._util.types import Array
from ttalg.features.base import Basis, check_roughness_order


class Polynomial(Basis):
    """The monomials 1, t, t², ... of the column scaled to [-1, 1].

    Monomials become ill-conditioned as `size` grows. `Chebyshev` and `Legendre` span the same polynomials,
    and stay well-conditioned.

    Parameters
    ----------
    size : int
        The number of basis functions.
    domain : (float, float), optional
        The interval that is scaled to [-1, 1]. By default, the range of the training column.

    Examples
    --------
    >>> ttalg.features.Polynomial(4, domain=(0, 4))([3])
    array([[1.   , 0.5  , 0.25 , 0.125]])
    """

    def evaluate(self, t: Array) -> Array:
        return polynomial.polyvander(t, self.size - 1)


class Chebyshev(Basis):
    """Chebyshev polynomials of the first kind, of degrees 0 to ``size - 1``.

    Parameters
    ----------
    size : int
        The number of basis functions.
    domain : (float, float), optional
        The interval that is scaled to [-1, 1]. By default, the range of the training column.

    Examples
    --------
    >>> ttalg.features.Chebyshev(4, domain=(0, 4))([3])
    array([[ 1. ,  0.5, -0.5, -1. ]])
    """

    def evaluate(self, t: Array) -> Array:
        return chebyshev.chebvander(t, self.size - 1)


class Legendre(Basis):
    """Legendre polynomials of degrees 0 to ``size - 1``, each equal to 1 at the upper end.

    Parameters
    ----------
    size : int
        The number of basis functions.
    domain : (float, float), optional
        The interval that is scaled to [-1, 1]. By default, the range of the training column.

    Examples
    --------
    >>> ttalg.features.Legendre(3, domain=(0, 4))([3])
    array([[ 1.   ,  0.5  , -0.125]])
    """

    def evaluate(self, t: Array) -> Array:
        return legendre.legvander(t, self.size - 1)


class Fourier(Basis):
    """The sinusoids 1, sin(πt/2), cos(πt/2), sin(πt), cos(πt), ... of the column scaled to [-1, 1].

    The longest period is twice the interval, so the fit need not take the same value at both ends.

    Parameters
    ----------
    size : int
        The number of basis functions.
    domain : (float, float), optional
        The interval that is scaled to [-1, 1]. By default, the range of the training column.

    Examples
    --------
    >>> ttalg.features.Fourier(3, domain=(0, 4))([4]).round(3)
    array([[1., 1., 0.]])
    """

    def evaluate(self, t: Array) -> Array:
        index = np.arange(self.size)[:, None]
        frequency = (index + 1) // 2  # 0, 1, 1, 2, 2, ...
        delay = index % 2  # In quarter periods. A cosine that is delayed by one is a sine.
        return np.asarray(np.cos(np.pi / 2 * (frequency * t - delay)).T)


class BSpline(Basis):
    """B-splines on evenly spaced knots, which divide the interval into ``size - degree`` pieces.

    The knots continue evenly past both ends, so differences of coefficients are proportional to derivatives.
    With the `Roughness` penalty these are the P-splines of Eilers and Marx, "Flexible smoothing with
    B-splines and penalties", Statistical Science 11 (1996).

    Parameters
    ----------
    size : int
        The number of splines, which must exceed `degree`.
    degree : int, default=3
        The polynomial degree of each piece.
    domain : (float, float), optional
        The interval. By default, the range of the training column.

    Examples
    --------
    >>> ttalg.features.BSpline(3, degree=1, domain=(0, 4))([3])
    array([[0. , 0.5, 0.5]])
    """

    degree: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("degree", self.degree, least=0)
        check_integer(f"The size of a BSpline of degree {self.degree}", self.size, least=self.degree + 1)

    def evaluate(self, t: Array) -> Array:
        return np.asarray(self._splines()(t))

    def mean(self) -> Array:
        self._require_memory()
        return np.asarray(self._splines().integrate(-1, 1) / 2)

    def roughness(self, order: int) -> Array:
        """The matrix of differences of this order between neighbouring coefficients."""
        check_roughness_order(order)
        self._require_memory()
        return np.diff(np.eye(self.size), order, axis=0)

    def _splines(self) -> Any:
        """All basis functions, as one vector-valued spline on [-1, 1]."""
        from scipy import interpolate  # It takes longer to import than the rest of a saved model's needs.

        n_pieces = self.size - self.degree
        knot_numbers = np.arange(-self.degree, self.size + 1)  # Knot 0 is at -1, and knot `n_pieces` at 1.
        knots = 2 * knot_numbers / n_pieces - 1
        return interpolate.BSpline.construct_fast(knots, np.eye(self.size), self.degree)
