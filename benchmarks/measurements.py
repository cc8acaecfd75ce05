"""Many products' expectations in one call, against TeNPy's `correlation_function`."""

import re
import warnings
from functools import partial
from importlib.util import find_spec
from itertools import combinations
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

import tngraph as tg
from benchmarks import harness
from benchmarks.harness import Table, agree, best, once, ratio, side_by_side

_MOST_SECONDS = 60


class Case(NamedTuple):
    spin: float
    bond: int
    symmetric: bool = False  # whether the state has a total Sz, which TeNPy then uses
    sites: int = 40

    def __str__(self):
        return f"spin {self.spin:g}, bond {self.bond}" + ", Sz conserved" * self.symmetric


CASES = [
    Case(spin, bond, symmetric)
    for symmetric in (False, True)
    for spin in (0.5, 1)
    for bond in (8, 32, 128)
]


class Inputs(NamedTuple):
    """One real state, in the canonical form of each tool."""

    case: Case
    tree: tg.Tree
    mps: Any


def _inputs(case):
    size = round(2 * case.spin + 1)
    tree = tg.Tree.random([size] * case.sites, case.bond)
    if not find_spec("tenpy"):
        return Inputs(case, tree, None)
    from tenpy.algorithms.tebd import RandomUnitaryEvolution
    from tenpy.networks.mps import MPS
    from tenpy.networks.site import SpinSite

    site = SpinSite(case.spin, "Sz" if case.symmetric else "None")
    # Without its phase the string is real, which halves TeNPy's time or better.
    site.add_op("string", np.diag((-1.0) ** np.arange(size)))
    sites = [site] * case.sites
    with warnings.catch_warnings(action="ignore"):
        if case.symmetric:
            mps = MPS.from_product_state(sites, ["up", "down"] * (case.sites // 2))
            options = {"N_steps": 12, "distribution_func": "CRE"}
            limits = {"chi_max": case.bond, "svd_min": 1e-14}
            RandomUnitaryEvolution(mps, options | {"trunc_params": limits}).run()
        else:
            cores = [core.transpose(1, 0, 2)[::-1] for core in tree.to_cores()]
            mps = MPS.from_Bflat(sites, cores, form=None)
        mps.canonical_form()
    # TeNPy's first state has the least Sz, and ours the largest.
    tensors = (mps.get_B(at).transpose(["vL", "p", "vR"]) for at in range(case.sites))
    cores = [tensor.to_ndarray()[:, ::-1].copy() for tensor in tensors]
    return Inputs(case, tg.Tree.from_cores(cores).normalised(), mps)


def _strings(sites, spin):
    z = tg.models.spin_matrices(spin)[2]
    string = np.diag(np.exp(1j * np.pi * z.diagonal()))
    pairs = combinations(range(sites), 2)
    return [{i: z, **dict.fromkeys(range(i + 1, j), string), j: z} for i, j in pairs]


def _ours(backend, inputs):
    products = _strings(inputs.case.sites, inputs.case.spin)
    return partial(inputs.tree.to(backend).expectations, products)


def _tenpy(inputs):
    from tenpy.tools import optimization

    optimization.set_level("skip_arg_checks")
    first, second = np.triu_indices(inputs.case.sites, 1)
    phases = np.exp(-1j * np.pi * inputs.case.spin * (second - first - 1))
    options = {"opstr": "string", "str_on_first": False, "hermitian": True}
    table = partial(inputs.mps.correlation_function, "Sz", "Sz", **options)
    return lambda: table()[first, second] * phases


def _first_call(tool, inputs, limit):
    return once(tool(inputs)).seconds


def _first_calls(inputs, backend):
    """Our least time and TeNPy's, in new processes that have met another state."""
    other = _inputs(inputs.case._replace(spin=1.5, bond=6, sites=10))
    ours = [harness.our_try(partial(_first_call, partial(_ours, backend)), other, inputs)]
    theirs = harness.peer_tries(partial(_first_call, _tenpy), other, inputs) if inputs.mps else []
    return [
        min(filter(None, [a_try(_MOST_SECONDS) for a_try in tries]), default=None)
        for tries in (ours * len(harness.THREADS), theirs)
    ]


def _string_table(options):
    table = Table(
        "780 string correlators on a chain of 40: repeated calls, and the first call",
        *("state", "tngraph", "TeNPy", "ratio", "our first call", "TeNPy's", "ratio"),
    )
    for case in CASES[:1] if options.quick else CASES:
        if not re.search(options.only, str(case)) or (case.symmetric and not find_spec("tenpy")):
            continue
        inputs = _inputs(case)
        ours, peers = _ours(options.backend, inputs), [_tenpy(inputs)] if inputs.mps else []
        for peer in peers:
            agree(ours(), peer(), 1e-10)
        taken, theirs = [*side_by_side(ours, peers, 0.5), None][:2]
        first, its_first = _first_calls(inputs, options.backend)
        gains = ratio(theirs, taken), ratio(its_first, first)
        table.row(case, taken, theirs, gains[0], first, its_first, gains[1])
    table.mean()


def _families():
    """By name: the tree's sites, bond and topology, and the products."""
    random, (x, _, z) = np.random.default_rng(0), tg.models.spin_matrices()
    scattered = [
        {int(site): random.standard_normal((2, 2)) for site in random.choice(40, 5, replace=False)}
        for _ in range(500)
    ]
    fours = [dict(zip(sites, (z, x, x, z), strict=True)) for sites in combinations(range(20), 4)]
    from_the_middle = [{500: z, site: z} for site in range(1000) if site != 500]
    pairs = [{i: z, j: z} for i, j in combinations(range(13), 2)]
    return {
        "random products of 5": (40, 32, "chain", scattered),
        "four-point functions": (20, 32, "chain", fours),
        "strings on a balanced tree": (40, 16, "balanced", _strings(40, 0.5)),
        "pairs on a star": (13, 2, nx.star_graph(12), pairs),
        "pairs with the middle site": (1000, 8, "chain", from_the_middle),
        "one site each": (10_000, 8, "chain", [{site: z} for site in range(10_000)]),
    }


def _family_table(options):
    table = Table(
        "Other products: one call, and an expectation for each (from a sample of them)",
        *("products", "count", "sites", "bond", "first call", "repeated", "one by one", "ratio"),
    )
    for name, (sites, bond, topology, products) in _families().items():
        if not re.search(options.only, name) or (options.quick and sites > 20):
            continue
        tree = tg.Tree.random([2] * sites, bond, topology).to(options.backend)
        first, values = once(partial(tree.expectations, products))
        taken = best(partial(tree.expectations, products), 0.5).seconds
        sample = np.linspace(0, len(products) - 1, 3, dtype=int)
        runs = [best(partial(tree.expectation, products[at]), 0.05) for at in sample]
        assert np.allclose([run.result for run in runs], values[sample], atol=1e-12)
        separately = harness.Seconds(len(products) * np.mean([run.seconds for run in runs]))
        gain = ratio(separately, taken)
        table.row(name, len(products), sites, bond, first, taken, separately, gain)


def products(options):
    harness.warm_kernels()
    _string_table(options)
    _family_table(options)
