"""The time of a new process that imports a library, and uses it once."""

import subprocess
import sys
from functools import partial

from benchmarks.surface.rows import Area, Comparison, floor

area = Area({"new process": lambda: None})


def run(code):
    return partial(subprocess.run, [sys.executable, "-c", code], check=True)


@area.row(label="import ttalg")
def bare_import(_):
    return floor(run("import ttalg"), "import numpy", run("import numpy"))


@area.row(label="import ttalg, and a norm")
def first_use(_):
    ours = run("import ttalg; ttalg.TensorTrain.ones((2, 2)).norm()")
    return Comparison(ours, {"teneva": run("import teneva; teneva.norm(teneva.const((2, 2)))")})
