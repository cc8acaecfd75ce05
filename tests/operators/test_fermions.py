"""Sites, ordered products and their signs, against dense Jordan-Wigner matrices."""

import pickle

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tngraph as tg
from tests.operators.fermions import dense, embedded, random_sites, random_terms, shuffled
from tngraph.algorithms import dmrg

FERMIONS = dict.fromkeys(range(4), tg.sites.fermion())
seeds = st.integers(0, 2**32 - 1)


def close(found, wanted):
    assert_allclose(found, wanted, atol=1e-11 * (1 + abs(np.asarray(wanted)).max()))


def drawn(sites, random):
    """An operator that numbers the sites in its own way, and its matrix."""
    terms = random_terms(sites, random)
    return tg.OpSum(terms, shuffled(sites, random)), dense(terms, sites)


def test_ready_sites_obey_their_algebras():
    e = tg.sites.electron()
    for a in ("up", "down"):
        for b in ("up", "down"):
            c, other = e[f"c_{a}"], e[f"c_{b}"]
            close(c @ e[f"cdag_{b}"] + e[f"cdag_{b}"] @ c, np.eye(4) * (a == b))
            close(c @ other + other @ c, np.zeros((4, 4)))
    close((e["cdag_up"] @ e["cdag_down"])[:, 0], [0, 0, 0, 1])
    for site in (e, tg.sites.t_j(), tg.sites.spin(), tg.sites.spin(1.5)):
        close(site["Sx"] @ site["Sy"] - site["Sy"] @ site["Sx"], 1j * site["Sz"])
        close(site["S+"], site["Sx"] + 1j * site["Sy"])
        close(site.space.charges["Sz"], site["Sz"].diagonal())
    for site in (e, tg.sites.t_j(), tg.sites.fermion(), tg.sites.boson(3)):
        close(site.space.charges["N"], site["n"].diagonal())
    b = tg.sites.boson(3)
    close(b["bdag"] @ b["b"], b["n"])


@given(seeds)
def test_algebra(seed):
    random = np.random.default_rng(seed)
    sites = random_sites(random)
    (A, a), (B, b), order = drawn(sites, random), drawn(sites, random), list(sites)
    close(A.to_dense(order), a)
    close((A + B).to_dense(order), a + b)
    close((2 - A / 2).to_dense(order), 2 * np.eye(len(a)) - a / 2)
    close((A @ B).to_dense(order), a @ b)
    close((A**2).to_dense(order), a @ a)
    close(A.adjoint().to_dense(order), a.conj().T)
    close(A.commutator(B).to_dense(order), a @ b - b @ a)
    close(tg.OpSum(list(A)).to_dense(order), a)
    close(tg.OpSum(list(A)[::-1]).to_dense(order), a)
    close(pickle.loads(pickle.dumps(A)).to_dense(order), a)
    terms = random_terms(sites, random, 1)
    close((A + B).add(*terms[0]).to_dense(order), a + b + dense(terms, sites))
    assert np.linalg.norm(a - A.constant * np.eye(len(a)), 2) <= A.spread() + 1e-9
    (A + A.adjoint()).require_hermitian()
    with pytest.raises(ValueError, match="not Hermitian"):
        (A - A.adjoint()).require_hermitian()


@pytest.mark.parametrize("seed", range(8))
def test_add_matrix_has_strings_in_the_order_of_its_sites(seed):
    random = np.random.default_rng(seed)
    sites = random_sites(random)
    some = dict(list(shuffled(sites, random).items())[:3])
    terms = random_terms(some, random)
    H = tg.OpSum(sites=sites)
    H = H + 0 if seed % 2 else H
    close(H.add_matrix(dense(terms, some), list(some)).to_dense(list(sites)), dense(terms, sites))


def test_a_mapping_is_a_product_in_its_order():
    H = tg.OpSum([(1, {3: "cdag", 0: "c"})], FERMIONS)
    close(H.to_dense(), dense([(1, [("cdag", 3), ("c", 0)])], FERMIONS))
    assert H.flat.site.tolist() == [0, 3] and H.flat.weights.tolist() == [-1]
    assert H.add(2, []).flat.weights.tolist() == [-1, 2] and H.constant == 2
    assert (H - 2).flat.weights.tolist() == [-1] and H.sector is None


@pytest.mark.parametrize("seed", range(4))
def test_on_a_dense_tree(seed):
    random = np.random.default_rng(seed)
    sites = random_sites(random)
    H, matrix = drawn(sites, random)
    dims = {site: kind.size for site, kind in sites.items()}
    state = tg.Tree.random(dims, 3, sorted(sites), complex, seed).normalised()
    assert list(state.sites) == list(sites)
    vector = state.to_dense().ravel()
    mean = vector.conj() @ matrix @ vector
    close(state.expectation(H), mean)
    close(state.expectations([H, 2 * H]), [mean, 2 * mean])
    close(state.apply(H).to_dense().ravel(), matrix @ vector)
    close(state.apply(state.operator(H)).to_dense().ravel(), matrix @ vector)
    close(state.variance(H), np.linalg.norm(matrix @ vector - mean * vector) ** 2)
    close(state.expectation(H.add(1, [])), mean + 1)


def test_dense_dmrg_finds_free_fermions():
    graph = nx.petersen_graph().subgraph(range(8))
    H = tg.OpSum(sites=dict.fromkeys(graph, tg.sites.fermion()))
    for a, b in graph.edges:
        H.add(-1, [("cdag", a), ("c", b)]).add(-1, [("cdag", b), ("c", a)])
    levels = np.linalg.eigvalsh(-nx.to_numpy_array(graph))
    start = tg.Tree.random(H.dims, 4, seed=0)
    close(dmrg(H, 16, start=start, seed=0).energy, levels[levels < 0].sum())


def test_models():
    graph = nx.Graph([(0, 1, {"weight": 0.5}), (1, 2), (2, 0, {"weight": 2j})])
    edges = [(a, b, w) for a, b, w in graph.edges(data="weight", default=1)]

    def hopping(sites, ladders):
        forwards = dense(
            [(-0.7 * w, [(p, a), (q, b)]) for a, b, w in edges for p, q in ladders], sites
        )
        return forwards + forwards.conj().T - 0.2 * sum(embedded("n", a, sites) for a in sites)

    ladders = [("cdag_up", "c_up"), ("cdag_down", "c_down")]
    sites = dict.fromkeys(range(3), tg.sites.electron())
    repulsion = dense([(3, [("n_up", a), ("n_down", a)]) for a in sites], sites)
    close(tg.models.hubbard(graph, 0.7, 3, 0.2).to_dense(), hopping(sites, ladders) + repulsion)
    sites = dict.fromkeys(range(3), tg.sites.t_j())
    shares = {"Sx": 3, "Sy": 3, "Sz": 3, "n": -3 / 4}
    terms = [(J * abs(w), [(s, a), (s, b)]) for a, b, w in edges for s, J in shares.items()]
    close(
        tg.models.t_j(graph, 0.7, 3, 0.2).to_dense(), hopping(sites, ladders) + dense(terms, sites)
    )
    sites = dict.fromkeys(range(3), tg.sites.boson(3))
    repulsion = dense([(1.5, [("bdag", a)] * 2 + [("b", a)] * 2) for a in sites], sites)
    found = tg.models.bose_hubbard(graph, 0.7, 3, 0.2).to_dense()
    close(found, hopping(sites, [("bdag", "b")]) + repulsion)
    assert tg.models.heisenberg(3, 1).declared == dict.fromkeys(range(3), tg.sites.spin(1))


def test_bare_odd_matrices_do_not_meet_fermions():
    H, site = tg.OpSum([(1, {1: "c"})], FERMIONS), FERMIONS[0]
    odd, even = tg.OpSum([(1, {2: site["c"]})]), tg.OpSum([(1, {2: site["n"]})])
    close(
        (even @ H + even).to_dense(range(4)),
        dense([(1, [("n", 2), ("c", 1)]), (1, [("n", 2)])], FERMIONS),
    )
    for join in (tg.OpSum.__add__, tg.OpSum.__matmul__, tg.OpSum.commutator):
        for pair in ((H, odd), (odd, H), (odd + even, H), (H + 1, odd)):
            with pytest.raises(ValueError, match="site 2 is fermionic"):
                join(*pair)


def test_bad_input_is_named():
    H = tg.OpSum(sites=FERMIONS)
    with pytest.raises(ValueError, match="no operator 'b', only"):
        H.add(1, [("c", 0), ("b", 1)])
    with pytest.raises(ValueError, match="site 7, which is not declared"):
        H.add(1, [("c", 7)])
    with pytest.raises(TypeError, match="list of pairs"):
        H.add(1, [(0, "c")])
    with pytest.raises(ValueError, match="site's size, 3"):
        H.add(1, [(np.eye(3), "new"), (np.eye(2), "new")])
    assert not H.terms and H.sites == [0, 1, 2, 3]
    with pytest.raises(TypeError, match="needs a Site"):
        tg.OpSum(sites={0: tg.sites.fermion})
    with pytest.raises(ValueError, match="site 0 is declared twice"):
        H + tg.models.ising(2)
    with pytest.raises(ValueError, match="'x' has size 3, but the site 2 states"):
        tg.sites.Site({"x": np.eye(3)}, {"N": [0, 1]})
    ends = tg.OpSum([(1, {0: "cdag", 2: "c"})], {0: FERMIONS[0], 2: FERMIONS[0]})
    with pytest.raises(ValueError, match="string passes site 1"):
        ends.to_dense(dict.fromkeys(range(3), 2))


def test_saving_keeps_the_sites(tmp_path):
    random = np.random.default_rng(0)
    clock = tg.sites.Site({"X": np.roll(np.eye(3), 1, 0)}, {"q": [0, 1, 2]}, {"q": 3})
    sites = random_sites(random, 3) | {("a", 1): clock}
    H = tg.OpSum(random_terms(dict(list(sites.items())[:3]), random), sites).add(
        1, {"bare": [[0, 1], [1, 0]]}
    )
    tg.save(H, tmp_path / "H.tng")
    loaded = tg.load(tmp_path / "H.tng")
    assert loaded.declared == H.declared and loaded.terms == H.terms
    assert np.array_equal(loaded.to_dense(), H.to_dense())
