"""Linear systems.

`amen` holds the method, `local_solver` solves its problem for one core, and `residual` checks its result.
"""
