"""Born machines (Han and others, 2018; Cheng and others, 2019) and adaptive tensor trees
(Harada, Okubo and Kawashima, 2024)."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.generative.likelihood import improved, least_informative
from tngraph.algorithms.generative.rows import Rows
from tngraph.algorithms.generative.sweeper import Sweeper, Swept
from tngraph.algorithms.generative.training import SweptDensity

_STEPS = 3  # on each block; more would be undone by its neighbours' steps
_FIRST_BOND, _GROWTH = 4, 1.3
_MARGIN = 1e-3  # nats by which a new grouping must be better
_MOST_PILOTS, _PILOT_SWEEPS, _INFORMATION_COST = 5, 12, 0.2
_LEAST_PILOT_ROWS, _MOST_PILOT_ENTRIES, _MOST_PILOT_SITES = 1000, 400_000, 64


class _Pilot(NamedTuple):
    tree: tg.Tree
    cost: float


@dataclass(eq=False, repr=False)
class BornMachine(SweptDensity):
    """p(x) = tree(x)^2, by maximum likelihood."""

    def _start(
        self,
        rows: Rows,
        marginals: list[np.ndarray],
        shape: tg.Topology,
        random: np.random.Generator,
    ) -> tg.Tree:
        """Independent columns, and on each bond a second direction for the sweeps to grow from."""
        shape = shape.binary() if self._regroups else shape
        sizes = shape.bond_limits(dict(enumerate(map(len, marginals))), min(2, self.max_bond))
        tensors = []
        for legs in shape.nodes:
            array = 0.1 * random.random([sizes[leg] for leg in legs])
            array[tuple(0 if isinstance(leg, tg.Bond) else slice(None) for leg in legs)] = 1
            roots = (tg.Tensor(marginals[i] ** 0.5, [i]) for i in legs if isinstance(i, int))
            tensors.append(tg.contract(tg.Tensor(array, legs), *roots, output=legs))
        return tg.Tree(tensors, shape.sites)

    def _sweeper(self, tree: tg.Tree, cautious: bool, fresh: bool) -> Sweeper:
        return _LikelihoodSweeper(tree, self.max_bond, self._regroups, cautious, fresh)


class _LikelihoodSweeper(Sweeper):
    def __init__(
        self, tree: tg.Tree, max_bond: int, regroups: bool, cautious: bool, fresh: bool
    ) -> None:
        super().__init__(tree.to(dtype=np.float32).normalised())
        self.max_bond, self.regroups, self.cautious = max_bond, regroups, cautious
        # A bond that grows slowly gives the held-out rows a choice, and the tree time to move.
        first = _FIRST_BOND if cautious or regroups else max_bond
        self.bond: float = min(max(first, tree.max_bond), max_bond) if fresh else tree.max_bond
        self.nodes = 2 if fresh or self.bond < max_bond else 1

    def sweep(self, rows: Rows, stalls: float) -> Swept:
        messages, tree = self.messages(rows), self.tree
        weights = tg.Tensor(rows.weights, [tg.SAMPLE]).to(tree.backend, tree.dtype)
        if stalls > self.regroups and self.bond == self.max_bond:
            self.nodes = 1  # which truncates nothing, so it never raises the loss
        noise = 0.5 / math.sqrt(rows.observations) if self.cautious else 0.0
        cut: Any = _Significant(int(self.bond), noise) if self.nodes == 2 else tg.linalg.qr
        regrouped = False
        for block in tg.sweep(tree, self.nodes):
            incoming = messages.into(block.legs)
            vectors = [message.tensor for message in incoming]
            tensor, loss = improved(block.tensor, vectors, weights, _STEPS)
            behind = block.behind
            if self.regroups and len(block.nodes) == 2:
                behind = least_informative(tensor, vectors, weights, block.groupings(), _MARGIN)
            regrouped |= behind != block.behind
            block.commit(tensor, cut, behind)
        self.bond = min(self.bond * _GROWTH, self.max_bond)
        scales = sum(message.log_scale for message in incoming) * weights.data
        return Swept(tree, loss - 2 * float(tree.backend.to_host(scales.sum())), regrouped)


@dataclass(frozen=True)
class _Significant(tg.Factoriser):
    """Each entry is uncertain by `noise`, which sets a floor under which singular values mean
    nothing. Directions of weight zero stay, since the neighbouring bonds grow through them."""

    bond: int
    noise: float

    def split(self, tensor: tg.Tensor, left: Any, bond: Any = None) -> tg.Split:
        if not self.noise:
            return tg.Truncation(self.bond, spare=self.bond).split(tensor, left, bond)
        rows = math.prod(map(tensor.size, left))
        floor = self.noise * (math.sqrt(rows) + math.sqrt(math.prod(tensor.shape) / rows))
        kept = tg.Truncation(self.bond, floor=floor, spare=1).split(tensor, left, bond)
        assert kept.values is not None
        # The noise is part of every value, and is taken out of all but the largest.
        values = kept.values[: kept.rank]
        shares = np.sqrt(1 - (floor / np.maximum(values, floor)) ** 2)
        shares[0] = 1
        weights = tg.Tensor(shares, [kept.bond]).to(tensor.backend, tensor.dtype)
        right = tg.contract(kept.right, weights, output=kept.right.indices)
        shrinkage = np.linalg.norm(values * (1 - shares)) / np.linalg.norm(kept.values)
        return kept._replace(right=right, error=math.hypot(kept.error, shrinkage))


@dataclass(eq=False, repr=False)
class AdaptiveTree(BornMachine):
    """A Born machine that also learns its tree: each split takes the grouping of least mutual
    information. `topology` is where that search starts."""

    topology: Any = "data"

    _regroups = True

    def _start(
        self,
        rows: Rows,
        marginals: list[np.ndarray],
        shape: tg.Topology,
        random: np.random.Generator,
    ) -> tg.Tree:
        """The search is local. So where that is cheap, and the rows can tell trees apart, it is
        first run at a small bond from several shapes, until two agree on the best."""
        tree = super()._start(rows, marginals, shape, random)
        entries = len(rows.codes) * sum(map(len, marginals))
        is_cheap = entries <= _MOST_PILOT_ENTRIES and len(marginals) <= _MOST_PILOT_SITES
        has_choice = len(marginals) > 4 and self.max_bond > 1 and self.max_sweeps >= _PILOT_SWEEPS
        if not (is_cheap and has_choice and rows.observations >= _LEAST_PILOT_ROWS):
            return tree
        pilots = [self._pilot(tree, rows)]
        for _ in range(_MOST_PILOTS - 1):
            shape = tg.topologies.random(len(marginals), random)
            pilots.append(self._pilot(super()._start(rows, marginals, shape, random), rows))
            pilots.sort(key=lambda pilot: pilot.cost)
            if pilots[1].cost - pilots[0].cost < _MARGIN:
                break
        return pilots[0].tree

    def _pilot(self, tree: tg.Tree, rows: Rows) -> _Pilot:
        bond = min(self.max_bond, _FIRST_BOND)
        sweeper = _LikelihoodSweeper(tree.to(self.backend), bond, True, True, True)
        loss = math.inf
        for _ in range(_PILOT_SWEEPS):
            before, (tree, loss, regrouped) = loss, sweeper.sweep(rows, stalls=0)
            if not regrouped and before - loss < 10 * _MARGIN:
                break
        # A wrong tree can fit as well as the right one, by carrying more across its bonds.
        typical = np.searchsorted(rows.weights.cumsum(), (np.arange(2000) + 0.5) / 2000)
        information = tg.Distribution(tree).bond_information(rows.codes[typical]).sum()
        return _Pilot(tree.to(dtype=float), loss + _INFORMATION_COST * information)
