"""The built-in solvers, which reach ttalg through its entry points like any other plugin.

Each solver has a module of its own: `als`, `dmrg2`, `gsvd` and `riemannian`. Read `als` first. These
modules solve the least-squares problem of one `ttalg.Site`, in which all cores but one or two are fixed::

    local                  chooses between a direct method and conjugate gradients
    direct                 Cholesky on the normal equations, and QR
    conjugate_gradients    preconditioned conjugate gradients, with no matrix
    kronecker_model        a Kronecker approximation of the normal equations, which is the preconditioner
    tikhonov               the solutions for every alpha, from one generalized SVD

`gauss_newton` solves the damped least-squares problem of `riemannian`, in which all cores move at once.
"""

from ttalg_solvers.als import ALS
from ttalg_solvers.dmrg2 import DMRG2
from ttalg_solvers.gsvd import GSVD
from ttalg_solvers.riemannian import Riemannian

__all__ = ["ALS", "DMRG2", "GSVD", "Riemannian"]
