"""Adam, with a rate that warms up and then falls to zero over a known number of steps."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

import tngraph as tg

_MEMORY, _LONG_MEMORY, _WARMING = 0.9, 0.995, 100
_RUN = 20  # steps, over which the loss is watched


class Adam:
    """`arrays` are copies of the given ones, which each step changes in place.

    With a `decay`, each step also draws them towards the given ones, by that times its rate.
    """

    def __init__(
        self, arrays: Sequence[tg.Array], rates: Sequence[Any], steps: int, decay: float = 0.0
    ) -> None:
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
        self.decay, self._start = decay, self.flat + 0
        self.loss = math.inf
        """The least mean loss of a run of steps."""
        self._length = 0.0  # of a usual gradient
        self._recent: list[float] = []
        self._safe, self._next, self._averaged = self.flat + 0, self.flat + 0, 0

    def result(self) -> list[tg.Array]:
        """Copies of the arrays."""
        return list(map(self.backend.copy, self.arrays))

    def _diverged(self, loss: float) -> bool:
        """If the loss has run away, go back to where it was sound, at a lower rate."""
        self._recent.append(loss)
        mean = sum(self._recent) / _RUN
        if not mean < 2 * self.loss + 0.5:
            self.flat[:], self._next = self._safe, self._safe
            self.mean, self.square, self._averaged = self._safe * 0, self._safe * 0, 0
            self.rates, self.loss, self._recent = self.rates / 2, 1.2 * self.loss, []
            return True
        if len(self._recent) == _RUN or self.loss == math.inf:
            self.loss = min(self.loss, sum(self._recent) / len(self._recent))
            self._safe, self._next, self._recent = self._next, self.flat + 0, []
        return False

    def step(self, gradients: Sequence[tg.Array], loss: float) -> None:
        """`loss` is that of the batch, which must be above zero."""
        self.taken += 1
        if self._diverged(loss):
            return
        self._averaged += 1
        gradient = self._joined(gradients)
        length = math.sqrt(tg.linalg.dot(gradient, gradient))
        if not length < math.inf:
            return
        if length > (limit := 3 * (self._length or length)):
            gradient *= limit / length
        self._length += (min(length, limit) - self._length) / min(self._averaged, _RUN)
        gradient += 1e-15  # which keeps the averages from becoming denormal, and slow
        self.mean *= _MEMORY
        self.mean += gradient
        gradient *= gradient
        self.square *= _LONG_MEMORY
        self.square += gradient
        warm = min(self._averaged / min(_WARMING, self.steps / 10), 1)
        rate = warm * max(1 - (self.taken - 1) / self.steps, 0)
        rate *= (1 - _MEMORY) / (1 - _MEMORY**self._averaged)
        rate *= math.sqrt((1 - _LONG_MEMORY**self._averaged) / (1 - _LONG_MEMORY))
        change = self.mean / (self.backend.xp.sqrt(self.square) + 1e-7)
        change *= self.rates
        change *= rate
        self.flat -= change
        if self.decay:
            pull = self.rates * (self.decay * rate)
            self.flat -= (self.flat - self._start) * (pull / (pull + 1))

    def _joined(self, arrays: Sequence[tg.Array]) -> tg.Array:
        return self.backend.xp.concatenate([array.reshape(-1) for array in arrays])
