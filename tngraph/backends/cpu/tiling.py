"""Fits a step to the CPU kernel, whose one form is

    out[outer, row, lane] = sum over depth of  a[outer, row, depth, (lane)] * b[outer, depth, lane]

Lanes fill the vector registers. Each of the four groups is any set of indices with any strides, so
no operand is ever transposed; what lies badly is gathered, a tile at a time, into the cache.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from tngraph.backends.kernels import (
    Choice,
    Loop,
    Request,
    Strides,
    dense,
    innermost_first,
    merged,
    take,
)

BROADCAST, PAIRED, REDUCED = range(3)
"""`a` has no lanes; both operands have them; both have them, and they are summed."""
PANEL = 256  # bytes: the most lanes that are in registers at once
_VECTOR, _CACHE = 64, 2**20
_LANES, _DEPTH, _PACKED = 1024, 256, 384 * 1024  # tile limits: lanes, depth, bytes of `a`
_CYCLE_SECONDS = 1.5e-10  # on two cores


class Tiling(NamedTuple):
    """A method. Its loops are innermost first."""

    swapped: bool  # the kernel's `b` is the instruction's `a`
    mode: int
    loops: tuple[list[Loop], ...]  # lanes, rows, depth, outer
    spans: tuple[int, ...]  # of those four
    tiles: tuple[int, int, int]  # of the first three
    runs: tuple[int, int]  # how many lanes at a time are adjacent in `a`, and in `b`
    pack_a: bool
    pack_b: bool


class _Option(NamedTuple):
    swapped: bool
    mode: int
    lanes: list[int]
    direct: bool  # it writes a result of fixed order without a further copy


def choose(request: Request, itemsize: int) -> Choice:
    sizes = request.sizes
    work = _span({*request.a, *(request.b or ())}, sizes)
    options = _options(request)
    if work <= 256 or work > 2**80:  # there is nothing to gain
        return _tiled(request, next(options), itemsize, work * 2.0 if work <= 256 else 1e30)
    cycles, best = min(
        ((_cycles(request, option, itemsize, work), option) for option in options),
        key=lambda pair: pair[0],
    )
    return _tiled(request, best, itemsize, cycles)


def _span(indices: Sequence[int] | set[int] | Strides, sizes: Sequence[int]) -> int:
    return math.prod([sizes[index] for index in indices])


def _operands(request: Request, swapped: bool) -> tuple[Strides, Strides]:
    return (request.b or {}, request.a) if swapped else (request.a, request.b or {})


def _options(request: Request) -> Iterator[_Option]:
    sizes, kept, alone = request.sizes, request.kept, request.b is None
    last_first = kept[::-1]
    larger = alone or _span(request.a, sizes) >= _span(request.b or (), sizes)
    for swapped in (True,) if alone else (larger, not larger):
        a, b = _operands(request, swapped)
        inner = innermost_first(b)
        if request.fixed:
            own = take(takewhile(lambda i: i not in a, last_first), sizes, _LANES)  # noqa: B023
            yield _Option(swapped, BROADCAST, own, True)
            if not alone:
                yield _Option(swapped, PAIRED, take(last_first, sizes, _LANES), True)
        if inner and inner[0] not in kept:
            summed = take(takewhile(lambda i: i not in kept, inner), sizes, _LANES)
            yield _Option(swapped, REDUCED, summed, True)
        if request.fixed and alone:
            continue
        seen = []
        # As the operand lies, or with the indices that live longest innermost.
        orders = [[i for i in inner if i in kept], [i for i in last_first if i in b]]
        if _span(a, sizes) * 8 > _CACHE:  # or with whole cache lines of the other operand too
            lines = take([i for i in innermost_first(a) if i in kept], sizes, 16)
            orders.append(list(dict.fromkeys([*take(orders[0], sizes, 64), *lines, *orders[0]])))
        for order in orders:
            for lanes in (
                take([i for i in order if i not in a], sizes, _LANES),
                take(order, sizes, _LANES),
            ):
                if lanes not in seen:
                    seen.append(lanes)
                    mode = PAIRED if any(index in a for index in lanes) else BROADCAST
                    yield _Option(swapped, mode, lanes, not request.fixed)


def _run(lanes: Sequence[int], strides: Strides, sizes: Sequence[int]) -> int:
    run = 1
    for index in lanes:
        if strides.get(index) != run:
            break
        run *= sizes[index]
    return run


def _gather_cycles(run: int, lanes: int, itemsize: int) -> float:
    """Per element, to bring lanes together that are adjacent only `run` at a time."""
    if run >= lanes or run * itemsize % PANEL == 0:
        return 0.0
    return 1.5 if run < 4 else 3.0 / min(run, _VECTOR // itemsize)


def _cycles(request: Request, option: _Option, itemsize: int, work: int) -> float:
    sizes, kept, chosen = request.sizes, request.kept, option.lanes
    a, b = _operands(request, option.swapped)
    lanes = _span(chosen, sizes)
    rows = _span([i for i in a if i not in b and i not in chosen], sizes)
    depth = _span([i for i in b if i not in kept and i not in chosen], sizes)
    outer, result = work / (lanes * rows * depth), _span(kept, sizes)
    vectors, panels = -(-lanes * itemsize // _VECTOR), -(-lanes * itemsize // PANEL)
    blocks = panels * -(-rows // (6 if option.mode == BROADCAST else 4))
    products = rows * vectors * (0.5 if option.mode == BROADCAST else 1.0) * (1 + itemsize // 16)
    cycles = outer * (
        20 + 25 * blocks + depth * (max(products, 4 * blocks) + 0.15 * vectors * rows)
    )
    cycles += outer * depth * lanes * _gather_cycles(_run(chosen, b, sizes), lanes, itemsize)
    if option.mode != BROADCAST:
        packed = _span({*a, *chosen}, sizes)
        cycles += packed * _gather_cycles(_run(chosen, a, sizes), lanes, itemsize)
        if _span(a, sizes) * itemsize > _CACHE:  # each cache line is fetched again and again
            line = take(innermost_first(a), sizes, 8)
            cycles += (
                2
                * packed
                * (
                    min(
                        _span([i for i in line if i in b and i in kept and i not in chosen], sizes),
                        4,
                    )
                    - 1
                )
            )
    if option.mode == REDUCED:
        cycles += 10 * outer * rows * panels
    if not option.direct:
        cycles += 3 * result + 200
    elif not request.fixed:  # the next step will want long runs too
        lasting = [] if option.mode == REDUCED else chosen
        run = _span(list(takewhile(lambda i: i not in request.summed_next, lasting)), sizes)
        cycles += 0.7 * result * _gather_cycles(run, min(result, PANEL // itemsize), itemsize)
    return cycles + 0.06 * itemsize * (result + _span(a, sizes) + _span(b, sizes))


def _even(length: int, most: int, multiple: int = 1) -> int:
    """The tile that cuts a length into nearly equal parts of about `most` or less."""
    tile = -(-length // -(-length // max(most, 1)))
    return min(-(-tile // multiple) * multiple, length)


def _tiled(request: Request, option: _Option, itemsize: int, cycles: float) -> Choice:
    sizes, kept, mode, chosen = request.sizes, request.kept, option.mode, option.lanes
    a, b = _operands(request, option.swapped)
    rest = [index for index in kept if index not in chosen]
    order = kept if mode == REDUCED else (*rest, *chosen[::-1])
    out = dense(order, sizes)
    in_b = innermost_first(b)
    row_indices = [i for i in innermost_first(a) if i not in b and i not in chosen]
    depth_indices = [i for i in in_b if i not in out and i not in chosen]
    outer_indices = [i for i in in_b if i in out and i not in chosen]
    groups = chosen, row_indices, depth_indices, outer_indices
    lanes, rows, depth, _ = spans = tuple(_span(group, sizes) for group in groups)
    runs = _run(chosen, a, sizes), _run(chosen, b, sizes)
    panel = PANEL // itemsize

    if mode == BROADCAST:
        depth_tile = _even(depth, _DEPTH)
        row_tile = _even(rows, min(_PACKED // (itemsize * depth_tile), 1020), 6)
        lane_tile = _even(lanes, 2 * _LANES if rows * depth < 4096 else _LANES, panel)
        along_depth = _run(depth_indices, a, sizes) * itemsize >= _VECTOR
        pack_a = lanes >= (16 if along_depth else 4) * panel and rows * depth > 2048
    else:
        reused = rows * depth >= 16 and _span([i for i in outer_indices if i not in a], sizes) >= 8
        pack_a = reused or _gather_cycles(runs[0], lanes, itemsize) > 0
        depth_tile = _even(depth, 32 if pack_a else 128)
        row_tile = _even(rows, 8 if reused else 32, 4)
        space = 32 * 1024 if reused else _PACKED if pack_a else 1 << 30
        room = max(space // (itemsize * depth_tile * row_tile), panel)
        lane_tile = _even(lanes, min(room, 2 * _LANES), panel)
    if pack_a:  # a packed tile lasts until an outer index of `a` moves
        outer_indices.sort(key=a.__contains__)
    pack_b = rows > 24 and depth > 16 and lanes > panel

    packed = (
        0
        if not pack_a
        else (row_tile + 6) * depth_tile * itemsize
        if mode == BROADCAST
        else (row_tile * depth_tile * -(-lane_tile // panel) * PANEL)
    )
    scratch = (
        depth_tile * PANEL + packed + 8 * (2 * lane_tile + 3 * row_tile + 4 * depth_tile) + 512
    )
    loops = tuple(merged(group, sizes, a, b, out) for group in groups)
    method = Tiling(
        option.swapped, mode, loops, spans, (lane_tile, row_tile, depth_tile), runs, pack_a, pack_b
    )
    return Choice(order, method, cycles * _CYCLE_SECONDS, scratch)
