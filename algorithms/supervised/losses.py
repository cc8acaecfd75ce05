"""Losses of scores against targets, both as arrays of (outputs, samples), summed over samples."""

import tngraph as tg
from tngraph.linalg import dot


class Squared:
    def __init__(self, scores: tg.Array, targets: tg.Array) -> None:
        self.gradient = scores - targets

    def value(self) -> float:
        return dot(self.gradient, self.gradient) / 2

    def curvature(self, change: tg.Array) -> float:
        return dot(change, change)

    def weights(self) -> tg.Array:
        """Each sample's curvature, for one output."""
        return tg.backend_of(self.gradient).xp.ones_like(self.gradient[0])


class CrossEntropy:
    def __init__(self, scores: tg.Array, targets: tg.Array) -> None:
        self.xp, self.targets = tg.backend_of(scores).xp, targets
        self.shifted = scores - self.xp.amax(scores, 0)
        odds = self.xp.exp(self.shifted.clip(-30, None))  # or denormal numbers would slow all else
        self.totals = odds.sum(0)
        self.chances = odds / self.totals
        self.gradient = self.chances - targets

    def value(self) -> float:
        logs = self.xp.log(self.totals)
        return dot(logs, self.xp.ones_like(logs)) - dot(self.shifted, self.targets)

    def curvature(self, change: tg.Array) -> float:
        means = (weighted := self.chances * change).sum(0)
        return max(dot(weighted, change) - dot(means, means), 0.0)

    def weights(self) -> tg.Array:
        return (1 - (self.chances * self.chances).sum(0)).clip(1e-6, None) / len(self.chances)


Loss = type[Squared] | type[CrossEntropy]
