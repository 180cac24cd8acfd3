"""The targets from which the kernel is learned under a loss without a link, such as Huber's or a quantile's.

Such a loss has no likelihood that Laplace's method could approximate. Near a pilot fit f, it is equivalent
to the squared error of the *pseudo-observations*::

    z = f - gradient of the loss / mean slope of that gradient

For Huber's loss, z is the target pulled in towards the pilot. For a quantile, z lies above or below the
pilot, so its mean shows where the pilot misses the quantile. The first pilot comes from a winsorized target.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ttalg._util.types import Array
from ttalg.data.rows.chunk import Chunk
from ttalg.losses import Loss
from ttalg.model.tt_model import TTModel

_FENCE = 1.5  # In interquartile ranges, as in Tukey's box plot.
_QUARTILE = 0.25
_OUTLIER_DISTANCE = 10  # In median absolute errors: about 7 standard deviations of normal noise.


class PseudoTarget(NamedTuple):
    """A target for Gaussian noise, and the user's alpha divided by the alpha that suits its squared error."""

    y: Array
    alpha_factor: float


def winsorized(rows: Chunk, loss: Loss) -> PseudoTarget:
    """The target with its far values pulled in."""
    low, high = np.quantile(rows.y, [_QUARTILE, 1 - _QUARTILE])
    spread = high - low
    if spread == 0:
        spread = 2 * typical_error(rows.y, rows.y - low)
    y = rows.y.clip(low - _FENCE * spread, high + _FENCE * spread)

    # The factor is the variance of the loss's gradient over twice its mean slope and the errors' variance.
    # For normal errors, the product of those two is the gradient's covariance with them (Stein's lemma).
    weights = rows.sqrt_weights() ** 2
    scores = np.full(len(y), np.average(y, weights=weights))
    gradient, _ = loss.adapted(y, scores, weights).derivatives(y, scores)
    covariance = weights @ (gradient * (scores - y))
    return PseudoTarget(y, float(weights @ gradient**2 / (2 * covariance)) if covariance > 0 else 1.0)


def pseudo_observations(rows: Chunk, loss: Loss, scores: Array) -> PseudoTarget:
    """The pseudo-observations around a pilot's out-of-sample `scores`."""
    weights = rows.sqrt_weights() ** 2
    loss = loss.adapted(rows.y, scores, weights)
    step = typical_error(rows.y, rows.y - scores)
    gradient, _ = loss.derivatives(rows.y, scores)
    above, _ = loss.derivatives(rows.y, scores + step)
    below, _ = loss.derivatives(rows.y, scores - step)
    rise = np.average(above - below, weights=weights)
    if not rise > 0:  # The pilot is exact.
        return winsorized(rows, loss)
    slope = rise / (2 * step)
    return PseudoTarget(scores - gradient / slope, float(slope / 2))


class OutlierDiscount(NamedTuple):
    """Divides a row's weight by the multiple of `distance` by which a `pilot` misses it, if that is above 1.

    A bounded pull is enough only where other rows pull back, and learned features can reach a lone row.
    """

    pilot: TTModel
    distance: float

    @classmethod
    def of(cls, pilot: TTModel, rows: Chunk) -> "OutlierDiscount":
        """The discount for the typical error on these rows."""
        error = typical_error(rows.y, rows.y - pilot(rows.X))
        return cls(pilot, _OUTLIER_DISTANCE * error if error > 0 else np.inf)

    def apply(self, chunk: Chunk) -> Chunk:
        """These rows with their discounted weights."""
        excess = np.maximum(np.abs(chunk.y - self.pilot(chunk.X)) / self.distance, 1)
        return replace(chunk, weights=chunk.sqrt_weights() ** 2 / excess)


def typical_error(y: Array, errors: Array) -> float:
    """The median absolute error. If most targets have one value, such as 0, only the others count."""
    differs = y != np.median(y)
    if 0 < differs.mean() < 1 / 2:
        errors = errors[differs]
    return float(np.median(np.abs(errors)))
