"""A batch of strings as the tree of their prefixes, over which an automaton runs level by level."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.spectral.strings import Strings

_ENTRIES = 2**24  # in the states of one trie


class States(NamedTuple):
    vectors: tg.Array
    """A row for each prefix."""
    norms: tg.Array
    """What each row was divided by, after its last symbol."""


class Trie:
    """Node 0 is the empty prefix. A level's nodes lie by symbol, so each symbol is one product."""

    def __init__(self, strings: Strings, backend: tg.Backend) -> None:
        order = np.argsort(-strings.lengths, kind="stable")
        longer = np.cumsum(np.bincount(strings.lengths)[::-1])[::-1][1:]
        starts, at, size = strings.starts[order], np.zeros(len(order), int), 1
        parents, symbols = [np.zeros(1, int)], [np.full(1, -1)]
        self.levels: list[tuple[slice, list[tuple[int, slice, tg.Array]]]] = []
        """Each level's nodes, and by symbol: that, its nodes and their parents."""
        for depth, count in enumerate(longer):
            keys = strings.symbols[starts[:count] + depth].astype(int) * size + at[:count]
            keys, places = np.unique(keys, return_inverse=True)
            own, parent = np.divmod(keys, size)
            cuts = [0, *(np.flatnonzero(own[1:] != own[:-1]) + 1).tolist(), len(keys)]
            above = backend.from_host(parent)
            groups = [
                (int(own[a]), slice(size + a, size + b), above[a:b]) for a, b in pairwise(cuts)
            ]
            self.levels.append((slice(size, size + len(keys)), groups))
            parents.append(parent)
            symbols.append(own)
            at[:count], size = places + size, size + len(keys)
        self.parents, self.symbols = np.concatenate(parents), np.concatenate(symbols)
        self.ends = at[np.argsort(order)]
        """Each string's node."""
        self.backend = backend

    @classmethod
    def parts(
        cls, strings: Strings, width: int, backend: tg.Backend
    ) -> Iterator[tuple[slice, "Trie"]]:
        """Tries small enough for `width` numbers on each node."""
        return ((rows, cls(part, backend)) for rows, part in strings.parts(_ENTRIES // width + 1))

    def forward(self, start: tg.Array, matrices: tg.Array, least: float = 0.0) -> States:
        """`matrices` has the axes (symbol, state, next state). A state under `least` is zero."""
        backend, dtype = self.backend, self.backend.dtype(matrices)
        vectors = backend.zeros((len(self.parents), len(start)), dtype)
        norms = backend.zeros([len(self.parents)], np.finfo(dtype).dtype) + 1
        ones, tiny = backend.xp.ones_like(start.real), float(np.finfo(dtype).tiny)
        vectors[0], each = start, list(matrices)
        for level, groups in self.levels:
            own = vectors[level]
            for symbol, nodes, parents in groups:
                vectors[nodes] = vectors[parents] @ each[symbol]
            norms[level] = sizes = abs(own) @ ones + tiny
            own *= ((sizes > least) / sizes if least else 1 / sizes)[:, None]
        return States(vectors, norms)

    def backward(
        self, states: States, matrices: tg.Array, shares: tg.Array, final: tg.Array
    ) -> tuple[tg.Array, tg.Array, tg.Array]:
        """From a loss's derivatives by each node's value, `states.vectors @ final`, to those by the
        start, the matrices and `final`. The loss must be of the values before they were divided.
        """
        each, by_matrices = [matrix.T for matrix in matrices], matrices * 0
        pulls, sums = shares[:, None] * final, list(by_matrices)
        for level, groups in reversed(self.levels):
            pulls[level] /= states.norms[level][:, None]
            for symbol, nodes, parents in groups:
                sums[symbol] += states.vectors[parents].T @ (own := pulls[nodes])
                pulls[parents] += own @ each[symbol]
        return pulls[0], by_matrices, shares @ states.vectors

    def pairs(self, before: tg.Array, after: tg.Array, symbols: int) -> tg.Array:
        """For each symbol, the sum over its nodes of the parent's row times the node's."""
        shape = symbols, before.shape[1], after.shape[1]
        sums = self.backend.zeros(shape, self.backend.dtype(after))
        for _, groups in self.levels:
            for symbol, nodes, parents in groups:
                sums[symbol] += before[parents].T @ after[nodes]
        return sums

    def along(self, values: np.ndarray) -> np.ndarray:
        """For each node, the sum of the values on the way to it."""
        sums = values.astype(float)
        for level, _ in self.levels:
            sums[level] += sums[self.parents[level]]
        return sums

    def ending(self, weights: Any = None) -> np.ndarray:
        """For each node, the weight of the strings that end there."""
        return np.bincount(self.ends, weights, len(self.parents)).astype(float)

    def passing(self, weights: Any = None) -> np.ndarray:
        """For each node, the weight of the strings that begin with it."""
        sums = self.ending(weights)
        for level, _ in reversed(self.levels):
            np.add.at(sums, self.parents[level], sums[level])
        return sums
