"""One sweep of cross interpolation, which chooses each bond's pivots anew."""

from functools import cache, partial
from typing import Any

import numpy as np

import tngraph as tg
from tngraph.algorithms.cross.black_box import BlackBox
from tngraph.algorithms.cross.evidence import Evidence
from tngraph.algorithms.cross.pivots import Pivots, entries, product

_ROOK_SAVING = 2.5  # the least, for which a block is searched and not evaluated in full
_ALL = tg.Bond()  # the joint values of several legs


class Entries:
    """The function as a tree holds it: a vector's component is one more site, the last."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.box = evidence, evidence.box
        self.components = self.box.values.shape[1:]
        if self.components:
            self.box = BlackBox(self.at, [*self.box.dims, *self.components])

    def at(self, points: np.ndarray) -> np.ndarray:
        if not self.components:
            return self.evidence(points)
        return np.asarray(self.evidence(points[:, :-1])[np.arange(len(points)), points[:, -1]])

    def matrix(self, rows: Pivots, columns: Pivots) -> np.ndarray:
        if not self.components:
            return self.evidence.entries(rows, columns)
        return entries(self.box, rows, columns)

    def of(self, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The entries at these points; of vectors, where `values` has its largest component."""
        points = points.astype(int)
        return np.column_stack([points, abs(values).argmax(1)]) if self.components else points


class Sweeper:
    """Each node interpolates, from the pivots of its bond, all that lies behind that bond."""

    def __init__(self, function: Entries, start: tg.Tree, max_bond: int) -> None:
        self.function, self.box, self.max_bond = function, function.box, max_bond
        start = start.canonical()
        self.tree = start.with_arrays(start.arrays, exponent=0)
        self.capped = False
        """Whether a bond reached `max_bond` in the last sweep."""
        self._crossings = [self._crossing(np.zeros((1, len(self.box.dims))))]
        # Pivots that were chosen before are favoured, since their entries are known.
        self._chosen: dict[bytes, set[int]] = {}
        self._values: dict[Any, tg.Tensor] = {}
        self._pivots = tg.Messages(self.tree, cache(partial(Pivots.leaf, self.box)), self._of_start)

    def _of_start(self, node: int, incoming: list[Pivots], bond: Any) -> Pivots:
        tensor = self.tree.tensors[node]
        legs = [leg for leg in tensor.indices if leg is not bond]
        rows = [("pivot", leg) if leg in self._values else leg for leg in legs]
        known = [self._values.pop(leg) for leg in legs if leg in self._values]
        matrix = tg.contract(tensor, *known, output=(*rows, bond)).matrix(rows)
        chosen = tg.linalg.pivoted_lu(matrix, self.max_bond).rows
        self._values[bond] = tg.Tensor(matrix[chosen] / abs(matrix).max(), [("pivot", bond), bond])
        return self._noted(product(incoming).take(chosen))

    def pivot_points(self) -> np.ndarray:
        """Where the last sweep's chosen rows met its chosen columns."""
        return np.concatenate(self._crossings)

    def sweep(self, probes: np.ndarray, tol: float, least: float) -> None:
        """The probes' outer parts are further columns at each bond, so the tree takes them in.

        A pivot must exceed `least`, and the share `tol` of the largest value.
        """
        self.capped, self._crossings = False, [self._crossing(probes)]
        for block in tg.sweep(self.tree):
            parts = self._pivots.into(block.legs)
            sizes = [(leg, len(own.keys)) for leg, own in zip(block.legs, parts, strict=True)]
            cut = len(block.behind)
            rows = product(parts[:cut])
            if not block.splits:
                whole = tg.Tensor(self.function.at(rows.points), [_ALL])
                block.commit(whole.unfuse(_ALL, dict(sizes)))
                continue
            own = product(parts[cut:])
            probed = Pivots.of(self.box, probes, own.sites)
            columns = own.extended(probed)
            found = self._interpolate(rows, columns, probed, tol, least)
            kept, bond = self._noted(rows.take(found.rows)), tg.Bond()
            across = self.function.matrix(kept, own)
            left = tg.Tensor(found.left, (_ALL, bond)).unfuse(_ALL, dict(sizes[:cut]))
            right = tg.Tensor(across, (bond, _ALL)).unfuse(_ALL, dict(sizes[cut:]))
            block.commit(tg.Split(left, right, found.error, None, isometric=False))
            self._pivots[bond] = kept
            self._crossings.append(self._crossing(kept.points + columns.points[found.columns]))
            self.capped |= len(found.rows) == self.max_bond

    def _crossing(self, points: np.ndarray) -> np.ndarray:
        evidence = self.function.evidence
        return points[:, : len(evidence.box.dims)].astype(evidence.lattice.dtype)

    def _interpolate(
        self, rows: Pivots, columns: Pivots, probed: Pivots, tol: float, least: float
    ) -> tg.linalg.Interpolation:
        evidence = self.function.evidence
        favoured = [self._favoured(side) for side in (rows, columns)]

        def factorise(matrix: np.ndarray, axis: int) -> tg.linalg.Interpolation:
            atol = max(tol * evidence.box.largest, least)
            return tg.linalg.pivoted_lu(matrix, self.max_bond, atol, favoured[axis])

        def submatrix(down: Any, across: Any) -> np.ndarray:
            return self.function.matrix(rows.take(down), columns.take(across))

        height, width = len(rows.keys), len(columns.keys)
        first = np.flatnonzero(favoured[1] | columns.among(set(probed.keys.tolist())))
        if height * width < _ROOK_SAVING * (height + width) * (len(first) + 2):
            return factorise(self.function.matrix(rows, columns), 0)
        return tg.linalg.rook(submatrix, (height, width), first, factorise, evidence.random)

    def _noted(self, pivots: Pivots) -> Pivots:
        self._chosen[pivots.sites.tobytes()] = set(pivots.keys.tolist())
        return pivots

    def _favoured(self, pivots: Pivots) -> np.ndarray:
        return pivots.among(self._chosen.get(pivots.sites.tobytes(), set()))
