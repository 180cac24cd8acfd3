"""Feature maps from data: the eigenfunctions of the product kernel that explains the target best."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, stats

from ttalg._threads import serial_blas
from ttalg._types import Array
from ttalg.features.base import FeatureMap
from ttalg.features.bases import Polynomial
from ttalg.features.evidence import Batch, map_each
from ttalg.features.kernels import ColumnKernel, CurveKernel, LevelKernel

C = dict(
    P=50000,
    pw=0.25,
    W=3e8,
    one=1400,
    glob=1000,
    nb=12,
    bs=250,
    fine=96,
    it2=15,
    eps=0.1,
    per=16,
    extra=100,
    local=True,
    it=25,
    cap=160,
)

# A column's settings: linear, smooth and rough weights, the two length scales, and the warp.
_CENTRE = np.array([-1.0, 0.0, -2.5, 1.0, -0.5, 1.0])
_SPREAD = np.array([1.0, 1.0, 1.5, 1.0, 1.0, 1.5])
_RELEVANCE = np.array([1.0, 1.0, 1.0, 0.0, 0.0, 0.0])
_SHARED_SPREAD = 2.0
_LEAST_ALPHA = 1e-8

# Where to start, as log alpha and shifts of all columns' settings. Clean data has several likely optima.
_PLAIN = (-3.0, [0, 0, 0, 0, 0, 0])
_DETAILED = (-6.0, [0, 1, -1.5, -0.5, 0, 0])
_NEARLY_LINEAR = (-7.0, [-2, -6, -10.5, 1, 0, -3])


class Learned(NamedTuple):
    """What `learn_features` found.

    Attributes
    ----------
    features : list of FeatureMap
    alpha : float
        The ridge weight that goes with them: the ratio of noise to signal.
    saw_all_rows : bool
        Whether alpha comes from all rows at once, and so needs no check on more of them.
    """

    features: list[FeatureMap]
    alpha: float
    saw_all_rows: bool


def learn_features(
    X: Array, y: Array, weights: Array | None, categorical: Sequence[bool], rng: np.random.Generator
) -> Learned:
    """Learn one map for each column of an (M, N) float table, in which NaN marks a missing value."""
    features: list[FeatureMap] = [Polynomial(1, domain=(0.0, 1.0))] * X.shape[1]
    weights = np.ones(len(y)) if weights is None else weights
    varying = [n for n, x in enumerate(X.T) if len(np.unique(x)) > 1]
    if not varying or y.min() == y.max():
        return Learned(features, 1e-6 * float(weights.mean()), True)
    order = rng.permutation(len(y))
    study = _Study(
        X[np.ix_(order, varying)],
        _standardised(y[order], weights[order]),
        np.sqrt(weights[order] / weights.mean()),
        [categorical[n] for n in varying],
    )
    with serial_blas():
        learned = study.learn()
    for column, feature in zip(varying, learned.features):
        features[column] = feature
    return Learned(features, learned.alpha * float(weights.mean()), learned.saw_all_rows)


class _Prior:
    """A hierarchical normal prior on all settings, over a vector in which it is easy to optimise.

    The vector holds log alpha, a row that all columns share, and a row for each. A row has an entry for each
    setting, and one for relevance, which moves the three weights together. Columns thus borrow strength from
    each other, and a wide table starts out close to an additive model.
    """

    def __init__(self, n_columns: int) -> None:
        self._centre = _CENTRE - _RELEVANCE * math.log(max(n_columns / 3, 1))
        self._mixing = np.vstack([np.eye(len(_CENTRE)), _RELEVANCE])
        self._steps = np.tile(np.append(_SPREAD, 1.0), (n_columns + 1, 1))
        self._steps[0] = 1.5 / math.sqrt(n_columns)  # The shared row acts through every column.
        precision = np.ones_like(self._steps)
        precision[0] = (self._steps[0] / _SHARED_SPREAD) ** 2
        self.precision = np.append(0.06**2, precision)

    def vector(self, log_alpha: float, shared: Sequence[float], relevance: Array) -> Array:
        rows = np.zeros_like(self._steps)
        rows[0, :-1], rows[1:, -1] = shared, relevance
        return np.append((log_alpha + 2) / 0.3, rows / self._steps)

    def settings(self, vector: Array) -> tuple[float, Array]:
        """Alpha, and a row of settings for each column."""
        rows = (vector[1:].reshape(self._steps.shape) * self._steps) @ self._mixing
        alpha = _LEAST_ALPHA + math.exp(min(0.3 * vector[0] - 2, 30))
        return alpha, (self._centre + rows[0] + rows[1:]).clip(-30, 12)

    def pull_back(self, by_log_alpha: float, by_settings: Array) -> Array:
        rows = np.vstack([by_settings.sum(axis=0), by_settings]) @ self._mixing.T
        return np.append(0.3 * by_log_alpha, rows * self._steps)


@dataclass
class _Study:
    """Shuffled rows with a standardised target, and the steps from them to feature maps."""

    X: Array
    y: Array
    root: Array
    categorical: list[bool]

    def __post_init__(self) -> None:
        self.prior = _Prior(self.X.shape[1])
        self.target, self.trust = self.y, 1.0

    def learn(self) -> Learned:
        n_rows, n_columns = self.X.shape
        narrowness = min(1, math.sqrt(12 / n_columns))
        whole = n_rows <= max(C["one"] * narrowness, 1000 * min(1, math.sqrt(100 / n_columns)))
        rows = np.arange(
            n_rows if whole else min(n_rows, max(300, int(C["glob"] * min(1, math.sqrt(100 / n_columns)))))
        )
        kernels = self._kernels(32 if n_columns < 30 else 16)
        relevance = _screen(self.X, self.y)

        pilot = self._batch(kernels, rows[:500], self.y)
        vector = self._climb(kernels, [pilot], self.prior.vector(*_PLAIN, relevance), 3).x
        _, errors, studentised = pilot.leave_one_out(self._tables(kernels, vector), np.logspace(-4, 1, 11))
        unexplained = float(np.mean(errors**2))
        self._allow_for_noise(min(1, 4 * unexplained), studentised)

        batch = self._batch(kernels, rows, self.target)
        if unexplained < 0.15:
            starts = (self.prior.vector(*start, relevance) for start in (_DETAILED, _NEARLY_LINEAR))
            vector = min(
                (self._climb(kernels, [batch], start, 8) for start in starts), key=lambda end: end.fun
            ).x
        vector = self._climb(kernels, [batch], vector, C["it"]).x
        if whole:
            alphas = self.prior.settings(vector)[0] * np.logspace(0, 2, 9)
            alpha = batch._replace(y=self.y).leave_one_out(self._tables(kernels, vector), alphas)[0]
        else:
            if C["it2"]:
                groups = self._neighbourhoods(kernels, vector, C["nb"], C["bs"])
                kernels = self._kernels(max(16, int(C["fine"] * narrowness**2)))
                batches = [
                    self._batch(kernels, group, self.target) for group in (rows[: C.get("g2", 600)], *groups)
                ]
                vector = self._climb(kernels, batches, vector, C["it2"]).x
            alpha = self.prior.settings(vector)[0]
        self.vector = vector
        C["last"] = self.prior.settings(vector), unexplained, self.trust
        return Learned(*self._features(vector, alpha), whole)

    def _allow_for_noise(self, noisiness: float, errors: Array) -> None:
        """Keep a noisy, heavy-tailed target from bending the kernel around its few largest values.

        The settings are then learned on a target with shorter tails, and the likelihood counts for less: what
        errors of kurtosis k tell about a variance is 2 / (k - 1) of what normal errors would.
        """
        centred = self.y - np.median(self.y)
        softened = _standardised(np.arcsinh(centred / np.abs(centred).mean()), self.root**2)
        self.target = noisiness * softened + (1 - noisiness) * self.y
        kurtosis = np.mean(errors**4) / np.mean(errors**2) ** 2
        self.trust = (2 / max(kurtosis - 1, 2)) ** noisiness * (1 - 0.3 * noisiness)

    def _climb(
        self, kernels: Sequence[ColumnKernel], batches: Sequence[Batch], start: Array, steps: int
    ) -> Any:
        """Raise the posterior for about `steps` evaluations, or until it has all but stopped rising."""

        def objective(vector: Array) -> tuple[float, Array]:
            alpha, settings = self.prior.settings(vector)
            tables, pull_backs = zip(*(kernel.table(row) for kernel, row in zip(kernels, settings)))
            values, by_tables, by_alpha = zip(*map_each(lambda batch: batch.evidence(tables, alpha), batches))
            by_settings = np.array([back(sum(shares)) for back, shares in zip(pull_backs, zip(*by_tables))])
            gradient = self.prior.pull_back(sum(by_alpha) * (alpha - _LEAST_ALPHA), by_settings)
            pull = self.prior.precision * vector
            return self.trust * sum(values) + pull @ vector / 2, self.trust * gradient + pull

        trail: list[float] = []

        def stop_when_flat(intermediate_result: Any) -> None:
            trail.append(intermediate_result.fun)
            if len(trail) > 4 and trail[-4] - trail[-1] < 0.3:
                raise StopIteration

        options = {"maxfun": steps, "maxcor": 30}
        return optimize.minimize(
            objective, start, jac=True, method="L-BFGS-B", callback=stop_when_flat, options=options
        )

    def _neighbourhoods(
        self, kernels: Sequence[ColumnKernel], vector: Array, count: int, size: int
    ) -> list[Array]:
        """Disjoint groups of rows that the kernel finds alike. They show the detail that a thin sample misses."""
        bases = [kernel.basis(x) for kernel, x in zip(kernels, self.X.T)]
        tables = self._tables(kernels, vector)
        free, groups = np.arange(len(self.y)), []
        while len(groups) < count and len(free) >= size:
            likeness = math.prod(basis @ (basis[free[:1]] @ table)[0] for basis, table in zip(bases, tables))
            nearest = (
                np.argsort(-likeness[free].round(10), kind="stable")[:size] if C["local"] else np.arange(size)
            )
            groups.append(free[nearest])
            free = np.delete(free, nearest)
        return groups

    def _features(self, vector: Array, alpha: float) -> tuple[list[FeatureMap], float]:
        """The eigenfunctions that the rows can tell from noise, and alpha with the others counted as noise."""
        n_rows, n_columns = self.X.shape
        kernels = self._kernels(64 if n_rows < 1500 or n_columns > 30 else 256, between=True)
        spectra = [kernel.eigenfunctions(row) for kernel, row in zip(kernels, self.prior.settings(vector)[1])]
        ranked = np.sort(np.concatenate([values[: C["cap"]] for values, _ in spectra]))[::-1]
        budget = min(
            C["per"] * min(n_columns, 12) + 2 * n_columns + int(C["extra"] * min(1, n_rows / 5000)),
            len(ranked) - 1,
        )
        least = max(C["eps"] * alpha / n_rows, ranked[budget], 1e-14)
        features = []
        for kernel, (values, functions) in zip(kernels, spectra):
            size = min(max(np.count_nonzero(values > least), 1), C["cap"])
            features.append(kernel.feature_map(functions[:, :size]))
            alpha += values[size:].clip(0).sum() * C.get("nug", 0)
        return features, alpha

    def _kernels(self, size: int, between: bool = False) -> list[ColumnKernel]:
        return [
            LevelKernel(x) if is_category else CurveKernel(x, size, between)
            for x, is_category in zip(self.X.T, self.categorical)
        ]

    def _tables(self, kernels: Sequence[ColumnKernel], vector: Array) -> list[Array]:
        return [kernel.table(row)[0] for kernel, row in zip(kernels, self.prior.settings(vector)[1])]

    def _batch(self, kernels: Sequence[ColumnKernel], rows: Array, y: Array) -> Batch:
        bases = [kernel.basis(x).toarray() for kernel, x in zip(kernels, self.X[rows].T)]
        return Batch(bases, y[rows], self.root[rows])


def _standardised(y: Array, weights: Array) -> Array:
    centred = y / np.abs(y).max()
    centred = centred - np.average(centred, weights=weights)
    return np.asarray(centred / np.sqrt(np.average(centred**2, weights=weights)))


def _screen(X: Array, y: Array) -> Array:
    """A head start in log relevance for the columns that clearly act on y, alone or in a pair.

    Among hundreds of columns, the likelihood's slope would not lead to a pair that has no effects of its own.
    """
    X, y = X[:5000], y[:5000]
    ranks = stats.rankdata(X, axis=0, nan_policy="omit")
    scores = np.nan_to_num(ranks / (np.sum(~np.isnan(X), axis=0) + 1) - 0.5)
    scores = np.column_stack([np.ones(len(y)), scores])
    target = (stats.rankdata(y) / (len(y) + 1) - 0.5)[:, None]
    statistic = ((scores * target).T @ scores) ** 2 / (((scores * target) ** 2).T @ scores**2 + 1e-300)
    clear = statistic[1:].max(axis=1) > 4 * math.log(len(statistic)) + 4
    return np.asarray(clear * math.log(max(X.shape[1] / max(clear.sum(), 3), 1)))
