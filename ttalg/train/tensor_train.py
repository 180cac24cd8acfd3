"""The TensorTrain class. The algorithms behind it are functions on plain lists of cores."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ttalg._types import Array, Seed
from ttalg.linalg.arrays import as_mode, as_shape, require_same_shape, working_dtype
from ttalg.linalg.exponents import to_scalar
from ttalg.train import arithmetic, entries, orthogonal
from ttalg.train.cores import checked_cores, constant_cores, random_cores, ranks_of, shape_of
from ttalg.train.ranks import Budget, Ranks
from ttalg.train.scale import scaled_norm, shift_core, spread


class TensorTrain:
    """A tensor held as a chain of three-way cores."""

    __slots__ = ("_cores", "_shape")
    __array_ufunc__ = None

    def __init__(self, cores: Iterable[ArrayLike]) -> None:
        self._hold(checked_cores(cores))

    def _hold(self, cores: Sequence[Array]) -> None:
        self._cores = tuple([np.ascontiguousarray(core) for core in cores])
        self._shape = shape_of(cores)
        for core in self._cores:
            core.setflags(write=False)

    @classmethod
    def _adopt(cls, cores: Sequence[Array]) -> Self:
        """Wrap valid cores of one dtype that nobody else can write to, with no check and no copy."""
        train = cls.__new__(cls)
        train._hold(cores)
        return train

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._cores,)

    @classmethod
    def random(cls, shape: Iterable[int], rank: Ranks, *, rng: Seed = None, dtype: DTypeLike = float) -> Self:
        return cls._adopt(random_cores(as_shape(shape), rank, working_dtype(dtype), rng))

    @classmethod
    def zeros(cls, shape: Iterable[int], dtype: DTypeLike = float) -> Self:
        return cls._adopt(constant_cores(as_shape(shape), 0, working_dtype(dtype)))

    @classmethod
    def ones(cls, shape: Iterable[int], dtype: DTypeLike = float) -> Self:
        return cls._adopt(constant_cores(as_shape(shape), 1, working_dtype(dtype)))

    @property
    def cores(self) -> tuple[Array, ...]:
        return self._cores

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def ranks(self) -> tuple[int, ...]:
        return ranks_of(self._cores)

    @property
    def ndim(self) -> int:
        return len(self._cores)

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._cores[0].dtype

    @property
    def n_parameters(self) -> int:
        return sum(core.size for core in self._cores)

    def full(self) -> Array:
        return entries.dense(self._cores).reshape(self._shape)

    def at(self, indices: ArrayLike) -> Array:
        return entries.entries(self._cores, entries.checked_indices(indices, self._shape))

    def norm(self) -> float:
        mantissa, exponent = scaled_norm(self._cores)
        return float(to_scalar(np.array(mantissa), exponent))

    def log_norm(self) -> float:
        mantissa, exponent = scaled_norm(self._cores)
        return math.log(mantissa) + exponent * math.log(2) if mantissa else -math.inf

    def conj(self) -> Self:
        return self._adopt([core.conj() for core in self._cores])

    def orthogonalize(self, center: int = 0) -> Self:
        center = as_mode(center, self._shape)
        cores, exponent = orthogonal.orthogonalize(self._cores, center)
        cores[center] = shift_core(cores[center], exponent)
        return self._adopt(cores)

    def round(self, rtol: float | None = None, max_rank: Ranks | None = None) -> Self:
        budget = Budget(self._shape, self.dtype, rtol, max_rank)
        return self._adopt(spread(*orthogonal.truncate(self._cores, budget), center=0))

    def __add__(self, other: "TensorTrain | complex") -> Self:
        if not isinstance(other, TensorTrain):
            other = self.ones(self._shape, self.dtype) * other
        require_same_shape(self._shape, other._shape)
        return self._adopt(arithmetic.add([self._cores, other._cores]))

    __radd__ = __add__

    def __neg__(self) -> Self:
        return self._adopt([-self._cores[0], *self._cores[1:]])

    def __sub__(self, other: "TensorTrain | complex") -> Self:
        return self + -other

    def __mul__(self, other: "TensorTrain | complex") -> Self:
        if isinstance(other, TensorTrain):
            require_same_shape(self._shape, other._shape)
            return self._adopt(arithmetic.hadamard(self._cores, other._cores))
        return self._adopt(arithmetic.scale(self._cores, *arithmetic.split_scalar(other, self.dtype)))

    __rmul__ = __mul__

    def __truediv__(self, other: complex) -> Self:
        mantissa, exponent = arithmetic.split_scalar(other, self.dtype)
        return self._adopt(arithmetic.scale(self._cores, 1 / mantissa, -exponent))
