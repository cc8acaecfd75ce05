"""The operator as the blocks of one tree see it, with the lower states lifted out of reach."""

import math
from collections.abc import Callable

import numpy as np

import tngraph as tg
from tngraph.algorithms.eigenstates.problem import Problem

Operator = Callable[[tg.Array], tg.Array]
Diagonal = Callable[[], np.ndarray]
_LEAST_OVERLAP = 1e-6  # that a lower state can have with a block, for it to bar a direction


class Hamiltonian:
    def __init__(self, problem: Problem, tree: tg.Tree) -> None:
        self.problem, self.tree = problem, tree
        self.environments = tg.Environments(tree, problem.H)
        self._overlaps = [tg.Overlaps(tree, state) for state in problem.lower]
        self._allowed_bond, self._most_entries = problem.allowed_bond(), problem.most_entries(tree)

    def on_one(self, block: tg.Block) -> tuple[Operator, Diagonal | None]:
        """With a function for its diagonal, if that costs little."""
        effective = self.environments.effective(block)
        return self._penalised(effective, block), getattr(effective, "diagonal", None)

    def on_many(self, block: tg.Block) -> Operator:
        return self._penalised(self.environments.effective_on_many(block), block)

    def energy(self) -> float:
        """Of the tree, with its penalty."""
        total = self.environments.expectation().item().real
        for overlaps in self._overlaps:
            total += self.problem.penalty * abs(overlaps.expectation().item()) ** 2
        return float(total / self.tree.norm() ** 2)

    def factoriser(self, block: tg.Block, kept: int, expanded: int, cutoff: float) -> tg.Expansion:
        """It truncates to one bond, and then adds new directions up to the other."""
        room = self._room(block)
        truncation = tg.Truncation(min(kept, room), math.sqrt(cutoff))
        return tg.Expansion(self.environments, min(expanded, room), truncation, self.problem.random)

    def _room(self, block: tg.Block) -> int:
        """The widest that a block's new bond can be, for the sizes of the two nodes on it."""
        behind = math.prod(map(block.tensor.size, block.behind))
        beyond = math.prod(block.tensor.shape) // behind
        if len(block.nodes) == 1 and block.ahead is not None:
            beyond = math.prod(self.tree[self.tree.below[block.ahead]].shape) // beyond
        return max(self._most_entries // max(behind, beyond), self._allowed_bond)

    def _penalised(self, apply: Operator, block: tg.Block) -> Operator:
        if not self._overlaps:
            return apply
        projections = [overlaps.projection(block).vector() for overlaps in self._overlaps]
        lower = self.tree.backend.xp.stack(projections)
        _, overlaps, directions = tg.linalg.svd(lower)
        barred = directions[: np.count_nonzero(overlaps > _LEAST_OVERLAP)]
        if 2 * len(barred) > lower.shape[1]:  # so small a block must be free to trade them off
            return lambda arrays: apply(arrays) + self.problem.penalty * _along(lower, arrays)

        def on_the_rest(arrays: tg.Array) -> tg.Array:
            forbidden = _along(barred, arrays)
            images = apply(arrays - forbidden)
            return images - _along(barred, images) + self.problem.penalty * forbidden

        return on_the_rest if len(barred) else apply


def _along(rows: tg.Array, arrays: tg.Array) -> tg.Array:
    """The sum of |row><row| on one array, or on a stack of them."""
    weights = arrays.reshape(-1, rows.shape[1]) @ rows.conj().T
    return (weights @ rows).reshape(arrays.shape)
