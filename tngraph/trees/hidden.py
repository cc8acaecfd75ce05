"""Hidden Markov trees: networks of non-negative matrices, in which each bond is a hyperedge.

          root state
          /    |    \\           Each node has a hidden state, which depends on its parent's.
      site   state   state       Each site's value depends on the state of the node that holds it.
             /   \\     |
          site  site  site

Rows are as `Distribution` takes them. All arrays are on the host.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from tngraph.graph.randomness import Seed
from tngraph.support import threads
from tngraph.support.blas_threads import serial_blas
from tngraph.support.lazy import cached_property
from tngraph.trees import lookups

R = TypeVar("R")
_BLOCK_ROWS = 1024  # whose vectors stay in cache
_MOST_BLOCK_ENTRIES = 2**23
_LEAST_LOG = -200.0  # of a product, so that one more factor cannot take it out of range
_TABULATED_ROWS = 4096  # from which look-up tables repay their making


class Counts(NamedTuple):
    """How often the rows are expected to use each entry of a hidden tree's matrices."""

    transitions: np.ndarray
    emissions: list[np.ndarray]


class _Upwards(NamedTuple):
    """For each node, arrays of (rows, states), each row in its own scale."""

    inside: list[np.ndarray]
    """The chance of the values below the node, given its state."""
    messages: list[np.ndarray]
    """The same, given its parent's state."""
    logs: np.ndarray
    """The rows' log-probabilities."""


@dataclass(frozen=True, eq=False)
class HiddenTree:
    """Args:
    parents: each node's parent, which comes before it. Node 0 is the root, and has -1.
    holders: each site's node.
    transitions: of (nodes, the parent's state, the node's). The root's rows are all alike.
    emissions: for each site, an array of (its values, its node's state). All are above zero.
    sets: as `Distribution` takes them.
    """

    parents: np.ndarray
    holders: np.ndarray
    transitions: np.ndarray
    emissions: Sequence[np.ndarray]
    sets: Mapping[int, np.ndarray] = field(default_factory=dict)

    @classmethod
    def independent(cls, chances: Sequence[np.ndarray]) -> "HiddenTree":
        """The tree of one state, whose sites have these probabilities."""
        holders, emissions = np.zeros(len(chances), int), [own[:, None] for own in chances]
        return cls(np.array([-1]), holders, np.ones((1, 1, 1)), emissions)

    @property
    def states(self) -> int:
        return int(self.transitions.shape[-1])

    def log_probabilities(self, rows: np.ndarray) -> np.ndarray:
        """With the unknown values summed out."""
        tree, logs = self, np.empty(len(rows))
        if len(rows) >= _TABULATED_ROWS:
            tree, tables = self._tabulated
            rows = np.array([table.codes(rows) for table in tables]).T

        def score(block: slice) -> None:
            logs[block] = tree._upwards(rows[block], keep=False).logs

        tree._each_block(score, len(rows))
        return logs

    def expected_counts(self, rows: np.ndarray, weights: np.ndarray) -> Counts:
        """The E step of expectation maximisation, on a batch. Unknown values count for nothing."""
        from scipy.sparse import coo_array

        upwards = self._upwards(rows)
        transitions = np.empty_like(self.transitions)
        posteriors = np.concatenate(self._posteriors(upwards, weights, transitions))
        # One sparse product counts all the sites. Each has a first slot for its unknown values.
        starts = np.cumsum([0, *(len(own) + 1 for own in self.emissions)])
        slots = rows.T + (starts[:-1, None] + 1)
        sources = self.holders[:, None] * len(rows) + np.arange(len(rows))
        entries = np.ones(slots.size), (slots.ravel(), sources.ravel())
        counts = coo_array(entries, (starts[-1], len(posteriors))) @ posteriors
        return Counts(transitions, [counts[a + 1 : b] for a, b in pairwise(starts.tolist())])

    def conditionals(self, rows: np.ndarray) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        """The rows' log-probabilities; and for each site, an array of its probabilities given
        each of the rows in which it is not known."""
        logs = np.empty(len(rows))

        def condition(block: slice) -> list[np.ndarray]:
            upwards = self._upwards(rows[block])
            logs[block] = upwards.logs
            posteriors = self._posteriors(upwards, np.ones(len(upwards.logs)))
            return [
                self._chances(site, values, posteriors[self.holders[site]])
                for site, values in enumerate(rows[block].T)
            ]

        by_site = zip(*self._each_block(condition, len(rows)), strict=True)
        return logs, dict(enumerate(map(np.concatenate, by_site)))

    def sample(self, count: int, seed: Seed = None) -> np.ndarray:
        random = np.random.default_rng(seed)
        rows = np.empty((count, len(self.holders)), np.int16, "F")
        states = {-1: np.zeros(count, np.intp)}
        last_child = {parent: node for node, parent in enumerate(self.parents.tolist())}
        for node, parent in enumerate(self.parents.tolist()):
            own = _drawn(self.transitions[node], states[parent], random)
            for site in self._sites[node]:
                rows[:, site] = _drawn(self.emissions[site].T, own, random)
            if node in last_child:
                states[node] = own
            if node == last_child[parent]:
                del states[parent]
        return rows

    def complete(self, rows: np.ndarray, seed: Seed = None) -> np.ndarray:
        """The rows, with their unknown values drawn given the known ones."""
        random = np.random.default_rng(seed)
        return self._filled(rows, lambda weights: _drawn(weights, np.arange(len(weights)), random))

    def plausible(self, rows: np.ndarray) -> np.ndarray:
        """The rows, with unknown values that fit together: from the root down, each state and
        value is the likeliest given those before it."""
        return self._filled(rows, lambda weights: weights.argmax(1))

    def _filled(self, rows: np.ndarray, choose: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        filled = rows.copy()
        for block in self._blocks(len(rows)):
            inside = self._upwards(rows[block]).inside
            states = {-1: np.zeros(len(inside[0]), np.intp)}
            for node, parent in enumerate(self.parents.tolist()):
                inside[node] *= self.transitions[node].take(states[parent], 0)
                states[node] = choose(inside[node])
            for site, values in enumerate(filled[block].T):
                unknown = np.flatnonzero(self._is_unknown(site, values))
                weights = self.emissions[site].T.take(states[self.holders[site]][unknown], 0)
                if site in self.sets:
                    weights *= self._masks(site, values[unknown])
                values[unknown] = choose(weights)
        return filled

    def _upwards(self, rows: np.ndarray, keep: bool = True) -> _Upwards:
        """Without `keep`, each message is freed when it has been used."""
        nodes, ones = len(self.parents), np.ones(self.states)
        found = _Upwards([ones] * nodes, [ones] * nodes, np.zeros(len(rows)))

        def scale(product: np.ndarray) -> None:
            totals = product @ ones
            np.add(found.logs, np.log(totals), found.logs)
            product *= (1 / totals)[:, None]

        for node in reversed(range(nodes)):
            factors = self._factors(node, rows, found.messages)
            product = next(factors) if self._sites[node] else np.ones((len(rows), self.states))
            for factor, scaling in zip(factors, self._scalings[node], strict=False):
                product *= factor
                if scaling:
                    scale(product)
            found.messages[node] = product @ self.transitions[node].T
            if keep:
                found.inside[node] = product
                continue
            for child in self._children[node]:
                found.messages[child] = ones
        np.add(found.logs, np.log(found.messages[0][:, 0]), found.logs)
        return found

    def _factors(
        self, node: int, rows: np.ndarray, messages: list[np.ndarray]
    ) -> Iterator[np.ndarray]:
        for site in self._sites[node]:
            yield self._likelihoods[site].take(rows[:, site], 0)
        for child in self._children[node]:
            yield messages[child]

    def _posteriors(
        self, upwards: _Upwards, weights: np.ndarray, transitions: np.ndarray | None = None
    ) -> list[np.ndarray]:
        """Each node's chances of its states, times the rows' weights. They take the place of
        `upwards.inside`. `transitions` receives the expected counts."""
        posteriors = upwards.inside
        for node, parent in enumerate(self.parents.tolist()):
            above = posteriors[parent] if node else weights[:, None] / self.states
            outside = np.divide(above, upwards.messages[node], upwards.messages[node])
            if transitions is not None:
                transitions[node] = self.transitions[node] * (outside.T @ posteriors[node])
            posteriors[node] *= outside @ self.transitions[node]
        return posteriors

    def _chances(self, site: int, values: np.ndarray, posterior: np.ndarray) -> np.ndarray:
        unknown = np.flatnonzero(self._is_unknown(site, values))
        if site not in self.sets:
            return np.asarray(posterior[unknown] @ self.emissions[site].T)
        others = posterior[unknown] / self._likelihoods[site][values[unknown]]
        return np.asarray((others @ self.emissions[site].T) * self._masks(site, values[unknown]))

    def _is_unknown(self, site: int, values: np.ndarray) -> np.ndarray:
        return (values < 0) | (values >= len(self.emissions[site]))

    def _masks(self, site: int, values: np.ndarray) -> np.ndarray:
        size = len(self.emissions[site])
        masks = np.vstack([self.sets[site], np.ones(size)])
        return np.asarray(masks[np.where(values < 0, -1, values - size)])

    def _blocks(self, rows: int) -> list[slice]:
        step = max(_BLOCK_ROWS * 32 // self.states, 1)
        step = max(min(step, _MOST_BLOCK_ENTRIES // (len(self.parents) * self.states)), 1)
        return [slice(start, start + step) for start in range(0, max(rows, 1), step)]

    @serial_blas
    def _each_block(self, function: Callable[[slice], R], rows: int) -> list[R]:
        blocks = self._blocks(rows)
        return list((threads.ordered_map if len(blocks) > 1 else map)(function, blocks))

    @cached_property
    def _likelihoods(self) -> list[np.ndarray]:
        """For each site and state, the chance of each value, then of each set, and last of -1."""
        anything = np.ones((1, self.states))
        return [
            np.concatenate([own, *([self.sets[site] @ own] if site in self.sets else []), anything])
            for site, own in enumerate(self.emissions)
        ]

    @cached_property
    def _scalings(self) -> list[list[bool]]:
        """For each factor that a node multiplies by: whether the product must then be scaled, since
        its largest entry could be near underflow."""
        leasts = np.log([own.min(initial=1) or 1e-300 for own in self._likelihoods]).tolist()
        steps = np.log(self.transitions.min((1, 2)).clip(1e-300)).tolist()
        scalings: list[list[bool]] = [[] for _ in steps]
        for node in reversed(range(len(steps))):
            factors = [leasts[site] for site in self._sites[node]]
            least = factors.pop(0) if factors else 0.0
            for factor in factors + [steps[child] for child in self._children[node]]:
                least += factor
                scalings[node].append(least < _LEAST_LOG)
                least = 0.0 if least < _LEAST_LOG else least
            steps[node] += least  # which is now a bound on its message
        return scalings

    @cached_property
    def _tabulated(self) -> tuple["HiddenTree", list[lookups.Lookup]]:
        """A smaller tree with the same scores, whose sites are look-ups of several of these."""
        nodes, held = lookups.tabulated(
            self.parents, self.holders, self.transitions, self._likelihoods
        )
        parents = np.append(-1, np.searchsorted(nodes, self.parents[nodes[1:]]))
        holders = np.arange(len(nodes)).repeat([len(own) for own in held])
        tables = [lookup for own in held for lookup in own]
        emissions = [lookup.table for lookup in tables]
        return HiddenTree(parents, holders, self.transitions[nodes], emissions), tables

    @cached_property
    def _sites(self) -> list[list[int]]:
        return _members(self.holders, len(self.parents))

    @cached_property
    def _children(self) -> list[list[int]]:
        return _members(self.parents, len(self.parents))


def _members(owners: np.ndarray, nodes: int) -> list[list[int]]:
    members: list[list[int]] = [[] for _ in range(nodes)]
    for member, owner in enumerate(owners.tolist()):
        if owner >= 0:
            members[owner].append(member)
    return members


def _drawn(weights: np.ndarray, rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A column for each of these rows of weights, by a bisection that they all take together."""
    size = weights.shape[1]
    width = 1 << (size - 1).bit_length()
    sums = np.ones((len(weights), width))
    sums[:, :size] = weights.cumsum(1)
    sums[:, :size] /= sums[:, [size - 1]]
    flat, cuts, places = sums.ravel(), random.random(len(rows)), rows * width
    step = width // 2
    while step:
        places += step * (flat[step - 1 :].take(places) <= cuts)
        step //= 2
    return np.asarray(places & (width - 1))
