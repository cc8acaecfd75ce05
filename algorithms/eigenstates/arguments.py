"""From what users give DMRG to a checked problem and a first state."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.autograd import refuse_gradients
from tngraph.algorithms.eigenstates.problem import START_BOND, Problem
from tngraph.algorithms.eigenstates.sectors import PARITY, Sector, part_like
from tngraph.algorithms.eigenstates.starts import first_states
from tngraph.algorithms.starts import require_trees

_ROUNDING = 15  # units of precision, in an energy as a share of the spread
_MOST_SCALE = 2.0**24  # of an operator that is taken as it is


class Attempt(NamedTuple):
    """A search within one sector."""

    problem: Problem
    start: tg.Tree


def prepared(
    H: tg.OpSum,
    max_bond: int | Sequence[int],
    topology: Any,
    seed: int | None,
    start: tg.Tree | None,
    orthogonal_to: Sequence[tg.Tree],
    nodes: int | None,
    regroup: bool,
    cutoff: float,
    tol: float,
    backend: str | tg.Backend | None,
    sector: Sector | None,
) -> list[Attempt]:
    """One for each parity of fermions that the sector leaves open; otherwise only one."""
    _check_inputs(H, start, orthogonal_to)
    has_schedule = np.ndim(max_bond) > 0
    bonds = _checked_bonds(max_bond if has_schedule else [max_bond])
    tg.linalg.check_limits(None, tol)
    if not (hasattr(cutoff, "__float__") and 0 <= cutoff < 1):
        raise ValueError(f"cutoff must be a weight, at least 0 and under 1, not {cutoff!r}")
    if nodes not in (None, 1, 2):
        raise ValueError(f"nodes must be 1, 2 or None, not {nodes!r}")
    if regroup and (nodes == 1 or orthogonal_to):
        raise ValueError("regroup needs two-node updates, and no orthogonal_to")
    if start is not None and topology is not None:
        raise ValueError("give start or topology, not both: a start has its own topology")

    start_bond = min(START_BOND, bonds[0])
    states = first_states(H, start_bond, topology, seed, start, orthogonal_to, regroup, sector)
    if start is None and orthogonal_to:
        backend = backend or orthogonal_to[0].backend
    kinds = [tree.dtype for tree in (*states, *orthogonal_to)]
    dtype = np.result_type(*kinds, np.complex64 if H.dtype.kind == "c" else np.float32)
    states = [state.to(backend, dtype).normalised() for state in states]

    constant, spread = H.constant.real, H.spread() or 1.0
    unit = 1.0 if 1 / _MOST_SCALE < spread < _MOST_SCALE else 2.0 ** round(math.log2(spread))
    H, spread = H - constant if constant else H, spread / unit
    rounding = _ROUNDING * float(np.finfo(dtype).eps) * spread
    problem = Problem(
        H=H if unit == 1 else H / unit,
        unit=unit,
        constant=constant,
        lower=(),
        spread=spread,
        accuracy=max(tol * spread / 2, rounding),
        rounding=rounding,
        max_bond=bonds[-1],
        schedule=bonds if has_schedule else (),
        cutoff=cutoff,
        charges=None if sector is None else [name for name in sector if name != PARITY],
        nodes=nodes,
        regroup=regroup,
        random=np.random.default_rng(seed),
    )
    return [Attempt(_above(problem, orthogonal_to, state), state) for state in states]


def _above(problem: Problem, trees: Sequence[tg.Tree], like: tg.Tree) -> Problem:
    """States of other sectors are orthogonal as it is."""
    parts = filter(None, [part_like(tree, like) for tree in trees])
    return replace(
        problem, lower=[part.to(like.backend, like.dtype).normalised() for part in parts]
    )


def _check_inputs(H: tg.OpSum, start: tg.Tree | None, lower: Sequence[tg.Tree]) -> None:
    if not isinstance(H, tg.OpSum):
        raise TypeError(f"H must be an OpSum, not a {type(H).__name__}")
    if isinstance(lower, Mapping):  # as a tree is
        raise TypeError("orthogonal_to must be a list of trees")
    if start is not None:
        require_trees("start", start)
    require_trees("each of orthogonal_to", *lower)
    refuse_gradients("dmrg", start, *lower)
    H.require_hermitian()


def _checked_bonds(bonds: Any) -> list[int]:
    if not len(bonds) or any(bond is None for bond in bonds):
        raise ValueError(f"max_bond must be an integer >= 1, or a list of those, not {bonds!r}")
    for bond in bonds:
        tg.linalg.check_limits(bond, 0.0)
    return list(map(int, bonds))
