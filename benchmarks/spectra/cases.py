"""Each kind of case is a function of a random generator, which draws its sizes and couplings."""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple
from zlib import crc32

import networkx as nx
import numpy as np

from benchmarks.spectra import oracles
from benchmarks.spectra.terms import (
    DOWN,
    LOWER,
    NUMBER,
    UP,
    X,
    Y,
    Z,
    chain,
    exchange,
    fields,
    hopping,
    lattice,
    pairs,
    penalty,
    random_tree,
    ring,
    spins,
)


class Case(NamedTuple):
    terms: list
    levels: Callable | None = None
    """From a count to the lowest levels. Without it, the terms are diagonalised."""
    count: int = 1
    bond: int = 64
    topology: Any = None
    start: list | None = None
    """A vector for each site."""


def between(random, least, most):
    return int(random.integers(least, most + 1))


def ising(couplings, strengths, **options):
    terms = pairs(chain(len(strengths)), -couplings) + fields(-strengths, X)
    return Case(terms, partial(oracles.transverse_ising, couplings, strengths), **options)


def free(hoppings, potentials, **options):
    matrix = np.diag(hoppings, 1) + np.diag(hoppings, -1).conj() + np.diag(potentials)
    return Case(hopping(matrix), partial(oracles.free_fermions, matrix), **options)


def diagonal(terms, **options):
    return Case(terms, partial(oracles.classical, terms), **options)


# Small and vanishing gaps


def ordered_ising(random, sites=(10, 22), field=(0.3, 0.7), **options):
    n = between(random, *sites)
    return ising(np.ones(n - 1), np.full(n, random.uniform(*field)), **options)


def level_crossing(random, sites=(20, 36), **options):
    """The chemical potential lies just beside a mode, so two fillings nearly tie."""
    n = between(random, *sites)
    mode = 2 * np.cos(np.pi * between(random, n // 5, n // 2) / (n + 1))
    offset = random.choice([-1, 1]) * 10 ** random.uniform(-4, -2)
    return free(np.ones(n - 1), np.full(n, mode + offset), **options)


def dilute_gas(random):
    n = between(random, 40, 60)
    return free(np.ones(n - 1), np.full(n, random.uniform(1.8, 1.97)))


def edge_modes(random, **options):
    n = 2 * between(random, 8, 14)
    return free(np.resize([random.uniform(0.3, 0.6), 1], n - 1), np.zeros(n), **options)


def ising_ring(random, **options):
    n = between(random, 9, 10)
    return Case(pairs(ring(n), -1) + fields([-random.uniform(0.25, 0.6)] * n, X), **options)


def clock(random):
    shift, n = np.roll(np.eye(3), 1, 0), 6
    terms = [term for state in np.eye(3) for term in pairs(chain(n), -1, np.diag(state))]
    return Case(terms + fields([-random.uniform(0.08, 0.2)] * n, shift + shift.T), count=4)


def first_order(random):
    n = 12
    terms = [(-6 / n**2, dict.fromkeys(sites, Z)) for sites in combinations(range(n), 3)]
    return Case(terms + fields([-random.uniform(0.9, 1.3)] * n, X))


def magnetised(random):
    return Case(exchange(chain(14)) + fields([-random.random()] * 14, Z))


# Degenerate multiplets


def multiplets(random, edges=chain, sites=(8, 12), spin=0.5, **options):
    edges = edges(between(random, *sites))
    return Case(exchange(edges, random.uniform(0.8, 1.2, len(edges)), spin=spin), **options)


def majumdar_ghosh(random):
    n = 2 * between(random, 5, 6)
    further = [(site, (site + 2) % n) for site in range(n)]
    return Case(exchange(ring(n)) + exchange(further, 0.5), count=3)


def kitaev(random):
    terms = [(random.uniform(0.8, 1.2), dict.fromkeys(e, [X, Y][e[0] % 2])) for e in chain(12)]
    return Case(terms + pairs([(at, at + 3) for at in range(0, 9, 2)], 0.5), count=4)


def aklt(random):
    n, (raising, z) = between(random, 12, 30), spins(1)
    parts = (0.5, raising, raising.T), (0.5, raising.T, raising), (1, z, z)
    squares = [(v * w / 3, a @ c, b @ d) for v, a, b in parts for w, c, d in parts]
    terms = [(w, {i: a, j: b}) for i, j in chain(n) for w, a, b in (*parts, *squares)]
    return Case(terms, lambda count: np.full(count, -2 / 3 * (n - 1)), 4)


def cluster_state(random):
    n = between(random, 10, 30)
    strengths = random.uniform(0.5, 1.5, n - 2)
    terms = [(-w, {at: Z, at + 1: X, at + 2: Z}) for at, w in enumerate(strengths)]
    levels = -strengths.sum() + np.r_[0, 0, 0, 0, 2 * strengths.min()]
    return Case(terms, lambda count: levels[:count], 5)


# Ferromagnets and domain walls


def ferromagnet(random, sites=(40, 100), edges=chain, field=0.0, **options):
    n = between(random, *sites)
    couplings = random.uniform(0.5, 1.5, len(edges(n)))
    terms = exchange(edges(n), -couplings) + fields([-field] * n, Z)
    return Case(terms, lambda count: np.full(count, -couplings.sum() / 4 - n * field), **options)


def kink(random):
    """These fields at the ends make every position of the wall a ground state."""
    n, anisotropy = between(random, 20, 50), random.uniform(1.05, 2)
    field = np.sqrt(anisotropy**2 - 1) / 4
    terms = exchange(chain(n), -1, anisotropy) + [(field, {0: Z}), (-field, {n - 1: Z})]
    return Case(terms, lambda count: np.full(count, -anisotropy * (n - 1) / 4))


def pinned_wall(random):
    n = between(random, 11, 14)
    terms = exchange(chain(n), -random.uniform(0.8, 1.2, n - 1), random.uniform(1.2, 3))
    return Case([*terms, (2, {0: Z}), (-2, {n - 1: Z})])


def forced_wall(random):
    """The end spins are free of field and pinned apart: the lowest odd state of free fermions."""
    n = between(random, 20, 40)
    couplings = random.uniform(0.95, 1.05, n - 1)
    strengths = np.r_[0, [random.uniform(0.05, 0.3)] * (n - 2), 0]
    terms = [*ising(couplings, strengths).terms, (3, {0: Z}), (-3, {n - 1: Z})]
    return Case(terms, lambda count: oracles.transverse_ising(couplings, strengths, 3)[2:] - 6)


def magnons(random):
    n = between(random, 9, 12)
    return Case(exchange(chain(n), -1) + fields([random.uniform(0.01, 0.2)] * n, Z), count=4)


# Classical and nearly classical operators


def classical_chain(random, field=1.0, **options):
    n = between(random, 20, 40)
    return diagonal(pairs(chain(n), -1) + fields([-field] * n, Z), **options)


def random_fields(random, **options):
    n = between(random, 30, 60)
    return diagonal(pairs(chain(n), -1) + fields(random.normal(0, 0.3, n), Z), **options)


def glass(random, edges, sites, transverse=0.0, **options):
    terms = pairs(edges, random.normal(size=len(edges))) + fields(random.normal(0, 0.1, sites), Z)
    if transverse:
        return Case(terms + fields([transverse] * sites, X), **options)
    return diagonal(terms, **options)


def potts_glass(random):
    n, states = between(random, 12, 24), np.eye(4)
    terms = [
        (1, {a: np.diag(state), b: np.diag(random.normal(size=4))})
        for a, b in chain(n)
        for state in states
    ]
    return diagonal(terms, count=2)


def rotated_glass(random):
    """Classical, but not in the given basis."""
    case, turn = (
        glass(random, lattice(8, 3), 24, count=2),
        np.linalg.qr(random.normal(size=(2, 2))).Q,
    )
    terms = [(w, {at: turn @ m @ turn.T for at, m in product.items()}) for w, product in case.terms]
    return case._replace(terms=terms)


def regular_glass(random):
    graph = nx.random_regular_graph(3, 24, between(random, 0, 10**6))
    order = {node: at for at, node in enumerate(nx.utils.cuthill_mckee_ordering(graph))}
    return glass(random, list(nx.relabel_nodes(graph, order).edges), 24)


def knapsack(random):
    n, strength = 14, 10
    sizes, values = random.integers(1, 8, n), random.uniform(1, 8, n)
    edges, room = list(combinations(range(n), 2)), sizes.sum() // 2
    terms = fields(strength * sizes * (sizes - 2 * room) - values, NUMBER)
    return diagonal(
        terms + pairs(edges, [2 * strength * sizes[a] * sizes[b] for a, b in edges], NUMBER)
    )


def satisfiability(random):
    n, literals = 14, [NUMBER, np.eye(2) - NUMBER]
    clauses = [random.choice(n, 3, replace=False).tolist() for _ in range(60)]
    terms = [(1, {at: literals[random.integers(2)] for at in clause}) for clause in clauses]
    return diagonal(terms + fields(random.normal(0, 0.01, n), Z))


def golf_hole(random):
    """Every slope leads away from the ground state."""
    n = between(random, 9, 12)
    terms = fields([0.1] * n, NUMBER) + fields([0.01] * n, X)
    return Case([*terms, (-2, dict.fromkeys(range(n), NUMBER))])


# Disorder


def random_ising(random, **options):
    n = between(random, 24, 40)
    return ising(random.uniform(0, 1, n - 1), random.uniform(0, 1, n), **options)


def random_hopping(random):
    n = 2 * between(random, 12, 20)
    return free(random.uniform(0, 1, n - 1) ** 2, np.zeros(n))


def random_decades(random):
    n = 2 * between(random, 9, 13)
    return free(10 ** random.uniform(-4, 0, n - 1), np.zeros(n))


def anderson(random, strength=1.0, **options):
    n = between(random, 24, 40)
    return free(np.ones(n - 1), random.uniform(-strength, strength, n), **options)


def random_singlets(random, **options):
    n = between(random, 12, 14)
    return Case(exchange(chain(n), random.uniform(0, 1, n - 1) ** 3), **options)


def random_field_heisenberg(random, **options):
    n = between(random, 11, 13)
    return Case(exchange(chain(n)) + fields(random.uniform(-1, 1, n), Z), **options)


def random_complex(random, **options):
    def hermitian(size):
        matrix = random.normal(size=(size, 2 * size)).view(complex)
        return matrix + matrix.conj().T

    dims = random.permutation([2, 2, 2, 2, 2, 3, 3, 3])
    edges = ring(len(dims)) * 2
    return Case([(1, {a: hermitian(dims[a]), b: hermitian(dims[b])}) for a, b in edges], **options)


# Impurities, with couplings over many decades


def wilson_chain(random, reverse=False, **options):
    n = between(random, 20, 32)
    hoppings = np.r_[random.uniform(0.05, 0.3), random.uniform(2, 4) ** (-np.arange(n - 2) / 2)]
    potentials, step = np.r_[random.normal(0, 0.02), np.zeros(n - 1)], -1 if reverse else 1
    return free(hoppings[::step], potentials[::step], **options)


def star_impurity(random):
    energies = np.outer(random.uniform(2.5, 4) ** -np.arange(8.0), [1, -1]).ravel()
    matrix = np.diag(np.r_[random.normal(0, 0.01), energies])
    matrix[0, 1:] = matrix[1:, 0] = 0.1 * np.sqrt(abs(energies))
    return Case(hopping(matrix), partial(oracles.free_fermions, matrix))


def weak_ends(random):
    n = 2 * between(random, 5, 7)
    weak = 10 ** random.uniform(-2.3, -1)
    return Case(exchange(chain(n), np.r_[weak, np.ones(n - 3), weak]))


def rainbow(random):
    n = 2 * between(random, 5, 6)
    return Case(exchange(chain(n), random.uniform(0.1, 0.4) ** abs(np.arange(n - 1) - n // 2 + 1)))


def kondo(random):
    return Case(exchange(chain(14), np.r_[0.1, random.uniform(2, 3) ** -np.arange(12.0)]))


# Stiff penalties


def gauge_chain(random, particles=(8, 13)):
    """Under Gauss's law the links follow the particles, and it is an interacting chain."""
    n, strength, field = between(random, *particles), 10 ** random.uniform(1.5, 3), 0.5
    terms = [(-strength, {2 * at: X, 2 * at + 1: Z, 2 * at + 2: X}) for at in range(n)]
    for at in range(1, 2 * n - 1, 2):
        terms += [(-1, {at: a, at + 1: Z, at + 2: a.T}) for a in (LOWER, LOWER.T)]
        terms.append((-field, {at + 1: X}))

    def levels(count):
        # Site 0 is the first link. Each other link is that one times the parity before it.
        reduced = exchange([(at, at + 1) for at in range(1, n)], -2, 0)
        reduced += [(-field, dict.fromkeys(range(at + 1), Z)) for at in range(1, n)]
        return oracles.diagonalised(oracles.matrix_of(reduced), count)[0] - n * strength

    return Case(terms, levels)


def fixed_filling(random, strength=(0.5, 2)):
    n = between(random, 14, 24)
    filling, potentials = between(random, 3, n // 2), random.normal(0, 0.3, n)
    terms = free(np.ones(n - 1), potentials).terms
    terms += penalty(10 ** random.uniform(*strength), range(n), NUMBER, filling)
    modes = np.linalg.eigvalsh(np.eye(n, k=1) + np.eye(n, k=-1) + np.diag(potentials))
    return Case(terms, lambda count: modes[:filling].sum(keepdims=True))


def blockade(random):
    n = between(random, 11, 13)
    terms = pairs(chain(n), 10 ** random.uniform(1.5, 2.5), NUMBER) + fields([0.5] * n, X)
    return Case(terms + fields([-random.uniform(0.5, 3)] * n, NUMBER))


def fixed_spin(random):
    n = 2 * between(random, 4, 6)
    total = exchange(combinations(range(n), 2), 10 ** random.uniform(0.5, 2))
    return Case(exchange(chain(n), random.normal(size=n - 1)) + total)


def hubbard(random, repulsion=(4, 8), filling=0.0, **options):
    n, strength = 6, random.uniform(*repulsion)
    matrix = np.kron(np.eye(n, k=1) + np.eye(n, k=-1) - strength * filling * np.eye(n), np.eye(2))
    return Case(hopping(matrix) + pairs(chain(2 * n)[::2], strength, NUMBER), **options)


# Bosons


def boson(most):
    return np.diag(np.sqrt(np.arange(1.0, most + 1)), 1)


def bose_hubbard(random, sites=7, most=3, edges=chain, **options):
    b = boson(most)
    terms = [(-1, {i: a, j: a.T}) for i, j in edges(sites) for a in (b, b.T)]
    own = random.uniform(1, 3) * b.T @ b.T @ b @ b - random.uniform(-0.5, 2) * b.T @ b
    return Case(terms + fields([1] * sites, own), **options)


def oscillators(random, **options):
    """Ten levels each are enough for the closed form, to 1e-10."""
    n, b = between(random, 8, 16), boson(9)
    frequencies, couplings = random.uniform(1, 1.5, n), random.uniform(0.05, 0.15, n - 1)
    terms = fields(frequencies, b.T @ b) + pairs(chain(n), couplings, b + b.T)
    off = np.diag(2 * couplings * np.sqrt(frequencies[1:] * frequencies[:-1]), 1)
    modes = np.sqrt(np.linalg.eigvalsh(np.diag(frequencies**2) + off + off.T))
    levels = (modes.sum() - frequencies.sum()) / 2 + np.r_[0, modes]
    return Case(terms, lambda count: levels[:count], **options)


def dicke(random):
    n, b, coupling = 5, boson(23), random.uniform(0.3, 0.6)
    terms = [(1, {n: b.T @ b}), *fields([0.5] * n, Z)]
    return Case(terms + [(coupling, {at: X, n: b + b.T}) for at in range(n)], count=2)


def double_wells(random):
    b, n = boson(9), 3
    x, p = (b + b.T) / 2**0.5, (b - b.T) / 2**0.5
    own = -p @ p / 2 - random.uniform(0.5, 1.2) * x @ x + 0.25 * x @ x @ x @ x
    return Case(fields([1] * n, own) + pairs(chain(n), -0.3, x), count=2)


# Decoupled parts


def distant_singlets(random, count=6, **options):
    edges = random.permutation(2 * count).reshape(-1, 2).tolist()
    terms = exchange(edges, random.uniform(0.1, 1, count))
    return Case(terms, **{"topology": list(range(2 * count))} | options)


def nested_singlets(random, **options):
    terms = exchange([(at, 11 - at) for at in range(6)], random.uniform(0.5, 1, 6))
    return Case(terms, topology=list(range(12)), **options)


def interleaved_chains(random):
    edges = [(at, at + 2) for at in range(10)]
    return Case(exchange(edges, np.resize([1, 10 ** random.uniform(-3, 0)], 10)), topology="chain")


def broken_chain(random):
    n = between(random, 24, 36)
    return free(1.0 * (random.random(n - 1) > 0.2), random.normal(0, 0.1, n), count=3)


def ordered_pieces(random):
    """Six pieces, each with a tiny gap, so 64 levels lie close."""
    return ising(np.resize([1] * 7 + [0], 47), random.uniform(0.15, 0.3, 48))


def free_spins(random):
    n = between(random, 10, 30)
    strengths = 10 ** random.uniform(-4, 0, n)
    return ising(np.zeros(n - 1), strengths, count=4)


# Long range


def power_law(random, sign=1.0, **options):
    edges, power = list(combinations(range(between(random, 12, 14)), 2)), random.uniform(0.5, 2)
    return Case(exchange(edges, [sign * (b - a) ** -power for a, b in edges]), **options)


def haldane_shastry(random):
    n = 2 * between(random, 6, 7)
    edges = list(combinations(range(n), 2))
    couplings = [(np.pi / n / np.sin(np.pi * (b - a) / n)) ** 2 for a, b in edges]
    exact = -(np.pi**2) / 24 * (n + 5 / n)
    return Case(exchange(edges, couplings), lambda count: np.full(count, exact), bond=128)


def lipkin(random):
    n, field = between(random, 14, 24), random.uniform(0.4, 1.1)
    terms = pairs(combinations(range(n), 2), -1 / n) + fields([-field] * n, X)
    raising, z = spins(n / 2)
    collective = -(4 * z @ z - n * np.eye(n + 1)) / (2 * n) - field * (raising + raising.T)
    return Case(terms, lambda count: np.linalg.eigvalsh(collective)[:count], 2)


def dense_hopping(random):
    matrix = random.normal(size=(10, 20)).view(complex)
    matrix = matrix + matrix.conj().T
    return Case(hopping(matrix), partial(oracles.free_fermions, matrix), 2)


def flux_ring(random):
    n = between(random, 10, 13)
    matrix = np.roll(np.eye(n), 1, 1) * np.exp(2j * np.pi * random.random() / n)
    matrix = matrix + matrix.conj().T + random.uniform(-1, 1) * np.eye(n)
    return Case(hopping(matrix), partial(oracles.free_fermions, matrix))


# Two dimensions


def square(random, shape=(4, 4), frustration=0.0, **options):
    length, width = shape
    edges = lattice(length, width, cylinder=True)
    diagonals = [
        (at, (at // width + 1) * width + (at + step) % width)
        for at in range(width * (length - 1))
        for step in ((1, -1) if frustration else ())
    ]
    terms = exchange(edges, random.uniform(0.95, 1.05, len(edges)))
    return Case(terms + exchange(diagonals, frustration), **options)


def square_ising(random, **options):
    return Case(pairs(lattice(4, 3), -1) + fields([-random.uniform(0.7, 2)] * 12, X), **options)


def toric_code(random):
    """On a torus of 3 by 2 cells, with four ground states."""

    def link(x, y, along):
        return 4 * (x % 3) + 2 * (y % 2) + along

    terms = []
    for x, y in np.ndindex(3, 2):
        star = link(x, y, 0), link(x - 1, y, 0), link(x, y, 1), link(x, y - 1, 1)
        face = link(x, y, 0), link(x, y + 1, 0), link(x, y, 1), link(x + 1, y, 1)
        terms += [
            (-random.uniform(0.5, 1.5), dict.fromkeys(s, m)) for s, m in ((star, X), (face, Z))
        ]
    return Case(terms, count=5)


# Trees


def on_its_tree(random, sites=(12, 14), **options):
    graph = random_tree(random, between(random, *sites))
    couplings = random.uniform(0.5, 1.5, len(graph) - 1)
    return Case(exchange(graph.edges, couplings), topology=graph, **options)


def hub(random, arms=12, length=1, **options):
    graph = nx.Graph((max(at - arms, 0), at) for at in range(1, arms * length + 1))
    couplings = random.uniform(0.5, 1, len(graph) - 1)
    return Case(exchange(graph.edges, couplings), topology=graph, **options)


def ising_on_its_tree(random):
    graph = random_tree(random, 10)
    terms = pairs(graph.edges, -1) + fields([-random.uniform(0.3, 0.7)] * 10, X)
    return Case(terms, count=2, topology=graph)


def classical_tree(random):
    graph = random_tree(random, between(random, 18, 24))
    return glass(random, list(graph.edges), len(graph), count=3, topology=graph)


# Bad starts


def started(kind, pattern):
    def case(random):
        found = kind(random)
        return found._replace(
            start=list(np.resize(pattern, (len(oracles.dims_of(found.terms)), 2)))
        )

    return case


def false_vacuum(random, width=1, transverse=0.0):
    length = between(random, 20, 40) if width == 1 else 12 // width if transverse else 8
    n, edges = length * width, lattice(length, width, cylinder=width > 2)
    terms = pairs(edges, -1) + fields([-random.uniform(0.005, 0.05)] * n, Z)
    if transverse:
        return Case(terms + fields([transverse] * n, X), start=[DOWN] * n)
    return diagonal(terms, start=[DOWN] * n)


def empty_bosons(random):
    return bose_hubbard(random, 6)._replace(start=[np.eye(4)[0]] * 6)


_COMPLETE = list(combinations(range(13), 2))
KINDS = {
    "ordered Ising": ordered_ising,
    "ordered Ising, gap": partial(ordered_ising, count=2),
    "ordered Ising, long": partial(ordered_ising, sites=(30, 50), field=(0.7, 0.85)),
    "ordered Ising, long, levels": partial(
        ordered_ising, sites=(25, 40), field=(0.6, 0.9), count=4
    ),
    "ordered Ising, balanced tree": partial(ordered_ising, count=2, topology="balanced"),
    "critical Ising": partial(ordered_ising, sites=(40, 80), field=(0.98, 1.02), count=2),
    "level crossing": level_crossing,
    "level crossing, levels": partial(level_crossing, sites=(14, 22), count=3),
    "dilute gas": dilute_gas,
    "edge modes": edge_modes,
    "edge modes, levels": partial(edge_modes, count=5),
    "Ising ring": partial(ising_ring, count=2),
    "clock": clock,
    "first order": first_order,
    "magnetised": magnetised,
    "thirty levels": partial(multiplets, sites=(8, 9), count=30),
    "Kitaev": kitaev,
    "multiplets": partial(multiplets, count=6),
    "multiplets, ring": partial(multiplets, edges=ring, count=8),
    "multiplets, spin 1": partial(multiplets, sites=(6, 8), spin=1, count=5, bond=81),
    "multiplets, random tree": partial(multiplets, sites=(8, 10), count=5, topology="random"),
    "Majumdar-Ghosh": majumdar_ghosh,
    "AKLT": aklt,
    "cluster state": cluster_state,
    "ferromagnet": ferromagnet,
    "ferromagnet, weak field": partial(ferromagnet, sites=(20, 50), field=1e-3),
    "ferromagnet, ring": partial(ferromagnet, sites=(16, 30), edges=ring),
    "ferromagnet, multiplet": partial(ferromagnet, sites=(12, 20), count=4),
    "ferromagnet, balanced tree": partial(ferromagnet, sites=(16, 32), topology="balanced"),
    "kink": kink,
    "pinned wall": pinned_wall,
    "forced wall": forced_wall,
    "magnons": magnons,
    "classical chain": partial(classical_chain, count=4),
    "classical chain, no field": partial(classical_chain, field=0.0, count=3),
    "random fields": random_fields,
    "random fields, levels": partial(random_fields, count=4),
    "glass, ladder": partial(glass, edges=lattice(15, 2), sites=30, count=2),
    "glass, square": partial(glass, edges=lattice(6, 4), sites=24),
    "glass, complete": partial(glass, edges=_COMPLETE, sites=13),
    "glass, nearly classical": partial(glass, edges=lattice(7, 2), sites=14, transverse=0.05),
    "glass, nearly classical ring": partial(
        glass, edges=ring(10), sites=10, transverse=1e-3, count=3
    ),
    "glass, wide": partial(glass, edges=lattice(6, 6), sites=36, count=2),
    "glass, long": partial(glass, edges=lattice(40, 3), sites=120),
    "glass, balanced tree": partial(glass, edges=lattice(6, 3), sites=18, topology="balanced"),
    "glass, rotated": rotated_glass,
    "glass, regular": regular_glass,
    "knapsack": knapsack,
    "satisfiability": satisfiability,
    "golf hole": golf_hole,
    "Potts glass": potts_glass,
    "random Ising": random_ising,
    "random Ising, levels": partial(random_ising, count=3),
    "random hopping": random_hopping,
    "random hopping, over decades": random_decades,
    "Anderson": anderson,
    "Anderson, strong": partial(anderson, strength=4.0, count=2),
    "random singlets": random_singlets,
    "random singlets, balanced tree": partial(random_singlets, topology="balanced"),
    "random field Heisenberg": partial(random_field_heisenberg, count=3),
    "random complex": partial(random_complex, count=2),
    "Wilson chain": wilson_chain,
    "Wilson chain, reversed": partial(wilson_chain, reverse=True),
    "star impurity": star_impurity,
    "weak ends": weak_ends,
    "rainbow": rainbow,
    "Kondo": kondo,
    "gauge chain": gauge_chain,
    "fixed filling": fixed_filling,
    "blockade": blockade,
    "fixed spin": fixed_spin,
    "Hubbard, strong": partial(hubbard, repulsion=(50, 300), filling=0.5),
    "Hubbard, doped": partial(hubbard, filling=0.1, count=3),
    "Bose-Hubbard": bose_hubbard,
    "Bose-Hubbard, ring": partial(bose_hubbard, sites=6, edges=ring, count=3),
    "Bose-Hubbard, bond 8": partial(bose_hubbard, bond=8),
    "oscillators": partial(oscillators, count=2),
    "Dicke": dicke,
    "double wells": double_wells,
    "distant singlets": distant_singlets,
    "distant singlets, random tree": partial(distant_singlets, count=5, topology="random"),
    "nested singlets": nested_singlets,
    "nested singlets, bond 8": partial(nested_singlets, bond=8),
    "interleaved chains": interleaved_chains,
    "broken chain": broken_chain,
    "ordered pieces": ordered_pieces,
    "free spins": free_spins,
    "power law": power_law,
    "power law, bond 6": partial(power_law, bond=6),
    "Haldane-Shastry": haldane_shastry,
    "Lipkin": lipkin,
    "dense hopping": dense_hopping,
    "flux ring": flux_ring,
    "cylinder": square,
    "cylinder, bond 16": partial(square, bond=16),
    "cylinder, frustrated": partial(square, frustration=0.55, bond=48),
    "cylinder, balanced tree": partial(square, shape=(4, 3), topology="balanced", bond=20),
    "square Ising": partial(square_ising, count=2),
    "toric code": toric_code,
    "Heisenberg, bond 2": partial(multiplets, sites=(12, 16), bond=2),
    "on its tree": on_its_tree,
    "on its tree, bond 4": partial(on_its_tree, bond=4),
    "hub": hub,
    "hub, bond 4": partial(hub, arms=6, length=2, bond=4, count=2),
    "Ising on its tree": ising_on_its_tree,
    "classical tree": classical_tree,
    "start all up": started(multiplets, [UP]),
    "start in the wrong sector": started(level_crossing, [UP, DOWN, DOWN]),
    "start of broken symmetry": started(ordered_ising, [UP]),
    "start with a wall": started(partial(classical_chain, field=0.0), [UP] * 9 + [DOWN] * 9),
    "start with no bosons": empty_bosons,
    "false vacuum": false_vacuum,
    "false vacuum, cylinder": partial(false_vacuum, width=4),
    "false vacuum, quantum": partial(false_vacuum, width=3, transverse=0.3),
}


def drawn(kind, seed):
    return KINDS[kind](np.random.default_rng([seed, crc32(kind.encode())]))
