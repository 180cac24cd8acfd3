"""Timing and reporting for all benchmarks."""

import time

from threadpoolctl import threadpool_info


def best_time(work, repeats=3):
    """The least wall time of `work()` over `repeats` calls, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def print_table(header, rows):
    """Print a reStructuredText table, under a line that names the BLAS in use."""
    blas = next(library for library in threadpool_info() if library["user_api"] == "blas")
    print(f"\n{blas['internal_api']} ({blas.get('architecture')}), {blas['num_threads']} threads\n")
    lines = [[str(cell) for cell in line] for line in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    rule = ["=" * width for width in widths]
    for line in (rule, lines[0], rule, *lines[1:], rule):
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths)).rstrip())
