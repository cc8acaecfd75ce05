"""The picture of a tree."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from tngraph.drawing import canvas
from tngraph.graph.tensor import Index
from tngraph.trees.topology import Topology
from tngraph.trees.tree import Tree

_MOST_NAMED = 600


def draw_tree(
    tree: Tree,
    axes: Axes | None,
    groups: Mapping[Any, Any],
    weights: Sequence[float] | None,
    legend: str,
    positions: Any,
) -> Figure:
    """The sites stand on a circle, and each node inside it, the deeper the more it joins."""
    topology, count = tree.topology, len(tree.sites)
    nodes, sites = _places(topology)
    side = float(np.clip(4 + 0.45 * math.sqrt(count), 6, 14))
    figure, axes = canvas.blank(axes, side)
    bonds = [leg for leg in topology.holders if leg not in sites]
    stems = [[nodes[topology.holders[site][0]], place] for site, place in sites.items()]
    axes.add_collection(LineCollection(_xy(stems), colors=canvas.FAINT, linewidths=0.7))
    if bonds:
        values = np.asarray(tree.bond_sizes() if weights is None else weights, float)
        widths = (0.8 + 3 * values.clip(0) / (values.max() or 1)) * min(1, 12 / math.sqrt(count))
        lines = LineCollection(
            _xy([nodes[topology.holders[bond]] for bond in bonds]),
            array=values,
            linewidths=widths,
            cmap="viridis_r",
        )
        figure.colorbar(axes.add_collection(lines), ax=axes, shrink=0.5, label=legend)
    kinds = list(dict.fromkeys(groups.get(site) for site in tree.sites))
    palette = colormaps["tab10" if len(kinds) <= 10 else "tab20"]
    size = min(9, 130 * side / count)
    for at, kind in enumerate(kinds):
        members = [site for site in tree.sites if groups.get(site) == kind]
        colour = canvas.INK if kind is None else palette(at % palette.N)
        places = np.array([sites[site] for site in members])
        axes.scatter(places.real, places.imag, max(size, 4) ** 2, color=colour, zorder=3)
        for site, place in zip(members if count <= _MOST_NAMED else (), places, strict=False):
            turn, right = math.degrees(np.angle(place)), place.real >= 0
            style = {"ha": "left" if right else "right", "rotation": turn if right else turn + 180}
            spot = 1.04 * place.real, 1.04 * place.imag
            canvas.write(axes, spot, site, size, colour, rotation_mode="anchor", **style)
    if groups:
        handles = axes.collections[-len(kinds) :]
        key = axes.legend(handles, [" "] * len(kinds), loc="upper left", frameon=False, fontsize=8)
        for text, kind in zip(key.get_texts(), kinds, strict=True):
            text.set(text="other" if kind is None else str(kind), parse_math=False)
    axes.update_datalim([(-1.55 if groups else -1.2, -1.2), (1.2, 1.2)])
    axes.autoscale_view()
    return figure  # type: ignore[no-any-return]


def _xy(lines: Any) -> Any:
    return np.array(lines, complex)[..., None].view(float)


def _places(topology: Topology) -> tuple[np.ndarray, dict[Index, complex]]:
    count = len(topology.sites)
    spans = _spans(topology, 0)
    # The root is the node that parts the sites most evenly.
    root = min((node for node in spans if 2 * spans[node] >= count), key=spans.__getitem__)
    spans, starts = _spans(topology, root), {root: 0}
    nodes, sites = np.zeros(len(spans), complex), {}
    for node, up in topology.downwards(root):
        start = starts[node]
        radius = 0.95 * (1 - (math.log(spans[node]) / math.log(max(count, 2))) ** 1.3)
        nodes[node] = radius * np.exp(2j * np.pi * (start + (spans[node] - 1) / 2) / count)
        for leg in topology.nodes[node]:
            if len(ends := topology.holders[leg]) == 1:
                sites[leg], start = np.exp(2j * np.pi * start / count), start + 1
            elif leg is not up:
                starts[sum(ends) - node], start = start, start + spans[sum(ends) - node]
    return nodes, sites


def _spans(topology: Topology, root: int) -> dict[int, int]:
    """The number of sites in each node's subtree."""
    behind: dict[Index, int] = {}
    spans = {}
    for node, up in reversed(topology.downwards(root)):
        legs = topology.nodes[node]
        behind[up] = spans[node] = sum(behind.get(leg, 1) for leg in legs if leg is not up)
    return spans
