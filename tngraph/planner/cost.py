"""The cost model: a fixed picture of a small machine, so that plans do not depend on the host."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from tngraph.planner.problem import Legs, Pairs, Problem, node_legs, volume
from tngraph.support.units import as_float

Objective = Literal["time", "flops", "size"]
Widths = Mapping[int, int]
"""The sliced indices, each with the length of the blocks that it is cut into."""

MULTIPLY_SECONDS = 1.2e-11
MOVE_SECONDS = 2.5e-10  # to read or to write one element
STEP_SECONDS = 1e-6
SLICE_SECONDS = 3e-5

# What a search charges for an element of an intermediate, in multiplications.
ELEMENT_PRICE = {"time": 2 * MOVE_SECONDS / MULTIPLY_SECONDS, "flops": 0.0, "size": 2.0**24}


class Cost(NamedTuple):
    """The totals of an order, over all its slices."""

    flops: int
    largest: int
    seconds: float

    def rank(self, objective: Objective) -> tuple[float, float]:
        """Lower is better."""
        if objective == "size":
            return self.largest, self.flops
        return (self.flops, self.seconds) if objective == "flops" else (self.seconds, self.flops)


class Order(NamedTuple):
    """What a search finds."""

    pairs: Pairs
    widths: Widths
    cost: Cost


def step_seconds(multiplications: int, moved: int) -> float:
    return STEP_SECONDS + (
        MULTIPLY_SECONDS * as_float(multiplications) + MOVE_SECONDS * as_float(moved)
    )


def narrowed(sizes: Sequence[int], widths: Widths) -> Sequence[int]:
    """The sizes within one slice."""
    return [widths.get(index, size) for index, size in enumerate(sizes)] if widths else sizes


def slice_count(sizes: Sequence[int], widths: Widths) -> int:
    return math.prod(-(-sizes[index] // width) for index, width in widths.items())


def step_costs(problem: Problem, pairs: Pairs, widths: Widths, legs: Sequence[Legs]) -> list[Cost]:
    """The cost of each step. One that no slice touches runs once, the others once a slice."""
    return list(map(Cost, *_columns(problem, pairs, widths, legs)))


def _columns(
    problem: Problem, pairs: Pairs, widths: Widths, legs: Sequence[Legs]
) -> tuple[list[int], list[int], list[float]]:
    """Each step's multiplications, its result's elements, and its seconds."""
    count, sizes = len(problem.inputs), narrowed(problem.sizes, widths)
    elements = [volume(node, sizes) for node in legs]
    flops, seconds = [], []
    for node, (a, b) in enumerate(pairs, count):
        flops.append(elements[a] * volume(legs[b] - legs[a], sizes))
        seconds.append(step_seconds(flops[-1], elements[a] + elements[b] + elements[node]))
    if widths:
        slices = slice_count(problem.sizes, widths)
        touched = [not widths.keys().isdisjoint(term) for term in problem.inputs]
        for step, (a, b) in enumerate(pairs):
            touched.append(touched[a] or touched[b])
            if touched[-1]:
                flops[step] *= slices
                seconds[step] = min(seconds[step] * as_float(slices), 1e280)
    return flops, elements[count:], seconds


def measure(
    problem: Problem, pairs: Pairs, widths: Widths | None = None, legs: Sequence[Legs] | None = None
) -> Order:
    widths = widths or {}
    flops, elements, seconds = _columns(problem, pairs, widths, legs or node_legs(problem, pairs))
    overhead = SLICE_SECONDS * as_float(slice_count(problem.sizes, widths) - 1) if widths else 0.0
    total = 0 if 0 in problem.sizes else sum(flops)
    return Order(pairs, widths, Cost(total, max(elements, default=0), sum(seconds) + overhead))
