"""Cells worth a look, which are known without calling the function."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from tngraph.algorithms.cross.lattice import Lattice

_DIAGONAL = 33  # cells on it, at most
_MOST_SHIFTS, _MOST_LEVELS = 16, 24


def scattered(lattice: Lattice, count: int, random: np.random.Generator) -> np.ndarray:
    """Random cells. On few axes they are evenly spread, which leaves smaller gaps."""
    axes = len(lattice.sizes)
    if not lattice.has_few_axes:
        return random.integers(lattice.sizes, size=(count, axes))
    golden = 2.0  # the root of x**(axes + 1) = x + 1, whose powers are far from all fractions
    for _ in range(50):
        golden = (1 + golden) ** (1 / (axes + 1))
    shares = random.random(axes) + np.outer(np.arange(count), golden ** -np.arange(1.0, axes + 1))
    cells = (shares % 1 * lattice.sizes).astype(np.int64)
    # The lowest digits are drawn apart, since rounding has lost them.
    jitter = np.ceil(lattice.sizes / (8 * max(count, 1) ** (1 / axes))).astype(np.int64)
    return np.asarray((cells + random.integers(jitter, size=(count, axes))) % lattice.sizes)


def corners(lattice: Lattice) -> np.ndarray:
    """All of them on few axes, since a curve that cuts a box mostly parts its corners."""
    axes = len(lattice.sizes)
    if axes > 3:
        return np.outer([0, 1], lattice.sizes - 1)
    return np.asarray(np.indices([2] * axes).reshape(axes, -1).T * (lattice.sizes - 1))


def diagonal(lattice: Lattice) -> np.ndarray:
    """Where all variables agree, as they do in an ordered phase. It holds the centre."""
    shares = np.linspace(0, 1, min(lattice.sizes.max(), _DIAGONAL))
    return np.asarray(np.rint(np.outer(shares, lattice.sizes - 1)), np.int64)


def adjacent(
    lattice: Lattice, cells: np.ndarray, most: int, random: np.random.Generator
) -> np.ndarray:
    """One step either way along each axis, or a random choice of those."""
    shape = len(cells), len(lattice.sizes), 2
    chosen = random.choice(math.prod(shape), min(math.prod(shape), most), replace=False)
    origins, axes, ways = np.unravel_index(chosen, shape)
    near = cells[origins]
    near[np.arange(len(near)), axes] += 2 * ways - 1
    return lattice.clipped(near)


def nearby(
    lattice: Lattice, cells: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    """At every distance. Half lie just across a binary boundary, where many digits change."""
    origins = cells[random.integers(len(cells), size=count)]
    axes = len(lattice.sizes)
    scales = (lattice.sizes ** random.random((count, 1))).astype(np.int64)
    anywhere = origins + random.integers(-scales, scales + 1)
    widths = 2 ** np.log2(scales).astype(np.int64)
    boundaries = (origins + widths // 2) // widths * widths
    across = boundaries - (origins >= boundaries)
    moved = np.where(random.random((count, 1)) < 0.5, anywhere, across)
    # About two axes move, and at least one. For every third cell it is just one.
    is_moved = random.random((count, axes)) < 2 / axes
    is_moved[np.arange(count), random.integers(axes, size=count)] = True
    is_moved[::3] &= np.arange(axes) == is_moved[::3].argmax(1)[:, None]
    return lattice.clipped(np.where(is_moved, moved, origins))


def images(lattice: Lattice, cells: np.ndarray) -> np.ndarray:
    """Under the usual symmetries: mirrors, the axes in reverse, and a shift of all values."""
    sizes, axes = lattice.sizes, len(lattice.sizes)
    if lattice.has_few_axes:
        mirrors = np.indices([2] * axes).reshape(axes, -1).T == 1
    else:  # from some axis on; among binary digits that crosses a boundary
        firsts = np.linspace(0, axes - 1, min(axes, 4 * _MOST_SHIFTS)).round()
        mirrors = np.arange(axes) >= firsts[:, None]
    found = [np.where(mirror, sizes - 1 - cells, cells) for mirror in mirrors]
    found.append(cells[:, ::-1] % sizes)
    if sizes.max() <= _MOST_SHIFTS:
        found += [(cells + shift) % sizes for shift in range(1, sizes.max())]
    return np.concatenate(found)


def levels(size: int) -> np.ndarray:
    """The places on an axis, or so many evenly spread."""
    return np.linspace(0, size - 1, min(size, _MOST_LEVELS)).round().astype(np.int64)


def planes_size(lattice: Lattice) -> int:
    """About as many cells as `planes` gives."""
    return int((np.minimum(lattice.sizes, _MOST_LEVELS) ** 2).sum())


def planes(lattice: Lattice, cell: np.ndarray) -> Iterator[np.ndarray]:
    """Through a cell, along each axis and the next. A rook's search can miss an entry of those."""
    for axis, sizes in enumerate(pairwise(lattice.sizes.tolist())):
        pairs = np.stack(np.meshgrid(*map(levels, sizes)), axis=-1).reshape(-1, 2)
        cells = np.tile(cell, (len(pairs), 1))
        cells[:, axis : axis + 2] = pairs
        yield cells


def remote(lattice: Lattice, cells: np.ndarray, known: np.ndarray, count: int) -> np.ndarray:
    """Of these cells, those that are farthest from the known ones and from each other."""
    places, others = cells / lattice.sizes, known / lattice.sizes
    lengths = (places**2).sum(1)
    gaps = lengths + ((others**2).sum(1) - 2 * places @ others.T).min(1)
    chosen = []
    for _ in range(min(count, len(cells))):
        chosen.append(farthest := int(gaps.argmax()))
        gaps = np.minimum(gaps, lengths + lengths[farthest] - 2 * places @ places[farthest])
    return cells[chosen]
