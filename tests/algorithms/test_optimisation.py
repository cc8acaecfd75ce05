import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tngraph as tg
from benchmarks.optima import LANDSCAPES
from tests.oracles import assert_close, tree_array
from tngraph.algorithms import BlackBox, Quantics, extremes, maximise, minimise


def lookup(array):
    return lambda points: array[tuple(points.T)]


@pytest.mark.parametrize("topology", ["chain", "random"])
@pytest.mark.parametrize("sites", [1, 2, 9])
def test_optima_on_a_grid(topology, sites):
    array = tree_array(tree := tg.Tree.random([3] * sites, 3, topology))
    searched = (
        run(lookup(array), [3] * sites, 5000, topology=topology) for run in (minimise, maximise)
    )
    for least, greatest in (extremes(tree, 200), searched):
        assert_close(np.array([least.value, greatest.value]), [array.min(), array.max()])
        assert array[tuple(least.point)] == array.min()


def test_a_grid_that_fits_the_budget_is_enumerated():
    def needle(points):
        return -1.0 * (points == np.arange(16) % 2).all(1)

    found = minimise(needle, [2] * 16, 2**16)
    assert found.value == -1 and found.evaluations == 2**16


def test_enumeration_goes_on_past_the_points_that_are_held():
    box = BlackBox(lambda points: -points[:, 0], [10**5])
    box(np.arange(10**5 - 10)[:, None])
    assert minimise(box, box.dims, 10).value == 1 - 10**5


def test_memory_follows_the_budget_and_not_the_dims():
    tracemalloc.start()
    try:
        found = minimise(lambda points: abs(points - 1234567).sum(1), [10**7] * 2, 3000)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert found.value == 0 and peak < 2**25


def test_a_rugged_landscape():
    bounds, f = LANDSCAPES["Rastrigin"]
    found = Quantics([bounds] * 10, 25).minimise(lambda *x: f(np.array(x).T - 0.77))
    assert found.evaluations <= 10**5 and found.value < 1e-8
    assert_close(found.point, np.full(10, 0.77), 1e-5)


def search(f, bounds, *more, **options):
    """For a function of (n, variables) coordinates."""
    return Quantics(bounds, 25).minimise(lambda *x: f(np.array(x).T), *more, **options)


def test_a_curved_valley():
    bounds, f = LANDSCAPES["Rosenbrock"]
    found = search(f, [bounds] * 5, 40_000)
    assert found.value < 1e-8
    assert_close(found.point, np.ones(5), 1e-4)


def test_a_narrow_rotated_valley():
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(6, 6)))[0] * np.logspace(0, 3, 6)
    found = search(lambda x: (((x - 0.4) @ axes) ** 2).sum(1), [(-1, 1)] * 6, 10_000)
    assert_close(found.point, np.full(6, 0.4), 1e-4)


@pytest.mark.parametrize(
    ("count", "centre", "radius"), [(2, 0.0, 1.0), (2, 0.63, 0.04), (12, 0.0, 0.7)]
)
def test_an_optimum_on_the_edge_of_what_is_allowed(count, centre, radius):
    def f(x):
        return np.where(((x - centre) ** 2).sum(1) <= radius**2, x.sum(1), np.inf)

    found = search(f, [(-2, 2)] * count, 50_000)
    assert found.value == pytest.approx(count * centre - radius * count**0.5, abs=1e-4)


@given(st.lists(st.integers(1, 4), min_size=1, max_size=4), st.floats(0, 1), st.integers(0, 99))
def test_a_small_grid_with_holes_is_solved(dims, share, seed):
    random = np.random.default_rng(seed)
    array = np.where(random.random(dims) < share, -np.inf, random.normal(size=dims))
    array.flat[random.integers(array.size)] = 0
    found = maximise(lookup(array), dims, 2000, seed)
    assert found.value == array.max() == array[tuple(found.point)]


@given(st.integers(1, 600), st.integers(1, 52), st.booleans())
def test_the_best_point_seen_is_given_within_the_budget(budget, bits, midpoints):
    midpoints &= bits <= 50  # past that, floats round the last one onto its bound
    grid, seen = Quantics([(-1, 2), (0, 5)], bits, midpoints=midpoints), []

    def f(x, y):
        seen.extend(values := np.sin(5 * x) + (y - x) ** 2)
        return values

    found = grid.minimise(f, budget)
    assert len(seen) == found.evaluations <= budget and found.value == min(seen)
    assert_close(grid.coordinates(grid.points(*found.point))[:, 0], found.point, least=1.0)


def test_a_search_that_meets_no_allowed_point_says_so_and_takes_a_start():
    def f(x):
        return np.where(abs(x - 0.3).max(1) < 1e-3, x.sum(1), np.inf)

    with pytest.raises(ValueError, match="no allowed point"):
        search(f, [(0, 1)] * 3, 2000)
    found = search(f, [(0, 1)] * 3, 20_000, start=[0.3] * 3)
    assert found.value == pytest.approx(3 * 0.299, abs=1e-5)


def test_a_search_goes_on_from_its_black_box():
    box = BlackBox(lambda points: np.cos(points @ np.arange(30)), [4] * 30)
    first = minimise(box, box.dims, 3000)
    assert minimise(box, box.dims, 1, seed=1).value <= first.value


@pytest.mark.parametrize(
    ("run", "value"), [(minimise, np.nan), (minimise, -np.inf), (maximise, np.inf)]
)
def test_other_values_that_are_not_finite_are_errors(run, value):
    with pytest.raises(ValueError, match=f"gave {value} at the point"):
        run(lambda points: np.full(len(points), value), [3, 3])


@pytest.mark.parametrize(
    "options", [{"start": [3, 0]}, {"start": [0.5, 0]}, {"max_evaluations": 0}, {"digits": 3}]
)
def test_bad_options(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        minimise(lambda points: points.sum(1), [3, 3], **options)


def test_a_box_that_holds_infinity_saves_and_is_refused_by_tci(tmp_path):
    box = tg.algorithms.BlackBox(lambda p: np.where(p[:, 0] < 2, np.inf, p.sum(1)), [4, 4])
    assert minimise(box, [4, 4]).value == 2
    box.save(tmp_path / "box")
    loaded = tg.load(tmp_path / "box")
    assert np.array_equal(loaded.values, box.values) and loaded.largest == box.largest <= 6
    with pytest.raises(ValueError, match="infinite values"):
        tg.algorithms.tci(loaded, [4, 4])
