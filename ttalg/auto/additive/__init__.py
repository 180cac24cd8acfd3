"""The additive model ``score = constant + g₁(x₁) + ... + gₙ(xₙ)``, which is a train of rank 2.

`terms` defines the basis functions, `equations` solves for their coefficients, and `estimation` chooses their
variances. `blend` turns the result into feature maps, and averages it with another train.
"""
