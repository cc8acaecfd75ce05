"""Chooses the layout that suits a diagram."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tngraph.drawing import anchors, hierarchies, lattices, names, rows, stress
from tngraph.drawing.diagram import Diagram, Hub, Layout, Shape
from tngraph.graph.tensor import Index

_WIDEST_HIERARCHY = 80


def choose(diagram: Diagram) -> Layout:
    if not diagram.names:
        return Layout(np.zeros(0, complex), {})
    return _stacked(diagram) or _by_coordinates(diagram) or _by_structure(diagram)


def given(diagram: Diagram, positions: Any, by_tensor: bool = True) -> Layout:
    """From a user's points, which are for tensors, or else for sites or other indices."""
    places = anchors.checked(positions)
    tensors = enumerate(diagram.tensors if by_tensor else ())
    of_nodes = {node: places[name] for node, name in tensors if name in places}
    of_indices: dict[Index, complex] = {}
    for index in diagram.holders:
        key = index if index in places else names.site_of(index)
        if key in places and not (by_tensor and key in diagram.tensors):
            of_indices[index] = places[key]
    if not of_nodes and not of_indices:
        wanted = "tensor or index" if by_tensor else "site"
        raise ValueError(f"positions names no {wanted}: its first name is {next(iter(places))!r}")
    return _spaced(anchors.anchored(diagram, of_nodes, of_indices))


def _spaced(layout: Layout) -> Layout:
    return layout.moved(1 / anchors.spacing(layout.points))


def _by_coordinates(diagram: Diagram) -> Layout | None:
    """If the tensors, their sites or the spins are named by coordinates that fit the bonds."""
    shape, count = diagram.shape, len(diagram.tensors)
    labels = dict(enumerate(diagram.names[:count]))
    if diagram.is_spin_model:
        shape, labels = _couplings(diagram), _spins(diagram)
    sites = {leg.node: leg.label for leg in diagram.legs}
    for source in (labels, sites):
        found: dict[int, Any] = {node: names.coordinates(name) for node, name in source.items()}
        distinct = set(found.values())
        if source.keys() != labels.keys() or None in distinct or len(distinct) < len(found):
            continue
        if len({len(place) for place in distinct}) > 1:
            continue
        pairs = [(found[a], found[b]) for a, b in shape.pairs if a in found and b in found]
        short = [sum(abs(x - y) for x, y in zip(*pair, strict=True)) <= 1 for pair in pairs]
        if sum(short) < len(short) * (1 if shape.is_tree else 0.3):
            continue
        places = lattices.from_coordinates(found)
        if shape.is_tree and not np.ptp(anchors.as_pairs(list(places.values())), axis=0).all():
            continue  # a straight chain is a row
        forks = [place.real for node, place in places.items() if shape.degrees[node] > 2]
        if shape.is_tree and len(set(forks)) == 1:  # a comb's backbone is level
            places = {node: -1j * place.conjugate() for node, place in places.items()}
        return _spaced(anchors.anchored(diagram, places, {}))
    return None


def _spins(diagram: Diagram) -> dict[int, Index]:
    return {node: name.index for node, name in enumerate(diagram.names) if isinstance(name, Hub)}


def _couplings(diagram: Diagram, first: int = 0) -> Shape:
    """The graph of a spin model's spins, in which the node `first` is numbered 0."""
    held = diagram.shape.neighbours[: len(diagram.tensors)]
    pairs = [(spins[0] - first, spins[-1] - first) for spins in held if spins]
    return Shape(diagram.shape.count - first, pairs)


def _by_structure(diagram: Diagram) -> Layout:
    shape = diagram.shape
    if shape.is_tree and shape.degrees.max() <= 2:
        return rows.row(diagram)
    if diagram.is_spin_model:
        first = len(diagram.tensors)
        spins = _by_shape(_couplings(diagram, first)).points
        return _spaced(anchors.anchored(diagram, dict(enumerate(spins, first)), {}))
    if shape.is_tree:
        everywhere = all(diagram.legs_at)
        teeth = [len(diagram.legs_at[node]) for node in np.flatnonzero(shape.degrees <= 2)]
        bare_backbone = max(teeth) <= 1 and sum(teeth) >= (shape.degrees == 1).sum() + 2
        if (everywhere or bare_backbone or not diagram.legs) and (
            points := lattices.comb(shape)
        ) is not None:
            return Layout(points, {}, "lattice")
        is_star = (shape.degrees > 2).sum() == 1 and (everywhere or not diagram.legs)
        if not is_star:
            width = (shape.degrees == 1).sum() if everywhere else len(diagram.legs)
            wide = width > _WIDEST_HIERARCHY and not everywhere
            return hierarchies.radial(diagram) if wide else hierarchies.tree(diagram)
    return hierarchies.layers(diagram) or _by_shape(shape)


def _by_shape(shape: Shape) -> Layout:
    if not shape.is_connected or shape.count == 1:
        return _spaced(Layout(stress.place(shape), {}))
    if (points := lattices.grid(shape)) is not None:
        return _spaced(Layout(points, {}, "lattice"))
    if (shape.degrees == 2).all():
        return Layout(rows.ring(shape), {})
    points = stress.upright(shape, stress.place(shape))
    room = max(1, shape.degrees.mean() / 3.5)  # for the many lines of a dense graph
    return Layout(points * room / anchors.spacing(points), {})


def _stacked(diagram: Diagram) -> Layout | None:
    """The bra in its own shape, the ket as its image, and operators between them."""
    number = {name: node for node, name in enumerate(diagram.tensors)}
    bras = [node for name, node in number.items() if names.is_tagged(name, "bra")]
    if len(bras) in (0, len(number)) or not diagram.shape.is_connected:
        return None
    sheet = choose(diagram.part(bras))
    flat = dict(zip(bras, sheet.points.tolist(), strict=False))
    kets = {number[name]: flat[node] for node in bras if (name := diagram.names[node][1]) in number}
    middle = _between(diagram, flat | kets, bras)
    last = max([depth for _, depth in middle.values()], default=0) + 1
    if sheet.style in ("hierarchy", "layers") or not np.ptp(sheet.points.imag):
        floor = sheet.points.imag.min()
        gap = 1.0 if sheet.style == "row" else 1.5
        places = {node: point - 1j * floor for node, point in flat.items()}
        places |= {n: (p - 1j * floor).conjugate() - 1j * gap * last for n, p in kets.items()}
        places |= {n: complex(point.real, -gap * depth) for n, (point, depth) in middle.items()}
        style = "layers" if sheet.style == "layers" else "lattice"
        return Layout(anchors.settle(diagram.shape, places), {}, style)
    step = -lattices.depth_step(last + 1)
    places = flat | {node: point + last * step for node, point in kets.items()}
    places |= {node: point + depth * step for node, (point, depth) in middle.items()}
    return _spaced(Layout(anchors.settle(diagram.shape, places), {}, "lattice"))


def _between(
    diagram: Diagram, placed: Mapping[int, complex], bras: list[int]
) -> dict[int, tuple[complex, int]]:
    """For each other node, the point of the bra that it lies under, and how far under."""
    depths, shape = diagram.shape.distances(bras).astype(int).tolist(), diagram.shape
    points, found = dict(placed), {}
    for node in sorted(set(range(shape.count)) - placed.keys(), key=depths.__getitem__):
        above = [points[other] for other in shape.neighbours[node] if depths[other] < depths[node]]
        points[node] = sum(above) / len(above)
        found[node] = points[node], depths[node]
    return found
