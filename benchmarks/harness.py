"""Timing, memory measurement and tables.

Tools are compared on equal terms. Each pays for the same things, has as many tries, and stops at
the same accuracy; a run that misses it has no time. tngraph has its defaults, and a peer is tuned.
"""

import gc
import math
import multiprocessing
import os
import statistics
import sys
import time
import tracemalloc
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
from threadpoolctl import threadpool_limits

import tngraph as tg
from tngraph.runtime.memory import BETWEEN_CALLS
from tngraph.support.units import seconds_text

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
THREADS = sorted({1, CORES})
HOPELESS = 3  # times the fastest peer's time; neither threads nor luck close such a gap
_START_SECONDS = 30  # for a new process to import and warm up


class Table:
    """Prints Markdown as it goes. A `Ratio` column ends with its mean and its least row."""

    def __init__(self, title, *columns):
        self.rows = []
        print(f"\n## {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)

    def row(self, *cells):
        self.rows.append(cells)
        print(f"| {' | '.join('-' if c is None else str(c) for c in cells)} |", flush=True)

    def mean(self, median=False, named_by=1):
        """Sum up the rows since the last call. A row's name is its first `named_by` cells."""
        names = [", ".join(map(str, row[:named_by])) for row in self.rows]
        columns = [
            [(c, name) for c, name in zip(column, names, strict=True) if isinstance(c, Ratio)]
            for column in zip(*self.rows, strict=True)
        ]

        def mean(column):
            value = Ratio(statistics.geometric_mean(c for c, _ in column))
            # A row without a time must not leave the mean unnoticed.
            missing = len(column) < len(names)
            return f"{value} ({len(column)} of {len(names)} rows)" if missing else value

        summaries = {"geometric mean": mean}
        if median:
            summaries["median"] = lambda column: Ratio(statistics.median(c for c, _ in column))
        summaries["least"] = lambda column: "{} ({})".format(*min(column))
        if any(columns):
            for label, summary in summaries.items():
                self.row(label, *(summary(column) if column else "" for column in columns[1:]))
        self.rows = []


class Ratio(float):
    def __str__(self):
        return f"{self:.1f}x" if 1 <= self < 100 else f"{self:.{2 if self < 1 else 3}g}x"


class Seconds(float):
    def __str__(self):
        return seconds_text(self)


class Run(NamedTuple):
    seconds: Seconds
    result: Any = None


class Clock:
    """Runs from its making, except while the benchmark checks a tool's accuracy."""

    def __init__(self):
        self.start = time.perf_counter()

    @property
    def seconds(self):
        return Seconds(time.perf_counter() - self.start)

    @contextmanager
    def paused(self):
        began = time.perf_counter()
        try:
            yield
        finally:
            self.start += time.perf_counter() - began


def seconds_of(run):
    return run and run.seconds


def ratio(theirs, ours):
    return None if theirs is None or ours is None else Ratio(theirs / ours)


def once(function):
    """The time of a call, with any work that it left on a GPU, and its result."""
    start = time.perf_counter()
    result = function()
    if cupy := sys.modules.get("cupy"):
        cupy.cuda.runtime.deviceSynchronize()
    return Run(Seconds(time.perf_counter() - start), result)


def best(function, seconds=1.0):
    """The least time of the calls that fit in about `seconds` after a first, and a result."""
    time.sleep(0.12)  # for the last library's threads to stop spinning
    first, result = once(function)
    times, deadline = [first], time.perf_counter() + seconds
    while time.perf_counter() < deadline and first < 5 * seconds:
        times.append(once(function)[0])
    return Run(min(times), result)


def threads(count):
    """A context that holds the loaded libraries to so many threads, or leaves them be for None."""
    if count and (torch := sys.modules.get("torch")):
        torch.set_num_threads(count)
    return threadpool_limits(count)


def with_threads(count, function, seconds=1.0):
    with threads(count):
        return best(function, seconds)


def best_each_way(function, seconds):
    return min(with_threads(count, function, seconds)[0] for count in THREADS)


def side_by_side(ours, peers, seconds):
    """Our least time and each peer's, in turns, since a shared machine's speed drifts."""
    rounds = []
    while len(rounds) < 3 and sum(map(sum, rounds)) < 2:
        rounds.append([best(ours, seconds)[0], *(best_each_way(p, seconds / 2) for p in peers)])
    return list(map(min, zip(*rounds, strict=True)))


def fastest(peers, expected, seconds=1.0, tolerance=1e-7):
    """The time and name of the fastest peer, each at its better thread count.

    All have a short trial. The winner is then timed for `seconds`, which should be what we had.
    """
    trials = []
    for name, function in peers.items():
        for count in reversed(THREADS):
            try:
                taken, result = with_threads(count, function, seconds / 3)
            except (ValueError, RuntimeError, MemoryError, IndexError):  # too many axes, mostly
                break
            agree(result, expected, tolerance)
            trials.append((taken, name, count))
            if taken > 2 * min(trials)[0] or taken > 2:  # one thread will not close that gap
                break
    if not trials:
        return None, None
    taken, name, count = min(trials)
    return min(taken, with_threads(count, peers[name], seconds)[0]), name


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


def _context(forked):
    if not forked or "forkserver" not in multiprocessing.get_all_start_methods():
        return multiprocessing.get_context("spawn")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.harness", "numba", "sklearn.base", "scipy.stats"])
    return context


def isolated(function, *arguments, timeout, forked=False):
    """The result from a new process, or None if it fails or takes too long.

    A forked one starts sooner, from a server that has imported much and has run nothing.
    """
    import psutil

    with _context(forked).Pool(1, _may_have_workers) as pool:
        process = psutil.Process(pool.apply(os.getpid))
        try:
            return pool.apply_async(function, arguments).get(timeout)
        except multiprocessing.TimeoutError:
            return None
        except (MemoryError, RecursionError, ValueError) as error:
            # A mistake in the benchmark must not pass for a tool's miss.
            print(f"A run failed: {error!r:.200}", file=sys.stderr)
            return None
        finally:
            children = process.children(recursive=True) if process.is_running() else []
            pool.terminate()  # first, or it would replace its helpers as they die
            for child in children:
                with suppress(psutil.NoSuchProcess):
                    child.kill()


def warm_kernels(*dtypes):
    """Load tngraph's compiled kernels and annealer, by problems that no suite times."""
    for dtype in dtypes or ("float64",):
        square = np.ones((19, 19), dtype)
        with tg.tier("fused"):
            tg.einsum("ij,jk->ik", square, square)
    tg.builders.on_graph(nx.circular_ladder_graph(11), 3).plan(seconds=0.01)


def _warmed(*dtypes):
    warm_kernels(*dtypes)
    return True


@cache
def kernels_on_disk(*dtypes):
    """Have another process compile them, so that a new one finds them and this one is as it was."""
    if not isolated(_warmed, *dtypes, timeout=900):
        raise RuntimeError("tngraph's kernels could not be compiled")


def _warm_then_run(tool, other, problem, count, limit):
    tool(other, math.inf)
    gc.collect()
    with threads(count):  # only now are the tool's libraries loaded
        return tool(problem, limit)


def _with_kernels(dtype, *arguments):
    warm_kernels(dtype)
    return _warm_then_run(*arguments)


def _unseen(job, limit):
    return isolated(job, limit, timeout=2 * limit + _START_SECONDS, forked=True)


def our_try(tool, other, problem, dtype="float64"):
    """A try of `tool(problem, limit)`, in a new process that has solved only `other`."""
    kernels_on_disk(dtype)
    return partial(_unseen, partial(_with_kernels, dtype, tool, other, problem, None))


def peer_tries(tool, other, problem, counts=THREADS):
    """As `our_try`, for a peer: one at each thread count."""
    return [partial(_unseen, partial(_warm_then_run, tool, other, problem, n)) for n in counts]


def quickest(runs):
    return min(filter(None, runs), key=seconds_of, default=None)


def contest(ours, peers, limit, hopeless=HOPELESS):
    """Our quickest run, and each peer's by name. We try as often as any peer may, in turns.

    A try takes the seconds past which it is of no use, and gives a `Run`, or None if it has missed
    the accuracy. Each peer has a list of them, and loses the rest once it is far behind another.
    """
    mine, found = None, dict.fromkeys(peers)
    for turn in range(max(map(len, peers.values()), default=len(THREADS))):
        mine = quickest([mine, ours(seconds_of(mine) or limit)])
        for name, tries in peers.items():
            rival = quickest(run for other, run in found.items() if other != name)
            bound = min(hopeless * rival.seconds, limit) if rival else limit
            own = seconds_of(found[name]) or math.inf
            if turn < len(tries) and not (turn and rival and own > bound):
                found[name] = quickest([found[name], tries[turn](min(own, bound))])
    return mine, found
