"""Every operation on a tree, against quimb and teneva."""

import re
from functools import partial
from typing import NamedTuple

import numpy as np

import tngraph as tg
from benchmarks import harness
from benchmarks.harness import Table, agree, once, ratio, side_by_side

_POINTS, _SAMPLES, _DENSE_ENTRIES = 2000, 200, 4096
_MOST_SECONDS = 60


class Case(NamedTuple):
    topology: str
    sites: int
    size: int
    bond: int
    dtype: str

    def __str__(self):
        return f"{self.topology} of {self.sites}, bond {self.bond}, {self.dtype}"

    def tree(self, seed):
        """In no canonical form, so that no tool can skip that step."""
        random = np.random.default_rng(seed)
        tree = tg.Tree.random([self.size] * self.sites, self.bond, self.topology, self.dtype, seed)
        arrays = (t.data * random.uniform(0.5, 1.5, t.shape) for t in tree.tensors)
        tensors = map(tg.Tensor, arrays, tree.topology.nodes)
        tree = tg.Tree(tensors, tree.sites).to(dtype=self.dtype)
        if self.topology == "chain":
            return tg.Tree.from_cores(tree.to_cores())
        return tree


CASES = [
    Case("chain", 50, 2, 8, "float64"),
    Case("chain", 50, 2, 128, "float64"),
    Case("chain", 37, 3, 27, "complex128"),
    Case("chain", 41, 2, 61, "float32"),
    Case("balanced", 45, 3, 23, "complex64"),
]


class Inputs(NamedTuple):
    """Made before any tool is timed, since making them runs tngraph on their shapes."""

    case: Case
    a: tg.Tree
    b: tg.Tree
    small: tg.Tree
    dense: np.ndarray  # of `small`
    points: np.ndarray
    cores: list | None  # of the three trees, if they are chains


def _inputs(case):
    few = round(np.log(_DENSE_ENTRIES * case.bond) / np.log(case.size))
    trees = case.tree(0), case.tree(1), case._replace(sites=few).tree(2)
    points = np.random.default_rng(0).integers(0, case.size, (_POINTS, case.sites))
    cores = [tree.to_cores() for tree in trees] if case.topology == "chain" else None
    return Inputs(case, *trees, trees[2].to_dense(), points, cores)


class _ScalarChoice:
    """teneva's sampler needs a number where today's NumPy gives an array of one."""

    def __init__(self):
        self.random = np.random.default_rng(0)
        self.shuffle = self.random.shuffle

    def choice(self, count, size, **options):
        return self.random.choice(count, None if size == 1 else size, **options)


def _ours(backend, inputs):
    case, points = inputs.case, inputs.points
    a, b, small = (tree.to(backend) for tree in (inputs.a, inputs.b, inputs.small))
    dense = small.backend.from_host(inputs.dense)
    terms, z = tg.models.heisenberg(case.sites, (case.size - 1) / 2), _spin(case)
    operator = a.operator(terms)  # off the clock, as quimb's is
    return {
        "canonical form": a.canonical,
        "compress to half": partial(a.compress, case.bond // 2),
        "norm": a.norm,
        "inner product": partial(a.inner, b),
        "add": lambda: a + b,
        "multiply": lambda: a * b,
        "sum of entries": a.sum,
        "apply an operator": partial(a.apply, operator),
        "energy": partial(a.expectation, terms),
        "each site's Sz": partial(a.expectations, z),
        "entropies": a.entropies,
        "from dense": partial(tg.Tree.from_dense, dense, case.topology, case.bond // 2),
        "to dense": small.to_dense,
        "evaluate": partial(a.evaluate, points),
        "sample": partial(a.sample, _SAMPLES, seed=0),
    }


def _spin(case):
    return tg.models.spin_matrices((case.size - 1) / 2)[2]


def _as_quimb(tree):
    import quimb.tensor as qtn

    names = {site: f"k{site}" for site in tree.sites} | {b: qtn.rand_uuid() for b in tree.below}
    return qtn.TensorNetwork(
        qtn.Tensor(tensor.data, list(map(names.get, tensor.indices)), f"I{node}")
        for node, tensor in enumerate(tree.tensors)
    )


def _quimb(inputs):
    import quimb.tensor as qtn

    case = inputs.case
    cut = {"max_bond": case.bond // 2, "cutoff": 0.0}
    if case.topology != "chain":
        p, q, small = map(_as_quimb, (inputs.a, inputs.b, inputs.small))
        return {
            "canonical form": partial(p.canonize_around, "I0"),
            "compress to half": partial(p.compress_all_tree, **cut),
            "norm": p.norm,
            "inner product": lambda: p.H @ q,
            "to dense": partial(small.to_dense, [f"k{site}" for site in inputs.small.sites]),
        }
    p, q, small = (
        qtn.MatrixProductState([c[0][0], *c[1:-1], c[-1][..., 0]], shape="lpr")
        for c in inputs.cores
    )
    operator = qtn.MPO_ham_heis(case.sites, S=(case.size - 1) / 2).astype(case.dtype)
    spins = {(site,): _spin(case).astype(case.dtype) for site in range(case.sites)}

    def compress():
        p.copy().compress(**cut)

    def entropies():
        copy, info = p.copy(), {}
        return [copy.entropy(at, info=info) for at in range(1, case.sites)]

    return {
        "canonical form": partial(p.canonicalize, 0, cur_orthog=None),
        "compress to half": compress,
        "norm": p.norm,
        "inner product": lambda: p.H @ q,
        "add": lambda: p + q,
        "apply an operator": partial(operator.apply, p),
        "energy": partial(qtn.expec_TN_1D, p.H, operator, p),
        "each site's Sz": partial(p.compute_local_expectation, spins, return_all=True),
        "entropies": entropies,
        "from dense": partial(p.from_dense, inputs.dense.ravel(), case.size, **cut),
        "to dense": small.to_dense,
        "sample": lambda: list(p.sample(_SAMPLES, seed=0)),
    }


def _teneva(inputs):
    import teneva

    case, points = inputs.case, inputs.points
    if case.topology != "chain" or "complex" in case.dtype:
        return {}
    p, q, small = inputs.cores
    squared = {  # it forms the product's cores, of bond**4 entries
        "norm": partial(teneva.norm, p),
        "inner product": partial(teneva.mul_scalar, p, q),
        "multiply": partial(teneva.mul, p, q),
    }
    return (squared if case.bond <= 32 else {}) | {
        "canonical form": partial(teneva.orthogonalize, p),
        "compress to half": partial(teneva.truncate, p, 0.0, case.bond // 2),
        "add": partial(teneva.add, p, q),
        "sum of entries": partial(teneva.sum, p),
        "from dense": partial(teneva.svd, inputs.dense, 0.0, case.bond // 2),
        "to dense": partial(teneva.full, small),
        "evaluate": partial(teneva.get_many, p, points),
        "sample": lambda: teneva.sample_square(p, _SAMPLES, unique=False, seed=_ScalarChoice()),
    }


def _check(inputs, quimb, teneva):
    a = inputs.a
    agree(np.array(a.inner(inputs.b)), np.array(quimb["inner product"]()), 1e-2)
    if teneva:
        theirs = tg.Tree.from_cores(teneva["compress to half"]())
        assert a.compress(inputs.case.bond // 2)[1] <= 1.05 * (a - theirs).norm() / a.norm()
        agree(a.evaluate(inputs.points), teneva["evaluate"](), 1e-4)


def _each_once(tool, names, inputs, limit):
    return {name: once(call).seconds for name, call in tool(inputs).items() if name in names}


def _first_calls(inputs, names, backend):
    """By operation, our least time and the peers', in new processes that have met another tree."""
    case = inputs.case
    other = _inputs(case._replace(sites=9, size=5, bond=6))
    our_try = harness.our_try(
        partial(_each_once, partial(_ours, backend), names), other, inputs, case.dtype
    )
    ours = [our_try(_MOST_SECONDS) for _ in harness.THREADS]
    theirs = []
    for peer in (_quimb, _teneva):
        tries = harness.peer_tries(partial(_each_once, peer, names), other, inputs)
        theirs += [its_try(_MOST_SECONDS) for its_try in tries]

    def least(side, name):
        return min((times[name] for times in side if times and name in times), default=None)

    return {name: (least(ours, name), least(theirs, name)) for name in names}


def operations(options):
    table = Table(
        "Trees: repeated calls, and the first call on a new tree",
        *("operation", "tree", "tngraph", "quimb", "teneva", "ratio"),
        *("our first call", "the faster peer's", "ratio"),
    )
    for case in CASES[:1] if options.quick else CASES:
        harness.warm_kernels(case.dtype)
        inputs = _inputs(case)
        ours, peers = _ours(options.backend, inputs), (_quimb(inputs), _teneva(inputs))
        _check(inputs, *peers)
        shared = [name for name in ours if any(name in peer for peer in peers)]
        names = [name for name in shared if re.search(options.only, f"{name}, {case}")]
        firsts = _first_calls(inputs, names, options.backend) if names else {}
        for name, (first, its_first) in firsts.items():
            able = [peer[name] for peer in peers if name in peer]
            taken, *times = side_by_side(ours[name], able, 0.15)
            gain = ratio(min(times), taken)
            theirs = [times.pop(0) if name in peer else None for peer in peers]
            table.row(name, case, taken, *theirs, gain, first, its_first, ratio(its_first, first))
    table.mean(named_by=2)
