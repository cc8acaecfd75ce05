"""DMRG of the critical Ising chain, checked against free fermions; then a search for a tree."""

import networkx as nx
import numpy as np

import tngraph as tg
from tngraph.algorithms import dmrg

sites = 40
result = dmrg(tg.models.ising(sites), max_bond=32)
exact = -np.linalg.svd(np.eye(sites) + np.eye(sites, k=1), compute_uv=False).sum()
print(f"energy {result.energy:.10f}; exact {exact:.10f}")
assert abs(result.energy / exact - 1) < 1e-9

# Each coupling is halved for every factor of two in its position.
chain = nx.Graph([(at - 1, at, {"weight": 1 / (at & -at)}) for at in range(1, 16)])
result = dmrg(tg.models.heisenberg(chain), max_bond=12, regroup=True)
print("the subtrees found:", sorted(map(sorted, result.state.splits()), key=len))
assert set(result.state.splits()) == set(tg.topologies.balanced(16).splits())
