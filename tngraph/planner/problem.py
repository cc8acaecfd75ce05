"""A contraction's shapes, with its indices numbered by first appearance."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from operator import index as as_integer
from typing import NamedTuple

Legs = frozenset[int]
Pairs = Sequence[tuple[int, int]]
"""An order of contraction. Inputs are nodes 0 to n-1, and each pair's result is the next node."""


class Problem(NamedTuple):
    """Contractions that differ only in their names are one problem, so it keys the caches."""

    inputs: tuple[tuple[int, ...], ...]
    output: tuple[int, ...]
    sizes: tuple[int, ...]

    def holders(self) -> list[int]:
        """How many tensors hold each index, the output counting as one."""
        counts = [0] * len(self.sizes)
        for term in (*self.inputs, self.output):
            for index in set(term):
                counts[index] += 1
        return counts

    def leaves(self) -> list[Legs]:
        """The indices of each input that matter to the order: shared, and longer than 1."""
        idle = [i for i, held in enumerate(self.holders()) if held == 1 or self.sizes[i] <= 1]
        if not idle:
            return list(map(frozenset, self.inputs))
        dropped = frozenset(idle)
        return [frozenset(term) - dropped for term in self.inputs]


class Merger:
    """Contracts pairs of nodes on paper: it follows their indices, and records the order."""

    def __init__(self, problem: Problem) -> None:
        self.legs = problem.leaves()
        self.held = problem.holders()
        self.pairs: list[tuple[int, int]] = []

    def result(self, a: int, b: int) -> Legs:
        left, right, held = self.legs[a], self.legs[b], self.held
        kept = [index for index in left & right if held[index] > 2]
        return (left ^ right).union(kept) if kept else left ^ right

    def merge(self, a: int, b: int) -> int:
        self.legs.append(self.result(a, b))
        for index in self.legs[a] & self.legs[b]:
            self.held[index] -= 1
        self.pairs.append((a, b))
        return len(self.legs) - 1


def node_legs(problem: Problem, pairs: Pairs) -> list[Legs]:
    """The indices of every input and intermediate."""
    merger = Merger(problem)
    for a, b in pairs:
        merger.merge(a, b)
    return merger.legs


def volume(indices: Iterable[int], sizes: Sequence[int]) -> int:
    elements = 1
    for index in indices:
        elements *= sizes[index]
    return elements


def number_indices(
    inputs: Iterable[Iterable[Hashable]], output: Iterable[Hashable], sizes: Mapping[Hashable, int]
) -> tuple[Problem, tuple[Hashable, ...]]:
    """Check a labelled contraction. Returns its problem, and the label of each index number."""
    numbers: dict[Hashable, int] = {}
    terms = tuple(
        [tuple([numbers.setdefault(label, len(numbers)) for label in term]) for term in inputs]
    )
    if not terms:
        raise ValueError("there is nothing to contract: no input was given")
    kept: dict[int, None] = {}
    for label in output:
        if label not in numbers:
            raise ValueError(f"output index {label!r} is not held by any tensor")
        if numbers[label] in kept:
            raise ValueError(f"output index {label!r} is listed twice")
        kept[numbers[label]] = None
    lengths = []
    for label in numbers:
        try:
            lengths.append(as_integer(sizes[label]))
        except (LookupError, TypeError):
            lengths.append(-1)
        if lengths[-1] < 0:
            holder = next(at for at, term in enumerate(terms) if numbers[label] in term)
            raise ValueError(f"index {label!r} of input {holder} needs a size: an integer >= 0")
    return Problem(terms, tuple(kept), tuple(lengths)), tuple(numbers)
