"""Alternating least squares."""

import ttalg
from ttalg_solvers.local import check_method, minimize
from ttalg_solvers.spectrum import Array


class ALS(ttalg.SweepSolver):
    """Alternating least squares (one-site DMRG) at fixed ranks: the fastest solver, and the default.

    Parameters
    ----------
    method : {"auto", "cg", "gram", "qr"}
        How each core is solved for: by matrix-free conjugate gradients, by the normal equations, or by a
        triangular factor. "auto" takes the fastest that is accurate, core by core.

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
        return minimize(site, self.method)
