"""A batch of binary trees as arrays. A tree is a token, or a pair of trees. Nothing recurses."""

import os
import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

import tngraph as tg
from tngraph.algorithms.spectral.columns import trees_in
from tngraph.algorithms.spectral.strings import alphabet_of, numbered
from tngraph.algorithms.symbols import in_order

_TRACE = "-NONE-"
_BRACKETS = re.compile(
    r"""  (?P<header> ^[ \t]*\*x\*.* )
        | (?P<leaf>   \( \s*+ (?P<tag>[^\s()]++) \s++ (?P<word>[^\s()]++) \s*+ \) )
        | (?P<open>   \( \s*+ [^\s()]*+ )
        | (?P<close>  \) )
        | [^\s()]+
    """,
    re.VERBOSE | re.MULTILINE,
)
_Tree: TypeAlias = "str | tuple[_Tree, _Tree]"


def read_brackets(path: str | os.PathLike[str], words: bool = False) -> list[Any]:
    """Penn brackets as binary trees of tags, or of `words`. Inner labels are dropped, a lone child
    replaces its parent, and further children branch to the right. Traces (`-NONE-`), nodes of
    traces alone and `*x*` header lines are left out."""
    text = Path(path).read_text("utf-8-sig")
    trees: list[_Tree] = []
    open_nodes: list[list[_Tree | None]] = []  # the children of each, with None for a trace
    for found in _BRACKETS.finditer(text):
        if found["header"] and not open_nodes:
            continue
        if found["open"]:
            open_nodes.append([])
            continue
        node: _Tree | None
        if found["leaf"]:
            node = None if found["tag"] == _TRACE else found["word" if words else "tag"]
        elif found["close"] and open_nodes and open_nodes[-1]:
            node = _right_branching(open_nodes.pop())
        else:
            raise ValueError(f"{path}, line {_line(found)}: {found[0][:40]!r} is out of place")
        if open_nodes:
            open_nodes[-1].append(node)
        elif node is None:
            raise ValueError(f"{path}, line {_line(found)}: the tree has only traces")
        else:
            trees.append(node)
    if open_nodes:
        raise ValueError(f"{path} ends inside a tree: {len(open_nodes)} brackets are still open")
    if not trees:
        raise ValueError(f"{path} holds no trees")
    return trees


def _right_branching(children: "list[_Tree | None]") -> "_Tree | None":
    tree: _Tree | None = None
    for child in reversed(children):
        if child is not None:
            tree = child if tree is None else (child, tree)
    return tree


def _line(found: re.Match[str]) -> int:
    return found.string.count("\n", 0, found.start()) + 1


class Forest:
    """Nodes lie by height, the leaves first. `left` and `right` are -1 for those."""

    def __init__(self, trees: Iterable[Any], alphabet: Sequence[Any] | None = None) -> None:
        if isinstance(trees, str | tuple):
            raise TypeError("give a list of trees, not one tree")
        nodes, roots, tokens = list[tuple[int, int, int]](), list[int](), []
        for number, tree in enumerate(trees_in(trees)):
            waiting = [(tree, False)]
            while waiting:
                part, joining = waiting.pop()
                if joining:
                    b, a = roots.pop(), roots.pop()
                    roots.append(len(nodes))
                    nodes.append((1 + max(nodes[a][0], nodes[b][0]), a, b))
                elif not isinstance(part, tuple | list):
                    roots.append(len(nodes))
                    nodes.append((0, -1, -1))
                    tokens.append(part)
                elif len(part) == 2:
                    waiting += (None, True), (part[1], False), (part[0], False)
                else:
                    raise ValueError(f"tree {number} has a node of {len(part)} children, not 2")
        heights, left, right = np.array(nodes, int).reshape(-1, 3).T
        order = np.argsort(heights, kind="stable")
        self.heights = heights[order]
        place = np.append(np.argsort(order), -1)
        self.left, self.right, self.roots = place[left[order]], place[right[order]], place[roots]
        self.alphabet = in_order(alphabet_of(tokens) if alphabet is None else alphabet)
        self.symbols, self.size = numbered(tokens, self.alphabet), len(nodes)
        leaves = len(tokens)
        self.dag = tg.Dag(leaves, [self.left[leaves:], self.right[leaves:]])

    def codes(self) -> np.ndarray:
        """A number for each tree, which equal trees share, in an order of their own."""
        codes, used = np.zeros(self.size, int), len(self.alphabet)
        codes[: len(self.symbols)] = self.symbols
        for first, end in pairwise(np.bincount(self.heights).cumsum()):
            level = slice(first, end)
            pairs = codes[self.left[level]] * used + codes[self.right[level]]
            kinds, places = np.unique(pairs, return_inverse=True)
            codes[level] = used + places
            used += len(kinds)
        return np.asarray(codes[self.roots])

    def by_node(self, numbers: np.ndarray) -> np.ndarray:
        """From a number for each tree, that of each node's tree."""
        return self.dag.sum_above(np.bincount(self.roots, numbers, self.size))

    def by_symbol(self, rows: tg.Array) -> tg.Array:
        """From a row for each leaf, their sum for each symbol."""
        backend, leaves = tg.backend_of(rows), len(self.symbols)
        places = self.symbols, np.arange(leaves)
        tally = sparse.csr_array((np.ones(leaves), places), (len(self.alphabet), leaves))
        return backend.from_host(tally @ backend.to_host(rows))
