"""Lists of (coefficient, {site: matrix}), and the graphs that they lie on."""

from itertools import combinations, pairwise

import networkx as nx
import numpy as np

X, Z = np.array([[0, 1.0], [1, 0]]), np.diag([1.0, -1])
Y, LOWER, NUMBER = 1j * X @ Z, np.array([[0, 1.0], [0, 0]]), np.diag([0, 1.0])
UP, DOWN = np.eye(2)


def spins(spin):
    m = np.arange(spin, -spin - 1, -1.0)
    raising = np.diag(np.sqrt(spin * (spin + 1) - m[1:] * (m[1:] + 1)), 1)
    return raising, np.diag(m)


def exchange(edges, couplings=1.0, anisotropy=1.0, spin=0.5):
    (raising, z), edges = spins(spin), list(edges)
    parts = (0.5, raising, raising.T), (0.5, raising.T, raising), (anisotropy, z, z)
    return [
        (coupling * weight, {a: first, b: second})
        for (a, b), coupling in zip(edges, np.broadcast_to(couplings, len(edges)), strict=True)
        for weight, first, second in parts
    ]


def pairs(edges, couplings, matrix=Z):
    edges = list(edges)
    weights = np.broadcast_to(couplings, len(edges))
    return [(w, {a: matrix, b: matrix}) for (a, b), w in zip(edges, weights, strict=True)]


def fields(strengths, matrix):
    return [(strength, {site: matrix}) for site, strength in enumerate(strengths)]


def hopping(matrix):
    """Of spinless fermions, with their Jordan-Wigner strings."""
    terms = fields(matrix.diagonal().real, NUMBER)
    for a, b in zip(*(at.tolist() for at in np.nonzero(np.triu(matrix, 1))), strict=True):
        string = dict.fromkeys(range(a + 1, b), Z)
        terms.append((matrix[a, b], {a: LOWER.T, **string, b: LOWER}))
        terms.append((matrix[b, a], {a: LOWER, **string, b: LOWER.T}))
    return terms


def penalty(strength, sites, matrix, total):
    """The strength times (the sum of the matrix over the sites - total)^2."""
    own = matrix @ matrix - 2 * total * matrix
    terms = [(strength * total**2, {}), *((strength, {site: own}) for site in sites)]
    return terms + pairs(combinations(sites, 2), 2 * strength, matrix)


def chain(sites):
    return list(pairwise(range(sites)))


def ring(sites):
    return [*chain(sites), (0, sites - 1)]


def lattice(length, width, cylinder=False):
    graph = nx.grid_2d_graph(length, width, periodic=(False, cylinder))
    return list(nx.convert_node_labels_to_integers(graph, ordering="sorted").edges)


def random_tree(random, sites):
    """Of degree at most 3."""
    graph = nx.empty_graph(1)
    for site in range(1, sites):
        graph.add_edge(int(random.choice([at for at in graph if graph.degree[at] < 3])), site)
    return graph
