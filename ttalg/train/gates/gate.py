"""One gate: a square matrix, and the modes on which it acts."""

import math
from collections.abc import Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ttalg._util.types import Array
from ttalg.linalg import Scaled
from ttalg.linalg.backend import asarray_like, dtype_of, is_non_numpy, permute, reshape
from ttalg.linalg.backend.tracing import is_traced, known_values
from ttalg.linalg.validation import as_modes, as_operand
from ttalg.train.matrix_cores import densified, unfused
from ttalg.train.ops.reshaping import regroup

_UNITARY_TOLERANCE = 16
"""For a unitary gate G, the entries of ``G^H G`` are within this many machine epsilons of the identity's."""


@dataclass
class Gate:
    """The matrix ``matrix * 2**exponent``, on `modes` of the given `sizes`. The modes ascend."""

    matrix: Array
    exponent: int
    modes: list[int]
    sizes: list[int]

    @classmethod
    def of(cls, pair: Any, name: str, shape: tuple[int, ...], like: Array) -> "Gate":
        """Validate a pair of a matrix and its modes, for a train of this `shape` with a core `like`."""
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(f"Each gate must be a pair (matrix, modes), but {name} is not.")
        matrix = _as_matrix(pair[0], name, like)
        modes = _as_ordered_modes(pair[1], name, shape)
        sizes = [shape[mode] for mode in modes]
        size = math.prod(sizes)
        if tuple(matrix.shape) != (size, size):
            raise ValueError(
                f"The modes {tuple(modes)} of {name} need a matrix of shape {size, size}, "
                f"got {tuple(matrix.shape)}."
            )

        ascending = sorted(modes)
        if modes != ascending:
            row_axes = [modes.index(mode) for mode in ascending]
            column_axes = [len(modes) + axis for axis in row_axes]
            matrix = reshape(permute(reshape(matrix, *sizes, *sizes), *row_axes, *column_axes), size, size)
        mantissa, exponent = Scaled.of(matrix)
        return cls(mantissa, exponent, ascending, [shape[mode] for mode in ascending])

    @property
    def n_bonds(self) -> int:
        """The number of bonds between the first mode and the last."""
        return self.modes[-1] - self.modes[0]

    @property
    def is_adjacent(self) -> bool:
        """Whether no other mode lies between the modes."""
        return self.n_bonds == len(self.modes) - 1

    @cached_property
    def is_unitary(self) -> bool:
        """Whether the gate is unitary. A traced gate counts as not unitary, like its perturbations."""
        if self.exponent != 0 or is_traced(self.matrix):
            return False
        deviation = abs(self._gram - np.eye(len(self._gram))).max()
        return bool(deviation <= _UNITARY_TOLERANCE * np.finfo(self._gram.dtype).eps)

    def norm_bound(self) -> Scaled[float]:
        """An upper bound on the spectral norm, from the row sums of ``G^H G``. It is 1 for a unitary gate."""
        return Scaled(math.sqrt(abs(self._gram).sum(axis=1).max()), self.exponent)

    @cached_property
    def _gram(self) -> Array:
        values = known_values(self.matrix)
        return np.asarray(values.conj().T @ values)

    def decomposed(self) -> Scaled[list[Array]]:
        """`matrix` as the four-way cores of a TT-matrix, with one for each of the modes."""
        cores, exponent = regroup([self.matrix[None, :, :, None]], self.sizes, self.sizes, None, None)
        return Scaled(unfused(cores, self.sizes), exponent)


def _as_ordered_modes(data: Any, name: str, shape: tuple[int, ...]) -> list[int]:
    """One or more distinct modes, in the order of the indices of the gate's matrix."""
    if isinstance(data, Set):
        raise TypeError(f"The modes of {name} are a set, but their order matters. Pass a tuple.")
    try:
        modes = as_modes(data, shape)
    except TypeError:
        raise TypeError(f"A gate is a pair (matrix, modes), but {name} has no integer modes.") from None
    except ValueError as error:
        raise type(error)(f"In {name}: {error}") from None
    if not modes:
        raise ValueError(f"A gate needs at least one mode, but {name} has none.")
    return modes


def _as_matrix(data: Any, name: str, like: Array) -> Any:
    """A finite array. Like a list, a NumPy array takes the library and precision of a non-NumPy `like`."""
    matrix = as_operand(densified(data), name)
    if is_non_numpy(matrix) or not is_non_numpy(like):
        return matrix
    dtype = dtype_of(like)
    if matrix.dtype.kind == "c":
        dtype = np.promote_types(dtype, np.complex64)
    return asarray_like(matrix.astype(dtype), like)
