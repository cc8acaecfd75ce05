"""Sums of products of look-ups: a tree with diagonal bonds, on features that are hat functions.

Each site has some rows of one table, its states. A sample's place on a site is a number: between
two states, it blends their rows. Each column of the table is a term, which joins the look-ups g of
all the sites as prod(1 + g) - 1, or as sum(g). The scores are linear in the terms.

All numbers are single, and all arrays are C-contiguous and on the host.
"""

import math
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from tngraph.support.compiled import Compiled, jit_disabled

LANES = 16
"""The number of terms must be a multiple of this."""
_LOOPS = "tngraph.backends.cpu.lookup_loops"
_COMPILED = {
    name: Compiled(f"table {title}", _LOOPS, name, name)
    for name, title in (("locate", "search"), ("evaluate", "scores"), ("descend", "descent"))
}


class Terms(NamedTuple):
    table: np.ndarray
    """Of (states + 1, terms). Its last row is zero. So is each site's last state, which stands for
    an unknown value."""
    readout: np.ndarray
    """Of (outputs, terms)."""
    bias: np.ndarray
    couplings: np.ndarray
    """Of (1, terms): 1 for a product, and 0 for a sum."""
    starts: np.ndarray
    """The first state of each site, and then the number of states."""

    def copy(self) -> "Terms":
        return Terms._make(map(aligned, self))


class Samples(NamedTuple):
    places: np.ndarray
    """Of (samples, sites), counted from each site's first state."""
    targets: np.ndarray
    """Of (samples, outputs)."""
    heads: np.ndarray
    """Where each run of outputs with a softmax starts, and the last ends. Empty for squares."""


class Prior(NamedTuple):
    """The covariance of a site's look-ups, by which its gradient is multiplied. It is that of a
    line, a random walk along the knots, and a value for each state, which all have mean zero."""

    knots: np.ndarray
    """For each site, how many of its first states lie in order on a line."""
    line: np.ndarray
    """For each state, as are the rest."""
    strides: np.ndarray
    """The variance of the walk's step up to this knot."""
    tails: np.ndarray
    """Of the samples on the knots, the share on this one or later."""
    own: np.ndarray
    """The variance of the state's own value."""
    shares: np.ndarray
    """Of all the samples."""


class Schedule(NamedTuple):
    line: np.ndarray
    """Of (sites, terms): the weight of that part of the prior, as are the next two."""
    walk: np.ndarray
    own: np.ndarray
    rates: np.ndarray
    """Of (sites + 1, terms): the length of a step. The last row is the readout's."""
    decays: np.ndarray
    """Of (sites, terms): what each step multiplies the look-ups by."""
    bias_rate: float


class Momenta(NamedTuple):
    """Running sums of gradients, and running means of their squared lengths."""

    table: np.ndarray
    readout: np.ndarray
    bias: np.ndarray
    squares: np.ndarray
    """Of (sites + 1, terms), like the rates."""
    steps: np.ndarray
    """One number: how many were taken."""

    @classmethod
    def zeros(cls, terms: Terms) -> "Momenta":
        squares = np.zeros((len(terms.starts), terms.table.shape[1]), np.float32)
        parts = terms.table, terms.readout, terms.bias, squares
        table, readout, bias, squares = (aligned(np.zeros_like(part)) for part in parts)
        return cls(table, readout, bias, squares, np.zeros(1, np.int64))


class Draws(NamedTuple):
    """The samples of some steps, in order."""

    rows: np.ndarray
    batch: int
    """How many rows a step takes."""
    masks: np.ndarray
    """What the look-ups are multiplied by: a sample takes a window, of one for each site."""
    windows: np.ndarray
    """Where those start."""


def aligned(array: np.ndarray) -> np.ndarray:
    """A copy that starts on a line of the cache, so that no vector of lanes lies across two."""
    buffer = np.empty(array.nbytes + 4 * LANES, np.uint8)
    start = -buffer.ctypes.data % (4 * LANES)
    copy = buffer[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def locate(values: np.ndarray, knots: np.ndarray, missing: int, places: np.ndarray) -> None:
    """Fill `places` with those of the values among two or more rising knots, and with `missing`
    for NaN. A value beyond the knots is at the nearest. Values and knots may be double."""
    padded = np.full(1 << math.ceil(math.log2(len(knots))), np.inf)
    padded[: len(knots) - 1] = knots[:-1]
    values = np.require(values, float, "C").view()
    values.flags.writeable = False  # as pandas' arrays are: one type needs one compilation
    _loop("locate")(values, padded, np.diff(knots), float(missing), places)


def evaluate(terms: Terms, places: np.ndarray) -> np.ndarray:
    """The scores, of (samples, outputs), at places of (samples, sites)."""
    scores = np.empty((len(places), len(terms.bias)), np.float32)
    _loop("evaluate")(terms, places, scores)
    return scores


def descend(
    terms: Terms,
    mean: Terms,
    momenta: Momenta,
    samples: Samples,
    draws: Draws,
    prior: Prior,
    schedule: Schedule,
    averaging: float,
    emphasis: np.ndarray | None = None,
) -> float:
    """A step for each batch of the draws, which changes the terms, their mean and the momenta.

    `averaging` is each step's share of that running mean. `emphasis` has a factor on each output's
    gradient, which must be the same within a softmax.
    Returns the sum of the batches' mean losses on the way.
    """
    shapes = schedule.line.shape, schedule.line.shape, (len(terms.table), LANES)
    scratch = tuple(aligned(np.empty(shape, np.float32)) for shape in shapes)
    emphasis = np.ones_like(terms.bias) if emphasis is None else emphasis.astype(np.float32)
    given = samples, draws, prior, schedule, np.float32(averaging), emphasis, scratch
    return float(_loop("descend")(terms, mean, momenta, *given))


def _loop(name: str) -> Callable[..., Any]:
    if jit_disabled():
        return getattr(import_module(_LOOPS), name)  # type: ignore[no-any-return]
    return _COMPILED[name].load()
