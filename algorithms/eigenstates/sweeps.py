"""One sweep of DMRG, for one state."""

from typing import Any, NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.eigenstates.hamiltonian import Hamiltonian

_TIE = 1e-8  # of entropy, within which a grouping is kept
_SMALL_BLOCK, _MEDIUM_BLOCK = 2**10, 2**13  # entries


class Cut(NamedTuple):
    """What a sweep does to each bond."""

    kept: int
    """The most directions that the truncation keeps."""
    expanded: int
    """The size up to which new directions are then added."""
    cutoff: float


class Outcome(NamedTuple):
    energy: float
    discarded: float
    """The largest weight at a bond."""
    rank: int
    """The largest that a truncation kept."""
    regrouped: bool


class _Depth(NamedTuple):
    """The local solver stops after so many products, or at this share of its first residual."""

    steps: int
    reduction: float


def sweep(hamiltonian: Hamiltonian, nodes: int, cut: Cut | None, *, thorough: bool) -> Outcome:
    """With no cut, no bond changes."""
    discarded, rank, regrouped = 0.0, 0, False
    for block in tg.sweep(hamiltonian.tree, nodes):
        tensor = _lowest(hamiltonian, block, thorough)
        if cut is None:
            block.commit(tensor)
            continue
        behind = _least_entangled(block, tensor) if hamiltonian.problem.regroup else block.behind
        regrouped |= set(behind) != set(block.behind)
        factoriser = hamiltonian.factoriser(block, *cut)
        block.commit(tensor, factoriser, behind)
        discarded, rank = max(discarded, factoriser.error**2), max(rank, factoriser.rank)
    return Outcome(hamiltonian.energy(), discarded, rank, regrouped)


def _lowest(hamiltonian: Hamiltonian, block: tg.Block, thorough: bool) -> tg.Tensor:
    steps, reduction = _depth(block, thorough)
    rough = None if hamiltonian.problem.lower else hamiltonian.environments.rough(block)
    (apply, diagonal), guess = hamiltonian.on_one(block), block.tensor.buffer
    if diagonal is None:
        _, array = tg.linalg.lanczos(apply, guess, steps, reduction=reduction, rough=rough)
    else:
        _, array = tg.linalg.preconditioned_lowest(apply, guess, diagonal, steps, reduction)
    return block.tensor.with_buffer(array)


def _depth(block: tg.Block, thorough: bool) -> _Depth:
    """A small gap needs many steps. On a large block those gain less than a further sweep."""
    entries = block.tensor.entries
    if thorough and entries <= _SMALL_BLOCK:
        return _Depth(steps=40, reduction=1e-6)
    if entries <= _MEDIUM_BLOCK:
        return _Depth(steps=12, reduction=0.01) if thorough else _Depth(steps=8, reduction=0.1)
    if block.tensor.is_charged:
        return _Depth(steps=6, reduction=0.1)
    return _Depth(steps=3 if len(block.nodes) == 2 else 4, reduction=0.1)


def _least_entangled(block: tg.Block, tensor: tg.Tensor) -> tuple[Any, ...]:
    groupings = block.groupings()
    entropies = [tg.entropy(tg.singular_values(tensor, legs) ** 2) for legs in groupings]
    best = int(np.argmin(entropies)) if min(entropies) < entropies[0] - _TIE else 0
    return groupings[best]
