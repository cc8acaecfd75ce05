import math

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tngraph as tg
from tests.oracles import sparse_operator, tree_array, values
from tests.trees.shapes import assert_honest_gauge, random_terms, trees
from tngraph.trees import fitting, variational

X, Z = np.array([[0.0, 1], [1, 0]]), np.diag([1.0, -1])
CAPS = st.sampled_from([None, 1, 2])


@pytest.fixture
def fitted(monkeypatch):
    """Trees that are small enough for a dense oracle would otherwise be formed."""
    monkeypatch.setattr(fitting, "is_worth_fitting", lambda _t, _s, width, _n: width < 200)
    monkeypatch.setattr(variational, "_BUNDLE", 2)


@pytest.fixture(params=["formed", "fitted"])
def each_way(request):
    if request.param == "fitted":
        request.getfixturevalue("fitted")


def lost(found, exact):
    if isinstance(exact, tg.Tree):
        return math.exp((found - exact).log_norm() - exact.log_norm())
    return np.linalg.norm(tree_array(found) - exact) / np.linalg.norm(exact)


def check(result, exact, max_bond=None, tol=0.0, slack=1e-3):
    found, error = result
    true = lost(found, exact)
    assert error == pytest.approx(true, rel=slack, abs=1e-12)
    assert found.max_bond <= max_bond if max_bond else true <= max(tol, 1e-12)
    return found


def decaying(sites, bond, seed, topology=None):
    tree = tg.Tree.random([2] * sites, bond, topology, seed=seed)
    tensors = list(tree.tensors)
    for node, up in list(tree.downwards())[1:]:
        weights = tg.Tensor(np.logspace(0, -10, bond)[: tree.size(up)], [up])
        tensors[node] = tg.contract(tensors[node], weights, output=tensors[node].indices)
    return tg.Tree(tensors, tree.sites)


@pytest.fixture
def widths(monkeypatch):
    """Of the fits that have been tried."""
    tried, start = [], fitting._random_start
    monkeypatch.setattr(fitting, "_random_start", lambda *own: tried.append(own[3]) or start(*own))
    return tried


def point(bits):
    return tg.Tree.product(np.eye(2)[list(bits)])


@settings(max_examples=4)
@given(trees(3, most=6), st.randoms(use_true_random=False), CAPS)
def test_against_dense_arrays(backend, each_way, made, random, cap):
    x, y, z = map(tree_array, made)
    a, b, c = (tree.to(backend) for tree in made)
    terms = random_terms(x.shape, random)
    H, image = tg.OpSum(terms), sparse_operator(terms, a.dims) @ x.ravel()
    assert_honest_gauge(check(a.multiply(b, cap), x * y, cap))
    check(tg.Tree.sum_of(iter([a, b, c]), cap), x + y + z, cap)
    for operator in (H, a.operator(H)) if image.any() else ():
        check(a.apply_operator(operator, cap), image.reshape(x.shape), cap)


@pytest.mark.parametrize("topology", ["chain", "balanced"])
@pytest.mark.parametrize("tol", [1e-3, 1e-8, 1e-13])
def test_bonds_follow_the_tolerance(fitted, topology, tol):
    a, b = (decaying(12, 8, seed, topology) for seed in (1, 2))
    found = check(a.multiply(b, tol=tol), tree_array(a) * tree_array(b), tol=tol, slack=0.1)
    assert lost(found, a * b) <= tol
    assert found.max_bond <= (a * b).compress(tol=tol / 2)[0].max_bond


@pytest.mark.parametrize(
    "make", [decaying, lambda n, bond, s: tg.Tree.random([2] * n, bond, seed=s)]
)
def test_a_fit_is_as_good_as_a_compression(fitted, make):
    a, b = make(16, 12, 1), make(16, 12, 2)
    found = check(a.multiply(b, 12), a * b, 12, slack=0.1)
    assert lost(found, a * b) <= 1.02 * (a * b).compress(12)[1]


def test_a_large_product_is_never_formed():
    """Its nodes would take 4 GB each."""
    a, b = (tg.Tree.random([2] * 16, 2, seed=seed) for seed in (1, 2))
    wide_a, wide_b = (tree + 0 * tg.Tree.random([2] * 16, 126) for tree in (a, b))
    assert check(wide_a.multiply(wide_b, 6), a * b, 6).max_bond == 4


def test_a_narrow_product_of_wide_factors_needs_only_a_narrow_fit(widths):
    a, b = (tg.Tree.random([2] * 14, 2, seed=seed) for seed in (1, 2))
    wide_a, wide_b = (tree + 0 * tg.Tree.random([2] * 14, 78) for tree in (a, b))
    check(wide_a.multiply(wide_b, tol=1e-10), a * b, tol=1e-10)
    assert max(widths) < 40


@pytest.mark.parametrize("small", [1e-9, 1e-20])
def test_a_fit_does_not_widen_for_rounding(fitted, widths, small):
    a, b = (tg.Tree.random([2] * 14, bond, seed=bond) for bond in (12, 2))
    found, error = tg.Tree.sum_of([a, small * b, -a.canonical(7)], tol=1e-13)
    assert len(widths) <= 2
    assert min(lost(found, small * b), 1) / 10 < error < 1e-13 / small


@pytest.mark.parametrize("cap", [3, 4, 5])
def test_a_cap_around_the_true_rank(each_way, cap):
    a, b = (tg.Tree.random([2] * 8, 2, seed=seed) for seed in (1, 2))
    assert (a.multiply(b, cap)[1] < 1e-13) == (cap >= 4)


def test_orthogonal_terms_are_all_found_and_the_largest_kept(fitted):
    bits = np.random.default_rng(0).integers(0, 2, (20, 40))
    terms = [point(row) * 0.5**at for at, row in enumerate(bits)]
    found, error = tg.Tree.sum_of(terms, tol=1e-10)
    np.testing.assert_allclose(found.evaluate(bits), 0.5 ** np.arange(20), atol=1e-10)
    assert tg.Tree.sum_of(terms, 4)[1] == pytest.approx(0.5**4, rel=0.05)


def test_distant_narrow_peaks(each_way):
    bits = np.random.default_rng(1).integers(0, 2, (4, 60))
    first, second, third, fourth = map(point, bits)
    a, b = first + 1e-3 * second + third, first + 1e-3 * second + fourth
    check(a.multiply(b, tol=1e-9), first + 1e-6 * second, tol=1e-9)


def test_a_long_range_operator_on_a_product_state(each_way):
    H = tg.OpSum(
        [(1, {at: X, 39 - at: X}) for at in range(20)] + [(1, dict.fromkeys(range(40), X))]
    )
    state = point([0] * 40)
    assert check(state.apply_operator(H), state.apply(H)).max_bond == 21


@pytest.mark.parametrize("small", [1e-6, 1e-12, 1e-18])
def test_the_error_has_the_rounding_of_terms_that_cancel(each_way, small):
    a, b = (tg.Tree.random([2] * 8, 3, seed=seed) for seed in (1, 2))
    found, error = tg.Tree.sum_of([a, small * b, -a], tol=1e-9)
    true = lost(found, small * tree_array(b))
    assert true < 1e-14 / small + 1e-9
    assert min(true, 1) / 10 < error < 1e-14 / small + 1e-9


def test_the_error_has_the_rounding_of_an_operator_that_cancels(each_way):
    state = tg.Tree.product([[0.6, 0.8]] * 12)
    nothing = tg.OpSum([(1, {at: np.outer([1, 2], [0.8, -0.6])}) for at in range(12)])
    found, error = state.apply_operator(nothing + 1e-13)
    assert lost(found, 1e-13 * state) / 10 < error < 0.1


def test_zeros(each_way):
    a = tg.Tree.random([2] * 5, 3)
    for found, error in [
        point([0] * 5).multiply(point([1] * 5)),
        tg.Tree.sum_of([0 * a, 0 * a]),
        a.apply_operator(tg.OpSum()),
    ]:
        assert found.norm() == error == 0
    check(tg.Tree.sum_of([0 * a * 1e300 * 1e300, a * 1e-300]), a * 1e-300)


@pytest.mark.parametrize("dtype", ["float32", "complex64", "float64"])
def test_magnitudes_and_precisions(each_way, dtype):
    a, b = (tg.Tree.random([2] * 6, 3, None, dtype, seed) for seed in (1, 2))
    huge, H = a * 1e300 * 1e300, tg.models.heisenberg(6)
    for (found, error), exact in [
        (huge.multiply(b * 1e-200), huge * b * 1e-200),
        (tg.Tree.sum_of([b, huge, huge]), huge * 2),
        (huge.apply_operator(H * 1e100), huge.apply(H) * 1e100),
    ]:
        assert found.dtype == dtype
        assert max(error, lost(found, exact)) < 300 * np.finfo(dtype).eps


def test_a_chain_of_over_a_thousand_sites(fitted):
    a, b = (tg.Tree.product(own).normalised() for own in values((2, 1100, 2)))
    found, error = tg.Tree.sum_of([1e-3 * b, a], 1)
    assert error == pytest.approx(1e-3, rel=1e-3) and found.inner(a) == pytest.approx(1)


def test_an_operator_that_changes_the_sites_sizes(each_way):
    state, bond = tg.Tree.random([2, 2], 2), tg.Bond()
    nodes = [tg.Tensor.random({at: 3 + at, ("input", at): 2, bond: 2}, seed=at) for at in (0, 1)]
    operator = tg.Tree(nodes, [0, 1, ("input", 0), ("input", 1)])
    check(state.apply_operator(operator), np.tensordot(tree_array(operator), tree_array(state)))


@pytest.mark.parametrize("topology", ["chain", "balanced"])
def test_charges_and_fermions(backend, topology):
    H = tg.models.hubbard(nx.cycle_graph(4))
    spaces, sector = H.spaces(["N", "Sz"]), {"N": 3, "Sz": 0.5}
    states = [tg.Tree.random(spaces, 5, topology, seed=s, sector=sector) for s in range(3)]
    arrays = [state.to_dense().ravel() for state in states]
    states = [state.to(backend) for state in states]
    for (found, error), exact in [
        (tg.Tree.sum_of(states, 4), sum(arrays)),
        (states[0].apply_operator(H, 4), H.to_dense() @ arrays[0]),
    ]:
        missed = np.linalg.norm(found.to("numpy").to_dense().ravel() - exact)
        assert found.sector == sector and found.max_bond <= 4
        assert error == pytest.approx(missed / np.linalg.norm(exact))


def test_bad_input(each_way):
    a = tg.Tree.random([2] * 4, 2)
    spoilt = a.copy()
    spoilt.replace({2: a[2] * math.nan})
    for call, kind, message in [
        (lambda: a.multiply(2), TypeError, "must be a Tree"),
        (lambda: a.multiply(a, 0), ValueError, "max_bond"),
        (lambda: a.multiply(spoilt), ValueError, "node 2 holds NaN"),
        (lambda: a.multiply(tg.Tree.random([3] * 4, 2)), ValueError, "size"),
        (lambda: tg.Tree.sum_of([]), ValueError, "at least one"),
        (lambda: tg.Tree.sum_of(a), TypeError, "a list of trees"),
        (
            lambda: tg.Tree.sum_of([a, tg.Tree.random([2] * 4, 2, "balanced")]),
            ValueError,
            "topolog",
        ),
        (lambda: a.apply_operator(np.eye(16)), TypeError, "OpSum or a Tree"),
        (lambda: a.apply_operator(a), ValueError, "an operator needs"),
    ]:
        with pytest.raises(kind, match=message):
            call()


def test_gradients_are_refused():
    torch = pytest.importorskip("torch")
    a = tg.Tree.from_cores([torch.ones(1, 2, 1, requires_grad=True)] * 2)
    with pytest.raises(ValueError, match="detach"):
        a.multiply(a)
