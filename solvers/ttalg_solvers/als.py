"""Alternating least squares (ALS), which is also known as one-site DMRG.

The prediction for a row x is ``<W, φ₁(x₁) ∘ ... ∘ φₙ(xₙ)>``, where the weight tensor W is a tensor train. It
is not linear in all cores together, but it is linear in each one. With every core fixed except core k, whose
entries are θ, the fit is a regularized linear least-squares problem::

    minimise  |P θ - y|² + alpha |L θ|²,        row m of P = left[m] ⊗ φₖ(x[m, k]) ⊗ right[m]

The interfaces left[m] and right[m] are the cores before and after k, contracted with the features of row m.
``|L θ|²`` is the penalty of the whole train. One sweep is::

    for k from the first core to the last, and back:
        1. Solve  (P'P + alpha L'L) θ = P'y.
        2. Factorize θ = Q R. Keep Q as core k, and multiply R into the next core.
        3. Extend the interfaces by Q.

Step 1 is `ALS.update`, and it cannot raise the objective. `ttalg.SweepSolver` does steps 2 and 3, which leave
W unchanged. They keep the fixed cores orthonormal, so P is no worse conditioned than the features make it.

Sweeps converge linearly, so their steps come to point the same way. From the fifth on, a sweep therefore
starts from an extrapolation of the last two trains, if that has the lower objective::

    round(W + momentum · (W - previous W))

The momentum grows after a success, and shrinks after a failure.

References
----------
Holtz, Rohwedder and Schneider, "The alternating linear scheme for tensor optimization in the tensor train
format", SIAM J. Sci. Comput. 34 (2012).

Da Costa et al., "Tensor-train networks for learning predictive modeling of multidimensional data" (arXiv
2101.09184), apply it to regression.
"""

from collections.abc import Iterator
from itertools import islice

import ttalg
from ttalg_solvers.common import Array
from ttalg_solvers.local import check_method, solve_site

_PLAIN_SWEEPS = 3  # The first steps are large and point different ways, so extrapolating them mostly fails.
_INITIAL_MOMENTUM = 0.5
_MIN_MOMENTUM = 0.1  # A smaller extrapolation would not repay the pass over the rows that tests it.
_MAX_MOMENTUM = 1.0  # Beyond this, the errors that decay quickly are amplified.
_MOMENTUM_GROWTH = 1.3
_MOMENTUM_DECAY = 0.5


class ALS(ttalg.SweepSolver):
    """Alternating least squares (one-site DMRG) at fixed ranks: the fastest solver, and the default.

    Parameters
    ----------
    method : {"auto", "cg", "gram", "qr"}, default="auto"
        How each core is solved for: by matrix-free conjugate gradients, by the normal equations, or by a QR
        factorization. "auto" chooses, for each core, the fastest method that is accurate.

    Raises
    ------
    ValueError
        If `method` is unknown.

    Examples
    --------
    >>> from ttalg_solvers import ALS
    >>> ttalg.TTRegressor(solver=ALS(method="qr"))
    TTRegressor(solver=ALS(method='qr'))
    """

    method: str = "auto"

    def __post_init__(self) -> None:
        check_method(self.method)

    def update(self, site: ttalg.Site) -> Array:
        return solve_site(site, self.method)

    def iterate(self, problem: ttalg.Problem, start: ttalg.TensorTrain) -> Iterator[ttalg.TensorTrain]:
        sweeps = super().iterate(problem, start)
        for previous in islice(sweeps, _PLAIN_SWEEPS):
            yield previous
        momentum = _INITIAL_MOMENTUM
        while True:
            train = next(sweeps)
            yield train
            candidate = ((1 + momentum) * train - momentum * previous).round(max_rank=train.ranks)
            if _is_better(problem, candidate, train):
                sweeps = super().iterate(problem, candidate)
                momentum = min(_MOMENTUM_GROWTH * momentum, _MAX_MOMENTUM)
            else:
                momentum = max(_MOMENTUM_DECAY * momentum, _MIN_MOMENTUM)
            previous = train


def _is_better(problem: ttalg.Problem, candidate: ttalg.TensorTrain, train: ttalg.TensorTrain) -> bool:
    """Whether `candidate` has the ranks of `train`, and a lower objective."""
    if candidate.ranks != train.ranks:
        return False
    objective = problem.objective(train)
    # A sweep from the candidate begins in this gauge, and so finds its interfaces cached.
    return problem.objective(candidate.orthogonalize(0)) < objective
