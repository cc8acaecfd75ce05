"""One model's way to improve its tree, a sweep at a time."""

from typing import NamedTuple

import tngraph as tg
from tngraph.algorithms.generative.rows import Rows


class Swept(NamedTuple):
    tree: tg.Tree
    loss: float
    regrouped: bool = False


class Sweeper:
    """It changes its tree. The rows may differ from sweep to sweep."""

    def __init__(self, tree: tg.Tree) -> None:
        self.tree = tree
        self._rows: Rows | None = None

    def sweep(self, rows: Rows, stalls: float) -> Swept:
        """`stalls` is how many sweeps in a row have not paid."""
        raise NotImplementedError

    def messages(self, rows: Rows) -> tg.Messages[tg.Vectors]:
        if rows is not self._rows:
            if self._rows is not None:  # a new tree, which the old messages do not watch
                self.tree = self.tree.copy()
            features = tg.one_hot(self.tree, rows.codes)
            self._rows, self._messages = (
                rows,
                tg.sample_messages(self.tree, features, len(rows.codes)),
            )
        return self._messages
