"""Validation, constructors and elementary products for plain lists of cores.

Core k has shape (left rank, mode size, right rank). An argument named `like` is an array whose library and
device the result takes. Its default, ``()``, stands for NumPy.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ttalg._util.memory import require_memory
from ttalg._util.seeds import as_generator
from ttalg._util.types import Array, Seed
from ttalg.linalg.backend import (
    asarray_like,
    astype,
    common_dtype,
    dot,
    dtype_of,
    is_non_numpy,
    namespace,
    permute,
    reshape,
)
from ttalg.linalg.backend.tracing import for_checks, is_known_true, is_traced
from ttalg.linalg.validation import as_operands
from ttalg.train.ranks import Ranks, feasible_ranks


def checked_cores(cores: Iterable[ArrayLike], ndim: int = 3, *, copy: bool = True) -> list[Array]:
    """Validate the cores that a user gave, and return copies in one floating-point dtype.

    The cores must be finite, share a library and a device, have `ndim` axes, and have matching ranks. An
    array that occurs several times is checked and copied once. With ``copy=False``, non-NumPy arrays are not
    copied. NumPy arrays always are, because a train makes them read-only.
    """
    given = list(cores)
    if not given:
        raise ValueError("A train needs at least one core.")

    first_position: dict[int, int] = {}
    for k, core in enumerate(given):
        first_position.setdefault(id(core), k)
    arrays = as_operands({f"core {k}": given[k] for k in first_position.values()})
    array_by_id = dict(zip(first_position, arrays))
    _require_chain([tuple(array_by_id[id(core)].shape) for core in given], ndim)

    dtype = common_dtype(*arrays)
    copy_by_id = {
        key: astype(array, dtype, copy=copy or not is_non_numpy(array)) for key, array in array_by_id.items()
    }
    return [copy_by_id[id(core)] for core in given]


def _require_chain(shapes: Sequence[tuple[int, ...]], ndim: int) -> None:
    """Raise a ValueError unless cores of these shapes form a train."""
    for k, shape in enumerate(shapes):
        if len(shape) != ndim or 0 in shape:
            raise ValueError(
                f"A core needs {ndim} non-empty axes, with its ranks first and last, but core {k} has shape "
                f"{shape}. To decompose a dense array, use ttalg.tt_svd."
            )
        if k > 0 and shapes[k - 1][-1] != shape[0]:
            raise ValueError(
                f"The bond between cores {k - 1} and {k} does not match: "
                f"their shapes are {shapes[k - 1]} and {shape}."
            )
    if shapes[0][0] != 1 or shapes[-1][-1] != 1:
        raise ValueError(
            f"The outer ranks must be 1, but the outer cores have shapes {shapes[0]} and {shapes[-1]}."
        )


def shape_of(cores: Sequence[Array]) -> tuple[int, ...]:
    """The mode sizes."""
    return tuple([core.shape[1] for core in cores])


def ranks_of(cores: Sequence[Array]) -> tuple[int, ...]:
    """The N - 1 inner ranks."""
    return tuple([core.shape[0] for core in cores[1:]])


def cast(cores: Sequence[Array], dtype: np.dtype[Any]) -> list[Array]:
    """Convert the cores to `dtype`. A core that already has this dtype is not copied."""
    return [astype(core, dtype) for core in cores]


def promote(*operands: Sequence[Array]) -> list[Sequence[Array]]:
    """Convert the cores of several trains to their common dtype. They must share a library and a device."""
    dtype = common_dtype(*[cores[0] for cores in operands])
    return [cores if dtype_of(cores[0]) == dtype else cast(cores, dtype) for cores in operands]


def mirror(cores: Sequence[Array]) -> list[Array]:
    """Reverse the order of the modes. A left-to-right sweep of the result is a right-to-left sweep."""
    return [permute(core, 2, 1, 0) for core in reversed(cores)]


def times_core(matrix: Array, core: Array) -> Any:
    """Multiply an (m, r) matrix by an (r, n, r') core, and unfold the result to (m * n, r')."""
    if isinstance(core, np.ndarray):  # The general branch adds 25% to the sum of a small train's entries.
        return matrix.dot(core.reshape(matrix.shape[1], -1)).reshape(-1, core.shape[-1])
    return reshape(dot(matrix, reshape(core, matrix.shape[1], -1)), -1, core.shape[-1])


def core_times(core: Array, matrix: Array) -> Any:
    """Multiply an (r, n, r') core by an (r', s) matrix, and unfold the result to (r, n * s)."""
    return reshape(dot(reshape(core, -1, matrix.shape[0]), matrix), core.shape[0], -1)


def identity(size: int, like: Array) -> Any:
    """The identity matrix, in the library, device and dtype of `like`."""
    dtype = dtype_of(like)
    # Every sweep starts from the 1 x 1 identity, which np.array builds faster than np.eye.
    matrix = np.eye(size, dtype=dtype) if size > 1 else np.array([[1]], dtype)
    return asarray_like(matrix, like)


def has_zero_core(cores: Sequence[Array]) -> bool:
    """Whether some core is entirely zero, so that the tensor can be dropped from a sum.

    The answer is False while PyTorch or JAX traces the cores, since a zero core still has a gradient.
    """
    checked = for_checks(cores)
    if isinstance(checked[0], np.ndarray):
        for core in checked:
            if core.item(0) == 0 and not core.any():  # The first entry usually decides.
                return not is_traced(*cores)
        return False
    if is_traced(*cores):
        return False
    xp = namespace(cores[0])
    is_zero = xp.stack([xp.all(core == 0) for core in cores])
    return is_known_true(xp.any(is_zero))


def require_core_memory(
    shapes: Iterable[Sequence[int]], dtype: np.dtype[Any], what: str, remedy: str = ""
) -> None:
    """Raise a MemoryError that names `what` if arrays of these shapes cannot fit in memory together."""
    require_memory(sum(map(math.prod, shapes)) * dtype.itemsize, what, remedy)


def constant_cores(shape: Sequence[int], value: float, dtype: np.dtype[Any], like: Any = ()) -> list[Array]:
    """Rank-1 cores filled with `value`. They are NumPy arrays unless `like` is given."""
    require_core_memory([[size] for size in shape], dtype, "This train")
    return [asarray_like(np.full((1, size, 1), value, dtype), like) for size in shape]


def zero_cores(shape: Sequence[int], like: Array) -> list[Array]:
    """The rank-1 cores of the zero tensor, in the library, device and dtype of `like`."""
    return constant_cores(shape, 0, dtype_of(like), like)


def random_cores(shape: Sequence[int], rank: Ranks, dtype: np.dtype[Any], rng: Seed) -> list[Array]:
    """Gaussian cores with feasible ranks, scaled so that the tensor's entries have variance 1."""
    generator = as_generator(rng)
    ranks = (1, *feasible_ranks(shape, rank), 1)
    shapes = list(zip(ranks, shape, ranks[1:]))
    require_core_memory(shapes, dtype, "This train")

    # A complex entry is drawn as two adjacent real numbers, which `view` then joins.
    reals_per_entry = 2 if dtype.kind == "c" else 1
    real_dtype = np.finfo(dtype).dtype
    cores = []
    for left_rank, size, right_rank in shapes:
        draws = generator.standard_normal((left_rank, size, reals_per_entry * right_rank))
        draws /= math.sqrt(reals_per_entry * left_rank)
        cores.append(draws.astype(real_dtype, copy=False).view(dtype))
    return cores
