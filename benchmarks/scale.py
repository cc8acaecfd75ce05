"""Memory limits, graphical models and workers."""

import math
import multiprocessing
import os
import re
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from unittest import mock

import cotengra
import numpy as np

import tngraph as tg
from benchmarks import harness, networks, planning
from benchmarks.harness import Ratio, Table, agree, best, once, peak_bytes, ratio, seconds_of
from tngraph.support.units import bytes_text

_MOST_SECONDS = 60


def memory_limits(options):
    table = Table(
        "Under a memory limit: measured peak / limit (and predicted / measured)",
        *("network", "need", "1/4", "1/16", "1/64"),
    )
    cases = [
        networks.lattice(8, 6),
        networks.regular(90, 3),
        networks.markov(56, 5, 3),
        networks.circuit(5, 6, 14),
        networks.norm("PEPS norm 5x5", tg.builders.peps(5, 5, 4)),
    ]
    harness.warm_kernels()
    for case in networks.chosen(options, cases):
        network, cells = case.network(), []
        need, expected = (free := network.plan()).peak_bytes, network.contract(free).data
        for share in (4, 16, 64):
            plan = network.plan(memory=need // share, seconds=1)
            agree(network.contract(plan).data, expected)
            peak = peak_bytes(partial(network.contract, plan))
            cells.append(f"{peak / (need // share):.2f} ({plan.peak_bytes / peak:.2f})")
        table.row(case.name, bytes_text(need), *cells)


def _our_log10_z(arrays, terms):
    network = tg.Network(list(map(tg.Tensor, arrays, terms)), ())
    value, log_scale = network.contract_scaled()
    return np.log10(value.item()) + log_scale / math.log(10)


def _cotengra_log10_z(planner, arrays, terms):
    optimize = planning.cotengra_planner(planner)
    value, exponent = cotengra.array_contract(arrays, terms, (), optimize, strip_exponent=True)
    return np.log10(value) + exponent


def _timed(function, count):
    with harness.threads(count):
        return once(function)


def _in_new_process(function, count, limit):
    run = harness.isolated(_timed, function, count, timeout=limit + 10)  # and time to start
    return run if run and math.isfinite(run.result) else None


def _log10_z_runs(name, network):
    """Our quickest run, and that of each of cotengra's planners. All start from bare arrays."""
    given = network.arrays, [tensor.indices for tensor in network.values()]
    ours = partial(_in_new_process, partial(_our_log10_z, *given), None)
    peers = {}
    for planner in (*planning.cheap_planners(networks.of(name, network)), "auto"):
        peer = partial(_cotengra_log10_z, planner, *given)
        peers[planner] = [partial(_in_new_process, peer, count) for count in harness.THREADS]
    return harness.contest(ours, peers, _MOST_SECONDS)


def inference(options):
    table = Table(
        "Graphical models: log Z in a new process, planning included, and all marginals",
        *("model", "log10 Z", "tngraph", "cotengra, greedy", "32 random-greedy", "its default"),
        *("ratio to the fastest", "planned contraction", "marginals", "in contractions"),
    )
    files = [] if options.quick else sorted((options.data / "data" / "uai2014").glob("*.uai"))
    models = {path.stem: tg.io.read_uai(path, f"{path}.evid") for path in files}
    harness.kernels_on_disk()
    harness.warm_kernels()  # for the planned contractions, which run here
    for name, network in (models or {"Markov field": networks.markov(70, 4, 3).network()}).items():
        if not re.search(options.only, name):
            continue
        ours, runs = _log10_z_runs(name, network)
        finished = [run for run in (ours, *runs.values()) if run]
        for run in finished[1:]:
            agree(np.array(run.result), np.array(finished[0].result))
        value = f"{finished[0].result:.6f}" if finished else None
        theirs = [seconds_of(runs.get(planner)) for planner in (*planning.CHEAP_PLANNERS, "auto")]
        gain = ratio(seconds_of(harness.quickest(runs.values())), seconds_of(ours))
        plan = network.plan(seconds=1)
        one = best(partial(network.contract_scaled, plan), 0.5).seconds
        every = best(partial(network.marginals, plan), 0.5).seconds
        # As text, since its least row would be its best.
        cost = str(Ratio(every / one))
        table.row(name, value, seconds_of(ours), *theirs, gain, one, every, cost)
    table.mean()


def workers(options):
    table = Table("Single-threaded worker processes", "network", "one", "two", "ratio")
    case = networks.lattice(8, 6 if options.quick else 7)
    network = case.network()
    harness.kernels_on_disk()
    plan, times = network.plan(memory="20MB", seconds=1), []
    with mock.patch.dict(os.environ, OMP_NUM_THREADS="1"):
        for count in (1, 2):
            with ProcessPoolExecutor(count, multiprocessing.get_context("spawn")) as pool:
                taken, value = best(partial(network.contract, plan, executor=pool), 3)
            times.append(taken)
    agree(value.data, network.contract(plan).data)
    table.row(f"{case.name}, {plan.slices} slices", *times, ratio(*times))
