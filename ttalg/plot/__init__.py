"""Pictures of trains, fits and fitted models. They need the ``plot`` extra."""

from ttalg.plot.fits import convergence, error_by_alpha, ranks_by_sweep
from ttalg.plot.trains import bond_spectra, diagram

__all__ = ["bond_spectra", "convergence", "diagram", "error_by_alpha", "ranks_by_sweep"]
