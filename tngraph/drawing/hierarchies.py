"""Layouts in which the sites lie on a rim and coarser tensors further from it."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tngraph.drawing import rows
from tngraph.drawing.diagram import Diagram, Layout, Leg, Shape
from tngraph.graph.tensor import Index

_SITE_GAP = 0.8


class _Slots(NamedTuple):
    """A tree's leaves and legs in a line, with those of each subtree together."""

    of_nodes: np.ndarray
    of_legs: dict[Leg, int]
    spans: np.ndarray
    """The number of slots under each node."""


def tree(diagram: Diagram) -> Layout:
    """Each node stands above the middle of its children, and the sites lie in a row."""
    heights = peeling_rounds(diagram.shape)
    tops = np.flatnonzero(heights == heights.max()).tolist()
    hanging = all(diagram.legs_at)  # with a site on every node, the legs stay short
    slots = _slots(diagram, tops, [] if hanging else diagram.legs)
    if hanging or not diagram.legs:
        heights = -diagram.shape.distances(tops)
    crowded = any(len(diagram.legs_at[node]) < 2 for node in np.flatnonzero(heights == 0))
    gap = 1 if crowded or hanging else _SITE_GAP
    rise = np.clip(0.22 * slots.spans.max() / (np.ptp(heights) + 1), 1, None)
    points = gap * slots.of_nodes + 1j * rise * heights
    tips = {leg: complex(gap * slot, -rows.LEG) for leg, slot in slots.of_legs.items()}
    if hanging:
        for node in np.flatnonzero(diagram.shape.degrees == 1):
            tips |= rows.fan(points[node], diagram.legs_at[node], -1j)
    return Layout(points, tips, "hierarchy", float(rise))


def radial(diagram: Diagram) -> Layout:
    """The sites stand on a circle, and each node inside it, the deeper the more it joins."""
    spans = _slots(diagram, [0], diagram.legs).spans
    count = spans.max()
    root = int(np.where(2 * spans >= count, spans, np.inf).argmin())  # it parts them most evenly
    slots = _slots(diagram, [root], diagram.legs)
    radius = max(count / (2 * np.pi), 2)
    inside = 0.95 * (1 - (np.log(slots.spans) / math.log(max(slots.spans.max(), 2))) ** 1.3)
    turn = 2j * np.pi / slots.spans.max()
    tips = {leg: complex(radius * np.exp(turn * slot)) for leg, slot in slots.of_legs.items()}
    return Layout(radius * inside * np.exp(turn * slots.of_nodes), tips, "radial")


def peeling_rounds(shape: Shape) -> np.ndarray:
    """The round in which each node goes, if all leaves are taken off again and again."""
    heights, degrees = np.zeros(shape.count), shape.degrees.tolist()
    leaves = [node for node, degree in enumerate(degrees) if degree <= 1]
    for node in leaves:  # the list grows
        for other in shape.neighbours[node]:
            degrees[other] -= 1
            if degrees[other] == 1:
                heights[other] = heights[node] + 1
                leaves.append(other)
    return heights


def _slots(diagram: Diagram, tops: list[int], legs: list[Leg]) -> _Slots:
    """Subtrees come in the order of their first legs, so sites keep their order if they can."""
    shape = diagram.shape
    depths = shape.distances(tops).tolist()
    downwards = sorted(range(shape.count), key=depths.__getitem__)
    below: list[list[int | Leg]] = [
        [other for other in others if depths[other] > depths[node]]
        for node, others in enumerate(shape.neighbours)
    ]
    first: dict[int | Leg, int] = {leg: at for at, leg in enumerate(legs)}
    spans: dict[int | Leg, int] = dict.fromkeys(legs, 1)
    for leg in legs:
        below[leg.node].append(leg)
    for node in reversed(downwards):
        below[node].sort(key=first.__getitem__)
        first[node] = first[below[node][0]] if below[node] else len(legs) + node
        spans[node] = sum(spans[child] for child in below[node]) or 1
    starts: dict[int | Leg, int] = {}

    def line_up(children: Iterable[int | Leg], start: int) -> None:
        for child in children:
            starts[child], start = start, start + spans[child]

    line_up(sorted(tops, key=first.__getitem__), 0)
    for node in downwards:
        line_up(below[node], starts[node])
    middles: dict[int | Leg, float] = dict(starts)
    for node in reversed(downwards):
        if below[node]:
            middles[node] = (middles[below[node][0]] + middles[below[node][-1]]) / 2
    nodes = range(shape.count)
    return _Slots(
        np.array([middles[node] for node in nodes], float),
        {leg: starts[leg] for leg in legs},
        np.array([spans[node] for node in nodes]),
    )


def layers(diagram: Diagram) -> Layout | None:
    """A MERA or a brick wall. A layer is the tensors that have half of their legs from below."""
    if diagram.shape.count > len(diagram.tensors):
        return None
    terms = [tensor.indices for tensor in diagram.tensors.values()]
    wires: dict[Index, float] = {leg.label: at for at, leg in enumerate(diagram.legs)}
    fed, period = Counter(leg.node for leg in diagram.legs), len(diagram.legs)
    places: dict[int, complex] = {}
    touched, height = list(fed), 0
    while layer := [n for n in touched if fed[n] >= max(len(terms[n]) / 2, min(len(terms[n]), 2))]:
        rising: dict[Index, float] = {}
        for node in layer:
            lower = [wires[index] for index in terms[node] if index in wires]
            upper = [index for index in terms[node] if index not in wires]
            if any(index in rising for index in upper):  # a bond within the layer
                return None
            middle = _middle(lower, period)
            places[node] = complex(middle, height)
            passes = len(lower) == len(upper)  # a gate's wires go straight through it
            rising.update(zip(upper, lower if passes else [middle] * len(upper), strict=True))
        wires |= rising
        above = [node for index in rising for node in diagram.holders[index] if node not in places]
        fed.update(above)
        touched, height = list(dict.fromkeys(above)), height + 1
    if len(set(places.values())) < len(terms):
        return None
    points = np.array([places[node] for node in range(len(terms))])
    points = _SITE_GAP * points.real + 1j * max(1.1, 0.3 * period / height) * points.imag
    tips: dict[Leg, complex] = {}
    for node, legs in enumerate(diagram.legs_at):
        ordered = sorted(legs, key=lambda leg: (wires[leg.label] - places[node].real + 2) % period)
        for at, leg in enumerate(ordered):
            tips[leg] = complex(
                points[node].real + _SITE_GAP * (at - (len(legs) - 1) / 2), -rows.LEG
            )
    return Layout(points, tips, "layers")


def _middle(wires: list[float], period: int) -> float:
    """Wires at both ends are neighbours across the periodic boundary."""
    if max(wires) - min(wires) <= period / 2:
        return sum(wires) / len(wires)
    return sum(wire + period * (wire < period / 2) for wire in wires) / len(wires) % period
