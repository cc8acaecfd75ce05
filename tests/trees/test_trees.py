import itertools
import math
import pickle

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tngraph as tg
from tests.oracles import (
    all_points,
    assert_close,
    assert_frequencies,
    host,
    sparse_operator,
    tree_array,
    values,
)


@st.composite
def trees(draw, count=1):
    dims = draw(st.lists(st.integers(1, 3), min_size=1, max_size=6))
    seed, dtype = draw(st.integers(0, 99)), draw(st.sampled_from([float, complex]))
    graph = nx.random_labeled_tree(len(dims), seed=seed)
    shape = draw(
        st.sampled_from(["chain", "balanced", tg.topologies.random(len(dims), seed), graph])
    )
    made = [
        tg.Tree.random(dims, draw(st.integers(1, 4)), shape, dtype, seed + n) for n in range(count)
    ]
    return [tg.Tree([t * 1.5 for t in tree.tensors], tree.sites) for tree in made]


@settings(max_examples=25)
@given(trees(2))
def test_algebra(backend, pair):
    a, b = (tree.to(backend) for tree in pair)
    x, y = map(tree_array, pair)
    assert_close(a.to_dense(), x)
    assert_close(tree_array(a + 2 * b), x + 2 * y)
    assert_close(tree_array(a - b / 4), x - y / 4)
    assert_close(tree_array(a * b.conj()), x * y.conj())
    assert a.inner(b) == pytest.approx(np.vdot(x, y))
    assert a.norm() == pytest.approx(np.linalg.norm(x))
    assert a.sum() == pytest.approx(x.sum())
    assert_close(a.evaluate(all_points(x.shape)), x.ravel())
    assert_close(tree_array((a + a).compress()[0]), 2 * x)


@given(trees(), st.integers(1, 3))
def test_compression_reports_its_error(found, bond):
    (tree,), x = found, tree_array(found[0])
    small, error = tree.compress(bond)
    assert small.max_bond <= bond
    assert error == pytest.approx(np.linalg.norm(tree_array(small) - x) / tree.norm(), abs=1e-9)
    assert tree.compress(tol=0.3)[1] <= 0.3
    assert_close(tree_array(tree), x)
    for site in tree.sites:
        centred = tree.canonical(site).canonical(tree.sites[0])
        assert_close(tree_array(centred), x)
        assert centred.tensors[centred.centre].norm() == pytest.approx(np.linalg.norm(x))


@pytest.mark.parametrize("topology", ["chain", "balanced"])
@pytest.mark.parametrize("bond", [3, 40])
def test_exact_from_the_true_rank_on(topology, bond):
    tree = tg.Tree.random([7] * 6, bond, topology)
    x = tree_array(tree)
    for cap in (bond - 1, bond, bond + 1):
        for found in (tg.Tree.from_dense(x, topology, cap), (tree + tree).compress(cap)[0] / 2):
            assert (np.linalg.norm(tree_array(found) - x) < 1e-12) == (cap >= bond)
            assert found.max_bond == min(cap, bond)


@settings(max_examples=15)
@given(trees(), st.randoms(use_true_random=False))
def test_operators(backend, found, random):
    tree, x = found[0].to(backend), tree_array(found[0])
    terms = [
        (
            random.random(),
            {s: values((x.shape[s],) * 2, complex, random.randrange(3)) for s in sites},
        )
        for sites in (random.sample(tree.sites, random.randint(0, x.ndim)) for _ in range(7))
    ]
    image = sparse_operator(terms, tree.dims) @ x.ravel()
    assert_close(tree_array(tree.apply(tg.OpSum(terms))).ravel(), image)
    assert tree.expectation(tg.OpSum(terms)) == pytest.approx(np.vdot(x, image) / np.vdot(x, x))


@pytest.mark.parametrize("topology", ["chain", "random"])
def test_measurements(backend, topology):
    tree = tg.Tree.random([2] * 7, 3, topology, complex).to(backend)
    x, (a, b) = tree_array(tree), values((2, 2, 2), complex)
    lifted = [[sparse_operator([(1, {s: m})], tree.dims) for s in range(7)] for m in (a, b)]
    expected = [[np.vdot(x, p @ q @ x.ravel()) for q in lifted[1]] for p in lifted[0]]
    assert_close(tree.correlations(a, b), expected)
    assert_close(tree.expectations(a), [np.vdot(x, p @ x.ravel()) for p in lifted[0]])
    for side, entropy in tree.entropies().items():
        matrix = np.moveaxis(x, list(side), range(len(side))).reshape(2 ** len(side), -1)
        weights = np.linalg.svd(matrix, compute_uv=False) ** 2 + 1e-300
        assert entropy == pytest.approx(-weights @ np.log(weights))
    joint = abs(x[:, 1]) ** 2
    assert_close(tree.marginals({1: 1})[0], joint.reshape(2, -1).sum(1) / joint.sum())


@pytest.mark.parametrize("topology", ["chain", "random", nx.star_graph(5)])
@pytest.mark.parametrize("known", [{}, {2: 1, 5: 0}])
def test_samples_have_the_right_frequencies(backend, topology, known):
    tree = tg.Tree.random([2, 3, 2, 2, 3, 2], 3, topology, complex)
    weights, points = abs(tree_array(tree).ravel()) ** 2, all_points([2, 3, 2, 2, 3, 2])
    weights *= (points[:, list(known)] == list(known.values())).all(1)
    drawn = tree.to(backend).sample(20_000, known, seed=1)
    counts = np.bincount(np.ravel_multi_index(drawn.T, points[-1] + 1), minlength=len(points))
    assert_frequencies(counts, weights / weights.sum())


def test_seeded_coins_differ():
    coin = tg.Tree.product([[1, 1]])
    assert 10 < sum(coin.sample(1, seed=seed).item() for seed in range(50)) < 40


def test_any_length():
    tree = tg.Tree.product([[3.0, 4.0]] * 3000)
    assert tree.log_norm() == pytest.approx(3000 * math.log(5))
    assert (tree + tree).compress()[0].log_norm() == pytest.approx(3000 * math.log(5) + math.log(2))
    value, log = tree.log_evaluate(np.zeros((1, 3000), int))
    assert math.log(value[0]) + log[0] == pytest.approx(3000 * math.log(3))
    assert tree.sample(20, seed=0).mean() == pytest.approx(0.64, abs=0.01)
    assert pickle.loads(pickle.dumps(tree)).max_bond == 1
    with pytest.raises(OverflowError, match="log_norm"):
        tree.norm()


def test_cores_large_sites_and_files(backend, tmp_path):
    cores = [values(shape) for shape in [(1, 40, 3), (3, 2, 4), (4, 30, 1)]]
    tree = tg.Tree.from_cores(cores, ["a", ("b", 1), 7]).to(backend) * 1e30
    x = np.einsum("aib,bjc,ckd->ijk", *cores) * 1e30
    assert_close(np.einsum("aib,bjc,ckd->ijk", *map(host, tree.canonical(7).to_cores())), x)
    assert_close(tree.evaluate(all_points(x.shape)), x.ravel())
    tg.save(tree, tmp_path / "tree.tng")
    loaded = tg.load(tmp_path / "tree.tng")
    assert (loaded.sites, loaded.splits()) == (tree.sites, tree.splits())
    assert_close(tree_array(loaded), x)


def test_topologies():
    assert {0, 1, 4, 5} in [set(range(16)) - side for side in tg.topologies.image(4, 4).splits()]
    hidden = np.random.default_rng(0).integers(0, 2, (500, 4))
    splits = tg.topologies.from_data(hidden[:, [0, 1, 2, 3, 3, 2, 1, 0]]).splits()
    assert all(pair in splits for pair in ({1, 6}, {2, 5}, {3, 4}))


def test_an_operator_has_the_least_bond():
    state = tg.Tree.random([2] * 12, 1)
    assert state.operator(tg.models.heisenberg(12)).max_bond == 5
    assert state.operator(tg.models.heisenberg(nx.complete_graph(12))).max_bond == 5


@given(
    trees(), st.sampled_from([1, 2]), st.sampled_from([None, 1]), st.randoms(use_true_random=False)
)
def test_messages_stay_true_while_the_tree_is_regrouped(found, nodes, most, random):
    tree, x = found[0].canonical(), tree_array(found[0])

    def combine(node, incoming, bond):
        return tg.contract(tree.tensors[node], *incoming)

    sums = tg.Messages(tree, lambda s: tg.Tensor(np.ones(x.shape[s]), [s]), combine, most)
    old = set(tree.below)
    for block in itertools.chain(tg.sweep(tree, nodes), tg.sweep(tree, nodes)):
        assert tg.contract(block.tensor, *sums.into(block.legs)).item() == pytest.approx(x.sum())
        block.commit(block.tensor, behind=random.choice(block.groupings()))
    assert old.isdisjoint(tree.below)
    assert_close(tree_array(tree), x)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: (t * 0).normalised(), "zero"),
        (lambda t: tg.Tree.random([2] * 3, 2, nx.cycle_graph(3)), "cycle"),
        (lambda t: t.expectation({1: np.eye(3)}), "site 1"),
        (lambda t: t.evaluate([[0, 2, 0]]), "site 1"),
        (lambda t: t.sample(1, {9: 0}), "no site 9"),
        (lambda t: t + tg.Tree.random([2, 2, 3], 2), "site 2"),
        (lambda t: tg.Tree.from_cores([np.full((1, 2, 1), np.nan)] * 2).norm(), "node . holds NaN"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(tg.Tree.random([2] * 3, 2))


@given(st.integers(1, 7), st.sampled_from(["chain", "random"]), st.integers(0, 99), st.booleans())
def test_norms_and_cuts_from_any_centre_and_gauge(sites, topology, seed, orthogonal):
    tree = tg.Tree.random([3] * sites, 5, topology, complex, seed).canonical(seed % sites)
    if not orthogonal:
        tensors = [tg.Tensor(values(t.shape, complex, seed), t.indices) for t in tree.tensors]
        tree = tg.Tree(tensors, tree.sites, tree.centre)
    array, (smaller, error) = tree_array(tree), tree.compress(2)
    assert tree.norm() == pytest.approx(size := np.linalg.norm(array))
    assert error == pytest.approx(np.linalg.norm(tree_array(smaller) - array) / size, abs=1e-12)
    assert smaller.norm() == pytest.approx(np.linalg.norm(tree_array(smaller)))
    assert_close(tree_array(tree.canonical(0)), array)


def test_a_difference_keeps_its_digits():
    tree, change = (tg.Tree.random([2] * 30, 6, seed=seed) for seed in range(2))
    difference = (tree + 1e-10 * change) - tree
    assert difference.norm() == pytest.approx(1e-10, rel=1e-4)
    assert difference.compress(6)[0].inner(change) == pytest.approx(1e-10, rel=1e-4)


@pytest.mark.parametrize("dtype", ["float64", "float32", "complex64"])
@pytest.mark.parametrize("shape", [(40, 40), (20, 400), (400, 20), (3, 500)])
@pytest.mark.parametrize("decades", [2, 12])
def test_truncation_against_a_known_spectrum(dtype, shape, decades):
    spectrum = np.geomspace(1, 10.0**-decades, side := min(shape))
    u, v = (np.linalg.qr(values((length, side), dtype, length))[0] for length in shape)
    matrix, eps = (u * spectrum @ v.T).astype(dtype), float(np.finfo(dtype).eps)
    for max_bond in (None, side - 1, side // 2):
        left, right, error, *_ = tg.linalg.truncated_svd(matrix, max_bond)
        least = np.linalg.norm(spectrum[max_bond or side :])
        assert np.linalg.norm(left @ right - matrix) <= 1.001 * least + 200 * eps
        assert error * np.linalg.norm(spectrum) == pytest.approx(least, rel=1e-3, abs=200 * eps)
        assert_close(left.conj().T @ left, np.eye(left.shape[1], dtype=dtype))


def test_an_operator_that_changes_is_compiled_again():
    tree, terms = tg.Tree.product([[1.0, 0.0]] * 3), tg.models.ising(3)
    assert tree.expectation(terms) == pytest.approx(-2)
    assert tree.expectation(terms.add(5.0, {1: np.diag([1, -1])})) == pytest.approx(3)


@pytest.mark.parametrize("scale", [1e-30, 1e12, 1e30])
def test_an_expectation_in_any_unit(scale):
    tree, terms = tg.Tree.random([2] * 10, 4), tg.models.heisenberg(nx.cycle_graph(10))
    assert tree.expectation(terms * scale) / scale == pytest.approx(tree.expectation(terms), 1e-12)
