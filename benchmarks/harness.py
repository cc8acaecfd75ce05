"""Timing, memory measurement and tables."""

import gc
import math
import multiprocessing
import os
import statistics
import sys
import time
import tracemalloc

import numpy as np
from threadpoolctl import threadpool_limits

import tngraph as tg
from tngraph.runtime.memory import BETWEEN_CALLS
from tngraph.support.units import seconds_text

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


class Table:
    """Prints Markdown as it goes. A `Ratio` column ends with its geometric mean."""

    def __init__(self, title, *columns):
        self.rows = []
        print(f"\n## {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)

    def row(self, *cells):
        self.rows.append(cells)
        print(f"| {' | '.join('-' if c is None else str(c) for c in cells)} |", flush=True)

    def mean(self, label="geometric mean"):
        columns = [
            [c for c in column if isinstance(c, Ratio)] for column in zip(*self.rows, strict=True)
        ]
        if columns:
            self.row(
                label, *(Ratio(statistics.geometric_mean(c)) if c else "" for c in columns[1:])
            )
        self.rows = []


class Ratio(float):
    def __str__(self):
        return f"{self:.1f}x" if 1 <= self < 100 else f"{self:.{2 if self < 1 else 3}g}x"


class Seconds(float):
    def __str__(self):
        return seconds_text(self)


def ratio(theirs, ours):
    return None if theirs is None or ours is None else Ratio(theirs / ours)


def once(function):
    """The time of a call, with any work that it left on a GPU, and its result."""
    start = time.perf_counter()
    result = function()
    if cupy := sys.modules.get("cupy"):
        cupy.cuda.runtime.deviceSynchronize()
    return Seconds(time.perf_counter() - start), result


def best(function, seconds=1.0):
    """The least time of the calls that fit in about `seconds` after a first, and a result."""
    time.sleep(0.12)  # for the last library's threads to stop spinning
    first, result = once(function)
    times, deadline = [first], time.perf_counter() + seconds
    while time.perf_counter() < deadline and first < 5 * seconds:
        times.append(once(function)[0])
    return min(times), result


def with_threads(count, function, seconds=1.0):
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(count)
    with threadpool_limits(count):
        return best(function, seconds)


def once_each_way(function):
    """`once`, at a peer's better thread count."""
    runs = []
    for count in dict.fromkeys([1, CORES]):
        with threadpool_limits(count):
            runs.append(once(function))
    return min(runs, key=lambda run: run[0])


def best_each_way(function, seconds):
    return min(with_threads(count, function, seconds)[0] for count in {1, CORES})


def side_by_side(ours, peers, seconds):
    """Our least time and each peer's, in turns, since a shared machine's speed drifts."""
    rounds = []
    while len(rounds) < 3 and sum(map(sum, rounds)) < 2:
        rounds.append([best(ours, seconds)[0], *(best_each_way(p, seconds / 2) for p in peers)])
    return list(map(min, zip(*rounds, strict=True)))


def fastest(peers, expected, seconds=0.5, tolerance=1e-7):
    """The time and name of the fastest peer, each at its better thread count."""
    found = (math.inf, None)
    for name, function in peers.items():
        for count in dict.fromkeys([CORES, 1]):
            try:
                taken, result = with_threads(count, function, seconds)
            except (ValueError, RuntimeError, MemoryError, IndexError):  # too many axes, mostly
                break
            agree(result, expected, tolerance)
            found = min(found, (taken, name))
            if taken > 2 * found[0] or taken > 2:  # one thread will not close that gap
                break
    return found if found[1] else (None, None)


def agree(first, second, tolerance=1e-7):
    first, second = (tg.backend_of(array).to_host(array) for array in (first, second))
    if not np.linalg.norm(first - second) <= tolerance * np.linalg.norm(second) < math.inf:
        raise AssertionError(f"the results disagree: {first} and {second}")


def peak_bytes(function):
    """NumPy's and Python's allocations in one call. tngraph's kernels allocate nothing else."""
    BETWEEN_CALLS.idle.clear()
    gc.collect()
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _may_have_workers():
    multiprocessing.current_process().daemon = False


def isolated(function, *arguments, timeout):
    """The result from a new process, or None if it fails or takes too long."""
    import psutil

    with multiprocessing.get_context("spawn").Pool(1, _may_have_workers) as pool:
        process = psutil.Process(pool.apply(os.getpid))
        try:
            return pool.apply_async(function, arguments).get(timeout)
        except (multiprocessing.TimeoutError, MemoryError, RecursionError, ValueError):
            return None
        finally:
            for child in process.children(recursive=True):
                child.kill()
