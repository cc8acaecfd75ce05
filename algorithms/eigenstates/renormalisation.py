"""A basis for the low levels that owes nothing to any start, built from the leaves inwards.

Each bond keeps the lowest states of all that lies behind it, under many boundary fields (after
White and Noack, 1992). On a classical operator that is dynamic programming, so it passes the
barriers at which sweeps stop.
"""

import math

import numpy as np

import tngraph as tg
from tngraph.algorithms.eigenstates.problem import Problem
from tngraph.algorithms.eigenstates.rows import Reach, Rows, SectorRows

_FIELDS = 16
_SOLVED_FIELDS, _SOLVED_IF_LARGE = 8, 4  # of them, whose matrices are diagonalised
_LARGE_SIDE, _MOST_SIDE = 100, 256  # of those matrices
_DECAY = 0.7  # of the amplitude, from one state of a subsystem to the next
_CLASSICAL = 0.1  # of a field's matrix, which may lie off the diagonal in another's eigenbasis
_CLASSICAL_HANDICAP = 0.1  # in ranks, for a unit of charge: few states a sector leave room for many
_CLASSICAL_FIELDS, _CLASSICAL_SIDE, _CLASSICAL_BOND = 1024, 576, 224


def renormalised_basis(problem: Problem, like: tg.Tree, bond: int, levels: int) -> tg.Tree:
    """A canonical tree of the other's kind, for so many levels. Only its isometries matter."""
    # With charges, the bonds ahead tell which sectors the rest can go with.
    tree = problem.random_tree(like, bond if like.is_charged else 1)
    environments = tg.Environments(tree, problem.H)
    reach = Reach(tree) if tree.is_charged else None
    for block in tg.sweep(tree, 1):
        if block.final and block.splits:
            rows = SectorRows(block, reach) if reach else Rows(block)
            left = _low_states(environments, rows, bond, levels, problem.random)
            block.commit(rows.split_with(left, problem.random))
    return tree.normalised()


def _low_states(
    environments: tg.Environments, rows: Rows, bond: int, levels: int, random: np.random.Generator
) -> tg.Tensor:
    """An isometry from the legs behind the block."""
    block, side = rows.block, rows.count
    kept = min(bond, _room(block, _MOST_SIDE))
    if side <= kept:
        return rows.isometry(np.eye(side, dtype=block.tree.dtype), np.arange(side))
    solved = _SOLVED_IF_LARGE if side > _LARGE_SIDE else _SOLVED_FIELDS
    matrices = rows.subsystem(environments, solved if block.tree.is_charged else _FIELDS, random)
    (states,) = rows.eigenvectors(matrices[1:2])
    field = states.conj().T @ (matrices[2] - matrices[0]) @ states
    # With charges, terms that move them across the bond give no field.
    has_fields = field.any() or not block.tree.is_charged
    if has_fields and _is_diagonal(field):
        if len(matrices) < _FIELDS:
            matrices = rows.subsystem(environments, _FIELDS, random)
        most = max(min(_CLASSICAL_BOND, _room(block, _CLASSICAL_SIDE)), kept)
        order, contenders = _ranked(states, matrices, rows, levels, kept, random)
        chosen = order[: np.clip(contenders, kept, most)]
        return rows.isometry(states[:, chosen], chosen)
    others = [0, *range(2, solved)] if has_fields else []
    bases = [states, *rows.eigenvectors(matrices[others])]
    ranks = rows.ranks + rows.distances
    chosen = np.argsort(ranks, kind="stable")[:kept]
    amplitudes = (_DECAY ** ranks[chosen]).astype(states.dtype)
    lowest = np.hstack([basis[:, chosen] * amplitudes for basis in bases])
    return rows.leading(lowest, np.tile(chosen, len(bases)), kept)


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
    states: np.ndarray,
    matrices: np.ndarray,
    rows: Rows,
    levels: int,
    kept: int,
    random: np.random.Generator,
) -> tuple[np.ndarray, int]:
    """An order of states that all fields share, by their votes; and how many are ever lowest.

    Their energies are linear in the field, so a great many fields cost little.
    """
    fields = len(matrices) - 1
    mixtures = random.standard_normal((_CLASSICAL_FIELDS, fields)) / fields**0.5
    energies = np.full((len(mixtures), rows.count), np.inf)
    votes, contenders = np.zeros(rows.count), 0
    for members in rows.sectors:
        if not rows.is_possible[members[0]]:
            continue
        own = states[members[:, None], members]
        alone, *in_fields = (
            (own.conj() * (matrices[:, members[:, None], members] @ own)).sum(1).real
        )
        energies[:, members] = alone + mixtures @ (np.array(in_fields) - alone)
        lowest = np.argsort(energies[:, members])
        votes[members] = _votes(lowest)
        contenders += len(np.unique(lowest[:, :levels]))
    order = np.argsort(-votes * _DECAY ** (_CLASSICAL_HANDICAP * rows.distances))
    if len(rows.sectors) == 1:
        return order, contenders
    # Sectors of low energy need more states, so after the first `kept` the two orders take turns.
    # A narrow bond must keep to the sectors ahead, or a node's branches might not add up.
    overall = np.argsort(-_votes(np.argsort(energies)) * rows.is_possible)
    places = np.minimum(order.argsort(), kept + overall.argsort())
    return np.argsort(places, kind="stable"), contenders


def _votes(lowest: np.ndarray) -> np.ndarray:
    """For each state, from the states' order of energy in each field."""
    votes = np.broadcast_to(_DECAY ** (2 * np.arange(lowest.shape[1])), lowest.shape)
    return np.bincount(lowest.ravel(), votes.ravel())
