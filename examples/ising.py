"""The Ising model's partition function on a torus, checked against Kaufman's closed form.

Each spin is a hyperedge of four bonds. When it is cold, the sum is far beyond float64.
"""

import networkx as nx
import numpy as np

import tngraph as tg


def kaufman(side, beta):
    """ln Z."""
    angles = np.pi * np.arange(2 * side) / side
    gaps = np.arccosh(np.cosh(2 * beta) / np.tanh(2 * beta) - np.cos(angles))
    gaps[0] = 2 * beta + np.log(np.tanh(beta))
    halves = side * gaps.reshape(side, 2) / 2
    logs = np.logaddexp(halves, -halves).sum(0) + np.log1p(np.tanh(halves).prod(0))
    return np.logaddexp(*logs) + side**2 / 2 * np.log(2 * np.sinh(2 * beta)) - np.log(2)


side = 8
torus = nx.grid_2d_graph(side, side, periodic=True)
for beta in (0.2, np.log(1 + 2**0.5) / 2, 8.0):
    weights = np.exp(beta * np.array([[1, -1], [-1, 1]]))
    network = tg.Network([tg.Tensor(weights, edge) for edge in torus.edges], output=[])
    value, log_scale = network.contract_scaled()
    log_z = np.log(value.item()) + log_scale
    print(f"beta {beta:.4f}: ln Z = {log_z:.10f}; closed form {kaufman(side, beta):.10f}")
    assert abs(log_z - kaufman(side, beta)) < 1e-9
