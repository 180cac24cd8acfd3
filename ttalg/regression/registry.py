"""Solvers by name: the entry-point group ``ttalg.solvers``, and those registered in this process."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from ttalg.regression.solver import Solver

GROUP = "ttalg.solvers"

_registered: dict[str, type[Solver]] = {}


def available_solvers() -> list[str]:
    """The names of all installed and registered solvers. Listing them imports none.

    Examples
    --------
    >>> {"als", "dmrg2", "gsvd"} <= set(ttalg.available_solvers())
    True
    """
    return sorted({point.name for point in entry_points(group=GROUP)} | _registered.keys())


def get_solver(name: str, **params: Any) -> Solver:
    """A new solver of this name, with `params` as its settings.

    Raises
    ------
    ValueError
        If no solver has the name, or if two distributions claim it.
    ImportError
        If the plugin cannot be loaded. The message names its distribution and the cause.

    Examples
    --------
    >>> ttalg.get_solver("als", method="qr")
    ALS(method='qr')
    """
    return (_registered.get(name) or _load(name))(**params)


def register_solver(name: str, cls: type[Solver]) -> None:
    """Make `cls` available under `name` in this process, without packaging it.

    Registering a name again replaces the class, so a notebook cell can be run twice. The name of an installed
    solver cannot be taken.
    """
    if not isinstance(cls, type) or not issubclass(cls, Solver):
        raise TypeError(f"A solver is a subclass of ttalg.Solver, and {cls!r} is not.")
    if claims := entry_points(group=GROUP, name=name):
        owners = " and ".join(map(_owner, claims))
        raise ValueError(f"Cannot register {cls.__qualname__} as {name!r}: the name belongs to {owners}.")
    _registered[name] = cls


def _owner(point: EntryPoint) -> str:
    return f"{point.dist.name} ({point.value})" if point.dist else point.value


@cache
def _load(name: str) -> type[Solver]:
    claims = list(entry_points(group=GROUP, name=name))
    if not claims:
        raise ValueError(f"Unknown solver {name!r}. The solvers are: {', '.join(available_solvers())}.")
    if len(claims) > 1:
        raise ValueError(
            f"The solver name {name!r} is claimed by {' and '.join(sorted(map(_owner, claims)))}. "
            "Uninstall one of them, or pass an instance of the solver instead of its name."
        )
    failure = f"The solver {name!r} of {_owner(claims[0])} cannot be loaded"
    try:
        cls = claims[0].load()
    except Exception as error:
        raise ImportError(f"{failure}: {type(error).__name__}: {error}") from error
    if not isinstance(cls, type) or not issubclass(cls, Solver):
        raise ImportError(f"{failure}: it is not a subclass of ttalg.Solver.")
    return cls
