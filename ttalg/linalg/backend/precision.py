"""Full precision for the matrix products of PyTorch and JAX.

Both libraries can trade accuracy for speed in a single-precision product. JAX uses TF32, with 10 bits of
mantissa, by default on recent GPUs. PyTorch does so on request, and uses half precision under
``torch.autocast``. Tolerances and error estimates assume all 23 bits, so the algebra turns these modes off.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import array_api_compat as compat


def full_precision(array: Any) -> AbstractContextManager[object]:
    """A context in which products of the library, device and dtype of `array` use every bit of that dtype."""
    if compat.is_torch_array(array):
        torch = sys.modules["torch"]
        if array.dtype not in (torch.float64, torch.complex128):
            device_type = "cpu" if array.is_cpu else array.device.type  # A device object is slow to build.
            if _is_autocasting(torch, device_type) or not _TF32_SUSPENSION.is_needless(torch):
                return _torch_full_precision(torch, device_type)
    elif compat.is_jax_array(array):
        context: AbstractContextManager[object] = sys.modules["jax"].default_matmul_precision("highest")
        return context
    return nullcontext()


@contextmanager
def _torch_full_precision(torch: Any, device_type: str) -> Iterator[None]:
    """Suspend PyTorch's TF32 mode, and its autocast mode on one type of device."""
    with _TF32_SUSPENSION:
        if _is_autocasting(torch, device_type):
            with torch.autocast(device_type, enabled=False):
                yield
        else:
            yield


def _is_autocasting(torch: Any, device_type: str) -> bool:
    return bool(torch.amp.is_autocast_available(device_type) and torch.is_autocast_enabled(device_type))


class _Tf32Suspension:
    """A reentrant context manager that turns PyTorch's TF32 mode off.

    The mode is global to the process, so the first entry turns it off and the last exit, from any thread,
    restores it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_entered = 0
        self._undo = ExitStack()

    def is_needless(self, torch: Any) -> bool:
        """Whether the mode is off by the user's own settings, and not just by another thread's suspension."""
        with self._lock:
            return self._n_entered == 0 and _precision_level(torch) == "highest"

    def __enter__(self) -> None:
        with self._lock:
            if self._n_entered == 0:
                _turn_tf32_off(sys.modules["torch"], self._undo)
            self._n_entered += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._n_entered -= 1
            if self._n_entered == 0:
                self._undo.close()


_TF32_SUSPENSION = _Tf32Suspension()


def _turn_tf32_off(torch: Any, undo: ExitStack) -> None:
    """Select IEEE products, and register the callbacks that restore the user's settings with `undo`.

    PyTorch has one global precision level and, from version 2.9, a setting for each backend. Setting the
    level overwrites the settings of the backends. Reading the level raises a RuntimeError if the user has
    given a backend a setting that conflicts with it.

    The order of the callbacks matters. `undo` runs the last one first, so it restores the level, and only
    then the backends that the level has overwritten.
    """
    level = _precision_level(torch)  # A level that cannot be read is left alone.
    if level == "highest":
        return
    if hasattr(torch.backends, "fp32_precision"):
        for backend in (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul):
            undo.callback(_restore_backend, backend, backend.fp32_precision)
            backend.fp32_precision = "ieee"
    if level is not None:
        undo.callback(torch.set_float32_matmul_precision, level)
        torch.set_float32_matmul_precision("highest")


def _precision_level(torch: Any) -> str | None:
    """PyTorch's global precision level, or None if it conflicts with the setting of a backend."""
    try:
        return str(torch.get_float32_matmul_precision())
    except RuntimeError:
        return None


def _restore_backend(backend: Any, precision: str) -> None:
    """Restore the `precision` of a backend, as an inherited setting where possible."""
    # After "none" is assigned, the attribute reads as the inherited ``torch.backends.fp32_precision``.
    backend.fp32_precision = "none"
    if backend.fp32_precision != precision:
        backend.fp32_precision = precision
