"""Exact DMRG for distributions (Stokes and Terilla, 2019)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

import tngraph as tg
from tngraph.algorithms.generative.rows import Rows
from tngraph.algorithms.generative.sweeper import Sweeper, Swept
from tngraph.algorithms.generative.training import SweptDensity

_GROUP, _INSIDE = tg.Bond(), tg.Bond()


@dataclass(eq=False, repr=False)
class ExactDMRG(SweptDensity):
    """p(x) = tree(x)^2, with the largest overlap with the square roots of the rows' frequencies.

    Each step is one weighted sum. It suits short strings that follow a rule, of which many have
    been seen.
    """

    max_bond: int = 3

    def _start(
        self,
        rows: Rows,
        marginals: list[np.ndarray],
        shape: tg.Topology,
        random: np.random.Generator,
    ) -> tg.Tree:
        """The truncated SVD of the sparse target, one bond after another."""
        frame = tg.Tree.product(marginals, shape)
        features, tensors = tg.one_hot(frame, rows.codes), frame.tensors.copy()
        # Sums of random keys tell which rows agree outside a subtree.
        keys = [random.integers(2**64, size=len(p), dtype=np.uint64) for p in marginals]
        whole = sum(own[values] for own, values in zip(keys, rows.codes.T, strict=True))

        def leaf(site: int) -> tuple[tg.Vectors, np.ndarray]:
            vectors = tg.Vectors(tg.Tensor(features(site), (site, tg.SAMPLE)))
            return vectors, keys[site][rows.codes[:, site]]

        def combine(node: int, parts: list[Any], up: Any) -> Any:
            incoming, key = [part[0] for part in parts], sum(part[1] for part in parts)
            legs = [vectors.tensor.indices[0] for vectors in incoming]
            outer = tg.contract(*_weighted(incoming, rows.weights), output=(tg.SAMPLE, *legs))
            groups = np.unique(whole - key, return_inverse=True)[1]
            adding = csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))
            sums = tg.Tensor(adding @ outer.matrix([tg.SAMPLE]), (_GROUP, _INSIDE))
            sums = sums.unfuse(_INSIDE, {leg: outer.size(leg) for leg in legs})
            if up is None:
                tensors[node] = sums.select({_GROUP: 0})
                return None
            density = tg.contract(sums, sums.adjoint(legs))
            tensors[node] = tg.factor(density, legs, tg.Truncation(self.max_bond), up).left
            return tg.join(tensors[node], incoming, up), key

        tg.fold(frame, leaf, combine)
        return tg.Tree(tensors, shape.sites)

    def _sweeper(self, tree: tg.Tree, cautious: bool, fresh: bool) -> Sweeper:
        return _OverlapSweeper(tree.copy())


class _OverlapSweeper(Sweeper):
    def sweep(self, rows: Rows, stalls: float) -> Swept:
        messages, tree = self.messages(rows), self.tree
        weights = tree.backend.from_host(rows.weights)
        for block in tg.sweep(tree, 1):
            incoming = messages.into(block.legs)
            best = tg.contract(*_weighted(incoming, weights), output=block.legs)
            block.commit(best / best.norm())
        scale = tree.backend.to_host(_log_scales(incoming, weights).max())
        return Swept(tree, -2 * (math.log(best.norm()) + float(scale)))  # of the squared overlap


def _log_scales(incoming: list[tg.Vectors], weights: tg.Array) -> tg.Array:
    log = tg.backend_of(weights).xp.log
    return sum((vectors.log_scale for vectors in incoming), log(weights) / 2)


def _weighted(incoming: list[tg.Vectors], weights: tg.Array) -> list[tg.Tensor]:
    """The vectors, and the rows' roots times their scales, relative to the largest."""
    logs = _log_scales(incoming, weights)
    roots = tg.backend_of(weights).xp.exp(logs - logs.max())
    return [tg.Tensor(roots, [tg.SAMPLE]), *(vectors.tensor for vectors in incoming)]
