"""The walkers of one row, and the choices by which they branch at a site.

Each walker is the top of a linked stack of messages that never change, so it is never copied.
"""

import math
from typing import Any

from tngraph.support.jit import general_helper as helper
from tngraph.trees.kernels.densities import IDENTITY, Message, put
from tngraph.trees.kernels.layout import record

Array = Any
WALKER = record("top parent value", "chance")
"""Its stack; the walker that it branched from, and at what value; and its chance given the row."""
BEAM = record("alive kept most used", "log_unit log_floor floor log_lost lost")
"""The walkers before a site, those after it, and the most of those; and the messages in use.

Chances are in units of exp(log_unit). None at `floor` or under is pursued, and `lost` is the
highest of the others that did not fit.
"""
_SMALL = 1e-100


@helper
def start(beam: Any, log_floor: float) -> None:
    beam.alive = 1
    beam.log_unit, beam.lost, beam.log_lost = 0.0, 0.0, -math.inf
    beam.log_floor, beam.floor = log_floor, math.exp(log_floor)


@helper
def push(beam: Any, messages: Array, walker: Any, below: int) -> Message:
    """A new message to fill in, which is now the walker's top."""
    out = messages[beam.used]
    out.below, walker.top = below, beam.used
    beam.used += 1
    return out


@helper
def push_copy(beam: Any, messages: Array, walker: Any, below: int, x: Message) -> None:
    put(push(beam, messages, walker, below), x.kind, x.dim, x.start, x.rank, x.log_scale)


@helper
def offer(beam: Any, after: Array, parent: int, top: int, value: int, chance: float) -> None:
    """Keep a branch if it is among the likeliest, which stay in order."""
    if beam.kept == beam.most:
        weakest = after[beam.kept - 1].chance
        beam.lost = max(beam.lost, min(chance, weakest))
        if chance <= weakest:
            return
        beam.kept -= 1
    at = beam.kept
    while at and after[at - 1].chance < chance:
        after[at] = after[at - 1]
        at -= 1
    walker = after[at]
    walker.parent, walker.top, walker.value, walker.chance = parent, top, value, chance
    beam.kept += 1


@helper
def branch(beam: Any, messages: Array, after: Array, size: int) -> None:
    """Go on with the branches that were kept, each with its value on its stack."""
    beam.alive = beam.kept
    for number in range(beam.alive):
        walker = after[number]
        put(push(beam, messages, walker, walker.top), IDENTITY, size, walker.value, 1, 0.0)
    if beam.alive and after[0].chance < _SMALL:
        best = after[0].chance
        for number in range(beam.alive):
            after[number].chance /= best
        beam.log_lost, beam.lost = log_lost(beam), 0.0
        beam.log_unit += math.log(best)
        beam.floor = math.exp(beam.log_floor - beam.log_unit)


@helper
def log_lost(beam: Any) -> float:
    recent = math.log(beam.lost) + beam.log_unit if beam.lost else -math.inf
    return float(max(beam.log_lost, recent))
