"""The decorator of the walks' functions."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import types

from tngraph.support import jit

F = TypeVar("F", bound=Callable[..., Any])


def helper(function: F) -> F:
    """`jit.helper`, compiled once. Numba would compile it again for each constant argument."""
    compiled: Any = jit.helper(function)

    def for_any_value(arguments: Any, options: Any) -> Any:
        general = tuple(map(types.unliteral, arguments))
        return type(compiled).get_call_template(compiled, general, options)

    compiled.get_call_template = for_any_value
    return cast(F, compiled)
