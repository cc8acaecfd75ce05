"""Sparse Hankel blocks, counted in time linear in the strings.

Each string is put between a start mark and an end mark. A row that begins with the mark then counts
prefixes, and any other substrings; so too for columns and the end. All are linear in one state.
"""

from typing import Any

import numpy as np
from scipy import sparse

import tngraph as tg
from tngraph.algorithms.spectral.recovery import inverse_factors
from tngraph.algorithms.spectral.strings import Strings, distinct

STATISTICS = ("substring", "prefix", "string")
_SOFTENING = 5.0  # added to a count, before its root scales a row or a column


class Hankel:
    """Its basis is the most frequent words. Word 0 is empty, and every part of a word is a word."""

    def __init__(
        self,
        strings: Strings,
        weights: np.ndarray,
        symbols: int,
        statistics: str,
        basis: int,
        longest: int,
    ) -> None:
        self.symbols, self.statistics, self.total = symbols, statistics, weights.sum()
        spans = strings.lengths + 2
        text, inner = np.full(spans.sum(), symbols + 1, np.int32), np.ones(spans.sum(), bool)
        text[firsts := spans.cumsum() - spans] = symbols
        inner[firsts] = inner[firsts + spans - 1] = False
        text[inner], each = strings.symbols, np.repeat(weights, spans)
        starting, ending = self._survey(text, each, basis, longest)
        size, gaps = len(self.counts), np.flatnonzero(text != symbols)
        # Only the longest words on the two sides of a gap are counted. They imply the shorter.
        self.pairs = sparse.csr_array((each[gaps], (ending[gaps], starting[gaps])), (size, size))
        gaps = np.flatnonzero(inner)
        keys, rows = distinct(text[gaps].astype(int) * size + ending[gaps])
        self.between, self.before = np.divmod(keys, size)
        """For each row of `triples`, a symbol and the word before it."""
        self.triples = sparse.csr_array((each[gaps], (rows, starting[gaps + 1])), (len(keys), size))

    def _survey(self, text: np.ndarray, each: np.ndarray, basis: int, longest: int) -> Any:
        """Finds the words. Returns the longest that begins, and that ends, at each place."""
        width, begin, end = self.symbols + 2, self.symbols, self.symbols + 1
        starting, ending = np.zeros((2, len(text) + 1), np.int32)
        places, words = np.arange(len(text)), np.zeros(len(text), int)
        self.counts = np.array([each[text != begin].sum()])
        self.marks = np.zeros((1, 2), bool)
        """Whether each word has the start mark, and the end mark."""
        self.shorter = np.zeros((1, 2), int)
        """Each word without its first symbol, and without its last."""
        first = 0  # of the words of the last length
        for length in range(1, longest + 2):
            own, codes = distinct((words - first) * width + text[places + length - 1])
            counts = np.bincount(codes, each[places])
            parents, last = own // width + first, own % width
            marks = np.c_[self.marks[parents, 0] | (last == begin), last == end]
            eligible = [self._eligible(m)[0] for m in (self.marks, marks)]
            known = np.sort(np.r_[self.counts[eligible[0]], counts[eligible[1]]])
            least = known[-basis - 1] if len(known) > basis else 0
            kept = (counts > least) | (length == 1)
            kept &= marks.any(1) | (length <= longest)
            if not kept.any():
                break
            first, numbers = len(self.counts), np.zeros(len(counts), np.int32)
            numbers[kept] = first + np.arange(kept.sum())
            words = numbers[codes]
            places, words = places[words > 0], words[words > 0]
            tails = np.zeros(kept.sum(), int)
            tails[words - first] = ending[places + length]
            self.shorter = np.r_[self.shorter, np.c_[tails, parents[kept]]]
            self.counts = np.r_[self.counts, counts[kept]]
            self.marks = np.r_[self.marks, marks[kept]]
            starting[places] = ending[places + length] = words
            going = text[places + length - 1] != end
            places, words = places[going], words[going].astype(int)
        return starting, ending

    def _eligible(self, marks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which words may be rows, and which columns."""
        begins, ends = marks.T
        rows = ~ends & (begins | (self.statistics == "substring"))
        return rows, ~begins & (ends | (self.statistics != "string"))

    def _side(self, side: int, basis: int) -> Any:
        """From the longest word at a gap to the chosen words that it implies, each scaled."""
        words = np.flatnonzero(self._eligible(self.marks)[side])
        mark = words[self.marks[words, side]][0]
        ranked = words[np.argsort(-self.counts[words], kind="stable")]
        chosen = np.r_[mark, ranked[ranked != mark][: basis - 1]]
        size = len(self.counts)
        longer, part, pairs = np.arange(size), np.arange(size), []
        while len(longer):
            pairs.append([longer, part])
            longer, part = longer[part > 0], self.shorter[part[part > 0], side]
        implied = sparse.csc_array((np.ones(len((at := np.hstack(pairs))[0])), at), (size, size))
        scales = (self.counts[chosen] + _SOFTENING) ** -0.5
        return implied[:, chosen] * scales, scales[0]

    def block(self, basis: int) -> Any:
        return self._side(0, basis)[0].T @ self.pairs @ self._side(1, basis)[0]

    def weights(self, basis: int, rank: int, backend: tg.Backend) -> tuple[tg.Array, ...]:
        """The start, core and final vector. Their leading parts are those of any lower rank."""
        (rows, first), (columns, last) = self._side(0, basis), self._side(1, basis)
        block = (rows.T @ self.pairs @ columns).toarray()
        factors = inverse_factors(tg.Tensor(block, "u v").to(backend), "u", rank)
        left, right = map(np.asarray, factors)  # the sparse counts are on the host
        before, after = rows @ left, self.triples @ (columns @ right)
        # Each row of `triples` is a node, which follows its word by its symbol.
        dag = tg.Dag(len(before), [self.before], self.between)
        shifted = dag.moments(backend.from_host(before), backend.from_host(after), self.symbols)
        start, final = block[0] @ right / (first * self.total), block[:, 0] @ left / last
        core = tg.Tensor(shifted, "s a b").transpose("a s b").data
        return backend.from_host(start), core, backend.from_host(final)
