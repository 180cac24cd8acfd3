"""The base classes of all solvers: `Solver` for any method, and `SweepSolver` for one core at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

import numpy as np

from ttalg._util.settings import Settings
from ttalg._util.types import Array
from ttalg.linalg.factorizations import truncated_svd
from ttalg.regression.problem import Problem
from ttalg.regression.sweep.site import Site
from ttalg.train.tensor_train import TensorTrain

# The default split of two merged cores drops only those terms that are rounding errors.
_SPLIT_TOLERANCE = 1e-13


class Solver(Settings, ABC):
    """Any optimizer for a `Problem`. Only `iterate` is required.

    A subclass is a dataclass: its annotated class attributes are its parameters, and it has no other state.
    The fit loop decides when to stop, and records the history.

    Attributes
    ----------
    adapts_rank : bool
        A class attribute. If true, the start has rank 2, and ``problem.rank`` is the maximum rank.
    chooses_alpha : bool
        A class attribute. If true, the solver sets ``problem.alpha`` whenever ``problem.alpha_is_free``.
    """

    adapts_rank: ClassVar[bool] = False
    chooses_alpha: ClassVar[bool] = False

    @abstractmethod
    def iterate(self, problem: Problem, start: TensorTrain) -> Iterator[TensorTrain]:
        """Yield successive iterates. The generator need not end, since the fit loop stops it.

        Parameters
        ----------
        problem : Problem
            The objective to minimise, and its rows.
        start : TensorTrain
            The initial weight tensor.

        Yields
        ------
        TensorTrain
            The next iterate, which counts as one sweep.
        """

    def validation_share(self, problem: Problem) -> float:
        """The fraction of rows to hold out if the user gives no validation rows.

        If it is positive, the fit loop runs `iterate` twice: first without those rows, and then with all rows
        and a fixed alpha for the final sweeps.

        Parameters
        ----------
        problem : Problem
            The problem with all rows.

        Returns
        -------
        float
            A fraction in [0, 1). By default 0, which holds out nothing.
        """
        return 0.0


class SweepSolver(Solver):
    """A solver that improves one core at a time, or two. Only `update` is required.

    A `Site` is the least-squares problem for those cores. A sweep visits the sites from left to right and
    back. All other cores are orthonormal, so the norm of the train is that of ``site.core``.

    Attributes
    ----------
    width : int
        A class attribute: 1, or 2 to merge neighbouring cores.

    Examples
    --------
    >>> class Direct(ttalg.SweepSolver):
    ...     def update(self, site):
    ...         gram, rhs = site.normal_equations()
    ...         return np.linalg.solve(gram + site.alpha * site.penalty.matrix(), rhs)
    >>> ttalg.TTRegressor(ttalg.features.Legendre(3), rank=2, alpha=1e-6, solver=Direct())
    TTRegressor(...)
    """

    width: ClassVar[int] = 1

    @abstractmethod
    def update(self, site: Site) -> Array:
        """Solve the least-squares problem of one site, exactly or approximately.

        Parameters
        ----------
        site : Site
            The problem, with the current value in ``site.core``.

        Returns
        -------
        array
            The new value of ``site.core``, in its shape or flat.
        """

    def split(self, site: Site, merged: Array) -> tuple[Array, Array]:
        """Split the result of a two-site update. By default, truncate its SVD to the maximum rank.

        Parameters
        ----------
        site : Site
            The site, which still has its cores from before the update.
        merged : (R, S, S', R') array
            The result of `update`.

        Returns
        -------
        first : (R, S, K) array
        second : (K, S', R') array
        """
        left_rank, left_size, right_size, right_rank = merged.shape
        unfolding = merged.reshape(left_rank * left_size, right_size * right_rank)
        u, singular_values, vh = truncated_svd(unfolding, _SPLIT_TOLERANCE, site.problem.rank)
        first = u.reshape(left_rank, left_size, -1)
        second = (singular_values[:, None] * vh).reshape(-1, right_size, right_rank)
        return first, second

    def iterate(self, problem: Problem, start: TensorTrain) -> Iterator[TensorTrain]:
        width = min(self.width, start.ndim)
        n_steps = start.ndim - width  # From the first site to the last.
        site = Site.at(problem, start, position=0, width=width, orthogonalize=True)
        while True:
            for forward in (True, False):
                site = replace(site, forward=forward)
                for _ in range(n_steps):
                    site = self._updated(site).step(forward)
            site = self._updated(site)  # The sweep ends at the first site, where it began.
            yield site.train()

    def _updated(self, site: Site) -> Site:
        """The site with the result of `update` in its free cores."""
        core = self._checked_update(site)
        if len(site.cores) == 1:
            return site.with_cores([core])
        return site.with_cores(self.split(site, core))

    def _checked_update(self, site: Site) -> Array:
        """The result of `update`, as finite floats in the shape of the site's core."""
        result = self.update(site)
        source = f"{type(self).__name__}.update, at column {site.position},"
        if result is None:
            raise TypeError(f"{source} returned None. It must return the new core.")
        if np.iscomplexobj(result):
            raise TypeError(f"{source} returned complex values for a real core.")
        core = np.asarray(result, dtype=float)
        if core.shape not in (site.core.shape, (site.core.size,)):
            raise ValueError(f"{source} returned shape {core.shape} for a core of shape {site.core.shape}.")
        if not np.isfinite(core).all():
            raise FloatingPointError(f"{source} returned values that are not finite.")
        return core.reshape(site.core.shape)
