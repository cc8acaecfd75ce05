"""Environments and expansions of charged trees, against dense vectors and matrices."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tngraph as tg
from tests.algorithms.test_sectors import SITES, jordan_wigner, operator, random_terms
from tests.trees.fock import Case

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


def basis_of(block):
    """The whole tree's entries for each unit vector of a block, as rows."""
    tree, held = block.tree, block.nodes or [block.tree.centre]
    others = [tree[node] for node in tree if node not in held]
    units = map(block.tensor.with_vector, np.eye(block.tensor.entries))
    return np.array([np.ravel(tg.contract(unit, *others, output=tree.sites)) for unit in units])


@pytest.mark.parametrize("form", ["none", "sum", "tree"])
@pytest.mark.parametrize("fixed", [None, "bra", "ket"])
@pytest.mark.parametrize("shape", ["chain", "star", "balanced"])
@pytest.mark.parametrize("seed", range(2))
def test_bonds_may_point_any_way(form, fixed, shape, seed):
    case = Case("fermions", shape, 4, seed)
    tree, other = (case.regauged(case.state(code)[0]) for code in case.codes[1, 0, [1, 0], 0])
    tree, other = (tree, other) if seed else (other, tree)
    if form == "none" or not fixed:
        other = case.regauged(case.state(tree.flux)[0])
    bra, ket = (other, tree) if fixed == "bra" else (tree, other)
    change = bra.sector["N"] - ket.sector["N"]
    ladder = [("cdag" if change > 0 else "c", 1)] * abs(int(change))
    terms = [(1, [("cdag", 0), *ladder, ("c", 3)]), (2j, [*ladder, ("cdag", 2), ("c", 0)])]
    H, matrix = (make(terms, tg.sites.fermion(), 4) for make in (operator, jordan_wigner))
    given = {"none": None, "sum": H, "tree": case.regauged(tree.operator(H))}[form]
    matrix = np.eye(16) if given is None else matrix.conj().T if fixed == "bra" else matrix
    environments = tg.Environments(tree, given, **({fixed: other} if fixed else {}))
    for block in tg.sweep(tree, 1 + seed, between=True):
        basis, guess = basis_of(block), block.tensor.vector()
        state = other.to_dense().ravel() if fixed else guess @ basis
        found = environments.projection(block).vector()
        assert_allclose(found, basis.conj() @ matrix @ state, atol=1e-10)
        if not fixed:
            found = environments.effective_on_many(block)(np.eye(len(guess))).T
            assert_allclose(found, basis.conj() @ matrix @ basis.T, atol=1e-10)


@pytest.mark.parametrize("fixed", [None, "bra", "ket"])
def test_the_swept_tree_may_be_an_operator(fixed):
    H = tg.models.hubbard(3)
    state = tg.Tree.random(H.declared, 2, sector={"N": 3, "Sz": 0.5})
    tree = state.operator(H).normalised()
    environments = tg.Environments(tree, **({fixed: tree.copy()} if fixed else {}))
    assert_allclose(environments.expectation().item(), 1)
    for block in tg.sweep(tree):
        assert_allclose(environments.projection(block).vector(), block.tensor.vector(), atol=1e-12)


def test_a_subsystem_behind_a_bond_that_points_away():
    H = tg.models.hubbard(3)
    tree = tg.Tree.random(H.declared, 16, sector={"N": 3, "Sz": 0.5}).canonical(0).rooted(2)
    (bond,) = set(tree[0].indices) - {0}
    assert tree.space(bond).is_dual
    number, node = tg.sites.electron()["n_up"], tree[0].matrix([0])
    environments = tg.Environments(tree, tg.OpSum([(1, {0: number})]))
    (found,) = environments.subsystem([bond], 1, np.random.default_rng(0))
    assert_allclose(found, node.T @ number @ node, atol=1e-12)


def test_nodes_may_become_complex():
    H, random = tg.models.heisenberg(6), np.random.default_rng(0)
    tree = tg.Tree.random(H.spaces(["Sz"]), 8, sector={"Sz": 0})
    environments = tg.Environments(tree, H)
    for node in 1, 4:
        noise = tree[node].with_vector(random.standard_normal(tree[node].entries))
        tree.replace({node: tree[node] + 1j * noise})
    state, block = tree.to_dense().ravel(), next(tg.sweep(tree, 1))
    expected, guess = np.vdot(state, H.to_dense() @ state), block.tensor.vector()
    assert_allclose(environments.expectation().item(), expected)
    assert_allclose(np.vdot(guess, environments.effective(block)(guess)), expected)


@pytest.mark.parametrize("name", ["S-", "c_up"])
def test_an_operator_tree_that_leaves_the_sector(name):
    sites = dict.fromkeys(range(4), tg.sites.electron())
    tree = tg.Tree.random(sites, 8, sector={"N": 4, "Sz": 0})
    leaving, block = tg.OpSum([(1, [(name, 1)])], sites), next(tg.sweep(tree))
    for form in leaving, tree.operator(leaving):
        environments = tg.Environments(tree, form)
        for method in environments.effective, environments.effective_on_many:
            with pytest.raises(tg.ChargeError, match="leads out of the tree's sector"):
                method(block)
        assert (environments.projection(block) + block.tensor).norm() == block.tensor.norm()
    assert tg.Overlaps(tree, tree.apply(leaving)).projection(block).charge == tree.sector


def test_another_space_on_a_leg_is_refused():
    space = tg.sites.spin().space
    mirrored = tg.Space({"Sz": -space.charges["Sz"]})
    tree = tg.Tree.random([space] * 4, 4, sector={"Sz": 0})

    def changed(tensor, leg):
        backwards = tg.Space({"Sz": tensor.space(leg).charges["Sz"][::-1]})
        return tg.ChargedTensor.random(tensor.spaces | {leg: backwards})

    with pytest.raises(tg.ChargeError, match="leg 1 has .* in the new node 1"):
        tree.replace({1: changed(tree[1], 1)})
    with pytest.raises(tg.ChargeError, match="leg 0 has .* in the ket"):
        tg.Overlaps(tree, tg.Tree.random([mirrored, *[space] * 3], 4, sector={"Sz": 0}))
    block = next(tg.sweep(tree))
    for leg in block.legs:
        new = changed(block.tensor, leg)
        for form in new, block.split(new):
            with pytest.raises(tg.ChargeError, match="in the new tensor"):
                block.commit(form)


def test_a_committed_odd_tensor_is_a_state():
    site = tg.sites.fermion()
    tree = tg.Tree.random([site] * 4, 4, sector={"N": 1})
    block = next(tg.sweep(tree))
    block.commit(block.tensor.labelled(50))
    expected = jordan_wigner([(1, [("cdag", 3)])], site, 4) @ tree.to_dense().ravel()
    assert_allclose(tree.apply({3: site["cdag"]}).to_dense().ravel(), expected, atol=1e-12)


@pytest.mark.parametrize("topology", ["chain", "balanced"])
@pytest.mark.parametrize("nodes", [1, 2])
def test_large_messages_are_made_again_and_not_all_kept(monkeypatch, topology, nodes):
    H = tg.models.hubbard(16)
    start = tg.Tree.random(H.spaces(["N", "Sz"]), 12, topology, seed=0, sector={"N": 14, "Sz": 0})

    def swept():
        tree, images, most = start.copy(), [], 0
        environments = tg.Environments(tree, H)
        for _ in range(2):
            for block in tg.sweep(tree, nodes):
                images.append(environments.effective(block)(block.tensor.vector()))
                most = max(most, len(environments.messages._known))
        return np.concatenate(images), most

    expected, roomy = swept()
    monkeypatch.setattr("tngraph.trees.environments._ROOMY_BYTES", 0)
    found, thinned = swept()
    assert_allclose(found, expected, atol=1e-12)
    assert thinned <= 0.7 * roomy
