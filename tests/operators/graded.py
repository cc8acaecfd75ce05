"""Random charged operators and trees, with slow oracles for their cores."""

from functools import reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np

from tngraph.graph.tensor import Bond, primed
from tngraph.operators.resolved import Products
from tngraph.sectors.space import Space

SITES = {
    "fermions": [Space({"N": [0, 1]}, odd=[0, 1])],
    "parity": [Space({}, odd=[0, 1]), Space({}, odd=[1, 0, 1]), Space({}, odd=[0, 0])],
    "spins": [Space({"Sz": [0.5, -0.5]}), Space({"Sz": [1, 0, -1]})],
    "clocks": [Space({"q": [2, 0, 1]}, {"q": 3}), Space({"q": [0, 1]}, {"q": 3}, [0, 1])],
    "mixed": [Space({"N": [1, 0, 1]}, odd=[1, 0, 1]), Space({"N": [0, 1]})],
}
SHAPES = ["chain", "star", "balanced", "random", "single"]


class Operator(NamedTuple):
    """The arguments of `Cores`, before the tree."""

    flat: Products
    matrices: list
    numbers: dict
    spaces: dict


def operator_of(terms, spaces):
    """From pairs of a weight and a mapping, whose factors are taken in the order of `spaces`."""
    numbers, known, rows = {site: at for at, site in enumerate(spaces)}, {}, []
    for term, (_, factors) in enumerate(terms):
        for site in sorted(factors, key=numbers.get):
            number, _ = known.setdefault(id(factors[site]), (len(known), factors[site]))
            rows.append((term, numbers[site], number))
    weights = np.array([weight for weight, _ in terms], complex)
    flat = Products(weights, *np.array(rows, np.int64).reshape(-1, 3).T)
    return Operator(flat, [matrix for _, matrix in known.values()], numbers, spaces)


def entry_codes(space):
    return space.symmetry.add(space.codes[:, None], space.dual.codes)


def random_terms(random, kind, count, size, is_complex=False):
    """With matrices of definite charge and without, and weights that often repeat."""
    spaces = {f"s{at}": SITES[kind][random.integers(len(SITES[kind]))] for at in range(size)}
    pools = {}
    for space in SITES[kind]:
        codes, shape = entry_codes(space), (space.size, space.size)
        pool = [random.uniform(0.5, 1, shape) * (codes == code) for code in np.unique(codes)]
        pool.append(
            random.uniform(-1, 1, shape) + (0.5j * random.random(shape) if is_complex else 0)
        )
        pools[space] = pool
    terms = []
    for _ in range(count):
        sites = random.permutation(list(spaces))[: random.integers(5)].tolist()
        factors = {s: pools[spaces[s]][random.integers(len(pools[spaces[s]]))] for s in sites}
        weight = random.choice([1, -1, random.normal()]) * (1j if is_complex and sites[1:] else 1)
        terms.append((weight, factors))
    return terms, spaces


def jordan_wigner(terms, spaces, flux=0):
    """The matrix of the part with that total code."""
    signs = [np.diag(1 - 2.0 * space.odd) for space in spaces.values()]
    total = np.zeros((np.prod([space.size for space in spaces.values()]),) * 2, complex)
    for weight, factors in terms:
        product = np.full((1, 1), weight)
        for at, (site, space) in enumerate(spaces.items()):
            matrix = factors.get(site, np.eye(space.size))
            odd = matrix * (entry_codes(space) & 1)
            string = reduce(np.kron, signs[:at], np.eye(1)) if odd.any() else 0 * product
            product = np.kron(product, matrix - odd) + np.kron(product @ string, odd)
        total += product
    symmetry = next(iter(spaces.values())).symmetry
    codes = reduce(
        lambda a, b: symmetry.add(a[:, None], b).ravel(), [s.codes for s in spaces.values()]
    )
    return total * (symmetry.add(codes[:, None], symmetry.negated(codes)) == flux)


class Dense(NamedTuple):
    legs: list
    spaces: list
    array: np.ndarray

    def transposed(self, legs):
        axes, array = [self.legs.index(leg) for leg in legs], self.array
        odd = np.ix_(*[space.odd.astype(int) for space in self.spaces])
        for first, second in combinations(axes, 2):
            if first > second and odd[first].any() and odd[second].any():
                array = array * (1 - 2 * odd[first] * odd[second])
        return Dense(list(legs), [self.spaces[axis] for axis in axes], array.transpose(axes))

    def times(self, other):
        """Over the one leg that they share."""
        (leg,) = set(self.legs) & set(other.legs)
        left = self.transposed([*(x for x in self.legs if x != leg), leg])
        right = other.transposed([leg, *(x for x in other.legs if x != leg)])
        assert left.spaces[-1].dual is right.spaces[0]
        signs = 1 if left.spaces[-1].is_dual else 1 - 2 * left.spaces[-1].odd
        array = np.tensordot(left.array * signs, right.array, 1)
        return Dense(left.legs[:-1] + right.legs[1:], left.spaces[:-1] + right.spaces[1:], array)


def dense(legs, sparse):
    array = np.zeros(sparse.shape, sparse.values.dtype)
    array[tuple(sparse.states.T)] = sparse.values
    assert len(np.unique(sparse.states, axis=0)) == len(sparse.states)
    return Dense(list(legs), list(sparse.spaces), array)


def matrix_of(tensors, spaces):
    """Contracted, and put in the order |s1'> |s2'> ... <s2| <s1|, in which it is a matrix."""
    tensors = list(tensors)
    while len(tensors) > 1:
        pairs = [
            (a.array.size * b.array.size / a.array.shape[a.legs.index(leg)] ** 2, i, j)
            for (i, a), (j, b) in combinations(enumerate(tensors), 2)
            for leg in set(a.legs) & set(b.legs)
        ]
        _, first, second = min(pairs)
        tensors.append(tensors.pop(second).times(tensors.pop(first)))
    sites, count = list(spaces), len(spaces)
    array = tensors[0].transposed([*map(primed, sites), *sites[::-1]]).array
    array = array.transpose([*range(count), *range(2 * count - 1, count - 1, -1)])
    return array.reshape(round(array.size**0.5), -1)


def tree_of(random, shape, sites):
    """Its nodes' legs. A random one has nodes with many sites, and nodes with none."""
    sites = list(sites) if random is None else [sites[at] for at in random.permutation(len(sites))]
    if shape == "single":
        return [sites]
    nodes = [[site] for site in sites]
    if shape == "chain":
        parents = list(range(len(sites) - 1))
    elif shape == "star":
        nodes, parents = [[], *nodes], [0] * len(sites)
    elif shape == "balanced":
        nodes = [[] for _ in sites[1:]] + nodes
        parents = [at // 2 for at in range(len(nodes) - 1)]
    else:
        nodes, parents = [[] for _ in sites], [random.integers(at) for at in range(1, len(sites))]
        for site in sites:
            nodes[random.integers(len(nodes))].append(site)
    for child, parent in enumerate(parents, 1):
        nodes[child].insert(0, bond := Bond())
        nodes[parent].append(bond)
    return nodes


def cuts_towards(cores, nodes, root, known=None):
    """The cut behind each node's bond to the root, and last the closing one."""
    holders = {}
    for node, legs in enumerate(nodes):
        for leg in legs:
            holders.setdefault(leg, []).append(node)
    visits, known = [(root, None)], {} if known is None else known
    for node, up in visits:
        bonds = [leg for leg in nodes[node] if isinstance(leg, Bond) and leg is not up]
        visits += [(sum(holders[bond]) - node, bond) for bond in bonds]
    cuts = {}
    for node, up in reversed(visits):
        legs = [leg for leg in nodes[node] if leg is not up]
        parts = [cuts[leg] if isinstance(leg, Bond) else cores.leaf(leg) for leg in legs]
        # A cut from before a regrouping elsewhere stands for a cached message.
        if (node, up) not in known or up is None:
            known[node, up] = cores.join(parts, closing=up is None)
        cuts[up] = known[node, up]
    return list(cuts.values())


def regrouped(random, nodes, keep_degrees=False):
    """Deal the legs of two neighbours anew, in place. The result is those two."""
    bonds = [leg for legs in nodes for leg in legs if isinstance(leg, Bond)]
    bond = bonds[random.integers(len(bonds))]
    first, second = (node for node, legs in enumerate(nodes) if bond in legs)
    legs = [leg for leg in nodes[first] + nodes[second] if leg is not bond]
    legs = [legs[at] for at in random.permutation(len(legs))]
    count = len(nodes[first]) - 1 if keep_degrees else random.integers(len(legs) + 1)
    nodes[first], nodes[second] = [*legs[:count], bond], [bond, *legs[count:]]
    return first, second


def widths(cuts):
    cores = [(cut.index, core) for cut in cuts for core in cut.cores if cut.index in core.legs]
    return [core.sparse.shape[core.legs.index(index)] for index, core in cores]
