"""Conversions, sums and operators on charged trees, against dense Jordan-Wigner vectors."""

import copy
import pickle
from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tngraph as tg
from tests.device import STAND_IN
from tests.trees.fock import CASES, KINDS, SHAPES, Case, assert_close

FERMION = tg.sites.fermion()


@pytest.fixture(params=CASES, ids=lambda case: "-".join(map(str, case)))
def case(request):
    return Case(*request.param)


def test_conversions(case):
    tree, array = case.state()
    assert_close(
        np.asarray(tg.contract(*tree.tensors, output=tree.sites)) * 2.0**tree.exponent, array
    )
    for same in (tree, pickle.loads(pickle.dumps(tree)), copy.deepcopy(tree), tree.canonical()):
        assert_close(same, array)
    assert_close(tree.conj(), array.conj())
    assert_close(tree.rename({0: "a"}), array)
    assert_close(tg.Tree.from_network(tree.to_network()), array)
    assert str(tree.sector) in repr(tree)
    plain = tree.without_charges()
    assert not plain.is_charged
    assert_close(plain, array)
    back = plain.with_charges(case.spaces)
    assert_close(back, array)
    assert back.sector == tree.sector
    assert back.bond_sizes() == tree.compress()[0].bond_sizes()


def test_the_part_in_a_sector(case):
    tree = tg.Tree.random(case.dims, 3, case.topology, complex) * 5
    model, _ = case.state()
    part = tree.with_charges(case.spaces, model.sector)
    assert_close(part, tree.to_dense() * (case.codes == model.flux))
    parities = [tg.Space({}, odd=space.odd) for space in case.spaces.values()]
    fewer = part.with_charges(parities)
    assert_close(fewer, part.to_dense())
    assert_close(fewer.with_charges(case.spaces), part.to_dense())


def test_sums_and_inner_products(case):
    first, a = case.state()
    second, b = case.state(first.flux)
    assert_close(first - 2j * second, a - 2j * b)
    assert (first + second).sector == first.sector
    assert_close(first.inner(second), np.vdot(a, b))
    assert_close(first.inner(second.without_charges()), np.vdot(a, b))
    assert_close(first.without_charges() + second, a + b)
    other, c = case.state(first.flux, case.random.permutation(len(case.dims)).tolist())
    order = case.random.permutation(len(case.dims)).tolist()
    other = tg.Tree(other.tensors, order, other.centre, other.exponent)
    assert_close(other, case.reordered(c, order))
    assert_close(first.inner(other), np.vdot(a, c))
    third, d = case.state()
    assert_close(first.inner(third), np.vdot(a, d))
    assert_close(first * 0 + third, d)
    if (first.flux ^ third.flux) & 1:
        with pytest.raises(tg.ChargeError, match="even and odd"):
            first + third
    else:
        assert_close(first + third, a + d)


@pytest.mark.parametrize("kept", ["neutral", "charge", "parity"])
def test_operators(case, kept):
    tree, array = case.state()
    operator, acting = case.operator(kept)
    image = tree.apply(operator)
    assert_close(image, acting(array))
    assert_close(image.compress()[0], acting(array))
    assert kept == "parity" or image.spaces == tree.spaces
    as_tree = tree.operator(operator)
    assert_close(tree.apply(as_tree), acting(array))
    assert_close(tree.without_charges().apply(as_tree), acting(array))
    assert_close(as_tree.to_dense().reshape(array.size, -1) @ array.ravel(), acting(array).ravel())
    matrices = {site: case.matrix([site], kept) for site in case.sites(4)}
    assert_close(tree.apply(matrices).canonical(), case.product(matrices, array))
    for _ in range(2):
        matrix = case.matrix(sites := case.sites(3), kept)
        tree, error = tree.apply_gate(matrix, sites)
        assert_close(tree, array := case.acting(matrix, sites, array))
        assert error < 1e-12


def test_cuts_report_their_errors(case):
    tree, array = case.state()
    operator, acting = case.operator("neutral")
    total, exact = tree.apply(operator) + tree, acting(array) + array
    matrix = case.matrix(sites := case.sites(2), "neutral")
    gated = case.acting(matrix, sites, array)
    for bond in 1, 2:
        for (cut, error), wanted in (
            (total.compress(bond), exact),
            (tree.apply_gate(matrix, sites, bond), gated),
        ):
            assert cut.sector == tree.sector
            assert_close(
                np.linalg.norm(cut.to_dense() - wanted), error * np.linalg.norm(wanted), 1e-7
            )


@given(
    st.sampled_from(list(KINDS)), st.sampled_from(SHAPES), st.integers(1, 5), st.integers(0, 999)
)
def test_runs_of_operators_on_any_back_end(kind, shape, count, seed):
    case = Case(kind, shape, count, seed)
    tree, array = case.state()
    tree = tree.to(STAND_IN if seed % 2 else "numpy")
    for step in case.random.integers(4, size=4):
        matrix = case.matrix(sites := case.sites(1 if step == 0 else 2))
        if step == 0:
            tree = tree.apply({sites[0]: matrix})
        elif step == 1:
            tree = tree.apply_gate(matrix, sites)[0]
        else:
            tree = tree.apply(tg.OpSum(sites=case.kinds).add_matrix(matrix, sites))
            tree = (tree + tree).compress()[0] / 2 if step == 2 else tree
        assert_close(tree, array := case.acting(matrix, sites, array))
    assert_close(tree.inner(tree), np.vdot(array, array))
    assert_close(tree.without_charges(), array)


def test_one_cut_is_the_best():
    case = Case("electrons", "chain", 2)
    first, a = case.state(case.codes[1, 2])
    second, b = case.state(first.flux)
    values = np.linalg.svd(a + b, compute_uv=False)
    error = case.regauged(first + second).compress(1)[1]
    assert_close(error, np.linalg.norm(values[1:]) / np.linalg.norm(values))


def test_a_gate_between_far_sites_has_its_string():
    case = Case("fermions", "chain", 10)
    tree, array = case.state(case.codes[(1, 0) * 5])
    for matrix in np.eye(4), case.matrix([8, 0], "neutral"), case.matrix([8, 0], "parity"):
        assert_close(tree.apply_gate(matrix, [8, 0])[0], case.acting(matrix, [8, 0], array))


def test_product_states_in_any_order():
    order = np.random.default_rng(0).permutation(40).tolist()
    full = np.arange(40) % 3 == 0
    tree = tg.Tree.product(np.eye(2)[full * 1], order).with_charges([FERMION] * 40)
    assert (tree.sector, tree.max_bond) == ({"N": 14}, 1)
    vacuum = tg.Tree.product([[1, 0]] * 40, order).with_charges([FERMION] * 40)
    created = vacuum.apply(dict.fromkeys(np.flatnonzero(full).tolist(), FERMION["cdag"]))
    assert_close(tree.inner(created), 1)
    assert_close(tree.evaluate([full * 1]), [1])
    assert_close(tree.sum(), 1)


def test_an_annihilated_state_is_a_zero_tree():
    vacuum = tg.Tree.product([[1, 0]] * 4).with_charges([FERMION] * 4)
    one = vacuum.apply({1: FERMION["cdag"]})
    zeros = [
        vacuum.apply({2: FERMION["c"]}),
        one.apply({1: FERMION["cdag"]}),
        one.apply(tg.OpSum()),
    ]
    zeros.append(one.apply_gate(np.kron(FERMION["c"], FERMION["c"]), [0, 3])[0])
    assert zeros[1].sector == {"N": 2}
    for zero in zeros:
        assert zero.norm() == zero.compress(1)[0].norm() == zero.inner(one) == 0
        assert_close(zero + one, one.to_dense())
        with pytest.raises(ValueError, match="zero"):
            zero.normalised()


def test_several_odd_nodes_mean_what_their_contraction_does():
    random, bonds, space = np.random.default_rng(1), [tg.Bond(), tg.Bond()], FERMION.space
    legs = [{0: space, bonds[0]: space}, {bonds[0]: space.dual, 1: space, bonds[1]: space.dual}]
    legs.append({bonds[1]: space, 2: space})
    tensors = [tg.ChargedTensor.random(own, seed=random, charge={"N": 1}) for own in legs[::2]]
    tensors.insert(1, tg.ChargedTensor.random(legs[1], charge={"N": -1}))
    tree, array = tg.Tree(tensors, range(3)), np.asarray(tg.contract(*tensors, output=range(3)))
    assert_close(tree, array)
    assert_close(tree.inner(tree), np.vdot(array, array))


def test_refusals():
    tree = tg.Tree.random([FERMION] * 3, 2, sector={"N": 1})
    c = FERMION["c"]
    refused = {
        "entry by entry": lambda: tree * tree,
        "even and odd": lambda: tree.apply({0: c + np.eye(2)}),
        "OpSum.sites=": lambda: tree.apply(tg.OpSum([(1, {0: c.T, 1: c})])),
        "not in one sector": lambda: tg.Tree.random([2] * 3, 2).with_charges([FERMION] * 3),
        "no state": lambda: tree.with_charges([FERMION] * 3, {"N": 5}),
        "has none": lambda: tg.Tree([tree[0].to_dense(), *tree.tensors[1:]], tree.sites),
        "dual": lambda: tg.Tree([tree[0].conj(), *tree.tensors[1:]], tree.sites),
        "node 0 has none": lambda: tree.replace({0: tree[0].to_dense()}),
        "needs a state": lambda: tree.operator(tg.OpSum([(1, {0: c.T @ c})])).densities(),
    }
    for message, call in refused.items():
        with pytest.raises(tg.ChargeError, match=message):
            call()
    order = np.random.default_rng(0).permutation(40).tolist()
    with pytest.raises(tg.ChargeError, match="keeps each branch together"):
        tg.Tree.random([FERMION] * 40, 8, order, sector={"N": 20}).without_charges()


def test_cores_have_the_same_entries():
    tree, array = Case("fermions", "chain", 5).state()
    cores = reduce(lambda a, b: np.tensordot(a, b, 1), tree.to_cores())
    assert_close(cores.reshape(array.shape), array)


def test_a_network_with_loose_parts_and_dense_tensors():
    space = FERMION.space
    tensors = [tg.ChargedTensor([0, 2.0], {site: space}) for site in "abz"]
    tensors.append(tg.ChargedTensor(np.diag([1, 3.0]), {"z": space.dual, "y": space}))
    tensors.append(tg.Tensor(np.arange(3.0), ["c"]))
    tree = tg.Tree.from_network(tg.Network(tensors, "b a c y"))
    assert_close(tree, np.asarray(tg.contract(*tensors, output="b a c y")))


def test_the_export_to_quimb_is_dense():
    pytest.importorskip("quimb")
    tree, array = Case("fermions", "chain", 4).state()
    assert_close(tg.io.to_quimb_mps(tree).to_dense().ravel(), array.ravel())
