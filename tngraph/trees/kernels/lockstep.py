"""A walk for many rows at once, one in each lane, where every message is a vector.

That is so for all jobs with `power` 1; and with 2, for the scores of complete rows and for samples
without evidence. The task's rows are floats, as an array of (columns, a multiple of LANES). Draws
replace them, and so do the chances that a signed tree's score is the product of.
"""

import math
from typing import Any

import numpy as np

from tngraph.support.jit import general_helper as helper
from tngraph.trees.kernels.layout import (
    CONDITION,
    DRAW,
    LANES,
    LEAST_SHARE,
    NO_LAYOUT,
    SCORE,
    Layout,
    Task,
)
from tngraph.trees.kernels.products import multiply, padded
from tngraph.trees.kernels.vectors import (
    Memory,
    Vector,
    equal,
    filled,
    less,
    load,
    maximum,
    pointer,
    store,
    total,
)

Array = Any
_TINY, _SMALL = 1e-300, 1e-100


def example() -> tuple[Any, ...]:
    return NO_LAYOUT, np.empty(0), Task(SCORE, np.empty((0, 0))), scratch(NO_LAYOUT, 1)


def scratch(layout: Layout, beam: int) -> Array:
    """What `walk` needs besides its memory: each node's place there, and then the stack's."""
    sizes = np.cumsum([layout.largest, *2 * layout.nodes["dim"]])
    return layout.end + LANES * sizes


def walk(layout: Layout, block: Array, task: Task, places: Array) -> None:
    """Do the task. The block of memory starts with the tree's arrays."""
    for start in range(0, task.rows.shape[1], LANES):
        if layout.power == 2 and task.job == SCORE:
            _evaluate(layout, pointer(block), task, places, start)
            continue
        if layout.power == 1 and (task.job != SCORE or start == 0):
            _send_up(layout, pointer(block), task, places, start)
        _go_down(layout, pointer(block), task, places, start)


@helper
def _evaluate(layout: Layout, memory: Memory, task: Task, places: Array, start: int) -> None:
    """Score complete rows. Nothing is rescaled, since isometries cannot make a vector overflow, and
    the caller does again what may have underflowed. A site's place holds its value."""
    nodes = layout.nodes
    for at in range(len(nodes)):
        node = nodes[at]
        if node.first < 0:
            values = filled(0.0, LANES)
            for digit in layout.digits[node.digits : node.digits_end]:
                values += load(pointer(task.rows[digit.column]), start, LANES) * float(digit.place)
            store(memory, places[at], values)
            continue
        first, second = nodes[node.first], nodes[node.second]
        x, y = places[node.first], places[node.second]
        if first.first < 0:
            _look_up(memory, places[at], node.dim, node.up, x, second, y, layout.end)
        elif second.first < 0:
            _look_up(memory, places[at], node.dim, node.up_swapped, y, first, x, layout.end)
        else:
            _join(memory, places[at], node, x, first.dim, y, second.dim, layout.end)
    root = len(nodes) - 1
    for lane in range(min(LANES, len(task.logs) - start)):
        imaginary = memory[places[root] + LANES + lane] if nodes[root].dim == 2 else 0.0
        magnitude = math.hypot(memory[places[root] + lane], imaginary)
        task.logs[start + lane] = 2 * math.log(magnitude) if magnitude else -math.inf


@helper
def _look_up(
    memory: Memory, out: int, size: int, array: int, values: int, other: Any, x: int, spare: int
) -> None:
    """What a fork sends up, from one child's values and what the other child sends."""
    columns = padded(size)
    for lane in range(LANES):
        found = array + int(memory[values + lane]) * other.dim * columns
        if other.first < 0:
            found += int(memory[x + lane]) * columns
        else:
            multiply(memory, spare, x + lane, 0, LANES, found, columns, 1, other.dim, columns)
            found = spare
        for value in range(size):
            memory[out + value * LANES + lane] = memory[found + value]


@helper
def _send_up(layout: Layout, memory: Memory, task: Task, places: Array, start: int) -> None:
    """Put the evidence's message at each node's place. A score takes its sites one by one."""
    for at in range(len(layout.nodes)):
        node = layout.nodes[at]
        if node.first >= 0:
            x, y = places[node.first], places[node.second]
            first, second = layout.nodes[node.first].dim, layout.nodes[node.second].dim
            _join(memory, places[at], node, x, first, y, second, layout.end)
            _rescale(memory, places[at], node.dim)
        elif node.digits < node.digits_end and task.job != SCORE:
            site = layout.digits[node.digits]
            _mask(layout.masks, memory, places[at], site, task.rows[site.column], start)
        else:
            for value in range(node.dim):
                store(memory, places[at] + value * LANES, filled(1.0, LANES))


@helper
def _go_down(layout: Layout, memory: Memory, task: Task, places: Array, start: int) -> None:
    """After each node's place lies the message that comes down to it, and later the one that it
    sends back. A stack holds the forks' arrays times what came down, until both children have it.
    """
    nodes, spare = layout.nodes, layout.end
    at, top, left = len(nodes) - 1, places[len(nodes)], len(task.rows)
    uniforms, draws = pointer(task.uniforms), start * len(task.uniforms) // task.rows.shape[1]
    store(memory, _later(nodes, places, at), filled(1.0, LANES))
    while True:
        node, own = nodes[at], _later(nodes, places, at)
        if node.first >= 0:
            at = node.first
            first, second = nodes[at].dim, nodes[node.second].dim
            out, beside = _later(nodes, places, at), places[node.second]
            row = padded(node.dim)
            multiply(memory, top, node.up, row, 1, own, LANES, first * second, node.dim, LANES)
            if layout.power == 1:
                _dot(memory, out, top, first, second, beside, second, 1)
            elif nodes[at].first < 0:
                _squares(memory, out, top, first, second, second, 1)
            else:
                # The second child is an isometry, so to draw its bond is as good as to sum it.
                _squares(memory, spare, top, second, 1, first, second)
                _draw(memory, beside, spare, second, load(uniforms, draws, LANES))
                draws += LANES
                _dot(memory, out, top, first, second, beside, second, 1)
            top += first * second * LANES
            continue
        if node.digits == node.digits_end:
            store(memory, own, filled(1.0, LANES))
        else:
            site = layout.digits[node.digits]
            codes = task.rows[site.column]
            if layout.power == 1:
                _raise(memory, own, node.dim)
                _mask(layout.masks, memory, spare, site, codes, start)
                chance = _observe(memory, own, spare, node.dim)
            else:
                chance = filled(1.0, LANES)
                if nodes[node.parent].second == at:
                    _squares(memory, own, own, node.dim, 1, 1, 1)
            if task.job == DRAW:
                drawn = _draw(memory, own, own, node.dim, load(uniforms, draws, LANES))
                store(pointer(codes), start, drawn)
                draws += LANES
            else:
                if task.job == CONDITION:
                    _note(memory, own, site, task, start)
                else:
                    store(pointer(codes), start, chance)
                for value in range(0, node.dim * LANES, LANES):
                    store(memory, own + value, load(memory, spare + value, LANES))
            left -= 1
            if not left:
                return
        while nodes[node.parent].second == at:
            at = node.parent
            node = nodes[at]
            x, y = _later(nodes, places, node.first), _later(nodes, places, node.second)
            out = _later(nodes, places, at)
            _join(memory, out, node, x, nodes[node.first].dim, y, nodes[node.second].dim, spare)
            _rescale(memory, out, node.dim)
        settled, first = _later(nodes, places, at), node.dim
        at = node.sibling
        second = nodes[at].dim
        top -= first * second * LANES
        _dot(memory, _later(nodes, places, at), top, second, 1, settled, first, second)


@helper
def _later(nodes: Array, places: Array, at: int) -> int:
    return int(places[at] + nodes[at].dim * LANES)


@helper
def _join(
    memory: Memory, out: int, fork: Any, x: int, first: int, y: int, second: int, pairs: int
) -> None:
    """What a fork sends up, from its children's messages and their sizes."""
    row = padded(fork.dim)
    for i in range(first):
        vector = load(memory, x + i * LANES, LANES)
        for j in range(second):
            product = vector * load(memory, y + j * LANES, LANES)
            store(memory, pairs + (i * second + j) * LANES, product)
    multiply(memory, out, fork.up, 1, row, pairs, LANES, fork.dim, first * second, LANES)


@helper
def _dot(
    memory: Memory, out: int, matrix: int, size: int, stride: int, x: int, depth: int, step: int
) -> None:
    """Each lane's matrix of (size, depth), with these strides, times its vector."""
    for i in range(size):
        sums = filled(0.0, LANES)
        for j in range(depth):
            entry = load(memory, matrix + (i * stride + j * step) * LANES, LANES)
            sums += entry * load(memory, x + j * LANES, LANES)
        store(memory, out + i * LANES, sums)
    _rescale(memory, out, size)


@helper
def _squares(
    memory: Memory, out: int, matrix: int, size: int, stride: int, depth: int, step: int
) -> None:
    """The squared norms of the rows of such a matrix."""
    for i in range(size):
        sums = filled(0.0, LANES)
        for j in range(depth):
            entry = load(memory, matrix + (i * stride + j * step) * LANES, LANES)
            sums += entry * entry
        store(memory, out + i * LANES, sums)


@helper
def _rescale(memory: Memory, at: int, size: int) -> None:
    magnitude = filled(_TINY, LANES)
    for value in range(size):
        magnitude += abs(load(memory, at + value * LANES, LANES))
    factor = filled(1.0, LANES) / magnitude
    for value in range(size):
        store(memory, at + value * LANES, load(memory, at + value * LANES, LANES) * factor)


@helper
def _mask(masks: Array, memory: Memory, out: int, site: Any, codes: Array, start: int) -> None:
    known = load(pointer(codes), start, LANES)
    unknown = less(known, 0.0)
    for value in range(site.dim):
        store(memory, out + value * LANES, equal(known, float(value)) + unknown)
    if total(less(known, float(site.dim))) == LANES:
        return
    for lane in range(LANES):
        number = int(codes[start + lane]) - site.dim
        for value in range(site.dim if number >= 0 else 0):
            weight = masks[site.masks + (number + 1) * site.dim + value]
            memory[out + value * LANES + lane] = weight


@helper
def _raise(memory: Memory, at: int, size: int) -> None:
    """Make signed weights positive. The sign of their sum is that of the values so far."""
    signed, magnitude = filled(0.0, LANES), filled(_SMALL, LANES)
    for value in range(size):
        weight = load(memory, at + value * LANES, LANES)
        signed += weight
        magnitude += abs(weight)
    sign = less(signed * -1.0, 0.0) + less(signed, 0.0) * -1.0
    least = (magnitude + abs(signed)) * (LEAST_SHARE / 2 / size)
    for value in range(size):
        weight = load(memory, at + value * LANES, LANES)
        store(memory, at + value * LANES, maximum(weight * sign, least))


@helper
def _observe(memory: Memory, at: int, mask: int, size: int) -> Vector:
    """Turn weights into chances under the mask. Returns the mask's own chance."""
    before, after = filled(0.0, LANES), filled(0.0, LANES)
    for value in range(0, size * LANES, LANES):
        weight = load(memory, at + value, LANES)
        before += weight
        after += weight * load(memory, mask + value, LANES)
    empty = equal(after, 0.0)  # a set of nothing has no say
    factor = filled(1.0, LANES) / (after + empty * before)
    for value in range(0, size * LANES, LANES):
        allowed = load(memory, mask + value, LANES) + empty
        store(memory, at + value, load(memory, at + value, LANES) * allowed * factor)
    return after / before


@helper
def _draw(memory: Memory, out: int, weights: int, size: int, uniform: Vector) -> Vector:
    """A value for each lane, which is also written as a row of the identity."""
    sums = filled(0.0, LANES)
    for value in range(size):
        sums += load(memory, weights + value * LANES, LANES)
    cut = sums * (uniform * -1.0 + 1.0)  # above 0, so that no value of weight 0 is drawn
    sums, drawn = filled(0.0, LANES), filled(0.0, LANES)
    for value in range(size - 1):
        sums += load(memory, weights + value * LANES, LANES)
        drawn += less(sums, cut)
    for value in range(size):
        store(memory, out + value * LANES, equal(drawn, float(value)))
    return drawn


@helper
def _note(memory: Memory, chances: int, site: Any, task: Task, start: int) -> None:
    """The conditionals of a column are an array of (size, rows)."""
    for value in range(site.dim):
        at = task.cursors[site.column] + value * task.stride + start
        store(pointer(task.conditionals), at, load(memory, chances + value * LANES, LANES))
