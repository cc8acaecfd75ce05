"""Lowers an order of charged tensors: each step to one grouped product, after any moves of legs.

`schedule` needs only the indices, so it serves all sizes. `Grouped` fills in one set of sectors.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tngraph.backends import Array
from tngraph.planner.problem import Pairs
from tngraph.sectors import arithmetic
from tngraph.sectors.arithmetic import Move, multiplied
from tngraph.sectors.layout import Layout

Term = tuple[int, ...]


class Form(NamedTuple):
    """A value as a matrix."""

    rows: Term
    columns: Term


class Operand(NamedTuple):
    value: int
    axes: Term | None
    """The order that its legs must be moved to, if any."""
    split: int


class Schedule(NamedTuple):
    """Inputs are the first values, and each step's result is the next."""

    steps: tuple[tuple[Operand, Operand], ...]
    result: Operand


def schedule(inputs: Sequence[Form], pairs: Pairs, output: Term, split: int | None) -> Schedule:
    """Each index is on two inputs, or on one and the output. Without a `split`, any will do."""
    forms, steps = list(inputs), []
    for pair in pairs:
        _, step, form = min(_ways(forms, *pair, output))
        steps.append(step)
        forms.append(form)
    last = forms[-1]
    if split is None:
        split = len(last.rows) if sum(last, ()) == output else len(output) // 2
    return Schedule(
        tuple(steps), _operand(forms, len(forms) - 1, Form(output[:split], output[split:]))
    )


def _ways(
    forms: list[Form], first: int, second: int, output: Term
) -> list[tuple[tuple[int, bool, int], tuple[Operand, Operand], Form]]:
    """Either value on the left, and the shared legs in either's order: each with how many legs it
    moves, whether its result is in another order than the output, and its number."""
    ways: list[tuple[tuple[int, bool, int], tuple[Operand, Operand], Form]] = []
    for left, right in ((first, second), (second, first)):
        ours, theirs = sum(forms[left], ()), sum(forms[right], ())
        rows = tuple([index for index in ours if index not in theirs])
        columns = tuple([index for index in theirs if index not in ours])
        for order in (ours, theirs):
            shared = tuple([index for index in order if index in ours and index in theirs])
            step = (
                _operand(forms, left, Form(rows, shared)),
                _operand(forms, right, Form(shared, columns)),
            )
            moved = sum([len(operand.axes or ()) for operand in step])
            ways.append(((moved, rows + columns != output, len(ways)), step, Form(rows, columns)))
    return ways


def _operand(forms: list[Form], value: int, wanted: Form) -> Operand:
    held = sum(forms[value], ())
    axes = None if forms[value] == wanted else tuple(map(held.index, sum(wanted, ())))
    return Operand(value, axes, len(wanted.rows))


class _Input(NamedTuple):
    value: int
    move: Move | None
    layout: Layout

    def of(self, buffer: Array) -> Array:
        return buffer if self.move is None else self.move(buffer)


class _Step(NamedTuple):
    left: _Input
    right: _Input
    products: np.ndarray
    size: int


class Grouped:
    """A schedule for inputs of these layouts, as a function of their buffers, of one dtype."""

    def __init__(self, order: Schedule, layouts: Sequence[Layout]) -> None:
        self._layouts, self.steps = list(layouts), list[_Step]()
        for first, second in order.steps:
            left, right = self._input(first), self._input(second)
            result = arithmetic.product_layout(left.layout, right.layout)
            products = arithmetic.products_of(left.layout, right.layout, result)
            self.steps.append(_Step(left, right, products, result.size))
            self._layouts.append(result)
        self._result = self._input(order.result)
        self.layout = self._result.layout

    def _input(self, operand: Operand) -> _Input:
        layout = self._layouts[operand.value]
        if operand.axes is None:
            return _Input(operand.value, None, layout)
        move = arithmetic.arrangement(layout, operand.axes, operand.split)
        return _Input(operand.value, move, move.target)

    def run(self, buffers: Sequence[Array]) -> Array:
        values = dict(enumerate(buffers))
        for value, (left, right, products, size) in enumerate(self.steps, len(buffers)):
            a, b = left.of(values.pop(left.value)), right.of(values.pop(right.value))
            values[value] = multiplied(products, a, b, size)
        return self._result.of(values[self._result.value])

    def bound(self, fixed: Sequence[Array]) -> Callable[[Array], Array]:
        """As a function of the first input. All that does not depend on it is done now."""
        values, waiting = dict(enumerate(fixed, 1)), list[tuple[_Step, Array, Array]]()
        for value, step in enumerate(self.steps, len(fixed) + 1):
            a, b = (
                own.of(values.pop(own.value)) if own.value in values else None for own in step[:2]
            )
            if a is None or b is None:
                waiting.append((step, a, b))
            else:
                values[value] = multiplied(step.products, a, b, step.size)

        def apply(buffer: Array) -> Array:
            for (left, right, products, size), a, b in waiting:
                operands = (left.of(buffer), b) if a is None else (a, right.of(buffer))
                buffer = multiplied(products, *operands, size)
            return self._result.of(buffer)

        return apply
