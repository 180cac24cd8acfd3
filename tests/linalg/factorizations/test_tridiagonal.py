import numpy as np
import pytest

from ttalg.linalg.factorizations.tridiagonal import TridiagonalLDL


@pytest.mark.parametrize("n", [2, 3, 17])
def test_solutions_and_the_inverse_match_dense_numpy(n, rng):
    diagonal = 2 + 5 * rng.random(n)
    off_diagonal = rng.uniform(-1, 1, n - 1)
    matrix = np.diag(diagonal) + np.diag(off_diagonal, 1) + np.diag(off_diagonal, -1)
    rhs = rng.normal(size=(n, 4))
    factor = TridiagonalLDL(diagonal, off_diagonal)
    np.testing.assert_allclose(factor.solve(rhs), np.linalg.solve(matrix, rhs))
    np.testing.assert_allclose(factor.inverse_diagonal(), np.linalg.inv(matrix).diagonal())


def test_an_indefinite_matrix_is_refused():
    with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
        TridiagonalLDL(np.ones(2), np.array([2.0]))
