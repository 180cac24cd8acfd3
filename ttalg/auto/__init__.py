"""What "auto" means for the features, the rank and alpha.

The marginal likelihood proposes, and out-of-sample error decides. `fitting` is the entry point. With learned
features, it runs the stages in `pipeline`, which draw on these packages:

- `rows`: the subsample that the choices read, its groups, its weights and its validation rows.
- `additive`: an additive model of all rows, and its blend with a train.
- `interactions`: the train on the Gaussian process's features, with its alpha and its rank.
- `pruning`: fewer ranks, basis functions and knots.

With the user's own features, `search` chooses the rank and alpha on held-out rows.
"""
