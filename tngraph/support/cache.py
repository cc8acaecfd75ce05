"""A bounded cache that threads may share."""

from collections import deque
from collections.abc import Hashable
from typing import Generic, TypeVar

from tngraph.support import forks

V = TypeVar("V")
_lock = forks.lock()


class Cache(dict[Hashable, V], Generic[V]):
    """Read it as a dict. `put` drops the oldest entries once their weights pass the capacity."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.load = capacity, 0
        self.ages: deque[tuple[Hashable, int]] = deque()

    def put(self, key: Hashable, value: V, weight: int = 1) -> V:
        with _lock:
            if key not in self:
                self.ages.append((key, weight))
                self.load += weight
            self[key] = value
            while self.load > self.capacity and len(self.ages) > 1:
                oldest, dropped = self.ages.popleft()
                self.load -= dropped
                self.pop(oldest, None)
        return value
