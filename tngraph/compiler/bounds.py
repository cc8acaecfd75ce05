"""Proves that underflow did no harm, by following bounds on magnitudes through a flow's steps."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tngraph.backends import DType
from tngraph.compiler.flow import NONE, Flow
from tngraph.planner.problem import volume

EXACT = -math.inf


class Bound(NamedTuple):
    """A value is its array times 2**exponent. The rest are logarithms to base 2, of the array's
    least entry that is not zero, of its largest, and of the most that underflow has changed any."""

    exponent: int
    least: float
    most: float
    error: float

    def shifted(self, shift: int, floor: int) -> "Bound":
        """After the array is divided by 2**shift. Entries under 2**floor lose digits."""
        lost = shift > 0 and self.least - shift < floor
        return Bound(
            self.exponent + shift,
            self.least - shift,
            self.most - shift,
            _sum(self.error - shift, floor if lost else EXACT),
        )

    def plus(self, other: "Bound") -> "Bound":
        return Bound(
            self.exponent,
            min(self.least, other.least),
            _sum(self.most, other.most),
            _sum(self.error, other.error),
        )


def _sum(x: float, y: float) -> float:
    high, low = max(x, y), min(x, y)
    return high if low == EXACT or high == math.inf else high + math.log2(1 + 2 ** (low - high))


def log2(number: float) -> float:
    return math.log2(number) if number else -math.inf


def measured(least: float, most: float, exponent: int = 0, error: float = EXACT) -> Bound:
    if not most < math.inf:
        return Bound(exponent, EXACT, math.inf, math.inf)
    return Bound(exponent, log2(least), log2(most), error)


class Tracker:
    """Follows one flow. `bounds` holds those of its inputs, and gains those of its values."""

    def __init__(self, flow: Flow, sizes: Sequence[int], dtype: DType) -> None:
        self.floor = int(np.finfo(dtype).minexp)
        rows = {value: row for row, value in enumerate(flow.measured)}
        parts = float(dtype.kind == "c")
        self.steps = [
            (
                out,
                a,
                b,
                rows.get(out),
                parts + sum(math.log2(sizes[index]) for index in flow.legs[a] - flow.legs[out]),
            )
            for out, a, b in flow.steps
        ]

    def follow(self, bounds: dict[int, Bound], report: Sequence[np.ndarray]) -> None:
        table = report[0].tolist() if report else []
        bounds[NONE] = Bound(0, 0.0, 0.0, EXACT)
        for out, a, b, row, terms in self.steps:
            x, y = bounds[a], bounds[b]
            least, error = x.least + y.least, EXACT
            if x.error == math.inf or y.error == math.inf:
                bounds[out] = measured(0, math.inf)
                continue
            if x.error > EXACT or y.error > EXACT:
                error = _sum(x.error + _sum(y.most, y.error), y.error + x.most)
            if least < self.floor:
                error = _sum(error, self.floor)
            if row is None:
                bounds[out] = Bound(
                    x.exponent + y.exponent, least, x.most + y.most + terms, error + terms
                )
            else:
                low, high, shift = table[row]
                bound = measured(low, high, x.exponent + y.exponent, error + terms)
                bounds[out] = bound.shifted(int(shift), self.floor) if shift else bound


def headroom(flow: Flow, multiplications: int) -> float:
    """The log2 of the number of roundings, and of what sums within inputs can add to a norm."""
    within = [flow.legs[a] - flow.legs[out] for out, a, b in flow.steps if b == NONE]
    summed = sum(math.log2(volume(indices, flow.sizes)) for indices in within)
    return summed / 2 + math.log2(8 * multiplications + 8)
