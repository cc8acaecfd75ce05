"""Values along a function's jumps and kinks, and on its narrow peaks.

A tree goes wrong where a curve clips the corner of a binary box, in so few cells that no random
point meets them. So a coarse mesh is halved again and again, wherever the function stays rough.
"""

import numpy as np

from tngraph.algorithms.cross.evidence import Evidence
from tngraph.algorithms.cross.lattice import Lattice, distinct

_OFFSETS = np.arange(-2, 3)  # of a fourth difference, which measures roughness
# Halving the step leaves a 16th of a smooth function's roughness, half a kink's, and all a jump's.
_LEAST_SHARE = 0.1
_ABRUPT = 0.25  # the fourth difference over the second, which on a smooth function tends to zero
_OUTLIER = 10  # times the median roughness of the first mesh
_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_TINY = 1e-300
_GRADES = 4  # of roughness, to a factor of two, by which patterns differ


def refine(
    evidence: Evidence,
    hints: np.ndarray,
    seeds: np.ndarray,
    atol: float,
    mesh: int,
    allowance: int,
) -> None:
    """Evaluate at most `allowance` cells, from a first mesh of about `mesh` cells.

    The `hints` join that mesh, since it may pass over a narrow feature. The `seeds` join every one.
    """
    lattice = evidence.lattice
    steps = _first_steps(lattice, min(mesh, allowance / 16))
    counts = -(-lattice.sizes // steps)
    cells = np.indices(counts.tolist()).reshape(len(steps), -1).T * steps
    cells = np.concatenate([cells, hints])
    # A cell that is not abrupt is refined if its roughness exceeds its bar.
    bars, surroundings = np.full(len(cells), np.inf), lattice.surroundings()
    levels = int(steps.max()).bit_length()
    for levels_left in range(levels, 0, -1):
        cells = lattice.clipped(np.concatenate([cells, seeds]))
        cells, bars = _merged(cells, np.append(bars, np.full(len(seeds), np.inf)))
        needed, places = _stencils(lattice, cells, steps, allowance // levels_left)
        allowance -= len(needed)
        if not len(needed):
            return
        values = np.moveaxis(evidence.at_cells(needed)[places], 2, -1)
        second = np.diff(values / 16, 2)  # scaled first, so that they cannot overflow
        differences = abs(np.diff(second, 2)).reshape(*places.shape[:2], -1).max(2)
        roughness = differences.max(1)
        curvature = abs(second).reshape(len(places), -1).max(1)

        if levels_left == levels:
            bars[:] = _OUTLIER * np.median(roughness)

        # The first test finds a small jump on a curved slope; the second, one beside a large jump.
        is_lasting = roughness > bars[: len(places)]
        is_abrupt = roughness > _ABRUPT * curvature
        rough = np.flatnonzero((is_lasting | is_abrupt) & (roughness > max(atol / 16, _TINY)))
        rough = rough[np.argsort(_scrambled(cells[rough]))]
        rough = rough[_rarest_first(differences[rough])]
        steps = np.maximum(steps // 2, 1)
        parents = cells[rough, None]  # they stay, since a hint is not on the mesh
        children = np.concatenate([parents, (parents // steps + surroundings) * steps], axis=1)
        cells = children.reshape(-1, len(steps))
        bars = _LEAST_SHARE * roughness[rough].repeat(children.shape[1])


def _scrambled(cells: np.ndarray) -> np.ndarray:
    """Numbers in no order, but the same each time, so that a second run meets values it has."""
    mixed = np.zeros(len(cells), np.uint64)
    for places in cells.T.astype(np.uint64):
        mixed = (mixed ^ mixed >> np.uint64(29) ^ places) * _ODD_MULTIPLIER
    return mixed


def _rarest_first(differences: np.ndarray) -> np.ndarray:
    """An order of (cells, axes) roughness that takes one cell of each pattern in turn.

    A long edge may be too much to follow in full, but it must not crowd out its corners.
    """
    roughness = differences.max(1, keepdims=True, initial=0)
    grades = np.log2(np.maximum(differences, roughness / 16)) * _GRADES
    patterns = distinct((grades - grades.min(initial=0)).astype(np.int64))[1]
    by_pattern = np.argsort(patterns, kind="stable")
    turns = np.empty_like(patterns)
    turns[by_pattern] = np.arange(len(patterns)) - np.searchsorted(
        patterns[by_pattern], patterns[by_pattern]
    )
    return np.lexsort((-roughness[:, 0], turns))


def _first_steps(lattice: Lattice, most_cells: float) -> np.ndarray:
    steps = np.ones_like(lattice.sizes)
    while (lattice.sizes / steps).clip(1).prod() > max(most_cells, 1):
        steps[(lattice.sizes / steps).argmax()] *= 2
    return steps


def _merged(cells: np.ndarray, bars: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell once, where it came first."""
    first = np.sort(np.unique(distinct(cells)[1], return_index=True)[1])
    return cells[first], bars[first]


def _stencils(
    lattice: Lattice, cells: np.ndarray, steps: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct cells, and a (cells, axes, 5) table of them, for as many of the first as fit."""
    axes = len(steps)
    cells, along = cells[:most, None, None], np.eye(axes, dtype=bool)[:, None]
    # At an edge the stencil moves inwards.
    centres = np.maximum(np.minimum(cells, lattice.sizes - 1 - 2 * steps), 2 * steps)
    stencils = lattice.clipped(np.where(along, centres + _OFFSETS[:, None] * steps, cells))
    while True:
        needed, places = distinct(stencils.reshape(-1, axes))
        if len(needed) <= most:
            return needed, places.reshape(stencils.shape[:3])
        stencils = stencils[: int(0.8 * len(stencils) * most / len(needed))]
