import numpy as np
import pytest

import tngraph as tg
from benchmarks.optima import LANDSCAPES
from tests.oracles import assert_close, tree_array
from tngraph.algorithms import Quantics, extremes, maximise, minimise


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


def test_a_rugged_landscape():
    bounds, f = LANDSCAPES["Rastrigin"]
    found = Quantics([bounds] * 10, 25).minimise(lambda *x: f(np.array(x).T - 0.77))
    assert found.evaluations <= 10**5 and found.value < 1e-8
    assert_close(found.point, np.full(10, 0.77), 1e-5)
