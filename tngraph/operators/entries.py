"""The entries of an operator's factors, as arrays over the states of all its sites."""

from typing import NamedTuple

import numpy as np

from tngraph.operators.flat import by_runs, runs
from tngraph.operators.table import Table


class Entries(NamedTuple):
    """A local is a matrix on a site, which some term has as a factor. States are numbered site
    after site."""

    local: np.ndarray
    """Of each factor in `flat`."""
    lengths: np.ndarray
    """Of each term."""
    site: np.ndarray
    """Of each local."""
    counts: np.ndarray
    """How many entries of each local are not zero. The next three list those, local by local."""
    row: np.ndarray
    column: np.ndarray
    value: np.ndarray
    sizes: np.ndarray
    """Of each site."""
    odd: np.ndarray
    """Of each state."""

    @property
    def starts(self) -> np.ndarray:
        """Each local's first entry."""
        return np.asarray(np.cumsum(self.counts) - self.counts)

    @property
    def first_states(self) -> np.ndarray:
        """Of each site."""
        return np.asarray(np.cumsum(self.sizes) - self.sizes)

    def odd_locals(self) -> np.ndarray:
        starts = self.starts
        return np.asarray(self.odd[self.row[starts]] != self.odd[self.column[starts]])

    def odd_counts(self) -> np.ndarray:
        """How many odd factors each term has."""
        return by_runs(np.add, self.odd_locals().astype(np.int64)[self.local], self.lengths)

    def probes(self, count: int) -> np.ndarray:
        """For each entry, its partner in tr(matrix rho), for random Hermitian rho of trace 1."""
        random, areas = np.random.default_rng(0), self.sizes**2
        noise = random.standard_normal((count, 2 * int(areas.sum()))).view(complex)
        site = np.arange(len(self.sizes)).repeat(self.sizes)  # of each state
        size, within = self.sizes[site], np.arange(len(site)) - self.first_states[site]
        row_starts = (np.cumsum(areas) - areas)[site] + within * size
        scales = (2.0 * size) ** -0.5
        diagonal = 2 * noise[:, row_starts + within].real * scales
        lacking = (1 - by_runs(np.add, diagonal, self.sizes)) / self.sizes
        row, column = self.row, self.column
        upper = noise[:, row_starts[row] + within[column]]
        lower = noise[:, row_starts[column] + within[row]]
        found = (lower + upper.conj()) * scales[row] + (row == column) * lacking[:, site[row]]
        return np.asarray(found)


def entries_of(table: Table) -> Entries:
    return table.derived(_entries)


def _entries(table: Table) -> Entries:
    flat, matrices = table.flat, max(len(table.matrices), 1)
    keys, local = _distinct(flat.site * matrices + flat.matrix, len(table.dims) * matrices)
    site, matrix = np.divmod(keys, matrices)

    widths = np.array([len(unit) for unit in table.matrices], np.int64)
    values = np.concatenate([np.zeros(0, complex), *[unit.ravel() for unit in table.matrices]])
    held, ends = np.flatnonzero(values), np.cumsum(widths**2)
    owner = np.searchsorted(ends, held, "right")
    rows, columns = np.divmod(held - (ends - widths**2)[owner], widths[owner])
    counts = np.bincount(owner, minlength=len(widths))

    at = runs((np.cumsum(counts) - counts)[matrix], counts[matrix])
    sizes = np.array(list(table.dims.values()), np.int64)
    first_states = np.cumsum(sizes) - sizes
    first = first_states[site].repeat(counts[matrix])
    odd = np.zeros(sizes.sum(), bool)
    fermionic = list(table.parities)
    odd[runs(first_states[fermionic], sizes[fermionic])] = [
        is_odd for states in table.parities.values() for is_odd in states
    ]
    return Entries(
        local=local,
        lengths=flat.lengths(),
        site=site,
        counts=counts[matrix],
        row=first + rows[at],
        column=first + columns[at],
        value=values[held[at]],
        sizes=sizes,
        odd=odd,
    )


def _distinct(keys: np.ndarray, bound: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys and each one's place among them, without a sort if they are dense."""
    if bound > 4 * len(keys):
        return np.unique(keys, return_inverse=True)
    is_used = np.bincount(keys, minlength=bound) > 0
    return np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[keys]
