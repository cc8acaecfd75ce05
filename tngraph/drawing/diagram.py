"""What there is to draw: nodes, bonds and legs, with no places yet."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array, csgraph

from tngraph.graph.graph import Name
from tngraph.graph.tensor import Index, Tensor


@dataclass(frozen=True)
class Hub:
    """The name of the dot where the lines of a hyperedge meet."""

    index: Index


class Edge(NamedTuple):
    start: int
    end: int
    label: Index


class Leg(NamedTuple):
    node: int
    label: Index


class Shape:
    """A simple graph on the nodes 0, 1, 2 and so on."""

    def __init__(self, count: int, pairs: Iterable[tuple[int, int]]) -> None:
        self.count = count
        self.pairs = sorted({(min(pair), max(pair)) for pair in pairs if pair[0] != pair[1]})
        self.neighbours: list[list[int]] = [[] for _ in range(count)]
        for a, b in self.pairs:
            self.neighbours[a].append(b)
            self.neighbours[b].append(a)
        self.degrees = np.array([len(others) for others in self.neighbours], int)
        self.starts, self.ends = np.array(self.pairs, int).reshape(-1, 2).T
        half = coo_array((np.ones(len(self.pairs)), (self.starts, self.ends)), (count, count))
        self.matrix = (half + half.T).tocsr()
        parts, self.parts = csgraph.connected_components(self.matrix, directed=False)
        self.is_connected = parts == 1
        self.is_tree = self.is_connected and len(self.pairs) == count - 1

    def distances(self, sources: int | Sequence[int]) -> np.ndarray:
        """Of each node, in edges, from the nearest source."""
        return np.asarray(csgraph.dijkstra(self.matrix, indices=sources, min_only=True))

    def walk(self, start: int, behind: int = -1) -> list[int]:
        """The nodes from `start`, away from `behind`, up to an end or a fork, or around a ring."""
        path = [start]
        while path[-1] == start or self.degrees[path[-1]] == 2:
            ahead = [node for node in self.neighbours[path[-1]] if node != behind]
            if not ahead or ahead[0] == start:
                break
            behind = path[-1]
            path.append(ahead[0])
        return path


class Diagram:
    """The nodes are the tensors, in their order, and then the hubs."""

    def __init__(self, tensors: Mapping[Name, Tensor], output: Iterable[Index]) -> None:
        self.tensors, self.output = tensors, dict.fromkeys(output)
        self.names: list[Any] = list(tensors)
        self.sizes: dict[Index, int] = {}
        self.holders: dict[Index, list[int]] = {index: [] for index in self.output}
        for node, tensor in enumerate(tensors.values()):
            for index, size in zip(tensor.indices, tensor.shape, strict=True):
                self.holders.setdefault(index, []).append(node)
                self.sizes[index] = size
        ends = {index: len(held) + (index in self.output) for index, held in self.holders.items()}
        self.is_spin_model = max(ends.values(), default=0) > 2 and all(
            len(tensor.indices) <= 2 for tensor in tensors.values()
        )
        """Whether the indices are spins, and the tensors their couplings. Each spin gets a hub."""
        self.bonds: list[Edge] = []
        self.loops: list[Leg] = []
        self.legs: list[Leg] = []
        for index, holders in self.holders.items():
            if ends[index] > 2 or self.is_spin_model:
                hub = len(self.names)
                self.names.append(Hub(index))
                self.bonds += [Edge(holder, hub, index) for holder in holders]
                self.legs += [Leg(hub, index)] * (index in self.output)
            elif len(holders) == 1:
                self.legs.append(Leg(holders[0], index))
            elif holders[0] == holders[1]:
                self.loops.append(Leg(holders[0], index))
            else:
                self.bonds.append(Edge(holders[0], holders[1], index))
        self.legs_at: list[list[Leg]] = [[] for _ in self.names]
        for leg in self.legs:
            self.legs_at[leg.node].append(leg)
        self.shape = Shape(len(self.names), [(bond.start, bond.end) for bond in self.bonds])

    def part(self, nodes: Iterable[int]) -> "Diagram":
        """These tensors alone. The indices that joined them to the others are open."""
        kept = dict.fromkeys(nodes)
        tensors = {self.names[node]: self.tensors[self.names[node]] for node in kept}
        held = dict.fromkeys(index for tensor in tensors.values() for index in tensor.indices)
        cut = [index for index in held if not all(node in kept for node in self.holders[index])]
        return Diagram(tensors, [*(index for index in self.output if index in held), *cut])


@dataclass
class Layout:
    """Places are complex numbers, in units of the distance between close nodes."""

    points: np.ndarray
    tips: dict[Leg, complex]
    """Where legs end. The others find room for themselves."""
    style: str = "free"
    """One of free, lattice, row, hierarchy, layers and radial."""
    rise: float = 1.0
    """From one level of a hierarchy to the next."""

    def moved(self, factor: float, shift: complex = 0) -> "Layout":
        tips = {leg: factor * tip + shift for leg, tip in self.tips.items()}
        return replace(
            self, points=factor * self.points + shift, tips=tips, rise=factor * self.rise
        )
