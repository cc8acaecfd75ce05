"""Each family at ten times its usual size, in a process of its own under a memory cap."""

import re
from functools import partial

import networkx as nx
import numpy as np

import tngraph as tg
from benchmarks.harness import Table, isolated, kernels_on_disk, once, ratio, warm_kernels
from tngraph import algorithms as a
from tngraph.support.units import bytes_text

_CAP = 3 * 10**9  # bytes of address space
_TWO = {"max_sweeps": 2, "tol": 0, "early_stopping": False}


def _bits(rows, columns):
    flips = np.random.default_rng(0).random((rows, columns), "f") < 0.3
    return np.logical_xor.accumulate(flips, 1)


def _strings(count, length):
    return ["".join(row) for row in np.array(["a", "b"])[_bits(count, length).astype(int)]]


def _ring(tensors):
    return tg.builders.on_graph(nx.cycle_graph(tensors), 4).contract_scaled


def _marginals(length):
    grid = nx.grid_2d_graph(6, length)
    return tg.Network([tg.Tensor([[2.0, 1], [1, 3]], edge) for edge in grid.edges], ()).marginals


def _algebra(sites):
    tree = tg.Tree.random([2] * sites, 16, "balanced")
    return lambda: (tree + 2 * tree).compress(16)[0].sample(100)


def _fit(model, rows, columns):
    bits = _bits(rows, columns + 1)
    return partial(model.fit, bits[:, 1:], bits[:, 0])


def _wave(points):
    return np.cos(points @ np.sqrt(np.arange(1, points.shape[1] + 1)))


def _trees(count):
    rules = {"S": {("S", "A"): 0.5, ("A", "S"): 0.3, "a": 0.2}, "A": {"a": 0.5, "b": 0.5}}
    return a.TreeAutomaton.from_grammar(rules, "S").sample(count, 0)


# For each: what grows, its usual size, and a function from a size to the job.
JOBS = {
    "contraction of a ring": ("tensors", 2000, _ring),
    "marginals of a strip": ("length", 100, _marginals),
    "tree algebra": ("sites", 200, _algebra),
    "DMRG": (
        "sites",
        50,
        lambda n: partial(a.dmrg, tg.models.heisenberg(n), [32] * 5, max_sweeps=5),
    ),
    "BornMachine": ("rows", 10_000, lambda n: _fit(a.BornMachine(**_TWO), n, 40)),
    "AdaptiveTree": ("columns", 50, lambda n: _fit(a.AdaptiveTree(8, **_TWO), 2000, n)),
    "ExactDMRG": ("rows", 20_000, lambda n: _fit(a.ExactDMRG(**_TWO), n, 30)),
    "SketchedDensity": ("columns", 100, lambda n: _fit(a.SketchedDensity(), 50_000, n)),
    "tci": ("sites", 40, lambda n: partial(a.tci, _wave, [3] * n)),
    "minimise": ("evaluations", 50_000, lambda n: partial(a.minimise, _wave, [16] * 40, n)),
    "Classifier by sweeps": (
        "rows",
        5000,
        lambda n: _fit(a.Classifier(10, solver="sweeps", **_TWO), n, 40),
    ),
    "Regressor by descent": (
        "columns",
        100,
        lambda n: _fit(a.Regressor(10, solver="descent", **_TWO), 2000, n),
    ),
    "SpectralLearner": (
        "length",
        30,
        lambda n: partial(a.SpectralLearner(6, max_sweeps=5).fit, _strings(3000, n)),
    ),
    "UniformBornMachine": (
        "strings",
        1000,
        lambda n: partial(a.UniformBornMachine(4, max_sweeps=2).fit, _strings(n, 30)),
    ),
    "TreeLearner": ("trees", 2000, lambda n: partial(a.TreeLearner(8, None, 3).fit, _trees(n))),
}


def _capped(name, factor):
    """Each size is new when it is timed, and the kernels are loaded before."""
    import resource

    resource.setrlimit(resource.RLIMIT_AS, (_CAP, _CAP))
    _, size, job = JOBS[name]
    warm_kernels("float32", "float64")
    job(size + 2)()
    times = [once(job(n))[0] for n in (size, factor * size)]
    return *times, 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def tenfold(options):
    factor = 2 if options.quick else 10
    table = Table(
        f"{factor} times the size, under a cap of {bytes_text(_CAP)}",
        *("job", "what grows", "from", "time", "then", "ratio", "the process's peak"),
    )
    kernels_on_disk("float32", "float64")
    for name, (what, size, _) in list(JOBS.items())[: 3 if options.quick else None]:
        if re.search(options.only, name):
            small, large, peak = isolated(_capped, name, factor, timeout=120) or [None] * 3
            table.row(
                name, what, size, small, large, ratio(large, small), peak and bytes_text(peak)
            )
