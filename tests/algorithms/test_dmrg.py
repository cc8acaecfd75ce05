import itertools

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import null_space
from scipy.sparse.linalg import eigsh

import tngraph as tg
from tests.oracles import sparse_operator, tree_array
from tngraph.algorithms import ConvergenceWarning, Eigenstate, dmrg, excited_states
from tngraph.trees import environments

X, Y, Z = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]]) / 2


def exchange(edges):
    return [(weight, {a: s, b: s}) for a, b, weight in edges for s in (X, Y, Z)]


def on(graph):
    return exchange((a, b, 1) for a, b in graph.edges)


MODELS = {
    "ring": on(nx.cycle_graph(12)),
    "lattice": on(nx.grid_2d_graph(3, 4)),
    "long range": exchange(
        (a, b, (b - a) ** -1.5) for a, b in itertools.combinations(range(10), 2)
    ),
    "complex": on(nx.path_graph(10))
    + [(0.7, {a: X, a + 1: Y, (a + 4) % 10: Z}) for a in range(9)]
    + [(0.3, {a: Y}) for a in range(10)],
    "distant pairs": exchange((a, a + 5, 1) for a in range(5)),
}


def spectrum(terms, count=1):
    matrix = sparse_operator(terms, dims := tg.OpSum(terms).dims)
    start = np.random.default_rng(0).random(2 ** len(dims))
    return np.sort(eigsh(matrix, count, which="SA", v0=start)[0])


@pytest.mark.parametrize(
    ("topology", "nodes"), [(None, None), (None, 1), ("random", 2), ("random", 1)]
)
@pytest.mark.parametrize("name", MODELS)
def test_against_exact_diagonalisation(name, topology, nodes):
    result = dmrg(tg.OpSum(MODELS[name]), 64, topology, nodes=nodes)
    assert result.converged
    assert result.energy == pytest.approx(spectrum(MODELS[name])[0], rel=1e-9)
    state = tree_array(result.state).ravel()
    image = sparse_operator(MODELS[name], result.state.dims) @ state
    assert result.energy == pytest.approx(np.vdot(state, image).real, rel=1e-12)


def test_every_back_end(backend):
    result = dmrg(tg.OpSum(MODELS["complex"]), 32, backend=backend)
    assert result.state.backend is backend
    assert result.energy == pytest.approx(spectrum(MODELS["complex"])[0], rel=1e-9)


@pytest.mark.slow
def test_sixteen_sites():
    assert dmrg(tg.models.heisenberg(16)).energy == pytest.approx(-6.9117371456, rel=1e-9)
    torus = tg.models.heisenberg(nx.grid_2d_graph(4, 4, periodic=True))
    assert dmrg(torus, 256).energy == pytest.approx(-11.2284832084, rel=1e-9)


@pytest.mark.slow
def test_critical_ising_chain_against_its_closed_form():
    exact = -np.linalg.svd(np.eye(100) + np.eye(100, k=1), compute_uv=False).sum()
    assert dmrg(tg.models.ising(100)).energy == pytest.approx(exact, rel=1e-9)


@pytest.mark.parametrize("sites", [1, 2, 3, 9])
@pytest.mark.parametrize("nodes", [1, 2])
def test_product_ground_states(sites, nodes):
    for seed in range(5):
        for H, exact in [
            (tg.models.ising(sites, 0), -sites),
            (tg.models.ising(sites, 1, 0), 1 - sites),
        ]:
            result = dmrg(H, 8, seed=seed, nodes=nodes)
            assert result.converged
            assert result.energy == pytest.approx(exact, abs=1e-11)


@pytest.mark.parametrize("nodes", [1, 2])
@pytest.mark.parametrize("name", ["ring", "distant pairs"])
def test_it_leaves_a_product_state(nodes, name):
    H = tg.OpSum(MODELS[name])
    start = tg.Tree.product([np.eye(2)[site % 2] for site in H.sites])
    assert dmrg(H, start=start, nodes=nodes).energy == pytest.approx(
        spectrum(MODELS[name])[0], rel=1e-9
    )
    assert start.max_bond == 1


@pytest.mark.parametrize("shift", [0, 3.374932598688, 1000])  # the second makes the lowest zero
def test_excited_states(shift):
    terms = [*on(nx.path_graph(8)), (shift, {})]
    exact = np.linalg.eigvalsh(sparse_operator(terms, dict.fromkeys(range(8), 2)).toarray())
    found = excited_states(tg.OpSum(terms), 5, 16)
    assert [result.energy for result in found] == pytest.approx(exact[:5], abs=1e-8)
    for a, b in itertools.combinations(found, 2):
        assert abs(a.state.inner(b.state)) < 1e-5


@pytest.mark.slow
def test_structure_search_finds_the_perfect_binary_tree():
    H = tg.OpSum(exchange((i - 1, i, 1 / (i & -i)) for i in range(1, 64)))
    result = dmrg(H, 16, regroup=True)
    assert set(result.state.splits()) == set(tg.topologies.balanced(64).splits())


def test_callback_and_ctrl_c():
    H = tg.models.heisenberg(12)
    stopped = dmrg(H, callback=lambda record: record["sweep"] == 2)
    assert (len(stopped.history), stopped.reason, stopped.converged) == (2, "callback", False)

    def interrupt(record):
        if record["sweep"] == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        dmrg(H, callback=interrupt)
    result = caught.value.result
    assert result.reason == "interrupted"
    assert result.energy == pytest.approx(stopped.energy, rel=1e-12)


def test_bad_operators_are_named():
    with pytest.raises(ValueError, match=r"not Hermitian.*\[2, 3\]"):
        dmrg(tg.OpSum([*on(nx.path_graph(5)), (0.01, {2: X + 1j * Y, 3: Z})]))
    with pytest.raises(ValueError, match=r"not Hermitian.*\[0\]"):
        dmrg(tg.OpSum([(1, {0: X + 1j * Y}), (1e13, {})]))
    with pytest.raises(ValueError, match="not Hermitian.*constant"):
        dmrg(tg.models.ising(3) + 1j)
    with pytest.raises(ValueError, match="site 0 has shape"):
        tg.OpSum([(1, {0: X}), (1, {0: np.eye(3)})])


def cut_to_bond(state, bond):
    """A vector of spins after a truncated SVD at each bond of a chain, normalised."""
    for sites in range(1, state.size.bit_length() - 1):
        left, values, right = np.linalg.svd(state.reshape(2**sites, -1), full_matrices=False)
        state = (left[:, :bond] * values[:bond] @ right[:bond]).ravel()
    return state / np.linalg.norm(state)


@pytest.mark.slow
def test_a_truncated_run_is_as_good_as_the_truncated_ground_state():
    cylinder = nx.grid_2d_graph(4, 4, periodic=(False, True))
    terms, sites = on(cylinder), sorted(cylinder)
    matrix = sparse_operator(terms, dict.fromkeys(sites, 2)).real
    start = np.random.default_rng(0).random(2**16)
    (exact,), ground = eigsh(matrix, 1, which="SA", v0=start, tol=1e-10)
    cut = cut_to_bond(ground.ravel(), 24)
    for seed in range(3):
        result = dmrg(tg.OpSum(terms), 24, sites, seed)
        assert result.converged and result.truncation_error > 1e-6
        assert list(result.state.sites) == sites and result.state.max_bond == 24
        state = tree_array(result.state).ravel()
        assert result.energy == pytest.approx(state @ (matrix @ state), rel=1e-12)
        assert 0 < (result.energy - exact) / (cut @ (matrix @ cut) - exact) < 1


@pytest.mark.parametrize(("name", "scale"), [("ring", 1), ("distant pairs", 1e9), ("ring", 1e40)])
def test_rough_products_cost_no_accuracy(monkeypatch, name, scale):
    monkeypatch.setattr(environments, "_WORTH_CASTING", 0)
    H = tg.OpSum(MODELS[name])
    exact = spectrum(MODELS[name])[0]
    assert dmrg(H * scale, tol=1e-14).energy / scale == pytest.approx(exact, abs=1e-11)


@settings(max_examples=25)
@given(
    st.lists(st.integers(1, 3), min_size=1, max_size=6),
    st.sampled_from(["chain", "random"]),
    st.sampled_from(["diagonal", "real", "complex"]),
    st.integers(1, 5),
    st.integers(0, 10**6),
)
def test_the_levels_of_any_small_operator(dims, topology, kind, count, seed):
    random = np.random.default_rng(seed)

    def hermitian(site):
        # Whole entries make degenerate levels common.
        real, imaginary = random.integers(-1, 2, (2, dims[site], dims[site]))
        matrix = real + 1j * imaginary if kind == "complex" else real
        return np.diag(real[0]) if kind == "diagonal" else matrix + matrix.conj().T

    supports = [{at, int(random.integers(len(dims)))} for at in range(len(dims))]
    terms = [(1.0, {site: hermitian(site) for site in support}) for support in supports]
    exact = np.linalg.eigvalsh(sparse_operator(terms, dict(enumerate(dims))).toarray())[:count]
    found = excited_states(tg.OpSum(terms), len(exact), topology=topology, seed=seed)
    assert all(level.converged for level in found)
    assert [level.energy for level in found] == pytest.approx(exact, abs=1e-8)
    states = np.array([tree_array(level.state).ravel() for level in found])
    assert np.allclose(states.conj() @ states.T, np.eye(len(exact)), atol=1e-5)


def test_excited_states_on_every_back_end(backend):
    found = excited_states(tg.OpSum(MODELS["complex"]), 2, 32, backend=backend)
    assert all(level.state.backend is backend for level in found)
    assert [level.energy for level in found] == pytest.approx(spectrum(MODELS["complex"], 2))


def test_the_gap_and_symmetry_of_an_ordered_ising_chain():
    modes = np.linalg.svd(0.45 * np.eye(18) + np.eye(18, k=1), compute_uv=False)
    even, odd = excited_states(tg.models.ising(18, field=0.45), 2)
    assert odd.energy - even.energy == pytest.approx(2 * modes[-1], rel=1e-3)
    assert abs(even.state.expectations(Z)).max() < 1e-2


@pytest.mark.parametrize(
    ("topology", "limits"),
    [(topology, {"max_bond": bond}) for topology in ("chain", "balanced") for bond in (1, 2, 5, 12)]
    + [("chain", {"cutoff": cutoff}) for cutoff in (1e-3, 1e-6)],
)
def test_the_error_covers_the_bond_and_the_cutoff(topology, limits):
    result = dmrg(tg.models.heisenberg(16), topology=topology, **limits)
    true_error = result.energy + 6.9117371456
    assert result.converged and true_error > 1e-6
    assert true_error / 2 < result.error < 20 * true_error
    assert result.truncation_error <= limits.get("cutoff", 1)


def test_a_state_that_just_fits_its_bond_has_no_error():
    H = tg.OpSum(exchange((site, 9 - site, 1) for site in range(5)))
    result = dmrg(H, 32, "chain")
    assert result.energy == pytest.approx(-3.75, abs=1e-10)
    assert result.truncation_error < 1e-12 and result.error < 1e-8


@pytest.mark.parametrize("bonds", [[2, 2, 5, 12], np.array([20, 20, 12]), (12,)])
def test_a_schedule_of_bonds(bonds):
    H = tg.models.heisenberg(14)
    result, plain = dmrg(H, bonds), dmrg(H, 12)
    assert [record["bond"] for record in result.history[: len(bonds)]] == list(bonds)
    assert result.converged and result.state.max_bond == 12
    assert result.energy == pytest.approx(plain.energy, abs=plain.error / 20)


@pytest.mark.parametrize("begins_there", [False, True])
def test_orthogonal_to_states_that_are_no_eigenstates(begins_there):
    H, others = tg.models.heisenberg(8), [tg.Tree.random([2] * 8, 3, seed=at) for at in range(2)]
    others = [dmrg(H, 2).state, others[0], others[0] + others[1] / 10]
    result = dmrg(H, orthogonal_to=others, start=others[0] if begins_there else None)
    rest = null_space(np.array([tree_array(other).ravel() for other in others]))
    assert result.energy == pytest.approx(np.linalg.eigvalsh(rest.T @ H.to_dense() @ rest)[0])
    assert max(abs(other.inner(result.state)) for other in others) < 1e-8


@pytest.mark.parametrize("scale", [1e-60, 1e21, 1e60])
def test_single_precision_at_any_scale(scale):
    start = tg.Tree.random([2] * 8, 2, dtype=np.float32)
    result = dmrg(tg.models.heisenberg(8) * scale, start=start)
    assert result.state.dtype == np.float32
    assert result.energy / scale == pytest.approx(-3.374932598688, abs=1e-4)


@pytest.mark.parametrize("bond", [2**63 - 1, np.int8(127)])
def test_a_bond_that_is_never_reached(bond):
    result = dmrg(tg.models.heisenberg(8), bond)
    assert result.converged and len(result.history) < 12


def test_the_phases_are_named():
    phases = [record["phase"] for record in dmrg(tg.models.heisenberg(20), 16).history]
    assert list(dict.fromkeys(phases)) == ["grow", "probe", "polish", "survey"]


def test_a_large_constant_costs_the_state_nothing():
    H = tg.models.heisenberg(8)
    result = dmrg(H + 1e13)
    assert result.state.expectation(H) == pytest.approx(-3.374932598688, abs=1e-10)
    assert result.energy == pytest.approx(1e13 - 3.3749, abs=0.01)


@pytest.mark.parametrize("run", [dmrg, lambda H, **options: excited_states(H, 3, **options)[2]])
def test_one_warning_at_the_callers_line(run):
    with pytest.warns(ConvergenceWarning, match="raise max_sweeps") as caught:
        result = run(tg.models.heisenberg(12), max_sweeps=2)
    assert [warning.filename for warning in caught] == [__file__]
    assert (result.converged, result.reason, result.error) == (False, "limit", np.inf)


@pytest.mark.slow
def test_a_hub_is_not_widened_past_reason():
    """With every bond at 4, the hub would have 4**12 entries."""
    graph = nx.Graph((max(at - 12, 0), at) for at in range(1, 25))
    with tg.tracing() as tracer:
        result = dmrg(tg.models.ising(graph, field=0.2), 2, graph)
    sizes = [t.data.size for step in tracer.of(result.state) for t in step.new.values()]
    assert result.converged and result.energy < -24 and max(sizes) <= 2**16


def test_the_error_is_saved(tmp_path):
    (result := dmrg(tg.models.heisenberg(10), 3)).save(tmp_path / "ground")
    assert Eigenstate.load(tmp_path / "ground").error == result.error > 1e-3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_bond": []}, "max_bond must be"),
        ({"max_bond": [8, 0]}, "max_bond must be"),
        ({"max_bond": None}, "max_bond must be"),
        ({"cutoff": 1.0}, "cutoff must be"),
        ({"count": 9}, "only 8 states"),
        ({"count": 1.5}, "count must be"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        excited_states(tg.models.heisenberg(3), **{"count": 2} | options)
