"""Which changes of the sites' states an operator makes, once its terms have cancelled.

Each entry of a factor has a label, such as the charge that it adds, and 0 if it changes nothing.
A factor is the sum of its pieces, one for each label, and a term the sum of products of pieces.
Such products can only cancel if they make the same move: the same labels on the same sites.
"""

from typing import NamedTuple

import numpy as np

from tngraph.operators.entries import Entries
from tngraph.operators.flat import by_runs, runs
from tngraph.operators.rounding import ROUNDING

_MOST_PRODUCTS = 2**16  # of pieces, into which one term is expanded
_MOST_FACTORS = 2**23  # of those of all terms
_PROBES = 4


class Pieces(NamedTuple):
    label: np.ndarray
    entry: np.ndarray
    """One of its entries."""
    scale: np.ndarray
    digest: np.ndarray
    """Equal for pieces on one site that are equal but for their scales."""
    counts: np.ndarray
    """How many entries each has, which `order` lists piece by piece."""
    order: np.ndarray
    per_local: np.ndarray
    """How many pieces each local has. They lie in the locals' order."""


class Products(NamedTuple):
    term: np.ndarray
    lengths: np.ndarray
    piece: np.ndarray
    """Of each factor, product by product."""

    def chosen(self, which: np.ndarray) -> "Products":
        """Those at these positions."""
        starts, lengths = np.cumsum(self.lengths) - self.lengths, self.lengths[which]
        return Products(self.term[which], lengths, self.piece[runs(starts[which], lengths)])

    def total(self, operation: np.ufunc, of_pieces: np.ndarray) -> np.ndarray:
        return by_runs(operation, of_pieces[..., self.piece], self.lengths)


def pieces_of(entries: Entries, labels: np.ndarray) -> Pieces:
    local = np.arange(len(entries.counts)).repeat(entries.counts)
    # A piece's largest entry comes first, and is its scale.
    order = np.lexsort((-abs(entries.value), labels, local))
    is_first = (np.diff(local, prepend=-1) != 0) | (np.diff(labels[order], prepend=0) != 0)
    starts = np.flatnonzero(is_first)
    counts, entry = np.diff(starts, append=len(order)), order[starts]
    scale = entries.value[entry]
    with np.errstate(all="ignore"):
        unit = entries.value[order] / scale.repeat(counts) + 0.0
    unit[starts] = 1
    digests = _digest(entries.row[order], entries.column[order], unit.real, unit.imag)
    digest = _digest(by_runs(np.add, digests, counts))
    per_local = np.bincount(local[starts], minlength=len(entries.counts))
    return Pieces(labels[entry], entry, scale, digest, counts, order, per_local)


def expanded(entries: Entries, pieces: Pieces, terms: np.ndarray) -> tuple[Products, np.ndarray]:
    """These terms as products of pieces; and those of them that have too many for that."""
    choices = pieces.per_local[entries.local]
    with np.errstate(over="ignore"):
        counts = by_runs(np.multiply, choices.astype(float), entries.lengths)[terms]
    order = np.argsort(counts, kind="stable")
    terms, counts = terms[order], np.minimum(counts[order], _MOST_PRODUCTS + 1).astype(np.int64)
    added = np.cumsum((counts - 1) * entries.lengths[terms])
    fits = (counts <= _MOST_PRODUCTS) & (added <= _MOST_FACTORS)
    too_long, terms, counts = terms[~fits], terms[fits], counts[fits]

    # The n-th product of a term takes the digits of n, in the radices of its factors' choices.
    lengths = entries.lengths[terms]
    factors = runs((np.cumsum(entries.lengths) - entries.lengths)[terms], lengths)
    starts, radices = np.cumsum(lengths) - lengths, choices[factors]
    logarithms = np.cumsum(np.log(radices)) - np.log(radices)
    places = np.exp(logarithms - logarithms[starts].repeat(lengths)).round().astype(np.int64)
    first_pieces = (np.cumsum(pieces.per_local) - pieces.per_local)[entries.local[factors]]
    lengths = lengths.repeat(counts)
    at = runs(starts.repeat(counts), lengths)
    numbers = runs(np.zeros_like(counts), counts).repeat(lengths)
    piece = first_pieces[at] + numbers // places[at] % radices[at]
    return Products(terms.repeat(counts), lengths, piece), too_long


def uncancelled(
    entries: Entries, pieces: Pieces, products: Products, weights: np.ndarray
) -> Products:
    """One product for each move that is left in the sum. Each is judged against the sizes of what
    it was summed from, so a weak term stays. `weights` are the terms'."""
    with np.errstate(all="ignore"):
        amounts = weights[products.term] * products.total(np.multiply, pieces.scale)
        first, group = _groups(products.total(np.add, pieces.digest), abs(amounts))
        amounts, bounds = _summed(group, amounts), np.bincount(group, abs(amounts))
        left = np.flatnonzero(~_is_rounding(abs(amounts), bounds, 1))
        products, amounts, bounds = products.chosen(first[left]), amounts[left], bounds[left]
        if not len(left):
            return products

        # Distinct products can still cancel, if a site's pieces are linearly dependent.
        sites = entries.site.repeat(pieces.per_local)
        moves = products.total(np.add, _digest(sites, pieces.label) * (pieces.label != 0))
        first, group = _groups(moves, abs(amounts))
        if len(first) == len(group):
            return products
        probed = (entries.probes(_PROBES) * entries.value)[:, pieces.order]
        traces = by_runs(np.add, probed, pieces.counts) / pieces.scale
        values = products.total(np.multiply, traces)
        sums = sum(abs(_summed(group, amounts * row)) for row in values)
        bounds = np.bincount(group, bounds * abs(values).sum(axis=0))
        is_alone = np.bincount(group) == 1
        return products.chosen(first[is_alone | ~_is_rounding(sums, bounds, 4)])


def _is_rounding(sums: np.ndarray | int, bounds: np.ndarray, margin: float) -> np.ndarray:
    """What has left the range of float64 is not taken to cancel."""
    return np.asarray((sums <= margin * ROUNDING * bounds) & (bounds > 0) & (bounds < np.inf))


def _groups(keys: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The largest member of each group of equal keys, and each member's group."""
    order = np.lexsort((-sizes, keys))
    is_first = np.ones(len(keys), bool)
    is_first[1:] = keys[order[1:]] != keys[order[:-1]]
    group = np.empty(len(keys), np.int64)
    group[order] = np.cumsum(is_first) - 1
    return order[is_first], group


def _summed(group: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.asarray(np.bincount(group, values.real) + 1j * np.bincount(group, values.imag))


def _digest(*columns: np.ndarray) -> np.ndarray:
    """64 bits for each row of these columns of 8 bytes. A sum of digests stands for a set."""
    state: np.ndarray = np.zeros(len(columns[0]), np.uint64)
    for column in columns:  # the mixing step of SplitMix64
        state = state + np.ascontiguousarray(column).view(np.uint64) + 0x9E3779B97F4A7C15
        state = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9
        state = (state ^ (state >> 27)) * 0x94D049BB133111EB
        state = state ^ (state >> 31)
    return state
