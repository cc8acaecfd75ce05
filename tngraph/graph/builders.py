"""Networks of common shapes, filled with random numbers.

The open index of the node x is ("site", x), and an operator's second one is ("input", x).
"""

import math
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from tngraph.graph.network import Network
from tngraph.graph.positions import placed
from tngraph.graph.randomness import Seed, random_array
from tngraph.graph.tensor import Index, Tensor

if TYPE_CHECKING:
    import networkx as nx
    from numpy.typing import DTypeLike


def _require_positive(**counts: int) -> None:
    for name, count in counts.items():
        if not isinstance(count, Integral) or count < 1:
            raise ValueError(f"{name} must be an integer >= 1, not {count!r}")


def random(
    inputs: Mapping[Any, Iterable[Index]] | Iterable[Iterable[Index]],
    output: Iterable[Index],
    sizes: Mapping[Any, int],
    dtype: "DTypeLike" = float,
    seed: Seed = 0,
) -> Network:
    """Any shapes, as `tngraph.plan` takes them, scaled so that the result has a norm near 1."""
    named = inputs if isinstance(inputs, Mapping) else dict(enumerate(inputs))
    terms = {name: tuple(term) for name, term in named.items()}
    generator, seen, tensors = np.random.default_rng(seed), set[Index](), {}
    for name, term in terms.items():
        new = math.prod([sizes[index] for index in set(term) - seen])
        seen.update(term)
        array = random_array([sizes[index] for index in term], np.dtype(dtype), generator)
        tensors[name] = Tensor(array / math.sqrt(max(new, 1)), term)
    return Network(tensors, output)


def on_graph(
    graph: "nx.Graph[Any]",
    bond: int = 2,
    physical: int | None = None,
    dtype: "DTypeLike" = float,
    seed: Seed = 0,
) -> Network:
    """A tensor on each node and a bond on each edge, of the edge's `size` if it has one.

    With `physical`, each node has an open index of that size.
    """
    sites = {("site", node): node for node in graph} if physical is not None else {}
    return _with_open(graph, bond, 1 if physical is None else physical, sites, dtype, seed)


def _with_open(
    graph: "nx.Graph[Any]",
    bond: int,
    physical: int,
    opened: Mapping[Any, Any],
    dtype: "DTypeLike",
    seed: Seed,
) -> Network:
    from tngraph.graph.graphs import edge_indices

    _require_positive(bond=bond, physical=physical)
    legs = edge_indices(graph)
    sizes = {index: edge.get("size", bond) for held in legs.values() for index, edge in held}
    terms = {node: [index for index, _ in held] for node, held in legs.items()}
    for index, node in opened.items():
        terms[node].append(index)
        sizes[index] = physical
    return placed(random(terms, opened, sizes, dtype, seed), graph)


def mps(
    sites: int, bond: int, physical: int = 2, dtype: "DTypeLike" = float, seed: Seed = 0
) -> Network:
    """A matrix product state."""
    import networkx as nx

    _require_positive(sites=sites)
    return on_graph(nx.path_graph(sites), bond, physical, dtype, seed)


def mpo(
    sites: int, bond: int, physical: int = 2, dtype: "DTypeLike" = float, seed: Seed = 0
) -> Network:
    """A matrix product operator."""
    import networkx as nx

    _require_positive(sites=sites)
    opened = {(kind, site): site for kind in ("site", "input") for site in range(sites)}
    return _with_open(nx.path_graph(sites), bond, physical, opened, dtype, seed)


def ring(
    sites: int, bond: int, physical: int = 2, dtype: "DTypeLike" = float, seed: Seed = 0
) -> Network:
    """A periodic matrix product state."""
    import networkx as nx

    _require_positive(sites=sites)
    graph: nx.MultiGraph[int] = nx.MultiGraph([(site, (site + 1) % sites) for site in range(sites)])
    return on_graph(graph, bond, physical, dtype, seed)


def tree(
    sites: int, bond: int, physical: int = 2, dtype: "DTypeLike" = float, seed: Seed = 0
) -> Network:
    """A balanced binary tree, with the sites on its leaves."""
    import networkx as nx

    _require_positive(sites=sites)
    graph: nx.Graph[Any] = nx.empty_graph(sites)
    level: list[Any] = list(range(sites))
    while len(level) > 1:
        parents: list[Any] = [("node", len(graph) + at) for at in range(len(level) // 2)]
        graph.add_edges_from((level[at], parents[at // 2]) for at in range(2 * len(parents)))
        level = parents + level[2 * len(parents) :]
    opened = {("site", site): site for site in range(sites)}
    return _with_open(graph, bond, physical, opened, dtype, seed)


def peps(
    rows: int,
    columns: int,
    bond: int,
    physical: int = 2,
    dtype: "DTypeLike" = float,
    seed: Seed = 0,
) -> Network:
    """A state on a square lattice, whose nodes are (row, column)."""
    import networkx as nx

    _require_positive(rows=rows, columns=columns)
    return on_graph(nx.grid_2d_graph(rows, columns), bond, physical, dtype, seed)


def mera(
    sites: int, bond: int, physical: int = 2, dtype: "DTypeLike" = float, seed: Seed = 0
) -> Network:
    """A periodic binary MERA of random isometries and unitary disentanglers. Its norm is 1."""
    _require_positive(sites=sites, bond=bond, physical=physical)
    if sites < 2 or sites & (sites - 1):
        raise ValueError(f"a binary MERA needs a power of two of sites, not {sites}")
    generator, tensors = np.random.default_rng(seed), dict[Any, Tensor]()

    def add(name: Any, below: list[Index], above: list[Index], size: int, coarse: int) -> None:
        shape = size * size, coarse ** len(above)
        columns = np.linalg.qr(random_array(shape, np.dtype(dtype), generator))[0]
        tensors[name] = Tensor(columns.reshape(size, size, *[coarse] * len(above)), below + above)

    output: list[Index] = [("site", site) for site in range(sites)]
    wires, size, layer = output, physical, 0
    while (count := len(wires)) > 2:
        middle: list[Index] = [("middle", layer, at) for at in range(count)]
        top: list[Index] = [("top", layer, at) for at in range(count // 2)]
        coarse = min(bond, size * size)
        for at in range(count // 2):
            pair = 2 * at + 1, (2 * at + 2) % count
            below, above = [wires[i] for i in pair], [middle[i] for i in pair]
            add(("disentangler", layer, at), below, above, size, size)
            add(("isometry", layer, at), middle[2 * at : 2 * at + 2], [top[at]], size, coarse)
        wires, size, layer = top, coarse, layer + 1
    add("root", wires, [], size, 1)
    return Network(tensors, output)
