"""The signs between a fermionic tree's entries and the plain product of its nodes.

If each node lists its legs as a walk from the root meets them, the plain product has the entries
for that order of the sites. Any other order adds -1 for each two odd sites that it exchanges.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from tngraph.graph.tensor import Bond, ChargeError, Index, Tensor, primed
from tngraph.sectors.space import Space
from tngraph.trees import charged_nodes
from tngraph.trees.partners import Layer, is_input
from tngraph.trees.skeleton import Skeleton, T, branches, rebuilt

_MOST_ENTRIES = 2**16  # of a node of the signs
_MOST_WIDTH = 64


def graded_order(spaces: Mapping[Index, Space]) -> list[Index]:
    """In which the entries are read. An operator's inputs are reversed, to make it a matrix."""
    inputs = dict.fromkeys(s for s, space in spaces.items() if space.is_dual and is_input(s))
    return [*[site for site in spaces if site not in inputs], *reversed(inputs)]


class _Parities(NamedTuple):
    """Some odd sites behind a leg, as bits. They stand for all sets that act alike beyond it."""

    odd: int
    field: int
    """The sites that are exchanged with an odd number of those."""


class Walk:
    """The order of each node's legs that is nearest to the order of the sites."""

    def __init__(self, tree: Skeleton, spaces: Mapping[Index, Space]) -> None:
        self.spaces = spaces
        place = {site: at for at, site in enumerate(graded_order(spaces))}
        self.branches = branches(tree, tree.above[min(place, key=place.__getitem__)])
        self.legs: dict[int, list[Index]] = {}
        """Of each node, without its bond up."""
        first: dict[Index, float] = dict(place)
        for node, up, _ in reversed(self.branches):
            legs = [leg for leg in tree[node].indices if leg is not up]
            self.legs[node] = sorted(legs, key=first.__getitem__)
            first[up] = min(map(first.__getitem__, legs), default=math.inf)
        below = {up: self.legs[node] for node, up, _ in self.branches}
        self.sites, waiting = list[Index](), below[None][::-1]
        while waiting:
            if (leg := waiting.pop()) in place:
                self.sites.append(leg)
            else:
                waiting += below[leg][::-1]
        self.fermions = [site for site in self.sites if spaces[site].is_fermionic]
        self._places = np.array([place[site] for site in self.fermions], int)
        self.has_signs = bool((np.diff(self._places) < 0).any())

    def plain(self, tree: T) -> T:
        """The dense tree of the entries in the walk's order of the sites."""
        nodes = charged_nodes.standard(tree, self.branches)
        for node, up, _ in self.branches:
            ordered = nodes[node].arranged(self.legs[node], [up] * (up is not None))
            nodes[node] = ordered.to_dense().transpose(tree[node].indices)
        is_canonical = tree.is_canonical and tree.centre == self.branches[0].node
        tensors = map(nodes.__getitem__, range(len(tree)))
        return rebuilt(tree, "without charges", tensors, canonical=is_canonical)

    def signs(self, states: Mapping[Index, np.ndarray]) -> np.ndarray:
        """For arrays of each site's states, which are broadcast against each other."""
        odd = [self.spaces[site].odd[states[site]] for site in self.fermions]
        is_negative = np.zeros((), bool)
        for at, own in enumerate(odd):
            field = np.zeros((), bool)
            for earlier in np.flatnonzero(self._places[:at] > self._places[at]):
                field = field ^ odd[earlier]
            is_negative = is_negative ^ (own & field)
        return np.asarray(1 - 2 * is_negative.astype(np.int8))

    def layer(self, tree: Skeleton, call: str) -> Layer:
        """The signs as a diagonal operator on a dense tree. It widens the bonds that part sites
        which are exchanged."""
        found, numbers = Layer({}, {}), {site: at for at, site in enumerate(self.fermions)}
        sets: dict[Index, list[_Parities]] = {}
        behind: dict[Index, int] = {site: 1 << at for site, at in numbers.items()}
        for node, up, _ in reversed(self.branches):
            legs = [leg for leg in self.legs[node] if leg in behind]
            tensors, names = [], [found.bonds.get(leg, Bond()) for leg in legs]
            for leg, name in zip(legs, names, strict=True):
                if leg in numbers:
                    sets[leg], selector = self._of_site(tree, leg, numbers[leg])
                    tensors.append(Tensor(selector, (primed(leg), leg, name)))
            behind[up] = sum([behind.pop(leg) for leg in legs])
            choices = [sets.pop(leg) for leg in legs]
            if math.prod(map(len, choices)) > _MOST_ENTRIES:
                raise _too_wide(call)
            sets[up], signs = _joined(choices, behind[up], call)
            if up is None:
                tensors.append(Tensor(signs[..., 0], names))
            else:
                found.bonds[up] = Bond()
                tensors.append(Tensor(signs, (*names, found.bonds[up])))
            found.tensors[node] = tuple([own.to(tree.backend, tree.dtype) for own in tensors])
        return found

    def _of_site(self, tree: Skeleton, site: Index, at: int) -> tuple[list[_Parities], np.ndarray]:
        """The parities that occur, and for each the projector on its states."""
        odd, places = self.spaces[site].odd, self._places
        occurs: Any = np.ones(len(odd), bool)
        if not tree.tracks_gradient:
            occurs = tree.backend.to_host(tree[tree.above[site]].matrix([site])).any(1)
        exchanged = (places > places[at]) != (np.arange(len(places)) > at)
        field = int.from_bytes(np.packbits(exchanged, bitorder="little").tobytes(), "little")
        parities = sorted(set(odd[occurs].tolist())) or [False]
        sets = [_Parities(1 << at, field) if own else _Parities(0, 0) for own in parities]
        return sets, np.stack([np.diag(odd == own) for own in parities], -1)


def _joined(
    choices: Sequence[list[_Parities]], inside: int, call: str
) -> tuple[list[_Parities], np.ndarray]:
    """The sets behind a node, and the sign of each way to make one from those of its legs."""
    numbers, sets, entries = dict[int, int](), list[_Parities](), []
    for chosen in product(*choices):
        odd = field = exchanges = 0
        for own in chosen:
            exchanges += (field & own.odd).bit_count()
            odd, field = odd | own.odd, field ^ own.field
        if (number := numbers.setdefault(field & ~inside, len(sets))) == len(sets):
            sets.append(_Parities(odd, field))
        entries.append((number, (-1) ** exchanges))
    if len(sets) > _MOST_WIDTH:
        raise _too_wide(call)
    signs, (columns, values) = np.zeros((len(entries), len(sets)), np.int8), np.array(entries).T
    signs[np.arange(len(entries)), columns] = values
    return sets, signs.reshape(*map(len, choices), -1)


def _too_wide(call: str) -> ChargeError:
    return ChargeError(
        f"{call} needs the dense form, whose Jordan-Wigner signs would widen its bonds too much: "
        "list the tree's sites in an order that keeps each branch together"
    )
