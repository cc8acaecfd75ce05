"""What all the sweeps for one eigenstate share: the operator, the lower states and the limits."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

import tngraph as tg
from tngraph.algorithms.eigenstates.sectors import PARITY

CUTOFF = 4e-14  # a discarded weight that changes an energy by less than its rounding
START_BOND = 8  # of a random start
_PENALTY = 2.5  # times the spread, which lifts a state above the whole spectrum
_SMALL_NODE, _SMALL_HUB = 2**18, 2**14  # entries that a node may always have; of over three legs
_NODE_GROWTH = 4  # times the largest node at max_bond, past which no bond is widened


@dataclass(frozen=True)
class Problem:
    H: tg.OpSum
    """Without its constant, which would add nothing but rounding, and in range for any dtype."""
    unit: float
    constant: float
    lower: Sequence[tg.Tree]
    """Normalised states, to which the result must be orthogonal."""
    spread: float
    """A bound on half the width of the spectrum."""
    accuracy: float
    """An energy too small to matter."""
    rounding: float
    """Of an energy."""
    max_bond: int
    schedule: Sequence[int]
    """The user's bond for each of the first sweeps, if any."""
    cutoff: float
    charges: Collection[str] | None
    """The names of those that were asked for, if any. A descent may keep more of them."""
    nodes: int | None
    regroup: bool
    random: np.random.Generator

    @property
    def penalty(self) -> float:
        return _PENALTY * self.spread

    def users_energy(self, energy: float) -> float:
        return float(energy * self.unit + self.constant)

    def states_left(self, like: tg.Tree, enough: int) -> int:
        """In this tree's sector, beside the lower states, but at most `enough`."""
        return min(tg.count_states(like, enough + len(self.lower)) - len(self.lower), enough)

    def as_asked(self, state: tg.Tree) -> tg.Tree:
        """With no charges beyond those, so that it can move to any sector of the others."""
        if (
            self.charges is None
            or state.sector is None
            or set(state.sector) <= {*self.charges, PARITY}
        ):
            return state
        own = self.H.spaces(self.charges)
        return state.with_charges({site: own[site] for site in state.sites})

    def random_tree(self, like: tg.Tree, bond: int) -> tg.Tree:
        legs = like.spaces if like.is_charged else like.dims
        tree = tg.Tree.random(legs, bond, like.topology, like.dtype, self.random, like.sector)
        return tree.to(like.backend)

    def allowed_bond(self) -> int:
        return max([self.max_bond, *self.schedule])

    def most_entries(self, like: tg.Tree) -> int:
        """Of a node whose bonds pass max_bond. One of many bonds grows as their product."""
        limits = like.topology.bond_limits(like.dims, self.allowed_bond())
        largest = max(math.prod(limits[leg] for leg in legs) for legs in like.topology.nodes)
        has_hub = max(map(len, like.topology.nodes)) > 3
        return max(_NODE_GROWTH * largest, _SMALL_HUB if has_hub else _SMALL_NODE)
