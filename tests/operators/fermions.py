"""Dense Jordan-Wigner matrices, and random operators on sites of several kinds."""

from functools import reduce

import numpy as np

import tngraph as tg

KINDS = [
    tg.sites.fermion(),
    tg.sites.electron(),
    tg.sites.spin(),
    tg.sites.t_j(),
    tg.sites.boson(2),
]


def embedded(operator, site, sites):
    """One site's operator on all the sites, in their order."""
    kind, at = sites[site], list(sites).index(site)
    matrix = kind[operator] if isinstance(operator, str) else np.asarray(operator)
    signs = [np.diag((-1.0) ** np.array(other.odd)) for other in sites.values()]
    ones = [np.eye(len(sign)) for sign in signs]
    even = (matrix + signs[at] @ matrix @ signs[at]) / 2
    without = reduce(np.kron, [*ones[:at], even, *ones[at + 1 :]])
    return without + reduce(np.kron, [*signs[:at], matrix - even, *ones[at + 1 :]])


def dense(terms, sites):
    identity = np.eye(int(np.prod([kind.size for kind in sites.values()])))
    products = (
        weight * reduce(np.matmul, [embedded(*factor, sites) for factor in factors], identity)
        for weight, factors in terms
    )
    return sum(products, 0 * identity)


def random_sites(random, count=4):
    kinds = [
        KINDS[0],
        KINDS[random.integers(2)],
        *[KINDS[n] for n in random.integers(5, size=count)],
    ]
    return shuffled(dict(enumerate(kinds[:count])), random)


def shuffled(sites, random):
    names = list(sites)
    return {names[at]: sites[names[at]] for at in random.permutation(len(names))}


def random_terms(sites, random, count=4):
    """With repeated sites, and some matrices of no definite parity."""
    terms = []
    for _ in range(count):
        factors = []
        for site in random.choice(list(sites), random.integers(5)).tolist():
            kind = sites[site]
            name = str(random.choice(list(kind.operators)))
            matrix = random.standard_normal((kind.size,) * 2)
            factors.append((name if random.random() < 0.75 else matrix, site))
        terms.append((complex(*random.standard_normal(2)), factors))
    return terms
