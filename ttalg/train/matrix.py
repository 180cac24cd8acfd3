"""The TTMatrix class: a train whose modes are pairs of a row index and a column index."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ttalg._util.memory import require_memory
from ttalg._util.types import Array, Seed
from ttalg.linalg.backend import asarray_like, dtype_of, permute, reshape, take
from ttalg.linalg.backend.tracing import is_traced
from ttalg.linalg.validation import as_operand, as_permutation, as_shape, require_numpy
from ttalg.train.compress.decompose import tt_svd
from ttalg.train.compress.dependence import clear_noise
from ttalg.train.compress.implicit_products import MatrixProduct
from ttalg.train.compress.scales.term_scales import has_faint_terms
from ttalg.train.compress.sketch import round_implicit
from ttalg.train.compress.sums import round_operator
from ttalg.train.compress.truncation import ErrorBudget
from ttalg.train.cores import identity, require_core_memory
from ttalg.train.from_terms import Term, term_cores
from ttalg.train.matrix_cores import (
    deinterleave,
    densified,
    eye_cores,
    fused,
    fused_shape,
    interleaved_axes,
    kron_sum_cores,
    unfused,
)
from ttalg.train.operator_chain import OperatorChain, should_defer_judging
from ttalg.train.ops import reshaping
from ttalg.train.ops.arithmetic import kronecker
from ttalg.train.ops.entries import all_entries
from ttalg.train.ops.matrix_modes import regroup_matrix, reorder_matrix
from ttalg.train.ops.matrix_products import DenseProduct, multiply
from ttalg.train.ops.norms import scaled_inner
from ttalg.train.ranks import Ranks
from ttalg.train.tensor_train import TensorTrain
from ttalg.train.value import abbreviate

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator

Factor: TypeAlias = "TTMatrix | ArrayLike"
Combine: TypeAlias = Callable[[Sequence[Sequence[Array]]], Sequence[Array]]


class TTMatrix(OperatorChain):
    """A matrix stored as a chain of N four-way cores; in physics, a matrix product operator.

    A row number is split into N indices of sizes `row_shape`, in C order, and a column number into N indices
    of sizes `col_shape`. An entry is the product of the matrices ``cores[k][:, row[k], column[k]]``. Like a
    train, a TT-matrix is immutable.

    ``+``, ``-``, ``*`` and ``/`` act entrywise, with scalars and with TT-matrices of the same shapes. ``@``
    takes a TT-matrix, a train, or a dense vector or matrix, on either side, and returns that same type.
    These operations are exact, so ranks add or multiply: see `round` and `matmul`.

    Parameters
    ----------
    cores : iterable of N array_like
        Core k has shape (left rank, rows, columns, right rank), and the two outer ranks are 1. The cores are
        copied. Arrays of PyTorch, JAX or CuPy keep their library, their device and their gradient.

    Raises
    ------
    ValueError
        If a core is not finite or not four-way, or the ranks of neighbouring cores do not match.

    Examples
    --------
    >>> second_difference = 2 * np.eye(8) - np.eye(8, k=1) - np.eye(8, k=-1)
    >>> laplacian = ttalg.TTMatrix.kron_sum([second_difference] * 3)
    >>> laplacian
    TTMatrix(row_shape=(8, 8, 8), col_shape=(8, 8, 8), ranks=(2, 2), dtype=float64)
    >>> (laplacian @ ttalg.TensorTrain.ones((8, 8, 8))).ranks, (laplacian @ np.ones((512, 5))).shape
    ((2, 2), (512, 5))
    """

    __slots__ = ()

    @classmethod
    def from_dense(
        cls,
        matrix: ArrayLike,
        row_shape: Iterable[int],
        col_shape: Iterable[int],
        rtol: float | None = None,
        max_rank: Ranks | None = None,
    ) -> Self:
        """Decompose a dense matrix by TT-SVD.

        Parameters
        ----------
        matrix : array_like of shape (prod(row_shape), prod(col_shape))
            The matrix. A SciPy sparse matrix is made dense first.
        row_shape, col_shape : sequences of N ints
            The sizes of the indices into which a row number and a column number are split.
        rtol : float, optional
            The allowed relative error in the Frobenius norm, as in `ttalg.tt_svd`.
        max_rank : int or sequence of N - 1 ints, optional
            An upper bound on the ranks, as in `ttalg.tt_svd`.

        Returns
        -------
        TTMatrix
            The decomposition.

        Raises
        ------
        ValueError
            If the matrix is not finite, or its shape does not agree with `row_shape` and `col_shape`.

        Examples
        --------
        >>> ttalg.TTMatrix.from_dense(np.arange(36).reshape(6, 6), (2, 3), (3, 2)).ranks
        (2,)
        """
        array = _as_matrix(matrix, "the matrix")
        rows, columns = _checked_shapes(row_shape, col_shape)
        expected = (math.prod(rows), math.prod(columns))
        if array.shape != expected:
            raise ValueError(
                f"Rows {rows} and columns {columns} make a matrix of shape "
                f"{expected}, got {tuple(array.shape)}."
            )
        sizes, order = interleaved_axes(rows, columns)
        interleaved = permute(reshape(array, *sizes), *order)
        tensor = reshape(interleaved, *fused_shape(rows, columns))
        cores = clear_noise(tt_svd(tensor, rtol, max_rank).cores, rtol)
        return cls._adopt(unfused(cores, rows))._record(is_normwise=True)

    @classmethod
    def from_terms(cls, shape: Iterable[int], terms: Iterable[Term]) -> Self:
        """Build a sum of products of single-site operators, with minimal ranks.

        Parameters
        ----------
        shape : sequence of N ints
            The row shape, which is also the column shape.
        terms : iterable of (coefficient, {mode: matrix})
            A term is the coefficient times the Kronecker product of its square matrices, with the identity on
            every other mode. The modes of a term need not be neighbours.

        Returns
        -------
        TTMatrix
            The sum. Every term is kept, however small its coefficient or its norm.

        Raises
        ------
        TypeError
            If a term is not a pair of a number and a dict with integer keys.
        ValueError
            If a mode is out of range or repeated, a matrix has the wrong shape, or a term is not finite.
        MemoryError
            If the cores cannot fit in memory.

        Examples
        --------
        >>> x = [[0, 1], [1, 0]]
        >>> z = [[1, 0], [0, -1]]
        >>> terms = [(-1, {k: z, k + 1: z}) for k in range(4)] + [(0.5, {k: x}) for k in range(5)]
        >>> ttalg.TTMatrix.from_terms((2,) * 5, terms).ranks
        (3, 3, 3, 3)
        """
        return cls(term_cores(shape, terms))._record(is_normwise=False)

    @classmethod
    def identity(cls, shape: Iterable[int], dtype: DTypeLike = float) -> Self:
        """Create the identity matrix.

        Parameters
        ----------
        shape : sequence of N ints
            The row shape, which is also the column shape.
        dtype : dtype, default=float
            A real or complex dtype, in single or double precision.

        Returns
        -------
        TTMatrix
            A matrix whose ranks are all 1.
        """
        return cls.diag(TensorTrain.ones(shape, dtype))

    @classmethod
    def diag(cls, train: TensorTrain) -> Self:
        """Create a diagonal matrix from a train.

        Parameters
        ----------
        train : TensorTrain
            The diagonal.

        Returns
        -------
        TTMatrix
            The matrix D, with the ranks of `train`, for which ``D @ x`` equals ``train * x``.

        Raises
        ------
        TypeError
            If `train` is not a TensorTrain.
        """
        if not isinstance(train, TensorTrain):
            raise TypeError(f"diag takes a TensorTrain, got {type(train).__name__}.")
        shapes = [(*core.shape, core.shape[1]) for core in train.cores]
        require_core_memory(shapes, dtype_of(train.cores[0]), "This matrix")
        cores = []
        for core in train.cores:
            eye = identity(core.shape[1], like=core)
            cores.append(core[:, None, :, :] * eye[:, :, None])
        return cls._adopt(cores)

    @classmethod
    def outer(cls, x: TensorTrain, y: TensorTrain) -> Self:
        """Form the outer product ``x y^H`` of two trains.

        Parameters
        ----------
        x, y : TensorTrain
            Trains with the same number of modes. `y` is conjugated.

        Returns
        -------
        TTMatrix
            The matrix M, with row shape ``x.shape`` and column shape ``y.shape``, for which ``M @ z`` equals
            ``inner(y, z) * x``. Its ranks are the products of those of the trains.

        Raises
        ------
        TypeError
            If an operand is not a TensorTrain.
        ValueError
            If the numbers of modes differ.

        Examples
        --------
        >>> state = ttalg.TensorTrain.random((2, 3, 4), rank=2, rng=0).normalize()
        >>> projector = ttalg.TTMatrix.outer(state, state)
        >>> projector.ranks, round(float(projector.trace()), 12)
        ((4, 4), 1.0)
        """
        for train in (x, y):
            if not isinstance(train, TensorTrain):
                raise TypeError(f"outer takes two TensorTrains, got {type(train).__name__}.")
        rows, _ = _checked_shapes(x.shape, y.shape)
        return cls._adopt(unfused(kronecker(x.cores, y.conj().cores), rows))

    @classmethod
    def random(
        cls,
        row_shape: Iterable[int],
        col_shape: Iterable[int],
        rank: Ranks,
        *,
        rng: Seed = None,
        dtype: DTypeLike = float,
    ) -> Self:
        """Create a matrix with independent Gaussian cores.

        Parameters
        ----------
        row_shape, col_shape : sequences of N ints
            The sizes of the indices into which a row number and a column number are split.
        rank : int or sequence of N - 1 ints
            One rank for all bonds, or one for each. A rank is lowered to the largest that the shapes allow.
        rng : int or numpy.random.Generator, optional
            The seed or generator.
        dtype : dtype, default=float
            A real or complex dtype, in single or double precision.

        Returns
        -------
        TTMatrix
            A matrix whose entries have mean 0 and variance 1.
        """
        rows, columns = _checked_shapes(row_shape, col_shape)
        train = TensorTrain.random(fused_shape(rows, columns), rank, rng=rng, dtype=dtype)
        return cls._adopt(unfused(train.cores, rows))._record(is_normwise=False)

    @classmethod
    def kron(cls, matrices: Iterable[Factor]) -> Self:
        """Form the Kronecker product of several matrices.

        Parameters
        ----------
        matrices : iterable of TTMatrix or 2-D array_like
            The factors. A dense or sparse matrix becomes one mode, and a TT-matrix keeps its modes.

        Returns
        -------
        TTMatrix
            The product. The rank between two factors is 1.

        Raises
        ------
        ValueError
            If there is no factor, or a factor is not a matrix.

        Examples
        --------
        >>> ttalg.TTMatrix.kron([np.ones((2, 3)), ttalg.TTMatrix.identity((4, 5))])
        TTMatrix(row_shape=(2, 4, 5), col_shape=(3, 4, 5), ranks=(1, 1), dtype=float64)
        """
        return cls._combined(_as_factors(matrices), _kron_cores)

    @classmethod
    def kron_sum(cls, matrices: Iterable[Factor]) -> Self:
        """Form the Kronecker sum ``A ⊗ I ⊗ I + I ⊗ B ⊗ I + I ⊗ I ⊗ C`` of several square matrices.

        Parameters
        ----------
        matrices : iterable of TTMatrix or 2-D array_like
            The terms. A dense or sparse matrix becomes one mode, and a TT-matrix keeps its modes.

        Returns
        -------
        TTMatrix
            The sum. The rank between two terms is 2, however many terms there are.

        Raises
        ------
        ValueError
            If there is no term, or the row and column shapes of a term differ.

        Examples
        --------
        >>> ttalg.TTMatrix.kron_sum([np.diag([0, 10]), np.diag([1, 2])]).full().diagonal()
        array([ 1.,  2., 11., 12.])
        """
        terms = _as_factors(matrices)
        for term in terms:
            term._require_square("A Kronecker sum")
        return cls._combined(terms, kron_sum_cores)

    @classmethod
    def _combined(cls, factors: Sequence["TTMatrix"], combine: Combine) -> Self:
        """A Kronecker product or sum. It inherits normwise errors, unless that would lose a faint term."""
        result = cls(combine([factor.cores for factor in factors]))
        if should_defer_judging(*factors) or is_traced(*result.cores):
            return result
        if all(factor._masks is None for factor in factors):
            return result
        noiseless = combine([factor._noiseless_stand_in().cores for factor in factors])
        return result._record(is_normwise=not has_faint_terms(noiseless, is_normwise=False))

    def _noiseless_stand_in(self) -> "TTMatrix":
        """The matrix with a multiple of the identity, of equal norm, in place of its normwise summand."""
        componentwise, normwise = self._parts()
        if normwise is None:
            return self
        eye = TTMatrix._adopt(self._eye_cores())
        stand_in = eye.normalize() * normwise._norm()
        return stand_in if componentwise is None else componentwise + stand_in

    def _eye_cores(self) -> list[Array]:
        """The cores of the identity, with the shapes, library, device and dtype of this matrix."""
        like = self._cores[0]
        cores = eye_cores(self.row_shape, self.col_shape, dtype_of(like))
        return [asarray_like(core, like) for core in cores]

    @property
    def row_shape(self) -> tuple[int, ...]:
        """The N row sizes: the shape of ``A @ x``."""
        return tuple([core.shape[1] for core in self._cores])

    @property
    def col_shape(self) -> tuple[int, ...]:
        """The N column sizes: the shape of the trains `x` in ``A @ x``."""
        return tuple([core.shape[2] for core in self._cores])

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return math.prod(self.row_shape), math.prod(self.col_shape)

    @property
    def T(self) -> Self:
        """The transpose."""
        return self._adopt([permute(core, 0, 2, 1, 3) for core in self._cores])._record_like(self)

    @property
    def H(self) -> Self:
        """The conjugate transpose."""
        return self.T.conj()

    def transpose(self) -> Self:
        """Exchange rows and columns. To reorder the modes, use `permute`.

        Returns
        -------
        TTMatrix
            The same matrix as `T`.
        """
        return self.T

    def permute(self, axes: Iterable[int]) -> Self:
        """Permute the modes of the rows and of the columns alike.

        ``A.permute(axes) @ x.transpose(axes)`` equals ``(A @ x).transpose(axes)``. As in
        `TensorTrain.transpose`, the new order can need far higher ranks.

        Parameters
        ----------
        axes : sequence of N ints
            Mode k of the result is mode ``axes[k]`` of this matrix.

        Returns
        -------
        TTMatrix
            The matrix with its modes in the new order.

        Raises
        ------
        ValueError
            If `axes` is not a permutation of the modes.

        Examples
        --------
        >>> ttalg.TTMatrix.random((2, 3, 4), (5, 6, 7), rank=1).permute((1, 2, 0)).col_shape
        (6, 7, 5)
        """
        rows = self.row_shape
        order = as_permutation(axes, rows)
        componentwise, normwise = self._parts()
        if componentwise is not None and normwise is not None:
            total = componentwise.permute(order) + normwise.permute(order)
            return total if is_traced(*self._cores) else total.round()
        cores, is_normwise = reorder_matrix(self._cores, order, is_normwise=normwise is not None)
        return self._adopt(unfused(cores, [rows[k] for k in order]))._record(is_normwise=is_normwise)

    def reshape(
        self,
        row_shape: Iterable[int],
        col_shape: Iterable[int],
        *,
        rtol: float | None = None,
        max_rank: Ranks | None = None,
    ) -> Self:
        """Split the rows and columns of the same matrix into different modes.

        Parameters
        ----------
        row_shape, col_shape : sequences of ints
            The new shapes, of equal length. One size in each may be -1, and is then inferred.
        rtol : float, optional
            The allowed relative error, as in `round`.
        max_rank : int or sequence of ints, optional
            An upper bound on the new ranks, as in `round`.

        Returns
        -------
        TTMatrix
            The matrix with the new row and column shapes.

        Raises
        ------
        ValueError
            If the number of rows or columns would change, or the two shapes differ in length.

        Examples
        --------
        >>> ttalg.TTMatrix.kron([np.eye(8, k=1)]).reshape((2, 2, 2), (2, 2, 2)).ranks
        (2, 2)
        """
        rows, columns = _checked_shapes(
            reshaping.resolve_shape(row_shape, self.row_shape),
            reshaping.resolve_shape(col_shape, self.col_shape),
        )
        componentwise, normwise = self._parts()
        if rtol is None and componentwise is not None and normwise is not None:
            total = componentwise.reshape(rows, columns) + normwise.reshape(rows, columns)
            is_exact = max_rank is None and is_traced(*self._cores)
            return total if is_exact else total.round(max_rank=max_rank)
        cores, is_normwise = regroup_matrix(
            self._cores, rows, columns, rtol, max_rank, is_normwise=normwise is not None
        )
        return self._adopt(unfused(cores, rows))._record(is_normwise=is_normwise)

    def full(self) -> Array:
        """Convert to a dense matrix.

        Returns
        -------
        array of shape (prod(row_shape), prod(col_shape))
            All entries, in the library and on the device of the cores.

        Raises
        ------
        MemoryError
            If the matrix cannot fit in memory. The message states its size.
        """
        n_bytes = math.prod(self.shape) * dtype_of(self._cores[0]).itemsize
        require_memory(
            2 * n_bytes,  # Separating the row indices from the column indices makes a copy.
            f"Making a dense matrix of {len(self._cores)} modes",
            "Apply it with @, or use `as_linear_operator`.",
        )
        single_core = all_entries(self._fused)[None, :, None]
        return deinterleave(single_core, self.row_shape, self.col_shape)[0, :, :, 0]

    def trace(self) -> Any:
        """Sum the diagonal. The row and column shapes may differ.

        Returns
        -------
        scalar
            The trace.
        """
        return scaled_inner(fused(self._eye_cores()), self._fused).unscaled()

    def diagonal(self) -> TensorTrain:
        """Extract the diagonal.

        Returns
        -------
        TensorTrain
            The diagonal, with shape `row_shape` and the ranks of the matrix.

        Raises
        ------
        ValueError
            If `row_shape` and `col_shape` differ.
        """
        self._require_square("A diagonal")
        cores = []
        for core, size in zip(self._fused, self.row_shape):
            diagonal_positions = np.arange(size) * (size + 1)
            cores.append(take(core, diagonal_positions, axis=1))
        return TensorTrain._adopt(cores)

    @overload
    def matmul(
        self, other: TensorTrain, rtol: float | None = ..., max_rank: Ranks | None = ..., *, rng: Seed = ...
    ) -> TensorTrain: ...
    @overload
    def matmul(
        self, other: "TTMatrix", rtol: float | None = ..., max_rank: Ranks | None = ..., *, rng: Seed = ...
    ) -> Self: ...
    def matmul(
        self,
        other: "TensorTrain | TTMatrix",
        rtol: float | None = None,
        max_rank: Ranks | None = None,
        *,
        rng: Seed = None,
    ) -> TensorTrain | Self:
        """Compute ``(self @ other).round(rtol, max_rank)`` without forming the cores of the exact product.

        The exception is a product of two TT-matrices that neither `rtol` nor `max_rank` truncates. That
        product is formed, so that every term is kept.

        Parameters
        ----------
        other : TensorTrain or TTMatrix
            The right factor, whose shape or row shape is `col_shape`.
        rtol : float, optional
            The allowed error relative to the norm of the product, as in `round`.
        max_rank : int or sequence of N - 1 ints, optional
            An upper bound on the ranks, as in `round`.
        rng : int or numpy.random.Generator, optional
            The seed or generator of the random sketch, as in `ttalg.round_sum`.

        Returns
        -------
        TensorTrain or TTMatrix
            The rounded product, of the same class as `other`.

        Raises
        ------
        TypeError
            If `other` is a dense array. Use ``@`` for that.
        ValueError
            If the shapes do not match.

        Examples
        --------
        >>> a = ttalg.TTMatrix.random((8,) * 6, (8,) * 6, rank=10, rng=0)
        >>> a.matmul(ttalg.TensorTrain.random((8,) * 6, rank=8, rng=1), max_rank=20, rng=2).ranks
        (8, 20, 20, 20, 8)
        """
        if not isinstance(other, TensorTrain | TTMatrix):
            raise TypeError(f"matmul takes a TensorTrain or a TTMatrix, got {type(other).__name__}. Use @.")
        product = MatrixProduct(self.cores, self._right_operand_cores(other))
        if rtol is None and isinstance(other, TTMatrix):
            return round_operator(self, product, lambda: (self @ other).round(), max_rank, rng)
        budget = ErrorBudget(product.shape, product.dtype, rtol, max_rank)
        cores = round_implicit(product, budget, rng)
        if isinstance(other, TensorTrain):
            return other._truncated(cores, rtol)
        return self._truncated(cores, rtol)

    def as_linear_operator(self) -> "LinearOperator":
        """Wrap the matrix for SciPy's iterative solvers, which work on dense vectors.

        Returns
        -------
        scipy.sparse.linalg.LinearOperator
            An operator that applies the matrix and its adjoint core by core.

        Raises
        ------
        TypeError
            If the cores are not NumPy arrays.

        Examples
        --------
        >>> operator = ttalg.TTMatrix.kron([[[0, 1], [1, 0]]] * 2).as_linear_operator()
        >>> operator @ np.arange(4)
        array([3., 2., 1., 0.])
        """
        from scipy.sparse.linalg import LinearOperator

        require_numpy("as_linear_operator", self)
        apply = DenseProduct(self.cores)
        apply_adjoint = DenseProduct(self.H.cores)
        return LinearOperator(
            self.shape,
            matvec=apply,
            rmatvec=apply_adjoint,
            matmat=apply,
            rmatmat=apply_adjoint,
            dtype=self.dtype,
        )

    def _require_square(self, what: str) -> None:
        """Raise a ValueError that names the operation `what` unless the row and column shapes are equal."""
        if self.row_shape != self.col_shape:
            raise ValueError(
                f"{what} needs equal row and column shapes, got {self.row_shape} and {self.col_shape}."
            )

    def _require_same_shape_as(self, other: "TTMatrix") -> None:
        if self.row_shape != other.row_shape or self.col_shape != other.col_shape:
            raise ValueError(
                "The operands must have the same row and column shapes, got "
                f"{self.row_shape} by {self.col_shape} and {other.row_shape} by {other.col_shape}."
            )

    def _right_operand_cores(self, other: "TensorTrain | TTMatrix") -> Sequence[Array]:
        """Check the shapes in ``self @ other``. Return the four-way cores of `other`, a train as a column."""
        rows = other.shape if isinstance(other, TensorTrain) else other.row_shape
        if rows != self.col_shape:
            raise ValueError(f"A matrix with column shape {self.col_shape} cannot act on shape {rows}.")
        return unfused(other.cores, rows) if isinstance(other, TensorTrain) else other.cores

    @overload
    def __matmul__(self, other: TensorTrain) -> TensorTrain: ...  # type: ignore[overload-overlap]
    @overload
    def __matmul__(self, other: "TTMatrix") -> Self: ...  # type: ignore[overload-overlap]
    @overload
    def __matmul__(self, other: ArrayLike) -> Array: ...
    def __matmul__(self, other: "TensorTrain | TTMatrix | ArrayLike") -> Any:
        if not isinstance(other, TensorTrain | TTMatrix):
            return DenseProduct(self.cores)(other)
        cores = multiply(self.cores, self._right_operand_cores(other))
        if isinstance(other, TensorTrain):
            return TensorTrain._adopt(cores)
        return self._from_fused(cores)._record_product(self, other)

    def __rmatmul__(self, other: TensorTrain | ArrayLike) -> Any:
        if isinstance(other, TensorTrain):
            return self.T @ other
        array = as_operand(other, "the dense operand", self._cores[0])
        if array.ndim not in (1, 2) or array.shape[-1] != self.shape[0]:
            raise ValueError(
                f"Cannot multiply an array of shape {tuple(array.shape)} by a matrix of shape {self.shape}."
            )
        if array.ndim == 1:
            return self.T @ array
        return (self.T @ array.T).T

    def __repr__(self) -> str:
        rows = abbreviate(self.row_shape)
        columns = abbreviate(self.col_shape)
        ranks = abbreviate(self.ranks)
        return f"TTMatrix(row_shape={rows}, col_shape={columns}, ranks={ranks}, {self._describe_storage()})"


def _checked_shapes(
    row_shape: Iterable[int], col_shape: Iterable[int]
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Validate a row shape and a column shape, which must have the same length."""
    rows = as_shape(row_shape)
    columns = as_shape(col_shape)
    if len(rows) != len(columns):
        raise ValueError(f"Rows and columns need equally many modes, got {rows} and {columns}. Pad with 1.")
    return rows, columns


def _as_matrix(data: Any, name: str) -> Any:
    """Convert `data` to a finite 2-D array. `name` describes it in error messages."""
    array = as_operand(densified(data), name)
    if array.ndim != 2:
        raise ValueError(f"Expected two axes in {name}, got shape {tuple(array.shape)}.")
    return array


def _kron_cores(factors: Sequence[Sequence[Array]]) -> list[Array]:
    """The cores of a Kronecker product, which are those of its factors in a row."""
    return [core for factor in factors for core in factor]


def _as_factors(matrices: Iterable[Factor]) -> list[TTMatrix]:
    """Convert each dense or sparse matrix to a TT-matrix of one core."""
    factors = []
    for k, matrix in enumerate(matrices):
        if isinstance(matrix, TTMatrix):
            factors.append(matrix)
        else:
            core = _as_matrix(matrix, f"matrix {k}")[None, :, :, None]
            factors.append(TTMatrix._adopt([core]))  # `_combined` makes the copy.
    if not factors:
        raise ValueError("At least one matrix is needed.")
    return factors
