"""Thermal states and dynamical correlations, against exact diagonalisation."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import expm
from scipy.special import logsumexp

import tngraph as tg
from tngraph.algorithms import ConvergenceWarning, Thermal, correlation, dmrg, thermal

X, Y, Z = tg.models.spin_matrices(0.5)
FERMION = tg.sites.fermion()
TIMES = [0.0, 0.3, 0.8]


def hopping(graph, pairing=0.0, source=0.0):
    """With complex hoppings, and a repulsion."""
    H = tg.OpSum(sites=dict.fromkeys(graph, FERMION))
    for at, (i, j) in enumerate(graph.edges):
        H.add(np.exp(0.7j * (at + 1)), [("cdag", i), ("c", j)]).add(0.4, {i: "n", j: "n"})
        H.add(pairing, [("c", i), ("c", j)])
    H.add(source, {1: "c"}).add(0.3, {0: "n"})
    return H + H.adjoint()


def random_spins(count, seed):
    """On sites of two and three states, with couplings of any range."""
    random = np.random.default_rng(seed)
    sizes = [2 + (site == 1) for site in range(count)]

    def drawn(site):
        return random.normal(size=(sizes[site], sizes[site], 2)) @ [0.4, 0.4j]

    H = tg.OpSum((1.0, {site: drawn(site)}) for site in range(count))
    for _ in range(count):
        H.add(1.0, {int(site): drawn(site) for site in random.permutation(count)[:2]})
    return H + H.adjoint()


def dense(operator, H):
    if not isinstance(operator, tg.OpSum):
        operator = tg.OpSum([(1.0, operator)], H.declared)
    return (operator + tg.OpSum(sites=H.declared)).to_dense({s: H.dims[s] for s in H.sites})


def gibbs(H, beta):
    """The density matrix, and ln Z."""
    levels, vectors = np.linalg.eigh(H.to_dense())
    log_z = logsumexp(-beta * levels)
    return vectors * np.exp(-beta * levels - log_z) @ vectors.conj().T, log_z


def assert_thermal(H, betas, tol=1e-5, **options):
    result = thermal(H, betas, tol=tol, **options)
    assert result.converged and list(result.betas) == betas
    matrix, size = H.to_dense(), max(H.spread(), 1)
    for at, beta in enumerate(betas):
        density, log_z = gibbs(H, beta)
        assert result.log_zs[at] == pytest.approx(log_z, abs=10 * tol * size)
        assert result.energies[at] == pytest.approx(np.vdot(density, matrix), abs=10 * tol * size)
    return result


def assert_correlation(H, state, density, A, B, times=TIMES, tol=1e-5):
    result = correlation(H, state, A, B, times, tol=tol)
    assert result.converged and list(result.times) == times
    matrix, first, second = H.to_dense(), [dense(own, H) for own in A], dense(B, H)
    for time, values, error in zip(times, result.values, result.errors, strict=True):
        step = expm(-1j * time * matrix)
        moved = step @ second @ density @ step.conj().T
        exact = [np.trace(own @ moved) for own in first]
        assert abs(values - exact).max() <= 3 * error + 1e-12
    return result


def pure(state):
    vector = np.ravel(state.normalised().to_dense())
    return np.outer(vector, vector.conj())


# Thermal states

MODELS = {
    "one site": (tg.OpSum([(0.7, {"a": X})]), None),
    "a large constant": (tg.models.heisenberg(3) - 2000.0, None),
    "a ring": (tg.models.ising(nx.cycle_graph(4), field=0.5), None),
    "a star": (tg.models.heisenberg(nx.star_graph(3), field=0.2), nx.star_graph(3)),
    "bosons": (tg.models.bose_hubbard(3, U=2.0, mu=0.5, most=2), None),
    "electrons": (tg.models.hubbard(2, mu=1.0), None),
    "fermions out of order": (hopping(nx.cycle_graph(4)), [2, 0, 3, 1]),
    "pairs on a tree": (hopping(nx.path_graph(4), pairing=0.5), "balanced"),
    "an odd term": (hopping(nx.path_graph(3), source=0.5), None),
}


@pytest.mark.parametrize("name", MODELS)
def test_thermal_state(name):
    H, topology = MODELS[name]
    result = assert_thermal(H, [1.0, 0.0, 0.4, 1.0], topology=topology)
    assert (result.beta, result.energy) == (1.0, result.energies[0])
    assert result.log_z == pytest.approx(result.log_zs[0])
    assert result.entropies[1] == pytest.approx(np.log(len(H.to_dense())))
    square = result.state.expectation(H @ H - H.constant**2)
    exact = np.vdot(gibbs(H, 1.0)[0], dense(H @ H - H.constant**2, H))
    assert square == pytest.approx(exact, rel=1e-3)


@settings(max_examples=5)
@given(st.integers(1, 4), st.integers(0, 99), st.sampled_from(["chain", "random"]))
def test_the_purification_is_the_root_of_the_density_matrix(count, seed, topology):
    H = random_spins(count, seed)
    result = assert_thermal(H, [0.6], topology=topology)
    root = expm(-0.3 * H.to_dense())
    distance = np.linalg.norm(
        np.ravel(result.state.to_dense()) - root.ravel() / np.linalg.norm(root)
    )
    assert distance <= 10 * result.error + 1e-12


def test_a_low_temperature_keeps_a_degenerate_level_and_ln_z_in_range():
    result = assert_thermal(100 * tg.models.heisenberg(3), [10.0], tol=1e-3)
    assert abs(result.log_z - 1000 - np.log(2)) <= 10 * result.log_z_error
    assert result.state.entropy(result.sites) == pytest.approx(np.log(2), abs=1e-3)


def test_a_longer_chain_uses_its_charge_and_saves(tmp_path):
    thermal(tg.models.heisenberg(10, anisotropy=0), 0.5, tol=1e-4).save(tmp_path / "warm")
    result, modes = Thermal.load(tmp_path / "warm"), np.cos(np.pi * np.arange(1, 11) / 11)
    assert result.state.sector == {"Sz": 0}
    assert result.log_z == pytest.approx(np.logaddexp(0, -0.5 * modes).sum(), abs=1e-4)


def test_observables_leave_out_the_ancillas(backend):
    H = tg.models.heisenberg(3, field=0.4)
    asked = {"z": Z, "energy": {0: Z, 2: Z}, "spread": lambda state: state.variance(H)}
    result = thermal(H, [2.0, 1.0], observables=asked, backend=backend)
    assert result.state.backend is backend and result.sites == (0, 1, 2)
    for at, beta in enumerate(result.betas):
        density, found = gibbs(H, beta)[0], {k: own[at] for k, own in result.observables.items()}
        exact = [np.vdot(density, dense(own, H)) for own in ({0: Z}, {1: Z}, {2: Z}, {0: Z, 2: Z})]
        assert [*found["z"], found["energy"]] == pytest.approx(exact, abs=1e-5)
        variance = np.vdot(density, dense(H @ H, H)) - result.energies[at] ** 2
        assert found["spread"] == pytest.approx(variance, abs=1e-5)


def test_a_stopped_run_tells_where_it_is_and_goes_on(tmp_path):
    H, path = tg.models.heisenberg(4), tmp_path / "run"
    stopped = thermal(H, [9.0, 0.0], checkpoint=path, callback=lambda _: True)
    assert stopped.reason == "callback" and list(stopped.betas) == [0.0] and 0 < stopped.beta < 9
    density, log_z = gibbs(H, stopped.beta)
    exact = log_z, np.vdot(density, H.to_dense())
    assert (stopped.log_z, stopped.energy) == pytest.approx(exact, abs=1e-4)
    assert assert_thermal(H, [9.0, 0.0], 1e-6, checkpoint=path).history[0] == stopped.history[0]


def test_ctrl_c_gives_the_callers_own_result():
    def interrupt(_):
        raise KeyboardInterrupt

    H = tg.models.heisenberg(3)
    with pytest.raises(KeyboardInterrupt) as caught:
        thermal(H, 9.0, callback=interrupt)
    warm = caught.value.result
    assert warm.reason == "interrupted" and not len(warm.energies) and warm.energy < 0
    with pytest.raises(KeyboardInterrupt) as caught:
        correlation(H, warm, Z, {0: Z}, [9.0], callback=interrupt)
    assert caught.value.result.values.shape == (0, 3)


def test_a_bond_that_is_too_small_is_told_once():
    H = tg.models.heisenberg(4)
    with pytest.warns(ConvergenceWarning, match="thermal.*max_bond") as caught:
        result = thermal(H, 2.0, max_bond=3)
    assert len(caught) == 1 and not result.converged
    exact = np.vdot(gibbs(H, 2.0)[0], H.to_dense())
    assert abs(result.energy - exact) <= 2 * result.error * H.spread()


@pytest.mark.parametrize("beta", [-1.0, np.inf, np.nan, [], [[1.0]], 1j, "hot"])
def test_a_bad_beta(beta):
    with pytest.raises(ValueError, match="beta must be"):
        thermal(tg.models.heisenberg(2), beta)


def test_a_bad_operator():
    with pytest.raises(ValueError, match="Hermitian"):
        thermal(tg.OpSum([(1j, {0: Z})]), 1.0)
    with pytest.raises(ValueError, match="name of an ancilla"):
        thermal(tg.OpSum([(1, {0: Z, ("ancilla", 0): Z})]), 1.0)
    with pytest.raises(TypeError, match="OpSum"):
        thermal(np.eye(2), 1.0)


# Correlations


@settings(max_examples=5)
@given(st.integers(1, 4), st.integers(0, 99), st.sampled_from(["chain", "random"]))
def test_any_state_and_any_operators(count, seed, topology):
    H, A, B = (random_spins(count, seed + own) for own in range(3))
    state = 1e3 * tg.Tree.random({s: H.dims[s] for s in H.sites}, 2, topology, complex, seed)
    times = [-0.1, -0.5] if seed % 2 else TIMES
    assert_correlation(H, state, pure(state), [A, 1j * A @ B + 2], 1e-3j * B, times)


@pytest.mark.parametrize("is_charged", [False, True])
@pytest.mark.parametrize(
    "names", [["c"], ["n"], ["c", "cdag"], ["cdag", "n"]], ids=lambda names: "+".join(names)
)
def test_fermions(names, is_charged):
    H = hopping(nx.path_graph(4))
    state = tg.Tree.random([FERMION] * 4, 4, dtype=complex, sector={"N": 1 + len(names)})
    state = state if is_charged else state.without_charges()
    B = tg.OpSum([(1.0, {2: name}) for name in names], {2: FERMION})
    A = [{site: name} for site in (0, 3) for name in ("cdag", "c", "n")]
    assert abs(assert_correlation(H, state, pure(state), A, B).values).max() > 0.01


@pytest.mark.parametrize("name", ["a star", "electrons", "pairs on a tree", "an odd term"])
def test_at_a_temperature(name):
    H, topology = MODELS[name]
    lower = {"a star": "S-", "electrons": "c_up"}.get(name, "c")
    lower = tg.sites.spin()[lower] if name == "a star" else H.declared[0][lower]
    warm = thermal(H, 0.7, tol=1e-5, topology=topology)
    A = [{site: lower.T} for site in H.sites]
    assert_correlation(H, warm, gibbs(H, 0.7)[0], A, {1: lower}, tol=1e-4)


def test_a_thermal_state_of_another_operator_is_not_taken_to_rest():
    before, H = tg.models.heisenberg(3, field=0.5), tg.models.ising(3)
    assert_correlation(H, thermal(before, 1.0), gibbs(before, 1.0)[0], [{0: X}], {1: X})


@pytest.mark.parametrize("B", [{1: X}, {1: X + 1j * Y}, {0: X + 1j * Y}, {}])
def test_operators_that_break_or_change_a_charge_or_annihilate(B):
    H = tg.models.heisenberg(4)
    neel = tg.Tree.product([[1, 0], [0, 1]] * 2).with_charges([tg.sites.spin()] * 4)
    assert_correlation(H, neel, pure(neel), [{0: X}, {2: Z}], B)


def test_a_long_dense_chain_of_fermions_in_single_precision():
    """It is long enough to find its charge."""
    count, hops = 16, np.eye(16, k=1) + np.eye(16, k=-1)
    terms = [(1.0, {int(i): "cdag", int(j): "c"}) for i, j in np.argwhere(hops)]
    H, filling = tg.OpSum(terms, dict.fromkeys(range(count), FERMION)), np.arange(count) % 2
    state = tg.Tree.product(np.eye(2, dtype=np.float32)[filling])
    result = correlation(H, state, "cdag", {9: "c"}, [0.7], tol=1e-3)
    assert abs(result.values[0] - expm(0.7j * hops)[9]).max() <= result.errors[0] < 5e-3


def test_a_matrix_or_a_name_stands_for_each_site(backend):
    H = hopping(nx.path_graph(3))
    state = tg.Tree.product([[0, 1], [1, 0], [0, 1]]).to(backend)
    each = [correlation(H, state, {site: "cdag"}, {2: "c"}, [0.2]).values for site in range(3)]
    for A in "cdag", FERMION["cdag"]:
        assert correlation(H, state, A, {2: "c"}, [0.2]).values == pytest.approx(np.array(each).T)


def test_the_spectrum_has_each_line_with_its_weight():
    H, omegas, width = tg.models.heisenberg(4), np.linspace(-1, 3, 41), 0.5
    result = correlation(H, dmrg(H).state, Z, {1: Z}, np.linspace(0, 10, 21), tol=1e-3)
    levels, vectors = np.linalg.eigh(H.to_dense())
    images = np.array([vectors.T @ dense({site: Z}, H).real @ vectors[:, 0] for site in range(4)])
    lines = np.exp(-(((omegas[:, None] - levels + levels[0]) / width) ** 2) / 2)
    exact = lines @ (images * images[1]).T / (width * np.sqrt(2 * np.pi))
    assert result.spectrum(omegas, width=width) == pytest.approx(exact, abs=1e-3)
    signs = [-1, 1, -1, 1]
    assert result.spectrum(omegas, signs, width) == pytest.approx(exact @ signs, abs=1e-3)
    assert result.spectrum(omegas)[:, 1].min() > -1e-3
    with pytest.raises(ValueError, match="only up to 6.28"):
        result.spectrum([7.0])


def test_bad_arguments_of_a_correlation():
    H, state = tg.models.heisenberg(2), tg.Tree.product([[1, 0], [0, 1]])
    good = {"H": H, "state": state, "A": Z, "B": {0: Z}, "times": TIMES}
    for change, kind, cause in [
        ({"state": dmrg(H)}, TypeError, "give its state"),
        ({"B": Z}, TypeError, "B must be an OpSum"),
        ({"B": {5: Z}}, ValueError, "B acts on site 5"),
        ({"A": np.eye(3)}, ValueError, "site 0 has shape"),
        ({"A": []}, ValueError, "A must"),
        ({"times": 4.0}, ValueError, "times must be a list"),
        ({"times": [0, np.nan]}, ValueError, "times must be a list"),
        ({"times": [1.0, 0.5, 2.0]}, ValueError, "in that order"),
        ({"H": 1j * H}, ValueError, "Hermitian"),
    ]:
        with pytest.raises(kind, match=cause):
            correlation(**good | change)
    with pytest.raises(ValueError, match="rise from 0"):
        correlation(**good | {"times": [1.0, 2.0]}).spectrum([0.0])
