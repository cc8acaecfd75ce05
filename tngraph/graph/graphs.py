"""Networks to and from networkx graphs."""

from dataclasses import dataclass
from typing import Any

import networkx as nx

from tngraph.backends import as_array
from tngraph.graph.graph import Graph
from tngraph.graph.tensor import Index, Tensor


@dataclass(frozen=True)
class Hyperedge:
    """The node of an index that three or more tensors hold."""

    index: Index


def to_networkx(network: Graph) -> "nx.MultiGraph[Any]":
    graph: nx.MultiGraph[Any] = nx.MultiGraph(output=network.output, exponent=network.exponent)
    graph.add_nodes_from((name, {"tensor": tensor}) for name, tensor in network.items())
    for index, size in network.sizes.items():
        holders = list(network.holders(index))
        if len(holders) > 2:
            for name in holders:
                graph.add_edge(name, Hyperedge(index), index, index=index, size=size)
        elif len(holders) == 2 or network[holders[0]].indices.count(index) > 1:
            graph.add_edge(holders[0], holders[-1], index, index=index, size=size)
    return graph


def edge_indices(graph: "nx.Graph[Any]") -> dict[Any, list[tuple[Index, dict[str, Any]]]]:
    """For each node, the index and the attributes of each edge at it, in the order of `edges`."""
    legs: dict[Any, list[tuple[Index, dict[str, Any]]]] = {node: [] for node in graph}
    edges: Any = graph.edges
    for *edge, attributes in (
        edges(keys=True, data=True) if graph.is_multigraph() else edges(data=True)
    ):
        for node in edge[:2]:
            legs[node].append((attributes.get("index", ("bond", *edge)), attributes))
    return legs


def from_networkx(graph: "nx.Graph[Any]") -> tuple[dict[Any, Tensor], Any, int]:
    """A network's tensors, output and exponent."""
    tensors, legs = {}, edge_indices(graph)
    for node, attributes in graph.nodes(data=True):
        if "tensor" in attributes:
            tensors[node] = attributes["tensor"]
        elif "array" in attributes:
            array, indices = as_array(attributes["array"]), [index for index, _ in legs[node]]
            if array.ndim - len(indices) not in (0, 1):
                raise ValueError(
                    f"the array of node {node!r} has {array.ndim} axes; it needs one for each of "
                    f"its {len(indices)} edges, and may have one more for an open index"
                )
            tensors[node] = Tensor(array, [*indices, ("site", node)][: array.ndim])
        elif not isinstance(node, Hyperedge):
            raise ValueError(
                f"node {node!r} has no 'tensor' or 'array' attribute. For random tensors on a "
                "graph, use tngraph.builders.on_graph"
            )
    return tensors, graph.graph.get("output"), graph.graph.get("exponent", 0)
