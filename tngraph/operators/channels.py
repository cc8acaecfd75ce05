"""Compiles an `OpSum` along any tree, one node at a time, so the tree may change under it.

Across a cut, the operator is a sum over channels of something inside times something outside.
Channel 0 is the identity inside, and channel 1 all the terms that lie wholly inside. The others
are a least basis for the inner parts of the terms that cross the cut.
"""

import math
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

import numpy as np

from tngraph.backends import Backend, DType
from tngraph.graph.tensor import Bond, Index, Tensor, primed
from tngraph.operators.opsum import OpSum, with_strings
from tngraph.operators.table import require_sites
from tngraph.support.cache import Cache

_RANK_TOLERANCE = 1e-14
_MOST_PARTS = 3  # that one tensor joins: its size is the product of their widths
_FIELD = 1.5  # so that an outer factor, whose entries are at most 1, is often outdone
_FEW_GROUPS = 64  # up to which a product sums them faster than scattering does


def _digest(factor: tuple[int, int]) -> int:
    """A sum of these stands for a set of factors. The sets themselves, one for each cut, would
    take the square of a long term's length. With 192 bits, no two sums meet by chance."""
    return int.from_bytes(blake2b(b"%d %d" % factor, digest_size=24).digest())


def _divided(array: np.ndarray, sizes: np.ndarray | float) -> np.ndarray:
    """A complex division would take the reciprocal, which overflows for the least numbers."""
    if array.dtype.kind != "c":
        return np.asarray(array / sizes)
    return np.asarray(array.real / sizes + 1j * (array.imag / sizes))


class Cut:
    """The channels of a subtree or a site, and the tensors that make them from its parts'."""

    tensors: tuple[Tensor, ...]

    first: float = math.inf
    """The least position of a site inside, by which cuts are put in order."""
    site: Index = None
    matrices: np.ndarray
    """For the cut around one site: its name, and the matrix of each channel, on the last axis."""

    def __init__(self, outside: dict[int, int], inside: np.ndarray) -> None:
        self.index = Bond()
        self.outside = outside
        """For each crossing term, the sum of the digests of its factors beyond the cut."""
        self.inside = inside
        """A row for each of those terms: its inner part, in channels."""
        self.width = 2 + inside.shape[1]
        self.whole = 0
        """How many terms lie wholly inside."""
        self.used = list(range(self.width))
        """The channels that `index` runs over. The first two are left out if no term takes them."""


def channels_of(
    operator: OpSum, dims: dict[Index, int], backend: Backend, dtype: DType
) -> "Channels":
    """Those of the operator's last use, with all that they have compiled, if they still fit."""
    operator = with_strings(operator, dims)
    # Lists, since the order of the terms and the sites decides the rounding.
    terms = list(operator.terms), list(operator.terms.values()), len(operator.dims)
    key = terms, list(dims), list(dims.values()), backend, dtype
    if (last := operator._compiled) is None or last[0] != key:
        last = operator._compiled = key, Channels(operator, dims, backend, dtype)
    return last[1]  # type: ignore[no-any-return]


class Channels:
    def __init__(
        self, operator: OpSum, dims: dict[Index, int], backend: Backend, dtype: DType
    ) -> None:
        require_sites(operator.dims, dims)
        operator = with_strings(operator, dims)
        self.operator, self.dims, self.backend = operator, dims, backend
        self.exact = operator.dtype
        self.dtype = np.promote_types(dtype, np.complex64) if self.exact.kind == "c" else dtype
        self.products = list(operator.terms)
        weights = np.array(list(operator.terms.values()), complex)
        weights = weights if self.exact.kind == "c" else weights.real
        # Rounding mixes the channels, so the one of whole terms must be no larger than the others.
        self.unit = math.ldexp(1, math.frexp(abs(weights).max(initial=0))[1])
        self.weights = _divided(weights, self.unit)
        self.constant = sum(w for w, p in zip(self.weights, self.products, strict=True) if not p)
        self.on_site: dict[int, list[tuple[int, int]]] = {}
        for term, product in enumerate(self.products):
            for number, matrix in product:
                self.on_site.setdefault(number, []).append((term, matrix))
        self._digests = {pair: _digest(pair) for pair in frozenset().union(*self.products)}
        self._totals = [sum(map(self._digests.__getitem__, p)) for p in self.products]
        self._positions = {site: at for at, site in enumerate(dims)}
        self._sites: dict[Index, Cut] = {}
        self._joined: Cache[Cut] = Cache(12 * len(dims) + 100)

    @property
    def support(self) -> list[Index]:
        """The sites on which some term is not the identity."""
        return [site for site, number in self.operator.numbers.items() if number in self.on_site]

    def leaf(self, site: Index) -> Cut:
        if site not in self._sites:
            size, number = self.dims[site], self.operator.numbers.get(site, -1)
            held = self.on_site.get(number, [])
            outside = {t: self._totals[t] - self._digests[number, matrix] for t, matrix in held}
            rows = np.array([self.operator.matrices[matrix] for _, matrix in held], self.exact)
            identity = np.eye(size, dtype=self.exact).ravel()
            cut, basis = self._reduced(outside, rows.reshape(-1, size**2), identity, 0 * identity)
            legs = primed(site), site, cut.index
            cut.site, cut.matrices = site, basis.reshape(size, size, -1)
            cut.tensors, cut.first = (self._tensor(cut.matrices, legs),), self._positions[site]
            self._sites.setdefault(site, cut)
        return self._sites[site]

    def join(self, parts: Sequence[Cut], closing: bool = False) -> Cut:
        """The cut around several. Its tensors have the channels of each that is not a site, the
        legs of each that is, and its own channels, unless it is `closing` the whole tree."""
        if (found := self._joined.get(key := (closing, frozenset(parts)))) is not None:
            return found
        # In one order, or the rounding would depend on which caller came first.
        parts = sorted(parts, key=lambda part: part.first)
        if len(parts) <= _MOST_PARTS:
            return self._joined.put(key, self._at_once(parts, closing))
        cut, tensors = parts[0], list[Tensor]()
        for part in parts[1:]:
            cut = self._at_once([cut, part], closing and part is parts[-1])
            tensors += cut.tensors
        cut.tensors = tuple(tensors)
        return self._joined.put(key, cut)

    def random_fields(self, cut: Cut, count: int, random: np.random.Generator) -> np.ndarray:
        """Rows of weights on a cut's channels, which take the place of all that is outside.
        In the first, the crossing terms have none."""
        outer_parts: dict[int, int] = {}
        part = [outer_parts.setdefault(rest, len(outer_parts)) for rest in cut.outside.values()]
        values = _FIELD * random.standard_normal((count, len(outer_parts)))
        values[0] = 0
        crossing = (values[:, part] * self.weights[list(cut.outside)]) @ cut.inside
        identity, whole = np.zeros(count), np.ones(count)
        return np.asarray(self.unit * np.column_stack([identity, whole, crossing])[:, cut.used])

    def _at_once(self, parts: Sequence[Cut], closing: bool) -> Cut:
        outside: dict[int, int] = {}
        for part in parts:
            for term, beyond in part.outside.items():
                within = self._totals[term] - beyond
                outside[term] = outside.get(term, self._totals[term]) - within
        position, shape = {term: at for at, term in enumerate(outside)}, [p.width for p in parts]
        rows, last = np.ones((len(outside), 1), self.exact), len(parts) - 1
        identity, whole = np.zeros((2, math.prod(shape)), self.exact)
        identity[0], legs = 1, list[Index](part.index for part in parts)
        for at, part in enumerate(parts):
            own = np.zeros((len(outside), part.width), self.exact)
            own[:, 0], places = 1, [position[term] for term in part.outside]
            own[places, 0], own[places, 2:] = 0, part.inside
            whole[math.prod(shape[at + 1 :])] = 1
            if not (closing and at == last):
                rows = (rows[:, :, None] * own[:, None]).reshape(
                    len(rows), math.prod(shape[: at + 1])
                )
        if closing:  # no term goes on, so all are summed
            whole += (
                self.constant * identity + ((rows.T * self.weights[list(outside)]) @ own).ravel()
            )
            cut, core = Cut({}, rows[:0, :0]), self.unit * whole.reshape(shape)
        else:
            cut, basis = self._reduced(outside, rows, identity, whole)
            cut.whole += sum(part.whole for part in parts)
            any_outside = cut.whole + len(cut.outside) < len(self.products)
            unused = {0} if not any_outside else set()
            unused |= {1} if not cut.whole else set()
            cut.used = [channel for channel in cut.used if channel not in unused] or [0]
            core, legs = basis.reshape(*shape, -1), [*legs, cut.index]
        for axis, own_cut in enumerate([*parts, cut][: core.ndim]):
            if len(own_cut.used) < own_cut.width:
                core = core.take(own_cut.used, axis)
        # Not by `contract`, whose calls count towards a tier: a cached cut would change results.
        for part in parts:
            if part.site is not None:
                core = np.tensordot(core, part.matrices, (legs.index(part.index), -1))
                legs.remove(part.index)
                legs += primed(part.site), part.site
        cut.tensors = (self._tensor(core, legs),)
        cut.first = parts[0].first if parts else math.inf
        return cut

    def _reduced(
        self, outside: dict[int, int], rows: np.ndarray, identity: np.ndarray, whole: np.ndarray
    ) -> tuple[Cut, np.ndarray]:
        """From each term's inner part, the cut and its channels as columns."""
        groups: dict[int, int] = {0: 0}
        group = np.array([groups.setdefault(rest, len(groups)) for rest in outside.values()], int)
        weighted = self.weights[list(outside), None] * rows
        if len(groups) <= _FEW_GROUPS:
            sums = (group == np.arange(len(groups))[:, None]) @ weighted
        else:
            np.add.at(sums := np.zeros((len(groups), rows.shape[1]), self.exact), group, weighted)
        # Each part is scaled to 1, so that a weak coupling is not taken for rounding.
        sizes = abs(sums[1:]).max(axis=1, keepdims=True)
        _, values, basis = np.linalg.svd(
            _divided(sums[1:], np.where(sizes, sizes, 1)), full_matrices=False
        )
        basis = basis[values > _RANK_TOLERANCE * values.max(initial=0)]
        crossing = {term: rest for term, rest in outside.items() if rest}
        cut = Cut(crossing, rows[group > 0] @ basis.conj().T)
        cut.whole = len(outside) - len(crossing)
        return cut, np.vstack([identity, whole + sums[0], basis]).T

    def _tensor(self, array: np.ndarray, legs: Sequence[Any]) -> Tensor:
        return Tensor(np.ascontiguousarray(array, self.dtype), legs).to(self.backend)
