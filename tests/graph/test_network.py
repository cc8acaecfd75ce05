import copy
import itertools
import math
import pickle

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import tngraph as tg
from tests.oracles import assert_close, dense, filled, lattice, shapes, values


def pair():
    return tg.Network(
        {"A": tg.Tensor(values((2, 3)), "i j"), "B": tg.Tensor(values((3, 4)), "j k")}
    )


def test_default_output_and_any_names():
    a, names = values((2, 3)), [frozenset([1]), None, (0, "x")]
    network = tg.Network({1.5: tg.Tensor(a, names[:2]), (): tg.Tensor(a.T, names[1:])})
    assert network.output == (names[0], names[2])
    assert_close(network.contract(), a @ a.T)


def test_tensors_and_plans_are_immutable():
    for value, name in ((pair()["A"], "indices"), (pair(), "output"), (pair().plan(), "order")):
        with pytest.raises(AttributeError):
            setattr(value, name, ())


def test_tensor_operations():
    a = values((2, 3), complex)
    tensor = tg.Tensor(a, "i j")
    assert_close(2 * tensor - tensor.transpose("j i").conj() / 2, 2 * a - a.conj() / 2)
    assert_close(tensor.select({"j": 1, "other": 0}), a[:, 1])
    assert_close(tg.contract(tensor, tensor.rename({"i": "k"})), a @ a.T)
    product = tg.bind(tg.Tensor(np.ones(3), "j"), tensor)
    assert_close(product(np.arange(3.0)), a @ np.arange(3))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tg.Tensor(np.ones((2, 2)), "ij"), "put spaces"),
        (lambda: tg.Tensor(np.ones((2, 3)), "i i"), "index 'i' is repeated"),
        (lambda: tg.Tensor(["x"], "i"), "must hold"),
        (lambda: tg.Network({"A": np.ones(2)}), "'A' is of type ndarray"),
        (lambda: tg.Network(pair(), "i z"), "output index 'z'"),
        (lambda: tg.Network({}).contract(), "nothing to contract"),
        (
            lambda: pair().replace([], {"C": tg.Tensor([1], "j")}),
            "'j' has size 3 on tensor 'A', but 1 on tensor 'C'",
        ),
        (lambda: pair().replace(["A"], {}), "output index 'i'"),
        (lambda: pair().contract([(0, 2)]), "step 0 of the path"),
        (lambda: pair().contract(tg.plan(["ij"], "i", {"i": 2, "j": 3})), "has 1 inputs"),
        (
            lambda: pair().contract(tg.plan(["ij", "jk"], "ik", {"i": 2, "j": 3, "k": 5})),
            "index 'k' has size 4 on tensor 'B', but 5",
        ),
        (lambda: pair().contract(memory="much"), "not a size"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


def test_a_plan_may_list_indices_in_another_order():
    plan = tg.plan(["ji", "kj"], "ki", {"i": 2, "j": 3, "k": 4}, largest=2)
    assert_close(pair().contract(plan), dense(pair()))


def test_empty_indices():
    network = tg.Network([tg.Tensor(np.ones((3, 0)), "i j"), tg.Tensor(np.ones((0, 4)), "j k")])
    assert_close(network.contract(), np.zeros((3, 4)))
    assert tg.Network(network, "i j").contract().shape == (3, 0)
    assert network.gradients()[0].shape == (3, 0)
    assert "0 multiplications" in str(network.plan())


def test_a_lattice_of_unit_bonds():
    network, expected = lattice(9, 1)
    assert_close(network.contract(), expected)


def test_a_long_chain_needs_no_recursion(tmp_path):
    turn = np.array([[0.6, -0.8], [0.8, 0.6]])
    network = tg.Network([tg.Tensor(turn, [at, at + 1]) for at in range(10_000)])
    plan = network.plan()
    assert "10,000" in repr(plan) and "10,000" in repr(network)
    tg.save([network, plan], tmp_path / "chain")
    assert pickle.loads(pickle.dumps(plan)) == copy.deepcopy(plan) == tg.load(tmp_path / "chain")[1]
    assert_close(copy.deepcopy(network).contract(plan), np.linalg.matrix_power(turn, 10_000), 1e-10)
    assert len(network.simplify()) == 1


def test_integers_are_exact_or_refused():
    def power(count):
        step = np.array([[1, -1], [-1, 0]], np.int8)
        return tg.Network([tg.Tensor(step, [at, at + 1]) for at in range(count)])

    assert power(90).contract().data[0, 0] == 4660046610375530309  # Fibonacci's 91st
    with pytest.raises(OverflowError, match="contract_scaled"):
        power(100).contract()
    value, log_scale = power(100).contract_scaled()
    assert value.data[0, 0] * math.exp(log_scale) == pytest.approx(573147844013817084101)


@settings(max_examples=3 * settings().max_examples)
@given(shapes(4, (1, 2, 2)), st.sampled_from([math.inf, 1]), st.data())
def test_integers_that_cancel_are_exact_or_refused(backend, shape, largest, data):
    inputs, output, sizes = shape
    near_a_power = st.builds(
        lambda sign, bits, offset: sign * 2**bits + offset,
        st.sampled_from([1, -1]),
        st.sampled_from([0, 0, 20, 31, 53, 62]),
        st.integers(-1, 1),
    )
    arrays = [
        data.draw(hnp.arrays(np.int64, [sizes[i] for i in t], elements=near_a_power))
        for t in inputs
    ]
    operands = [
        part for a, term in zip(arrays, inputs, strict=True) for part in (a.astype(object), term)
    ]
    exact = np.array(np.einsum(*operands, output), object)
    network = tg.Network(list(map(tg.Tensor, arrays, inputs)), output).to(backend)
    plan = tg.plan(*shape, largest=largest)
    if all(-(2**63) <= entry < 2**63 for entry in exact.flat):
        assert np.asarray(network.contract(plan)).tolist() == exact.tolist()
    else:
        with pytest.raises(OverflowError, match="contract_scaled"):
            network.contract(plan)


def test_huge_terms_may_cancel_or_hide_an_overflow():
    def times_huge(entries):
        return tg.Network([tg.Tensor(entries, "i"), *[tg.Tensor(2**62)] * 5], ()).contract().item()

    assert times_huge([2**61 + 7, -(2**61), -7]) == 0
    with pytest.raises(OverflowError):  # it is 0 both in floats and modulo 2**64
        times_huge([2**61 + 1, -(2**61)])
    top = tg.Network([tg.Tensor(np.array([2**63, 2**63 - 1], np.uint64), "i")], ())
    assert top.contract().item() == 2**64 - 1


@given(shapes())
def test_networkx_round_trip(shape):
    network = filled(*shape)
    back = tg.Network.from_networkx(network.to_networkx())
    assert list(back) == list(network) and back.output == network.output
    assert_close(back.contract(), dense(network))


def test_from_arrays_on_a_graph():
    graph, a = nx.path_graph(2), values((3, 2))
    nx.set_node_attributes(graph, {0: a, 1: np.ones(3)}, "array")
    assert_close(tg.Network.from_networkx(graph).contract(), a.sum(axis=0))
    with pytest.raises(ValueError, match="node 0 has no"):
        tg.Network.from_networkx(nx.path_graph(2))


@pytest.mark.parametrize("sites", [1, 2, 3, 5])
@pytest.mark.parametrize("name", ["mps", "mpo", "ring", "tree"])
def test_builders(name, sites):
    network = getattr(tg.builders, name)(sites, 2, physical=3, dtype=complex)
    assert network.contract().shape == (3,) * sites * (1 + (name == "mpo"))
    assert nx.is_tree(network.to_networkx()) == (name != "ring")
    assert_close(network.contract(), dense(network))


def test_norms_of_a_peps_and_a_mera():
    peps = tg.builders.peps(2, 3, 2, dtype=complex)
    assert_close((peps.bra() @ peps).contract(), np.linalg.norm(dense(peps)) ** 2)
    mera = tg.builders.mera(16, 3, dtype=complex)
    assert_close((mera.bra() @ mera).contract(), 1.0)


@given(shapes())
def test_max_product(shape):
    network = filled(*shape, positive=True)
    best, table = network.max_product(), dense(network, network.sizes)
    assert math.exp(best.log_value) == pytest.approx(table.max())
    assert table[tuple(best.assignment[index] for index in network.sizes)] == table.max()


@pytest.mark.parametrize("memory", [None, "300kB"])
def test_max_product_with_ties_and_little_memory(memory):
    """A largest cut of the complete graph: there are many, and all must be consistent."""
    cut = np.exp(1 - np.eye(2))
    network = tg.Network([tg.Tensor(cut, edge) for edge in itertools.combinations(range(18), 2)])
    best = network.max_product(memory=memory)
    assert best.log_value == pytest.approx(81) and sum(best.assignment.values()) == 9


def test_max_product_of_a_long_chain_in_little_memory():
    logs = values((600, 3, 3))
    network = tg.Network(
        [tg.Tensor(np.exp(step), [at, at + 1]) for at, step in enumerate(logs)], ()
    )
    with tg.tier() as passes:
        log_value, assignment = network.max_product(memory=20_000)
    best = np.zeros(3)
    for step in logs:  # Viterbi's recursion
        best = (best[:, None] + step).max(0)
    attained = sum(step[assignment[at], assignment[at + 1]] for at, step in enumerate(logs))
    assert [log_value, attained] == pytest.approx([best.max()] * 2)
    assert 1 < len(passes) < 100


def test_max_product_refuses_impossible_evidence():
    copies = tg.Network([tg.Tensor(np.eye(2), "cause x"), tg.Tensor(np.eye(2), "cause y")], ())
    with pytest.raises(ValueError, match="every product is zero"):
        copies.select({"x": 0, "y": 1}).max_product()


def test_max_product_refuses_negative_entries():
    with pytest.raises(ValueError, match="tensor 'A'"):
        pair().max_product()
