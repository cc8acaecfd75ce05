"""A tree's numbers are right at any magnitude, and whatever the dtypes of its nodes."""

import math
from fractions import Fraction

import networkx as nx
import numpy as np
import pytest

import tngraph as tg
from tests.oracles import all_points, assert_close, host, sparse_operator, tree_array, values

Z = np.diag([1.0, -1.0])


def exact_entries(tree):
    """Every entry as a fraction, rounded once."""
    fractions = np.vectorize(Fraction, [object])
    front, held = np.array(Fraction(2) ** tree.exponent), []
    for node, _ in tree.downwards():
        tensor = tree.tensors[node]
        shared = [index for index in tensor.indices if index in held]
        axes = [held.index(i) for i in shared], [tensor.indices.index(i) for i in shared]
        front = np.tensordot(front, fractions(np.asarray(tensor, float)), axes)
        held = [index for index in (*held, *tensor.indices) if index not in shared]
    return front.transpose([held.index(site) for site in tree.sites]).ravel()


@pytest.mark.parametrize(("dtype", "decades"), [("float64", 300), ("float32", 36)])
@pytest.mark.parametrize("topology", ["chain", "balanced", nx.star_graph(4)])
def test_entries_of_sparse_nodes_of_any_scale(backend, dtype, decades, topology):
    random, shape = np.random.default_rng(0), tg.Tree.random([2] * 5, 2, topology)
    for _ in range(4):
        tensors = []
        for tensor in shape.tensors:
            array = random.random(tensor.shape) * (random.random(tensor.shape) < 0.6)
            array *= 10.0 ** random.integers(-decades, decades)
            tensors.append(tg.Tensor(array.astype(dtype), tensor.indices))
        tree = tg.Tree(tensors, shape.sites)
        found, logs = map(host, tree.to(backend).log_evaluate(all_points([2] * 5)))
        for value, log, exact in zip(found, logs, exact_entries(tree), strict=True):
            assert bool(value) == bool(exact)
            if exact:
                wanted = math.log(exact.numerator) - math.log(exact.denominator)
                assert math.log(value) + log == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize("phase", [1, 1j])
def test_a_branch_that_underflows_on_the_way_is_kept(backend, phase):
    rising, falling = (np.diag([2.0**power, 2.0**-power])[:, None] for power in (100, -100))
    first = np.array([[[phase, 0], [0, 3 * phase]]])
    cores = [first, *[rising] * 12, *[falling] * 12, np.ones((2, 1, 1))]
    points = np.zeros((2, len(cores)), int)
    points[1, 0] = 1
    assert_close(tg.Tree.from_cores(cores).to(backend).evaluate(points), [phase * 1.0, phase * 3.0])


def test_zeros_and_underflows_are_numbers(backend):
    huge = tg.Tree.product([[1e200, 0.0]] * 4).to(backend)
    assert host(huge.evaluate([[0, 1, 0, 0]])).tolist() == [0]
    assert huge.sum({2: [0, 1]}) == 0
    assert huge.inner(tg.Tree.product([[0.0, 1e200]] * 4).to(backend)) == 0
    tiny = tg.Tree.product([[1e-100, 1e-110]] * 4).to(backend)
    assert tiny.norm() == tiny.sum() == tiny.inner(tiny) == 0
    assert not host(tiny.to_dense()).any() and not host(tiny.evaluate([[0] * 4])).any()
    assert (tiny * 1e80).sum() == pytest.approx(1e-320, abs=1e-323)
    assert (tiny * 1e80).norm() == pytest.approx(1e-320, abs=1e-323)
    assert (tiny / 1e-310).sum() == pytest.approx(1e-90, rel=1e-9, abs=0)
    for call in (huge.norm, huge.sum, huge.to_dense, lambda: huge.inner(huge)):
        with pytest.raises(OverflowError):
            call()
    with pytest.raises(OverflowError, match="log_evaluate"):
        huge.evaluate([[0] * 4])


def test_an_entry_near_the_top_of_the_range():
    tree = tg.Tree.product([[1e-5, 1e-9]]) * 1e300 * 1e13
    np.testing.assert_allclose(tree.evaluate([[0], [1]]), [1e308, 1e304], 1e-12)


@pytest.mark.parametrize("sites", [3, 4, 5])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_product_whose_nodes_hold_several_sites(backend, sites, sign):
    sizes = [10.0 ** (sign * power) for power in (-170, -170, 250, 0, 0)[:sites]]
    vectors = [backend.from_host(np.array([size, 2 * size, 0])) for size in sizes]
    expected = np.array([1.0, 2, 0])[all_points([3] * sites)].prod(1) * 10.0 ** (sign * -90)
    tree = tg.Tree.product(vectors, "balanced")
    np.testing.assert_allclose(host(tree.to_dense()).ravel(), expected, 1e-13)
    np.testing.assert_allclose(host(tree.evaluate(all_points([3] * sites))), expected, 1e-12)


def test_single_precision_gives_numbers_of_double_range():
    tree = tg.Tree.product(np.full((4, 1), 2.0**100, "f"))
    assert (tree.sum(), tree.norm(), tree.inner(tree)) == (2.0**400, 2.0**400, 2.0**800)
    for scale in (1e60, 1e-60):
        terms, state = tg.OpSum([(scale, {0: Z})]), tg.Tree.product(np.eye(2, dtype="f"))
        assert state.expectation(terms) / scale == pytest.approx(1)
        assert state.apply(terms).norm() / scale == pytest.approx(1)


def test_the_expectation_of_a_product_of_any_scale():
    state = tg.Tree.product([[0.0, 1.0]] * 70)
    assert state.expectation(dict.fromkeys(range(70), np.diag([1e9, 2]))) == pytest.approx(2.0**70)
    assert state.expectation(dict.fromkeys(range(4), 1e-200 * Z)) == 0
    terms = tg.OpSum([(1e-300, {0: 1e-300 * Z, 1: 1e300 * Z, 2: 1e300 * Z})])
    assert state.expectation(terms) == pytest.approx(-1)
    with pytest.raises(OverflowError):
        state.expectation(dict.fromkeys(range(4), 1e200 * Z))


@pytest.mark.parametrize(
    "dtypes",
    ["int8", "uint8", "bool", "float16", "float32 float32 float64", "bool int8 complex128"],
)
@pytest.mark.parametrize("sites", [1, 4])
def test_nodes_of_any_dtypes(backend, dtypes, sites):
    shape, names = tg.Tree.random([2] * sites, 2), (dtypes.split() * 4)[::-1]
    arrays = [
        np.minimum(abs(100 * values(t.shape, seed=at)).round(), 127).astype(names[at])
        for at, t in enumerate(shape.tensors)
    ]
    tensors = [tg.Tensor(a, t.indices) for a, t in zip(arrays, shape.tensors, strict=True)]
    x = tree_array(shape.with_arrays([array.astype(complex) for array in arrays], 0))
    tree = tg.Tree([tensor.to(backend) for tensor in tensors], shape.sites)
    tol, size = 1e-5 if dtypes == "float16" else 1e-12, np.linalg.norm(x)
    assert tree.norm() == pytest.approx(size, tol)
    assert tree.sum() == pytest.approx(x.sum(), tol)
    assert tree.inner(tree) == pytest.approx(size**2, tol)
    assert_close(tree.evaluate(all_points(x.shape)), x.ravel(), tol)
    assert_close((tree * tree + 3 * tree).compress()[0].to_dense(), x * x + 3 * x, tol)
    image = sparse_operator([(0.5, {0: Z})], tree.dims) @ x.ravel()
    assert_close(tree.apply(tg.OpSum([(0.5, {0: Z})])).to_dense().reshape(-1), image, tol)
    assert tree.expectation({0: Z / 2}) == pytest.approx(np.vdot(x, image) / size**2, abs=tol)
    assert_close(tree.marginals()[0], (abs(x) ** 2).reshape(2, -1).sum(1) / size**2, tol)


def test_matrices_and_vectors_of_narrow_dtypes():
    state, big = tg.Tree.product([[1.0, 0.0]] * 2), np.array([[100, 0], [0, 1]], np.int8)
    assert_close(state.correlations(big), np.full((2, 2), 1e4))
    mixed = [np.array([1e30], "f"), np.array([1e30], "f"), np.array([3.0])]
    assert tg.Tree.product(mixed, "balanced").sum() == pytest.approx(3e60)
    ones = tg.Vectors(tg.Tensor(np.ones((2, 1), np.int8) * 2, ["i", tg.SAMPLE]))
    assert tg.join(tg.Tensor(big[0], "i"), [ones]).tensor.item() == 200


def test_a_tree_rounded_to_half_precision_is_not_canonical():
    tree = tg.Tree.random([2] * 6, 4).to(dtype="float16")
    assert tree.norm() == pytest.approx(np.linalg.norm(tree_array(tree)), 1e-6)


@pytest.mark.parametrize("value", [True, np.True_, np.array(True), np.uint8(1), 1.0])
def test_evidence_of_any_type(value):
    tree = tg.Tree.random([2] * 3, 2)
    joint = tree_array(tree)[:, 1] ** 2
    assert_close(tree.marginals({1: value})[0], joint.sum(1) / joint.sum())
    assert tree.sample(5, {1: value})[:, 1].all()


@pytest.mark.parametrize("value", [2, -1, 0.5, math.nan, "1", None, np.array([0, 1])])
def test_bad_evidence_names_its_site(value):
    with pytest.raises((TypeError, ValueError), match="site 1"):
        tg.Tree.random([2] * 3, 2).marginals({1: value})


def test_weights_on_an_unknown_site_are_refused():
    with pytest.raises(ValueError, match="no site 7"):
        tg.Tree.random([2] * 3, 2).sum({7: [1, 1]})
