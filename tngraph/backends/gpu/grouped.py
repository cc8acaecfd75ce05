"""The half of the grouped product that needs no GPU: its source, and its table of tiles."""

from importlib.resources import files

import numpy as np

from tngraph.backends.base import DType
from tngraph.backends.gpu.kernels import TYPES

TILE = 32  # as in grouped.cu


def source(dtype: DType) -> str:
    text = files(__package__).joinpath("grouped.cu").read_text()
    return f"#define ELEMENT {TYPES[dtype.name]}\n{text}"


def tiles_of(products: np.ndarray) -> np.ndarray:
    """A row for each block of threads: its product's number, its first row and its first column."""
    down, across = (-(-products[side] // TILE) for side in ("rows", "columns"))
    counts = down * across
    owners = np.repeat(np.arange(len(products)), counts)
    numbers = np.arange(len(owners)) - (counts.cumsum() - counts)[owners]
    rows, columns = np.divmod(numbers, across[owners])
    return np.column_stack([owners, TILE * rows, TILE * columns]).astype(np.int64)
