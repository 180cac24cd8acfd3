"""Tensor trains and the algorithms on them."""
