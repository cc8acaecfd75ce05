"""Probabilities under evidence that differs from row to row.

With `power` 2 a tree holds amplitudes, and with 1 the probabilities themselves. Rows are integers,
and -1 is a value that is not known.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np

from tngraph.backends import Array
from tngraph.graph.direct import contract
from tngraph.graph.randomness import Seed
from tngraph.graph.tensor import Index, Tensor, primed, trusted
from tngraph.linalg.tracking import require_untracked
from tngraph.support.recursion import Descent, descend
from tngraph.trees import gauge
from tngraph.trees.entries import amplitudes
from tngraph.trees.messages import fold
from tngraph.trees.samples import SAMPLE, Vectors, as_points, chunks, join
from tngraph.trees.sampling import draw, repeating, sample
from tngraph.trees.skeleton import Skeleton

_LEAST_SHARE = 1e-4  # of a uniform distribution: what a signed tree's conditionals are raised to


class Distribution:
    """The distribution of a tree.

    A tree of probabilities may have negative entries, as estimates do. So its distribution is
    defined one site at a time, by conditionals that are raised to be positive.
    """

    def __init__(
        self, tree: Skeleton, power: int = 2, sets: Mapping[Any, Any] | None = None
    ) -> None:
        if power not in (1, 2):
            raise ValueError(f"power must be 1 or 2, not {power!r}")
        self.tree, self.power, self.backend = gauge.normalised(tree.detached()), power, tree.backend
        self._tracked = [t.data for t in tree.tensors if getattr(t.data, "requires_grad", False)]
        self._real = np.finfo(tree.dtype).dtype
        self._sets = {site: np.empty((0, size)) for site, size in tree.dims.items()}
        for site, given in (sets or {}).items():
            weights, size = np.array(given, float), tree.size(site)
            if weights.ndim != 2 or weights.shape[1] != size:
                raise ValueError(
                    f"the sets of site {site!r} must have the shape (k, {size}), not {weights.shape}"
                )
            if not ((weights >= 0) & (weights <= 1)).all():
                raise ValueError(f"the sets of site {site!r} must hold weights from 0 to 1")
            self._sets[site] = weights

    def _table(self, rows: Any) -> np.ndarray:
        return as_points(self.tree, rows, -1, [len(sets) for sets in self._sets.values()])

    def _unknown(self, table: np.ndarray) -> np.ndarray:
        return np.asarray((table < 0) | (table >= list(self.tree.dims.values())))

    def likeliest(self, rows: Any, count: int | None = None, summed: Collection[Any] = ()) -> Any:
        """The rows, with their unknown values at the jointly likeliest, but for `summed` sites.

        With `count`: that many completions of each row, the best first, as an array of (rows,
        count, sites), and their log-probabilities. Where there are fewer, those are -inf.
        """
        table, kept = self._table(rows), count or 1
        best = np.repeat(table[:, None], kept, 1)
        logs = np.full((len(table), kept), -np.inf)
        for at, unknown in enumerate(self._unknown(table)):
            beam = table[[at]]
            for column in np.flatnonzero(unknown):
                site = self.tree.sites[column]
                if site not in summed:
                    size = self.tree.size(site)
                    beam = beam.repeat(size, 0)
                    beam[:, column] = np.arange(len(beam)) % size
                    if len(beam) > max(256, kept):
                        beam = beam[np.argsort(-self._scores(table[at], beam))[: max(256, kept)]]
            scores = self._scores(table[at], beam)
            order = np.argsort(-scores, kind="stable")[:kept]
            best[at] = beam[order[0]]
            best[at, : len(order)], logs[at, : len(order)] = beam[order], scores[order]
        return best[:, 0] if count is None else (best, logs)

    def _scores(self, row: np.ndarray, beam: np.ndarray) -> np.ndarray:
        logs = self.log_probabilities(beam)
        for site, code, values in zip(self.tree.sites, row, beam.T, strict=True):
            if code >= self.tree.size(site) and values[0] != code:
                with np.errstate(divide="ignore"):
                    logs += np.log(self._sets[site][code - self.tree.size(site), values])
        return logs

    def log_probabilities(self, rows: Any) -> np.ndarray:
        """With the unknown values summed out."""
        require_untracked("Distribution.log_probabilities()", *self._tracked)
        table = self._table(rows)
        logs, whole = np.zeros(len(table)), ~self._unknown(table).any(axis=1) & (self.power == 2)
        logs[whole] = 2 * self._logs(amplitudes(self.tree, table[whole]))
        for places, known in self._batches(table, np.flatnonzero(~whole)):
            if self.power == 2:
                logs[places] = self._logs(fold(self.tree, known.__getitem__, self._message))
                continue

            def observe(site: Index, chances: Array, known: Any = known, at: Any = places) -> Array:
                mask = known[site].tensor.data
                logs[at] += np.log(self.backend.to_host((chances * mask).sum(0)))
                return mask

            self._walk(self._evidence(np.full_like(table[places], -1)), observe)
        return logs

    def sample(self, count: int, seed: Seed = None) -> np.ndarray:
        if self.power == 2:
            return sample(self.tree, count, seed)
        return self.complete(np.full((count, len(self.tree.sites)), -1, np.int8), seed)

    def complete(self, rows: Any, seed: Seed = None) -> np.ndarray:
        """The rows, with their unknown values drawn given the known ones."""
        table, random = self._table(rows).copy(), np.random.default_rng(seed)
        column = {site: at for at, site in enumerate(self.tree.sites)}
        for places, known in self._batches(table, np.flatnonzero(self._unknown(table).any(axis=1))):

            def choose(site: Index, chances: Array, known: Any = known, at: Any = places) -> Array:
                weights = (chances + 1e-30) * known[site].tensor.data
                drawn = self.backend.to_host(draw(weights, self.backend, random))
                table[at, column[site]] = drawn
                return self._mask(site, drawn)

            with repeating(self.tree):
                self._walk(known, choose)
        return table

    def marginals(self, rows: Any) -> dict[Index, np.ndarray]:
        """For each site, its probabilities given each row: an array of (rows, the site's size)."""
        require_untracked("Distribution.marginals()", *self._tracked)
        table = self._table(rows)
        found = {site: np.empty((len(table), size)) for site, size in self.tree.dims.items()}
        for places, known in self._batches(table, np.arange(len(table))):

            def note(site: Index, chances: Array, known: Any = known, at: Any = places) -> Array:
                weights = self.backend.to_host((chances + 1e-30) * known[site].tensor.data)
                found[site][at] = (weights / weights.sum(0)).T
                return known[site].tensor.data

            self._walk(known, note)
        return found

    def bond_information(self, rows: Any) -> np.ndarray:
        """For each of the tree's `splits`, the rows' mean of ln p(a, b) / (p(a) p(b)), in nats."""
        require_untracked("Distribution.bond_information()", *self._tracked)
        table, totals = as_points(self.tree, rows), dict[Index, Any]()
        if not len(table):
            raise ValueError("there are no rows")
        for _, known in self._batches(table, np.arange(len(table))):
            nothing = self._evidence(np.full_like(table[:1], -1))
            (inside, outside), (all_in, all_out) = map(self._both_ways, (known, nothing))
            for bond in self.tree.below:
                # Each message's scale is once above the fraction and once below, so it cancels.
                joint, first, second, total = (
                    np.log(abs(np.asarray(self._paired(a[bond], b[bond]))) + 1e-300)
                    for a, b in (
                        (inside, outside),
                        (inside, all_out),
                        (all_in, outside),
                        (all_in, all_out),
                    )
                )
                totals[bond] = totals.get(bond, 0) + (joint - first - second + total).sum()
        bonds = (leg for leg in self.tree.topology.holders if leg in totals)
        return np.array([totals[bond] / len(table) for bond in bonds])

    def _paired(self, first: Vectors, second: Vectors) -> Tensor:
        pair = sorted((first.tensor, second.tensor), key=lambda tensor: tensor.shape[-1])
        pair[0] = pair[0].select({SAMPLE: 0}) if pair[0].shape != pair[1].shape else pair[0]
        return contract(*pair, output=[SAMPLE])

    def _both_ways(self, known: dict[Index, Vectors]) -> tuple[dict[Index, Vectors], ...]:
        inside, outside = self._upwards(known), dict[Index, Vectors]()
        for node, up in self.tree.downwards():
            around = {
                i: outside[i] if i is up else inside[i] for i in self.tree.tensors[node].indices
            }
            for leg in [i for i in around if i in self.tree.below and i is not up]:
                outside[leg] = self._message(
                    node, [v for i, v in around.items() if i is not leg], leg
                )
        return inside, outside

    def _logs(self, values: Vectors) -> np.ndarray:
        scales = values.log_scale
        with np.errstate(divide="ignore"):
            logs = np.log(abs(np.asarray(values.tensor)))
        return logs + (scales if isinstance(scales, float) else self.backend.to_host(scales))  # type: ignore[no-any-return]

    def _batches(
        self, table: np.ndarray, places: np.ndarray
    ) -> Iterator[tuple[np.ndarray, dict[Index, Vectors]]]:
        held = sum(self.tree.size(bond) ** self.power for bond in self.tree.below)
        widest = max(math.prod(tensor.shape) for tensor in self.tree.tensors) if len(places) else 1
        for part in chunks(len(places), held + widest + sum(self.tree.dims.values()), 8192):
            yield places[part], self._evidence(table[places[part]])

    def _evidence(self, table: np.ndarray) -> dict[Index, Vectors]:
        columns = zip(self.tree.sites, table.T, strict=True)
        return {s: Vectors(trusted(self._mask(s, values), (s, SAMPLE))) for s, values in columns}

    def _mask(self, site: Index, values: np.ndarray) -> Array:
        size = self.tree.size(site)
        allowed = np.concatenate([np.eye(size), self._sets[site], np.ones((1, size))]).T[:, values]
        return self.backend.from_host(allowed.astype(self._real))

    def _message(self, node: int, incoming: list[Vectors], leg: Index) -> Vectors:
        tensor, bonds = self.tree.tensors[node], self.tree.below
        legs: list[Index] = [] if leg is None else [leg]
        if self.power == 2:
            incoming = [Vectors(tensor.adjoint(bonds)), *incoming]
            legs += [primed(leg)] * (leg in bonds)
        if not any(SAMPLE in vectors.tensor.indices for vectors in incoming):  # a lone site
            incoming = [*incoming, Vectors(self._ones)]
        return join(tensor, incoming, *legs)

    def _upwards(self, known: dict[Index, Vectors]) -> dict[Index, Vectors]:
        inside, some = dict(known), known[self.tree.sites[0]].tensor
        self._ones = trusted(self.backend.xp.ones_like(some.data[0]), (SAMPLE,))
        for node, up in reversed(list(self.tree.downwards())[1:]):
            legs = self.tree.tensors[node].indices
            inside[up] = self._message(node, [inside[i] for i in legs if i is not up], up)
        return inside

    def _walk(self, known: dict[Index, Vectors], settle: Callable[[Index, Array], Array]) -> None:
        """Give each site in turn its chances given all the others' masks, for a new mask."""
        tree, inside = self.tree, self._upwards(known)

        def visit(node: int, above: list[Vectors]) -> Descent:
            legs = [leg for leg in tree.tensors[node].indices if leg is not tree.up[node]]
            for leg in legs:
                arriving = self._message(node, above + [inside[i] for i in legs if i != leg], leg)
                if leg in tree.below:
                    inside[leg] = yield visit(tree.below[leg], [arriving])
                else:
                    mask = settle(leg, self._chances(arriving.tensor.data.real))
                    inside[leg] = Vectors(trusted(mask, (leg, SAMPLE)))
            return self._message(node, [inside[leg] for leg in legs], tree.up[node])

        with self.backend.active():
            descend(visit(tree.centre, []))

    def _chances(self, weights: Array) -> Array:
        if self.power == 1:  # the sign is that of the values so far, which is not theirs to give
            weights = weights * self.backend.xp.sign(weights.sum(0))
        weights = weights.clip(0, None)
        weights = weights / (weights.sum(0) + 1e-37)
        if self.power == 1:
            weights = weights.clip(_LEAST_SHARE / len(weights), None)
            weights = weights / weights.sum(0)
        return weights
