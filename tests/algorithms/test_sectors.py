"""DMRG with charges and fermions, against exact diagonalisation in each sector."""

from functools import reduce
from itertools import combinations, product

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tngraph as tg
from benchmarks.spectra import oracles
from benchmarks.spectra.cases import drawn
from tngraph.algorithms import dmrg, excited_states

STRINGS = {"c", "cdag", "c_up", "cdag_up", "c_down", "cdag_down"}
ADJOINTS = {"c": "cdag", "c_up": "cdag_up", "c_down": "cdag_down", "b": "bdag", "S-": "S+"}
ADJOINTS |= {second: first for first, second in ADJOINTS.items()}
MOVES = {  # each is a pair of factors that conserves the charges
    "fermion": [("cdag", "c")],
    "electron": [("cdag_up", "c_up"), ("cdag_down", "c_down"), ("S+", "S-")],
    "boson": [("bdag", "b")],
    "spin": [("S+", "S-"), ("Sz", "Sz")],
}
SITES = {
    "fermion": (tg.sites.fermion(), 7),
    "electron": (tg.sites.electron(), 4),
    "boson": (tg.sites.boson(2), 5),
    "spin": (tg.sites.spin(1), 5),
}


def jordan_wigner(terms, site, count):
    """With a string of parities before each odd factor."""
    string, identity = np.diag(1 - 2.0 * site.space.odd), np.eye(site.space.size)

    def factor(name, at):
        before = [string if name in STRINGS else identity] * at
        return reduce(np.kron, [*before, site[name], *[identity] * (count - at - 1)])

    return sum(weight * reduce(np.matmul, [factor(*f) for f in own]) for weight, own in terms)


def hermitian(terms):
    mirrored = [
        (np.conj(weight), [(ADJOINTS.get(name, name), at) for name, at in reversed(own)])
        for weight, own in terms
    ]
    return terms + mirrored


def operator(terms, site, count):
    return tg.OpSum(terms, sites=dict.fromkeys(range(count), site))


def random_terms(random, kind, count, dtype=float):
    """Of two and four factors, on any sites, which may repeat, in any order."""
    terms = []
    for pairs in [1] * (2 * count) + [2] * count:
        names = [n for at in random.integers(len(MOVES[kind]), size=pairs) for n in MOVES[kind][at]]
        factors = zip(random.permutation(names).tolist(), random.integers(count, size=4).tolist())  # noqa: B905
        weight = random.normal() + (1j * random.normal() if dtype is complex else 0)
        terms.append((weight, list(factors)))
    return hermitian(terms)


def sectors_of(site, count):
    """Each, with its states."""
    charges = site.space.charges
    totals = [reduce(np.add.outer, [values] * count).ravel() for values in charges.values()]
    values, numbers = np.unique(np.array(totals).T, axis=0, return_inverse=True)
    for at, own in enumerate(values.tolist()):
        yield dict(zip(charges, own, strict=True)), np.flatnonzero(numbers == at)


def levels_in(matrix, states):
    return np.linalg.eigvalsh(matrix[np.ix_(states, states)])


def some_tree(random, count):
    return nx.random_labeled_tree(count, seed=int(random.integers(2**31)))


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["chain", "tree"])
@pytest.mark.parametrize("kind", list(SITES))
def test_every_sector_of_a_random_model(kind, shape):
    (site, count), random = SITES[kind], np.random.default_rng(len(kind + shape))
    terms = random_terms(random, kind, count)
    H, matrix = operator(terms, site, count), jordan_wigner(terms, site, count)
    topology = random.permutation(count).tolist() if shape == "chain" else some_tree(random, count)
    for sector, states in sectors_of(site, count):
        found = dmrg(H, 64, topology, sector=sector)
        assert found.converged and found.state.sector == sector
        assert abs(found.energy - levels_in(matrix, states)[0]) < 1e-9
        vector = found.state.to_dense().ravel()
        assert_allclose(matrix @ vector, found.energy * vector, atol=1e-5)


@settings(max_examples=max(settings.default.max_examples // 3, 1))
@given(
    st.integers(0, 2**32),
    st.sampled_from(list(SITES)),
    st.sampled_from([float, complex]),
    st.sampled_from(["chain", "balanced", "random", "tree"]),
    st.sampled_from([{}, {"nodes": 1}, {"nodes": 2}, {"regroup": True}]),
)
def test_the_lowest_levels_of_a_sector(seed, kind, dtype, topology, options):
    (site, most), random = SITES[kind], np.random.default_rng(seed)
    count = int(random.integers(1, most + 1))
    terms = random_terms(random, kind, count, dtype)
    choices = list(sectors_of(site, count))
    sector, states = choices[random.integers(len(choices))]
    exact = levels_in(jordan_wigner(terms, site, count), states)[:3]
    topology = some_tree(random, count) if topology == "tree" else topology
    H = operator(terms, site, count)
    found = excited_states(H, len(exact), sector=sector, topology=topology, **options)
    assert_allclose([level.energy for level in found], exact, atol=1e-9)
    for first, second in combinations(found, 2):
        assert abs(first.state.inner(second.state)) < 1e-5


@pytest.mark.slow
@pytest.mark.parametrize("topology", ["chain", "balanced", [3, 0, 5, 1, 4, 2]], ids=str)
@pytest.mark.parametrize("mu", [-1.0, 0.5, 1.0])
def test_without_a_sector_it_is_the_lowest_of_all(topology, mu):
    site, random = tg.sites.fermion(), np.random.default_rng(1)
    pairing = [(0.3, [("c", at), ("c", (at + 2) % 6)]) for at in range(6)]
    terms = random_terms(random, "fermion", 6) + hermitian(pairing)
    terms += [(-3 * mu, [("n", at)]) for at in range(6)]
    H, matrix = operator(terms, site, 6), jordan_wigner(terms, site, 6)
    found = excited_states(H, 4, topology=topology)
    assert_allclose([level.energy for level in found], np.linalg.eigvalsh(matrix)[:4], atol=1e-9)
    assert abs(dmrg(H, topology=topology).energy - found[0].energy) < 1e-9
    above = dmrg(H, orthogonal_to=[level.state for level in found[:2]])
    assert abs(above.energy - found[2].energy) < 1e-9
    odd = np.flatnonzero([state.bit_count() % 2 for state in range(64)])
    assert abs(dmrg(H, sector={"parity": 1}).energy - levels_in(matrix, odd)[0]) < 1e-9


def test_charges_that_are_not_named_stay_free():
    H = tg.models.hubbard(4, U=4.0, mu=0.7)
    matrix, sectors = H.to_dense(), list(sectors_of(tg.sites.electron(), 4))
    for name, value in (("N", 5), ("Sz", 0.5), ("Sz", 0)):
        least = min(levels_in(matrix, states)[0] for own, states in sectors if own[name] == value)
        assert abs(dmrg(H, sector={name: value}).energy - least) < 1e-9


def test_a_clock_model_of_bare_matrices_has_its_own_charge():
    shift, phases = np.roll(np.eye(3), 1, 0), np.diag([2.0, -1, -1])
    H = tg.OpSum((-0.8, {at: phases}) for at in range(5))
    for at, matrix in product(range(4), (shift, shift.T)):
        H.add(-1, {at: matrix, at + 1: matrix.T})
    (charge,) = H.conserved()
    totals = reduce(np.add.outer, [charge.values[at] for at in range(5)]).ravel() % 3
    for value in range(3):
        exact = levels_in(H.to_dense(), np.flatnonzero(totals == value))[0]
        assert abs(dmrg(H, sector={charge.name: value}).energy - exact) < 1e-9


def free_chain(potentials):
    """Its operator, and the energies of its modes."""
    count = len(potentials)
    terms = hermitian([(-1, [("cdag", at), ("c", at + 1)]) for at in range(count - 1)])
    terms += [(potential, [("n", at)]) for at, potential in enumerate(potentials)]
    modes = np.linalg.eigvalsh(np.diag(potentials) - np.eye(count, k=1) - np.eye(count, k=-1))
    return operator(terms, tg.sites.fermion(), count), modes


@pytest.mark.slow
@pytest.mark.parametrize("particles", [1, 7, 23])
def test_free_fermions_far_from_half_filling(particles):
    H, modes = free_chain(np.linspace(-2, 2, 24))
    assert abs(dmrg(H, sector={"N": particles}).energy - modes[:particles].sum()) < 1e-8


@pytest.mark.slow
def test_a_localised_particle_leaves_a_dear_site_for_a_distant_one():
    H, modes = free_chain(4 * np.cos(2 * np.pi * 0.618034 * np.arange(64)))
    assert abs(dmrg(H, sector={"N": 21}).energy - modes[:21].sum()) < 1e-8


@pytest.mark.slow
@pytest.mark.parametrize("sector", [{"N": 2}, None], ids=str)
def test_wells_behind_long_barriers(sector):
    potentials = np.full(30, 20.0)
    potentials[[1, 10, 19, 28]] = -1.0, -0.3, 0.2, -1.5
    H, modes = free_chain(potentials)
    fillings = np.array([own for own in product((0, 1), repeat=4) if not sector or sum(own) == 2])
    found = excited_states(H, 3, sector=sector)
    assert_allclose([level.energy for level in found], np.sort(fillings @ modes[:4])[:3], atol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(20, 30, 2))
def test_a_knapsack_in_and_beside_its_best_sector(seed):
    terms = drawn("knapsack", seed).terms
    energies = oracles.matrix_of(terms).diagonal()
    spins = reduce(np.add.outer, [[0.5, -0.5]] * 14).ravel()
    best = spins[energies.argmin()]
    for spin in (best, best - np.copysign(3, best)):
        found = dmrg(tg.OpSum(terms), seed=seed, sector={"Sz": spin})
        assert abs(found.energy - energies[spins == spin].min()) < 1e-8


@pytest.mark.parametrize("seed", range(4))
def test_a_star_whose_many_bonds_must_be_narrow(seed):
    star = nx.star_graph(12)
    found = dmrg(tg.models.heisenberg(star), 64, star, seed, sector={"Sz": 5.5})
    assert abs(found.energy + (6 + 1) / 2) < 1e-8


@pytest.mark.slow
def test_a_ferromagnet_of_fixed_magnetisation_has_one_wall():
    found = dmrg(tg.models.heisenberg(50, coupling=-1, anisotropy=3), sector={"Sz": 0})
    assert abs(found.energy - (-49 * 3 / 4 + (3**2 - 1) ** 0.5 / 2)) < 1e-8


@pytest.mark.parametrize("bond", [1, 2])
def test_a_tiny_bond_gives_a_state_of_the_sector(bond):
    H, sector = tg.models.hubbard(6), {"N": 5, "Sz": 0.5}
    found = dmrg(H, bond, sector=sector)
    assert found.state.max_bond <= bond and found.state.sector == sector
    assert abs(found.state.expectation(H) - found.energy) < 1e-10
    assert 0 < found.energy - dmrg(H, sector=sector).energy < 10 * found.error


def test_a_start_is_projected_or_gives_the_sector():
    H, up, down = tg.models.heisenberg(8), *np.eye(2)
    sectors = sectors_of(tg.sites.spin(), 8)
    exact = {own["Sz"]: levels_in(H.to_dense(), states)[0] for own, states in sectors}
    tilted = tg.Tree.product([up + down] * 8)
    found = dmrg(H, sector={"Sz": 2}, start=tilted)
    assert abs(found.energy - exact[2]) < 1e-9
    assert abs(dmrg(H, start=found.state).energy - exact[2]) < 1e-9
    assert abs(dmrg(H, sector={"Sz": 0}, orthogonal_to=[found.state]).energy - exact[0]) < 1e-9
    with pytest.raises(tg.ChargeError, match="no part in the sector"):
        dmrg(H, sector={"Sz": 0}, start=tg.Tree.product([up] * 8))


def test_structure_search_pairs_distant_fermions():
    pairs = [(0, 5), (1, 3), (2, 7), (4, 6)]
    H = operator(
        hermitian([(-1, [("cdag", a), ("c", b)]) for a, b in pairs]), tg.sites.fermion(), 8
    )
    found = dmrg(H, 4, "balanced", sector={"N": 4}, regroup=True)
    assert abs(found.energy + 4) < 1e-9
    assert found.state.max_bond == 1


def test_a_sector_on_each_back_end(backend):
    H, site = tg.models.hubbard(4), tg.sites.electron()
    sector, states = next(own for own in sectors_of(site, 4) if own[0] == {"N": 3, "Sz": 0.5})
    found = dmrg(H, sector=sector, backend=backend)
    assert found.state.backend is backend
    assert abs(found.energy - levels_in(H.to_dense(), states)[0]) < 1e-9


@pytest.mark.parametrize(
    ("sector", "message"),
    [
        ({"N": 9}, "N runs from 0 to 8"),
        ({"N": 3, "Sz": 0}, "nearest that exist are {'N': 3, 'Sz': -?0.5}"),
        ({"N": 4, "parity": 1}, "no state has"),
        ({"N": 2.3}, "multiple of 1/2"),
        ({"S": 0}, "N, Sz|'N', 'Sz'"),
    ],
)
def test_a_sector_with_no_state_is_named(sector, message):
    with pytest.raises(ValueError, match=message):
        dmrg(tg.models.hubbard(4), sector=sector)


def test_a_term_that_breaks_the_sector_is_named():
    H = tg.models.heisenberg(6).add(1e-9, [("Sx", 4)])
    with pytest.raises(ValueError, match=r"Sz.*4|4.*Sz"):
        dmrg(H, sector={"Sz": 0})
    with pytest.raises(ValueError, match="only 6 states in this sector"):
        excited_states(tg.models.heisenberg(6), 7, sector={"Sz": 2})


@pytest.mark.parametrize("has_group", [True, False])
def test_nitrogen_reaches_its_full_configuration_interaction(shared, tmp_path, has_group):
    text = (shared / "data/molecules/n2.FCIDUMP").read_text()
    hidden = text.replace("1,5,1,5,3,2,1,6,7,5", ",".join("1" * 10))
    (path := tmp_path / "n2").write_text(text if has_group else hidden)
    found = dmrg(tg.io.read_fcidump(path), 250, sector={"N": 14, "Sz": 0})
    assert found.converged and abs(found.energy + 107.6541224475) < 1e-9


def test_the_error_of_water_at_a_small_bond_is_honest(shared):
    H = tg.io.read_fcidump(shared / "data/molecules/h2o.FCIDUMP")
    found = dmrg(H, 50, sector=H.sector)
    assert found.error / 10 < found.energy + 76.1208743459 < 2 * found.error
