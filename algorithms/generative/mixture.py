"""A fitted model's distribution over cells: its tree's, mixed with a hidden Markov tree's."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

import tngraph as tg
from tngraph.algorithms.generative.rows import Rows

LEAST_SHARE = 1e-7
_PRIOR_ROWS, _FEW_ROWS = 3, 60
_SHARES = expit(np.linspace(-16, 16, 65))[:, None]


class Conditionals(NamedTuple):
    logs: np.ndarray
    """Of the rows' known values."""
    chances: dict[int, np.ndarray]
    """For each site, its probabilities in each of the rows in which it is not known."""


class Mixture:
    """Rows are as `tg.Distribution` takes them. `share` is the hidden tree's, and may be 1."""

    def __init__(
        self,
        tree: tg.Tree,
        power: int,
        hidden: tg.HiddenTree,
        share: float,
        sets: Mapping[int, np.ndarray] | None = None,
    ) -> None:
        self.share, self.sizes = share, np.array([len(own) for own in hidden.emissions])
        self.hidden = replace(hidden, sets=sets) if sets else hidden
        self.main = tg.Distribution(tree, power, dict((sets or {}).items())) if share < 1 else None

    def is_unknown(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray((rows < 0) | (rows >= self.sizes.astype(rows.dtype)))

    def log_probabilities(self, rows: np.ndarray) -> np.ndarray:
        return self._mixed(rows, self.hidden.log_probabilities(rows))

    def sample(self, count: int, random: np.random.Generator) -> np.ndarray:
        from_hidden = random.random(count) < self.share
        drawn = self.hidden.sample(int(from_hidden.sum()), random)
        if self.main is None:
            return drawn
        others = self.main.sample(count - len(drawn), random)
        if not len(drawn):
            return others
        order = np.argsort(np.argsort(from_hidden, kind="stable"))
        columns = np.concatenate([others.T, drawn.T], 1, dtype=drawn.dtype)
        return columns.take(order, 1).T

    def complete(self, rows: np.ndarray, random: np.random.Generator, times: int = 1) -> np.ndarray:
        """Each row so many times, with its unknown values drawn given the known ones."""
        shares = self._hidden_shares(rows, self.hidden.log_probabilities(rows))[1].repeat(times)
        rows = rows.repeat(times, 0)
        from_hidden = random.random(len(rows)) < shares
        for part, chosen in ((self.hidden, from_hidden), (self.main, ~from_hidden)):
            if part is not None and chosen.any():
                rows[chosen] = part.complete(rows[chosen], random)
        return rows

    def conditionals(self, rows: np.ndarray) -> Conditionals:
        hidden_logs, chances = self.hidden.conditionals(rows)
        if self.main is None:
            return Conditionals(hidden_logs, chances)
        logs, shares = self._hidden_shares(rows, hidden_logs)
        unknown = self.is_unknown(rows)
        for site, found in enumerate(self.main.conditionals(rows).values()):
            share = shares[unknown[:, site], None]
            chances[site] = share * chances[site] + (1 - share) * found
        return Conditionals(logs, chances)

    def _mixed(self, rows: np.ndarray, hidden_logs: np.ndarray) -> np.ndarray:
        if self.main is None:
            return hidden_logs
        return mixed(self.main.log_probabilities(rows), hidden_logs, self.share)

    def _hidden_shares(
        self, rows: np.ndarray, hidden_logs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows' log-probabilities, and each one's chance to have come from the hidden tree."""
        logs = self._mixed(rows, hidden_logs)
        return logs, np.exp(hidden_logs + math.log(self.share) - logs).clip(None, 1)


def mixed(main_logs: np.ndarray, hidden_logs: np.ndarray, share: np.ndarray | float) -> np.ndarray:
    return np.asarray(np.logaddexp(main_logs + np.log1p(-share), hidden_logs + np.log(share)))


def best_share(
    main_logs: np.ndarray, hidden_logs: np.ndarray, check: Rows, doubt: float = 0.0
) -> float:
    """The likeliest on these rows, and if they are few, on some more that favour the safer part.
    With `doubt`, the least share that scores within so much of the likeliest."""
    scores = mixed(main_logs, hidden_logs, _SHARES) @ check.weights
    prior = (_PRIOR_ROWS * np.log(_SHARES) + np.log1p(-_SHARES))[:, 0]
    scores += prior * min(_FEW_ROWS / check.observations, 1) / check.observations
    return float(_SHARES[(scores >= scores.max() - doubt).argmax(), 0])
