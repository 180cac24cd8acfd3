"""Environments: the contraction of ``x^H A x`` over all cores on one side of a bond.

With the other cores of x orthonormal, x^H A x reduces to a small operator on the cores in the middle::

     .--           --.
     |       |       |
    left -- A_k -- right
     |       |       |
     '--    x_k    --'

`left` and `right` are the environments, and the reduced operator is a `LocalOperator`. Each environment
follows from its neighbour, so a sweep stores them all::

    extended[(a, i), q, d] = sum over p, c, j of  left[a, p, c] A_k[p, i, j, q] x_k[c, j, d]      `extend`
    next_left[b, q, d]     = sum over a, i of     conj(x_k[a, i, b]) extended[(a, i), q, d]       `project`

The first index of an environment runs over an orthonormal row basis. `project` takes the basis of x itself.
`compress` instead takes a basis of the whole range, in which norms such as that of a residual are exact.
`sketch` takes a random basis of fewer rows, in which their squares are right on average.

Source: Schollwoeck, "The density-matrix renormalization group in the age of matrix product states", Annals of
Physics 326 (2011), section 6.
"""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from ttalg._util.types import Array
from ttalg.linalg import Scaled, qr, triangular_factor
from ttalg.train.matrix import TTMatrix
from ttalg.train.ops.matrix_products import apply_core_matrices, core_as_matrix
from ttalg.train.tensor_train import TensorTrain

Environment: TypeAlias = Scaled[Array]
"""An array of shape (row basis, rank of the matrix, rank of the train), with an exponent for each middle
index: over many cores, the magnitudes of a matrix's terms can differ by more than the range of floats."""

BOUNDARY = Scaled(np.ones((1, 1, 1)), np.zeros((1, 1, 1), np.int64))
"""The environment before the first core, or after the last."""

UNIT_CORE = np.ones((1, 1, 1))
"""A train is treated as a matrix of one column. It multiplies the scalar 1, whose cores are all this one."""


def as_matrix_cores(term: TTMatrix | TensorTrain) -> list[Scaled[Array]]:
    """The scaled four-way cores of a term. A train becomes a matrix of one column."""
    return [scaled_slices(core.reshape(*core.shape[:2], -1, core.shape[-1])) for core in term.cores]


def scaled_slices(core: Array) -> Scaled[Array]:
    """A core of a TT-matrix with an exponent for each (rows, columns) slice, as `extend` takes it."""
    contiguous_slices = np.ascontiguousarray(core.transpose(0, 3, 1, 2)).transpose(0, 2, 3, 1)
    return Scaled.of(contiguous_slices, axis=(1, 2))


def propagate_exponents(left_exponents: Array, matrix_core: Scaled[Array]) -> tuple[Array, Array]:
    """Move the exponents of a matrix core, and those of its left bond, to its right bond.

    Returns the core as a plain array, and the exponents of the right bond with the shape (1, right rank, 1).
    """
    slice_exponents = left_exponents.reshape(-1, 1, 1, 1) + matrix_core.exponent
    right_exponents = slice_exponents.max(axis=0)
    plain_core = matrix_core.mantissa * np.exp2(slice_exponents - right_exponents)
    return plain_core, right_exponents.reshape(1, -1, 1)


def extend(environment: Environment, matrix_core: Scaled[Array], core: Array) -> Environment:
    """Contract one more core of the matrix and of the train. The matrix's row index joins the row basis."""
    plain_core, exponents = propagate_exponents(environment.exponent, matrix_core)
    return Scaled(extend_unscaled(environment.mantissa, plain_core, core), exponents)


def extend_unscaled(environment: Array, matrix_core: Array, core: Array) -> Array:
    """`extend` in ordinary floating point."""
    left_rank, mode_size, right_rank = core.shape
    block = environment.reshape(-1, left_rank) @ core.reshape(left_rank, -1)
    block = apply_core_matrices([core_as_matrix(matrix_core)], (mode_size,), block.reshape(-1, right_rank))
    return block.reshape(-1, matrix_core.shape[-1], right_rank)


def project(extended: Environment, core: Array) -> Environment:
    """Project the rows of an extended environment onto the basis in a left-orthogonal `core`."""
    return _with_rows(extended, project_unscaled(extended.mantissa, core))


def project_unscaled(extended: Array, core: Array) -> Array:
    """`project` in ordinary floating point."""
    row_count = len(extended)
    basis = core.reshape(row_count, -1)
    rows: Array = basis.conj().T @ extended.reshape(row_count, -1)
    return rows.reshape(-1, *extended.shape[1:])


def compress(extended: Sequence[Environment]) -> list[Environment]:
    """Express extended environments in one orthonormal row basis that spans them all, by a joint QR."""
    coordinates = [environment.mantissa.reshape(len(environment.mantissa), -1) for environment in extended]
    column_ends = np.cumsum([unfolding.shape[1] for unfolding in coordinates])
    if len(coordinates[0]) > column_ends[-1]:
        coordinates = np.split(triangular_factor(np.hstack(coordinates)), column_ends[:-1], axis=1)
    return [_with_rows(environment, rows) for environment, rows in zip(extended, coordinates)]


def sketch(extended: Sequence[Environment], size: int, rng: np.random.Generator) -> list[Environment]:
    """Project the rows of extended environments onto one uniformly random subspace of up to `size` rows."""
    rows = len(extended[0].mantissa)
    if rows <= size:
        return [_with_rows(environment, environment.mantissa) for environment in extended]
    random_basis, _ = qr(rng.standard_normal((rows, size)))
    random_basis *= math.sqrt(rows / size)  # With this factor, squared norms are preserved on average.
    return [project(environment, random_basis) for environment in extended]


def is_sketch_cheaper(rows: int, columns: int, size: int) -> bool:
    """Whether a sketch of this `size` pays for its random basis: it must halve the rows of `compress`."""
    return min(rows, columns) > 2 * size


def compress_or_sketch(
    extended: Sequence[Environment], size: int, rng: np.random.Generator
) -> list[Environment]:
    """`compress`, or `sketch` if that is much cheaper."""
    rows = len(extended[0].mantissa)
    columns = sum(environment.mantissa[0].size for environment in extended)
    if is_sketch_cheaper(rows, columns, size):
        return sketch(extended, size, rng)
    return compress(extended)


def _with_rows(environment: Environment, rows: Array) -> Environment:
    """`environment` with its mantissa replaced by these unfolded `rows`, and its exponents renormalized."""
    mantissa = rows.reshape(-1, *environment.mantissa.shape[1:])
    return Scaled.of(Scaled(mantissa, environment.exponent), axis=(0, 2))
