"""Results of linear size, and operators that stay what they were."""

import copy
import pickle
import tracemalloc

import networkx as nx
import numpy as np
import pytest

import tngraph as tg
from tests.oracles import sparse_operator, values

A, B = values((2, 2, 2))


def matrix_of(terms, sites=4):
    return sparse_operator(terms, dict.fromkeys(range(sites), 2)).toarray()


@pytest.mark.parametrize("topology", ["chain", "balanced", "random", nx.star_graph(6)])
def test_splits_and_entropies_read_as_a_list_and_a_dict(topology):
    tree = tg.Tree.random([2] * 7, 2, topology)
    expected, holders = [], tree.topology.holders
    for bond in (leg for leg in holders if leg in tree.below):
        graph = nx.Graph([holders[other] for other in tree.below if other is not bond])
        graph.add_nodes_from(range(len(tree.tensors)))
        near = nx.node_connected_component(graph, holders[0][0])
        expected.append(frozenset(site for site in tree.sites if holders[site][0] not in near))
    splits, entropies = tree.splits(), tree.entropies()
    assert splits == expected and expected == splits and splits != expected[1:]
    assert (splits[-1], splits[1:], splits + []) == (expected[-1], expected[1:], expected)
    assert list(entropies) == expected
    plain = dict(zip(expected, entropies.values(), strict=True))
    assert entropies == plain and plain == entropies == pickle.loads(pickle.dumps(entropies))
    assert repr(entropies) == repr(dict(entropies))
    for number in range(2**8):
        sites = frozenset(site for site in range(8) if number >> site & 1)
        assert entropies.get(sites) == plain.get(sites)
    assert 1 not in entropies


def test_the_splits_of_a_chain_take_linear_memory():
    tree = tg.Tree.product([[1.0, 1.0]] * 600)
    tree.entropies()
    tracemalloc.start()
    found = tree.splits(), tree.topology.sides(), list(tree.entropies().values())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found[0][-1] == {599}
    assert peak < 4000 * 600


def test_a_term_on_every_site_takes_linear_memory():
    tree = tg.Tree.product([[0.0, 1.0]] * 601)
    parity = tg.OpSum([(1, dict.fromkeys(tree.sites, np.diag([1, -1])))])
    tracemalloc.start()
    value = tree.expectation(parity)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert value == pytest.approx(-1)
    assert peak < 12_000 * 601


def test_a_sum_of_operators_adds_each_term_a_few_times(monkeypatch):
    parts, calls, add = [tg.OpSum([(1, {i: A, i + 1: B})]) for i in range(200)], [], tg.OpSum.add
    monkeypatch.setattr(tg.OpSum, "add", lambda *given: calls.append(1) or add(*given))
    assert len(sum(parts).terms) == 200
    assert len(calls) < 5 * 200


def test_sums_of_operators_share_nothing():
    terms = [(1.0 + i, {i: A, (i + 1) % 4: B}) for i in range(4)]
    a, b, c, d = (tg.OpSum([term]) for term in terms)
    ab, alone = a + b, sum([a])
    abc, abd = ab + c, ab + d
    twice, less = abc + abc, abd - b
    copies = copy.deepcopy(abc), pickle.loads(pickle.dumps(abd + c))
    for changed in (a, c, ab):
        changed.add(*terms[3])
    for found, numbers in [
        (alone, [0]),
        (a, [0, 3]),
        (b, [1]),
        (ab + c, [0, 1, 3, 2, 3]),
        (abc, [0, 1, 2]),
        (abd, [0, 1, 3]),
        (twice, [0, 1, 2] * 2),
        (less, [0, 3]),
        (copies[0], [0, 1, 2]),
        (copies[1], [0, 1, 2, 3]),
    ]:
        np.testing.assert_allclose(
            matrix_of(found), matrix_of([terms[n] for n in numbers]), 0, 1e-13
        )


def test_a_sum_of_unlike_operators_is_refused_at_once():
    total = tg.OpSum([(1, {0: A})]) + tg.OpSum([(1, {1: A})])
    with pytest.raises(ValueError, match="site 1"):
        total + tg.OpSum([(1, {2: np.eye(3), 1: np.eye(3)})])
    assert (total + tg.OpSum([(1, {2: B})])).dims == {0: 2, 1: 2, 2: 2}
    with pytest.raises(TypeError):
        1 + total


def test_a_compiled_operator_does_not_depend_on_its_earlier_uses():
    def operator():
        pairs = nx.complete_graph(6).edges
        return tg.OpSum((1 / (1 + i * j), {i: A, j: B}) for i, j in pairs)

    tree, used = tg.Tree.random([2] * 6, 3, "balanced"), operator()
    turned = [tensor.transpose(tensor.indices[::-1]) for tensor in tree.tensors]
    tg.Tree(turned, tree.sites, tree.centre).expectation(used)
    bonds = list(tree.below)
    fresh, again = (tg.Environments(tree, H).messages.into(bonds) for H in (operator(), used))
    for first, second in zip(fresh, again, strict=True):
        assert first.cut.tensors[0].data.tobytes() == second.cut.tensors[0].data.tobytes()
