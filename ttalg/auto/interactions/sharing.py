"""Whether a target needs a kernel of its own.

A kernel is the costliest part of a small fit, so many targets share one. But that suits a target only if it
depends on the same columns as the others, and has about as much noise. Otherwise its error can be many times
that of a separate fit.

So some targets are *probed*: they also get their own kernel, and out-of-sample errors compare the two. A
target goes without a probe only if the shared kernel has sufficed for most probed targets of similar error.
"""

import numpy as np

from ttalg._util.types import Array
from ttalg.auto.rows.validation import Validation
from ttalg.losses import Loss

_FEW_TARGETS = 4  # For so few, a shared kernel and its probes would save no time.
# A shared kernel suffices within this factor of the loss. Within its square, two losses are similar.
_LOSS_RATIO = 2
_NEGLIGIBLE_LOSS = 1e-5  # Relative to a constant's. Gains far below it are not worth a kernel.


def shares_kernel(n_targets: int, loss: Loss) -> bool:
    """Whether to learn one kernel from all targets."""
    return n_targets > _FEW_TARGETS or not is_probed(loss)


def is_probed(loss: Loss) -> bool:
    """Classes are not probed, since their scores are alike in their columns and in their noise."""
    return loss.link != "logit"


def relative_loss(validation: Validation, values: Array) -> float:
    """The loss of out-of-sample `values`, as a fraction of a constant's."""
    return 1 - validation.relative_gain(values, np.zeros_like(values)) + _NEGLIGIBLE_LOSS


class Probes:
    """The outcomes of the probes so far. All losses are results of `relative_loss`."""

    def __init__(self) -> None:
        # Each has the loss under the shared kernel, and whether that sufficed.
        self._outcomes: list[tuple[float, bool]] = []

    def record(self, shared_loss: float, own_loss: float) -> None:
        """Add the outcome of one probe."""
        self._outcomes.append((shared_loss, shared_loss <= _LOSS_RATIO * own_loss))

    def vouch_for(self, shared_loss: float) -> bool:
        """Whether the shared kernel has sufficed for most of the probed targets with about this loss."""
        similar = [
            has_sufficed
            for loss, has_sufficed in self._outcomes
            if max(loss, shared_loss) <= _LOSS_RATIO**2 * min(loss, shared_loss)
        ]
        return 2 * sum(similar) > len(similar)
