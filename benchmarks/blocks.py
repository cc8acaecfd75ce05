"""One contraction and one SVD of tensors with charges, against TeNPy and symmray.

The contraction joins two neighbours of an MPS. The SVD is of a tensor of two sites, which the peers
get with its legs fused already. Each call has bond spaces that its process has not seen, as in a
sweep. TeNPy's tensors have no fermionic signs to keep.
"""

import gc
import itertools
import re
import statistics
from collections import Counter
from functools import partial
from typing import NamedTuple

import numpy as np

import tngraph as tg
from benchmarks import harness
from benchmarks.harness import THREADS, Seconds, Table, once, ratio

_OPERATIONS = "contraction", "SVD", "truncated SVD"
_LEAST_WEIGHT = 1e-3  # of a bond's states, beside the greatest
_MOST_SECONDS = 300


class Case(NamedTuple):
    name: str
    species: int
    """Of conserved particles: one for spins, and two for electrons."""
    bond: int
    width: float
    """The deviation of each species' number over a bond's states."""
    calls: int


_CASES = (
    Case("Sz", 1, 32, 1.0, 60),
    Case("Sz", 1, 1024, 1.5, 5),
    Case("N and Sz, fermions", 2, 32, 0.8, 60),
    Case("N and Sz, fermions", 2, 1024, 1.2, 5),
)


class Blocks(NamedTuple):
    """A tensor for any tool. Its last leg has the sum of the others' particles."""

    legs: list  # each maps the numbers of particles, ascending, to a size
    arrays: dict


def _bond(random, case, sites):
    """Of a half-filled chain, so many sites further on."""
    numbers = np.rint(random.normal(sites / 2, case.width, (case.bond, case.species)))
    return dict(sorted(Counter(map(tuple, numbers.astype(int).tolist())).items()))


def _weights(bond, sector):
    """Every sector ends at the same weight, as after a truncation."""
    return _LEAST_WEIGHT ** (1 - np.arange(bond[sector], 0, -1) / max(bond.values()))


def _blocks(random, case, left, sites, right):
    """Random entries, which fall off along both bonds as a ground state's do."""
    site = dict.fromkeys(itertools.product([0, 1], repeat=case.species), 1)
    legs, arrays = [left, *[site] * sites, right], {}
    for sectors in itertools.product(*legs[:-1]):
        if (total := tuple(map(sum, zip(*sectors, strict=True)))) in right:
            weights = np.outer(_weights(left, sectors[0]), _weights(right, total))
            array = random.standard_normal(weights.shape) * weights
            arrays[*sectors, total] = array.reshape(len(array), *[1] * sites, -1)
    return Blocks(legs, arrays)


def _problem(case, operation, number):
    random = np.random.default_rng([_OPERATIONS.index(operation), number])
    left, middle, right = (_bond(random, case, sites) for sites in range(3))
    if operation == "contraction":
        return _blocks(random, case, left, 1, middle), _blocks(random, case, middle, 1, right)
    return (_blocks(random, case, left, 2, right),)


def _dense(blocks):
    array = np.zeros([sum(leg.values()) for leg in blocks.legs])
    stops = [dict(zip(leg, np.cumsum(list(leg.values())), strict=True)) for leg in blocks.legs]
    for sectors, block in blocks.arrays.items():
        ends = [own[sector] for own, sector in zip(stops, sectors, strict=True)]
        array[*[slice(end - n, end) for end, n in zip(ends, block.shape, strict=True)]] = block
    return array


def _numbers(leg):
    """Of each state."""
    return np.repeat(list(leg), list(leg.values()), axis=0)


class Ours:
    def tensor(self, blocks, names):
        *kets, last = map(self._space, blocks.legs)
        return tg.ChargedTensor(_dense(blocks), dict(zip(names, [*kets, last.dual], strict=True)))

    def _space(self, leg):
        up, *down = _numbers(leg).T
        if not down:
            return tg.Space({"Sz": up - 0.5 if leg == {(0,): 1, (1,): 1} else up})
        return tg.Space({"N": up + down[0], "Sz": (up - down[0]) / 2}, odd=(up + down[0]) % 2)

    def matrix(self, tensor):
        return tensor

    def contract(self, first, second):
        return tg.contract(first, second)

    def split(self, matrix, max_bond):
        return tg.factor(matrix, ("l", "s"), tg.Truncation(max_bond))

    def norm(self, tensor):
        return tensor.norm()

    def checked(self, matrix, split):
        return (matrix - tg.contract(split.left, split.right)).norm(), split.left.norm() ** 2


class Tenpy:
    def __init__(self, by_eigh=False):
        from tenpy.linalg import np_conserved, truncation
        from tenpy.tools import optimization

        optimization.set_level("skip_arg_checks")
        self.npc, self.truncation, self.by_eigh = np_conserved, truncation, by_eigh

    def tensor(self, blocks, names):
        npc = self.npc
        info = npc.ChargeInfo([1] * len(next(iter(blocks.legs[0]))))
        *kets, last = (
            npc.LegCharge.from_qflat(info, _numbers(leg)).bunch()[1] for leg in blocks.legs
        )
        tensor = npc.Array.from_ndarray(_dense(blocks), [*kets, last.conj()], labels=list(names))
        return tensor.sort_legcharge()[1]

    def matrix(self, tensor):
        return tensor.combine_legs([[0, 1], [2, 3]], qconj=[1, -1])

    def contract(self, first, second):
        return self.npc.tensordot(first, second, 1)

    def split(self, matrix, max_bond):
        npc = self.npc
        if max_bond is not None and self.by_eigh:
            values, left = npc.eigh(npc.tensordot(matrix, matrix.conj(), [1, 1]))
            left.iproject(values >= np.sort(values)[-min(max_bond, len(values))], 1)
            return left, npc.tensordot(left.conj(), matrix, [0, 0])
        left, values, right = npc.svd(matrix)
        if max_bond is not None:  # as svd_theta does, without its options and normalisation
            kept = values >= np.sort(values)[-min(max_bond, len(values))]
            left.iproject(kept, 1)
            right.iproject(kept, 0)
            values = values[kept]
        return left, right.iscale_axis(values, 0)

    def norm(self, tensor):
        return self.npc.norm(tensor)

    def checked(self, matrix, split):
        product = self.contract(*split).iset_leg_labels(matrix.get_leg_labels())
        return self.norm(matrix - product), self.norm(split[0]) ** 2


class Symmray:
    def __init__(self, is_packed, mode, by_eigh):
        import symmray

        self.sr, self.is_packed, self.mode, self.by_eigh = symmray, is_packed, mode, by_eigh

    def tensor(self, blocks, _names):
        legs, arrays, kind, neutral = *blocks, self.sr.U1U1FermionicArray, (0, 0)
        if len(next(iter(legs[0]))) == 1:
            legs = [{n: size for (n,), size in leg.items()} for leg in legs]
            arrays = {sum(sectors, ()): array for sectors, array in arrays.items()}
            kind, neutral = self.sr.U1Array, 0
        last = len(legs) - 1
        indices = [self.sr.BlockIndex(leg, at == last) for at, leg in enumerate(legs)]
        tensor = kind(indices, neutral, arrays)
        return tensor.to_packed() if self.is_packed else tensor

    def matrix(self, tensor):
        return tensor.fuse((0, 1), (2, 3))

    def contract(self, first, second):
        return first.tensordot(second, 1, mode=self.mode)

    def split(self, matrix, max_bond):
        if max_bond is not None and self.by_eigh:
            # In version 0.5.0, svd_via_eig_truncated loses the largest values.
            square = matrix @ matrix.dagger_compose_right()
            left = square.eigh_truncated(max_bond=max_bond, absorb=None, positive=True)[0]
            return left, left.dagger_project_left() @ matrix
        left, _, right = matrix.svd_truncated(max_bond=max_bond, absorb="right")
        return left, right

    def norm(self, tensor):
        return tensor.norm()

    def checked(self, matrix, split):
        pair = matrix, split[0] @ split[1]
        whole, kept = (own.phase_sync().blocks if own.fermionic else own.blocks for own in pair)
        lost = [np.linalg.norm(block - kept.get(sector, 0)) for sector, block in whole.items()]
        return np.linalg.norm(lost), split[0].norm() ** 2


_PEERS = {
    "TeNPy": {"svd": Tenpy, "eigh": partial(Tenpy, by_eigh=True)},
    "symmray": {
        "blockwise, svd": partial(Symmray, False, "blockwise", False),
        "fused, eigh": partial(Symmray, False, "fused", True),
        "packed, blockwise, svd": partial(Symmray, True, "blockwise", False),
        "packed, fused, eigh": partial(Symmray, True, "fused", True),
    },
}


def _timed(tool, case, operation):
    """The median time, and for each call the norm of the result or the split's loss and rank."""
    calls, inputs = [], []
    for number in range(case.calls + (warming := 1 + case.calls // 6)):
        problem = _problem(case, operation, number)
        if operation == "contraction":
            calls.append(partial(tool.contract, *map(tool.tensor, problem, ["lsm", "mtr"])))
        else:
            inputs.append(tool.matrix(tool.tensor(*problem, "lstr")))
            calls.append(partial(tool.split, inputs[-1], None if operation == "SVD" else case.bond))
    gc.collect()
    times, results = zip(*map(once, calls), strict=True)
    found = map(tool.checked, inputs, results) if inputs else ([tool.norm(r)] for r in results)
    return Seconds(statistics.median(times[warming:])), np.array(list(found), float)


def _run(make_tool, case, operations, threads):
    tool = make_tool()
    with harness.threads(threads):  # only now are the tool's libraries loaded
        return {operation: _timed(tool, case, operation) for operation in operations}


def _least(tries, operation, expected):
    """Of the named tries that are as accurate as the reference."""
    # The squared norm of an isometry is its rank. A whole SVD's may differ by values of zero.
    columns = slice(1 if operation == "SVD" else None)
    times = [
        (run[operation][0], name)
        for name, run in tries
        if run and np.allclose(run[operation][1][:, columns], expected[:, columns], 1e-5, 1e-10)
    ]
    return min(times, default=(None, None))


def operations(options):
    table = Table(
        "One call on tensors with charges, of sizes that the process has not seen",
        *("charges", "bond", "operation", "tngraph", *_PEERS, "the faster one's way", "ratio"),
    )
    for case in _CASES[:: 2 if options.quick else 1]:
        chosen = [
            o for o in _OPERATIONS if re.search(options.only, f"{case.name}, {case.bond}, {o}")
        ]
        if not chosen:
            continue

        def run(tool, threads, case=case, chosen=chosen):
            job = _run, tool, case, chosen, threads
            return harness.isolated(*job, timeout=_MOST_SECONDS, forked=True)

        ours, theirs = [], {peer: [] for peer in _PEERS}
        for count in THREADS:  # in turns, since a shared machine's speed drifts
            ours.append(("", run(Ours, None)))
            for peer, ways in _PEERS.items():
                theirs[peer] += [(f"{peer}: {way}", run(tool, count)) for way, tool in ways.items()]
        for operation in chosen:
            expected = theirs["TeNPy"][0][1][operation][1]  # by LAPACK's SVD
            mine, _ = _least(ours, operation, expected)
            peers = [_least(tries, operation, expected) for tries in theirs.values()]
            best, way = min(peer for peer in peers if peer[0] is not None)
            times = [seconds for seconds, _ in peers]
            table.row(case.name, case.bond, operation, mine, *times, way, ratio(best, mine))
    table.mean(named_by=3)
