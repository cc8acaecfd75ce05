"""What small jobs and first calls cost."""

import os
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import cotengra
import networkx as nx
import numpy as np
import opt_einsum

import tngraph as tg
from benchmarks import networks
from benchmarks.harness import Seconds, Table, agree, isolated, once, ratio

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


def _first_call(library, case):
    function = {
        "tngraph": tg.einsum,
        "opt_einsum": opt_einsum.contract,
        "cotengra": cotengra.einsum,
    }
    return once(partial(function[library], case.equation, *case.arrays()))


def _least(library, case):
    """A brief call is tried in three processes, since one interruption would double its time."""
    runs = [isolated(_first_call, library, case, timeout=20)]
    if runs[0] and runs[0][0] < 0.02:
        runs += [isolated(_first_call, library, case, timeout=20) for _ in range(2)]
    return runs[0] and min(runs, key=lambda run: run[0])


def first_calls(options):
    table = Table(
        "The first call in a process, with defaults and planning",
        *("network", "tensors", "tngraph", "opt_einsum", "cotengra", "ratio to the faster"),
    )
    cases = [networks.on_graph(f"ring {n}", nx.cycle_graph(n), 8) for n in (3, 6, 12, 100, 5000)]
    cases += [networks.lattice(3, 4), networks.lattice(6, 3), networks.regular(50, 2)]
    cases += [networks.norm("MPS norm", tg.builders.mps(500, 32)), *networks.runnable()]
    for case in networks.chosen(options, sorted(cases, key=lambda case: len(case.inputs))):
        found = [_least(library, case) for library in ("tngraph", "opt_einsum", "cotengra")]
        for other in filter(None, found[1:]):
            agree(found[0][1], other[1])
        ours, *theirs = (result and result[0] for result in found)
        faster = min(filter(None, theirs), default=None)
        table.row(case.name, len(case.inputs), ours, *theirs, ratio(faster, ours))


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
