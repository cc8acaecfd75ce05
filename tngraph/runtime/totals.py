"""Adds up the slices' outputs, always in the order of their numbers."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from tngraph.backends import Array
from tngraph.compiler.bounds import Bound, Tracker
from tngraph.compiler.executable import Executable, block
from tngraph.planner.cost import narrowed

BlockKey = tuple[int, ...]
"""An output's position, then the start and stop along each of its axes."""


class Totals:
    """With `bounds` on the body's inputs, each block of an output has a scale of its own."""

    def __init__(self, executable: Executable, bounds: dict[int, Bound] | None) -> None:
        self.executable, self.backend, self.bounds = executable, executable.target.backend, bounds
        self.arrays: list[Array] = []
        self.blocks: dict[BlockKey, Bound] = {}
        self.done = 0
        if bounds is not None:
            sizes = narrowed(executable.flow.sizes, executable.widths)
            self.tracker = Tracker(executable.body, sizes, executable.target.dtype)

    def add(self, piece: Sequence[Array]) -> None:
        """Add the next slice."""
        executable, flow = self.executable, self.executable.flow
        if self.bounds is not None:
            self.tracker.follow(self.bounds, piece[len(flow.outputs) :])
        if executable.widths:
            self._accumulate(piece)
        else:
            self.arrays = list(piece[: len(flow.outputs)])
            for at in range(len(flow.outputs)) if self.bounds is not None else ():
                self._aligned(at, block(flow.outputs[at][1], {}), piece[at])
        self.done += 1

    def _accumulate(self, piece: Sequence[Array]) -> None:
        executable, flow = self.executable, self.executable.flow
        if not self.arrays:
            self.arrays = [
                self.backend.zeros_beside(term, [flow.sizes[index] for index in axes])
                for term, (_, axes) in zip(piece, flow.outputs, strict=False)
            ]
        spans = executable.spans(self.done)
        for at, idle in enumerate(executable.idle_indices):
            if idle and any(spans[index].start for index in idle):
                continue
            where = block(flow.outputs[at][1], spans)
            term = piece[at] if self.bounds is None else self._aligned(at, where, piece[at])
            self.backend.accumulate(self.arrays[at][(*where, ...)], term)

    def _aligned(self, at: int, where: Sequence[slice], term: Array) -> Array:
        """Bring a term and its block to one scale: that of the larger, so a zero never sets it."""
        assert self.bounds is not None
        flow = self.executable.flow
        value, axes = flow.outputs[at]
        ends = [
            span.indices(flow.sizes[index])[:2] for index, span in zip(axes, where, strict=True)
        ]
        key, bound = (at, *chain.from_iterable(ends)), self.bounds[value]
        held = self.blocks.get(key)
        if held is None:
            self.blocks[key] = bound
            return term
        floor = self.tracker.floor
        exponent = max(held, bound, key=lambda b: b.exponent + max(b.most, b.error)).exponent
        if exponent != held.exponent:
            self.scale(key, held.exponent - exponent)
        self.blocks[key] = held.shifted(exponent - held.exponent, floor).plus(
            bound.shifted(exponent - bound.exponent, floor)
        )
        return self.backend.scale(term, bound.exponent - exponent)

    def view(self, key: BlockKey) -> Array:
        return self.arrays[key[0]][(*map(slice, key[1::2], key[2::2]), ...)]

    def scale(self, key: BlockKey, exponent: int) -> None:
        view = self.view(key)
        if (scaled := self.backend.scale(view, exponent)) is not view:
            view[...] = scaled

    def state(self) -> tuple[dict[str, Any], list[np.ndarray]]:
        header = {"done": self.done, "blocks": [[key, bound] for key, bound in self.blocks.items()]}
        return header, list(map(self.backend.to_host, self.arrays))

    def restore(self, header: dict[str, Any], arrays: Sequence[np.ndarray]) -> None:
        self.done = header["done"]
        self.blocks = {tuple(key): Bound(*bound) for key, bound in header["blocks"]}
        self.arrays = list(map(self.backend.from_host, arrays))
