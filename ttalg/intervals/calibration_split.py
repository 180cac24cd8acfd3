"""A second fit with rows held out. It shows how much more a model errs on new rows than on its own."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ttalg._util.types import Array
from ttalg.data.groups import renumbered
from ttalg.data.rows.chunk import Chunk, sample
from ttalg.data.split import validation_mask
from ttalg.model.tt_model import TTModel
from ttalg.regression.dataset import Dataset

MIN_ROWS = 8
"""With fewer rows there is nothing to hold out, and fewer groups are not held out whole."""

_HELD_OUT_FRACTION = 0.25  # More would make the second fit too unlike the first.
# The second fit reads this many cells, or this many rows if that is more.
_MAX_CELLS = 500_000
MIN_SAMPLE_ROWS = 2000


class CalibrationSplit(NamedTuple):
    """A sample of one target's rows, and what a fit to most of them predicts for the others.

    Attributes
    ----------
    rows : Chunk
        Its weights sum to the number of groups, since a group is one piece of evidence whatever its size.
    is_held_out : (M,) boolean array
    held_out_predictions : array
        The second fit's predictions for those rows.
    unseen_fraction : float
        The fraction of the whole table that the second fit has not seen.
    """

    rows: Chunk
    is_held_out: Array
    held_out_predictions: Array
    unseen_fraction: float

    @classmethod
    def of(
        cls,
        datasets: Sequence[Dataset],
        shuffle: bool,
        find_groups: Callable[[Array], Array],
        fit: Callable[[Sequence[Dataset]], Sequence[TTModel]],
    ) -> list["CalibrationSplit"]:
        """The split of each target. `fit` makes every choice anew, so the held-out rows choose nothing."""
        first = datasets[0]
        n_columns = first.rows.sum(lambda chunk: chunk.X.shape[1], add=max)
        size = max(MIN_SAMPLE_ROWS, _MAX_CELLS // n_columns)
        samples = [sample(dataset.rows, size) for dataset in datasets]
        if first.groups is None:
            groups = find_groups(samples[0].X)
        else:
            groups = renumbered(first.groups[sample(first.rows.map(_with_row_numbers), size).y.astype(int)])
        split_groups = splittable(groups)
        n_groups = split_groups.max() + 1
        is_held_out = validation_mask(split_groups, n_groups, _HELD_OUT_FRACTION, 0.0 if shuffle else None)

        training_groups = None if first.groups is None else renumbered(groups[~is_held_out])
        subsets = [
            Dataset(rows.take(~is_held_out).as_rows(), dataset.validation, training_groups)
            for rows, dataset in zip(samples, datasets)
        ]
        unseen_fraction = 1 - np.count_nonzero(~is_held_out) / first.n_rows
        splits = []
        for rows, model in zip(samples, fit(subsets)):
            weights = rows.sqrt_weights() ** 2
            rows = replace(rows, weights=weights * (n_groups / weights.sum()))
            splits.append(cls(rows, is_held_out, predict(model, rows.X[is_held_out]), unseen_fraction))
        return splits

    def errors(self, predictions: Array) -> Array:
        """The errors of the full model's `predictions`, with those of the held-out rows as on new rows.

        The second fit has seen a fraction q fewer rows, so its errors exceed the model's on new rows, while
        the model's own are smaller. For least squares, the truth lies ``q / (2 - q)`` of the way between
        them.
        """
        errors = self.rows.y - predictions
        optimism = predictions[self.is_held_out] - self.held_out_predictions
        errors[self.is_held_out] += (1 - self.unseen_fraction / (2 - self.unseen_fraction)) * optimism
        return errors

    def quantile_shift(self, model: TTModel, level: float) -> float:
        """How much higher this quantile of the model's errors is on new rows than on its own.

        A fit bends towards its rows, so for new rows its level is closer to the median. Both quantiles are of
        the same rows, so that their sampling error cancels. A shift towards the median is only chance.
        """
        predictions = predict(model, self.rows.X)
        weights = self.rows.sqrt_weights()[self.is_held_out] ** 2

        def quantile(errors: Array) -> float:
            return float(np.quantile(errors[self.is_held_out], level, weights=weights, method="inverted_cdf"))

        shift = quantile(self.errors(predictions)) - quantile(self.rows.y - predictions)
        is_away_from_median = shift * (level - 1 / 2) > 0
        return shift if is_away_from_median else 0.0


def splittable(groups: Array) -> Array:
    """The sets of rows that a split keeps together: the groups, as far as enough remain on both sides.

    Very few groups are split by row, as the settings of an experiment are. So is a group with most of the
    rows, since the side without it would be nearly empty.
    """
    rows = np.arange(len(groups))
    sizes = np.bincount(groups)
    if len(sizes) < MIN_ROWS:
        return rows
    is_in_majority = sizes[groups] > len(groups) / 2
    return renumbered(np.where(is_in_majority, len(sizes) + rows, groups)) if is_in_majority.any() else groups


def predict(model: TTModel, matrix: Array) -> Array:
    """The model's predictions for rows that are already encoded."""
    return replace(model, schema=None)(matrix)


def _with_row_numbers(chunk: Chunk) -> Chunk:
    return replace(chunk, y=chunk.start + np.arange(len(chunk), dtype=float))
