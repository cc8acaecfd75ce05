"""Pairs the matrices of two tensors, which gives the rows of a grouped product."""

from typing import Any

import numpy as np

from tngraph.sectors.kernels.operands import find
from tngraph.sectors.records import MATRIX, PRODUCT

Array = Any


def example(_function: str, _dtype: np.dtype[Any]) -> tuple[Any, ...]:
    return (np.empty(1, MATRIX),) * 3


def pair(left: Array, right: Array, result: Array) -> Array:
    """A row for each of the result's matrices that is not zero."""
    products, count = np.empty(len(result), PRODUCT), 0
    for out in result:
        first = find(left, out.code)
        second = find(right, left[first].across) if first >= 0 else -1
        if second < 0:
            continue
        a, b, product = left[first], right[second], products[count]
        product.rows, product.columns, product.depth = out.rows, out.columns, a.columns
        product.a, product.a_row, product.a_depth = a.offset, a.columns, 1
        product.b, product.b_depth, product.b_column = b.offset, b.columns, 1
        product.out = out.offset
        count += 1
    return products[:count]
