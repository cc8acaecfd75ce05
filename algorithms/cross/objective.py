"""A black box as the searches for its least value see it."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np

from tngraph.algorithms.cross.black_box import BlackBox, BudgetSpent


class Objective:
    """The values of `sign * f`, and the least so far.

    Each variable is an integer, its position, whose digits are `digits` sites in a row.
    """

    def __init__(self, box: BlackBox, sign: int, digits: int) -> None:
        self.box, self.sign = box, sign
        self._radices = np.reshape(box.dims, (-1, digits))
        self.sizes = self._radices.prod(1)
        """The number of positions of each variable."""
        self._strides = self.sizes[:, None] // self._radices.cumprod(1)
        self.least = math.inf
        self.point = np.zeros(len(box.dims), int)
        """Where the least value is, by sites."""

    @property
    def position(self) -> np.ndarray:
        """The same by variables."""
        return np.asarray((self.point.reshape(self._strides.shape) * self._strides).sum(1))

    def __call__(self, positions: np.ndarray) -> np.ndarray:
        """At (n, variables) positions."""
        digits = positions[:, :, None] // self._strides % self._radices
        return self.at(digits.reshape(len(positions), -1))

    def at(self, points: np.ndarray) -> np.ndarray:
        """At (n, sites) points."""
        values = self.signed(self.box(points))
        self.see(values.min(), points[values.argmin()])
        return values

    def signed(self, values: np.ndarray) -> np.ndarray:
        if values.dtype.kind == "c":
            raise TypeError("the function is complex, so it has no least value")
        return self.sign * values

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
