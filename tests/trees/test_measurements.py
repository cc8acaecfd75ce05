import itertools
import math
import tracemalloc
from functools import reduce

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tngraph as tg
from tests.oracles import assert_close, sparse_operator, tree_array, values
from tngraph.trees import correlators, schmidt

X, Y, Z = tg.models.spin_matrices()
ORDERS = [0, 0.1, 0.5, 0.9, 1, 1.2, 2, 7, math.inf]


@st.composite
def states(draw):
    """On any tree, with any centre, canonical or not, and not of norm 1."""
    dims = draw(st.lists(st.sampled_from([1, 2, 2, 3]), min_size=1, max_size=7))
    seed, count = draw(st.integers(0, 99)), len(dims)
    shapes = [
        "chain",
        "balanced",
        np.random.default_rng(seed).permutation(count).tolist(),
        nx.random_labeled_tree(count, seed=seed),
        nx.star_graph(count),  # its last leaf holds no site
    ]
    dtype, shape = draw(st.sampled_from([float, complex])), draw(st.sampled_from(shapes))
    tree = tg.Tree.random(dims, draw(st.integers(1, 4)), shape, dtype, seed)
    noisy = [tg.Tensor(values(t.shape, dtype, at), t.indices) for at, t in enumerate(tree.tensors)]
    tree = tg.Tree(noisy, tree.sites)
    return tree.canonical(draw(st.sampled_from(tree.sites))) if draw(st.booleans()) else tree


def some_sites(tree):
    return st.lists(st.sampled_from(tree.sites), unique=True, max_size=5)


def as_matrix(tree, sites):
    """The normalised state, with these sites on the rows."""
    array = tree_array(tree)
    array = np.moveaxis(array, [tree.sites.index(site) for site in sites], range(len(sites)))
    return array.reshape(math.prod(array.shape[: len(sites)]), -1) / np.linalg.norm(array)


def applied(tree, terms):
    """The normalised state, and the terms times it."""
    state = as_matrix(tree, []).ravel()
    return state, sparse_operator(terms, tree.dims) @ state


def mean(tree, terms):
    return np.vdot(*applied(tree, terms))


def renyi(singular_values, order):
    shares = singular_values[singular_values > 1e-13] ** 2
    if order == 1:
        return -shares @ np.log(shares)
    return -np.log(shares.max()) if order == math.inf else np.log(sum(shares**order)) / (1 - order)


def assert_same_values(found, expected, tolerance=1e-13):
    """But for zeros at the end."""
    padded = [np.pad(row, (0, len(found) + len(expected) - len(row))) for row in (found, expected)]
    assert_close(*padded, tolerance)


def drawn_product(data, tree):
    """From few matrices, so that products have parts in common."""
    product = {}
    for site in data.draw(some_sites(tree)):
        shape, kind = (tree.size(site),) * 2, data.draw(st.integers(0, 3))
        kinds = values(shape), -2 * values(shape), values(shape, complex, 1), np.eye(shape[0])
        product[site] = kinds[kind]
    return product


def ghz(count, weights):
    core = np.einsum("ij,jk->ijk", np.eye(2), np.eye(2))
    first, last = np.diag(weights)[None], np.eye(2)[:, :, None]
    return tg.Tree.from_cores([first, *[core] * (count - 2), last])


def peak_bytes(call):
    call()
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.fixture
def messages(monkeypatch):
    """Collects the number of partial products that each step makes."""
    made, joined = [], correlators._Pass._joined

    def counted(*arguments):
        made.append((stack := joined(*arguments)).height)
        return stack

    monkeypatch.setattr(correlators._Pass, "_joined", counted)
    return made


# Entanglement


@given(states(), st.data())
def test_schmidt_values_and_entropy_of_any_sites(backend, tree, data):
    sites, order = data.draw(some_sites(tree)), data.draw(st.sampled_from(ORDERS))
    expected, state = np.linalg.svd(as_matrix(tree, sites))[1], tree.to(backend)
    assert_same_values(state.schmidt_values(sites), expected)
    assert_same_values(state.schmidt_values({*tree.sites} - {*sites}), expected)
    assert state.entropy(sites, order) == pytest.approx(renyi(expected, order), abs=1e-11)


@settings(max_examples=20)
@given(states(), st.sampled_from(ORDERS))
def test_entropies_of_any_order(backend, tree, order):
    found = tree.to(backend).entropies(order)
    assert list(found) == list(dict.fromkeys(tree.splits()))
    for side, entropy in found.items():
        expected = renyi(np.linalg.svd(as_matrix(tree, list(side)))[1], order)
        assert entropy == pytest.approx(expected, abs=1e-11)


def test_a_position_counts_along_the_chain():
    order = [1, 3, 0, 4, 2]
    for chain in order, order[::-1]:  # the end that comes first among the sites is the start
        tree = tg.Tree.random([2, 3, 2, 2, 3], 4, chain)
        for k in np.arange(1, 5):
            assert_same_values(tree.schmidt_values(k), np.linalg.svd(as_matrix(tree, order[:k]))[1])


def test_small_schmidt_values_are_kept():
    random, spectrum = np.random.default_rng(0), np.array([1, 1e-6, 1e-12, 0])
    spectrum /= np.linalg.norm(spectrum)
    left, right = (np.linalg.qr(random.standard_normal((8, 4)))[0] for _ in range(2))
    array = (left * spectrum @ right.T).reshape([2] * 6)
    for order in [0, 1, 2, 3, 4, 5], [0, 3, 1, 4, 2, 5]:  # one bond cuts it, or none does
        tree = tg.Tree.from_dense(array, order)
        assert_same_values(tree.schmidt_values({0, 1, 2}), spectrum, 2e-15)
        assert tree.entropy({0, 1, 2}, 0) == pytest.approx(math.log(3))
    assert tg.Tree.from_dense(array).entropies(0)[frozenset({3, 4, 5})] == pytest.approx(np.log(3))


def test_a_bond_that_is_too_large_adds_no_rank():
    tree = tg.Tree.random([2] * 30, 3)
    assert (tree + tree).entropy(15, 0) == pytest.approx(math.log(3))


def test_orders_near_one_and_huge_ones():
    tree, shares = ghz(4, [0.6, 0.8]), np.array([0.36, 0.64])
    shannon = -shares @ np.log(shares)
    slope = (shares @ np.log(shares) ** 2 - shannon**2) / 2
    for step in 1e-15, -1e-15, 1e-8, -1e-8:
        assert tree.entropy(2, 1 + step) == pytest.approx(shannon - slope * step, abs=1e-14)
    assert tree.entropy(2, 1e300) == pytest.approx(-math.log(0.64))


def test_many_scattered_sites_of_a_long_chain():
    tree = ghz(200, [0.6, 0.8])
    assert_same_values(tree.schmidt_values(range(50, 150)), [0.8, 0.6])
    assert_same_values(tree.schmidt_values({0, 77, 199}), [0.8, 0.6])


def test_a_density_matrix_stands_in_for_a_large_factorisation(monkeypatch):
    monkeypatch.setattr(schmidt, "_CHEAP_ENTRIES", 0)
    monkeypatch.delattr(schmidt._Cut, "values")
    tree = tg.Tree.random([2] * 10, 8, "balanced", complex)
    expected = np.linalg.svd(as_matrix(tree, [1, 8]))[1]
    assert_same_values(tree.schmidt_values({*range(10)} - {1, 8}), expected)


# Density matrices


@given(states(), st.data())
def test_density_of_any_sites(backend, tree, data):
    sites = data.draw(some_sites(tree))
    matrix = as_matrix(tree, sites)
    assert_close(tree.to(backend).density(sites), matrix @ matrix.conj().T)


def test_density_is_in_the_order_of_kron():
    vectors = [values([size], complex, size) for size in (2, 3, 4)]
    pure = [np.outer(v, v.conj()) / np.vdot(v, v) for v in vectors]
    assert_close(tg.Tree.product(vectors).density([2, 0]), np.kron(pure[2], pure[0]))


def test_density_of_distant_sites():
    assert_close(ghz(500, [0.6, 0.8]).density([499, 0]), np.diag([0.36, 0, 0, 0.64]))


def test_what_cannot_fit_is_refused():
    tree = tg.Tree.random([2] * 3000, 2)
    for call in tree.density, tree.schmidt_values, tree.entropy:
        for sites in range(0, 160, 2), range(0, 3000, 2):
            with pytest.raises(tg.TooLargeError, match="would need"):
                call(sites)


# Variance


@settings(max_examples=20)
@given(states(), st.data())
def test_variance_of_any_operator(backend, tree, data):
    terms = [(weight, drawn_product(data, tree)) for weight in (1, -0.5, 0.3j)]
    for given_terms, operator in (terms, tg.OpSum(terms)), (terms[:1], terms[0][1]):
        state, image = applied(tree, given_terms)
        square = np.vdot(image, image).real
        expected = square - abs(np.vdot(state, image)) ** 2
        assert tree.to(backend).variance(operator) == pytest.approx(expected, abs=1e-12 * square)


@settings(max_examples=10)
@given(states(), st.data())
def test_an_operator_as_a_tree(backend, tree, data):
    terms = [(weight, drawn_product(data, tree)) for weight in (1e30, 0.3e30j)]
    state, image = applied(tree, terms)
    square, expected, tree = np.vdot(image, image).real, np.vdot(state, image), tree.to(backend)
    operator = tree.operator(tg.OpSum(terms))
    assert tree.expectation(operator) == pytest.approx(expected, abs=1e-12 * square**0.5)
    assert tree.variance(operator) == pytest.approx(square - abs(expected) ** 2, abs=1e-12 * square)


def test_an_eigenstate_has_no_variance():
    # Singlets are the ground state of the Majumdar-Ghosh chain.
    graph = nx.path_graph(100)
    graph.add_edges_from([(site, site + 2) for site in range(98)], weight=0.5)
    H, singlet = tg.models.heisenberg(graph), np.array([[0, 1], [-1, 0]])
    state = tg.Tree.from_cores([np.eye(2)[None], singlet[:, :, None]] * 50)
    assert state.expectation(H) == pytest.approx(-37.5)
    assert 0 <= state.variance(H) < 1e-24
    assert 0 <= state.variance(state.operator(H)) < 1e-24
    assert 0 <= state.variance(H + tg.OpSum([(1e12, {})])) < 1e-24


def test_rounding_of_the_norm_does_not_become_variance():
    field = tg.OpSum((0.88, {site: X}) for site in range(100))
    assert 0 <= tg.Tree.product([[1, -1]] * 100).variance(field) < 2e-25


def test_a_tiny_variance_is_accurate():
    angle, field = 1e-9, tg.OpSum((1, {site: Z}) for site in range(100))
    state = tg.Tree.product([[math.cos(angle / 2), math.sin(angle / 2)]] * 100)
    assert state.variance(field) == pytest.approx(25 * angle**2, rel=1e-6, abs=0)


def test_variance_at_extreme_magnitudes():
    tree, H = tg.Tree.random([2] * 5, 3), tg.models.ising(5)
    expected = tree.variance(H)
    assert (tree * 1e300 * 1e300).variance(H * 1e-140) * 1e280 == pytest.approx(expected)
    with pytest.raises(OverflowError, match="variance"):
        tree.variance(H * 1e200)


# Many products


@given(states(), st.data())
def test_expectations_of_any_products(backend, tree, data):
    products = [drawn_product(data, tree) for _ in range(data.draw(st.integers(1, 12)))]
    terms = [(0.5j, products[0]), (2, products[-1]), (3, {})]
    expected = [*[mean(tree, [(1, product)]) for product in products], mean(tree, terms), 0]
    found = tree.to(backend).expectations([*products, tg.OpSum(terms), tg.OpSum()])
    assert_close(found, expected, least=1)


@pytest.mark.parametrize("topology", ["chain", "balanced", nx.star_graph(5)])
def test_every_pauli_string(topology, monkeypatch):
    tree, paulis = tg.Tree.random([2] * 6, 4, topology, complex), [np.eye(2), X, Y, Z]
    strings = list(itertools.product(paulis, repeat=5))
    state = as_matrix(tree, range(5))
    expected = [np.vdot(state, reduce(np.kron, string) @ state) for string in strings]
    products = [dict(enumerate(string)) for string in strings]
    assert_close(tree.expectations(products), expected)
    monkeypatch.setattr(correlators, "limit_for", lambda needed, *_: needed / 3.5)
    assert_close(tree.expectations(iter(products)), expected)


def test_string_order_of_the_aklt_state(messages):
    raising = np.array([[0, 1], [0, 0]]) * math.sqrt(2)
    core = np.stack([raising, -2 * Z, -raising.T], axis=1)
    tree = tg.Tree.from_cores([core[:1], *[core] * 38, core[:, :, :1]])
    z = tg.models.spin_matrices(1)[2]
    pairs = list(itertools.combinations(range(40), 2))
    found = tree.expectations(
        {i: z, j: z} | {k: np.diag(np.exp(1j * np.pi * z.diagonal())) for k in range(i + 1, j)}
        for i, j in pairs
    )
    bulk = [value for (i, j), value in zip(pairs, found, strict=True) if 14 < i < j < 25]
    assert bulk == pytest.approx([-4 / 9] * 45, abs=1e-6)
    assert sum(messages) < 500


@pytest.mark.parametrize("reference", [0, 150, 299])
def test_correlations_with_one_site_take_linear_work(reference, messages):
    products = [{reference: Z, site: Z} for site in range(300) if site != reference]
    assert_close(ghz(300, [0.6, 0.8]).expectations(products), np.full(299, 0.25))
    assert sum(messages) < 3 * 300


def test_the_dtype_follows_the_inputs():
    tree = tg.Tree.random([2] * 3, 2)
    assert tree.expectations([{0: Z}, tg.models.heisenberg(3), {}]).dtype == float
    assert tree.expectations([{0: Y, 1: Y}]).dtype == complex
    assert tree.expectations([]).shape == (0,)
    assert_close(tree.expectations([[1, 0], [0, 1]]), np.ones(3))
    assert_close(tree.expectations([{0: [[2, 0], [0, 2]]}, {1: np.eye(2, dtype=bool)}]), [2.0, 1])


def test_a_weak_imaginary_part_is_not_rounding():
    (found,) = tg.Tree.product([[0, 1]]).expectations([{0: np.diag([1, 1e-30j])}])
    assert found * 1e30 == pytest.approx(1j)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_products_of_extreme_magnitudes(dtype):
    tree = (tg.Tree.product([[1, 0]] * 300) * 1e300 * 1e300).to(dtype=dtype)
    products = [
        {0: 1e200 * Z, 1: 1e200 * Z, 2: 1e-200 * Z, 3: 1e-200 * Z},
        dict.fromkeys(range(300), np.diag([1.0, 1024])),
        {0: np.zeros((2, 2))},
        {0: 1e-200 * Z, 1: 1e-200 * Z},
    ]
    assert_close(tree.expectations(products), [1 / 16, 1, 0, 0], 1e-5)
    with pytest.raises(OverflowError):
        tree.expectations([{0: 1e200 * Z, 1: 1e200 * Z}])


# All of them


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_single_precision(dtype):
    single = tg.Tree.random([2] * 7, 4, "balanced", dtype)
    double, H = single.to(dtype=complex), tg.models.heisenberg(7)
    assert single.density([5, 1]).dtype == dtype
    for call in (
        lambda tree: tree.density([5, 1]),
        lambda tree: tree.schmidt_values({0, 6}),
        lambda tree: list(tree.entropies(0.5).values()),
        lambda tree: tree.variance(H),
        lambda tree: tree.expectations([H, {0: Y, 6: X}]),
    ):
        assert_close(np.asarray(call(single)), call(double), 1e-5, least=1)


def test_a_star_costs_what_its_tensor_costs():
    tree = tg.Tree.random([2] * 13, 2, nx.star_graph(12))
    pairs = [{i: Z, j: X} for i, j in itertools.combinations(range(13), 2)]
    products, H = [*pairs, dict.fromkeys(range(13), X)], tg.models.heisenberg(nx.star_graph(12))
    for call in (
        lambda: tree.expectations(products),
        lambda: tree.density([3, 12, 7]),
        lambda: tree.schmidt_values(range(1, 13, 2)),
        lambda: tree.entropies(0.5),
        lambda: tree.variance(H),
        lambda: tree.expectation(H),
    ):
        assert peak_bytes(call) < 50 * 8 * 2**13


def test_gradients_flow_or_are_refused():
    torch = pytest.importorskip("torch")
    shape, H = tg.Tree.random([2] * 3, 2, dtype=complex), tg.models.heisenberg(3)
    arrays = [values(t.shape, complex, at) for at, t in enumerate(shape.tensors)]
    inputs = [torch.tensor(array, requires_grad=True) for array in (*arrays, values((2, 2)))]

    def built(arrays):
        return tg.Tree(map(tg.Tensor, arrays, shape.topology.nodes), shape.sites)

    def measured(*arrays):
        tree = built(arrays[:3])
        many = tree.expectations([H, {0: arrays[3], 2: X}])
        fixed = shape.to("torch").expectations([{1: arrays[3]}, {1: Z}])
        return tree.density([2, 0]), tree.variance(H), many, fixed

    assert torch.autograd.gradcheck(measured, inputs, fast_mode=True)
    assert_close(measured(*inputs)[0].detach(), built(arrays).density([2, 0]))
    assert measured(*inputs)[1].item() == pytest.approx(built(arrays).variance(H))
    for call in tg.Tree.schmidt_values, tg.Tree.entropy, tg.Tree.entropies:
        with pytest.raises(tg.linalg.GradientError, match=call.__name__):
            call(built(inputs[:3]), 1)


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda t: t.expectation(Z), TypeError, "takes an OpSum, .* not ndarray"),
        (lambda t: t.expectation(t.to_network()), TypeError, "not Network"),
        (lambda t: t.expectation(t), ValueError, "an operator needs"),
        (lambda t: t.variance([{0: Z}]), TypeError, "variance.* not list"),
        (lambda t: t.expectations({0: Z}), TypeError, r"use expectation\(\)"),
        (lambda t: t.expectations([{0: Z}, Z]), TypeError, "entry 1"),
        (lambda t: t.expectations([{0: Z, 9: Z}]), ValueError, "no site 9"),
        (lambda t: t.expectations([{0: Z}, {2: Z}]), ValueError, "site 2 has size 3"),
        (lambda t: t.expectations([{1: Z * np.nan}]), ValueError, "site 1 must hold finite"),
        (lambda t: t.expectations([{1: "Sz"}]), TypeError, "site 1"),
        (lambda t: t.schmidt_values(0), ValueError, "0 < k < 4"),
        (lambda t: t.schmidt_values(4), ValueError, "0 < k < 4"),
        (lambda t: t.schmidt_values(1.0), TypeError, "position on a chain"),
        (lambda t: t.schmidt_values({7}), ValueError, "no site 7"),
        (lambda t: tg.Tree.random([2] * 4, 2, "balanced").entropy(2), ValueError, "only a chain"),
        (lambda t: tg.Tree.random([2] * 4, 2, nx.star_graph(3)).entropy(2), ValueError, "only a"),
        (lambda t: t.entropy(1, -1), ValueError, "order"),
        (lambda t: t.entropies(math.nan), ValueError, "order"),
        (lambda t: t.entropies("2"), TypeError, "order"),
        (lambda t: t.density([1, 1]), ValueError, "2 times"),
        (lambda t: t.density({0, 1}), TypeError, "list of sites"),
        (lambda t: t.density(0), TypeError, "list of sites"),
        (lambda t: (t * 0).density([0]), ValueError, "zero"),
        (lambda t: (t * 0).schmidt_values(1), ValueError, "zero"),
    ],
)
def test_bad_input(call, error, text):
    with pytest.raises(error, match=text):
        call(tg.Tree.random([2, 2, 3, 2], 2))


def test_a_generator_may_reuse_its_objects():
    state, buffer, product = tg.Tree.random([2] * 4, 3), np.zeros((2, 2)), {}

    def growing():
        for site in range(3):
            buffer[...], product[site] = np.diag([1, site]), buffer
            yield product

    expected = [state.expectation(entry) for entry in growing()]
    product.clear()
    np.testing.assert_allclose(state.expectations(growing()), expected)


@pytest.mark.parametrize("weights", [[np.nan, 1], [0.7, 0.5, -0.2], [1j, 1]])
def test_unsound_weights_have_no_entropy(weights):
    with pytest.raises(ValueError, match="weights"):
        tg.entropy(weights)
    assert tg.entropy([1e308, 1e308, -1e290]) == pytest.approx(np.log(2))
