"""Losses of scores against targets, both as arrays of (outputs, samples), summed over samples."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

import tngraph as tg
from tngraph.linalg import dot

_SCALE_PRIOR, _NEWTON_STEPS = 2.0, 8  # the first is in samples, and pulls a scale towards 1


class Squared:
    def __init__(self, scores: tg.Array, targets: tg.Array, weights: tg.Array = None) -> None:
        self.errors, self.sample_weights = scores - targets, weights
        self.gradient = _weighted(self.errors, weights)

    def value(self) -> float:
        return dot(self.gradient, self.errors) / 2

    def curvature(self, change: tg.Array) -> float:
        return dot(_weighted(change, self.sample_weights), change)

    def weights(self) -> tg.Array:
        """Each sample's curvature, for one output."""
        ones = tg.backend_of(self.gradient).xp.ones_like(self.gradient[0])
        return _weighted(ones, self.sample_weights)


class CrossEntropy:
    """Of a softmax over each of the `heads`, which are runs of the outputs."""

    def __init__(
        self, heads: Sequence[slice], scores: tg.Array, targets: tg.Array, weights: tg.Array = None
    ) -> None:
        self.xp, self.targets = tg.backend_of(scores).xp, targets
        self.heads, self.sample_weights = heads, weights
        shifted = [scores[head] - self.xp.amax(scores[head], 0) for head in heads]
        # Without the clip, denormal numbers would slow all else.
        odds = [self.xp.exp(own.clip(-30, None)) for own in shifted]
        self.totals = [own.sum(0) for own in odds]
        self.shifted = self._joined(shifted)
        self.chances = self._joined([a / b for a, b in zip(odds, self.totals, strict=True)])
        self.gradient = _weighted(self.chances - targets, weights)

    def value(self) -> float:
        logs = sum(map(self.xp.log, self.totals[1:]), self.xp.log(self.totals[0]))
        everyone = _weighted(self.xp.ones_like(logs), self.sample_weights)
        return dot(logs, everyone) - dot(self.shifted, _weighted(self.targets, self.sample_weights))

    def curvature(self, change: tg.Array) -> float:
        expected = self.chances * change
        curvature = dot(_weighted(expected, self.sample_weights), change)
        for head in self.heads:
            means = expected[head].sum(0)
            curvature -= dot(_weighted(means, self.sample_weights), means)
        return max(curvature, 0.0)

    def weights(self) -> tg.Array:
        doubts = (len(self.heads) - (self.chances * self.chances).sum(0)).clip(1e-6, None)
        return _weighted(doubts / len(self.chances), self.sample_weights)

    def _joined(self, parts: list[tg.Array]) -> tg.Array:
        return parts[0] if len(parts) == 1 else self.xp.concatenate(parts)


Loss = Callable[[tg.Array, tg.Array], Squared | CrossEntropy]


class Objective(NamedTuple):
    """What the scores of some samples should be."""

    targets: tg.Array
    """Of (outputs, samples): numbers, or a 1 at each head's class."""
    weights: tg.Array
    """Of each sample, or None for 1."""
    heads: tuple[int, ...]
    """Where each softmax's outputs start, and the last ends. Empty for least squares."""

    @property
    def total(self) -> float:
        """The weight of all the samples."""
        return float(self.targets.shape[1] if self.weights is None else self.weights.sum())

    def loss(self, scores: tg.Array, targets: tg.Array = None) -> Squared | CrossEntropy:
        targets = self.targets if targets is None else targets
        if not self.heads:
            return Squared(scores, targets, self.weights)
        return CrossEntropy(runs(self.heads), scores, targets, self.weights)

    def at(self, rows: np.ndarray, weights: np.ndarray | None = None) -> "Objective":
        """Of some samples, with their own weights or else these."""
        if weights is None and self.weights is not None:
            weights = self.weights[rows]
        return Objective(self.targets.take(rows, 1).astype(float, copy=False), weights, self.heads)

    def columns(self) -> list[tuple[slice, "Objective"]]:
        """For each column of the user's targets, its outputs and its own objective."""
        parts = runs(self.heads or range(len(self.targets) + 1))
        heads = [(0, part.stop - part.start) if self.heads else () for part in parts]
        pairs = zip(parts, heads, strict=True)
        return [(part, Objective(self.targets[part], self.weights, own)) for part, own in pairs]

    def to(self, backend: tg.Backend, dtype: DTypeLike) -> "Objective":
        weights = None if self.weights is None else backend.from_host(self.weights.astype(dtype))
        targets = backend.from_host(self.targets.astype(dtype, order="C"))
        return Objective(targets, weights, self.heads)

    def calibrated(self, scores: np.ndarray, base: np.ndarray | float = 0.0) -> "Calibration":
        """The factor on the scores' distance from `base` that gives the least loss."""
        change, scale = scores - base, 1.0
        if not np.isfinite(change).all():
            return Calibration(np.inf, scale)
        prior = _SCALE_PRIOR * self.total / scores.shape[1] if self.heads else 1e-30
        for _ in range(_NEWTON_STEPS):
            at = self.loss(base + scale * change)
            found = Calibration(at.value() / self.total, scale)
            step = (dot(at.gradient, change) + prior * (scale - 1)) / (at.curvature(change) + prior)
            if abs(step) < 0.01 * scale:
                break
            scale = min(max(scale - step, scale / 4), 2 * scale, 4.0)
        return found


class Calibration(NamedTuple):
    loss: float
    """The mean, at that scale."""
    scale: float


def runs(heads: Sequence[int]) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(heads)]


def _weighted(array: tg.Array, weights: tg.Array) -> tg.Array:
    return array if weights is None else array * weights
