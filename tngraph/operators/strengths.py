"""How large each channel of a cut is beyond it, which tells what it can do to the inside."""

from typing import NamedTuple

import numpy as np

from tngraph.operators.cores import Cut, _Side
from tngraph.operators.remainder import NONE
from tngraph.sectors.space import Space


class Outside(NamedTuple):
    space: Space
    """Of the channels, as what lies there has them."""
    sizes: np.ndarray
    """For each channel, the root of the sum of the squared coefficients of its products."""
    identity: int | None
    """The channel that has nothing but the identity there, and so whole terms inside."""
    whole: int | None
    """The one that has whole terms there."""


class Strengths:
    def __init__(self) -> None:
        self._behind: dict[_Side, np.ndarray] = {}

    def beyond(self, cut: Cut) -> Outside:
        """Of a cut across a bond."""
        assert cut._side is not None
        inside, outside = cut._side, cut._side.opposite
        identities = [
            None if side.identity == NONE else side.identity for side in (outside, inside)
        ]
        assert inside.vertex is not None
        space = inside.vertex.tensor.spaces[inside.vertex.sides.index(inside)]
        return Outside(space, self._sizes(outside), *identities)

    def _sizes(self, wanted: _Side) -> np.ndarray:
        """Of all that lies behind one end of a bond."""
        waiting = [wanted]
        while wanted not in self._behind:
            exit_side = waiting[-1].opposite
            vertex = exit_side.vertex
            assert vertex is not None
            bonds = [side for side in vertex.sides if side is not exit_side and not side.alphabet]
            if missing := [side for side in bonds if side not in self._behind]:
                waiting += missing
                continue
            axis, states = vertex.sides.index, vertex.tensor.states
            squares = abs(vertex.tensor.values) ** 2
            for side in bonds:
                squares = squares * self._behind[side][states[:, axis(side)]] ** 2
            count = vertex.tensor.spaces[axis(exit_side)].size
            sums = np.bincount(states[:, axis(exit_side)], squares, count)
            self._behind[waiting.pop()] = np.sqrt(sums)
        return self._behind[wanted]
