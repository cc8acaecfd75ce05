"""Finds all the charges that an operator conserves, from its terms.

Each move that it makes is a relation: the states that it leaves have the charge of those that it
reaches. The charges are the coordinates of the group that the states make under those relations.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from tngraph.operators import moves
from tngraph.operators.entries import Entries, entries_of
from tngraph.operators.flat import by_runs
from tngraph.operators.relations import Group, Vector, difference
from tngraph.operators.table import Table


def group_of(table: Table, charges: list[list[int]]) -> Group:
    """Its first generators are the states. `charges` has each state's known ones, which must be 0
    on the first state of a site."""
    return Group(charges, _relations(entries_of(table), table.flat.weights))


def _relations(entries: Entries, weights: np.ndarray) -> Iterator[Vector]:
    yield from ({state: 1} for state in entries.first_states.tolist())  # a site's offset is free
    is_move = entries.row != entries.column
    pieces = moves.pieces_of(entries, is_move * (entries.row * len(entries.odd) + entries.column))
    moving = by_runs(np.add, is_move.astype(np.int64), entries.counts)
    terms = np.flatnonzero(by_runs(np.add, moving[entries.local], entries.lengths))
    products, too_long = moves.expanded(entries, pieces, terms)
    products = moves.uncancelled(entries, pieces, products, weights)

    # Short ones first, and along the sites, which keeps the rows sparse.
    changes = pieces.label[products.piece] != 0
    entry = pieces.entry[products.piece[changes]]
    lengths = by_runs(np.add, changes.astype(np.int64), products.lengths)
    order = np.lexsort((by_runs(np.add, entries.row[entry], lengths), lengths))
    rows, columns = entries.row[entry].tolist(), entries.column[entry].tolist()
    bounds = list(pairwise([0, *np.cumsum(lengths).tolist()]))
    for at in order.tolist():
        start, end = bounds[at]
        yield difference(rows[start:end], columns[start:end])
    yield from _of_whole_terms(entries, too_long)


def _of_whole_terms(entries: Entries, terms: np.ndarray) -> Iterator[Vector]:
    """If each is to conserve a charge by itself, all the entries of a factor must add the same
    charge, and those of the factors must sum to zero."""
    ends, starts = np.cumsum(entries.lengths), entries.starts
    for term in terms.tolist():
        locals_ = entries.local[ends[term] - entries.lengths[term] : ends[term]]
        for first, count in zip(starts[locals_], entries.counts[locals_], strict=True):
            rows = entries.row[first : first + count].tolist()
            columns = entries.column[first : first + count].tolist()
            for row, column in zip(rows[1:], columns[1:], strict=True):
                yield difference([row, columns[0]], [column, rows[0]])
        first = starts[locals_]
        yield difference(entries.row[first].tolist(), entries.column[first].tolist())
