"""A graded tensor as a list of its entries, and the bookkeeping of such lists."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tngraph.sectors.space import Space

ROUNDING = 2.0**-45
"""A sum that is this much smaller than its summands is taken to be zero."""


@dataclass(frozen=True, eq=False, slots=True)
class Sparse:
    """The sum of `value |i> <j| ...`, with a ket or a bra for each leg, as its space says."""

    spaces: tuple[Space, ...]
    states: np.ndarray
    """A row for each entry, with its state on each leg. No row comes twice."""
    values: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple([space.size for space in self.spaces])

    def odd(self, axis: int) -> np.ndarray:
        """For each entry, whether its state on that leg is."""
        return np.asarray(self.spaces[axis].odd[self.states[:, axis]])

    def transposed(self, axes: Sequence[int]) -> "Sparse":
        """With -1 for each two odd legs that pass each other."""
        if sorted(axes) != list(range(len(self.spaces))):
            raise ValueError(f"{tuple(axes)} is no order of {len(self.spaces)} axes")
        odd = {axis: self.odd(axis) for axis in axes if self.spaces[axis].is_fermionic}
        flips = np.zeros(len(self.values), bool)
        for at, axis in enumerate(graded := list(odd)):
            for later in graded[at + 1 :]:
                if later < axis:
                    flips ^= odd[axis] & odd[later]
        spaces = tuple([self.spaces[axis] for axis in axes])
        return Sparse(spaces, self.states[:, list(axes)], np.where(flips, -1, 1) * self.values)

    def contracted(self, axis: int, other: "Sparse", other_axis: int) -> "Sparse":
        """Over one leg of each. This one's other legs come first."""
        if self.spaces[axis].dual is not other.spaces[other_axis]:
            raise ValueError("a leg can be joined only to one of the dual space")
        left = self.transposed([*(a for a in range(len(self.spaces)) if a != axis), axis])
        others = [a for a in range(len(other.spaces)) if a != other_axis]
        right = other.transposed([other_axis, *others])
        counts = np.bincount(right.states[:, 0], minlength=right.spaces[0].size)
        ours, places = runs(counts, left.states[:, -1])
        theirs = np.argsort(right.states[:, 0], kind="stable")[places]
        values = left.values[ours] * right.values[theirs]
        if not self.spaces[axis].is_dual:
            values[left.odd(-1)[ours]] *= -1
        spaces = left.spaces[:-1] + right.spaces[1:]
        states = np.hstack([left.states[ours, :-1], right.states[theirs, 1:]])
        group, first = equal_states(spaces, states)
        return Sparse(spaces, states[first], sums(group, values, len(first))).without_zeros()

    def without_zeros(self) -> "Sparse":
        if self.values.all():
            return self
        kept = self.values != 0
        return Sparse(self.spaces, self.states[kept], self.values[kept])


def runs(counts: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Runs of these lengths lie end to end. For each member of each chosen run: which choice it
    is from, and its place."""
    lengths = counts[chosen]
    choice = np.arange(len(chosen)).repeat(lengths)
    shifts = counts.cumsum()[chosen] - lengths.cumsum()
    return choice, np.arange(len(choice)) + shifts[choice]


def equal_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The group of each row, and each group's first row. They are numbered as they first come.

    The first column alone must tell the rows apart. Where it fails to, a group may be split.
    """
    order = keys[:, 0].argsort()
    is_new = np.zeros(len(keys), bool)
    is_new[:1] = True
    for column in keys.T:
        ordered = column[order]
        is_new[1:] |= ordered[1:] != ordered[:-1]
    leader = np.empty(len(keys), np.int64)
    leader[order] = np.minimum.reduceat(order, is_new.nonzero()[0])[is_new.cumsum() - 1]
    first = (leader == np.arange(len(keys))).nonzero()[0]
    order[first] = np.arange(len(first))
    return order[leader], first


def equal_states(spaces: Sequence[Space], states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `equal_keys`."""
    sizes = [space.size for space in spaces]
    if math.prod(sizes) < 2**63:
        keys = states @ np.array([math.prod(sizes[:at]) for at in range(len(sizes))], np.int64)
    else:
        keys = np.unique(states, axis=0, return_inverse=True)[1]
    return equal_keys(keys.reshape(-1, 1))


def sums(group: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """Of each group's values. What cancels up to rounding is exactly zero."""
    if count == len(values):  # `equal_keys` has left them in their order
        return values
    noise = np.bincount(group, ROUNDING * abs(values), count)
    totals = np.bincount(group, values.real, count)
    if values.dtype.kind == "c":
        totals = totals + 1j * np.bincount(group, values.imag, count)
    totals[abs(totals) <= noise] = 0
    return totals
