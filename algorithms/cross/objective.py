"""A black box as the searches for its least value see it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from tngraph.algorithms.cross.black_box import BlackBox, BudgetSpent


class Objective:
    """The values of `sign * f`, and the least so far.

    Each variable is an integer, its position, whose digits are `digits` sites in a row.
    """

    def __init__(self, box: BlackBox, sign: int, digits: int) -> None:
        self.box, self.sign = box, sign
        if digits < 1 or len(box.dims) % digits:
            raise ValueError(f"{len(box.dims)} sites are not variables of {digits} digits each")
        self._radices = np.reshape(box.dims, (-1, digits))
        self.sizes = self._radices.prod(1)
        """The number of positions of each variable."""
        self._strides = self.sizes[:, None] // self._radices.cumprod(1)
        # A point's key is the sum of its variables' keys, which is far quicker for long integers.
        self._digit_keys = self._radices.cumprod(1) // self._radices
        self._variable_keys = box.keys(np.eye(len(box.dims), dtype=int)[::digits])
        self.least = math.inf
        self.point = np.zeros(len(box.dims), int)
        """Where the least value is, by sites."""

    @property
    def position(self) -> np.ndarray:
        """The same by variables."""
        return self.positions(self.point[None]).ravel()

    def positions(self, points: np.ndarray) -> np.ndarray:
        """From (n, sites) to (n, variables)."""
        return np.asarray((points.reshape(-1, *self._strides.shape) * self._strides).sum(2))

    def __call__(self, positions: np.ndarray) -> np.ndarray:
        """At (n, variables) positions."""
        digits = positions[:, :, None] // self._strides % self._radices
        keys = np.einsum("nvd,vd->nv", digits, self._digit_keys) @ self._variable_keys
        _, first, places = np.unique(keys, return_index=True, return_inverse=True)
        points = digits.reshape(len(positions), -1)
        distinct = self.box.at(keys[first], lambda missing: points[first[missing]])
        values = self.signed(distinct)[places]
        self.see(values.min(), points[values.argmin()])
        return np.asarray(values)

    def signed(self, values: np.ndarray) -> np.ndarray:
        if values.dtype.kind == "c":
            raise TypeError("the function is complex, so it has no least value")
        if self.box.values.ndim > 1:
            raise TypeError("the function gives vectors, so it has no least value")
        return np.asarray(self.sign * values)

    def see(self, value: float, point: np.ndarray) -> None:
        if value < self.least:
            self.least, self.point = float(value), point

    @property
    def room(self) -> float:
        """How many more points may be evaluated."""
        return self.box.budget - len(self.box)

    @contextmanager
    def allowance(self, evaluations: float) -> Iterator[None]:
        """Ends the block when it would evaluate more points than these."""
        budget = self.box.budget
        self.box.budget = min(budget, len(self.box) + evaluations)
        try:
            with suppress(BudgetSpent):
                yield
        finally:
            self.box.budget = budget
