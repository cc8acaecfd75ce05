"""Places a graph's nodes so that distances on the page follow distances along its edges."""

import math
from itertools import pairwise

import numpy as np
from scipy.sparse import csgraph, csr_array
from scipy.spatial import KDTree

from tngraph.drawing.diagram import Shape

_PIVOTS, _MOST_REFINED, _ROUNDS = 40, 600, 100
_CLOSEST = 0.65


def place(shape: Shape) -> np.ndarray:
    """Points, between which an edge is about 1 long. Unconnected parts are set in rows."""
    count, graph, labels = shape.count, shape.matrix, shape.parts
    order, starts = np.argsort(labels, kind="stable"), np.cumsum([0, *np.bincount(labels)])
    graph = graph[order][:, order]  # a part is then a slice, whose cost is its own size
    parts = [slice(start, stop) for start, stop in pairwise(starts.tolist())]
    places, x, y, row = np.zeros((count, 2)), 0.0, 0.0, 0.0
    for part in sorted(parts, key=lambda part: part.start - part.stop):
        own = _connected(graph[part, part]) if part.stop - part.start > 1 else np.zeros((1, 2))
        own -= own.min(axis=0)
        if x > 2 * math.sqrt(count):
            x, y, row = 0.0, y + row, 0.0
        places[order[part]] = own + (x, y)
        x, row = x + own[:, 0].max() + 1.5, max(row, own[:, 1].max() + 1.5)
    return places[:, 0] + 1j * places[:, 1]


def upright(shape: Shape, points: np.ndarray) -> np.ndarray:
    """Turned so that most edges are level or vertical, and the picture is wider than tall."""
    edges = points[shape.starts] - points[shape.ends]
    for symmetry in (4, 6):
        if abs(trend := np.exp(1j * symmetry * np.angle(edges)).mean()) > 0.4:
            points = points * np.exp(-1j * np.angle(trend) / symmetry)
            break
    return points * 1j if np.ptp(points.imag) > 1.2 * np.ptp(points.real) else points


def _connected(graph: csr_array) -> np.ndarray:
    """Classical scaling from a few far-apart nodes, then stress majorisation."""
    count = graph.shape[0]

    def distances(sources: int | None) -> np.ndarray:
        return np.asarray(csgraph.dijkstra(graph, False, sources, unweighted=True))

    rows = [distances(0)]
    while len(rows) < min(_PIVOTS, count):
        rows.append(distances(int(np.min(rows, axis=0).argmax())))
    squares = np.array(rows).T ** 2
    squares -= squares.mean(axis=0)
    u, values, _ = np.linalg.svd(squares - squares.mean(axis=1, keepdims=True), False)
    places: np.ndarray = u[:, :2] * np.sqrt(values[:2])
    starts, ends = graph.nonzero()
    places /= np.linalg.norm(places[starts] - places[ends], axis=1).mean()
    if count > _MOST_REFINED:
        return places
    places += np.random.default_rng(0).normal(0, 0.01, places.shape)  # to part coincident nodes
    wanted = distances(None)
    weights = 1 / np.where(wanted > 0, wanted, np.inf) ** 2
    solver = np.linalg.inv(np.diag(weights.sum(axis=1)) - weights + 1 / count)
    for _ in range(_ROUNDS):
        points = places[:, 0] + 1j * places[:, 1]
        pull = weights * wanted / np.maximum(abs(points[:, None] - points), 1e-9)
        places = solver @ (pull.sum(axis=1)[:, None] * places - pull @ places)
    return _parted(places)


def _parted(places: np.ndarray) -> np.ndarray:
    """Nodes that would touch push each other away."""
    for _ in range(_ROUNDS):
        a, b = KDTree(places).query_pairs(0.95 * _CLOSEST, output_type="ndarray").T
        if not len(a):
            break
        apart = places[a] - places[b]
        gaps = np.maximum(np.linalg.norm(apart, axis=1, keepdims=True), 1e-9)
        push = 0.4 * apart * (_CLOSEST / gaps - 1)
        np.add.at(places, a, push)
        np.add.at(places, b, -push)
    return places
