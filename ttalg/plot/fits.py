"""Pictures of how a fit went: its errors, its ranks, and the effect of alpha."""

import copy
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ttalg.plot.axes import new_axes
from ttalg.regression.loop import Sweep

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def convergence(fits: Any, ax: "Axes | None" = None) -> "Axes":
    """Plot the errors after each sweep against the time: training solid, validation dashed.

    `fits` is a fitted `TTRegressor`, or a dict from labels to several. It draws on `ax`, or on a new figure,
    and returns the axes.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(-1, 1, (300, 3))
    >>> reg = ttalg.TTRegressor(ttalg.features.Legendre(4), rank=3, alpha=1e-6).fit(X, np.sin(X.sum(axis=1)))
    >>> ax = ttalg.plot.convergence(reg)
    """
    ax = ax or new_axes()
    for label, reg in (fits if isinstance(fits, Mapping) else {"training": fits}).items():
        seconds, training, validation = np.array(
            [(sweep.seconds, sweep.train_error, sweep.validation_error) for sweep in _history(reg)], float
        ).T
        (line,) = ax.plot(seconds, training, ".-", label=label)
        if np.isfinite(validation).any():
            name = f"{label}, validation" if isinstance(fits, Mapping) else "validation"
            ax.plot(seconds, validation, "--", color=line.get_color(), label=name)
    ax.set(xlabel="seconds", ylabel="RMSE", yscale="log")
    ax.legend(frameon=False, fontsize="small")
    return ax


def ranks_by_sweep(reg: Any, ax: "Axes | None" = None) -> "Axes":
    """Show the rank of each bond after each sweep of a fitted `TTRegressor`, as a shaded table.

    It draws on `ax`, or on a new figure, and returns the axes.
    """
    ranks = np.array([sweep.ranks for sweep in _history(reg)]).T
    if not ranks.size:
        raise ValueError("A model of one column has no bonds, so it has no ranks to plot.")
    ax = ax or new_axes()
    bonds, sweeps = ranks.shape
    extent = 0.5, sweeps + 0.5, bonds - 0.5, -0.5
    image = ax.imshow(ranks, "Blues", vmin=0, vmax=1.6 * ranks.max(), aspect="auto", extent=extent)
    if bonds <= 16 and sweeps <= 30:
        for (bond, sweep), rank in np.ndenumerate(ranks):
            ax.text(sweep + 1, bond, str(rank), ha="center", va="center")
    else:
        ax.figure.colorbar(image, ax=ax, label="rank").ax.set_ylim(1, max(ranks.max(), 2))
    ax.set(xlabel="sweep", ylabel="bond")
    ax.locator_params(integer=True, min_n_ticks=1)
    return ax


def error_by_alpha(
    reg: Any,
    X: ArrayLike,
    y: ArrayLike,
    X_val: ArrayLike,
    y_val: ArrayLike,
    alphas: ArrayLike | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Refit copies of a fitted `TTRegressor` at fixed alphas, plot their errors, and mark the fit itself.

    `alphas` are by default 13 values within a factor of 1,000 of the fit's own. It draws on `ax`, or on a new
    figure, and returns the axes.
    """

    def error(fit: Any, table: ArrayLike, target: ArrayLike) -> float:
        return float(np.sqrt(np.mean((fit.predict(table) - np.asarray(target)) ** 2)))

    own = _history(reg)[-1].alpha
    grid = (own or 1.0) * np.logspace(-3, 3, 13) if alphas is None else np.sort(np.asarray(alphas, float))
    fits = [copy.copy(reg).set_params(alpha=alpha).fit(X, y) for alpha in grid]
    ax = ax or new_axes()
    ax.plot(grid, [error(fit, X, y) for fit in fits], ".-", label="training")
    ax.plot(grid, [error(fit, X_val, y_val) for fit in fits], ".-", label="validation")
    ax.plot(own, error(reg, X_val, y_val), "k*", markersize=11, label="this fit")
    ax.set(xlabel="alpha", ylabel="RMSE", xscale="log", yscale="log")
    ax.legend(frameon=False)
    return ax


def _history(reg: Any) -> list[Sweep]:
    histories = reg.history_ if isinstance(reg.history_[0], list) else [reg.history_]
    if len(histories) > 1:
        raise ValueError(f"The fit has {len(histories)} targets. Fit one of them alone to plot its history.")
    return list(histories[0])
