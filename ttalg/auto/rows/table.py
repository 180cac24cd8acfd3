"""`Table`: what the stages of a default fit know about the rows, for all targets alike."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ttalg._util.types import Array
from ttalg.auto.rows.groups import find_copies, identifies_groups
from ttalg.auto.rows.subsample import Subsample
from ttalg.auto.rows.validation import Split
from ttalg.auto.rows.weights import frequency_settings, merged
from ttalg.data.rows.base import Rows
from ttalg.data.rows.chunk import Chunk
from ttalg.data.schema import Schema
from ttalg.gp.domains import Categories, Domain, Numbers, is_constant, numeric_domain
from ttalg.losses import Loss
from ttalg.regression.dataset import Dataset

_MAX_KERNEL_TARGETS = 64  # More targets than this add nothing to the estimate of a shared kernel.


def representatives(targets: Sequence[int]) -> Sequence[int]:
    """As many of the `targets` as a kernel is learned from, evenly spread."""
    return targets[:: math.ceil(len(targets) / _MAX_KERNEL_TARGETS)]


class Table:
    """The subsample of a table, with its groups, the domains of its columns and its validation split.

    Parameters
    ----------
    datasets : sequence of Dataset
        One for each target. They share their rows and weights, and may be created on access.
    schema : Schema
    loss : Loss
    split_seed : float or None
        As for `validation_mask`.

    Attributes
    ----------
    subsample : Subsample
    rows : Chunk
        The rows that the choices read, with the first target.
    groups : integer array
        The group of each of those rows.
    split : Split
    """

    def __init__(
        self, datasets: Sequence[Dataset], schema: Schema, loss: Loss, split_seed: float | None
    ) -> None:
        first = datasets[0]
        self.datasets = datasets
        self.schema = schema
        self.subsample = Subsample(first, schema)

        self._settings = None
        if loss.link == "logit" and not self.subsample.has_given_groups:
            self._settings = frequency_settings(self.subsample.rows)
        self.rows = self.draw(first.rows)
        self.groups = self.subsample.groups if self._settings is None else np.arange(len(self.rows))

        # If a column identifies detected groups, the model learns their effects, and new rows belong to them.
        has_known_groups = self.identifier is not None and not self.subsample.has_given_groups
        split_groups = np.arange(len(self.rows)) if has_known_groups else self.groups
        self.split = Split.of(split_groups, first.validation is not None, split_seed)

    def draw(self, rows: Rows[Chunk]) -> Chunk:
        """The rows that the choices read, from the table's `rows` with any target and weights."""
        drawn = self.subsample.draw(rows)
        return drawn if self._settings is None else merged(drawn, self._settings)

    def target(self, index: int) -> Array:
        """One target at the `rows`."""
        return self.draw(self.datasets[index].rows).y

    @property
    def has_groups(self) -> bool:
        return bool(self.groups.max() + 1 < len(self.groups))

    @cached_property
    def copies(self) -> Array:
        """A number for each row, which rows share if they only repeat one observation of a detected group."""
        if self.subsample.has_given_groups or not self.has_groups:
            return np.arange(len(self.rows))
        targets = [self.target(index) for index in representatives(range(len(self.datasets)))]
        return find_copies(self.groups, np.column_stack(targets))

    @cached_property
    def distinct_rows(self) -> Array:
        """The first row of each set of `copies`."""
        return np.unique(self.copies, return_index=True)[1]

    @cached_property
    def domains(self) -> list[Domain | None]:
        """The domain of each column, or None if it is constant."""
        X = self.rows.X[self.distinct_rows]
        domains: list[Domain | None] = []
        for column, (field, values) in enumerate(zip(self.schema.fields, X.T)):
            if is_constant(values):
                domains.append(None)
            elif field.kind == "category":
                domains.append(
                    Categories(np.flatnonzero(self.subsample.category_counts[column]).astype(float))
                )
            else:
                domains.append(numeric_domain(values, X.shape, is_date=field.kind == "date"))
        return domains

    @cached_property
    def identifier(self) -> int | None:
        """A column that identifies the groups, if any. A categorical one comes before a numeric one."""
        rows = self.distinct_rows
        groups = np.unique(self.groups[rows], return_inverse=True)[1]
        columns = [n for n, domain in enumerate(self.domains) if domain is not None]
        columns.sort(key=lambda n: isinstance(self.domains[n], Numbers))
        return next((n for n in columns if identifies_groups(self.rows.X[rows, n], groups)), None)

    @cached_property
    def numeric_identifiers(self) -> dict[int, Array]:
        """For an `identifier` that is numeric, its ascending values."""
        if self.identifier is None or not isinstance(self.domains[self.identifier], Numbers):
            return {}
        values = np.unique(self.rows.X[:, self.identifier])
        return {self.identifier: values[~np.isnan(values)]}
