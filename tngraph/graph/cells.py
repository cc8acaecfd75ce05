"""The shared tensors of a recurrence, applied to many rows of vectors at once."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tngraph.backends import Array, backend_of, common_backend
from tngraph.graph.cell_products import Contractions, Matrices, Runs
from tngraph.graph.tensor import Index, Indices, Tensor, as_indices, require_dense, trusted
from tngraph.linalg.scaling import working_dtype
from tngraph.linalg.tracking import require_untracked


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
        self.inputs, self.output = list(map(as_indices, inputs)), as_indices(output)
        if isinstance(inputs, str) or not (tensors and inputs and all(self.inputs) and self.output):
            raise ValueError("a cell needs tensors, a list of its inputs' legs, and its output's")
        if not all(isinstance(tensor, Tensor) for tensor in tensors):
            raise TypeError("a cell takes Tensors, each as an argument of its own")
        require_dense("a Dag's Cell", *tensors)
        if any(len(set(tensor.indices)) < len(tensor.indices) for tensor in tensors):
            raise ValueError("a cell's tensor may not repeat a leg: take its diagonal first")
        sizes = {leg: size for tensor in tensors for leg, size in tensor.sizes.items()}
        vectors = *self.inputs, self.output
        named = [symbol] * (symbol is not None) + [leg for legs in vectors for leg in legs]
        if len(sizes.keys() & named) < len(named):
            raise ValueError(f"{named} must be distinct legs among {list(sizes)}")
        lengths = [math.prod(map(sizes.__getitem__, legs)) for legs in vectors]
        if len(set(lengths)) > 1 or not lengths[0]:
            raise ValueError(f"the inputs and the output must have one size >= 1, not {lengths}")
        self.size, self.symbols = lengths[0], None if symbol is None else sizes[symbol]

        arrays = [tensor.data for tensor in tensors]
        self.backend = backend = common_backend(arrays, "tensor {}".format)
        self.dtype = working_dtype(np.result_type(*map(backend.dtype, arrays)))
        self.tensors = [trusted(backend.cast(t.data, self.dtype), t.indices) for t in tensors]
        self.products: Contractions | Matrices
        if symbol is not None and len(tensors) == 1 and len(named) == len(sizes) == 3:
            self.products = Matrices(self.tensors[0], tuple(named))
        else:
            self.products = Contractions(self.tensors, self.inputs, self.output, symbol)
        limits = np.finfo(self.dtype)
        self.ones = backend.from_host(np.ones(self.size, limits.dtype))
        self.tiny = backend.from_host(np.array(limits.tiny))

    def step(
        self, *vectors: Array, symbols: np.ndarray | None = None, floor: float = 0.0
    ) -> States:
        """The outputs, from an array of rows for each input; quickest if the symbols are sorted.

        A row whose norm is under `floor` is taken for rounding, and set to zero.
        """
        check_rows(self, *vectors)
        count = len(vectors[0]) if vectors else 0
        if list(map(len, vectors)) != [count] * len(self.inputs):
            raise ValueError(f"the cell takes {len(self.inputs)} arrays of equally many rows")
        symbols = None if symbols is None else checked_numbers(symbols, count, "symbols")
        check_symbols(self, symbols)
        out = self.backend.zeros((count, self.size), self.dtype)
        given = [self.backend.cast(rows, self.dtype) for rows in vectors]
        return as_states(self, out, fill(self, out, given, runs_of(symbols, count), floor))


def fill(cell: Cell, out: Array, vectors: Sequence[Array], runs: Runs, floor: float) -> Array:
    """Write the rescaled outputs, and return their norms."""
    for symbol, rows in runs:
        out[rows] = cell.products.outputs(symbol, vectors, rows)
    norms = cell.backend.dot(abs(out), cell.ones) + cell.tiny
    out *= ((norms > floor) / norms if floor else norms**-1)[:, None]
    return norms


def as_states(cell: Cell, vectors: Array, norms: Array) -> States:
    """A vector of zeros gets the norm 1, so that derivatives pass through it."""
    return States(vectors, norms + (norms <= cell.tiny))


def check_rows(cell: Cell, *arrays: Array) -> None:
    for array in arrays:
        if not backend_of(array).owns(array):
            raise TypeError(f"give rows of vectors as an array, not a {type(array).__name__}")
    everything = [*arrays, *[tensor.data for tensor in cell.tensors]]
    require_untracked("a Cell, whose reverse pass is Dag.backward", *everything)
    common_backend(everything, lambda at: "a vector" if at < len(arrays) else "the cell")
    for array in arrays:
        if tuple(array.shape[1:]) != (cell.size,):
            raise ValueError(f"give rows of {cell.size} entries, not the shape {array.shape}")
        if cell.backend.dtype(array).kind == "c" and cell.dtype.kind != "c":
            raise TypeError("complex vectors need a cell of complex tensors")


def check_symbols(cell: Cell, symbols: np.ndarray | None) -> None:
    if (symbols is None) != (cell.symbols is None):
        raise ValueError("give symbols if the cell has a leg for them, and only then")
    if symbols is not None and len(symbols) and symbols.max() >= cell.symbols:
        raise ValueError(f"the cell has {cell.symbols} symbols, so no symbol {symbols.max()}")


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
