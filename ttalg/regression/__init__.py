"""Least squares on a tensor train: rows, the problem, the sweep engine, solvers and the fit loop."""
