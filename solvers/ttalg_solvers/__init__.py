"""The built-in solvers, which reach ttalg through its entry points like any other plugin."""

from ttalg_solvers.als import ALS

__all__ = ["ALS"]
