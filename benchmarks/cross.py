"""Cross interpolation against teneva, integrals against scipy, and optima against ttopt."""

import math
import statistics
from functools import partial

import numpy as np
from scipy.special import erf

from benchmarks.harness import Seconds, Table, best, once, once_each_way, ratio
from examples import gaussians
from tngraph.algorithms import GridFunction, Quantics, integrate

_K = np.arange(1, 11)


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


def _teneva(f, grid, goal, growths):
    """The fastest of its settings that reaches the goal: time, evaluations and error."""
    import teneva

    from tngraph import Tree

    points = np.random.default_rng(2).integers(2, size=(2000, grid.bits))
    box, found = (lambda at: f(*grid.coordinates(at))), []
    for growth in growths:
        start, info = teneva.rand(grid.dims, 2, seed=0), {}
        settings = {"nswp": 40 // growth, "dr_min": growth, "dr_max": growth, "info": info}
        check = {"I_vld": points, "y_vld": box(points), "e_vld": goal / 30}
        cross = partial(teneva.cross, box, start, **settings, **check)
        taken, cores = once_each_way(lambda cross=cross: cross(cache={}))
        error = gaussians.worst_error(f, GridFunction(grid, Tree.from_cores(cores)), 20_000)
        found.append((error > goal, taken, info["m"], error))
    return min(found)[1:]


def interpolation(options):
    table = Table(
        "Cross interpolation: the largest error on fresh points, and beside the step",
        *(
            "function",
            "error",
            "evaluations",
            "time",
            "teneva's error",
            "evaluations",
            "time",
            "ratio",
        ),
    )
    grid, count = Quantics((0, 1), 30), 10**4 if options.quick else 10**6
    for seed in range(1 if options.quick else 10):
        f = gaussians.line(seed)
        taken, learned = best(partial(grid.interpolate, f), 0.3)
        growths = (4,) if options.quick else (1, 2, 4, 8)
        theirs, calls, error = _teneva(f, grid, 1e-8, growths) if seed < 3 else [None] * 3
        table.row(
            *(f"line, draw {seed}", f"{gaussians.worst_error(f, learned, count):.1e}"),
            *(learned.cross.evaluations, taken, error and f"{error:.1e}", calls, theirs),
            ratio(theirs, taken),
        )
    for seed in range(0 if options.quick else 3):
        f = gaussians.plane(seed)
        taken, learned = once(partial(Quantics([(0, 1)] * 2, 20).interpolate, f, 1e-7))
        found = zip(learned.extremes(), (1, -1), strict=True)
        gap = max(abs(optimum.value - gaussians.searched(f, sign)) for optimum, sign in found)
        error = f"{gaussians.worst_error(f, learned, 10**5):.1e}; extremes {gap:.0e}"
        table.row(f"plane, draw {seed}", error, learned.cross.evaluations, taken, *[None] * 4)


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


def _ttopt(f, low, high, seed):
    from ttopt import TTOpt

    peer = TTOpt(f, 10, float(low), float(high), p=2, q=25, evals=10**5, with_wrn=False)
    peer.optimize(seed=seed)
    return peer.y_opt


def optima(options):
    table = Table(
        "Minima of ten variables from 100,000 evaluations: the median error of five shifts",
        *("function", "tngraph", "ttopt", "our time", "its time", "ratio"),
    )
    for name, ((low, high), landscape) in list(LANDSCAPES.items())[: 1 if options.quick else None]:
        runs = []
        for seed in range(5):
            # The box moves by up to 2.5% of its side, which keeps the least value inside it.
            shift = np.random.default_rng(seed).uniform(-0.025, 0.025, 10) * (high - low)
            f = partial(lambda g, by, x: g(x - by), landscape, shift)
            grid = Quantics([(low, high)] * 10, 25)
            ours, found = once(partial(grid.minimise, lambda *x, f=f: f(np.array(x).T), seed=seed))
            theirs, other = once_each_way(partial(_ttopt, f, low, high, seed))
            runs.append((found.value, other, ours, theirs))
        value, other, ours, theirs = map(statistics.median, zip(*runs, strict=True))
        table.row(
            name,
            f"{value:.1e}",
            f"{other:.1e}",
            Seconds(ours),
            Seconds(theirs),
            ratio(theirs, ours),
        )
