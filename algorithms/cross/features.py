"""Where a function that is held on a quantics grid changes or peaks, however narrow the place."""

from collections.abc import Iterator
from functools import reduce
from itertools import product

import numpy as np

import tngraph as tg
from tngraph.algorithms.cross.candidates import scattered
from tngraph.algorithms.cross.grid import Grid
from tngraph.algorithms.cross.prediction import predict

_BITS_APART = 5  # from each scale that is searched to the next
_ROUNDING = 1e-10  # of the largest Schmidt value
_SCATTERED, _CLIMBERS = 20_000, 128
_FIRST_STEPS, _MOVES_PER_BIT = 64, 10  # to cross the grid; the most that a climb makes
_MEAN = np.full((2, 2), 0.5)
_Matrices = dict[tuple[int, int], np.ndarray]
"""By variable and bit, the lowest bit being 0."""


def features(
    grid: Grid, tree: tg.Tree, low: np.ndarray, high: np.ndarray, widest: int, count: int
) -> np.ndarray:
    """Cells from `low` to `high`, drawn where the tree differs from its mean over a box.

    Up to `count` are drawn for boxes of `widest` cells a side, and for ever smaller ones. In a
    small enough box a spike outweighs any slope.
    """
    random, found = np.random.default_rng(0), [low[None]]
    for masks in _covers(grid, low, high):
        part = tree.apply(_on_sites(grid, masks)) if masks else tree
        for bits in range(min(max(widest.bit_length(), 1), grid.bits), 0, -_BITS_APART):
            means = dict.fromkeys(product(range(len(low)), range(bits)), _MEAN)
            detail = (part - part.apply(_on_sites(grid, means))).canonical(
                int(grid.sites[0, -bits])
            )
            if detail.log_norm() > -np.inf:
                for source in (detail, _whitened(detail)):
                    found.append(grid.lattice.cells(source.sample(count // 2, seed=random)))
    cells = np.concatenate(found)
    return np.asarray(cells[((low <= cells) & (cells <= high)).all(1)])


def greatest_cell(grid: Grid, tree: tg.Tree, guess: np.ndarray) -> np.ndarray:
    """The best end of climbs from a guess, and from the highest of many other cells."""
    lattice, last = grid.lattice, grid.lattice.sizes - 1

    def heights(cells: np.ndarray) -> np.ndarray:
        return predict(tree, lattice.points(cells.reshape(-1, len(last)))).reshape(cells.shape[:-1])

    spread = scattered(lattice, _SCATTERED, np.random.default_rng(0))
    cells = np.vstack([spread, features(grid, tree, 0 * last, last, 2**grid.bits, _CLIMBERS)])
    cells = np.vstack([guess, cells[np.argsort(-heights(cells))[:_CLIMBERS]]])
    axes = np.eye(len(last), dtype=int)
    moves = np.vstack([0 * last, axes, -axes])[:, None]
    steps = np.full((len(cells), 1), 2**grid.bits // _FIRST_STEPS + 1)
    for _ in range(_MOVES_PER_BIT * grid.bits):
        near = lattice.clipped(cells + steps * moves)
        best = heights(near).argmax(0)
        cells = near[best, np.arange(len(cells))]
        steps[best == 0] //= 2  # it has stayed where it was
        if not steps.any():
            break
    return np.asarray(cells[heights(cells).argmax()])


def _whitened(tree: tg.Tree) -> tg.Tree:
    """With equal Schmidt values at the centre, so that a tall feature does not hide a low one."""
    centre = tree[tree.centre]
    widest = max(centre.indices, key=tree.size)
    centre = centre.transpose([widest, *(leg for leg in centre.indices if leg != widest)])
    left, values, right = np.linalg.svd(centre.matrix([widest]), full_matrices=False)
    kept = values > _ROUNDING * values[0]
    tree = tree.copy()
    flat = (left[:, kept] @ right[kept]).reshape(centre.shape)
    tree.replace({tree.centre: tg.Tensor(flat, centre.indices)})
    return tree


def _covers(grid: Grid, low: np.ndarray, high: np.ndarray) -> Iterator[_Matrices]:
    """The masks of binary boxes that cover the window, at most two along each variable."""
    free = [int(span).bit_length() for span in high - low]
    firsts = [{a >> n << n, b >> n << n} for a, b, n in zip(low, high, free, strict=True)]
    for corner in product(*firsts):
        yield {
            (variable, bit): np.diag(np.eye(2)[place >> bit & 1])
            for variable, place in enumerate(corner)
            for bit in range(free[variable], grid.bits)
        }


def _on_sites(grid: Grid, matrices: _Matrices) -> dict[int, np.ndarray]:
    factors: dict[int, list[np.ndarray]] = {}
    for variable, bit in product(range(len(grid.bounds))[::-1], range(grid.bits)):
        site = int(grid.sites[variable, -1 - bit])
        factors.setdefault(site, []).append(matrices.get((variable, bit), np.eye(2)))
    return {site: reduce(np.kron, own) for site, own in factors.items()}
