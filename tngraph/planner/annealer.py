"""Sets a problem up for the compiled annealer, and converts its trees."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from tngraph.planner.problem import Pairs, Problem
from tngraph.support.compiled import Compiled

ANNEAL = Compiled("planner", "tngraph.planner.rotations", "anneal")
_LEAST_GROUP = 8  # fewer indices of one size are cheaper to multiply out than to count
_FROZEN = 100.0
_QUANTILES = -np.log((np.arange(1024) + 0.5) / 1024)  # of the exponential distribution


class Landscape:
    """A problem as bit sets, with the price of an element and the cap on an intermediate."""

    def __init__(self, problem: Problem, price: float, cap: float = math.inf) -> None:
        self.price, self.cap = price, float(cap)
        terms = [*problem.leaves(), problem.output]
        by_size = defaultdict(list)
        for index in sorted(frozenset().union(*terms)):
            by_size[float(problem.sizes[index])].append(index)
        groups = {size: group for size, group in by_size.items() if len(group) >= _LEAST_GROUP}
        ends = np.cumsum([0, *(-(-len(group) // 64) for group in groups.values())])
        loose = [i for size, group in by_size.items() if size not in groups for i in group]
        words = int(ends[-1]) + -(-len(loose) // 64)

        bit_of = np.zeros(len(problem.sizes), np.int64)
        self.sizes = np.ones(64 * words)
        for start, group in zip(ends, [*groups.values(), loose], strict=True):
            bit_of[group] = 64 * start + np.arange(len(group))
            self.sizes[bit_of[group]] = [problem.sizes[index] for index in group]
        self.ends = ends[1:].astype(np.uint64)
        counts = np.arange(1 + max(map(len, groups.values()), default=0))
        with np.errstate(over="ignore"):
            self.powers = np.array(list(groups))[:, None] ** counts

        self.leaves = len(problem.inputs)
        self.legs = np.zeros((2 * self.leaves - 1, words), np.uint64)
        rows = np.repeat([*range(self.leaves), -1], list(map(len, terms)))
        bits = bit_of[[index for term in terms for index in term]]
        np.bitwise_or.at(self.legs, (rows, bits // 64), np.uint64(1) << (bits % 64).astype("u8"))
        self.sweep_seconds = self.leaves * (
            2e-8 + 6e-10 * words + 6e-9 * len(groups) + 3e-8 * bool(loose)
        )

    def cost(self, pairs: Pairs) -> float:
        walker = Walker(self, pairs, [0])
        walker.walk(1.0, 0)
        return walker.least


class Walker:
    """One tree that moves through a landscape, and the best that it has been."""

    def __init__(self, landscape: Landscape, pairs: Pairs, seed: Sequence[int]) -> None:
        self.landscape = landscape
        self.random = np.random.default_rng(seed)
        self.children = np.zeros((len(landscape.legs), 2), np.uint32)
        self.children[landscape.leaves :] = pairs
        self.best = self.children.copy()
        self.least = math.inf

    def walk(self, beta: float, sweeps: int) -> None:
        """Anneal at inverse temperature `beta`, on the log2 of a move's cost ratio."""
        land, nodes = self.landscape, len(self.children)
        self.least = ANNEAL.load()(
            self.children,
            self.best,
            self.least,
            land.legs.copy(),
            land.ends,
            land.powers,
            land.sizes,
            land.price,
            land.cap,
            np.exp2(_QUANTILES / beta),
            sweeps,
            self.random.integers(1, 2**63, dtype=np.uint64),
            np.empty(nodes, np.uint32),
            np.empty(nodes),
            np.empty(nodes),
        )

    def cool(self, first: float, last: float, seconds: float, timed: bool) -> None:
        """Raise beta from `first` to `last`, in `seconds` by the clock or else of counted work."""
        stages = int(min(max(seconds / 5e-4, 4), max(24, seconds / 0.1)))
        pace, start = self.landscape.sweep_seconds, time.perf_counter()
        for stage, beta in enumerate([*np.geomspace(first, last, stages - 1), _FROZEN], 1):
            now = time.perf_counter()
            share = start + seconds * stage / stages - now if timed else seconds / stages
            sweeps = max(1, int(share / pace))
            self.walk(beta, sweeps)
            if timed:
                pace = (time.perf_counter() - now) / sweeps

    def pairs(self) -> Pairs:
        """The best tree as an order."""
        return _as_pairs(self.best, self.landscape.leaves)


def _as_pairs(children: np.ndarray, leaves: int) -> Pairs:
    below = children.tolist()
    downwards = [len(below) - 1]
    for node in downwards:
        downwards += [child for child in below[node] if child >= leaves]
    renamed = list(range(len(below)))
    for number, node in enumerate(reversed(downwards), leaves):
        renamed[node] = number
    return [(renamed[below[node][0]], renamed[below[node][1]]) for node in reversed(downwards)]
