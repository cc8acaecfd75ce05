import copy

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tngraph as tg
from tests.oracles import all_points, assert_close, host, tree_array, values
from tests.trees.shapes import assert_honest_gauge, trees


@pytest.mark.parametrize(
    "statement",
    [
        "tree.tensors[2] = tree.tensors[2] * 3",
        "tree.tensors = [tensor * 3 for tensor in tree.tensors]",
        "tree[2] = tree[2] * 3",
        "tree.tensors[2].data[...] *= 3",
        "tree.to_network()[2].data[...] = 0",
        "copy.deepcopy(tree)[2].data[...] = 0",
        "tree.centre = 2",
        "tree.exponent = 1",
        "tree.is_canonical = True",
        "tree.sites = tree.sites[::-1]",
        "tree.up[2] = None",
    ],
)
def test_a_tree_cannot_be_changed_behind_its_back(statement):
    tree = tg.Tree.random([2] * 5, 3)
    with pytest.raises((AttributeError, TypeError, ValueError)):
        exec(statement, {"tree": tree, "copy": copy})
    assert np.linalg.norm(tree_array(tree)) == pytest.approx(1)


@settings(max_examples=40)
@given(trees(), st.randoms(use_true_random=False))
def test_replace_anywhere_keeps_norms_and_messages_true(found, random):
    tree, H = found[0], tg.OpSum([(1, {0: values((found[0].size(0),) * 2)})])
    before, x, environments = copy.copy(tree), tree_array(tree), tg.Environments(tree, H)
    for seed in range(3):
        environments.expectation()
        nodes = random.sample(range(len(tree)), random.randint(0, min(len(tree), 2)))
        new = {n: tg.Tensor(values(tree[n].shape, seed=seed), tree[n].indices) for n in nodes}
        tree.replace(new, random.choice([None, *range(len(tree))]))
        assert all(tree[node] is new[node] for node in new)
        assert tree.norm() == pytest.approx(np.linalg.norm(tree_array(tree)))
        assert_honest_gauge(tree)
        fresh = tg.Environments(tg.Tree(tree.tensors, tree.sites), H)
        assert environments.expectation().item() == pytest.approx(fresh.expectation().item())
    assert_close(tree_array(before), x)


def test_replace_takes_new_bonds_and_refuses_what_is_no_tree():
    tree = tg.Tree.random([2] * 5, 3)
    x, pair = tree_array(tree), tg.contract(tree[2], tree[3])
    far = tree[1].indices[0]
    for new in [
        {2: tree[2].rename({2: "other"})},
        {2: tree[2].select({2: 0})},
        {2: tree[2].rename({2: far})},
        {2: tg.Tensor(np.ones((9, 2, 9)), tree[2].indices)},
        {2: tree[2].data},
        {7: tree[2]},
    ]:
        with pytest.raises((TypeError, ValueError)):
            tree.replace(new, 1)
        assert tree.centre == 0 and tree.is_canonical
    split = tg.factor(pair, [tree[2].indices[0], 3])
    tree.replace({2: split.left, 3: split.right}, 3)
    assert_close(tree_array(tree), x)
    assert {2, 4} in tree.splits()
    assert tree.norm() == pytest.approx(1)


def test_a_stale_or_misplaced_block_is_refused():
    tree = tg.Tree.random([2] * 5, 3)
    with pytest.raises(ValueError, match="centre"):
        tg.Block(tree, (3,), None)
    block = next(tg.sweep(tree))
    with pytest.raises(TypeError, match="bare array"):
        block.commit(block.tensor.data)
    tree.replace({4: tree[4] * 2}, 4)
    with pytest.raises(RuntimeError, match="has changed"):
        block.commit(block.tensor)


@st.composite
def acyclic_networks(draw):
    """With hyperedges, parallel indices, traces, dead ends, numbers and separate parts."""
    terms, count = [], 0
    for _ in range(draw(st.integers(1, 6))):
        new = list(range(count, count + draw(st.integers(0 if terms else 1, 2))))
        old = [draw(st.integers(0, count - 1))] if count and draw(st.integers(0, 4)) else []
        terms.append(old + new + new[: draw(st.integers(0, 1))])
        count += len(new)
    output = draw(st.lists(st.integers(0, count - 1), min_size=1, unique=True))
    twin = draw(st.integers(0, count))
    return [term + [count] * (twin in term and twin not in output) for term in terms], output


@settings(max_examples=150)
@given(acyclic_networks(), st.sampled_from([float, complex, int]))
def test_any_acyclic_network_is_a_tree(backend, shape, dtype):
    terms, output = shape
    arrays = [
        (
            3 * values([1 + (i + 1) % 3 for i in term], dtype if dtype is complex else float, seed)
        ).astype(dtype)
        for seed, term in enumerate(terms)
    ]
    x = 8.0 * np.einsum(
        *[part for pair in zip(arrays, terms, strict=True) for part in pair], output
    )
    network = tg.Network(map(tg.Tensor, arrays, terms), output, 3).to(backend)
    tree = tg.Tree.from_network(network)
    assert tree.sites == tuple(output)
    assert_close(tree_array(tree + tree.compress()[0]), 2 * x, 1e-9)  # its terms may cancel
    assert_close(tree.evaluate(all_points(x.shape)), x.ravel(), 1e-9)


def test_a_long_chain_of_dead_ends_keeps_its_scale():
    tensors = [tg.Tensor(np.full((2, 2), 5.0), [at, at + 1]) for at in range(3000)]
    tree = tg.Tree.from_network(tg.Network(tensors, [0]))
    assert tree.log_norm() == pytest.approx(3000 * np.log(10) + np.log(2) / 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda n, t: tg.Tree.from_network(tg.builders.on_graph(nx.cycle_graph(3), 2, 2)), "cycle"),
        (lambda n, t: tg.Tree.from_network(tg.Network(n, ())), "no output"),
        (lambda n, t: tg.Tree.from_network([*n.values()]), "needs a Network"),
        (lambda n, t: tg.Tree(n, t.sites), "from_network"),
        (lambda n, t: tg.Tree(t.to_cores(), t.sites), "from_cores"),
        (lambda n, t: tg.Tree.from_dense(n), "from_network"),
        (lambda n, t: t.inner(n), "must be a Tree"),
        (lambda n, t: t.apply(n), "takes an OpSum"),
        (lambda n, t: t.apply(t), "input"),
        (lambda n, t: tg.sweep(n), "must be a Tree"),
        (lambda n, t: tg.Environments(t, np.eye(8)), "must be an OpSum"),
        (lambda n, t: tg.algorithms.dmrg(tg.models.ising(3), start=n), "start must be a Tree"),
        (lambda n, t: tg.algorithms.dmrg(tg.models.ising(3), orthogonal_to=t), "list of trees"),
        (lambda n, t: tg.algorithms.dmrg(np.eye(8)), "must be an OpSum"),
        (lambda n, t: tg.algorithms.tci(lambda p: p.sum(1), [2] * 3, start=n), "from_network"),
        (lambda n, t: tg.algorithms.BornMachine(start=n).fit(np.eye(3)), "from_network"),
        (lambda n, t: n.select({0: "up"}), "needs an integer"),
        (lambda n, t: t.sample(1, {0: "up"}), "needs an integer"),
        (lambda n, t: t.evaluate([["up"] * 3]), "must be integers"),
    ],
)
def test_a_wrong_type_says_what_was_wanted(call, message):
    tree = tg.Tree.random([2] * 3, 2)
    with pytest.raises((TypeError, ValueError), match=message):
        call(tree.to_network(), tree)


@given(trees(2))
def test_sums_and_products_whatever_the_order_of_legs(backend, pair):
    a, b = (tree.to(backend) for tree in pair)
    x, y = map(tree_array, pair)
    assert_close(tree_array(a - 2 * b), x - 2 * y)
    assert_close(tree_array(a * b), x * y)
    assert a.sum() == pytest.approx(x.sum())


@pytest.mark.parametrize(("dtype", "sites"), [("float64", 8), ("float64", 2400), ("float32", 400)])
def test_a_sum_loses_no_term_whose_scale_lies_elsewhere(dtype, sites):
    step = 2.0 ** (1 if sites > 8 else 600)
    scales = np.repeat([step, 1 / step], sites // 2)[:, None]
    a = tg.Tree.product((scales * [0.6, 0.8]).astype(dtype))
    b = tg.Tree.product((scales[::-1] * [0.8, 0.6]).astype(dtype))
    total = a + 2 * b
    assert total.norm() ** 2 == pytest.approx(5 + 4 * 0.96**sites, 1e-3)
    assert total.compress()[0].inner(b) == pytest.approx(2 + 0.96**sites, 1e-3)
    value, log = total.log_evaluate([[0, 1] * (sites // 2)])
    assert np.log(value[0]) + log[0] == pytest.approx(np.log(3) + sites / 2 * np.log(0.48), 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dtype", "sites"), [("float32", 300), ("complex64", 300), ("float64", 2400)]
)
def test_terms_that_grow_unlike_their_nodes_norms(backend, dtype, sites):
    if sites > 1000 and backend.name != "numpy":
        pytest.skip("the long case is for NumPy alone")
    random = np.random.default_rng(0)

    def chain(positive_first):
        draws = random.standard_normal((sites, 8, 2, 8))
        half = slice(sites // 2) if positive_first else slice(sites // 2, None)
        draws[half] = abs(draws[half]) + 1
        cores = [draws[0, :1], *draws[1:-1], draws[-1, :, :, :1]]
        tree = tg.Tree.from_cores([(core / np.linalg.norm(core)).astype(dtype) for core in cores])
        return tree.to(backend)

    a, b = chain(True), chain(False)
    total, logs = a + b, np.array([a.log_norm(), b.log_norm()])
    expected = np.logaddexp(*2 * logs) / 2  # the two are all but orthogonal
    assert total.log_norm() == pytest.approx(expected, abs=1e-3)
    for unit in (total.normalised(), total.compress(16)[0].normalised()):
        overlaps = [unit.inner(term.normalised()) for term in (a, b)]
        assert overlaps == pytest.approx(np.exp(logs - expected), abs=1e-3)
    points = random.integers(0, 2, (3, sites))
    found, first, second = (list(map(host, t.log_evaluate(points))) for t in (total, a, b))
    shares = [value * np.exp(log - found[1]) / found[0] for value, log in (first, second)]
    np.testing.assert_allclose(sum(shares), 1, 2e-2)


@pytest.mark.parametrize("topology", ["chain", "balanced", nx.star_graph(5)])
def test_any_scale_on_each_direction_of_each_bond(topology):
    tree, random = tg.Tree.random([2] * 6, 3, topology, complex), np.random.default_rng(0)
    x, tensors = tree_array(tree), tree.tensors.copy()
    for bond in list(tree.below)[:: len(tree) - 2]:
        scales = 2.0 ** random.permutation([-245, 245, 0][: tree.size(bond)])
        for node, power in ((tree.below[bond], 2), (tree.above[bond], -2)):
            factor = tg.Tensor(scales**power, [bond])
            tensors[node] = tg.contract(tensors[node], factor, output=tensors[node].indices)
    uneven = tg.Tree(tensors, tree.sites)
    assert uneven.norm() == pytest.approx(1)
    assert_close(tree_array(uneven.canonical(3)), x)
    assert_close(tree_array(uneven.compress()[0]), x)


def test_a_node_that_spans_more_than_one_scale_holds():
    ends = np.diag([1e-300, 1e300])
    tree = tg.Tree.from_cores([ends[None], ends[::-1, ::-1][..., None]])
    assert tree.norm() == pytest.approx(2**0.5)
    assert tree.compress(1)[1] == pytest.approx(0.5**0.5)


def test_a_small_term_keeps_its_entries():
    one, flat = (tg.Tree.product(np.float32([vector] * 400)) for vector in ([1, 0], [1, 1]))
    assert (one + flat).inner(one) == pytest.approx(2)
    assert (one + flat - flat).evaluate([[0] * 400]) == pytest.approx([1])


def test_a_write_to_a_pytorch_tree_is_noticed():
    pytest.importorskip("torch")
    tree = tg.Tree.random([2] * 5, 4).to("torch").canonical(3)
    assert tree.is_canonical and copy.deepcopy(tree).is_canonical
    tree[1].data.mul_(2)
    for same in (tree, copy.deepcopy(tree), tree.to("numpy"), tree.apply({0: np.eye(2)})):
        assert same.norm() == pytest.approx(2)


def test_copied_environments_and_complex_arrays():
    tree, H = tg.Tree.random([2] * 5, 4), tg.models.heisenberg(5)
    (environments := tg.Environments(tree, H)).expectation()
    tree, environments = copy.deepcopy((tree, environments))
    block = next(tg.sweep(tree))
    image = environments.effective(block)(1j * block.tensor.data)
    assert np.vdot(block.tensor.data, image) == pytest.approx(1j * tree.expectation(H))


def test_tensors_on_the_same_indices_are_no_cycle():
    a, b = values((2, 2, 3))
    network = tg.Network([tg.Tensor(a, "i j"), tg.Tensor(b, "i j")], "i")
    assert_close(tg.Tree.from_network(network).to_dense(), (a * b).sum(1))
