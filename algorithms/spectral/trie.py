"""A batch of strings as the tree of their prefixes, over which an automaton runs."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import tngraph as tg
from tngraph.algorithms.spectral.strings import Strings, distinct

_ENTRIES = 2**24  # in the states of one trie


def string_cell(matrices: tg.Array) -> tg.Cell:
    """From an array of (symbol, state, next state)."""
    return tg.Cell(tg.Tensor(matrices, "s a b"), inputs=["a"], output="b", symbol="s")


class Trie(tg.Dag):
    """Node 0 is the empty prefix. The others lie by length, and then by their last symbol."""

    def __init__(self, strings: Strings) -> None:
        order = np.argsort(-strings.lengths, kind="stable")
        longer = np.cumsum(np.bincount(strings.lengths)[::-1])[::-1][1:]
        starts, text = strings.starts[order], strings.symbols.astype(int)
        first, width = 0, 1  # of the last level: its first node, and its number of nodes
        places, ends = np.zeros((2, len(order)), int)  # of each string: in that level, and in all
        parents, symbols = [np.zeros(0, int)], [np.zeros(0, int)]
        for depth, count in enumerate(longer.tolist()):
            keys, places = distinct(text[starts[:count] + depth] * width + places[:count])
            own, parent = np.divmod(keys, width)
            parents.append(first + parent)
            symbols.append(own)
            first, width = first + width, len(keys)
            ends[:count] = first + places
        super().__init__(1, [np.concatenate(parents)], np.concatenate(symbols))
        self.ends = ends[np.argsort(order)]
        """Each string's node."""

    @classmethod
    def parts(cls, strings: Strings, width: int) -> Iterator[tuple[slice, "Trie"]]:
        """Tries small enough for `width` numbers on each node."""
        return ((rows, cls(part)) for rows, part in strings.parts(_ENTRIES // width + 1))

    def ending(self, weights: Any = None) -> np.ndarray:
        """For each node, the weight of the strings that end there."""
        return np.bincount(self.ends, weights, self.size).astype(float)

    def passing(self, weights: Any = None) -> np.ndarray:
        """For each node, the weight of the strings that begin with it."""
        return self.sum_above(self.ending(weights))
