"""Where a networkx graph put the tensors of the network that was made from it."""

from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from tngraph.graph.graph import G, Graph

if TYPE_CHECKING:
    import networkx as nx

POSITIONS: WeakKeyDictionary[Graph, dict[Any, Any]] = WeakKeyDictionary()
"""For pictures alone: they are no part of a network's value."""


def positions_of(graph: "nx.Graph[Any]") -> dict[Any, Any]:
    return {node: data["pos"] for node, data in graph.nodes(data=True) if "pos" in data}


def placed(network: G, graph: "nx.Graph[Any]") -> G:
    """The same network, which is now drawn at the `pos` of the graph's nodes, if they have one."""
    if positions := positions_of(graph):
        POSITIONS[network] = positions
    return network
