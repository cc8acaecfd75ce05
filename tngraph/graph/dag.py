"""Runs one cell over a batch of strings or trees, level by level, and back again."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tngraph.backends import Array, Backend, backend_of
from tngraph.graph import cells
from tngraph.graph.cell_products import Runs
from tngraph.graph.cells import Cell, States, check_rows, checked_numbers, runs_of
from tngraph.graph.tensor import Tensor, trusted
from tngraph.linalg.tracking import require_untracked

# Nodes at a time, so that a step stays in cache. Several inputs make wider intermediates.
_ROWS, _BRANCHING_ROWS = 8192, 2048


class Gradients(NamedTuple):
    """A loss's derivatives. Nothing is conjugated."""

    sources: Array
    tensors: list[Tensor]
    readout: Array


class _Step(NamedTuple):
    """Nodes that are computed together."""

    nodes: slice | Array
    inputs: list[Array]
    runs: Runs


class Dag:
    """Nodes with a vector each, which a `Cell` makes from the vectors of earlier nodes.

    A batch of strings is one, with a node for each prefix, and so is a batch of parse trees.
    Neighbours that do not depend on each other are computed together, so list the nodes by depth,
    and then by symbol.

    Args:
        sources: how many nodes come first, with given vectors. The others are the inner nodes.
        inputs: for each input of the cell, the node that feeds it at each inner node.
        symbols: each inner node's symbol, if the cell has a leg for that.
    """

    def __init__(
        self, sources: int, inputs: Sequence[np.ndarray], symbols: np.ndarray | None = None
    ) -> None:
        if not isinstance(sources, int | np.integer) or sources < 0:
            raise ValueError(f"sources must be a number of nodes, not {sources!r}")
        if not len(inputs) or not np.ndim(inputs[0]):
            raise ValueError("inputs must hold a list of nodes for each input of the cell")
        count = len(inputs[0])
        self.inputs = [checked_numbers(nodes, count, "each input") for nodes in inputs]
        self.symbols = None if symbols is None else checked_numbers(symbols, count, "symbols")
        self.sources, self.size = int(sources), int(sources) + count
        self._rows = _ROWS if len(inputs) == 1 else _BRANCHING_ROWS
        self.levels = self._find_levels()
        """Runs of inner nodes, each of which depends only on nodes before it."""
        self._steps: dict[tuple[_Order, Backend], list[_Step]] = {}

    def forward(self, cell: Cell, sources: Array, floor: float = 0.0) -> States:
        """Each node's vector, from a row for each source. Inner nodes are rescaled, and set to zero
        where their norm is under `floor`."""
        self._check(cell, sources, self.sources)
        backend = cell.backend
        vectors = backend.zeros((self.size, cell.size), cell.dtype)
        norms = backend.zeros([self.size], np.finfo(cell.dtype).dtype) + 1
        vectors[: self.sources] = sources
        for nodes, inputs, runs in self._planned(Dag._by_level, backend):
            given = [_taken(vectors, places) for places in inputs]
            norms[nodes] = cells.fill(cell, vectors[nodes], given, runs, floor)
        return cells.as_states(cell, vectors, norms)

    def log_scales(self, states: States) -> np.ndarray:
        """On the host. A node's true vector is its row times the exponential of this."""
        return self.sum_below(np.log(backend_of(states.norms).to_host(states.norms), dtype=float))

    def backward(self, cell: Cell, states: States, readout: Array, cotangent: Array) -> Gradients:
        """From a loss's derivatives by the values `states.vectors @ readout`, with their scales
        held fixed, to those by the sources, the cell's tensors and the readout.

        For the sum of the logarithms of some true values, the cotangent is 1 / value at those.
        """
        backend, vectors, norms = cell.backend, states.vectors, states.norms[:, None]
        if readout.ndim not in (1, 2) or cotangent.shape != (self.size, *readout.shape[1:]):
            raise ValueError(
                f"a cotangent of shape {tuple(cotangent.shape)} does not fit {self.size} nodes "
                f"and a readout of shape {tuple(readout.shape)}"
            )
        columns = readout.T if readout.ndim == 2 else readout[None]
        self._check(cell, vectors, self.size)
        check_rows(cell, columns)
        require_untracked("Dag.backward", cotangent)
        if backend.dtype(cotangent).kind == "c" and cell.dtype.kind != "c":
            raise TypeError("a complex cotangent needs a cell of complex tensors")
        columns, cotangent = backend.cast(columns, cell.dtype), backend.cast(cotangent, cell.dtype)
        pulls = backend.dot(cotangent.reshape(self.size, len(columns)), columns)
        add = _adder(pulls)
        for nodes, inputs, runs in self._planned(Dag._reversed, backend):
            own = pulls[nodes]
            own /= norms[nodes]
            given = [_taken(vectors, places) for places in inputs] if len(inputs) > 1 else []
            for symbol, rows in runs:
                for at, pull in enumerate(cell.products.by_inputs(symbol, own, given, rows)):
                    add(inputs[at][rows], pull)
        by_tensors = self._summed(cell, vectors, pulls[self.sources :])
        return Gradients(pulls[: self.sources], by_tensors, vectors.T @ cotangent)

    def moments(self, below: Array, above: Array, symbols: int | None = None) -> Array:
        """The sum over the inner nodes of the outer product of their inputs' rows of `below` and
        their own row of `above`, which has none for the sources.

        Its axes are the symbol, if the nodes have one of so many `symbols`; each input; `above`.
        """
        backend, arity = backend_of(above), len(self.inputs)
        # That is the derivative by the tensor of a cell that has only one.
        sizes = {} if symbols is None else {"symbol": symbols}
        sizes |= {str(leg): above.shape[-1] for leg in range(arity + 1)}
        dtype = np.result_type(backend.dtype(above), backend_of(below).dtype(below))
        *inputs, output = list(sizes)[-arity - 1 :]
        tensor = Tensor(backend.zeros(list(sizes.values()), dtype), list(sizes))
        cell = Cell(
            tensor, inputs=inputs, output=output, symbol=None if symbols is None else "symbol"
        )
        self._check(cell, above, self.size - self.sources)
        check_rows(cell, below)
        if len(below) <= max(nodes.max(initial=-1) for nodes in self.inputs):
            raise ValueError(f"below has {len(below)} rows, but later nodes are inputs")
        below, above = backend.cast(below, cell.dtype), backend.cast(above, cell.dtype)
        return self._summed(cell, below, above)[0].data

    def sum_below(self, numbers: np.ndarray) -> np.ndarray:
        """For each node, its own number plus the sums of its inputs."""
        sums = self._one_each(numbers)
        for level in self.levels:
            for nodes in self.inputs:
                sums[level] += sums[nodes[self._inner(level)]]
        return sums

    def sum_above(self, numbers: np.ndarray) -> np.ndarray:
        """For each node, its own number plus the sums of the nodes that it feeds."""
        sums = self._one_each(numbers)
        for level in reversed(self.levels):
            for nodes in self.inputs:
                np.add.at(sums, nodes[self._inner(level)], sums[level].copy())
        return sums

    def _one_each(self, numbers: np.ndarray) -> np.ndarray:
        if (array := np.asarray(numbers).astype(float, casting="same_kind")).shape != (self.size,):
            raise ValueError(f"give a number for each of {self.size} nodes, not {array.shape}")
        return array

    def _check(self, cell: Cell, rows: Array, count: int) -> None:
        check_rows(cell, rows)
        cells.check_symbols(cell, self.symbols)
        if len(cell.inputs) != len(self.inputs):
            raise ValueError(f"the cell has {len(cell.inputs)} inputs, not {len(self.inputs)}")
        if len(rows) != count:
            raise ValueError(f"give {count} rows of vectors, not {len(rows)}")

    def _summed(self, cell: Cell, below: Array, above: Array) -> list[Tensor]:
        """The derivatives by the cell's tensors, from those by the inner nodes' outputs."""
        backend = cell.backend
        totals = [trusted(backend.zeros(t.shape, cell.dtype), t.indices) for t in cell.tensors]
        for nodes, inputs, runs in self._planned(Dag._by_symbol, backend):
            given = [_taken(below, places) for places in inputs]
            cell.products.add_by_tensors(totals, _taken(above, nodes), given, runs)
        return totals

    def _inner(self, level: slice) -> slice:
        """The same nodes, counted from the first inner one."""
        return slice(level.start - self.sources, level.stop - self.sources)

    def _find_levels(self) -> list[slice]:
        latest = np.maximum.accumulate(np.maximum.reduce(self.inputs))
        levels, first = [], self.sources
        while first < self.size:
            end = self.sources + int(latest.searchsorted(first))
            if end <= first:
                raise ValueError(f"the inputs of node {first} must be earlier nodes")
            levels += [slice(at, min(at + self._rows, end)) for at in range(first, end, self._rows)]
            first = end
        return levels

    def _by_level(self, backend: Backend) -> list[_Step]:
        inputs, steps = list(map(backend.from_host, self.inputs)), []
        for level in self.levels:
            own = self._inner(level)
            symbols = None if self.symbols is None else self.symbols[own]
            runs = runs_of(symbols, level.stop - level.start)
            if level.stop - level.start == 1:  # as along a chain: a view will do
                given = [range(nodes[own.start], nodes[own.start] + 1) for nodes in self.inputs]
            else:
                given = [nodes[own] for nodes in inputs]
            steps.append(_Step(level, given, runs))
        return steps

    def _reversed(self, backend: Backend) -> list[_Step]:
        """Adding to rows by a list of places counts a repeated place once. So a run is cut before
        each node that shares an input with an earlier node of the run."""
        steps = self._planned(Dag._by_level, backend)
        lengths = [rows.stop - rows.start for step in steps for _, rows in step.runs]
        run, repeats = np.repeat(np.arange(len(lengths)), lengths), np.zeros(self.size, bool)
        for nodes in self.inputs:
            keys = run * self.size + nodes
            order = np.argsort(keys, kind="stable")
            repeats[self.sources + order[1:][np.diff(keys[order]) == 0]] = True
        if repeats.any():
            steps = [step._replace(runs=_cut(step.runs, repeats[step.nodes])) for step in steps]
        return steps[::-1]

    def _by_symbol(self, backend: Backend) -> list[_Step]:
        """Inner nodes in long runs, for sums in which their levels do not matter."""
        count, steps = self.size - self.sources, []
        order = np.arange(count) if self.symbols is None else self.symbols.argsort(kind="stable")
        for first in range(0, count, self._rows):
            own = order[first : first + self._rows]
            runs = runs_of(None if self.symbols is None else self.symbols[own], len(own))
            inputs = [backend.from_host(nodes[own]) for nodes in self.inputs]
            steps.append(_Step(backend.from_host(own), inputs, runs))
        return steps

    def _planned(self, order: "_Order", backend: Backend) -> list[_Step]:
        """The steps in one of those three orders, made once for each back end."""
        if (order, backend) not in self._steps:
            self._steps[order, backend] = order(self, backend)
        return self._steps[order, backend]


_Order = Callable[[Dag, Backend], list[_Step]]


def _cut(runs: Runs, before: np.ndarray) -> Runs:
    pieces = []
    for symbol, rows in runs:
        cuts = [rows.start, *(rows.start + np.flatnonzero(before[rows])).tolist(), rows.stop]
        pieces += [(symbol, slice(first, end)) for first, end in pairwise(cuts)]
    return pieces


def _adder(total: Array) -> Callable[[Array, Array], None]:
    """Adds rows to a contiguous array, at distinct places."""
    is_numpy = type(total) is np.ndarray
    if is_numpy:
        whole_row = np.dtype((np.void, total.itemsize * total.shape[1]))  # which it moves quicker
        put = total.view(whole_row).put

    def add(places: Array, rows: Array) -> None:
        sums = _taken(total, places)
        sums += rows
        if type(places) is range:
            return
        if is_numpy:
            put(places, sums.view(whole_row))
        else:
            total[places] = sums

    return add


def _taken(array: Array, places: Array) -> Array:
    """NumPy's `take` is several times quicker than its indexing, for short rows."""
    if type(places) is range:
        return array[places.start : places.stop]
    if type(array) is np.ndarray and array.flags.c_contiguous:  # it would copy any other whole
        return array.take(places, 0)
    return array[places]
