"""Quick orders in plain Python, in near-linear time: by pairs, by elimination or by growth."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from tngraph.planner.problem import Merger, Problem, volume

_MOST_PARTNERS = 6  # looked at on one hyperedge, so that a hub does not cost quadratic time
_WIDEST = 100  # indices on one tensor


class Frontier(Merger):
    """A contraction in progress, which knows the remaining nodes on each index."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.sizes = problem.sizes
        self.elements = [volume(legs, self.sizes) for legs in self.legs]
        self.alive = dict.fromkeys(range(len(self.legs)))
        self.nodes_on: list[dict[int, None]] = [{} for _ in self.sizes]
        for node, legs in enumerate(self.legs):
            for index in legs:
                self.nodes_on[index][node] = None

    def merge(self, a: int, b: int) -> int:
        node = super().merge(a, b)
        for gone in (a, b):
            del self.alive[gone]
            for index in self.legs[gone]:
                del self.nodes_on[index][gone]
        for index in self.legs[node]:
            self.nodes_on[index][node] = None
        self.alive[node] = None
        self.elements.append(volume(self.legs[node], self.sizes))
        return node

    def neighbours(self, node: int) -> Iterator[int]:
        found: dict[int, None] = {}
        for index in self.legs[node]:
            nodes = self.nodes_on[index]
            found.update(
                nodes
                if len(nodes) <= _MOST_PARTNERS
                else dict.fromkeys(islice(reversed(nodes), _MOST_PARTNERS))
            )
        found.pop(node, None)
        return iter(found)

    def growth(self, node: int, other: int) -> float:
        """By what factor merging `other` into `node` would grow it."""
        legs, factor = self.legs[node], 1.0
        for index in self.legs[other]:
            if index not in legs:
                factor *= self.sizes[index]
            elif self.held[index] == 2:
                factor /= self.sizes[index]
        return factor

    def merge_all(self, nodes: Iterable[int]) -> None:
        """Merge the nodes into one, the two smallest first."""
        heap = sorted((self.elements[node], node) for node in nodes)
        while len(heap) > 1:
            node = self.merge(heapq.heappop(heap)[1], heapq.heappop(heap)[1])
            heapq.heappush(heap, (self.elements[node], node))


def in_turn(problem: Problem) -> Merger:
    """The inputs as they are listed, in a balanced tree."""
    state = Merger(problem)
    for node in range(0, 2 * len(problem.inputs) - 2, 2):
        state.merge(node, node + 1)
    return state


def by_pairs(problem: Problem) -> Merger:
    """Always merge the two neighbours that free the most memory."""
    state = Frontier(problem)
    elements, alive = state.elements, state.alive

    def offer(a: int, b: int) -> tuple[int, int, int]:
        return volume(state.result(a, b), state.sizes) - elements[a] - elements[b], a, b

    heap = [offer(a, b) for a in alive for b in state.neighbours(a) if a < b]
    heapq.heapify(heap)
    while heap:
        _, a, b = heapq.heappop(heap)
        if a in alive and b in alive:
            node = state.merge(a, b)
            for other in state.neighbours(node):
                heapq.heappush(heap, offer(other, node))
    state.merge_all(alive)
    return state


def by_elimination(problem: Problem) -> Merger | None:
    """Sum out one index at a time, always that whose neighbours span the least.

    This suits hyperedges, which mislead `by_pairs`. Returns None where it goes hopelessly wrong.
    """
    state = Frontier(problem)
    around: list[set[int]] = [set() for _ in problem.sizes]
    for legs in state.legs:
        for index in legs:
            around[index] |= legs
    bits = [(size**16).bit_length() - 1 for size in problem.sizes]  # logarithms that add exactly
    spans = [sum(map(bits.__getitem__, near)) for near in around]
    waiting = set(range(len(spans))).difference(problem.output)
    heap = sorted((spans[index], index) for index in waiting)
    while heap:
        span, index = heapq.heappop(heap)
        if index not in waiting or span != spans[index]:
            continue
        if len(around[index]) > _WIDEST:
            return None
        waiting.remove(index)
        state.merge_all(state.nodes_on[index])
        near = around[index] - {index}
        for other in near:
            around[other].remove(index)
            spans[other] += sum(map(bits.__getitem__, near - around[other])) - bits[index]
            around[other] |= near
            heapq.heappush(heap, (spans[other], other))
    state.merge_all(state.alive)
    return state


def by_growth(problem: Problem, from_largest: bool) -> Merger | None:
    """Grow one tensor, always by the neighbour that leaves it smallest.

    From a small tensor, ties go to the longest known, so it spreads evenly. From the largest they
    go to the newest, so it sweeps a lattice row by row, and follows a batch through a model.
    Returns None where it goes hopelessly wrong.
    """
    state = Frontier(problem)
    output, elements, alive = frozenset(problem.output), state.elements, state.alive
    starts = sorted(alive, key=lambda n: -elements[n] if from_largest else len(state.legs[n]))
    for node in starts:
        rim: dict[int, None] = {}
        added = node
        while node in alive:
            for index in sorted(state.legs[added] - output):
                rim.update(dict.fromkeys(islice(state.nodes_on[index], _MOST_PARTNERS)))
            rim.pop(node, None)
            if len(state.legs[node]) > _WIDEST:
                return None
            if not rim:
                break
            added = min(
                islice(reversed(rim) if from_largest else rim, _WIDEST),
                key=partial(state.growth, node),
            )
            del rim[added]
            node = state.merge(node, added)
    state.merge_all(alive)
    return state


def absorb_small(problem: Problem, most_elements: int) -> Frontier:
    """Merge small neighbours wherever the result is no larger than the larger of the two."""
    state = Frontier(problem)
    elements = state.elements
    waiting = sorted((elements[node], node) for node in state.alive)
    while waiting:
        size, node = heapq.heappop(waiting)
        if node not in state.alive or size > most_elements:
            continue
        offers = [
            (
                volume(state.result(node, other), state.sizes) - max(size, elements[other]),
                elements[other],
                other,
            )
            for other in state.neighbours(node)
        ]
        growth, _, other = min((o for o in offers if o[1] <= most_elements), default=(1, 0, 0))
        if growth <= 0:
            node = state.merge(node, other)
            heapq.heappush(waiting, (elements[node], node))
    return state


OTHERS: tuple[Callable[[Problem], Any], ...] = (
    by_elimination,
    partial(by_growth, from_largest=False),
    partial(by_growth, from_largest=True),
)
"""What to try after `by_pairs`."""
