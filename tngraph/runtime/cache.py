"""The one cache of plans and executables. What it holds or has dropped changes no result."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from tngraph.support.cache import Cache

V = TypeVar("V")
CAPACITY = 200_000  # in steps
_cache: Cache[Any] = Cache(CAPACITY)


def weight(steps: int) -> int:
    """Even the largest job leaves room for the other entries that it needs."""
    return min(steps + 10, CAPACITY // 16)


def cached(key: Hashable, steps: int, make: Callable[[], V]) -> V:
    """`make` must depend on nothing but the key."""
    found: V | None = _cache.get(key)
    if found is None:
        _cache.put(key, found := make(), weight(steps))
    return found
