"""Each way of calling the engine, on each kind of input, against cotengra with its best plan."""

from functools import partial

import cotengra
import networkx as nx
import numpy as np

import tngraph as tg
from benchmarks import networks
from benchmarks.harness import Table, agree, best, fastest, ratio, warm_kernels
from benchmarks.planning import cotengra_paths
from benchmarks.running import peers

_SECONDS = 0.4


def _strided(array):
    return np.repeat(array.T, 2, -1)[..., ::2].T


KINDS = {
    "float32": lambda array: array.astype(np.float32),
    "complex64": lambda array: (array * (0.8 + 0.6j)).astype(np.complex64),
    "complex128": lambda array: array * (0.8 + 0.6j),
    "strided float64": _strided,
}


def interfaces(options):
    table = Table(
        "Repeated calls: a program against saved expressions, and the rest against cotengra.einsum",
        *("network", "inputs", "saved expression", "program"),
        *("cotengra.einsum", "einsum", "Network.contract"),
    )
    cases = [
        networks.on_graph("small tree, bond 3", nx.balanced_tree(2, 2), 3),
        networks.lattice(6, 7),
        networks.batch(13, 11, 5003),
    ]
    backend = tg.get_backend(options.backend)
    warm_kernels("float32", "float64", "complex64", "complex128")
    for case in networks.chosen(options, cases):
        paths = cotengra_paths(case, 0.5)
        for kind, change in KINDS.items():
            arrays = [backend.from_host(change(array)) for array in case.arrays()]
            network = tg.Network(list(map(tg.Tensor, arrays, case.inputs)), case.output)
            calls = (
                partial(network.plan(runs=100).compile(backend=backend), *arrays),
                partial(tg.einsum, case.equation, *arrays),
                lambda network=network: network.contract().data,
            )
            times, results = zip(*(best(call, _SECONDS) for call in calls), strict=True)
            for result in results[1:]:
                agree(result, results[0], 1e-3)
            expressions, einsums = {}, {}
            for planner, path in paths.items():
                saved = peers(case, path, arrays)
                expressions |= {(planner, name): function for name, function in saved.items()}
                einsums[planner] = partial(cotengra.einsum, case.equation, *arrays, optimize=path)
            expression = fastest(expressions, results[0], _SECONDS, 1e-3)[0]
            einsum = fastest(einsums, results[0], _SECONDS, 1e-3)[0]
            gains = [ratio(einsum, ours) for ours in times[1:]]
            table.row(case.name, kind, expression, ratio(expression, times[0]), einsum, *gains)
    table.mean(named_by=2)
