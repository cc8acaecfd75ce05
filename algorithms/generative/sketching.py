"""Density estimation by sketching, on a chain (Hur and others, 2023) or on a hierarchy (Peng and
others, 2023). One pass counts windows of columns; the tensors then follow by linear algebra."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.fft import idct

import tngraph as tg
from tngraph.algorithms.estimator import atomic, checked_weights
from tngraph.algorithms.generative import windows
from tngraph.algorithms.generative.columns import CELLS
from tngraph.algorithms.generative.density import Density

_SURVEYED_ROWS, _COUNTED_ROWS = 30_000, 2**17
_BINS = 16  # as which a window sees a continuous column


@dataclass(eq=False, repr=False)
class SketchedDensity(Density):
    """p(x) = tree(x), with no iteration. It suits many rows of columns that interact locally.

    Args:
        topology, categories: as `SweptDensity` takes them. "balanced", "data" and
            `topologies.image` give the hierarchical form.
        window: the most joint values counted on one side of a bond; by default 4 * max_bond.
        basis: the number of cosines for each continuous column. Without it, they are refused.
    """

    max_bond: int = 8
    topology: Any = "chain"
    categories: Any = None
    window: int | None = None
    basis: int | None = None
    warm_start: bool = False
    random_state: Any = 0
    backend: Any = None

    power = 1

    @atomic
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """`X` is a table, or an iterator of tables, of which the first sets the columns."""
        if (streaming := isinstance(X, Iterator)) and sample_weight is not None:
            raise ValueError("give the weights of chunks through partial_fit")
        fresh = not (self.warm_start and hasattr(self, "tree_"))
        chunks = 0

        def so_far(_: object) -> Self | None:
            return self._solve(converged=False) if chunks else None

        with tg.Iterations.interruptible(so_far):
            for chunk in X if streaming else [X]:
                self._add(chunk, sample_weight, fresh and not chunks)
                chunks += 1
            if fresh and not chunks:
                raise ValueError("the data is empty: the iterator gave no chunk")
            return self._solve()

    @atomic
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add a chunk to those seen."""
        self._add(X, sample_weight, not hasattr(self, "tree_"))
        return self._solve()

    def _prepare(self, codes: np.ndarray, weights: np.ndarray) -> None:
        tg.linalg.check_limits(self.max_bond, 0.0)
        if not 1 <= (self.basis if self.basis is not None else 1) <= CELLS:
            raise ValueError(f"basis must be from 1 to {CELLS}, not {self.basis!r}")
        random = self._generator()
        surveyed = random.permutation(np.flatnonzero(weights))[:_SURVEYED_ROWS]
        codes, weights = codes[surveyed], weights[surveyed]
        self._count(codes, weights)
        self._bins = {
            site: ((chances.cumsum() - chances / 2) * _BINS).astype(np.int8)
            for site, (column, chances) in enumerate(zip(self._columns, self._alone, strict=True))
            if column.continuous
        }
        coarse, sizes = self._coarse(codes.T)
        shape = self._topology(table := np.array(coarse).T, weights, random)
        self._shape = shape = shape.binary() if max(map(len, shape.nodes)) > 3 else shape
        information = tg.topologies.mutual_information(table, weights)
        chance = (
            (np.outer(np.subtract(sizes, 1), np.subtract(sizes, 1)) + 10)
            * weights.min()
            / weights.sum()
        )
        states = self.window or min(4 * self.max_bond, 128)
        self._windows = windows.choose(shape, (information - chance).clip(0), sizes, states)
        spans = {
            b: [math.prod(sizes[s] for s in side) for side in sides]
            for b, sides in self._windows.items()
        }
        shapes: dict[Any, list[int]] = {
            node: [
                spans[i][i is up] if i in spans else len(self._alone[i]) for i in shape.nodes[node]
            ]
            for node, up in shape.downwards(0)
        }
        if (need := 24 * sum(map(math.prod, shapes.values()))) > tg.get_backend(
            "numpy"
        ).free_bytes():
            raise tg.TooLargeError(
                f"the counts need {need:,} bytes, more than is free: lower window"
            )
        self._counts: dict[Any, np.ndarray] = {
            key: np.zeros(lengths) for key, lengths in (shapes | spans).items()
        }
        self._least_weight: float = math.inf
        self.history_: list[dict[str, Any]] = []

    def _add(self, X: Any, sample_weight: Any, fresh: bool) -> None:
        codes = self._first_codes(X, self.basis is not None) if fresh else self._codes(X, True)[0]
        weights = checked_weights(sample_weight, len(codes))
        if fresh:
            self._prepare(codes, weights)
        least = min(self._least_weight, weights[weights > 0].min())
        history = [*getattr(self, "history_", []), {"rows": len(codes)}]
        # In copies, so that a chunk is counted whole or not at all.
        counts = {key: table.copy() for key, table in self._counts.items()}
        for start in range(0, len(codes), _COUNTED_ROWS):
            part = slice(start, start + _COUNTED_ROWS)
            self._tally(counts, codes[part].T, None if sample_weight is None else weights[part])
        self._counts, self._least_weight, self.history_ = counts, least, history

    def _coarse(self, columns: np.ndarray) -> tuple[list[np.ndarray], list[int]]:
        bins = self._bins
        coarse = [bins[site][own] if site in bins else own for site, own in enumerate(columns)]
        return coarse, [_BINS if site in bins else len(p) for site, p in enumerate(self._alone)]

    def _tally(
        self, counts: dict[Any, np.ndarray], columns: np.ndarray, weights: np.ndarray | None
    ) -> None:
        coarse, sizes = self._coarse(columns)
        seen = {
            bond: [
                windows.joint_code([coarse[s] for s in side], [sizes[s] for s in side])
                for side in sides
            ]
            for bond, sides in self._windows.items()
        }
        around = {
            node: [seen[i][i is up] if i in seen else columns[i] for i in self._shape.nodes[node]]  # type: ignore[call-overload]
            for node, up in self._shape.downwards(0)
        }
        for key, parts in (around | seen).items():
            table = counts[key]
            table += np.bincount(
                windows.joint_code(parts, table.shape), weights, table.size
            ).reshape(table.shape)

    def _solve(self, converged: bool = True) -> Self:
        backend, total = tg.get_backend(self.backend or "numpy"), self._counts[0].sum()
        ends = {
            bond: _inverse_factors(
                self._counts[bond] / total, total / self._least_weight, self.max_bond
            )
            for bond in self._windows
        }
        cosines = idct(np.eye(CELLS, self.basis or 1), norm="ortho", axis=0)
        tensors = [tg.Tensor(0.0)] * len(self._shape.nodes)
        for node, up in self._shape.downwards(0):
            legs = self._shape.nodes[node]
            maps = {leg: ends[leg][leg is up] for leg in legs if leg in ends}
            maps |= {leg: cosines @ cosines.T for leg in legs if leg in self._bins}
            moments = tg.Tensor(
                self._counts[node] / total, [("seen", i) if i in maps else i for i in legs]
            )
            factors = (tg.Tensor(matrix, [("seen", leg), leg]) for leg, matrix in maps.items())
            tensors[node] = tg.contract(*(t.to(backend) for t in (moments, *factors)), output=legs)
        tree = tg.Tree(tensors, self._shape.sites)
        self.tree_, self.converged_ = tree / tree.sum(), converged
        return self


def _inverse_factors(
    joint: np.ndarray, rows: float, max_bond: int
) -> tuple[np.ndarray, np.ndarray]:
    """A and B, such that B A' inverts a table of probabilities wherever that is more than noise."""
    inside, outside = (
        np.where(p > 0, p, np.inf)[:, None] ** -0.5 for p in (joint.sum(1), joint.sum(0))
    )
    # Scaled so, its singular values are correlations, and all its entries are equally uncertain.
    correlations = tg.Tensor(inside * joint * outside.T, "inside outside")
    noise = 1.1 * sum(np.count_nonzero(side) ** 0.5 for side in (inside, outside)) / rows**0.5
    split = tg.factor(correlations, "inside", tg.Truncation(max_bond, floor=max(noise, 1e-10)))
    left, right = tg.inverse_factors(split)
    return inside * left.matrix("inside"), outside * right.matrix("outside")
