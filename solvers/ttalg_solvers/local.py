"""The solution of one site's problem, ``minimise |P θ - y|² + alpha |L θ|²``, by the cheapest method.

A `Site` has one free core θ, with the design matrix P and the penalty's root L of `ttalg_solvers.als`.

A direct method costs a fixed amount of work, which grows quickly with the size of the core. Conjugate
gradients cost little for each iteration, but the number of iterations depends on the data. A cost model
compares the two.

Every method solves for a step from the current core, with the true residual as its right-hand side. So no
method raises the objective, and each update corrects the rounding errors of the one before.
"""

import math

from ttalg import Design, Problem, Site
from ttalg_solvers.common import Array
from ttalg_solvers.conjugate_gradients import solve_by_cg, try_cg
from ttalg_solvers.direct import solve_by_cholesky, solve_by_qr, solve_by_slices
from ttalg_solvers.kronecker_model import KroneckerModel

METHODS = ("auto", "cg", "gram", "qr")

# With more unknowns than this, a factorization takes seconds for each core.
_MAX_DIRECT_UNKNOWNS = 2500
# The bound on the entries of the matrices of all slices together, of which each thread holds a few copies.
_MAX_SLICE_ENTRIES = 2**24
# The largest trace of alpha L'L, over that of P'P, at which the diagonal of L'L is a fair preconditioner.
_MAX_PENALTY_RATIO = 100

# The iterations that conjugate gradients take on independent columns, and on nearly dependent ones.
_BEST_CASE_ITERATIONS = 3
_WORST_CASE_ITERATIONS = 25
# The cost of conjugate gradients, in iterations on cached rows, if each pass over the rows is a round trip to
# other processes or recomputes the interfaces.
_COST_WITH_EXPENSIVE_PASSES = 100

# The cost model counts the multiplications of matrix products, and converts other costs to that unit.
_PASS_OVERHEAD = 1e6  # The fixed cost of one pass over the rows.
_COST_PER_TEMPORARY_ENTRY = 8  # Writing and reading one entry of a Kronecker product of factors.
_COST_PER_MATRIX_ENTRY = 150  # Unpacking, copying and checking one entry of P'P.
_FACTORIZATION_COST = 0.25  # Cholesky on n unknowns costs this times n³.
_COST_PER_UNKNOWN = 3  # The products with P and P' of one iteration, for one row and one unknown.
_COST_PER_GATHERED_UNKNOWN = 80  # The same for indicators, whose products are bound by memory.
_PASSES_BEFORE_ITERATING = 2  # The first residual, and the preconditioner.


def check_method(method: str) -> None:
    """Raise a ValueError unless `method` is one of `METHODS`."""
    if method not in METHODS:
        raise ValueError(f"method must be one of {METHODS}, not {method!r}.")


def solve_site(site: Site, method: str = "auto") -> Array:
    """The core that minimises the site's objective, in the shape of ``site.core``."""
    if method == "qr":
        return solve_by_qr(site)
    is_block_diagonal = site.has_independent_slices and site.penalty.is_identity
    if is_block_diagonal and (method == "gram" or (method == "auto" and _are_slices_cheaper(site))):
        return solve_by_slices(site)
    if method == "gram":
        return solve_by_cholesky(site)
    if method == "cg" or site.core.size > _MAX_DIRECT_UNKNOWNS:
        return solve_by_cg(site)

    cholesky_cost = _cholesky_cost(site)
    if cholesky_cost >= _expected_cg_cost(site.problem) and not _is_penalty_stiff(site):
        # The expected cost is only an estimate, so limit the work that a wrong estimate can waste.
        core, has_converged = try_cg(site, max_iterations=2 * cholesky_cost)
        if has_converged:
            return core
    return solve_by_cholesky(site)


def _is_penalty_stiff(site: Site) -> bool:
    """Whether a penalty other than ridge outweighs the rows so far that conjugate gradients are unreliable.

    Their preconditioner keeps only the diagonal of the penalty, and so also suppresses the functions that the
    penalty leaves free. The iterations then gain so little that they seem to have converged.
    """
    if site.penalty.is_identity or site.alpha == 0:
        return False
    model = KroneckerModel(site, site.sum(Design.interface_grams))
    return bool(site.alpha * model.penalty_diagonal.sum() > _MAX_PENALTY_RATIO * model.gram_eigenvalues.sum())


def _are_slices_cheaper(site: Site) -> bool:
    """Whether `solve_by_slices` costs less than conjugate gradients, and takes little memory."""
    n_rows = site.problem.n_rows
    n_slices = site.core.shape[1]
    n_unknowns = site.core.size // n_slices  # Of one slice.
    direct = n_rows * n_unknowns**2 / 2 + n_slices * n_unknowns**3
    iteration = n_rows * n_unknowns * _COST_PER_GATHERED_UNKNOWN + _PASS_OVERHEAD
    n_passes = _expected_cg_cost(site.problem) + _PASSES_BEFORE_ITERATING
    return bool(direct <= n_passes * iteration and n_slices * n_unknowns**2 <= _MAX_SLICE_ENTRIES)


def _expected_cg_cost(problem: Problem) -> float:
    """The likely cost of conjugate gradients, in iterations on cached rows."""
    if not problem.passes_are_cheap:
        return _COST_WITH_EXPENSIVE_PASSES
    # The preconditioner treats the columns as independent, so correlated columns need more iterations.
    independence = max(problem.independence, _BEST_CASE_ITERATIONS / _WORST_CASE_ITERATIONS)
    return _BEST_CASE_ITERATIONS / independence


def _cholesky_cost(site: Site) -> int:
    """The cost of `solve_by_cholesky`, in iterations of conjugate gradients."""
    n_rows = site.problem.n_rows
    n_unknowns = site.core.size
    # P'P is symmetric in the two indices of each axis of the core, so only unordered pairs are distinct.
    n_distinct_entries = math.prod(size * (size + 1) // 2 for size in site.core.shape)

    accumulation = n_rows * (n_distinct_entries + _temporary_cost(n_distinct_entries))
    factorization = _FACTORIZATION_COST * n_unknowns**3
    assembly = _COST_PER_MATRIX_ENTRY * n_unknowns**2
    cholesky = accumulation + factorization + assembly + _PASS_OVERHEAD

    products = n_rows * (_COST_PER_UNKNOWN * n_unknowns + _temporary_cost(n_unknowns))
    iteration = products + _PASS_OVERHEAD
    return int(cholesky / iteration + 0.5)  # Rounded to the nearest integer.


def _temporary_cost(n_columns: int) -> float:
    """The cost for each row of the temporary in a product with a design, which spans two of three axes."""
    return _COST_PER_TEMPORARY_ENTRY * math.pow(n_columns, 2 / 3)
