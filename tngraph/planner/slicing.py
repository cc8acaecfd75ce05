"""Chooses the indices to slice, so that one slice's tensors are small enough."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from tngraph.planner import cost
from tngraph.planner.cost import Objective, Order, Widths
from tngraph.planner.problem import Legs, Pairs, Problem, node_legs

_ROUNDING = 1e-9


class _Incidence:
    """A sparse 0/1 matrix: which indices each row holds."""

    def __init__(self, rows: Sequence[Legs], columns: int) -> None:
        self.shape = len(rows), columns
        self.row = np.repeat(np.arange(len(rows)), list(map(len, rows)))
        self.column = np.fromiter(chain.from_iterable(rows), np.intp, len(self.row))

    def by_row(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.bincount(self.row, values[self.column], self.shape[0]).astype(float)

    def by_column(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.bincount(self.column, values[self.row], self.shape[1]).astype(float)


class Slicer:
    """Narrows indices until `tensors` are small enough.

    `steps` are the indices that each step runs over. Their results come first among the tensors.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        steps: Sequence[Legs],
        tensors: Sequence[Legs],
        objective: Objective,
        widths: Widths,
    ) -> None:
        self.timed = objective == "time"
        self.steps, self.capped = _Incidence(steps, len(sizes)), _Incidence(tensors, len(sizes))
        self.sizes = np.maximum(np.array(sizes, float), 1)
        self.width = np.maximum(np.array(cost.narrowed(sizes, widths), float), 1)

    def widths(self) -> dict[int, int]:
        return {int(i): int(self.width[i]) for i in np.flatnonzero(self.width < self.sizes)}

    def largest(self) -> float:
        """The log2 of the largest tensor in a slice."""
        return float(self.capped.by_row(np.log2(self.width)).max(initial=0))

    def cut(self, cap: float, random: "np.random.Generator | None" = None) -> None:
        """Narrow indices until no tensor passes 2**cap, each time at the least extra work."""
        while True:
            bits = np.log2(self.width)
            held = self.capped.by_row(bits)
            excess = np.maximum(held - max(cap, 0) - _ROUNDING, 0)
            if not excess.any():
                return
            narrower = np.where(self.width > 3, np.ceil(self.width / 2), 1)
            more_slices = np.ceil(self.sizes / narrower) / np.ceil(self.sizes / self.width)
            shrink = self.width / narrower
            work = self._shares(bits, held)
            involved = self.steps.by_column(work)
            extra = np.log(more_slices * (1 - involved + involved / shrink)) + 1e-3
            relief = self.capped.by_column(excess) * np.log(shrink)
            merit = relief / np.maximum(extra, 1e-3)
            if random is not None:
                merit *= random.lognormal(0, 0.3, len(merit))
            chosen = merit.argmax()
            self.width[chosen] = narrower[chosen]

    def widen(self, fits: Callable[[], bool], indices: Iterable[int]) -> None:
        """Take back each cut that later ones have made needless."""
        for index in indices:
            before, self.width[index] = self.width[index], self.sizes[index]
            if not fits():
                self.width[index] = before

    def _shares(self, bits: NDArray[np.float64], held: NDArray[np.float64]) -> NDArray[np.float64]:
        """Each step's share of a slice's cost."""
        work = self.steps.by_row(bits)
        if self.timed:
            work = np.logaddexp2(work, held[: len(work)] + math.log2(cost.ELEMENT_PRICE["time"]))
        shares = np.exp2(work - work.max(initial=0))
        return np.asarray(shares / max(float(shares.sum()), 1.0))


class OrderSlicer(Slicer):
    """For the intermediates of an order."""

    def __init__(
        self, problem: Problem, pairs: Pairs, objective: Objective, widths: Widths
    ) -> None:
        self.legs = legs = node_legs(problem, pairs)
        steps = [legs[a] | legs[b] for a, b in pairs]
        super().__init__(problem.sizes, steps, legs[len(problem.inputs) :], objective, widths)


def under_cap(slicer: Slicer, cap: float, random: "np.random.Generator | None" = None) -> Widths:
    """Slices that keep every tensor to `cap` elements."""
    bits = math.log2(max(cap, 1))
    slicer.cut(bits, random)
    slicer.widen(lambda: slicer.largest() <= bits + _ROUNDING, slicer.widths())
    return slicer.widths()


def under_limit(slicer: Slicer, peak: Callable[[Widths], int], limit: float) -> Widths:
    """Slices for which `peak` is within the limit, or else the narrowest there are."""
    while (needed := peak(slicer.widths())) > limit and slicer.largest() > 0:
        # The peak is no single tensor, so approach it from above.
        slicer.cut(slicer.largest() - max(0.01, math.log2(needed) - math.log2(limit) - 1.5))
    return slicer.widths()


def into_many(problem: Problem, order: Order, slices: int) -> Order:
    """Cut towards that many slices, to share a job out, while that adds little to its time."""
    slicer = OrderSlicer(problem, order.pairs, "time", order.widths)
    most_seconds = 1.5 * order.cost.seconds
    while cost.slice_count(problem.sizes, order.widths) < slices and slicer.largest() > 0:
        slicer.cut(slicer.largest() - 0.01)
        finer = cost.measure(problem, order.pairs, slicer.widths(), slicer.legs)
        if finer.cost.seconds > most_seconds:
            break
        order = finer
    return order
