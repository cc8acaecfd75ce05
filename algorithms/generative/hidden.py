"""Fitting a hidden Markov tree by expectation maximisation (EM), with priors from held-out rows.

Its entries are positive, so unlike a Born machine it has no zeros for new rows to fall in, and
missing values cost it nothing.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import count, islice
from typing import NamedTuple

import numpy as np
from scipy.fft import dct

import tngraph as tg
from tngraph.algorithms.generative.layouts import Layout
from tngraph.algorithms.generative.rows import HeldOut, Rows, chances
from tngraph.algorithms.tables.columns import Column
from tngraph.algorithms.tables.numeric import Numbers

_STEPS, _MOST_STEPS = 40, 600  # for rows that are one batch; for any
_FIRST_RATE = 0.4
_PRIOR_RATIO, _MOST_RUNGS = 4.0, 3
_LEAST_GAIN = 1e-4  # of the loss, for which a search goes on


class Settings(NamedTuple):
    layout: Layout
    states: int
    emission_prior: float = 0.5
    transition_prior: float = 1.0
    """Each prior is the rows' worth of independence that a state gets beside its counts."""
    bandwidth: float = 0.6
    """For continuous columns, as a multiple of Scott's."""


class _Counts(NamedTuple):
    transitions: np.ndarray
    emissions: np.ndarray
    """Of all the columns' cells, one column after another."""

    @classmethod
    def of(cls, tree: tg.HiddenTree, rows: Rows, batch: np.ndarray, batches: int) -> "_Counts":
        """What one of so many batches suggests for all the rows."""
        weights = rows.weights[batch] * (rows.observations * batches)
        transitions, emissions = tree.expected_counts(rows.codes[batch], weights)
        return cls(transitions, np.concatenate(emissions))

    def towards(self, other: "_Counts", rate: float) -> "_Counts":
        return _Counts(
            *((1 - rate) * old + rate * new for old, new in zip(self, other, strict=True))
        )


def most_states(columns: Sequence[Column], max_bond: int, rows: Rows) -> int:
    """A Born machine's probabilities have the square of its bond as their rank."""
    per_bond = 4 if any(column.continuous for column in columns) else 2
    return min(max_bond**2, per_bond * max_bond, len(rows.codes))


class HiddenTrainer:
    """For one table's columns."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = columns
        sizes = [column.size for column in columns]
        self._starts = np.cumsum([0, *sizes])
        self._sites = np.arange(len(sizes)).repeat(sizes)
        self._chances = np.concatenate([chances(column) for column in columns])[:, None]
        self._smoothers = []
        for start, column in zip(self._starts, columns, strict=False):
            if isinstance(column, Numbers) and column.continuous:
                ranges = start + np.flatnonzero(column.high > column.low)  # atoms stay as they are
                self._smoothers.append(_Smoother(ranges, self._chances[ranges]))

    def best_settings(
        self, starts: Sequence[Settings], folds: Sequence[HeldOut], random: np.random.Generator
    ) -> Settings:
        """The best start with its best number of states; then each other setting is raised
        or lowered, for as long as the held-out rows gain."""
        seed = random.integers(2**63)  # the same for all, so that only the settings differ

        @cache
        def score(settings: Settings) -> float:
            total = 0.0
            for training, check in folds:
                tree = self.fit(training, settings, np.random.default_rng(seed), effort=0.5)
                total += tree.log_probabilities(check.codes) @ check.weights
            return total

        def climbed(best: Settings, name: str, ratio: float) -> Settings:
            for _ in range(_MOST_RUNGS):
                value = getattr(best, name)
                tried = best._replace(**{name: type(value)(value * ratio) or value})
                if tried.states > starts[0].states:
                    break
                if score(tried) <= score(best) + _LEAST_GAIN * abs(score(best)):
                    break
                best = tried
            return best

        best = max((climbed(start, "states", 1 / 2) for start in starts), key=score)
        if self._smoothers:
            best = climbed(climbed(best, "bandwidth", 2), "bandwidth", 1 / 2)
        for name in ("transition_prior", "emission_prior"):
            best = climbed(climbed(best, name, _PRIOR_RATIO), name, 1 / _PRIOR_RATIO)
        return climbed(best, "states", 2)  # which the better priors may now afford

    def fit(
        self,
        rows: Rows,
        settings: Settings,
        random: np.random.Generator,
        start: tg.HiddenTree | None = None,
        effort: float = 1.0,
    ) -> tg.HiddenTree:
        """Stepwise EM: the counts are a running mean over batches, at a rate that falls. The last
        step is on the plain mean of a whole pass, in which all rows count alike."""
        # Copies of a common row, so that no batch is ruled by it.
        rows = rows.repeated(np.ceil(rows.weights * len(rows.weights) / 2).astype(int))
        size = int(np.clip(len(rows.codes) / 12, 128, max(512, len(rows.codes) / 200)))
        batches = max(len(rows.codes) // size, 1)
        steps = math.ceil(effort * min(_STEPS * batches**0.7, _MOST_STEPS))
        tree = start or settings.layout.start(self.columns, settings.states, rows, random)
        counts = _Counts(np.zeros(()), np.zeros(()))
        for step, batch in enumerate(islice(_batches(len(rows.codes), batches, random), steps)):
            rate = max(_FIRST_RATE * min(2 * (1 - step / steps), 1), 1 / min(batches, step + 1))
            counts = counts.towards(_Counts.of(tree, rows, batch, batches), rate)
            tree = self._maximised(tree, counts, settings)
        for step, batch in enumerate(islice(_batches(len(rows.codes), batches, random), batches)):
            counts = counts.towards(_Counts.of(tree, rows, batch, batches), 1 / (step + 1))
        return self._maximised(tree, counts, settings)

    def _maximised(self, tree: tg.HiddenTree, counts: _Counts, settings: Settings) -> tg.HiddenTree:
        return replace(
            tree,
            transitions=self._transitions(counts.transitions, settings.transition_prior),
            emissions=self._emissions(counts.emissions, settings),
        )

    def _transitions(self, counts: np.ndarray, prior: float) -> np.ndarray:
        weights = counts + prior / counts.shape[-1]
        weights[0] = counts[0].sum(0) + 1
        return np.asarray(weights / weights.sum(2, keepdims=True))

    def _emissions(self, counts: np.ndarray, settings: Settings) -> list[np.ndarray]:
        weights = counts.copy()
        for smoother in self._smoothers:
            weights[smoother.cells] = smoother(counts[smoother.cells], settings.bandwidth)
        weights += settings.emission_prior * self._chances
        weights /= np.add.reduceat(weights, self._starts[:-1])[self._sites]
        return [weights[a:b] for a, b in zip(self._starts, self._starts[1:], strict=False)]


def _batches(rows: int, batches: int, random: np.random.Generator) -> Iterator[np.ndarray]:
    for _ in count():
        yield from np.array_split(random.permutation(rows), batches)


class _Smoother:
    """A kernel estimate for each state, of its ratio to a continuous column's marginal. The kernel
    is Gaussian over the cells' numbers, and narrows with the state's spread and count."""

    def __init__(self, cells: np.ndarray, marginal: np.ndarray) -> None:
        self.cells, self.marginal = cells, marginal
        self.places = np.arange(len(cells), dtype=float)
        self.cosines = dct(np.eye(len(cells)), norm="ortho", axis=0)
        self.decays = np.cos(np.pi * self.places / len(cells))[:, None] - 1

    def __call__(self, counts: np.ndarray, bandwidth: float) -> np.ndarray:
        totals = counts.sum(0) + 1e-30
        means = self.places @ counts / totals
        variances = self.places**2 @ counts / totals - means**2 + 1
        kernels = np.exp(self.decays * (bandwidth**2 * variances * (totals + 1) ** -0.4))

        def blurred(values: np.ndarray) -> np.ndarray:
            return np.asarray(self.cosines.T @ (kernels * (self.cosines @ values))).clip(1e-100)

        smooth = self.marginal * blurred(counts) / blurred(self.marginal)
        return np.asarray(smooth * (totals / smooth.sum(0)))
