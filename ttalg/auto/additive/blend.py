"""The additive model as a `TTModel`, and its weighted average with another model.

With the feature map ``(1, gₙ)`` for column n, the additive model has the cores ``[[1, gₙ], [0, 1]]``. The
average of two models has the basis functions of both, and block-diagonal cores.
"""

import math
from dataclasses import replace

import numpy as np

from ttalg._util.types import Array
from ttalg.auto.additive.estimation import AdditiveFit
from ttalg.auto.additive.terms import Kind, Terms
from ttalg.auto.maps import CONSTANT, concatenated, constant_like, is_learned, mixed
from ttalg.auto.pruning.knots import coarsenings
from ttalg.features import FeatureMap, LearnedCurve, LearnedLevels
from ttalg.gp.domains import Numbers
from ttalg.gp.eigenbasis import IDLE_FRACTION
from ttalg.model.interfaces import encode
from ttalg.model.summary import count_numbers
from ttalg.model.tt_model import TTModel
from ttalg.train.tensor_train import TensorTrain

ADDITIVE_RANK = 2


def additive_model(terms: Terms, fit: AdditiveFit, X: Array) -> TTModel:
    """The fit as a model of encoded rows, without the columns and knots that do nothing on the rows X."""
    estimation_variance = fit.noise * fit.degrees_of_freedom / len(X)
    tolerance = IDLE_FRACTION * estimation_variance / X.shape[1]
    constant = fit.coefficients[0]
    features: list[FeatureMap] = []
    for column, effect in enumerate(_effects(terms, fit)):
        values = np.zeros(1) if effect is None else encode(effect, X[:, column], fill=0.0)[0]
        constant += values.mean()
        if effect is None or values.var() <= tolerance:
            features.append(CONSTANT)
            continue
        versions = [
            each.feature for each in coarsenings(effect, X[:, column], np.eye(1)) if each.loss <= tolerance
        ]
        effect = min(versions, key=count_numbers)
        features.append(_with_constant(effect, values.mean()))

    means = [np.ones(1) if feature is CONSTANT else np.eye(2)[0] for feature in features]
    cores = []
    for mean in means:
        core = np.eye(ADDITIVE_RANK)[:, None] * mean[:, None]
        core[0, 1:, 1] = 1
        cores.append(core)
    cores[0] = cores[0][:1]
    cores[-1] = cores[-1][..., 1:] * fit.loss.scaling.scale
    loss = fit.loss.loss
    low, high = loss.domain
    intercept = float(fit.loss.scores_of(constant))
    return TTModel(
        TensorTrain(cores),
        tuple(features),
        tuple(means),
        intercept,
        link=loss.link,
        domain=(float(low), float(high)),
    )


class Blend:
    """``(1 - weight) * additive + weight * model`` on the scale of the scores, for models like `template`.

    Those have the template's feature maps and intercept, and the blend has that intercept too.
    """

    def __init__(self, additive: TTModel, weight: float, template: TTModel) -> None:
        self._weight = weight
        self._features = []
        self._means = []
        self._positions = []  # Of the additive model's functions among those of each joined feature map.
        for own, other, own_mean, other_mean in zip(
            template.features, additive.features, template.means, additive.means
        ):
            if not is_learned(own):
                self._features.append(other)
                self._means.append(other_mean)
                self._positions.append(0)
            else:
                self._features.append(concatenated([own, other], [own_mean, other_mean]))
                self._means.append(np.concatenate([own_mean, other_mean]))
                self._positions.append(len(own_mean))

        cores = [core.copy() for core in additive.weights.cores]
        cores[-1][0, 0, 0] += additive.intercept - template.intercept
        cores[-1] *= 1 - weight
        self._additive_weights = self._embedded(cores, self._positions)

    def __call__(self, model: TTModel) -> TTModel:
        if self._weight == 0:
            weights = self._additive_weights
        else:
            cores = list((self._weight * model.weights).cores)
            weights = self._embedded(cores, [0] * len(cores)) + self._additive_weights
        return replace(model, weights=weights, features=tuple(self._features), means=tuple(self._means))

    def _embedded(self, cores: list[Array], positions: list[int]) -> TensorTrain:
        """The train with its modes placed at these positions in the joined feature maps."""
        padded = []
        for core, position, mean in zip(cores, positions, self._means):
            padded.append(np.pad(core, [(0, 0), (position, len(mean) - position - core.shape[1]), (0, 0)]))
        return TensorTrain(padded)


def without_additive_part(model: TTModel) -> TTModel:
    """The first summand of a model that `Blend` has made, times its weight. Any other model is unchanged."""
    cores = list(model.weights.cores)
    if min(model.weights.ranks, default=0) <= ADDITIVE_RANK or not all(
        is_learned(feature) or feature == CONSTANT for feature in model.features
    ):
        return model
    own = slice(-ADDITIVE_RANK)
    added = slice(-ADDITIVE_RANK, None)
    is_block_diagonal = not any(
        core[own, :, added].any() or core[added, :, own].any() for core in cores[1:-1]
    )
    # A fitted core has no exact zeros.
    is_additive = np.count_nonzero(cores[0][0, :, added]) <= ADDITIVE_RANK
    if not (is_block_diagonal and is_additive):
        return model

    cores[:-1] = [core[..., own] for core in cores[:-1]]
    cores[1:] = [core[own] for core in cores[1:]]
    sizes = [1 + int(np.flatnonzero(core.any(axis=(0, 2))).max(initial=0)) for core in cores]
    features = [
        mixed(feature, np.eye(len(mean), size)) if is_learned(feature) else feature
        for feature, mean, size in zip(model.features, model.means, sizes)
    ]
    means = [mean[:size] for mean, size in zip(model.means, sizes)]
    weights = TensorTrain([core[:, :size] for core, size in zip(cores, sizes)])
    return replace(model, weights=weights, features=tuple(features), means=tuple(means))


def _effects(terms: Terms, fit: AdditiveFit) -> list[LearnedCurve | LearnedLevels | None]:
    """Each column's fitted function, as a feature map of size 1."""
    functions: dict[int, dict[int, Array]] = {}
    levels = {}
    for term, coefficients in zip(terms.terms, np.split(fit.coefficients, terms.starts[:-1])[1:]):
        if term.functions is not None:
            by_kind = functions.setdefault(term.column, {})
            by_kind[term.kind] = by_kind.get(term.kind, 0) + term.functions @ coefficients
        elif term.codes is not None:
            levels[term.column] = LearnedLevels(term.codes, coefficients[:, None])

    effects: list[LearnedCurve | LearnedLevels | None] = []
    for column, domain in enumerate(terms.domains):
        if not isinstance(domain, Numbers):
            effects.append(levels.get(column))
            continue
        by_kind = functions[column]
        # The rows cannot rule out a bend that is as large as the standard error of one coefficient.
        bend_variance = np.mean(by_kind.get(Kind.CURVE, 0.0) ** 2) + fit.noise / len(
            domain.distribution.observed
        )
        straightness = math.sqrt(np.mean(by_kind[Kind.LINEAR] ** 2) / bend_variance)
        curve = domain.feature_map(np.sum(list(by_kind.values()), axis=0)[:, None], straightness)
        effects.append(replace(curve, levels=levels.get(column)))
    return effects


def _with_constant(effect: LearnedCurve | LearnedLevels, mean: float) -> FeatureMap:
    """The feature map ``(1, effect - mean)``."""
    joined = concatenated([constant_like(effect), effect], [np.ones(1), np.array([mean])])
    return mixed(joined, np.array([[1, -mean], [0, 1]]))
