"""Fitting a hidden Markov tree by expectation maximisation (EM), with priors from held-out rows.

Its entries are positive, so unlike a Born machine it has no zeros for new rows to fall in, and
missing values cost it nothing.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, islice
from typing import NamedTuple

import numpy as np
from scipy.fft import dct, idct

import tngraph as tg
from tngraph.algorithms.generative.rows import HeldOut, Rows, chances
from tngraph.algorithms.tables.columns import Column
from tngraph.algorithms.tables.numeric import Numbers

_NODE_LOAD = 3  # binary columns, or their like, that are worth a hidden state of their own
_STAYING, _SEEDING = 0.8, 0.7  # at the start: to keep the parent's state; to emit the seed's value
_SEED_WIDTH = 0.1  # in quantiles
_STEPS, _MOST_STEPS = 40, 600  # for rows that are one batch; for any
_FIRST_RATE = 0.4
_BANDWIDTH = 0.5  # of Silverman's, since a state's values are seldom Gaussian
_PRIOR_RATIO, _MOST_RUNGS = 4.0, 3


class Priors(NamedTuple):
    """The rows' worth of independence that each state gets beside its counts."""

    emission: float = 0.5
    transition: float = 1.0


class HiddenTrainer:
    """For one table's columns and one shape, of which some nodes share a hidden state."""

    def __init__(
        self, columns: Sequence[Column], shape: tg.Topology, max_bond: int, rows: Rows
    ) -> None:
        per_bond = 4 if any(column.continuous for column in columns) else 2
        self.columns = columns
        # A Born machine's probabilities have the square of its bond as their rank.
        self.states = min(max_bond**2, per_bond * max_bond, len(rows.codes))
        self.parents, self.holders = _coarsened(shape, [column.size for column in columns])
        sizes = [column.size for column in columns]
        self._starts = np.cumsum([0, *sizes])
        self._sites = np.arange(len(sizes)).repeat(sizes)
        self._chances = np.concatenate([chances(column) for column in columns])[:, None]
        self._ranges = [  # of each continuous column, the cells that are not atoms
            start + np.flatnonzero(column.high > column.low)
            for start, column in zip(self._starts, columns, strict=False)
            if isinstance(column, Numbers) and column.continuous
        ]

    def best_priors(self, folds: Sequence[HeldOut], random: np.random.Generator) -> Priors:
        """Each is raised or lowered in turn, for as long as the held-out rows gain."""
        seed = random.integers(2**63)  # the same for all, so that only the priors differ

        def score(priors: Priors) -> float:
            total = 0.0
            for training, check in folds:
                tree = self.fit(training, priors, np.random.default_rng(seed), effort=0.5)
                total += tree.log_probabilities(check.codes) @ check.weights
            return total

        best, best_score = Priors(), score(Priors())
        for name in Priors._fields:
            before = best
            for ratio in (_PRIOR_RATIO, 1 / _PRIOR_RATIO):
                for _ in range(_MOST_RUNGS):
                    tried = best._replace(**{name: getattr(best, name) * ratio})
                    if (tried_score := score(tried)) <= best_score:
                        break
                    best, best_score = tried, tried_score
                if best is not before:
                    break
        return best

    def fit(
        self,
        rows: Rows,
        priors: Priors,
        random: np.random.Generator,
        start: tg.HiddenTree | None = None,
        effort: float = 1.0,
    ) -> tg.HiddenTree:
        """Stepwise EM: the counts are a running mean over batches, at a rate that falls to zero."""
        # Copies of a common row, so that no batch is ruled by it.
        rows = rows.repeated(np.ceil(rows.weights * len(rows.weights) / 2).astype(int))
        size = int(np.clip(len(rows.codes) / 12, 128, max(512, len(rows.codes) / 200)))
        batches = max(len(rows.codes) // size, 1)
        steps = math.ceil(effort * min(_STEPS * batches**0.7, _MOST_STEPS))
        tree = start or self._seeded(rows, random)
        transitions = emissions = np.zeros(())
        for step, batch in enumerate(islice(_batches(len(rows.codes), batches, random), steps)):
            weights = rows.weights[batch] * (rows.observations / rows.weights[batch].sum())
            counts = tree.expected_counts(rows.codes[batch], weights)
            rate = max(_FIRST_RATE * min(2 * (1 - step / steps), 1), 1 / min(batches, step + 1))
            transitions = transitions + rate * (counts.transitions - transitions)
            emissions = emissions + rate * (np.concatenate(counts.emissions) - emissions)
            tree = replace(
                tree,
                transitions=self._transitions(transitions, priors.transition),
                emissions=self._emissions(emissions, priors.emission),
            )
        return tree

    def _transitions(self, counts: np.ndarray, prior: float) -> np.ndarray:
        weights = counts + prior / self.states
        weights[0] = counts[0].sum(0) + 1
        return np.asarray(weights / weights.sum(2, keepdims=True))

    def _emissions(self, counts: np.ndarray, prior: float) -> list[np.ndarray]:
        weights = counts.copy()
        for cells in self._ranges:
            weights[cells] = _smoothed(counts[cells], self._chances[cells])
        return self._normalised(weights + prior * self._chances)

    def _normalised(self, weights: np.ndarray) -> list[np.ndarray]:
        """From the weights of all the columns' cells, an array for each column."""
        weights = weights / np.add.reduceat(weights, self._starts[:-1])[self._sites]
        return [weights[a:b] for a, b in zip(self._starts, self._starts[1:], strict=False)]

    def _seeded(self, rows: Rows, random: np.random.Generator) -> tg.HiddenTree:
        """Each state begins near one row, as the centres of k-means do."""
        seeds = rows.codes[random.choice(len(rows.codes), self.states, p=rows.weights)]
        near = []
        for column, values in zip(self.columns, seeds.T, strict=True):
            own = chances(column)[:, None]
            if column.continuous:
                quantiles = own.cumsum(0) - own / 2
                weights = own * np.exp(
                    -(((quantiles - quantiles[values].T) / _SEED_WIDTH) ** 2) / 2
                )
            else:
                weights = np.arange(column.size)[:, None] == values
            near.append(np.where(values < 0, own, weights / np.maximum(weights.sum(0), 1e-300)))
        weights = _SEEDING * np.concatenate(near) + (1 - _SEEDING) * self._chances
        weights *= random.uniform(0.9, 1.1, weights.shape)  # which parts states of equal seeds
        step = _STAYING * np.eye(self.states) + (1 - _STAYING) / self.states
        transitions = np.tile(step, (len(self.parents), 1, 1))
        transitions[0] = 1 / self.states
        return tg.HiddenTree(self.parents, self.holders, transitions, self._normalised(weights))


def _batches(rows: int, batches: int, random: np.random.Generator) -> Iterator[np.ndarray]:
    for _ in count():
        yield from np.array_split(random.permutation(rows), batches)


def _smoothed(counts: np.ndarray, marginal: np.ndarray) -> np.ndarray:
    """A kernel estimate for each state, of its ratio to the marginal. The kernel is Gaussian over
    the cells' numbers, and narrows with the state's spread and count."""
    places = np.arange(len(counts))[:, None]
    totals = counts.sum(0) + 1e-30
    means = (places * counts).sum(0) / totals
    variances = ((places - means) ** 2 * counts).sum(0) / totals + 1
    widths = _BANDWIDTH**2 * variances * (totals + 1) ** -0.4  # squared
    kernels = np.exp(widths * (np.cos(np.pi * places / len(counts)) - 1))

    def blurred(values: np.ndarray) -> np.ndarray:
        return np.asarray(idct(dct(values, axis=0) * kernels, axis=0)).clip(1e-300)

    smooth = marginal * blurred(counts) / blurred(marginal)
    return np.asarray(smooth * (totals / smooth.sum(0)))


def _coarsened(shape: tg.Topology, sizes: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Each hidden node's parent, and each site's hidden node.

    A node of the shape shares its parent's state until enough hangs from it. That saves
    parameters and time, and shortens the way between distant columns.
    """
    visits = shape.downwards(shape.middle())
    loads: dict[object, float] = {site: size - 1 for site, size in enumerate(sizes)}
    own_state = set()
    for node, up in reversed(visits):
        loads[up] = sum(loads[leg] for leg in shape.nodes[node] if leg is not up)
        if loads[up] >= _NODE_LOAD or up is None:
            own_state.add(node)
            loads[up] = _NODE_LOAD / 3
    parents: list[int] = []
    above: dict[object, int] = {None: -1}
    for node, up in visits:
        hidden = above[up]
        if node in own_state:
            parents.append(hidden)
            hidden = len(parents) - 1
        above.update(dict.fromkeys(shape.nodes[node], hidden))
    return np.array(parents), np.array([above[site] for site in range(len(sizes))])
