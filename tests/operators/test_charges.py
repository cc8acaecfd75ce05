"""The charges that operators conserve, against the entries of their dense matrices."""

import itertools
from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

import tngraph as tg
from tests.operators.fermions import random_sites, random_terms

X, Y, Z = tg.models.spin_matrices()
UP = np.diag([1.0], 1)


def summary(H):
    return [(charge.name, charge.modulus) for charge in H.conserved()]


def totals(H, charge):
    """Of each basis state."""
    total = reduce(np.add.outer, [np.array(charge.values[site]) for site in H.sites]).ravel()
    return total % charge.modulus if charge.modulus else total


def chain(length, *pairs, sites=None):
    terms = [(w, {i: a, i + 1: b}) for i in range(length - 1) for w, a, b in pairs]
    return tg.OpSum(terms, sites)


def test_spaces_have_the_named_charges_and_the_parity():
    H = tg.models.hubbard(3) + tg.OpSum(sites={"spin": tg.sites.spin(1)})
    spaces = H.spaces(["N"])
    assert spaces[0] is tg.Space({"N": [0, 1, 1, 2]}, odd=[0, 1, 1, 0])
    assert spaces["spin"] is tg.Space({"N": [0, 0, 0]})
    assert H.spaces([])[0] is tg.Space({}, odd=[0, 1, 1, 0])
    assert H.spaces(["Sz", "N"])[1] is tg.sites.electron().space
    with pytest.raises(ValueError, match="no charge 'K'; it conserves 'N', 'Sz', 'Q1'"):
        H.spaces(["K"])
    assert H.is_even and not H.add(1e-15, {0: "c_up"}).is_even


@pytest.mark.parametrize("spin", [0.5, 1, 2.5])
def test_terms_that_cancel_conserve_and_weak_ones_do_not(spin):
    H = tg.models.heisenberg(200, spin)
    assert H.spaces(["Sz"])[7] is tg.sites.spin(spin).space
    with pytest.raises(ValueError, match=r"'Sz': its term .* on the sites \[50, 51\]"):
        (H * 1).add(1e-12, {50: "Sx", 51: "Sx"}).spaces(["Sz"])
    with pytest.raises(ValueError, match=r"1e-30 Sx on the sites \[3\]"):
        H.add(1e-30, {3: "Sx"}).spaces(["Sz"])
    assert H.conserved() == []


def test_terms_cancel_through_dependent_matrices():
    n = np.diag([1.0, 0])
    H = tg.OpSum([(1, {0: X, 1: n}), (-1, {0: X, 1: Z}), (-0.5, {0: X}), (1, {0: Z})])
    assert H.spaces(["Sz"]) and len(H.conserved()) == 3
    with pytest.raises(ValueError, match="does not conserve"):
        H.add(1e-12, {0: X}).spaces(["Sz"])


def test_long_strings():
    string = dict.fromkeys(range(1, 500), 2 * Z)
    H = tg.OpSum([(1, {0: s, **string, 500: s}) for s in (X, Y)])
    assert H.spaces(["Sz"])
    H = chain(300, (1, X, X), (1, Y, Y)).add(1, dict.fromkeys(range(300), 2 * X))
    with pytest.raises(ValueError, match="and 292 more"):
        H.spaces(["Sz"])
    assert summary(H) == [("Q1", 2)]


def test_known_models():
    assert summary(chain(1000, (1, X, X), (1, Y, Y))) == [("Sz", 0), ("N", 0)]
    (parity,) = chain(1000, (1, X, X)).conserved()
    assert parity.modulus == 2 and set(parity.values.values()) == {(0, 1)}
    assert repr(parity) == "Q1: Z_2, (0, 1) on every site"
    assert summary(tg.models.ising(5)) == []
    assert len(tg.models.ising(1000, field=0).conserved()) == 1000
    assert summary(tg.models.hubbard(5)) == summary(tg.models.t_j(5)) == [("N", 0), ("Sz", 0)]
    shift = np.roll(np.eye(5), 1, 0)
    clock = chain(6, (1, shift, shift.T), (1, shift.T, shift))
    assert summary(clock) == [("Q1", 5)]
    assert clock.spaces(["Q1"])[3] is tg.Space({"Q1": range(5)}, {"Q1": 5})
    sites = dict.fromkeys(range(5), tg.sites.fermion())
    kitaev = chain(5, (1, "cdag", "c"), (1, "c", "c"), sites=sites)
    assert summary(kitaev + kitaev.adjoint()) == [("parity", 2)]
    dipoles = tg.OpSum((1, {i: UP, i + 1: UP.T, i + 2: UP.T, i + 3: UP}) for i in range(9))
    assert len(dipoles.conserved()) == 4  # Sz and N, the dipole moment, and a sublattice's number


def test_bare_sites_beside_declared_ones():
    H = tg.models.hubbard(2).add(1, {0: "n", "phonon": np.diag([1.0, 2], 1)})
    assert H.spaces(["N"])["phonon"].is_plain
    kondo = tg.models.hubbard(2).add(1, {0: "S+", "spin": UP.T}).add(1, {0: "S-", "spin": UP})
    assert kondo.spaces(["Sz"])["spin"] is tg.sites.spin().space


@given(st.integers(0, 2**32 - 1))
def test_spaces_refuse_just_what_the_matrix_breaks(seed):
    random = np.random.default_rng(seed)
    sites = random_sites(random)
    H = tg.OpSum(random_terms(sites, random, 2), sites)
    rows, columns = np.nonzero(abs(H.to_dense(list(sites))) > 1e-13)
    values = [kind.charges.get("N", (0,) * kind.size) for kind in sites.values()]
    number = reduce(np.add.outer, map(np.array, values)).ravel()
    if (number[rows] == number[columns]).all():
        H.spaces(["N"])
    else:
        with pytest.raises(ValueError, match="does not conserve 'N'"):
            H.spaces(["N"])
    odd = reduce(np.add.outer, [np.array(kind.odd, int) for kind in sites.values()]).ravel() % 2
    assert H.is_even == (odd[rows] == odd[columns]).all()


@pytest.mark.parametrize("seed", range(60))
def test_the_found_charges_hold_and_are_all(seed):
    random = np.random.default_rng(seed)
    sizes = [3, 3, 2]
    H = tg.OpSum((0, {site: np.eye(size)}) for site, size in enumerate(sizes))
    for _ in range(random.integers(1, 5)):
        shifts = [
            np.roll(np.eye(n), random.integers(n), 0) * (random.random(n) < 0.6) for n in sizes
        ]
        H.add(random.normal(), dict(enumerate(shifts)))
    matrix, charges = H.to_dense(), H.conserved()
    rows, columns = np.nonzero(matrix)
    found = np.array([np.zeros(len(matrix)), *[totals(H, charge) for charge in charges]])
    assert (found[:, rows] == found[:, columns]).all()
    for charge in charges:
        H.spaces([charge.name])
    # Every additive charge modulo n that holds must be a function of those that were found.
    _, first, sector = np.unique(found, axis=1, return_index=True, return_inverse=True)
    assert len(first) <= connected_components(matrix != 0)[0]
    holds = np.array([[a == 1, a == 2, b == 1, b == 2, c == 1] for a, b, c in np.ndindex(3, 3, 2)])
    for n in (2, 3, 4, 5):
        values = np.array(list(itertools.product(range(n), repeat=5))) @ holds.T % n
        values = values[(values[:, rows] == values[:, columns]).all(axis=1)]
        assert (values == values[:, first[sector.ravel()]]).all()
