"""Recursion of any depth: a generator yields another in place of calling itself."""

from collections.abc import Generator
from typing import Any

Descent = Generator[Any, Any, Any]


def descend(root: Descent) -> Any:
    stack, result = [root], None
    while stack:
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as stop:
            stack.pop()
            result = stop.value
    return result
