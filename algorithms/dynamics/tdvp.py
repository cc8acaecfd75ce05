"""Evolution by the time-dependent variational principle, with bonds that widen ahead of need."""

import math
import sys
from collections.abc import Iterable
from operator import attrgetter

import numpy as np

import tngraph as tg
from tngraph.algorithms.dynamics.compositions import FOURTH, SECOND, Composition, Stage
from tngraph.algorithms.dynamics.generator import Generator
from tngraph.algorithms.dynamics.integrator import Accuracy, Advance

_ADDED = 16  # directions beyond those that a bond needs, at the least
_MOST_PAIR_STATES = 64  # of the sites of two nodes that are advanced together

# The steps are exact wherever the bonds hold all that the operator leads to, and nearly so else.
_WITHIN_THE_BONDS = SECOND._replace(error_constant=1e-4, longest=math.inf)


class Tdvp:
    name = "tdvp"

    def __init__(self, state: tg.Tree, generator: Generator) -> None:
        self._mixture = generator.mixture
        self._nodes = 2 if _suits_pairs(state) else 1
        self._last: tuple[tg.OpSum, tg.Environments] | None = None
        self._size = len(state)
        self.compositions: tuple[Composition, ...] = (
            (_WITHIN_THE_BONDS,) if generator.is_constant else (SECOND, FOURTH)
        )

    def strength(self, H: tg.OpSum) -> float:
        return H.spread() / self._size

    def _environments(self, state: tg.Tree, H: tg.OpSum) -> tg.Environments:
        if self._last is None or self._last[0] is not H:
            self._last = H, tg.Environments(state, H)
        elif self._last[1].tree is not state:
            self._last = H, self._last[1].of(state)
        return self._last[1]

    def prepared(self, state: tg.Tree) -> tg.Tree:
        """With directions of weight zero, since a state can move only within its bonds."""
        state, most = state.copy(), state.max_bond + 2 * _ADDED
        environments = self._environments(state, self._mixture)
        expansion = tg.Expansion(environments, most, tg.Truncation(spare=most), least=_ADDED)
        for _ in range(2):  # so that each bond is widened from both its sides
            for block in tg.sweep(state, 1):
                block.commit(block.tensor, expansion)
        return state

    def advance(self, state: tg.Tree, stages: list[Stage], accuracy: Accuracy) -> Advance:
        state, log_norm, errors = state.copy(), 0.0, list[float]()
        (cut, tol), random = accuracy, np.random.default_rng(0)
        # A bond has room beyond `max_bond`, so that what flows there is seen when it is cut.
        widest = cut.max_bond + cut.max_bond // 8 + _ADDED if cut.max_bond else sys.maxsize
        for H, forward, backward in stages:
            expansion = tg.Expansion(self._environments(state, H), widest, cut, random, _ADDED)
            # A branching tree's blocks come more than once in a sweep, and are advanced only once.
            there = tg.sweep(state, self._nodes, between=True)
            log_norm += _sweep(filter(attrgetter("final"), there), expansion, forward, tol, errors)
            back = there.backwards()
            log_norm += _sweep(filter(attrgetter("first"), back), expansion, backward, tol, errors)
        return Advance(state.normalised(), log_norm + state.log_norm(), np.array(errors))


def _sweep(
    blocks: Iterable[tg.Block],
    expansion: tg.Expansion,
    factor: complex,
    tol: float,
    errors: list[float],
) -> float:
    """Each block goes forwards, and what it shares with the next goes back. It appends the error
    of each cut, and returns the logarithm of the norm that was taken out."""
    log_norm = 0.0
    for block in blocks:
        operator = expansion.environments.effective(block)
        own_factor = -factor if block.between else factor
        found = tg.linalg.exponential(operator, block.tensor.buffer, own_factor, tol)
        tensor = block.tensor.with_buffer(found.vector)
        log_norm += found.log_norm
        if block.between:
            block.commit(tensor)
        else:
            errors.append(block.commit(tensor, expansion).error)
    return log_norm


def _suits_pairs(state: tg.Tree) -> bool:
    """Pairs of nodes follow the operator further than single ones, but they are small only along
    a chain of small sites."""
    dims = state.dims
    for tensor in state.tensors:
        sizes = [dims[leg] for leg in tensor.indices if leg in dims]
        if len(tensor.indices) - len(sizes) > 2 or math.prod(sizes) ** 2 > _MOST_PAIR_STATES:
            return False
    return True
