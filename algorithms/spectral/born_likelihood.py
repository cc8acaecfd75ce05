"""The loss of a uniform Born machine at given lengths, and its gradient."""

import math
from typing import NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.observations import Observations
from tngraph.algorithms.spectral.string_model import Sample
from tngraph.algorithms.spectral.strings import Strings
from tngraph.algorithms.spectral.trie import Trie, string_cell
from tngraph.linalg import dot

_LONGEST_WHOLE, _SHORTEST_PIECE, _LONGEST_PIECE = 512, 64, 128


class Pieces(NamedTuple):
    """Strings, with the long ones cut up, since only different strings are computed together."""

    strings: Strings
    weights: np.ndarray
    counts: np.ndarray
    cuts: np.ndarray
    """For each, 1 or 0 for whether it begins at a cut, and for whether it ends at one."""

    @classmethod
    def of(cls, sample: Sample, random: np.random.Generator) -> "Pieces":
        strings, weights, counts = sample
        long = np.flatnonzero(strings.lengths > _LONGEST_WHOLE)
        owners, offsets = [np.arange(len(weights))], [np.zeros(len(weights), int)]
        for row, length in zip(long, strings.lengths[long], strict=True):
            places = random.integers(_SHORTEST_PIECE, _LONGEST_PIECE, length // _SHORTEST_PIECE)
            places = places.cumsum()[places.cumsum() < length]
            owners.append(np.full(len(places), row))
            offsets.append(places)
        order = np.argsort(np.concatenate(owners), kind="stable")
        owner, offset = np.concatenate(owners)[order], np.concatenate(offsets)[order]
        lengths = np.diff(strings.starts[owner] + offset, append=len(strings.symbols))
        cuts = np.c_[offset > 0, offset + lengths < strings.lengths[owner]].astype(int)
        return cls(Strings(strings.symbols, lengths), weights[owner], counts[owner], cuts)

    def take(self, part: Observations) -> "Pieces":
        return Pieces(self.strings.take(part.rows), part.weights, part.counts, self.cuts[part.rows])


class Weights(NamedTuple):
    """A cut has a start and a final vector of its own, so that it does not blur the true ones."""

    starts: np.ndarray
    """Of a string, and after a cut."""
    matrices: np.ndarray
    """By symbol, state and next state."""
    finals: np.ndarray
    """Of a string, and before a cut."""

    @classmethod
    def at(cls, point: np.ndarray, symbols: int) -> "Weights":
        """Views of a flat vector."""
        bond = (math.isqrt(4 + symbols * len(point)) - 2) // symbols
        starts, matrices, finals = np.split(point, [2 * bond, -2 * bond])
        return cls(starts.reshape(2, -1), matrices.reshape(-1, bond, bond), finals.reshape(2, -1))

    @property
    def bond(self) -> int:
        return len(self.starts[0])

    def point(self) -> np.ndarray:
        return np.concatenate([array.ravel() for array in self])


class Likelihood:
    """Of pieces, each given its length."""

    def __init__(self, pieces: Pieces, symbols: int, bond: int, backend: tg.Backend) -> None:
        self.symbols, self.shares = symbols, pieces.weights / pieces.weights.sum()
        self.groups = []
        for cuts in np.unique(pieces.cuts, axis=0):
            mask = (pieces.cuts == cuts).all(1)
            group = _Group(pieces.strings.take(mask), self.shares[mask], bond, backend)
            self.groups.append((cuts, mask, group))

    def logs(self, point: np.ndarray) -> np.ndarray:
        """For each piece, ln p(piece | its length)."""
        weights, logs = Weights.at(point, self.symbols), np.zeros(len(self.shares))
        for (first, last), mask, group in self.groups:
            logs[mask] = group.logs(weights.starts[first], weights.matrices, weights.finals[last])
        return logs

    def __call__(self, point: np.ndarray, decay: float = 0.0) -> tuple[float, np.ndarray]:
        """The mean of -logs, with a penalty of the strength `decay`; and its gradient."""
        total, gradient = 0.0, np.zeros_like(point)
        weights, by = Weights.at(point, self.symbols), Weights.at(gradient, self.symbols)
        for (first, last), _, group in self.groups:
            arrays = weights.starts[first], weights.matrices, weights.finals[last]
            loss, slopes = group.loss(*arrays, decay)
            total += loss
            for own, slope in zip(
                (by.starts[first], by.matrices, by.finals[last]), slopes, strict=True
            ):
                own += slope
        return total, gradient


class _Group:
    """Strings that share a start and a final vector."""

    def __init__(self, strings: Strings, shares: np.ndarray, bond: int, backend: tg.Backend):
        self.backend, self.lengths = backend, strings.lengths
        self.by_length = np.bincount(strings.lengths, shares)
        self.chain = tg.Dag(1, [np.arange(len(self.by_length) - 1)])  # a node for each length
        self.parts = []
        for rows, trie in Trie.parts(strings, 2 * bond):
            ending, passing = trie.ending(shares[rows]), trie.passing(shares[rows])
            self.parts.append((trie, backend.from_host(ending), backend.from_host(passing)))

    def logs(self, *arrays: np.ndarray) -> np.ndarray:
        start, matrices, final = map(self.backend.from_host, arrays)
        cell, found = string_cell(matrices), []
        for trie, _, _ in self.parts:
            states = trie.forward(cell, start[None])
            squares = self.backend.to_host(states.vectors @ final) ** 2 + 1e-30
            found.append((np.log(squares) + 2 * trie.log_scales(states))[trie.ends])
        totals = _Totals(self.chain, matrices, start, final)
        return np.asarray(np.concatenate(found) - totals.logs[self.lengths])

    def loss(
        self, start: tg.Array, matrices: tg.Array, final: tg.Array, decay: float
    ) -> tuple[float, list[np.ndarray]]:
        """The loss ignores the weights' scale, so plain weight decay would do nothing. Instead the
        penalty is how far the weights' norms overstate the total at each length: the logarithm of
        |start|^2 |matrices|^(2 length) |final|^2 / total, which is 0 for one state."""
        backend, arrays = self.backend, (start, matrices, final)
        mean_length = self.by_length @ np.arange(len(self.by_length))
        powers = decay * np.array([self.by_length.sum(), mean_length, self.by_length.sum()])
        norms = np.array([np.square(array).sum() for array in arrays])
        start, matrices, final = map(backend.from_host, arrays)
        totals, shares = _Totals(self.chain, matrices, start, final), (1 - decay) * self.by_length
        loss, cell = shares @ totals.logs + powers @ np.log(norms), string_cell(matrices)
        halves = totals.half_gradients(shares)
        for trie, ends, passes in self.parts:
            states = trie.forward(cell, start[None])
            values = states.vectors @ final
            squares = values * values + 1e-30
            loss -= dot(ends, backend.xp.log(squares))
            loss -= 2 * dot(passes, backend.xp.log(states.norms))
            by = trie.backward(cell, states, final, ends * values / squares)
            own = by.sources[0], by.tensors[0].data, by.readout
            halves = [total - part for total, part in zip(halves, own, strict=True)]
        terms = zip(halves, powers / norms, arrays, strict=True)
        return float(loss), [2 * (backend.to_host(half) + rate * a) for half, rate, a in terms]


class _Totals:
    """The sum of the squared values at each length. Two copies of the automaton run side by side,
    and their symbol is summed."""

    def __init__(self, chain: tg.Dag, matrices: tg.Array, start: tg.Array, final: tg.Array):
        copies = tg.Tensor(matrices, "s a b"), tg.Tensor(matrices, "s c d")
        self.chain, self.start, self.final = chain, start, final
        self.backend, self.readout = tg.backend_of(start), _outer(final).vector()
        self.cell = tg.Cell(*copies, inputs=["a c"], output="b d")
        self.states = chain.forward(self.cell, _outer(start).vector()[None])
        self.values = self.backend.to_host(self.states.vectors @ self.readout).clip(1e-280)
        self.logs = np.log(self.values) + np.log(self.backend.to_host(self.states.norms)).cumsum()

    def half_gradients(self, shares: np.ndarray) -> list[tg.Array]:
        """Of `shares @ logs`, by one copy's start, matrices and final vector."""
        cotangent = self.backend.from_host(shares / self.values)
        by = self.chain.backward(self.cell, self.states, self.readout, cotangent)
        by_start = _outer(self.start).with_vector(by.sources).data @ self.start
        by_final = _outer(self.final).with_vector(by.readout).data @ self.final
        return [by_start, by.tensors[0].data, by_final]


def _outer(vector: tg.Array) -> tg.Tensor:
    return tg.Tensor(vector[:, None] * vector, "a c")
