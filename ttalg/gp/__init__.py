"""The Gaussian process from which the default fit learns its feature maps.

Ridge regression on a train of unlimited rank is kernel ridge regression with a product kernel::

    k(x, x') = k₁(x₁, x₁') · ... · kₙ(xₙ, xₙ'),        kₙ(x, x') = φₙ(x)ᵀ φₙ(x')

So the feature maps and alpha define a Gaussian process, and its marginal likelihood can choose them
(Rasmussen and Williams, Gaussian Processes for Machine Learning, chapter 5).

- `domains` and `grid` describe the values of a column, and `kernels` defines its kernel on them.
- `subsamples` draws the batches of rows, and `likelihoods` gives the marginal likelihood of a batch.
- `hyperprior`, `start` and `optimizer` find the most probable hyperparameters. `learning` runs that search.
- `eigenbasis` turns the kernels into feature maps.
"""
