"""Places a graph's nodes so that distances on the page follow distances along its edges."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.sparse import coo_array, csgraph, csr_array

_PIVOTS, _MOST_REFINED, _ROUNDS = 40, 1200, 60


def place(count: int, edges: Sequence[tuple[int, int]]) -> np.ndarray:
    """Coordinates, in which an edge is about 1 long. Unconnected parts are set in rows."""
    ends = np.array(edges, int).reshape(-1, 2)
    graph = coo_array((np.ones(len(ends)), (ends[:, 0], ends[:, 1])), (count, count)).tocsr()
    labels = csgraph.connected_components(graph, directed=False)[1]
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
    return places


def _connected(graph: csr_array) -> np.ndarray:
    """Classical scaling from a few far-apart nodes, then stress majorisation."""
    count = graph.shape[0]
    # SciPy before 1.15 takes no wider indices here, though its own slices may have them.
    graph.indices, graph.indptr = graph.indices.astype(np.int32), graph.indptr.astype(np.int32)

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
    return places
