"""The rows on which the automatic choices are made.

`table` joins a `subsample` with its `groups` and its `validation` split. `weights` says how much each row
tells.
"""
