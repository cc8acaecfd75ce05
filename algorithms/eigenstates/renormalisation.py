"""A basis for the low levels that owes nothing to any start, built from the leaves inwards.

Each bond keeps the lowest states of all that lies behind it, under many boundary fields (after
White and Noack, 1992). On a classical operator that is dynamic programming, so it passes the
barriers at which sweeps stop.
"""

import math

import numpy as np

import tngraph as tg
from tngraph.algorithms.eigenstates.problem import Problem

_MOST_SIDE = 256  # of the matrices that are diagonalised
_SMALL_SIDE = 100
_FIELDS, _FEW_FIELDS = 8, 4  # for matrices up to that side, and larger ones
_DECAY = 0.7  # of the amplitude, from one state of a subsystem to the next


def renormalised_basis(problem: Problem, like: tg.Tree, bond: int) -> tg.Tree:
    """A canonical tree of the other's kind. Only its isometries matter."""
    tree = problem.random_tree(like, 1)
    environments = tg.Environments(tree, problem.H)
    for block in tg.sweep(tree, 1):
        if block.final and block.splits:
            kept = min(bond, _room(tree, block))
            states = _low_states(environments, block, kept, problem.random)
            block.commit(_split_with(states, block, problem.random))
    return tree.normalised()


def _room(tree: tg.Tree, block: tg.Block) -> int:
    """The next node's bonds from the leaves share what its sites leave of the largest matrix."""
    legs = tree[tree.below[block.ahead]].indices
    bonds = [leg for leg in legs if leg in tree.below]
    sites = math.prod(tree.size(leg) for leg in legs if leg not in bonds)
    inward = max(len(bonds) - 1, 1)
    return max(int((_MOST_SIDE / sites) ** (1 / inward)), 1)


def _low_states(
    environments: tg.Environments, block: tg.Block, kept: int, random: np.random.Generator
) -> tg.Array:
    """Orthonormal columns."""
    backend, dtype = block.tensor.backend, block.tree.dtype
    side = math.prod(map(block.tensor.size, block.behind))
    if side <= kept:
        return backend.from_host(np.eye(side, dtype=dtype))
    fields = _FIELDS if side <= _SMALL_SIDE else _FEW_FIELDS
    matrices = environments.subsystem(block.behind, fields, random)
    amplitudes = backend.from_host((_DECAY ** np.arange(kept)).astype(dtype))
    lowest = [tg.linalg.eigh(matrices[at])[1][:, :kept] * amplitudes for at in range(fields)]
    return tg.linalg.truncated_svd(backend.xp.concatenate(lowest, 1), kept).left


def _split_with(states: tg.Array, block: tg.Block, random: np.random.Generator) -> tg.Split:
    rows, bond = tg.Bond(), tg.Bond()
    sizes = {leg: block.tensor.size(leg) for leg in block.behind}
    left = tg.Tensor(states, (rows, bond)).unfuse(rows, sizes)
    rest = {bond: left.size(bond), block.ahead: block.tensor.size(block.ahead)}
    right = tg.Tensor.random(rest, left.dtype, random).to(left.backend)
    return tg.Split(left, right / right.norm(), 0.0, None)
