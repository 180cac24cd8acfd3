"""The order in which a TT-matrix is contracted with a batch of vectors.

A *plan* divides the cores into groups of neighbours. Each group is merged into one core, and the groups are
applied to the batch one after another, starting at either end of the train. The extremes are one group for
each core, and a single group, which is the dense matrix. The number of multiplications is::

    cost(batch) = merge_cost + row_cost · batch

So the cheapest plan for any batch size lies on the Pareto front of the two costs. Both are sums over the
groups, so dynamic programming over the bonds finds that front, as for a matrix chain product.
"""

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ttalg._util.extras import import_extra

if TYPE_CHECKING:
    import torch
else:
    torch = import_extra("torch", "torch")


class ContractionPlan(NamedTuple):
    """An order of contraction, and its cost.

    Attributes
    ----------
    merge_cost : int
        The multiplications that merge the groups of cores.
    row_cost : int
        The multiplications that apply the merged cores to one row of the batch.
    is_mirrored : bool
        Whether the plan refers to the train with its modes reversed.
    boundaries : tuple of int
        Group g holds the cores from ``boundaries[g]`` up to ``boundaries[g + 1]``. The last is applied first.
    """

    merge_cost: int
    row_cost: int
    is_mirrored: bool
    boundaries: tuple[int, ...]


def candidate_plans(cores: Iterable[Any]) -> tuple[ContractionPlan, ...]:
    """The Pareto front of the plans for cores of shape (left rank, outputs, inputs, right rank)."""
    shapes = [tuple(core.shape) for core in cores]
    mirrored_shapes = [(right, outputs, inputs, left) for left, outputs, inputs, right in reversed(shapes)]
    from_last_core = _one_sided_plans(shapes, is_mirrored=False)
    from_first_core = _one_sided_plans(mirrored_shapes, is_mirrored=True)
    return _pareto_front(from_last_core + from_first_core)


def cheapest_plan(plans: Sequence[ContractionPlan], batch: Any) -> ContractionPlan:
    """The plan of a Pareto front with the fewest operations. A symbolic `batch` counts as its upper bound."""
    best = plans[-1]  # The last plan is the cheapest for large batches.
    for plan in reversed(plans[:-1]):
        extra_row_cost = plan.row_cost - best.row_cost
        saved_merge_cost = best.merge_cost - plan.merge_cost
        if always_holds(extra_row_cost * batch < saved_merge_cost):
            best = plan
    return best


def _one_sided_plans(shapes: Sequence[tuple[int, ...]], is_mirrored: bool) -> tuple[ContractionPlan, ...]:
    """The Pareto front of the plans that start at the last of the cores with these shapes."""
    left_ranks, outputs, inputs, right_ranks = zip(*shapes)

    def merged_size(start: int, end: int) -> int:
        mode_size = math.prod(outputs[start:end]) * math.prod(inputs[start:end])
        return int(left_ranks[start] * mode_size * right_ranks[end - 1])

    # fronts[k] is the Pareto front for the first k cores. A plan extends an earlier one by its last group.
    empty_plan = ContractionPlan(merge_cost=0, row_cost=0, is_mirrored=is_mirrored, boundaries=(0,))
    fronts: list[tuple[ContractionPlan, ...]] = [(empty_plan,)]
    for end in range(1, len(shapes) + 1):
        plans = []
        for start in range(end):
            merge_cost = sum(merged_size(start, k + 1) * left_ranks[k] for k in range(start + 1, end))
            # When the group is applied, the earlier modes are still inputs and the later ones are outputs.
            other_modes_size = math.prod(inputs[:start]) * math.prod(outputs[end:])
            row_cost = merged_size(start, end) * other_modes_size
            for earlier in fronts[start]:
                extended = ContractionPlan(
                    merge_cost=earlier.merge_cost + merge_cost,
                    row_cost=earlier.row_cost + row_cost,
                    is_mirrored=is_mirrored,
                    boundaries=(*earlier.boundaries, end),
                )
                plans.append(extended)
        fronts.append(_pareto_front(plans))
    return fronts[-1]


def _pareto_front(plans: Iterable[ContractionPlan]) -> tuple[ContractionPlan, ...]:
    """The plans that no other dominates, by ascending `merge_cost` and descending `row_cost`."""
    front: list[ContractionPlan] = []
    for plan in sorted(plans):
        if not front or plan.row_cost < front[-1].row_cost:
            front.append(plan)
    return tuple(front)


def always_holds(condition: Any) -> bool:
    """Whether a condition holds for all values of its symbolic sizes. Unlike `bool`, this adds no guard."""
    if not torch.compiler.is_compiling():
        return bool(condition)
    # The import is deferred because it loads SymPy, which is slow and which eager mode does not need.
    from torch.fx.experimental.symbolic_shapes import statically_known_true

    return bool(statically_known_true(condition))
