"""What a user measures along an evolution."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import tngraph as tg

Observable = tg.OpSum | tg.Tree | Mapping[Any, Any] | Callable[[tg.Tree], object] | tg.Array
"""An operator as `Tree.expectation` takes it, a matrix or list as `Tree.expectations` does, or a
function of the state."""


def checked(observables: Mapping[str, Observable] | None) -> dict[str, Observable]:
    if observables is None:
        return {}
    is_named = isinstance(observables, Mapping) and all(isinstance(k, str) for k in observables)
    if not is_named:
        raise TypeError('observables must map names to what is measured, as in {"energy": H}')
    return dict(observables)


def try_operators(observables: Mapping[str, Observable], state: tg.Tree) -> None:
    """So that a wrong one fails before the run. A user's function is called only when asked."""
    operators = {name: own for name, own in observables.items() if not callable(own)}
    measured(operators, state, lambda: state)


def measured(
    observables: Mapping[str, Observable], state: tg.Tree, as_given: Callable[[], tg.Tree]
) -> dict[str, Any]:
    """`state` may have charges that the user's had not. `as_given` gives it without those."""
    has_signs = state.is_charged and any(space.is_fermionic for space in state.spaces.values())
    values = {}
    for name, observable in observables.items():
        if callable(observable):
            values[name] = observable(as_given())
            continue
        own = as_given() if has_signs or isinstance(observable, tg.Tree) else state
        if isinstance(observable, tg.OpSum | tg.Tree | Mapping):
            values[name] = own.expectation(observable)
        else:
            values[name] = own.expectations(observable)
    return values


def gathered(rows: Sequence[Mapping[str, Any]], name: str) -> Any:
    """As an array over the times, if they are numbers or arrays of one shape; else as a list."""
    values = [row[name] for row in rows]
    are_numbers = all(
        isinstance(value, complex | float | int | np.generic | np.ndarray) for value in values
    )
    return np.array(values) if are_numbers and len({*map(np.shape, values)}) <= 1 else values
