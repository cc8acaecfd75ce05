"""Spins 1/2 and spinless fermions, as plain numbers from which each tool builds its own."""

from typing import NamedTuple

import networkx as nx
import numpy as np

UP, DOWN = 0, 1


class Model(NamedTuple):
    """H is the sum of J (x Sx Sx + y Sy Sy + z Sz Sz) over couplings, and of h Sz over sites.

    With `is_fermionic` it is the sum of J (cdag c + h.c.) / 2, which on a chain of neighbours is
    the XX model. A full site then counts as a spin that is up, so n - 1/2 stands for Sz.
    """

    couplings: tuple
    """Each is (i, j, J), with i < j."""
    axes: tuple
    """x, y and z."""
    fields: tuple
    start: tuple
    is_fermionic: bool = False

    @property
    def length(self):
        return len(self.start)

    @property
    def graph(self):
        return nx.Graph((i, j) for i, j, _ in self.couplings)


def _from_neel(couplings, axes):
    length = 1 + max(j for _, j, _ in couplings)
    neel = tuple(DOWN if site % 2 else UP for site in range(length))
    return Model(tuple(couplings), axes, (0.0,) * length, neel)


def xx_chain(length, disorder=0.0):
    chain = _from_neel([(i, i + 1, 1.0) for i in range(length - 1)], (1.0, 1.0, 0.0))
    fields = np.random.default_rng(1).uniform(-disorder, disorder, length)
    return chain._replace(fields=tuple(fields.tolist()))


def critical_ising_chain(length):
    """From the ground state of an infinite field. Its fastest modes have the XX chain's speed."""
    couplings = tuple((i, i + 1, -2.0) for i in range(length - 1))
    return Model(couplings, (1.0, 0.0, 0.0), (-1.0,) * length, (UP,) * length)


def _power_law(length, exponent):
    return [(i, j, (j - i) ** -float(exponent)) for j in range(length) for i in range(j)]


def long_range_fermions(length, exponent):
    return _from_neel(_power_law(length, exponent), (1.0, 1.0, 0.0))._replace(is_fermionic=True)


def long_range_heisenberg(length, exponent):
    return _from_neel(_power_law(length, exponent), (1.0, 1.0, 1.0))


def heisenberg_tree(length):
    """A binary tree, numbered level by level. Of two siblings, one starts up and one down."""
    return _from_neel([((j - 1) // 2, j, 1.0) for j in range(1, length)], (1.0, 1.0, 1.0))
