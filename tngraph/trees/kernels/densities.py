"""One row's messages, each a density matrix in the cheapest of four forms.

A known site gives a row of the identity, and a subtree of unknown ones the whole identity. A few
unknown sites give a factor of low rank. Only more than that need the dense matrix. With `power` 1
every message is a vector: a row of the identity, or a factor of rank one.
"""

import math
from typing import Any

from tngraph.support.jit import general_helper as helper
from tngraph.trees.kernels.layout import WIDTH, record
from tngraph.trees.kernels.products import multiply, padded
from tngraph.trees.kernels.vectors import Memory, filled, load, store, total

MESSAGE = record("kind dim start rank below", "log_scale")
"""`below` links it to the next message in a stack."""
SPACE = record("free spare room power")
"""Where new messages go; and the first temporary array, and the size of each."""
Message = Any
Space = Any

IDENTITY = 0
"""The projector on `rank` values from `start`: one value, or all."""
SUBSET = 1
"""A diagonal matrix. At `start` lie `rank` pairs of a value and the root of its weight."""
FACTOR = 2
"""F.T @ F, for the `rank` rows of F at `start`."""
DENSE = 3
_REACH = 1e20  # of a message's magnitude, so that products of several stay in range


@helper
def put(out: Message, kind: int, size: int, start: int, rank: int, log_scale: float) -> None:
    out.kind = kind
    out.dim = size
    out.start = start
    out.rank = rank
    out.log_scale = log_scale


@helper
def send(
    memory: Memory, space: Space, out: Message, size: int,
    array: int, swapped: int, x: Message, y: Message,
) -> None:  # fmt: skip
    """Make the message on a fork's third leg, which has this size."""
    columns, rank, free = padded(size), x.rank * y.rank, space.free
    factored = max(x.kind, y.kind) < DENSE and rank <= size
    place = free if factored else space.spare + 2 * space.room
    ket, bra = _halves(memory, space, place, array, swapped, x, y, columns)
    if factored:
        put(out, FACTOR, size, ket, rank, x.log_scale + y.log_scale)
    else:
        multiply(memory, free, bra, 1, columns, ket, columns, size, rank, columns)
        put(out, DENSE, size, free, size, x.log_scale + y.log_scale)
    # Isometries never enlarge a density, so one entry can show that it is in range.
    if space.power == 1 or abs(memory[out.start]) < 1 / _REACH:
        _rescale(memory, space, out)
    space.free += out.rank * columns


@helper
def weigh(
    memory: Memory, space: Space, size: int, array: int, swapped: int, x: Message, y: Message
) -> int:
    """Where the diagonal of the same message lies, for a site. It is not rescaled."""
    columns, place = padded(size), space.spare + 2 * space.room
    ket, bra = _halves(memory, space, place, array, swapped, x, y, columns)
    if space.power == 1:
        return ket
    out = place + space.room
    for start in range(0, columns, WIDTH):
        sums = filled(0.0, WIDTH)
        for row in range(x.rank * y.rank):
            at = start + row * columns
            sums += load(memory, ket + at, WIDTH) * load(memory, bra + at, WIDTH)
        store(memory, out + start, sums)
    return int(out)


@helper
def log_trace(memory: Memory, x: Message) -> float:
    """Of what a fork sends."""
    trace = float(x.rank) if x.kind == IDENTITY else 0.0
    for row in range(x.rank):
        start = x.start + row * padded(x.dim)
        if x.kind == DENSE:
            trace += memory[start + row]
        elif x.kind == FACTOR:
            for at in range(start, start + x.dim):
                trace += memory[at] * memory[at]
    return math.log(trace) + x.log_scale if trace > 0 else -math.inf


@helper
def _halves(
    memory: Memory, space: Space, out: int,
    array: int, swapped: int, x: Message, y: Message, columns: int,
) -> tuple[int, int]:  # fmt: skip
    """Where a ket and a bra lie, of x.rank * y.rank rows, such that the result is bra.T @ ket.

    The ket is at `out` unless it is a part of the array. A dense message acts on the ket alone.
    """
    # The cheaper goes first. That also makes adjacent the rows that two identities pick.
    if _cost(y) < _cost(x):
        x, y, array = y, x, swapped
    stride = used = y.dim * columns
    if y.kind == IDENTITY:
        array += y.start * columns
        used = y.rank * columns
    if x.kind == IDENTITY:
        ket = bra = array + x.start * stride
    else:
        ket = out if y.kind == IDENTITY else space.spare
        _apply(memory, ket, x, array, stride, used)
        bra = array if x.kind == DENSE else ket
    if y.kind == IDENTITY:
        return ket, bra
    for row in range(x.rank):
        _apply(memory, out + row * y.rank * columns, y, ket + row * stride, columns, columns)
    if y.kind == DENSE:
        return out, bra
    if x.kind != DENSE:
        return out, out
    other = space.spare + space.room
    for row in range(x.rank):
        _apply(memory, other + row * y.rank * columns, y, bra + row * stride, columns, columns)
    return out, other


@helper
def _cost(x: Message) -> int:
    """Of applying the message first. A factor of rank one costs a pass over the whole array."""
    if x.kind == IDENTITY and x.rank == 1:
        return 0
    return 1 if x.kind == SUBSET else int(x.rank) + 1


@helper
def _apply(memory: Memory, out: int, x: Message, source: int, stride: int, columns: int) -> None:
    """The message's factor, or its dense matrix, times a matrix."""
    if x.kind != SUBSET:
        multiply(memory, out, x.start, padded(x.dim), 1, source, stride, x.rank, x.dim, columns)
        return
    for row in range(x.rank):
        picked, root = (
            source + int(memory[x.start + 2 * row]) * stride,
            memory[x.start + 2 * row + 1],
        )
        for at in range(0, columns, WIDTH):
            store(memory, out + row * columns + at, load(memory, picked + at, WIDTH) * root)


@helper
def _rescale(memory: Memory, space: Space, x: Message) -> None:
    """If the newest message's magnitude is out of range, bring it to 1."""
    entries, sums = x.rank * padded(x.dim), filled(0.0, WIDTH)
    for at in range(0, entries, WIDTH):
        sums += abs(load(memory, x.start + at, WIDTH))
    magnitude = total(sums)
    if magnitude > 0 and not 1 / _REACH < magnitude < _REACH:
        for at in range(0, entries, WIDTH):
            store(memory, space.free + at, load(memory, x.start + at, WIDTH) / magnitude)
        x.start = space.free
        x.log_scale += math.log(magnitude) * (space.power if x.kind == FACTOR else 1)
