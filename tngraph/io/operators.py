"""An `OpSum` as a few arrays, from which it is restored bit for bit."""

from typing import Any, NamedTuple

import numpy as np

from tngraph.graph.tensor import Index
from tngraph.operators.opsum import OpSum, from_table
from tngraph.operators.site import Site
from tngraph.operators.table import Table, parity_changes


class Packed(NamedTuple):
    dims: dict[Index, int]
    matrices: list[np.ndarray]
    coefficients: np.ndarray
    factors: np.ndarray
    """A row for each: the positions of its term, its site and its matrix."""


class Declared(NamedTuple):
    """What follows those, if the operator declares sites."""

    kinds: list[Site]
    kind_of: dict[Index, int]
    sector: dict[str, float] | None


def pack(operator: OpSum) -> tuple[object, ...]:
    flat = operator.flat
    factors = np.column_stack([flat.term, flat.site, flat.matrix])
    packed = Packed(operator.dims, operator.matrices, flat.weights, factors)
    if not operator.declared:
        return packed
    kinds: dict[Site, int] = {}
    kind_of = {site: kinds.setdefault(kind, len(kinds)) for site, kind in operator.declared.items()}
    return *packed, *Declared(list(kinds), kind_of, operator.sector)


def unpack(
    dims: dict[Index, int],
    matrices: list[np.ndarray],
    coefficients: np.ndarray,
    factors: np.ndarray,
    *declared: Any,
) -> OpSum:
    table = Table()
    for site, size in dims.items():
        if type(size) is not int or size < 1:
            raise ValueError(f"an operator's site {site!r} has the size {size!r}")
        table.site_number(site, size)
    for at, stored in enumerate(matrices):
        matrix = _native(stored, (float, complex), (len(stored),) * 2, "matrix")
        if not abs(abs(matrix).max() - 1) < 1e-6 or table.matrix_number(matrix) != at:
            raise ValueError("an operator's matrices must be distinct, with a largest entry of 1")
    weights = _native(coefficients, (complex,), (len(coefficients),), "coefficients")
    if not (np.isfinite(weights).all() and weights.all()):
        raise ValueError("an operator's coefficients must be finite, and not zero")
    rows = _native(factors, (np.int64,), (len(factors), 3), "factors")
    if ((rows < 0) | (rows >= [len(weights), len(dims), len(matrices)])).any():
        raise ValueError("an operator's factor names a term, site or matrix that it lacks")
    sizes = list(dims.values())
    products: list[dict[int, int]] = [{} for _ in weights]
    for term, number, at in rows.tolist():
        if number in products[term] or len(matrices[at]) != sizes[number]:
            raise ValueError("an operator's term needs one matrix on a site, of the site's size")
        products[term][number] = at
    keys = [frozenset(product.items()) for product in products]
    table = table.with_terms(zip(keys, weights.tolist(), strict=True))
    if len(table.terms) < len(keys):
        raise ValueError("an operator has a product twice")
    return _with_sites(table, Declared(*declared)) if declared else from_table(table)


def _with_sites(table: Table, declared: Declared) -> OpSum:
    kinds = dict(enumerate(declared.kinds))
    for site, at in declared.kind_of.items():
        if not isinstance(kinds[at], Site) or kinds[at].size != table.dims[site]:
            raise ValueError(f"an operator's site {site!r} needs a kind of its own size")
        table.declare({site: kinds[at]})
    factors = frozenset().union(*table.terms)
    for odd, matrix in {
        (table.parities[n], matrix) for n, matrix in factors if n in table.parities
    }:
        if len(set(parity_changes(odd)[table.matrices[matrix] != 0])) > 1:
            raise ValueError("an operator's matrix on a fermionic site must be odd or even")
    for name, value in () if declared.sector is None else declared.sector.items():
        if not (isinstance(name, str) and isinstance(value, int | float)):
            raise ValueError("an operator's sector must map names to numbers")
    return from_table(table, declared.sector)


def _native(
    array: np.ndarray, dtypes: tuple[type, ...], shape: tuple[int, ...], what: str
) -> np.ndarray:
    dtype = array.dtype.newbyteorder("=")
    if dtype not in dtypes or array.shape != shape:
        raise ValueError(f"an operator's {what} cannot be {dtype} of shape {array.shape}")
    return array.astype(dtype, copy=False)
