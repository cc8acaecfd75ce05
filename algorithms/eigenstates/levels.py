"""Several states on one basis, swept together, so that they cannot stick in the wrong order."""

from collections.abc import Sequence
from typing import Self

import numpy as np

import tngraph as tg
from tngraph.algorithms.checkpoints import Progress
from tngraph.algorithms.eigenstates.hamiltonian import Hamiltonian
from tngraph.algorithms.eigenstates.preconditioner import preconditioner
from tngraph.algorithms.eigenstates.problem import CUTOFF, Problem

_LEVEL = tg.Bond()
_STEPS = 6  # of the local solver
_LARGE_BLOCK = 2**14  # entries, past which half as many pay better
_FIRST_VECTORS = 160  # of its first solve, which is at a leaf and picks the levels from the basis
_SPARE = 4  # for so many directions of a bond, a new one is tried


class Levels:
    """The basis is a tree's isometries. At its centre, each level has a tensor of its own."""

    def __init__(self, problem: Problem, basis: tg.Tree, count: int) -> None:
        """It has no levels yet: those come from `spanning` or `restored`."""
        self.problem, self.basis, self.count = problem, basis, count
        self.hamiltonian = Hamiltonian(problem, basis)
        self.rank = 0
        """The largest that the last sweep kept at a bond."""
        self.loss = 0.0
        """The energy that its truncations cost a level, on average."""
        self.energies: np.ndarray
        self._centre: tg.Tensor

    @classmethod
    def spanning(cls, problem: Problem, states: Sequence[tg.Tree], count: int) -> Self:
        """The basis spans these states, of one topology, and has the first one's centre."""
        halves = (state / 2 for state in states[1:])  # so that they cannot cancel the first
        levels = cls(problem, sum(halves, states[0]).normalised(), count)
        block, xp = levels._centre_block(), levels.basis.backend.xp
        guesses = xp.stack([levels._projection(state).buffer for state in states])
        levels._solve(block, guesses, max(_FIRST_VECTORS // count, _STEPS))
        return levels

    def progress(self) -> Progress:
        return {
            "basis": self.basis,
            "centre": self._centre,
            "leg": _LEVEL,
            "figures": (self.count, self.energies, self.rank, self.loss),
        }

    @classmethod
    def restored(cls, problem: Problem, saved: Progress, backend: tg.Backend) -> Self:
        count, *figures = saved["figures"]
        levels = cls(problem, saved["basis"].to(backend), count)
        levels.energies, levels.rank, levels.loss = figures
        levels._centre = saved["centre"].rename({saved["leg"]: _LEVEL}).to(backend)
        return levels

    def sweep(self, bond: int) -> None:
        self.rank, self.loss, was_cut = 0, 0.0, False
        for block in tg.sweep(self.basis, 1):
            guesses = tg.unstacked(self._centre, _LEVEL, block.tensor)
            if was_cut:
                self.loss += max(self._mean_energy(block, guesses) - self.energies.mean(), 0)
            is_large = block.tensor.entries > _LARGE_BLOCK
            self._solve(block, guesses, _STEPS // 2 if is_large else _STEPS)
            if block.splits:
                was_cut = self._move_on(block, bond)

    def overlaps(self, state: tg.Tree) -> np.ndarray:
        """<level|state>, for each level."""
        found = tg.contract(self._centre.conj(), self._projection(state))
        return np.asarray(found)

    def lowest(self, lower: Sequence[tg.Tree] = ()) -> tg.Tree:
        """The mixture of the levels of least energy that is orthogonal to these states."""
        matrix = np.diag(self.energies - self.energies[0])
        for overlaps in map(self.overlaps, lower):
            matrix = matrix + self.problem.penalty * np.outer(overlaps, overlaps.conj())
        state, mixture = self.basis.copy(), np.linalg.eigh(matrix).eigenvectors[:, 0]
        weights = tg.Tensor(mixture, [_LEVEL]).to(state.backend, state.dtype)
        state.replace({state.centre: tg.contract(self._centre, weights)})
        return state.normalised()

    def _solve(self, block: tg.Block, guesses: tg.Array, steps: int) -> None:
        apply, random = self.hamiltonian.on_many(block), self.problem.random
        inverse = preconditioner(self.hamiltonian, block, guesses, self.problem.accuracy)
        self.energies, arrays = tg.linalg.davidson(
            apply, guesses, self.count, steps, inverse, random
        )
        self._centre = tg.stacked(block.tensor, arrays, _LEVEL)

    def _move_on(self, block: tg.Block, bond: int) -> bool:
        """Returns whether the bond was too small for the levels."""
        factoriser = self.hamiltonian.factoriser(block, bond, bond + bond // _SPARE, CUTOFF)
        split = factoriser.split(self._centre, block.behind)
        self.rank = max(self.rank, factoriser.rank)
        self._centre = tg.contract(split.right, self.basis[self.basis.below[block.ahead]])
        block.commit(split._replace(right=split.right.select({_LEVEL: 0})))
        return split.error**2 > CUTOFF

    def _mean_energy(self, block: tg.Block, arrays: tg.Array) -> float:
        images = self.hamiltonian.on_many(block)(arrays)
        return tg.linalg.dot(arrays, images) / tg.linalg.dot(arrays, arrays)

    def _centre_block(self) -> tg.Block:
        return tg.Block(self.basis, (self.basis.centre,), None)

    def _projection(self, state: tg.Tree) -> tg.Tensor:
        return tg.Overlaps(self.basis, state).projection(self._centre_block())
