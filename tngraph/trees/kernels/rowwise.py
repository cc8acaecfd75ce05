"""A walk for one row at a time, which goes only where that row has open sites.

First the evidence is sent up. Then walkers go down to each open site in turn, and settle it given
those before. A search has a beam of walkers, and the other jobs one.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tngraph.support.jit import general_helper as helper
from tngraph.trees.kernels import beams
from tngraph.trees.kernels.beams import BEAM, WALKER, push, push_copy
from tngraph.trees.kernels.densities import (
    IDENTITY,
    MESSAGE,
    SPACE,
    Space,
    log_trace,
    put,
    send,
    weigh,
)
from tngraph.trees.kernels.evidence import STATUS, is_unknown, mark, send_up
from tngraph.trees.kernels.layout import (
    CONDITION,
    DRAW,
    LEAST_SHARE,
    NO_LAYOUT,
    SCORE,
    TEMPORARIES,
    Layout,
    Task,
)
from tngraph.trees.kernels.vectors import Memory, pointer

Array = Any


class _Work(NamedTuple):
    space: Space
    beam: Any
    status: Array
    messages: Array
    """First what each node sends up, and then the walkers' stacks."""
    walkers: Array
    """At the start, and after each open site in turn. The likeliest is first."""
    sites: Array
    """Those sites' nodes."""


def example() -> tuple[Any, ...]:
    return NO_LAYOUT, np.empty(0), Task(SCORE, np.empty((0, 0), np.int32)), scratch(NO_LAYOUT, 1)


def scratch(layout: Layout, beam: int) -> _Work:
    """What `walk` needs besides its memory."""
    nodes, sites = len(layout.nodes), len(layout.digits)
    return _Work(
        np.empty(1, SPACE),
        np.empty(1, BEAM),
        np.empty(nodes, STATUS),
        np.empty(nodes * (1 + 2 * beam) + 1, MESSAGE),
        np.empty((sites + 1, beam), WALKER),
        np.empty(sites, np.int64),
    )


def walk(layout: Layout, block: Array, task: Task, work: _Work) -> None:
    """Do the task. The block of memory starts with the tree's arrays."""
    memory, space, status = pointer(block), work.space[0], work.status
    root, draws = len(layout.nodes) - 1, 0
    space.spare, space.room, space.power = layout.end, layout.largest, layout.power
    for at in range(root + 1):
        status[at].opened, status[at].wanted = 0, 1
    for row in range(len(task.rows)):
        space.free = space.spare + TEMPORARIES * space.room
        if task.job != SCORE:
            mark(layout, task.rows[row], task.summed, status, task.job != CONDITION)
        send_up(layout, memory, space, task.rows[row], work.messages, status)
        if status[root].opened:
            _go_down(layout, memory, task, work, row, draws)
            draws += status[root].opened
        else:
            task.logs[row] = log_trace(memory, work.messages[root])


@helper
def _go_down(layout: Layout, memory: Memory, task: Task, work: _Work, row: int, draws: int) -> None:
    """On a walker's stack, each fork above it has the message from its parent. On top of that
    comes the message from its first child, once that is settled."""
    nodes, messages, space, beam = layout.nodes, work.messages, work.space[0], work.beam[0]
    root, settled, walkers = len(nodes) - 1, 0, work.walkers[0]
    beams.start(beam, task.bounds[row] if len(task.bounds) else -math.inf)
    beam.used, walkers[0].chance = root + 1, 1.0
    put(push(beam, messages, walkers[0], root), IDENTITY, nodes[root].dim, 0, nodes[root].dim, 0.0)
    at = nodes[root].first
    while beam.alive:
        node = nodes[at]
        if not work.status[at].opened:
            for walker in walkers[: beam.alive]:
                push_copy(beam, messages, walker, walker.top, messages[at])
        elif node.first >= 0:
            for walker in walkers[: beam.alive]:
                x, y = _around(nodes, at, messages, walker.top)
                out = push(beam, messages, walker, walker.top)
                send(memory, space, out, node.dim, node.down, node.down_swapped, x, y)
            at = node.first
            continue
        else:
            work.sites[settled] = at
            _settle(layout, memory, task, work, row, settled, draws + settled)
            settled += 1
            walkers = work.walkers[settled]
            if settled == work.status[root].opened:
                break
        while nodes[node.parent].second == at:  # so the parent is settled too
            at = node.parent
            node = nodes[at]
            for walker in walkers[: beam.alive]:
                y = messages[walker.top]
                x = messages[y.below]
                below = messages[x.below].below
                if task.job == CONDITION:
                    push_copy(beam, messages, walker, below, messages[at])
                else:
                    out = push(beam, messages, walker, below)
                    send(memory, space, out, node.dim, node.up, node.up_swapped, x, y)
        at = node.sibling
    if task.job != CONDITION:
        _trace_back(layout, work, settled, task.completions[row], task.scores[row])
    if len(task.bounds):
        task.bounds[row] = beams.log_lost(beam)


@helper
def _around(nodes: Array, at: int, messages: Array, top: int) -> tuple[Any, Any]:
    """What reaches a node's parent from above, and from the node's sibling."""
    if nodes[nodes[at].parent].first == at:
        return messages[top], messages[nodes[at].sibling]
    return messages[messages[top].below], messages[top]


@helper
def _settle(
    layout: Layout, memory: Memory, task: Task, work: _Work, row: int, settled: int, draw: int
) -> None:
    """Make the walkers after an open site, from those before it."""
    at, messages, space, beam = work.sites[settled], work.messages, work.space[0], work.beam[0]
    node, site, after = layout.nodes[at], work.status[at], work.walkers[settled + 1]
    is_last = settled + 1 == work.status[len(layout.nodes) - 1].opened
    beam.kept, beam.most = 0, task.completions.shape[1] if is_last else len(after)
    chances = space.spare + space.room
    for number in range(beam.alive):
        walker = work.walkers[settled, number]
        x, y = _around(layout.nodes, at, messages, walker.top)
        weights = weigh(memory, space, node.dim, node.down, node.down_swapped, x, y)
        weight = _normalise(memory, chances, weights, node.dim, site, space.power)
        if not settled:
            task.logs[row] = math.log(weight) + x.log_scale + y.log_scale if weight else -math.inf
        if task.job == CONDITION:
            for digit in layout.digits[node.digits : node.digits_end]:
                if is_unknown(task.rows[row, digit.column], digit):
                    _note(memory, chances, site, digit, task.conditionals, task.cursors)
            push_copy(beam, messages, after[0], walker.top, messages[at])
            return
        if task.job == DRAW:
            option = _draw(memory, chances, site.count, task.uniforms[draw])
            beams.offer(beam, after, number, walker.top, _value(memory, site, option), 1.0)
            continue
        for option in range(site.count):
            chance = walker.chance * memory[chances + option]
            if chance > beam.floor:
                beams.offer(beam, after, number, walker.top, _value(memory, site, option), chance)
    beams.branch(beam, messages, after, node.dim)


@helper
def _value(memory: Memory, site: Any, option: int) -> int:
    return int(memory[site.options + 2 * option])


@helper
def _normalise(memory: Memory, out: int, weights: int, size: int, site: Any, power: int) -> float:
    """The chances of a site's options, from its values' weights. Returns their sum before."""
    least, sign = 0.0, 1.0
    if power == 1:
        signed, magnitude = 0.0, 0.0
        for value in range(size):
            signed += memory[weights + value]
            magnitude += abs(memory[weights + value])
        sign = math.copysign(1.0, signed)
        least = (magnitude + abs(signed)) / 2 * LEAST_SHARE / size
    weight = 0.0
    for option in range(site.count):
        raised = max(sign * memory[weights + _value(memory, site, option)], least)
        memory[out + option] = raised * memory[site.options + 2 * option + 1] ** 2
        weight += memory[out + option]
    for option in range(site.count):  # if the row is impossible, all are alike
        memory[out + option] = memory[out + option] / weight if weight else 1 / site.count
    return weight


@helper
def _note(memory: Memory, chances: int, site: Any, digit: Any, out: Array, cursors: Array) -> None:
    """Add up one column's conditional."""
    cursor = cursors[digit.column]
    for option in range(site.count):
        out[cursor + _digit(_value(memory, site, option), digit)] += memory[chances + option]
    cursors[digit.column] += digit.dim


@helper
def _digit(value: int, digit: Any) -> int:
    return int(np.uint32(value) // np.uint32(digit.place) % np.uint32(digit.dim))


@helper
def _draw(memory: Memory, chances: int, count: int, uniform: float) -> int:
    drawn, cumulative = 0, 0.0
    for option in range(count):
        if (cumulative <= uniform) & (memory[chances + option] > 0):
            drawn = option
        cumulative += memory[chances + option]
    return drawn


@helper
def _trace_back(layout: Layout, work: _Work, settled: int, rows: Array, scores: Array) -> None:
    """Write the completion and the score of each walker that is left."""
    beam, scores[0] = work.beam[0], -math.inf
    for place in range(beam.alive):
        walker = work.walkers[settled, place]
        scores[place] = math.log(walker.chance) + beam.log_unit
        for step in range(settled - 1, -1, -1):
            node = layout.nodes[work.sites[step]]
            for digit in layout.digits[node.digits : node.digits_end]:
                rows[place, digit.column] = _digit(walker.value, digit)
            walker = work.walkers[step, walker.parent]
