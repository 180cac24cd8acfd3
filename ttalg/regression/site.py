"""The linear least-squares problem for one core, or for two merged ones."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, TypeVar

import numpy as np

from ttalg._memory import require_memory
from ttalg._types import Array
from ttalg.regression.block import Block
from ttalg.regression.design import Design
from ttalg.regression.gram import packed_gram, stack_triangles, triangle, unpack_gram
from ttalg.regression.penalties import LocalPenalty, Ridge
from ttalg.regression.problem import Problem
from ttalg.regression.rows import Rows, plus
from ttalg.regression.side import Side, mirror, sides
from ttalg.train.orthogonal import move_right
from ttalg.train.tensor_train import TensorTrain

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Site:
    """With all other cores fixed, the fit is ``minimise |P core - y|² + alpha * penalty(core)``.

    ::

        o---o---[core]---o---o        row m of P is  left[m] ⊗ φ(x[m]) ⊗ right[m]
        |   |     |      |   |
        φ   φ     φ      φ   φ
        left              right

    P and y carry the square roots of the sample weights. Unknowns are in the C order of `core`. Each method
    that reads rows makes one pass over them, wherever they are, and none holds all of P.

    Attributes
    ----------
    problem : Problem
    cores : tuple of arrays
        The one or two cores that are free.
    forward : bool
        Whether the sweep moves to the right from here.
    """

    problem: Problem
    rows: Rows[Block]
    left: Side
    cores: tuple[Array, ...]
    right: Side
    forward: bool = True

    @classmethod
    def at(
        cls, problem: Problem, train: TensorTrain, position: int, width: int = 1, orthogonalize: bool = False
    ) -> "Site":
        """The site of `width` cores of `train` from `position`, in the train's own gauge unless asked."""
        cores = (train.orthogonalize(position) if orthogonalize else train).cores
        left, right = sides(cores, position, position + width, orthogonalize)
        return cls(problem, problem.rows, left, tuple(cores[position : position + width]), right)

    @cached_property
    def core(self) -> Array:
        """The current value, of shape (R, S, R'), or (R, S, S', R') for two cores."""
        return reduce(lambda first, second: np.tensordot(first, second, 1), self.cores)

    @property
    def position(self) -> int:
        """The column of the first free core."""
        return self.left.bond

    @property
    def alpha(self) -> float:
        """The penalty's weight."""
        return self.problem.alpha

    @cached_property
    def penalty(self) -> LocalPenalty:
        """The penalty of the whole train, as a quadratic form in `core`."""
        if type(self.problem.penalty) is Ridge and self.left.orthonormal and self.right.orthonormal:
            return LocalPenalty([[np.eye(size) for size in self.core.shape]], is_identity=True)
        return LocalPenalty.between(self.left, self.right, self.problem.operator)

    @property
    def validation(self) -> "Site | None":
        """This site on the validation rows, if there are any."""
        return None if self.problem.validation is None else replace(self, rows=self.problem.validation)

    def sum(
        self, function: Callable[..., Result], *args: Any, add: Callable[[Result, Result], Result] = plus
    ) -> Result:
        """The sum of ``function(design, *args)`` over the `Design` of each block, as in `Rows.sum`."""
        return self.rows.sum(_on_design, self.left, self.right, function, *args, add=add)

    def loss(self, core: Array) -> float:
        """``|P core - y|²``."""
        return self.sum(Design.loss, core)

    def gram_dot(self, core: Array) -> Array:
        """``P' P core``, in the shape of the core, without forming a matrix."""
        return self.sum(Design.gram_dot, core)

    def normal_equations(self, around: Array | None = None) -> tuple[Array, Array]:
        """``P' P`` and ``P' y``, with no penalty added.

        With `around`, the second is ``P' (y - P around)``. A step from a good core solved that way keeps the
        digits that a solve from zero would lose.
        """
        self._require_matrix()
        packed, rhs = self.sum(_normal_equations, around)
        return unpack_gram(packed, self.core.shape), rhs.ravel()

    def triangular_factor(self) -> Array:
        """The square, upper triangular R with ``|R [core, -1]| = |P core - y|`` for every core.

        It costs several times the normal equations, and does not square the condition number.
        """
        self._require_matrix()
        factor = self.sum(triangle, add=stack_triangles)
        return np.pad(factor, [(0, factor.shape[1] - len(factor)), (0, 0)])

    def train(self) -> TensorTrain:
        """The whole train."""
        return TensorTrain([*self.left.cores(), *self.cores, *map(mirror, reversed(self.right.cores()))])

    def with_cores(self, cores: Sequence[Array]) -> "Site":
        """This site with other values in its free cores."""
        return replace(self, cores=tuple(cores))

    def narrow(self, forward: bool) -> "Site":
        """This site without its first core (`forward`) or its last, which QR makes orthonormal and fixes."""
        passed, following, *rest = self.cores if forward else map(mirror, reversed(self.cores))
        fixed, following = move_right(passed, following)
        cores = (following, *rest)
        if forward:
            return replace(self, left=self.left.push(fixed, True), cores=cores)
        return replace(self, right=self.right.push(fixed, True), cores=tuple(map(mirror, reversed(cores))))

    def step(self, forward: bool) -> "Site":
        """The next site in a direction: this one widened by a core at the front, and narrowed at the back."""
        ahead = self.right if forward else self.left
        if ahead.outer is None:
            raise IndexError("The site is at the end of the train.")
        if forward:
            return replace(self, cores=(*self.cores, mirror(ahead.core)), right=ahead.outer).narrow(forward)
        return replace(self, left=ahead.outer, cores=(ahead.core, *self.cores)).narrow(forward)

    def _require_matrix(self) -> None:
        unknowns = math.prod(self.core.shape)
        require_memory(
            8 * 8 * unknowns**2,  # Copies for each thread, for the sum and for the factorization.
            f"The matrix of a core with {unknowns:,} unknowns",
            "Lower `rank`, use fewer features, or use the matrix-free ALS(method='cg').",
        )


def _on_design(block: Block, left: Side, right: Side, function: Callable[..., Result], *args: Any) -> Result:
    return function(block.design_between(left, right), *args)


def _normal_equations(design: Design, around: Array | None) -> tuple[Array, Array]:
    return packed_gram(design), design.tdot(design.y if around is None else design.residual(around))
