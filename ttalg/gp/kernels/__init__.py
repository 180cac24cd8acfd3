"""The kernel of one column: `CategoricalKernel`, or `NumericKernel`, which is a sum of `components`."""

from typing import TypeAlias

from ttalg.gp.kernels.categorical import CategoricalFactor, CategoricalKernel
from ttalg.gp.kernels.numeric import NumericFactor, NumericKernel

Kernel: TypeAlias = NumericKernel | CategoricalKernel
Factor: TypeAlias = NumericFactor | CategoricalFactor

__all__ = ["CategoricalKernel", "Factor", "Kernel", "NumericKernel"]
