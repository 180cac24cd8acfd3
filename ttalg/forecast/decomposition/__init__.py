"""One robust regression of a series on its level, its seasons, its calendar dates and its inputs.

The model, for y or for log y, is::

    y[t] = level[t] + sum of seasons[t] + dates[t] + inputs[t] . slopes + noise[t]

- `components` holds the fitted terms, as `Decomposition`.
- `design` makes the regressors: Fourier terms, lagged inputs, and indicators of the dates of `calendar`.
- `noise` models the level as a random walk, and the noise as AR(1).
- `regression` is generalized least squares, with prior variances by empirical Bayes.
- `robust` adds the outliers and the level shifts, which compete with each other and with the regressors.
- `breaks` decides what those mean for a forecast.
- `closures` finds the times at which the series is always zero, which log y must leave out.
- `periods` proposes periods that no index suggests.
- `selection` chooses the periods, the dates, and between y and log y.
"""
