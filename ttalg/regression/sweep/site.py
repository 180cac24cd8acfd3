"""The linear least-squares problem for one core, or for two merged cores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from ttalg._util.memory import BYTES_PER_FLOAT, require_memory
from ttalg._util.types import Array
from ttalg.data.rows.base import Rows, plus
from ttalg.model.interfaces import mirror_core
from ttalg.regression.penalties import LocalPenalty, Ridge
from ttalg.regression.problem import Problem
from ttalg.regression.sweep.block import Block
from ttalg.regression.sweep.design import Design
from ttalg.regression.sweep.gram import merge_triangular_factors, packed_gram, unpack_gram, unpack_slice_grams
from ttalg.regression.sweep.indicators import IndicatorDesign
from ttalg.regression.sweep.side import Side, sides
from ttalg.train.ops.orthogonal import move_left, move_right
from ttalg.train.tensor_train import TensorTrain

Result = TypeVar("Result")

# The threads, the sum over blocks and the factorization hold about this many copies of a site's matrix.
_MATRIX_COPIES = 8


@dataclass(frozen=True, eq=False)
class Site:
    """With all other cores fixed, the fit is ``minimise |P core - y|² + alpha * penalty(core)``.

    ::

        o---o---[core]---o---o        row m of P is  left[m] ⊗ φ(x[m]) ⊗ right[m]
        |   |     |      |   |
        φ   φ     φ      φ   φ
        left              right

    P and y include the square roots of the sample weights. The unknowns are in the C order of `core`. Each
    method that reads rows makes one pass over them, wherever they are stored, and none holds all of P.

    Attributes
    ----------
    problem : Problem
        The problem of the whole train.
    cores : tuple of arrays
        The one or two free cores.
    forward : bool
        Whether the sweep moves to the right from here.
    """

    problem: Problem
    rows: Rows[Block]  # The problem's training rows, or its validation rows.
    left: Side  # The fixed cores before the free ones.
    cores: tuple[Array, ...]
    right: Side  # The fixed cores after them, which are stored with their rank axes swapped (`mirror_core`).
    forward: bool = True

    @classmethod
    def at(
        cls, problem: Problem, train: TensorTrain, position: int, width: int = 1, orthogonalize: bool = False
    ) -> "Site":
        """The site at a position of a train.

        Parameters
        ----------
        problem : Problem
            The problem that gives the rows, the penalty and alpha.
        train : TensorTrain
            The current weight tensor.
        position : int
            The position of the first free core.
        width : {1, 2}, default=1
            The number of free cores.
        orthogonalize : bool, default=False
            Whether to make the fixed cores orthonormal first. Otherwise the site has the train's own cores.

        Returns
        -------
        Site
        """
        if orthogonalize:
            train = train.orthogonalize(position)
        stop = position + width
        left, right = sides(train.cores, position, stop, orthonormal=orthogonalize)
        return cls(problem, problem.rows, left, tuple(train.cores[position:stop]), right)

    @cached_property
    def core(self) -> Array:
        """The current value of the unknowns, of shape (R, S, R'), or (R, S, S', R') for two cores."""
        if len(self.cores) == 1:
            return self.cores[0]
        return np.tensordot(self.cores[0], self.cores[1], 1)

    @property
    def position(self) -> int:
        """The position of the first free core."""
        return self.left.bond

    @property
    def neighbours(self) -> tuple[Array, Array]:
        """The fixed cores just before and after the free ones. Past an end, a 1 of shape (1, 1, 1)."""
        return self.left.core, mirror_core(self.right.core)

    @property
    def alpha(self) -> float:
        """The weight of the penalty."""
        return self.problem.alpha

    @cached_property
    def penalty(self) -> LocalPenalty:
        """The penalty of the whole train, as a quadratic form in `core`."""
        if type(self.problem.penalty) is Ridge and self.left.is_orthonormal and self.right.is_orthonormal:
            return LocalPenalty.identity(self.core.shape)  # The norm of the train is that of the core.
        return LocalPenalty.between(self.left, self.right, self.problem.operator)

    @property
    def validation(self) -> "Site | None":
        """This site on the validation rows, or None if the problem has none."""
        if self.problem.validation is None:
            return None
        return replace(self, rows=self.problem.validation)

    def sum(
        self, function: Callable[..., Result], *args: Any, add: Callable[[Result, Result], Result] = plus
    ) -> Result:
        """Sum a function of each block's `Design`, in one pass over the rows.

        Parameters
        ----------
        function : callable
            Called as ``function(design, *args)`` for each block.
        *args
            Further arguments, which are the same for every block.
        add : callable, optional
            Combines two results. By default they are added, as in `Rows.sum`.

        Returns
        -------
        object
            The combined result, of the type that `function` returns.
        """
        return self.rows.sum(_apply_to_design, self.left, self.right, function, *args, add=add)

    def loss(self, core: Array) -> float:
        """The sum of squared errors of a core.

        Parameters
        ----------
        core : array
            In the shape of ``site.core``, or flat.

        Returns
        -------
        float
            ``|P core - y|²``.
        """
        return self.sum(Design.loss, core)

    def gram_dot(self, core: Array) -> Array:
        """The product with the matrix of the normal equations, which is not formed.

        Parameters
        ----------
        core : array
            In the shape of ``site.core``, or flat.

        Returns
        -------
        array
            ``P' P core``, in the shape of ``site.core``.
        """
        return self.sum(Design.gram_dot, core)

    def normal_equations(self, around: Array | None = None) -> tuple[Array, Array]:
        """The normal equations, without the penalty.

        Parameters
        ----------
        around : array, optional
            A core. If given, the equations are those for a step from this core. A step from a good core
            keeps digits that a solve from zero would lose.

        Returns
        -------
        gram : (core.size, core.size) array
            ``P' P``.
        rhs : (core.size,) array
            ``P' y``, or ``P' (y - P around)``.

        Raises
        ------
        MemoryError
            If the matrix would not fit in memory.
        """
        self._require_matrix_memory()
        packed, rhs = self.sum(_packed_normal_equations, around)
        return unpack_gram(packed, self.core.shape), rhs.ravel()

    @property
    def has_independent_slices(self) -> bool:
        """Whether `slice_equations` applies: to one core of a `OneHot` column with many levels, all known."""
        if len(self.cores) > 1 or self.rows is not self.problem.rows:
            return False
        return self.problem.has_codes[self.position] and self.problem.columns[self.position].is_diagonal

    def slice_equations(self) -> tuple[Array, Array]:
        """The normal equations for a step from `core`, as one system for each slice ``core[:, s, :]``.

        They are the diagonal blocks of ``normal_equations(around=core)``, whose other entries are zero. The
        cost for each row does not depend on the number of slices.

        Returns
        -------
        grams : (S, R·R', R·R') array
        rhs : (S, R·R') array

        Raises
        ------
        ValueError
            Unless the site `has_independent_slices`.
        MemoryError
            If the systems would not fit in memory.
        """
        if not self.has_independent_slices:
            raise ValueError("slice_equations needs a site with has_independent_slices.")
        self._require_matrix_memory(n_diagonal_blocks=self.core.shape[1])
        packed, rhs = self.sum(IndicatorDesign.slice_equations, self.core)
        left_rank, size, right_rank = self.core.shape
        return unpack_slice_grams(packed, left_rank, right_rank), rhs.reshape(size, -1)

    def triangular_factor(self, basis: Array | None = None) -> Array:
        """The R of a QR factorization of ``[P, y]``, so that ``|R [core, -1]| = |P core - y|``.

        It costs several times as much as the normal equations, and does not square the condition number.

        Parameters
        ----------
        basis : (K, core.size) array, optional
            If given, the unknowns are the K coefficients of a core in this basis.

        Returns
        -------
        array
            Square and upper triangular, with one more row than there are unknowns.

        Raises
        ------
        MemoryError
            If the factor would not fit in memory.
        """
        if basis is None:
            self._require_matrix_memory()
        factor = self.sum(Design.triangular_factor, basis, add=merge_triangular_factors)
        n_rows, n_columns = factor.shape
        # With fewer rows than unknowns, rows of zeros make the factor square.
        return np.pad(factor, [(0, n_columns - n_rows), (0, 0)])

    def train(self) -> TensorTrain:
        """The whole train.

        Returns
        -------
        TensorTrain
            The fixed cores, with the free cores between them.
        """
        right_cores = [mirror_core(core) for core in reversed(self.right.cores())]
        return TensorTrain([*self.left.cores(), *self.cores, *right_cores])

    def with_cores(self, cores: Sequence[Array]) -> "Site":
        """This site with other values in its free cores.

        Parameters
        ----------
        cores : sequence of arrays
            One array for each free core. The rank between two of them may change.

        Returns
        -------
        Site
        """
        return Site(self.problem, self.rows, self.left, tuple(cores), self.right, self.forward)

    def with_alpha(self, alpha: float) -> "Site":
        """This site with another weight on the penalty.

        Parameters
        ----------
        alpha : float
            The new weight. This site's problem keeps its own.

        Returns
        -------
        Site
        """
        return replace(self, problem=self.problem.with_alpha(alpha))

    def narrow(self, forward: bool) -> "Site":
        """Fix one of two free cores, after making it orthonormal by QR. The train stays the same.

        Parameters
        ----------
        forward : bool
            Whether to fix the first free core. Otherwise the last is fixed.

        Returns
        -------
        Site
            The site of the other core.
        """
        return self._fix_trailing_core(self.left, self.cores, self.right, forward)

    def step(self, forward: bool) -> "Site":
        """Move by one position: free the next core, and fix the trailing one. The train stays the same.

        Parameters
        ----------
        forward : bool
            Whether to move to the right.

        Returns
        -------
        Site

        Raises
        ------
        IndexError
            If the site is at that end of the train.
        """
        ahead = self.right if forward else self.left
        if ahead.parent is None:
            raise IndexError("The site is at the end of the train.")
        if forward:
            cores = (*self.cores, mirror_core(ahead.core))
            return self._fix_trailing_core(self.left, cores, ahead.parent, forward)
        cores = (ahead.core, *self.cores)
        return self._fix_trailing_core(ahead.parent, cores, self.right, forward)

    def _fix_trailing_core(self, left: Side, cores: tuple[Array, ...], right: Side, forward: bool) -> "Site":
        """The site after a QR of the trailing core: Q joins its side, and R goes into the next free core."""
        if forward:
            fixed, free = move_right(cores[0], cores[1])
            left = left.push(fixed, orthonormal=True)
            cores = (free, *cores[2:])
        else:
            free, fixed = move_left(cores[-2], cores[-1])
            right = right.push(mirror_core(fixed), orthonormal=True)
            cores = (*cores[:-2], free)
        return Site(self.problem, self.rows, left, cores, right, forward)

    def _require_matrix_memory(self, n_diagonal_blocks: int = 1) -> None:
        n_unknowns = self.core.size
        matrix_bytes = BYTES_PER_FLOAT * n_unknowns**2 // n_diagonal_blocks
        require_memory(
            _MATRIX_COPIES * matrix_bytes,
            f"The matrix of a core with {n_unknowns:,} unknowns",
            "Lower `rank`, use fewer features, or use the matrix-free ALS(method='cg').",
        )


def _apply_to_design(
    block: Block, left: Side, right: Side, function: Callable[..., Result], *args: Any
) -> Result:
    return function(block.design_between(left, right), *args)


def _packed_normal_equations(design: Design, around: Array | None) -> tuple[Array, Array]:
    """One block's terms of `Site.normal_equations`."""
    gram = packed_gram(design)
    if around is None:
        return gram, design.tdot_y()
    _, descent = design.descent(around)
    return gram, descent
