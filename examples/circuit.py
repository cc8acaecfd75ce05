"""One amplitude of a random quantum circuit, checked against the whole state vector."""

import networkx as nx
import numpy as np
from scipy.stats import unitary_group

import tngraph as tg

grid, layers, random = nx.grid_2d_graph(4, 4), 12, np.random.default_rng(0)
qubits = list(grid)
gates = [
    (a, b, unitary_group.rvs(4, random_state=random).reshape(2, 2, 2, 2))
    for layer in range(layers)
    for a, b in grid.edges
    if (a[0] == b[0]) == layer % 2 and sum(a) % 2 == layer // 2 % 2
]

# The index (qubit, n) is that qubit's wire after n gates.
age = dict.fromkeys(qubits, 0)
tensors = [tg.Tensor([1, 0], [(qubit, 0)]) for qubit in qubits]
for a, b, gate in gates:
    tensors.append(tg.Tensor(gate, [(a, age[a] + 1), (b, age[b] + 1), (a, age[a]), (b, age[b])]))
    age[a], age[b] = age[a] + 1, age[b] + 1
bits = random.integers(2, size=len(qubits))
network = tg.Network(tensors).select(dict(zip(age.items(), bits, strict=True)))

plan = network.plan()
amplitude = network.contract(plan).item()
print(plan)

state = np.zeros([2] * len(qubits))
state.flat[0] = 1
for a, b, gate in gates:
    axes = qubits.index(a), qubits.index(b)
    state = np.moveaxis(np.tensordot(gate, state, [(2, 3), axes]), (0, 1), axes)
print(f"\namplitude    {amplitude:.12f}\nstate vector {state[tuple(bits)]:.12f}")
assert abs(amplitude - state[tuple(bits)]) < 1e-14
