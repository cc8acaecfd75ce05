"""Each way of calling the engine, on each kind of input, against cotengra with its own plan."""

from functools import partial

import cotengra
import networkx as nx
import numpy as np

import tngraph as tg
from benchmarks import networks
from benchmarks.harness import Table, agree, best, fastest, ratio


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
        "Repeated calls with defaults: how much faster than cotengra.einsum",
        *("network", "inputs", "cotengra", "program", "einsum", "Network.contract"),
    )
    cases = [
        networks.on_graph("small tree, bond 3", nx.balanced_tree(2, 2), 3),
        networks.lattice(6, 7),
        networks.batch(13, 11, 5003),
    ]
    backend = tg.get_backend(options.backend)
    for case in networks.chosen(options, cases):
        for kind, change in KINDS.items():
            arrays = [backend.from_host(change(array)) for array in case.arrays()]
            network = tg.Network(list(map(tg.Tensor, arrays, case.inputs)), case.output)
            calls = (
                partial(network.plan(runs=100).compile(backend=backend), *arrays),
                partial(tg.einsum, case.equation, *arrays),
                lambda network=network: network.contract().data,
            )
            calls[0]()  # a machine's first job in a dtype compiles the kernels
            times, results = zip(*(best(call, 0.4) for call in calls), strict=True)
            for result in results[1:]:
                agree(result, results[0], 1e-3)
            peer = {"cotengra": partial(cotengra.einsum, case.equation, *arrays)}
            theirs, _ = fastest(peer, results[0], 0.3, 1e-3)
            table.row(case.name, kind, theirs, *(ratio(theirs, ours) for ours in times))
    table.mean()
