"""Sends one row's evidence up the tree."""

import math
from typing import Any

from tngraph.support.jit import general_helper as helper
from tngraph.trees.kernels.densities import FACTOR, IDENTITY, SUBSET, Space, put, send
from tngraph.trees.kernels.layout import Layout, record
from tngraph.trees.kernels.products import padded
from tngraph.trees.kernels.vectors import Memory

Array = Any
STATUS = record("opened wanted options count")
"""Of a node: how many open sites lie under it, and whether anything reads what it sends up. Of a
site that is not known, also the values that it may have: `count` pairs, as in a SUBSET."""


@helper
def mark(layout: Layout, codes: Array, summed: Array, status: Array, redrawn: bool) -> None:
    """Find the open sites: those with a value that is not known, and not to be summed out.

    With `redrawn`, a first child with open sites will send a new message before its own is read.
    """
    nodes, root = layout.nodes, len(layout.nodes) - 1
    for at in range(len(nodes)):
        node, opened = nodes[at], 0
        if node.first >= 0:
            opened = status[node.first].opened + status[node.second].opened
        for number in range(node.digits, node.digits_end):
            digit = layout.digits[number]
            opened |= is_unknown(codes[digit.column], digit) & (not summed[digit.column])
        status[at].opened = opened
    status[root].wanted = not status[root].opened
    for at in range(root - 1, -1, -1):
        node = nodes[at]
        beside = status[node.sibling].opened > 0
        read = beside & ((not redrawn) | (nodes[node.parent].second == at))
        status[at].wanted = status[node.parent].wanted | (status[at].opened == 0) | read


@helper
def is_unknown(code: int, digit: Any) -> bool:
    return bool((code < 0) | (code >= digit.dim))


@helper
def send_up(
    layout: Layout, memory: Memory, space: Space, codes: Array, messages: Array, status: Array
) -> None:
    """Make each node's message, at its own place among the messages."""
    for at in range(len(layout.nodes)):
        node, out = layout.nodes[at], messages[at]
        if node.first < 0:
            known, unknown = 0, False
            for number in range(node.digits, node.digits_end):
                digit = layout.digits[number]
                code = codes[digit.column]
                known += (0 if is_unknown(code, digit) else code) * digit.place
                unknown |= is_unknown(code, digit)
            if unknown:
                digits = layout.digits[node.digits : node.digits_end]
                _list_options(memory, space, status[at], known, digits, layout.masks, codes)
                _send_options(memory, space, out, node.dim, status[at])
            else:
                put(out, IDENTITY, node.dim, known, 1, 0.0)
        elif status[at].wanted:
            x, y = messages[node.first], messages[node.second]
            whole = x.kind == y.kind == IDENTITY and x.rank * y.rank == x.dim * y.dim
            if whole and layout.isometric:
                put(out, IDENTITY, node.dim, 0, node.dim, 0.0)
            else:
                send(memory, space, out, node.dim, node.up, node.up_swapped, x, y)


@helper
def _list_options(
    memory: Memory, space: Space, site: Any, known: int, digits: Array, masks: Array, codes: Array
) -> None:
    """The list so far stands for an unknown digit's value 0, and is repeated for each other."""
    start, count = space.free, 1
    memory[start], memory[start + 1] = known, 1.0
    for digit in digits:
        code = codes[digit.column]
        if not is_unknown(code, digit):
            continue
        mask = digit.masks + (0 if code < 0 else code - digit.dim + 1) * digit.dim
        end = start + 2 * count
        for value in range(1, digit.dim):
            if masks[mask + value]:
                root = math.sqrt(masks[mask + value]) if code >= 0 else 1.0
                for at in range(start, start + 2 * count, 2):
                    memory[end] = memory[at] + value * digit.place
                    memory[end + 1] = memory[at + 1] * root
                    end += 2
        if code >= 0:
            for at in range(start, start + 2 * count, 2):
                memory[at + 1] *= math.sqrt(masks[mask])
            if not masks[mask] and end > start + 2 * count:  # an empty set keeps one value
                start += 2 * count
        count = (end - start) // 2
    site.options, site.count = start, count
    space.free += padded(start + 2 * count - space.free)


@helper
def _send_options(memory: Memory, space: Space, out: Any, size: int, site: Any) -> None:
    pairs = range(site.options, site.options + 2 * site.count, 2)
    if space.power == 1:
        for value in range(size):
            memory[space.free + value] = 0.0
        for at in pairs:
            memory[space.free + int(memory[at])] = memory[at + 1] ** 2
        put(out, FACTOR, size, space.free, 1, 0.0)
        space.free += padded(size)
        return
    whole = site.count == size
    for at in pairs:
        whole &= memory[at + 1] == 1
    if whole:
        put(out, IDENTITY, size, 0, size, 0.0)
    else:
        put(out, SUBSET, size, site.options, site.count, 0.0)
