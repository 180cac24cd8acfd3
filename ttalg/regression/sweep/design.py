"""The design matrix of one site on one block of rows, stored as its Kronecker factors.

A *site* is the core, of shape (R, S, R'), that a sweep is solving for. A row's *interfaces* are the products
of the fixed cores to its left and to its right, each contracted with the row's features.

The design P is the row-wise Kronecker (transposed Khatri-Rao) product of the left interfaces, the features
and the right interfaces. For M rows it has M·R·S·R' entries, and its factors have only M·(R + S + R'). So
products with P work on the factors, in the order that `ttalg.regression.sweep.grouping` describes. Methods
that need the entries of P form them for a few rows at a time.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np

from ttalg._util.types import Array
from ttalg.linalg import row_kron
from ttalg.linalg.blocked.thin import TILE
from ttalg.regression.sweep.device import HOST, Host
from ttalg.regression.sweep.grouping import group_axes, product_width

# With fewer rows in a piece, adding up the results of the pieces costs more than computing them.
_MIN_GRAM_ROWS = 500
_MIN_PAIR_SUM_ROWS = 1000
# Each piece of a QR factorizes the earlier triangular factor again, so it must have several times its rows.
_MIN_QR_ROWS_PER_COLUMN = 4


class Design:
    """One block's part of a site's least-squares problem, ``minimise |P core - y|``.

    Row m of P is ``left[:, m] ⊗ features[:, m] ⊗ right[:, m]``. A product with P costs a few passes over
    these factors, and never forms P. Both P and y include the square roots of the sample weights.

    Methods take and return NumPy arrays in double precision, on whichever device the products run. On a GPU,
    an argument or a result with an axis of length M is copied to or from the host. All others are small.

    Attributes
    ----------
    shape : tuple of int
        The shape of the core.
    """

    # Whether the block keeps this design for later passes. A block sets it to False if memory is short.
    is_cached = True

    def __init__(self, factors: Sequence[Any], y: Any, weights: Any = None, device: Host = HOST) -> None:
        # The arrays are on `device`. The first factor and `y` already include the square roots of `weights`.
        self._factors = factors
        self._y = y
        self._weights = weights
        self._device = device
        # P is `_matrix_scale` times the product of the stored factors, and y is `_y_scale` times the stored
        # target. Both scales are 1, except in a design from `single`.
        self._matrix_scale = 1.0
        self._y_scale = 1.0
        self.shape = tuple(map(len, factors))
        self._grouping = group_axes(self.shape)

    @property
    def factors(self) -> list[Array]:
        """The factors of P: for each axis of the core, an array of shape (length of that axis, M)."""
        factors = [self._device.get(factor) for factor in self._factors]
        if self._matrix_scale != 1:
            factors[0] = self._matrix_scale * factors[0]
        return factors

    @property
    def y(self) -> Array:
        """The target, of shape (M,)."""
        return self._y_scale * self._device.get(self._y)

    @property
    def weights(self) -> Array | None:
        """The sample weights, of shape (M,), or None if all are 1."""
        return None if self._weights is None else self._device.get(self._weights)

    @cached_property
    def single(self) -> "Design":
        """This design with its products in single precision: twice as fast, and accurate to about 1e-7.

        Each factor is stored with a root mean square of 1, so that it cannot overflow or underflow. A design
        that its block does not cache stays in double precision, since a conversion in every pass would cost
        more than it saves.
        """
        if not self.is_cached:
            return self
        factor_scales = [_rms_or_one(factor) for factor in self._factors]
        y_scale = _rms_or_one(self._y)
        factors = [
            self._device.single(factor, 1 / scale) for factor, scale in zip(self._factors, factor_scales)
        ]
        single = Design(factors, self._device.single(self._y, 1 / y_scale), self._weights, self._device)
        single._matrix_scale = self._matrix_scale * math.prod(factor_scales)
        single._y_scale = self._y_scale * y_scale
        return single

    def dot(self, core: Array) -> Array:
        """The predictions of a core.

        Parameters
        ----------
        core : array
            In the shape `shape`, or flat.

        Returns
        -------
        (M,) array
            ``P @ core``.
        """
        wide, narrow = self._grouped_factors()
        return self._y_scale * self._device.get(self._dot(core, wide, narrow))

    def tdot(self, values: Array) -> Array:
        """The product with the transpose of P.

        Parameters
        ----------
        values : (M,) array
            One number for each row.

        Returns
        -------
        array
            ``P.T @ values``, in the shape of the core.
        """
        device_values = self._device.put(values / self._y_scale, like=self._y)
        wide, narrow = self._grouped_factors()
        return self._tdot(device_values, wide, narrow)

    def tdot_y(self) -> Array:
        """The right-hand side of the normal equations.

        Returns
        -------
        array
            ``P.T @ y``, in the shape of the core.
        """
        wide, narrow = self._grouped_factors()
        return self._tdot(self._y, wide, narrow)

    def gram_dot(self, core: Array) -> Array:
        """The product with the matrix of the normal equations.

        Parameters
        ----------
        core : array
            In the shape `shape`, or flat.

        Returns
        -------
        array
            ``P.T @ P @ core``, in the shape of the core.
        """
        # The steps of a nearly exact fit would underflow in single precision, so scale them to the size of y.
        largest = float(abs(core).max())
        if largest == 0:
            largest = 1.0
        scale = largest * self._matrix_scale / self._y_scale
        wide, narrow = self._grouped_factors()
        predictions = self._dot(core / scale, wide, narrow)
        return self._tdot(predictions, wide, narrow) * scale

    def squared_norm(self, core: Array) -> float:
        """The sum of the squared predictions of a core.

        Parameters
        ----------
        core : array
            In the shape `shape`, or flat.

        Returns
        -------
        float
            ``|P @ core|²``.
        """
        wide, narrow = self._grouped_factors()
        predictions = self._dot(core, wide, narrow)
        return self._y_scale**2 * float((predictions**2).sum())

    def residual(self, core: Array) -> Array:
        """The residual of a core.

        Parameters
        ----------
        core : array
            In the shape `shape`, or flat.

        Returns
        -------
        (M,) array
            ``y - P @ core``.
        """
        return self.y - self.dot(core)

    def loss(self, core: Array) -> float:
        """The sum of squared errors of a core.

        Parameters
        ----------
        core : array
            In the shape `shape`, or flat.

        Returns
        -------
        float
            ``|y - P @ core|²``.
        """
        wide, narrow = self._grouped_factors()
        residual = self._y - self._dot(core, wide, narrow)
        return self._y_scale**2 * float(residual.dot(residual))

    def descent(self, core: Array) -> tuple[float, Array]:
        """The loss of a core, and its direction of steepest descent.

        Parameters
        ----------
        core : array
            In the shape `shape`, or flat.

        Returns
        -------
        loss : float
            ``|y - P @ core|²``.
        descent : array
            ``P.T @ (y - P @ core)``, in the shape of the core. It is half the negative gradient of the loss.
        """
        wide, narrow = self._grouped_factors()
        residual = self._y - self._dot(core, wide, narrow)
        loss = self._y_scale**2 * float(residual.dot(residual))
        return loss, self._tdot(residual, wide, narrow)

    def descents(self, core: Array, designs: Iterable["Design"]) -> tuple[Array, ...]:
        """The products of one residual with the transposes of other designs.

        Parameters
        ----------
        core : array
            In the shape `shape`, or flat.
        designs : iterable of Design
            Designs on the same rows as this one, such as those of `Block.designs`.

        Returns
        -------
        tuple of arrays
            ``Q.T @ (y - P @ core)`` for each design Q, in the shape of that design's core.
        """
        wide, narrow = self._grouped_factors()
        residual = self._y - self._dot(core, wide, narrow)
        descents = []
        for design in designs:
            wide, narrow = design._grouped_factors()
            descents.append(design._tdot(residual, wide, narrow) * (self._y_scale / design._y_scale))
        return tuple(descents)

    @staticmethod
    def joint_gram_dot(designs: Sequence["Design"], cores: Sequence[Array]) -> tuple[Array, ...]:
        """`gram_dot` for several designs side by side, which form the Jacobian for several cores at once.

        Parameters
        ----------
        designs : sequence of Design
            One or more designs on the same rows, such as those of `Block.designs`.
        cores : sequence of arrays
            A core for each design.

        Returns
        -------
        tuple of arrays
            ``Q.T @ sum(P @ core for P, core in zip(designs, cores))`` for each design Q, in the shape of that
            design's core.
        """
        predictions = sum(
            design._y_scale * design._dot(core, *design._grouped_factors())
            for design, core in zip(designs, cores, strict=True)
        )
        return tuple(
            design._tdot(predictions / design._y_scale, *design._grouped_factors()) for design in designs
        )

    def losses_by_rank(self, first: Array, second: Array) -> Array:
        """The loss of a two-site design, for every truncation of the bond between its cores.

        Parameters
        ----------
        first : (R, S, K) array
            The left core.
        second : (K, S', R') array
            The right core.

        Returns
        -------
        (K,) array
            Entry k is the loss with the first k + 1 terms of the bond.
        """
        device = self._device
        rank = len(second)
        left_matrix = first.reshape(-1, rank).T
        right_matrix = second.reshape(rank, -1) * (self._matrix_scale / self._y_scale)
        # Row k of `left * right` is the contribution of term k of the bond to the predictions.
        left = device.transform(left_matrix, device.kron(self._factors[:2], "wide"))
        right = device.transform(right_matrix, device.kron(self._factors[2:], "wide"))
        residuals = self._y - (left * right).cumsum(0)
        return self._y_scale**2 * device.get((residuals**2).sum(1))

    def interface_grams(self) -> tuple[Array, Array]:
        """The weighted Gram matrices of the left and the right interfaces.

        Returns
        -------
        left : (R, R) array
        right : (R', R') array
        """
        left = self._factors[0]  # This factor already includes the square roots of the weights.
        right = self._factors[-1]
        weights = 1.0 if self._weights is None else self._weights
        left_gram = self._matrix_scale**2 * self._device.correlate(left, 1.0, left)
        right_gram = self._device.correlate(right, weights, right)
        return left_gram, right_gram

    def matrix(self) -> Array:
        """Form the design matrix.

        Returns
        -------
        (M, core.size) array
            P, with the unknowns in the C order of the core.
        """
        return row_kron(self.factors).T

    def gram(self) -> Array:
        """The matrix of the normal equations, computed from a few rows of P at a time.

        Returns
        -------
        (core.size, core.size) array
            ``P.T @ P``.
        """
        pieces = self.pieces(math.prod(self.shape), least=_MIN_GRAM_ROWS)
        grams = (self._device.gram(row_kron(piece._factors)) for piece in pieces)
        return self._matrix_scale**2 * reduce(np.add, grams)

    def pair_sums(self) -> Array:
        """The distinct entries of ``P.T @ P``, in about a quarter of the multiplications of `gram`.

        Entry (a s b, a' s' b') is the sum over rows of (l_a l_a')(φ_s φ_s')(r_b r_b'), which is symmetric in
        each of the three index pairs.

        Returns
        -------
        array
            It has one axis for each axis of the core. That axis lists the index pairs i <= j, in the order
            of `numpy.triu_indices`.
        """
        total = np.zeros([size * (size + 1) // 2 for size in self.shape])
        for piece in self.pieces(product_width(total.shape), least=_MIN_PAIR_SUM_ROWS):
            pair_factors = [
                self._device.pair_products(factor, f"pairs {axis}")
                for axis, factor in enumerate(piece._factors)
            ]
            # The entries are the column sums of the design whose factors are the products of pairs.
            ones = self._device.ones(len(piece._y))
            total += Design(pair_factors, ones, None, self._device).tdot_y()
        return self._matrix_scale**2 * total

    def triangular_factor(self, basis: Array | None = None) -> Array:
        """The R of a thin QR factorization of ``[P, y]``, computed from a few rows of P at a time.

        Parameters
        ----------
        basis : (K, core.size) array, optional
            If given, factorize ``[P @ basis.T, y]``.

        Returns
        -------
        array
            Upper triangular, with ``core.size + 1`` or K + 1 columns, and at most as many rows.
        """
        n_unknowns = math.prod(self.shape) if basis is None else len(basis)
        n_columns = n_unknowns + 1  # The last column is y.
        factor = self._device.put(np.empty((0, n_columns)))
        if len(self._y) == 0:
            return self._device.get(factor)

        for piece in self.pieces(n_columns, least=_MIN_QR_ROWS_PER_COLUMN * n_columns):
            if basis is None:
                columns = [row_kron(piece._factors)]
            else:
                wide, narrow = piece._grouped_factors()
                columns = [piece._dot(core, wide, narrow) for core in basis]
            factor = self._device.update_triangular_factor(factor, [*columns, piece._y])

        column_scales = np.full(n_columns, self._y_scale)  # `_dot` gives its results on the scale of y.
        if basis is None:
            column_scales[:-1] = self._matrix_scale
        return np.asarray(self._device.get(factor) * column_scales)

    def pieces(self, width: int, least: int = 1) -> Iterator["Design"]:
        """Split the rows into consecutive pieces whose temporaries fit in the cache.

        Parameters
        ----------
        width : int
            The number of entries of a temporary, for each row.
        least : int, default=1
            The minimum number of rows in every piece but the last.

        Yields
        ------
        Design
            The design of one piece. A design with no rows yields one empty piece.
        """
        n_rows = max(self._device.block_entries // width, least)
        n_rows = math.ceil(n_rows / TILE) * TILE  # Only a whole number of tiles gets the tiled products.
        for start in range(0, max(len(self._y), 1), n_rows):
            rows = slice(start, start + n_rows)
            factors = [factor[:, rows] for factor in self._factors]
            weights = None if self._weights is None else self._weights[rows]
            piece = Design(factors, self._y[rows], weights, self._device)
            piece._matrix_scale = self._matrix_scale
            piece._y_scale = self._y_scale
            yield piece

    def _grouped_factors(self) -> tuple[Any, Any]:
        """The Kronecker products of the larger (wide) and of the smaller (narrow) group of factors.

        They are stored in the thread's scratch arrays of those names, so the next call overwrites them.
        """
        wide = self._device.kron([self._factors[axis] for axis in self._grouping.wide], "wide")
        narrow = self._device.kron([self._factors[axis] for axis in self._grouping.narrow], "narrow")
        return wide, narrow

    def _dot(self, core: Array, wide: Any, narrow: Any) -> Any:
        """``P @ core`` on the device, on the scale of the stored y."""
        matrix = core.reshape(self.shape).transpose(self._grouping.to_matrix).reshape(len(narrow), -1)
        matrix = matrix * (self._matrix_scale / self._y_scale)
        half_product = self._device.transform(matrix, wide, "half")  # The string names a scratch array.
        return self._device.sum_products(narrow, half_product)

    def _tdot(self, values: Any, wide: Any, narrow: Any) -> Array:
        """``P.T @ values`` in the shape of the core, for device values on the scale of the stored y."""
        matrix = self._device.correlate(narrow, values, wide) * (self._matrix_scale * self._y_scale)
        transposed_shape = [self.shape[axis] for axis in self._grouping.to_matrix]
        return matrix.reshape(transposed_shape).transpose(self._grouping.from_matrix)


def _rms_or_one(array: Any) -> float:
    """A scale to divide by: the root mean square of the entries, or 1 if that is zero."""
    flat = array.reshape(-1)
    rms = math.sqrt(float(flat.dot(flat)) / max(len(flat), 1))
    return rms if rms != 0 else 1.0
