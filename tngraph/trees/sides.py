"""The sets of sites beside a tree's bonds.

A chain's sets would together take the square of its length, so each is made when it is asked for.
"""

from collections.abc import Iterator, Mapping, Sequence, Set, ValuesView
from typing import Any

from tngraph.graph.tensor import Bond, Index


class Sides(Mapping[Bond, frozenset[Index]]):
    """For each bond, a set of sites that are next to each other in one order of all the sites."""

    def __init__(self, order: Sequence[Index], spans: Mapping[Bond, range]) -> None:
        self.order, self.spans = order, spans

    def sites_in(self, span: range) -> frozenset[Index]:
        return frozenset(self.order[span.start : span.stop])

    def __getitem__(self, bond: Bond) -> frozenset[Index]:
        return self.sites_in(self.spans[bond])

    def __iter__(self) -> Iterator[Bond]:
        return iter(self.spans)

    def __len__(self) -> int:
        return len(self.spans)

    def __repr__(self) -> str:
        return repr(dict(self))


class Splits(Sequence[frozenset[Index]]):
    """Reads as a list of frozensets of sites."""

    def __init__(self, sides: Sides) -> None:
        self._sides, self._bonds = sides, list(sides)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return [self._sides[bond] for bond in self._bonds[at]]
        return self._sides[self._bonds[at]]

    def __len__(self) -> int:
        return len(self._bonds)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Splits | list):
            return NotImplemented
        return len(self) == len(other) and all(a == b for a, b in zip(self, other, strict=True))

    def __add__(self, other: Sequence[frozenset[Index]]) -> list[frozenset[Index]]:
        return [*self, *other]

    def __radd__(self, other: Sequence[frozenset[Index]]) -> list[frozenset[Index]]:
        return [*other, *self]

    def __repr__(self) -> str:
        return repr(list(self))


class BySplit(Mapping[frozenset[Index], float]):
    """Reads as a dict from frozensets of sites to numbers."""

    def __init__(self, sides: Sides, by_bond: Mapping[Bond, float]) -> None:
        self._sides = sides
        self._position = {site: at for at, site in enumerate(sides.order)}
        self._values = {span: by_bond[bond] for bond, span in sides.spans.items()}

    def __getitem__(self, sites: frozenset[Index]) -> float:
        if isinstance(sites, Set) and self._position.keys() >= sites:
            places = [self._position[site] for site in sites]
            span = range(min(places, default=0), max(places, default=-1) + 1)
            if len(span) == len(places) and span in self._values:
                return self._values[span]
        raise KeyError(sites)

    def __iter__(self) -> Iterator[frozenset[Index]]:
        return map(self._sides.sites_in, self._values)

    def __len__(self) -> int:
        return len(self._values)

    def values(self) -> ValuesView[float]:
        return self._values.values()

    def __repr__(self) -> str:
        return repr(dict(self))
