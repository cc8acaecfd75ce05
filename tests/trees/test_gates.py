import math
import tracemalloc

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tngraph as tg
from tests.oracles import assert_close, sparse_operator, tree_array, values
from tests.trees.shapes import acting, assert_honest_gauge, random_terms, trees

X, Z = np.array([[0.0, 1], [1, 0]]), np.diag([1.0, -1])
HADAMARD, CNOT = (X + Z) / 2**0.5, np.eye(4)[[0, 1, 3, 2]]


@settings(max_examples=60)
@given(trees(), st.randoms(use_true_random=False), st.sampled_from([None, 1, 2]))
def test_gates_on_any_sites_with_their_errors(backend, found, random, max_bond):
    tree = found[0].to(backend)
    for seed in range(3):
        x = tree_array(tree)
        sites = random.sample(tree.sites, random.randint(1, min(x.ndim, 4)))
        side = math.prod(x.shape[site] for site in sites)
        matrix = values((side, side), random.choice([float, complex]), seed)
        matrix = np.linalg.qr(matrix)[0] if random.random() < 0.5 else matrix
        exact, (after, error) = acting(matrix, sites, x), tree.apply_gate(matrix, sites, max_bond)
        lost = np.linalg.norm(tree_array(after) - exact) / np.linalg.norm(exact)
        assert error == pytest.approx(lost, abs=1e-9)
        assert max_bond or error < 1e-12
        assert after.norm() == pytest.approx(np.linalg.norm(tree_array(after)))
        assert_honest_gauge(after)
        assert_close(tree_array(tree), x)
        tree = after


@pytest.mark.parametrize("sites", [(3, 4), (6, 1)])
def test_a_cut_is_the_best_and_within_its_tolerance(sites):
    tree, matrix = tg.Tree.random([2] * 8, 4), values((4, 4))
    exact = acting(matrix, sites, tree_array(tree))
    spectra = [np.linalg.svdvals(exact.reshape(2**k, -1)) for k in range(1, 8)]
    least = [np.linalg.norm(s[3:]) / np.linalg.norm(s) for s in spectra[min(sites) : max(sites)]]
    assert max(least) - 1e-12 <= tree.apply_gate(matrix, sites, 3)[1] <= math.hypot(*least) + 1e-12
    assert 0 < tree.apply_gate(matrix, sites, tol=0.3)[1] <= 0.3


def test_only_the_path_changes():
    tree = tg.Tree.random([2] * 30, 4).canonical(12)
    for sites, path in [([10, 15], range(10, 16)), ([13, 12], [12, 13]), ([25], [25])]:
        matrix = np.linalg.qr(values((2 ** len(sites),) * 2))[0]
        after = tree.apply_gate(matrix, sites)[0]
        assert [node for node in tree if after[node] is not tree[node]] == list(path)
        assert after.is_canonical


def test_bonds_stay_least():
    state = tg.Tree.product([[1.0, 0.0]] * 60).apply_gate(HADAMARD, 0)[0]
    for site in range(1, 60):
        state = state.apply_gate(CNOT, [0, site])[0]
    assert state.bond_sizes() == [2] * 59
    assert_close(state.evaluate([[0] * 60, [1] * 60]), [0.5**0.5] * 2)
    for site in range(1, 60):
        state = state.apply_gate(CNOT, [0, site])[0]
    assert state.max_bond == 1


def test_scales_dtypes_and_zero():
    state = tg.Tree.random([2] * 5, 2, dtype="float32")
    after = state.apply_gate(1e300 * CNOT, [0, 3])[0].apply_gate(1e300j * X, [4])[0]
    assert after.dtype == np.complex64
    assert after.log_norm() == pytest.approx(600 * math.log(10))
    assert state.apply_gate(CNOT.astype(int), [1, 2])[0].dtype == np.float32
    for sites in ([1, 2], [0, 4]):
        nothing, error = state.apply_gate(0 * CNOT, sites)
        assert (nothing.norm(), error) == (0, 0)


def test_sites_of_any_name():
    tree = tg.Tree.random({(0, 1): 2, 0: 2, 1: 2, "a b": 2}, 2)
    for sites, matrix, axes in [((0, 1), X, [0]), ([0, 1], CNOT, [1, 2]), ("a b", X, [3])]:
        after = tree.apply_gate(matrix, sites)[0]
        assert_close(tree_array(after), acting(matrix, axes, tree_array(tree)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((CNOT, [0, 0]), "distinct"),
        ((CNOT, []), "one or more"),
        ((CNOT, {0, 1}), "order"),
        ((CNOT, [0, 7]), "no site 7"),
        ((X, [0, 1]), r"shape \(4, 4\), not the shape \(2, 2\)"),
        (("cnot", [0, 1]), "not a str"),
        ((CNOT * np.nan, [0, 1]), "NaN"),
        ((X, [0], 0), "max_bond"),
    ],
)
def test_a_bad_gate_is_named(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tg.Tree.random([2] * 3, 2).apply_gate(*arguments)


@settings(max_examples=40)
@given(trees(), st.randoms(use_true_random=False), st.integers(0, 4))
def test_operators_in_every_form(backend, found, random, count):
    tree, x = found[0].to(backend), tree_array(found[0])
    terms = random_terms(x.shape, random, count)
    image = (sparse_operator([(0, {}), *terms], tree.dims) @ x.ravel()).reshape(x.shape)
    for operator in (tg.OpSum(terms), tree.operator(tg.OpSum(terms))):
        assert_close(tree_array(after := tree.apply(operator)), image)
        assert_honest_gauge(after)
    for _, matrices in terms[:1]:
        image = sparse_operator([(1, matrices)], tree.dims) @ x.ravel()
        assert_close(tree_array(after := tree.apply(matrices)).ravel(), image)
        assert_honest_gauge(after)
        assert after.bond_sizes() == tree.bond_sizes()


@pytest.mark.parametrize("centre", [0, 4, 9])
@pytest.mark.parametrize(
    ("terms", "widths"),
    [
        ([(1, {3: X})], {}),
        ([(1, {3: X}), (2, {})], {}),
        ([(1, {1: X, 8: Z})], {}),
        ([(1, {5: X, 6: X}), (1, {5: Z, 6: Z})], {5: 2}),
        ([(1, {7: X}), (1, {9: X}), (3, {})], {7: 2, 8: 2}),
    ],
)
def test_an_operator_widens_only_the_bonds_that_it_crosses(centre, terms, widths):
    tree = tg.Tree.random([2] * 10, 2).canonical(centre)
    for operator in (tg.OpSum(terms), tree.operator(tg.OpSum(terms))):
        assert tree.apply(operator).bond_sizes() == [2 * widths.get(at, 1) for at in range(9)]


@pytest.mark.parametrize("bond", [1, 2])
def test_a_hub_costs_what_its_tensor_costs(bond):
    star = nx.star_graph(12)
    tree, H = tg.Tree.random([2] * 13, bond, star), tg.models.heisenberg(star, field=0.3)
    x = tree_array(tree).ravel()
    image = sparse_operator(list(H), tree.dims) @ x
    tracemalloc.start()
    energy, applied = tree.expectation(H), tree.apply(H)
    gated = tree.apply_gate(CNOT, [3, 11])[0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6
    assert energy == pytest.approx(x @ image)
    assert_close(tree_array(applied).ravel(), image)
    assert_close(tree_array(gated), acting(CNOT, [3, 11], tree_array(tree)))


@pytest.mark.parametrize("sites", [[2], [1, 2], [3, 0], [0, 2, 3]])
def test_gradients_flow_through_a_gate(sites):
    torch = pytest.importorskip("torch")
    cores = tg.Tree.random([2] * 4, 4).to_cores()
    matrix = values((2 ** len(sites),) * 2)

    def gated(matrix, *cores):
        return tg.Tree.from_cores(cores).apply_gate(matrix, sites)[0].to_dense()

    leaves = [torch.tensor(array, requires_grad=True) for array in (matrix, *cores)]
    assert torch.autograd.gradcheck(gated, leaves, fast_mode=True)


@pytest.mark.parametrize("max_bond", [None, 3])
def test_a_gate_across_a_long_path_and_a_hub(backend, max_bond):
    spider = nx.Graph([*nx.path_graph(11).edges, (5, 11), (5, 12), (5, 13)])
    tree, sites = tg.Tree.random([2] * 14, 3, spider).to(backend), [10, 12, 0, 11]
    matrix = values((16, 16), complex)
    exact, (after, error) = (
        acting(matrix, sites, tree_array(tree)),
        tree.apply_gate(matrix, sites, max_bond),
    )
    lost = np.linalg.norm(tree_array(after) - exact) / np.linalg.norm(exact)
    assert error == pytest.approx(lost, abs=1e-9)
    assert error > 0.1 if max_bond else error < 1e-12
    assert_honest_gauge(after)


def test_a_complex_coupling_at_the_end_of_the_range():
    terms = tg.OpSum([(1, {0: Z}), (1e-310j, {0: X, 1: X})])
    assert tg.Tree.product([[1, 0]] * 2).expectation(terms) == pytest.approx(1)
