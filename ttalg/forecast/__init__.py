"""Forecasts of a series from its past and from exogenous inputs.

1. `decomposition` regresses the series on its level, seasons, dates and inputs, and finds its outliers and
   level shifts.
2. The candidates, `smoothers` and `lag_model`, forecast the remainder. `record` takes the effects out for
   them, and puts them back into their forecasts. Intermittent `demand` has a model of its own.
3. `backtest` scores the `candidates` on rolling origins, and gives each a weight at each horizon.
4. `blend` is the weighted mean, and `intervals` turns its backtest errors into quantiles.
"""
