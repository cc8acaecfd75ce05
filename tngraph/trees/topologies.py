"""Ready topologies. Sites are given as a count, or as a sequence of any hashable names."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from tngraph.graph.randomness import Seed
from tngraph.graph.tensor import Bond, Index
from tngraph.trees.topology import Builder, Topology

if TYPE_CHECKING:
    import networkx as nx

Sites = int | Iterable[Index]
_ROWS = 4096  # counted at a time
_MOST_STATES = 20_000  # of all columns together; the table of pairs is its square


def _listed(sites: Any) -> list[Index]:
    listed = list(range(sites) if isinstance(sites, Integral) else sites)
    if not listed:
        raise ValueError("a tree needs at least one site")
    if any(site is None for site in listed):
        raise ValueError("None cannot name a site")
    return listed


def chain(sites: Sites) -> Topology:
    """A path with one site on each node: a matrix product state."""
    names = _listed(sites)
    bonds = [(), *[(Bond(),) for _ in names[1:]], ()]
    return Topology([(*bonds[at], site, *bonds[at + 1]) for at, site in enumerate(names)], names)


def balanced(sites: Sites) -> Topology:
    """A binary tree that halves the sites again and again."""
    names = _listed(sites)
    return Builder().finish(names, names)


def image(rows: int, columns: int) -> Topology:
    """A binary tree whose subtrees are rectangles. The sites are the pixels, row by row."""
    builder, pixels = Builder(), np.array(_listed(rows * columns)).reshape(rows, columns)

    def halved(patch: np.ndarray) -> Index:
        if patch.size == 1:
            return int(patch.item())
        return builder.join(*map(halved, np.array_split(patch, 2, int(np.argmax(patch.shape)))))

    return builder.finish([halved(pixels)], range(pixels.size))


def random(sites: Sites, seed: Seed = 0) -> Topology:
    """A binary tree made by joining subtrees at random."""
    names, builder, generator = _listed(sites), Builder(), np.random.default_rng(seed)
    legs = names.copy()

    def drawn() -> Index:
        at = generator.integers(len(legs))
        legs[at], legs[-1] = legs[-1], legs[at]
        return legs.pop()

    while len(legs) > 1:
        legs.append(builder.join(drawn(), drawn()))
    return builder.finish(legs, names)


def mutual_information(points: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Of each pair of columns of integers >= 0, in nats."""
    points = np.asarray(points)
    if points.ndim != 2 or not points.size or points.dtype.kind not in "biu" or points.min() < 0:
        raise ValueError("points must be a table of integers >= 0, with a row for each sample")
    starts = np.cumsum([0, *(points.max(axis=0).astype(int) + 1)])
    if starts[-1] > _MOST_STATES:
        raise ValueError(f"the columns have {starts[-1]:,} states in all; at most {_MOST_STATES:,}")
    weights = np.ones(len(points)) if weights is None else weights
    joint = np.zeros((starts[-1], starts[-1]))
    for first in range(0, len(points), _ROWS):
        rows = points[first : first + _ROWS]
        hot = np.zeros((len(rows), starts[-1]))
        roots = np.sqrt(weights[first : first + _ROWS, None] / weights.sum())
        np.put_along_axis(hot, rows + starts[:-1], roots, axis=1)
        joint += hot.T @ hot
    alone = np.maximum(joint.diagonal(), 1e-150)
    terms = joint * np.log(np.maximum(joint, 1e-300) / alone / alone[:, None])
    return np.add.reduceat(np.add.reduceat(terms, starts[:-1]), starts[:-1], axis=1)


def from_data(
    points: np.ndarray, weights: np.ndarray | None = None, sites: Sites | None = None
) -> Topology:
    """A binary tree that joins first the groups of columns with the most mutual information."""
    from scipy.cluster.hierarchy import linkage

    information = mutual_information(points, weights)
    names, builder = _listed(len(information) if sites is None else sites), Builder()
    legs = names.copy()
    if len(names) > 1:
        pairs = information[np.triu_indices(len(names), 1)]
        for a, b, *_ in linkage(pairs.max() - pairs, "average"):
            legs.append(builder.join(legs[int(a)], legs[int(b)]))
    return builder.finish(legs[-1:], names)


def from_networkx(graph: "nx.Graph[Any]", sites: Sites | None = None) -> Topology:
    """A node of the graph that is one of `sites` (by default, every node) holds that site."""
    import networkx as nx

    names = _listed(graph if sites is None else sites)
    graph, known = nx.MultiGraph(graph.to_undirected()), set(names)
    for site in names:
        if site not in graph:
            raise ValueError(f"the topology lacks the site {site!r}")
    if not nx.is_forest(graph):
        cycle = [edge[0] for edge in nx.find_cycle(graph)]
        raise ValueError(f"the topology has a cycle, through {cycle}, so it is not a tree")
    bare = [node for node in graph if node not in known]
    while bare:  # a branch without sites holds nothing
        if (node := bare.pop()) in graph and graph.degree[node] <= 1:
            bare += [other for other in graph[node] if other not in known]
            graph.remove_node(node)
    legs: dict[Any, list[Index]] = {node: [node] * (node in known) for node in graph}
    for a, b in graph.edges():
        legs[a].append(bond := Bond())
        legs[b].append(bond)
    return Topology(legs.values(), names)


def resolve(topology: Any, sites: Sequence[Index], seed: Seed = 0) -> Topology:
    """What users give as `topology=`: None or "chain", "balanced", "random", a `Topology`,
    a networkx tree, or the sites in the order of a chain."""
    if topology is None or isinstance(topology, str):
        if topology not in (None, "chain", "balanced", "random"):
            raise ValueError(f"unknown topology {topology!r}: use 'chain', 'balanced' or 'random'")
        if topology == "random":
            return random(sites, seed)
        return balanced(sites) if topology == "balanced" else chain(sites)
    if hasattr(topology, "adj"):
        return from_networkx(topology, sites)
    shape = topology if isinstance(topology, Topology) else chain(topology)
    names: dict[Index, Index] = {}
    if set(shape.sites) != set(sites) and set(shape.sites) == set(range(len(sites))):
        names = dict(enumerate(sites))  # it numbers the sites that the caller names
    return Topology([[names.get(leg, leg) for leg in legs] for legs in shape.nodes], sites)
