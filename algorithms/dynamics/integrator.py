"""What the two methods of evolution have in common."""

import cmath
from typing import NamedTuple, Protocol

import numpy as np

import tngraph as tg
from tngraph.algorithms.dynamics.compositions import Composition, Stage


class Accuracy(NamedTuple):
    """Of each operation on a few nodes."""

    cut: tg.Truncation
    exponential: float
    """The relative error that one may make, if it is not exact."""


class Advance(NamedTuple):
    """Where some stages have taken a state."""

    state: tg.Tree
    """Of norm 1."""
    log_norm: float
    errors: np.ndarray
    """Of each cut."""

    def times_exp(self, scalar: complex) -> "Advance":
        state = self.state * cmath.exp(1j * scalar.imag) if scalar.imag else self.state
        return Advance(state, self.log_norm + scalar.real, self.errors)


class Integrator(Protocol):
    name: str
    compositions: tuple[Composition, ...]

    def strength(self, H: tg.OpSum) -> float:
        """The size of the operator's terms around a node, whose inverse is a natural step."""

    def advance(self, state: tg.Tree, stages: list[Stage], accuracy: Accuracy) -> Advance:
        """It leaves the given state as it is."""

    def prepared(self, state: tg.Tree) -> tg.Tree:
        """The start, in the form that the first step needs."""
