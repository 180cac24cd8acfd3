"""Lower ranks, fewer basis functions and fewer knots for a fitted train.

`spectra` and `knots` estimate what each removal costs, `cuts` finds the cheapest removals for a given size,
and `prune` applies them and verifies the result.
"""
