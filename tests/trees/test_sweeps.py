import re
from collections import Counter
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import expm

import tngraph as tg
from tests.oracles import assert_close, sparse_operator, tree_array
from tests.trees.shapes import assert_honest_gauge, random_terms, trees

KINDS = st.sampled_from([(2, False), (2, True), (1, False), (1, True), (0, False)])
Y = nx.Graph([(0, 1), (1, 2), (0, 3), (3, 4), (0, 5), (5, 6)])


def nodes_of(block):
    """For a bond, the two beside it."""
    return frozenset(block.nodes or map(block.tree.below.get, block.legs))


@settings(max_examples=60)
@given(trees(), KINDS, st.randoms(use_true_random=False))
def test_a_tour_and_its_reverse(found, kind, random):
    tree, x = found[0].canonical(), tree_array(found[0])

    def combine(node, incoming, bond):
        return tg.contract(tree.tensors[node], *incoming)

    sums = tg.Messages(tree, lambda s: tg.Tensor(np.ones(x.shape[s]), [s]), combine)

    def run(blocks):
        seen = []
        for block in blocks:
            seen.append((nodes_of(block), block.between, block.first, block.final))
            total = tg.contract(block.tensor, *sums.into(block.legs)).item()
            assert total * 2.0**tree.exponent == pytest.approx(x.sum())
            if random.random() < 0.7:
                block.commit(block.tensor, random.choice([tg.linalg.qr, tg.Truncation()]))
        assert len(tree) == len(found[0])
        assert_close(tree_array(tree), x)
        assert_honest_gauge(tree)
        return seen

    start, forward = tree.centre, tg.sweep(tree, *kind)
    there, back = run(forward), run(forward.backwards())
    assert tree.centre == start
    if kind == (1, False):  # neither has the node at which it ends
        there, back = there[1:], back[1:]
    assert back == [(nodes, between, final, first) for nodes, between, first, final in there[::-1]]
    if kind != (1, False):
        stops = [stop for stop in there if len(stop[0]) == 2 or not stop[1]]
        places = [nodes for nodes, *_ in stops]
        assert sum(len(nodes) == 2 for nodes in set(places)) == len(tree) - 1
        for at, (nodes, _, first, final) in enumerate(stops):
            assert (first, final) == (nodes not in places[:at], nodes not in places[at + 1 :])


@given(trees(least=4), st.randoms(use_true_random=False))
def test_first_visits_while_regrouping(found, random):
    tree, firsts = found[0].canonical(), Counter()
    for block in tg.sweep(tree):
        firsts[block.first] += 1
        block.commit(block.tensor, behind=random.choice(block.groupings()))
    assert firsts[True] == max(len(tree) - 1, 1)


@pytest.mark.parametrize("stop", [0, 1, 2])
def test_a_loop_that_is_left_early_leaves_no_node_on_a_bond(stop):
    tree = tg.Tree.random([2] * 4, 3)
    x, blocks = tree_array(tree), tg.sweep(tree, 1, between=True)
    for number, block in enumerate(blocks):
        if block.nodes:
            block.commit(block.tensor)
        if number == stop:
            break
    assert_close(tree_array(tg.Tree.from_cores(tree.to_cores())), x)
    with pytest.raises(RuntimeError, match="from its end"):
        blocks.backwards()


def test_the_bonds_hold_the_schmidt_values():
    tree = tg.Tree.random([2] * 6, 4).canonical(0)
    x = tree_array(tree)
    for at, block in enumerate(tg.sweep(tree, 0), 1):
        found = np.linalg.svdvals(block.tensor.data)
        assert_close(found, np.linalg.svdvals(x.reshape(2**at, -1))[: len(found)])
    assert at == 5


@pytest.fixture(scope="module")
def evolve():
    guide = (Path(__file__).parents[2] / "docs" / "extending.md").read_text()
    exec(re.search(r"```python\n(.*?)```", guide, re.DOTALL)[1], names := {})
    return names["evolve"]


@pytest.mark.parametrize(("nodes", "bond"), [(1, 8), (2, 8), (1, 2), (2, 1)])
@pytest.mark.parametrize("topology", ["chain", "balanced", Y, nx.star_graph(6)])
def test_the_guides_evolution_is_exact_on_any_small_tree(evolve, topology, nodes, bond):
    H = tg.models.heisenberg(nx.cycle_graph(7), field=0.2)
    start = tg.Tree.random([2] * 7, bond, topology).canonical(3)
    expected = (
        expm(-0.5 * sparse_operator(list(H), start.dims).toarray()) @ tree_array(start).ravel()
    )
    found = tree_array(evolve(H, start, 0.5, steps=3, nodes=nodes)[0]).ravel()
    assert_close(found, expected / np.linalg.norm(expected), 1e-9)


def test_the_guides_evolution_is_of_second_order(evolve):
    H, start = tg.models.heisenberg(Y), tg.Tree.random([2] * 7, 2, Y)
    coarse, fine, exact = (tree_array(evolve(H, start, 0.4, n, 2, nodes=1)[0]) for n in (4, 8, 40))
    assert np.linalg.norm(coarse - exact) / np.linalg.norm(fine - exact) == pytest.approx(4, 0.15)


@settings(max_examples=60)
@given(
    trees(2),
    st.sampled_from(["sum", "tree", None]),
    st.sampled_from(["bra", "ket", None]),
    KINDS,
    st.randoms(use_true_random=False),
)
def test_environments_of_any_bra_operator_and_ket(backend, pair, form, fixed, kind, random):
    tree, other = pair[0].normalised().to(backend), pair[1].to(backend)
    x, y = tree_array(tree).ravel(), tree_array(other).ravel()
    terms = random_terms(list(tree.dims.values()), random, 3) if form else [(1, {})]
    matrix, operator = sparse_operator(terms, tree.dims), form and tg.OpSum(terms)
    operator = tree.operator(operator * 1e-3) * 1000 if form == "tree" else operator
    expected = np.vdot(y if fixed == "bra" else x, matrix @ (y if fixed == "ket" else x))
    found = tg.Environments(tree, operator, **({fixed: other} if fixed else {}))
    for block in tg.sweep(tree, *kind):
        assert found.expectation().item() == pytest.approx(expected)
        projection = found.projection(block)
        overlap = np.vdot(np.asarray(block.tensor), np.asarray(projection))
        assert overlap == pytest.approx(expected.conjugate() if fixed == "bra" else expected)
        if not fixed:
            assert_close(found.effective(block)(block.tensor.data), np.asarray(projection))
        block.commit(block.tensor, tg.Expansion(found, 30) if block.nodes else tg.linalg.qr)
    assert_close(tree_array(tree).ravel(), x)
    assert_honest_gauge(tree)


@pytest.mark.parametrize("topology", ["chain", Y])
def test_expansion_grows_a_variational_product_from_a_product_state(topology):
    H, ket = tg.models.heisenberg(7), tg.Tree.random([2] * 7, 2, topology)
    fit = tg.Tree.random([2] * 7, 1, topology, seed=1)
    environments = tg.Environments(fit, H, ket=ket)
    for _ in range(4):
        for block in tg.sweep(fit, 1):
            block.commit(environments.projection(block), tg.Expansion(environments, 8))
    image = sparse_operator(list(H), ket.dims) @ tree_array(ket).ravel()
    assert_close(tree_array(fit).ravel(), image)


def test_an_operator_between_sites_of_different_sizes():
    bra, ket = tg.Tree.random([2], 1), tg.Tree.random([3], 1)
    matrix = np.arange(6.0).reshape(2, 3)
    operator = tg.Tree([tg.Tensor(matrix, [0, ("input", 0)])], [0, ("input", 0)])
    expected = tree_array(bra) @ matrix @ tree_array(ket)
    assert tg.Environments(bra, operator, ket=ket).expectation().item() == pytest.approx(expected)
    assert tg.Environments(ket, operator, bra=bra).expectation().item() == pytest.approx(expected)
    assert_close(tree_array(ket.apply(operator)), matrix @ tree_array(ket))
    with pytest.raises(ValueError, match="site 0 has size"):
        tg.Environments(ket, operator)


def test_a_subsystem_alone_and_under_fields():
    H, tree = tg.models.ising(6, field=0.7), tg.Tree.random([2] * 6, 8).canonical(2)
    behind = [leg for leg in tree[2].indices if leg not in tree[3].indices]
    matrices = tg.Environments(tree, H).subsystem(behind, 3, np.random.default_rng(0))
    alone = np.linalg.eigvalsh(tg.models.ising(3, field=0.7).to_dense())
    assert np.allclose(np.linalg.eigvalsh(matrices[0]), alone)
    # The one term that reaches beyond leaves a field along Z.
    field = np.linalg.eigvalsh(matrices[1] - matrices[0])
    assert field[-1] > 1e-3 and np.allclose(field, np.repeat([-1, 1], 4) * field[-1])
