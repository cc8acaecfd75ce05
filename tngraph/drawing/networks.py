"""The picture of a network."""

import math
from collections import Counter
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from tngraph.drawing import canvas, layout
from tngraph.graph.network import Network

_MOST_NAMED = 30
_ALONG = np.linspace(0, 1, 13)
_BEHIND = {"facecolor": "white", "edgecolor": "none", "pad": 0.8, "alpha": 0.85}


def draw_network(network: Network, axes: Axes | None = None) -> Figure:
    """Tensors are discs, hyperedges purple dots and open legs orange. Width shows a bond's size."""
    number = {name: at for at, name in enumerate(network)}
    output, count = set(network.output), len(network)
    edges, stubs = [], []  # as (node, node, index) and (node, index)
    for index in network.sizes:
        holders = [number[name] for name in network.holders(index)]
        if len(holders) + (index in output) > 2:
            edges += [(holder, count, index) for holder in holders]
            stubs += [(count, index)] * (index in output)
            count += 1
        elif len(holders) == 2:
            edges.append((holders[0], holders[1], index))
        elif (
            index not in output
            and network[next(iter(network.holders(index)))].indices.count(index) > 1
        ):
            edges.append((holders[0], holders[0], index))
        else:
            stubs.append((holders[0], index))
    points = layout.place(max(count, 1), [edge[:2] for edge in edges]) @ np.array([1, 1j])

    named, side = len(network) <= _MOST_NAMED, float(np.clip(1.3 * math.sqrt(count) + 2.5, 5, 12))
    figure, axes = canvas.blank(axes, side)
    unit = 72 * side / (max(np.ptp(points.real), np.ptp(points.imag) / 0.8) + 2)  # in points
    lines = [
        (curve, index, canvas.HYPER if edge[1] >= len(network) else canvas.INK)
        for curve, edge, index in zip(
            _curves(points, edges), edges, [e[2] for e in edges], strict=True
        )
    ]
    lines += [
        (curve, index, canvas.OPEN if index in output else canvas.FAINT)
        for curve, (_, index) in zip(_legs(points, edges, stubs), stubs, strict=True)
    ]
    widths = [0.6 + 0.5 * math.log2(max(network.sizes[index], 1)) for _, index, _ in lines]
    axes.add_collection(
        LineCollection(
            [np.stack([curve.real, curve.imag], axis=1) for curve, _, _ in lines],
            colors=[colour for _, _, colour in lines],
            linewidths=np.minimum(widths, 6) * np.clip(unit / 50, 0.35, 1),
        )
    )
    disc = float(np.clip(0.34 * unit, 3, 30))
    tensors, hubs = points[: len(network)], points[len(network) : count]
    style = {"edgecolors": canvas.INK, "linewidths": min(disc / 14, 1), "zorder": 3}
    axes.scatter(tensors.real, tensors.imag, disc**2, canvas.NODE, **style)  # type: ignore[arg-type]
    axes.scatter(hubs.real, hubs.imag, (0.4 * disc) ** 2, canvas.HYPER, zorder=3)
    if named:
        for name, point in zip(network, tensors, strict=True):
            canvas.write(axes, (point.real, point.imag), name, 9)
        for index, (curve, colour) in {index: (c, k) for c, index, k in lines}.items():
            point = (
                curve[len(curve) // 2]
                if len(curve) > 2
                else curve[1] + 0.25 * (curve[1] - curve[0])
            )
            size = network.sizes[index]
            text = f"{index}={size}" if len(str(index)) <= 8 else size
            canvas.write(axes, (point.real, point.imag), text, 8, colour, bbox=_BEHIND)
    axes.margins(0.1 if named else 0.03)
    return figure  # type: ignore[no-any-return]


def inline_image(network: Network) -> str:
    figure = canvas.Picture((5.5, 4.4) if len(network) < 12 else (8, 6.4), layout="constrained")
    draw_network(network, figure.add_subplot())
    return figure.inline()


def _curves(points: np.ndarray, edges: list[tuple[int, int, Any]]) -> list[np.ndarray]:
    """Parallel edges bow apart, and a trace is a loop."""
    totals, seen, curves = Counter(edge[:2] for edge in edges), Counter[Any](), []
    for a, b, _ in edges:
        rank = seen[a, b]
        seen[a, b] += 1
        if a == b:
            curves.append(points[a] + (0.2 + 0.07 * rank) * 1j * (1 - np.exp(2j * np.pi * _ALONG)))
        else:
            bow = (rank - (totals[a, b] - 1) / 2) * min(0.8, 3 / totals[a, b])
            curves.append(
                points[a] + (points[b] - points[a]) * _ALONG * (1 + 1j * bow * (1 - _ALONG))
            )
    return curves


def _legs(
    points: np.ndarray, edges: list[tuple[int, int, Any]], stubs: list[tuple[int, Any]]
) -> list[np.ndarray]:
    """Each open leg points into the widest gap between the lines at its node."""
    taken: dict[int, list[float]] = {node: [] for node, _ in stubs}
    for a, b, _ in edges:
        for start, end in ((a, b), (b, a)):
            if start in taken:
                taken[start].append(float(np.angle(points[end] - points[start] or 1j)))
    legs = []
    for node, _ in stubs:
        angles = np.sort(np.mod(taken[node] or [np.pi / 2], 2 * np.pi))
        gaps = np.diff(angles, append=angles[0] + 2 * np.pi)
        middles = angles + gaps / 2
        taken[node].append(middles[(gaps - 0.3 * np.sin(middles + 0.3)).argmax()])  # ties go down
        legs.append(points[node] + np.array([0, 0.45 * np.exp(1j * taken[node][-1])]))
    return legs
