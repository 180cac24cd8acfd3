"""The calibration of prediction intervals.

`calibration_split` measures errors on rows that a second fit has not seen, and `calibration` turns them into
quantiles. `scale_model` lets the width vary with the columns, and `support` with the distance from the data.
"""
