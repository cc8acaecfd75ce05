"""Layers of gates, against the same gates on a dense vector."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm
from scipy.sparse.linalg import expm_multiply
from scipy.stats import unitary_group

import tngraph as tg


def on_array(array, layers):
    for matrix, sites in (gate for layer in layers for gate in layer):
        moved = np.moveaxis(array, sites, range(len(sites)))
        moved = (matrix @ moved.reshape(len(matrix), -1)).reshape(moved.shape)
        array = np.moveaxis(moved, range(len(sites)), sites)
    return array


def brickwork(n, depth, random):
    pairs = [[(i, i + 1) for i in range(row % 2, n - 1, 2)] for row in range(depth)]
    return [[(unitary_group.rvs(4, random_state=random), pair) for pair in row] for row in pairs]


@given(st.integers(1, 8), st.integers(0, 2**16))
def test_any_matrices_on_any_tree(n, seed):
    """Real and complex ones in one layer, which are not unitary."""
    random, graph = np.random.default_rng(seed), nx.random_labeled_tree(n, seed=seed)
    dims = random.integers(2, 4, n).tolist()
    state, layers = tg.Tree.random(dims, 6, graph, seed=seed) * 7, []
    for _ in range(4):
        nx.set_edge_attributes(graph, {edge: random.random() for edge in graph.edges}, "weight")
        groups = [*nx.max_weight_matching(graph)]
        groups += [(site,) for site in graph if all(site not in pair for pair in groups)]
        sides = [np.prod([dims[site] for site in sites]) for sites in groups]
        gates = [random.normal(size=(side, side)) * random.choice([1, 1j]) for side in sides]
        layers.append(
            [(g if g.imag.any() else g.real, s) for g, s in zip(gates, groups, strict=True)]
        )
    found, errors = tg.apply_layers(state, layers)
    expected = on_array(state.to_dense(), layers)
    assert np.linalg.norm(found.to_dense() - expected) <= 1e-10 * np.linalg.norm(expected)
    assert errors.max(initial=0) < 1e-12


def test_a_cut_reports_its_own_error(backend):
    state, layers = tg.Tree.random([2] * 8, 16), brickwork(8, 1, np.random.default_rng(0))
    layers = [layers[0][1:2]]
    found, (error,) = tg.apply_layers(state.to(backend), layers, tg.Truncation(3))
    exact = on_array(state.to_dense(), layers)
    assert error == pytest.approx(np.linalg.norm(np.linalg.svd(exact.reshape(8, -1))[1][3:]))
    assert error == pytest.approx(np.linalg.norm(found.to("numpy").to_dense() - exact))


@pytest.mark.parametrize("dtype", [np.complex64, complex])
def test_wide_dense_layers_share_the_threads(dtype):
    state = tg.Tree.random([2] * 16, 100, dtype=dtype)
    layers = brickwork(16, 3, np.random.default_rng(1))
    found, errors = tg.apply_layers(state, layers, tg.Truncation(tol=1e-2))
    error = np.linalg.norm(found.to_dense() - on_array(state.to_dense(), layers))
    assert found.dtype == dtype and error == pytest.approx(np.linalg.norm(errors), rel=0.2)


def test_fermions_get_their_signs_on_a_tree():
    graph, kind = nx.Graph([(0, 3), (3, 1), (3, 4), (4, 2)]), tg.sites.electron()
    state = tg.Tree.random([kind.space] * 5, 12, graph, sector={"N": 5, "Sz": 0.5})
    expected, layers = state.to_dense().ravel(), []
    for i, j in [(3, 0), (4, 2), (1, 3), (3, 4)]:
        H = tg.OpSum(sites=dict.fromkeys(range(5), kind))
        H.add(1.0, [("cdag_up", i), ("c_up", j)]).add(0.5j, [("cdag_down", j), ("c_down", i)])
        pair = tg.OpSum([(w, f) for w, f in H if w], {i: kind, j: kind})
        layers.append([(expm(pair.to_dense([i, j])), (i, j))])
        expected = expm_multiply(H.to_dense(), expected)
    assert np.allclose(tg.apply_layers(state, layers)[0].to_dense().ravel(), expected)


def test_a_norm_out_of_the_range_of_floats():
    layers = [[(np.eye(4) * 1e100, (0, 1)), (np.eye(2) * 1e100, [2])]] * 5
    found, _ = tg.apply_layers(tg.Tree.random([2] * 3, 2), layers)
    assert found.log_norm() == pytest.approx(1000 * np.log(10))


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        ([(np.eye(4), (0, 2))], "use apply_gate"),
        ([(np.eye(4), (0, 1)), (np.eye(4), (1, 2))], "shares a node"),
        ([(np.eye(2), (0, 1))], r"shape \(4, 4\)"),
        ([(np.eye(4), (0, 0))], "distinct sites"),
        ((np.eye(4), (0, 1)), "each layer is a list of gates"),
        ([(np.eye(2), 0)], "a list of sites"),
        ([(np.eye(2), [7])], "distinct sites"),
        ([(np.full((2, 2), np.nan), [0])], "NaN"),
        ([(np.zeros((4, 4)), (0, 1))], "zero"),
        ([(np.ones((4, 4)), (0, 1))], "breaks the tree's charges"),
    ],
)
def test_bad_gates_are_refused(layer, message):
    state = tg.Tree.random([tg.sites.spin(0.5).space] * 4, 2, sector={"Sz": 0})
    with pytest.raises((TypeError, ValueError), match=message):
        tg.apply_layers(state, [layer])
