"""The search for points at which a tree misses its function, before it is believed."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

import tngraph as tg
from tngraph.algorithms.cross import candidates
from tngraph.algorithms.cross.black_box import BudgetSpent
from tngraph.algorithms.cross.climbing import climb, wells
from tngraph.algorithms.cross.evidence import (
    Evidence,
    Misses,
    Samples,
    errors_at,
    joined,
    magnitudes,
)
from tngraph.algorithms.cross.refinement import refine

SCOUTS = 1000  # random points before the first sweep, and at least as many in each search
_LEAST_SCATTERED = {1: 3000, 2: 16_000, 3: 16_000}  # by the number of axes
_MOST_SCATTERED, _MOST_SCATTERED_DIGITS = 200_000, 10**7
_BATCH_DIGITS = 10**6
_HITS = 100  # the nonzero values that are wanted of a sparse function
_MOST_GROWTH = 10  # of the random points, before their hits are counted again
_WHOLE_GRID = 8  # times the values held, up to which every point is checked
_SWEPT_PER_SCATTERED, _SWEPT_PER_NEARBY, _LEAST_NEARBY = 10, 20, 500
_LEAST_REFINED = {1: 50_000, 2: 200_000, 3: 500_000, 4: 500_000}  # a smooth function takes few
_LEAST_MESH, _SWEPT_PER_MESH = 256, 32
_PEAKS, _SEEDS, _WELLS = 8, 4, 3
_TEMPERATURES, _DRAWN = (1, 2, 4, 8), 1000
_TAIL_CLIMBERS, _ERROR_CLIMBERS, _MOST_TAILS = 16, 2, 2000
_WELL_ABOVE = 1e3  # times the tolerance, where a climb has shown what it could


class Search:
    """Its effort follows that of the sweeps, and fits the budget."""

    def __init__(self, evidence: Evidence, given: np.ndarray) -> None:
        self.evidence, self.box, self.lattice = evidence, evidence.box, evidence.lattice
        self.random, self.given = evidence.random, self.lattice.cells(given)
        self._scattered: list[Samples] = []
        self._searched = len(self.box)  # the values held that this run's sweeps did not ask for
        self._has_explored = False

    def scout(self, count: int) -> Samples:
        """A first look, with the largest values first."""
        with suppress(BudgetSpent):
            self._scatter(count)
        diagonal = self.lattice.points(candidates.diagonal(self.lattice))[: count // 10]
        found = joined([*self._scattered, self.evidence.samples(diagonal)])
        self._searched = len(self.box)
        order = np.argsort(-magnitudes(found.values))
        return Samples(found.points[order], found.values[order])

    def misses(self, tree: tg.Tree, pivots: np.ndarray, atol: float, wanted: int) -> Misses:
        """Among all values held, and for as long as none is over `atol`, among new ones too.

        The first time, it also looks for new ones if it has fewer than are `wanted`.
        """
        found, held = self.evidence.misses(tree), len(self.box)
        wanted = 1 if self._has_explored else wanted
        if len(found.above(atol).points) < wanted:
            explore = partial(
                self._explore, tree, self.lattice.cells(pivots), atol, held - self._searched
            )
            found, self._has_explored = self._with_new(found, tree, explore), True
        if found.worst <= atol:
            found = self._with_new(found, tree, partial(self._climb_errors, tree, found, atol))
        self._searched += len(self.box) - held
        return found

    def _with_new(self, found: Misses, tree: tg.Tree, search: Callable[[], None]) -> Misses:
        checked = len(self.evidence.batches)
        if len(self.box) < self.box.size:
            with suppress(BudgetSpent):
                search()
        new = self.evidence.batches[checked:]
        return found.merged(self.evidence.misses_among(tree, new)) if new else found

    def around(self, pivots: np.ndarray, count: int) -> Samples:
        """Points at every distance from these."""
        cells = candidates.nearby(self.lattice, self.lattice.cells(pivots), count, self.random)
        return self.evidence.samples(self.lattice.points(cells))

    def _explore(self, tree: tg.Tree, pivots: np.ndarray, atol: float, swept: int) -> None:
        wanted = self._wanted_scattered(swept)
        if self.box.size <= min(_WHOLE_GRID * (swept + wanted), self.box.budget):
            self._evaluate_all()
            return
        peaks = self._highest(pivots, _PEAKS)
        self._look_around(pivots, peaks, swept)
        self._scatter(self._affordable(max(self._lacking(swept), SCOUTS)))
        # Each hit tells more of how sparse the function is.
        while (count := self._affordable(self._lacking(swept))) >= SCOUTS:
            self._scatter(count)
        if self.lattice.has_few_axes:
            self._refine(pivots, peaks[0], atol, swept)
        starts = [self._tails(joined(self._scattered), pivots, atol)]
        if self._is_peaked(atol):
            self._draw_from(tree)
            cost = (_WELLS + 1) * candidates.planes_size(self.lattice)
            if not self.lattice.has_few_axes and cost == self._affordable(cost):
                self._cut_through_wells(pivots, peaks[0])
                starts += self._other_wells(peaks[0], atol)
        enough = _WELL_ABOVE * atol
        climb(self.lattice, self._heights, np.concatenate(starts), enough, self.random)

    def _is_peaked(self, atol: float) -> bool:
        """Random points tell little of a function that is faint almost everywhere."""
        typical = np.median(magnitudes(joined(self._scattered).values))
        return bool(self.box.largest and typical <= _WELL_ABOVE * atol)

    def _affordable(self, count: int) -> int:
        """Some of the budget is left for what comes next."""
        return int(min(count, self.evidence.room / 2))

    def _evaluate_all(self) -> None:
        strides = np.cumprod([1, *self.box.dims[:-1]])
        step = _BATCH_DIGITS // len(strides) + 1
        for begin in range(0, self.box.size, step):
            numbers = np.arange(begin, min(begin + step, self.box.size))
            self.evidence(numbers[:, None] // strides % self.box.dims)

    def _scatter(self, count: int) -> None:
        cells = candidates.scattered(self.lattice, count, self.random)
        self._scattered.append(self.evidence.samples(self.lattice.points(cells)))

    def _wanted_scattered(self, swept: int) -> int:
        """Enough to meet another feature as small as those that are known."""
        count = sum(len(batch.points) for batch in self._scattered)
        hits = sum(np.count_nonzero(magnitudes(batch.values)) for batch in self._scattered)
        for_sparsity = _HITS * count // max(int(hits), 1)
        wanted = max(swept // _SWEPT_PER_SCATTERED, min(for_sparsity, _MOST_GROWTH * count))
        most = min(_MOST_SCATTERED, _MOST_SCATTERED_DIGITS // len(self.box.dims))
        return max(min(wanted, most), _LEAST_SCATTERED.get(len(self.lattice.sizes), SCOUTS))

    def _lacking(self, swept: int) -> int:
        return self._wanted_scattered(swept) - sum(len(batch.points) for batch in self._scattered)

    def _heights(self, cells: np.ndarray) -> np.ndarray:
        return magnitudes(self.evidence.at_cells(cells))

    def _highest(self, cells: np.ndarray, count: int) -> np.ndarray:
        return np.asarray(cells[np.argsort(-self._heights(cells))[:count]])

    def _look_around(self, pivots: np.ndarray, peaks: np.ndarray, swept: int) -> None:
        """A neighbour may have no digit in common, and then the tree knows nothing of it."""
        lattice, random = self.lattice, self.random
        count = self._affordable(max(swept // _SWEPT_PER_NEARBY, _LEAST_NEARBY))
        anchors = np.concatenate([self.given, peaks])
        most_adjacent = self._affordable(4 * count) if lattice.has_few_axes else count
        cells = [
            candidates.adjacent(lattice, anchors, most_adjacent, random),
            candidates.images(lattice, peaks),
            candidates.nearby(lattice, anchors, count // 2, random),
            candidates.adjacent(lattice, pivots, most_adjacent, random),
            candidates.nearby(lattice, pivots, count, random),
        ]
        near = np.concatenate(cells)
        self.evidence.at_cells(near[: self._affordable(len(near))])

    def _refine(self, pivots: np.ndarray, peak: np.ndarray, atol: float, swept: int) -> None:
        axes = len(self.lattice.sizes)
        mesh = max(swept // _SWEPT_PER_MESH, _LEAST_MESH * 4 ** (axes - 1))
        hints = self.random.permutation(pivots)[:mesh]
        seeds = np.vstack([self.given, peak, hints[:_SEEDS]])
        allowance = self._affordable(max(2 * swept, _LEAST_REFINED[axes]))
        refine(self.evidence, hints, seeds, atol, mesh, allowance)

    def _tails(self, scattered: Samples, pivots: np.ndarray, atol: float) -> np.ndarray:
        """A value too faint to count may be the tail of a peak that no point has met."""
        heights = magnitudes(scattered.values)
        faint = self.random.permutation(np.flatnonzero((heights > 0) & (heights <= atol)))
        tails = self.lattice.cells(scattered.points[faint[:_MOST_TAILS]])
        known = self.random.permutation(pivots)[: _MOST_TAILS // 10]
        return candidates.remote(self.lattice, tails, known, _TAIL_CLIMBERS)

    def _draw_from(self, tree: tg.Tree) -> None:
        """Where the tree is large; and with roots of its entries, also where it is less so."""
        for temperature in _TEMPERATURES:
            roots = (np.sign(array) * abs(array) ** (1 / temperature) for array in tree.arrays)
            heated = tree.with_arrays(roots, exponent=0).canonical()
            if heated.log_norm() > -math.inf:
                drawn = heated.sample(self._affordable(_DRAWN), seed=self.random)
                self.evidence(drawn[:, : len(self.box.dims)])

    def _cut_through_wells(self, pivots: np.ndarray, peak: np.ndarray) -> None:
        """Through the highest pivot, and through high ones that are far from it."""
        high = self._highest(pivots, len(pivots) // 4)
        for cell in [peak, *candidates.remote(self.lattice, high, peak[None], _WELLS - 1)]:
            for plane in candidates.planes(self.lattice, cell):
                self.evidence.at_cells(plane)

    def _other_wells(self, peak: np.ndarray, atol: float) -> list[np.ndarray]:
        """The highest faint cells of each kind of guess. Any that are higher need no climb."""
        lattice = self.lattice
        guesses = (
            wells(lattice, self._heights, peak),
            candidates.diagonal(lattice),
            candidates.images(lattice, peak[None]),
        )
        return [self._highest(cells[self._heights(cells) <= atol], 2) for cells in guesses]

    def _climb_errors(self, tree: tg.Tree, found: Misses, atol: float) -> None:
        def errors(cells: np.ndarray) -> np.ndarray:
            return errors_at(tree, self.evidence.samples(self.lattice.points(cells)))

        starts = self.lattice.cells(found.points[:_ERROR_CLIMBERS])
        if self._is_peaked(atol):
            cells = self.lattice.cells(found.points[:_MOST_TAILS])
            others = candidates.remote(self.lattice, cells, starts, _TAIL_CLIMBERS)
            starts = np.concatenate([starts, others])
        climb(self.lattice, errors, starts, _WELL_ABOVE * atol, self.random)
