"""A hidden Markov tree's small subtrees as look-up tables, so that rows cost fewer products."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_MOST_ENTRIES = 2**17  # of one table


class Lookup(NamedTuple):
    sites: list[int]
    radices: list[int]
    """Each site's number of values, of which the last is also -1."""
    table: np.ndarray
    """The chance of each joint value, given each state."""

    def codes(self, rows: np.ndarray) -> np.ndarray:
        """Each row's place in the table."""
        codes = np.zeros(len(rows), np.int32)
        for site, radix in zip(self.sites, self.radices, strict=True):
            values = rows[:, site]
            codes *= radix
            codes += values if values.min() >= 0 else values.astype(np.int32) % radix
        return codes


class Tabulated(NamedTuple):
    """The nodes that are left, by their old numbers, and the look-ups that each holds."""

    nodes: list[int]
    lookups: list[list[Lookup]]


def tabulated(
    parents: np.ndarray,
    holders: np.ndarray,
    transitions: np.ndarray,
    likelihoods: Sequence[np.ndarray],
) -> Tabulated:
    """A node with no child and one look-up becomes a look-up of its parent's."""
    held: list[list[Lookup]] = [[] for _ in parents]
    for site, (node, table) in enumerate(zip(holders, likelihoods, strict=True)):
        held[node].append(Lookup([site], [len(table)], table))
    kept = {0}
    for node in reversed(range(len(parents))):
        held[node] = _joined(held[node])
        if node in kept or len(held[node]) != 1:
            kept |= {node, max(int(parents[node]), 0)}
            continue
        (lookup,) = held[node]
        held[parents[node]].append(lookup._replace(table=lookup.table @ transitions[node].T))
    nodes = sorted(kept)
    return Tabulated(nodes, [held[node] for node in nodes])


def _joined(lookups: list[Lookup]) -> list[Lookup]:
    joined: list[Lookup] = []
    for lookup in sorted(lookups, key=lambda lookup: len(lookup.table)):
        if joined and joined[-1].table.size * len(lookup.table) <= _MOST_ENTRIES:
            first = joined.pop()
            table = (first.table[:, None] * lookup.table).reshape(-1, lookup.table.shape[1])
            lookup = Lookup(first.sites + lookup.sites, first.radices + lookup.radices, table)
        joined.append(lookup)
    return joined
