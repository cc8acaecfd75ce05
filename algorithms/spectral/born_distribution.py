"""Uniform MPSs whose squared values are normalised at each length: scores, and exact samples."""

from collections.abc import Iterator, Sequence
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

import tngraph as tg
from tngraph.algorithms.spectral.expressions import compiled
from tngraph.algorithms.spectral.lengths import Lengths
from tngraph.algorithms.spectral.matching import MOST_ENTRIES, chosen_columns
from tngraph.algorithms.spectral.uniform import UniformMPS

_ROUNDING = 1e-12  # a sum this much smaller than its terms counts as zero
_NEGLIGIBLE = 70.0  # in nats below the weight that is found, far under what a float can add to it


class Mixture(NamedTuple):
    """At each length, the automata share the probability. One with no weight there has no share."""

    automata: Sequence[UniformMPS]
    shares: Sequence[float]

    def log_probabilities(self, batch: list[Any], lengths: Lengths) -> np.ndarray:
        """Of each string."""
        sizes, logs = np.fromiter(map(len, batch), int), []
        for automaton in self.automata:
            values, scales = automaton.log_evaluate(batch)
            with np.errstate(divide="ignore"):
                logs.append(2 * (np.log(abs(values)) + scales))
        factors = self._log_factors(sizes.max(initial=0) + 1)[:, sizes]
        return np.asarray(np.logaddexp.reduce(logs + factors) + lengths.log_probabilities(sizes))

    def sample(
        self, pattern: str, lengths: Lengths | int, samples: int, random: np.random.Generator
    ) -> list[list[int]]:
        """Strings that match, whose lengths have a distribution or are fixed."""
        table, accepts = compiled(pattern, self.automata[0].alphabet)
        if not accepts.any():
            raise ValueError(f"no string that matches {pattern!r} has any weight")
        chains = [_Chain(automaton, table, accepts) for automaton in self.automata]
        if isinstance(lengths, Lengths):
            parts, sizes = self._parts_and_lengths(chains, lengths, samples, random)
        else:
            logs = self._log_matches(chains, lengths + 1)[:, lengths]
            if logs.max() == -np.inf:
                raise ValueError(
                    f"no string of length {lengths} that matches {pattern!r} has weight"
                )
            parts = random.choice(len(chains), samples, p=softmax(logs))
            sizes = np.full(samples, lengths)
        drawn = [iter(chain.sample(sizes[parts == at], random)) for at, chain in enumerate(chains)]
        return [next(drawn[part]) for part in parts]

    def _log_factors(self, stop: int) -> np.ndarray:
        """What turns a squared value into a probability, by automaton and by length < stop."""
        totals = np.zeros((len(self.automata), stop))
        for own, automaton in zip(totals, self.automata, strict=True):
            layers = _layers(automaton.to("numpy"), *compiled(".*", automaton.alphabet))
            own[:] = [scale + layer.log_weight for layer, scale in islice(layers, stop)]
        alive = totals > -np.inf
        shares = np.array(self.shares)[:, None]
        present = (shares * alive).sum(0).clip(1e-300)
        return np.where(alive, np.log(shares / present) - totals, -np.inf)

    def _log_matches(self, chains: list["_Chain"], stop: int) -> np.ndarray:
        """By automaton and by length < stop, the chance of it and a match, given the length."""
        return np.asarray([chain.log_weights(stop) for chain in chains] + self._log_factors(stop))

    def _log_open(self, chains: list["_Chain"], stop: int) -> float:
        """About the chance of the prefixes that may yet match. It takes the greatest over the last
        lengths, since an automaton may have no weight at some."""
        opens = [chain.log_prefixes[:stop] for chain in chains] + self._log_factors(stop)
        return float(opens[:, -stop // 4 :].max())

    def _parts_and_lengths(
        self, chains: list["_Chain"], lengths: Lengths, samples: int, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Lengths have no end. The short ones are tabulated until they outweigh the chance of all
        the others, which are drawn as if all matched, and kept with the chance of a match."""
        stop, logs, tail = 8, np.full((1, 1), -np.inf), 0.0
        while tail > logsumexp(logs):
            stop += stop // 2
            logs = self._log_matches(chains, stop) + lengths.log_probabilities(np.arange(stop))
            tail = lengths.log_tail(stop)
            if self._log_open(chains, stop) < logsumexp(logs) - _NEGLIGIBLE:
                tail = -np.inf
        chances = softmax(np.append(logs, tail))
        parts, sizes = np.full(samples, len(chains)), np.zeros(samples, int)
        while len(rows := np.flatnonzero(parts == len(chains))):
            cells = random.choice(len(chances), len(rows), p=chances)
            parts[rows], sizes[rows] = np.divmod(cells, stop)
            if len(long := rows[cells == logs.size]):
                sizes[long] = lengths.sample(len(long), random, stop)
                matches = np.exp(self._log_matches(chains, sizes[long].max() + 1)[:, sizes[long]])
                refusals = (1 - matches.sum(0)).clip(0)
                parts[long] = chosen_columns(np.c_[matches.T, refusals], random)
        return parts, sizes


class _Layer(NamedTuple):
    """The prefixes of one length, by the state of the expression that they reach."""

    states: np.ndarray
    matrices: np.ndarray
    """For each state, the sum of x x' over its prefixes' vectors x, at trace 1."""
    logs: np.ndarray
    """Of those traces."""
    log_endings: np.ndarray
    """For each state, of the weight of the strings that end and are accepted there."""
    log_weight: float
    """Of all those."""


def _layers(
    model: UniformMPS, table: np.ndarray, accepts: np.ndarray
) -> Iterator[tuple[_Layer, float]]:
    """For each length, its layer, and the logarithm of that layer's scale."""
    final, transposed = model.final, model.matrices.swapaxes(1, 2)

    def layer_of(states: np.ndarray, sums: np.ndarray, logs: np.ndarray) -> tuple[_Layer, float]:
        traces = np.trace(sums, 0, 1, 2)
        alive = traces > 0
        matrices = sums[alive] / traces[alive, None, None]
        logs = logs[alive] + np.log(traces[alive])
        growth = float(logs.max()) if len(logs) else 0.0
        weights, bounds = matrices @ final @ final, abs(matrices) @ abs(final) @ abs(final)
        ends = accepts[states[alive]] & (weights > _ROUNDING * bounds)
        endings = np.where(ends, np.log(weights.clip(1e-300)) + logs - growth, -np.inf)
        weight = float(np.logaddexp.reduce(endings, initial=-np.inf))
        return _Layer(states[alive], matrices, logs - growth, endings, weight), growth

    def following(layer: _Layer) -> tuple[_Layer, float]:
        _check_size(len(layer.states) * model.matrices.size)
        sources, symbols = np.nonzero(table[layer.states] >= 0)
        if not len(sources):
            return layer_of(layer.states[:0], layer.matrices[:0], layer.logs[:0])
        order = np.argsort(targets := table[layer.states[sources], symbols], kind="stable")
        sources, symbols, targets = sources[order], symbols[order], targets[order]
        is_first = np.append(True, targets[1:] != targets[:-1])
        firsts = np.flatnonzero(is_first)
        tops = np.maximum.reduceat(layer.logs[sources], firsts)
        scales = np.exp(layer.logs[sources] - tops[is_first.cumsum() - 1])
        moved = transposed[symbols] @ layer.matrices[sources] @ model.matrices[symbols]
        sums = np.add.reduceat(moved * scales[:, None, None], firsts)
        return layer_of(targets[firsts], sums, tops)

    start = np.outer(model.start, model.start)[None]
    layer, scale = layer_of(np.zeros(1, int), start, np.zeros(1))
    for length in count():
        yield layer, scale
        before, (layer, growth) = layer, following(layer)
        scale += growth
        if length % 8 == 0 and _alike(before, layer):
            break
    # From a fixed point on, greater lengths cost neither work nor memory.
    yield from ((layer, scale + steps * growth) for steps in count())


def _alike(first: _Layer, second: _Layer) -> bool:
    return (
        np.array_equal(first.states, second.states)
        and np.allclose(first.matrices, second.matrices, 1e-12, 1e-15)
        and np.allclose(first.logs, second.logs, 0, 1e-12)
    )


def _check_size(entries: int) -> None:
    if entries > MOST_ENTRIES:
        raise tg.TooLargeError(
            "the expression's states, times the lengths, are too many at this bond"
        )


class _Chain:
    """One automaton's layers under an expression, from which strings are drawn from the end."""

    def __init__(self, model: UniformMPS, table: np.ndarray, accepts: np.ndarray) -> None:
        self.model, self.table = model.to("numpy"), table
        self.layers: list[_Layer] = []
        self.log_prefixes: list[float] = []
        """For each length, of the weight of the prefixes in the expression's heaviest state."""
        self._coming, self._entries = _layers(self.model, table, accepts), 0
        self._log_weights: list[float] = []

    def log_weights(self, stop: int) -> np.ndarray:
        """For each length < stop, of the sum of the squared values of the strings that match."""
        for layer, scale in islice(self._coming, max(stop - len(self.layers), 0)):
            if not self.layers or layer is not self.layers[-1]:
                self._entries += layer.matrices.size
                _check_size(self._entries)
            self.layers.append(layer)
            self.log_prefixes.append(scale if len(layer.states) else -np.inf)
            self._log_weights.append(scale + layer.log_weight)
        return np.array(self._log_weights[:stop])

    def sample(self, lengths: np.ndarray, random: np.random.Generator) -> list[list[int]]:
        """A string of each length, which `log_weights` must have reached."""
        order = np.argsort(-lengths, kind="stable")  # so that the strings under way come first
        at_least = np.bincount(lengths)[::-1].cumsum()[::-1].tolist()
        starts, text = lengths.cumsum() - lengths, np.zeros(lengths.sum(), int)
        vectors = np.tile(self.model.final, (len(lengths), 1))
        states, going = np.zeros(len(lengths), int), 0
        for length in range(len(at_least) - 1, 0, -1):
            if (new := at_least[length] - going) > 0:
                layer = self.layers[length]
                states[going : going + new] = random.choice(
                    layer.states, new, p=softmax(layer.log_endings)
                )
                going += new
            symbols = self._step(self.layers[length - 1], vectors[:going], states[:going], random)
            text[starts[order[:going]] + length - 1] = symbols
        return [text[at : at + size].tolist() for at, size in zip(starts, lengths, strict=True)]

    def _step(
        self, layer: _Layer, vectors: np.ndarray, states: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        """Draws the symbol before each suffix, and moves its vector and state back, in place."""
        drawn, targets = np.zeros(len(states), int), self.table[layer.states]
        for state, rows in [(q, np.flatnonzero(states == q)) for q in np.unique(states)]:
            sources, symbols = np.nonzero(targets == state)
            moved = self.model.matrices[symbols] @ vectors[rows].T
            squares = (layer.matrices[sources] @ moved * moved).sum(1).clip(1e-300)
            logs = layer.logs[sources]
            edges = chosen_columns(squares.T * np.exp(logs - logs.max()), random)
            own = moved[edges, :, np.arange(len(rows))]
            vectors[rows] = own / (abs(own).sum(1, keepdims=True) + 1e-300)
            states[rows], drawn[rows] = layer.states[sources[edges]], symbols[edges]
        return drawn
