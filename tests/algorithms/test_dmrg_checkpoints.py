"""DMRG goes on from its checkpoint, from any sweep, and keeps its promises."""

import signal
import sys

import networkx as nx
import numpy as np
import pytest

import tngraph as tg
from tests.processes import python
from tngraph.algorithms import ConvergenceWarning, dmrg, excited_states

RING = tg.models.heisenberg(nx.cycle_graph(8))


def levels(H):
    return np.linalg.eigvalsh(H.to_dense())


def sweep_by_sweep(call):
    """Its last result, when each run is stopped after one sweep; and the phases of those."""
    phases = []
    while True:
        before = len(phases)
        result = call(callback=lambda record: phases.append(record["phase"]) or True)
        if len(phases) == before:
            return result, phases


@pytest.mark.skipif(sys.platform == "win32", reason="there is no SIGKILL")
def test_a_killed_run_goes_on(tmp_path):
    killed = python(f"""
        import os, signal, time, networkx as nx, tngraph as tg
        from tngraph.algorithms import dmrg

        def kill(record):
            if record["phase"] == "survey":
                os.kill(os.getpid(), signal.SIGKILL)
            hours[0] += 1

        hours = [0]  # a clock on which sweeps are slow, and writes take no time
        time.perf_counter = lambda: 3600.0 * hours[0]
        H = tg.models.heisenberg(nx.cycle_graph(8))
        dmrg(H, 16, checkpoint={str(tmp_path / "run")!r}, callback=kill)
    """)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    records = []
    result = dmrg(RING, 16, checkpoint=tmp_path / "run", callback=records.append)
    assert [record["phase"] for record in records] == ["survey"]
    assert result.history[0]["phase"] == "grow" and records[0]["sweep"] == len(result.history)
    assert result.converged and abs(result.energy - levels(RING)[0]) <= result.error < 1e-8
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


@pytest.mark.parametrize(
    ("H", "options"),
    [
        (RING, {"max_bond": 4, "topology": nx.star_graph(7)}),
        (RING, {"max_bond": [2, 8, 5], "regroup": True}),
        (RING, {"max_bond": 6, "sector": {"Sz": 0}}),
        (tg.models.hubbard(3, mu=1.5), {}),  # two parities
    ],
)
def test_it_goes_on_from_every_sweep(H, options, tmp_path):
    path, whole = tmp_path / "run", dmrg(H, **options)
    result, phases = sweep_by_sweep(lambda **more: dmrg(H, checkpoint=path, **options, **more))
    assert result.converged and "survey" in phases
    assert -1e-12 < result.energy - levels(H)[0] <= result.error
    assert abs(result.energy - whole.energy) <= 0.1 * whole.error + 1e-12
    assert result.energy == pytest.approx(result.state.expectation(H))


def test_excited_states_go_on_from_every_sweep(backend, tmp_path):
    H = tg.models.heisenberg(5, field=0.1)
    options = {"checkpoint": tmp_path / "run", "backend": backend}
    found, _ = sweep_by_sweep(lambda **more: excited_states(H, 3, **options, **more))
    assert [level.energy for level in found] == pytest.approx(levels(H)[:3], abs=1e-8)
    assert all(level.converged and level.error < 1e-7 for level in found)
    assert all(level.state.backend is backend for level in found)


def test_a_finished_run_gives_the_same_bits_without_a_sweep(tmp_path):
    first = dmrg(RING, 8, checkpoint=tmp_path / "run")
    again = dmrg(RING, 8, checkpoint=tmp_path / "run", callback=pytest.fail)
    assert tg.io.fingerprint(again) == tg.io.fingerprint(first)
    assert tg.io.fingerprint(first.state) == tg.io.fingerprint(dmrg(RING, 8).state)


def test_more_sweeps_take_up_searches_that_ran_out(tmp_path):
    for _ in range(2):
        with pytest.warns(ConvergenceWarning):
            short = excited_states(RING, 2, 16, max_sweeps=1, checkpoint=tmp_path / "run")
    found = excited_states(RING, 2, 16, checkpoint=tmp_path / "run")
    assert found[0].history[0] == short[0].history[0]
    assert [level.energy for level in found] == pytest.approx(levels(RING)[:2], abs=1e-8)


def test_another_call_is_refused(tmp_path):
    path = tmp_path / "run"
    dmrg(RING, 4, checkpoint=path, callback=lambda _: True)
    for name, value in {"H": 2 * RING, "max_bond": 5, "seed": 1, "topology": "balanced"}.items():
        with pytest.raises(ValueError, match=f"differ in {name}"):
            dmrg(**{"H": RING, "max_bond": 4, name: value}, checkpoint=path)
    with pytest.raises(ValueError, match="one of dmrg"):
        excited_states(RING, 2, 4, checkpoint=path)
