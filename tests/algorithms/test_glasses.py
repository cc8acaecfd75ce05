"""DMRG on glasses in which most sites interact across a bond, against all their basis states."""

from functools import reduce
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tngraph as tg
from benchmarks.spectra import oracles
from benchmarks.spectra.terms import NUMBER, X, Z, fields
from tngraph.algorithms import dmrg, excited_states


def clauses(random, sites):
    """Three literals each, and as many as make the problem hardest."""
    literals = [NUMBER, np.eye(2) - NUMBER]
    triples = [random.choice(sites, 3, replace=False).tolist() for _ in range(int(4.3 * sites))]
    terms = [(1, {at: literals[random.integers(2)] for at in triple}) for triple in triples]
    return terms + fields(random.normal(0, 0.01, sites), Z)


def all_energies(terms):
    dims = oracles.dims_of(terms)
    total = np.zeros(dims)
    for weight, matrices in terms:
        shapes = {at: [-1 if site == at else 1 for site in range(len(dims))] for at in matrices}
        factors = [matrix.diagonal().reshape(shapes[at]) for at, matrix in matrices.items()]
        total += (weight * reduce(np.multiply, factors)).real
    return total.ravel()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_satisfiability_in_a_sector(seed):
    terms = clauses(np.random.default_rng(seed), 20)
    spins = reduce(np.add.outer, [[0.5, -0.5]] * 20).ravel()
    found = dmrg(tg.OpSum(terms), seed=seed, sector={"Sz": seed})
    assert abs(found.energy - all_energies(terms)[spins == seed].min()) < 1e-8


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "topology"), [(0, "chain"), (1, "chain"), (2, "balanced")])
def test_several_levels_of_satisfiability(seed, topology):
    terms = clauses(np.random.default_rng(seed), 17)
    found = excited_states(tg.OpSum(terms), 2, 16, topology=topology, seed=seed)
    assert_allclose([level.energy for level in found], np.sort(all_energies(terms))[:2], atol=1e-8)


def test_a_weak_transverse_field():
    terms = clauses(np.random.default_rng(0), 14) + fields([0.02] * 14, X)
    (exact,), _ = oracles.diagonalised(oracles.matrix_of(terms), 1)
    assert abs(dmrg(tg.OpSum(terms)).energy - exact) < 1e-7


def test_complex_clocks_of_several_sizes():
    random, terms = np.random.default_rng(0), []
    clocks = [np.diag(np.exp(2j * np.pi * np.arange(size) / size)) for size in [2, 3, 4] * 3]
    for a, b in combinations(range(len(clocks)), 2):
        weight = random.normal() + 1j * random.normal()
        terms.append((weight, {a: clocks[a], b: clocks[b]}))
        terms.append((weight.conjugate(), {a: clocks[a].conj(), b: clocks[b].conj()}))
    assert abs(dmrg(tg.OpSum(terms)).energy - all_energies(terms).min()) < 1e-8


@pytest.mark.slow
@pytest.mark.parametrize("sector", [None, {"N": 5}])
def test_fermions_with_names_for_sites(sector):
    random, names = np.random.default_rng(0), "lkjihgfedcba"
    H, terms = tg.OpSum(sites=dict.fromkeys(names, tg.sites.fermion())), []
    for a, b in combinations(range(len(names)), 2):
        weight = random.normal()
        H.add(weight, [("n", names[a]), ("n", names[b])])
        terms.append((weight, {a: np.diag([0, 1]), b: np.diag([0, 1])}))
    energies, counts = all_energies(terms), reduce(np.add.outer, [[0, 1]] * len(names)).ravel()
    exact = energies[counts == 5].min() if sector else energies.min()
    assert abs(dmrg(H, sector=sector).energy - exact) < 1e-8
