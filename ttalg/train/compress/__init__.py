"""Compression of tensor trains to lower ranks.

The three standard algorithms share the rank selection rule of `truncation`:

- `decompose`: TT-SVD of a dense array. `decompose_blocked` has its fast paths for large arrays.
- `rounding`: TT-rounding of a train. `gram` has its fast path for coarse tolerances.
- `sketch`: randomized rounding, with the test matrix of `random_trains`. It takes the trains of `implicit`
  and `implicit_products`, and `sums` applies it to sums of many trains.

`dependence` compresses a TT-matrix without loss. It judges rounding error with the modules of `scales`.
"""
