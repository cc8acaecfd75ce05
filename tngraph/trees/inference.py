"""Probabilities under evidence that differs from row to row."""

from collections.abc import Collection, Mapping
from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from tngraph.backends import HOST, Array
from tngraph.graph.randomness import Seed
from tngraph.graph.tensor import Index
from tngraph.linalg.tracking import require_untracked
from tngraph.support.lazy import cached_property
from tngraph.trees import charges, completions, gauge, grading, information, queries, sampling
from tngraph.trees.binary import Node, binary_nodes, merged
from tngraph.trees.completions import Completions
from tngraph.trees.entries import amplitudes
from tngraph.trees.partners import require_tree
from tngraph.trees.samples import as_points
from tngraph.trees.skeleton import Skeleton
from tngraph.trees.walks import Walks, suits_lockstep

_MERGED_SIZE = 16  # of merged sites that may hold unknown values
_TABULATED_SIZE = 256  # of those in complete rows
_LEAST_SAFE_LOG = -1200.0  # under which a term that underflowed on the way may have mattered


class Distribution:
    """The distribution of a tree, which holds amplitudes with `power` 2 and probabilities with 1.

    Rows are integers, with a column for each site, and -1 is a value that is not known. `sets`
    maps sites to arrays of (k, the site's size) of weights from 0 to 1. At such a site, the value
    size + j is not known either, but weights the site's values by row j of that array.

    A tree of probabilities may have negative entries, as estimates do. So its distribution is
    defined one site at a time, by conditionals that are raised to be positive.

    Results are NumPy arrays. A tree of amplitudes on a device scores complete rows and draws
    samples there. All other queries copy it to the host, once.
    """

    def __init__(
        self, tree: Skeleton, power: int = 2, sets: Mapping[Index, ArrayLike] | None = None
    ) -> None:
        if power not in (1, 2):
            raise ValueError(f"power must be 1 or 2, not {power!r}")
        require_tree(tree, "the first argument")
        tree = charges.unsigned(tree) if power == 2 else grading.without_charges(tree)
        self.tree, self.power, self.backend = gauge.normalised(tree.detached()), power, tree.backend
        self._tracked = [t.data for t in tree.tensors if getattr(t.data, "requires_grad", False)]
        self._sizes = np.array(list(tree.dims.values()))
        checked = {site: _as_sets(tree, site, given) for site, given in (sets or {}).items()}
        self._sets = [checked.get(site, np.empty((0, size))) for site, size in tree.dims.items()]
        self._by_summed: dict[frozenset[int], Walks] = {}

    def log_probabilities(self, rows: Array) -> np.ndarray:
        """Each row's natural log-probability, with its unknown values summed out."""
        require_untracked("Distribution.log_probabilities()", *self._tracked)
        table = self._table(rows)
        if self.power == 1:
            return queries.signed_scores(self._lockstep, table)
        unknown = self._unknown(table)
        if not unknown.any():
            return self._complete_scores(table)
        logs, partial = np.empty(len(table)), unknown.any(axis=1)
        logs[partial] = queries.scores(self._rowwise(), table[partial])
        if not partial.all():
            logs[~partial] = self._complete_scores(table[~partial])
        return logs

    def sample(self, count: int, seed: Seed = None) -> np.ndarray:
        """`count` exact samples, as an array of (count, sites)."""
        if count < 0:
            raise ValueError(f"the number of samples must be >= 0, not {count}")
        if self.power == 2 and not (suits_lockstep(self.tree) and self.tree.dtype.kind == "f"):
            return sampling.sample(self.tree, count, seed)
        return queries.samples(self._lockstep, count, np.random.default_rng(seed))

    def complete(self, rows: Array, seed: Seed = None) -> np.ndarray:
        """The rows, with their unknown values drawn given the known ones."""
        table, random = self._table(rows), np.random.default_rng(seed)
        if self.power == 1:
            return queries.lockstep_draws(self._lockstep, table, random)
        return queries.draws(self._rowwise(), table, self._unknown(table), random)

    def conditionals(self, rows: Array) -> dict[Index, np.ndarray]:
        """The `marginals` of the unknown values alone.

        For each site, an array of (the rows in which it is not known, in order; the site's size).
        """
        require_untracked("Distribution.conditionals()", *self._tracked)
        table = self._table(rows)
        unknown = self._unknown(table)
        if self.power == 1:
            pairs = zip(queries.signed_marginals(self._lockstep, table), unknown.T, strict=True)
            found = [chances[where] for chances, where in pairs]
        else:
            found = queries.conditionals(self._rowwise(), table, unknown)
        return dict(zip(self.tree.sites, found, strict=True))

    def marginals(self, rows: Array) -> dict[Index, np.ndarray]:
        """For each site, its probabilities given each row: an array of (rows, the site's size)."""
        require_untracked("Distribution.marginals()", *self._tracked)
        table = self._table(rows)
        if self.power == 1:
            found = queries.signed_marginals(self._lockstep, table)
        else:
            found = queries.marginals(self._rowwise(), table, self._unknown(table))
        return dict(zip(self.tree.sites, found, strict=True))

    @overload
    def likeliest(
        self, rows: Array, count: None = None, summed: Collection[Index] = ()
    ) -> np.ndarray: ...
    @overload
    def likeliest(self, rows: Array, count: int, summed: Collection[Index] = ()) -> Completions: ...
    def likeliest(
        self, rows: Array, count: int | None = None, summed: Collection[Index] = ()
    ) -> np.ndarray | Completions:
        """The rows, with their unknown values at the jointly likeliest.

        That is exact for up to 512 joint values. Beyond that it is a beam search, whose result is
        possible if the row is. Unknown values at the `summed` sites are summed out, and stay.

        With `count`, the result is a pair: that many completions of each row, the best first, as
        an array of (rows, count, sites); and their log-probabilities, which include the weights of
        sets. Where a row has fewer, the rest repeat its best, with -inf.
        """
        if count is not None:
            require_untracked("Distribution.likeliest()", *self._tracked)
            if count < 1:
                raise ValueError(f"count must be at least 1, not {count}")
        for site in summed:
            self.tree.size(site)
        table, left = self._table(rows), set(summed)
        flags = np.array([site in left for site in self.tree.sites])
        walks = self._rowwise(flags)
        if self.power == 1:
            found = completions.signed_likeliest(walks, self._lockstep, table, count or 1, flags)
        else:
            found = completions.likeliest(walks, table, count or 1, flags)
        return found.rows[:, 0] if count is None else found

    def bond_information(self, rows: Array) -> np.ndarray:
        """For each of the tree's `splits`, the rows' mean of ln p(a, b) / (p(a) p(b)), in nats."""
        require_untracked("Distribution.bond_information()", *self._tracked)
        table = as_points(self.tree, rows)
        if not len(table):
            raise ValueError("there are no rows")
        return information.bond_information(self.tree, self.power, table)

    def _table(self, rows: Array) -> np.ndarray:
        return as_points(self.tree, rows, -1, [len(sets) for sets in self._sets])

    def _unknown(self, table: np.ndarray) -> np.ndarray:
        unknown = table < 0
        if any(map(len, self._sets)):
            unknown |= table >= self._sizes
        return unknown

    def _complete_scores(self, table: np.ndarray) -> np.ndarray:
        if not suits_lockstep(self.tree):
            return self._batched_scores(table)
        logs = queries.complete_scores(self._tabulated, table)
        if len(doubtful := np.flatnonzero(logs < _LEAST_SAFE_LOG)):
            logs[doubtful] = self._batched_scores(table[doubtful])
        return logs

    def _batched_scores(self, table: np.ndarray) -> np.ndarray:
        values, log_scales = amplitudes(self.tree, table)
        with np.errstate(divide="ignore"):
            logs = np.log(abs(np.asarray(values))) + self.backend.to_host(log_scales)
        return np.asarray(2 * logs)

    @cached_property
    def _nodes(self) -> list[Node]:
        tree, double = self.tree, np.promote_types(self.tree.dtype, float)
        arrays = [np.asarray(self.backend.to_host(array), double) for array in tree.arrays]
        if tree.dtype != double:  # its isometries hold only to its own precision
            tree = gauge.normalised(tree.with_arrays(arrays, 0))
        elif self.backend is not HOST:
            tree = tree.with_arrays(arrays, 0)
        return binary_nodes(tree, self.power)

    @cached_property
    def _lockstep(self) -> Walks:
        return self._walks(self._nodes, downwards=False)

    def _rowwise(self, summed: ArrayLike = ()) -> Walks:
        # Small sites are settled several at a time, which those that are summed out cannot be.
        apart = frozenset(np.flatnonzero(summed).tolist())
        if apart not in self._by_summed:
            nodes = merged(self._nodes, _MERGED_SIZE, apart)
            self._by_summed[apart] = self._walks(nodes, downwards=True)
        return self._by_summed[apart]

    @cached_property
    def _tabulated(self) -> Walks:
        return self._walks(merged(self._nodes, _TABULATED_SIZE), downwards=False)

    def _walks(self, nodes: list[Node], downwards: bool) -> Walks:
        isometric = self.power == 2 and self.tree.dtype.kind != "c"
        return Walks(nodes, self._sets, self.power, isometric, downwards)


def _as_sets(tree: Skeleton, site: Index, given: ArrayLike) -> np.ndarray:
    weights, size = np.array(given, float), tree.size(site)
    if site not in tree.dims:
        raise ValueError(f"the tree has no site {site!r}")
    if weights.ndim != 2 or weights.shape[1] != size:
        raise ValueError(f"site {site!r} needs sets of the shape (k, {size}), not {weights.shape}")
    if not ((weights >= 0) & (weights <= 1)).all():
        raise ValueError(f"the sets of site {site!r} must hold weights from 0 to 1")
    return weights
