"""What trains and TT-matrices share as immutable values: read-only cores and entrywise arithmetic."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ttalg._util.types import Array
from ttalg.linalg.backend import astype, conj, describe, dtype_of, is_non_numpy
from ttalg.train.cores import checked_cores, constant_cores, ranks_of, shape_of
from ttalg.train.ops import arithmetic, dtypes

_MAX_PRINTED_SIZES = 12
"""A repr abbreviates a longer tuple of sizes, so that it fits on about one line."""

_SIZES_AT_EACH_END = 4
"""The number of leading and of trailing sizes in an abbreviated tuple."""


class NotAnArrayError(TypeError, ValueError):
    """NumPy was asked to convert a train to an array.

    The error is also a ValueError, because scikit-learn catches that and then stores the train as an object.
    """


class ImmutableChain:
    """A chain of read-only cores, with ``+ - * /`` on the entries of the tensor that they represent.

    The algorithms work on three-way cores. A subclass with more axes converts to three-way cores in `_fused`,
    and back in `_from_fused`.
    """

    __slots__ = ("_cores",)
    __array_ufunc__ = None  # Makes NumPy's scalars and arrays defer to the operators of this class.

    _CORE_NDIM: ClassVar[int]
    """The number of axes of a core."""

    def __init__(self, cores: Iterable[ArrayLike]) -> None:
        if isinstance(cores, ImmutableChain):
            cores = cores.cores
        self._set_cores(checked_cores(cores, self._CORE_NDIM))

    @classmethod
    def _adopt(cls, cores: Sequence[Array]) -> Self:
        """Wrap cores with no check and no copy. They must be valid, of one dtype, and never modified."""
        chain = cls.__new__(cls)
        chain._set_cores(cores)
        return chain

    def _set_cores(self, cores: Sequence[Array]) -> None:
        """Store the cores. NumPy arrays are made contiguous and read-only."""
        if isinstance(cores[0], np.ndarray):
            cores = list(map(np.ascontiguousarray, cores))
            for core in cores:
                core.setflags(write=False)
        self._cores = tuple(cores)

    @property
    def _fused(self) -> Sequence[Array]:
        """The cores with three axes: (left rank, mode size, right rank)."""
        return self._cores

    def _from_fused(self, cores: Sequence[Array]) -> Self:
        """Build an object of this class and shape from three-way cores."""
        return self._adopt(cores)

    def _require_same_shape_as(self, other: Self) -> None:
        """Raise a ValueError if `other` has a different shape."""
        raise NotImplementedError

    @property
    def cores(self) -> tuple[Array, ...]:
        """The N cores. NumPy cores are read-only, and cores of other libraries must not be written to."""
        return self._cores

    @property
    def ranks(self) -> tuple[int, ...]:
        """The N - 1 inner ranks. The two outer ranks are always 1, and are left out."""
        return ranks_of(self._cores)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of the cores: their library's float32, float64, complex64 or complex128."""
        return self._cores[0].dtype

    @property
    def n_parameters(self) -> int:
        """The total number of entries in the cores."""
        return sum(math.prod(core.shape) for core in self._cores)

    def map_cores(self, function: Callable[[Any], Any]) -> Self:
        """Apply a function to each core, for example to move to another library, device or dtype.

        Parameters
        ----------
        function : callable
            Takes a copy of one core, and returns the new core. Non-NumPy results are not copied again, so
            they can be the leaves of automatic differentiation.

        Returns
        -------
        TensorTrain or TTMatrix
            An object of the same class, with the new cores.

        Raises
        ------
        ValueError
            If the new cores are not finite, or their ranks do not match.

        Examples
        --------
        >>> ttalg.TensorTrain.ones((2, 3)).map_cores(np.float32)
        TensorTrain(shape=(2, 3), ranks=(1,), dtype=float32)
        """
        mapped = [function(astype(core, dtype_of(core), copy=True)) for core in self._cores]
        return self._adopt(checked_cores(mapped, self._CORE_NDIM, copy=False))

    def conj(self) -> Self:
        """Return the complex conjugate.

        Returns
        -------
        TensorTrain or TTMatrix
            The entrywise conjugate, with the same ranks.
        """
        return self._adopt([conj(core) for core in self._cores])

    @property
    def real(self) -> Self:
        """The real part. For a complex train the ranks double, until the result is rounded."""
        return self._from_fused(dtypes.real_part(self._fused))

    @property
    def imag(self) -> Self:
        """The imaginary part. For a complex train the ranks double, until the result is rounded."""
        return self._from_fused(dtypes.imaginary_part(self._fused))

    def astype(self, dtype: DTypeLike) -> Self:
        """Convert to another dtype.

        Parameters
        ----------
        dtype : dtype
            float32, float64, complex64 or complex128, of NumPy or of the library of the cores.

        Returns
        -------
        TensorTrain or TTMatrix
            The same tensor in `dtype`.

        Raises
        ------
        TypeError
            If `dtype` is none of these four.

        Warns
        -----
        numpy.exceptions.ComplexWarning
            If a conversion to a real dtype discards the imaginary part.

        Examples
        --------
        >>> ttalg.TensorTrain.ones((2, 3)).astype(np.complex64)
        TensorTrain(shape=(2, 3), ranks=(1,), dtype=complex64)
        """
        return self._from_fused(dtypes.convert(self._fused, dtype))

    def _entrywise(
        self, operation: Callable[[Sequence[Array], Sequence[Array]], list[Array]], other: Any
    ) -> Self:
        """Return ``operation(own cores, other cores)``, where `other` is of the same class or is a scalar."""
        cores = self._fused
        if isinstance(other, ImmutableChain) and other._CORE_NDIM == self._CORE_NDIM:
            self._require_same_shape_as(other)  # type: ignore[arg-type]
            return self._from_fused(operation(cores, other._fused))
        if arithmetic.is_scalar(other):
            ones = constant_cores(shape_of(cores), 1, dtype_of(cores[0]), like=cores[0])
            constant = arithmetic.scale(ones, other)
            return self._from_fused(operation(cores, constant))
        if isinstance(other, np.ndarray) or is_non_numpy(other):
            raise TypeError(
                f"Cannot combine a {type(self).__name__} with a dense array of shape {tuple(other.shape)}. "
                "Convert one with ttalg.tt_svd, TTMatrix.from_dense or .full()."
            )
        return NotImplemented  # type: ignore[no-any-return]

    def __add__(self, other: Any) -> Self:
        return self._entrywise(lambda first, second: arithmetic.add([first, second]), other)

    def __sub__(self, other: Any) -> Self:
        return self._entrywise(arithmetic.subtract, other)

    def __rsub__(self, other: Any) -> Self:
        return (-self).__add__(other)

    def __mul__(self, other: Any) -> Self:
        if not isinstance(other, ImmutableChain) and arithmetic.is_scalar(other):
            return self._from_fused(arithmetic.scale(self._fused, other))
        return self._entrywise(arithmetic.hadamard, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> Self:
        if arithmetic.is_scalar(other):
            return self._from_fused(arithmetic.scale(self._fused, other, divide=True))
        return self._entrywise(arithmetic.quotient, other)

    def __neg__(self) -> Self:
        return self._adopt(arithmetic.negate(self._cores))

    def __pos__(self) -> Self:
        return self

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise NotAnArrayError(
            f"A {type(self).__name__} does not turn dense by itself. Call .full() if you mean that."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._cores,)

    def _describe_storage(self) -> str:
        """The end of the repr: the dtype and, for non-NumPy cores, the library and device."""
        core = self._cores[0]
        if is_non_numpy(core):
            return f"dtype={dtype_of(core)}, {describe(core)}"
        return f"dtype={dtype_of(core)}"


def abbreviate(sizes: tuple[int, ...]) -> str:
    """Format a tuple of sizes, with an ellipsis for the middle of a long one."""
    if len(sizes) <= _MAX_PRINTED_SIZES:
        return str(sizes)
    shown = [*sizes[:_SIZES_AT_EACH_END], "...", *sizes[-_SIZES_AT_EACH_END:]]
    return "(" + ", ".join(map(str, shown)) + ")"
