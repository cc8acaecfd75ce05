import math
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from benchmarks.hard_integrals import OUT_OF_REACH, SOLVABLE, draw, judge
from benchmarks.integrals import integrands
from tngraph.algorithms import ConvergenceWarning, integrate

pytestmark = pytest.mark.filterwarnings("error::tngraph.algorithms.ConvergenceWarning")
LINE, HALF_LINE = (-math.inf, math.inf), (0, math.inf)


def of_one(f):
    return lambda x: f(x[:, 0])


def assert_solved(found, exact):
    assert found.converged and found.value == pytest.approx(exact, rel=1e-9, abs=0)
    assert abs(found.value - exact) <= 10 * found.error


def unconverged(reason, *arguments, **options):
    with pytest.warns(ConvergenceWarning, match=reason) as caught:
        found = integrate(*arguments, **options)
    assert len(caught) == 1 and caught[0].filename == __file__ and not found.converged
    return found


@pytest.mark.parametrize("count", [1, 10, 40])
def test_smooth_integrals(count):
    for f, exact in integrands(count).values():
        found = integrate(f, [(0, 1)] * count)
        assert found.converged and abs(found.value / exact - 1) < 1e-12


@pytest.mark.parametrize(("power", "count"), [(3, 40), (6, 20), (3, 60)])
def test_mass_in_a_corner_of_many_variables(power, count):
    found = integrate(lambda x: (2 * x).prod(1) ** power + 1, [(0, 1)] * count, 1e-10, 10**6)
    assert_solved(found, (2**power / (power + 1)) ** count + 1)


def few(families):
    """Each family in its fewest variables, and in two."""
    pairs = [(name, count) for name, (_, counts) in families.items() for count in counts]
    return [(name, count) for name, count in pairs if count in (families[name][1][0], 2)]


@pytest.mark.parametrize(
    ("name", "count"), [*few(SOLVABLE), ("kinks", 10), ("hidden steps", 6), ("far Gaussian", 10)]
)
def test_hard_integrals_are_solved(name, count):
    case = draw(name, count, 0)
    value, error, _, converged = integrate(case.f, case.bounds)
    verdict = judge(case, value, error, converged)
    assert verdict.solved and verdict.covered


@pytest.mark.slow
@pytest.mark.parametrize(("name", "count"), few(OUT_OF_REACH))
def test_integrals_out_of_reach_say_so_once(name, count):
    case = draw(name, count, 0)
    with warnings.catch_warnings(record=True, action="always") as caught:
        value, error, evaluations, converged = integrate(case.f, case.bounds, 1e-10, 200_000)
    verdict = judge(case, value, error, converged)
    assert verdict.covered and not verdict.wrong
    assert evaluations <= 200_000 and len(caught) == (not converged)


@given(st.floats(1e-9, 1 - 1e-9), st.floats(-0.9, 10), st.integers(0, 2))
def test_a_break_anywhere_is_found(edge, height, power):
    found = integrate(of_one(lambda x: 1 + height * (x < edge) * (edge - x) ** power), (0, 1))
    assert_solved(found, 1 + height * edge ** (power + 1) / (power + 1))


@given(st.floats(-8, 8), st.floats(-300, 300), st.sampled_from([-math.inf, 0]))
def test_a_gaussian_of_any_scale_is_found(decades, offset, low):
    width, offset = 10**decades, offset if low else abs(offset)
    found = integrate(of_one(lambda x: np.exp(-((x / width - offset) ** 2))), (low, math.inf))
    assert_solved(found, width * math.sqrt(math.pi) / 2 * math.erfc(low / width - offset))


@pytest.mark.parametrize(
    ("f", "bounds", "exact"),
    [
        (lambda x: np.sin(x) / x, (-1, 1), 2 * special.sici(1)[0]),
        (lambda x: (1 - np.cos(x)) / x**2, (0, 1), special.sici(1)[0] + np.cos(1) - 1),
        (lambda x: x**0.5 / (np.exp(x) - 1), HALF_LINE, special.gamma(1.5) * special.zeta(1.5)),
        (lambda x: np.exp(-(x**2)) * np.cosh(x), LINE, np.pi**0.5 * np.exp(0.25)),
        (lambda x: np.sin(np.pi * x) ** -0.5, (0, 1), special.beta(0.25, 0.5) / np.pi),
        (lambda x: np.exp(-1e30 * x), HALF_LINE, 1e-30),
        (lambda x: 1e-300 * (x < 0.3), (0, 1), 3e-301),
    ],
)
def test_formulas_that_fail_in_floats(f, bounds, exact):
    assert_solved(integrate(of_one(f), bounds), exact)


def test_no_point_lies_on_the_boundary():
    def f(x):
        assert ((x > 1) & (x < 2)).all()
        return ((x - 1) * (2 - x)).prod(1) ** -0.9

    unconverged("singularity", f, [(1, 2)] * 2, max_evaluations=10**6)


def test_a_thin_strip_along_part_of_an_edge():
    found = integrate(lambda x: 1 + (x[:, 0] > 0.99999) * (x[:, 1] < 0.1), [(0, 1)] * 2)
    assert_solved(found, 1 + 1e-6)


def test_given_points_are_not_missed():
    def f(x):
        return 1 + 1e10 * np.exp(-(((x - [0.3, 0.7]) / 1e-5) ** 2).sum(1))

    assert_solved(integrate(f, [(0, 1)] * 2, points=[0.3, 0.7]), 1 + np.pi)


def test_a_slanted_kink_converges_to_a_loose_tolerance():
    found = integrate(lambda x: abs(x[:, 0] - x[:, 1]), [(0, 1)] * 2, 1e-3)
    assert found.converged and abs(found.value - 1 / 3) < 1e-3 / 3


@pytest.mark.parametrize("tol", [1e-10, 0.1])
@pytest.mark.parametrize(
    ("f", "bounds"),
    [(np.reciprocal, (0, 1)), (np.reciprocal, (-1, 1)), (lambda x: x / (1 + x**2), LINE)],
)
def test_divergence_never_passes(f, bounds, tol):
    unconverged("diverge", of_one(f), bounds, tol)


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize(
    ("f", "bounds", "tol", "reason"),
    [
        (lambda x: 1 + 1e-7 * x**-1.1, (0, 1), 1e-4, "singularity"),
        (lambda x: 1 + 1e-10 / x, (0, 1), 1e-10, "singularity"),
        (lambda x: 1 + 1e-11 / (1 - x), (0, 1), 1e-4, "singularity"),
        (lambda x: np.exp(-x) + 1e-7 / (1 + x), HALF_LINE, 1e-5, "slow tail"),
        (lambda x: np.exp(x) + 1e-12 / (1 - x), (-math.inf, 0), 1e-5, "slow tail"),
        (np.reciprocal, (1, math.inf), 1e-10, "slow tail"),
    ],
)
def test_faint_divergence_never_passes(f, bounds, tol, reason, count):
    found = unconverged(reason, of_one(f), [bounds] + [(0, 1)] * (count - 1), tol)
    assert found.error == math.inf


@pytest.mark.parametrize("tol", [1e-3, 1e-6])
@pytest.mark.parametrize("rate", [1e-3, 1e-2, 0.1])
@pytest.mark.parametrize(
    ("f", "bounds"),
    [
        (lambda x, rate: 1 + 1e-8 * x ** (rate - 1), (0, 1)),
        (lambda x, rate: 1 + 1e-8 * (1 - x) ** (rate - 1), (0, 1)),
        (lambda x, rate: np.exp(-x) + 1e-8 * (1 + x) ** (-1 - rate), HALF_LINE),
    ],
)
def test_the_error_covers_a_slow_end(f, bounds, rate, tol):
    with warnings.catch_warnings(action="ignore"):
        found = integrate(lambda x: f(x[:, 0], rate), bounds, tol)
    assert abs(found.value - (1 + 1e-8 / rate)) <= 2 * found.error
    assert found.error < 1e-4 or (rate < 0.1 and f(1 - 1e-15, rate) > 2)  # floats are coarse at 1
    assert found.converged == (found.error <= tol)


def test_a_formula_may_raise_far_out():
    f = np.vectorize(lambda x: 1 / (1 + math.pow(x, 4)))
    assert_solved(integrate(of_one(f), HALF_LINE), math.pi / 8**0.5)


def test_single_precision_reaches_its_own_tolerance():
    f = of_one(lambda x: np.exp(x.astype(np.float32)))
    assert integrate(f, (0, 1), 1e-6).converged
    assert unconverged("noise", f, (0, 1)).value == pytest.approx(math.e - 1, rel=1e-6)


def test_a_column_of_values_is_accepted():
    assert_solved(integrate(np.exp, (0, 1)), math.e - 1)
    assert_solved(integrate(np.vectorize(math.exp, [float]), (0, 1)), math.e - 1)


def test_a_fast_wave_is_limited_by_rounding_and_not_by_noise():
    found = unconverged(r"\(rounding\)", lambda x: np.cos(1e4 * x), (0, 1))
    assert abs(found.value - math.sin(1e4) / 1e4) <= found.error < 1e-11


def test_a_budget_too_small_for_any_estimate():
    unconverged("before a first estimate", lambda x: x.sum(1), [(0, 1)] * 3, max_evaluations=50)


def test_only_zeros():
    found = unconverged("only zeros", lambda x: 0 * x[:, 0], [(0, 1)] * 2, max_evaluations=10**4)
    assert found[:2] == (0, math.inf)


@pytest.mark.parametrize("count", [1, 2, 7])
@pytest.mark.parametrize("budget", [1, 20, 300, 700])
def test_the_budget_holds(count, budget):
    sizes = []

    def f(x):
        sizes.append(len(x))
        return abs(x - 0.3).sum(1) + (x[:, 0] < 0.45)

    found = unconverged("max_evaluations", f, [(0, 1)] * count, max_evaluations=budget)
    assert sum(sizes) == found.evaluations <= budget


def test_options():
    def f(x):
        return np.exp(1j * x.sum(1)) * abs(x[:, 2] - 0.5)

    records, plain = [], integrate(f, [(0, 1)] * 6)
    with ThreadPoolExecutor(2) as executor:
        assert integrate(f, [(0, 1)] * 6, executor=executor, callback=records.append) == plain
    assert records[-1]["value"] == plain.value
    assert_solved(integrate(f, [(0, 1)] * 6, topology="random", seed=5), plain.value)
    unconverged("max_bond", lambda x: np.cos(x.sum(1)), [(0, 1)] * 9, max_bond=1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bounds": (1, 0)}, "variable 0 has the bounds"),
        ({"bounds": (math.inf, math.inf)}, "variable 0 has the bounds"),
        ({"bounds": (0, math.nan)}, "bounds must be"),
        ({"tol": -1}, "tol"),
        ({"max_evaluations": 0}, "max_evaluations"),
        ({"points": [2]}, "outside the bounds"),
        ({"bond": 2}, "bond"),
        ({"f": lambda x: 1.0}, "numpy.vectorize"),
        ({"f": math.exp}, "numpy.vectorize"),
        ({"f": lambda x: 1 if x[0] < x[1] else 0, "bounds": [(0, 1)] * 2}, "numpy.vectorize"),
        ({"f": of_one(lambda x: np.sqrt(x - 0.5))}, "nan at the point"),
        ({"f": of_one(lambda x: np.sqrt(5 - x)), "bounds": HALF_LINE}, "nan at the point"),
        ({"f": of_one(lambda x: np.where(abs(x - 0.3) < 1e-3, np.inf, 1))}, "inf at the point"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        integrate(**{"f": of_one(np.exp), "bounds": (0, 1)} | change)
