"""Cross interpolation against teneva."""

import math
from functools import partial
from unittest import mock

import numpy as np

from benchmarks import harness
from benchmarks.harness import Clock, Run, Seconds, Table, once, ratio, seconds_of
from examples import gaussians
from tngraph import Tree
from tngraph.algorithms import GridFunction, Quantics

_GOAL = 1e-8  # the largest error of an interpolation, as a share of the largest value
_CHECKED_POINTS = 20_000
_MOST_SECONDS = 20
# teneva's first rank, and its growth each half sweep. The first two start near the true rank.
_TENEVA_RANKS = (24, 2), (32, 0), (2, 4)


def _problem(draw):
    """A grid, a function on it, and what gives a learned function's relative error.

    Draw None is to warm up on. Its sites are of another size, so it shares no shapes.
    """
    if draw is None:
        grid, f = Quantics([(0, 1)] * 2, 9, "fused"), gaussians.plane(0, count=2)
    else:
        grid, f = Quantics((0, 1), 30), gaussians.line(draw)
    largest = abs(f(*np.random.default_rng(0).random((len(grid.bounds), 10_000)))).max()

    def error(learned):
        return gaussians.worst_error(f, learned, _CHECKED_POINTS) / largest

    return grid, f, error


def _our_cross(draw, limit):
    grid, f, error_of = _problem(draw)
    taken, learned = once(partial(grid.interpolate, f, _GOAL))
    error = error_of(learned)
    return Run(taken, (error, learned.cross.evaluations)) if error <= _GOAL else None


def _teneva_cross(problem, limit):
    """It stops at the first sweep that meets the goal, which it is told for nothing."""
    import teneva

    draw, rank, growth = problem
    grid, f, error_of = _problem(draw)
    info, errors, tests, accuracy = {}, [], [], teneva.accuracy

    def timed_test(*trains):
        taken, change = once(partial(accuracy, *trains))
        tests.append(taken)
        return change

    def box(points):
        return f(*grid.coordinates(points))

    def stop(cores, *_):
        with clock.paused():
            errors.append(error_of(GridFunction(grid, Tree.from_cores(cores))))
        return bool(errors[-1] <= _GOAL or clock.seconds > limit)

    # Its test of convergence is most of its time and has no switch, so that is also timed apart.
    with mock.patch.object(teneva, "accuracy", timed_test):
        clock = Clock()
        start = teneva.rand(grid.dims, rank, seed=0)
        teneva.cross(box, start, nswp=6, dr_min=growth, dr_max=growth, info=info, cb=stop)
        taken = clock.seconds
    untested = Seconds(taken - sum(tests))
    return Run(taken, (errors[-1], info["m"], untested)) if errors[-1] <= _GOAL else None


def _against_teneva(options):
    table = Table(
        f"Cross interpolation: the time to a relative error of {_GOAL:g}",
        *("function", "error", "evaluations", "time", "teneva's error", "evaluations", "time"),
        *("ratio", "without its test of convergence", "ratio"),
    )
    for seed in range(1 if options.quick else 3):
        our_try, mine, its = harness.our_try(_our_cross, None, seed), [], []
        for ranks in _TENEVA_RANKS[: 1 if options.quick else None]:
            # Its matrices are too small for a second thread to help.
            (its_try,) = harness.peer_tries(_teneva_cross, (None, 2, 1), (seed, *ranks), [1])
            mine.append(our_try(_MOST_SECONDS))
            its.append(its_try(seconds_of(harness.quickest(its)) or _MOST_SECONDS))
        ours, peer = harness.quickest(mine), harness.quickest(its)
        cells = []
        for run in (ours, peer):
            cells += [f"{run.result[0]:.1e}", run.result[1], run.seconds] if run else [None] * 3
        taken, theirs = seconds_of(ours), seconds_of(peer)
        untested = min((run.result[2] for run in its if run), default=None)
        gains = ratio(theirs, taken), untested, ratio(untested, taken)
        table.row(f"line, draw {seed}", *cells, *gains)
    table.mean()


def interpolation(options):
    _against_teneva(options)
    table = Table(
        "Cross interpolation: the largest error on fresh points, and beside the step",
        *("function", "error", "evaluations", "time"),
    )
    harness.warm_kernels()
    _our_cross(None, math.inf)  # to import
    grid, count = Quantics((0, 1), 30), 10**4 if options.quick else 10**6
    for seed in range(1 if options.quick else 10):
        f = gaussians.line(seed)
        taken, learned = once(partial(grid.interpolate, f))
        error = f"{gaussians.worst_error(f, learned, count):.1e}"
        table.row(f"line, draw {seed}", error, learned.cross.evaluations, taken)
    for seed in range(0 if options.quick else 3):
        f = gaussians.plane(seed)
        taken, learned = once(partial(Quantics([(0, 1)] * 2, 20).interpolate, f, 1e-7))
        found = zip(learned.extremes(), (1, -1), strict=True)
        gap = max(abs(optimum.value - gaussians.searched(f, sign)) for optimum, sign in found)
        error = f"{gaussians.worst_error(f, learned, 10**5):.1e}; extremes {gap:.0e}"
        table.row(f"plane, draw {seed}", error, learned.cross.evaluations, taken)
