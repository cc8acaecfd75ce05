"""An operator is Hermitian just if tr(H rho) is real for all Hermitian products rho."""

import numpy as np

from tngraph.operators.entries import entries_of
from tngraph.operators.flat import by_runs
from tngraph.operators.table import Table

_PROBES, _ASYMMETRY = 12, 1e-10


def require_hermitian(table: Table) -> None:
    values = _traces(table)
    if not (abs(values.imag.sum(axis=0)) > _ASYMMETRY * abs(values).sum(axis=0)).any():
        return
    groups: dict[frozenset[int], np.ndarray] = {}
    for row, product in zip(values.imag, table.terms, strict=True):
        support = frozenset(site for site, _ in product)
        groups[support] = groups.get(support, 0) + row
    worst, sites = max(groups, key=lambda support: abs(groups[support]).max()), list(table.numbers)
    where = f"terms on the sites {[sites[site] for site in sorted(worst)]}" if worst else "constant"
    raise ValueError(f"the operator is not Hermitian: look at its {where}")


def _traces(table: Table) -> np.ndarray:
    """A row for each term, and a column for each rho."""
    entries, weights = entries_of(table), table.flat.weights
    traces = by_runs(np.add, entries.probes(_PROBES) * entries.value, entries.counts).T.copy()
    # A real constant is Hermitian, and its size must not hide the rest.
    is_real = abs(weights) * _ASYMMETRY > abs(weights.imag)
    weights = np.where((entries.lengths == 0) & is_real, 0, weights)
    if table.parities:  # an adjoint reverses the odd factors, and i makes up for that sign
        weights = np.where(entries.odd_counts() % 4 >= 2, 1j * weights, weights)
    # Longest first, so that the terms that have an n-th factor are one slice.
    order = np.argsort(-entries.lengths, kind="stable")
    starts = (np.cumsum(entries.lengths) - entries.lengths)[order]
    values = weights[order, None].repeat(_PROBES, axis=1)
    longer = len(order) - np.cumsum(np.bincount(entries.lengths))
    for at, count in enumerate(longer[:-1].tolist()):
        values[:count] *= traces.take(entries.local[starts[:count] + at], axis=0)
    return values.take(np.argsort(order), axis=0)
