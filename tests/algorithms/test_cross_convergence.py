"""What `converged`, `error` and `reason` promise."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tngraph as tg
from benchmarks.cross_cases import draw
from benchmarks.hard_cross import judge
from tests.oracles import all_points, assert_close, tree_array, values
from tngraph.algorithms import BlackBox, ConvergenceWarning, Quantics, minimise, tci
from tngraph.algorithms.cross.prediction import Submatrix, predict, predict_submatrices

TOPOLOGIES = ["chain", "balanced", "random"]
QUICK = [
    *("peaks beside boundaries", "peaks on a background", "2-D peaks on boundaries", "ridge"),
    *("steps beside boundaries", "narrow intervals", "disc, 8 bits", "singular end"),
    *("faint noise", "noisy peak", "float32", "float32 arithmetic", "faint part of high rank"),
    *("two wells", "wells on a tree", "cold Potts chain", "mixture on a tree", "named entries"),
]


@pytest.mark.slow
@pytest.mark.parametrize("name", QUICK)
def test_hard_functions(name):
    verdict = judge(draw(name, 0))
    assert verdict.solved and verdict.honest


def test_a_disc_that_is_too_large_to_check_in_full():
    def disc(x, y):
        return (x - 0.501) ** 2 + (y - 0.37) ** 2 < 0.011**2

    learned = Quantics([(0, 1)] * 2, 12, "interleaved").interpolate(disc, start=[(0.5, 0.37)])
    x, y = np.mgrid[1950:2150, 1420:1620] / 2**12
    assert learned.cross.converged and learned.cross.evaluations < 2**20
    assert abs(learned(x, y) - disc(x, y)).max() < 1e-9


@pytest.mark.filterwarnings("ignore::tngraph.algorithms.ConvergenceWarning")
@given(
    st.sampled_from(TOPOLOGIES),
    st.sampled_from([{}, {"max_bond": 3}, {"max_sweeps": 1}, {"max_evaluations": 1500}]),
    st.integers(0, 1000),
)
def test_the_error_is_that_of_all_values_seen(topology, limit, seed):
    weights, asked = np.random.default_rng(seed).uniform(0.2, 2, 9), []

    def f(points):
        asked.append(points.copy())
        return 1 / (1 + points @ weights)

    found = tci(f, [4] * 9, 1e-6, seed, topology=topology, **limit)
    points = np.concatenate(asked)
    worst = abs(found.tree.evaluate(points) - f(points)).max()
    assert found.error == pytest.approx(worst, rel=1e-4)
    assert found.error <= 1e-6 or not found.converged


def test_values_from_an_earlier_run_count():
    needle = np.arange(70) % 3
    box = BlackBox(lambda points: 1.0 + (points == needle).all(1), [3] * 70)
    box(needle[None])
    found = tci(box, [3] * 70)
    assert found.converged and found.tree.evaluate([needle]) == pytest.approx(2)


@given(
    st.lists(st.integers(1, 4), min_size=2, max_size=6),
    st.sampled_from(TOPOLOGIES),
    st.sampled_from([1, 40, 3000]),
)
def test_predictions(dims, topology, count):
    tree, random = tg.Tree.random(dims, 3, topology, complex) * 1e30, np.random.default_rng(count)
    array, points = tree_array(tree), random.integers(dims, size=(count, len(dims)))
    assert_close(predict(tree, points), array[tuple(points.T)])
    assert_close(predict(tree, points[:, :-1]), array[tuple(points.T[:-1])])
    masks = [np.isin(range(len(dims)), list(split)) for split in [*tree.splits(), {0, 2}]]
    shape = np.zeros((len(points[:50]), len(points[-7:])))
    held = [Submatrix(points[:50] * mask, points[-7:] * ~mask, mask, shape) for mask in masks]
    for submatrix, found in zip(held, predict_submatrices(tree, held), strict=True):
        assert_close(found.ravel(), array[tuple(submatrix.points().T)])


@pytest.mark.parametrize("level", [1e-8, 1e-4])
def test_it_stops_at_noise(level):
    random = np.random.default_rng(0)

    def f(points):
        return np.sin(points.sum(axis=1)) + level * random.normal(size=len(points))

    with pytest.warns(ConvergenceWarning, match="noise.*raise tol"):
        found = tci(f, [2] * 30)
    points = random.integers(2, size=(1000, 30))
    assert found.reason == "noise" and found.evaluations < 10**6 and found.tree.max_bond < 8
    assert abs(found.tree.evaluate(points) - np.sin(points.sum(1))).max() < 2 * found.error
    assert level < found.error < 100 * level
    assert tci(found.black_box, [2] * 30, 300 * level).converged


def test_single_precision_is_no_floor_for_exact_values():
    learned = Quantics((0, 1)).interpolate(lambda x: np.floor(23 * x).astype(np.float32))
    assert learned.cross.converged
    assert Quantics((0, 1), 24).interpolate(lambda x: x * (np.sin(150 * x) > 0)).cross.converged


@pytest.mark.filterwarnings("ignore::tngraph.algorithms.ConvergenceWarning")
def test_a_jump_in_single_precision_is_not_noise():
    def f(x, y):
        return np.float32(np.exp(x * y) * ((x - 0.5) ** 2 + (y - 0.5) ** 2 < 0.1))

    learned = Quantics([(0, 1)] * 2, 9, "interleaved").interpolate(f)
    x, y = np.mgrid[:512:5, :512:3] / 512
    assert abs(learned(x, y) - f(x, y)).max() < 1e-4


def test_a_tolerance_under_rounding_ends_soon():
    with pytest.warns(ConvergenceWarning, match="noise"):
        found = Quantics((0, 1)).interpolate(lambda x: np.sin(30 * x * x), tol=0).cross
    assert found.error < 1e-12 and found.evaluations < 10**6


@pytest.mark.parametrize("topology", TOPOLOGIES)
@pytest.mark.parametrize("dims", [[5], [3, 4, 2, 3]])
def test_vectors(topology, dims, tmp_path):
    array, asked = values([*dims, 3], complex), []

    def f(points):
        asked.extend(map(tuple, points.tolist()))
        return array[tuple(points.T)]

    found = tci(f, dims, topology=topology)
    assert found.converged and found.evaluations == len(asked) == len(set(asked))
    assert_close(tree_array(found.tree), array, 1e-10)
    found.black_box.save(tmp_path / "box")
    box = BlackBox.load(tmp_path / "box")
    assert_close(box(all_points(dims)), array.reshape(-1, 3))
    assert_close(tree_array(tci(box, dims, start=found).tree), array, 1e-10)


def test_vectors_where_numbers_are_needed():
    with pytest.raises(ValueError, match="Only tci"):
        minimise(lambda points: points, [3, 3])
    with pytest.raises(ValueError, match="numpy.stack"):
        Quantics((0, 1)).interpolate(lambda x: [x, x])
    with pytest.raises(ValueError, match="the start has the sites"):
        tci(lambda points: points, [3, 3], start=tg.Tree.random([3, 3], 2))


@pytest.mark.parametrize("f", [math.sin, lambda x: x if x > 0.5 else 0, lambda x: 1.0])
def test_a_function_of_one_number(f):
    with pytest.raises((TypeError, ValueError), match=r"numpy.vectorize\(f, \[float\]\)"):
        Quantics((0, 1)).interpolate(f)
    learned = Quantics((0, 1)).interpolate(np.vectorize(f, [float]))
    assert learned(0.75) == pytest.approx(f(0.75))


@pytest.mark.parametrize("f", [sum, lambda p: p[0] * p[1], lambda p: 2 if p[0] else 1])
def test_a_function_of_one_point(f):
    with pytest.raises(ValueError, match="numpy.vectorize.*signature"):
        tci(f, [3] * 4)
    found = tci(np.vectorize(f, [float], signature="(n)->()"), [3] * 4)
    assert found.tree.evaluate([[2, 1, 0, 2]]) == pytest.approx(f([2, 1, 0, 2]))
