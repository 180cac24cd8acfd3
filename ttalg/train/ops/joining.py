"""NumPy's `concatenate`, `pad`, `broadcast_to` and `tensordot` for trains. All four are exact."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ttalg._util.types import Array
from ttalg.linalg import Scaled
from ttalg.linalg.backend import asarray_like, assemble, dtype_of, permute, take
from ttalg.linalg.validation import as_mode, as_modes, as_shape
from ttalg.train.cores import constant_cores, promote, require_core_memory
from ttalg.train.ops import arithmetic
from ttalg.train.ops.contraction import contract_trains
from ttalg.train.scaling.balancing import absorb_exponent
from ttalg.train.tensor_train import TensorTrain


def concatenate(trains: Iterable[TensorTrain], axis: int = 0) -> TensorTrain:
    """Join trains along one mode, as `numpy.concatenate` does.

    Parameters
    ----------
    trains : iterable of TensorTrain
        Trains whose shapes agree in every mode but `axis`.
    axis : int, default=0
        The mode along which to join.

    Returns
    -------
    TensorTrain
        The joined train, whose ranks are the sums of the operands' ranks.

    Raises
    ------
    TypeError
        If an operand is not a train.
    ValueError
        If there is no operand, or the shapes do not agree.

    Examples
    --------
    >>> ttalg.concatenate([ttalg.TensorTrain.ones((2, 3)), ttalg.TensorTrain.ones((2, 4))], axis=1).shape
    (2, 7)
    """
    trains = list(trains)
    require_trains("concatenate", *trains)
    shapes = [train.shape for train in trains]
    axis = as_mode(axis, shapes[0])
    other_modes = {(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes}
    if len(other_modes) > 1:
        raise ValueError(f"The shapes must agree in all modes but {axis}, got {shapes}.")

    # Pad each train with zeros to the joined shape, and add the results.
    total_size = sum(shape[axis] for shape in shapes)
    terms = []
    start = 0
    for train in trains:
        end = start + train.shape[axis]
        cores = list(train.cores)
        cores[axis] = _zero_padded(cores[axis], before=start, after=total_size - end)
        terms.append(cores)
        start = end
    return TensorTrain._adopt(arithmetic.add(terms))


def pad(train: TensorTrain, widths: ArrayLike, constant_values: complex = 0) -> TensorTrain:
    """Pad a train with a constant, as `numpy.pad` does.

    Parameters
    ----------
    train : TensorTrain
        The train, of N modes.
    widths : int, pair of ints, or N pairs of ints
        The number of entries to add before and after each mode.
    constant_values : scalar, default=0
        The value of the new entries.

    Returns
    -------
    TensorTrain
        The padded train. Padding with zero keeps the ranks, and any other value adds 2 to each rank.

    Raises
    ------
    TypeError
        If `train` is not a train, or `constant_values` is not a single number.
    ValueError
        If the widths are not non-negative integers, or have another shape.

    Examples
    --------
    >>> ttalg.pad(ttalg.TensorTrain.ones((1, 2)), [(0, 1), (1, 0)], 5).full()
    array([[5., 1., 1.],
           [5., 5., 5.]])
    """
    require_trains("pad", train)
    pairs = _checked_widths(widths, train.ndim)
    if not arithmetic.is_scalar(constant_values):
        raise TypeError(f"constant_values must be one number, got {constant_values!r}.")
    interior = [_zero_padded(core, before, after) for core, (before, after) in zip(train.cores, pairs)]
    if type(constant_values) in (int, float) and constant_values == 0:
        return TensorTrain._adopt(interior)
    border = arithmetic.scale(_border_indicator(train.shape, pairs, like=train.cores[0]), constant_values)
    return TensorTrain._adopt(arithmetic.add([interior, border]))


def _checked_widths(widths: ArrayLike, ndim: int) -> Any:
    """Validate the widths of `pad`, and broadcast them to a list of `ndim` pairs."""
    array = np.asarray(widths)
    if array.dtype.kind not in "iu" or (array < 0).any():
        raise ValueError(f"The widths must be integers that are not negative, got {widths!r}.")
    try:
        return np.broadcast_to(array, (ndim, 2)).tolist()
    except ValueError:
        message = f"Give one width, one pair, or one for each of {ndim} modes, not {widths!r}."
        raise ValueError(message) from None


def _zero_padded(core: Array, before: int, after: int) -> Array:
    """Add zero slices before and after the slices of `core`."""
    left_rank, size, right_rank = core.shape
    # `assemble` places blocks along the first axis, so the mode is moved there and back.
    shape = (before + size + after, left_rank, right_rank)
    require_core_memory([shape], dtype_of(core), "A padded core")
    padded = assemble(shape, [(before, 0, permute(core, 1, 0, 2))])
    result: Array = permute(padded, 1, 0, 2)
    return result


def _border_indicator(shape: Sequence[int], pairs: Sequence[Sequence[int]], like: Array) -> list[Array]:
    """Rank-2 cores of the tensor that is 1 on the padding and 0 on the original entries.

    Index 1 of a bond means that some earlier index lies in the padding. Unlike a difference of two tensors
    of ones, this tensor is exactly zero inside, so a large constant adds no error to small entries.
    """
    cores = []
    for size, pair in zip(shape, pairs):
        inside = np.pad(np.ones(size, dtype_of(like)), pair)
        core = np.zeros((2, len(inside), 2), inside.dtype)
        core[0, :, 0] = inside
        core[0, :, 1] = 1 - inside
        core[1, :, 1] = 1
        cores.append(core)
    cores[0] = cores[0][:1]
    cores[-1] = cores[-1][..., 1:]
    return [asarray_like(core, like) for core in cores]


def broadcast_to(train: TensorTrain, shape: int | Iterable[int]) -> TensorTrain:
    """Broadcast a train to a new shape, as `numpy.broadcast_to` does.

    Arithmetic on trains never broadcasts, so call this function on the smaller operand.

    Parameters
    ----------
    train : TensorTrain
        The train.
    shape : int or sequence of ints
        The new shape. It can add leading modes, and enlarge modes of size 1.

    Returns
    -------
    TensorTrain
        The broadcast train. No rank grows.

    Raises
    ------
    TypeError
        If `train` is not a train.
    ValueError
        If the train cannot be broadcast to `shape`.

    Examples
    --------
    >>> ttalg.broadcast_to(ttalg.TensorTrain.ones((3, 1)), (2, 3, 4)).shape
    (2, 3, 4)
    """
    require_trains("broadcast_to", train)
    shape = as_shape(shape)
    n_new_modes = len(shape) - train.ndim
    if n_new_modes < 0 or any(old not in (1, new) for old, new in zip(train.shape, shape[n_new_modes:])):
        raise ValueError(f"Cannot broadcast a train of shape {train.shape} to shape {shape}.")
    like = train.cores[0]
    cores = [*constant_cores([1] * n_new_modes, 1, dtype_of(like), like), *train.cores]
    core_shapes = [(core.shape[0], size, core.shape[2]) for core, size in zip(cores, shape)]
    require_core_memory(core_shapes, dtype_of(like), "This train")
    # The remainder is the index itself for a mode of full size, and 0 for a mode of size 1.
    repeated = [take(core, np.arange(size) % core.shape[1], axis=1) for core, size in zip(cores, shape)]
    return TensorTrain._adopt(repeated)


def tensordot(a: TensorTrain, b: TensorTrain, axes: Any = 2) -> Any:
    """Contract two trains over pairs of modes, as `numpy.tensordot` does.

    Ranks multiply where the two chains of cores overlap. If the remaining modes of `a` and `b` alternate
    along the chains, `TensorTrain.transpose` sorts them, which can need far higher ranks.

    Parameters
    ----------
    a, b : TensorTrain
        The operands. Neither is conjugated.
    axes : int or pair of sequences of ints, default=2
        An integer pairs the last `axes` modes of `a` with the first `axes` modes of `b`. Two sequences list
        the modes of `a` and the matching modes of `b`.

    Returns
    -------
    TensorTrain or scalar
        A train with the remaining modes of `a` and then those of `b`, or a scalar if no mode remains.

    Raises
    ------
    TypeError
        If an operand is not a train.
    ValueError
        If the sizes of the paired modes differ.

    Examples
    --------
    >>> a = ttalg.TensorTrain.ones((2, 3, 4))
    >>> b = ttalg.TensorTrain.ones((4, 5))
    >>> ttalg.tensordot(a, b, 1).shape, float(ttalg.tensordot(b, b))
    ((2, 3, 5), 20.0)
    """
    require_trains("tensordot", a, b)
    a_modes, b_modes = _paired_modes(axes, a.shape, b.shape)
    # Permute the contracted modes of b among themselves, into the order of their partners in a.
    b_order = np.arange(b.ndim)
    b_order[sorted(b_modes)] = b_modes
    a_cores, b_cores = promote(a.cores, b.transpose(b_order).cores)
    (cores, exponent), free_modes = contract_trains(a_cores, b_cores, zip(a_modes, sorted(b_modes)))
    if not free_modes:
        return Scaled(cores[0][0, 0, 0], exponent).unscaled()
    return TensorTrain._adopt(absorb_exponent(cores, exponent)).transpose(np.argsort(free_modes))


def _paired_modes(
    axes: Any, a_shape: tuple[int, ...], b_shape: tuple[int, ...]
) -> tuple[list[int], list[int]]:
    """Validate the `axes` of `tensordot`. Return the modes of a in ascending order, and their partners."""
    if not np.iterable(axes):
        if operator.index(axes) < 0:
            raise ValueError(f"The number of modes to sum over cannot be negative, got {axes}.")
        axes = (range(-axes, 0), range(axes))
    a_axes, b_axes = axes
    a_modes = as_modes(a_axes, a_shape)
    b_modes = as_modes(b_axes, b_shape)
    a_sizes = [a_shape[mode] for mode in a_modes]
    b_sizes = [b_shape[mode] for mode in b_modes]
    if a_sizes != b_sizes:
        raise ValueError(f"The modes to sum over must have equal sizes, got {a_sizes} and {b_sizes}.")
    partner = dict(zip(a_modes, b_modes))
    a_modes = sorted(a_modes)
    return a_modes, [partner[mode] for mode in a_modes]


def require_trains(name: str, *operands: object) -> None:
    """Raise an error that names the function `name`, unless the operands are one or more trains."""
    if not operands:
        raise ValueError(f"{name} needs at least one train.")
    for operand in operands:
        if not isinstance(operand, TensorTrain):
            raise TypeError(f"{name} takes trains, got {type(operand).__name__}. For an array, use tt_svd.")
