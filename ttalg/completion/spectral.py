"""The spectral start of a completion: a TT-SVD of rank 1, from the tensor that is zero where unobserved.

Sweeps can hardly change the sign of a slice, since all the other modes have adapted to that sign. And from a
random start, a sparsely observed tensor leaves them on a plateau, where they fit only the sampling noise.

Let A be the unfolding with one row for each index of the first mode, and p the observed fraction of its
entries. An entry of A A' sums products of two observed entries, which are both present with probability p².
But the product of an entry with itself is present with probability p, so for a small p those terms swamp all
others. Weighting them by p removes that bias::

    G = A A' - (1 - p) diag(sum of the squared entries of each row)

The leading eigenvector of G is the first core. Contracting the tensor with it leaves one mode fewer.
"""

import math

import numpy as np
from scipy.sparse import csr_array

from ttalg._util.types import Array
from ttalg.completion.encoding import suffix_numbers
from ttalg.linalg import eigh
from ttalg.regression.objective import Objective
from ttalg.train.tensor_train import TensorTrain


def spectral_start(objective: Objective) -> TensorTrain:
    """A train of rank 1 and norm 1, from the training entries of a `completion_objective`."""
    chunks = objective.dataset.rows.sum(lambda chunk: [chunk])  # A sum of lists is their concatenation.
    indices = np.concatenate([chunk.X for chunk in chunks]).astype(np.intp)
    values = np.concatenate([chunk.y for chunk in chunks])
    observed_fraction = len(values) / math.prod(objective.shape)
    # A few large entries would dominate G. A signed root tames them, and keeps a tensor of rank 1 at rank 1.
    values = np.sign(values) * np.sqrt(np.abs(values))

    cores = []
    for size, rows, columns in zip(objective.shape, indices.T, suffix_numbers(indices)[1:]):
        unfolding = csr_array((values, (rows, columns)), (size, columns.max() + 1))
        gram = (unfolding @ unfolding.T).toarray()
        if unfolding.shape[1] > 1:  # A single column is its own singular vector.
            gram -= (1 - observed_fraction) * np.diag(np.bincount(rows, values**2, size))
        singular_vector = _leading_eigenvector(gram)
        cores.append(singular_vector[None, :, None])
        values = values * singular_vector[rows]
    # The sum is the inner product of the train with the observed entries, which should be positive.
    return TensorTrain(cores) * float(np.sign(values.sum()))


def _leading_eigenvector(matrix: Array) -> Array:
    _, eigenvectors = eigh(-matrix, lowest=1)
    return eigenvectors[:, 0]
