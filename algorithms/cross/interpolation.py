"""Tensor cross interpolation, on any tree."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np

import tngraph as tg
from tngraph.algorithms.autograd import refuse_gradients
from tngraph.algorithms.cross.black_box import BlackBox, BudgetSpent, Function, opened
from tngraph.algorithms.cross.pivots import Pivots, entries, product
from tngraph.algorithms.cross.search import misses

_CHECKED, _MOST_CHECKED = 1000, 200_000  # fresh points, before convergence is believed
_ROUNDING = 2e-15  # relative; a smaller pivot is noise
_ROOK_SAVING = 2.5
_ALL = tg.Bond()  # the joint values of several legs


@dataclass(frozen=True)
class Cross(tg.io.Result):
    tree: tg.Tree
    evaluations: int
    """Of the function, in this run."""
    error: float
    """The largest on fresh points of `tree`, relative to the largest value seen."""
    converged: bool
    reason: str
    """As `Iterations` gives it, or "max_bond", "max_evaluations" or "only zeros"."""
    history: list[dict[str, Any]] = field(repr=False)
    black_box: BlackBox = field(repr=False)
    """Give it as `f`, to use these evaluations again."""


@tg.Iterations.interruptible()
@tg.repeatable()
def tci(
    f: Function,
    dims: Sequence[int],
    tol: float = 1e-10,
    seed: int | None = 0,
    *,
    topology: Any = None,
    start: Any = None,
    max_bond: int = 512,
    max_evaluations: float = 10**7,
    max_sweeps: int = 30,
    executor: Any = None,
    callback: tg.Callback | None = None,
) -> Cross:
    """A tree of `f`, which takes (n, sites) integers to (n,) values, from few of its entries.

    Args:
        tol: the largest error, relative to the largest value.
        start: points that must not be missed; or a `Cross` or `Tree` to go on from.
        executor: a `concurrent.futures.Executor` or a Dask client, to share each batch.
    """
    tg.linalg.check_limits(max_bond, tol)
    random = np.random.default_rng(seed)
    with opened(f, dims, executor, max_evaluations) as box:
        before, budget, reason = len(box), box.budget, ""
        reserve = int(max(min(_CHECKED, max_evaluations / 10), 1))
        tree, given = _first_tree(box, start, topology, random)
        error, ranks, lately = math.inf, 0, given[:0]

        def result() -> Cross:
            why = run.reason if run.reason == "interrupted" else reason or run.reason
            return Cross(tree, len(box) - before, error, run.converged, why, run.history, box)

        with tg.Iterations("tci", max_sweeps, callback) as run:
            run.result = result
            scouts = box.random(reserve, random)
            scouts = scouts[np.argsort(-abs(box(scouts)))]
            if not isinstance(start, Cross | tg.Tree):
                tree = _one_entry(box, scouts[0], tree.topology)
            sweeper = _Sweeper(box, tree, max_bond, tol / 10, random)
            missed = np.concatenate([scouts[:1], random.permutation(scouts)[:5]])
            for number in run:
                try:
                    box.budget = budget - reserve
                    sweeper.sweep(np.concatenate([given, missed, lately]))
                except BudgetSpent:
                    reason = "max_evaluations"
                    if number:
                        break
                box.budget, ranks, previous = budget, sum(sweeper.tree.bond_sizes()), ranks
                settled, atol = ranks <= 1.02 * previous, tol * box.largest
                count = np.clip((len(box) - before) // 10, _CHECKED, _MOST_CHECKED)
                points = _fresh(box, count if settled else count // 8, given, random)
                if not len(points):
                    break
                found = misses(box, sweeper.tree, points, atol if settled else -1.0, random)
                latest = float(found.errors[0]) / (box.largest or 1)
                if error < latest:  # pivots of noise do harm; or these points just reveal more
                    gaps = abs(box(found.points) - tree.evaluate(found.points))
                    error = max(error, float(gaps.max()) / box.largest)
                if latest <= max(2 * error, tol):
                    tree, error = sweeper.tree.copy(), latest
                lately, missed = missed, found.points[found.errors > atol / 2]
                missed = missed[: 4 + sweeper.tree.max_bond // 4]
                if settled and latest > tol:
                    sweeper.tol *= 0.5 if latest > 100 * tol else 0.25
                    reason = reason or "max_bond" * sweeper.capped
                if settled and not box.largest and len(box) < box.size:
                    reason = "only zeros"
                done = bool(settled and latest <= tol and not reason)
                run.record(done, error=error, bond=tree.max_bond, evaluations=len(box) - before)
                if reason:
                    break
            return result()


def _first_tree(
    box: BlackBox, start: Any, topology: Any, random: np.random.Generator
) -> tuple[tg.Tree, np.ndarray]:
    """Also the points that every sweep keeps. Between the two corners no jump can hide."""
    corners = np.outer([0, 1], np.subtract(box.dims, 1))
    if isinstance(start, Cross | tg.Tree):
        tree = start if isinstance(start, tg.Tree) else start.tree
        refuse_gradients("tci", tree)
        if list(tree.dims.items()) != list(enumerate(box.dims)):
            raise ValueError(f"the start has the sites {tree.dims}, but dims are {box.dims}")
        return tree.to("numpy"), corners
    if isinstance(start, Mapping | str):
        raise TypeError(
            f"start must be points, a Cross or a Tree, not a {type(start).__name__}"
            + ": Tree.from_network converts an acyclic network" * isinstance(start, tg.Network)
        )
    shape = tg.topologies.resolve(topology, range(len(box.dims)), random)
    tree = _one_entry(box, corners[0], shape) * 0
    if start is None:
        return tree, corners
    tree.evaluate(points := np.atleast_2d(start))  # it names a point that is off the grid
    return tree, np.concatenate([corners, points.astype(int)])


def _one_entry(box: BlackBox, point: np.ndarray, shape: tg.Topology) -> tg.Tree:
    return tg.Tree.product(map(np.equal, point, map(np.arange, box.dims)), shape)


def _fresh(box: BlackBox, count: int, given: np.ndarray, random: np.random.Generator) -> Any:
    """Points to check on: all of a small grid, or else random ones and the given."""
    room = box.budget - len(box)
    if box.size <= min(4 * count, box.budget) and len(box.dims) <= 32:
        return np.indices(box.dims).reshape(len(box.dims), -1).T
    return np.concatenate([box.random(count, random), given])[: int(min(room, count + len(given)))]


class _Sweeper:
    """Each node interpolates, from the pivots of its bond, all that lies behind that bond."""

    def __init__(
        self, box: BlackBox, start: tg.Tree, max_bond: int, tol: float, random: np.random.Generator
    ) -> None:
        self.box, self.max_bond, self.tol, self.random = box, max_bond, tol, random
        start = start.canonical()
        self.tree, self.capped = start.with_arrays(start.arrays, exponent=0), False
        leaf = cache(partial(Pivots.leaf, box))
        # Pivots that were chosen before are favoured, since their entries are known.
        self.chosen: dict[bytes, set[int]] = {}
        self.values: dict[Any, tg.Tensor] = {}
        self.pivots = tg.Messages(self.tree, leaf, self._from_start)

    def _from_start(self, node: int, incoming: list[Pivots], bond: Any) -> Pivots:
        tensor = self.tree.tensors[node]
        legs = [leg for leg in tensor.indices if leg is not bond]
        rows = [("pivot", leg) if leg in self.values else leg for leg in legs]
        known = [self.values.pop(leg) for leg in legs if leg in self.values]
        matrix = tg.contract(tensor, *known, output=(*rows, bond)).matrix(rows)
        chosen = tg.linalg.pivoted_lu(matrix, self.max_bond).rows
        self.values[bond] = tg.Tensor(matrix[chosen] / abs(matrix).max(), [("pivot", bond), bond])
        return self._noted(product(incoming).take(chosen))

    def sweep(self, probes: np.ndarray) -> None:
        """The probes' outer parts are further columns at each bond, so the tree takes them in."""
        self.capped = False
        for block in tg.sweep(self.tree):
            parts = self.pivots.into(block.legs)
            sizes = [(leg, len(own.keys)) for leg, own in zip(block.legs, parts, strict=True)]
            cut = len(block.behind)
            rows = product(parts[:cut])
            if not block.splits:
                block.commit(tg.Tensor(self.box(rows.points), [_ALL]).unfuse(_ALL, dict(sizes)))
                continue
            columns = product(parts[cut:])
            found = self._interpolate(rows, columns, Pivots.of(self.box, probes, columns.sites))
            kept, bond = self._noted(rows.take(found.rows)), tg.Bond()
            across = entries(self.box, kept, columns)
            left = tg.Tensor(found.left, (_ALL, bond)).unfuse(_ALL, dict(sizes[:cut]))
            right = tg.Tensor(across, (bond, _ALL)).unfuse(_ALL, dict(sizes[cut:]))
            block.commit(tg.Split(left, right, found.error, None, isometric=False))
            self.pivots[bond] = kept
            self.capped |= len(found.rows) == self.max_bond

    def _interpolate(self, rows: Pivots, own: Pivots, probes: Pivots) -> tg.linalg.Interpolation:
        sides = rows, (columns := own.extended(probes))
        favoured = [self._favoured(side) for side in sides]

        def factorise(matrix: np.ndarray, axis: int) -> tg.linalg.Interpolation:
            atol = max(self.tol, _ROUNDING) * self.box.largest
            return tg.linalg.pivoted_lu(matrix, self.max_bond, atol, favoured[axis])

        def submatrix(down: Any, across: Any) -> np.ndarray:
            return entries(self.box, rows.take(down), columns.take(across))

        height, width = len(rows.keys), len(columns.keys)
        first = np.union1d(np.flatnonzero(favoured[1]), np.arange(len(own.keys), width))
        if height * width < _ROOK_SAVING * (height + width) * (len(first) + 2):
            return factorise(entries(self.box, *sides), 0)
        return tg.linalg.rook(submatrix, (height, width), first, factorise, self.random)

    def _noted(self, pivots: Pivots) -> Pivots:
        self.chosen[pivots.sites.tobytes()] = set(pivots.keys.tolist())
        return pivots

    def _favoured(self, pivots: Pivots) -> np.ndarray:
        before = self.chosen.get(pivots.sites.tobytes(), set())
        return np.fromiter(map(before.__contains__, pivots.keys.tolist()), bool)
