"""
Predict the NASDAQ, or fail to
==============================

A plot of predicted against actual prices always looks good, because tomorrow's price is close to today's. A
forecast must therefore be compared with the naive forecast, "no change". Here each year from 1999 to 2018 is
a separate experiment: a model of four lags is trained on 200 days and tested on the rest of the year, 1 and
20 trading days ahead.

The paper's method is monomials at a fixed rank with the GSVD solver. Its settings here are ours, not the
paper's. That method and the network predict the price level, while the defaults choose between levels and
changes. They warn of the few days that they treat as outliers. The closing prices come with the `arch`
package.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from arch.data import nasdaq
from scipy import stats
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ttalg

warnings.simplefilter("ignore", ConvergenceWarning)

HORIZONS = (1, 20)
N_TRAIN = 200
closes = nasdaq.load()["Close"]
years = [year for _, year in closes.groupby(closes.index.year)]

# The domain contains every closing price, so that the monomials extrapolate beyond the training range.
monomials = ttalg.features.Polynomial(3, domain=(0, 10_000))
paper_model = ttalg.TTRegressor(monomials, rank=2, solver="gsvd", max_sweeps=8, random_state=0)
network = TransformedTargetRegressor(
    make_pipeline(StandardScaler(), MLPRegressor(random_state=0)), transformer=StandardScaler()
)
METHODS = {
    "defaults": {},
    "paper's method": {"regressor": paper_model, "changes": False},
    "network": {"regressor": network, "changes": False},
}


def predict_year(year, horizon):
    """Return the predictions for the test days of one year, with a column for each method."""
    columns = {"no change": year.shift(horizon)}
    for name, options in METHODS.items():
        forecaster = ttalg.TTForecaster(lags=4, horizon=horizon, **options).fit(year.iloc[:N_TRAIN])
        columns[name] = forecaster.predict(year)
    return pd.DataFrame(columns).iloc[N_TRAIN:]


def relative_rmse(predicted):
    """Return the RMSE of each method in each year, divided by that of the naive forecast."""
    squared_errors = predicted.sub(closes[predicted.index], axis=0) ** 2
    rmse = np.sqrt(squared_errors.groupby(predicted.index.year).mean())
    return rmse[list(METHODS)].div(rmse["no change"], axis=0)


predictions = {}
ratios = {}
for horizon in HORIZONS:
    predictions[horizon] = pd.concat(predict_year(year, horizon) for year in years)
    ratios[horizon] = relative_rmse(predictions[horizon])

# %%
# The autumn of 2008 is a hard test for a model of the price level, since the market leaves the training
# range. Each dot on the right is the test RMSE of one year, divided by that of "no change".

figure, axes = plt.subplots(2, 2, figsize=(9, 6.5), width_ratios=(3, 2), layout="constrained")
year_offsets = np.linspace(-0.25, 0.25, len(years))
for horizon, (left, right) in zip(HORIZONS, axes):
    autumn = predictions[horizon].loc["2008"]
    left.plot(closes[autumn.index], "k", label="close")
    for name in METHODS:
        left.plot(autumn[name], label=name)
    left.set(title=f"Horizon {horizon}", ylabel="NASDAQ Composite")
    left.set_xticks(autumn.index[::16], autumn.index[::16].strftime("%d %b %Y"))

    for position, name in enumerate(METHODS):
        right.semilogy(position + year_offsets, ratios[horizon][name], ".")
    right.axhline(1, color="grey", linewidth=1, zorder=0)
    right.set_xticks(range(len(METHODS)), METHODS)
    right.set_yticks([0.5, 1, 2, 4, 8], [0.5, 1, 2, 4, 8])
    right.minorticks_off()
    right.set(ylabel='RMSE over "no change"')
figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
plt.show()

# %%
# Does any method beat "no change"?
# ---------------------------------
#
# A method beats "no change" if its ratios are significantly below 1, by a one-sided t-test of their
# logarithms at the 5% level.

winners = []
for horizon in HORIZONS:
    for name, ratio in ratios[horizon].items():
        print(f"horizon {horizon:2}, {name:14}: mean ratio {ratio.mean():.3f}, worst {ratio.max():.3f}")
        log_ratio = np.log(ratio)
        critical_value = stats.t.ppf(0.05, df=len(log_ratio) - 1)
        if log_ratio.mean() < critical_value * log_ratio.sem():
            winners.append(f"{name} at horizon {horizon}")

if winners:
    print(f'\nBetter than "no change": {", ".join(winners)}.')
else:
    print('\nNothing beats "no change".')
