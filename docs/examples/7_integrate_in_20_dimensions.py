r"""
Integrate in 20 dimensions
==========================

A Gauss rule with 12 nodes a side has :math:`12^{20}` points. :func:`~ttalg.cross` finds a train for the
integrand from a few of them, and the sum over all points is then an inner product. The integrand is Genz's
corner peak, whose integral has a closed form:

.. math:: \int_{[0, 1]^d} \Big(1 + a \sum_k x_k\Big)^{-d - 1} dx = \prod_{k = 1}^d \frac{1}{1 + k a}.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import qmc

import ttalg

dimensions, a = 20, 0.1
exact = np.prod(1 / (1 + a * np.arange(1, dimensions + 1)))


def integrand(x):
    return (1 + a * x.sum(axis=1)) ** (-dimensions - 1.0)


nodes, weights = np.polynomial.legendre.leggauss(12)
nodes, rule = (nodes + 1) / 2, ttalg.TensorTrain([weights[None, :, None] / 2] * dimensions)
batches = []


def on_grid(indices):
    batches.append(len(indices))
    return integrand(nodes[indices])


# %%
# Each tolerance gives one point of the plot. It bounds the error over the grid in the Frobenius norm, and
# the integral's error is of about the same size.

costs, errors = [], []
for rtol in (1e-2, 1e-4, 1e-6, 1e-8, 1e-10):
    batches.clear()
    train = ttalg.cross(on_grid, rule.shape, rtol, rng=0)
    costs.append(sum(batches))
    errors.append(abs(ttalg.inner(rule, train) / exact - 1))
    print(f"rtol {rtol:.0e}: rank {max(train.ranks):2}, {costs[-1]:7,} evaluations, error {errors[-1]:.0e}")

# %%
# Sampling gains digits far more slowly.

counts = 2 ** np.arange(12, 19)
samples = {
    "Monte Carlo": np.random.default_rng(0).random((counts[-1], dimensions)),
    "Sobol points": qmc.Sobol(dimensions, seed=0).random(counts[-1]),
}
figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
axes.loglog(costs, errors, "o-", label="cross")
for label, points in samples.items():
    means = np.cumsum(integrand(points))[counts - 1] / counts
    axes.loglog(counts, abs(means / exact - 1), ".-", label=label)
axes.set(xlabel="evaluations", ylabel="relative error of the integral")
axes.legend()
plt.show()
