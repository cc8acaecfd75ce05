"""What every solver is given, and what it gives back after each sweep."""

import math
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.observations import Observations, Split
from tngraph.algorithms.supervised.ensemble import Ensemble
from tngraph.algorithms.supervised.feature_map import Features
from tngraph.algorithms.supervised.losses import Objective

Model = tg.Tree | Ensemble
MAX_SWEEPS = 20
FEW_ROWS = 20
"""Under which a solver of one model holds none out, unless it is told to."""
_HELD_OUT, _MOST_HELD_OUT = 0.1, 1000
_CLEAR_LEAD = 2.0
_ALL_BUT_EXACT = 1e-4  # a loss, beside the targets' variance


class Settings(NamedTuple):
    """The estimator's options. Each solver has its own default for one that is None."""

    max_bond: int | None
    alpha: float | None
    dropout: float | None
    early_stopping: bool | None
    validation_fraction: float | None
    max_sweeps: int
    tol: float | None
    backend: str | tg.Backend | None


class Task(NamedTuple):
    features: Features
    rows: np.ndarray
    """As the features have read them."""
    objective: Objective
    """Without weights."""
    observations: Observations
    emphasis: np.ndarray | None
    """A further factor on each row's weight, which makes it no more evidence: its class's."""
    settings: Settings
    random: np.random.Generator

    def weights_of(self, some: Observations) -> np.ndarray:
        return some.weights if self.emphasis is None else some.weights * self.emphasis[some.rows]

    def objective_of(self, some: Observations) -> Objective:
        weights = self.weights_of(some)
        return self.objective.at(some.rows, None if (weights == 1).all() else weights)

    def split(self, usual: float = _HELD_OUT) -> Split:
        """One part held out: by default the usual share, or fewer rows if those are enough."""
        share = self.settings.validation_fraction
        if share is None:
            share = min(usual, _MOST_HELD_OUT / self.observations.counts.sum())
        return self.observations.split(share, self.random)


class Progress(NamedTuple):
    """A solver first yields its start, and then one of these after each sweep."""

    solver: str
    model: Model
    """The best so far."""
    figures: dict[str, float]
    converged: bool = False
    loss: float = math.inf
    """Of that model, on the held-out rows if there are any."""


Solver = Iterator[Progress]


def better_of(first: Solver, second: Callable[[], Solver], most: int) -> Solver:
    """The first solver's sweeps, and unless it is all but exact, the second's within `most`."""
    rivals_sweeps = min(most // 3, MAX_SWEEPS)
    for done, progress in enumerate(first):
        if progress.loss < _ALL_BUT_EXACT or not rivals_sweeps:
            yield progress
            continue
        yield progress._replace(converged=False)
        if progress.converged or done >= most - rivals_sweeps:
            break
    for done, rival in enumerate(islice(second(), 1, None), 1):
        # A first model that is not far better may owe its lead to the few rows that judged it.
        best = progress if _CLEAR_LEAD * progress.loss < rival.loss else rival
        yield best._replace(figures=rival.figures, converged=rival.converged or done >= MAX_SWEEPS)
