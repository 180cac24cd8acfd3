"""Tensor trains and the algorithms on them."""

from ttalg.train import ranks as ranks  # A documented path, which must work after `import ttalg` alone.
