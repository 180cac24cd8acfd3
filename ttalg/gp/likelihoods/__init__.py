"""The marginal likelihood of a `batch` of rows: exact for `gaussian` noise, and by `laplace` for any loss."""
