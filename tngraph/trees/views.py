"""Read-only views of a tree's tables. They follow the tree as it is swept."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NoReturn, TypeVar, overload

from tngraph.graph.tensor import Index

V = TypeVar("V")
READ_ONLY = "a tree's {} cannot be assigned: use tree.replace(), or make a new Tree"


class ByNode(Sequence[V]):
    """Reads as a list, with an entry for each node."""

    __slots__ = ("_entries",)

    def __init__(self, entries: Mapping[Any, V]) -> None:
        self._entries = entries

    @overload
    def __getitem__(self, at: int) -> V: ...

    @overload
    def __getitem__(self, at: slice) -> list[V]: ...

    def __getitem__(self, at: int | slice) -> V | list[V]:
        if type(at) is int and at in self._entries:
            return self._entries[at]
        return self.copy()[at]

    def __setitem__(self, at: object, value: object) -> NoReturn:
        raise TypeError(READ_ONLY.format("nodes"))

    def __iter__(self) -> Iterator[V]:
        return iter(self._entries.values())

    def __len__(self) -> int:
        return len(self._entries)

    def __add__(self, other: Sequence[V]) -> list[V]:
        return [*self, *other]

    def __radd__(self, other: Sequence[V]) -> list[V]:
        return [*other, *self]

    def __repr__(self) -> str:
        return repr(self.copy())

    def copy(self) -> list[V]:
        return list(self._entries.values())


class _Ends(Mapping[Index, int]):
    __slots__ = ("_holders", "_up")

    def __init__(self, holders: Mapping[Index, Collection[Any]], up: Mapping[int, Index]) -> None:
        self._holders, self._up = holders, up


class Below(_Ends):
    """For each bond, the node on its far side from the centre."""

    def __getitem__(self, bond: Index) -> int:
        for node in self._holders[bond]:
            if self._up[node] is bond:
                return node  # type: ignore[no-any-return]
        raise KeyError(bond)

    def __contains__(self, leg: object) -> bool:
        return len(self._holders.get(leg, ())) == 2

    def __iter__(self) -> Iterator[Index]:
        return iter([bond for bond in self._up.values() if bond is not None])

    def __len__(self) -> int:
        return len(self._up) - 1


class Above(_Ends):
    """For each site and bond, the node on its near side."""

    def __getitem__(self, leg: Index) -> int:
        for node in self._holders[leg]:
            if self._up[node] is not leg:
                return node  # type: ignore[no-any-return]
        raise KeyError(leg)

    def __iter__(self) -> Iterator[Index]:
        return iter(self._holders)

    def __len__(self) -> int:
        return len(self._holders)
