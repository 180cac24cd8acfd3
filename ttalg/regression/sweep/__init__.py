"""The sweep engine: the least-squares problem of one core, on blocks of rows.

From the solver down to the arithmetic::

    site        the problem of one or two free cores, on all rows; what a `SweepSolver` is given
    side        the fixed cores to the left or the right of a site
    block       some of the rows; a site sums its results over the blocks
    cache       a block's features and interfaces, kept between passes as far as memory allows
    design      the design matrix of one site on one block, stored as its Kronecker factors
    indicators  the features and the design of a one-hot column, stored as integer codes
    grouping    the order in which a design multiplies its factors
    gram        P'P in packed form, and the merging of triangular factors
    device      the products themselves, in NumPy or in PyTorch
"""
