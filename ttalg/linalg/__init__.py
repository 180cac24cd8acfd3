"""Matrix kernels that the tensor algorithms share."""
