"""The Tikhonov regularization path of a site: its solutions for every alpha, from one generalized SVD.

A `Site` has one free core θ, with the design matrix P and the penalty's root L of `ttalg_solvers.als`.

The generalized SVD diagonalises the design and the penalty's root together::

    P = U diag(c) X,        L = V diag(s) X

U and V have orthonormal columns. In the coordinates z = X θ, the objective ``|P θ - y|² + alpha |L θ|²``
separates. Its minimiser is a step d from the coordinates z₀ of the current core θ₀::

    d = (g - alpha s² z₀) / (c² + alpha s²),        g = X⁻ᵀ P'(y - P θ₀)

The step is computed from the true residual, so it corrects the rounding errors of earlier updates.

U and V are not needed. The other factors follow from the Cholesky factor C of the normal equations at the
current alpha, and one symmetric eigenproblem::

    P'P + alpha L'L = C C',        C⁻¹ L'L C⁻ᵀ = W diag(s²) W',        X = W'C',        c² = 1 - alpha s²

That squares the condition number of P. Where too few digits would remain, P is reduced by QR instead, and
`ttalg.linalg.gsvd` factorizes the result, at about ten times the cost.

Either factorization costs the cube of the number of unknowns. So a large core is first restricted to the span
of its solutions for three alphas around the current one. Between those, the path stays close to the span.

References
----------
Golub and Van Loan, "Matrix Computations", 4th edition (2013), section 6.1.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ttalg import Design, Site
from ttalg.linalg import Cholesky, eigh, gsvd, qr
from ttalg_solvers.common import TINY, Array
from ttalg_solvers.direct import MAX_GRAM_CONDITION, reduced_problem
from ttalg_solvers.kronecker_model import KroneckerModel
from ttalg_solvers.local import solve_site

# A core with more unknowns than this is restricted to a subspace before it is factorized.
_MAX_EXACT_UNKNOWNS = 300

# How far log(alpha) is searched from its current value, on the exact path and in the subspace.
_EXACT_LOG_RADIUS = 4.0
_SUBSPACE_LOG_RADIUS = 2.0

_EPS = float(np.finfo(float).eps)


class _Diagonalization(NamedTuple):
    """A site's problem in the coordinates z, around the current core. There are K coordinates."""

    signal: Array  # c²
    penalty: Array  # s²
    directions: Array  # X⁻¹, of shape (unknowns, K).
    coordinates: Array  # z₀
    descent: Array  # g
    loss: float  # |P θ₀ - y|²


class TikhonovPath:
    """The minimisers of ``|P θ - y|² + alpha |L θ|²``. Each alpha costs a diagonal scaling.

    All methods except `core` also take an array of alphas, and give a result for each.

    Parameters
    ----------
    site : Site
        The site that gives P, y and L.

    Attributes
    ----------
    log_radius : float
        The path is to be used where log(alpha) is within this distance of the site's.
    """

    def __init__(self, site: Site) -> None:
        self.site = site
        self._basis: Array | None = None
        self._origin = site.core.ravel()  # θ₀, or its coefficients in the basis of the subspace.
        if site.core.size <= _MAX_EXACT_UNKNOWNS:
            self.log_radius = _EXACT_LOG_RADIUS
            penalty_root = site.penalty.root()
            factors = _diagonalize_by_cholesky(site, penalty_root)
        else:
            self.log_radius = _SUBSPACE_LOG_RADIUS
            self._basis = _span_of_solutions(site, self.log_radius)
            self._origin = self._basis @ self._origin
            penalty_root = _penalty_root_in_basis(site, self._basis)
            factors = None

        self._uses_qr = factors is None
        if factors is None:
            design, target = reduced_problem(site, self._basis)
            factors = _diagonalize_by_gsvd(design, target, penalty_root, self._origin)
        self._factors = factors

    def core(self, alpha: float) -> Array:
        """The minimiser θ, of shape (core.size,)."""
        solution = self._origin + self._factors.directions @ self._step(alpha)
        if self._basis is not None:
            solution = solution @ self._basis
        return np.asarray(solution)

    def loss(self, alpha: Array) -> Array:
        """``|P θ - y|²`` at the minimiser."""
        factors = self._factors
        step = self._step(alpha)
        loss = factors.loss - 2 * step @ factors.descent + step**2 @ factors.signal
        return np.asarray(np.maximum(loss, _EPS * factors.loss))  # A smaller loss is lost in cancellation.

    def objective(self, alpha: Array) -> Array:
        """``|P θ - y|² + alpha |L θ|²`` at the minimiser."""
        coordinates = self._factors.coordinates + self._step(alpha)
        return np.asarray(self.loss(alpha) + alpha * (coordinates**2 @ self._factors.penalty))

    def validation_loss(self, alpha: Array) -> Array:
        """The minimiser's sum of squared errors on the validation rows."""
        loss, descent, gram = self._validation_problem
        step = self._step(alpha)
        return np.asarray(loss - 2 * step @ descent + np.sum(step * (step @ gram), axis=-1))

    def signal_to_penalty(self, alpha: Array) -> Array:
        """``c² / (alpha s²)``, with the penalised directions on the last axis."""
        return np.asarray(self._squared_singular_values / np.asarray(alpha)[..., None])

    def _step(self, alpha: Array | float) -> Array:
        """The step d to the minimiser, on the last axis."""
        factors = self._factors
        weighted_penalty = np.asarray(alpha)[..., None] * factors.penalty
        descent = factors.descent - weighted_penalty * factors.coordinates
        return np.asarray(descent / np.maximum(factors.signal + weighted_penalty, TINY))

    @cached_property
    def _squared_singular_values(self) -> Array:
        """The finite values of c² / s², for the whole core."""
        if self._basis is None:
            signal = self._factors.signal
            penalty = self._factors.penalty
        else:
            # The subspace has only three singular values, so the Kronecker model estimates all of them.
            model = KroneckerModel(self.site, self.site.sum(Design.interface_grams))
            signal = model.gram_eigenvalues
            penalty = model.penalty_diagonal
        is_penalised = penalty > 0
        return np.asarray(signal[is_penalised] / penalty[is_penalised])

    @cached_property
    def _validation_problem(self) -> tuple[float, Array, Array]:
        """The loss, the descent and the Gram matrix of the validation rows, in the coordinates z."""
        site = self.site.validation
        assert site is not None
        directions = self._factors.directions
        if self._uses_qr:
            design, target = reduced_problem(site, self._basis)
            residual = target - design @ self._origin
            design = design @ directions
            return float(residual @ residual), residual @ design, design.T @ design
        gram, descent = site.normal_equations(around=site.core)
        return site.loss(site.core), descent @ directions, directions.T @ gram @ directions


def _diagonalize_by_cholesky(site: Site, penalty_root: Array) -> _Diagonalization | None:
    """The factors from the normal equations, or None if those are too ill-conditioned."""
    gram, descent = site.normal_equations(around=site.core)
    matrix = gram + site.alpha * (penalty_root.T @ penalty_root)
    # The accuracy of Cholesky depends on the condition number after scaling to a unit diagonal.
    scales = np.sqrt(np.maximum(matrix.diagonal(), TINY))
    matrix /= np.outer(scales, scales)
    try:
        factor = Cholesky(matrix)
    except np.linalg.LinAlgError:
        return None
    if not factor.rcond(float(np.linalg.norm(matrix, 1))) * MAX_GRAM_CONDITION >= 1:
        return None

    inverse_factor = factor.solve_lower(np.diag(1 / scales))  # C⁻¹
    whitened_root = inverse_factor @ penalty_root.T
    penalty, rotation = eigh(whitened_root @ whitened_root.T)
    # The eigenvalues ascend, so the null space of L comes first. Rounding must not add to it or take from it.
    penalty = np.maximum(penalty, _EPS * penalty[-1])
    penalty[: len(matrix) - len(penalty_root)] = 0

    directions = inverse_factor.T @ rotation
    return _Diagonalization(
        signal=np.maximum(1 - site.alpha * penalty, 0),
        penalty=penalty,
        directions=directions,
        coordinates=(scales * site.core.ravel()) @ factor.lower @ rotation,
        descent=descent @ directions,
        loss=site.loss(site.core),
    )


def _diagonalize_by_gsvd(
    design: Array, target: Array, penalty_root: Array, origin: Array
) -> _Diagonalization:
    """The factors around the point `origin`, for matrices of any rank and condition number."""
    pair = gsvd(design, penalty_root)
    residual = target - design @ origin
    return _Diagonalization(
        signal=pair.c**2,
        penalty=pair.s**2,
        directions=pair.x_pinv,
        coordinates=pair.x @ origin,
        descent=pair.c * (residual @ pair.u),
        loss=float(residual @ residual),
    )


def _span_of_solutions(site: Site, log_radius: float) -> Array:
    """An orthonormal basis, of shape (3, core.size), of the solutions at three alphas around the site's."""
    alphas = [site.alpha * math.exp(shift) for shift in (-log_radius, 0, log_radius)]
    solutions = [solve_site(site.with_alpha(alpha)).ravel() for alpha in alphas]
    basis, _ = qr(np.column_stack(solutions))
    return basis.T


def _penalty_root_in_basis(site: Site, basis: Array) -> Array:
    """A square root of the penalty's matrix, restricted to the span of the rows of `basis`."""
    products = [site.penalty.dot(vector.reshape(site.core.shape)).ravel() for vector in basis]
    values, vectors = eigh(basis @ np.transpose(products))
    return np.asarray((vectors * np.sqrt(np.maximum(values, 0))).T)
