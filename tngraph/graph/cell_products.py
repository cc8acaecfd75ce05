"""A cell's arithmetic on rows of vectors that have one symbol, and its derivatives."""

import math
from collections.abc import Callable, Hashable, Sequence

from tngraph.backends import Array
from tngraph.graph.direct import bind, contract
from tngraph.graph.tensor import Bond, Index, Tensor, trusted
from tngraph.support.lazy import cached_property

Legs = tuple[Index, ...]
Runs = list[tuple[int, slice]]
"""Neighbouring rows that have one symbol, each run with that symbol."""
_ROW = Bond()
_DENSE_SIZE = 64  # of a vector, up to which one dense matrix is quicker than its factors


class Contractions:
    """Of any tensors. `vectors` has an array of rows for each input, of which `rows` are meant."""

    def __init__(
        self, tensors: Sequence[Tensor], inputs: Sequence[Legs], output: Legs, symbol: Index
    ) -> None:
        self.tensors, self.inputs, self.output, self.symbol = list(tensors), inputs, output, symbol
        self.entering = tuple([leg for legs in inputs for leg in legs])
        self.sizes = {leg: size for tensor in tensors for leg, size in tensor.sizes.items()}
        self._maps: dict[Hashable, Callable[[Array], Array]] = {}

    def outputs(self, symbol: int, vectors: Sequence[Array], rows: slice) -> Array:
        if len(vectors) == 1:
            return self._mapped(symbol, vectors[0][rows], self.entering, self.output)
        given = self._given(vectors, rows)
        return _flat(contract(*self._at(symbol), *given, output=(_ROW, *self.output)))

    def by_inputs(
        self, symbol: int, cotangent: Array, vectors: Sequence[Array], rows: slice
    ) -> list[Array]:
        """A lone input's vectors are not needed."""
        if len(self.inputs) == 1:
            return [self._mapped(symbol, cotangent[rows], self.output, self.entering)]
        above, given = self._on(self.output, cotangent[rows]), self._given(vectors, rows)
        by_all = contract(*self._at(symbol), above, output=(_ROW, *self.entering))
        return [
            _flat(contract(by_all, *given[:at], *given[at + 1 :], output=own.indices))
            for at, own in enumerate(given)
        ]

    def add_by_tensors(
        self, totals: Sequence[Tensor], cotangent: Array, vectors: Sequence[Array], runs: Runs
    ) -> None:
        for symbol, rows in runs:
            around = self._on(self.output, cotangent[rows]), *self._given(vectors, rows)
            tensors = self._at(symbol)
            for at, total in enumerate(totals):
                own = total.select({self.symbol: symbol})
                own.data[...] += _along(own, *tensors[:at], *tensors[at + 1 :], *around)

    def _mapped(self, symbol: int, rows: Array, start: Legs, end: Legs) -> Array:
        """Rows through the tensors, from some legs to others. A chain repeats one such map."""
        key = symbol, len(rows), start
        if key not in self._maps:
            self._maps[key] = self._map(symbol, self._on(start, rows), end)
        return self._maps[key](rows)

    def _map(self, symbol: int, given: Tensor, end: Legs) -> Callable[[Array], Array]:
        shape, start, dot = given.shape, given.indices[1:], given.backend.dot
        if math.prod(shape[1:]) <= _DENSE_SIZE:
            matrix = contract(*self._at(symbol), output=(*start, *end)).matrix(start)
            return lambda rows: dot(rows, matrix)
        bound = bind(given, *self._at(symbol), output=(_ROW, *end))
        return lambda rows: bound(rows.reshape(shape)).reshape(rows.shape)

    def _at(self, symbol: int) -> list[Tensor]:
        if self.symbol is None:
            return self.tensors
        return [tensor.select({self.symbol: symbol}) for tensor in self.tensors]

    def _on(self, legs: Legs, rows: Array) -> Tensor:
        if len(legs) > 1:
            rows = rows.reshape(-1, *map(self.sizes.__getitem__, legs))
        return trusted(rows, (_ROW, *legs))

    def _given(self, vectors: Sequence[Array], rows: slice) -> list[Tensor]:
        return [self._on(legs, vectors[at][rows]) for at, legs in enumerate(self.inputs)]


class Matrices:
    """The same for one matrix to each symbol, with no programs: a batch of strings makes thousands
    of small products, of as many shapes."""

    def __init__(self, tensor: Tensor, legs: Legs) -> None:
        """`legs` are those of the symbol, the input and the output."""
        self.legs, self.backend, self.matrices = legs, tensor.backend, tensor.transpose(legs).data

    def outputs(self, symbol: int, vectors: Sequence[Array], rows: slice) -> Array:
        return self.backend.dot(vectors[0][rows], self.matrices[symbol])

    def by_inputs(
        self, symbol: int, cotangent: Array, vectors: Sequence[Array], rows: slice
    ) -> list[Array]:
        return [self.backend.dot(cotangent[rows], self._transposes[symbol])]

    def add_by_tensors(
        self, totals: Sequence[Tensor], cotangent: Array, vectors: Sequence[Array], runs: Runs
    ) -> None:
        sums = totals[0].transpose(self.legs).data
        for symbol, rows in runs:
            sums[symbol] += self.backend.dot(vectors[0][rows].T, cotangent[rows])

    @cached_property
    def _transposes(self) -> list[Array]:
        """Small products are twice as quick with a copy as with a view."""
        return list(self.backend.copy(self.backend.transpose(self.matrices, (0, 2, 1))))


def _flat(rows: Tensor) -> Array:
    return rows.data if len(rows.indices) == 2 else rows.matrix([_ROW])


def _along(tensor: Tensor, *others: Tensor) -> Array:
    """The others' product on a tensor's legs. It has size 1 on a leg that they lack."""
    reached = {leg for other in others for leg in other.indices}
    product = contract(*others, output=[leg for leg in tensor.indices if leg in reached])
    sizes = product.sizes
    return product.data.reshape([sizes.get(leg, 1) for leg in tensor.indices])
