"""Integrals against closed forms and SciPy."""

import math
import re
import time
import warnings
from functools import partial

import numpy as np
from scipy.integrate import cubature, quad
from scipy.special import erf

from benchmarks.hard_integrals import FAMILIES, OUT_OF_REACH, SOLVABLE, Verdict, draw, judge
from benchmarks.harness import Seconds, Table, once
from tngraph.algorithms import integrate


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


_TOL, _MOST_PEER_VARIABLES, _MOST_PEER_EVALUATIONS = 1e-10, 3, 10**7


def _ours(case):
    value, error, _, converged = integrate(case.f, case.bounds)
    return value, error, converged


def _scipy(case):
    """At our tolerance, and within our budget."""
    low, high = np.array(case.bounds, float).T
    atol = 1e-13 * case.scale
    if len(low) == 1:
        is_complex = np.iscomplexobj(case.exact)

        def f(x):
            return case.f(np.array([[x]])).item()

        limits = {"epsabs": atol, "epsrel": _TOL, "limit": 5000, "complex_func": is_complex}
        with warnings.catch_warnings(record=True) as complaints, np.errstate(all="ignore"):
            warnings.simplefilter("always")
            value, error = quad(f, *case.bounds[0], **limits)
        return value, abs(error), not complaints and bool(np.isfinite(value))

    def parts(x):
        values = case.f(x) + 0j
        return np.column_stack([values.real, values.imag])

    # Each subdivision makes 2**n boxes, and evaluates 21**n points in each, twice.
    most = _MOST_PEER_EVALUATIONS // (2 * 42 ** len(low))
    found = cubature(parts, low, high, rtol=_TOL, atol=atol, max_subdivisions=most)
    value = complex(*found.estimate)
    return value, found.error.sum(), found.status == "converged" and bool(np.isfinite(value))


def _trial(tool, case):
    start = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        found = tool(case)
    return *judge(case, *found), time.process_time() - start


def hard(options, seeds=(1, 3)):
    """Even seeds are for tuning, and odd ones for figures."""
    seeds = seeds[:1] if options.quick else seeds
    table = Table(
        "Hard integrals: how many were solved, wrong but converged, within ten times their error; "
        "and their CPU time",
        *("family", "cases", "tngraph", f"cases in at most {_MOST_PEER_VARIABLES} variables"),
        *("tngraph", "SciPy"),
    )

    def row(name, *columns):
        def summary(trials):
            *counts, seconds = np.reshape(trials, (-1, len(Verdict._fields) + 1)).sum(0)
            return f"{', '.join(f'{count:.0f}' for count in counts)}; {Seconds(seconds)}"

        everything, few, theirs = columns
        table.row(
            name, len(everything), summary(everything), len(few), *map(summary, (few, theirs))
        )

    for title, families in (("all solvable", SOLVABLE), ("all out of reach", OUT_OF_REACH)):
        totals = [], [], []
        for name in filter(partial(re.search, options.only), families):
            counts = FAMILIES[name][1][: 1 if options.quick else None]
            cases = [draw(name, count, seed) for count in counts for seed in seeds]
            ours = [_trial(_ours, case) for case in cases]
            few = [at for at, case in enumerate(cases) if len(case.bounds) <= _MOST_PEER_VARIABLES]
            columns = ours, [ours[at] for at in few], [_trial(_scipy, cases[at]) for at in few]
            row(name, *columns)
            for total, column in zip(totals, columns, strict=True):
                total += column
        row(title, *totals)
