"""The jointly likeliest values of a row's missing cells.

Each value's own likeliest would not do: those can contradict each other. But no completion is
likelier than any one of its values alone. So a good guess rules out most values, and if few
completions are left, trying them all gives the exact answer. Otherwise the guess is improved one
value at a time.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from tngraph.algorithms.generative.mixture import Conditionals, Mixture

MOST_COMPLETIONS = 64
_BLOCK_ENTRIES = 2**18
_LEAST_GAIN = 1e-9


class _Options(NamedTuple):
    """The values that are not ruled out, in order of row and site, for cells that have several."""

    rows: np.ndarray
    sites: np.ndarray
    values: np.ndarray

    def of(self, chosen: np.ndarray) -> "_Options":
        """Those of the rows in a mask."""
        kept = chosen[self.rows]
        return _Options(self.rows[kept], self.sites[kept], self.values[kept])


def likeliest(
    mixture: Mixture, rows: np.ndarray, wanted: np.ndarray, summed: Collection[int]
) -> np.ndarray:
    """The rows, filled in the cells of the mask `wanted`. Those of `summed` sites stay unknown."""
    filled, needy = rows.copy(), np.flatnonzero(wanted.any(1))
    step = max(_BLOCK_ENTRIES // max(rows.shape[1], 32), 1)
    for start in range(0, len(needy), step):
        block = needy[start : start + step]
        filled[block] = _Search(mixture, rows[block], wanted[block]).run(summed)
    return filled


class _Search:
    def __init__(self, mixture: Mixture, rows: np.ndarray, wanted: np.ndarray) -> None:
        self.mixture, self.rows, self.wanted = mixture, rows, wanted
        self.best, self.logs = rows.copy(), np.full(len(rows), -np.inf)

    def run(self, summed: Collection[int]) -> np.ndarray:
        alone = self._wanted_conditionals()
        for site, chances in alone.chances.items():
            self.best[self.wanted[:, site], site] = chances.argmax(1)
        several = np.flatnonzero(self.wanted.sum(1) > 1)
        if not len(several):
            return self.best
        self._try(several, self.best[several])
        doubtful = ~self._try_all(self._options(alone))
        if doubtful.any():
            self._try_guesses(np.flatnonzero(doubtful), summed)
            options = self._options(alone).of(doubtful)
            self._climb(options.of(~self._try_all(options)))
        return self.best

    def _try_guesses(self, owners: np.ndarray, summed: Collection[int]) -> None:
        """What each part of the mixture finds likely."""
        known, wanted = self.rows[owners], self.wanted[owners]
        if self.mixture.hidden.states > 1:
            self._try(owners, np.where(wanted, self.mixture.hidden.plausible(known), known))
        if self.mixture.main is not None:
            guesses = self.mixture.main.likeliest(known, summed=summed)
            self._try(owners, np.where(wanted, guesses, known))

    def _wanted_conditionals(self) -> Conditionals:
        logs, chances = self.mixture.conditionals(self.rows)
        sites = np.flatnonzero(self.wanted.any(0)).tolist()
        return Conditionals(
            logs, {s: chances[s][self.wanted[self.rows[:, s] < 0, s]] for s in sites}
        )

    def _options(self, alone: Conditionals) -> _Options:
        # A row with one missing value has no guess to beat, and needs none.
        bounds = np.where(self.wanted.sum(1) > 1, np.exp(self.logs - alone.logs - _LEAST_GAIN), 2)
        parts = []
        for site, chances in alone.chances.items():
            rows = np.flatnonzero(self.wanted[:, site])
            possible = chances >= bounds[rows, None]
            places, values = np.nonzero(possible & (possible.sum(1, keepdims=True) > 1))
            parts.append((rows[places], np.full(len(places), site), values))
        rows, sites, values = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(rows, kind="stable")
        return _Options(rows[order], sites[order], values[order])

    def _try(self, owners: np.ndarray, completions: np.ndarray) -> np.ndarray:
        """Keep each row's best. `owners` are the completions' rows. Returns those that gained."""
        logs = self.mixture.log_probabilities(completions)
        better = np.flatnonzero(logs > self.logs[owners] + _LEAST_GAIN)
        better = better[np.argsort(-logs[better], kind="stable")]
        gained, first = np.unique(owners[better], return_index=True)
        self.best[gained], self.logs[gained] = completions[better[first]], logs[better[first]]
        return gained

    def _try_all(self, options: _Options) -> np.ndarray:
        """Every completion of the rows that have few. Returns a mask of those rows."""
        firsts, sizes = _cells(options)
        log_totals = np.bincount(options.rows[firsts], np.log(sizes), len(self.rows))
        few = log_totals < np.log(MOST_COMPLETIONS + 0.5)
        totals = np.exp(np.where(few & (log_totals > 0), log_totals, -np.inf)).round().astype(int)
        owners = np.arange(len(self.rows)).repeat(totals)
        completions = self.best[owners]
        # A completion's number within its row has a digit for each of that row's cells.
        numbers = np.arange(len(owners)) - (totals.cumsum() - totals)[owners]
        cells = np.searchsorted(options.rows[firsts], owners)
        places, left = np.arange(len(owners)), totals[owners]
        while len(places):
            numbers, digits = np.divmod(numbers, sizes[cells])
            chosen = firsts[cells] + digits
            completions[places, options.sites[chosen]] = options.values[chosen]
            left = left // sizes[cells]
            more = left > 1
            places, numbers, cells, left = places[more], numbers[more], cells[more] + 1, left[more]
        if len(owners):
            self._try(owners, completions)
        return np.asarray(few)

    def _climb(self, options: _Options) -> None:
        """Make each row's best change of one value, until none gains."""
        step = max(64 * _BLOCK_ENTRIES // self.rows.shape[1], 1)
        while len(options.rows):
            changes = np.flatnonzero(self.best[options.rows, options.sites] != options.values)
            gained = np.zeros(len(self.rows), bool)
            for start in range(0, len(changes), step):
                part = changes[start : start + step]
                completions = self.best[options.rows[part]]
                completions[np.arange(len(part)), options.sites[part]] = options.values[part]
                gained[self._try(options.rows[part], completions)] = True
            options = options.of(gained)


def _cells(options: _Options) -> tuple[np.ndarray, np.ndarray]:
    """For each cell, the place of its first option and the number of its options."""
    is_first = (np.diff(options.rows, prepend=-1) != 0) | (np.diff(options.sites, prepend=-1) != 0)
    firsts = np.flatnonzero(is_first)
    return firsts, np.diff(firsts, append=len(is_first))
