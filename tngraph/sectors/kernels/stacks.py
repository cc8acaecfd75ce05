"""Puts the matrices of two tensors side by side, or pads those of one."""

from typing import Any

import numpy as np

from tngraph.sectors.kernels.operands import find
from tngraph.sectors.records import MATRIX

Array = Any


def example(_function: str, dtype: np.dtype[Any]) -> tuple[Any, ...]:
    return (np.empty(1, MATRIX), np.empty(1, dtype)) * 2 + (True,)


def paste(source: Array, old: Array, target: Array, new: Array, at_end: bool) -> None:
    """Each matrix to the top left of the larger one of its charge, or to the top right."""
    for small in source:
        number = find(target, small.code)
        large = target[number]
        first = large.offset + (large.columns - small.columns if at_end else 0)
        for row in range(small.rows if number >= 0 else 0):
            read, written = (
                old[small.offset + row * small.columns :],
                new[first + row * large.columns :],
            )
            for column in range(small.columns):
                written[column] = read[column]
