"""A tree as a list of real nodes on the host, each a site or a fork with two children."""

import math
from collections.abc import Container
from typing import NamedTuple

import numpy as np

from tngraph.graph.tensor import Index
from tngraph.trees.kernels.layout import WIDTH
from tngraph.trees.skeleton import Skeleton

_TABLE_ENTRIES = 2**15  # so that a merged node stays in cache
_TIMES = np.array([[1, 1j], [1j, -1]]).reshape(1, 2, 1, 2, 1)  # products of the units 1 and i


class Node(NamedTuple):
    """Children come before their parent in a list, and the root is last."""

    size: int
    """Of the leg towards the root."""
    columns: tuple[int, ...] = ()
    """Of a site: those whose values are its digits. With none, it fills a place."""
    children: tuple[int, ...] = ()
    array: np.ndarray = np.empty(0)
    """Of a fork: its axes are the first child, the second child, and the leg towards the root."""


def binary_nodes(tree: Skeleton, power: int) -> list[Node]:
    """Of a canonical tree on the host. The forks of a real one are isometries.

    With `power` 1 the sites keep their order, which defines the distribution. With 2 the smaller
    child is first, so that a walk goes down a chain with a vector.
    """
    column = {site: at for at, site in enumerate(tree.sites)}
    nodes: list[Node] = []
    counts: list[int] = []  # of the sites under each node
    behind: dict[Index, int] = {}

    def add(node: Node) -> int:
        counts.append(len(node.columns) + sum(counts[child] for child in node.children))
        nodes.append(node)
        return len(nodes) - 1

    for number, up in reversed(list(tree.downwards())):
        tensor = tree[number]
        legs = [leg for leg in tensor.indices if leg is not up]
        children = [
            add(Node(tree.size(leg), (column[leg],))) if leg in column else behind[leg]
            for leg in legs
        ]
        order = list(range(len(legs)))
        if power == 2:
            order.sort(key=lambda at: counts[children[at]])
        array = tensor.transpose([legs[at] for at in order] + [up] * (up is not None)).data
        children = [children[at] for at in order]
        while len(children) < 2:
            children.append(add(Node(1)))
        while len(children) > 2:
            first, second, *others = children
            pair = nodes[first].size, nodes[second].size
            isometry, array = np.linalg.qr(array.reshape(math.prod(pair), -1))
            children = [add(_fork(first, second, isometry.reshape(*pair, -1))), *others]
        first, second = children
        array = array.reshape(nodes[first].size, nodes[second].size, -1)
        behind[up] = add(_fork(first, second, array))
    return _real(nodes, power) if tree.dtype.kind == "c" else nodes


def _fork(first: int, second: int, array: np.ndarray) -> Node:
    return Node(array.shape[2], (), (first, second), array)


def _real(nodes: list[Node], power: int) -> list[Node]:
    """Each bond twice as large, for the real and the imaginary parts of what it carries."""
    found = []
    for node in nodes:
        if node.children:
            first, second = (2 if nodes[child].children else 1 for child in node.children)
            terms = node.array[:, None, :, None] * _TIMES[:, :first, :, :second]
            parts = [terms.real] if node is nodes[-1] and power == 1 else [terms.real, terms.imag]
            array = np.stack(parts, -1).reshape(len(terms) * first, -1, node.size * len(parts))
            node = node._replace(size=array.shape[2], array=array)
        found.append(node)
    return found


def merged(nodes: list[Node], most: int, apart: Container[int] = ()) -> list[Node]:
    """Fewer nodes, for the same value: neighbouring sites become one, of at `most` this size.

    What a small subtree sends up is then looked up. The columns `apart` are left as they are.
    """
    found = dict(enumerate(nodes))
    for at, node in enumerate(nodes):
        while node.children and (larger := _absorbed(found, node, most, apart)):
            found[at] = node = larger
    place = {old: new for new, old in enumerate(found)}
    return [
        n._replace(children=tuple(place[child] for child in n.children)) for n in found.values()
    ]


def _absorbed(nodes: dict[int, Node], fork: Node, most: int, apart: Container[int]) -> Node | None:
    """The fork times a child, if two of their three lower legs are sites that can be merged.

    The nodes that this replaces are removed.
    """
    for side in (0, 1):
        lower = nodes[fork.children[side]]
        if not lower.children:
            continue
        legs = [*lower.children, fork.children[1 - side]]
        order = sorted(range(3), key=lambda axis: bool(nodes[legs[axis]].children))  # sites first
        high, low, third = (legs[axis] for axis in order)
        site = Node(nodes[high].size * nodes[low].size, nodes[high].columns + nodes[low].columns)
        shape = site.size, nodes[third].size, fork.size
        entries = site.size * nodes[third].size * max(fork.size, WIDTH)
        if nodes[low].children or site.size > most or entries > _TABLE_ENTRIES:
            continue
        if any(column in apart for column in site.columns):
            continue
        array = np.tensordot(lower.array, fork.array, (2, side))
        nodes[high] = site
        del nodes[low], nodes[fork.children[side]]
        return _fork(high, third, array.transpose(*order, 3).reshape(shape))
    return None
