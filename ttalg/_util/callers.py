"""Warnings that point at the user's code, however deep in the package they arise."""

import inspect
import warnings


def warn_at_caller(warning: Warning) -> None:
    """Issue `warning`, attributed to the first caller outside ttalg."""
    frame = inspect.currentframe()
    stacklevel = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("ttalg."):
        frame = frame.f_back
        stacklevel += 1
    warnings.warn(warning, stacklevel=stacklevel)
