"""Cross interpolation against teneva, integrals against scipy, and optima against ttopt."""

import math
import re
import statistics
from functools import partial
from unittest import mock

import numpy as np
from scipy.special import erf

from benchmarks import harness
from benchmarks.harness import Clock, Run, Seconds, Table, once, ratio, seconds_of
from examples import gaussians
from tngraph import Tree
from tngraph.algorithms import GridFunction, Quantics, integrate

_K = np.arange(1, 11)
_GOAL = 1e-8  # the largest error of an interpolation, as a share of the largest value
_CHECKED_POINTS = 20_000
_MOST_SECONDS = 20
# teneva's first rank, and its growth each half sweep. The first two start near the true rank.
_TENEVA_RANKS = (24, 2), (32, 0), (2, 4)
# ttopt's 25 bits of a variable, as the size and number of its sites. Its paper has the second.
_TTOPT_SITES = (32, 5), (2, 25)


def _schaffer(x):
    squares = x[:, :-1] ** 2 + x[:, 1:] ** 2
    return (0.5 + (np.sin(squares**0.5) ** 2 - 0.5) / (1 + 1e-3 * squares) ** 2).sum(1)


def _ackley(x):
    bowl = 20 * np.exp(-0.2 * (x**2).mean(1) ** 0.5)
    return 20 + np.e - bowl - np.exp(np.cos(2 * np.pi * x).mean(1))


# Of ten variables: the bounds, and the function less its least value.
LANDSCAPES = {
    "Ackley": ((-32.768, 32.768), _ackley),
    "Alpine": ((-10, 10), lambda x: abs(x * np.sin(x) + 0.1 * x).sum(1)),
    "Griewank": ((-600, 600), lambda x: 1 + (x**2).sum(1) / 4e3 - np.cos(x / _K**0.5).prod(1)),
    "Michalewicz": (
        (0, np.pi),
        lambda x: 9.66015171564134 - (np.sin(x) * np.sin(_K * x**2 / np.pi) ** 20).sum(1),
    ),
    "Rastrigin": ((-5.12, 5.12), lambda x: (10 + x**2 - 10 * np.cos(2 * np.pi * x)).sum(1)),
    "Schaffer": ((-100, 100), _schaffer),
    "Schwefel": ((-500, 500), lambda x: (418.9828872724338 - x * np.sin(abs(x) ** 0.5)).sum(1)),
}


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


def integrands(count):
    """On the unit cube, with their integrals."""
    rates = np.random.default_rng(0).uniform(0.2, 1, count)
    bells = np.prod(erf(rates) * np.sqrt(np.pi) / (2 * rates))
    waves = np.prod(np.expm1(1j * rates) / (1j * rates)).real
    mixed = sum(np.prod(-np.expm1(-k * rates / count) / (k * rates / count)) for k in range(1, 6))
    return {
        "Gaussian": (lambda x: np.exp(-(x**2) @ rates**2), bells),
        "oscillating": (lambda x: np.cos(x @ rates), waves),
        "five exponentials": (
            lambda x: sum(np.exp(-k * x @ rates / count) for k in range(1, 6)),
            mixed,
        ),
    }


def integrals(options):
    from scipy.stats.qmc import Sobol

    table = Table(
        "Integrals: the relative error",
        "integrand",
        "variables",
        "evaluations",
        "tngraph",
        "Sobol",
        "time",
    )
    for count in (10,) if options.quick else (10, 100):
        for name, (f, exact) in integrands(count).items():
            taken, found = once(partial(integrate, f, [(0, 1)] * count))
            sobol = Sobol(count, seed=0)
            batches = 2 ** math.ceil(math.log2(found.evaluations / 1024))
            rough = np.mean([f(sobol.random(1024)) for _ in range(batches)])
            errors = (f"{abs(value / exact - 1):.0e}" for value in (found.value, rough))
            table.row(name, count, found.evaluations, *errors, taken)


def _our_search(f, bounds, count, evaluations, seed):
    grid = Quantics([bounds] * count, 25)
    grid.minimise(lambda *x: f(np.array(x).T), evaluations, seed=seed)


def _ttopt_search(size, sites, f, bounds, count, evaluations, seed):
    from ttopt import TTOpt

    low, high = map(float, bounds)
    peer = TTOpt(f, count, low, high, p=size, q=sites, evals=evaluations, with_wrn=False)
    peer.optimize(seed=seed)


def _records(search, problem, limit):
    """The time and value of each new least value that a search meets."""
    name, count, evaluations, seed = problem
    (low, high), landscape = LANDSCAPES[name]
    # The box moves by up to 2.5% of its side, which keeps the least value inside it.
    shift = np.random.default_rng(seed).uniform(-0.025, 0.025, count) * (high - low)
    records = []

    def f(x):
        values = landscape(x - shift)
        if not records or values.min() < records[-1].result:
            records.append(Run(clock.seconds, values.min()))
        return values

    clock = Clock()
    search(f, (low, high), count, evaluations, seed)
    return records


def _time_to(error, searches):
    # One point of the grid has values that differ by rounding, from tool to tool.
    goal = error + 1e-3 * abs(error) + 1e-12
    return min(run.seconds for records in searches for run in records if run.result <= goal)


def _at_one_shift(name, seed):
    """Each side's least error, and its time to the worse of those, which both have reached."""
    other, problem = ("Alpine", 3, 2000, 99), (name, 10, 10**5, seed)
    our_try = harness.our_try(partial(_records, _our_search), other, problem)
    ours, theirs = [], []
    for sites in _TTOPT_SITES:
        tool = partial(_records, partial(_ttopt_search, *sites))
        # Its matrices are too small for BLAS to share out.
        (its_try,) = harness.peer_tries(tool, other, problem, [1])
        ours.append(our_try(_MOST_SECONDS))
        theirs.append(its_try(_MOST_SECONDS))
    errors = [min(records[-1].result for records in side) for side in (ours, theirs)]
    return *errors, _time_to(max(errors), ours), _time_to(max(errors), theirs)


def optima(options):
    table = Table(
        "Minima of ten variables: the median error of five shifts after 100,000 evaluations, "
        "and the mean time to an error that both reach",
        *("function", "tngraph", "ttopt", "our time", "its time", "ratio"),
    )
    for name in list(LANDSCAPES)[: 1 if options.quick else None]:
        if not re.search(options.only, name):
            continue
        shifts = [_at_one_shift(name, seed) for seed in range(1 if options.quick else 5)]
        columns = list(zip(*shifts, strict=True))
        errors = (f"{statistics.median(column):.1e}" for column in columns[:2])
        ours, theirs = (Seconds(statistics.geometric_mean(column)) for column in columns[2:])
        table.row(name, *errors, ours, theirs, ratio(theirs, ours))
    table.mean()
