"""A basis for the low levels that owes nothing to any start, built from the leaves inwards.

Each bond keeps the lowest states of all that lies behind it, under many boundary fields (after
White and Noack, 1992). On a classical operator that is dynamic programming, so it passes the
barriers at which sweeps stop.
"""

import math

import numpy as np

import tngraph as tg
from tngraph.algorithms.eigenstates.problem import Problem

_FIELDS = 16
_SOLVED_FIELDS, _SOLVED_IF_LARGE = 8, 4  # of them, whose matrices are diagonalised
_LARGE_SIDE, _MOST_SIDE = 100, 256  # of those matrices
_DECAY = 0.7  # of the amplitude, from one state of a subsystem to the next
_CLASSICAL = 0.1  # of a field's matrix, which may lie off the diagonal in another's eigenbasis
_CLASSICAL_FIELDS, _CLASSICAL_SIDE, _CLASSICAL_BOND = 1024, 576, 128


def renormalised_basis(problem: Problem, like: tg.Tree, bond: int, levels: int) -> tg.Tree:
    """A canonical tree of the other's kind, for so many levels. Only its isometries matter."""
    tree = problem.random_tree(like, 1)
    environments = tg.Environments(tree, problem.H)
    for block in tg.sweep(tree, 1):
        if block.final and block.splits:
            states = _low_states(environments, block, bond, levels, problem.random)
            block.commit(_split_with(states, block, problem.random))
    return tree.normalised()


def _low_states(
    environments: tg.Environments,
    block: tg.Block,
    bond: int,
    levels: int,
    random: np.random.Generator,
) -> tg.Array:
    """Orthonormal columns, on the legs behind the block."""
    backend, kept = block.tree.backend, min(bond, _room(block, _MOST_SIDE))
    side = math.prod(map(block.tensor.size, block.behind))
    if side <= kept:
        return backend.from_host(np.eye(side, dtype=block.tree.dtype))
    matrices = backend.to_host(environments.subsystem(block.behind, _FIELDS, random))
    _, states = tg.linalg.eigh(matrices[1])
    if _is_diagonal(states.conj().T @ (matrices[2] - matrices[0]) @ states):
        most = max(min(_CLASSICAL_BOND, _room(block, _CLASSICAL_SIDE)), kept)
        order, contenders = _ranked(states, matrices, levels, random)
        return backend.from_host(states[:, order[: np.clip(contenders, kept, most)]])
    others = [0, *range(2, _SOLVED_IF_LARGE if side > _LARGE_SIDE else _SOLVED_FIELDS)]
    bases = [states, *(tg.linalg.eigh(matrices[field])[1] for field in others)]
    amplitudes = (_DECAY ** np.arange(kept)).astype(states.dtype)
    lowest = np.hstack([basis[:, :kept] * amplitudes for basis in bases])
    return backend.from_host(tg.linalg.truncated_svd(lowest, kept).left)


def _room(block: tg.Block, side: int) -> int:
    """The next node's bonds from the leaves share what its sites leave of a matrix's side."""
    tree = block.tree
    legs = tree[tree.below[block.ahead]].indices
    bonds = [leg for leg in legs if leg in tree.below]
    sites = math.prod(tree.size(leg) for leg in legs if leg not in bonds)
    return max(int((side / sites) ** (1 / max(len(bonds) - 1, 1))), 1)


def _is_diagonal(matrix: np.ndarray) -> bool:
    sizes = abs(matrix) / (abs(matrix).max() or 1)
    on_diagonal = float(np.sum(sizes.diagonal() ** 2))
    return float(np.sum(sizes**2)) - on_diagonal <= _CLASSICAL**2 * on_diagonal


def _ranked(
    states: np.ndarray, matrices: np.ndarray, levels: int, random: np.random.Generator
) -> tuple[np.ndarray, int]:
    """An order of states that all fields share, by their votes; and how many are ever lowest.

    Their energies are linear in the field, so a great many fields cost little.
    """
    alone, *in_fields = (states.conj() * (matrices @ states)).sum(1).real
    mixtures = random.standard_normal((_CLASSICAL_FIELDS, len(in_fields))) / len(in_fields) ** 0.5
    energies = alone + mixtures @ (np.array(in_fields) - alone)
    lowest = np.argsort(energies)
    votes = np.broadcast_to(_DECAY ** (2 * np.arange(len(alone))), lowest.shape)
    weights = np.bincount(lowest.ravel(), votes.ravel())
    return np.argsort(-weights), len(np.unique(lowest[:, :levels]))


def _split_with(states: tg.Array, block: tg.Block, random: np.random.Generator) -> tg.Split:
    rows, bond = tg.Bond(), tg.Bond()
    sizes = {leg: block.tensor.size(leg) for leg in block.behind}
    left = tg.Tensor(states, (rows, bond)).unfuse(rows, sizes)
    rest = {bond: left.size(bond), block.ahead: block.tensor.size(block.ahead)}
    right = tg.Tensor.random(rest, left.dtype, random).to(left.backend)
    return tg.Split(left, right / right.norm(), 0.0, None)
