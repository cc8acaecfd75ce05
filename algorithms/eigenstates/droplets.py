"""Starts for separated phases, whose walls a descent in a fixed sector can hardly move."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

import tngraph as tg
from tngraph.algorithms.eigenstates.configurations import basis_state
from tngraph.algorithms.eigenstates.descent import FIRST_BOND
from tngraph.algorithms.eigenstates.hamiltonian import Hamiltonian
from tngraph.algorithms.eigenstates.problem import Problem
from tngraph.algorithms.eigenstates.sweeps import Cut, sweep

_SWEEPS = 2


def lower_droplet(problem: Problem, state: tg.Tree, ceiling: float) -> tg.Tree | None:
    """The lowest state under this energy that a few sweeps make of any packed one."""
    lowest = None
    for packed in _packed(state, problem.random):
        hamiltonian = Hamiltonian(problem, packed)
        for _ in range(_SWEEPS):
            cut = Cut(FIRST_BOND, FIRST_BOND, problem.cutoff)
            energy = sweep(hamiltonian, 2, cut, thorough=False).energy
        if energy < ceiling:
            lowest, ceiling = packed, energy
    return lowest


def _packed(state: tg.Tree, random: np.random.Generator) -> Iterator[tg.Tree]:
    """A sample of the state, with its charge gathered at either end, in the middle, or around."""
    spaces, order = state.spaces, list(state.topology.sides().order)
    additive = [name for name, modulus in spaces[order[0]].moduli.items() if not modulus]
    if not additive:
        return
    name = "N" if "N" in additive else additive[0]
    (point,) = state.compress(FIRST_BOND)[0].sample(1, seed=random)
    sampled = dict(zip(state.sites, point.tolist(), strict=True))
    kinds: dict[tg.Space, list[Any]] = defaultdict(list)
    for site in order:
        kinds[spaces[site]].append(site)
    for sign, is_central in ((1, False), (-1, False), (1, True), (-1, True)):
        packed: dict[Any, int] = {}
        for space, sites in kinds.items():  # alike sites may swap their states
            charges = sign * space.charges[name]
            states = sorted([sampled[site] for site in sites], key=charges.__getitem__)
            if is_central:  # whole pairs go to each side, which keeps spins mixed
                halves = [
                    [own for at, own in enumerate(states) if at // 2 % 2 == k] for k in (0, 1)
                ]
                states = halves[0] + halves[1][::-1]
            packed |= dict(zip(sites, states, strict=True))
        yield basis_state(state, packed)
