"""Calculus and differential equations on quantics grids, against closed forms."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy import cos, exp, pi, sin
from scipy.special import erf, j0, j1

from benchmarks.harness import Table, once
from benchmarks.networks import chosen
from tngraph.algorithms import Quantics, heat, poisson, schroedinger

_PROBES = 20_000
_UNIT, _SQUARE, _PLANE = (0, 1), [(0, 1)] * 2, [(-8, 8)] * 2


class Case(NamedTuple):
    name: str
    bounds: Any
    bits: int
    given: Callable
    operation: Callable
    exact: Callable


def _bell(*x):
    return exp(-sum(along**2 for along in x))


def _soliton(x, time):
    """The bound state of the well -1 / cosh(x)**2."""
    return exp(0.5j * time) / np.cosh(x)


TARGETS = [
    Case(
        "second derivative of a Gaussian",
        (-8, 8),
        30,
        _bell,
        lambda f: f.derivative(order=2),
        lambda x: (4 * x * x - 2) * _bell(x),
    ),
    Case("Poisson, source exp(x)", _UNIT, 30, exp, poisson, lambda x: 1 + (np.e - 1) * x - exp(x)),
    Case(
        "Poisson, source not 0 at the walls",
        _SQUARE,
        15,
        lambda x, y: 2 * x * (1 - x) + 2 * y * (1 - y),
        poisson,
        lambda x, y: x * (1 - x) * y * (1 - y),
    ),
    Case(
        "Poisson, values exp(xy)",
        _SQUARE,
        15,
        lambda x, y: -(x * x + y * y) * exp(x * y),
        lambda f: poisson(f, values=lambda x, y: exp(x * y)),
        lambda x, y: exp(x * y),
    ),
    Case(
        "Poisson, periodic",
        _PLANE,
        15,
        lambda x, y: 4 * (1 - x * x - y * y) * _bell(x, y),
        lambda f: poisson(f, "periodic"),
        lambda x, y: _bell(x, y) - pi / 256,
    ),
    Case(
        "heat, from 1 between cold walls",
        _UNIT,
        30,
        np.ones_like,
        lambda f: heat(f, 0.0025),
        lambda x: erf(10 * x) + erf(10 - 10 * x) - 1,
    ),
    Case(
        "heat, from a Gaussian",
        _PLANE,
        15,
        _bell,
        lambda f: heat(f, 0.25),
        lambda x, y: _bell(x, y) ** 0.5 / 2,
    ),
]
OTHERS = [
    Case(
        "derivative of J0(300 x)",
        _UNIT,
        30,
        lambda x: j0(300 * x),
        lambda f: f.derivative(),
        lambda x: -300 * j1(300 * x),
    ),
    Case(
        "third derivative of log(0.01 + x)",
        _UNIT,
        40,
        lambda x: np.log(0.01 + x),
        lambda f: f.derivative(order=3),
        lambda x: 2 / (0.01 + x) ** 3,
    ),
    Case(
        "mixed derivative of sin(xy)",
        [(0, 3)] * 2,
        30,
        lambda x, y: sin(x * y),
        lambda f: f.derivative(0).derivative(1),
        lambda x, y: cos(x * y) - x * y * sin(x * y),
    ),
    Case(
        "cumulative integral of a Lorentzian",
        (-1, 2),
        30,
        lambda x: 1e4 / (1 + 1e8 * x * x),
        lambda f: f.cumulative(),
        lambda x: np.arctan(1e4 * x) + np.arctan(1e4),
    ),
    Case(
        "convolution of two boxes",
        (-1, 1),
        30,
        lambda x: 1.0 * (abs(x) < 0.3),
        lambda f: f.convolve(f),
        lambda x: np.maximum(0.6 - abs(x), 0),
    ),
    Case(
        "Poisson, periodic, of exp(sin)",
        (0, 2 * pi),
        30,
        lambda x: (sin(x) - cos(x) ** 2) * exp(sin(x)),
        lambda f: poisson(f, "periodic"),
        lambda x: exp(sin(x)) - np.i0(1),
    ),
    Case(
        "heat, from a tilted Gaussian",
        [(-9, 9)] * 2,
        15,
        lambda x, y: _bell(x + y, (x - y) / 2),
        lambda f: heat(f, 0.125),
        lambda x, y: _bell((x + y) / 2**0.5, (x - y) / 5**0.5) / 2.5**0.5,
    ),
    Case(
        "Schroedinger, a bound state",
        (-30, 30),
        30,
        lambda x: _soliton(x, 0),
        lambda f: schroedinger(f, 5, lambda x: -(np.cosh(x) ** -2.0)),
        lambda x: _soliton(x, 5),
    ),
]


def _probes(grid):
    """Half anywhere, and half at every distance from the bounds."""
    random, shape = np.random.default_rng(0), (_PROBES // 2, len(grid.bounds))
    distances = (2 ** random.uniform(0, grid.bits, shape)).astype(np.int64) - 1
    ends = np.where(random.random(shape) < 0.5, distances, 2**grid.bits - 1 - distances)
    cells = np.vstack([random.integers(2**grid.bits, size=shape), ends])
    return (grid.origin + grid.steps * cells).T


def _table(title, cases, options):
    table = Table(title, "case", "points", "time, with learning", "error", "stated error")
    for case in chosen(options, cases):
        grid = Quantics(case.bounds, case.bits)
        seconds, found = once(lambda c=case, g=grid: c.operation(g.interpolate(c.given)))
        at = _probes(grid)
        expected = case.exact(*at)
        errors = np.array([abs(found(*at) - expected).max(), found.error]) / abs(expected).max()
        points = " x ".join([f"2^{case.bits}"] * len(grid.bounds))
        table.row(case.name, points, seconds, *(f"{error:.0e}" for error in errors))


def calculus(options):
    poisson(Quantics(_UNIT, 12).interpolate(cos))  # imports, and compiled kernels
    _table("Calculus: the targets", TARGETS, options)
    _table("Calculus: other cases", OTHERS, options)
