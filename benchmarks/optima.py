"""Optima against ttopt and SciPy's differential evolution."""

import re
import statistics
from functools import partial

import numpy as np

from benchmarks import harness
from benchmarks.harness import Clock, Run, Seconds, Table, ratio
from tngraph.algorithms import Quantics

_K = np.arange(1, 11)
_MOST_SECONDS = 20
# ttopt's 25 bits of a variable, as the size and number of its sites. Its paper has the second.
_TTOPT_SITES = (32, 5), (2, 25)
# Differential evolution: its default; for separable functions; for curved valleys.
_EVOLUTIONS = (
    {"strategy": "best1bin", "popsize": 15, "recombination": 0.7},
    {"strategy": "rand1bin", "popsize": 5, "recombination": 0.2},
    {"strategy": "randtobest1bin", "popsize": 10, "recombination": 0.9},
)
_BITS, _EVALUATIONS, _FOR_POLISH = 25, 10**5, 2000


def _schaffer(x):
    squares = x[:, :-1] ** 2 + x[:, 1:] ** 2
    return (0.5 + (np.sin(squares**0.5) ** 2 - 0.5) / (1 + 1e-3 * squares) ** 2).sum(1)


def _ackley(x):
    bowl = 20 * np.exp(-0.2 * (x**2).mean(1) ** 0.5)
    return 20 + np.e - bowl - np.exp(np.cos(2 * np.pi * x).mean(1))


def _rosenbrock(x):
    return (100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2).sum(1)


# Of ten variables, but five for Rosenbrock's: the bounds, and the function less its least value.
LANDSCAPES = {
    "Ackley": ((-32.768, 32.768), _ackley),
    "Alpine": ((-10, 10), lambda x: abs(x * np.sin(x) + 0.1 * x).sum(1)),
    "Griewank": ((-600, 600), lambda x: 1 + (x**2).sum(1) / 4e3 - np.cos(x / _K**0.5).prod(1)),
    "Michalewicz": (
        (0, np.pi),
        lambda x: 9.66015171564134 - (np.sin(x) * np.sin(_K * x**2 / np.pi) ** 20).sum(1),
    ),
    "Rastrigin": ((-5.12, 5.12), lambda x: (10 + x**2 - 10 * np.cos(2 * np.pi * x)).sum(1)),
    "Rosenbrock": ((-5, 10), _rosenbrock),
    "Schaffer": ((-100, 100), _schaffer),
    "Schwefel": ((-500, 500), lambda x: (418.9828872724338 - x * np.sin(abs(x) ** 0.5)).sum(1)),
}


def _our_search(f, bounds, count, evaluations, seed):
    grid = Quantics([bounds] * count, _BITS)
    grid.minimise(lambda *x: f(np.array(x).T), evaluations, seed=seed)


def _ttopt_search(size, sites, f, bounds, count, evaluations, seed):
    from ttopt import TTOpt

    low, high = map(float, bounds)
    peer = TTOpt(f, count, low, high, p=size, q=sites, evals=evaluations, with_wrn=False)
    peer.optimize(seed=seed)


def _shifted(name, count, seed):
    (low, high), landscape = LANDSCAPES[name]
    # The box moves by up to 2.5% of its side, which keeps the least value inside it.
    shift = np.random.default_rng(seed).uniform(-0.025, 0.025, count) * (high - low)
    return (low, high), lambda x: landscape(x - shift)


def _evolution(settings, name, count, evaluations, seed):
    """Its error, and that at the nearest point of our grid, whose rounding we cannot escape."""
    from scipy.optimize import differential_evolution

    bounds, f = _shifted(name, count, seed)
    generations = (evaluations - _FOR_POLISH) // (settings["popsize"] * count) - 1
    found = differential_evolution(
        lambda x: f(np.atleast_2d(x.T)),
        [bounds] * count,
        **settings,
        maxiter=generations,
        tol=0,
        vectorized=True,
        updating="deferred",
        rng=seed,
    )
    grid = Quantics([bounds] * count, _BITS)
    return found.fun, f(grid.coordinates(grid.points(*found.x)).T).item()


def _records(search, problem, limit):
    """The time and value of each new least value that a search meets."""
    name, count, evaluations, seed = problem
    bounds, landscape = _shifted(name, count, seed)
    records = []

    def f(x):
        values = landscape(x)
        if not records or values.min() < records[-1].result:
            records.append(Run(clock.seconds, values.min()))
        return values

    clock = Clock()
    search(f, bounds, count, evaluations, seed)
    return records


def _time_to(error, searches):
    # One point of the grid has values that differ by rounding, from tool to tool.
    goal = error + 1e-3 * abs(error) + 1e-12
    return min(run.seconds for records in searches for run in records if run.result <= goal)


def _at_one_shift(problem):
    """Each side's least error, and its time to the worse of those, which both have reached."""
    other = "Alpine", 3, 2000, 99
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
        "Minima: the median error of five shifts after 100,000 evaluations, and the mean time to "
        "an error that we and ttopt both reach. Evolution has the best of three settings",
        *("function", "tngraph", "ttopt", "evolution", "on our grid"),
        *("our time", "ttopt's time", "ratio"),
    )
    for name in list(LANDSCAPES)[: 1 if options.quick else None]:
        if not re.search(options.only, name):
            continue
        count, seeds = 5 if name == "Rosenbrock" else 10, range(1 if options.quick else 5)
        problems = [(name, count, _EVALUATIONS, seed) for seed in seeds]
        columns = list(zip(*map(_at_one_shift, problems), strict=True))
        evolved = min(
            np.median([_evolution(settings, *problem) for problem in problems], 0).tolist()
            for settings in _EVOLUTIONS
        )
        errors = (f"{error:.1e}" for error in (*map(statistics.median, columns[:2]), *evolved))
        ours, theirs = (Seconds(statistics.geometric_mean(column)) for column in columns[2:])
        table.row(name, *errors, ours, theirs, ratio(theirs, ours))
    table.mean()
