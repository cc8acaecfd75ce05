"""The two runs of an evolution, and the error that they show.

Beside the fine run goes a coarse one, which takes two steps as one and cuts more, so that all its
errors are a known number of times larger. Their distance then measures the fine run's error so far,
with whatever has cancelled, decayed or grown.
"""

import math
from typing import NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.dynamics.integrator import Advance

MOST_DISTANCE = 0.5
"""Up to which the distance between two runs is still in proportion to their errors."""
_MOST_COARSE_LOSS = 0.1  # of a span, so that the coarse run stays a neighbour of the fine one
_CLEAR_OF_ROUNDING = 1e-5  # a distance that an inner product still gives well


class Track(NamedTuple):
    state: tg.Tree
    """Of norm 1."""
    log_norm: float
    parallel: float = 0.0
    """The error of the cuts so far, if those on each bond all had one direction."""
    orthogonal: float = 0.0
    """And if all were orthogonal, as those on different bonds are."""

    @property
    def loss(self) -> float:
        """An estimate of what the cuts have cost, if no error decays or grows."""
        return math.sqrt(self.parallel * self.orthogonal)

    def after(self, advance: Advance) -> "Track":
        return Track(
            advance.state,
            self.log_norm + advance.log_norm,
            self.parallel + in_parallel(advance.errors, len(self.state)),
            math.hypot(self.orthogonal, np.linalg.norm(advance.errors)),
        )


class Tracks(NamedTuple):
    fine: Track
    coarse: Track
    ratio: float
    """Of their errors."""
    distance: float = 0.0
    """Between their states."""

    @property
    def log_norm_error(self) -> float:
        return abs(self.fine.log_norm - self.coarse.log_norm) / self.ratio

    @property
    def step_error(self) -> float:
        """Of the state and its norm together."""
        return math.hypot(self.distance / self.ratio, self.log_norm_error)

    def error(self, is_unitary: bool, is_forced: bool, lately: float) -> float:
        """Of the fine state. The distance may miss what both runs have cut, and it says too little
        once `max_bond` has made their cuts alike. What was lost `lately` cannot have decayed."""
        if self.distance > MOST_DISTANCE and not is_forced:
            return self.distance
        loss = self.fine.loss
        if not is_unitary and self.distance < self.coarse.loss:  # errors have decayed
            loss = max(loss * self.distance / self.coarse.loss, lately)
        return min(max(self.distance / self.ratio, loss), 2.0)


def in_parallel(errors: np.ndarray, bonds: int) -> float:
    """The error of these cuts together, if those on each bond had one direction."""
    return float(np.linalg.norm(errors)) * math.sqrt(max(len(errors) / bonds, 1))


def coarse_tolerance(errors: np.ndarray, ratio: float) -> float:
    """For cuts that lose so many times more than these did; or at least twice as much."""
    largest = float(errors.max(initial=0))
    bearable = _MOST_COARSE_LOSS / math.sqrt(len(errors) or 1)
    return max(min(ratio * largest, bearable), 2 * largest)


def distance(first: tg.Tree, second: tg.Tree) -> float:
    """Of two states of norm 1."""
    square = 2 - 2 * complex(first.inner(second)).real
    return math.sqrt(square) if square > _CLEAR_OF_ROUNDING**2 else float((first - second).norm())
