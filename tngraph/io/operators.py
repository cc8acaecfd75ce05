"""An `OpSum` as a few arrays, from which it is restored bit for bit."""

from typing import NamedTuple

import numpy as np

from tngraph.graph.tensor import Index
from tngraph.operators.opsum import OpSum, from_table
from tngraph.operators.table import Table


class Packed(NamedTuple):
    dims: dict[Index, int]
    matrices: list[np.ndarray]
    coefficients: np.ndarray
    factors: np.ndarray
    """A row for each: the positions of its term, its site and its matrix."""


def pack(operator: OpSum) -> Packed:
    rows = [(at, *pair) for at, product in enumerate(operator.terms) for pair in sorted(product)]
    coefficients = np.array(list(operator.terms.values()), complex)
    factors = np.array(rows, np.int64).reshape(-1, 3)
    return Packed(operator.dims, operator.matrices, coefficients, factors)


def unpack(
    dims: dict[Index, int],
    matrices: list[np.ndarray],
    coefficients: np.ndarray,
    factors: np.ndarray,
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
    table.terms = dict(zip(keys, weights.tolist(), strict=True))
    if len(table.terms) < len(keys):
        raise ValueError("an operator has a product twice")
    return from_table(table)


def _native(
    array: np.ndarray, dtypes: tuple[type, ...], shape: tuple[int, ...], what: str
) -> np.ndarray:
    dtype = array.dtype.newbyteorder("=")
    if dtype not in dtypes or array.shape != shape:
        raise ValueError(f"an operator's {what} cannot be {dtype} of shape {array.shape}")
    return array.astype(dtype, copy=False)
