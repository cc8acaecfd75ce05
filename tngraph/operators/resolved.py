"""Resolves an operator's terms into products of matrices that each have a definite charge."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from tngraph.graph.tensor import Index
from tngraph.operators.table import scale_and_unit
from tngraph.runtime.memory import TooLargeError
from tngraph.sectors.space import Space
from tngraph.sectors.sparse import ROUNDING, equal_keys, runs, sums
from tngraph.sectors.symmetry import Symmetry

_MOST_FACTORS = 2**24  # that resolving may add
_MOST_CODES = 2**12  # that one term may have
_LISTED_BITS = 8.5  # a term with up to 2^8 products has them all listed before any is pruned
_IDENTITY = -1


class Terms(Protocol):
    """A weight for each term. For each factor, by term and then by site: those, and its matrix."""

    @property
    def weights(self) -> np.ndarray: ...
    @property
    def term(self) -> np.ndarray: ...
    @property
    def site(self) -> np.ndarray: ...
    @property
    def matrix(self) -> np.ndarray: ...


class Products(NamedTuple):
    """`Terms`, whose matrices are a `Resolution`'s parts."""

    weights: np.ndarray
    term: np.ndarray
    site: np.ndarray
    matrix: np.ndarray

    def only(self, kept: np.ndarray) -> "Products":
        """Those where the mask is set."""
        if kept.all():
            return self
        own = kept[self.term]
        term = (kept.cumsum() - 1)[self.term[own]]
        return Products(self.weights[kept], term, self.site[own], self.matrix[own])


class Resolution:
    """The parts of definite charge of an operator's matrices, and the products that they make."""

    def __init__(
        self,
        flat: Terms,
        matrices: Sequence[np.ndarray],
        numbers: Mapping[Index, int],
        spaces: Mapping[Index, Space],
    ) -> None:
        self.symmetry = _common_symmetry(spaces)
        self.parts: list[np.ndarray] = []
        """Each has the largest entry 1, and belongs to one space."""
        self._flat, self._codes = flat, list[int]()
        self._alike: dict[tuple[Space, bytes], list[int]] = {}

        # A matrix has other parts on another space, so a kind of factor is a pair of the two.
        distinct = {space: at for at, space in enumerate(dict.fromkeys(spaces.values()))}
        names = {number: site for site, number in numbers.items()}
        space_of = np.full(max(names, default=0) + 1, -1)
        space_of[list(names)] = [distinct[spaces[s]] if s in spaces else -1 for s in numbers]
        own = space_of[flat.site]
        if (own < 0).any():
            raise ValueError(f"site {names[flat.site[own.argmin()]]!r} is not in the tree")
        keys = flat.matrix * len(distinct) + own
        self._kind, first = distinct_numbers(keys)
        found = []
        for factor in first:
            site, matrix = names[flat.site[factor]], matrices[flat.matrix[factor]]
            if len(matrix) != spaces[site].size:
                raise ValueError(
                    f"site {site!r} has matrices of size {len(matrix)}, but has size "
                    f"{spaces[site].size} in the tree"
                )
            found.append(self._split(matrix, spaces[site]))

        self.codes = np.array([*self._codes, 0], np.int64)
        """Of each part, and last of the identity."""
        # The choices of each kind of factor lie end to end.
        self._counts = np.array([len(choices) for choices in found], np.int64)
        self._starts = self._counts.cumsum() - self._counts
        self._part = np.array([part for choices in found for part, _ in choices], np.int64)
        self._scale = np.array([scale for choices in found for _, scale in choices], complex)
        self._lengths = np.bincount(flat.term, minlength=len(flat.weights))
        bits = np.log2(self._counts)[self._kind]
        self._bits = np.bincount(flat.term, bits, len(flat.weights))

    def products(self, flux: int = 0) -> Products:
        """The distinct ones whose total code is `flux`, with real weights if they can be."""
        return _merged(self.unmerged(flux)[0])

    def is_neutral(self) -> bool:
        """Whether all its products are, but for those that cancel."""
        is_definite = not self._bits.any()
        return (is_definite and not self._totals(self._listed()[0]).any()) or not any(
            self.total_codes()
        )

    def total_codes(self) -> list[int]:
        """Those that occur. Terms with very many products are not searched for cancellations."""
        codes = set(self._totals(_merged(self._listed()[0])).tolist())
        for term in self._long_terms():
            codes.update(self._ways(self._kinds(term))[0][0].tolist())
        return sorted(codes)

    def unmerged(self, flux: int) -> tuple[Products, np.ndarray]:
        """Each term's products whose total code is `flux`, and the term that each is from."""
        listed, origin = self._listed()
        wanted = self._totals(listed) == flux
        pieces, origins = [listed.only(wanted)], [origin[wanted]]
        count, room = len(origins[0]), _MOST_FACTORS
        for term in self._long_terms():
            piece = self._pruned(term, flux, room)
            pieces.append(piece._replace(term=piece.term + count))
            origins.append(np.full(len(piece.weights), term))
            count, room = count + len(piece.weights), room - len(piece.term)
        if len(pieces) == 1:
            return pieces[0], origins[0]
        return Products(*map(np.concatenate, zip(*pieces, strict=True))), np.concatenate(origins)

    def _split(self, matrix: np.ndarray, space: Space) -> list[tuple[int, complex]]:
        """Each part's number and scale."""
        rows, columns = matrix.nonzero()
        codes = self.symmetry.add(space.codes[rows], space.dual.codes[columns])
        found = []
        for code in sorted(set(codes.tolist())):
            part, own = np.zeros_like(matrix), (rows[codes == code], columns[codes == code])
            part[own] = matrix[own]
            scale, unit = scale_and_unit(part)
            found.append((self._number(unit, space, code), scale))
        return found

    def _number(self, unit: np.ndarray, space: Space, code: int) -> int:
        """Parts that are equal up to rounding are one, or their products would not cancel."""
        noise = ROUNDING * abs(unit)
        if unit.dtype.kind == "c" and (abs(unit.imag) <= noise).all():
            unit = unit.real.copy()
        if not code and (abs(unit - np.eye(len(unit))) <= noise).all():
            return _IDENTITY
        alike = self._alike.setdefault((space, (unit.astype(np.complex64) + 0).tobytes()), [])
        for number in alike:
            if (abs(unit - self.parts[number]) <= noise).all():
                return number
        alike.append(len(self.parts))
        self.parts.append(unit)
        self._codes.append(code)
        return alike[-1]

    def _listed(self) -> tuple[Products, np.ndarray]:
        """All the products of the terms that have few, and the term that each is from."""
        flat, terms = self._flat, np.arange(len(self._lengths))
        if not self._bits.any():
            choice = self._starts[self._kind]
            return self._chosen(flat.weights, flat.term, flat.site, choice), terms
        counts = np.where(self._bits < _LISTED_BITS, 2 ** self._bits.clip(0, _LISTED_BITS), 0)
        counts = counts.round().astype(np.int64)
        if (counts - 1) @ self._lengths > _MOST_FACTORS:
            raise _too_large()
        origin = terms.repeat(counts)
        rank = np.arange(len(origin)) - (counts.cumsum() - counts)[origin]
        product, factor = runs(self._lengths, origin)
        # A product's rank within its term has a digit for each factor, which chooses the part.
        base = self._counts[self._kind]
        before = np.log2(base).cumsum() - np.log2(base)
        before -= before[(self._lengths.cumsum() - self._lengths)[flat.term]]
        place = (2 ** before[factor]).round().astype(np.int64)
        choice = self._starts[self._kind[factor]] + rank[product] // place % base[factor]
        return self._chosen(flat.weights[origin], product, flat.site[factor], choice), origin

    def _chosen(
        self, weights: np.ndarray, term: np.ndarray, site: np.ndarray, choice: np.ndarray
    ) -> Products:
        weights, part = weights.astype(complex), self._part[choice]
        if (self._scale != 1).any():
            np.multiply.at(weights, term, self._scale[choice])
        if (self._part == _IDENTITY).any():
            kept = part != _IDENTITY
            term, site, part = term[kept], site[kept], part[kept]
        return Products(weights, term, site, part)

    def _totals(self, products: Products) -> np.ndarray:
        """Each product's code. A code has room for one carry, so the factors are added in turn."""
        codes = self.codes[products.matrix]
        ends = np.bincount(products.term, minlength=len(products.weights)).cumsum()
        totals, terms = np.zeros_like(ends), np.arange(len(ends))
        at = np.concatenate([[0], ends])[:-1]
        while len(terms := terms[at[terms] < ends[terms]]):
            totals[terms] = self.symmetry.add(totals[terms], codes[at[terms]])
            at[terms] += 1
        return totals

    def _long_terms(self) -> list[int]:
        return list((self._bits >= _LISTED_BITS).nonzero()[0])

    def _factors(self, term: int) -> slice:
        return slice(*np.searchsorted(self._flat.term, [term, term + 1]))

    def _kinds(self, term: int) -> list[np.ndarray]:
        """The choices for each of its factors."""
        kinds = self._kind[self._factors(term)]
        return [self._starts[kind] + np.arange(int(self._counts[kind])) for kind in kinds]

    def _ways(self, factors: list[np.ndarray]) -> list[tuple[np.ndarray, np.ndarray]]:
        """For the factors from each one on: their total codes, and how many products have each."""
        ways: list[tuple[np.ndarray, np.ndarray]] = [(np.zeros(1, np.int64), np.ones(1))]
        for choices in reversed(factors):
            codes, counts = ways[-1]
            codes = self.symmetry.add(codes[:, None], self.codes[self._part[choices]])
            codes, group = np.unique(codes.ravel(), return_inverse=True)
            if len(codes) > _MOST_CODES:
                raise _too_large()
            counts = np.bincount(group, counts.repeat(len(choices)))
            ways.append((codes, counts.clip(0, _MOST_FACTORS)))
        return ways[::-1]

    def _pruned(self, term: int, flux: int, room: int) -> Products:
        """One term's products, grown factor by factor from those that can still reach `flux`."""
        factors = self._kinds(term)
        (codes, counts), *later = self._ways(factors)
        if counts[codes == flux].sum() * len(factors) > room:
            raise _too_large()
        lacking, steps = np.array([flux], np.int64), []
        for choices, (codes, _) in zip(factors, later, strict=True):
            taken = self.symmetry.negated(self.codes[self._part[choices]])
            lacking = self.symmetry.add(lacking[:, None], taken)
            parent, choice = np.isin(lacking, codes).nonzero()
            lacking = lacking[parent, choice]
            steps.append((parent, choices[choice]))
        count = len(lacking)
        chosen, at = np.empty((count, len(factors)), np.int64), np.arange(count)
        for factor, (parent, choice) in reversed(list(enumerate(steps))):
            chosen[:, factor], at = choice[at], parent[at]
        weights = np.full(count, self._flat.weights[term])
        site = np.tile(self._flat.site[self._factors(term)], count)
        return self._chosen(weights, np.arange(count).repeat(len(factors)), site, chosen.ravel())


def distinct_numbers(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For integers from 0: each one's rank among the distinct ones, and a place of each."""
    if (size := int(keys.max(initial=0)) + 1) > 8 * len(keys) + 1000:
        _, places, ranks = np.unique(keys, return_index=True, return_inverse=True)
        return ranks, places
    places = np.full(size, -1)
    places[keys] = np.arange(len(keys))
    return ((places >= 0).cumsum() - 1)[keys], places[places >= 0]


def equal_products(products: Products) -> tuple[np.ndarray, Products]:
    """Each one's number among the distinct ones, and those."""
    width = int(products.matrix.max(initial=0)) + 1
    pair, places = distinct_numbers(products.site * width + products.matrix)
    words = np.random.PCG64(0).random_raw((len(places), 2))
    group, first = equal_keys(digests(words, pair, products.term, len(products.weights)))
    kept = np.zeros(len(group), bool)
    kept[first] = True
    return group, products.only(kept)


def digests(words: np.ndarray, chosen: np.ndarray, term: np.ndarray, count: int) -> np.ndarray:
    """Each term's sum of its factors' random words. With 128 bits, no two meet by chance."""
    totals = np.zeros((2, count), np.uint64)
    for total, own in zip(totals, words.T, strict=True):
        np.add.at(total, term, own[chosen])
    return np.ascontiguousarray(totals.T)


def _merged(products: Products) -> Products:
    group, distinct = equal_products(products)
    weights = sums(group, products.weights, len(distinct.weights))
    if (abs(weights.imag) <= ROUNDING * abs(weights.real)).all():
        weights = weights.real
    return distinct._replace(weights=weights).only(weights != 0)


def _common_symmetry(spaces: Mapping[Index, Space]) -> Symmetry:
    symmetries = {space.symmetry for space in spaces.values()}
    if len(symmetries) != 1 or any(space.is_dual for space in spaces.values()):
        raise ValueError("the sites need spaces that are kets', and all have the same charges")
    return symmetries.pop()


def _too_large() -> TooLargeError:
    return TooLargeError(
        "the operator has too many products of definite charge: a long term whose matrices have "
        "none, such as a string of Sx under Sz, has exponentially many"
    )
