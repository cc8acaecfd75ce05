"""The shared tensors of a recurrence, applied to many rows of vectors at once."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tngraph.backends import Array, common_backend
from tngraph.graph.direct import bind, contract
from tngraph.graph.tensor import Bond, Index, Indices, Tensor, as_indices, trusted
from tngraph.linalg.scaling import working_dtype
from tngraph.linalg.tracking import require_untracked

_ROW = Bond()
_Legs = tuple[Index, ...]
Runs = list[tuple[int, slice]]
"""Neighbouring rows that have one symbol, each run with that symbol."""


class States(NamedTuple):
    """Rescaled vectors, as the rows of an array."""

    vectors: Array
    norms: Array
    """What each row was divided by: the sum of its entries' sizes, or 1 if that was zero."""


class Cell:
    """Tensors that make one vector from others, as the cell of a recurrent network does.

    Args:
        inputs: for each vector that goes in, its leg. A vector may span several legs, and then
            runs over them as `Tensor.fuse` does.
        output: the legs of the vector that comes out. All the vectors have one size.
        symbol: a leg that each row fixes to its own symbol. Any other leg is summed.
    """

    def __init__(
        self,
        *tensors: Tensor,
        inputs: Sequence[Indices],
        output: Indices,
        symbol: Index = None,
    ) -> None:
        if not tensors or not inputs or isinstance(inputs, str):
            raise ValueError("a cell needs at least one tensor, and a list of at least one input")
        if any(len(set(tensor.indices)) < len(tensor.indices) for tensor in tensors):
            raise ValueError("a cell's tensor may not repeat a leg: take its diagonal first")
        arrays = [tensor.data for tensor in tensors]
        self.backend = common_backend(arrays, "tensor {}".format)
        self.dtype = working_dtype(np.result_type(*map(self.backend.dtype, arrays)))
        self.tensors = [trusted(self.backend.cast(t.data, self.dtype), t.indices) for t in tensors]
        self.inputs, self.output = list(map(as_indices, inputs)), as_indices(output)
        self.symbol = symbol
        self._sizes = {leg: size for tensor in tensors for leg, size in tensor.sizes.items()}
        named = [leg for legs in (*self.inputs, self.output) for leg in legs]
        named += [] if symbol is None else [symbol]
        if len(self._sizes.keys() & named) < len(named):
            raise ValueError(f"{named} must be distinct legs among {list(self._sizes)}")
        sizes = [math.prod(map(self._sizes.__getitem__, v)) for v in (*self.inputs, self.output)]
        if len(set(sizes)) > 1:
            raise ValueError(f"the inputs and the output must have one size, not {sizes}")
        self.size, self.symbols = sizes[0], 1 if symbol is None else self._sizes[symbol]
        limits = np.finfo(self.dtype)
        self._ones = self.backend.from_host(np.ones(self.size, limits.dtype))
        self._tiny = self.backend.from_host(np.array(limits.tiny))
        self._entering = tuple([leg for legs in self.inputs for leg in legs])
        self._maps: dict[Hashable, Callable[[Array], Array]] = {}
        # Strings make thousands of small products, of as many shapes. A matrix needs no program.
        self._matrices = None
        if len(tensors) == 1 and symbol is not None and len(named) == len(tensors[0].indices) == 3:
            self._matrices = self.tensors[0].transpose((symbol, *named[:2])).data

    def __call__(
        self, *vectors: Array, symbols: np.ndarray | None = None, floor: float = 0.0
    ) -> States:
        """One step, from an array of rows for each input. It is quickest if the symbols are sorted.

        A row whose norm is under `floor` is taken for rounding, and set to zero.
        """
        self._check_rows(*vectors)
        count = len(vectors[0]) if vectors else 0
        if list(map(len, vectors)) != [count] * len(self.inputs):
            raise ValueError(f"the cell takes {len(self.inputs)} arrays of equally many rows")
        self._check_symbols(symbols := checked_symbols(symbols, count))
        out = self.backend.zeros((count, self.size), self.dtype)
        given = [self.backend.cast(rows, self.dtype) for rows in vectors]
        return self._states(out, self._fill(out, given, runs_of(symbols, count), floor))

    def _check_rows(self, *arrays: Array) -> None:
        """Raise unless the cell can take these as rows of vectors."""
        everything = [*arrays, *(tensor.data for tensor in self.tensors)]
        require_untracked("a Cell, whose reverse pass is Dag.backward", *everything)
        common_backend(everything, lambda at: "a vector" if at < len(arrays) else "the cell")
        for array in arrays:
            if tuple(array.shape[1:]) != (self.size,):
                raise ValueError(f"give rows of {self.size} entries, not the shape {array.shape}")
            if self.backend.dtype(array).kind == "c" != self.dtype.kind:
                raise TypeError("complex vectors need a cell of complex tensors")

    def _check_symbols(self, symbols: np.ndarray | None) -> None:
        """Raise unless the cell has these symbols."""
        if (symbols is None) != (self.symbol is None):
            raise ValueError("give symbols just if the cell has a leg for them")
        if symbols is not None and len(symbols) and symbols.max() >= self.symbols:
            raise ValueError(f"the cell has {self.symbols} symbols, so no symbol {symbols.max()}")

    def _fill(self, out: Array, vectors: Sequence[Array], runs: Runs, floor: float) -> Array:
        """Write the rescaled outputs, and return their norms."""
        dot = self.backend.dot
        for symbol, rows in runs:
            if self._matrices is not None:
                out[rows] = dot(vectors[0][rows], self._matrices[symbol])
            elif len(vectors) == 1:
                out[rows] = self._mapped(symbol, vectors[0][rows], self._entering, self.output)
            else:
                given = self._given(vectors, rows)
                made = contract(*self._at(symbol), *given, output=(_ROW, *self.output))
                out[rows] = made.data.reshape(-1, self.size)
        norms = dot(abs(out), self._ones) + self._tiny
        out *= ((norms > floor) / norms if floor else norms**-1)[:, None]
        return norms

    def _states(self, vectors: Array, norms: Array) -> States:
        """A vector of zeros gets the norm 1, so that derivatives pass through it."""
        return States(vectors, norms + (norms <= self._tiny))

    def _pulled(
        self, symbol: int, cotangent: Array, vectors: Sequence[Array], rows: slice
    ) -> list[Array]:
        """The derivatives by each input, for one run. A lone input's vectors are not needed."""
        if self._matrices is not None:
            return [self.backend.dot(cotangent[rows], self._transposes[symbol])]
        if len(self.inputs) == 1:
            return [self._mapped(symbol, cotangent[rows], self.output, self._entering)]
        above = self._rows(cotangent[rows], self.output)
        by_all = contract(*self._at(symbol), above, output=(_ROW, *self._entering))
        given = self._given(vectors, rows)
        pulls = []
        for at, own in enumerate(given):
            pull = contract(by_all, *given[:at], *given[at + 1 :], output=own.indices)
            pulls.append(pull.data.reshape(-1, self.size))
        return pulls

    @cached_property
    def _transposes(self) -> list[Array]:
        """Small products are twice as quick with a copy as with a view."""
        return list(self.backend.copy(self.backend.transpose(self._matrices, (0, 2, 1))))

    def _mapped(self, symbol: int, rows: Array, start: _Legs, end: _Legs) -> Array:
        """Rows through the tensors, from some legs to others. A chain repeats one program."""
        key = symbol, len(rows), start
        if key not in self._maps:
            given = self._rows(rows, start)
            bound = bind(given, *self._at(symbol), output=(_ROW, *end))
            shape, flat = given.shape, rows.shape
            self._maps[key] = lambda array: bound(array.reshape(shape)).reshape(flat)
        return self._maps[key](rows)

    def _add_gradients(
        self, totals: Sequence[Tensor], cotangent: Array, vectors: Sequence[Array], runs: Runs
    ) -> None:
        """Add the derivatives by each tensor."""
        if self._matrices is not None:
            sums = totals[0].transpose((self.symbol, *self.inputs[0], *self.output)).data
            for symbol, rows in runs:
                sums[symbol] += vectors[0][rows].T @ cotangent[rows]
            return
        for symbol, rows in runs:
            around = self._rows(cotangent[rows], self.output), *self._given(vectors, rows)
            tensors = self._at(symbol)
            for at, total in enumerate(totals):
                own, others = total.select({self.symbol: symbol}), tensors[:at] + tensors[at + 1 :]
                own.data[...] += _along(own, *others, *around)

    def _at(self, symbol: int) -> list[Tensor]:
        if self.symbol is None:
            return self.tensors
        return [tensor.select({self.symbol: symbol}) for tensor in self.tensors]

    def _rows(self, array: Array, legs: _Legs) -> Tensor:
        if len(legs) != 1:
            array = array.reshape(-1, *map(self._sizes.__getitem__, legs))
        return trusted(array, (_ROW, *legs))

    def _given(self, vectors: Sequence[Array], rows: slice) -> list[Tensor]:
        return [self._rows(vectors[at][rows], legs) for at, legs in enumerate(self.inputs)]


def _along(tensor: Tensor, *others: Tensor) -> Array:
    """The others' product on a tensor's legs. It has size 1 on a leg that they lack."""
    reached = {leg for other in others for leg in other.indices}
    product = contract(*others, output=[leg for leg in tensor.indices if leg in reached])
    return product.data.reshape([product.sizes.get(leg, 1) for leg in tensor.indices])


def checked_symbols(symbols: np.ndarray | None, count: int) -> np.ndarray | None:
    return None if symbols is None else checked_numbers(symbols, count, "symbols")


def checked_numbers(numbers: np.ndarray, count: int, what: str) -> np.ndarray:
    """Checked on the host, since a GPU would wrap an index that is out of range."""
    array = np.asarray(numbers)
    if array.shape != (count,) or (count and (array.dtype.kind not in "iu" or array.min() < 0)):
        raise ValueError(f"{what} must be a list of {count} integers >= 0")
    return array.astype(np.intp, copy=False)


def runs_of(symbols: np.ndarray | None, count: int) -> Runs:
    if symbols is None or not count:
        return [(0, slice(0, count))] if count else []
    cuts = [0, *((symbols[1:] != symbols[:-1]).nonzero()[0] + 1).tolist(), count]
    return [(int(symbols[first]), slice(first, end)) for first, end in pairwise(cuts)]
