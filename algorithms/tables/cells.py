"""Where a column of numbers is cut into cells. Only the order and spacing of its values count, so
shifting or scaling a column shifts or scales its cells."""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

MOST_ATOMS = 32
"""A column of so few values, which repeat, has a cell for each."""
_MOST_INTERVALS, _MOST_GAPS = 128, 16
_NEIGHBOURS = 8  # the values that tell what is usual at a place
_GAP = 20  # times the usual spacing
_LEAST_SPIKE = 0.002  # of the rows


class Cells(NamedTuple):
    """Ranges of numbers, in order. One whose ends are equal is an atom: it has a probability,
    where the others have a density."""

    low: np.ndarray
    high: np.ndarray
    first: np.ndarray
    """Of the distinct values, the place of the first in each cell."""


def cut(values: np.ndarray, counts: np.ndarray) -> Cells:
    """From a column's distinct values, sorted, and how many rows have each."""
    if len(values) <= np.clip(counts.sum() // 2, 8, MOST_ATOMS):
        return Cells(values, values, np.arange(len(values)))
    spikes = _spikes(counts)
    low, high = _extents(values)
    starts = _quantile_starts(np.where(spikes, 0, counts))
    starts[1:] |= spikes[1:] | spikes[:-1] | (low[1:] > high[:-1])
    first = np.flatnonzero(starts)
    last = np.append(first[1:], len(values)) - 1
    return Cells(np.where(spikes, values, low)[first], np.where(spikes, values, high)[last], first)


def positions(counts: np.ndarray) -> np.ndarray:
    """From 0 to 1: the quantiles of values with these counts, stretched at both ends, so that
    equal steps can follow a long tail."""
    quantiles = (counts.cumsum() - counts / 2) / counts.sum()
    return np.asarray(np.arccos((1 - 2 * quantiles).clip(-1, 1)) / math.pi)


def _spikes(counts: np.ndarray) -> np.ndarray:
    """The values that far more rows have than their neighbours, such as zero or a cap."""
    heaviest = np.argsort(-counts, kind="stable")[:MOST_ATOMS]
    around = sliding_window_view(np.pad(counts, _NEIGHBOURS // 2, "reflect"), _NEIGHBOURS + 1)
    usual = np.median(around[heaviest], axis=1)
    spikes = np.zeros(len(counts), bool)
    spikes[heaviest] = counts[heaviest] > np.maximum(3 + 4 * usual, _LEAST_SPIKE * counts.sum())
    return spikes


def _extents(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value reaches half way to the next, but not far into a gap."""
    spacings = np.diff(values)
    middles = values[:-1] + spacings / 2
    low = np.append(values[0] - spacings.min() / 2, middles)
    high = np.append(middles, values[-1] + spacings.min() / 2)
    # The mean spacing of each run of values.
    runs = (values[_NEIGHBOURS:] - values[:-_NEIGHBOURS]) / _NEIGHBOURS
    followed = _widest(spacings[_NEIGHBOURS:], runs[:-1])
    high[followed + _NEIGHBOURS] = values[followed + _NEIGHBOURS] + runs[followed] / 2
    preceded = _widest(spacings[:-_NEIGHBOURS], runs[1:]) + 1
    low[preceded] = values[preceded] - runs[preceded] / 2
    return low, high


def _widest(spacings: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """The places of the gaps. Among many spacings, chance alone makes some wide."""
    gaps = np.flatnonzero(spacings > _GAP * max(len(spacings), 1) ** 0.125 * usual)
    return gaps[np.argsort(-spacings[gaps], kind="stable")[:_MOST_GAPS]]


def _quantile_starts(counts: np.ndarray) -> np.ndarray:
    """Which values begin a cell."""
    intervals = np.clip(round(math.sqrt(counts.sum())), 3, _MOST_INTERVALS)
    cells = (positions(counts) * intervals).astype(int).clip(None, intervals - 1)
    return np.asarray(np.diff(cells, prepend=-1) > 0)
