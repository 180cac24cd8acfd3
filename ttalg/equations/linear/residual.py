"""An upper bound on the residual ``|b - A x| / |b|``, without forming ``A x``.

One pass over the cores expresses A x and b in a common row basis, in which they are subtracted. With an
orthonormal basis the result is exact, but the QR factorizations cost the cube of the rank of A x. So wherever
that rank is high, the rows are sketched instead: m rows are projected onto a random subspace of s dimensions.

Such a projection multiplies the squared norm of a vector by ``X = (m / s) Beta(s / 2, (m - s) / 2)``, and
that of a matrix by a weighted mean of such variables. By the inequalities of Jensen and Markov, for any t > 0
the squared norm after all projections is too small by a factor c with a probability of at most::

    c^-t * product over the projections of  E[X^-t]

The bound is the sketched norm times ``sqrt(c)``, where c makes that probability negligible. It holds for
every residual that is independent of the projections.
"""

import math
from collections.abc import Iterator

import numpy as np

from ttalg._util.memory import require_memory
from ttalg.equations.environments import (
    BOUNDARY,
    UNIT_CORE,
    as_matrix_cores,
    compress_or_sketch,
    extend,
    is_sketch_cheaper,
)
from ttalg.linalg import Scaled
from ttalg.train.matrix import TTMatrix
from ttalg.train.tensor_train import TensorTrain

_FAILURE_PROBABILITY = 1e-9
"""The bound is below the true residual with at most this probability."""

_MIN_SKETCH_SIZE = 96
_SKETCH_ROWS_PER_MODE = 6
"""The distortions of all modes accumulate. With these sizes, the safety factor is about 3."""

_WORKSPACE_COPIES = 3
"""A step holds this many copies of an extended environment in memory."""


def residual_bound(A: TTMatrix, x: TensorTrain, b: TensorTrain, rng: np.random.Generator) -> float:
    """The relative residual of x if the rank of ``A x`` is moderate, and otherwise an upper bound on it."""
    product = BOUNDARY
    rhs = BOUNDARY
    for matrix_core, core, rhs_core in zip(as_matrix_cores(A), x.cores, as_matrix_cores(b)):
        entries = len(product.mantissa) * matrix_core.mantissa[0, :, 0].size * core.shape[2]
        require_memory(_WORKSPACE_COPIES * entries * core.itemsize, "The residual", "Give a lower max_rank.")
        extended = [extend(product, matrix_core, core), extend(rhs, rhs_core, UNIT_CORE)]
        product, rhs = compress_or_sketch(extended, _sketch_size(x), rng)
    residual = rhs - product
    norm = Scaled(np.linalg.norm(residual.mantissa), int(residual.exponent.item()))
    return float(norm / b._norm()) * safety_factor(A, x, b)


def safety_factor(A: TTMatrix, x: TensorTrain, b: TensorTrain) -> float:
    """The factor ``sqrt(c)`` by which `residual_bound` typically exceeds the residual: 1 if it is exact."""
    sketched_rows = list(_sketched_row_counts(A, x, b))
    if not sketched_rows:
        return 1.0
    size = _sketch_size(x)

    def log_factor(t: int) -> float:
        log_moments = sum(_log_inverse_moment(rows, size, t) for rows in sketched_rows)
        return (log_moments - math.log(_FAILURE_PROBABILITY)) / (2 * t)

    return math.exp(min(log_factor(t) for t in range(1, size // 2)))


def _sketch_size(x: TensorTrain) -> int:
    """The number of rows that a projection leaves."""
    return _MIN_SKETCH_SIZE + _SKETCH_ROWS_PER_MODE * x.ndim


def _sketched_row_counts(A: TTMatrix, x: TensorTrain, b: TensorTrain) -> Iterator[int]:
    """The number of rows before each projection that `residual_bound` makes."""
    rows = 1
    for mode_size, matrix_rank, rank, rhs_rank in zip(x.shape, A.ranks, x.ranks, b.ranks):
        rows *= mode_size
        columns = matrix_rank * rank + rhs_rank
        if is_sketch_cheaper(rows, columns, _sketch_size(x)):
            yield rows
            rows = _sketch_size(x)
        else:
            rows = min(rows, columns)


def _log_inverse_moment(rows: int, size: int, t: int) -> float:
    """``log E[X^-t]`` for one projection of `rows` onto `size` dimensions."""
    subspace = math.lgamma(size / 2 - t) - math.lgamma(size / 2)
    whole_space = math.lgamma(rows / 2 - t) - math.lgamma(rows / 2)
    return subspace - whole_space + t * math.log(size / rows)
