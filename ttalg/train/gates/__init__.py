"""Gates: small matrices that each act on a few modes of a train.

`apply` has the public function, `gate` validates and describes one gate, and `circuit` applies a sequence.
"""
