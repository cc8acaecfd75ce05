"""What the compiler asks of a back end that has fused kernels.

A fused kernel contracts two operands as they lie in memory, into a buffer that it is given.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from tngraph.support.compiled import Readiness

Axes = tuple[int, ...]
"""Index numbers in memory order, the outermost first."""
Strides = Mapping[int, int]
"""The step, in elements, along each index of an operand."""
Loop = tuple[int, int, int, int]
"""A length, and the strides along it of the two operands and of the result."""
ALIGNMENT = 256
REPORT_ROW_BYTES = 24  # the three doubles that a `Rescale` writes
DRIFT = {4: 8, 8: 32}
"""By the bytes of a real: how many bits a tensor's largest entry may stray unrescaled."""


class Request(NamedTuple):
    """One step: the product of `a` and `b`, summed over every index that is not kept."""

    sizes: Sequence[int]
    a: Strides
    b: Strides | None  # None: `a` alone is copied or summed
    kept: Axes  # those that later steps sum soonest come first
    summed_next: frozenset[int]  # by the step that will read the result
    fixed: bool  # the result must end up in the order of `kept`


class Choice(NamedTuple):
    """How to do a step: the order of its result, and any operand to copy to another order first."""

    out: Axes
    method: Any
    seconds: float
    scratch: int = 0
    reorder_a: Axes | None = None
    reorder_b: Axes | None = None


class Rescale(NamedTuple):
    """A method: write the smallest and largest magnitudes of `a`, and the power of two then taken
    out of it, to a row of `out`."""

    elements: int
    row: int


class Place(NamedTuple):
    """Where an operand lies: in which of a call's arrays, and how many bytes into it."""

    array: int
    offset: int


class Instruction(NamedTuple):
    method: Any
    a: Place
    b: Place | None
    out: Place
    seconds: float


Tick = Callable[[float], Any]
"""Told each share of a job as it is done."""
Launcher = Callable[[Sequence[Any], Tick | None], None]
"""Runs on the inputs, the outputs and last the arena, which begins with the scratch space."""


class Kernels(Protocol):
    always_faster: bool
    """Than the back end's own operations, for even the smallest job and with their loading."""

    def is_ready(self, least: Readiness) -> bool: ...

    def choose(self, request: Request) -> Choice: ...

    def load(self, instructions: Sequence[Instruction], scratch: int, threads: int) -> Launcher: ...


def dense(axes: Axes, sizes: Sequence[int]) -> dict[int, int]:
    """The strides of a contiguous array."""
    strides, step = {}, 1
    for index in reversed(axes):
        strides[index] = step
        step *= sizes[index]
    return strides


def innermost_first(strides: Strides) -> list[int]:
    return sorted(strides, key=lambda index: abs(strides[index]) or 1 << 62)


def merged(
    indices: Iterable[int], sizes: Sequence[int], a: Strides, b: Strides, out: Strides
) -> list[Loop]:
    """Nested loops over the indices, innermost first, joined wherever all three arrays allow."""
    loops: list[Loop] = []
    for index in indices:
        loop = sizes[index], a.get(index, 0), b.get(index, 0), out.get(index, 0)
        if loops:
            length, in_a, in_b, in_out = loops[-1]
            if loop[1:] == (length * in_a, length * in_b, length * in_out):
                loops[-1] = length * loop[0], in_a, in_b, in_out
                continue
        loops.append(loop)
    return loops


def take(indices: Iterable[int], sizes: Sequence[int], enough: int) -> list[int]:
    """The first indices that together span `enough` elements, or all of them."""
    taken, span = [], 1
    for index in indices:
        if span >= enough:
            break
        taken.append(index)
        span *= sizes[index]
    return taken
