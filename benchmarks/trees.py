"""Every operation on a tree, against quimb and teneva."""

import re
from functools import partial
from typing import NamedTuple

import numpy as np

import tngraph as tg
from benchmarks.harness import Table, agree, ratio, side_by_side

_POINTS, _SAMPLES, _DENSE_ENTRIES = 2000, 200, 4096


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


class _ScalarChoice:
    """teneva's sampler needs a number where today's NumPy gives an array of one."""

    def __init__(self):
        self.random = np.random.default_rng(0)
        self.shuffle = self.random.shuffle

    def choice(self, count, size, **options):
        return self.random.choice(count, None if size == 1 else size, **options)


def _ours(case, a, b, operator, points, dense):
    terms, z = tg.models.heisenberg(case.sites, (case.size - 1) / 2), _spin(case)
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
        "from dense": partial(tg.Tree.from_dense, dense.to_dense(), case.topology, case.bond // 2),
        "to dense": dense.to_dense,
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


def _quimb(case, a, b, dense):
    import quimb.tensor as qtn

    cut = {"max_bond": case.bond // 2, "cutoff": 0.0}
    if case.topology != "chain":
        p, q, small = map(_as_quimb, (a, b, dense))
        return {
            "canonical form": partial(p.canonize_around, "I0"),
            "compress to half": partial(p.compress_all_tree, **cut),
            "norm": p.norm,
            "inner product": lambda: p.H @ q,
            "to dense": partial(small.to_dense, [f"k{site}" for site in dense.sites]),
        }
    p, q, small = (
        qtn.MatrixProductState([c[0][0], *c[1:-1], c[-1][..., 0]], shape="lpr")
        for c in map(tg.Tree.to_cores, (a, b, dense))
    )
    operator = qtn.MPO_ham_heis(case.sites, S=(case.size - 1) / 2).astype(case.dtype)
    spins = {(site,): _spin(case).astype(case.dtype) for site in range(case.sites)}

    def compress():
        p.copy().compress(**cut)

    def entropies():
        copy, info = p.copy(), {}
        return [copy.entropy(at, info=info) for at in range(1, case.sites)]

    agree(np.array(a.inner(b)), np.array(p.H @ q), 1e-2)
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
        "from dense": partial(p.from_dense, dense.to_dense().ravel(), case.size, **cut),
        "to dense": small.to_dense,
        "sample": lambda: list(p.sample(_SAMPLES, seed=0)),
    }


def _teneva(case, a, b, points, dense):
    import teneva

    if case.topology != "chain" or "complex" in case.dtype:
        return {}
    p, q, small = map(tg.Tree.to_cores, (a, b, dense))
    theirs = tg.Tree.from_cores(teneva.truncate(p, 0.0, case.bond // 2))
    assert a.compress(case.bond // 2)[1] <= 1.05 * (a - theirs).norm() / a.norm()
    agree(a.evaluate(points), teneva.get_many(p, points), 1e-4)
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
        "from dense": partial(teneva.svd, dense.to_dense(), 0.0, case.bond // 2),
        "to dense": partial(teneva.full, small),
        "evaluate": partial(teneva.get_many, p, points),
        "sample": lambda: teneva.sample_square(p, _SAMPLES, unique=False, seed=_ScalarChoice()),
    }


def operations(options):
    table = Table("Trees", "operation", "tree", "tngraph", "quimb", "teneva", "ratio")
    for case in CASES[:1] if options.quick else CASES:
        a, b = case.tree(0), case.tree(1)
        few = round(np.log(_DENSE_ENTRIES * case.bond) / np.log(case.size))
        dense = case._replace(sites=few).tree(2)
        points = np.random.default_rng(0).integers(0, case.size, (_POINTS, case.sites))
        peers = _quimb(case, a, b, dense), _teneva(case, a, b, points, dense)
        a, b, dense = (tree.to(options.backend) for tree in (a, b, dense))
        operator = a.operator(tg.models.heisenberg(case.sites, (case.size - 1) / 2))
        for name, ours in _ours(case, a, b, operator, points, dense).items():
            if re.search(options.only, f"{name}, {case}") and any(name in p for p in peers):
                able = [peer[name] for peer in peers if name in peer]
                taken, *times = side_by_side(ours, able, 0.15)
                theirs = [times.pop(0) if name in peer else None for peer in peers]
                table.row(name, case, taken, *theirs, ratio(min(filter(None, theirs)), taken))
    table.mean()
