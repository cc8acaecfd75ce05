"""Integrals against closed forms and SciPy."""

import math
from functools import partial

import numpy as np
from scipy.special import erf

from benchmarks.harness import Table, once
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
