"""The features that no other suite times: each beside a peer, or else beside its floor."""

import json
import re
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import cotengra
import networkx as nx
import numpy as np

import tngraph as tg
from benchmarks import networks, planning
from benchmarks.harness import Seconds, Table, best, kernels_on_disk, once, ratio, side_by_side
from tngraph import algorithms

_PEER_PROGRAM = """
import json, sys, cotengra, numpy
c = json.load(open(sys.argv[2]))
shapes = c["inputs"], c["output"], dict(enumerate(c["sizes"]))
if sys.argv[1] == "plan":
    print(cotengra.array_contract_tree(*shapes))
else:
    arrays = [numpy.random.rand(*map(shapes[2].get, term)) for term in shapes[0]]
    planner = sys.argv[3]
    if planner == "random-greedy":
        planner = cotengra.RandomGreedyOptimizer(max_repeats=32, seed=0)
    print(cotengra.array_contract(arrays, *shapes[:2], planner, strip_exponent=True))
"""


@cache
def _rates():
    """Multiplications and bytes a second: of a large matrix product, and of a copy."""
    square, source, target = np.ones((1024, 1024)), np.ones(2**23), np.ones(2**23)
    product, copy = partial(np.matmul, square, square), partial(np.copyto, target, source)
    return 1024**3 / best(product, 0.3)[0], source.nbytes / best(copy, 0.3)[0]


def _floor(multiplications, *arrays):
    """The time of the arithmetic, or of passing once over the arrays."""
    moved = sum(array.nbytes for array in arrays)
    return Seconds(max(multiplications / _rates()[0], moved / _rates()[1]))


def _networks(large, folder):
    import quimb.tensor as qtn
    import torch

    case = networks.lattice(7, 5) if large else networks.lattice(3, 3)
    network = case.network()
    tensors = [torch.tensor(array, requires_grad=True) for array in network.arrays]

    def differentiated(path):
        saved = cotengra.einsum_expression(
            case.equation, *(t.shape for t in tensors), optimize=path
        )
        return lambda: torch.autograd.grad(saved(*tensors), tensors)

    paths = planning.cotengra_paths(case, 0.5)
    peers = {f"cotengra with autograd, {name}": differentiated(p) for name, p in paths.items()}
    yield "gradients", case.name, network.gradients, peers
    yield "max_product", case.name, network.max_product, _floor(network.plan("flops").flops)

    case = networks.circuit(5, 6, 14) if large else networks.circuit(2, 3, 4)
    theirs = qtn.TensorNetwork(map(qtn.Tensor, case.arrays(), case.symbols[0]))
    yield "simplify", case.name, case.network().simplify, {"quimb": theirs.full_simplify}

    state = tg.builders.mps(200, 100) if large else tg.builders.mps(10, 4)
    name, ours, other = f"MPS of {len(state)}", folder / "state.tng", folder / "state.npz"
    yield "save", name, partial(tg.save, state, ours), {
        "numpy.savez": partial(np.savez, other, *state.arrays)
    }  # fmt: skip
    yield "load", name, partial(tg.load, ours), {"numpy.load": lambda: dict(np.load(other))}


def _commands(large, folder):
    case = networks.regular(150, 2) if large else networks.on_graph("ring", nx.cycle_graph(7), 5)
    content = {"inputs": case.inputs, "output": case.output, "sizes": list(case.sizes.values())}
    (file := folder / "network.json").write_text(json.dumps(content))
    run = partial(subprocess.run, check=True, capture_output=True, cwd=Path(__file__).parents[1])
    # A cheap plan is quick to find and worse, so it competes only where it is also run.
    planners = {"plan": ["auto"], "contract": ["auto", *planning.cheap_planners(case)]}
    for command, names in planners.items():
        ours = partial(run, [sys.executable, "-m", "tngraph", command, file])
        script = [sys.executable, "-c", _PEER_PROGRAM, command, file]
        peers = {f"a cotengra script, {name}": partial(run, [*script, name]) for name in names}
        yield f"tngraph {command}", case.name, ours, peers


def _models(large, _):
    random, (rows, columns) = np.random.default_rng(0), (50_001, 61) if large else (201, 9)
    bits = np.logical_xor.accumulate(random.random((rows, columns)) < 0.3, 1).astype(np.int8)
    name, some = f"{rows:,} x {columns}", bits[: rows // 10]
    gaps = np.where(random.random(some.shape) < 0.2, np.nan, some)
    for model in (
        algorithms.BornMachine(13, max_sweeps=2, early_stopping=False).fit(some),
        algorithms.SketchedDensity().fit(bits),
    ):
        kind, work = type(model).__name__, rows * model.tree_.parameters
        yield f"{kind}.score_samples", name, partial(model.score_samples, bits), _floor(work, bits)
        yield f"{kind}.sample", name, partial(model.sample, rows), _floor(work, bits)
        passes = 0.1 * work * 6 * model.tree_.max_bond ** (model.power - 1)
        yield f"{kind}.impute", f"a tenth of {name}", partial(model.impute, gaps), _floor(passes)

    X = random.normal(size=(columns, rows)).astype(np.float32).T
    model = algorithms.Classifier(13, max_sweeps=1).fit(X[:500], X[:500, :3].argmax(1))
    work = rows * model.tree_.parameters
    yield "Classifier.predict", name, partial(model.predict, X), _floor(work, X)

    source = algorithms.UniformMPS.from_hmm(
        np.eye(21)[0], *(random.dirichlet([0.3] * n, 21) for n in (21, 7)), 0.05, "abcdefg"
    )
    strings, name = source.sample(rows, 0), f"{rows:,} strings"
    work = sum(map(len, strings)) * source.rank**2
    yield "UniformMPS.evaluate", name, partial(source.evaluate, strings), _floor(work)
    yield "UniformMPS.sample", name, partial(source.sample, rows), _floor(work)

    side = 3000 if large else 90
    matrix = 1 / (1 + abs(np.subtract.outer(np.arange(side), np.arange(side))))
    train, batch = algorithms.TTMatrix.from_dense(matrix, 1e-6), random.random((side, 33))
    yield "TTMatrix @", f"{side} x {side}", lambda: train @ batch, {"dense": lambda: matrix @ batch}


def features(options):
    table = Table(
        "Other features",
        "feature",
        "input",
        "first call",
        "tngraph",
        "against",
        "its time",
        "ratio",
    )
    kernels_on_disk("float32", "float64")
    for family in (_networks, _commands, _models):
        for large in (False,) if options.quick else (False, True):
            with tempfile.TemporaryDirectory() as folder:
                for feature, given, ours, other in family(large, Path(folder)):
                    if not re.search(options.only, feature):
                        continue
                    first, against = once(ours)[0], "the floor"
                    if isinstance(other, dict):
                        for peer in other.values():
                            peer()  # its first call, as we have had ours
                        taken, *times = side_by_side(ours, list(other.values()), 0.2)
                        other, against = min(zip(times, other, strict=True))
                    else:
                        taken = best(ours, 0.4)[0]
                    table.row(feature, given, first, taken, against, other, ratio(other, taken))
