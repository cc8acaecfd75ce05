"""Which points are neighbours. A point has a value at each site; its cell, a place on each axis."""

from collections.abc import Sequence

import numpy as np

_FEW_AXES = 4


class Lattice:
    """Each site is an axis."""

    def __init__(self, dims: Sequence[int]) -> None:
        self.sizes = np.array(dims, np.int64)
        """Of the axes."""
        self.dtype = np.min_scalar_type(-max(dims))
        """The smallest that holds a point."""

    @property
    def has_few_axes(self) -> bool:
        """So that it is a space whose curves and surfaces can be traced."""
        return len(self.sizes) <= _FEW_AXES

    def cells(self, points: np.ndarray) -> np.ndarray:
        """From (n, sites) to (n, axes)."""
        return points.astype(np.int64)

    def points(self, cells: np.ndarray) -> np.ndarray:
        return cells.astype(self.dtype)

    def clipped(self, cells: np.ndarray) -> np.ndarray:
        return np.asarray(np.minimum(np.maximum(cells, 0), self.sizes - 1))

    def surroundings(self) -> np.ndarray:
        """The offsets of a cell and of all that touch it, even at a corner."""
        count = len(self.sizes)
        return np.indices([3] * count).reshape(count, -1).T - 1


class Digits(Lattice):
    """Each variable is an axis, and its binary digits are sites, the highest first.

    The variables take turns at each scale, or if `fused` share one site.
    """

    def __init__(self, variables: int, bits: int, fused: bool) -> None:
        super().__init__([2**bits] * variables)
        self.dtype = np.min_scalar_type(-(2**variables if fused else 2))
        self._bits, self._fused = bits, fused
        self._place_values = np.kron(2.0 ** np.arange(bits)[::-1], np.eye(variables))

    def cells(self, points: np.ndarray) -> np.ndarray:
        if self._fused:
            digits = points[:, :, None] >> np.arange(len(self.sizes)) & 1
            points = digits.reshape(len(points), len(self.sizes) * self._bits)
        return np.asarray(self._place_values @ points.T, np.int64).T

    def points(self, cells: np.ndarray) -> np.ndarray:
        count, variables = cells.shape
        octets = np.ascontiguousarray(cells, ">u8").view(np.uint8)
        digits = np.unpackbits(octets).reshape(count, variables, 64)[..., -self._bits :]
        digits = digits.astype(self.dtype)
        if self._fused:
            shifts = np.arange(variables, dtype=self.dtype)[:, None]
            return np.asarray((digits << shifts).sum(1, self.dtype))
        return digits.transpose(0, 2, 1).reshape(count, variables * self._bits)


def distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of integers, and where each row is among them. It is far quicker than
    `numpy.unique` along an axis."""
    rows = np.ascontiguousarray(rows)
    lengths = rows.max(0, initial=0) + 1.0 if rows.shape[1] <= _FEW_AXES else np.inf
    if np.prod(lengths) < 2.0**63:
        keys = np.ravel_multi_index(tuple(rows.T), np.asarray(lengths, np.int64).tolist())
    else:
        keys = rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel()
    _, first, places = np.unique(keys, return_index=True, return_inverse=True)
    return rows[first], places
