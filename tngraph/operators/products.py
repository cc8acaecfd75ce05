"""Products, powers, commutators and adjoints of operators."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from tngraph.backends import HOST
from tngraph.operators import rounding
from tngraph.operators.flat import Factors
from tngraph.operators.rounding import Amount
from tngraph.operators.table import (
    Table,
    exchange_sign,
    leading_entry,
    multiplied,
    require_alike,
    require_even,
    scale_and_unit,
)
from tngraph.runtime.memory import TooLargeError, limit_for

_BYTES_A_PAIR = 500  # about what the product of two short terms takes, until all are summed


class _Term(NamedTuple):
    weight: complex
    matrices: dict[int, int]
    """By the site's number."""
    odd_sites: list[int]

    @property
    def is_odd(self) -> bool:
        return len(self.odd_sites) % 2 == 1


class _Local(NamedTuple):
    """A product or commutator of two matrices: a scale times a matrix, or the identity if None."""

    scale: complex
    matrix: int | None
    rounding: float
    """By how much cancellation has magnified the scale's rounding error."""


class _Multiplier:
    """Two operators in one table's numbers. Each pair of matrices is multiplied once."""

    def __init__(self, left: Table, right: Table) -> None:
        require_alike(left.dims, right.dims)
        require_even(left, right.declared)
        require_even(right, left.declared)
        self.table = Table()
        self.left, self.right = self._terms(left), self._terms(right)
        identities = map(np.eye, {len(matrix) for matrix in self.table.matrices})
        self._alike = rounding.Representatives([*identities, *self.table.matrices])
        self.local = cache(self._local)

    def _terms(self, operator: Table) -> list[_Term]:
        terms = self.table.renumbered(operator).items()
        return [_Term(weight, dict(p), self.table.odd_sites(p)) for p, weight in terms]

    def _local(self, first: int, second: int, reverse: int = 0) -> _Local:
        """a b, plus `reverse` times b a."""
        a, b = self.table.matrices[first], self.table.matrices[second]
        value, bound = a @ b, abs(a) @ abs(b)
        if reverse:
            value, bound = value + reverse * (b @ a), bound + abs(b) @ abs(a)
        scale, unit = scale_and_unit(rounding.without_residues(value, bound))
        if not scale:
            return _Local(0j, None, 0.0)
        matrix = self.table.multiple(self._alike.of(unit)).matrix
        return _Local(scale, matrix, float(bound.flat[leading_entry(value)]) / abs(scale))

    def term(self, a: _Term, b: _Term, shared: dict[int, _Local]) -> tuple[Factors, Amount]:
        """The two terms' product, with these matrices on the sites that they share."""
        matrices, scales, magnified = {**a.matrices, **b.matrices}, [b.weight], 1.0
        for site, local in shared.items():
            scales.append(local.scale)
            magnified = max(magnified, local.rounding)
            if local.matrix is None:
                del matrices[site]
            else:
                matrices[site] = local.matrix
        weight = multiplied(a.weight, scales)
        if a.odd_sites and b.odd_sites:
            weight *= exchange_sign(a.odd_sites + b.odd_sites)
        return frozenset(matrices.items()), (weight, abs(weight) * magnified)

    def shared(self, a: _Term, b: _Term) -> dict[int, _Local]:
        sites = a.matrices.keys() & b.matrices.keys()
        return {site: self.local(a.matrices[site], b.matrices[site]) for site in sites}

    def commutator(self, a: _Term, b: _Term) -> Sequence[tuple[Factors, Amount]]:
        forwards = self.shared(a, b)
        if not (
            a.is_odd and b.is_odd
        ):  # then they commute if their factors do, in the graded sense
            brackets = {site: self._bracket(a, b, site) for site in forwards}
            clashes = {site: local for site, local in brackets.items() if local.scale}
            if not clashes:
                return []
            if len(clashes) == 1:
                return [self.term(a, b, forwards | clashes)]
        minus_b = b._replace(weight=-b.weight)
        return [self.term(a, b, forwards), self.term(minus_b, a, self.shared(b, a))]

    def _bracket(self, a: _Term, b: _Term, site: int) -> _Local:
        """The commutator of their factors on a site; the anticommutator, if both are odd."""
        both_odd = site in a.odd_sites and site in b.odd_sites
        return self.local(a.matrices[site], b.matrices[site], 1 if both_odd else -1)

    def result(self, terms: dict[Factors, Amount]) -> Table:
        """Without the matrices that no term uses."""
        result = Table()
        result.extend(self.table.with_terms((p, weight) for p, (weight, _) in terms.items()))
        return result


def _summed(terms: Iterable[tuple[Factors, Amount]]) -> dict[Factors, Amount]:
    amounts: dict[Factors, list[Amount]] = defaultdict(list)
    for factors, amount in terms:
        amounts[factors].append(amount)
    return rounding.totals(amounts)


def _require_room(pairs: int, what: str) -> None:
    needed = pairs * _BYTES_A_PAIR
    if needed > limit_for(needed, None, HOST):
        raise TooLargeError(f"the {what} has {pairs:,} pairs of terms, too many for the memory")


def product(left: Table, right: Table) -> Table:
    _require_room(len(left.terms) * len(right.terms), "product")
    both = _Multiplier(left, right)
    terms = (both.term(a, b, both.shared(a, b)) for a in both.left for b in both.right)
    return both.result(_summed(terms))


def power(table: Table, exponent: int) -> Table:
    """By squaring, wherever that multiplies fewer pairs of terms than one factor at a time."""
    result, done = table.with_terms([(frozenset(), 1 + 0j)]), 0
    for bit in f"{exponent:b}":
        if len(result.terms) <= done * len(table.terms):
            result, remaining = product(result, result), int(bit)
        else:
            remaining = done + int(bit)
        for _ in range(remaining):
            result = product(result, table)
        done = 2 * done + int(bit)
    return result


def commutator(left: Table, right: Table) -> Table:
    """Only terms that share a site, or are both odd, are multiplied."""
    both = _Multiplier(left, right)
    on_site: dict[int, list[int]] = defaultdict(list)
    for at, b in enumerate(both.right):
        for site in b.matrices:
            on_site[site].append(at)
    busiest = (max([len(on_site[site]) for site in a.matrices], default=0) for a in both.left)
    odd = [at for at, b in enumerate(both.right) if b.is_odd]
    _require_room(sum(busiest) + len(odd) * sum(a.is_odd for a in both.left), "commutator")
    terms = _summed(
        term
        for a in both.left
        for at in sorted(
            set(odd if a.is_odd else ()).union(*[on_site[site] for site in a.matrices])
        )
        for term in both.commutator(a, both.right[at])
    )
    independent = rounding.in_independent_matrices(terms, both.table.matrices)
    return both.result(min(terms, independent, key=len))


def adjoint(table: Table) -> Table:
    result, sites = Table(), list(table.dims)
    for site, size in table.dims.items():
        result.site_number(site, size)
    result.declare(table.declared)
    adjoints = [matrix.conj().T for matrix in table.matrices]
    for factors, weight in table.terms.items():
        backwards = [(sites[site], adjoints[matrix]) for site, matrix in sorted(factors)[::-1]]
        result.add(weight.conjugate(), backwards)
    return result
