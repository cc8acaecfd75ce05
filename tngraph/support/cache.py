"""A bounded cache that threads may share."""

import threading
from collections.abc import Hashable
from typing import Generic, TypeVar

V = TypeVar("V")
_lock = threading.Lock()


class Cache(dict[Hashable, V], Generic[V]):
    """Read it as a dict. `put` drops the oldest entries once their weights pass the capacity."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.load = capacity, 0
        self.weights: dict[Hashable, int] = {}

    def put(self, key: Hashable, value: V, weight: int = 1) -> V:
        with _lock:
            self.load += weight - self.weights.get(key, 0)
            self[key], self.weights[key] = value, weight
            while self.load > self.capacity and len(self) > 1:
                oldest = next(iter(self))
                del self[oldest]
                self.load -= self.weights.pop(oldest)
        return value
