"""Lowers an order of charged tensors: each step to one grouped product, after any moves of legs.

`schedule` needs only the indices, so it serves all sizes. `Grouped` fills in one set of sectors.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from tngraph.backends import Array
from tngraph.planner.problem import Pairs
from tngraph.sectors import arithmetic
from tngraph.sectors.arithmetic import Move, multiplied
from tngraph.sectors.layout import Layout, layout_of

Term = tuple[int, ...]
_BYTES_A_GROUP = 40  # in a table, and while that is built


class Form(NamedTuple):
    """A value as a matrix."""

    rows: Term
    columns: Term


class Operand(NamedTuple):
    value: int
    axes: Term | None
    """The order that its legs must be moved to, if any."""
    split: int
    batch: int = 0
    """How many legs at the end of its rows are on both operands, and on the result."""


class Cap(NamedTuple):
    """A further input, which closes axes of an input: ones for a sum, or an identity for a trace
    or a diagonal."""

    value: int
    axes: Term


class Schedule(NamedTuple):
    """Inputs are the first values, and each step's result is the next."""

    steps: tuple[tuple[Operand, Operand], ...]
    result: Operand


def count_ends(terms: Iterable[Term]) -> Counter[int]:
    return Counter(chain(*terms))


def capped(
    inputs: Sequence[Form], pairs: Pairs, output: Term
) -> tuple[list[Form], Pairs, tuple[Cap, ...]]:
    """The same contraction, in which no input repeats an index or sums one alone. The caps that do
    so in their place are further inputs, and are contracted first."""
    ends = count_ends([*[form.rows + form.columns for form in inputs], output])
    forms, spare, caps = list(inputs), len(ends), []
    for value, form in enumerate(inputs):
        term = list(form.rows + form.columns)
        for axis, index in enumerate(term):
            if ends[index] == 1:
                caps.append(Cap(value, (axis,)))
                forms.append(Form((index,), ()))
            elif (first := term.index(index)) < axis:
                caps.append(Cap(value, (first, axis)))
                forms.append(Form((index,), (spare,)))
                term[axis], spare = spare, spare + 1
        forms[value] = Form(tuple(term[: len(form.rows)]), tuple(term[len(form.rows) :]))
    now = list(range(len(inputs)))  # the new number of each old value
    steps: list[tuple[int, int]] = []
    for number, cap in enumerate(caps, len(inputs)):
        steps.append((now[cap.value], number))
        now[cap.value] = len(forms) + len(steps) - 1
    for left, right in pairs:
        steps.append((now[left], now[right]))
        now.append(len(forms) + len(steps) - 1)
    return forms, steps, tuple(caps)


def schedule(inputs: Sequence[Form], pairs: Pairs, output: Term, split: int | None) -> Schedule:
    """Of inputs that need no caps. Without a `split`, any will do."""
    forms, steps = list(inputs), []
    ends = count_ends([*[form.rows + form.columns for form in inputs], output])
    for first, second in pairs:
        shared = [index for index in sum(forms[first], ()) if index in sum(forms[second], ())]
        batch = tuple([index for index in shared if ends[index] > 2])
        ends.subtract(shared)
        _, step, form = min(_ways(forms, first, second, batch, output))
        steps.append(step)
        forms.append(form)
    last = forms[-1]
    if split is None:
        split = len(last.rows) if sum(last, ()) == output else len(output) // 2
    return Schedule(
        tuple(steps), _operand(forms, len(forms) - 1, Form(output[:split], output[split:]))
    )


def _ways(
    forms: list[Form], first: int, second: int, batch: Term, output: Term
) -> list[tuple[tuple[int, bool, int], tuple[Operand, Operand], Form]]:
    """Either value on the left, and the shared legs in either's order: each with how many legs it
    moves, whether its result is in another order than the output, and its number."""
    ways: list[tuple[tuple[int, bool, int], tuple[Operand, Operand], Form]] = []
    for left, right in ((first, second), (second, first)):
        ours, theirs = sum(forms[left], ()), sum(forms[right], ())
        rows = tuple([index for index in ours if index not in theirs]) + batch
        columns = tuple([index for index in theirs if index not in ours])
        for order in (ours, theirs):
            shared = tuple([index for index in order if index in ours and index not in rows])
            step = (
                _operand(forms, left, Form(rows, shared), len(batch)),
                _operand(forms, right, Form(shared + batch, columns), len(batch)),
            )
            moved = sum([len(operand.axes or ()) for operand in step])
            ways.append(((moved, rows + columns != output, len(ways)), step, Form(rows, columns)))
    return ways


def _operand(forms: list[Form], value: int, wanted: Form, batch: int = 0) -> Operand:
    held = sum(forms[value], ())
    axes = None if forms[value] == wanted else tuple(map(held.index, sum(wanted, ())))
    return Operand(value, axes, len(wanted.rows), batch)


def table_bytes(order: Schedule, layouts: Sequence[Layout]) -> int:
    """What the layouts of a `Grouped` would take, without building them."""
    sectors = [[len(space.sectors) for space in layout.spaces] for layout in layouts]
    groups = 0

    def sides(operand: Operand) -> tuple[list[int], list[int]]:
        own = sectors[operand.value]
        own = own if operand.axes is None else [own[axis] for axis in operand.axes]
        return own[: operand.split], own[operand.split :]

    for left, right in order.steps:
        (rows, shared), (_, columns) = sides(left), sides(right)
        groups += 2 * (math.prod(rows) + math.prod(shared) + math.prod(columns))
        sectors.append(rows + columns)
    return _BYTES_A_GROUP * (groups + sum(map(math.prod, sides(order.result))))


def moved(layout: Layout, buffer: Array, operand: Operand) -> tuple[Layout, Array]:
    """A value in the operand's form."""
    if operand.axes is None:
        return layout, buffer
    move = arithmetic.arrangement(layout, operand.axes, operand.split)
    return move.target, move(buffer)


class Input(NamedTuple):
    value: int
    move: Move | None
    layout: Layout

    def of(self, buffer: Array) -> Array:
        return buffer if self.move is None else self.move(buffer)


class Step(NamedTuple):
    left: Input
    right: Input
    products: np.ndarray
    size: int
    batch: int


class Grouped:
    """A schedule for inputs of these layouts, as a function of their buffers, of one dtype."""

    def __init__(self, order: Schedule, layouts: Sequence[Layout]) -> None:
        self._layouts, self.steps = list(layouts), list[Step]()
        largest = 0
        for first, second in order.steps:
            left, right = self._input(first), self._input(second)
            result = arithmetic.product_layout(left.layout, right.layout)
            if first.batch:
                products, batch = _of_one_batch(left.layout, right.layout, first.batch)
            else:
                products, batch = arithmetic.products_of(left.layout, right.layout, result), 1
            self.steps.append(Step(left, right, products, result.size, batch))
            self._layouts.append(result)
            largest = max(largest, left.layout.size, right.layout.size, result.size)
        self.result = self._input(order.result)
        self.layout, self.largest = self.result.layout, largest

    def _input(self, operand: Operand) -> Input:
        layout = self._layouts[operand.value]
        if operand.axes is None:
            return Input(operand.value, None, layout)
        move = arithmetic.arrangement(layout, operand.axes, operand.split)
        return Input(operand.value, move, move.target)

    def peak_entries(self, with_reverse: bool = False) -> float:
        """The most that are held at once, beyond the inputs. A reverse pass keeps every operand."""
        sizes = [_entries(layout) for layout in self._layouts]
        inputs = len(sizes) - len(self.steps)
        held, peak = 0.0, 2 * sizes[-1]
        for value, step in enumerate(self.steps, inputs):
            moved = sum([sizes[own.value] for own in step[:2] if own.move is not None])
            peak = max(peak, held + moved + sizes[value])
            held += sizes[value] - sum(
                [sizes[own.value] for own in step[:2] if own.value >= inputs]
            )
        return 2 * peak + sum(sizes) + sum(sizes[:inputs]) if with_reverse else peak

    def run(self, buffers: Sequence[Array]) -> Array:
        values = dict(enumerate(buffers))
        for value, (left, right, products, size, batch) in enumerate(self.steps, len(buffers)):
            a, b = left.of(values.pop(left.value)), right.of(values.pop(right.value))
            values[value] = multiplied(products, a, b, size, batch)
        return self.result.of(values[self.result.value])

    def bound(self, fixed: Sequence[Array]) -> Callable[[Array], Array]:
        """As a function of the first input. All that does not depend on it is done now."""
        values, waiting = dict(enumerate(fixed, 1)), list[tuple[Step, Array, Array]]()
        for value, step in enumerate(self.steps, len(fixed) + 1):
            a, b = (
                own.of(values.pop(own.value)) if own.value in values else None for own in step[:2]
            )
            if a is None or b is None:
                waiting.append((step, a, b))
            else:
                values[value] = multiplied(step.products, a, b, step.size, step.batch)

        def apply(buffer: Array) -> Array:
            for (left, right, products, size, batch), a, b in waiting:
                operands = (left.of(buffer), b) if a is None else (a, right.of(buffer))
                buffer = multiplied(products, *operands, size, batch)
            return self.result.of(buffer)

        return apply


def _of_one_batch(left: Layout, right: Layout, legs: int) -> tuple[np.ndarray, int]:
    """The products without so many plain legs at the end of the rows, and those legs' size."""

    def without(layout: Layout) -> Layout:
        spaces = layout.spaces[: layout.split - legs] + layout.spaces[layout.split :]
        return layout_of(layout.symmetry, spaces, layout.split - legs, layout.flux)

    first, second = without(left), without(right)
    products = arithmetic.products_of(first, second, arithmetic.product_layout(first, second))
    return products, math.prod(left.shape[left.split - legs : left.split])


def _entries(layout: Layout) -> float:
    """Its size, even if that is past the 64 bits in which the table counts."""
    return float(abs(layout.matrices["rows"].astype(float)) @ abs(layout.matrices["columns"]))
