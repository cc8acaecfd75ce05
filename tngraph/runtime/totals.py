"""Adds up the slices' outputs, always in the order of their numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tngraph.backends import Array
from tngraph.compiler.bounds import Bound, Tracker
from tngraph.compiler.schedule import Schedule, block
from tngraph.planner.cost import narrowed

BlockKey = tuple[int, ...]
"""An output's position, then the start and stop along each of its axes."""


class Totals:
    """With `bounds` on the body's inputs, each block of an output has a scale of its own."""

    def __init__(self, schedule: Schedule, bounds: dict[int, Bound] | None) -> None:
        self.schedule, self.job, self.known = schedule, schedule.job, bounds
        self.arrays: list[Array] = []
        self.blocks: dict[BlockKey, Bound] = {}
        self.done = 0
        if bounds is not None:
            sizes = narrowed(self.job.sizes, schedule.widths)
            self.tracker = Tracker(schedule.body, sizes, self.job.dtype)

    def add(self, piece: Sequence[Array]) -> None:
        """Add the next slice."""
        job, backend, outputs = self.job, self.job.backend, self.job.flow.outputs
        spans = self.schedule.spans(self.done)
        if not self.arrays:
            self.arrays = (
                [
                    backend.zeros([job.sizes[index] for index in axes], job.dtype)
                    for _, axes in outputs
                ]
                if spans
                else list(piece[: len(outputs)])
            )
        if self.known is not None:
            self.tracker.follow(self.known, piece[len(outputs) :])
        for at, (value, axes) in enumerate(outputs if spans or self.known is not None else ()):
            where, term = block(axes, spans), piece[at]
            if self.known is not None:
                key = (
                    at,
                    *(
                        end
                        for index, span in zip(axes, where, strict=True)
                        for end in span.indices(job.sizes[index])[:2]
                    ),
                )
                term = self._aligned(key, term, self.known[value])
            if spans:
                backend.accumulate(self.arrays[at][(*where, ...)], term)
        self.done += 1

    def _aligned(self, key: BlockKey, term: Array, bound: Bound) -> Array:
        """Bring a term and its block to one scale: that of the larger, so a zero never sets it."""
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
        return self.job.backend.scale(term, bound.exponent - exponent)

    def view(self, key: BlockKey) -> Array:
        return self.arrays[key[0]][(*map(slice, key[1::2], key[2::2]), ...)]

    def scale(self, key: BlockKey, exponent: int) -> None:
        view = self.view(key)
        if (scaled := self.job.backend.scale(view, exponent)) is not view:
            view[...] = scaled

    def state(self) -> tuple[dict[str, Any], list[np.ndarray]]:
        header = {"done": self.done, "blocks": [[key, bound] for key, bound in self.blocks.items()]}
        return header, list(map(self.job.backend.to_host, self.arrays))

    def restore(self, header: dict[str, Any], arrays: Sequence[np.ndarray]) -> None:
        self.done = header["done"]
        self.blocks = {tuple(key): Bound(*bound) for key, bound in header["blocks"]}
        self.arrays = list(map(self.job.backend.from_host, arrays))
