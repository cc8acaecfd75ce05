"""Adam, with a rate that warms up and then falls to zero over a known number of steps."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

import tngraph as tg

_MEMORY, _LONG_MEMORY, _WARMING = 0.9, 0.995, 100


class Adam:
    """`arrays` are copies of the given ones, which each step changes in place."""

    def __init__(self, arrays: Sequence[tg.Array], rates: Sequence[Any], steps: int) -> None:
        self.backend, self.steps, self.taken = tg.backend_of(arrays[0]), steps, 0
        shapes = [tuple(array.shape) for array in arrays]
        self.flat = self._joined(arrays)  # so that a step is a few operations, however many arrays
        ends = pairwise(accumulate(map(math.prod, shapes), initial=0))
        self.arrays = [self.flat[a:b].reshape(s) for (a, b), s in zip(ends, shapes, strict=True)]
        each = [np.broadcast_to(r, shape).ravel() for r, shape in zip(rates, shapes, strict=True)]
        self.rates = self.backend.from_host(
            np.concatenate(each).astype(self.backend.dtype(self.flat))
        )
        self.mean, self.square = self.flat * 0, self.flat * 0

    def step(self, gradients: Sequence[tg.Array]) -> None:
        self.taken += 1
        gradient = self._joined(gradients)
        gradient += 1e-15  # which keeps the averages from becoming denormal, and slow
        self.mean *= _MEMORY
        self.mean += gradient
        gradient *= gradient
        self.square *= _LONG_MEMORY
        self.square += gradient
        warm = min(self.taken / min(_WARMING, self.steps / 10), 1)
        rate = warm * max(1 - (self.taken - 1) / self.steps, 0)
        rate *= (1 - _MEMORY) / (1 - _MEMORY**self.taken)
        rate *= math.sqrt((1 - _LONG_MEMORY**self.taken) / (1 - _LONG_MEMORY))
        change = self.mean / (self.backend.xp.sqrt(self.square) + 1e-7)
        change *= self.rates
        change *= rate
        self.flat -= change

    def _joined(self, arrays: Sequence[tg.Array]) -> tg.Array:
        return self.backend.xp.concatenate([array.reshape(-1) for array in arrays])
