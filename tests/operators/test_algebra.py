"""Arithmetic on operators, against dense matrices and the symmetries of known models."""

import copy
import operator

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tngraph as tg
from tests.operators.cases import X, Y, Z, assert_is, kron_sum, random_matrix, term_lists
from tngraph.operators import products, table


def total(matrix, sites):
    return tg.OpSum((1, {site: matrix}) for site in sites)


@given(term_lists(), term_lists())
def test_against_matrices(first, second):
    A, B, a, b, one = (
        tg.OpSum(first),
        tg.OpSum(second),
        kron_sum(first),
        kron_sum(second),
        np.eye(12),
    )
    for found, expected in [
        (A @ B, a @ b),
        (A * B, a @ b),
        (A.commutator(B), a @ b - b @ a),
        (A.adjoint(), a.conj().T),
        (-A / 2j, -a / 2j),
        (np.float32(2) - A + 1j, (2 + 1j) * one - a),
        (np.array(3) + np.int8(2) * A - 1, 2 * one + 2 * a),
        *[(A**n, np.linalg.matrix_power(a, n)) for n in range(4)],
        (A, a),
        (B, b),
    ]:
        assert_is(found, expected)
        assert found.dims == A.dims
    assert not A.commutator(A).terms


def test_a_product_is_simplified():
    H = tg.OpSum([(1, {0: X, 1: Y}), (1, {0: Z})])
    assert (H @ H).terms == {frozenset(): 2}
    assert (tg.OpSum([(1, {0: X})]) ** (10**18 + 1)).to_dense().tolist() == X.tolist()
    assert not (tg.OpSum([(1, {0: X + 1j * Y})]) ** 2).terms
    assert (tg.models.heisenberg(4) ** 2).dtype == float
    (tg.models.heisenberg(4, spin=1.5) ** 3).require_hermitian()
    H = tg.models.ising(3)
    assert_is(H**9, np.linalg.matrix_power(H.to_dense(), 9), H.dims)


@pytest.mark.parametrize("spin", [0.5, 1, 1.5, 2.5, 4])
@pytest.mark.parametrize("by_matrix", [False, True])
def test_symmetries_commute_exactly(spin, by_matrix):
    spins, random = tg.models.spin_matrices(spin), np.random.default_rng(0)
    graph = nx.cycle_graph(4)
    nx.set_edge_attributes(graph, {e: 10 ** random.uniform(-9, 9) for e in graph.edges}, "weight")
    H = tg.models.heisenberg(graph, spin)
    if by_matrix:
        exchange, H = sum(np.kron(s, s) for s in spins), tg.OpSum()
        for a, b, weight in graph.edges(data="weight"):
            H.add_matrix(weight * exchange, (a, b))
    for matrix in (*spins, spins[0] + 1j * spins[1], np.tensordot([0.3, -0.7, 1.1], spins, 1)):
        assert not H.commutator(total(matrix, graph)).terms
    assert not H.commutator(H).terms


@pytest.mark.parametrize("spin", [0.5, 1, 1.5])
def test_the_total_spin_is_conserved(spin):
    x, y, z = (total(matrix, range(5)) for matrix in tg.models.spin_matrices(spin))
    assert not tg.models.heisenberg(5, spin, 0.37).commutator(x @ x + y @ y + z @ z).terms


@pytest.mark.parametrize("spin", [1, 1.5, 2])
def test_a_biquadratic_chain_is_symmetric(spin):
    spins, H = tg.models.spin_matrices(spin), tg.OpSum()
    exchange = sum(np.kron(s, s) for s in spins)
    for site in range(3):
        H.add_matrix(exchange + exchange @ exchange / 3, (site, site + 1))
    assert not any(H.commutator(total(matrix, range(4))).terms for matrix in spins)


def test_hopping_over_long_strings_conserves_the_number():
    lower, H = np.array([[0, 1], [0, 0]]), tg.OpSum()
    for i, j in [(0, 200), (3, 4), (100, 199)]:
        H.add(0.1 * j, {i: lower.T, **dict.fromkeys(range(i + 1, j), Z), j: lower})
    H += H.adjoint()
    assert not H.commutator(total(lower.T @ lower, range(201))).terms
    assert len(H.commutator(total(lower.T @ lower, range(150))).terms) == 4


@pytest.mark.parametrize("weak", [1e-10, 1e-20, 1e-200])
def test_a_weak_coupling_is_not_taken_for_rounding(weak):
    H, charge = tg.models.heisenberg(3), total(Z, range(3))
    for term in ({1: X}, {0: X, 1: Y}, {0: X, 1: Z}, {0: X + 1j * Y, 1: X - 1j * Y, 2: X}):
        a, b = kron_sum([(1, term)], H.dims), charge.to_dense()
        found = (H + tg.OpSum([(weak, term)])).commutator(charge)
        assert_is(found / weak, a @ b - b @ a, H.dims)
    tilted = tg.OpSum([(1, {0: Z + weak * X})]).commutator(tg.OpSum([(1, {0: Z})]))
    assert_is(tilted / weak, X @ Z - Z @ X, {0: 2})
    assert tg.models.heisenberg(3, anisotropy=1 + 1e-13).commutator(total(X, range(3))).terms


def test_a_weak_term_outlives_strong_ones_that_cancel_on_its_product():
    H = tg.models.heisenberg(2) + tg.OpSum([(1e-30, {0: X})])
    charge = total(Z, range(2)) + tg.OpSum([(1e-30, {0: Z, 1: X})])
    H_alone, weak = tg.models.heisenberg(2).to_dense(), np.kron(X, np.eye(2))
    a, b = total(Z, range(2)).to_dense(), np.kron(Z, X)
    expected = weak @ a - a @ weak + H_alone @ b - b @ H_alone
    assert_is(H.commutator(charge) * 1e30, expected, H.dims)


def test_a_commutator_multiplies_only_terms_that_overlap(monkeypatch):
    calls, pair = [], products._Multiplier.commutator
    monkeypatch.setattr(products._Multiplier, "commutator", lambda *a: calls.append(1) or pair(*a))
    assert not tg.models.heisenberg(501).commutator(total(Z, range(501))).terms
    assert len(calls) == 2 * 3 * 500


def test_extreme_magnitudes():
    large, small = tg.OpSum([(1e300, {0: X})]), tg.OpSum([(1e-300, {0: Z})])
    assert_is(large.commutator(small), X @ Z - Z @ X, {0: 2})
    assert_is(tg.OpSum([(1, {0: 1e-310j * X})]) / 1e-310, 1j * X, {0: 2})
    for overflow in (lambda: large @ large, lambda: large * 1e300, lambda: large / 1e-300):
        with pytest.raises(OverflowError, match="out of the range"):
            overflow()


def test_bad_operands():
    H = tg.models.ising(3)
    for error, message, call in [
        (ValueError, "site 0 has size 2", lambda: H @ tg.models.heisenberg(2, spin=1)),
        (ValueError, "site 0 has size 2", lambda: H.commutator(tg.models.heisenberg(2, spin=1))),
        (ValueError, "integer >= 0", lambda: H**-1),
        (ValueError, "integer >= 0", lambda: H**0.5),
        (ValueError, "finite", lambda: H + np.nan),
        (ZeroDivisionError, "zero", lambda: tg.OpSum() / 0),
        (TypeError, "with an OpSum", lambda: H.commutator(X)),
        (TypeError, "unsupported", lambda: H / H),
        (TypeError, "unsupported", lambda: H - "1"),
        (TypeError, None, lambda: X + H),
        (TypeError, "unsupported|ufunc", lambda: H @ X),
        (
            tg.TooLargeError,
            "pairs of terms",
            lambda: tg.OpSum((1, {i: X}) for i in range(30000)) ** 2,
        ),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_gradients_are_refused():
    torch = pytest.importorskip("torch")
    H, number = tg.models.ising(2), torch.tensor(2.0, requires_grad=True)
    for call in (operator.add, operator.sub, operator.truediv):
        with pytest.raises(tg.linalg.GradientError):
            call(H, number)
    with pytest.raises(tg.linalg.GradientError):
        H.add_matrix(torch.eye(4) * number, [0, 1])


# Sums


@pytest.mark.parametrize(
    "step",
    [
        operator.iadd,
        operator.isub,
        lambda total, part: part + total,
        lambda total, part: (part + part) + total + 1,
        lambda total, part: (total + part).add(1, {"field": Z}),
        lambda total, part: (part + total).add_matrix(np.kron(X, Z), ["a", "b"]),
    ],
)
def test_every_spelling_of_a_sum_is_linear(step, monkeypatch):
    parts, work = [tg.OpSum([(1, {i: X, i + 1: Z})]) for i in range(300)], []
    for name, size in [("copy", lambda a: len(a.terms)), ("extend", lambda a, b, *_: len(b.terms))]:
        method = getattr(table.Table, name)
        monkeypatch.setattr(
            table.Table, name, lambda *a, m=method, s=size: work.append(s(*a)) or m(*a)
        )
    found = tg.OpSum()
    for part in parts:
        found = step(found, part)
    assert len(found.terms) >= 300 and sum(work) < 12 * 300


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 99), st.integers(0, 99)), max_size=25))
def test_no_operand_ever_changes(steps):
    random, dims = np.random.default_rng(0), dict.fromkeys(range(3), 2)
    operators, matrices = [tg.OpSum()], [np.zeros((8, 8))]
    for action, first, second in steps:
        i, j = first % len(operators), second % len(operators)
        if action < 2:
            term = 1, {second % 3: random_matrix(random, 2)}
            operators[i].add(*term)
            matrices[i] = matrices[i] + kron_sum([term], dims)
        elif action < 4:
            combine = (operator.iadd, operator.isub)[action - 2]
            operators.append(combine(operators[i], operators[j]))
            matrices.append(combine(matrices[i] + 0j, matrices[j]))
        elif action == 4:
            operators.append(copy.copy(operators[i]))
            matrices.append(matrices[i])
        else:
            assert_is(operators[i], matrices[i], dims)
    for pair in zip(operators, matrices, strict=True):
        assert_is(*pair, dims)


def test_a_sum_keeps_the_order_of_sites_that_cannot_be_sorted():
    a, b, c, d = (tg.OpSum([(1, {site: X})]) for site in ("a", 1, None, (2,)))
    assert (a + (b + (c + d))).sites == (a + b + c + d).sites == ["a", 1, None, (2,)]


def test_doubling_a_sum_does_not_double_its_work():
    H = tg.OpSum([(1, {0: X})])
    for _ in range(200):
        H = H + H
    assert list(H.terms.values()) == [2.0**200]


def test_a_refused_term_leaves_a_sum_as_it_was():
    H = total(X, [0]) + total(X, [1])
    with pytest.raises(ValueError, match="site 1"):
        H.add(1, {2: X, 1: np.eye(3)})
    assert H.dims == {0: 2, 1: 2}


@pytest.mark.parametrize("seed", range(4))
def test_a_chain_order_follows_the_terms_and_not_the_names(seed):
    def widest(graph):
        names = [f"s{n}" for n in np.random.default_rng(seed).permutation(len(graph))]
        graph = nx.relabel_nodes(graph, dict(zip(graph, names, strict=True)))
        order = tg.models.heisenberg(graph).chain_order()
        assert sorted(order) == sorted(graph)
        return max(nx.cut_size(graph, order[:at]) for at in range(1, len(order)))

    assert widest(nx.disjoint_union(nx.path_graph(20), nx.path_graph(9))) == 1
    assert widest(nx.cycle_graph(30)) == 2
    assert widest(nx.ladder_graph(15)) <= 3
    assert tg.models.heisenberg(nx.cycle_graph(9)).chain_order() == list(range(9))
    cylinder = nx.grid_2d_graph(8, 4, periodic=(False, True))
    assert tg.models.heisenberg(cylinder).chain_order() == sorted(cylinder)
