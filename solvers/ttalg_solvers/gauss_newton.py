"""The Gauss-Newton model of the objective on the tangent space at a train, and its damped minimiser.

Let U and V be two forms of the train W: its left-orthogonal and its right-orthogonal cores. A tangent vector
is a sum of trains, each with a *variation* δₖ in place of one core::

    ξ = Σ over k of  U₁ ... Uₖ₋₁ δₖ Vₖ₊₁ ... Vₙ

Its predictions are J δ = Σ Pₖ δₖ, where Pₖ is the design of ALS between those cores. The objective is
quadratic in the tensor, so with the penalty's operator A, its value at W + ξ is exactly::

    f(W) - 2 g'δ + δ'H δ,        g'δ = (y - predictions)'J δ - alpha <ξ, A W>
                                 δ'H δ = |J δ|² + alpha <ξ, A ξ>

A damped step solves (H + damping * D) δ = g, for a metric D on each variation. Conjugate gradients (CG) solve
this with one pass over the rows for each iteration, and never form H. Their preconditioner is the block
diagonal of the matrix (block Jacobi), whose blocks are the normal equations of ALS.

The variations have no gauge condition, so neighbouring terms overlap and H is singular. The damping makes the
solution unique. With the overlap, each block solves for a whole core, and CG needs far fewer iterations.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ttalg import Block, Design, Problem, Site, TensorTrain
from ttalg.linalg import Cholesky, kron_dot
from ttalg_solvers.common import Array
from ttalg_solvers.kronecker_model import KroneckerModel

_MAX_ITERATIONS = 20
# CG ends when an iteration decreases the model by less than this fraction of the mean decrease so far.
_DECREASE_TOLERANCE = 0.1

# A diagonal block is factorized if it has at most so many unknowns, and so many entries times the number of
# blocks. Beyond the first, forming it costs more than the iterations. The second bounds the memory.
_MAX_EXACT_UNKNOWNS = 1200
_MAX_BLOCK_ENTRIES = 2**25
# The designs of all cores are stored for the iterations if their factors have at most so many entries.
# Otherwise each pass computes them anew, which doubles its cost.
_MAX_STORED_ENTRIES = 2**25

_EPS = float(np.finfo(float).eps)


class Step(NamedTuple):
    """A tangent vector ξ, and the decrease of the objective from W to W + ξ."""

    tangent: TensorTrain
    predicted_decrease: float


class GaussNewtonModel:
    """The quadratic model of the module's docstring. The variations δ form one flat vector.

    Parameters
    ----------
    problem : Problem
    train : TensorTrain
        The point W.
    left, right : lists of arrays
        The cores U and V.
    metrics : list of arrays
        For each core, the matrix that D applies to the middle axis of its variation.

    Attributes
    ----------
    descents : list of arrays
        g, in the shapes of the cores. It is half the negative gradient.
    """

    def __init__(
        self,
        problem: Problem,
        train: TensorTrain,
        left: list[Array],
        right: list[Array],
        metrics: list[Array],
    ) -> None:
        self._problem = problem
        self._left = left
        self._right = right
        self._metrics = metrics
        self._ends = np.cumsum([core.size for core in right])
        self._blocks = [self._diagonal_block(position) for position in range(train.ndim)]
        self._gram_dot = _jacobian_gram_dot(problem, left, right)

        loss_descents = problem.rows.sum(_descents, train, left, right)
        penalty_gradients = self._penalty_gradients(train.cores)
        self.descents = [descent - gradient for descent, gradient in zip(loss_descents, penalty_gradients)]

    def step(self, damping: float) -> Step:
        """An approximate solution of ``(H + damping * D) δ = g``.

        Raises
        ------
        numpy.linalg.LinAlgError
            If the damping is too small to outweigh the rounding errors of a diagonal block.
        """
        block_inverses = [block.inverse(damping) for block in self._blocks]

        def precondition(vector: Array) -> Array:
            return _join([inverse(part) for inverse, part in zip(block_inverses, self._split(vector))])

        def damped_product(vector: Array) -> Array:
            return self._hessian_dot(vector) + damping * self._metric_dot(vector)

        solution, decrease = _truncated_cg(damped_product, precondition, _join(self.descents))
        undamped_decrease = decrease + damping * float(solution @ self._metric_dot(solution))
        return Step(TensorTrain(self._tangent_cores(self._split(solution))), undamped_decrease)

    def _split(self, vector: Array) -> list[Array]:
        """The variations in a flat vector."""
        parts = np.split(vector, self._ends[:-1])
        return [part.reshape(core.shape) for part, core in zip(parts, self._right)]

    def _hessian_dot(self, vector: Array) -> Array:
        variations = self._split(vector)
        penalty_products = self._penalty_gradients(self._tangent_cores(variations))
        return _join(self._gram_dot(variations)) + _join(penalty_products)

    def _metric_dot(self, vector: Array) -> Array:
        return _join([metric @ variation for metric, variation in zip(self._metrics, self._split(vector))])

    def _tangent_cores(self, variations: list[Array]) -> list[Array]:
        """ξ as one train, with the cores ``[[U, δ], [0, V]]``."""
        cores = []
        for left, variation, right in zip(self._left, variations, self._right):
            left_rank, size, right_rank = variation.shape
            core = np.zeros((2 * left_rank, size, 2 * right_rank))
            core[:left_rank, :, :right_rank] = left
            core[:left_rank, :, right_rank:] = variation
            core[left_rank:, :, right_rank:] = right
            cores.append(core)
        # Each term begins in the upper block row, and ends in the right block column.
        cores[0] = cores[0][:1]
        cores[-1] = cores[-1][:, :, 1:]
        return cores

    def _penalty_gradients(self, cores: Sequence[Array]) -> list[Array]:
        """The gradients of ``alpha <ξ, A Z>`` with respect to the variations, for the cores of a train Z."""
        alpha = self._problem.alpha
        if alpha == 0:  # The penalty may overflow, and 0 times infinity is NaN.
            return [np.zeros_like(core) for core in self._right]
        product = [_apply_operator(*pair) for pair in zip(self._problem.operator, cores)]  # A Z

        # Entry k contracts A Z with the cores V after position k.
        right_environments = [np.ones((1, 1))]
        for core, basis in zip(product[:0:-1], self._right[:0:-1]):
            contracted = (core @ right_environments[0]).reshape(len(core), -1)
            right_environments.insert(0, contracted @ basis.reshape(len(basis), -1).T)

        gradients = []
        left_environment = np.full((1, 1), alpha)
        for core, basis, right_environment in zip(product, self._left, right_environments):
            contracted = (left_environment @ core.reshape(len(core), -1)).reshape(-1, core.shape[2])
            gradients.append((contracted @ right_environment).reshape(basis.shape))
            left_environment = basis.reshape(-1, basis.shape[2]).T @ contracted
        return gradients

    def _diagonal_block(self, position: int) -> "_ExactBlock | _KroneckerBlock":
        cores = [*self._left[:position], *self._right[position:]]
        site = Site.at(self._problem, TensorTrain(cores), position)
        n_unknowns = site.core.size
        if n_unknowns <= _MAX_EXACT_UNKNOWNS and len(cores) * n_unknowns**2 <= _MAX_BLOCK_ENTRIES:
            return _ExactBlock(site, self._metrics[position])
        return _KroneckerBlock(site, self._metrics[position])


class _ExactBlock:
    """The diagonal block ``P'P + alpha L'L`` of one site."""

    def __init__(self, site: Site, metric: Array) -> None:
        self._shape = site.core.shape
        self._metric = metric
        self._matrix, _ = site.normal_equations()
        if site.alpha > 0:
            self._matrix += site.alpha * site.penalty.matrix()
        rounding_error = _EPS * len(self._matrix) * np.trace(self._matrix)
        self._matrix += rounding_error * np.eye(len(self._matrix))

    def inverse(self, damping: float) -> Callable[[Array], Array]:
        """The product with the inverse of the damped block."""
        left_rank, _, right_rank = self._shape
        damping_matrix = np.kron(np.eye(left_rank), np.kron(damping * self._metric, np.eye(right_rank)))
        factor = Cholesky(self._matrix + damping_matrix, overwrite=True)
        return lambda rhs: factor.solve(rhs.ravel())


class _KroneckerBlock:
    """The `KroneckerModel` of the diagonal block of a large site."""

    def __init__(self, site: Site, metric: Array) -> None:
        self._model = KroneckerModel(site, site.sum(Design.interface_grams))
        _, feature_vectors, _ = self._model.axis_eigenvectors
        self._metric_diagonal = np.sum(feature_vectors * (metric @ feature_vectors), axis=0)

    def inverse(self, damping: float) -> Callable[[Array], Array]:
        """The product with the inverse of the damped model."""
        bases = self._model.axis_eigenvectors
        transposes = [basis.T for basis in bases]
        eigenvalues = self._model.eigenvalues + damping * self._metric_diagonal[:, None]
        return lambda rhs: kron_dot(bases, kron_dot(transposes, rhs) / eigenvalues)


def _truncated_cg(
    product: Callable[[Array], Array], precondition: Callable[[Array], Array], rhs: Array
) -> tuple[Array, float]:
    """An approximate solution x of ``M x = rhs`` from zero, and the decrease ``2 rhs'x - x'M x``."""
    solution = np.zeros_like(rhs)
    residual = rhs
    direction = np.zeros_like(rhs)
    previous_rz = np.inf  # Makes the first direction the preconditioned residual itself.
    total_decrease = 0.0
    for iteration in range(1, _MAX_ITERATIONS + 1):
        preconditioned = precondition(residual)
        rz = float(residual @ preconditioned)
        direction = preconditioned + rz / previous_rz * direction
        image = product(direction)
        curvature = float(direction @ image)
        if not (rz > 0 and curvature > 0):  # The residual has vanished, up to rounding.
            break

        step_length = rz / curvature
        solution = solution + step_length * direction
        residual = residual - step_length * image
        previous_rz = rz
        decrease = step_length * rz
        total_decrease += decrease
        if decrease < _DECREASE_TOLERANCE * total_decrease / iteration:
            break
    return solution, total_decrease


def _jacobian_gram_dot(
    problem: Problem, left: list[Array], right: list[Array]
) -> Callable[[list[Array]], tuple[Array, ...]]:
    """The function from the variations δ to ``J'J δ``, which makes one pass over the rows."""
    n_entries = problem.n_rows * sum(sum(core.shape) for core in right)
    if problem.passes_are_cheap and n_entries <= _MAX_STORED_ENTRIES:
        stored_designs = problem.rows.map(_designs, left, right)
        return partial(stored_designs.sum, Design.joint_gram_dot)
    return partial(problem.rows.sum, _joint_gram_dot, left, right)


def _designs(block: Block, left: list[Array], right: list[Array]) -> list[Design]:
    return list(block.designs(left, right))


def _joint_gram_dot(
    block: Block, left: list[Array], right: list[Array], variations: list[Array]
) -> tuple[Array, ...]:
    """One block's term of ``J'J δ``."""
    return Design.joint_gram_dot(_designs(block, left, right), variations)


def _descents(block: Block, train: TensorTrain, left: list[Array], right: list[Array]) -> tuple[Array, ...]:
    """One block's term of ``J'(y - predictions)``."""
    return block.design(train, 0).descents(train.cores[0], block.designs(left, right))


def _apply_operator(operator_core: Array, core: Array) -> Array:
    """A core of the product of a TT-matrix and a train: (p, S, S, q) and (R, S, R') give (p R, S, q R')."""
    product = np.tensordot(operator_core, core, axes=(2, 1)).transpose(0, 3, 1, 2, 4)
    return product.reshape(len(operator_core) * len(core), core.shape[1], -1)


def _join(arrays: Sequence[Array]) -> Array:
    return np.concatenate([array.ravel() for array in arrays])
