"""Layouts around nodes whose places are given."""

import cmath
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain, count
from typing import Any

import numpy as np
from scipy.sparse import csgraph
from scipy.sparse.linalg import spsolve
from scipy.spatial import KDTree

from tngraph.drawing import hierarchies, lattices, stress
from tngraph.drawing.diagram import Diagram, Hub, Layout, Leg, Shape
from tngraph.graph.positions import positions_of
from tngraph.graph.tensor import Index

_ROOM = 0.3
_NUDGES = [0.45 * np.exp(1j * np.radians(angle)) for angle in (135, -45, 45, -135, 90, -90)]
_GOLDEN_ANGLE = 2.39996


def as_pairs(points: Any) -> np.ndarray:
    return np.ascontiguousarray(points, complex)[..., None].view(float)


def spacing(points: np.ndarray) -> float:
    """The distance between close points. One odd pair that almost touches does not set it."""
    pairs = as_pairs(np.unique(points))
    if len(pairs) < 2:
        return 1.0
    gaps = KDTree(pairs).query(pairs, 2)[0][:, 1]
    return float(max(gaps.min(), 0.6 * np.median(gaps)))


def checked(positions: Any) -> dict[Any, complex]:
    """What users give as `positions`, on the page."""
    if hasattr(positions, "adj"):
        positions = positions_of(positions)
    if not isinstance(positions, Mapping):
        raise TypeError(
            "positions must map names to points, or be a networkx graph whose nodes have a 'pos', "
            f"not a {type(positions).__name__}"
        )
    table = np.zeros((len(positions), 3))
    for at, (name, point) in enumerate(positions.items()):
        try:
            values = np.asarray(point, float)
        except (TypeError, ValueError):
            values = np.zeros(0)
        if values.shape not in ((2,), (3,)) or not np.isfinite(values).all():
            raise ValueError(f"the position of {name!r} must be 2 or 3 finite numbers: {point!r}")
        table[at, : len(values)] = values
    if not positions:
        raise ValueError(
            "positions is empty: it needs a point for at least one name, or a node's pos"
        )
    table /= abs(table).max() or 1
    return dict(zip(positions, lattices.project(table).tolist(), strict=True))


def anchored(
    diagram: Diagram, of_nodes: Mapping[int, complex], of_indices: Mapping[Index, complex]
) -> Layout:
    """A node without a place of its own stands amid its indices that have one."""
    known = dict(of_nodes)
    tips: dict[Leg, complex] = {}
    for node, name in enumerate(diagram.names):
        held = [name.index] if isinstance(name, Hub) else diagram.tensors[name].indices
        places = {of_indices[index] for index in held if index in of_indices}
        by_hub = diagram.is_spin_model and not isinstance(name, Hub)
        if places and node not in known and not by_hub:
            known[node] = sum(places) / len(places)
        if len(places) > 1:
            legs = [leg for leg in diagram.legs_at[node] if leg.label in of_indices]
            tips |= {leg: of_indices[leg.label] for leg in legs}
    if tips and diagram.shape.is_tree:  # as in a tree over pixels: each node amid its children
        rounds = hierarchies.peeling_rounds(diagram.shape)
        for node in np.argsort(rounds).tolist():
            below = [
                other for other in diagram.shape.neighbours[node] if rounds[other] < rounds[node]
            ]
            if node not in known and below and all(other in known for other in below):
                known[node] = sum(known[other] for other in below) / len(below)
    unit = spacing(np.array([*of_nodes.values(), *of_indices.values()]))
    points, fixed = _interpolated(diagram.shape, {n: point / unit for n, point in known.items()})
    stretch = max(1, 0.5 / spacing(points.round(9)))  # if few of the nodes have a place
    points, unit = _parted(diagram.shape, points * stretch, fixed), unit / stretch
    return Layout(points, {leg: tip / unit for leg, tip in tips.items()}, "lattice")


def settle(shape: Shape, known: Mapping[int, complex]) -> np.ndarray:
    """Each other node goes to the mean of its neighbours, or beside it if that is taken."""
    return _parted(shape, *_interpolated(shape, known))


def _interpolated(shape: Shape, known: Mapping[int, complex]) -> tuple[np.ndarray, np.ndarray]:
    """The points, and which were given. Parts without any go to the right of the rest."""
    points, fixed = np.zeros(shape.count, complex), np.zeros(shape.count, bool)
    points[list(known)], fixed[list(known)] = list(known.values()), True
    if not (tied := np.isin(shape.parts, shape.parts[fixed])).all():
        loose = stress.place(shape)[~tied]
        corner = points.real.max() + 1.5 + 1j * points.imag.min()
        points[~tied] = loose - loose.real.min() - 1j * loose.imag.min() + corner
    if len(free := np.flatnonzero(tied & ~fixed)):
        laplacian = csgraph.laplacian(shape.matrix).tocsr()[free]
        pull = as_pairs(-(laplacian @ points))
        points[free] = spsolve(laplacian[:, free].tocsc(), pull).reshape(-1, 2) @ [1, 1j]
    return points, fixed


def _parted(shape: Shape, points: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    taken, spirals = _Cells(), defaultdict[complex, Iterator[complex]](_spiral)
    for node in np.lexsort((shape.degrees <= 1, ~fixed)):  # the given first, and leaves last
        point = complex(points[node])
        if taken.near(point, 1e-9 if fixed[node] else _ROOM):
            nudged = (point + nudge for nudge in chain(_NUDGES, spirals[np.round(point, 6)]))
            points[node] = point = next(spot for spot in nudged if not taken.near(spot, _ROOM))
        taken.add(point)
    return points


def _spiral() -> Iterator[complex]:
    """Ever further out, as a sunflower's seeds lie."""
    return (0.25 * math.sqrt(k) * cmath.exp(1j * _GOLDEN_ANGLE * k) for k in count(9))


class _Cells(dict[tuple[int, int], list[complex]]):
    """Points by unit square, so that a search looks at few."""

    def add(self, point: complex) -> None:
        cell = self.setdefault((round(point.real), round(point.imag)), [])
        if len(cell) < 30:
            cell.append(point)

    def near(self, point: complex, reach: float) -> bool:
        columns = {round(point.real - reach), round(point.real + reach)}
        lines = {round(point.imag - reach), round(point.imag + reach)}
        found = (other for x in columns for y in lines for other in self.get((x, y), ()))
        return any(abs(other - point) < reach for other in found)
