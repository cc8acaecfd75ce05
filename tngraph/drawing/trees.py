"""The picture of a tree."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tngraph.drawing import canvas, hierarchies, labels, layout, names, networks
from tngraph.drawing.diagram import Diagram
from tngraph.drawing.painting import Look, picture
from tngraph.graph.tensor import Index
from tngraph.trees.tree import Tree

_MOST_IN_HIERARCHY, _MOST_IN_ROW = 40, 100
"""With groups or weights, more sites than this stand on a circle."""


def draw_tree(
    tree: Tree,
    axes: Axes | None,
    groups: Mapping[Any, Any],
    weights: Sequence[float] | Mapping[Any, float] | None,
    legend: str,
    positions: Any,
) -> Figure:
    if not isinstance(groups, Mapping):
        raise TypeError(f"groups must map sites to groups, unlike a {type(groups).__name__}")
    if isinstance(weights, Mapping):  # by split, as entropies are
        weights = list(map(weights.__getitem__, tree.splits()))
    diagram = Diagram(tree, tree.sites)
    if positions is not None:
        places = layout.given(diagram, positions, by_tensor=False)
    else:
        places = layout.choose(diagram)
        most = _MOST_IN_ROW if places.style == "row" else _MOST_IN_HIERARCHY
        is_learned = bool(groups) or weights is not None
        if is_learned and len(tree.sites) > most and places.style != "lattice":
            places = hierarchies.radial(diagram)
    crowded = places.style == "radial" or len(diagram.tensors) > labels.MOST_NAMED
    if weights is None and crowded and len(set(sizes := tree.bond_sizes())) > 1:
        weights = sizes  # there is no room to write them
    dots, key = _groups(tree.sites, groups)
    bonds, size_key = networks.bond_texts(diagram) if weights is None else ({}, {})
    legs = {site: names.leg_text(site) for site in tree.sites}
    inside = []
    if places.style in ("lattice", "free") and all(len(own) == 1 for own in diagram.legs_at):
        inside, legs = [legs[own[0].label] for own in diagram.legs_at], {}
    wording = labels.Wording(inside, bonds, legs, dict.fromkeys(legs, canvas.TEXT) | dots)
    fills = [canvas.NODE] * len(diagram.tensors)
    outlines = networks.outlines(diagram, [""] * len(fills))
    look = Look(wording, fills, dots, key | size_key, _by_bond(tree, weights), legend, outlines)
    return picture(diagram, places, look, axes)


def _groups(
    sites: Sequence[Index], groups: Mapping[Any, Any]
) -> tuple[dict[Index, str], dict[str, Any]]:
    """The sites' colours, and the key to them."""
    if not groups:
        return {}, {}
    kinds = dict.fromkeys(groups.get(site) for site in sites)
    named = [kind for kind in kinds if kind is not None]
    colours = {kind: canvas.GROUPS[at % len(canvas.GROUPS)] for at, kind in enumerate(named)}
    key = {str(kind): colour for kind, colour in colours.items()}
    if None in kinds:
        key.setdefault("other", canvas.INK)
    return {site: colours.get(groups.get(site), canvas.INK) for site in sites}, key


def _by_bond(tree: Tree, weights: Sequence[float] | None) -> dict[Index, float] | None:
    if weights is None:
        return None
    bonds = [leg for leg, holders in tree.topology.holders.items() if len(holders) == 2]
    values = np.asarray(list(weights), float)
    if values.shape != (len(bonds),) or not np.isfinite(values).all():
        raise ValueError(f"weights must be {len(bonds)} finite numbers, in the order of splits()")
    return dict(zip(bonds, values.tolist(), strict=True))
