"""Environments and expansions of charged trees, against dense vectors and matrices."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tngraph as tg
from tests.algorithms.test_sectors import SITES, jordan_wigner, operator, random_terms

seeds, dtypes = st.integers(0, 2**32), st.sampled_from([float, complex])
topologies = st.sampled_from(["chain", "balanced", "random", [2, 0, 3, 1]])


def state_of(random, H, names, topology, dtype, bond=5):
    """In the sector of a random basis state."""
    spaces = H.spaces(names)
    vectors = [np.eye(space.size)[random.integers(space.size)] for space in spaces.values()]
    sector = tg.Tree.product(vectors).with_charges(spaces).sector
    return tg.Tree.random(spaces, bond, topology, dtype, random, sector)


def vector_with(block, array):
    """Of the whole tree, with these entries in the block."""
    tree = block.tree
    others = [tree[node] for node in tree if node not in (block.nodes or [tree.centre])]
    tensor = block.tensor.with_vector(array)
    return np.asarray(tg.contract(tensor, *others, output=tree.sites)).ravel()


@given(seeds, st.sampled_from(list(SITES)), topologies, dtypes, dtypes, st.integers(0, 2))
def test_a_blocks_operator_is_the_dense_one_in_its_basis(seed, kind, topology, ours, theirs, nodes):
    random, (site, _) = np.random.default_rng(seed), SITES[kind]
    terms = random_terms(random, kind, 4, theirs)
    H, matrix = operator(terms, site, 4), jordan_wigner(terms, site, 4)
    # With fewer charges, a sector of a site has several states.
    names = list(site.space.moduli)[: random.integers(not site.space.is_fermionic, 3)]
    tree = state_of(random, H, names, topology, ours)
    environments = tg.Environments(tree, H)
    for block in tg.sweep(tree, nodes):
        units = np.eye(block.tensor.entries, dtype=tree.dtype)
        basis = np.array([vector_with(block, unit) for unit in units])
        expected = basis.conj() @ matrix @ basis.T
        assert_allclose(environments.effective_on_many(block)(units).T, expected, atol=1e-12)
        effective, guess = environments.effective(block), block.tensor.vector()
        assert_allclose(effective(1j * guess), 1j * expected @ guess, atol=1e-12)
        assert_allclose(environments.projection(block).vector(), expected @ guess, atol=1e-12)
        if hasattr(effective, "diagonal"):
            assert_allclose(effective.diagonal(), expected.diagonal().real, atol=1e-12)


@pytest.mark.parametrize("topology", ["chain", "balanced"])
@pytest.mark.parametrize("particles", [2, 3])
@pytest.mark.parametrize("fixed", ["bra", "ket"])
def test_an_odd_operator_between_two_sectors(topology, particles, fixed):
    site = tg.sites.fermion()
    terms = [(0.5j, [("c", 3)]), (1, [("c", 0), ("cdag", 4), ("c", 2)]), (1, [("n", 1)])]
    H, matrix = operator(terms, site, 5), jordan_wigner(terms, site, 5)
    bra, ket = (
        tg.Tree.random([site] * 5, 4, topology, complex, n, {"N": n})
        for n in (particles - 1, particles)
    )
    expected = np.vdot(bra.to_dense().ravel(), matrix @ ket.to_dense().ravel())
    tree = ket if fixed == "bra" else bra
    environments = tg.Environments(tree, H, **{fixed: bra if fixed == "bra" else ket})
    assert_allclose(environments.expectation().item(), expected)
    for block in tg.sweep(tree, 2):
        overlap = np.vdot(block.tensor.vector(), environments.projection(block).vector())
        assert_allclose(overlap.conj() if fixed == "bra" else overlap, expected)


@pytest.mark.parametrize("topology", ["chain", "balanced"])
def test_an_expansion_brings_in_new_sectors_at_no_weight(topology):
    H, up, down = tg.models.hubbard(6), *np.eye(4)[1:3]
    tree = tg.Tree.product([up, down] * 3, topology).with_charges(H.spaces(["N", "Sz"]))
    tree = tree.normalised()
    before, expansion = tree.to_dense(), tg.Expansion(tg.Environments(tree, H), 8)
    for block in tg.sweep(tree, 1):
        left = block.commit(block.tensor, expansion).left
        basis = left.matrix(left.indices[:-1])
        assert_allclose(basis.T @ basis, np.eye(basis.shape[1]), atol=1e-13)
    assert all(len(set(tree.space(bond).charges["N"])) > 1 for bond in tree.below)
    assert_allclose(tree.to_dense(), before, atol=1e-13)


@pytest.mark.parametrize("topology", ["chain", "balanced"])
@pytest.mark.parametrize("fixed", ["bra", "ket"])
def test_single_nodes_fit_an_odd_operator_times_a_state(topology, fixed):
    site = tg.sites.fermion()
    terms = [(0.5j, [("c", 3)]), (1, [("c", 0), ("cdag", 4), ("c", 2)]), (1, [("c", 5)])]
    H, matrix = operator(terms, site, 6), jordan_wigner(terms, site, 6)
    given = tg.Tree.random([site] * 6, 4, topology, complex, sector={"N": 3})
    fit = tg.Tree.random([site] * 6, 1, topology, complex, 1, {"N": 2 if fixed == "ket" else 4})
    environments = tg.Environments(fit, H, **{fixed: given})
    for _ in range(6):
        for block in tg.sweep(fit, 1):
            block.commit(environments.projection(block), tg.Expansion(environments, 8))
    expected = (matrix if fixed == "ket" else matrix.conj().T) @ given.to_dense().ravel()
    assert_allclose(fit.to_dense().ravel(), expected, atol=1e-12)


def test_an_operator_that_leaves_the_sector_has_an_expectation_but_no_block():
    H = tg.models.heisenberg(4)
    tree = tg.Tree.random(H.spaces(["Sz"]), 4, sector={"Sz": 0})
    environments = tg.Environments(tree, H + tg.OpSum([(1, {0: tg.sites.spin()["Sx"]})]))
    assert_allclose(environments.expectation().item(), tree.expectation(H))
    with pytest.raises(tg.ChargeError, match="leads out of the tree's sector"):
        environments.effective(next(tg.sweep(tree)))


def test_large_blocks_are_shared_among_threads():
    H = tg.models.heisenberg(18)
    tree = tg.Tree.random(H.spaces(["Sz"]), 400, sector={"Sz": 0})
    energy, environments = tree.without_charges().expectation(H), tg.Environments(tree, H)
    for block in tg.sweep(tree):
        guess = block.tensor.vector()
        assert_allclose(guess @ environments.effective(block)(guess), energy, atol=1e-12)


@pytest.mark.parametrize(("sites", "particles", "count"), [(6, 3, 20), (70, 1, 70), (70, 70, 1)])
@pytest.mark.parametrize("topology", ["chain", "balanced"])
def test_the_states_of_a_sector_are_counted(sites, particles, count, topology):
    tree = tg.Tree.random([tg.sites.fermion()] * sites, 2, topology, sector={"N": particles})
    assert tg.count_states(tree, 100) == count
