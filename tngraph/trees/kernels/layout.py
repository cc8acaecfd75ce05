"""What the compiled walks read and write. This file alone does not import Numba."""

from typing import Any, NamedTuple

import numpy as np

WIDTH = 8
"""The last axis of every array in memory is padded to a multiple of this."""
LANES = 32
"""The rows that `lockstep` takes at a time."""
TEMPORARIES = 4
"""The arrays of the largest size that `densities` overwrites."""
LEAST_SHARE = 1e-4
"""Of a uniform distribution: what a signed tree's conditionals are raised to."""
SCORE, CONDITION, DRAW, SEARCH = range(4)
"""The jobs."""


def record(integers: str, reals: str = "") -> np.dtype[Any]:
    """The dtype with fields of these names."""
    fields = [(name, "i8") for name in integers.split()] + [(name, "f8") for name in reals.split()]
    return np.dtype((np.record, fields))


NODE = record("dim digits digits_end first second parent sibling up up_swapped down down_swapped")
"""A site has a run of the digits, and a fork a `first` and a `second` child. Else those are -1.

`up` is where the fork's array lies, with the axes (first, second, own). `down` is where the
parent's does, as (parent's, sibling's, own). The swapped ones exchange the first two axes.
"""
DIGIT = record("column dim place masks")
"""A site's column, of several if it is merged: its place value, and where its masks lie."""


class Layout(NamedTuple):
    """A binary tree whose arrays lie at the start of a block of memory."""

    nodes: Any
    digits: Any
    masks: Any
    """For each column: ones, and then the weights of each of its sets."""
    power: int
    isometric: bool
    end: int
    """Of the arrays, where the free memory starts."""
    largest: int
    """The most entries in one array."""


NO_LAYOUT = Layout(np.empty(0, NODE), np.empty(0, DIGIT), np.empty(0), 2, True, 0, 0)
"""An example of the types."""


class Task(NamedTuple):
    """A job on a block of rows, and the arrays for its results. It leaves unused ones empty."""

    job: int
    rows: Any
    summed: Any = np.empty(0, bool)
    """For each column, whether its unknown values stay so."""
    uniforms: Any = np.empty(0)
    """One random number for each draw."""
    logs: Any = np.empty(0)
    """Each row's log-probability."""
    conditionals: Any = np.empty(0)
    cursors: Any = np.empty(0, np.int64)
    """For each column, where its next conditional goes."""
    stride: int = 0
    """Between a conditional's values, in `lockstep`."""
    completions: Any = np.empty((0, 0, 0), np.int32)
    """Of (rows, count, columns), and at first copies of the rows."""
    scores: Any = np.empty((0, 0))
    """Their log-probabilities given the row."""
    bounds: Any = np.empty(0)
    """For each row: the least score to pursue, and afterwards the highest that the beam lost."""
