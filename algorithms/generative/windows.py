"""What a sketch counts: on each side of each bond, the joint values of a few telling columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import tngraph as tg

Windows = dict[Any, tuple[list[int], list[int]]]
"""For each bond, columns inside it and columns outside, seen from node 0."""


def choose(
    shape: tg.Topology, information: np.ndarray, sizes: Sequence[int], states: int
) -> Windows:
    """The columns with the most information about the other side, or else the nearest, as many as
    have at most `states` joint values."""
    visits = shape.downwards(0)
    order = np.array(
        [leg for node, _ in visits for leg in shape.nodes[node] if not isinstance(leg, tg.Bond)]
    )
    place = np.arange(len(order))
    ties = information[np.ix_(order, order)] + 1e-12 / (1 + abs(place - place[:, None]))
    padded = np.pad(ties, ((0, 0), (1, 1)))
    before = np.maximum.accumulate(padded, 1)
    after = np.maximum.accumulate(padded[:, ::-1], 1)[:, ::-1]

    def best(places: np.ndarray, scores: np.ndarray) -> list[int]:
        ranked = order[places[np.argsort(-scores, kind="stable")[:8]]]
        fitting = np.cumprod([max(sizes[site], 1) for site in ranked], dtype=float) <= states
        return ranked[: max(fitting.sum(), 1)].tolist()  # type: ignore[no-any-return]

    # A subtree is a run of the order. Each leg has its run, and each column's ties to that.
    runs: dict[Any, Any] = {site: (at, at + 1, ties[at]) for at, site in enumerate(order.tolist())}
    windows: Windows = {}
    for node, up in reversed(visits[1:]):
        firsts, ends, reaches = zip(
            *(runs.pop(i) for i in shape.nodes[node] if i is not up), strict=True
        )
        runs[up] = first, end, reach = min(firsts), max(ends), np.max(reaches, 0)
        inside, outside = place[first:end], np.r_[place[:first], place[end:]]
        outwards = np.maximum(before[inside, first], after[inside, end + 1])
        windows[up] = best(inside, outwards), best(outside, reach[outside])
    return windows


def joint_code(columns: Sequence[np.ndarray], sizes: Sequence[int]) -> np.ndarray:
    code = columns[0].astype(np.min_scalar_type(-np.prod(sizes) - 1))
    for column, size in zip(columns[1:], sizes[1:], strict=True):
        code *= size
        code += column
    return code
