"""What small jobs and first calls cost."""

import os
import subprocess
import sys
import tempfile
import timeit
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import cotengra
import networkx as nx
import numpy as np
import opt_einsum

import tngraph as tg
from benchmarks import harness, networks, planning
from benchmarks.harness import Seconds, Table, agree, isolated, once, ratio, seconds_of

SMALL = {
    "DMRG product, bond 4": ("awb,bstd,wxps,xyqt,cyd->apqc", "a4 b4 c4 d4 w5 x5 y5 s2 t2 p2 q2"),
    "three matrices": ("ij,jk,kl->il", "i8 j9 k10 l7"),
    "batched, with a hyperedge": ("na,ns,asb->nb", "n32 a6 s2 b6"),
}


def _each(function):
    return Seconds(
        min(once(lambda: timeit.timeit(function, number=500))[0] for _ in range(9)) / 500
    )


def repeated_calls(options):
    table = Table(
        "Small contractions, per call",
        *(
            "contraction",
            "program",
            "saved expression",
            "ratio",
            "einsum",
            "cotengra.einsum",
            "ratio",
        ),
    )
    harness.warm_kernels()
    backend, random = tg.get_backend(options.backend), np.random.default_rng(0)
    for name, (equation, lengths) in SMALL.items():
        sizes = {word[0]: int(word[1:]) for word in lengths.split()}
        *terms, output = equation.replace("->", ",").split(",")
        shapes = [tuple(sizes[index] for index in term) for term in terms]
        arrays = [backend.from_host(random.random(shape)) for shape in shapes]
        functions = [
            tg.plan(terms, output, sizes).compile(backend=backend),
            opt_einsum.contract_expression(equation, *shapes),
            cotengra.einsum_expression(equation, *shapes),
            partial(tg.einsum, equation),
            partial(cotengra.einsum, equation),
        ]
        for function in functions:
            agree(function(*arrays), functions[1](*arrays))
        program, *saved, ours, theirs = (_each(partial(f, *arrays)) for f in functions)
        table.row(
            name, program, min(saved), ratio(min(saved), program), ours, theirs, ratio(theirs, ours)
        )
    table.mean()


def _cheaply(planner, equation, *arrays):
    return cotengra.einsum(equation, *arrays, optimize=planning.cotengra_planner(planner))


def _first_call(library, case, count=None):
    function = {
        "tngraph": tg.einsum,
        "opt_einsum": opt_einsum.contract,
        "cotengra": cotengra.einsum,
        **{planner: partial(_cheaply, planner) for planner in planning.CHEAP_PLANNERS},
    }
    call = partial(function[library], case.equation, *case.arrays())
    with harness.threads(count) if count else nullcontext():
        return once(call)


def _first_runs(case):
    """A brief call is tried in three processes, since one interruption would double its time.

    Each peer then has three too, and one of them on a single thread.
    """

    def run(library, count=None):
        return isolated(_first_call, library, case, count, timeout=20)

    libraries = "tngraph", "opt_einsum", "cotengra", *planning.cheap_planners(case)
    runs = {library: run(library) for library in libraries}
    ours = runs.pop("tngraph")
    if ours and ours.seconds < 0.02:
        for count in (1, None):
            ours = harness.quickest([ours, run("tngraph")])
            leader = harness.quickest(runs.values())
            for library, found in runs.items():
                if found and found.seconds <= harness.HOPELESS * leader.seconds:
                    runs[library] = harness.quickest([found, run(library, count)])
    return ours, runs


def first_calls(options):
    table = Table(
        "The first call in a process, planning included",
        *("network", "tensors", "tngraph", "opt_einsum", "cotengra", "its cheap planners"),
        "ratio to the fastest",
    )
    harness.kernels_on_disk()
    cases = [networks.on_graph(f"ring {n}", nx.cycle_graph(n), 8) for n in (3, 6, 12, 100, 5000)]
    cases += [networks.lattice(3, 4), networks.lattice(6, 3), networks.regular(50, 2)]
    cases += [networks.norm("MPS norm", tg.builders.mps(500, 32)), *networks.runnable()]
    for case in networks.chosen(options, sorted(cases, key=lambda case: len(case.inputs))):
        ours, runs = _first_runs(case)
        for other in filter(None, runs.values() if ours else ()):
            agree(ours.result, other.result)
        cheap = harness.quickest(map(runs.get, planning.CHEAP_PLANNERS))
        times = map(seconds_of, (ours, runs["opt_einsum"], runs["cotengra"], cheap))
        least = seconds_of(harness.quickest(runs.values()))
        table.row(case.name, len(case.inputs), *times, ratio(least, seconds_of(ours)))
    table.mean()


def new_process(options):
    table = Table(
        "A new process: import and contract, with empty caches", "tngraph", "cotengra", "ratio"
    )
    code = "import numpy, {0}; a = numpy.ones((8, 8)); {0}.einsum('ij,jk,kl,li', a, a, a, a)"

    def run(library):
        with tempfile.TemporaryDirectory() as empty:
            environment = {**os.environ, "NUMBA_CACHE_DIR": empty}
            command = [sys.executable, "-c", code.format(library)]
            root = Path(__file__).parents[1]
            return once(lambda: subprocess.run(command, env=environment, cwd=root, check=True))[0]

    ours, theirs = (min(run(library) for _ in range(7)) for library in ("tngraph", "cotengra"))
    table.row(ours, theirs, ratio(theirs, ours))
