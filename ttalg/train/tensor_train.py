"""The TensorTrain class. The algorithms behind it are functions on plain lists of cores."""

import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ttalg._util.checks import check_integer
from ttalg._util.seeds import as_generator
from ttalg._util.types import Array, Seed
from ttalg.linalg import Scaled
from ttalg.linalg.backend import asarray_like, dtype_of, reshape
from ttalg.linalg.validation import (
    as_modes,
    as_permutation,
    as_shape,
    require_numpy,
    require_same_shape,
    working_dtype,
)
from ttalg.train import extrema, sampling
from ttalg.train.base import CoreChain
from ttalg.train.compress.implicit_products import EntrywiseProduct
from ttalg.train.compress.sketch import round_implicit
from ttalg.train.compress.truncation import ErrorBudget
from ttalg.train.cores import constant_cores, has_zero_core, random_cores, shape_of
from ttalg.train.matrix_cores import unfused
from ttalg.train.ops import arithmetic, entries, indexing, modes, reshaping
from ttalg.train.ranks import Ranks
from ttalg.train.scaling.balancing import absorb_exponent
from ttalg.train.value import abbreviate


class TensorTrain(CoreChain):
    """A tensor of N modes, stored as a chain of N three-way cores; in physics, a matrix product state.

    Entry ``(i, j, ..., k)`` is the product ``cores[0][:, i] @ cores[1][:, j] @ ... @ cores[-1][:, k]``. See
    Oseledets, "Tensor-train decomposition", SIAM J. Sci. Comput. 33 (2011). A train is immutable: its cores
    are read-only, and every operation returns a new train.

    ``+``, ``-``, ``*`` and ``/`` act entrywise, with scalars and with trains of the same shape, and ``**``
    takes a non-negative integer. These operations are exact, so ranks add or multiply until you call `round`.
    A divisor must have rank 1. Indexing follows NumPy's rules.

    Parameters
    ----------
    cores : iterable of N array_like
        Core k has shape (left rank, mode size, right rank), and the two outer ranks are 1. The cores are
        copied. Arrays of PyTorch, JAX or CuPy keep their library, their device and their gradient.

    Raises
    ------
    ValueError
        If a core is not finite or not three-way, or the ranks of neighbouring cores do not match.

    Examples
    --------
    >>> a = ttalg.TensorTrain.random((4, 5, 6), rank=2, rng=0)
    >>> a + a
    TensorTrain(shape=(4, 5, 6), ranks=(4, 4), dtype=float64)
    >>> (a + a).round()[0, 1:]
    TensorTrain(shape=(4, 6), ranks=(2,), dtype=float64)
    """

    __slots__ = ()
    __contains__ = None  # Python's fallback for `in` would compare slices by identity, and never match.
    _CORE_NDIM = 3

    @classmethod
    def random(cls, shape: Iterable[int], rank: Ranks, *, rng: Seed = None, dtype: DTypeLike = float) -> Self:
        """Create a train with independent Gaussian cores.

        Parameters
        ----------
        shape : sequence of N ints
            The mode sizes.
        rank : int or sequence of N - 1 ints
            One rank for all bonds, or one for each. A rank is lowered to the largest that the shape allows.
        rng : int or numpy.random.Generator, optional
            The seed or generator.
        dtype : dtype, default=float
            A real or complex dtype, in single or double precision.

        Returns
        -------
        TensorTrain
            A train whose entries have mean 0 and variance 1.
        """
        return cls._adopt(random_cores(as_shape(shape), rank, working_dtype(dtype), rng))

    @classmethod
    def zeros(cls, shape: Iterable[int], dtype: DTypeLike = float) -> Self:
        """Create a tensor of zeros.

        Parameters
        ----------
        shape : sequence of N ints
            The mode sizes.
        dtype : dtype, default=float
            A real or complex dtype, in single or double precision.

        Returns
        -------
        TensorTrain
            A train whose ranks are all 1.
        """
        return cls._adopt(constant_cores(as_shape(shape), 0, working_dtype(dtype)))

    @classmethod
    def ones(cls, shape: Iterable[int], dtype: DTypeLike = float) -> Self:
        """Create a tensor of ones.

        Parameters
        ----------
        shape : sequence of N ints
            The mode sizes.
        dtype : dtype, default=float
            A real or complex dtype, in single or double precision.

        Returns
        -------
        TensorTrain
            A train whose ranks are all 1.
        """
        return cls._adopt(constant_cores(as_shape(shape), 1, working_dtype(dtype)))

    @property
    def shape(self) -> tuple[int, ...]:
        """The N mode sizes."""
        return shape_of(self._cores)

    @property
    def ndim(self) -> int:
        """The number of modes."""
        return len(self._cores)

    @property
    def size(self) -> int:
        """The number of entries, as a Python integer that cannot overflow."""
        return math.prod(self.shape)

    def full(self) -> Array:
        """Convert to a dense array.

        Returns
        -------
        array
            All entries, with the shape of the train, in the library and on the device of the cores.

        Raises
        ------
        MemoryError
            If the array cannot fit in memory. The message states its size.
        """
        return reshape(entries.all_entries(self._cores), *self.shape)

    def at(self, indices: ArrayLike) -> Array:
        """Evaluate a batch of entries.

        Parameters
        ----------
        indices : array_like of ints, of shape (M, N)
            One multi-index in each row. A negative index counts from the end of its mode.

        Returns
        -------
        array of shape (M,)
            The entries.

        Raises
        ------
        IndexError
            If an index is out of range.
        TypeError
            If the indices are not integers.
        ValueError
            If `indices` does not have N columns.

        Examples
        --------
        >>> ttalg.tt_svd([[1, 2], [3, 4]]).at([[0, 1], [-1, -1]]).round(9)
        array([2., 4.])
        """
        checked = entries.checked_indices(indices, self.shape, like=self._cores[0])
        values: Array = entries.entries_at(self._cores, checked)
        return values

    def __getitem__(self, key: Any) -> Any:
        selected = indexing.select(self._cores, key)
        is_train = isinstance(selected, list)
        return self._adopt(selected) if is_train else selected

    def sum(self, axis: int | Iterable[int] | None = None, *, out: None = None) -> Any:
        """Sum the entries over some modes, or over all.

        Parameters
        ----------
        axis : int or sequence of ints, optional
            The modes to sum over. By default, all.
        out : None
            Accepted only because `numpy.sum` passes it.

        Returns
        -------
        TensorTrain or scalar
            A train of the remaining modes, or a scalar if none remains.

        Examples
        --------
        >>> ttalg.TensorTrain.ones((2, 3, 4)).sum(axis=(0, -1)).full()
        array([8., 8., 8.])
        """
        return self._sum_or_mean(axis, out, average=False)

    def mean(
        self, axis: int | Iterable[int] | None = None, *, dtype: DTypeLike | None = None, out: None = None
    ) -> Any:
        """Average the entries over some modes, or over all.

        The mean is accurate even where the sum is outside the floating-point range.

        Parameters
        ----------
        axis : int or sequence of ints, optional
            The modes to average over. By default, all.
        dtype : dtype, optional
            The dtype in which to compute. By default, that of the train.
        out : None
            Accepted only because `numpy.mean` passes it.

        Returns
        -------
        TensorTrain or scalar
            A train of the remaining modes, or a scalar if none remains.

        Examples
        --------
        >>> float(ttalg.TensorTrain.ones((2,) * 2000).mean())
        1.0
        """
        train = self if dtype is None else self.astype(dtype)
        return train._sum_or_mean(axis, out, average=True)

    def _sum_or_mean(self, axis: int | Iterable[int] | None, out: None, average: bool) -> Any:
        """Contract each mode in `axis` with a constant vector."""
        if out is not None:
            raise TypeError("A train's sum or mean cannot be written to `out`.")
        like = self._cores[0]
        shape = self.shape
        rows = {}  # One for each distinct size.
        for size in set(shape):
            rows[size] = asarray_like(np.full((1, size), 1 / size if average else 1, dtype_of(like)), like)
        if axis is None:
            return modes.sum_all_modes(self._cores, [rows[size] for size in shape])
        return self._contract({mode: rows[shape[mode]][0, :] for mode in as_modes(axis, shape)})

    def _contract(self, factors: Mapping[int, Array]) -> Any:
        """Contract mode k with ``factors[k]``: a (J, I) matrix resizes the mode, and a vector removes it."""
        cores, exponent = modes.contract_modes(self._cores, factors)
        n_removed = sum(factor.ndim == 1 for factor in factors.values())
        if n_removed == self.ndim:
            return Scaled(cores[0][0, 0, 0], exponent).unscaled()
        is_unscaled = isinstance(exponent, int) and exponent == 0
        if is_unscaled and not has_zero_core(cores):
            return self._adopt(cores)
        return self._adopt(arithmetic.scale(cores, Scaled(1.0, exponent)))  # A zero result gets ranks 1.

    def multiply(
        self, other: Self, rtol: float | None = None, max_rank: Ranks | None = None, *, rng: Seed = None
    ) -> Self:
        """Compute ``(self * other).round(rtol, max_rank)`` without forming the cores of the exact product.

        Parameters
        ----------
        other : TensorTrain
            A train of the same shape.
        rtol : float, optional
            The allowed error relative to the norm of the product, as in `round`.
        max_rank : int or sequence of N - 1 ints, optional
            An upper bound on the ranks, as in `round`.
        rng : int or numpy.random.Generator, optional
            The seed or generator of the random sketch, as in `ttalg.round_sum`.

        Returns
        -------
        TensorTrain
            The rounded entrywise product.

        Raises
        ------
        TypeError
            If `other` is not a TensorTrain.
        ValueError
            If the shapes differ.

        Examples
        --------
        >>> wave = ttalg.tt_svd(np.sin(np.arange(1024) / 50).reshape((4,) * 5))
        >>> (wave * wave).ranks, wave.multiply(wave, rtol=1e-10, rng=0).ranks
        ((4, 4, 4, 4), (3, 3, 3, 3))
        """
        if not isinstance(other, TensorTrain):
            raise TypeError(f"multiply takes a TensorTrain, got {type(other).__name__}. For a scalar, use *.")
        self._require_same_shape_as(other)
        product = EntrywiseProduct(self._cores, other._cores)
        budget = ErrorBudget(product.shape, product.dtype, rtol, max_rank)
        return self._truncated(round_implicit(product, budget, rng), rtol)

    def argmax(self) -> tuple[int, ...]:
        """Search for the largest entry of a real train.

        A small train is searched exhaustively. A larger one is searched by beam search, which can miss the
        global maximum. The result is a local maximum: up to rounding error, no change of a single index gives
        a larger entry.

        Returns
        -------
        tuple of N ints
            The multi-index of the largest entry found.

        Raises
        ------
        TypeError
            If the train is complex, or its cores are not NumPy arrays.

        Examples
        --------
        >>> ttalg.tt_svd([[1, -9, 2], [3, 0, 5]]).argmax()
        (1, 2)
        """
        require_numpy("argmax", self)
        return extrema.argmax(self._cores)

    def argmin(self) -> tuple[int, ...]:
        """Search for the smallest entry of a real train, by the method of `argmax`.

        Returns
        -------
        tuple of N ints
            The multi-index of the smallest entry found.

        Raises
        ------
        TypeError
            If the train is complex, or its cores are not NumPy arrays.
        """
        require_numpy("argmin", self)
        return (-self).argmax()

    def sample(self, n: int, squared: bool = False, *, rng: Seed = None) -> Array:
        """Draw independent multi-indices, with probabilities exactly proportional to the entries.

        Parameters
        ----------
        n : int
            The number of samples.
        squared : bool, default=False
            Whether the probabilities are proportional to the squared moduli of the entries instead. That
            works for any nonzero train, real or complex.
        rng : int or numpy.random.Generator, optional
            The seed or generator.

        Returns
        -------
        ndarray of ints, of shape (n, N)
            One multi-index in each row.

        Raises
        ------
        ValueError
            If the train is zero. Without `squared`, also if the draws encounter more negative mass than
            rounding error explains.
        TypeError
            If the cores are not NumPy arrays, or the train is complex and `squared` is false.

        Examples
        --------
        >>> indices = ttalg.tt_svd([[1, 0], [0, 4]]).sample(10_000, rng=0)
        >>> indices.mean(axis=0).round(1)
        array([0.8, 0.8])
        """
        require_numpy("sample", self)
        check_integer("n", n, least=0)
        return sampling.sample(self._cores, int(n), squared, as_generator(rng))

    def reshape(
        self, shape: Any, *more: int, rtol: float | None = None, max_rank: Ranks | None = None
    ) -> Self:
        """Give the entries a new shape, in C order, by merging and splitting cores.

        Parameters
        ----------
        shape : int or sequence of ints
            The new mode sizes. One size may be -1, and is then inferred.
        *more : int
            Further mode sizes, so that ``reshape(2, 3)`` means ``reshape((2, 3))``.
        rtol : float, optional
            The allowed relative error, as in `round`.
        max_rank : int or sequence of ints, optional
            An upper bound on the new ranks, as in `round`.

        Returns
        -------
        TensorTrain
            The train in the new shape.

        Raises
        ------
        ValueError
            If the new shape has a different number of entries.
        MemoryError
            If a merged core cannot fit in memory.

        Examples
        --------
        >>> vector = ttalg.tt_svd(np.arange(64))
        >>> vector.reshape((2,) * 6)
        TensorTrain(shape=(2, 2, 2, 2, 2, 2), ranks=(2, 2, 2, 2, 2), dtype=float64)
        """
        requested = [*shape, *more] if np.iterable(shape) else [shape, *more]
        new_shape = reshaping.resolve_shape(requested, self.shape)
        # The train is regrouped as a TT-matrix with a single column.
        column_cores = unfused(self._cores, self.shape)
        col_shape = [1] * len(new_shape)
        cores, exponent = reshaping.regroup(column_cores, new_shape, col_shape, rtol, max_rank)
        return self._adopt(absorb_exponent(cores, exponent, center=-1))

    def transpose(self, axes: Any = None, *more: int) -> Self:
        """Permute the modes.

        Reversing the modes costs nothing. Any other order takes one SVD for each swap of neighbouring modes,
        and can need far higher ranks.

        Parameters
        ----------
        axes : sequence of N ints, optional
            Mode k of the result is mode ``axes[k]`` of this train. By default the modes are reversed.
        *more : int
            Further modes, so that ``transpose(1, 0)`` means ``transpose((1, 0))``.

        Returns
        -------
        TensorTrain
            The train with its modes in the new order.

        Raises
        ------
        ValueError
            If `axes` is not a permutation of the modes.

        Examples
        --------
        >>> ttalg.TensorTrain.ones((2, 3, 4)).transpose((1, 2, 0)).shape
        (3, 4, 2)
        """
        order = as_permutation((axes, *more) if more else axes, self.shape)
        cores, exponent = reshaping.reorder(self._cores, order)
        return self._adopt(absorb_exponent(cores, exponent, center=0))

    @property
    def T(self) -> Self:
        """The train with its modes reversed."""
        return self.transpose()

    def _require_same_shape_as(self, other: Self) -> None:
        require_same_shape(self.shape, other.shape)

    def __rtruediv__(self, other: Any) -> Self:
        return self._entrywise(lambda divisor, dividend: arithmetic.quotient(dividend, divisor), other)

    def __pow__(self, power: int) -> Self:
        if not isinstance(power, Real) or power % 1 != 0 or power < 0:
            raise ValueError(
                f"Only whole powers from 0 up are exact, got {power!r}. For others, use ttalg.elementwise."
            )
        if power == 0:
            like = self._cores[0]
            return self._adopt(constant_cores(self.shape, 1, dtype_of(like), like))
        # Exponentiation by squaring, over the binary digits after the leading 1.
        result = self
        for bit in f"{int(power):b}"[1:]:
            result = result * result
            if bit == "1":
                result = result * self
        return result

    def __len__(self) -> int:
        return int(self._cores[0].shape[1])

    def __repr__(self) -> str:
        shape = abbreviate(self.shape)
        fields = [f"shape={shape}", f"ranks={abbreviate(self.ranks)}"]
        if "..." in shape:
            fields += [f"ndim={self.ndim}", f"max_rank={max(self.ranks)}"]
        return f"TensorTrain({', '.join(fields)}, {self._describe_storage()})"
