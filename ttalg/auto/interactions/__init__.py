"""The train on the Gaussian process's features, which models interactions of all orders.

`sharing` decides which targets share a `kernel`. `stage` learns it, with `levels` for categories and
`robust` for losses such as Huber's. `fit` then makes each target's choices: `posterior` gives the exact
posterior on a few rows, `alpha` checks the penalty's weight, and `growth` finds the rank.
"""
