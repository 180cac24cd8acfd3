"""Run the rows of the chosen areas, and print them from the worst ratio to the best."""

import csv
import os
import sys
import time
import warnings
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import torch
from threadpoolctl import threadpool_limits

from benchmarks import surface
from benchmarks.harness import argument_parser, print_table
from benchmarks.surface import prediction
from benchmarks.surface.names import names_without_row
from benchmarks.surface.rows import best_call_times

AREAS = (
    "trains",
    "matrices",
    "arrays",
    "equations",
    "functions",
    "layers",
    "prediction",
    "models",
    "startup",
)


class Result(NamedTuple):
    """One line of the table. The ratio is the reference's time over ttalg's."""

    ratio: float
    label: str
    input_name: str
    seconds: float
    reference: str
    accuracy: str
    is_floor: bool


def measure(label, input_name, comparison, clock):
    ours, *others = best_call_times([comparison.ours, *comparison.references.values()], clock)
    timings = dict(zip(comparison.references, others))
    fastest = min(timings, key=lambda name: timings[name].seconds)
    ratio = timings[fastest].seconds / ours.seconds
    accuracy = comparison.accuracy(ours.result, timings[fastest].result)
    return Result(ratio, label, input_name, ours.seconds, fastest, accuracy, comparison.is_floor)


def run_area(area, match, clock):
    rows = [row for row in area.rows if match in row.label]
    if not rows:
        return
    for input_name, build in area.inputs.items():
        inputs = build()
        for row in rows:
            comparison = row.compare(inputs)
            if comparison is not None and comparison.references:
                yield measure(row.label, input_name, comparison, clock)


def cpu_time():
    """The CPU seconds of this process and of its finished child processes."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def format_seconds(seconds):
    seconds = float(f"{seconds:.3g}")
    if seconds < 1e-3:
        return f"{seconds * 1e6:.3g} µs"
    if seconds < 1:
        return f"{seconds * 1e3:.3g} ms"
    return f"{seconds:.3g} s"


def tabulate(results):
    """The rows with a peer and the rows with a floor, each under its header."""
    against_peers = [["Operation", "Input", "ttalg", "Ratio", "Fastest peer", "Accuracy"]]
    against_floors = [["Operation", "Input", "ttalg", "Ratio", "Floor"]]
    for result in sorted(results):
        ratio = f"{result.ratio:.2g}" if result.ratio < 10 else f"{result.ratio:.0f}"
        cells = [
            f"`{result.label}`",
            result.input_name,
            format_seconds(result.seconds),
            ratio,
            result.reference,
        ]
        if result.is_floor:
            against_floors.append(cells)
        else:
            against_peers.append([*cells, result.accuracy])
    return {"peers": against_peers, "floors": against_floors}


def main():
    parser = argument_parser(surface.__doc__)
    parser.add_argument("areas", nargs="*", default=AREAS, help=f"any of {AREAS}")
    parser.add_argument("--match", default="", help="run only the rows whose label contains this text")
    parser.add_argument("--threads", type=int, default=1, help="for every library; 1 by default")
    parser.add_argument("--cpu-time", action="store_true", help="in place of wall time, on a busy machine")
    parser.add_argument("--check", action="store_true", help="only check that every public name has a row")
    parser.add_argument("--data", metavar="FOLDER", help="predict the real tables in this folder")
    parser.add_argument("--save", metavar="FOLDER", help="write both tables to CSV files in this folder")
    options = parser.parse_args()
    if options.data is not None:
        prediction.use_real_tables(options.data)

    areas = {name: import_module(f"benchmarks.surface.{name}").area for name in AREAS}
    missing = names_without_row(name for area in areas.values() for row in area.rows for name in row.names)
    if missing:
        sys.exit(f"These public names have no row: {', '.join(missing)}")
    if options.check:
        return

    warnings.simplefilter("ignore")  # The peers warn of deprecations.
    torch.set_num_threads(options.threads)
    clock = cpu_time if options.cpu_time else time.perf_counter
    results = []
    with threadpool_limits(options.threads):
        for name in options.areas:
            start = clock()
            results.extend(run_area(areas[name], options.match, clock))
            print(f"{name}: {clock() - start:.0f} s", file=sys.stderr)
        for name, (header, *rows) in tabulate(results).items():
            print_table(header, rows)
            if options.save is not None:
                with Path(options.save, f"surface_{name}.csv").open(
                    "w", encoding="utf-8", newline=""
                ) as file:
                    csv.writer(file, lineterminator="\n").writerows([header, *rows])


if __name__ == "__main__":
    main()
