"""The time of every public operation, beside the fastest peer library or a stated floor.

    python -m benchmarks.surface [AREA ...] [--match TEXT] [--data FOLDER] [--save FOLDER] [--check]

The run fails at once if a public name has no row. Each area is a module of this package. To add a row, write
a function that takes one of the area's inputs and returns a `Comparison`, and decorate it with `area.row`.
"""
