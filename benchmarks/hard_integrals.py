"""Hard integrals with closed forms, drawn from seeds.

A family takes a random generator and a number of variables, and gives a `Case`.
"""

import math
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import integrate, special

LINE, HALF_LINE, UNIT = (-math.inf, math.inf), (0, math.inf), (0, 1)


class Case(NamedTuple):
    f: Callable
    bounds: list
    exact: Any
    """NaN if the integral diverges."""
    scale: float = 0.0
    """Of the integrand, where the integral cancels."""


def _decades(random, low, high, size=None):
    return 10.0 ** random.uniform(low, high, size)


def _product(factors, bounds, integrals):
    return Case(lambda x: factors(x).prod(1), bounds, np.prod(integrals))


def _bell_integrals(centres, widths):
    ends = special.erf((1 - centres) / widths) + special.erf(centres / widths)
    return widths * np.sqrt(np.pi) / 2 * ends


# Genz's six families


def oscillatory(random, count):
    rates, phase = random.uniform(0, 30 / count**0.75, count), random.uniform(0, 2 * np.pi)
    exact = (np.exp(1j * phase) * np.prod(np.expm1(1j * rates) / (1j * rates))).real
    return Case(lambda x: np.cos(phase + x @ rates), [UNIT] * count, exact, 1.0)


def product_peak(random, count):
    widths, centres = _decades(random, -2, 0, count), random.random(count)
    integrals = (np.arctan((1 - centres) / widths) + np.arctan(centres / widths)) / np.pi
    return _product(
        lambda x: widths / np.pi / (widths**2 + (x - centres) ** 2), [UNIT] * count, integrals
    )


def corner_peak(random, count):
    rates = random.uniform(0.1, 1, count) * 6 / count

    def laplace(t):
        """The power is a mixture of exponentials, each of which is a product."""
        weight = np.exp(special.xlogy(count, t) - t - special.gammaln(count + 1))
        return weight * special.exprel(-t * rates).prod()

    exact = integrate.quad(laplace, 0, 4 * count + 60, epsabs=0, epsrel=1e-13)[0]
    return Case(lambda x: (1 + x @ rates) ** -(count + 1.0), [UNIT] * count, exact)


def gaussian(random, count):
    widths, centres = _decades(random, -1.3, 0, count), random.random(count)
    integrals = _bell_integrals(centres, widths)
    return _product(lambda x: np.exp(-(((x - centres) / widths) ** 2)), [UNIT] * count, integrals)


def kinks(random, count):
    rates, centres = random.uniform(0.5, 5, count), random.random(count)
    integrals = -(np.expm1(-rates * centres) + np.expm1(-rates * (1 - centres))) / rates
    return Case(lambda x: np.exp(-abs(x - centres) @ rates), [UNIT] * count, integrals.prod())


def discontinuous(random, count):
    rates, edges = random.uniform(0.1, 2, count), np.ones(count)
    edges[:2] = random.uniform(0.05, 1, count)[:2]
    exact = np.prod(np.expm1(rates * edges) / rates)
    return Case(lambda x: np.exp(x @ rates) * (x < edges).all(1), [UNIT] * count, exact)


# Jumps and peaks


def hidden_steps(random, count):
    """Just beside the ends and the binary fractions, where rules have no nodes."""
    offsets = _decades(random, -8, -2, count) * random.choice([-1, 1], count)
    edges = (random.choice([0, 0, 0.5, 0.25, 0.625], count) + offsets) % 1
    return _product(lambda x: 1.0 + (x < edges), [UNIT] * count, 1 + edges)


def staircase(random, count):
    stairs = random.uniform(3, 40 / count + 3, count)
    whole = np.floor(stairs)
    exact = (whole * (whole - 1) / 2 / stairs + whole * (1 - whole / stairs)).sum()
    return Case(lambda x: np.floor(x * stairs).sum(1), [UNIT] * count, exact)


def small_box(random, count):
    sides = np.full(count, _decades(random, -3, -2) ** (1 / count))
    lows = random.random(count) * (1 - sides)
    level = random.choice([0, 1])
    exact = level + sides.prod()
    return Case(lambda x: level + ((lows < x) & (x < lows + sides)).all(1), [UNIT] * count, exact)


def narrow_peak(random, count, level=0.0):
    width, centres = _decades(random, -4, -3) ** (1 / count), random.random(count)
    mass = _bell_integrals(centres, width).prod()

    def f(x):
        return level * np.exp(x.sum(1)) + np.exp(-((x - centres) ** 2).sum(1) / width**2) / mass

    return Case(f, [UNIT] * count, level * (np.e - 1) ** count + 1)


def three_peaks(random, count):
    widths = _decades(random, -3, -2, 3) ** (1 / count**0.6)
    centres = random.random((3, count))
    masses = _bell_integrals(centres, widths[:, None]).prod(1)

    def f(x):
        return np.exp(-((x[:, None] - centres) ** 2).sum(2) / widths**2) @ (1 / masses)

    return Case(f, [UNIT] * count, 3.0)


def wide_box(random, count):
    centres, reach = random.uniform(-3, 3, count), _decades(random, 2, 8)
    bounds = [(-reach, reach * random.uniform(0.5, 2))] * count
    return Case(lambda x: np.exp(-((x - centres) ** 2).sum(1)), bounds, np.pi ** (count / 2))


# Singularities


def powers(random, count):
    power = random.uniform(-0.85, 0.7, count)
    return _product(lambda x: x**power, [UNIT] * count, 1 / (1 + power))


def logarithms(random, count):
    ends = _decades(random, -1, 0.3, count)
    exact = ends.prod() * (np.log(ends) - 1).sum()
    return Case(lambda x: np.log(x).sum(1), [(0, end) for end in ends], exact)


def arcsine(random, count):
    lows = random.uniform(-2, 2, count)
    highs = lows + random.uniform(0.5, 3, count)
    bounds = list(zip(lows, highs, strict=True))
    return _product(lambda x: ((x - lows) * (highs - x)) ** -0.5, bounds, [np.pi] * count)


def power_at_one(random, count):
    """Floats are too coarse near 1 for the stronger of these."""
    power = random.uniform(-0.9, 0, count)
    return _product(lambda x: (1 - x) ** power, [UNIT] * count, 1 / (1 + power))


def inner_cusp(random, count):
    power, centres = random.uniform(-0.5, 0.9, count), random.random(count)
    integrals = (centres ** (1 + power) + (1 - centres) ** (1 + power)) / (1 + power)
    return _product(lambda x: abs(x - centres) ** power, [UNIT] * count, integrals)


def singular_corner(random, count):
    power = random.uniform(-1.2, -0.3)
    terms = [(-1) ** (count - k) * math.comb(count, k) * k ** (count + power) for k in range(1, 5)]
    exact = sum(terms) / special.poch(power + 1, count)
    return Case(lambda x: x.sum(1) ** power, [UNIT] * count, exact)


# Waves


def fast_wave(random, count):
    rates = _decades(random, 2, 4, count) ** (1 / count**0.5)
    integrals = 1 + np.sin(rates) / rates
    return _product(lambda x: 1 + np.cos(rates * x), [UNIT] * count, integrals)


def complex_wave(random, count):
    rates = random.uniform(-2, 1, count) + 1j * random.uniform(-40, 40, count) / count
    exact = np.prod(np.expm1(rates) / rates)
    return Case(lambda x: np.exp(x @ rates), [UNIT] * count, exact, np.exp(rates.real / 2).prod())


def cancelling(random, count):
    rates, reach = random.uniform(0.5, 6, count), random.uniform(0.5, 1.5)
    return Case(lambda x: np.sin(x @ rates), [(-reach, reach)] * count, 0.0, (2 * reach) ** count)


# Infinite bounds


def far_gaussian(random, count):
    widths = _decades(random, -6, 6) * random.uniform(0.5, 2, count)
    centres = widths * random.choice([-1, 1], count) * _decades(random, 0, 3 / count, count)

    def f(x):
        return np.exp(-(((x - centres) / widths) ** 2).sum(1))

    return Case(f, [LINE] * count, np.prod(widths * np.pi**0.5))


def two_gaussians(random, count):
    centres = random.choice([-1, 1], count) * _decades(random, 0.3, 2.5 / count + 0.3, count)

    def f(x):
        return np.exp(-(x**2).sum(1)) + np.exp(-((x - centres) ** 2).sum(1))

    return Case(f, [LINE] * count, 2 * np.pi ** (count / 2))


def correlated(random, count):
    couplings = random.uniform(-0.4, 0.4, count - 1)
    precision = np.eye(count) + np.diag(couplings, 1) + np.diag(couplings, -1)
    exact = np.sqrt(np.pi**count / np.linalg.det(precision))
    return Case(lambda x: np.exp(-(x @ precision * x).sum(1)), [LINE] * count, exact)


def gamma(random, count):
    shapes, units = random.uniform(0.3, 6, count), _decades(random, -5 / count, 5 / count, count)
    return _product(
        lambda x: (x / units) ** (shapes - 1) * np.exp(-x / units),
        [HALF_LINE] * count,
        units * special.gamma(shapes),
    )


def heavy_tails(random, count):
    power, starts = random.uniform(1.2, 4, count), random.uniform(-5, 5, count)
    bounds = [(-math.inf, start) for start in starts]
    return _product(lambda x: (1 + starts - x) ** -power, bounds, 1 / (power - 1))


def overflowing(random, count):
    """Written as a physicist would: far out it is infinity over infinity."""
    heat = _decades(random, -2, 2, count)
    return _product(
        lambda x: (x / heat) ** 4 * np.exp(x / heat) / (np.exp(x / heat) - 1) ** 2,
        [HALF_LINE] * count,
        heat * 4 * np.pi**4 / 15,
    )


def damped_wave(random, count):
    rates = random.uniform(1, 20 / count, count)
    return _product(
        lambda x: np.exp(-x) * np.cos(rates * x), [HALF_LINE] * count, 1 / (1 + rates**2)
    )


# Where the default tolerance is out of reach, and the result must say so


def single_precision(random, count):
    case = oscillatory(random, count)
    return Case(lambda x: (2 + case.f(x)).astype(np.float32), case.bounds, 2 + case.exact)


def noisy(random, count):
    case, level = kinks(random, count), _decades(random, -8, -3)
    return case._replace(f=lambda x: case.f(x) * random.normal(1, level, len(x)))


def ball(random, count):
    radius = random.uniform(0.15, 0.4)
    centres = random.uniform(radius, 1 - radius, count)
    exact = np.pi ** (count / 2) / math.gamma(count / 2 + 1) * radius**count
    return Case(lambda x: ((x - centres) ** 2).sum(1) < radius**2, [UNIT] * count, exact)


def simplex(random, count, power=0):
    """A jump across a plane, or with a power of 1 a kink."""
    rates = random.uniform(1, 2, count)
    exact = 1 / rates.prod() / math.factorial(count + power)
    return Case(lambda x: (x @ rates < 1) * (1 - x @ rates) ** power, [UNIT] * count, exact)


def sinc(random, count):
    rate = random.uniform(0.5, 5)
    return _product(lambda x: np.sin(rate * x) / x, [HALF_LINE] * count, [np.pi / 2] * count)


def divergent_end(random, count):
    power, end = random.choice([1, 1, 1.01, 2, 5]), random.choice([0, 1, random.random()])
    return Case(lambda x: abs(x[:, 0] - end) ** -power + x.sum(1), [UNIT] * count, math.nan)


def divergent_tail(random, count):
    power = random.choice([1, 0.99, 0.5, 0, -1])
    return Case(lambda x: (1 + x.sum(1)) ** -(power * count), [HALF_LINE] * count, math.nan)


def needle(random, count):
    """Zero at every point that a search can afford."""
    centres = random.random(count)
    return Case(lambda x: (abs(x - centres) < 5e-11).all(1), [UNIT] * count, 1e-10**count)


# Each family, with the numbers of variables that it is drawn in.
SOLVABLE = {
    "oscillatory": (oscillatory, [1, 2, 10, 100]),
    "product peak": (product_peak, [1, 3, 30]),
    "corner peak": (corner_peak, [1, 3, 10]),
    "Gaussian": (gaussian, [2, 10, 100]),
    "kinks": (kinks, [1, 2, 10]),
    "discontinuous": (discontinuous, [1, 2, 20]),
    "hidden steps": (hidden_steps, [1, 2, 6]),
    "staircase": (staircase, [1, 3]),
    "small box": (small_box, [1, 2, 3]),
    "narrow peak": (narrow_peak, [1, 2, 3]),
    "peak on a slope": (partial(narrow_peak, level=1.0), [1, 2, 3]),
    "three peaks": (three_peaks, [1, 2, 6]),
    "wide box": (wide_box, [1, 3]),
    "powers": (powers, [1, 2, 10]),
    "logarithms": (logarithms, [1, 5]),
    "arcsine": (arcsine, [1, 3]),
    "singular corner": (singular_corner, [2, 3]),
    "fast wave": (fast_wave, [1, 2]),
    "complex wave": (complex_wave, [1, 3, 30]),
    "cancelling": (cancelling, [1, 2, 10]),
    "far Gaussian": (far_gaussian, [1, 2, 10]),
    "two Gaussians": (two_gaussians, [1, 2, 4]),
    "correlated": (correlated, [2, 4]),
    "gamma": (gamma, [1, 2, 20]),
    "heavy tails": (heavy_tails, [1, 4]),
    "overflowing": (overflowing, [1, 2]),
    "damped wave": (damped_wave, [1, 2]),
}
OUT_OF_REACH = {
    "power at 1": (power_at_one, [1, 2]),
    "inner cusp": (inner_cusp, [1, 2]),
    "float32": (single_precision, [1, 2, 10]),
    "noisy": (noisy, [1, 2, 5]),
    "ball": (ball, [2, 3]),
    "simplex": (simplex, [2]),
    "slanted kink": (partial(simplex, power=1), [2]),
    "sinc": (sinc, [1]),
    "divergent end": (divergent_end, [1, 2]),
    "divergent tail": (divergent_tail, [1, 2]),
    "needle": (needle, [1, 3]),
}
FAMILIES = SOLVABLE | OUT_OF_REACH


def draw(name, count, seed):
    random = np.random.default_rng([seed, count, zlib.crc32(name.encode())])
    return FAMILIES[name][0](random, count)


class Verdict(NamedTuple):
    solved: bool
    """Right, and marked as converged."""
    wrong: bool
    """Wrong, and marked as converged."""
    covered: bool
    """The true error is at most ten times the reported one."""


def judge(case, value, error, converged, tol=1e-10):
    """Right is within ten times `tol`, or 1e-12 of the scale of an integrand that cancels."""
    if np.isnan(case.exact):
        return Verdict(solved=False, wrong=converged, covered=not converged)
    gap = abs(value - case.exact)
    right = bool(gap <= max(10 * tol * abs(case.exact), 1e-12 * case.scale))
    rounding = 1e-15 * abs(case.exact)  # of the closed form
    return Verdict(converged and right, converged and not right, bool(gap <= 10 * error + rounding))
