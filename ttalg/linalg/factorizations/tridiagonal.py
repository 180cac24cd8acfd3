"""Symmetric positive definite tridiagonal matrices, in linear time."""

import numpy as np

from ttalg._util.types import Array
from ttalg.linalg.factorizations.lapack import routine


class TridiagonalLDL:
    """The factorization ``L @ diag(pivots) @ L.T``, where L is unit lower bidiagonal.

    Parameters
    ----------
    diagonal : ndarray of shape (n,)
        The diagonal of the matrix, with n at least 2.
    off_diagonal : ndarray of shape (n - 1,)
        The entries beside the diagonal.

    Attributes
    ----------
    pivots : ndarray of shape (n,)
    multipliers : ndarray of shape (n - 1,)
        The subdiagonal of L.

    Raises
    ------
    numpy.linalg.LinAlgError
        If the matrix is not positive definite.
    """

    def __init__(self, diagonal: Array, off_diagonal: Array) -> None:
        self._diagonal = diagonal
        self._off_diagonal = off_diagonal
        self.pivots, self.multipliers, failed = routine("pttrf", diagonal.dtype)(diagonal, off_diagonal)
        if failed:
            raise np.linalg.LinAlgError("The matrix is not positive definite.")

    def solve(self, rhs: Array) -> Array:
        """Solve ``matrix @ x == rhs``, for `rhs` of shape (n, k). Fortran order is the fastest."""
        solution, _ = routine("pttrs", rhs.dtype)(self.pivots, self.multipliers, rhs)
        return np.asarray(solution)

    def inverse_diagonal(self) -> Array:
        """The diagonal of the inverse Z. Above the diagonal, ``Z[i, j] = -multipliers[i] * Z[i + 1, j]``.

        The Schur complement of one entry combines the eliminations from the top and from the bottom.
        """
        from_bottom = TridiagonalLDL(self._diagonal[::-1], self._off_diagonal[::-1]).pivots[::-1]
        return np.asarray(1 / (self.pivots + from_bottom - self._diagonal))
