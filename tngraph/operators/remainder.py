"""Splits a sparse tensor of very many legs into cores, from the leaves of a tree to its root.

Each entry is a term, which lists only the legs where it is not the identity. A split takes some
neighbouring legs `|a> |b>` off as the core `|a> |b> <c|`, and leaves `|c>` in their place. That
core is even and nothing moves past anything else, so no sign arises.
"""

import math
from collections.abc import Hashable, Sequence
from enum import Enum
from typing import NamedTuple

import numpy as np

from tngraph.operators.covers import (
    Cover,
    Interpolation,
    interpolations,
    may_be_on_cycles,
    minimum_cover,
)
from tngraph.sectors.space import Space, of_sectors
from tngraph.sectors.sparse import Sparse, equal_keys

NONE = -1
"""In place of a state, a channel or a term."""
_FEW_TERMS = 128  # up to which a split is remembered: a lattice repeats the same few
# A first build looks at ranks only across a narrow bond or one with few charges, and cheaply.
_FEW_CHANNELS, _FEW_CHARGES, _LOW_EFFORT = 24, 8, 256


class Reduction(Enum):
    """Where a bond is reduced from its cover to its rank."""

    NOWHERE = 0
    WHERE_CHEAP = 1
    EVERYWHERE = 2


class Leg(NamedTuple):
    space: Space
    identity: int
    """The state of the terms that are not listed; NONE if no state stands for the identity."""
    terms: np.ndarray
    states: np.ndarray
    words: np.ndarray
    """Two random words for each state, and zeros for the identity."""


class Split(NamedTuple):
    """A core, and how the terms that touched its legs go on, numbered among themselves."""

    core: Sparse
    landed: np.ndarray
    """For each entry of the core, the term whose weight it is, or NONE."""
    identity: int
    """The channel that is the identity inside, or NONE."""
    whole: int
    """The channel that is the identity outside, or NONE."""
    kept: np.ndarray
    channels: np.ndarray
    weights: np.ndarray
    """The terms that go on, with the channel and the weight of each."""


class Remainder:
    """What has not been split off yet. A split costs only as much as the terms that touch it."""

    def __init__(self, weights: np.ndarray, reduction: Reduction) -> None:
        self.weights, self.reduction = weights.copy(), reduction
        self._legs: dict[Hashable, Leg] = {}
        self._digests = np.zeros((len(weights), 2), np.uint64)
        """Each term's sum of its states' words."""
        self._is_left, self._count = np.ones(len(weights), bool), len(weights)
        self._scratch = np.empty(len(weights), np.int64)
        self._random = np.random.PCG64(0)
        self._splits: dict[Hashable, Split] = {}
        self._covers: dict[Hashable, Cover] = {}

    def add_leg(
        self, name: Hashable, space: Space, identity: int, terms: np.ndarray, states: np.ndarray
    ) -> None:
        words = self._random.random_raw((space.size, 2))
        if identity != NONE:
            words[identity] = 0
        self._legs[name] = Leg(space, identity, terms, states, words)
        self._set_digests(terms, self._digests.take(terms, 0) + words.take(states, 0))

    def split(self, names: Sequence[Hashable]) -> tuple[Split, np.ndarray]:
        """Also the terms that touched those legs. `go_on` must follow, with the new leg's name."""
        legs = [self._legs.pop(name) for name in names]
        terms = np.concatenate([leg.terms for leg in legs])
        terms = terms[self._is_left[terms]]
        terms.sort()
        is_new = np.empty(len(terms), bool)
        is_new[:1], is_new[1:] = True, terms[1:] != terms[:-1]
        terms = terms[is_new]
        states = self._states(legs, terms)
        inner = legs[0].words.take(states[0], 0)
        for leg, own in zip(legs[1:], states[1:], strict=True):
            inner += leg.words.take(own, 0)
        outer = self._digests.take(terms, 0) - inner
        self._set_digests(terms, outer)
        weights, has_identity = self.weights[terms], len(terms) < self._count
        column = _columns(outer)

        if len(terms) > _FEW_TERMS:
            return self._factorised(legs, states, inner, column, weights, has_identity), terms
        kinds = [(leg.space, leg.identity) for leg in legs]
        key = *kinds, states.tobytes(), column.tobytes(), weights.tobytes(), has_identity
        if (split := self._splits.get(key)) is None:
            split = self._factorised(legs, states, inner, column, weights, has_identity)
            self._splits[key] = split
        return split, terms

    def go_on(self, name: Hashable, split: Split, terms: np.ndarray) -> None:
        kept = terms[split.kept]
        self._is_left[terms] = False
        self._is_left[kept] = True
        self._count -= len(terms) - len(kept)
        self.weights[kept] = split.weights
        self.add_leg(name, split.core.spaces[-1].dual, split.identity, kept, split.channels)

    def root(self, names: Sequence[Hashable]) -> tuple[Sparse, np.ndarray]:
        """The last core, and the term of each of its entries."""
        legs, terms = [self._legs.pop(name) for name in names], self._is_left.nonzero()[0]
        spaces = tuple([leg.space for leg in legs])
        return Sparse(spaces, self._states(legs, terms).T, self.weights[terms]), terms

    def _set_digests(self, terms: np.ndarray, digests: np.ndarray) -> None:
        # As single items, which NumPy scatters several times faster than rows.
        self._digests.view("V16").put(terms, digests.view("V16"))

    def _states(self, legs: Sequence[Leg], terms: np.ndarray) -> np.ndarray:
        """A row for each leg."""
        states = np.empty((len(legs), len(terms)), np.int64)
        for at, leg in enumerate(legs):
            self._scratch[terms] = leg.identity
            self._scratch[leg.terms] = leg.states
            states[at] = self._scratch[terms]
        return states

    def _factorised(
        self,
        legs: Sequence[Leg],
        states: np.ndarray,
        inner: np.ndarray,
        column: np.ndarray,
        weights: np.ndarray,
        has_identity: bool,
    ) -> Split:
        row, first_in_row = equal_keys(inner)
        symmetry = legs[0].space.symmetry
        # The identity is the last row. Its code is the flux, if that lies behind one of the legs.
        row_states = np.column_stack([states.take(first_in_row, 1), [leg.identity for leg in legs]])
        row_codes = legs[0].space.codes[row_states[0]]
        for leg, own in zip(legs[1:], row_states[1:], strict=True):
            row_codes = symmetry.add(row_codes, leg.space.codes[own])
        cover, blocks = self._chosen(row, column, weights, row_codes[:-1])

        # The channels are the cover's rows, its columns and the identity, sorted by their codes.
        rows, columns = cover.rows.nonzero()[0], cover.columns.nonzero()[0]
        by_row = cover.rows[row] & (column > 0)
        carried, landed = by_row.nonzero()[0], (cover.columns[column] & ~by_row).nonzero()[0]
        heir = np.empty(len(cover.columns), np.int64)  # the one term of a column that goes on
        heir[column[landed]] = landed
        heirs = heir[columns]
        needs_channel = has_identity or not len(weights)  # even a zero operator has one
        identity_code = row_codes[-1:] if needs_channel else row_codes[:0]
        codes = np.concatenate([row_codes[rows], row_codes[row[heirs]], identity_code])
        space, channel = _sorted_channels(legs[0].space, codes)
        of_row, of_column = np.empty_like(first_in_row), np.full(len(heir), NONE)
        of_row[rows] = channel[: len(rows)]
        of_column[columns] = channel[len(rows) : len(rows) + len(columns)]

        # The core's entries, as their rows, channels and values.
        ones = np.ones(len(codes), weights.dtype)
        entries = [(row[landed], of_column[column[landed]], weights[landed])]
        entries.append((rows, of_row[rows], ones[: len(rows)]))
        for block in blocks:
            dependent = ~cover.rows[block.rows]
            at, pivot = block.coefficients[dependent].nonzero()
            values = block.coefficients[dependent][at, pivot]
            entries.append((block.rows[dependent][at], of_row[block.pivots[pivot]], values))
        if has_identity:
            entries.append((np.array([len(first_in_row)]), channel[-1:], ones[:1]))
        own_rows, channels, values = map(np.concatenate, zip(*entries, strict=True))
        core_states = np.empty((len(values), len(legs) + 1), np.int64)
        core_states[:, :-1], core_states[:, -1] = row_states.take(own_rows, 1).T, channels
        return Split(
            core=Sparse((*[leg.space for leg in legs], space.dual), core_states, values),
            landed=landed,
            identity=int(channel[-1]) if has_identity else NONE,
            whole=int(of_column[0]),
            kept=np.concatenate([carried, heirs]),
            channels=np.concatenate([of_row[row[carried]], of_column[columns]]),
            weights=np.concatenate([weights[carried], ones[: len(columns)]]),
        )

    def _chosen(
        self, row: np.ndarray, column: np.ndarray, weights: np.ndarray, row_codes: np.ndarray
    ) -> tuple[Cover, list[Interpolation]]:
        """The rows and columns that become channels, and the blocks whose other rows depend on
        those. Column 0, of the terms that end here, is a channel if it has any."""
        shape, crossing = (len(row_codes), int(column.max(initial=0)) + 1), column > 0
        row, column = row[crossing], column[crossing]
        if len(row) > _FEW_TERMS:
            cover = minimum_cover(row, column, shape)
        else:
            if (key := (row.tobytes(), column.tobytes(), shape)) not in self._covers:
                self._covers[key] = minimum_cover(row, column, shape)
            cover = self._covers[key]
        blocks = []
        if effort := self._effort(row, column, row_codes, cover):
            blocks = list(interpolations(row, column, weights[crossing], cover, effort))
        rows, columns = cover.rows.copy(), cover.columns.copy()
        for block in blocks:
            rows[block.rows], columns[block.columns] = False, False
            rows[block.pivots] = True
        columns[0] = not crossing.all()
        return Cover(rows, columns), blocks

    def _effort(
        self, row: np.ndarray, column: np.ndarray, row_codes: np.ndarray, cover: Cover
    ) -> float:
        """The operations for each term that a search for the rank may take."""
        if self.reduction is Reduction.NOWHERE:
            return 0
        if len(cyclic := row[may_be_on_cycles(row, column)]) < 4:
            return 0
        if self.reduction is Reduction.EVERYWHERE:
            return math.inf
        if sum(map(np.count_nonzero, cover)) <= _FEW_CHANNELS:
            return _LOW_EFFORT
        codes = row_codes[np.bincount(cyclic).nonzero()[0]]
        return _LOW_EFFORT if len(set(codes.tolist())) <= _FEW_CHARGES else 0


def _columns(outer: np.ndarray) -> np.ndarray:
    """Numbers for the distinct outer factors, with 0 for the identity."""
    if len(outer) > _FEW_TERMS:
        return equal_keys(np.concatenate([np.zeros((1, 2), np.uint64), outer]))[0][1:]
    numbers = {bytes(16): 0}
    keys = outer.view("V16").ravel().tolist()
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)


def _sorted_channels(like: Space, codes: np.ndarray) -> tuple[Space, np.ndarray]:
    """Their space, and each one's state in it."""
    sizes: dict[int, int] = {}
    order = codes.argsort(kind="stable")
    for code in codes[order].tolist():
        sizes[code] = sizes.get(code, 0) + 1
    return of_sectors(like.symmetry, np.array(list(sizes.items()), np.int64)), order.argsort()
