"""Searches for large values: of a tree's error, or of a function whose tails are faint."""

from collections.abc import Callable

import numpy as np

from tngraph.algorithms.cross.candidates import levels
from tngraph.algorithms.cross.lattice import Lattice

Height = Callable[[np.ndarray], np.ndarray]
"""From (n, axes) cells to (n,) numbers."""
_MOST_STEPS, _MOST_MOVES = 12, 256
_SHORT_AXIS = 32  # on which every place is tried


def climb(
    lattice: Lattice, height: Height, cells: np.ndarray, enough: float, random: np.random.Generator
) -> None:
    """From each cell, for as long as a step doubles the height, and it is less than `enough`.

    A step is the best move along one axis, or the best along every axis at once.
    """
    all_moves = _moves(lattice)
    if not len(all_moves) or not len(cells):
        return
    heights = height(cells)
    for _ in range(_MOST_STEPS):
        axes, shifts = random.permutation(all_moves)[:_MOST_MOVES].T
        climbers, moves = np.arange(len(cells)), np.arange(len(axes))
        near = cells[:, None].repeat(len(moves), 1)
        near[:, moves, axes] = (cells[:, axes] + shifts) % lattice.sizes[axes]
        found = height(near.reshape(-1, cells.shape[1])).reshape(near.shape[:2])
        best, tops = found.max(1), near[climbers, found.argmax(1)]
        if cells.shape[1] > 1:
            combined = cells.copy()
            for climber in climbers:  # the best move along an axis is written last
                order = np.argsort(found[climber])
                order = order[found[climber, order] > heights[climber]]
                combined[climber, axes[order]] = near[climber, order, axes[order]]
            together = height(combined)
            tops = np.where((together > best)[:, None], combined, tops)
            best = np.maximum(best, together)
        going = (best / 2 > heights) & (best < enough)
        cells, heights = tops[going], best[going]
        if not len(cells):
            return


def _moves(lattice: Lattice) -> np.ndarray:
    """Rows of an axis and a shift."""
    moves = []
    for axis, size in enumerate(lattice.sizes.tolist()):
        powers = [sign * 2**bit for bit in range((size - 1).bit_length()) for sign in (1, -1)]
        moves += [(axis, shift) for shift in (range(1, size) if size <= _SHORT_AXIS else powers)]
    return np.array(moves)


def wells(lattice: Lattice, height: Height, peak: np.ndarray) -> np.ndarray:
    """For each place on the last axis, a high cell that has it, by Viterbi's algorithm.

    It is exact for a product of factors on neighbouring axes. So it finds the other wells of a
    chain, to which no climb leads, since all axes must change together.
    """
    paths = peak[None]
    for axis, size in enumerate(lattice.sizes.tolist()):
        places = levels(size)
        tried = paths[None].repeat(len(places), 0)
        tried[:, :, axis] = places[:, None]
        heights = height(tried.reshape(-1, len(peak))).reshape(tried.shape[:2])
        paths = tried[np.arange(len(places)), heights.argmax(1)]
    return paths
