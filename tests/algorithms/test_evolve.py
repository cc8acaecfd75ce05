"""Time evolution against dense exponentials and free fermions."""

import itertools
import subprocess
import sys
import textwrap

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.linalg import expm
from scipy.sparse import csr_array
from scipy.sparse.linalg import expm_multiply

import tngraph as tg
from tngraph.algorithms import ConvergenceWarning, Evolution, evolve
from tngraph.algorithms.dynamics.compositions import FOURTH, SECOND, SIXTH

SPIN, FERMION = tg.sites.spin(0.5), tg.sites.fermion()
SZ = SPIN["Sz"]
DRAWS = itertools.count()
FLOOR = 1e-7  # under which a cut by the Gram matrix cannot tell its error from none


def path(n):
    return [(i, i + 1, 1.0) for i in range(n - 1)]


def power_law(n, power=2.0):
    return [(i, j, (j - i) ** -power) for i, j in itertools.combinations(range(n), 2)]


def spins(n, couplings, zz=1.0, x=0.0, z=()):
    H = tg.OpSum(sites=dict.fromkeys(range(n), SPIN))
    for i, j, weight in couplings:
        H.add(weight / 2, {i: "S+", j: "S-"}).add(weight / 2, {i: "S-", j: "S+"})
        H.add(weight * zz, {i: "Sz", j: "Sz"})
    for site in range(n) if x else ():
        H.add(x, {site: "Sx"})
    for site, field in enumerate(z):
        H.add(field, {site: "Sz"})
    return H


def fermions(n, couplings, repulsion=1.0, asymmetry=0.0, pairing=0.0):
    H = tg.OpSum(sites=dict.fromkeys(range(n), FERMION))
    for i, j, weight in couplings:
        H.add(-weight * (1 + asymmetry), [("cdag", i), ("c", j)])
        H.add(-weight * (1 - asymmetry), [("cdag", j), ("c", i)])
        H.add(repulsion * weight, [("n", i), ("n", j)])
        if pairing:
            H.add(pairing, [("cdag", i), ("cdag", j)]).add(pairing, [("c", j), ("c", i)])
    return H


def neel(n, topology=None):
    return tg.Tree.product([np.eye(2)[site % 2] for site in range(n)], topology)


def vector(state):
    return np.asarray(state.to("numpy").to_dense()).ravel()


def exact(H, state, time, imaginary=False):
    """The unit vector, and the logarithm of its norm."""
    factor, start = -1.0 if imaginary else -1j, vector(state).astype(complex)
    if isinstance(H, tg.OpSum):
        exponent = factor * time * H.to_dense(state.dims)
        is_small = len(start) <= 64
        found = expm(exponent) @ start if is_small else expm_multiply(csr_array(exponent), start)
    else:

        def slope(t, y):
            return factor * (H(t).to_dense(state.dims) @ y)

        found = solve_ivp(slope, (0, time), start, "DOP853", rtol=1e-11, atol=1e-12).y[:, -1]
    return found / np.linalg.norm(found), np.log(np.linalg.norm(found))


def check(H, state, time, tol, imaginary=False, **options):
    """Both promises: within `tol`, and an estimate within ten times the truth."""
    result = evolve(H, state, time, tol=tol, imaginary=imaginary, **options)
    expected, log_norm = exact(H, state, time, imaginary)
    error = np.linalg.norm(vector(result.state) - expected)
    assert result.converged and error <= 10 * tol
    assert error <= 10 * max(result.error, 1e-10) and result.error <= 10 * max(error, FLOOR)
    assert abs(result.log_norm - log_norm) <= 10 * max(result.log_norm_error, 1e-10)
    assert result.state.sites == state.sites and result.state.is_charged <= state.is_charged
    return result


FORK = nx.Graph([(0, 4), (4, 2), (4, 6), (6, 1), (6, 3), (3, 5), (0, 7)])
ON_FORK = [(i, j, 1 + i / 10) for i, j in FORK.edges]
FIELDS = np.random.default_rng(5).uniform(-2, 2, 8)
CASES = {
    "chain": (spins(8, path(8)), neel(8), "gates"),
    "fields": (spins(8, path(8), x=0.7, z=FIELDS), tg.Tree.random([2] * 8, 3), "gates"),
    "tree": (spins(8, ON_FORK, x=1.0), neel(8, FORK), "gates"),
    "chain on a tree": (spins(8, path(8)), neel(8, FORK), "tdvp"),
    "sites on leaves": (spins(8, path(8), x=0.5), neel(8, "random"), "tdvp"),
    "long range": (spins(8, power_law(8), zz=0.5), neel(8), "tdvp"),
    "distant pairs": (spins(8, [(0, 7, 1.0), (2, 5, 0.5), (0, 2, 0.3)]), neel(8), "tdvp"),
    "fermions": (fermions(8, path(8), pairing=0.4), neel(8), "gates"),
    "fermions, long range": (fermions(7, power_law(7)), neel(7), "tdvp"),
    "fermions, dense tree": (fermions(8, ON_FORK), neel(8, FORK), "tdvp"),
    "fermions, charged tree": (
        fermions(8, ON_FORK),
        neel(8, FORK).with_charges([FERMION] * 8),
        "gates",
    ),
    "an odd number of fermions": (
        fermions(7, path(7)),
        neel(7).with_charges([FERMION] * 7),
        "gates",
    ),
    "fermions, charged, far": (
        fermions(7, power_law(7)),
        neel(7, "balanced").with_charges([FERMION] * 7),
        "tdvp",
    ),
    "not Hermitian": (fermions(8, path(8), asymmetry=0.6), neel(8), "gates"),
    "not Hermitian, far": (fermions(6, power_law(6), asymmetry=0.6), neel(6), "tdvp"),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(("tol", "imaginary"), [(1e-3, False), (1e-7, False), (1e-5, True)])
def test_against_the_dense_exponential(name, tol, imaginary):
    H, state, method = CASES[name]
    assert check(H, state, 1.5, tol, imaginary).method == method


@settings(max_examples=12)
@given(st.integers(2, 6), st.integers(0, 2**16), st.booleans(), st.booleans(), st.integers(3, 8))
def test_any_terms_on_any_tree(n, seed, is_local, imaginary, digits):
    """Sites of several sizes, and complex terms that are not Hermitian."""
    random, graph = np.random.default_rng(seed), nx.random_labeled_tree(n, seed=seed)
    dims, H = random.integers(2, 4, n).tolist(), tg.OpSum()
    pairs = graph.edges if is_local else [random.choice(n, 2, replace=False) for _ in range(n)]
    for pair in pairs:
        shapes = {int(site): (dims[site], dims[site]) for site in pair}
        weight = np.exp(1j * random.uniform(0, 6)) / 3
        H.add(weight, {site: random.normal(size=shape) for site, shape in shapes.items()})
    state = tg.Tree.product([random.normal(size=size) for size in dims], graph)
    check(H, state, 1.0, 10.0**-digits, imaginary)


@pytest.mark.parametrize("composition", [SECOND, FOURTH, SIXTH])
def test_each_composition_has_its_order(composition):
    random = np.random.default_rng(0)
    parts = [matrix + matrix.T for matrix in random.normal(size=(3, 4, 4)) / 2]

    def error(steps):
        step = np.eye(4)
        for forward, backward, _ in composition.stages:
            for share, part in [
                *((forward, p) for p in parts),
                *((backward, p) for p in parts[::-1]),
            ]:
                step = expm(-1j * share / steps * part) @ step
        return abs(np.linalg.matrix_power(step, steps) - expm(-1j * sum(parts))).max()

    assert error(8) / error(16) == pytest.approx(2**composition.order, rel=0.1)


@pytest.mark.parametrize("n", [1, 2, 3])
@pytest.mark.parametrize("method", ["gates", "tdvp"])
def test_the_smallest_trees(n, method):
    check(spins(n, path(n), x=1.0) + 2.5, neel(n), 2.0, 1e-8, method=method)


@pytest.mark.parametrize("method", ["gates", "tdvp"])
def test_on_every_back_end(method, backend):
    H, start = spins(5, path(5), x=0.5), neel(5).to(backend)
    result = check(H, start, 0.5, 1e-4, method=method, observables={"z": SZ, "H": H})
    assert result.state.backend is start.backend
    assert result.observables["H"][0] == pytest.approx(-1.0, abs=1e-3)


@pytest.mark.parametrize("method", ["gates", "tdvp"])
def test_a_charged_state_on_every_back_end(method, backend):
    start = neel(5).with_charges([FERMION] * 5).to(backend)
    check(fermions(5, path(5)), start, 0.5, 1e-4, method=method)


def test_backwards_in_time_and_no_time():
    H, start = spins(6, path(6), x=1.0), neel(6) * 3
    result = check(H, start, -1.0, 1e-6, times=[0, -0.5, -1], observables={"z": SZ})
    assert result.times.tolist() == [0, -0.5, -1] and result.time == -1
    assert evolve(H, start, 1e-300).converged
    still = evolve(H, start, 0, observables={"H": H})
    assert still.converged and still.log_norm == pytest.approx(np.log(3))
    assert np.allclose(vector(still.state), vector(start) / 3) and len(still.observables["H"]) == 1


@pytest.mark.parametrize("method", ["gates", "tdvp"])
def test_scales_of_the_operator(method):
    H, start = spins(5, path(5), x=0.3), neel(5)
    expected = exact(H, start, 2.0, imaginary=True)
    for scale in (1e-30, 1e30):
        found = evolve(H * scale, start, 2.0 / scale, imaginary=True, method=method)
        assert np.linalg.norm(vector(found.state) - expected[0]) < 1e-5
    shifted = evolve(H - 1e6, start, 2.0, imaginary=True, method=method)
    assert shifted.log_norm == pytest.approx(expected[1] + 2e6, abs=1e-4)
    assert shifted.state.dtype == np.float64
    assert np.allclose(vector(evolve(H * 0 + 1, start, 1.0).state), np.exp(-1j) * vector(start))


def test_single_precision_stays_single():
    result = check(spins(6, path(6)), neel(6).to(dtype=np.float32), 1.0, 1e-4)
    assert result.state.dtype == np.complex64


@pytest.mark.parametrize("method", ["gates", "tdvp"])
def test_long_imaginary_time_finds_the_ground_state(method):
    H = spins(6, path(6), x=0.2)
    energies, states = np.linalg.eigh(H.to_dense())
    result = evolve(H, neel(6), 60.0, tol=1e-4, imaginary=True, method=method)
    assert abs(states[:, 0] @ vector(result.state)) == pytest.approx(1, abs=1e-6)
    weight = abs(states[:, 0] @ vector(neel(6)))
    assert result.log_norm == pytest.approx(np.log(weight) - 60 * energies[0], abs=1e-3)


@pytest.mark.parametrize("method", ["gates", "tdvp"])
def test_a_faint_part_that_grows(method):
    """The start is nearly the highest state, so every early error is magnified."""
    up = tg.Tree.product([[1.0, 0.0]] * 6)
    check(spins(6, path(6), zz=2.0, x=1e-4), up, 7.0, 1e-4, imaginary=True, method=method)


def test_steps_stay_short_beside_a_far_stronger_term():
    """Over many of its periods, a long step and a longer one would err alike."""
    H = spins(4, [(0, 1, 50.0), (1, 2, 0.1), (2, 3, 50.0)])
    check(H, neel(4), 2.0, 1e-3, method="gates")
    assert check(H, neel(4), 2.0, 1e-3).method == "tdvp"


def test_weak_couplings_are_not_cut_away():
    H = spins(6, [(i, j, 1e-5) for i, j, _ in path(6)], z=[1.0] * 6)
    check(H, neel(6), 100.0, 1e-5)


# Operators that depend on time


def field(n, name):
    return tg.OpSum([(1.0, {site: name}) for site in range(n)], dict.fromkeys(range(n), SPIN))


@pytest.mark.slow
@pytest.mark.parametrize(("couplings", "method"), [(path(5), "gates"), (power_law(5), "tdvp")])
@pytest.mark.parametrize("imaginary", [False, True])
def test_a_drive(couplings, method, imaginary):
    H, drive = spins(5, couplings), field(5, "Sx")
    result = check(lambda t: H + np.sin(4 * t) * drive + t, neel(5), 1.0, 1e-5, imaginary)
    assert result.method == method


def test_a_short_pulse_is_not_stepped_over():
    """It turns each spin by its area."""
    drive, width = field(3, "Sx"), 0.03

    def pulse(t):
        return drive * (np.exp(-(((t - 7.3) / width) ** 2)) / width / np.sqrt(np.pi))

    result = evolve(pulse, neel(3), 10.0)
    assert np.linalg.norm(vector(result.state) - exact(drive, neel(3), 1.0)[0]) < 1e-5


@pytest.mark.parametrize("times", [None, [0.7, 2.0]])
def test_a_jump_to_terms_that_reach_far_and_break_the_charges(times):
    before, after = spins(4, path(4)), spins(4, [(0, 3, 1.0)], x=1.0)
    start = neel(4).with_charges([SPIN] * 4)
    result = evolve(lambda t: before if t < 0.7 else after, start, 2.0, times=times)
    expected = expm(-1.3j * after.to_dense()) @ exact(before, start, 0.7)[0]
    assert np.linalg.norm(vector(result.state) - expected) < 2e-6 and result.converged


@pytest.mark.parametrize(
    ("course", "area"),
    [
        (lambda t: float(t > 0.777), 0.223),
        (lambda t: min(t / 0.77, 1), 0.615),
        (np.sqrt, 2 / 3),
        (lambda t: np.sin(128 * np.pi * t) ** 2, 0.5),
    ],
)
def test_drives_that_are_rough_or_fast(course, area):
    """One that commutes with itself gives a turn by its area."""
    drive, tol = field(2, "Sx"), 1e-3 if area == 0.5 else 1e-7
    result = evolve(lambda t: drive * course(t), neel(2), 1.0, tol=tol)
    assert np.linalg.norm(vector(result.state) - exact(drive, neel(2), area)[0]) < tol


def test_times_that_differ_only_by_rounding():
    times, drive = np.union1d(np.arange(1, 11) * 0.1, np.arange(1, 11) / 10), field(2, "Sx")
    heights = np.cos(37 * np.arange(11))
    knots = np.linspace(0, 1, 11)
    result = evolve(lambda t: drive * np.interp(t, knots, heights), neel(2), 1.0, times=times)
    expected = exact(drive, neel(2), np.trapezoid(heights, knots))[0]
    assert len(result.errors) == len(times) > 10
    assert np.linalg.norm(vector(result.state) - expected) < 1e-6


def test_a_matrix_that_turns_in_time():
    def H(t):
        return spins(3, path(3)).add(1.0, {1: np.cos(2 * t) * SPIN["Sx"] + np.sin(2 * t) * SZ})

    check(H, neel(3), 2.0, 1e-6)


def test_a_kick_between_listed_times():
    H, kick, start = spins(4, path(4)), field(4, "Sx") * 1e6, neel(4).with_charges([SPIN] * 4)
    result = evolve(lambda t: kick if 0.3 < t < 0.300001 else H, start, 1, times=[0.3, 0.300001])
    kicked = expm(-1e-6j * kick.to_dense()) @ exact(H, start, 0.3)[0]
    assert np.linalg.norm(vector(result.state) - expm(-0.699999j * H.to_dense()) @ kicked) < 1e-5


# Charges


@pytest.mark.parametrize("couplings", [path(6), power_law(6)])
def test_a_charged_start_keeps_the_charges_that_survive(couplings):
    start = neel(6).with_charges([FERMION] * 6)
    assert check(fermions(6, couplings), start, 0.5, 1e-5).state.sector == {"N": 3}
    paired = check(fermions(6, couplings, pairing=0.3), start, 0.5, 1e-5)
    assert paired.state.sector == {"parity": 1}
    odd = fermions(6, couplings).add(0.5, [("c", 2)]).add(0.5, [("cdag", 2)])
    assert not check(odd, start, 0.5, 1e-5).state.is_charged


def occupations(couplings, n, time):
    hopping = np.zeros((n, n))
    for i, j, weight in couplings:
        hopping[i, j] = hopping[j, i] = weight
    return abs(expm(-1j * time * hopping)) ** 2 @ (np.arange(n) % 2)


def test_the_neel_quench_of_a_long_chain(monkeypatch):
    seen, apply_layers = [], tg.apply_layers

    def watched(state, *arguments):
        seen.append(state.is_charged)
        return apply_layers(state, *arguments)

    monkeypatch.setattr(tg, "apply_layers", watched)
    H, times = spins(40, path(40), zz=0), np.linspace(0, 3, 6)
    measures = {"z": SZ, "H": H, "one": {3: SZ}, "charged": lambda state: state.is_charged}
    result = evolve(H, neel(40), 3.0, tol=1e-5, observables=measures, times=times)
    expected = np.array([0.5 - occupations(path(40), 40, time / 2) for time in times])
    assert abs(result.observables["z"] - expected).max() < 1e-5
    assert np.allclose(result.observables["one"], expected[:, 3], atol=1e-5)
    assert abs(result.observables["H"]).max() < 1e-5 and (result.errors <= 1e-5).all()
    assert all(seen) and not result.state.is_charged and not any(result.observables["charged"])


@pytest.mark.parametrize("topology", ["chain", "balanced"])
def test_fermions_that_hop_far_in_a_found_sector(topology):
    couplings, hop = power_law(14, 3.0), tg.OpSum(sites=dict.fromkeys(range(14), FERMION))
    hop.add(1j, [("cdag", 2), ("c", 7)])
    measures = {"n": FERMION["n"], "hop": hop}
    result = evolve(
        fermions(14, couplings, 0), neel(14, topology), 0.4, tol=1e-3, observables=measures
    )
    assert abs(result.observables["n"][0] - occupations(couplings, 14, 0.4)).max() < 1e-3
    assert result.observables["hop"][0] == pytest.approx(result.state.expectation(hop), abs=1e-4)


def test_a_faint_part_in_another_sector_is_kept_in_imaginary_time():
    H = field(14, "Sz") * 10
    start = tg.Tree.product([[1, 1e-17]] + [[0, 1]] * 13)
    assert np.allclose(evolve(H, start, 7.0, imaginary=True).state.expectations(SZ), -0.5)


# Limits


@pytest.mark.parametrize(
    ("couplings", "imaginary"), [(path(10), False), (power_law(10), False), (path(10), True)]
)
def test_too_small_a_bond_shows_in_the_error(couplings, imaginary):
    H = spins(10, couplings)
    with pytest.warns(ConvergenceWarning, match="raise max_bond"):
        result = evolve(H, neel(10), 3.0, max_bond=6, imaginary=imaginary)
    error = np.linalg.norm(vector(result.state) - exact(H, neel(10), 3.0, imaginary)[0])
    assert result.reason == "max_bond" and result.state.max_bond <= 6
    assert error / 10 < result.error < 10 * error


@pytest.mark.parametrize("method", ["gates", "tdvp"])
def test_a_tolerance_under_rounding_ends(method):
    with pytest.warns(ConvergenceWarning, match="rounding"):
        result = evolve(spins(4, path(4)), neel(4), 0.2, tol=1e-18, method=method)
    assert np.linalg.norm(vector(result.state) - exact(spins(4, path(4)), neel(4), 0.2)[0]) < 1e-12


def test_the_same_call_gives_the_same_state_and_changes_no_input():
    H, start = spins(6, power_law(6)), tg.Tree.random([2] * 6, 2)
    before = vector(start)
    first, second = (vector(evolve(H, start, 1.0, tol=1e-3).state) for _ in range(2))
    assert np.array_equal(first, second) and np.array_equal(vector(start), before)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"H": np.eye(8)}, "must be an OpSum"),
        ({"H": lambda t: t}, "must give an OpSum"),
        ({"H": lambda t: field(3, "Sx") / (t - 0.7777), "tol": 1e-2}, "without bound"),
        ({"H": lambda t: field(3, "Sx") * next(DRAWS)}, "noise"),
        ({"H": spins(4, path(4))}, "site 3, which the state lacks"),
        ({"H": tg.OpSum([(1, {0: np.ones((3, 3))})])}, "has size 3"),
        ({"state": np.ones(8)}, "from_dense"),
        ({"state": neel(3) * 0}, "zero"),
        ({"time": 1j}, "imaginary=True"),
        ({"time": np.inf}, "finite"),
        ({"tol": 0}, "over 0"),
        ({"max_bond": 0}, "max_bond"),
        ({"times": [0.5, 0.2]}, "in that order"),
        ({"times": [2.0]}, "from 0 to 1"),
        ({"times": 5}, "list"),
        ({"method": "euler"}, "method"),
        ({"observables": [SZ]}, "map names"),
        ({"observables": {"z": {9: SZ}}}, "9"),
        ({"H": spins(3, [(0, 2, 1.0)]), "method": "gates"}, r"term on \[0, 2\]"),
    ],
)
def test_bad_input_names_its_cause(change, message):
    arguments = {"H": spins(3, path(3)), "state": neel(3), "time": 1.0} | change
    with pytest.raises((TypeError, ValueError), match=message):
        evolve(**arguments)


# Stopping, and going on


def test_a_stopped_run_gives_the_state_so_far(tmp_path):
    H = spins(6, path(6))
    result = evolve(H, neel(6), 10.0, callback=lambda record: record["time"] > 1)
    assert result.reason == "callback" and not result.converged and 1 < result.time < 10
    assert np.linalg.norm(vector(result.state) - exact(H, neel(6), result.time)[0]) < 1e-5
    result.save(tmp_path / "result")
    assert np.array_equal(vector(Evolution.load(tmp_path / "result").state), vector(result.state))

    def interrupt(_record):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        evolve(H, neel(6), 10.0, callback=interrupt)
    assert caught.value.result.reason == "interrupted" and caught.value.result.time > 0


@pytest.mark.parametrize("H", [spins(6, path(6)), spins(6, power_law(6))])
def test_a_checkpoint_goes_on_where_it_was(H, tmp_path):
    options = {"observables": {"z": SZ}, "times": [0, 1, 2, 3], "checkpoint": tmp_path / "run"}
    first = evolve(H, neel(6), 3.0, tol=1e-4, **options, callback=lambda r: r["time"] >= 1)
    later = []
    result = check(H, neel(6), 3.0, 1e-4, **options, callback=later.append)
    assert later[0]["time"] > first.time and result.history[0] == first.history[0]
    assert result.observables["z"].shape == (4, 6)
    assert np.array_equal(result.observables["z"][1], first.observables["z"][1])
    with pytest.raises(ValueError, match="differ in H"):
        evolve(H + 1, neel(6), 3.0, tol=1e-4, **options)


def test_a_killed_run_goes_on(tmp_path):
    program = """
        import os, signal, sys, time
        import tngraph as tg
        from tngraph.algorithms import evolve

        def die_once_saved(record):
            if tg.load(sys.argv[1])["progress"]:
                os.kill(os.getpid(), signal.SIGKILL)
            time.sleep(0.3)

        start = tg.Tree.product([[1.0, 0.0], [0.0, 1.0]] * 2)
        H = tg.models.heisenberg(4)
        evolve(H, start, 100.0, tol=1e-3, checkpoint=sys.argv[1], callback=die_once_saved)
    """
    file = tmp_path / "run"
    assert subprocess.run([sys.executable, "-c", textwrap.dedent(program), file]).returncode == -9
    later = []
    result = check(
        tg.models.heisenberg(4), neel(4), 100.0, 1e-3, checkpoint=file, callback=later.append
    )
    assert len(later) < len(result.history)
