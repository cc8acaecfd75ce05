"""Two-site gates on a chain, against quimb."""

import re
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

import tngraph as tg
from benchmarks import harness
from benchmarks.harness import Table, once, ratio, seconds_of

_SITES, _GATES, _MOST_SECONDS = 40, 100, 120
_BONDS = 4, 32, 128
_FARTHEST = 6  # of two sites that are not neighbours


class Circuit(NamedTuple):
    cores: list
    gates: list  # each a matrix, and its two sites
    bond: int


def _circuit(pattern, bond, dtype, sites=_SITES, count=_GATES):
    """Random unitaries on a random state of the full bond, so that every gate truncates."""
    random = np.random.default_rng(bond)
    if pattern == "layers":
        starts = [at for layer in range(count) for at in range(layer % 2, sites - 1, 2)]
        pairs = [(at, at + 1) for at in starts[:count]]
    else:
        gaps = random.integers(1, _FARTHEST + 1 if pattern == "distant" else 2, count)
        starts = random.integers(0, sites - gaps)
        pairs = list(zip(starts.tolist(), (starts + gaps).tolist(), strict=True))
    matrices = (tg.Tensor.random({"out": 4, "in": 4}, dtype, random).data for _ in pairs)
    gates = [(np.linalg.qr(matrix)[0], pair) for matrix, pair in zip(matrices, pairs, strict=True)]
    return Circuit(tg.Tree.random([2] * sites, bond, None, dtype).to_cores(), gates, bond)


def _ours(backend, circuit, _limit):
    def run(state):
        for matrix, sites in circuit.gates:
            state, _ = state.apply_gate(matrix, sites, circuit.bond)
        return state

    seconds, state = once(partial(run, tg.Tree.from_cores(circuit.cores).to(backend)))
    return harness.Run(seconds, state.norm())


def _quimb(route, method, circuit, _limit):
    """In place, and with its centre tracked, so that its cuts are as good as ours."""
    import quimb.tensor as qtn

    cores, info = circuit.cores, {}
    state = qtn.MatrixProductState([cores[0][0], *cores[1:-1], cores[-1][..., 0]], shape="lpr")
    options = {"max_bond": circuit.bond, "cutoff": 0.0}

    def run():
        for matrix, sites in circuit.gates:
            if route == "swaps":
                state.gate_with_auto_swap_(matrix, sites, info=info, method=method, **options)
            else:
                state.gate_nonlocal_(matrix, sites, info=info, method=method, **options)

    return harness.Run(once(run).seconds, abs(state.norm()))


def _as_accurate(its_try, kept, limit):
    """The gates are unitary, so what the cuts have discarded is missing from the norm."""
    run = its_try(limit)
    return run if run and np.log(run.result) >= 1.02 * np.log(kept) else None


def circuits(options):
    table = Table(
        f"{_GATES} two-site gates on a chain of {_SITES}, in a new process",
        *("gates", "bond", "dtype", "tngraph", "quimb", "its method", "ratio"),
    )
    bonds = _BONDS[:2] if options.quick else _BONDS
    for pattern, bond, dtype in product(
        ["layers", "scattered", "distant"], bonds, ["float64", "complex128"]
    ):
        if not re.search(options.only, f"{pattern}, {bond}, {dtype}"):
            continue
        circuit, other = _circuit(pattern, bond, dtype), _circuit(pattern, 3, dtype, 9, 20)
        ours = harness.our_try(partial(_ours, options.backend), other, circuit, dtype)
        kept = ours(_MOST_SECONDS).result
        ways = [("swaps", "svd"), ("swaps", "svd:eig")]
        ways += [("operator", "direct"), ("operator", "dm")] * (pattern == "distant")
        peers = {
            ", ".join(way): [
                partial(_as_accurate, its_try, kept)
                for its_try in harness.peer_tries(partial(_quimb, *way), other, circuit)
            ]
            for way in ways
        }
        mine, theirs = harness.contest(ours, peers, _MOST_SECONDS)
        best = harness.quickest(theirs.values())
        name = best and next(name for name, run in theirs.items() if run is best)
        taken = seconds_of(mine), seconds_of(best)
        table.row(pattern, bond, dtype, *taken, name, ratio(*taken[::-1]))
    table.mean(named_by=3)
