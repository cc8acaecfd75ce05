"""The tables: each tool's time to an accuracy, building the model included."""

import os
import subprocess
import warnings
from functools import partial

import numpy as np

import tngraph as tg
from benchmarks import harness
from benchmarks.dynamics import cases
from benchmarks.dynamics.peers import RENORMALIZER, Renormalizer
from benchmarks.harness import Clock, Run, Seconds, Table, ratio, seconds_of
from benchmarks.networks import chosen
from tngraph.algorithms import evolve, thermal

_MOST_SECONDS = 120
_COMPILING_SECONDS = 600
_TOLERANCES = [float(f"{digit}e-{power}") for power in range(2, 10) for digit in (10, 3)]


def _operator(model):
    kind = tg.sites.fermion() if model.is_fermionic else tg.sites.spin()
    H = tg.OpSum(sites=dict.fromkeys(range(model.length), kind))
    for i, j, strength in model.couplings:
        if model.is_fermionic:
            H.add(strength / 2, [("cdag", i), ("c", j)]).add(strength / 2, [("cdag", j), ("c", i)])
            continue
        for name, weight in zip(("Sx", "Sy", "Sz"), model.axes, strict=True):
            H.add(strength * weight, {i: name, j: name})
    for site, field in enumerate(model.fields):
        if field:
            H.add(field, {site: "Sz"})
    return H


def _our_quench(backend, tol, case):
    model = case.model
    states = np.eye(2)[::-1] if model.is_fermionic else np.eye(2)  # up, and then down
    topology = model.graph if case.is_on_its_graph else None
    start = tg.Tree.product([states[spin] for spin in model.start], topology).to(backend)
    state = evolve(_operator(model), start, case.time, case.bond, tol).state
    return lambda: state.expectations(states @ np.diag([0.5, -0.5]) @ states).real


def _our_cooling(backend, tol, case):
    energies = thermal(_operator(case.model), case.betas, case.bond, tol, backend=backend).energies
    return lambda: energies


def _timed(tool, case, _limit):
    warnings.simplefilter("ignore")  # what counts is the true error
    clock = Clock()
    answer = tool(case)
    return Run(clock.seconds, np.asarray(answer()))


def _in_its_own_process(peer, case, threads, limit):
    try:
        seconds, answer = peer.timed(case, threads, limit + 10)  # which it needs to start
    except subprocess.TimeoutExpired:
        return None
    return Run(Seconds(seconds), np.asarray(answer))


def _judged(attempt, exact, accuracy, limit):
    """The run with its error, unless that misses the accuracy."""
    run = attempt(limit)
    error = run and abs(run.result - exact).max()
    return Run(run.seconds, error) if run and error <= accuracy else None


def _loosest_tolerance(ours, case, exact):
    for tol in _TOLERANCES:
        answer = _timed(partial(ours, tol), case, None).result
        if abs(answer - exact).max() <= case.accuracy:
            return tol
    return None


def _tries(peer, case):
    if not isinstance(peer, Renormalizer):
        return harness.peer_tries(partial(_timed, peer), cases.warm_up(case), case)
    counts = harness.THREADS if os.environ.get(RENORMALIZER) else ()
    return [partial(_in_its_own_process, peer, case, count) for count in counts]


def _row(ours, case):
    exact = case.exact()
    tol = harness.isolated(_loosest_tolerance, ours, case, exact, timeout=_COMPILING_SECONDS)

    def judged(attempt):
        return partial(_judged, attempt, exact, case.accuracy)

    tool = partial(_timed, partial(ours, tol))
    our_try = harness.our_try(tool, cases.warm_up(case), case, "complex128")
    peers = {name: list(map(judged, _tries(peer, case))) for name, peer in case.peers.items()}
    run, runs = harness.contest(judged(our_try) if tol else lambda _: None, peers, _MOST_SECONDS)
    shown = [own and f"{own.seconds} ({own.result:.1e})" for own in (run, *runs.values())]
    speed = ratio(seconds_of(harness.quickest(runs.values())), seconds_of(run))
    return case.name, case.bond, f"{case.accuracy:g}", tol, *shown, speed


def _race(title, ours, options, *groups):
    table = Table(
        f"{title}: the time to an accuracy, and the error reached",
        *("model", "bond", "accuracy", "our tol", "tngraph", *groups[0][0].peers, "ratio"),
    )
    for group in groups[:1] if options.quick else groups:
        for case in chosen(options, group):
            table.row(*_row(partial(ours, options.backend), case))
        table.mean()


def quench(options):
    _race("Quenches of 50 sites", _our_quench, options, cases.QUENCHES, cases.FURTHER_QUENCHES)


def long_range(options):
    _race("Quenches with couplings of long range", _our_quench, options, cases.LONG_RANGE)


def tree_quench(options):
    _race("A quench on a binary tree", _our_quench, options, cases.TREES)
    if not os.environ.get(RENORMALIZER):
        print(f"\nFor Renormalizer, set {RENORMALIZER} to a Python that has it and print-tree2.")


def thermal_energy(options):
    _race("The thermal energy of 50 sites", _our_cooling, options, cases.COOLINGS)
