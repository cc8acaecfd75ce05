"""Density estimation by sketching, on a chain (Hur and others, 2023) or on a hierarchy (Peng and
others, 2023). One pass counts windows of columns; the tensors then follow by linear algebra."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.linalg

import tngraph as tg
from tngraph.algorithms.estimator import atomic, checked_weights
from tngraph.algorithms.generative import windows
from tngraph.algorithms.generative.density import Density, Seed
from tngraph.algorithms.generative.hidden import HiddenTrainer, Settings, most_states
from tngraph.algorithms.generative.layouts import Hierarchy
from tngraph.algorithms.generative.mixture import best_share
from tngraph.algorithms.generative.rows import Rows, chances, surveyed
from tngraph.algorithms.generative.weights import are_exact
from tngraph.algorithms.observations import Observations
from tngraph.algorithms.tables.cells import positions
from tngraph.algorithms.tables.numeric import Numbers
from tngraph.algorithms.tables.schema import Declared

Counts = dict[Any, np.ndarray]
"""For each node and each bond, the weight of each joint value of the windows around it."""
_COUNTED_ROWS = 2**17
_RANGES, _CATEGORIES = 16, 64  # the most groups in which a window sees a column
_MOST_BASIS = 128
_SPACING, _MOST_SET_ASIDE = 7, 500  # of the rows that choose the smoothing
_MOST_DOUBT = 4.0  # nats, over all of those


@dataclass(eq=False, repr=False)
class SketchedDensity(Density):
    """p(x) = tree(x), with no iteration. It suits many rows of columns that interact locally.

    Args:
        topology, categories: as `BornMachine` takes them. "balanced", "data" and
            `topologies.image` give the hierarchical form.
        window: the most joint values counted on one side of a bond; by default 4 * max_bond.
        basis: the number of cosines, of its quantile, in which a continuous column depends on the
            others. By default it grows with the number of rows.
    """

    max_bond: int = 8
    topology: Any = "chain"
    categories: Declared = None
    window: int | None = None
    basis: int | None = None
    warm_start: bool = False
    random_state: Seed = 0
    backend: str | tg.Backend | None = None

    power = 1

    @atomic
    def fit(self, X: tg.Array, y: None = None, sample_weight: tg.Array = None) -> Self:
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
    def partial_fit(self, X: tg.Array, y: None = None, sample_weight: tg.Array = None) -> Self:
        """Add a chunk to those seen."""
        self._add(X, sample_weight, not hasattr(self, "tree_"))
        return self._solve()

    def _prepare(self, rows: Rows) -> None:
        """Choose the tree and the windows, from the first chunk."""
        tg.linalg.check_limits(self.max_bond, 0.0)
        if not 1 <= (self.basis if self.basis is not None else 1) <= _MOST_BASIS:
            raise ValueError(f"basis must be from 1 to {_MOST_BASIS}, not {self.basis!r}")
        random, columns = self._generator(), self._schema.columns
        self._groups = [c.groups(_RANGES if c.continuous else _CATEGORIES) for c in columns]
        self._sizes = sizes = [int(groups.max()) + 1 for groups in self._groups]
        shape = self._shape_of(self.topology, rows, random)
        self._shape = shape = shape.binary() if max(map(len, shape.nodes)) > 3 else shape
        codes, weights, observations = surveyed(rows, columns, random)
        freedoms = codes.max(0).astype(int)
        chance = (np.outer(freedoms, freedoms) + 10) / observations
        information = (tg.topologies.mutual_information(codes, weights) - chance).clip(0)
        states = self.window or min(4 * self.max_bond, 128)
        self._windows = windows.choose(shape, information, sizes, states)
        spans = {
            bond: [math.prod(sizes[site] for site in side) for side in sides]
            for bond, sides in self._windows.items()
        }
        cells: dict[object, int] = dict(enumerate(self._schema.sizes))
        shapes: dict[Any, list[int]] = {
            node: [spans[i][i is up] if i in spans else cells[i] for i in shape.nodes[node]]
            for node, up in shape.downwards(0)
        }
        need = 32 * sum(map(math.prod, shapes.values()))
        if need > tg.get_backend("numpy").free_bytes():
            raise tg.TooLargeError(
                f"the counts need {need:,} bytes, more than is free: lower window"
            )
        self._counts: Counts = {key: np.zeros(lengths) for key, lengths in (shapes | spans).items()}
        self._observations = 0.0
        self._set_aside: tuple[np.ndarray, np.ndarray] | None = rows.codes[:0], np.zeros(0)
        self.history_: list[dict[str, Any]] = []

    def _add(self, X: tg.Array, sample_weight: tg.Array, fresh: bool) -> None:
        """In copies, so that a chunk is counted whole or not at all."""
        cells, observed = self._observed(X, sample_weight, None if fresh else self._schema)
        observations = float(observed.weights.sum())
        weights = checked_weights(sample_weight, len(cells))
        rows = Rows(cells, weights / weights.sum(), observations)
        if fresh:
            self._prepare(rows)
        aside, shares = self._to_set_aside(observed)
        others = weights - np.bincount(aside, shares * weights[aside], len(cells))
        hidden = self._hidden_for(rows, others if others.any() else weights)
        counts = {key: table.copy() for key, table in self._counts.items()}
        random = np.random.default_rng(int(self._generator().integers(2**62)) + len(self.history_))
        if rows.has_gaps:
            gaps = np.flatnonzero((cells < 0).any(1))
            cells[gaps] = hidden.complete(cells[gaps], random)
        for start in range(0, len(cells), _COUNTED_ROWS):
            part = slice(start, start + _COUNTED_ROWS)
            self._tally(counts, cells[part], None if sample_weight is None else weights[part])
        set_aside = None
        if self._set_aside is not None and not are_exact(observations):
            old_cells, old_weights = self._set_aside
            set_aside = (
                np.vstack([old_cells, cells[aside]]),
                np.append(old_weights, shares * weights[aside]),
            )
        self._set(
            _counts=counts,
            _observations=self._observations + observations,
            _set_aside=set_aside,
            hidden_=hidden,
            history_=[*self.history_, {"rows": len(cells)}],
        )

    def _hidden_for(self, rows: Rows, weights: np.ndarray) -> tg.HiddenTree:
        """Windows count only whole rows, and cosines ripple. So the first chunk with gaps or
        continuous columns trains a hidden tree, which fills the gaps and smooths the sketch."""
        columns = self._schema.columns
        is_needed = rows.has_gaps or any(column.continuous for column in columns)
        if self.hidden_.states > 1 or not is_needed:
            return self.hidden_
        kept = weights > 0
        rows = Rows(rows.codes[kept], weights[kept] / weights.sum(), rows.observations)
        settings = Settings(
            Hierarchy.on(self._shape, columns), most_states(columns, self.max_bond, rows)
        )
        return HiddenTrainer(columns).fit(rows, settings, self._generator())

    def _to_set_aside(self, observed: Observations) -> tuple[np.ndarray, np.ndarray]:
        """Evenly spaced observations from the stream's start, wherever its chunks end: their rows,
        and their shares of those rows' weights."""
        places = _SPACING * np.arange(1, _MOST_SET_ASIDE + 1) - 1 - round(self._observations)
        places = places[(places >= 0) & (places < observed.counts.sum())]
        holders = np.searchsorted(observed.counts.cumsum(), places, "right")
        return observed.rows[holders], 1 / observed.counts[holders]

    def _tally(self, counts: Counts, cells: np.ndarray, weights: np.ndarray | None) -> None:
        columns, sizes = cells.T, self._sizes
        coarse = [
            groups.take(own) if size < len(groups) else own
            for groups, size, own in zip(self._groups, sizes, columns, strict=True)
        ]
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
        hidden = self.hidden_ if self.hidden_.states > 1 else self._counted_marginals()
        tree, share = self._tree(self._counts), self._best_share(hidden)
        self._set(tree_=tree, hidden_=hidden, smoothing_=share, converged_=converged)
        return self

    def _counted_marginals(self) -> tg.HiddenTree:
        marginals = []
        for site in range(self.n_features_in_):
            (node,) = self._shape.holders[site]
            counts = tg.Tensor(self._counts[node], self._shape.nodes[node]).matrix([site]).sum(1)
            counts = counts * (self._observations / counts.sum()) + 0.5
            marginals.append(counts / counts.sum())
        return tg.HiddenTree.independent(marginals)

    def _best_share(self, hidden: tg.HiddenTree) -> float:
        """On the rows set aside, for a sketch of the others."""
        if self._set_aside is None:
            return self.smoothing_
        cells, weights = self._set_aside
        if not 0 < weights.sum() < 0.9 * self._counts[0].sum():
            return 0.5  # too few rows to tell
        counts = {key: table.copy() for key, table in self._counts.items()}
        self._tally(counts, cells, -weights)
        tree = self._tree({key: table.clip(0) for key, table in counts.items()})
        logs = tg.Distribution(tree, self.power).log_probabilities(cells)
        check = Rows(cells, weights / weights.sum(), self._observations / _SPACING)
        # The sketch of a long stream is too exact for these few rows to fault on slight evidence.
        doubt = min(check.observations / _MOST_SET_ASIDE, _MOST_DOUBT) / len(cells)
        return best_share(logs, hidden.log_probabilities(cells), check, doubt)

    def _tree(self, counts: Counts) -> tg.Tree:
        backend, total = tg.get_backend(self.backend or "numpy"), counts[0].sum()
        ends = {
            bond: _inverse_factors(counts[bond] / total, self._observations, self.max_bond)
            for bond in self._windows
        }
        basis = self.basis or round(np.clip(self._observations ** (1 / 3), 2, 24))
        projections = {at: _projection(own, basis) for at, own in self._schema.continuous.items()}
        tensors = [tg.Tensor(0.0)] * len(self._shape.nodes)
        for node, up in self._shape.downwards(0):
            legs = self._shape.nodes[node]
            maps = {leg: ends[leg][leg is up] for leg in legs if leg in ends}
            maps |= {leg: projections[leg] for leg in legs if leg in projections}
            moments = tg.Tensor(
                counts[node] / total, [("seen", i) if i in maps else i for i in legs]
            )
            factors = (tg.Tensor(matrix, [("seen", leg), leg]) for leg, matrix in maps.items())
            tensors[node] = tg.contract(*(t.to(backend) for t in (moments, *factors)), output=legs)
        tree = tg.Tree(tensors, self._shape.sites)
        return tree / float(tree.sum())


def _projection(column: Numbers, basis: int) -> np.ndarray:
    """From weights of cells, to the marginal times the nearest sum of cosines of the quantile.

    So a skewed column needs no more cosines than a uniform one. Atoms are kept as they are.
    """
    ranges = np.flatnonzero(column.high > column.low)
    shares = chances(column)[ranges] / chances(column)[ranges].sum()
    cosines = np.cos(np.pi * np.outer(positions(shares), np.arange(basis)))
    roots = np.sqrt(shares)[:, None]
    axes = scipy.linalg.orth(roots * cosines, 1e-6)
    projection = np.eye(column.size)
    projection[np.ix_(ranges, ranges)] = (axes / roots) @ (axes * roots).T
    return projection


def _inverse_factors(
    joint: np.ndarray, rows: float, max_bond: int
) -> tuple[np.ndarray, np.ndarray]:
    """A and B, such that B A' inverts a table of probabilities wherever that is more than noise."""
    marginals = joint.sum(1), joint.sum(0)
    inside, outside = (np.where(p > 0, p, np.inf)[:, None] ** -0.5 for p in marginals)
    noise = 1.1 * sum(np.count_nonzero(side) ** 0.5 for side in (inside, outside)) / rows**0.5
    # Scaled so, its singular values are correlations, and all its entries are equally uncertain.
    # The first is 1, for independence. It is raised, so that it is kept whatever else is.
    raised = inside * (joint + (1 + noise) * np.outer(*marginals)) * outside.T
    cut = tg.Truncation(max_bond, floor=max(noise, 1e-10))
    left, right = tg.inverse_factors(tg.factor(tg.Tensor(raised, "inside outside"), "inside", cut))
    inverse_inside = inside * left.matrix("inside")
    inverse_inside[:, 0] *= 2 + noise
    return inverse_inside, outside * right.matrix("outside")
