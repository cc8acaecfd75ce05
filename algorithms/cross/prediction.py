"""A tree's values at many points that have parts in common, each part being contracted once.

Cross interpolation asks for whole blocks of rows joined with columns, so checking all that it has
seen costs about as much as a sweep. The trees must be on the host.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

import tngraph as tg
from tngraph.algorithms.cross.lattice import distinct

_CHUNK_ENTRIES, _LEAST_CHUNK = 2**17, 256  # in the vectors of one bond, to stay in cache; points
_TABLE_ENTRIES = 2**22
_LEAST_GROUP = 16  # points that share a matrix, for a product of their own to pay


class _Lookup(NamedTuple):
    """A vector for each point: `table[rows]`."""

    table: np.ndarray
    rows: np.ndarray


class _Side(NamedTuple):
    """The part of a tree that begins with this node, and is cut off at this bond."""

    node: int
    bond: Any


class Submatrix(NamedTuple):
    """The values at each row joined with each column. Both are zero on the other's sites."""

    rows: np.ndarray
    columns: np.ndarray
    row_sites: np.ndarray
    """A mask."""
    values: np.ndarray

    def points(self) -> np.ndarray:
        return np.asarray(self.rows[:, None] + self.columns).reshape(self.values.size, -1)


def predict(tree: tg.Tree, points: np.ndarray) -> np.ndarray:
    """(n,) values; or (n, k), if the tree has one more site than the points, of size k."""
    open_sites = tree.sites[points.shape[1] :]
    widest = max(range(len(tree)), key=lambda node: tree[node].data.size)
    tree = tree.rooted(tree.above[open_sites[0]] if open_sites else widest)
    digits = dict(enumerate(np.ascontiguousarray(points.T)))
    tables, rest = _tabulate(tree, digits, len(points))

    shapes = [sorted(tree[side.node].shape) for side in rest]
    width = max(max(math.prod(shape[:-1]), shape[-1]) for shape in shapes)
    step, values = max(_CHUNK_ENTRIES // width, _LEAST_CHUNK), []
    for begin in range(0, len(points), step):
        chunk, count = slice(begin, begin + step), min(step, len(points) - begin)
        known = {bond: _Lookup(table, rows[chunk]) for bond, (table, rows) in tables.items()}
        for node, up in rest:
            tensor = tree[node]
            own = {leg: digits[leg][chunk] for leg in tensor.indices if leg in digits}
            vectors = {leg: known.pop(leg) for leg in tensor.indices if leg in known}
            known[up] = _through(tensor, own, vectors, open_sites if up is None else [up], count)
        values.append(known[None].table[known[None].rows])
    found = np.concatenate(values) * 2.0**tree.exponent
    return np.asarray(found if open_sites else found[:, 0])


def _tabulate(
    tree: tg.Tree, digits: Mapping[Any, np.ndarray], count: int
) -> tuple[dict[Any, _Lookup], list[_Side]]:
    """All the vectors of each bond that has fewer than there are points; and the other nodes."""
    tables: dict[Any, _Lookup] = {}
    rest = []
    for node, up in reversed(list(tree.downwards())):
        legs = [leg for leg in tree[node].indices if leg is not up]
        if up is not None and all(leg in tables or leg in digits for leg in legs):
            rows = math.prod(len(tables[i].table) if i in tables else tree.size(i) for i in legs)
            if rows <= min(count, _TABLE_ENTRIES / tree.size(up)):
                vectors = {leg: tables.pop(leg) for leg in legs if leg in tables}
                tables[up] = _through(tree[node], digits, vectors, [up], count)
                continue
        rest.append(_Side(node, up))
    return tables, rest


def predict_submatrices(tree: tg.Tree, submatrices: Sequence[Submatrix]) -> Iterator[np.ndarray]:
    """What the tree has in place of each one's values."""
    sites = sites_of_sides(tree)
    side_with = {mask.tobytes(): side for side, mask in sites.items()}
    wanted: dict[_Side, list[np.ndarray]] = defaultdict(list)
    answers: dict[_Side, list[_Lookup]] = {}

    def ask(side: _Side, parts: np.ndarray) -> tuple[_Side, int]:
        wanted[side].append(parts)
        return side, len(wanted[side]) - 1

    def answer(side: _Side, number: int) -> _Lookup:
        return answers[side][number]

    halves: list[list[tuple[_Side, int]]] = []
    for submatrix in submatrices:
        near = side_with.get(submatrix.row_sites.tobytes())
        if near is None:  # it was asked for on another topology
            halves.append([])
        else:
            far = _across(tree, near)
            halves.append([ask(near, submatrix.rows), ask(far, submatrix.columns)])

    # Each side asks those behind it for their share of its parts.
    steps = []
    for side in reversed(sites):
        if side in wanted:
            parts, places = distinct(np.concatenate(wanted[side]))
            bonds = [leg for leg in tree[side.node].indices if leg in tree.below]
            behind = [_across(tree, _Side(side.node, leg)) for leg in bonds if leg is not side.bond]
            questions = [ask(other, parts * sites[other]) for other in behind]
            steps.append((side, parts, places, questions))

    for side, parts, places, questions in reversed(steps):
        tensor = tree[side.node]
        digits = {leg: parts[:, leg] for leg in tensor.indices if leg not in tree.below}
        vectors = {other.bond: answer(other, number) for other, number in questions}
        found = _through(tensor, digits, vectors, [side.bond], len(parts))
        ends = np.cumsum([len(asked) for asked in wanted[side]]).tolist()
        rows = found.rows[places]
        answers[side] = [
            _Lookup(found.table, rows[a:b]) for a, b in zip([0, *ends], ends, strict=False)
        ]

    for submatrix, questions in zip(submatrices, halves, strict=True):
        if questions:
            left, right = (answer(*question) for question in questions)
            yield left.table[left.rows] @ right.table[right.rows].T * 2.0**tree.exponent
        else:
            yield predict(tree, submatrix.points()).reshape(submatrix.values.shape)


def sites_of_sides(tree: tg.Tree) -> dict[_Side, np.ndarray]:
    """A mask for both sides of each bond. A side comes after all that lie within it."""
    inward = [_Side(node, up) for node, up in tree.downwards() if up is not None][::-1]
    masks = {}
    for side in inward:
        mask = masks[side] = np.zeros(len(tree.sites), bool)
        for leg in tree[side.node].indices:
            if leg not in tree.below:
                mask[cast(int, leg)] = True
            elif leg is not side.bond:
                mask |= masks[_Side(tree.below[leg], leg)]
    return masks | {_across(tree, side): ~masks[side] for side in reversed(inward)}


def _across(tree: tg.Tree, side: _Side) -> _Side:
    below, above = tree.below[side.bond], tree.above[side.bond]
    return _Side(above if side.node == below else below, side.bond)


def _through(
    tensor: tg.Tensor,
    digits: Mapping[Any, np.ndarray],
    vectors: Mapping[Any, _Lookup],
    outgoing: Sequence[Any],
    count: int,
) -> _Lookup:
    """A node at each point's digits, times that point's vectors."""
    sites = [leg for leg in tensor.indices if leg in digits]
    bonds = sorted(vectors, key=lambda leg: len(vectors[leg].table))
    array = tensor.transpose((*sites, *bonds, *outgoing)).data
    sizes = array.shape[: len(sites)]
    rows = np.zeros(count, np.intp)
    for site, size in zip(sites, sizes, strict=True):
        rows = rows * size + digits[site]
    found = _Lookup(array.reshape(math.prod(sizes), -1), rows)
    for bond in bonds:
        found = _absorb(found, vectors[bond])
    return found


def _absorb(matrices: _Lookup, vectors: _Lookup) -> _Lookup:
    """Each point's vector times its matrix, which is held flat."""
    count, (kinds, width) = len(vectors.rows), vectors.table.shape
    table = matrices.table.reshape(len(matrices.table), width, -1)
    if len(table) * kinds <= 2 * count:  # every vector with every matrix
        products = (vectors.table @ table).reshape(len(table) * kinds, -1)
        rows = matrices.rows * kinds + vectors.rows
        if len(products) <= count:
            return _Lookup(products, rows)
        return _Lookup(products.take(rows, 0), np.arange(count))
    own = vectors.table.take(vectors.rows, 0)
    if len(table) * _LEAST_GROUP > count:
        products = np.einsum("pi,pij->pj", own, table.take(matrices.rows, 0))
        return _Lookup(products, np.arange(count))
    order = np.argsort(matrices.rows, kind="stable")
    groups = np.split(order, np.cumsum(np.bincount(matrices.rows, minlength=len(table)))[:-1])
    products = np.empty((count, table.shape[2]), np.result_type(own, table))
    for matrix, group in zip(table, groups, strict=True):
        products[group] = own[group] @ matrix
    return _Lookup(products, np.arange(count))
