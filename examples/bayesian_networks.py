"""An adaptive tree starts from a random shape, and finds the graph of a Bayesian network."""

import networkx as nx
import numpy as np

from tngraph.algorithms import AdaptiveTree

# A root is a fair coin. A child is the XOR of its parents, flipped one time in five.
PARENTS = {
    "chain": [(), *[(at,) for at in range(16)]],
    "branching": [(), *[(at,) for at in (0, 1, 2, 3, 4, 5, 3, 7, 8, 9, 10, 8, 12, 13, 5, 15)]],
    "collision": [(), (0,), (1,), (2,), (3,), (), (5,), (6,), (7,), (8,), (4, 9)]
    + [(at,) for at in range(10, 16)],
}


def missed(kind, seed):
    """How many of the splits that the graph's edges make are not splits of the learned tree."""
    random, rows = np.random.default_rng(seed), np.zeros((4000, 17), bool)
    graph = nx.Graph()
    for child, parents in enumerate(PARENTS[kind]):
        flips = random.random(len(rows)) < (0.2 if parents else 0.5)
        rows[:, child] = np.logical_xor.reduce(rows[:, list(parents)], 1) ^ flips
        graph.add_edges_from((parent, child) for parent in parents)
    rooted = nx.bfs_tree(graph, 0)
    sides = {frozenset({node, *nx.descendants(rooted, node)}) for node in graph}
    learned = AdaptiveTree(4, "random", random_state=seed).fit(rows).tree_.splits()
    return sum(1 < len(side) < 16 for side in sides.difference(learned))


if __name__ == "__main__":
    for kind in PARENTS:
        print(f"{kind}: {missed(kind, 0)} of the graph's splits were missed")
