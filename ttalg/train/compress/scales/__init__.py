"""The scales of the terms of a TT-matrix, by which lossless compression judges rounding error.

`path_weights` measures each term, `term_scales` finds those that an SVD would damage, and `normwise`
recognizes the errors of a factorization.
"""
