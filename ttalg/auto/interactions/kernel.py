"""From the table to the learned kernel, and from the kernel to each target's objective."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from ttalg._util.types import Array
from ttalg.auto.interactions.levels import Levels
from ttalg.auto.maps import CONSTANT
from ttalg.auto.rows.groups import intraclass_correlation
from ttalg.auto.rows.table import Table
from ttalg.auto.rows.weights import RowNoise, alpha_per_noise
from ttalg.data.groups import renumbered
from ttalg.features import FeatureMap
from ttalg.gp.domains import Categories, Numbers
from ttalg.gp.eigenbasis import NEGLIGIBLE_SIGNAL, eigenbases, idle_columns, spectrum
from ttalg.gp.hyperprior import MIN_NOISE
from ttalg.gp.kernels import CategoricalKernel
from ttalg.gp.learning import learn_hyperparameters
from ttalg.gp.subsamples import Observations
from ttalg.losses import Loss
from ttalg.regression.objective import Objective
from ttalg.regression.penalties import Ridge

Size = TypeVar("Size", float, Array)


class LearnedKernel(NamedTuple):
    """What all targets share.

    Attributes
    ----------
    features : list of FeatureMap
    high_cardinality : dict
        The `Levels` of the columns whose feature maps have yet to be fitted.
    alpha : float
        For the squared error, with the weights that `row_noise` gives.
    row_noise : RowNoise
    precisions : array
        Of the table's rows, with a mean of 1.
    n_rows : int
        The rows that the marginal likelihood has read.
    """

    features: list[FeatureMap]
    high_cardinality: dict[int, Levels]
    alpha: float
    row_noise: RowNoise
    precisions: Array
    n_rows: int

    def objective(self, given: Objective, alpha_factor: float) -> Objective:
        """The Gaussian process's objective, from the user's objective on these features.

        It has the ridge penalty, the learned alpha times `alpha_factor`, and less weight on noisy rows.
        """
        alpha = given.scaling.standard_alpha(self.alpha * alpha_factor)
        objective = replace(given, penalty=Ridge(), alpha=max(alpha, min_alpha(given)), alpha_is_free=False)
        if self.row_noise.has_groups or self.row_noise.missing.any():
            objective = objective.with_rows(given.dataset.rows.map(self.row_noise.discount))
        return objective


def min_alpha(objective: Objective) -> float:
    """The alpha in standard units below which rounding errors spoil the normal equations."""
    return NEGLIGIBLE_SIGNAL * MIN_NOISE * objective.total_weight


def learn_kernel(
    table: Table,
    targets: Sequence[Array],
    loss: Loss,
    precisions: Array,
    has_intercept: bool,
    rng: np.random.Generator,
    on_step: Callable[[], object],
) -> LearnedKernel:
    """Maximize the marginal likelihood of the `targets`, which have a value for each of the table's rows."""
    rows = table.distinct_rows
    precisions = precisions / precisions[rows].mean()
    per_noise = alpha_per_noise(table.rows.sqrt_weights()[rows] ** 2, precisions[rows])
    features: list[FeatureMap] = [CONSTANT] * len(table.domains)
    domains = {n: domain for n, domain in enumerate(table.domains) if domain is not None}
    varying = [y[rows] for y in targets if y[rows].min() < y[rows].max()]
    if not domains or not varying:
        no_noise = RowNoise(1.0, 0.0, np.zeros(len(features)))
        return LearnedKernel(features, {}, MIN_NOISE * per_noise, no_noise, precisions, n_rows=0)

    # The kernel of a category that identifies the groups learns what each of them shares. What a single
    # group shares is the intercept.
    is_identified = table.identifier is not None and not table.numeric_identifiers
    is_single = table.subsample.has_given_groups and not table.groups.any()
    groups = np.arange(len(rows)) if is_identified or is_single else renumbered(table.groups[rows])
    X = table.rows.X[rows][:, list(domains)]
    observations = Observations(
        X, np.column_stack(varying), precisions[rows], groups, list(domains.values()), has_intercept
    )
    values, n_rows, uncertainty, inflation = learn_hyperparameters(observations, loss, rng, on_step)
    kernels = dict(zip(domains, values.kernels))

    rows_per_group = len(rows) / (groups.max() + 1)
    group_noise = values.group_noise
    has_group_effects = group_noise * rows_per_group > NEGLIGIBLE_SIGNAL * values.noise
    identifiers = table.numeric_identifiers if has_group_effects else {}
    if identifiers:
        group_noise = 0.0  # The identifier's kernel takes it over.

    numeric = {n: domain for n, domain in domains.items() if isinstance(domain, Numbers)}
    spectra = {n: spectrum(domain, kernels[n]) for n, domain in numeric.items()}
    fractions = {n: CategoricalKernel.fraction(kernels[n]) for n in domains if n not in numeric}
    variances = fractions | {n: each.variance for n, each in spectra.items() if n not in identifiers}
    # The rows that the marginal likelihood has not read lower the uncertainty further.
    idle = idle_columns(variances, uncertainty * min(n_rows / table.datasets[0].n_rows, 1))
    own_noise = values.noise + sum(variances[n] for n in idle)  # What they seemed to explain is noise.
    spectra = {n: each for n, each in spectra.items() if n not in idle}

    confounding = _confounding(table, [n for n in domains if n not in idle])
    shared_noise = group_noise * _sharing_rows(rows_per_group, confounding)
    curves = eigenbases(numeric, spectra, kernels, own_noise + shared_noise, len(rows))
    levels = {n: Levels(codes, values.group_noise, curves[n]) for n, codes in identifiers.items()}
    for n, domain in domains.items():
        if n in idle:
            continue
        if isinstance(domain, Categories):
            levels[n] = Levels(domain.codes, fractions[n])
        features[n] = levels[n].initial_map(rng) if n in levels else curves[n]
    high_cardinality = {n: each for n, each in levels.items() if each.has_high_cardinality}

    noise = own_noise + group_noise
    missing_noise = np.zeros(len(features))
    missing_noise[np.array(list(domains))[observations.has_missing]] = values.missing_noise
    row_noise = _row_noise(table, group_noise / noise, missing_noise, confounding)
    return LearnedKernel(
        features, high_cardinality, inflation * noise * per_noise, row_noise, precisions, n_rows
    )


def _confounding(table: Table, columns: Sequence[int]) -> float:
    """The highest intraclass correlation of these columns: how far group noise can pass for an effect."""
    if not (table.subsample.has_given_groups and table.has_groups and columns):
        return 1.0  # The rows of a detected group tie in their columns.
    return max(
        intraclass_correlation(table.rows.X[:, n], table.groups, isinstance(table.domains[n], Categories))
        for n in columns
    )


def _sharing_rows(group_size: Size, confounding: float) -> Size:
    """The rows of a group over which its noise adds up in a column's effect, as in the Moulton factor.

    That is all of them if the column is constant within the group. If the column varies there as much as
    anywhere, the group's noise cancels between its rows.
    """
    sharing_rows: Size = 1 + (group_size - 1) * confounding
    return sharing_rows


def _row_noise(table: Table, correlation: float, missing_noise: Array, confounding: float) -> RowNoise:
    """The relative noise of all rows, if a row shares this fraction of its noise with its group."""
    subsample = table.subsample
    if not table.has_groups:
        return RowNoise(1.0, 0.0, missing_noise)
    if subsample.has_given_groups:
        groups = subsample.table_groups
        assert groups is not None
        group_sizes = np.bincount(groups[subsample.weighted_row_numbers], minlength=groups.max() + 1)[groups]
        return RowNoise(1 - correlation, correlation * _sharing_rows(group_sizes, confounding), missing_noise)

    # All rows of a group get one factor, since the frequencies of its targets are information.
    group_sizes = np.bincount(table.groups[table.distinct_rows])[table.groups]
    n_copies = np.bincount(table.groups)[table.groups] / group_sizes
    own = n_copies * (1 - correlation)
    shared = n_copies * correlation * group_sizes
    if subsample.is_whole:
        return RowNoise(subsample.by_row_number(own), subsample.by_row_number(shared), missing_noise)
    # The groups of the other rows are unknown, so all rows get the mean.
    return RowNoise(float(own.mean()), float(shared.mean()), missing_noise)
