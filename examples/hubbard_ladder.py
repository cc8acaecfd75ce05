"""A Hubbard ladder with two holes, and the correlations of the singlet pairs on its rungs."""

import networkx as nx
import numpy as np

import tngraph as tg
from tngraph.algorithms import dmrg


def pair(H, rung):
    """It takes a singlet off a rung."""
    upper, lower = (rung, 0), (rung, 1)
    operator = tg.OpSum(sites=H.declared)
    operator.add(2**-0.5, [("c_up", upper), ("c_down", lower)])
    return operator.add(-(2**-0.5), [("c_down", upper), ("c_up", lower)])


def doped_ladder(length, max_bond):
    """Its operator, its ground state, and the operators that move a pair from the first rung."""
    H = tg.models.hubbard(nx.grid_2d_graph(length, 2), t=1.0, U=8.0)
    ground = dmrg(H, max_bond, sector={"N": 2 * length - 2, "Sz": 0})
    return H, ground, [pair(H, rung).adjoint() @ pair(H, 0) for rung in range(length)]


H, ground, moves = doped_ladder(8, max_bond=200)
print(f"energy {ground.energy:.6f} +- {ground.error:.0e}, from a {ground.state}")
holes = (1 - ground.state.expectations(tg.sites.electron()["n"])).reshape(-1, 2).sum(1)
correlations = ground.state.expectations(moves)
for rung in range(8):
    print(f"rung {rung}: {holes[rung]:.4f} holes, pair correlation {correlations[rung]:.5f}")
assert np.isclose(holes.sum(), 2) and np.allclose(holes, holes[::-1], atol=1e-3)

# Three rungs can be diagonalised, among the states with two electrons of each spin.
H, ground, moves = doped_ladder(3, max_bond=64)
states = np.array(list(np.ndindex((4,) * 6)))  # each site is empty, up, down or both
inside = np.flatnonzero(((states % 2).sum(1) == 2) & ((states // 2).sum(1) == 2))
energies, vectors = np.linalg.eigh(H.to_dense()[np.ix_(inside, inside)])
exact = [vectors[:, 0] @ move.to_dense()[np.ix_(inside, inside)] @ vectors[:, 0] for move in moves]
assert abs(ground.energy - energies[0]) < 1e-9
assert np.allclose(ground.state.expectations(moves), exact, atol=1e-6)
print("three rungs agree with exact diagonalisation:", np.round(exact, 5))
