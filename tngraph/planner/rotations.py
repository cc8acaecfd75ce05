"""The annealer's compiled core: random rotations of a contraction tree.

        top              top
       /   \\            /   \\
     low    c    ->   low    b
    /   \\            /   \\
   a     b          a     c

Only `low` changes its indices, so a move costs a few passes over a bit set. Indices of one size
share whole words, and a product of sizes is a population count and a look-up.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tngraph.support.jit import helper, intrinsic

Array = NDArray[Any]
HUGE = 1e250  # products of sizes stop here, short of overflow


@intrinsic
def popcount(_typing: Any, word: Any) -> Any:
    from numba import int64

    return int64(word), lambda _context, builder, _signature, args: builder.ctpop(args[0])


@helper
def _next_random(state: Any) -> Any:
    state ^= state << np.uint64(13)
    state ^= state >> np.uint64(7)
    return state ^ (state << np.uint64(17))


@helper
def _loose_product(word: Any, sizes: Array, first_bit: int) -> float:
    """The product of the sizes in a word whose indices differ in size."""
    product = 1.0
    while word:
        rest = word & (word - np.uint64(1))
        product *= sizes[first_bit + popcount((word ^ rest) - np.uint64(1))]
        word = rest
    return product


@helper
def _products(
    legs: Array, a: int, b: int, c: int, top: int, ends: Array, powers: Array, sizes: Array
) -> tuple[float, float, float]:
    """With a and c joined first: the cost of that, the size of its result, and the top's cost."""
    first = size = second = 1.0
    start = np.uint64(0)
    for group in range(len(ends)):
        in_first = in_size = in_second = 0
        for word in range(start, ends[group]):
            joined = legs[a, word] | legs[c, word]
            kept = joined & (legs[b, word] | legs[top, word])
            in_first += popcount(joined)
            in_size += popcount(kept)
            in_second += popcount(kept | legs[b, word])
        first *= powers[group, np.uint64(in_first)]
        size *= powers[group, np.uint64(in_size)]
        second *= powers[group, np.uint64(in_second)]
        start = ends[group]
    for word in range(start, np.uint64(legs.shape[1])):
        joined = legs[a, word] | legs[c, word]
        kept = joined & (legs[b, word] | legs[top, word])
        part = _loose_product(kept, sizes, 64 * word)
        first *= part * _loose_product(joined & ~kept, sizes, 64 * word)
        size *= part
        second *= part * _loose_product(legs[b, word] & ~kept, sizes, 64 * word)
    return min(first, HUGE), min(size, HUGE), min(second, HUGE)


@helper
def _charge(size: float, price: float, cap: float) -> float:
    """The cost of holding an intermediate, which rises steeply past the cap."""
    return size * price + (min(size * size / cap, HUGE) * 1024 if size > cap else 0.0)


@helper
def _list_top_down(children: Array, order: Array) -> None:
    order[0] = len(children) - 1
    listed = 1
    for at in range(len(order)):
        if children[order[at], 0] != children[order[at], 1]:
            order[listed], order[listed + 1] = children[order[at], 0], children[order[at], 1]
            listed += 2


def example() -> tuple[Any, ...]:
    tree, floats = np.empty((1, 2), np.uint32), np.empty(1)
    landscape = np.empty((1, 1), np.uint64), np.empty(1, np.uint64), np.empty((1, 1)), floats
    walk = floats, 0, np.uint64(1)
    return tree, tree, 0.0, *landscape, 0.0, 0.0, *walk, np.empty(1, np.uint32), floats, floats


def anneal(
    children: Array,
    best: Array,
    least: float,
    legs: Array,
    ends: Array,
    powers: Array,
    sizes: Array,
    price: float,
    cap: float,
    tolerances: Array,
    sweeps: int,
    state: Any,
    order: Array,
    flops: Array,
    held: Array,
) -> float:
    """Try `sweeps` moves at each node. A tree that costs less than `least` is copied to `best`.

    `legs` holds the leaves' indices and, in the root's row, the output's. A move is taken if the
    two steps it touches grow by less than a factor drawn from `tolerances`.
    `order`, `flops` and `held` are scratch, one entry a node. Returns the new `least`.
    """
    nodes, words = legs.shape
    leaves = (nodes + 1) // 2
    _list_top_down(children, order)
    for at in range(nodes - 1, 0, -1):  # upwards: every index inside each subtree
        node = order[at]
        for word in range(words if node >= leaves else 0):
            legs[node, word] = legs[children[node, 0], word] | legs[children[node, 1], word]
    for node in order:  # downwards: keep those that also occur outside it
        if node >= leaves:
            a, c = children[node, 0], children[node, 1]
            for word in range(words):
                outside = legs[a, word] & legs[c, word] | legs[node, word]
                legs[a, word] &= outside
                legs[c, word] &= outside
            flops[node], size, _ = _products(legs, a, node, c, node, ends, powers, sizes)
            held[node] = _charge(size, price, cap)

    for sweep in range(sweeps + 1):
        total = 0.0
        for node in range(leaves, nodes):
            total += flops[node] + held[node]
        if total < least:
            least = total
            for node in range(leaves, nodes):
                best[node, 0], best[node, 1] = children[node, 0], children[node, 1]
        for top in range(np.uint64(leaves), np.uint64(nodes if sweep < sweeps else 0)):
            state = _next_random(state)
            side, inner = (state >> np.uint64(20)) & np.uint64(1), state >> np.uint64(63)
            side ^= np.uint64(children[top, side] < leaves)
            low, c = children[top, side], children[top, side ^ np.uint64(1)]
            if low < leaves:
                continue
            a, b = children[low, inner], children[low, inner ^ np.uint64(1)]
            first, size, second = _products(legs, a, b, c, top, ends, powers, sizes)
            charge = _charge(size, price, cap)
            tolerance = tolerances[(state >> np.uint64(32)) & np.uint64(len(tolerances) - 1)]
            before = flops[low] + held[low] + flops[top]
            if first + charge + second <= before * tolerance:
                for word in range(words):
                    legs[low, word] = (legs[a, word] | legs[c, word]) & (
                        legs[b, word] | legs[top, word]
                    )
                children[low, inner ^ np.uint64(1)], children[top, side ^ np.uint64(1)] = c, b
                flops[low], held[low], flops[top] = first, charge, second
    return least
