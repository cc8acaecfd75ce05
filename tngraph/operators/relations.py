"""The abelian group that some generators make under integer relations, as a sum of cycles.

It is Smith's elimination on sparse rows, which takes about linear time for short relations.
"""

import math
from collections.abc import Iterable, Sequence

Vector = dict[int, int]
"""A sum of generators: the coefficient of each, unless that is zero."""


class Group:
    """Generators that are not `replaced` are independent: each makes Z, or Z_n for its modulus.

    `charges` has a row for each generator: its value under some homomorphisms. New generators get
    their rows too.
    """

    def __init__(self, charges: list[list[int]], relations: Iterable[Vector]) -> None:
        self.charges = charges
        self.moduli: dict[int, int] = {}
        self.replaced: dict[int, Vector] = {}
        for relation in relations:
            pending = [relation]
            while pending:
                self._impose(self.reduced(pending.pop()), pending)

    @property
    def generators(self) -> list[int]:
        """The independent ones: those of Z first."""
        free = [at for at in range(len(self.charges)) if at not in self.replaced]
        return sorted(free, key=lambda at: at in self.moduli)

    def reduced(self, vector: Vector) -> Vector:
        """In the independent generators."""
        stack = [at for at in vector if at in self.replaced]
        while stack:  # bring the replacements up to date, deepest first
            own = self.replaced[stack[-1]]
            stale = [at for at in own if at in self.replaced]
            deeper = [at for at in stale if not self.replaced.keys().isdisjoint(self.replaced[at])]
            if deeper:
                stack += deeper
            else:
                self.replaced[stack.pop()] = self._substituted(own) if stale else own
        return self._substituted(vector)

    def _substituted(self, vector: Vector) -> Vector:
        total: Vector = {}
        for generator, times in vector.items():
            for at, value in self.replaced.get(generator, {generator: 1}).items():
                total[at] = total.get(at, 0) + times * value
        for at in total.keys() & self.moduli.keys() if self.moduli else ():
            total[at] %= self.moduli[at]
        return {at: value for at, value in total.items() if value}

    def _impose(self, row: Vector, pending: list[Vector]) -> None:
        """Euclid's algorithm, by changes of generators, until the row is a multiple of one."""
        while row:
            # The latest goes, so that the first sites' states stay as generators.
            pivot = min(row, key=lambda at: (abs(row[at]), -at))
            if pivot in self.moduli:
                pending.append({pivot: self.moduli.pop(pivot)})
            size = row.pop(pivot)
            if abs(size) == 1:
                self.replaced[pivot] = {at: -size * value for at, value in row.items()}
                return
            if not row:
                self.moduli[pivot] = abs(size)
                return
            quotients = {at: value // size for at, value in row.items()}
            new = self._new_generator({pivot: 1, **quotients})
            self.replaced[pivot] = {new: 1, **{at: -value for at, value in quotients.items()}}
            row = {new: size, **{at: value % size for at, value in row.items() if value % size}}

    def _new_generator(self, vector: Vector) -> int:
        rows = [[times * value for value in self.charges[at]] for at, times in vector.items()]
        self.charges.append([sum(column) for column in zip(*rows, strict=True)])
        return len(self.charges) - 1


class Kernel:
    """The elements of a group on which all the charges that were taken so far vanish."""

    def __init__(self, group: Group) -> None:
        self._spanning: dict[int, Vector] = {at: {at: 1} for at in group.generators}
        self._ranks = {at: rank for rank, at in enumerate(self._spanning)}
        self._holders = {at: {at} for at in self._spanning}  # which of those may hold a generator

    def take(self, charge: Vector, modulus: int) -> bool:
        """Whether the charge, given by its value on each generator, tells any elements apart
        that those before it do not."""
        holders = set[int]().union(*[self._holders[at] for at in charge])
        values = {
            at: self._value(at, charge, modulus)
            for at in sorted(holders, key=self._ranks.__getitem__)
        }
        values = {at: value for at, value in values.items() if value}
        if not values:
            return False
        while len(values) > 1:
            # The latest is mixed into the others, since its own coordinate is taken last.
            pivot = min(reversed(values), key=lambda at: abs(values[at]))
            for at in [at for at in values if at != pivot]:
                times, values[at] = divmod(values[at], values[pivot])
                self._subtract(at, times, pivot)
            values = {at: value for at, value in values.items() if value}
        ((last, value),) = values.items()
        order = modulus // math.gcd(modulus, value)
        self._spanning[last] = {at: order * n for at, n in self._spanning[last].items() if order}
        return True

    def _value(self, element: int, charge: Vector, modulus: int) -> int:
        value = sum(charge.get(at, 0) * times for at, times in self._spanning[element].items())
        return value % modulus if modulus else value

    def _subtract(self, element: int, times: int, other: int) -> None:
        vector = self._spanning[element]
        for at, value in self._spanning[other].items():
            vector[at] = vector.get(at, 0) - times * value
            self._holders[at].add(element)


def difference(raised: Sequence[int], lowered: Sequence[int]) -> Vector:
    """The sum of some generators, less that of others."""
    vector: Vector = {}
    for sign, generators in ((1, raised), (-1, lowered)):
        for at in generators:
            vector[at] = vector.get(at, 0) + sign
    return vector
