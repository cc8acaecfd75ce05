"""The shapes of hidden Markov trees, and the parameters from which EM begins on each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree

import tngraph as tg
from tngraph.algorithms.generative.rows import Rows, chances, surveyed
from tngraph.algorithms.tables.columns import Column

_NODE_LOAD = 3  # binary columns, or their like, that are worth a hidden state of their own
_STAYING = 0.8  # a state's chance to be like its parent's
_SEEDING, _COPYING = 0.7, 0.995  # its chance to emit its seed row's value; or its own value
_SEED_WIDTH = 0.1  # in quantiles
_CLASSES = 4


@dataclass(frozen=True, eq=False)
class Layout:
    """As in `tg.HiddenTree`."""

    parents: np.ndarray
    holders: np.ndarray

    def start(
        self, columns: Sequence[Column], states: int, rows: Rows, random: np.random.Generator
    ) -> tg.HiddenTree:
        raise NotImplementedError

    def _tree(self, step: np.ndarray, emissions: Sequence[np.ndarray]) -> tg.HiddenTree:
        transitions = np.tile(step / step.sum(1, keepdims=True), (len(self.parents), 1, 1))
        transitions[0] = 1 / len(step)
        emissions = [own / own.sum(0) for own in emissions]
        return tg.HiddenTree(self.parents, self.holders, transitions, emissions)


class Hierarchy(Layout):
    """Hidden classes of groups of columns, and classes of those. It suits common causes."""

    @classmethod
    def on(cls, shape: tg.Topology, columns: Sequence[Column]) -> Self:
        """A node of the shape shares its parent's state until enough hangs from it. That saves
        parameters and time, and shortens the way between distant columns."""
        visits = shape.downwards(shape.middle())
        loads: dict[object, float] = {site: column.size - 1 for site, column in enumerate(columns)}
        own_state = set()
        for node, up in reversed(visits):
            loads[up] = sum(loads[leg] for leg in shape.nodes[node] if leg is not up)
            if loads[up] >= _NODE_LOAD or up is None:
                own_state.add(node)
                loads[up] = _NODE_LOAD / 3
        parents: list[int] = []
        above: dict[object, int] = {None: -1}
        for node, up in visits:
            hidden = above[up]
            if node in own_state:
                parents.append(hidden)
                hidden = len(parents) - 1
            above.update(dict.fromkeys(shape.nodes[node], hidden))
        return cls(np.array(parents), np.array([above[site] for site in range(len(columns))]))

    def start(
        self, columns: Sequence[Column], states: int, rows: Rows, random: np.random.Generator
    ) -> tg.HiddenTree:
        """Each state begins near one row, as the centres of k-means do."""
        seeds = rows.codes[random.choice(len(rows.codes), states, p=rows.weights)]
        emissions = []
        for column, values in zip(columns, seeds.T, strict=True):
            marginal = chances(column)[:, None]
            if column.continuous:
                quantiles = marginal.cumsum(0) - marginal / 2
                distances = (quantiles - quantiles[values].T) / _SEED_WIDTH
                near = marginal * np.exp(-(distances**2) / 2)
            else:
                near = np.arange(column.size)[:, None] == values
            emissions.append(
                _blended(np.where(values < 0, marginal, near), _SEEDING, marginal, random)
            )
        return self._tree(_STAYING * np.eye(states) + (1 - _STAYING) / states, emissions)


class ChowLiu(Layout):
    """A state for each column, on the tree of the most informative pairs (Liu and Van den Broeck,
    2021). It suits columns that cause each other, as those of a sequence do."""

    @classmethod
    def on(cls, rows: Rows, columns: Sequence[Column], random: np.random.Generator) -> Self:
        codes, weights, _ = surveyed(rows, columns, random)
        information = tg.topologies.mutual_information(codes, weights)
        tree = minimum_spanning_tree(np.triu(information.max() + 1 - information, 1))
        order, before = breadth_first_order(tree, information.sum(1).argmax(), directed=False)
        holders = np.argsort(order)
        return cls(np.append(-1, holders[before[order[1:]]]), holders)

    def start(
        self, columns: Sequence[Column], states: int, rows: Rows, random: np.random.Generator
    ) -> tg.HiddenTree:
        """A state is its column's value and one of a few classes, which tend to be its parent's."""
        emissions = []
        for column in columns:
            marginal, groups = chances(column)[:, None], column.groups(states)
            copies = groups[:, None] == np.arange(states) % (groups.max() + 1)
            emissions.append(_blended(marginal * copies, _COPYING, marginal, random))
        most = max(column.groups(states).max() + 1 for column in columns)
        classes = np.arange(states) * min(_CLASSES, states // most) // states
        step = (classes[:, None] == classes) + (1 - _STAYING) / _CLASSES
        return self._tree(step * random.uniform(0.5, 1.5, step.shape), emissions)


def _blended(
    weights: np.ndarray, share: float, marginal: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """With a little noise, which parts states that would begin alike."""
    blend = share * weights / weights.sum(0) + (1 - share) * marginal
    return np.asarray(blend * random.uniform(0.9, 1.1, blend.shape))
