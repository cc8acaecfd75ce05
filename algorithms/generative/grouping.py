"""A tree is trained on groups of cells where a column has many. Within a group, the cells then keep
the shares that they have in the column as a whole."""

from collections.abc import Sequence

import numpy as np

import tngraph as tg
from tngraph.algorithms.generative.rows import Rows, chances, grouped
from tngraph.algorithms.tables.columns import Column

_MOST_CATEGORIES = 32  # that a cautious fit tells apart


class Grouping:
    """A column has at most `max_bond` groups, since a bond will join them to its cells."""

    def __init__(self, columns: Sequence[Column], max_bond: int, cautious: bool) -> None:
        self.groups = []
        for column in columns:
            is_large = column.continuous or (cautious and column.size > _MOST_CATEGORIES)
            self.groups.append(column.groups(max_bond if is_large else column.size))
        self.chances = [
            np.bincount(groups, chances(column))
            for groups, column in zip(self.groups, columns, strict=True)
        ]
        """Of each column's groups."""
        self._isometries: dict[int, np.ndarray] = {}
        for site, (groups, totals) in enumerate(zip(self.groups, self.chances, strict=True)):
            if len(totals) < len(groups):
                roots = np.sqrt(chances(columns[site]) / totals[groups])
                self._isometries[site] = roots[:, None] * np.eye(len(totals))[groups]

    @property
    def is_coarse(self) -> bool:
        return bool(self._isometries)

    def rows(self, rows: Rows) -> Rows:
        return rows._replace(codes=grouped(rows.codes, self.groups))

    def on_cells(self, tree: tg.Tree) -> tg.Tree:
        """Amplitudes of cells, from those of groups. Each large site gets a node of its own."""
        if not self.is_coarse:
            return tree
        tensors = list(tree.tensors)
        for site, isometry in self._isometries.items():
            node, bond = tree.above[site], tg.Bond()
            tensors[node] = tensors[node].rename({site: bond})
            tensors.append(tg.Tensor(isometry, [site, bond]).to(tree.backend, tree.dtype))
        return tg.Tree(tensors, tree.sites)

    def on_groups(self, tree: tg.Tree) -> tg.Tree:
        """The nearest amplitudes of groups, without those nodes."""
        if not self.is_coarse:
            return tree
        tensors = dict(enumerate(tree.tensors))
        for site, isometry in self._isometries.items():
            node = next(node for node, tensor in tensors.items() if site in tensor.indices)
            matrix = tg.Tensor(isometry, [site, "group"]).to(tree.backend, tree.dtype)
            tensor = tg.contract(tensors.pop(node), matrix).rename({"group": site})
            bonds = [leg for leg in tensor.indices if isinstance(leg, tg.Bond)]
            if len(tensor.indices) == 2 and bonds:
                node = next(node for node, other in tensors.items() if bonds[0] in other.indices)
                tensor = tg.contract(tensors[node], tensor)
            tensors[node] = tensor
        return tg.Tree(list(tensors.values()), tree.sites)
