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
from benchmarks import networks
from benchmarks.harness import Ratio, Table, agree, best, isolated, once, peak_bytes, ratio
from tngraph.support.units import bytes_text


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
    for case in networks.chosen(options, cases):
        network, cells = case.network(), []
        need, expected = (free := network.plan()).peak_bytes, network.contract(free).data
        for share in (4, 16, 64):
            plan = network.plan(memory=need // share, seconds=1)
            agree(network.contract(plan).data, expected)
            peak = peak_bytes(partial(network.contract, plan))
            cells.append(f"{peak / (need // share):.2f} ({plan.peak_bytes / peak:.2f})")
        table.row(case.name, bytes_text(need), *cells)


def _log10_z(library, network):
    if library == "tngraph":
        taken, (value, log_scale) = once(network.contract_scaled)
        return taken, math.log10(value.item()) + log_scale / math.log(10)
    terms = [tensor.indices for tensor in network.values()]
    call = partial(cotengra.array_contract, network.arrays, terms, (), strip_exponent=True)
    taken, (value, exponent) = once(call)
    return taken, math.log10(value) + exponent


def inference(options):
    table = Table(
        "Graphical models: log Z in a new process, planning included, and all marginals",
        *("model", "log10 Z", "tngraph", "cotengra", "ratio"),
        *("planned contraction", "marginals", "in contractions"),
    )
    files = [] if options.quick else sorted((options.data / "data" / "uai2014").glob("*.uai"))
    models = {path.stem: tg.io.read_uai(path, f"{path}.evid") for path in files}
    for name, network in (models or {"Markov field": networks.markov(70, 4, 3).network()}).items():
        if not re.search(options.only, name):
            continue
        ours, value = isolated(_log10_z, "tngraph", network, timeout=60)
        theirs, other = isolated(_log10_z, "cotengra", network, timeout=60) or (None, value)
        agree(np.array(value), np.array(other))
        plan = network.plan(seconds=1)
        one, every = (
            best(partial(f, plan))[0] for f in (network.contract_scaled, network.marginals)
        )
        table.row(
            name, f"{value:.6f}", ours, theirs, ratio(theirs, ours), one, every, Ratio(every / one)
        )
    table.mean()


def workers(options):
    table = Table("Single-threaded worker processes", "network", "one", "two", "ratio")
    case = networks.lattice(8, 6 if options.quick else 7)
    network = case.network()
    plan, times = network.plan(memory="20MB", seconds=1), []
    with mock.patch.dict(os.environ, OMP_NUM_THREADS="1"):
        for count in (1, 2):
            with ProcessPoolExecutor(count, multiprocessing.get_context("spawn")) as pool:
                taken, value = best(partial(network.contract, plan, executor=pool), 3)
            times.append(taken)
    agree(value.data, network.contract(plan).data)
    table.row(f"{case.name}, {plan.slices} slices", *times, ratio(*times))
