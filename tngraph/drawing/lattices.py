"""Layouts on a lattice: from names that are coordinates, or from a grid's or comb's structure."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np

from tngraph.drawing.diagram import Shape

Key = TypeVar("Key")


def depth_step(layers: int) -> complex:
    """The shift from a layer to the one behind it. No two nodes of a cubic lattice then meet."""
    return (1 + 0.72j) / (layers + 0.35)


def project(coordinates: np.ndarray) -> np.ndarray:
    """Rows of (x, y) or (x, y, depth), on the page."""
    points: np.ndarray = coordinates[:, 0] + 1j * coordinates[:, 1]
    if coordinates.shape[1] == 2 or len(depths := np.unique(coordinates[:, 2])) == 1:
        return points
    return np.asarray(points + coordinates[:, 2] * depth_step(min(len(depths), 6)))


def from_coordinates(coordinates: Mapping[Key, Sequence[float]]) -> dict[Key, complex]:
    """(row, column), as in a matrix. Of three coordinates, the shortest is the depth."""
    table = np.array(list(coordinates.values()))
    if table.shape[1] == 3:
        depth = 2 - int(np.ptp(table, axis=0)[::-1].argmin())
        table = table[:, [*(axis for axis in range(3) if axis != depth), depth]]
    table[:, :2] = np.stack([table[:, 1], -table[:, 0]], axis=1)
    return dict(zip(coordinates, project(table).tolist(), strict=True))


def grid(shape: Shape) -> np.ndarray | None:
    """A rectangle or a box. Distances from two corners give the coordinate between them."""
    dimensions = int(shape.degrees.min())
    corners = np.flatnonzero(shape.degrees == dimensions).tolist()
    if dimensions not in (2, 3) or len(corners) != 2**dimensions:
        return None
    from_origin = shape.distances(corners[0])
    closer = np.array(
        [shape.distances(node) < from_origin for node in shape.neighbours[corners[0]]]
    )
    axes = []
    for along in closer:
        ends = [corner for corner in corners if along[corner] and closer[:, corner].sum() == 1]
        if len(ends) != 1:
            return None
        axes.append((from_origin - shape.distances(ends[0]) + from_origin[ends[0]]) / 2)
    table = np.array(sorted(axes, key=lambda axis: -axis.max())).T
    steps = abs(table[shape.starts] - table[shape.ends]).sum(axis=1)
    if (steps != 1).any() or len(np.unique(table, axis=0)) < shape.count:
        return None
    table[:, 1] *= -1
    return project(table)


def comb(shape: Shape) -> np.ndarray | None:
    """A tree that is a backbone, with a tooth hanging from each of its nodes."""
    forks = set(np.flatnonzero(shape.degrees > 2).tolist())
    links = {fork: [node for node in shape.neighbours[fork] if node in forks] for fork in forks}
    ends = sorted(fork for fork in forks if len(links[fork]) == 1)
    if shape.degrees.max() != 3 or len(ends) != 2 or not all(links.values()):
        return None
    from_end = shape.distances(ends[0])
    points = np.zeros(shape.count, complex)
    for fork in forks:
        firsts = [node for node in shape.neighbours[fork] if node not in forks]
        arms = sorted((shape.walk(first, fork) for first in firsts), key=len)
        points[fork] = from_end[fork]
        points[arms[0]] = points[fork] - 1j * np.arange(1, len(arms[0]) + 1)
        for arm in arms[1:]:  # the backbone's last node, and its tooth
            outwards = -1 if fork == ends[0] else 1
            points[arm] = points[fork] + outwards - 1j * np.arange(len(arm))
    return points
