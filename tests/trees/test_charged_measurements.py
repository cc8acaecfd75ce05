"""Measurements of charged trees, against dense Jordan-Wigner vectors."""

from itertools import product

import networkx as nx
import numpy as np
import pytest

import tngraph as tg
from tests.device import STAND_IN
from tests.trees.fock import CASES, Case, assert_close
from tngraph.algorithms import extremes


@pytest.fixture(params=CASES, ids=lambda case: "-".join(map(str, case)))
def case(request):
    return Case(*request.param, seed=1)


def unit_state(case):
    tree, array = case.state()
    backend = STAND_IN if case.random.random() < 0.3 else "numpy"
    return tree.to(backend), array / np.linalg.norm(array)


@pytest.mark.parametrize("kept", ["neutral", "charge", "any"])
def test_expectations_and_variances(case, kept):
    tree, array = unit_state(case)
    operator, acting = case.operator(kept)
    matrices = {site: case.matrix([site], kept) for site in case.sites(4)}
    entries = [(operator, acting(array)), (matrices, case.product(matrices, array))]
    means = [np.vdot(array, image) for _, image in entries]
    assert_close(tree.expectations([operator, matrices, {}]), [*means, 1])
    if kept != "any":
        entries.append((tree.operator(operator), acting(array)))
    for entry, image in entries:
        assert_close(tree.expectation(entry), mean := np.vdot(array, image))
        assert_close(tree.variance(entry), np.linalg.norm(image - mean * array) ** 2)


def test_reduced_states(case):
    tree, array = unit_state(case)

    def matrix(sites):
        rest = [site for site in tree.sites if site not in sites]
        moved = case.reordered(array, [*sites, *rest])
        return moved.reshape(int(np.prod(moved.shape[: len(sites)])), -1)

    for site, density in tree.densities().items():
        assert_close(density, matrix([site]) @ matrix([site]).conj().T)
    for sites in case.sites(3), case.sites(3):
        assert_close(tree.density(sites), matrix(sites) @ matrix(sites).conj().T)
        values, wanted = tree.schmidt_values(sites), np.linalg.svd(matrix(sites), compute_uv=False)
        assert_close(values[values > 1e-9], wanted[wanted > 1e-9])
    for order in 0.5, 1:
        for sites, entropy in tree.entropies(order).items():
            values = np.linalg.svd(matrix(list(sites)), compute_uv=False)
            assert_close(entropy, tg.entropy(values[values > 1e-12] ** 2, order))


def test_entries_and_samples(case):
    tree, array = case.state()
    points = np.array(list(np.ndindex(array.shape)))
    assert_close(tree.evaluate(points), array.ravel())
    weights = case.numbers(case.dims[0])
    assert_close(tree.sum({0: weights}), np.tensordot(weights, array, 1).sum())
    chances = abs(array) ** 2
    value = int(np.unravel_index(chances.argmax(), array.shape)[0])
    chances[np.arange(len(array)) != value] = 0
    chances /= chances.sum()
    for site, found in tree.marginals({0: value}).items():
        assert_close(found, np.moveaxis(chances, site, 0).reshape(len(found), -1).sum(1))
    counts = np.zeros(array.shape)
    np.add.at(counts, tuple(tree.sample(4000, {0: value}, seed=0).T), 1 / 4000)
    assert abs(counts - chances).max() < 0.04 and not counts[chances == 0].any()


@pytest.mark.parametrize("kind", ["fermions", "electrons", "spins", "clocks"])
@pytest.mark.parametrize("shape", ["shuffled", "random", "star"])
def test_correlations(kind, shape):
    case = Case(kind, shape, 4, alike=True)
    tree, array = unit_state(case)
    first, second = case.matrix([0], "any"), case.matrix([0], "any")
    for a, b in (first, second), (own := case.matrix([0]), own.T):
        images = [
            [case.acting(a, [i], case.acting(b, [j], array)) for j in range(4)] for i in range(4)
        ]
        assert_close(tree.correlations(a, b), np.tensordot(images, array.conj(), 4))
    assert_close(
        tree.expectations(first), [np.vdot(array, case.acting(first, [i], array)) for i in range(4)]
    )


def test_a_long_string_that_breaks_the_charge():
    spin = tg.sites.spin()
    tree = tg.Tree.random([spin] * 40, 6, sector={"Sz": 0})
    tree = tree + tree.apply(flip := dict.fromkeys(range(40), 2 * spin["Sx"])).with_charges(
        tree.spaces
    )
    assert_close(
        [tree.expectation(flip), *tree.expectations([flip]), tree.variance(flip)], [1, 1, 0]
    )


@pytest.mark.parametrize("shape", ["chain", "shuffled", "random"])
@pytest.mark.parametrize(
    ("kind", "names"),
    [
        (tg.sites.fermion(), ["c"]),
        (tg.sites.boson(2), ["b"]),
        (tg.sites.electron(), ["c_up", "c_down"]),
        (tg.sites.boson(1), ["b"]),
        (tg.sites.t_j(), ["c_up", "c_down"]),
    ],
    ids=["fermions", "bosons", "electrons", "hard-core bosons", "t-J"],
)
def test_particle_densities(kind, names, shape):
    count = 5 - len(names)
    case = Case(kind.space, shape, count)
    tree, array = case.state(case.codes[(1, 0, kind.size - 1, 1)[:count]])
    array = array / np.linalg.norm(array)
    modes, shape = list(product(names, range(count))), (len(names), count)
    once = np.array([case.acting(kind[name], [site], array) for name, site in modes])
    twice = np.array(
        [[case.acting(kind[name], [site], own) for name, site in modes] for own in once]
    )
    once, twice = once.reshape(*shape, -1), twice.reshape(*shape, *shape, -1)
    one = np.einsum("apx,aqx->apq", once.conj(), once)
    two = np.einsum("apbrx,aqbsx->abpqrs", twice.conj(), twice)
    for state in tree, tree.without_charges():
        assert_close(state.one_particle_density(kind), one.sum(0))
        assert_close(state.two_particle_density(kind), two.sum((0, 1)))
        assert_close(state.one_particle_density({2: kind, 1: kind}), one.sum(0)[2:0:-1, 2:0:-1])
        if len(names) == 2:
            assert_close(state.one_particle_density(kind, by_spin=True), one)
            assert_close(state.two_particle_density(kind, by_spin=True), two)


def test_gradients():
    torch = pytest.importorskip("torch")
    case = Case("fermions", "shuffled", 4)
    tree = case.state(case.codes[1, 1, 0, 1])[0].to("torch")
    operator, c = case.operator("neutral")[0], tg.sites.fermion()["c"]
    arrays = [array.clone().requires_grad_() for array in tree.arrays]
    calls = [
        lambda own: own.norm(),
        lambda own: (own + tree).apply({2: c}).to_dense(),
        lambda own: own.apply(operator).inner(tree),
        lambda own: own.expectation(operator),
        lambda own: own.density([3, 1]),
    ]
    for call in calls:
        assert torch.autograd.gradcheck(
            lambda *given, call=call: call(tree.with_arrays(given, 0)), arrays, fast_mode=True
        )
    with pytest.raises(tg.linalg.GradientError, match="variance"):
        tree.with_arrays(arrays, 0).variance(operator)


def test_those_who_need_dense_nodes_get_them():
    tree, array = Case("fermions", "shuffled", 5, seed=2).state()
    points = tree.sample(5, seed=0)
    chances = abs(array[tuple(points.T)]) ** 2 / np.linalg.norm(array) ** 2
    assert_close(np.exp(tg.Distribution(tree).log_probabilities(points)), chances)
    real = tg.Tree.random([tg.sites.fermion()] * 5, 4, [3, 0, 4, 1, 2], sector={"N": 2})
    assert_close(extremes(real)[1].value, real.to_dense().max())
    with pytest.raises(tg.ChargeError, match="sample_messages"):
        tg.sample_messages(tree, tg.one_hot(tree, points), 5)


def test_a_zero_matrix_measures_zero():
    site, zero = tg.sites.fermion(), np.zeros((2, 2))
    tree = tg.Tree.random([site] * 4, 4, sector={"N": 2})
    products = [{0: zero, 2: site["n"]}, {1: site["n"]}, {3: zero}]
    number = (tree.to_dense()[:, 1] ** 2).sum()
    assert_close(tree.expectations(products), [0, number, 0])
    assert_close(tree.expectation(tg.OpSum([(1, own) for own in products])), number)
    assert_close(tree.correlations(zero, site["n"]), np.zeros((4, 4)))
    assert tree.apply(products[0]).norm() == 0


@pytest.mark.parametrize("name", ["cdag", "n"])
def test_gradients_through_an_operator_on_a_hub(name):
    torch, site = pytest.importorskip("torch"), tg.sites.fermion()
    terms = [(1 + a, [(name, a), ("cdag", b), ("c", (b + 1) % 4)]) for a, b in np.ndindex(4, 4)]
    H = tg.OpSum(terms, dict.fromkeys(range(4), site))
    tree = tg.Tree.random([site] * 4, 2, nx.star_graph(3), sector={"N": 1}).to("torch")
    leaves = [array.clone().requires_grad_() for array in tree.arrays]
    tree = tree.with_arrays(leaves, tree.exponent)
    found = tree.apply(H).to_dense().ravel()
    expected = torch.tensor(H.to_dense()) @ tree.to_dense().ravel()
    assert torch.allclose(found, expected)
    slopes = (torch.autograd.grad(own.square().sum(), leaves) for own in (found, expected))
    assert all(map(torch.allclose, *slopes))
