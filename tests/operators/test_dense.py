"""Operators from matrices on several sites, and to them."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tngraph as tg
from tests.operators.cases import DIMS, X, Y, Z, assert_is, kron_sum, random_matrix, term_lists
from tngraph.operators import dense


@given(term_lists(), st.permutations([*DIMS, "extra"]))
def test_to_dense(terms, order):
    H, dims = tg.OpSum(terms), {site: DIMS.get(site, 2) for site in order}
    np.testing.assert_allclose(H.to_dense(dims), kron_sum(terms, dims), 0, 1e-12)
    del dims["extra"]
    np.testing.assert_allclose(H.to_dense(list(dims)), kron_sum(terms, dims), 0, 1e-12)
    assert H.to_dense().dtype == H.dtype


def test_to_dense_takes_the_sites_sorted():
    assert (tg.OpSum([(1, {5: X, 2: Z})]).to_dense() == np.kron(Z, X)).all()
    assert tg.OpSum().to_dense().tolist() == [[0]] and (tg.OpSum() + 2).to_dense().tolist() == [[2]]


@pytest.mark.parametrize("length", [25, 20000])
def test_too_large(length):
    with pytest.raises(tg.TooLargeError, match="rows"):
        tg.OpSum([(1, dict.fromkeys(range(length), Z))]).to_dense()


@given(st.lists(st.sampled_from(list(DIMS)), unique=True), st.sampled_from([float, complex]))
def test_a_matrix_on_any_sites(sites, dtype):
    sizes = [DIMS[site] for site in sites]
    matrix = random_matrix(np.random.default_rng(len(sites)), math.prod(sizes), dtype)
    for dims in (sizes, DIMS):
        H = tg.OpSum().add_matrix(matrix, sites, dims)
        assert_is(H, matrix, dict(zip(sites, sizes, strict=True)))
        assert H.dtype == dtype
    tg.OpSum().add_matrix(matrix + matrix.conj().T, sites, sizes).require_hermitian()


def test_sizes_are_found():
    H = tg.OpSum([(1, {"a": np.eye(3)})]).add_matrix(np.eye(75), ["b", "a", "c"])
    assert H.dims == {"a": 3, "b": 5, "c": 5}
    assert H.terms == {frozenset(): 2}


@pytest.mark.parametrize("scale", [1, 1e-250, 1e250])
def test_structure_is_kept(scale):
    random = np.random.default_rng(0)
    a, b, c = (random_matrix(random, size) for size in (3, 2, 4))
    product = np.kron(np.kron(a, np.eye(2)), np.kron(b, c)) * scale
    (term,) = tg.OpSum().add_matrix(product, range(4), [3, 2, 2, 4]).terms
    assert {site for site, _ in term} == {0, 2, 3}
    exchange = sum(np.kron(s, s) for s in (X, Y, Z)) * scale
    H = tg.OpSum().add_matrix(exchange, [0, 1])
    assert len(H.terms) == 3 and H.dtype == float


def test_weak_entries_stay():
    matrix = np.kron(Z, Z) + 1e-40 * np.kron(X, X) + 1e-80 * np.kron(Z, X)
    np.testing.assert_allclose(tg.OpSum().add_matrix(matrix, [0, 1]).to_dense(), matrix, 1e-15)


def test_one_matrix_on_many_bonds_is_decomposed_once(backend):
    dense._decomposed.cache_clear()
    exchange = sum(np.kron(s, s) for s in tg.models.spin_matrices()).astype(np.complex64)
    H = sum(tg.OpSum().add_matrix(exchange.copy(), (i, i + 1)) for i in range(19))
    assert dense._decomposed.cache_info().misses == 1
    state = tg.Tree.random([2] * 20, 2).to(backend)
    assert state.expectation(H) == pytest.approx(state.expectation(tg.models.heisenberg(20)))
    assert state.operator(H).max_bond == 5


def test_bad_input_changes_nothing():
    H = tg.OpSum([(1, {0: X, 1: X})])
    for error, message, call in [
        (ValueError, "give their sizes as dims", lambda: H.add_matrix(np.eye(6), [2, 3])),
        (ValueError, "does not fit", lambda: H.add_matrix(np.eye(6), [0, 1])),
        (ValueError, "does not fit", lambda: H.add_matrix(np.eye(1), [0, 1, 2])),
        (ValueError, "site 0 has size 2", lambda: H.add_matrix(np.eye(6), [0, 2], [3, 2])),
        (ValueError, "a size for each", lambda: H.add_matrix(np.eye(4), [0, 1], [4])),
        (ValueError, "integer >= 1", lambda: H.add_matrix(np.eye(4), [2, 3], [-2, -2])),
        (ValueError, "listed 2 times", lambda: H.add_matrix(np.eye(4), [2, 2])),
        (ValueError, "square", lambda: H.add_matrix(np.ones((2, 2, 2, 2)), [0, 1])),
        (ValueError, "finite", lambda: H.add_matrix(np.full((4, 4), np.nan), [2, 3])),
        (TypeError, "must be a list", lambda: H.add_matrix(np.eye(4), {0, 1})),
        (TypeError, "must be a list", lambda: H.add_matrix(X, 0)),
        (ValueError, "lack 1", lambda: H.to_dense([0])),
        (ValueError, "no site 2: give a mapping", lambda: H.to_dense([0, 1, 2])),
        (ValueError, "site 1 has size 2", lambda: H.to_dense({0: 2, 1: 3})),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert H.dims == {0: 2, 1: 2} and len(H.terms) == 1
