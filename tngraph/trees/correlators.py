"""The expectations of many products in one pass, with each partial product computed once.

Each leg carries a stack of the different partial products behind it. At a node, a product is a
column of row numbers, one for each leg. It is measured at the first node that has all its factors.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tngraph.graph.direct import contract
from tngraph.graph.tensor import Bond, Index, Tensor, primed, trusted
from tngraph.runtime.memory import limit_for
from tngraph.support.blas_threads import serial_blas
from tngraph.trees import meeting
from tngraph.trees.measures import BondDensities
from tngraph.trees.products import Factors
from tngraph.trees.samples import chunks
from tngraph.trees.skeleton import Skeleton, branches

_ROW, _COLUMN = Bond(), Bond()
_ABSENT = -1  # the row of a product that has no factor behind a leg
_STACKS_HELD = 6  # at once, with their copies
_TABLE_GAIN = 16  # the speed of an entry of a table of inner products, beside a lone one


class _Stack(NamedTuple):
    """Operators on a leg, and the row of each product among them."""

    leg: Index
    operators: Tensor
    products: np.ndarray
    rows: np.ndarray

    @property
    def height(self) -> int:
        return self.operators.size(_ROW)


@serial_blas
def measure(
    tree: Skeleton, factors: Factors, matrices: Sequence[np.ndarray], count: int
) -> np.ndarray:
    """The values of `count` products in a canonical tree of norm 1."""
    work = _Pass(tree, matrices, count)
    each = _STACKS_HELD * np.promote_types(work.dtype, "F").itemsize * tree.max_bond**2
    most = max(int(limit_for(count * each, None, tree.backend) / each), 1)
    for start in range(0, count, most):
        batch = factors.where((start <= factors.product) & (factors.product < start + most))
        for root, part in meeting.roots(tree, batch) if len(batch.product) else ():
            work.run(root, part)
    return work.values


class _Pass:
    def __init__(self, tree: Skeleton, matrices: Sequence[np.ndarray], count: int) -> None:
        self.tree, self.matrices, self.dtype = tree, matrices, tree.dtype
        self.densities = BondDensities(tree)
        self.values = np.ones(count, complex)
        self._on_sites: dict[bytes, Tensor] = {}

    def run(self, root: int, factors: Factors) -> None:
        tree = self.tree
        pieces = np.bincount(factors.product)  # of each product, that have yet to be joined
        waiting = self._leaves(factors)
        for node, onward, _ in reversed(branches(tree, root)):
            stacks = [waiting.pop(leg) for leg in tree.tensors[node].indices if leg in waiting]
            if not stacks:
                continue
            products, table = _tabulated(stacks)
            pieces[products] -= (table != _ABSENT).sum(axis=0) - 1
            whole = pieces[products] == 1
            if whole.any():
                self._close(node, stacks, products[whole], table[:, whole])
            if not whole.all():
                waiting[onward] = self._joined(
                    node, stacks, products[~whole], table[:, ~whole], onward
                )

    def _leaves(self, factors: Factors) -> dict[Index, _Stack]:
        """The stack of each site that has factors."""
        factors = factors.where(np.argsort(factors.site, kind="stable"))
        found = {}
        for run in _runs(factors.site):
            site = self.tree.sites[factors.site[run.start]]
            numbers, rows = _distinct(factors.matrix[run])
            if (key := numbers.tobytes()) not in self._on_sites:
                self._on_sites[key] = self._stacked(numbers)
            operators = trusted(self._on_sites[key].data, (_ROW, primed(site), site))
            found[site] = _Stack(site, operators, factors.product[run], rows)
        return found

    def _stacked(self, numbers: np.ndarray) -> Tensor:
        array = np.array([self.matrices[number] for number in numbers])
        if array.imag.any():
            array = array.astype(np.promote_types(self.dtype, np.complex64))
        else:
            array = array.real.astype(self.dtype)
        return Tensor(array, (_ROW, "bra", "ket")).to(self.tree.backend)

    def _joined(
        self, node: int, stacks: list[_Stack], products: np.ndarray, table: np.ndarray, leg: Index
    ) -> _Stack:
        """The stack that leaves a node by this leg, with a row for each different column."""
        ket, up = self.tree.tensors[node], self.tree.up[node]
        table, rows, groups = _grouped(table, [stack.height for stack in stacks])
        legs, parts = (_ROW, primed(leg), leg), []
        for group in groups:
            columns = table[:, group]
            present = np.flatnonzero(columns[:, 0] != _ABSENT).tolist()
            doubled, outside = [leg, *[stacks[at].leg for at in present]], []
            if up is not None and up not in doubled:  # every other idle leg carries the identity
                doubled.append(up)
                outside.append(self.densities[up])
            bra = ket.adjoint(doubled)
            for chunk in chunks(columns.shape[1], math.prod(ket.shape), least=1):
                operators = [_operand(stacks[at], columns[at, chunk]) for at in present]
                if any(_ROW in operator.indices for operator in operators):
                    parts.append(contract(ket, *operators, *outside, bra, output=legs).data)
                else:
                    lone = contract(ket, *operators, *outside, bra, output=legs[1:])
                    parts.append(lone.data[None])
        joined = self.tree.backend.xp.concatenate(parts) if parts[1:] else parts[0]
        return _Stack(leg, trusted(joined, legs), products, rows)

    def _close(
        self, node: int, stacks: list[_Stack], products: np.ndarray, table: np.ndarray
    ) -> None:
        """Measure whole products. The highest stack stays where it is, and the rest come to it."""
        left = list(range(len(stacks)))
        for at in sorted(left, key=lambda at: -stacks[at].height):
            left.remove(at)
            here = table[at] != _ABSENT
            if here.any():
                others, stack = [stacks[other] for other in left], stacks[at]
                rest = self._joined(node, others, products[here], table[left][:, here], stack.leg)
                self.values[rest.products] = _inner_products(stack, table[at, here], rest)
                products, table = products[~here], table[:, ~here]


def _tabulated(stacks: list[_Stack]) -> tuple[np.ndarray, np.ndarray]:
    """The products in any of the stacks, and the row of each in each."""
    if len(stacks) == 1:
        return stacks[0].products, stacks[0].rows[None]
    products = _distinct(np.concatenate([stack.products for stack in stacks]))[0]
    table = np.full((len(stacks), len(products)), _ABSENT)
    for line, stack in zip(table, stacks, strict=True):
        line[products.searchsorted(stack.products)] = stack.rows
    return products, table


def _grouped(table: np.ndarray, heights: list[int]) -> tuple[np.ndarray, np.ndarray, list[slice]]:
    """The different columns, the place of each given one among them, and the runs of those
    that have operators on the same legs."""
    if table.shape[1] == 1 or not heights:
        return table[:, :1], np.zeros(table.shape[1], int), [slice(0, 1)]
    patterns = np.zeros(table.shape[1], int)
    for line in table:  # a tensor has under 64 legs
        patterns = 2 * patterns + (line != _ABSENT)
    keys, bound = patterns, 2 ** len(table)
    for line, height in zip(table, heights, strict=True):
        if bound * (height + 1) >= 2**63:
            keys, bound = _distinct(keys)[1], len(keys)
        keys, bound = keys * (height + 1) + (line - _ABSENT), bound * (height + 1)
    distinct, places = _distinct(keys)
    examples = np.empty(len(distinct), int)
    examples[places] = np.arange(len(places))
    return table[:, examples], places, _runs(patterns[examples])


def _distinct(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `numpy.unique` with the inverse, whose overhead would outweigh a small node's work."""
    if len(numbers) == 1:
        return numbers, np.zeros(1, int)
    ordered = np.sort(numbers)
    distinct = np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])
    return distinct, distinct.searchsorted(numbers)


def _runs(numbers: np.ndarray) -> list[slice]:
    """The stretches of equal numbers."""
    starts = ((numbers[1:] != numbers[:-1]).nonzero()[0] + 1).tolist()
    return list(map(slice, [0, *starts], [*starts, len(numbers)]))


def _taken(operators: Tensor, rows: np.ndarray) -> Tensor:
    """These rows, as a view if they are consecutive."""
    first = int(rows[0])
    if rows.tolist() == list(range(first, first + len(rows))):
        return trusted(operators.data[first : first + len(rows)], operators.indices)
    return trusted(operators.data[operators.backend.from_host(rows)], operators.indices)


def _operand(stack: _Stack, rows: np.ndarray) -> Tensor:
    """The same, or one operator if all are that one, so that it is applied only once."""
    if len(set(rows.tolist())) == 1:
        return trusted(stack.operators.data[int(rows[0])], stack.operators.indices[1:])
    return _taken(stack.operators, rows)


def _inner_products(stack: _Stack, rows: np.ndarray, other: _Stack) -> np.ndarray:
    """Of these rows of a stack, each with its partner in the other."""
    used, places = _distinct(rows)
    if len(used) * other.height <= _TABLE_GAIN * len(rows):
        columns = trusted(other.operators.data, (_COLUMN, *other.operators.indices[1:]))
        table = contract(_taken(stack.operators, used), columns, output=(_ROW, _COLUMN))
        return np.asarray(np.asarray(table)[places, other.rows])
    pairs = _taken(stack.operators, rows), _taken(other.operators, other.rows)
    return np.asarray(contract(*pairs, output=[_ROW]))
