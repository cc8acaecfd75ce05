"""Chains from and to quimb, against quimb's own dense forms and products."""

import math

import networkx as nx
import numpy as np
import pytest

import tngraph as tg
from tests.operators.cases import random_matrix
from tests.oracles import assert_close
from tngraph.io import from_quimb_mpo, from_quimb_mps, to_quimb_mpo, to_quimb_mps

qtn = pytest.importorskip("quimb.tensor")


def arrays(dims, legs, dtype=complex):
    random, found = np.random.default_rng(len(dims)), []
    for at, size in enumerate(dims):
        bonds = [2 + bond % 2 for bond in (at - 1, at) if 0 <= bond < len(dims) - 1]
        parts = random.standard_normal((2, *bonds, *[size] * legs))
        found.append(
            (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)
        )
    return found


def vector(tree):
    return tree.to("numpy").to_dense().ravel()


@pytest.mark.parametrize("dims", [[3], [2, 3], [2, 3, 2], [2, 1, 3, 2, 2]])
@pytest.mark.parametrize("dtype", [complex, np.float32])
@pytest.mark.parametrize("exponent", [0.0, -2.7])
def test_both_ways(dims, dtype, exponent):
    mps = qtn.MatrixProductState(arrays(dims, 1, dtype), site_ind_id="s{}", site_tag_id="T{}")
    mpo = qtn.MatrixProductOperator(arrays(dims, 2, dtype), upper_ind_id="b{}", lower_ind_id="k{}")
    mps.exponent, mpo.exponent, tol = exponent, -2 * exponent, 100 * np.finfo(dtype).eps
    state, operator = from_quimb_mps(mps), from_quimb_mpo(mpo)
    image = (mpo.to_dense() @ mps.to_dense()).ravel()
    assert state.dtype == operator.dtype == dtype
    assert_close(vector(state), mps.to_dense().ravel(), tol)
    assert_close(vector(operator), mpo.to_dense().ravel(), tol)
    assert_close(vector(state.apply(operator)), image, tol)
    theirs, back = to_quimb_mps(state.canonical(len(dims) // 2)), to_quimb_mpo(operator)
    assert {array.dtype for array in (*theirs.arrays, *back.arrays)} == {np.dtype(dtype)}
    assert_close(back.to_dense(), mpo.to_dense(), tol)
    assert_close(back.apply(theirs).to_dense().ravel(), image, tol)
    assert isinstance(tg.io.from_quimb(mps), tg.Network)


def test_an_opsum_on_named_sites(backend):
    random = np.random.default_rng(0)
    H = tg.OpSum().add_matrix(random_matrix(random, 6), ["z", (1, 2)], [2, 3])
    state = tg.Tree.random({"z": 2, 0.5: 2, (1, 2): 3}, 2)
    operator = state.to(backend).operator(H).to("numpy")
    mpo = to_quimb_mpo(operator, upper_ind_id="up{}")
    assert mpo.upper_ind(2) == "up2"
    assert_close(mpo.to_dense(), H.to_dense(state.dims))


@pytest.mark.parametrize("sites", [[1, 4], [0, 1, 3], [2, 5], [3]])
def test_an_operator_on_some_sites(sites):
    whole = qtn.MatrixProductOperator(arrays([2] * len(sites), 2))
    H = tg.OpSum().add_matrix(whole.to_dense(), sites)
    mpo = whole.reindex({f"{leg}{i}": f"{leg}{x}" for i, x in enumerate(sites) for leg in "kb"})
    mpo._L = 6
    if len(sites) > 1:
        mpo = qtn.MatrixProductOperator(arrays([2] * len(sites), 2), sites=sites, L=6)
    for dims in (None, [2 if site in sites else 3 for site in range(7)]):
        state = tg.Tree.random(dims or [2] * 6, 2)
        assert_close(vector(state.apply(from_quimb_mpo(mpo, dims))), vector(state.apply(H)))
    with pytest.raises(ValueError, match="dims must hold"):
        from_quimb_mpo(mpo, [3] * 6)


@pytest.mark.parametrize("decades", [-5000.5, 5000.5])
def test_scales_beyond_any_float(decades):
    mps = qtn.MatrixProductState(arrays([2] * 4, 1))
    log_norm, mps.exponent = math.log(mps.norm()) + decades * math.log(10), decades
    assert from_quimb_mps(mps).log_norm() == pytest.approx(log_norm, abs=1e-9)
    back = to_quimb_mps(from_quimb_mps(mps))
    exponent, back.exponent = back.exponent, 0.0
    assert math.log(back.norm()) + exponent * math.log(10) == pytest.approx(log_norm, abs=1e-9)


def test_missing_and_doubled_bonds():
    mps = qtn.MPS_computational_state("0110").squeeze()
    mps[1].new_bond(mps[2], size=2)
    mps[1].new_bond(mps[2], size=3)
    assert_close(vector(from_quimb_mps(mps)), mps.to_dense().ravel())


def test_quimb_gets_its_own_arrays():
    state = tg.Tree.random([2] * 3, 2)
    for array in to_quimb_mps(state).arrays:
        array[...] = 0
    assert np.linalg.norm(state.to_dense()) == pytest.approx(1)


def test_a_chain_in_another_order():
    shape = tg.topologies.chain([2, 0, 1])
    state = tg.Tree.random([2, 3, 4], 2, tg.Topology(shape.nodes, [0, 1, 2]))
    with pytest.raises(ValueError, match=r"as \[1, 0, 2\]: give that order as sites"):
        to_quimb_mps(state)
    found = to_quimb_mps(state, [2, 0, 1]).to_dense().ravel()
    assert_close(found, state.to_dense().transpose(2, 0, 1).ravel())


def test_gradients_flow_both_ways():
    torch = pytest.importorskip("torch")

    def entries(exponent, *cores):
        mps = qtn.MatrixProductState(cores)
        mps.exponent = exponent
        return from_quimb_mps(to_quimb_mps(from_quimb_mps(mps))).to_dense()

    given = [
        torch.tensor(a, requires_grad=True) for a in (np.array(1.3), *arrays([2, 2], 1, float))
    ]
    assert torch.autograd.gradcheck(entries, given)


def test_refusals():
    state, mps = tg.Tree.random([2] * 4, 2), qtn.MPS_rand_state(4, 2)
    star, looped = tg.Tree.random([2] * 4, 2, nx.star_graph(3)), mps.copy()
    looped[0].new_bond(looped[3], size=2)
    for error, message, call in [
        (ValueError, "cyclic", lambda: from_quimb_mps(qtn.MPS_rand_state(4, 2, cyclic=True))),
        (ValueError, "cyclic", lambda: from_quimb_mpo(qtn.MPO_rand(2, 2, cyclic=True))),
        (ValueError, "cyclic", lambda: from_quimb_mps(looped)),
        (ValueError, "5 tensors", lambda: from_quimb_mps(mps.gate(np.eye(2), 1, contract=False))),
        (TypeError, "MatrixProductOperator is wanted", lambda: from_quimb_mpo(mps)),
        (ValueError, "only a chain", lambda: to_quimb_mps(star)),
        (ValueError, "only a chain", lambda: to_quimb_mpo(star.operator(tg.models.ising(4)))),
        (ValueError, "only a chain", lambda: to_quimb_mps(tg.Tree.random([2] * 4, 2, "balanced"))),
        (ValueError, "no operator", lambda: to_quimb_mpo(state)),
        (ValueError, "each of the tree's sites once", lambda: to_quimb_mps(state, [0, 1, 2, 2])),
        (TypeError, "state.operator", lambda: to_quimb_mpo(tg.models.ising(4))),
    ]:
        with pytest.raises(error, match=message):
            call()
