"""Operators that combine neighbouring points along one variable, as chains over its digits."""

from collections.abc import Callable
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.calculus.digits import Cores, Digit, applied
from tngraph.algorithms.cross.arithmetic import compressed

WIDTH = 8  # points, through which a polynomial is laid


class Pair(NamedTuple):
    """An output point and an input point, or what their highest digits say of them."""

    offset: int
    """From the output to the input."""
    before: int
    after: int
    """How many points lie on either side of the output, up to a margin."""


def banded(
    bits: int, offsets: range, margin: int, weight: Callable[[Pair], Any], periodic: bool = False
) -> list[np.ndarray]:
    """The chain of a banded matrix whose rows are alike, except within the margin of either end.

    A link holds the pairs that can still end within the offsets. Weights may be matrices, which
    one more core then applies to one more site.
    """
    pairs = [Pair(wrap, 0, 0) for wrap in ((-1, 0, 1) if periodic else (0,))]
    cores = []
    for lower_bits in reversed(range(bits)):
        span = 1 << lower_bits
        cap = -(-margin // span)
        following: dict[Pair, int] = {}
        entries = []
        for (number, pair), output, source in product(enumerate(pairs), (0, 1), (0, 1)):
            offset = 2 * pair.offset + source - output
            if (offset + 1) * span > offsets[0] and (offset - 1) * span < offsets[-1]:
                before, after = 2 * pair.before + output, 2 * pair.after + 1 - output
                reached = Pair(offset, min(before, cap), min(after, cap))
                link = following.setdefault(reached, len(following))
                entries.append((number, output, source, link))
        cores.append(np.zeros((len(pairs), 2, 2, len(following))))
        cores[-1][tuple(np.transpose(entries))] = 1
        pairs = list(following)
    cores[0] = cores[0].sum(0, keepdims=True)
    weights = np.array([weight(pair) for pair in pairs], float)[..., None]
    return [*cores, weights] if weights.ndim > 2 else [*cores[:-1], cores[-1] @ weights]


def moved(tree: tg.Tree, sites: list[Digit], steps: int, periodic: bool = False) -> tg.Tree:
    """With each value so many points further on. Unless it is periodic, zeros come in."""
    bits = len(sites)
    steps = steps % 2**bits if periodic else steps
    if abs(steps) >= 2**bits:
        return tree * 0
    cores = banded(bits, range(-steps, 1 - steps), 0, lambda _: 1, periodic)
    return applied(tree, sites, cores)


Row = Callable[[int, int], dict[int, float]]
"""From the numbers of points before and after an output, to its weights by offset."""


def from_rows(bits: int, row: Row, periodic: bool = False) -> Cores:
    """The chain of a stencil that reaches at most `WIDTH` points either way."""
    if 2**bits <= WIDTH:
        raise ValueError(f"calculus needs a grid of more than {WIDTH} points, not {2**bits}")
    row = lru_cache(row)

    def weight(pair: Pair) -> float:
        weights = row(WIDTH, WIDTH) if periodic else row(pair.before, pair.after)
        return weights.get(pair.offset, 0.0)

    cores = banded(bits, range(-WIDTH, WIDTH + 1), WIDTH, weight, periodic)
    # Most pairs differ only in their weights, so the links can be far narrower.
    chain = compressed(tg.Tree.from_cores([core.reshape(len(core), 4, -1) for core in cores]))
    return [core.reshape(len(core), 2, 2, -1) for core in chain.to_cores()]


def nearest(before: int, after: int, place: float, count: int = WIDTH) -> list[int]:
    """The offsets of so many points in a row, as evenly around a place as the ends allow."""
    first = int(np.ceil(place - count / 2))
    first = min(max(first, -before), after + 1 - count)
    return list(range(first, first + count))


def lagrange(nodes: list[int], places: Any, factors: Any) -> dict[int, float]:
    """The weights of a sum of the values, at these places, of the polynomial through the nodes."""
    weights = {}
    for node in nodes:
        others = np.array([other for other in nodes if other != node])
        values = np.prod(np.subtract.outer(places, others) / (node - others), axis=-1)
        weights[node] = float(np.dot(factors, values))
    return weights


@lru_cache
def interpolation(bits: int, place: float) -> Cores:
    """To the values at this share of a step from each point."""
    return _of_polynomials(bits, place, [place], [1])


@lru_cache
def quadrature(bits: int, start: float, end: float) -> Cores:
    """To the integrals between these shares of a step from each point, in steps."""
    middle, half = (start + end) / 2, (end - start) / 2
    nodes, weights = np.polynomial.legendre.leggauss(WIDTH // 2)
    return _of_polynomials(bits, middle, middle + half * nodes, half * weights)


def _of_polynomials(bits: int, middle: float, places: Any, factors: Any) -> Cores:
    def row(before: int, after: int) -> dict[int, float]:
        return lagrange(nearest(before, after, middle), places, factors)

    return from_rows(bits, row)


@lru_cache
def roughness(bits: int, periodic: bool) -> Cores:
    """To each value less what its neighbours predict."""

    def row(before: int, after: int) -> dict[int, float]:
        neighbours = [offset for offset in nearest(before, after, 0, WIDTH + 1) if offset]
        return lagrange(neighbours, [0], [-1]) | {0: 1.0}

    return from_rows(bits, row, periodic)
